"""The unit of work of a grid search: one fold at one gamma, fitted along C from small to large, and scored.

A held-out row has no weight, so it takes no part in the fold's problem, in its centring or in ``gamma="scale"``.
"""

from copy import copy
from dataclasses import replace
from threading import Lock
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.utils import _safe_indexing

from widemargin.svm.classes import checked_classes
from widemargin.svm.gram import Gram
from widemargin.svm.pairs import Pairs
from widemargin.svm.products import Array
from widemargin.svm.resources import Resources
from widemargin.svm.solutions import Solutions
from widemargin.svm.stored_gram import READING_COST, SharedProducts
from widemargin.svm.tiles import KeptTile
from widemargin.svm.training_set import prepare

_FITS_PER_CACHE = 10  # Each fit's row cache is this fraction of `cache_size`, however many run at once.
_FUNCTIONS_PER_PASS = 500  # The running sums of more would leave the second-level cache.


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
        cache_bytes = int(self.template.cache_size * 2**20) // _FITS_PER_CACHE
        resources = replace(resources or Resources(), cache_bytes=cache_bytes)
        template = copy(self.template)
        template.gamma, template.verbose, template.n_jobs = gamma, False, resources.n_threads
        weights = np.bincount(train, None if self.weights is None else self.weights[train], len(self.y)).astype(float)
        classes = checked_classes(template, self.X, self.y, weights) if is_classifier(template) else None
        # A scorer of the user's own may look at anything, so it gets whole models.
        data = prepare(template, self.X, weights, resources)._replace(is_fold=not callable(self.scoring))
        if data.gram.allows_float32 and (products := self.shared_products(resources)):
            products.serve(data.gram)
        is_one_problem = classes is None or (len(classes.names) == 2 and not template._wants_probabilities)
        if is_one_problem and len(train) <= KeptTile.MOST_ROWS and 8 * len(train) ** 2 <= cache_bytes:
            data = data._replace(kept_tile=KeptTile())
        order = np.argsort(self.Cs)
        models, path_solutions = [], list[Solutions]()
        pairs = classes and Pairs(classes)
        for C in self.Cs[order]:
            model, smaller = copy(template), path_solutions[-1] if path_solutions else None
            model.C = float(C)
            if classes is None:
                path_solutions.append(model._fit_targets(data, self.y, weights, resources, smaller))
            else:
                path_solutions.append(model._fit_classes(data, classes, pairs, resources, smaller))
            models.append(model)
        if data.is_fold:
            step = max(1, _FUNCTIONS_PER_PASS // len(path_solutions[0]))
            runs = [path_solutions[start : start + step] for start in range(0, len(models), step)]
            sums = np.vstack([_sums_at(data.gram, run, test, resources) for run in runs])
            sign = -1 if classes is not None and len(classes.names) == 2 else 1
            for model, part in zip(models, np.split(sums, len(models)), strict=True):
                model._functions = _KnownValues(sign * part.T + model.intercept_)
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


def _sums_at(gram: Gram, path: list[Solutions], rows: Array, resources: Resources) -> Array:
    """Every function of a path at ``rows``, without its intercept, from one pass over all the support vectors."""
    used = [np.flatnonzero(solutions.dual.beta) for solutions in path]
    vectors = np.concatenate([solutions.dual.rows[at] for solutions, at in zip(path, used, strict=True)])
    betas = np.concatenate([solutions.dual.beta[at] for solutions, at in zip(path, used, strict=True)])
    counts = np.concatenate([[0], *(np.diff(at.searchsorted(path[0].edges)) for at in used)])
    weights = sparse.csc_array((betas, vectors, counts.cumsum()), shape=(len(gram.norms), len(counts) - 1)).tocsr()
    support = np.flatnonzero(np.diff(weights.indptr))
    gram = gram if all(solutions.is_exact.all() for solutions in path) else gram.single
    targets = gram.targets(rows, resources)
    sums = np.zeros((weights.shape[1], targets.length))
    gram.add_sums(targets, gram.sources(support), weights[support], sums, resources)
    return sums[:, : len(rows)]
