"""One feature on a vector of windows, rounded exactly as OpenCV rounds it.

``table[position + offset]`` starts a run of one corner's integral values, one for each window. The windows are
neighbours in a picture during a scan, and separate patches during training, so both get the same values.
"""

from typing import Any

import numpy as np

from widemargin._runtime.jit import inlined
from widemargin._runtime.simd import convert, element, load, splat, where
from widemargin.features.intrinsics import load_runs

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
def locate_rectangle(rects: np.ndarray, index: int, tilted: bool, across: int, down: int) -> tuple[int, int, int, int]:
    """``HaarPool.corners`` of one rectangle as offsets, where a step right adds ``across`` and a step down ``down``."""
    first = element(rects, 4 * index) * across + element(rects, 4 * index + 1) * down
    width = element(rects, 4 * index + 2) * (across + tilted * down)
    height = element(rects, 4 * index + 3) * (down - tilted * across)
    return first, first + width, first + height, first + width + height


@inlined
def locate_grid(cells: np.ndarray, index: int, across: int, down: int, offsets: np.ndarray) -> None:
    """Write ``LBPPool.corners`` of one feature as such offsets."""
    first = element(cells, 4 * index) * across + element(cells, 4 * index + 1) * down
    width, height = element(cells, 4 * index + 2) * across, element(cells, 4 * index + 3) * down
    for corner in range(LBP_CORNERS):
        offsets[corner] = first + (corner & 3) * width + (corner >> 2) * height


@inlined
def _column_spans(table: np.ndarray, start: Any, offsets: np.ndarray, first: int, like: Any) -> Any:
    second = load_runs(table, start, element(offsets, first + 1), like)
    third = load_runs(table, start, element(offsets, first + 2), like)
    return (
        second - load_runs(table, start, element(offsets, first), like),
        third - second,
        load_runs(table, start, element(offsets, first + 3), like) - third,
    )


@inlined
def lbp_code(table: np.ndarray, position: int, offsets: np.ndarray, first: int, like: Any) -> Any:
    """The code of the grid whose corners are ``offsets[first : first + 16]``, in a vector like ``like``."""
    start = (np.int64(position),)
    a0, a1, a2 = _column_spans(table, start, offsets, first, like)
    b0, b1, b2 = _column_spans(table, start, offsets, first + 4, like)
    c0, c1, c2 = _column_spans(table, start, offsets, first + 8, like)
    d0, d1, d2 = _column_spans(table, start, offsets, first + 12, like)
    centre = c1 - b1
    code = where(b0 - a0 >= centre, 128, splat(0, centre))
    code = where(b1 - a1 >= centre, code + 64, code)
    code = where(b2 - a2 >= centre, code + 32, code)
    code = where(c2 - b2 >= centre, code + 16, code)
    code = where(d2 - c2 >= centre, code + 8, code)
    code = where(d1 - c1 >= centre, code + 4, code)
    code = where(d0 - c0 >= centre, code + 2, code)
    return where(c0 - b0 >= centre, code + 1, code)
