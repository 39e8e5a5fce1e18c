"""One feature on a vector of windows, rounded exactly as OpenCV rounds it.

``table[position + offset]`` starts a run of one corner's integral values, one for each window. The windows are
neighbours in a picture during a scan, and separate patches during training, so both get the same values.
"""

from typing import Any

import numpy as np

from widemargin._runtime.jit import inlined
from widemargin._runtime.simd import convert, element, load, splat, where

# Windows to a vector, on any processor. Most vectors hold few live windows, and an unaligned load that is as wide
# as a cache line costs two: 32 lanes of int16 were a quarter slower on AVX-512.
LANES = 16
HAAR_CORNERS = 12
LBP_CORNERS = 16


@inlined
def _corner(table: np.ndarray, position: int, offsets: np.ndarray, index: int) -> Any:
    return load(table, position + element(offsets, index), LANES)


@inlined
def rectangle_sum(table: np.ndarray, position: int, offsets: np.ndarray, first: int) -> Any:
    """The sum of the rectangle whose corners are ``offsets[first : first + 4]``."""
    top = _corner(table, position, offsets, first) - _corner(table, position, offsets, first + 1)
    return top - _corner(table, position, offsets, first + 2) + _corner(table, position, offsets, first + 3)


@inlined
def haar_response(
    table: np.ndarray, position: int, offsets: np.ndarray, first: int, weights: np.ndarray, first_weight: int
) -> Any:
    """The float32 weighted sum of a feature's rectangles, before division by the window's contrast."""
    total = convert(rectangle_sum(table, position, offsets, first), np.float32) * element(weights, first_weight)
    total += convert(rectangle_sum(table, position, offsets, first + 4), np.float32) * element(
        weights, first_weight + 1
    )
    third = element(weights, first_weight + 2)
    if third != 0:
        total += convert(rectangle_sum(table, position, offsets, first + 8), np.float32) * third
    return total


@inlined
def _column_spans(table: np.ndarray, position: int, offsets: np.ndarray, first: int) -> Any:
    second, third = _corner(table, position, offsets, first + 1), _corner(table, position, offsets, first + 2)
    return (
        second - _corner(table, position, offsets, first),
        third - second,
        _corner(table, position, offsets, first + 3) - third,
    )


@inlined
def lbp_code(table: np.ndarray, position: int, offsets: np.ndarray, first: int) -> Any:
    """The int32 code of the grid whose corners are ``offsets[first : first + 16]``."""
    a0, a1, a2 = _column_spans(table, position, offsets, first)
    b0, b1, b2 = _column_spans(table, position, offsets, first + 4)
    c0, c1, c2 = _column_spans(table, position, offsets, first + 8)
    d0, d1, d2 = _column_spans(table, position, offsets, first + 12)
    centre = c1 - b1
    code = where(b0 - a0 >= centre, 128, splat(0, centre))
    code = where(b1 - a1 >= centre, code + 64, code)
    code = where(b2 - a2 >= centre, code + 32, code)
    code = where(c2 - b2 >= centre, code + 16, code)
    code = where(d2 - c2 >= centre, code + 8, code)
    code = where(d1 - c1 >= centre, code + 4, code)
    code = where(d0 - c0 >= centre, code + 2, code)
    return convert(where(c0 - b0 >= centre, code + 1, code), np.int32)
