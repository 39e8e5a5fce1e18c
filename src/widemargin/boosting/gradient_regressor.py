"""Gradient-boosted regression trees."""

from collections.abc import Iterator
from numbers import Real
from typing import Any, ClassVar

from numpy.typing import NDArray
from sklearn.base import RegressorMixin
from sklearn.utils._param_validation import Interval, StrOptions

from widemargin.boosting import losses
from widemargin.boosting.base import Floats
from widemargin.boosting.gradient_base import GradientBooster

_PLAIN_LOSSES: dict[str, Any] = {
    "squared_error": losses.SquaredError,
    "absolute_error": losses.AbsoluteError,
    "poisson": losses.Poisson,
    "gamma": losses.Gamma,
}
_HUBER_QUANTILE = 0.9


class HistGradientBoostingRegressor(RegressorMixin, GradientBooster):
    """Gradient-boosted trees on binned features, in place of scikit-learn's estimator of this name.

    It has that estimator's parameters and attributes. These are new or extended:

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "quantile", "poisson", "gamma", "huber"}, default="squared_error"
    quantile : float in (0, 1), optional
        The quantile to predict; or, for "huber", the share of residuals that are squared (default 0.9).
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
        "loss": [StrOptions({*_PLAIN_LOSSES, "quantile", "huber"})],
        "quantile": [Interval(Real, 0, 1, closed="neither"), None],
    }

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        quantile: float | None = None,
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
        subsample: float = 1.0,
        n_jobs: int | None = None,
    ) -> None:
        self.loss = loss
        self.quantile = quantile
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
        self.subsample = subsample
        self.n_jobs = n_jobs

    def _numeric_targets(self, y: NDArray[Any], weights: Floats | None, reset: bool) -> Floats:
        if self.loss == "gamma" and y.min() <= 0:
            raise ValueError("loss='gamma' requires strictly positive y.")
        if self.loss == "poisson" and (y.min() < 0 or (reset and not y.any())):
            raise ValueError("loss='poisson' requires non-negative y and sum(y) > 0.")
        return y

    def _make_loss(self) -> losses.Loss:
        if self.loss == "huber":
            return losses.Huber(self.quantile or _HUBER_QUANTILE)
        if self.loss != "quantile":
            return _PLAIN_LOSSES[self.loss]()
        if self.quantile is None:
            raise ValueError("loss='quantile' needs the parameter quantile, between 0 and 1.")
        return losses.Pinball(self.quantile)

    def predict(self, X: Any) -> Floats:
        """The predicted targets, of shape (n_samples,)."""
        self._require_fit()
        return self._map_scores(X, self._loss.prediction)

    def staged_predict(self, X: Any) -> Iterator[Floats]:
        """`predict` after each round."""
        for scores in self._staged_scores(X):
            yield self._loss.prediction(scores)
