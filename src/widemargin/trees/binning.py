"""A table of one-byte bins, laid out for building histograms and for partitioning rows.

A `column` is a feature that can be split, or 255 categories of a categorical one. It has `n_bins` bins and then one
for missing values. Histograms read by rows: a dense column is a byte of each row, while a sparse column appears only
in the rows where it is outside its `default_bin`, or else as part of a bundle. Partitioning reads one column: from a
copy that has a byte for each row or, where that would waste memory, from the rows or from a list of entries.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from widemargin._runtime.jit import compiled
from widemargin._runtime.simd import element
from widemargin.trees.bin_readers import DenseReader, SparseReader, bin_values
from widemargin.trees.bundling import Bundle, find_bundles
from widemargin.trees.edges import Edges, search_tables
from widemargin.trees.intrinsics import put
from widemargin.trees.nodes import CODES_PER_SET, NUMERIC

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]
Rows = NDArray[np.int32]
Records = NDArray[Any]

COLUMN = np.dtype(
    [
        (name, np.int64)
        for name in (
            "feature",
            "first_code",  # NUMERIC unless the column is categorical
            "n_bins",
            "default_bin",
            "monotonic",
            "edges",  # its start in `edges`
            "slot",  # its start in a finished histogram
            "n_slots",
            "tally",  # its start in a histogram that is being built
            "row_byte",  # its place in a row of `row_bins`, or -1
            "byte_column",  # its number in `byte_columns`, or -1
            "first_entry",
            "stop_entry",
        )
    ]
)
# Dense columns lie a fixed distance apart while tallied, so their addresses are constants in the inner loop.
# 256 would put the low bins of every column in the same cache sets.
DENSE_STRIDE = 260
SLOTS_PER_VECTOR = 4
# Rows are copied this many bytes at a time, the last row too.
ROW_PADDING = 32
MOST_COLUMNS = 1 << 22
_SPARSE_SHARE, _FEWEST_SPARSE_COLUMNS, _BYTE_COLUMN_SHARE = 0.5, 4, 1 / 32
_ROWS_PER_TILE = 256
# A larger table has room to copy only half its columns: a whole second copy would be a third of the peak memory.
_MOST_COPIED_BYTES = 1 << 26


class BinnedTable(NamedTuple):
    """`row_bins` has `n_dense` bytes a row. `row_starts` cuts `row_tallies` into the rows' sparse entries."""

    n_rows: int
    n_dense: int
    columns: Records
    edges: NDArray[np.float64]
    row_bins: Bytes
    #: For each code of each bundle, in the order of spreading: its tally, and the two that it is added to.
    spreads: NDArray[np.int32]
    row_starts: Integers
    row_tallies: NDArray[np.uint32]
    byte_columns: Bytes
    entry_rows: Rows
    entry_bins: Bytes

    @property
    def n_spare_columns(self) -> int:
        return len(self.byte_columns) // self.n_rows - int((self.columns["byte_column"] >= 0).sum())

    def copy_columns(self, wanted: Integers) -> None:
        """Give the spare room in `byte_columns` to the first of these columns that are still read from the rows."""
        copies = self.byte_columns.reshape(-1, self.n_rows)
        for index in wanted:
            column, n_spare = self.columns[index], self.n_spare_columns
            if n_spare and column["byte_column"] < 0 <= column["row_byte"]:
                copies[-n_spare] = self.row_bins[column["row_byte"] :: self.n_dense][: self.n_rows]
                column["byte_column"] = len(copies) - n_spare


def bin_table(X: Any, rows: Rows, edges: Edges, n_categories: Integers, monotonic: Any, n_threads: int) -> BinnedTable:
    """Bin ``X[rows]``. A feature with `n_categories` above zero holds codes from 0, or NaN."""
    columns, tables = _list_columns(edges, n_categories)
    columns["monotonic"] = monotonic[columns["feature"]]
    numeric = columns["first_code"] == NUMERIC
    share = np.where(numeric, edges.uncommon_share[columns["feature"]], 1)
    sparse = share <= _SPARSE_SHARE
    sparse &= sparse.sum() >= _FEWEST_SPARSE_COLUMNS
    columns["row_byte"] = np.where(sparse, -1, _starts(~sparse))
    reader = (DenseReader if isinstance(X, np.ndarray) else SparseReader)(X, rows, tables, n_threads)
    lengths = np.zeros(len(columns), np.int64)
    lengths[sparse], entry_rows, entry_bins = reader.entries(columns[sparse])
    entries = entry_rows, entry_bins
    columns["first_entry"], columns["stop_entry"] = _starts(lengths), np.cumsum(lengths)
    bundles = find_bundles(len(rows), columns, *entries)
    spreads = _place_tallies(columns, sparse, bundles)

    n_plain = len(columns) - int(sparse.sum())
    n_dense = n_plain + len(bundles)
    row_bins = np.empty(len(rows) * n_dense + ROW_PADDING, np.uint8)
    by_row = row_bins[:-ROW_PADDING].reshape(len(rows), n_dense)
    reader.write_rows(columns[~sparse], row_bins, n_dense)
    unbundled = sparse.copy()
    for place, bundle in enumerate(bundles, n_plain):
        by_row[:, place], unbundled[bundle.columns] = bundle.codes, False
    sparse_rows = _entries_by_row(len(rows), columns, unbundled, *entries)
    byte_columns = _copy_by_column(by_row, columns, *entries)
    # A column with a byte for each row needs its entries no longer.
    kept = np.repeat(columns["byte_column"] < 0, lengths)
    lengths[columns["byte_column"] >= 0], entries = 0, (entry_rows[kept], entry_bins[kept])
    columns["first_entry"], columns["stop_entry"] = _starts(lengths), np.cumsum(lengths)
    return BinnedTable(len(rows), n_dense, columns, tables, row_bins, spreads, *sparse_rows, byte_columns, *entries)


