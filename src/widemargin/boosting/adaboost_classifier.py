"""AdaBoost for classification: SAMME, and the four classical two-class rules."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import has_fit_parameter

from widemargin._runtime.threads import thread_count
from widemargin.boosting.adaboost_base import AdaBooster, Round
from widemargin.boosting.base import Floats, class_positions, find_classes, weighty_rows
from widemargin.boosting.outputs import best_classes, softmax, two_class_probabilities
from widemargin.boosting.reweighting import Labels, first_weights, samme_update
from widemargin.boosting.rules import RULES, Logit
from widemargin.trees.bucket_stumps import BucketStumps, suits_buckets
from widemargin.trees.exact_grower import ExactGrower
from widemargin.trees.exact_state import CLASSES, NUMBERS, SIGNS
from widemargin.trees.presorted import presort

Grower = ExactGrower | BucketStumps


class AdaBoostClassifier(ClassifierMixin, AdaBooster):
    """AdaBoost, in place of scikit-learn's estimator of this name.

    Parameters
    ----------
    estimator : classifier, optional
        By default a stump. A `DecisionTreeClassifier` that sets only its depth and its least node sizes is grown by
        our engine. Anything else is boosted as given, with weights that average 1.
    n_estimators : int, default=50
    learning_rate : float, default=1.0
    random_state : int or RandomState, optional
        Seeds a given estimator. Our own trees involve no chance.
    algorithm : {"SAMME", "discrete", "real", "gentle", "logit"}, default="SAMME"
        All but SAMME are for two classes; see `widemargin.boosting.rules`. "discrete" picks the split of least
        weighted error, where SAMME goes by Gini impurity.
    verbose : int, default=0
        Whether to show a progress bar.
    n_jobs : int, optional
        Threads; by default every usable core. The model does not depend on it.

    Attributes
    ----------
    estimators_ : list of `WeakTree`, or of copies of `estimator`
    estimator_errors_, estimator_weights_ : arrays of shape (n_estimators,)
    feature_importances_ : array of shape (n_features,)
    forest_ : widemargin.trees.forest.Forest, or None for a given estimator
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **AdaBooster._parameter_constraints,
        "algorithm": [StrOptions({"SAMME", *RULES})],
    }
    _default_depth = 1

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        random_state: Any = None,
        algorithm: str = "SAMME",
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.random_state = random_state
        self.algorithm = algorithm
        self.verbose = verbose
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.algorithm == "SAMME"
        return tags

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    def _n_outputs(self, n_trees: int) -> int:
        if self.algorithm != "SAMME" and self.n_classes_ > 2:
            message = f"Only binary classification is supported with algorithm={self.algorithm!r}"
            raise ValueError(f"{message}; y has {self.n_classes_} classes.")
        return self.n_classes_ if self.algorithm == "SAMME" else 1

    def _answers(self, nodes: NDArray[Any]) -> NDArray[Any]:
        return nodes["output"] if self.algorithm == "SAMME" else (nodes["value"] > 0).astype(int)

    def _rounds(self, X: Any, y: NDArray[Any], rows: NDArray[np.int32], weights: Floats) -> Iterator[Round]:
        self.classes_ = find_classes(y)
        self._n_outputs(0)
        labels = class_positions(self.classes_, y, np.int32)
        if not self._grows_own_trees():
            return self._given_rounds(X if len(rows) == X.shape[0] else X[rows], y, labels, weights)
        rule, n_threads = RULES.get(self.algorithm), thread_count(self.n_jobs)
        kind = NUMBERS if rule is Logit else SIGNS if self.n_classes_ <= 2 else CLASSES
        settings = self._tree_settings(len(y), least_error=rule is not None and rule.least_error)
        targets = labels if kind == CLASSES else 2 * labels.astype(np.int8) - 1
        grower: Grower
        if kind == SIGNS and self.n_classes_ == 2 and suits_buckets(X, rows, settings):
            grower = BucketStumps(X, rows, targets, settings.least_error, n_threads)
        else:
            grower = ExactGrower(presort(X, rows, n_threads), kind, targets, settings, n_threads)
        return (self._samme_rounds if rule is None else self._classical_rounds)(grower, labels, weights)

    def _samme_update(self, votes: Labels, leaves: Labels, labels: Labels, weights: Floats) -> tuple[float, float]:
        return samme_update(votes, leaves, labels, len(self.classes_), float(self.learning_rate), weights)

    def _samme_rounds(self, grower: Grower, labels: Labels, weights: Floats) -> Iterator[Round]:
        grower.weights[:], error = weights, 1.0
        while error:
            grower.grow()
            votes = grower.nodes["output"].copy()
            error, coefficient = self._samme_update(votes, grower.leaves, labels, grower.weights)
            if not coefficient:
                return
            grower.nodes["value"] = coefficient
            yield Round(grower.tree(), error, coefficient)

    def _classical_rounds(self, grower: Grower, labels: Labels, weights: Floats) -> Iterator[Round]:
        rule, error = RULES[self.algorithm](labels == 1, weights), 1.0
        while error or not rule.least_error:
            np.maximum(rule.weights, np.finfo(np.float64).tiny ** 0.25, out=grower.weights)
            grower.targets[:] = rule.targets
            grower.grow()
            values = self.learning_rate * rule.leaf_values(grower.leaves, len(grower.nodes))
            outputs = values[grower.leaves]
            error = rule.error(outputs)
            if rule.least_error and error >= 0.5 - 1e-12:
                return
            rule.update(outputs)
            grower.nodes["value"], grower.nodes["output"] = values, 0
            yield Round(grower.tree(), error, abs(outputs[0]) if rule.least_error else self.learning_rate)

    def _given_rounds(self, X: Any, y: NDArray[Any], labels: Labels, weights: Floats) -> Iterator[Round]:
        name = type(self.estimator).__name__
        if self.algorithm != "SAMME":
            raise ValueError(f"algorithm={self.algorithm!r} grows its own trees, and cannot boost this {name}.")
        if not has_fit_parameter(self.estimator, "sample_weight"):
            raise ValueError(f"{name} doesn't support sample_weight.")
        random, each_class, error = self._random(), np.arange(self.n_classes_, dtype=np.int32), 1.0
        while error:
            estimator = self._new_estimator(random)
            estimator.fit(X, y, sample_weight=weights * len(weights))
            error, coefficient = self._samme_update(each_class, self._votes_of(estimator, X), labels, weights)
            if not coefficient:
                return
            yield Round(estimator, error, coefficient)

    def _votes_of(self, estimator: Any, X: Any) -> Labels:
        return class_positions(self.classes_, np.reshape(estimator.predict(X), X.shape[0]), np.int32)

    def staged_sample_weights(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[Floats]:
        """Given the training data, the weights that each round was fitted with. They sum to 1."""
        X = self._prepare(X)
        y, given = self._check_targets(X, y, sample_weight)
        rows = weighty_rows(len(y), given)
        weights, labels = first_weights(given, rows), class_positions(self.classes_, y[rows], np.int32)
        rule = RULES[self.algorithm](labels == 1, weights) if self.algorithm in RULES else None
        for estimator in self.estimators_:
            current = np.zeros(len(y))
            current[rows] = weights if rule is None else rule.weights
            yield current
            if rule is None:
                each_class = np.arange(self.n_classes_, dtype=np.int32)
                self._samme_update(each_class, self._votes_of(estimator, X)[rows], labels, weights)
            else:
                rule.update(estimator.nodes["value"][estimator.apply(X)[rows]])

    def _add_votes(self, X: Any, votes: Floats, first: int, stop: int) -> None:
        if self.forest_ is not None:
            self.forest_.add_scores(X, votes, self.n_jobs, (first, stop))
            return
        for estimator, coefficient in zip(self.estimators_[first:stop], self.estimator_weights_[first:], strict=False):
            votes += (self.classes_[:, None] == np.ravel(estimator.predict(X))) * coefficient

    def _map_votes(self, X: Any, finish: Callable[[Floats, float], NDArray[Any]]) -> NDArray[Any]:
        """`finish` takes each class's sum of coefficients, or a classical rule's one score; and the sum of them all."""
        X, total = self._prepare(X), self.estimator_weights_.sum()
        if self.forest_ is not None:
            return self.forest_.map_scores(X, np.zeros(self._n_outputs(0)), lambda v: finish(v, total), self.n_jobs)
        votes = np.zeros((self._n_outputs(0), X.shape[0]))
        self._add_votes(X, votes, 0, len(self))
        return finish(votes, total)

    def _staged_votes(self, X: Any) -> Iterator[tuple[Floats, float]]:
        X = self._prepare(X)
        votes = np.zeros((self._n_outputs(0), X.shape[0]))
        for index, total in enumerate(np.cumsum(self.estimator_weights_[: len(self)])):
            self._add_votes(X, votes, index, index + 1)
            yield votes, total

    def _decision(self, votes: Floats, total: float) -> Floats:
        n_classes = self.n_classes_
        if n_classes == 1:
            return np.zeros_like(votes.T)
        if self.algorithm != "SAMME":
            return votes[0].copy()
        if n_classes == 2:
            return (votes[1] - votes[0]) * (2 / total)
        # A round counts for the class that it picks, and 1 / (n_classes - 1) as much against each other.
        return (votes * (n_classes / (n_classes - 1) / total) - 1 / (n_classes - 1)).T

    def _labels(self, votes: Floats, total: float) -> NDArray[Any]:
        return best_classes(self.classes_, votes)

    def _probabilities(self, votes: Floats, total: float) -> Floats:
        decision = self._decision(votes, total)
        if self.n_classes_ != 2:
            return softmax(decision.T / max(1, self.n_classes_ - 1))
        scale = 1 if self.algorithm == "SAMME" else RULES[self.algorithm].log_odds_per_score
        return two_class_probabilities(decision * scale)

    def decision_function(self, X: Any) -> Floats:
        """Scores of shape (n_samples,) for two classes, or (n_samples, n_classes).

        SAMME divides by the sum of its coefficients, as scikit-learn does. A classical rule gives the plain sum.
        """
        return self._map_votes(X, self._decision)

    def predict(self, X: Any) -> NDArray[Any]:
        """The classes with the most votes, of shape (n_samples,)."""
        return self._map_votes(X, self._labels)

    def predict_proba(self, X: Any) -> Floats:
        """Probabilities of shape (n_samples, n_classes). SAMME's rank the rows but are not calibrated."""
        return self._map_votes(X, self._probabilities)

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def staged_decision_function(self, X: Any) -> Iterator[Floats]:
        """`decision_function` after each round."""
        return (self._decision(*stage) for stage in self._staged_votes(X))

    def staged_predict(self, X: Any) -> Iterator[NDArray[Any]]:
        """`predict` after each round."""
        return (self._labels(*stage) for stage in self._staged_votes(X))

    def staged_predict_proba(self, X: Any) -> Iterator[Floats]:
        """`predict_proba` after each round."""
        return (self._probabilities(*stage) for stage in self._staged_votes(X))
