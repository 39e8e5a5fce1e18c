"""Colour to grey, with the 15-bit weights and the rounding of OpenCV's ``cvtColor``."""

import numpy as np

from widemargin._runtime.jit import compiled, inlined
from widemargin._runtime.memory import read_only
from widemargin._runtime.simd import element

_RED, _GREEN, _BLUE = 9798, 19235, 3735


def to_grey(colour: np.ndarray, blue_first: bool = False) -> np.ndarray:
    """The (height, width) grey of a uint8 (height, width, 3 or 4) picture. A fourth channel is ignored."""
    if colour.ndim != 3 or colour.shape[2] not in (3, 4) or colour.dtype != np.uint8:
        raise ValueError(f"Expected 3 or 4 uint8 channels, not shape {colour.shape} and type {colour.dtype}.")
    if colour.strides[2] < 0 and colour.shape[2] == 3:  # Undoing `image[..., ::-1]` saves a slow copy.
        colour, blue_first = colour[..., ::-1], not blue_first
    pixels = read_only(np.ascontiguousarray(colour))
    grey = np.empty(colour.shape[:2], np.uint8)
    _fill_grey(pixels, *((_BLUE, _RED) if blue_first else (_RED, _BLUE)), grey.reshape(-1))
    return grey


@inlined
def _weigh(pixels: np.ndarray, start: int, first_weight: int, last_weight: int) -> np.integer:
    total = np.uint16(first_weight) * element(pixels, start) + _GREEN * element(pixels, start + 1)
    return np.uint32(total + np.uint16(last_weight) * element(pixels, start + 2) + 16384) >> 15


@compiled
def _fill_grey(pixels: np.ndarray, first_weight: int, last_weight: int, grey: np.ndarray) -> None:
    # Each loop has a constant stride, which LLVM needs in order to vectorise it.
    if pixels.shape[2] == 3:
        for index in range(len(grey)):
            grey[index] = _weigh(pixels, 3 * index, first_weight, last_weight)
    else:
        for index in range(len(grey)):
            grey[index] = _weigh(pixels, 4 * index, first_weight, last_weight)
