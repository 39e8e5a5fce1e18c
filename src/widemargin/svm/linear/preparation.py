"""Puts a training matrix in the form that solves fastest, which changes nothing about the answer."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from widemargin._runtime.csr import compressed
from widemargin.io.libsvm_data import select_columns, used_columns
from widemargin.svm.linear.design import Matrix

_SAMPLE_ROWS = 128
_SPARSE_ENOUGH = 0.2
_WORTH_COMPRESSING = 100_000  # entries
_WORTH_THREADS = 300_000  # entries
_ALWAYS_FACTORED_WIDTH = 300
_MOST_FACTORED_WIDTH = 4096
_FACTORING_PER_ENTRY = 3000  # width³ up to this times the entries factors in the time of a few dozen passes
# Past both, a few dozen passes of descent cost less than Newton's factoring, so they are tried first.
_DESCENT_WIDTH, _DESCENT_PER_ENTRY = 64, 100
_OFFSET_LOSES_DIGITS = 1e4  # a column's squared mean over its variance
_OFFSET_SLOWS_DESCENT = 0.25  # the squared means of such columns over the variance of all


class Prepared(NamedTuple):
    X: Any
    matrix: Matrix  # of X
    shift: np.ndarray | None  # was subtracted from each row
    factored: bool  # whether it pays to factor the Hessian
    descends: bool  # whether it pays to try coordinate descent first
    row_norm: float  # roughly, the mean squared length of a row
    kept_columns: tuple[np.ndarray, int] | None = None  # and how many there were, if the empty ones were dropped

    @property
    def is_worth_threads(self) -> bool:
        """Whether solvers side by side spend more time computing than waiting for the interpreter."""
        return self.matrix.n_entries >= _WORTH_THREADS

    def original_weights(self, weights: np.ndarray) -> np.ndarray:
        """The weights, bias last, that give the same scores on the rows as they were given."""
        if self.shift is not None:
            weights[..., -1] -= weights[..., :-1] @ self.shift
        if self.kept_columns is None:
            return weights
        columns, width = self.kept_columns
        spread = np.zeros((*weights.shape[:-1], width + 1))
        spread[..., np.append(columns, width)] = weights
        return spread


def _suits_descent(matrix: Matrix, factored: bool) -> bool:
    return not factored or (matrix.width > _DESCENT_WIDTH and matrix.width**3 > _DESCENT_PER_ENTRY * matrix.n_entries)


def prepare(X: Any, has_bias: bool, n_threads: int, for_descent: bool = False) -> Prepared:
    """Compress a dense matrix that is mostly zeros, and centre columns far from zero, which a free bias allows."""
    if sparse.issparse(X) and 0 < X.nnz < X.shape[1]:  # hashed features: most columns are empty
        columns = used_columns(X)
        compact = prepare(select_columns(X, columns), has_bias, n_threads, for_descent)
        return compact._replace(kept_columns=(columns, X.shape[1]))
    matrix = Matrix.of(X, has_bias, n_threads)
    stride = 1 + matrix.n_rows // _SAMPLE_ROWS
    is_large_and_dense = not sparse.issparse(X) and X.size >= _WORTH_COMPRESSING
    if is_large_and_dense and (density := np.mean(X[::stride] != 0)) < _SPARSE_ENOUGH:
        X = compressed(X, int(1.5 * density * X.size))
        matrix = Matrix.of(X, has_bias, n_threads)
    width = matrix.width
    factored = width <= _ALWAYS_FACTORED_WIDTH or (
        width <= min(_MOST_FACTORED_WIDTH, matrix.n_rows) and width**3 <= _FACTORING_PER_ENTRY * matrix.n_entries
    )
    descends = _suits_descent(matrix, factored)

    sample = matrix.take(np.arange(0, matrix.n_rows, stride))  # any shift is valid, so a rough one will do
    shares = np.full(sample.n_rows, 1 / sample.n_rows)
    means, squares = sample.combine(shares)[:-1], sample.gram_diagonal(shares)[:-1]
    offsets = means * means
    variances = squares - offsets
    is_offset = offsets > variances
    slows_descent = (for_descent or descends) and offsets @ is_offset > _OFFSET_SLOWS_DESCENT * variances.sum()
    if not (has_bias and (slows_descent or (offsets > _OFFSET_LOSES_DIGITS * variances).any())):
        return Prepared(X, matrix, None, factored, descends, float(squares.sum()))
    if sparse.issparse(X):
        means *= is_offset  # such a column is mostly stored already
        X = sparse.csr_array(X) - sparse.csr_array(np.ones((matrix.n_rows, 1))) @ sparse.csr_array(means[None])
        X.sort_indices()
    else:
        X = np.subtract(X, means, order="C")
    return Prepared(X, Matrix.of(X, has_bias, n_threads), means, factored, descends, float(variances.clip(0).sum()))
