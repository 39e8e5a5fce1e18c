"""Bilinear resizing of grey pictures in integers, equal to OpenCV's ``INTER_LINEAR_EXACT``.

Weights are in 256ths and nothing is rounded between the two passes, so the passes can run in either order.
Blending two rows comes first, because its loads are contiguous.
"""

from typing import Any

import numpy as np

from widemargin._runtime.jit import compiled, inlined
from widemargin._runtime.memory import read_only
from widemargin._runtime.simd import VECTOR_BYTES, convert, element, load, store
from widemargin.features.intrinsics import SHUFFLE_REACH, gather_pairs, shuffle_pairs

_LANES = VECTOR_BYTES // 4
_SHORT_LANES = VECTOR_BYTES // 2


def compiled_view(grey: np.ndarray) -> np.ndarray:
    """A grey picture in the one form that compiled code takes, so that it is compiled once."""
    if grey.ndim != 2 or grey.dtype != np.uint8 or grey.size == 0:
        raise ValueError(f"Expected a grey uint8 picture, not an array of shape {grey.shape} and type {grey.dtype}.")
    return read_only(np.ascontiguousarray(grey))


def resize(grey: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """A uint8 (height, width) picture at ``size``, which is (width, height)."""
    if min(size) < 1:
        raise ValueError(f"Cannot resize to {size[0]}x{size[1]} pixels.")
    return resized_crops(grey, np.array([[0, 0, *size]]), size)[0]


def resized_crops(grey: np.ndarray, parts: np.ndarray, crop: tuple[int, int]) -> np.ndarray:
    """(n, height, width) crops. A row of ``parts`` has one's top-left x and y, and the size that ``grey`` has for it.

    Only the crops are computed. Beyond its edges, the picture repeats its outermost pixels.
    """
    width, height = map(int, crop)
    n_pixels = len(parts) * width * height
    out = np.empty(n_pixels + _LANES, np.uint8)
    resize_parts(compiled_view(grey), np.ascontiguousarray(parts, np.int64), width, height, out, 0)
    return out[:n_pixels].reshape(len(parts), height, width)


@inlined
def _tap(index: int, ratio: float, length: int) -> tuple[Any, Any]:
    """The first of the two source pixels of an output pixel, and the weight of the second."""
    place = ratio * (index + 0.5) - 0.5
    first = np.floor(place)
    if first < 0:
        return 0, 0
    if first >= length - 1:
        return length - 1, 0
    return np.int64(first), np.int64(np.rint((place - first) * 256))


@inlined
def _blend_rows(grey: np.ndarray, upper: int, lower: int, weight: int, span: int, blended: np.ndarray) -> None:
    if span < _SHORT_LANES:
        for x in range(span):
            blended[x] = (256 - weight) * element(grey, upper + x) + weight * element(grey, lower + x)
        return
    for start in range(0, span, _SHORT_LANES):
        x = min(start, span - _SHORT_LANES)
        above = convert(load(grey, upper + x, _SHORT_LANES), np.uint16)
        below = convert(load(grey, lower + x, _SHORT_LANES), np.uint16)
        store(blended, x, above * (256 - weight) + below * weight)


@inlined
def _blend_pairs(pairs: Any, weights: Any) -> Any:
    left, right = pairs & 0xFFFF, (pairs >> 16) & 0xFFFF
    return convert(((left << 8) + (right - left) * weights + 32768) >> 16, np.uint8)


@compiled
def resize_parts(grey: np.ndarray, parts: np.ndarray, width: int, height: int, out: np.ndarray, position: int) -> None:
    """Write ``resized_crops`` into ``out`` from ``position`` on. It may overwrite one vector beyond their end."""
    old_height, old_width = grey.shape
    padded = (width + _LANES - 1) // _LANES * _LANES
    sources, weights = np.empty(padded, np.int32), np.empty(padded, np.int32)
    blended = np.empty(old_width + SHUFFLE_REACH + 1, np.uint16)
    for part in range(len(parts)):
        left, top = parts[part, 0], parts[part, 1]
        # The reciprocal of the quotient, as in OpenCV: old / new differs in the last bit.
        x_ratio, y_ratio = 1 / (parts[part, 2] / old_width), 1 / (parts[part, 3] / old_height)
        near = x_ratio * (_LANES - 1) + 3 < SHUFFLE_REACH
        first = _tap(left, x_ratio, old_width)[0]
        for x in range(padded):
            source, weights[x] = _tap(left + min(x, width - 1), x_ratio, old_width)
            sources[x] = source - first
        span = min(sources[padded - 1] + 2, old_width - first)
        for y in range(top, top + height):
            row, weight = _tap(y, y_ratio, old_height)
            upper = row * old_width + first
            _blend_rows(grey, upper, upper + old_width * (weight > 0), weight, span, blended)
            for x in range(0, width, _LANES):
                start = element(sources, x)
                offsets = load(sources, x) - start
                pairs = shuffle_pairs(blended, start, offsets) if near else gather_pairs(blended, start, offsets)
                store(out, position + x, _blend_pairs(pairs, load(weights, x)))
            position += width
