"""The unit of work of a grid search: one fold at one gamma, fitted along C from small to large, and scored.

A held-out row has no weight, so it takes no part in the fold's problem, in its centring or in ``gamma="scale"``.
"""

from copy import copy
from threading import Lock
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.utils import _safe_indexing

from widemargin.svm.formulations import Solution
from widemargin.svm.gram import Gram
from widemargin.svm.inputs import checked_classes
from widemargin.svm.products import Array
from widemargin.svm.resources import Resources
from widemargin.svm.stored_gram import READING_COST, SharedProducts
from widemargin.svm.training_set import prepare

_FITS_PER_CACHE = 10  # Each fit's row cache is this fraction of `cache_size`, however many run at once.


class _KnownValues:
    """Stands in for a fold model's decision functions, at the held-out rows."""

    def __init__(self, values: Array) -> None:
        self.values = values

    def __call__(self, X: Any, n_jobs: int | None, reduce: Any, signs_only: bool) -> Array:
        return np.asarray(reduce(self.values))


class Search:
    """All that the paths of one search share. ``template`` is the estimator, having checked ``X`` from ``given_X``."""

    def __init__(
        self, template: Any, given_X: Any, X: Any, y: Array, weights: Array | None, Cs: Array, scoring: Any
    ) -> None:
        self.template, self.given_X, self.X, self.y, self.weights = template, given_X, X, y, weights
        self.Cs, self.scoring = Cs, scoring
        self._lock, self._products = Lock(), list[SharedProducts | None]()

    def __reduce__(self) -> tuple[Any, ...]:
        return Search, (self.template, self.given_X, self.X, self.y, self.weights, self.Cs, self.scoring)

    def shared_products(self, resources: Resources) -> SharedProducts | None:
        """Made on first use, if the rows are wide enough to gain by it and it fits in ``cache_size``."""
        with self._lock:
            if not self._products:
                n_rows, products = self.X.shape[0], None
                if n_rows > 600 and 4 * n_rows**2 <= self.template.cache_size * 2**20:
                    reference = copy(self.template).set_params(gamma="scale")
                    gram = prepare(reference, self.X, np.ones(n_rows), resources).gram
                    if gram.allows_float32 and gram.cost > READING_COST and gram.magnitudes.max() < 30:
                        products = SharedProducts(gram, resources)
                self._products.append(products)
            return self._products[0]

    def score_path(self, path: tuple[Any, Array, Array], resources: Resources | None = None) -> Array:
        """The held-out score at each C, for ``path`` = (gamma, training rows, held-out rows)."""
        gamma, train, test = path
        resources = (resources or Resources()).with_cache(int(self.template.cache_size * 2**20) // _FITS_PER_CACHE)
        template = copy(self.template)
        template.gamma, template.verbose, template.n_jobs = gamma, False, resources.n_threads
        weights = np.bincount(train, None if self.weights is None else self.weights[train], len(self.y)).astype(float)
        classes = checked_classes(template, self.X, self.y, weights) if is_classifier(template) else None
        # A scorer of the user's own may look at anything, so it gets whole models.
        data = prepare(template, self.X, weights, resources)._replace(is_fold=not callable(self.scoring))
        if data.gram.allows_float32 and (products := self.shared_products(resources)):
            products.serve(data.gram)
        order = np.argsort(self.Cs)
        models, solutions = [], list[Solution]()
        starts: dict[int, Solution] = {}
        for C in self.Cs[order]:
            model = copy(template)
            model.C = float(C)
            if classes is None:
                model._fit_targets(data, self.y, weights, resources, starts)
            else:
                model._fit_classes(data, classes, resources, starts)
            models.append(model)
            solutions += [starts[number] for number in range(len(starts))]
        if data.is_fold:
            values = _values_at(data.gram, solutions, test, resources)
            sign = -1 if classes is not None and len(classes.names) == 2 else 1
            for model, part in zip(models, np.split(sign * values, len(models), axis=1), strict=True):
                model._functions = _KnownValues(part)
                model._rows_to_decide = lambda X: X
        scores = np.empty(len(order))
        scores[order] = [self._score(model, test) for model in models]
        return scores

    def _score(self, model: Any, test: Array) -> float:
        y, weights = self.y[test], None if self.weights is None else self.weights[test]
        if self.scoring is None and is_classifier(model):  # scikit-learn's checks would take as long as a small fit.
            return float(np.average(model.predict(None) == y, weights=weights))
        X = _safe_indexing(self.given_X, test) if callable(self.scoring) else np.empty((len(test), 0))
        options = {} if weights is None else {"sample_weight": weights}
        return float(check_scoring(model, self.scoring)(model, X, y, **options))


def _values_at(gram: Gram, solutions: list[Solution], rows: Array, resources: Resources) -> Array:
    """Each solution's function at ``rows``, (rows, solutions), from one pass over all their support vectors."""
    used = [solution.dual.beta != 0 for solution in solutions]
    vectors = np.concatenate([solution.dual.rows[mask] for solution, mask in zip(solutions, used, strict=True)])
    betas = np.concatenate([solution.dual.beta[mask] for solution, mask in zip(solutions, used, strict=True)])
    starts = np.cumsum([0, *map(np.count_nonzero, used)])
    weights = sparse.csc_array((betas, vectors, starts), shape=(len(gram.norms), len(solutions))).tocsr()
    support = np.flatnonzero(np.diff(weights.indptr))
    gram = gram if any(solution.is_exact for solution in solutions) else gram.single
    targets = gram.targets(rows, resources)
    sums = np.zeros((len(solutions), targets.length))
    gram.add_sums(targets, gram.sources(support), weights[support], sums, resources)
    return np.asarray(sums[:, : len(rows)].T + [solution.intercept for solution in solutions])