def _starts(sizes: NDArray[Any]) -> Integers:
    return np.cumsum(sizes) - sizes


def _place_tallies(columns: Records, sparse: Any, bundles: list[Bundle]) -> NDArray[np.int32]:
    """Lay out a tally: the dense columns, the bundles, and the sparse columns. Returns the table's `spreads`."""
    n_plain = int((~sparse).sum())
    first_sparse = (n_plain + len(bundles)) * DENSE_STRIDE
    sparse_starts = first_sparse + _starts(columns["n_slots"] * sparse)
    columns["tally"] = np.where(sparse, sparse_starts, _starts(~sparse) * DENSE_STRIDE)
    spreads = [np.empty((0, 3), np.int64)]
    for place, bundle in enumerate(bundles, n_plain):
        (extended, column, found), start = bundle.origins.T, place * DENSE_STRIDE
        codes = np.arange(1, len(found) + 1)
        spreads.append(np.column_stack([start + codes, start + extended, columns["tally"][column] + found])[::-1])
    return np.concatenate(spreads, dtype=np.int32)


def _list_columns(edges: Edges, n_categories: Integers) -> tuple[Records, NDArray[np.float64]]:
    categorical = n_categories > 0
    counts = np.where(categorical, -(-n_categories // CODES_PER_SET), edges.n_edges + edges.n_missing > 0)
    features = np.repeat(np.arange(len(counts)), counts)
    if len(features) > MOST_COLUMNS:
        raise ValueError(f"X has {len(features):,} features that can be split; the limit is {MOST_COLUMNS:,}.")
    first_codes = (np.arange(len(features)) - _starts(counts)[features]) * CODES_PER_SET
    n_edges = np.where(categorical, 0, edges.n_edges)[features]
    columns = np.zeros(len(features), COLUMN)
    columns["feature"] = features
    columns["first_code"] = np.where(categorical[features], first_codes, NUMERIC)
    n_codes = np.minimum(n_categories[features] - first_codes, CODES_PER_SET)
    columns["n_bins"] = np.where(categorical[features], n_codes, n_edges + 1)
    columns["n_slots"] = (columns["n_bins"] // SLOTS_PER_VECTOR + 1) * SLOTS_PER_VECTOR
    columns["slot"] = _starts(columns["n_slots"])
    columns["edges"], tables = search_tables(n_edges, edges.values[~np.repeat(categorical, edges.n_edges)])
    columns["default_bin"] = bin_values(edges.common[features], np.arange(len(columns) + 1), columns, tables)
    return columns, tables


def _entries_by_row(n_rows: int, columns: Records, chosen: Any, rows: Rows, bins: Bytes) -> tuple[Integers, Any]:
    lengths = columns["stop_entry"] - columns["first_entry"]
    if not lengths[chosen].any():
        return np.empty(0, np.int64), np.empty(0, np.uint32)
    tallies = np.repeat(columns["tally"].astype(np.uint32), lengths) + bins
    starts = np.append(columns["first_entry"], len(rows)).astype(np.int32 if len(rows) < 1 << 31 else np.int64)
    by_column = scipy.sparse.csc_array((tallies, rows, starts), shape=(n_rows, len(columns)))
    by_row = (by_column[:, chosen] if lengths[~chosen].any() else by_column).tocsr()
    return by_row.indptr.astype(np.int64), by_row.data


def _copy_by_column(by_row: Bytes, columns: Records, entry_rows: Rows, entry_bins: Bytes) -> Bytes:
    """Give a byte for each row to the columns that partition much faster so, and set their `byte_column`."""
    plain = np.flatnonzero(columns["row_byte"] >= 0)
    plain, n_spare = (plain, 0) if by_row.size <= _MOST_COPIED_BYTES else (plain[:0], len(plain) // 2)
    listed = np.flatnonzero(columns["stop_entry"] - columns["first_entry"] >= _BYTE_COLUMN_SHARE * len(by_row))
    columns["byte_column"] = -1
    columns["byte_column"][np.concatenate([plain, listed])] = np.arange(len(plain) + len(listed))
    byte_columns = np.empty((len(plain) + len(listed) + n_spare, len(by_row)), np.uint8)
    _transpose(by_row, byte_columns[: len(plain)])
    for out, column in zip(byte_columns[len(plain) :], columns[listed], strict=False):
        entries = slice(column["first_entry"], column["stop_entry"])
        out.fill(column["default_bin"])
        out[entry_rows[entries]] = entry_bins[entries]
    return byte_columns.ravel()


@compiled(_nrt=False)
def _transpose(by_row: Bytes, out: Bytes) -> None:
    """NumPy's copy of a transposed view is several times slower."""
    for tile in range(0, len(by_row), _ROWS_PER_TILE):
        for column in range(len(out)):
            for row in range(tile, min(tile + _ROWS_PER_TILE, len(by_row))):
                put(out, column * len(by_row) + row, element(by_row, row * by_row.shape[1] + column))
