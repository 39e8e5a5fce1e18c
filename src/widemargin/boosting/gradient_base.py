"""What the gradient-boosted classifier and regressor share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions
from sklearn.utils.validation import _check_categorical_features

from widemargin.boosting.base import Booster, Floats, checked_array, weighty_rows
from widemargin.boosting.categories import Categories, as_indexable, code_books, encode, find_categories
from widemargin.boosting.gradient_fit import GradientFit
from widemargin.boosting.losses import Loss
from widemargin.boosting.stopping import Sample
from widemargin.trees.forest import Forest
from widemargin.trees.saved_forest import forest_state, restore_forest

_AUTOMATIC_STOPPING_ROWS = 10_000


def _at_least(low: int) -> Interval:
    return Interval(Integral, low, None, closed="left")


class GradientBooster(Booster, ABC):
    """A raw score is `baseline_` plus one leaf from each tree of `forest_`."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Booster._parameter_constraints,
        "learning_rate": [Interval(Real, 0, None, closed="neither")],
        "max_iter": [_at_least(1)],
        "max_leaf_nodes": [_at_least(2), None],
        "max_depth": [_at_least(1), None],
        "min_samples_leaf": [_at_least(1)],
        "l2_regularization": [Interval(Real, 0, None, closed="left")],
        "max_features": [Interval(RealNotInt, 0, 1, closed="right")],
        "max_bins": [Interval(Integral, 2, 255, closed="both")],
        "categorical_features": ["array-like", StrOptions({"from_dtype"}), None],
        "monotonic_cst": ["array-like", dict, None],
        "interaction_cst": [list, tuple, StrOptions({"pairwise", "no_interactions"}), None],
        "warm_start": ["boolean"],
        "early_stopping": [StrOptions({"auto"}), "boolean"],
        "scoring": [str, callable, None],
        "validation_fraction": [Interval(RealNotInt, 0, 1, closed="neither"), _at_least(1), None],
        "n_iter_no_change": [_at_least(1)],
        "tol": [Interval(Real, 0, None, closed="left")],
        "subsample": [Interval(Real, 0, 1, closed="right")],
    }

    _loss: Loss

    @abstractmethod
    def _numeric_targets(self, y: NDArray[Any], weights: Floats | None, reset: bool) -> Floats:
        """The targets as the loss reads them. `reset` is for the training data of a new model."""

    def _training_weights(self, y: NDArray[Any], weights: Floats | None) -> Floats | None:
        return weights

    @abstractmethod
    def _make_loss(self) -> Loss: ...

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Fit to X, dense or sparse, of shape (n_samples, n_features). NaN marks a missing value.

        `X_val` and `y_val` are watched for early stopping in place of a held-out `validation_fraction`.
        """
        self._validate_params()
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be passed together.")
        if X_val is not None and self.early_stopping is False:
            raise ValueError("X_val and y_val are for early stopping: set early_stopping to 'auto' or True.")
        cold = not (self.warm_start and hasattr(self, "forest_"))
        if cold:
            self.__dict__.pop("forest_", None)
            self._seed = int(check_random_state(self.random_state).randint(np.iinfo(np.uint32).max, dtype="u8"))
        elif self.max_iter < self.n_iter_:
            raise ValueError(f"With warm_start, max_iter={self.max_iter} must be at least n_iter_={self.n_iter_}.")
        table = self._learn_columns(X) if cold else self._encode(X)
        y, given = self._check_targets(table, y, sample_weight)
        weights = self._training_weights(y, given)
        data = Sample(X, table, self._numeric_targets(y, weights, reset=cold), weights)
        rows = weighty_rows(len(data.y), data.weights)
        validation = None
        if X_val is not None:
            table = self._encode(X_val)
            y, weights = self._check_targets(table, y_val, sample_weight_val)
            validation = Sample(X_val, table, self._numeric_targets(y, weights, reset=False), weights)
        loss = self._make_loss()
        if not cold and type(loss) is not type(self._loss):
            raise ValueError("With warm_start, loss must stay as it was in the first fit.")
        self._loss = loss
        automatic = len(rows) > _AUTOMATIC_STOPPING_ROWS or validation is not None
        self.do_early_stopping_ = automatic if self.early_stopping == "auto" else bool(self.early_stopping)

        fit = GradientFit(self, data, rows, validation, 1.0 if given is None else float(np.median(given[rows])))
        fit.run()
        self.train_score_, self.validation_score_ = np.array(fit.train_scores), np.array(fit.validation_scores)
        self.baseline_, self.forest_ = fit.baseline, Forest.from_trees(fit.trees)
        return self

    def _learn_columns(self, X: Any) -> Any:
        declared = self.categorical_features
        if hasattr(X, "columns") or not (declared is None or isinstance(declared, str)):
            X = as_indexable(X, self)
            flags = _check_categorical_features(X, declared)
            if flags is not None:
                self._check_columns(X, reset=True)
                self._set_categories(find_categories(X, flags))
                return encode(X, self._code_books, self)
        self._set_categories(None)
        return self._check_table(X, reset=True)

    def _set_categories(self, categories: Categories | None) -> None:
        self.categories_ = categories
        self.is_categorical_ = None if categories is None else np.array([values is not None for values in categories])
        self._code_books = code_books(categories or [])

    def _encode(self, X: Any) -> Any:
        if not self._code_books:
            return self._check_table(X)
        X = as_indexable(X, self)
        self._check_columns(X)
        return encode(X, self._code_books, self)

    def _map_scores(self, X: Any, finish: Callable[[Floats], NDArray[Any]]) -> NDArray[Any]:
        """`finish` takes the raw scores of some rows, of shape (n_trees_per_iteration_, n_rows)."""
        self._require_fit()
        return self.forest_.map_scores(self._encode(X), self.baseline_, finish, self.n_jobs)

    def _staged_scores(self, X: Any) -> Iterator[Floats]:
        self._require_fit()
        table = self._encode(X)
        scores = self.baseline_[:, None].repeat(table.shape[0], axis=1)
        for first in range(0, len(self.forest_), len(scores)):
            self.forest_.add_scores(table, scores, self.n_jobs, (first, first + len(scores)))
            yield scores.copy()

    @property
    def n_trees_per_iteration_(self) -> int:
        self._require_fit()
        return len(self.baseline_)

    @property
    def n_iter_(self) -> int:
        """The number of rounds."""
        self._require_fit()
        return len(self.forest_) // len(self.baseline_)

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the gain of all splits."""
        self._require_fit()
        gains = self.forest_.feature_sums(self.forest_.nodes["gain"], self.n_features_in_)
        return gains / (gains.sum() or 1)

    def describe(self) -> dict[str, object]:
        """Short facts about the fitted model."""
        self._require_fit()
        facts: dict[str, object] = {"loss": self.loss, "features": self.n_features_in_}
        if self._code_books:
            facts["categorical features"] = len(self._code_books)
        if hasattr(self, "classes_"):
            facts["classes"] = len(self.classes_)
        facts |= {"rounds": self.n_iter_, "trees": len(self.forest_), "leaves": self.forest_.n_leaves}
        return facts | {"learning rate": self.learning_rate}

    def _to_state(self) -> dict[str, Any]:
        return self._common_state() | {
            "forest": forest_state(self.forest_),
            "baseline": self.baseline_,
            "categories": self.categories_,
            "seed": self._seed,
            "early_stopping": self.do_early_stopping_,
            "train_score": self.train_score_,
            "validation_score": self.validation_score_,
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        model = cls._from_common_state(state)
        model._loss = model._make_loss()
        n_outputs = getattr(model._loss, "n_classes", 1)
        model.baseline_ = checked_array(state["baseline"], "baseline scores", np.float64, n_outputs)
        model.forest_ = restore_forest(state["forest"], model.n_features_in_, n_outputs)
        if len(model.forest_) % n_outputs or not np.isfinite(model.baseline_).all():
            raise ValueError("the baseline or the number of trees does not fit the classes")
        categories = state["categories"]
        if categories is not None:
            if len(categories) != model.n_features_in_:
                raise ValueError("the categories do not match the features")
            categories = [c if c is None else checked_array(c, "categories", None, len(c)) for c in categories]
        model._set_categories(categories)
        model._seed, model.do_early_stopping_ = int(state["seed"]) % (1 << 32), bool(state["early_stopping"])
        model.train_score_, model.validation_score_ = (
            checked_array(state[name], "scores", np.float64, len(state[name]))
            for name in ("train_score", "validation_score")
        )
        return model
