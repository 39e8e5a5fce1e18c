"""A table of one-byte bins, laid out for building histograms and for partitioning rows.

A `column` is a feature that can be split, or 255 categories of a categorical one. It has `n_bins` bins and then one
for missing values. Histograms read by rows: a dense column is a byte of each row, while a sparse column appears only
in the rows where it is outside its `default_bin`, or else as part of a bundle. Partitioning reads by columns: a byte for each row or, where that
would waste memory, a list of entries.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from widemargin._runtime.jit import compiled, inlined
from widemargin._runtime.simd import element
from widemargin._runtime.threads import run_tasks, split_range
from widemargin.trees.bundling import Bundle, find_bundles
from widemargin.trees.edges import Edges, bin_of, search_tables
from widemargin.trees.intrinsics import put
from widemargin.trees.matrix import Matrix, as_matrix, prefetch_value, stored_value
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
_ROWS_PER_TILE, _VALUES_PER_TASK = 256, 1 << 19


class BinnedTable(NamedTuple):
    """`row_bins` has `n_dense` bytes a row. Row r's sparse entries are ``row_tallies[row_starts[r]:row_starts[r + 1]]``."""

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


def bin_table(X: Any, rows: Rows, edges: Edges, n_categories: Integers, monotonic: Any, n_threads: int) -> BinnedTable:
    """Bin ``X[rows]``. A feature with `n_categories` above zero holds codes from 0, or NaN."""
    columns, tables = _list_columns(edges, n_categories)
    columns["monotonic"] = monotonic[columns["feature"]]
    numeric = columns["first_code"] == NUMERIC
    share = np.where(numeric, edges.uncommon_share[columns["feature"]], 1)
    sparse = share <= _SPARSE_SHARE
    sparse &= sparse.sum() >= _FEWEST_SPARSE_COLUMNS
    stored = ~sparse | (share >= _BYTE_COLUMN_SHARE) | isinstance(X, np.ndarray)
    columns["byte_column"] = np.where(stored, _starts(stored), -1)
    byte_columns = np.empty((stored.sum(), len(rows)), np.uint8)
    ranges = split_range(len(rows), 1 + byte_columns.size // _VALUES_PER_TASK, _ROWS_PER_TILE)
    if isinstance(X, np.ndarray):
        matrix = as_matrix(X)
        run_tasks(lambda part: _bin_dense(matrix, rows, *part, columns, tables, byte_columns), ranges, n_threads)
        entries = _compress(byte_columns, columns, sparse)
    else:
        entries = _bin_sparse(X if len(rows) == X.shape[0] else X[rows], columns, tables, sparse, byte_columns)

    bundles = find_bundles(len(rows), columns, *entries)
    spreads = _place_tallies(columns, sparse, bundles)
    dense = columns["byte_column"][~sparse]
    n_dense = len(dense) + len(bundles)
    row_bins = np.empty(len(rows) * n_dense + ROW_PADDING, np.uint8)

    def transpose(part: tuple[int, int]) -> None:
        out = row_bins[part[0] * n_dense : part[1] * n_dense].reshape(part[1] - part[0], n_dense)
        _transpose(byte_columns, dense, part[0], out)
        for place, bundle in enumerate(bundles, len(dense)):
            out[:, place] = bundle.codes[slice(*part)]

    run_tasks(transpose, ranges, n_threads)
    for bundle in bundles:
        sparse[bundle.columns] = False
    by_row = _entries_by_row(len(rows), columns, sparse, *entries)
    if stored.all():
        entries = entries[0][:0].copy(), entries[1][:0].copy()
    return BinnedTable(len(rows), n_dense, columns, tables, row_bins, spreads, *by_row, byte_columns.ravel(), *entries)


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
    each = np.arange(len(columns) + 1)
    default_bins = np.empty(len(columns), np.uint8)
    _bin_entries(edges.common[features], each, columns, tables, default_bins)
    columns["default_bin"] = default_bins
    return columns, tables


@inlined
def _bin(value: float, first_code: int, tables: NDArray[np.float64], start: int, n_bins: int) -> int:
    if first_code == NUMERIC:
        return bin_of(value, tables, start, n_bins)
    return np.int64(value) - first_code if first_code <= value < first_code + n_bins else n_bins


@compiled(_nrt=False)
def _bin_dense(matrix: Matrix, rows: Rows, first: int, stop: int, columns: Records, tables: Any, out: Bytes) -> None:
    # The cache lines of a tile's rows must last while the columns that they hold are binned.
    tile_rows = _ROWS_PER_TILE if matrix.row_step <= 32 else 32
    for tile in range(first, stop, tile_rows):
        for index in range(len(columns)):
            column = columns[index]
            first_code, start, n_bins = column.first_code, column.edges, column.n_bins
            offset = column.feature * matrix.column_step
            for row in range(tile, min(tile + tile_rows, stop)):
                position = element(rows, row) * matrix.row_step + offset
                prefetch_value(matrix, position + tile_rows * matrix.row_step)
                value = stored_value(matrix, position)
                put(out, index * len(rows) + row, _bin(value, first_code, tables, start, n_bins))


@compiled(_nrt=False)
def _bin_entries(values: NDArray[np.float64], starts: Integers, columns: Records, tables: Any, out: Bytes) -> None:
    for index in range(len(columns)):
        column = columns[index]
        for entry in range(starts[index], starts[index + 1]):
            put(out, entry, _bin(element(values, entry), column.first_code, tables, column.edges, column.n_bins))


def _bin_sparse(X: Any, columns: Records, tables: Any, sparse: Any, byte_columns: Bytes) -> tuple[Rows, Bytes]:
    """Fill `byte_columns`, and list the entries of the `sparse` columns."""
    by_column = X.tocsc()[:, columns["feature"]]
    starts, rows = by_column.indptr.astype(np.int64), by_column.indices.astype(np.int32, copy=False)
    bins = np.empty(len(rows), np.uint8)
    _bin_entries(by_column.data.astype(np.float64, copy=False), starts, columns, tables, bins)
    for bytes_of_column, index in zip(byte_columns, np.flatnonzero(columns["byte_column"] >= 0), strict=True):
        entries = slice(starts[index], starts[index + 1])
        bytes_of_column.fill(columns["default_bin"][index])
        bytes_of_column[rows[entries]] = bins[entries]
    lengths = np.diff(starts)
    kept = np.flatnonzero(
        np.repeat(sparse, lengths) & (bins != np.repeat(columns["default_bin"].astype("u1"), lengths))
    )
    bounds = np.searchsorted(kept, starts)
    columns["first_entry"], columns["stop_entry"] = bounds[:-1], bounds[1:]
    return rows[kept], bins[kept]


def _compress(byte_columns: Bytes, columns: Records, sparse: Any) -> tuple[Rows, Bytes]:
    """List the entries of the `sparse` columns."""
    rows, bins, lengths = [np.empty(0, np.int32)], [np.empty(0, np.uint8)], np.zeros(len(columns), np.int64)
    for index in np.flatnonzero(sparse):
        found = np.flatnonzero(byte_columns[index] != int(columns["default_bin"][index]))
        rows.append(found.astype(np.int32))
        bins.append(byte_columns[index][found])
        lengths[index] = len(found)
    columns["first_entry"], columns["stop_entry"] = _starts(lengths), np.cumsum(lengths)
    return np.concatenate(rows), np.concatenate(bins)


def _entries_by_row(n_rows: int, columns: Records, chosen: Any, rows: Rows, bins: Bytes) -> tuple[Integers, Any]:
    lengths = columns["stop_entry"] - columns["first_entry"]
    if not lengths[chosen].any():
        return np.empty(0, np.int64), np.empty(0, np.uint32)
    tallies = np.repeat(columns["tally"].astype(np.uint32), lengths) + bins
    starts = np.append(columns["first_entry"], len(rows)).astype(np.int32 if len(rows) < 1 << 31 else np.int64)
    by_column = scipy.sparse.csc_array((tallies, rows, starts), shape=(n_rows, len(columns)))
    by_row = (by_column[:, chosen] if lengths[~chosen].any() else by_column).tocsr()
    return by_row.indptr.astype(np.int64), by_row.data


@compiled(_nrt=False)
def _transpose(byte_columns: Bytes, chosen: Integers, first: int, out: Bytes) -> None:
    for tile in range(0, len(out), _ROWS_PER_TILE):
        for place in range(len(chosen)):
            start = chosen[place] * byte_columns.shape[1] + first
            for row in range(tile, min(tile + _ROWS_PER_TILE, len(out))):
                put(out, row * out.shape[1] + place, element(byte_columns, start + row))
