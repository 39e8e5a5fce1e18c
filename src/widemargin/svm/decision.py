"""Decision functions from plain arrays: f(x) = sum of coefficient * K(support vector, x) + intercept."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from widemargin._runtime.threads import thread_count
from widemargin.svm.gram import Gram, Targets
from widemargin.svm.kernel import Kernel
from widemargin.svm.products import Array
from widemargin.svm.resources import Resources
from widemargin.svm.row_gram import make_gram
from widemargin.svm.rows import canonical

_CHUNK_ELEMENTS = 1 << 19
_WORTH_FLOAT32 = 2e8  # multiply-adds
_WORTH_COUNTING_CORES = 1e5
_SMALL_ENOUGH_FOR_DENSE = 50_000  # weights. A sparse product takes as long to start.
_FOR_SMALL_JOBS = Resources()  # Each thread keeps its scratch memory, which is slow to allocate beside one row.


class DecisionFunctions:
    """Several functions over the same ``vectors``, with a column of ``weights`` (CSR) and an intercept each.

    Where ``kernel`` is None, the input is the kernel values themselves, and ``vectors`` names their columns.
    """

    def __init__(self, kernel: Kernel | None, vectors: Any, weights: Any, intercepts: Array) -> None:
        self.kernel, self.vectors, self.weights, self.intercepts = kernel, vectors, weights, intercepts

    def __reduce__(self) -> tuple[Any, ...]:
        # The prepared rows suit this processor only.
        return type(self), (self.kernel, self.vectors, self.weights, self.intercepts)

    @cached_property
    def _prepared(self) -> tuple[Gram, Any]:
        assert self.kernel is not None
        gram = make_gram(self.kernel, canonical(self.vectors), Resources())
        return gram, gram.sources(np.arange(self.vectors.shape[0]))

    @cached_property
    def _prepared_roughly(self) -> tuple[Any, Array]:
        """The sources in float32, and each function's error per unit of a row's magnitude."""
        gram, n_vectors = self._prepared[0].single, self.vectors.shape[0]
        terms = sparse.csc_array(self.weights.reshape(n_vectors, -1))
        parts = np.split(terms.data * gram.magnitudes[terms.indices], terms.indptr[1:-1])
        return gram.sources(np.arange(n_vectors)), np.array([2 * gram.rounding_error(part) for part in parts])

    @cached_property
    def _panels(self) -> Targets:
        return self._prepared[0].targets(np.arange(self.vectors.shape[0]), Resources())

    @cached_property
    def _by_function(self) -> Any:
        if self.weights.ndim == 1:
            return self.weights[np.newaxis]
        return self.weights.T.toarray() if np.prod(self.weights.shape) < _SMALL_ENOUGH_FOR_DENSE else self.weights.T

    def _at_few_rows(self, X: Any, n_jobs: int | None) -> Array:
        """A few rows would leave most lanes empty, so the support vectors take the lanes instead."""
        gram, lines = self._prepared[0], np.arange(X.shape[0])
        is_small = self._panels.length * gram.cost <= _WORTH_COUNTING_CORES
        resources = _FOR_SMALL_JOBS if is_small else Resources(thread_count(n_jobs))
        rows, block = gram.over(X, resources), np.empty((len(lines), self._panels.length))
        rows.store_block(self._panels, rows.sources(lines), block, lines, resources)
        return np.asarray((self._by_function @ block[:, : self.vectors.shape[0]].T).T + self.intercepts)

    def _from_kernel_values(self, X: Array) -> Array:
        if self.weights.ndim == 1 and X.dtype == np.float64:  # Zero weights cost less than picking the columns out.
            return np.asarray(X @ np.bincount(self.vectors, self.weights, X.shape[1]))[:, np.newaxis] + self.intercepts
        weights, step = self.weights.reshape(len(self.vectors), -1), 1 + _CHUNK_ELEMENTS // 8 // len(self.vectors)
        parts = [X[start : start + step].take(self.vectors, axis=1) @ weights for start in range(0, len(X), step)]
        return np.concatenate(parts) + self.intercepts

    def __call__(
        self, X: Any, n_jobs: int | None = None, reduce: Callable[[Array], Array] = np.asarray, signs_only: bool = False
    ) -> Array:
        """The values, (rows, functions). ``reduce`` is applied to runs of rows, and its results are joined.

        ``signs_only`` allows float32, at twice the speed, for rows whose values are all clear of its rounding error.
        """
        n_rows, n_functions, n_vectors = X.shape[0], len(self.intercepts), self.vectors.shape[0]
        if n_vectors == 0:
            return reduce(np.tile(self.intercepts, (n_rows, 1)))
        if self.kernel is None:
            return reduce(self._from_kernel_values(X))
        X, (gram, sources) = canonical(X), self._prepared
        if n_rows <= gram.width // 4 and gram.has_plain_panels:
            return reduce(self._at_few_rows(X, n_jobs))
        resources = Resources(thread_count(n_jobs))
        alone = resources.with_threads(1)
        # An odd number of panels keeps the rows of the sums out of each other's cache sets.
        chunk = (_CHUNK_ELEMENTS // int(gram.cost + 2 * n_functions + 32) // (2 * gram.width) | 1) * 2 * gram.width
        results = {}

        work = 2 * n_rows * n_vectors * (gram.cost + 20)
        roughly = signs_only and work > _WORTH_FLOAT32 and gram.allows_float32 and gram.magnitudes.max() < 100
        rough_sources, errors = self._prepared_roughly if roughly else (None, None)

        def values_at(rows: Gram, picks: Array, sources: Any) -> Array:
            targets = rows.targets(picks, alone, "new rows")
            sums = np.zeros((n_functions, targets.length))
            rows.add_sums(targets, sources, self.weights, sums, alone)
            return np.asarray(sums[:, : len(picks)].T + self.intercepts)

        def evaluate(begin: int, end: int) -> None:
            for start in range(begin, end, chunk):
                count = min(chunk, end - start)
                rows = gram.over(X if count == n_rows else X[start : start + count], alone)
                if roughly and rows.magnitudes.max() < 1e6:
                    values = values_at(rows.single, np.arange(count), rough_sources)
                    unsure = np.flatnonzero(~(np.abs(values) > rows.magnitudes[:, np.newaxis] * errors).all(axis=1))
                    if len(unsure):
                        values[unsure] = values_at(rows, unsure, sources)
                else:
                    values = values_at(rows, np.arange(count), sources)
                results[start] = reduce(values)

        resources.share_out(evaluate, n_rows, work, 2 * gram.width)
        return results[0] if len(results) == 1 else np.concatenate([results[start] for start in sorted(results)])


def weights_by_pair(dual_coef: Array, n_support: Array) -> Any:
    """LIBSVM's coefficient layout as weights: a vector for one function, else CSR, support vectors by class pairs.

    Support vectors are grouped by class. Row r holds each one's coefficient against the r-th of the other classes.
    """
    if len(dual_coef) == 1:
        return np.array(dual_coef[0], np.float64)
    n_classes = len(n_support)
    vectors, places = np.nonzero(dual_coef.T)
    own = np.repeat(np.arange(n_classes), n_support)[vectors]
    first, second = np.minimum(own, places), np.where(places < own, own, places + 1)
    pairs = first * (2 * n_classes - first - 1) // 2 + second - first - 1
    starts = vectors.searchsorted(np.arange(dual_coef.shape[1] + 1))
    shape = dual_coef.shape[1], n_classes * (n_classes - 1) // 2
    return sparse.csr_array((dual_coef[places, vectors], pairs, starts), shape=shape)
