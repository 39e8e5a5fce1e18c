"""Decision functions from plain arrays, in float64: f(x) = sum of coefficient * K(support vector, x) + intercept."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from widemargin._runtime.threads import thread_count
from widemargin.svm.gram import Gram, make_gram
from widemargin.svm.kernel import Kernel
from widemargin.svm.products import Array
from widemargin.svm.resources import Resources
from widemargin.svm.rows import canonical

_CHUNK_ELEMENTS = 1 << 18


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

    def __call__(self, X: Any, n_jobs: int | None = None, reduce: Callable[[Array], Array] = np.asarray) -> Array:
        """The values, (rows, functions). ``reduce`` is applied to runs of rows, and its results are joined."""
        n_rows, n_functions, n_vectors = X.shape[0], len(self.intercepts), self.vectors.shape[0]
        if n_vectors == 0:
            return reduce(np.tile(self.intercepts, (n_rows, 1)))
        if self.kernel is None:
            return reduce(X[:, self.vectors] @ self.weights.reshape(n_vectors, -1) + self.intercepts)
        X, (gram, sources) = canonical(X), self._prepared
        resources = Resources(thread_count(n_jobs))
        alone = resources.with_threads(1)
        # An odd number of panels keeps the rows of the sums out of each other's cache sets.
        chunk = (gram.padded(_CHUNK_ELEMENTS // int(gram.cost + n_functions + 32)) // gram.width | 1) * gram.width
        results = {}

        def evaluate(begin: int, end: int) -> None:
            for start in range(begin, end, chunk):
                count = min(chunk, end - start)
                rows = gram.over(X if count == n_rows else X[start : start + count], alone)
                targets = rows.targets(np.arange(count), alone, "new rows")
                sums = np.zeros((n_functions, targets.length))
                rows.add_sums(targets, sources, self.weights, sums, alone)
                results[start] = reduce(sums[:, :count].T + self.intercepts)

        resources.share_out(evaluate, n_rows, 2 * n_rows * n_vectors * (gram.cost + 20), gram.width)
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
