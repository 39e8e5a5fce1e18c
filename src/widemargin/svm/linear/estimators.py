"""`LinearSVC` and `LinearSVR`, with scikit-learn's parameters and attributes and an unpenalised bias."""

from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import RegressorMixin
from sklearn.utils._param_validation import Interval, StrOptions

from widemargin._estimator.targets import checked_numbers, checked_weights
from widemargin._runtime.threads import thread_count
from widemargin.svm.classes import checked_classes
from widemargin.svm.linear.base import (
    CLASSIFIER_CONSTRAINTS,
    POSITIVE,
    SOLVER_CONSTRAINTS,
    LinearSolverEstimator,
    OneAgainstRest,
    loss_against_rest,
    scored_classes,
)
from widemargin.svm.linear.budget import Budget, Solution
from widemargin.svm.linear.crammer_singer import solve_crammer_singer
from widemargin.svm.linear.lasso import solve_l1
from widemargin.svm.linear.loss import tube_loss
from widemargin.svm.linear.preparation import prepare
from widemargin.svm.linear.scores import linear_scores
from widemargin.svm.linear.solve import solve_each, solve_l2

_LINEAR_CONSTRAINTS: dict[str, list[Any]] = {
    **SOLVER_CONSTRAINTS,
    "dual": ["boolean", StrOptions({"auto"})],
    "fit_intercept": ["boolean"],
    "intercept_scaling": [POSITIVE],
}


class _LinearModel(LinearSolverEstimator):
    def describe(self) -> dict[str, object]:
        """A short summary, as labels and values."""
        self._require_fit()
        return {
            "model": type(self).__name__,
            **({"classes": len(self.classes_)} if hasattr(self, "classes_") else {"epsilon": self.epsilon}),
            "features": self.n_features_in_,
            "non-zero weights": int((self.coef_ != 0).sum()),
            "loss": "crammer_singer" if getattr(self, "multi_class", "ovr") != "ovr" else self.loss,
            "C": self.C,
        }

    def _scores(self, X: Any) -> np.ndarray:
        self._require_fit()
        return linear_scores(self, self._check_table(X), self.coef_, self.intercept_)


