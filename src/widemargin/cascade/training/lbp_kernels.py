"""The compiled loop that rates LBP features for a split.

Codes are computed as they are needed, 32 samples to a vector, which is quicker than fetching them from a table of
features by samples. A split is rated from U, the sum of the weights u, and Z, the sum of u*z (see `boosting.rules`).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime import simd
from widemargin._runtime.jit import compiled, inlined
from widemargin.features.kernels import LBP_CORNERS, lbp_code, locate_grid

N_CODES = 256
# Features that fill their histograms together. They share the load of a weight, and a run of equal codes waits less.
_BATCH = 4
# A histogram is not a whole number of pages, or a store to one would hold up the load of the same code from the next.
_PITCH = N_CODES + 8
_N_REFINEMENTS = 2


@inlined
def _write_codes(
    sums: NDArray[Any], count: int, offsets: NDArray[np.int64], codes: NDArray[np.uint8], first: int
) -> None:
    like = simd.splat(0, sums)
    for sample in range(0, count, simd.lanes_of(like)):
        simd.store(codes, first + sample, simd.convert(lbp_code(sums, sample, offsets, 0, like), np.uint8))


@inlined
def _gain(u: NDArray[np.float32], z: NDArray[np.float32], u_all: float, z_all: float, least_error: bool) -> float:
    """The best subset holds the codes whose Z / U is under some level. For the least error, that is 0.

    For the squared error it is midway between the means of the two sides, as in 2-means, so it is found by iteration.
    """
    level, gain = 0.0 if least_error else z_all / u_all, 0.0
    for _ in range(_N_REFINEMENTS):
        u_sums = z_sums = simd.splat(0, u, 32)
        for code in range(0, N_CODES, 32):
            weights, targets = simd.load(u, code, 32), simd.load(z, code, 32)
            below = targets < weights * level
            u_sums, z_sums = simd.where(below, u_sums + weights, u_sums), simd.where(below, z_sums + targets, z_sums)
        u_left, z_left = simd.total(u_sums), simd.total(z_sums)
        u_right, z_right = u_all - u_left, z_all - z_left
        if min(u_left, u_right) <= 1e-6 * u_all:
            break
        if least_error:
            return abs(z_right - z_left)
        left, right = z_left / u_left, z_right / u_right
        level, gain = (left + right) / 2, z_left * left + z_right * right
    return gain


@compiled
def rate_lbp(
    sums: NDArray[Any],
    width: int,
    packed: NDArray[np.int64],
    least_error: bool,
    cells: NDArray[np.int32],
    features: NDArray[np.int32],
    gains: NDArray[np.float32],
) -> None:
    """Rate these rows of `cells` on the samples of `sums`. `packed` holds `z * u * 2**32 + u` for each sample."""
    count, columns = len(packed), sums.shape[1]
    histograms, codes = np.empty(_BATCH * _PITCH, np.int64), np.empty(_BATCH * columns, np.uint8)
    u, z, offsets = np.empty(N_CODES, np.float32), np.empty(N_CODES, np.float32), np.empty(LBP_CORNERS, np.int64)
    whole = 0
    for sample in range(count):
        whole += packed[sample]
    for batch in range(0, len(features), _BATCH):
        for slot in range(_BATCH):
            locate_grid(cells, features[min(batch + slot, len(features) - 1)], columns, columns * (width + 1), offsets)
            _write_codes(sums, count, offsets, codes, slot * columns)
            for code in range(0, N_CODES, 16):
                simd.store(histograms, slot * _PITCH + code, simd.splat(0, histograms, 16))
        for sample in range(count):
            weight = simd.element(packed, sample)
            for slot in range(_BATCH):
                histograms[np.uint64(slot * _PITCH + np.int64(simd.element(codes, slot * columns + sample)))] += weight
        for slot in range(min(_BATCH, len(features) - batch)):
            for code in range(0, N_CODES, 16):
                halves = simd.reinterpret(simd.load(histograms, slot * _PITCH + code, 16), np.int32)
                simd.store(u, code, simd.convert(simd.shuffle(halves, halves, 0, 2, 16), np.float32))
                simd.store(z, code, simd.convert(simd.shuffle(halves, halves, 1, 2, 16), np.float32))
            gains[batch + slot] = _gain(u, z, float(whole & 0xFFFFFFFF), float(whole >> 32), least_error)


@compiled
def codes_of(sums: NDArray[Any], width: int, cells: NDArray[np.int32], feature: int) -> NDArray[np.uint8]:
    """One feature's code for each column of `sums`."""
    columns, offsets = sums.shape[1], np.empty(LBP_CORNERS, np.int64)
    codes = np.empty(columns, np.uint8)
    locate_grid(cells, feature, columns, columns * (width + 1), offsets)
    _write_codes(sums, columns, offsets, codes, 0)
    return codes
