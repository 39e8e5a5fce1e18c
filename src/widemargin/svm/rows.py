"""A data matrix as the kernel pass wants it, dense or sparse by its content, with the statistics that decide."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from widemargin._runtime.csr import compressed, tidy_csr
from widemargin._runtime.memory import read_only
from widemargin.svm.packing import add_moments
from widemargin.svm.products import Array
from widemargin.svm.resources import Resources

# A sparse multiply-add costs about three dense ones, and sparse rows cannot be centred.
SPARSE_DENSITY = 0.2
_FEWEST_SPARSE_COLUMNS = 40
_BLOCK_ELEMENTS = 1 << 19


class Moments(NamedTuple):
    """Weighted column means (dense matrices only), the variance over all elements, and the count of non-zeros."""

    means: Array | None
    variance: float
    n_nonzero: int


def canonical(X: Any) -> Any:
    """A read-only C-ordered array, or a CSR array with checked, sorted and distinct indices. The input is unchanged."""
    if not sparse.issparse(X):
        return read_only(np.ascontiguousarray(X))
    X = tidy_csr(X)
    return X if isinstance(X, sparse.csr_array) else sparse.csr_array(X)


def measure(X: Any, weights: Array, resources: Resources) -> Moments:
    """The moments of a canonical matrix, in one pass. The variance is not finite if any element is not."""
    n_rows, n_columns = X.shape
    total = weights.sum()
    with np.errstate(invalid="ignore", over="ignore"):
        if sparse.issparse(X):
            entry_weights = np.repeat(weights, np.diff(X.indptr)) / (total * n_columns)
            mean = (entry_weights * X.data).sum()
            zeros = (weights * (n_columns - np.diff(X.indptr).astype(float))).sum() / (total * n_columns)
            return Moments(None, float((entry_weights * (X.data - mean) ** 2).sum() + zeros * mean**2), X.nnz)
        origin = X[weights.argmax()].astype(np.float64)
        # Blocks have a fixed size, so that the sums do not depend on the threads.
        block = max(64, _BLOCK_ELEMENTS // n_columns)
        moments = np.zeros((-(-n_rows // block), 2, n_columns))

        def add_block(number: int) -> int:
            rows = slice(number * block, (number + 1) * block)
            return int(add_moments(X[rows], weights[rows], origin, moments[number]))

        n_nonzero = sum(resources.map(add_block, range(len(moments)), resources.n_threads))
        shifts, squares = moments.sum(axis=0) / total
        means = origin + shifts
        variance = (squares - shifts**2 + (means - means.sum() / n_columns) ** 2).sum() / n_columns
    return Moments(means, float(variance), n_nonzero)


def is_better_sparse(shape: tuple[int, int], n_nonzero: int) -> bool:
    """Whether kernel values come sooner from the non-zeros alone."""
    return shape[1] >= _FEWEST_SPARSE_COLUMNS and n_nonzero <= SPARSE_DENSITY * shape[0] * shape[1]


def to_sparse(X: Any, n_nonzero: int | None = None) -> Any:
    """A canonical matrix as CSR."""
    if sparse.issparse(X):
        return X
    return compressed(X, int(SPARSE_DENSITY * X.size) if n_nonzero is None else n_nonzero)


def to_dense(X: Any) -> Array:
    """A canonical matrix as an array."""
    return read_only(X.toarray()) if sparse.issparse(X) else X
