"""The compiled loops that rate Haar features for a split.

A Haar feature is a weighted sum of a few corners of the integral image. With one table row for
each corner and one column for each sample, its values on many samples are a few vector operations,
so no table of features by samples is ever built.

A split is rated from U, the sum of the weights u, and Z, the sum of u*z (see `boosting.rules`).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime import simd
from widemargin._runtime.jit import compiled, inlined
from widemargin.features.kernels import locate_rectangle

Floats = NDArray[np.float32]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]

#: Tables are padded to a multiple of this many columns.
COLUMN_MULTIPLE = 256
# Half the vector registers accumulate one feature's values.
_LANES = 256 if simd.VECTOR_BYTES == 64 else 64
_STEPS_PER_DEVIATION = 2.5
# Adding this to a small float32 leaves the nearest integer in its lowest bits.
_ROUNDER = 1.5 * 2**23
_N_CUTS = 8
_BATCH = 8
_N_BINS = 256


@compiled
def merge_corners(
    rects: Ints, weights: Floats, tilted: NDArray[np.bool_], width: int, height: int, starts: Ints, terms: Ints
) -> None:
    """Write each feature as the terms `row * 256 + (weight + 128)` from `starts[f]` to `starts[f + 1]`.

    The rows are those of a `PatchTable`. Corners that rectangles share become one term.
    """
    end = 0
    for feature in range(len(rects)):
        start = starts[feature] = end
        for rect in range(3):
            weight = int(weights[feature, rect])
            corners = locate_rectangle(rects, 3 * feature + rect, tilted[feature], 1, width + 1)
            for corner in range(4 if weight else 0):
                row, position = corners[corner] + tilted[feature] * (width + 1) * (height + 1), start
                while position < end and terms[position] >> 8 != row:
                    position += 1
                if position == end:
                    terms[end] = row * 256 + 128
                    end += 1
                terms[position] += -weight if 0 < corner < 3 else weight
    starts[len(rects)] = end


@compiled
def gather_centred(by_sample: Floats, draws: Longs, first_row: int, last_row: int, table: Floats) -> None:
    """Fill rows of `table` (corners, draws and padding) from `by_sample` (samples, corners), less each row's mean."""
    n_rows, stride = by_sample.shape[1], table.shape[1]
    for block in range(0, len(draws), 8):
        for row in range(first_row, last_row):
            for offset in range(8):
                value = simd.element(by_sample, simd.element(draws, block + offset) * n_rows + row)
                table[np.uint64(row), np.uint64(block + offset)] = value
    for row in range(first_row, last_row):
        sums = simd.splat(0, table, 16)
        for block in range(row * stride, row * stride + len(draws), 16):
            sums += simd.load(table, block, 16)
        mean = simd.total(sums) / len(draws)
        for block in range(row * stride, row * stride + len(draws), 16):
            simd.store(table, block, simd.load(table, block, 16) - mean)


@inlined
def _values(table: Floats, column: int, terms: Ints, start: int, stop: int) -> Any:
    """One feature's values on `_LANES` columns."""
    sums = simd.splat(0, table, _LANES)
    for position in range(start, stop):
        term = simd.element(terms, position)
        sums = simd.fma(simd.load(table, (term >> 8) * table.shape[1] + column, _LANES), (term & 255) - 128, sums)
    return sums


@inlined
def _aligned_start(array: NDArray[Any]) -> int:
    """The first index on a cache line. A vector that straddles two costs double, and stalls a load after a store."""
    return int(-np.int64(array.ctypes.data) & 63) // array.itemsize


