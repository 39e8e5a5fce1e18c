"""One run of gradient boosting: from an estimator's parameters and checked data to its trees and score history."""

import copy
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import _check_monotonic_cst

from widemargin._runtime.progress import progress
from widemargin._runtime.threads import thread_count
from widemargin.boosting.descent import Descent, Tree
from widemargin.boosting.losses import Floats, Poisson
from widemargin.boosting.stopping import Rows, Sample, has_stalled, hold_out
from widemargin.trees.binning import bin_table
from widemargin.trees.edges import find_edges
from widemargin.trees.forest import Forest
from widemargin.trees.grower import TreeSettings

DEFAULT_MIN_LEAF, DEFAULT_TOLERANCE = 20, 1e-7
# A side whose Hessian is below this many typical rows' is too flat to trust.
_MIN_HESSIAN = 1e-3
_SCORED_TRAINING_ROWS = 10_000


class GradientFit:
    """`model` has its loss, categories and seed set, and its trees too if the start is warm."""

    def __init__(self, model: Any, data: Sample, rows: Rows, validation: Sample | None, typical_weight: float) -> None:
        self._typical_weight = typical_weight
        self._model, self._data, self._loss = model, data, model._loss
        if model.do_early_stopping_ and validation is None and model.validation_fraction is not None:
            labels = data.y[rows] if is_classifier(model) else None
            rows, held = hold_out(rows, labels, model.validation_fraction, model._seed)
            validation = self._subset(held)
        self._rows, self._validation = rows, validation
        y, weights = data.y, data.weights
        if len(rows) < len(y):
            y, weights = y[rows], None if weights is None else weights[rows]
        warm = hasattr(model, "forest_")
        self.trees: list[Tree] = [model.forest_.tree(index) for index in range(len(model.forest_))] if warm else []
        self.baseline: Floats = model.baseline_ if warm else self._loss.baseline(y, weights)
        self.train_scores: list[float] = list(model.train_score_) if warm else []
        self.validation_scores: list[float] = list(model.validation_score_) if warm else []
        self._descent = self._start_descent(y, weights)
        if warm:
            self._descent.scores[:] = self._scores_of(data.table)[:, rows]
        if validation is not None:
            self._held_scores = self._scores_of(validation.table)
        if model.do_early_stopping_ and model.scoring != "loss":
            from sklearn.metrics import check_scoring  # Slow to import, and seldom needed.

            self._scorer = check_scoring(model, model.scoring)
            n_scored = min(len(rows), _SCORED_TRAINING_ROWS)
            self._scored = np.sort(np.random.default_rng(model._seed).choice(len(rows), n_scored, replace=False))
            self._scored_sample = self._subset(rows[self._scored])

    def run(self) -> None:
        model, n_outputs = self._model, len(self.baseline)
        if model.do_early_stopping_:
            self._loss.start(self._descent.y, self._descent.weights)
            if not self.train_scores:
                self._record_scores()
            watched = self.train_scores if self._validation is None else self.validation_scores
            tolerance = self._tolerance(watched)
        with progress("Boosting", model.max_iter, bool(model.verbose)) as report:
            for done in range(len(self.trees) // n_outputs + 1, model.max_iter + 1):
                trees = self._descent.step((model._seed << 24) + len(self.trees))
                self.trees += trees
                if not model.do_early_stopping_:
                    report(done)
                    continue
                if self._validation is not None:
                    Forest.from_trees(trees).add_scores(self._validation.table, self._held_scores, model.n_jobs)
                self._record_scores()
                report(done, f"loss {-watched[-1]:.5g}" if model.scoring == "loss" else f"score {watched[-1]:.5g}")
                if has_stalled(watched, model.n_iter_no_change, tolerance):
                    report(model.max_iter, f"stopped early, after {done} rounds")
                    break

    def _subset(self, rows: Rows) -> Sample:
        given, table, y, weights = self._data
        part = table[rows]
        needs_given = given is not table and self._model.scoring != "loss"
        given = _safe_indexing(given, rows) if needs_given and hasattr(given, "shape") else part
        return Sample(given, part, y[rows], None if weights is None else weights[rows])

    def _start_descent(self, y: Floats, weights: Floats | None) -> Descent:
        model, X, n_threads = self._model, self._data.table, thread_count(self._model.n_jobs)
        monotonic = _check_monotonic_cst(model, model.monotonic_cst)
        n_categories = np.zeros(X.shape[1], np.int64)
        for feature, book in model._code_books.items():
            n_categories[feature] = len(book)
        if monotonic.any() and len(self.baseline) > 1:
            raise ValueError("monotonic constraints are not supported for multiclass classification.")
        if monotonic[n_categories > 0].any():
            raise ValueError("Categorical features cannot have monotonic constraints.")
        settings = self._tree_settings(y, weights)
        edges = find_edges(X, self._rows, weights, model.max_bins, settings.min_leaf, model._seed, n_threads)
        table = bin_table(X, self._rows, edges, n_categories, monotonic, n_threads)
        return Descent(table, X.shape[1], settings, self._loss, y, weights, self.baseline, n_threads)

    def _tree_settings(self, y: Floats, weights: Floats | None) -> TreeSettings:
        model, loss, min_leaf = self._model, self._loss, int(self._model.min_samples_leaf)
        if min_leaf == DEFAULT_MIN_LEAF:  # It would allow a tiny table few splits or none, so it yields below 100 rows.
            min_leaf = min(min_leaf, max(1, (round(len(y) * model.subsample) - 60) // 2))
        constraint = model.interaction_cst
        return TreeSettings(
            max_leaves=model.max_leaf_nodes,
            max_depth=model.max_depth,
            min_leaf=min_leaf,
            l2=model.l2_regularization,
            rate=model.learning_rate,
            # Where the Hessian nearly vanishes, Newton's step overshoots without limit.
            max_step=max(2.0, 1 / model.learning_rate) if loss.logarithmic else np.inf,
            min_hessian=_MIN_HESSIAN if loss.logarithmic else 0.0,
            row_hessian=self._typical_weight * (loss.unit(y, weights) if isinstance(loss, Poisson) else 1),
            feature_share=model.max_features,
            row_share=model.subsample,
            groups=_interaction_groups(constraint, model.n_features_in_),
            most_distinct={"no_interactions": 1, "pairwise": 2}[constraint] if isinstance(constraint, str) else None,
        )

    def _scores_of(self, table: Any) -> Floats:
        scores = np.repeat(self.baseline[:, None], table.shape[0], axis=1)
        if self.trees:
            Forest.from_trees(self.trees).add_scores(table, scores, self._model.n_jobs)
        return scores

    def _tolerance(self, watched: list[float]) -> float:
        """The default follows the target's units; in small ones a fixed tolerance would end the run at once."""
        model = self._model
        if model.tol != DEFAULT_TOLERANCE:
            return float(model.tol)
        if model.scoring == "loss":
            return DEFAULT_TOLERANCE * self._loss.unit(self._descent.y, self._descent.weights)
        return DEFAULT_TOLERANCE * min([1.0, *map(abs, watched[:1])])

    def _record_scores(self) -> None:
        validation = self._validation
        if self._model.scoring == "loss":
            self.train_scores.append(-self._descent.mean_loss())
            if validation is not None:
                losses = self._loss.pointwise(validation.y, self._held_scores)
                self.validation_scores.append(-float(np.average(losses, weights=validation.weights)))
            return
        self.train_scores.append(self._call_scorer(self._scored_sample, self._descent.scores[:, self._scored]))
        if validation is not None:
            self.validation_scores.append(self._call_scorer(validation, self._held_scores))

    def _call_scorer(self, sample: Sample, scores: Floats) -> float:
        """Show the scorer a stand-in for the model so far, which knows this sample's scores already."""
        model, stand_in = self._model, copy.copy(self._model)
        stand_in.forest_, stand_in.baseline_ = None, self.baseline
        stand_in._map_scores = lambda X, finish: finish(
            scores.copy() if X is sample.given else self._scores_of(model._encode(X))
        )
        y = model.classes_[sample.y.astype(np.intp)] if is_classifier(model) else sample.y
        options = {} if sample.weights is None else {"sample_weight": sample.weights}
        return float(self._scorer(stand_in, sample.given, y, **options))


def _interaction_groups(constraint: Any, n_features: int) -> NDArray[np.uint8] | None:
    """The listed groups as flags. The features that none of them names form one more."""
    if constraint is None or isinstance(constraint, str):
        return None
    groups = np.zeros((len(constraint) + 1, n_features), np.uint8)
    for flags, group in zip(groups, constraint, strict=False):
        if not np.iterable(group) or not all(isinstance(f, Integral) and 0 <= int(f) < n_features for f in group):
            raise ValueError(
                f"interaction_cst must hold groups of positions from 0 to {n_features - 1}, not {group!r}."
            )
        flags[list(group)] = 1
    groups[-1] = ~groups.any(axis=0)
    return groups
