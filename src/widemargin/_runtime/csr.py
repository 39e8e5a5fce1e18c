"""Compressed sparse rows as compiled code needs them: checking that a matrix is safe to read, and making one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from widemargin._runtime.jit import compiled
from widemargin._runtime.memory import read_only
from widemargin._runtime.simd import VECTOR_BYTES, bits, element, load, lowest_bit

MOST_COLUMNS = 2**31 - 1
_LANES = VECTOR_BYTES // 8


def is_tidy_csr(X: Any) -> bool:
    """Whether a sparse matrix is CSR with its indices sorted, distinct and in range, whatever its own flags claim."""
    if X.format != "csr" or X.ndim != 2 or len(X.indptr) != X.shape[0] + 1 or X.shape[1] > MOST_COLUMNS:
        return False
    return bool(_are_tidy(read_only(X.indptr), read_only(X.indices[: len(X.data)]), X.shape[1]))


def tidy_csr(X: Any) -> Any:
    """A sparse matrix itself if it is tidy CSR, or else a tidy copy."""
    if is_tidy_csr(X):
        return X
    if X.shape[-1] > MOST_COLUMNS:
        raise ValueError(f"X has {X.shape[-1]:,} features; the limit is {MOST_COLUMNS:,}.")
    if X.format in ("csr", "csc"):
        try:  # SciPy's own conversions trust the indices.
            X = type(X)((X.data, X.indices, X.indptr), X.shape, copy=True)
            X.check_format()
        except ValueError as error:
            raise ValueError(f"The sparse matrix is damaged, with indices out of bounds: {error}.") from None
    X = X.tocsr()
    X.sum_duplicates()
    return X


@compiled(_nrt=False)
def _are_tidy(starts: NDArray[Any], columns: NDArray[Any], n_columns: int) -> bool:
    tidy, n_falls = starts[0] == 0, 0
    for row in range(len(starts) - 1):
        start, stop = starts[row], starts[row + 1]
        if not 0 <= start <= stop <= len(columns):
            return False
        if start < stop:
            tidy &= columns[start] >= 0 and columns[stop - 1] < n_columns
            n_falls -= start > 0 and columns[start - 1] >= columns[start]
    # Indices may fall only from one row to the next. One long loop vectorises, where a loop for each row would not.
    for entry in range(1, starts[-1]):
        n_falls += columns[np.uint64(entry - 1)] >= columns[np.uint64(entry)]
    return tidy and n_falls == 0


def compressed(X: NDArray[Any], expected_entries: int) -> sparse.csr_array:
    """A float array as CSR in float64, many times faster than SciPy converts it. The count may be a guess."""
    dense, edges = read_only(np.ascontiguousarray(X)), np.zeros(len(X) + 1, np.int64)
    capacity = expected_entries
    while True:
        capacity = 2 * capacity + X.shape[1]  # Untouched pages cost nothing.
        values, columns = np.empty(capacity), np.empty(capacity, np.int32)
        if _compress(dense, values, columns, edges):
            edges = edges.astype(np.int32) if edges[-1] < 2**31 else edges
            return sparse.csr_array((values[: edges[-1]], columns[: edges[-1]], edges), shape=X.shape)


@compiled
def _compress(X: NDArray[Any], values: NDArray[Any], columns: NDArray[Any], edges: NDArray[Any]) -> bool:
    """Copy out the non-zero entries; return False if they do not fit."""
    count, width = 0, X.shape[1]
    for row in range(len(X)):
        if count + width > len(values):
            return False
        start = row * width
        for first in range(0, width, 64):
            n_columns, found, j = min(64, width - first), 0, 0
            while j + _LANES <= n_columns:
                found |= bits(load(X, start + first + j, _LANES) != 0) << j
                j += _LANES
            while j < n_columns:
                found |= (1 << j) * (element(X, start + first + j) != 0)
                j += 1
            while found:
                column = first + lowest_bit(found)
                values[np.uint64(count)], columns[np.uint64(count)] = element(X, start + column), column
                count += 1
                found &= found - 1
        edges[row + 1] = count
    return True
