"""Reads chosen columns of a dense or sparse table as bins: either the entries outside the default bin, or all rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.jit import compiled, inlined
from widemargin._runtime.simd import element
from widemargin._runtime.threads import run_tasks, split_range
from widemargin.trees.edges import bin_of
from widemargin.trees.intrinsics import as_int, put
from widemargin.trees.matrix import Matrix, as_matrix, prefetch_value, stored_value
from widemargin.trees.nodes import NUMERIC

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Records = NDArray[Any]
Rows = NDArray[np.int32]
#: Each column's number of entries; and their rows and bins, one column after another.
Entries = tuple[Integers, Rows, Bytes]

_ROWS_PER_TILE, _VALUES_PER_TASK = 64, 1 << 19
# Columns are listed a few at a time to save memory, but enough to fill the cache lines that are read.
_FEWEST_LISTED_COLUMNS = 16


class DenseReader:
    def __init__(self, X: Any, rows: Rows, tables: Floats, n_threads: int) -> None:
        self._matrix, self._rows, self._tables, self._n_threads = as_matrix(X), rows, tables, n_threads

    def entries(self, columns: Records) -> Entries:
        n_rows, rows, bins = len(self._rows), [np.empty(0, np.int32)], [np.empty(0, np.uint8)]
        width = max(_FEWEST_LISTED_COLUMNS, _VALUES_PER_TASK // n_rows + 1)
        by_column = np.empty((min(width, len(columns)), n_rows), np.uint8)
        for first in range(0, len(columns), width):
            some = columns[first : first + width]
            self._write(some, by_column.ravel(), (n_rows, 1))
            for column, default in zip(by_column, some["default_bin"].tolist(), strict=False):
                found = np.flatnonzero(column != default)
                rows.append(found.astype(np.int32))
                bins.append(column[found])
        return np.array([len(found) for found in rows[1:]], np.int64), np.concatenate(rows), np.concatenate(bins)

    def write_rows(self, columns: Records, out: Bytes, stride: int) -> None:
        self._write(columns, out, (1, stride))

    def _write(self, columns: Records, out: Bytes, steps: tuple[int, int]) -> None:
        ranges = split_range(len(self._rows), 1 + len(self._rows) * len(columns) // _VALUES_PER_TASK, _ROWS_PER_TILE)
        arguments = columns, self._tables, out, steps
        run_tasks(lambda part: _bin_dense(self._matrix, self._rows, part, *arguments), ranges, self._n_threads)


class SparseReader:
    def __init__(self, X: Any, rows: Rows, tables: Floats, n_threads: int) -> None:
        self._by_column, self._tables = (X if len(rows) == X.shape[0] else X[rows]).tocsc(), tables

    def entries(self, columns: Records) -> Entries:
        chosen = self._by_column[:, columns["feature"]]
        starts = chosen.indptr.astype(np.int64)
        bins = bin_values(chosen.data.astype(np.float64, copy=False), starts, columns, self._tables)
        kept = np.flatnonzero(bins != np.repeat(columns["default_bin"].astype(np.uint8), np.diff(starts)))
        return np.diff(np.searchsorted(kept, starts)), chosen.indices[kept].astype(np.int32, copy=False), bins[kept]

    def write_rows(self, columns: Records, out: Bytes, stride: int) -> None:
        n_rows, (lengths, rows, bins) = self._by_column.shape[0], self.entries(columns)
        by_row = out[: n_rows * stride].reshape(n_rows, stride)
        by_row[:, : len(columns)] = columns["default_bin"]
        by_row[rows, np.repeat(np.arange(len(columns), dtype=np.int32), lengths)] = bins


def bin_values(values: Floats, starts: Integers, columns: Records, tables: Floats) -> Bytes:
    """The bins of some values, of which column j has ``starts[j]:starts[j + 1]``."""
    bins = np.empty(len(values), np.uint8)
    _bin_entries(values, starts, columns, tables, bins)
    return bins


@inlined
def _bin(value: float, first_code: int, tables: Floats, start: int, n_bins: int) -> int:
    if first_code == NUMERIC:
        return bin_of(value, tables, start, n_bins)
    return as_int(value) - first_code if first_code <= value < first_code + n_bins else n_bins


@compiled(_nrt=False)
def _bin_dense(
    matrix: Matrix, rows: Rows, part: tuple[int, int], columns: Records, tables: Floats, out: Bytes, steps: Any
) -> None:
    for tile in range(part[0], part[1], _ROWS_PER_TILE):
        for index in range(len(columns)):
            column = columns[index]
            first_code, start, n_bins = column.first_code, column.edges, column.n_bins
            offset = column.feature * matrix.column_step
            for row in range(tile, min(tile + _ROWS_PER_TILE, part[1])):
                position = element(rows, row) * matrix.row_step + offset
                prefetch_value(matrix, position + _ROWS_PER_TILE * matrix.row_step)
                found = _bin(stored_value(matrix, position), first_code, tables, start, n_bins)
                put(out, index * steps[0] + row * steps[1], found)


@compiled(_nrt=False)
def _bin_entries(values: Floats, starts: Integers, columns: Records, tables: Floats, out: Bytes) -> None:
    for index in range(len(columns)):
        column = columns[index]
        for entry in range(starts[index], starts[index + 1]):
            put(out, entry, _bin(element(values, entry), column.first_code, tables, column.edges, column.n_bins))