class LinearSVC(OneAgainstRest, _LinearModel):
    """A linear support vector classifier: minimises penalty(w) + C * sum of loss(y (w . x + b)).

    Parameters
    ----------
    penalty : {"l2", "l1"}
        ½|w|², or |w|₁ for weights that are mostly zero. "l1" needs the squared hinge.
    loss : {"squared_hinge", "hinge"}
        "hinge" gives the soft-margin SVM, as `SVC(kernel="linear")` does.
    dual : "auto" or bool
        Has no effect: the table's shape chooses between methods that reach the same minimum.
    tol : float
        The objective ends within `tol / 1000` of its minimum, relatively. With "l1", the largest subgradient left.
    C : float
        The cost of the loss. Smaller values regularise more.
    multi_class : {"ovr", "crammer_singer"}
        One problem for each class against the rest, or one joint problem, which ignores `penalty` and `loss`.
    fit_intercept : bool
        Whether there is a bias b. It is never penalised.
    intercept_scaling : float
        Has no effect: in scikit-learn it weakens the penalty on the bias.
    class_weight : dict, "balanced" or None
        Multiplies C for each class.
    verbose : int
        Whether to show progress.
    random_state : int, RandomState or None
        Seeds the order of coordinate descent. None is the same as 0.
    max_iter : int
        The most Newton steps and passes of coordinate descent for one problem.
    n_jobs : int or None
        Threads; by default every usable core. The model does not depend on it.

    Attributes
    ----------
    coef_ : array of shape (1, n_features) for two classes, else (n_classes, n_features)
    intercept_ : array with an entry for each row of `coef_`
    classes_, n_iter_, n_features_in_, feature_names_in_
    """

    _fitted = ("coef_", "intercept_", "classes_")
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **_LINEAR_CONSTRAINTS,
        **CLASSIFIER_CONSTRAINTS,
        "penalty": [StrOptions({"l1", "l2"})],
        "multi_class": [StrOptions({"ovr", "crammer_singer"})],
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on dense or sparse `X`. `sample_weight` multiplies C for each row."""
        self._validate_params()
        is_joint = self.multi_class == "crammer_singer"
        is_l1 = self.penalty == "l1" and not is_joint
        if is_l1 and self.loss == "hinge":
            raise ValueError("The combination of penalty='l1' and loss='hinge' is not supported: use 'squared_hinge'.")
        X = self._check_finite_table(X, reset=True)
        classes = checked_classes(self, X, y, sample_weight)
        n_threads, is_binary = thread_count(self.n_jobs), len(classes.names) == 2
        X = X if classes.kept is None else X[classes.kept]
        prepared = prepare(X, self.fit_intercept, n_threads, for_descent=is_joint)

        def solve(positive: int, budget: Budget) -> Solution:
            if is_joint and not is_binary:
                cost = self.C * classes.row_weight * classes.class_weight[classes.labels]
                return solve_crammer_singer(prepared.matrix, classes.labels, cost, budget)
            if is_joint:  # two opposite weight vectors, whose difference is the soft-margin SVM at twice the cost
                return solve_l2(prepared, loss_against_rest(classes, positive, 2 * self.C, squared=False), budget)
            loss = loss_against_rest(classes, positive, self.C, self.loss == "squared_hinge")
            if is_l1:
                return solve_l1(prepared.X, prepared.matrix, loss, budget, prepared.factored)
            return solve_l2(prepared, loss, budget)

        problems = [1] if is_joint else scored_classes(classes)
        n_side_by_side = n_threads if prepared.is_worth_threads else 1
        weights, self.n_iter_ = solve_each(solve, problems, self._budget(), n_side_by_side, bool(self.verbose))
        weights = prepared.original_weights(weights)
        self.classes_ = classes.names
        self.coef_, self.intercept_ = np.ascontiguousarray(weights[:, :-1]), weights[:, -1].copy()
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """w . x + b, of shape (n_rows,) for two classes and (n_rows, n_classes) for more."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix, which saves memory after `penalty="l1"`."""
        self._require_fit()
        self.coef_ = sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array again."""
        self._require_fit()
        if sparse.issparse(self.coef_):
            self.coef_ = sparse.csr_array(self.coef_).toarray()
        return self

    def _array_shapes(self) -> dict[str, tuple[int, ...]]:
        return {"coef_": (self._n_scores(), self.n_features_in_), "intercept_": (self._n_scores(),)}


class LinearSVR(RegressorMixin, _LinearModel):
    """Linear support vector regression: minimises ½|w|² + C * sum of loss(w . x + b - y).

    Parameters
    ----------
    epsilon : float
        Errors up to this size cost nothing.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}
        The part of an error beyond `epsilon`, or its square.
    tol, C, fit_intercept, intercept_scaling, dual, verbose, random_state, max_iter, n_jobs
        As in `LinearSVC`.

    Attributes
    ----------
    coef_ : array of shape (n_features,)
    intercept_ : array of shape (1,)
    n_iter_, n_features_in_, feature_names_in_
    """

    _fitted = ("coef_", "intercept_")
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **_LINEAR_CONSTRAINTS,
        "epsilon": [Interval(Real, 0, None, closed="left")],
        "loss": [StrOptions({"epsilon_insensitive", "squared_epsilon_insensitive"})],
    }

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self.epsilon = epsilon
        self.tol = tol
        self.C = C
        self.loss = loss
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.dual = dual
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on dense or sparse `X`. `sample_weight` multiplies C for each row."""
        self._validate_params()
        X = self._check_finite_table(X, reset=True)
        y, row_weight = checked_numbers(self, y, X.shape[0]), checked_weights(sample_weight, X)
        if not row_weight.all():
            kept = np.flatnonzero(row_weight)
            X, y, row_weight = X[kept], y[kept], row_weight[kept]
        prepared = prepare(X, self.fit_intercept, thread_count(self.n_jobs))
        centre = np.average(y, weights=row_weight) if self.fit_intercept else 0.0
        loss = tube_loss(y - centre, self.epsilon, self.C * row_weight, self.loss == "squared_epsilon_insensitive")
        weights, self.n_iter_ = solve_each(partial(solve_l2, prepared), [loss], self._budget(), 1, bool(self.verbose))
        weights = prepared.original_weights(weights[0])
        self.coef_, self.intercept_ = weights[:-1], weights[-1:] + centre
        return self

    def predict(self, X: Any) -> np.ndarray:
        """w . x + b for each row."""
        return self._scores(X)

    def _array_shapes(self) -> dict[str, tuple[int, ...]]:
        return {"coef_": (self.n_features_in_,), "intercept_": (1,)}
