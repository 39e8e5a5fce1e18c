"""Integral images, which give the sum of any rectangle from four look-ups.

The upright table is that of Viola and Jones (2001); the 45-degree one is that of Lienhart and Maydt (2002).
"""

import numpy as np
from numpy.typing import ArrayLike

from widemargin._runtime.jit import compiled, inlined
from widemargin._runtime.memory import read_only
from widemargin._runtime.simd import convert, element, lane, load, splat, store
from widemargin.features.intrinsics import running_sum

_LANES, _PIXEL_LANES = 8, 4
# Pixels of other types are converted first, so that few versions are compiled.
_READ_AS_THEY_ARE = (np.dtype(np.uint8), np.dtype(np.float32))


def integral_image(image: ArrayLike) -> np.ndarray:
    """The table ``I`` with ``I[Y, X]`` the sum of ``image[:Y, :X]``.

    ``image`` is (height, width), and any further axes are kept. The table is (height + 1, width + 1): int64 for
    integer pixels and float64 otherwise. The rectangle (x, y, w, h) sums to
    ``I[y, x] - I[y, x + w] - I[y + h, x] + I[y + h, x + w]``.
    """
    return _integral(image, tilted=False)


def tilted_integral_image(image: ArrayLike) -> np.ndarray:
    """The table ``T`` with ``T[Y, X]`` the sum of the triangle that widens upwards from ``image[Y - 1, X - 1]``.

    Shapes and types are those of ``integral_image``. The tilted rectangle with its top corner at (x, y), that runs
    w steps down to the right and h steps down to the left, sums to
    ``T[y, x] - T[y + h, x - h] - T[y + w, x + w] + T[y + w + h, x + w - h]``.
    """
    return _integral(image, tilted=True)


def _integral(image: ArrayLike, tilted: bool) -> np.ndarray:
    pixels = np.asarray(image)
    if pixels.ndim < 2 or pixels.dtype.kind not in "buif":
        raise ValueError(f"An image needs numbers on two axes; this has shape {pixels.shape} and type {pixels.dtype}.")
    height, width, *rest = pixels.shape
    table = np.empty((height + 1, width + 1, *rest), np.float64 if pixels.dtype.kind == "f" else np.int64)
    pixels = np.ascontiguousarray(pixels, None if pixels.dtype in _READ_AS_THEY_ARE else table.dtype)
    fill_integral(read_only(pixels.ravel()), height, width, tilted, table.ravel())
    return table


@inlined
def _add_row(pixels: np.ndarray, first: int, n_channels: int, base: np.ndarray, out: np.ndarray) -> None:
    """Write ``base`` plus the sum of all that lies left of each corner, in the row of pixels from ``first`` on."""
    length, carry, pixel_carry, done = len(out) - n_channels, splat(0, out, _LANES), splat(0, out, _PIXEL_LANES), 0
    while n_channels == 1 and done + _LANES <= length:
        running = running_sum(convert(load(pixels, first + done, _LANES), out))
        store(out, done + 1, running + carry + load(base, done + 1, _LANES))
        carry, done = carry + lane(running, _LANES - 1), done + _LANES
    while 1 < n_channels <= _PIXEL_LANES and done + _PIXEL_LANES <= length:  # The next pixel overwrites spare lanes.
        pixel_carry += convert(load(pixels, first + done, _PIXEL_LANES), out)
        done += n_channels
        store(out, done, pixel_carry + load(base, done, _PIXEL_LANES))
    for channel in range(n_channels):
        total, x = lane(carry, 0) + lane(pixel_carry, channel % _PIXEL_LANES), done + channel
        out[channel] = 0
        while x < length:
            total, x = total + element(pixels, first + x), x + n_channels
            out[np.uint64(x)] = total + element(base, x)


@compiled
def fill_integral(pixels: np.ndarray, height: int, width: int, tilted: bool, table: np.ndarray) -> None:
    """Write the integral of flattened (height, width, channels) ``pixels`` into a flattened ``table``.

    A tilted table's triangle is all that lies left of its right edge, less all that lies left of its left edge. Both
    terms add up row sums along a diagonal.
    """
    pitch = len(table) // (height + 1)
    n_channels = pitch // (width + 1)
    n_diagonals = tilted * (pitch + (height + 1) * n_channels)
    rising, falling = np.empty(n_diagonals, table.dtype), np.empty(n_diagonals, table.dtype)
    for index in range(n_diagonals):
        rising[index] = falling[index] = 0
    for x in range(pitch):
        table[x] = 0
    for y in range(height):
        here = table[(y + 1) * pitch : (y + 2) * pitch]
        _add_row(pixels, y * width * n_channels, n_channels, table[0 if tilted else y * pitch :], here)
        if not tilted:
            continue
        right, left = rising[(y + 1) * n_channels :], falling[(height - y) * n_channels :]
        for x in range(pitch - n_channels, pitch):  # A diagonal that enters at the edge has whole rows above it.
            right[x] = rising[y * n_channels + x]
        shifted = left[n_channels:]
        for x in range(pitch - n_channels):
            shifted[x] += here[x]
        for x in range(pitch):
            right[x] += here[x]
            here[x] = right[x] - left[x]
