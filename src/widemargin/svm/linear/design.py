"""The training matrix as the solvers see it: products with it, spread over threads.

Work is cut into parts by its size alone and partial sums are added in order, so no result depends on the threads.
"""

from collections.abc import Callable
from typing import Any, Protocol, Self

import numpy as np
from scipy import sparse

from widemargin._runtime.memory import read_only
from widemargin._runtime.threads import run_tasks, split_range
from widemargin.svm.linear import rows as kernels
from widemargin.svm.linear.rows import Rows

_ENTRIES_PER_PART = 100_000  # about twice the cost of waking a thread
_MOST_PARTS = 16
_BLAS_ADVANTAGE = 12  # BLAS does about this many multiply-adds in the time of one of our sparse ones
_BLAS_START_UP = 100_000  # multiply-adds of ours that cost as much as setting up its call
_BLOCK_BYTES = 1 << 19  # half of a level-2 cache
_PARTIAL_GRAM_BYTES = 64 << 20
_NO_COLUMNS = np.empty(0, np.uint32)


class Design(Protocol):
    """What Newton's method needs of a matrix X, whose last column is the constant, and of the penalty ½ w'Rw."""

    n_rows: int
    width: int  # without the constant
    penalty: np.ndarray | None  # R, with zeros for the bias; None is the identity

    def take(self, picked: np.ndarray) -> Design:
        """The design of the `picked` rows."""

    def multiply(self, weights: np.ndarray) -> np.ndarray:
        """X w."""

    def accumulate(self, scales: np.ndarray, out: np.ndarray, gram_scales: np.ndarray, gram: np.ndarray) -> None:
        """Add X' scales to `out`, and X' diag(gram_scales) X to the lower triangle of `gram`."""


def penalise(design: Design, weights: np.ndarray) -> np.ndarray:
    """R w, whose last entry is 0."""
    penalised = weights.copy() if design.penalty is None else design.penalty @ weights
    penalised[-1] = 0.0
    return penalised


class Matrix:
    """A `Design` held in memory. Its penalty is ½|w|², unless there is a matrix `penalty`."""

    def __init__(self, rows: Rows, entries_per_row: float, n_threads: int, penalty: np.ndarray | None = None) -> None:
        self.rows, self.entries_per_row, self.n_threads, self.penalty = rows, entries_per_row, n_threads, penalty
        self.n_rows, self.width = len(rows.starts), rows.width
        self.n_entries = int(self.n_rows * entries_per_row)
        self._parts = self._split(self.n_entries // max(_ENTRIES_PER_PART, 4 * self.width))

    @classmethod
    def of(cls, X: Any, has_bias: bool = True, n_threads: int = 1) -> Self:
        """Wrap a float array, or a CSR matrix whose indices are sorted and in bounds. C order is not copied."""
        n_rows, width = X.shape
        if sparse.issparse(X):
            values, edges = np.ascontiguousarray(X.data), X.indptr.astype(np.int64)
            columns = np.ascontiguousarray(X.indices, np.int32).view(np.uint32)
        else:
            values, columns, edges = np.ascontiguousarray(X), _NO_COLUMNS, np.arange(n_rows + 1) * width
        rows = Rows(read_only(values).reshape(-1), read_only(columns), edges[:-1], edges[1:], width, float(has_bias))
        return cls(rows, values.size / max(n_rows, 1), n_threads)

    def take(self, picked: np.ndarray) -> Self:
        values, columns, starts, stops, width, constant = self.rows
        rows = Rows(values, columns, starts[picked], stops[picked], width, constant)
        return type(self)(rows, self.entries_per_row, self.n_threads, self.penalty)

    def multiply(self, weights: np.ndarray) -> np.ndarray:
        return self._per_row(kernels.multiply, weights)

    def squared_norms(self) -> np.ndarray:
        """The squared length of each row, less its constant."""
        return self._per_row(kernels.squared_norms)

    def combine(self, scales: np.ndarray) -> np.ndarray:
        """X' scales."""
        return self._add_up(kernels.combine, self._parts, np.zeros(self.width + 1), scales)

    def gram_product(self, scales: np.ndarray, vector: np.ndarray) -> np.ndarray:
        """X' diag(scales) X vector."""
        return self._add_up(kernels.gram_product, self._parts, np.zeros(self.width + 1), scales, vector)

    def gram_diagonal(self, scales: np.ndarray) -> np.ndarray:
        """The diagonal of X' diag(scales) X."""
        return self._add_up(kernels.gram_diagonal, self._parts, np.zeros(self.width + 1), scales)

    def accumulate(self, scales: np.ndarray, out: np.ndarray, gram_scales: np.ndarray, gram: np.ndarray) -> None:
        # Where few rows change, choosing a method would take as long as the work.
        few = _BLAS_START_UP / (self.entries_per_row**2 + 1)
        if len(self._parts) == 1 and kernels.accumulate_few(self.rows, scales, out, gram_scales, gram.ravel(), few):
            return
        self._add_up(kernels.combine, self._parts, out, scales)
        n_changed = int(np.count_nonzero(gram_scales))
        own_work, blas_work = n_changed * self.entries_per_row**2, n_changed * gram.size / _BLAS_ADVANTAGE
        kernel = _add_gram_by_blas if blas_work + _BLAS_START_UP + 4 * gram.size < own_work else None
        n_parts = min(own_work, blas_work) // max(4 * _ENTRIES_PER_PART, 16 * gram.size)
        parts = self._split(min(int(n_parts), max(2, _PARTIAL_GRAM_BYTES // gram.nbytes)))
        self._add_up(kernel or kernels.add_outer_products, parts, gram.reshape(-1), gram_scales)

    def _split(self, n_parts: int) -> list[tuple[int, int]]:
        if n_parts < 2:
            return [(0, self.n_rows)]
        return split_range(self.n_rows, min(1 << n_parts.bit_length() - 1, _MOST_PARTS))

    def _per_row(self, kernel: Callable[..., None], *arguments: np.ndarray) -> np.ndarray:
        out = np.empty(self.n_rows)
        if len(self._parts) == 1:
            kernel(self.rows, 0, self.n_rows, *arguments, out)
        else:
            run_tasks(lambda part: kernel(self.rows, *part, *arguments, out), self._parts, self.n_threads)
        return out

    def _add_up(
        self, kernel: Callable[..., None], parts: list[tuple[int, int]], out: np.ndarray, *arguments: np.ndarray
    ) -> np.ndarray:
        if len(parts) == 1:
            kernel(self.rows, 0, self.n_rows, *arguments, out)
            return out

        def add_part(part: tuple[int, int]) -> np.ndarray:
            partial = out if part[0] == 0 else np.zeros_like(out)
            kernel(self.rows, *part, *arguments, partial)
            return partial

        for partial in run_tasks(add_part, parts, self.n_threads)[1:]:
            out += partial
        return out


def _add_gram_by_blas(rows: Rows, first: int, last: int, scales: np.ndarray, gram: np.ndarray) -> None:
    size = rows.width + 1
    block_rows = max(_BLOCK_BYTES // (8 * size), min(2 * size, 2048))  # enough to repay adding the product in
    storage = np.empty(min(block_rows, last - first) * size)
    for is_picked, include in ((scales[first:last] > 0, np.add), (scales[first:last] < 0, np.subtract)):
        picked = first + np.flatnonzero(is_picked)
        for start in range(0, len(picked), block_rows):
            some = picked[start : start + block_rows]
            kernels.gather(rows, some, scales, storage)
            block = storage[: len(some) * size].reshape(-1, size)
            include(gram, (block.T @ block).reshape(-1), out=gram)
