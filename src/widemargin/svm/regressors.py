"""Kernel regressors, in place of scikit-learn's. docs/svm.md lists their parameters and attributes."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils._param_validation import Interval

from widemargin.svm.base import C_CONSTRAINT, NU_CONSTRAINT, KernelMachine
from widemargin.svm.formulations import NotSeparableError, Solution, Task, epsilon_regression, nu_regression
from widemargin.svm.inputs import checked_targets
from widemargin.svm.outcome import summarise
from widemargin.svm.products import Array
from widemargin.svm.resources import Resources
from widemargin.svm.training_set import TrainingSet, prepare


class KernelRegressor(RegressorMixin, KernelMachine):
    """One function, which ignores errors within a tube of half-width ``epsilon_``."""

    _SAVED = (*KernelMachine._SAVED, "epsilon_")

    def _solve(self, task: Task, rows: Array, y: Array, weights: Array, start: Solution | None) -> Solution:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to ``X``, (rows, features) or the kernel matrix. A weight multiplies the row's cost; zero drops it."""
        X, resources = self._begin_fit(X)
        y, weights = checked_targets(self, X, y, sample_weight)
        self._fit_targets(prepare(self, X, weights, resources), y, weights, resources)
        return self

    def _fit_targets(
        self,
        data: TrainingSet,
        y: Array,
        weights: Array,
        resources: Resources,
        starts: dict[int, Solution] | None = None,
    ) -> None:
        """``starts[0]`` is the solution for a smaller C, if there is one, and receives the new one."""
        rows, starts = np.flatnonzero(weights), {} if starts is None else starts

        def solve(task: Task, _: int) -> Solution:
            return self._solve(task, rows, y[rows], weights[rows], starts.get(0))

        (starts[0],) = self._solve_each(solve, [len(rows)], data, resources)
        outcome = summarise(starts[0])
        self.epsilon_, self.margin_width_ = outcome.epsilon, 2 * outcome.epsilon
        self._keep_single(data, outcome)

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

    def _solve(self, task: Task, rows: Array, y: Array, weights: Array, start: Solution | None) -> Solution:
        try:
            return epsilon_regression(task, rows, y, self.C * weights, float(self.epsilon), start)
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

    def _solve(self, task: Task, rows: Array, y: Array, weights: Array, start: Solution | None) -> Solution:
        return nu_regression(task, rows, y, self.C * weights, self.nu)
