"""A table's columns in sorted order, which both binning and exact splitting start from.

Each column leaves out one `common` value: zero in a sparse table, and in a dense one the median of a few rows, which
is the majority value if there is one. One-hot columns so cost only as much as their ones.
"""

import threading
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.jit import compiled, inlined
from widemargin._runtime.simd import element, prefetch
from widemargin._runtime.threads import run_tasks
from widemargin.trees.intrinsics import float_bits, put
from widemargin.trees.matrix import Matrix, as_matrix, prefetch_value, stored_value

Floats = NDArray[np.float64]
Positions = NDArray[np.int64]
Rows = NDArray[np.int32]

_BLOCK_ENTRIES, _CACHED_VALUES = 1 << 15, 1 << 21
_ROWS_PER_TILE = 64
# A column this long repays a call of its own to sort it.
_SORTED_ALONE = 512
# Sorted entries are fetched this far ahead, to cover a trip to main memory.
_LOOK_AHEAD = 96


class SortedColumns(NamedTuple):
    """Neighbouring columns from `first` on. Column j has the entries ``starts[j]:starts[j + 1]``, ascending, NaN last.

    `rows` are positions among the chosen rows.
    """

    first: int
    common: Floats
    starts: Positions
    rows: Rows
    values: Floats


def sample_common(X: NDArray[Any], rows: Rows) -> tuple[Floats, NDArray[Any]]:
    """Each column's common value in a dense table, and the sample that it comes from."""
    sample = np.sort(X[rows[:: max(1, len(rows) // 63)]], axis=0)
    common = np.array(sample[len(sample) // 2], np.float64)
    common[np.isnan(common)] = 0
    return common, sample


def map_sorted_columns[Result](
    function: Callable[[SortedColumns], Result], X: Any, rows: Rows, n_threads: int, with_rows: bool = True
) -> list[Result]:
    """Apply `function` to ``X[rows]``, a block of columns at a time and in their order. `rows` must ascend.

    A block's arrays last only for the call. Unless asked `with_rows`, its `rows` may be empty.
    """
    room = _Room()
    if isinstance(X, np.ndarray):
        matrix = as_matrix(X)
        common, sample = sample_common(X, rows)
        # Reading fewer than a few columns of a large C-ordered table wastes most of each cache line.
        width = int(_BLOCK_ENTRIES / (len(rows) * max((sample != common).mean(), 1 / 6)))
        width = max(width, 1 if X.size < _CACHED_VALUES else 4 if len(rows) < 1 << 20 else 2)
        edges = [*range(0, X.shape[1], width), X.shape[1]]

        def read(first: int, stop: int) -> SortedColumns:
            starts = np.arange(stop - first) * len(rows)
            size, alone = (stop - first) * len(rows), not with_rows and len(rows) >= _SORTED_ALONE
            stops, values = starts.copy(), room.array("read values", size, np.float64)
            found = room.array("read rows", 0 if alone else size, np.int32)
            _read_dense(matrix, rows, first, common[first:stop], stops, found, values)
            if alone:
                return _sort_values(first, common[first:stop], starts, stops, values)
            return _sort(room, first, common[first:stop], starts, stops, found, values)

    else:
        by_column = (X if len(rows) == X.shape[0] else X[rows]).tocsc()
        by_column.eliminate_zeros()
        bounds = by_column.indptr.astype(np.int64)
        found, values = by_column.indices.astype(np.int32, copy=False), by_column.data.astype(np.float64, copy=False)
        cuts = np.searchsorted(bounds, np.arange(_BLOCK_ENTRIES, bounds[-1], _BLOCK_ENTRIES))
        edges = sorted({0, *cuts.tolist(), X.shape[1]})

        def read(first: int, stop: int) -> SortedColumns:
            block = first, np.zeros(stop - first), bounds[first:stop], bounds[first + 1 : stop + 1]
            if not with_rows and bounds[stop] - bounds[first] >= _SORTED_ALONE * (stop - first):
                return _sort_values(*block, values)
            return _sort(room, *block, found, values)

    return run_tasks(lambda block: function(read(*block)), pairwise(edges), n_threads)


class _Room(threading.local):
    """Each thread's arrays, kept from block to block: touching fresh pages took half the time on large tables."""

    def array(self, name: str, count: int, dtype: type) -> NDArray[Any]:
        if len(vars(self).get(name, ())) <= count:
            vars(self)[name] = np.empty(count + count // 8 + 1, dtype)
        return vars(self)[name][:count]

    def entries(self, name: str, count: int) -> tuple[Rows, Floats]:
        return self.array(f"{name} rows", count, np.int32), self.array(f"{name} values", count, np.float64)


def _sort_values(first: int, common: Floats, starts: Positions, stops: Positions, values: Floats) -> SortedColumns:
    """Sort each column in place and close the gaps, in a quarter of the memory that following the rows takes."""
    new_starts, block = np.concatenate([[0], np.cumsum(stops - starts)]), values[starts[0] :]
    for start, stop, place in zip(starts.tolist(), stops.tolist(), new_starts.tolist(), strict=False):
        values[start:stop].sort()
        block[place : place + stop - start] = values[start:stop]
    return SortedColumns(first, common, new_starts, np.empty(0, np.int32), block[: new_starts[-1]])


def _sort(
    room: _Room, first: int, common: Floats, starts: Positions, stops: Positions, rows: Rows, values: Floats
) -> SortedColumns:
    """Sort a whole block by one call of NumPy's vectorised integer sort, several times faster than its argsort.

    A key holds the column, the leading bits of the value and the entry's position. The few values that differ only in
    later bits are put right afterwards.
    """
    lengths = stops - starts
    new_starts = np.concatenate([[0], np.cumsum(lengths)])
    position_bits = int(lengths.max()).bit_length()
    keys = room.array("keys", new_starts[-1], np.int64)
    _pack(starts, stops, values, position_bits, 63 - position_bits - (len(starts) - 1).bit_length(), keys)
    if (keys[1:] < keys[:-1]).any():  # Indicator columns are in order already.
        keys.sort()
    sorted_rows, sorted_values = room.entries("sorted", len(keys))
    if not _unpack(starts, new_starts, rows, values, position_bits, keys, sorted_rows, sorted_values):
        order = np.lexsort((sorted_values, np.repeat(np.arange(len(starts)), lengths)))
        sorted_rows, sorted_values = sorted_rows[order], sorted_values[order]
    return SortedColumns(first, common, new_starts, sorted_rows, sorted_values)


@compiled(_nrt=False)
def _read_dense(
    matrix: Matrix, rows: Rows, first: int, common: Floats, stops: Positions, found: Rows, values: Floats
) -> None:
    for tile in range(0, len(rows), _ROWS_PER_TILE):
        for column in range(len(common)):
            cursor, skipped, offset = stops[column], common[column], (first + column) * matrix.column_step
            for index in range(tile, min(tile + _ROWS_PER_TILE, len(rows))):
                position = element(rows, index) * matrix.row_step + offset
                prefetch_value(matrix, position + _ROWS_PER_TILE * matrix.row_step)
                value = stored_value(matrix, position)
                if len(found):
                    put(found, cursor, index)
                put(values, cursor, value)
                cursor += value != skipped
            stops[column] = cursor


@inlined
def _ordinal(value: float) -> int:
    """An integer that orders as the floats do, quartered so that differences cannot overflow."""
    bits = float_bits(value + 0.0)
    return (bits ^ ((bits >> 63) & 0x7FFF_FFFF_FFFF_FFFF)) >> 2


@compiled(_nrt=False)
def _pack(
    starts: Positions, stops: Positions, values: Floats, position_bits: int, value_bits: int, keys: Positions
) -> None:
    cursor, missing = 0, (1 << value_bits) - 1
    for column in range(len(starts)):
        start, length = starts[column], stops[column] - starts[column]
        lowest, highest = np.inf, -np.inf
        for index in range(length):
            value = element(values, start + index)
            lowest, highest = value if value < lowest else lowest, value if value > highest else highest
        low, high = _ordinal(lowest), _ordinal(highest)
        shift = 0
        while (high - low) >> shift >= missing:
            shift += 1
        for index in range(length):
            value = element(values, start + index)
            leading = (_ordinal(value) - low) >> shift if value == value else missing
            put(keys, cursor + index, (column << value_bits | leading) << position_bits | index)
        cursor += length


@compiled(_nrt=False)
def _unpack(
    starts: Positions,
    new_starts: Positions,
    rows: Rows,
    values: Floats,
    position_bits: int,
    keys: Positions,
    sorted_rows: Rows,
    sorted_values: Floats,
) -> bool:
    """Follow the keys, with an insertion sort. False if that took too many moves and was given up."""
    mask, moves_left = (1 << position_bits) - 1, 8 * len(keys)
    for column in range(len(starts)):
        start, first = starts[column], new_starts[column]
        for index in range(first, new_starts[column + 1]):
            ahead = start + (element(keys, min(index + _LOOK_AHEAD, len(keys) - 1)) & mask)
            prefetch(values, ahead)
            prefetch(rows, ahead)
            source = start + (element(keys, index) & mask)
            value, place = element(values, source), index
            while place > first and element(sorted_values, place - 1) > value and moves_left > 0:
                put(sorted_values, place, element(sorted_values, place - 1))
                put(sorted_rows, place, element(sorted_rows, place - 1))
                place -= 1
                moves_left -= 1
            put(sorted_values, place, value)
            put(sorted_rows, place, element(rows, source))
    return moves_left > 0 or len(keys) == 0