@compiled
def screen(
    table: Floats,
    positive_bits: Longs,
    expected: Floats,
    factor: Floats,
    starts: Ints,
    terms: Ints,
    features: Ints,
    gains: Floats,
) -> None:
    """Rate `features` on draws of equal weight, at eight cuts within 1.4 deviations of the mean.

    `table` comes from `gather_centred`, and `positive_bits` marks its positives, 64 to a word. A cut
    with n draws on its left, p of them positive, gains `(p - expected[n])**2 * factor[n]`.
    """
    n_draws = 64 * len(positive_bits)
    values, steps = np.empty(_BATCH * n_draws + 16, np.float32), np.empty(_BATCH * n_draws + 64, np.int8)
    first_value, first_step = _aligned_start(values), _aligned_start(steps)
    scales, counts = np.empty(_BATCH, np.float32), np.empty(_BATCH * _N_CUTS, np.int64)
    # Each step waits for the one before, so a batch takes them in turn and the processor overlaps its features.
    for batch in range(0, len(features), _BATCH):
        size = min(_BATCH, len(features) - batch)
        for slot in range(size):
            feature = simd.element(features, batch + slot)
            start, stop = simd.element(starts, feature), simd.element(starts, feature + 1)
            for column in range(0, n_draws, _LANES):
                simd.store(values, first_value + slot * n_draws + column, _values(table, column, terms, start, stop))
            squares = simd.splat(1e-20, values, 64)
            for column in range(0, n_draws, 64):
                value = simd.load(values, first_value + slot * n_draws + column, 64)
                squares = simd.fma(value, value, squares)
            scales[slot] = simd.total(squares)
        simd.store(scales, 0, simd.sqrt(n_draws / simd.load(scales, 0, _BATCH)) * _STEPS_PER_DEVIATION)
        for slot in range(size):
            for column in range(slot * n_draws, (slot + 1) * n_draws, 64):
                rounded = simd.fma(simd.load(values, first_value + column, 64), scales[slot], _ROUNDER)
                simd.store(steps, first_step + column, simd.convert(simd.reinterpret(rounded, np.int32), np.int8))
        for slot in range(size):
            for cut in range(_N_CUTS):
                counts[slot * _N_CUTS + cut] = 0
            for word in range(0, len(positive_bits), 4):
                for cut in range(_N_CUTS):
                    n_left = n_positive = 0
                    for offset in range(4):
                        step = simd.load(steps, first_step + slot * n_draws + 64 * (word + offset), 64)
                        left = simd.bits(step < cut - 3)
                        n_left += simd.count_bits(left)
                        n_positive += simd.count_bits(left & simd.element(positive_bits, word + offset))
                    counts[slot * _N_CUTS + cut] += (n_positive << 32) + n_left
        for slot in range(size):
            best = np.float32(0)
            for cut in range(_N_CUTS):
                count = counts[slot * _N_CUTS + cut]
                excess = np.float32(count >> 32) - simd.element(expected, count & 0xFFFF)
                best = max(best, excess * excess * simd.element(factor, count & 0xFFFF))
            gains[batch + slot] = best


@inlined
def _unpack(packed: int) -> tuple[float, float]:
    """U and Z from a sum of `Z * 2**32 + U`."""
    return float(packed & 0xFFFFFFFF), float(packed >> 32)


@inlined
def _best_cut(histogram: Longs, whole: int, least_error: bool) -> float:
    best, left = 0.0, 0
    for position in range(len(histogram) - 1):
        left += simd.element(histogram, position)
        u_left, z_left = _unpack(left)
        u_right, z_right = _unpack(whole - left)
        if u_left > 0 and u_right > 0:
            if least_error:
                best = max(best, abs(z_right - z_left))
            else:
                best = max(best, (z_left * z_left * u_right + z_right * z_right * u_left) / (u_left * u_right))
    return best


@compiled
def rate_haar(
    table: Floats, packed: Longs, least_error: bool, starts: Ints, terms: Ints, features: Ints, gains: Floats
) -> None:
    """Rate `features` on every sample, at 255 even cuts. `packed` holds `z * u * 2**32 + u` for each column."""
    n_columns = len(packed)
    values, bins = np.empty(n_columns, np.float32), np.empty(n_columns, np.uint8)
    histogram = np.empty(_N_BINS, np.int64)
    whole = 0
    for sample in range(n_columns):
        whole += packed[sample]
    for index in range(len(features)):
        for column in range(0, n_columns, _LANES):
            start, stop = starts[features[index]], starts[features[index] + 1]
            simd.store(values, column, _values(table, column, terms, start, stop))
        low = high = simd.load(values, 0, 32)
        for column in range(0, n_columns, 32):
            value = simd.load(values, column, 32)
            low, high = simd.minimum(low, value), simd.maximum(high, value)
        lowest = simd.smallest(low)
        scale = (_N_BINS - 1) / (simd.largest(high) - lowest + 1e-20)
        for column in range(0, n_columns, 32):
            position = simd.convert((simd.load(values, column, 32) - lowest) * scale, np.int32)
            simd.store(bins, column, simd.convert(position, np.uint8))
        for position in range(_N_BINS):
            histogram[position] = 0
        for sample in range(n_columns):
            histogram[bins[sample]] += packed[sample]
        gains[index] = _best_cut(histogram, whole, least_error)
