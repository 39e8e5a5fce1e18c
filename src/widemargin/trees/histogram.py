"""Histograms of gradients, in integers, so that sums do not depend on their order or on the number of threads.

A row contributes a `pair` of int64: its gradient, and its Hessian shifted left with a count of one in the low bits.
Both are scaled so that their sum over all rows just fits, which resolves a gradient 2**-61 the size of that sum. One
128-bit addition then updates gradient, Hessian and count.

Each thread adds rows to a `tally` of its own. The tallies are then merged into a cumulative histogram, whose slot b
holds the sum over bins 0 to b. A node's larger child is the difference of its parent and its sibling.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.jit import inlined
from widemargin._runtime.simd import (
    convert,
    element,
    lane,
    lane_numbers,
    load,
    maximum,
    prefetch,
    reinterpret,
    shuffle,
    splat,
    store,
    where,
)
from widemargin.trees.binning import DENSE_STRIDE, ROW_PADDING, SLOTS_PER_VECTOR, BinnedTable
from widemargin.trees.intrinsics import as_int, float_bits, float_from_bits, interleave, repeat_last_pair

Integers = NDArray[np.int64]

_LANES = 2 * SLOTS_PER_VECTOR
PREFETCH_ROWS = 24


@inlined
def scale_to_fit(total: float, n_bits: int) -> float:
    """The largest power of two that keeps `total` below 2**n_bits."""
    exponent = max((float_bits(total) >> 52) - 1022, -900)
    return float_from_bits((1023 + n_bits - exponent) << 52)


@inlined
def _pairs_of(first: Any, second: Any, like: Any) -> Any:
    return interleave(splat(first, like, SLOTS_PER_VECTOR), splat(second, like, SLOTS_PER_VECTOR))


@inlined
def quantise(pairs: Integers, first: int, stop: int, g_scale: float, h_scale: float, count_bits: int) -> None:
    """Turn the float gradients and Hessians of a range of rows into pairs, in place."""
    scales, halves = _pairs_of(g_scale, h_scale, np.float64), _pairs_of(0.0, 0.5, np.float64)
    floors = _pairs_of(-np.inf, 1.0, np.float64)
    shifts, counts = _pairs_of(0, count_bits, np.int64), _pairs_of(0, 1, np.int64)
    for at in range(2 * first, 2 * stop, _LANES):
        scaled = maximum(reinterpret(load(pairs, at, _LANES), np.float64) * scales + halves, floors)
        store(pairs, at, convert(scaled, np.int64) << shifts | counts)


@inlined
def _add_byte(words: Any, word: int, tally: Any, at: int, pair: Any, byte: int, width: int) -> None:
    if byte < width:
        slot = at + 2 * (byte * DENSE_STRIDE + as_int(element(words, word + byte)))
        store(tally, slot, load(tally, slot, 2) + pair)


@inlined
def _add_columns(words: Any, start: int, stride: int, count: int, tally: Any, spare: int, at: int, width: int) -> None:
    """Up to eight columns, written out because LLVM would unroll the loop over the rows instead."""
    for row in range(count):
        pair, word = load(tally, spare + 2 * row, 2), start + stride * row
        _add_byte(words, word, tally, at, pair, 0, width)
        _add_byte(words, word, tally, at, pair, 1, width)
        _add_byte(words, word, tally, at, pair, 2, width)
        _add_byte(words, word, tally, at, pair, 3, width)
        _add_byte(words, word, tally, at, pair, 4, width)
        _add_byte(words, word, tally, at, pair, 5, width)
        _add_byte(words, word, tally, at, pair, 6, width)
        _add_byte(words, word, tally, at, pair, 7, width)


@inlined
def add_rows(
    table: BinnedTable,
    pairs: Integers,
    rows: NDArray[np.uint32],
    first: int,
    count: int,
    tally: Integers,
    at: int,
    spare: int,
    words: NDArray[np.uint8],
    first_word: int,
) -> Any:
    """Add ``rows[first:first + count]`` to the tally that starts `at`, and return the sum of their pairs.

    The rows are first copied to `words`, and their pairs to ``tally[spare:]``. That loop does nothing but wait for
    memory, on many rows at once. Each later pass streams them into a part of the tally that fits the first-level cache.
    """
    n_dense, row_bins, total = table.n_dense, table.row_bins, splat(0, pairs, 2)
    for index in range(count):
        row, ahead = as_int(element(rows, first + index)), as_int(element(rows, first + index + PREFETCH_ROWS))
        prefetch(pairs, 2 * ahead)
        prefetch(row_bins, ahead * n_dense)
        prefetch(row_bins, ahead * n_dense + n_dense - 1)
        pair = load(pairs, 2 * row, 2)
        store(tally, spare + 2 * index, pair)
        total += pair
        source, target = row * n_dense, first_word + index * n_dense
        store(words, target, load(row_bins, source, ROW_PADDING))
        if n_dense > ROW_PADDING:
            for column in range(ROW_PADDING, n_dense, ROW_PADDING):
                store(words, target + column, load(row_bins, source + column, ROW_PADDING))
    rest = n_dense // 8 * 8
    for column in range(0, rest, 8):
        _add_columns(words, first_word + column, n_dense, count, tally, spare, at + 2 * column * DENSE_STRIDE, 8)
    if rest < n_dense:
        _add_columns(
            words, first_word + rest, n_dense, count, tally, spare, at + 2 * rest * DENSE_STRIDE, n_dense - rest
        )
    for spread in range(0, table.spreads.size, 3):
        source = at + 2 * element(table.spreads, spread)
        pair = load(tally, source, 2)
        store(tally, source, splat(0, pair))
        for other in range(1, 3):  # Code 0 is never read, so what piles up there does no harm.
            target = at + 2 * element(table.spreads, spread + other)
            store(tally, target, load(tally, target, 2) + pair)
    starts, entries = table.row_starts, table.row_tallies
    for index in range(count if starts.size else 0):
        prefetch(starts, as_int(element(rows, first + index + PREFETCH_ROWS)))
        prefetch(entries, element(starts, as_int(element(rows, first + index + PREFETCH_ROWS // 3))))
        row, pair = as_int(element(rows, first + index)), load(tally, spare + 2 * index, 2)
        for entry in range(element(starts, row), element(starts, row + 1)):
            slot = at + 2 * as_int(element(entries, entry))
            store(tally, slot, load(tally, slot, 2) + pair)
    return total


@inlined
def move_tally(tally: Integers, source: int, target: int, n_slots: int) -> None:
    """Add one thread's tally of a column to another's, and clear it."""
    for at in range(0, 2 * n_slots, _LANES):
        store(tally, target + at, load(tally, target + at, _LANES) + load(tally, source + at, _LANES))
        store(tally, source + at, splat(0, tally, _LANES))


@inlined
def clear_tally(tally: Integers, start: int, n_slots: int) -> None:
    for at in range(start, start + 2 * n_slots, _LANES):
        store(tally, at, splat(0, tally, _LANES))


@inlined
def accumulate(tally: Integers, column: Any, g: int, h: int, pool: Integers, small: int, large: int) -> int:
    """Move a column from the tally to the histogram at `small`, and take it from the one at `large`, if not negative.

    What the tally lacks of the node's sums `g` and `h` belongs to the default bin. Returns the Hessian that it had.
    """
    zero = carry = splat(0, tally, _LANES)
    source, offset, size = 2 * column.tally, 2 * column.slot, 2 * column.n_slots
    for at in range(0, size, _LANES):
        sums = load(tally, source + at, _LANES)
        store(tally, source + at, zero)
        sums += shuffle(zero, sums, 6, 1, _LANES)
        sums += shuffle(zero, sums, 4, 1, _LANES)
        store(pool, small + offset + at, sums + carry)
        carry += repeat_last_pair(sums)
    lacking, default = _pairs_of(g, h, np.int64) - carry, 2 * column.default_bin
    for at in range(0, size, _LANES):
        sums = load(pool, small + offset + at, _LANES) + where(lane_numbers(zero) >= default - at, lacking, zero)
        store(pool, small + offset + at, sums)
        if large >= 0:
            store(pool, large + offset + at, load(pool, large + offset + at, _LANES) - sums)
    return lane(carry, 1)
