"""Kernel classifiers, in place of scikit-learn's. docs/svm.md lists their parameters and attributes."""

from typing import Any, ClassVar

import numpy as np

from widemargin.svm.base import C_CONSTRAINT, NU_CONSTRAINT
from widemargin.svm.formulations import Solution, margin_dual, nu_classification, solve_boxed
from widemargin.svm.one_against_one import KernelClassifier
from widemargin.svm.pairs import Pairs
from widemargin.svm.products import Array
from widemargin.svm.small_pairs import solve_nu, solve_soft_margins
from widemargin.svm.solutions import Solutions
from widemargin.svm.solver import Task


class SVC(KernelClassifier):
    """Support vector classifier: minimises |w|^2 / 2 + C * sum of slack. ``C=inf`` is the hard margin.

    It takes the parameters of ``sklearn.svm.SVC``, and ``n_jobs`` (default: every usable core). Beside the usual
    fitted attributes it has ``gamma_``, ``margin_width_``, ``slack_``, ``roles_``, ``primal_objective_``,
    ``dual_objective_`` and ``duality_gap_``.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = KernelClassifier._parameter_constraints | C_CONSTRAINT

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _start(self, pairs: Pairs, smaller: Solutions | None) -> Solutions:
        solutions = pairs.unsolved(self.C)
        if smaller:
            solutions.start_from(smaller)
        return solutions

    def _solve_small(self, task: Task, pairs: Pairs, solutions: Solutions) -> Array:
        return solve_soft_margins(task, pairs, solutions)

    def _solve_pair(self, task: Task, rows: Array, signs: Array, weights: Array, start: Solution | None) -> Solution:
        return solve_boxed(task, start or Solution(margin_dual(rows, signs, self.C * weights), signs))


class NuSVC(KernelClassifier):
    """Support vector classifier in which at most a share ``nu`` of rows have slack, and at least that share support.

    It takes the parameters of ``sklearn.svm.NuSVC``, and ``n_jobs``. Its attributes are those of ``SVC``; the
    objectives are those of the ``SVC`` that has the same solution.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = KernelClassifier._parameter_constraints | NU_CONSTRAINT

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.nu = nu
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _start(self, pairs: Pairs, smaller: Solutions | None) -> Solutions:
        return pairs.unsolved(1.0)

    def _solve_small(self, task: Task, pairs: Pairs, solutions: Solutions) -> Array:
        return solve_nu(task, pairs, solutions, self.nu)

    def _check_feasible(self, totals: Array) -> None:
        largest = max(2 * each.min() / (each.min() + each.max()) for each in (totals, totals * self.class_weight_))
        if self.nu > largest * (1 + 1e-12):
            rarest, most = self.classes_.tolist()[totals.argmin()], np.floor(largest * 1e6) / 1e6
            raise ValueError(
                f"The specified nu is infeasible: nu={self.nu}, but class {rarest!r} is so rare that nu can be at most "
                f"{most:g}. Lower nu, or set class_weight='balanced'."
            )

    def _solve_pair(self, task: Task, rows: Array, signs: Array, weights: Array, start: Solution | None) -> Solution:
        return nu_classification(task, rows, signs, weights, self.nu)
