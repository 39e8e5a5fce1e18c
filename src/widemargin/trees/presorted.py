"""A table as lists of rows in the order of each feature, for exact splits.

A feature has three `segments` of entries: LOW, the rows below its common value, ascending; HIGH, those above it,
descending; and MISSING. The rows that hold the common value are in none. A prefix of LOW or of HIGH is then one side
of a split. An entry is twice its row, plus one if its value differs from that of the entry before.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.jit import compiled, inlined
from widemargin._runtime.simd import element
from widemargin.trees.columns import SortedColumns, map_sorted_columns
from widemargin.trees.intrinsics import as_int, put
from widemargin.trees.matrix import Matrix, as_matrix

LOW, HIGH, MISSING = range(3)
SEGMENTS = 3
# Entries are read this many at a time, and their rows are fetched this far ahead.
BLOCK, LOOK_AHEAD = 16, 64


class PresortedTable(NamedTuple):
    """Only `features` that vary are listed. After their segments come one of all rows, and zeros to read ahead."""

    matrix: Matrix
    rows: NDArray[np.int32]
    features: NDArray[np.int64]
    common: NDArray[np.float64]
    starts: NDArray[np.int64]
    entries: NDArray[np.uint32]


def presort(X: Any, rows: NDArray[np.int32], n_threads: int) -> PresortedTable:
    """Sort ``X[rows]``. Entries count rows by their position in `rows`."""

    def arrange(block: SortedColumns) -> tuple[NDArray[Any], ...]:
        lengths, entries = np.empty((len(block.common), SEGMENTS), np.int64), np.empty(len(block.rows), np.uint32)
        _write_segments(block, lengths, entries)
        return block.common, lengths, entries

    blocks = map_sorted_columns(arrange, X, rows, n_threads)
    common, lengths = (np.concatenate([block[part] for block in blocks]) for part in (0, 1))
    features = np.flatnonzero(lengths.any(axis=1))
    starts = np.cumsum(np.concatenate([[0], lengths[features].ravel(), [len(rows)]]))
    entries, stop = np.zeros(starts[-1] + LOOK_AHEAD + BLOCK, np.uint32), starts[-2]
    entries[stop : starts[-1]] = np.arange(0, 2 * len(rows), 2, dtype=np.uint32)
    while blocks:  # Each is freed once it is copied, which halves the peak memory.
        written = blocks.pop()[2]
        entries[stop - len(written) : stop], stop = written, stop - len(written)
    return PresortedTable(as_matrix(X), rows, features, common[features], starts, entries)


@inlined
def _write_run(block: SortedColumns, start: int, stop: int, step: int, entries: NDArray[np.uint32], at: int) -> None:
    previous = np.nan
    for index in range((stop - start) * step):
        value = element(block.values, start + index * step)
        put(entries, at + index, 2 * as_int(element(block.rows, start + index * step)) + (value != previous))
        previous = value


@compiled(_nrt=False)
def _write_segments(block: SortedColumns, lengths: NDArray[np.int64], entries: NDArray[np.uint32]) -> None:
    for column in range(len(lengths)):
        start, stop, common = block.starts[column], block.starts[column + 1], block.common[column]
        first_high = first_missing = start
        for index in range(start, stop):
            first_high += element(block.values, index) < common
            first_missing += not np.isnan(element(block.values, index))
        _write_run(block, start, first_high, 1, entries, start)
        _write_run(block, first_missing - 1, first_high - 1, -1, entries, first_high)
        _write_run(block, first_missing, stop, 1, entries, first_missing)
        lengths[column, LOW], lengths[column, HIGH] = first_high - start, first_missing - first_high
        lengths[column, MISSING] = stop - first_missing
