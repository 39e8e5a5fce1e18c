"""What the AdaBoost classifier and regressor share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, MetaEstimatorMixin, clone, is_classifier
from sklearn.utils import check_random_state, get_tags
from sklearn.utils._param_validation import HasMethods, Interval
from sklearn.utils.validation import validate_data

from widemargin._runtime.progress import progress
from widemargin.boosting.base import Booster, Floats, checked_array, weighty_rows
from widemargin.boosting.reweighting import first_weights
from widemargin.boosting.twister import LARGEST_SEED
from widemargin.boosting.weak_tree import WeakTree
from widemargin.trees.exact_grower import ExactSettings
from widemargin.trees.forest import Forest
from widemargin.trees.saved_forest import forest_state, restore_forest

# A scikit-learn tree that sets only these, and a criterion equivalent to ours, is grown by our engine.
_TREE_LIMITS = ("max_depth", "min_samples_split", "min_samples_leaf", "min_weight_fraction_leaf")
_CRITERIA = ("gini", "squared_error", "friedman_mse")


class Round(NamedTuple):
    """`learner` is a fitted estimator, or a tree as `Forest.from_trees` takes it."""

    learner: Any
    error: float
    coefficient: float


class AdaBooster(MetaEstimatorMixin, Booster, ABC):
    """The rounds are the trees of `forest_` or, where that is None, copies of the given estimator."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Booster._parameter_constraints,
        "estimator": [HasMethods(["fit", "predict"]), None],
        "n_estimators": [Interval(Integral, 1, None, closed="left")],
        "learning_rate": [Interval(Real, 0, None, closed="neither")],
    }
    _default_depth: ClassVar[int]

    @abstractmethod
    def _rounds(self, X: Any, y: NDArray[Any], rows: NDArray[np.int32], weights: Floats) -> Iterator[Round]:
        """Boost on ``X[rows]``, to which `y` and `weights` belong, until there is no use in going on."""

    @abstractmethod
    def _answers(self, nodes: NDArray[Any]) -> NDArray[Any]:
        """Each node's prediction, or the position of its class."""

    @abstractmethod
    def _n_outputs(self, n_trees: int) -> int: ...

    def _default_estimator(self) -> Any:
        from sklearn import tree  # It takes longer to import than most fits take.

        kind = tree.DecisionTreeClassifier if isinstance(self, ClassifierMixin) else tree.DecisionTreeRegressor
        return kind(max_depth=self._default_depth)

    @cached_property
    def estimator_(self) -> Any:
        """The estimator that was boosted. A fit sets this if one was given."""
        self._require_fit()
        return self._default_estimator()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__") and not self._grows_own_trees():
            given = get_tags(self.estimator).input_tags
            tags.input_tags.allow_nan, tags.input_tags.sparse = given.allow_nan, given.sparse
        return tags

    def _grows_own_trees(self) -> bool:
        if self.estimator is None:
            return True
        default = self._default_estimator()
        if type(self.estimator) is not type(default):
            return False
        given, usual = self.estimator.get_params(), default.get_params()
        others = given.keys() - {*_TREE_LIMITS, "criterion", "random_state"}
        return given["criterion"] in _CRITERIA and all(np.array_equal(given[name], usual[name]) for name in others)

    def _tree_settings(self, n_rows: int, **options: bool) -> ExactSettings:
        tree = self.estimator
        if tree is None:
            return ExactSettings(self._default_depth, 2, 1, 0.0, **options)
        split, leaf = (
            int(limit) if isinstance(limit, Integral) else math.ceil(limit * n_rows)
            for limit in (tree.min_samples_split, tree.min_samples_leaf)
        )
        return ExactSettings(tree.max_depth, split, leaf, tree.min_weight_fraction_leaf, **options)

    def _new_estimator(self, random: np.random.RandomState) -> Any:
        """A copy of the given estimator, seeded as scikit-learn's ensembles seed theirs."""
        estimator = clone(self.estimator_)
        names = sorted(name for name in estimator.get_params() if name.split("__")[-1] == "random_state")
        return estimator.set_params(**{name: random.randint(LARGEST_SEED) for name in names})

    def _check_input(self, X: Any, own_trees: bool, reset: bool = False) -> Any:
        if own_trees:
            return self._check_table(X, reset)
        options = {"accept_sparse": ["csr", "csc"], "allow_nd": True, "dtype": None, "ensure_all_finite": False}
        return validate_data(self, X, reset=reset, **options)

    def _prepare(self, X: Any) -> Any:
        self._require_fit()
        return self._check_input(X, self.forest_ is not None)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X, dense or sparse, of shape (n_samples, n_features). NaN marks a missing value."""
        self._validate_params()
        for name in ("forest_", "estimator_", "estimators_"):
            self.__dict__.pop(name, None)
        if self.estimator is not None:
            self.estimator_ = self.estimator
        own_trees = self._grows_own_trees()
        if own_trees and self.estimator is not None:
            self.estimator._validate_params()
        X = self._check_input(X, own_trees, reset=True)
        y, weights = self._check_targets(X, y, sample_weight)
        rows = weighty_rows(len(y), weights)
        y = y if len(rows) == len(y) else y[rows]
        rounds: list[Round] = []
        with progress("Boosting", self.n_estimators, bool(self.verbose)) as report:
            for latest in islice(self._rounds(X, y, rows, first_weights(weights, rows)), self.n_estimators):
                rounds.append(latest)
                report(len(rounds), f"error {latest.error:.4f}")
            if len(rounds) < self.n_estimators:
                report(self.n_estimators, f"stopped early, after {len(rounds)} rounds")
        if not rounds:
            raise ValueError(
                "The first estimator is no better than random, so it cannot be boosted. Try a deeper tree."
            )
        learners, errors, coefficients = zip(*rounds, strict=True)
        self.estimator_errors_, self.estimator_weights_ = np.ones(self.n_estimators), np.zeros(self.n_estimators)
        self.estimator_errors_[: len(rounds)], self.estimator_weights_[: len(rounds)] = errors, coefficients
        if not own_trees:
            self.estimators_ = list(learners)
        self.forest_: Any = Forest.from_trees(learners) if own_trees else None
        return self

    def _random(self) -> np.random.RandomState:
        return check_random_state(self.random_state)

    @cached_property
    def estimators_(self) -> list[Any]:
        """Each round's `WeakTree`, or its copy of the given estimator."""
        self._require_fit()
        forests = [Forest.from_trees([self.forest_.tree(index)]) for index in range(len(self.forest_))]
        classes = getattr(self, "classes_", None)
        return [WeakTree(forest, self._answers(forest.nodes), self.n_features_in_, classes) for forest in forests]

    def __len__(self) -> int:
        self._require_fit()
        return len(self.estimators_ if self.forest_ is None else self.forest_)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    @property
    def feature_importances_(self) -> Floats:
        """The rounds' importances, averaged with their coefficients as weights."""
        n_rounds = len(self)
        coefficients = self.estimator_weights_[:n_rounds]
        if self.forest_ is None:
            return np.average([estimator.feature_importances_ for estimator in self.estimators_], 0, coefficients)
        gains, trees = self.forest_.nodes["gain"], self.forest_.tree_of_node
        totals = np.bincount(trees, gains)
        shares = gains * (coefficients / np.where(totals > 0, totals, np.inf))[trees]
        return self.forest_.feature_sums(shares, self.n_features_in_) / coefficients.sum()

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """`score` after each round."""
        from sklearn.metrics import accuracy_score, r2_score

        metric = accuracy_score if is_classifier(self) else r2_score
        for predicted in self.staged_predict(X):
            yield metric(y, predicted, sample_weight=sample_weight)

    def describe(self) -> dict[str, object]:
        """Short facts about the fitted model."""
        facts: dict[str, object] = {"rounds": len(self), "algorithm": getattr(self, "algorithm", "R2")}
        facts["features"] = self.n_features_in_
        if is_classifier(self):
            facts["classes"] = len(self.classes_)
        if self.forest_ is None:
            facts["estimator"] = type(self.estimator_).__name__
        else:
            depth = getattr(vars(self).get("estimator_"), "max_depth", self._default_depth)
            facts |= {"leaves": self.forest_.n_leaves, "depth limit": depth}
        return facts | {"learning rate": self.learning_rate}

    def _to_state(self) -> dict[str, Any]:
        state = self._common_state()
        state |= {"errors": self.estimator_errors_, "coefficients": self.estimator_weights_}
        if self.forest_ is None:
            return state | {"estimators": self.estimators_}
        limits = None if self.estimator is None else {name: getattr(self.estimator, name) for name in _TREE_LIMITS}
        state["parameters"]["estimator"] = None
        return state | {"forest": forest_state(self.forest_), "tree_limits": limits}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        model = cls._from_common_state(state)
        model.estimator_errors_ = checked_array(state["errors"], "errors", np.float64, len(state["errors"]))
        model.estimator_weights_ = checked_array(
            state["coefficients"], "coefficients", np.float64, len(state["errors"])
        )
        if "estimators" in state:
            model.forest_, model.estimators_ = None, list(state["estimators"])
            if not all(hasattr(estimator, "predict") for estimator in model.estimators_) or not model.estimators_:
                raise ValueError("the rounds are not estimators")
            model.estimator = clone(model.estimators_[0])
        else:
            n_outputs = model._n_outputs(len(state["forest"]["starts"]) - 1)
            model.forest_ = restore_forest(state["forest"], model.n_features_in_, n_outputs)
            if state["tree_limits"] is not None:
                model.estimator = model._default_estimator().set_params(**state["tree_limits"])
        if model.estimator is not None:
            model.estimator_ = model.estimator
        used = model.estimator_weights_[: len(model)]
        if len(used) < len(model) or not (np.isfinite(used) & (used > 0)).all():
            raise ValueError("a round has no positive coefficient")
        return model
