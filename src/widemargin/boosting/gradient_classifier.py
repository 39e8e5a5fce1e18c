"""Gradient-boosted classification trees."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import compute_class_weight
from sklearn.utils._param_validation import StrOptions

from widemargin.boosting import losses
from widemargin.boosting.base import Floats, class_positions, find_classes, weighty_rows
from widemargin.boosting.gradient_base import GradientBooster
from widemargin.boosting.outputs import best_classes


class HistGradientBoostingClassifier(ClassifierMixin, GradientBooster):
    """Gradient-boosted trees on binned features, in place of scikit-learn's estimator of this name.

    It has that estimator's parameters and attributes. These are new or extended:

    Parameters
    ----------
    loss : {"log_loss", "exponential"}, default="log_loss"
        "exponential" is AdaBoost's loss, for two classes.
    subsample : float in (0, 1], default=1.0
        The share of the rows, drawn without replacement, that each tree learns from.
    n_jobs : int, optional
        Threads; by default every usable core. The model does not depend on it.

    Attributes
    ----------
    feature_importances_ : array of shape (n_features,)
    baseline_ : array of shape (n_trees_per_iteration_,)
    forest_ : widemargin.trees.forest.Forest
    categories_ : list or None
        For each feature the category of each code, or None if it is numeric.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **GradientBooster._parameter_constraints,
        "loss": [StrOptions({"log_loss", "exponential"})],
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }

    def __init__(
        self,
        loss: str = "log_loss",
        *,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Any = None,
        class_weight: Any = None,
        subsample: float = 1.0,
        n_jobs: int | None = None,
    ) -> None:
        self.loss = loss
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.max_leaf_nodes = max_leaf_nodes
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.l2_regularization = l2_regularization
        self.max_features = max_features
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.warm_start = warm_start
        self.early_stopping = early_stopping
        self.scoring = scoring
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.class_weight = class_weight
        self.subsample = subsample
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.loss != "exponential"
        return tags

    def _training_weights(self, y: NDArray[Any], weights: Floats | None) -> Floats | None:
        if self.class_weight is None:
            return weights
        rows = weighty_rows(len(y), weights)
        present, given = np.unique(y[rows]), None if weights is None else weights[rows]
        factors = compute_class_weight(self.class_weight, classes=present, y=y[rows], sample_weight=given)
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise ValueError("class_weight must be finite and not negative.")
        return factors.take(np.searchsorted(present, y), mode="clip") * (1 if weights is None else weights)

    def _numeric_targets(self, y: NDArray[Any], weights: Floats | None, reset: bool) -> Floats:
        counted = y if weights is None else y[weighty_rows(len(y), weights)]
        if reset:
            self.classes_ = find_classes(counted)
        elif len(unknown := np.setdiff1d(counted, self.classes_)):
            raise ValueError(
                f"The labels {unknown[:5].tolist()} are not among the classes that the model is fitted on."
            )
        return class_positions(self.classes_, y, np.min_scalar_type(-len(self.classes_)))

    def _make_loss(self) -> losses.Loss:
        n_classes = len(self.classes_)
        if self.loss == "log_loss":
            return losses.Multinomial(n_classes) if n_classes > 2 else losses.Binomial()
        if n_classes > 2:
            raise ValueError(
                f"Only binary classification is supported with loss='exponential'; y has {n_classes} classes."
            )
        return losses.Exponential()

    def _labels(self, scores: Floats) -> NDArray[Any]:
        return best_classes(self.classes_, scores)

    def _probabilities(self, scores: Floats) -> Floats:
        return self._loss.prediction(scores) if len(self.classes_) > 1 else np.ones_like(scores.T)

    def decision_function(self, X: Any) -> Floats:
        """Raw scores, of shape (n_samples,) for two classes and (n_samples, n_classes) for more."""
        return self._map_scores(X, _by_row)

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest classes, of shape (n_samples,)."""
        return self._map_scores(X, self._labels)

    def predict_proba(self, X: Any) -> Floats:
        """Probabilities of shape (n_samples, n_classes)."""
        return self._map_scores(X, self._probabilities)

    def staged_decision_function(self, X: Any) -> Iterator[Floats]:
        """`decision_function` after each round."""
        yield from map(_by_row, self._staged_scores(X))

    def staged_predict(self, X: Any) -> Iterator[NDArray[Any]]:
        """`predict` after each round."""
        yield from map(self._labels, self._staged_scores(X))

    def staged_predict_proba(self, X: Any) -> Iterator[Floats]:
        """`predict_proba` after each round."""
        yield from map(self._probabilities, self._staged_scores(X))


def _by_row(scores: Floats) -> Floats:
    return scores[0] if len(scores) == 1 else scores.T
