"""The integral images of many equal-sized patches, laid out so that a vector holds one corner of several patches."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from widemargin._runtime.jit import compiled
from widemargin._runtime.memory import CACHE_LINE, aligned_empty, read_only
from widemargin._runtime.simd import element, load, splat, store
from widemargin._runtime.threads import run_tasks, split_range
from widemargin.features.haar import OPENCV_MIN_CONTRAST
from widemargin.features.integral import fill_integral
from widemargin.features.kernels import LANES
from widemargin.features.placement import Size

_PIXELS_PER_TASK = 1 << 19


class PatchTable(NamedTuple):
    """The integral images of ``count`` patches: a row for each corner and a column for each patch.

    ``sums`` holds the upright corners, then the tilted ones if ``tilted``. Its columns and ``inverse_norms``
    are padded to whole vectors. A norm is area times standard deviation, of the patch less a one-pixel border.
    ``contrasty`` says which patches a Haar cascade looks at.
    """

    sums: np.ndarray
    inverse_norms: np.ndarray
    contrasty: np.ndarray
    count: int  # type: ignore[assignment]
    window: Size
    tilted: bool


def patch_table(
    patches: np.ndarray, tilted: bool = False, min_contrast: float = OPENCV_MIN_CONTRAST, n_threads: int = 1
) -> PatchTable:
    """The table of (n, height, width) patches: int32 for uint8 pixels, and float64 for any others."""
    count, height, width = patches.shape
    exact = patches.dtype == np.uint8
    sums, moments = patch_sums(patches, np.int32 if exact else np.float64, tilted, n_threads)
    totals, squares = (moments.view(np.uint32) if exact else moments)[:, :count].astype(np.float64)
    area = (width - 2) * (height - 2)
    spread = area * squares - totals**2
    # In a flat patch of floats, what is left of the spread is rounding error.
    varies = spread > (0 if exact else 1e-12 * area * squares)
    inverse_norms = np.zeros(sums.shape[1], np.float32)
    inverse_norms[:count][varies] = 1 / np.sqrt(spread[varies])
    contrasty = varies & (area * inverse_norms[:count].astype(np.float64) < 1 / min_contrast)
    return PatchTable(sums, inverse_norms, contrasty, count, (width, height), tilted)


def patch_sums(
    patches: np.ndarray, dtype: DTypeLike, tilted: bool = False, n_threads: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """A table's ``sums``, and two rows with the sum and the sum of squares inside each border. Integers wrap."""
    count, height, width = patches.shape
    pixels = read_only(np.ascontiguousarray(patches, np.uint8 if patches.dtype == np.uint8 else np.float64))
    # An odd number of cache lines to a row spreads the rows over the cache's sets.
    per_line = max(CACHE_LINE // np.dtype(dtype).itemsize, LANES)
    columns, n_corners = (-(-count // per_line) | 1) * per_line, (height + 1) * (width + 1)
    sums = aligned_empty((1 + tilted) * n_corners * columns, dtype).reshape(-1, columns)
    moments = np.empty((2, columns), dtype)
    parts = split_range(columns, pixels.size // _PIXELS_PER_TASK, per_line)
    run_tasks(lambda part: _integrate(pixels, *part, sums, moments), parts, n_threads)
    if tilted:
        by_pixel = np.zeros((height, width, columns), pixels.dtype)
        by_pixel[..., :count] = pixels.transpose(1, 2, 0)
        fill_integral(read_only(by_pixel.ravel()), height, width, True, sums[n_corners:].ravel())
    return sums, moments


@compiled
def _integrate(patches: np.ndarray, first: int, end: int, sums: np.ndarray, moments: np.ndarray) -> None:
    (count, height, width), columns = patches.shape, sums.shape[1]
    area, down = height * width, (width + 1) * columns
    pixels, zero = np.empty(area * LANES, sums.dtype), splat(0, sums, LANES)
    for start in range(first, end, LANES):
        for patch in range(start, start + LANES):
            for index in range(area):
                pixel = element(patches, patch * area + index) if patch < count else 0
                pixels[np.uint64(index * LANES + patch - start)] = pixel
        for x in range(width + 1):
            store(sums, x * columns + start, zero)
        total = squares = zero
        for y in range(height):
            position, running = (y + 1) * down + start, zero
            store(sums, position, zero)
            for x in range(width):
                value = load(pixels, (y * width + x) * LANES, LANES)
                position, running = position + columns, running + value
                store(sums, position, running + load(sums, position - down, LANES))
                if 0 < x < width - 1 and 0 < y < height - 1:
                    total, squares = total + value, squares + value * value
        store(moments, start, total)
        store(moments, columns + start, squares)
