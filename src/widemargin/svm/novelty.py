"""The one-class machine, in place of scikit-learn's. docs/svm.md lists its parameters and attributes."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin

from widemargin._estimator.targets import checked_weights
from widemargin.svm.base import NU_CONSTRAINT, KernelMachine
from widemargin.svm.formulations import Solution, one_class
from widemargin.svm.products import Array
from widemargin.svm.scheduling import solve_each
from widemargin.svm.solutions import Solutions
from widemargin.svm.solver import Task
from widemargin.svm.training_set import prepare


class OneClassSVM(OutlierMixin, KernelMachine):
    """Finds a region that holds all but a share ``nu`` of the rows.

    It takes the parameters of ``sklearn.svm.OneClassSVM``, and ``n_jobs``. It adds the same fitted attributes as
    ``SVC``; ``margin_width_`` is the distance from the origin to the separating plane.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = KernelMachine._parameter_constraints | NU_CONSTRAINT

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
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
        self.nu = nu
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to ``X``, (rows, features) or the kernel matrix. ``y`` is ignored."""
        X, resources = self._begin_fit(X)
        weights = checked_weights(sample_weight, X)
        data, rows = prepare(self, X, weights, resources, balanced=False), np.flatnonzero(weights)

        def solve(task: Task, _: int) -> Solution:
            return one_class(task, rows, weights[rows], self.nu)

        solutions = Solutions.of_one(*solve_each(self, solve, [len(rows)], data, resources))
        self._keep_status(solutions)
        squared_norm = self._keep_single(data, solutions).squared_norms[0]
        self.margin_width_ = float(-solutions.intercepts[0] / squared_norm**0.5) if squared_norm > 0 else 0.0
        return self

    @property
    def offset_(self) -> Array:
        """``score_samples`` less ``decision_function``."""
        self._require_fit()
        return -self.intercept_

    def decision_function(self, X: Any) -> Array:
        """Positive inside the region and negative outside it."""
        return self._decide(X)[:, 0]

    def score_samples(self, X: Any) -> Array:
        """The decision function without its intercept."""
        return self.decision_function(X) + self.offset_

    def predict(self, X: Any) -> Array:
        """1 inside the region and -1 outside it."""
        return np.where(self._decide(X, signs_only=True)[:, 0] > 0, 1, -1)
