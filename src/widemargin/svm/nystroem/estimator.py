"""`NystroemSVC`, for tables too long for the exact kernel solver."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils._param_validation import Interval, StrOptions

from widemargin._runtime.threads import single_threaded_blas, thread_count
from widemargin.svm.classes import Classes, checked_classes
from widemargin.svm.decision import DecisionFunctions
from widemargin.svm.kernel import KINDS, Kernel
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
from widemargin.svm.linear.design import Matrix
from widemargin.svm.linear.newton import solve_by_newton
from widemargin.svm.linear.solve import solve_each
from widemargin.svm.nystroem.design import KernelDesign, float_rows
from widemargin.svm.nystroem.landmarks import choose_landmarks, distinct_rows, draw
from widemargin.svm.resources import Resources
from widemargin.svm.rows import measure

_SQUARE_MATRICES = 8  # alive at once in one solver: the penalty, the Gram matrix, its parts, the Hessian, its factor
_SCOUT_SHARE = 3  # the first model has a third of the landmarks
_SCOUT_ROWS_PER_LANDMARK = 50
_SCOUT_TOL, _SCOUT_STEPS = 10.0, 20
_SLAB_ELEMENTS = 1 << 22  # of a memory-mapped input, read at a time


class NystroemSVC(OneAgainstRest, LinearSolverEstimator):
    """An approximate kernel SVM, whose decision function is a sum over `n_components` landmarks.

    Time grows in proportion to the rows, and `X` may be a memory-mapped array of any numeric type.

    Parameters
    ----------
    C, kernel, degree, gamma, coef0
        As in `SVC`. The kernel is "rbf", "poly" or "linear".
    n_components : int
        The most landmarks. More come closer to the exact SVM, at a cost that grows with their square.
    loss, class_weight, tol, max_iter, verbose, n_jobs
        As in `LinearSVC`.
    memory_limit : float
        Megabytes for kernel values and Hessians. Kernel values that do not fit are computed again when needed.
    random_state : int, RandomState or None
        Seeds the choice of landmarks. None is the same as 0.

    Attributes
    ----------
    components_ : array or sparse matrix of shape (n_landmarks, n_features)
    dual_coef_ : array of shape (1, n_landmarks) for two classes, else (n_classes, n_landmarks)
    intercept_ : array with an entry for each row of `dual_coef_`
    gamma_, classes_, n_iter_, n_features_in_, feature_names_in_
    """

    _fitted = ("components_", "dual_coef_", "intercept_", "classes_", "gamma_")
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **SOLVER_CONSTRAINTS,
        **CLASSIFIER_CONSTRAINTS,
        "kernel": [StrOptions({"rbf", "poly", "linear"})],
        "degree": [Interval(Integral, 0, 2**31, closed="left")],
        "gamma": [StrOptions({"scale", "auto"}), POSITIVE],
        "coef0": [Interval(Real, 0, None, closed="left")],  # else the kernel defines no norm
        "n_components": [Interval(Integral, 1, None, closed="left")],
        "memory_limit": [POSITIVE],
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        n_components: int = 1000,
        loss: str = "squared_hinge",
        class_weight: dict[Any, float] | str | None = None,
        tol: float = 1e-4,
        max_iter: int = 1000,
        memory_limit: float = 1024,
        verbose: int = 0,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.n_components = n_components
        self.loss = loss
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.memory_limit = memory_limit
        self.verbose = verbose
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on dense, sparse or memory-mapped `X`. `sample_weight` multiplies C for each row."""
        self._validate_params()
        if _is_mapped(X):
            for slab in _slabs(X, len(X)):
                self._check_finite_table(np.asarray(X[slab]), reset=True)
        else:
            X = self._check_finite_table(X, reset=True)
        classes = checked_classes(self, X, y, sample_weight)
        rows = np.arange(X.shape[0]) if classes.kept is None else classes.kept

        n_landmarks, limit = min(self.n_components, len(rows)), int(self.memory_limit * 2**20)
        solver_bytes = _SQUARE_MATRICES * 8 * (n_landmarks + 1) ** 2
        if solver_bytes > limit:
            raise ValueError(
                f"{n_landmarks} landmarks need {solver_bytes / 2**20:.0f} MB, but memory_limit={self.memory_limit}. "
                "Raise memory_limit or lower n_components."
            )
        resources, budget = Resources(thread_count(self.n_jobs), limit - solver_bytes), self._budget()
        self.gamma_ = self._gamma_for(X, rows, classes.row_weight, resources)
        with single_threaded_blas():
            landmarks = self._landmarks(X, rows, classes, resources, budget.seed)
        design = KernelDesign(X, landmarks, self._kernel(), resources).take(rows)

        def solve(positive: int, budget: Budget) -> Solution:
            return solve_by_newton(design, loss_against_rest(classes, positive, self.C, self.loss != "hinge"), budget)

        spare_bytes = resources.cache_bytes - design.rows.values.nbytes if isinstance(design, Matrix) else 0
        n_together = min(resources.n_threads, 1 + spare_bytes // solver_bytes)
        weights, self.n_iter_ = solve_each(solve, scored_classes(classes), budget, n_together, bool(self.verbose))
        self.classes_, self.components_ = classes.names, landmarks
        self.dual_coef_, self.intercept_ = weights[:, :-1].copy(), weights[:, -1].copy()
        self._build_functions()
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """The scores, of shape (n_rows,) for two classes and (n_rows, n_classes) for more."""
        self._require_fit()
        parts = (np.asarray(X[slab]) for slab in _slabs(X, len(X))) if _is_mapped(X) else [X]
        checked = (self._check_finite_table(part, reset=False) for part in parts)
        scores = np.concatenate([self._functions(rows, self.n_jobs) for rows in checked])
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def describe(self) -> dict[str, object]:
        """A short summary, as labels and values."""
        self._require_fit()
        return {
            "model": type(self).__name__,
            "kernel": self.kernel,
            "gamma": f"{self.gamma_:.6g}",
            "C": f"{self.C:.6g}",
            "classes": len(self.classes_),
            "features": self.n_features_in_,
            "landmarks": self.components_.shape[0],
        }

    def _kernel(self) -> Kernel:
        return Kernel(KINDS[self.kernel], float(self.gamma_), float(self.coef0), int(self.degree))

    def _gamma_for(self, X: Any, rows: np.ndarray, weights: np.ndarray, resources: Resources) -> float:
        if self.gamma != "scale":
            return 1 / X.shape[1] if self.gamma == "auto" else float(self.gamma)
        slabs = [slice(None)] if sparse.issparse(X) else _slabs(X, len(rows))
        moments = [measure(float_rows(X, rows[slab]), weights[slab], resources) for slab in slabs]
        shares = np.array([weights[slab].sum() for slab in slabs]) / weights.sum()
        means = np.array([0.0 if part.means is None else part.means.mean() for part in moments])
        variance = shares @ ([part.variance for part in moments] + (means - shares @ means) ** 2)
        return float(1 / (X.shape[1] * variance)) if variance else 1.0

    def _landmarks(self, X: Any, rows: np.ndarray, classes: Classes, resources: Resources, seed: int) -> Any:
        """A small model on a sample scouts for the rows within the margin, and the landmarks are drawn from those."""
        if len(rows) <= self.n_components:
            return distinct_rows(X, rows)
        generator = np.random.default_rng(seed)
        sample = draw(np.arange(len(rows)), _SCOUT_ROWS_PER_LANDMARK * self.n_components, generator)
        first = distinct_rows(X, draw(rows, 1 + self.n_components // _SCOUT_SHARE, generator))
        design = KernelDesign(X, first, self._kernel(), resources).take(rows[sample])
        is_near = np.zeros(len(sample), bool)
        for positive in scored_classes(classes):
            loss = loss_against_rest(classes, positive, self.C, squared=True).take(sample)
            is_near |= solve_by_newton(design, loss, Budget(_SCOUT_TOL, _SCOUT_STEPS)).beta != 0
        return choose_landmarks(X, rows[sample[is_near]], rows[sample[~is_near]], self.n_components, generator)

    def _build_functions(self) -> None:
        weights = self.dual_coef_[0] if len(self.dual_coef_) == 1 else sparse.csr_array(self.dual_coef_.T)
        self._functions = DecisionFunctions(self._kernel(), self.components_, weights, self.intercept_)

    def _array_shapes(self) -> dict[str, tuple[int, ...]]:
        n_landmarks, n_scores = self.components_.shape[0], self._n_scores()
        return {
            "components_": (n_landmarks, self.n_features_in_),
            "dual_coef_": (n_scores, n_landmarks),
            "intercept_": (n_scores,),
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        model = super()._from_state(state)
        if not 0 < model.gamma_ < np.inf:
            raise ValueError("gamma_ must be positive")
        model._build_functions()
        return model


def _is_mapped(X: Any) -> bool:
    return isinstance(X, np.memmap) and X.ndim == 2 and X.size > 0


def _slabs(X: Any, n_rows: int) -> list[slice]:
    length = 1 + _SLAB_ELEMENTS // X.shape[1]
    return [slice(start, start + length) for start in range(0, n_rows, length)]
