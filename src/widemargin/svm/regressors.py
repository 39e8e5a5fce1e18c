"""Kernel regressors, in place of scikit-learn's. docs/svm.md lists their parameters and attributes."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils._param_validation import Interval

from widemargin._estimator.targets import checked_numbers, checked_weights
from widemargin.svm.base import C_CONSTRAINT, NU_CONSTRAINT, KernelMachine
from widemargin.svm.formulations import NotSeparableError, Solution, nu_regression, solve_boxed, tube_dual
from widemargin.svm.products import Array
from widemargin.svm.resources import Resources
from widemargin.svm.scheduling import solve_each
from widemargin.svm.solutions import Solutions
from widemargin.svm.solver import Task
from widemargin.svm.training_set import TrainingSet, prepare


class KernelRegressor(RegressorMixin, KernelMachine):
    """One function, which ignores errors within a tube of half-width ``epsilon_``."""

    _SAVED = (*KernelMachine._SAVED, "epsilon_")

    def _solve(self, task: Task, rows: Array, y: Array, weights: Array, smaller: Solutions | None) -> Solution:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to ``X``, (rows, features) or the kernel matrix. A weight multiplies the row's cost; zero drops it."""
        X, resources = self._begin_fit(X)
        y, weights = checked_numbers(self, y, X.shape[0]), checked_weights(sample_weight, X)
        self._fit_targets(prepare(self, X, weights, resources), y, weights, resources)
        return self

    def _fit_targets(
        self, data: TrainingSet, y: Array, weights: Array, resources: Resources, smaller: Solutions | None = None
    ) -> Solutions:
        """``smaller`` is what this method returned for a smaller C."""
        rows = np.flatnonzero(weights)
        level = float(np.partition(y[rows], len(rows) // 2)[len(rows) // 2])  # A large one would cost precision.

        def solve(task: Task, _: int) -> Solution:
            return self._solve(task, rows, y[rows] - level, weights[rows], smaller)

        solutions = Solutions.of_one(*solve_each(self, solve, [len(rows)], data, resources))
        self._keep_status(solutions)
        self.epsilon_, self.margin_width_ = solutions.dual.epsilon, 2 * solutions.dual.epsilon
        self.intercept_ = solutions.intercepts + level
        if not data.is_fold:
            self._keep_single(data, solutions, level)
        return solutions

    def predict(self, X: Any) -> Array:
        """The fitted function at each row."""
        return self._decide(X)[:, 0]


class SVR(KernelRegressor):
    """Support vector regression: minimises |w|^2 / 2 + C * sum of max(0, |error| - epsilon).

    It takes the parameters of ``sklearn.svm.SVR``, and ``n_jobs``. It adds the same fitted attributes as ``SVC``.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KernelMachine._parameter_constraints,
        **C_CONSTRAINT,
        "epsilon": [Interval(Real, 0.0, None, closed="left")],
    }

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def _solve(self, task: Task, rows: Array, y: Array, weights: Array, smaller: Solutions | None) -> Solution:
        start = Solutions.of_one(Solution(tube_dual(rows, y, self.C * weights, float(self.epsilon)), y))
        if smaller:
            start.start_from(smaller)
        try:
            return solve_boxed(task, start[0])
        except NotSeparableError:
            message = f"No function of this kernel is within epsilon={self.epsilon} of every target. Use a finite C."
            raise NotSeparableError(message) from None


class NuSVR(KernelRegressor):
    """Support vector regression that chooses its tube, ``epsilon_``, so that at most a share ``nu`` lies outside.

    It takes the parameters of ``sklearn.svm.NuSVR``, and ``n_jobs``. The objectives are those of the ``SVR`` that
    has the same solution.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KernelMachine._parameter_constraints,
        **NU_CONSTRAINT,
        "C": [Interval(Real, 0.0, None, closed="neither")],
    }

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        self.nu = nu
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def _solve(self, task: Task, rows: Array, y: Array, weights: Array, smaller: Solutions | None) -> Solution:
        return nu_regression(task, rows, y, self.C * weights, self.nu)
