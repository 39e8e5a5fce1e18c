"""Chooses a solver for a linear SVM, and runs one for each class."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from widemargin._runtime.progress import progress
from widemargin._runtime.threads import run_tasks, single_threaded_blas
from widemargin.svm.linear.budget import Budget, Solution
from widemargin.svm.linear.descent import solve_by_descent
from widemargin.svm.linear.loss import Loss, margin_loss
from widemargin.svm.linear.newton import solve_by_newton
from widemargin.svm.linear.preparation import Prepared, prepare

_PASSES_BEFORE_NEWTON = 100  # a well-scaled problem needs a few dozen
_STEPS_BEFORE_FACTORING = 30
# Past both these rows per feature and this cost * |x|², conjugate gradients were up to ten times quicker than descent.
_TALL, _STIFF_PULL = 4, 2.0
_FACTORED_AFTER_STALL = 2048  # features: a stall means bad conditioning, which conjugate gradients suffer from too
_MOST_DUAL_ITERATIONS = 1000


def solve_l2(prepared: Prepared, loss: Loss, budget: Budget) -> Solution:
    """Minimise ½|w|² + loss. A method whose steps are cheap hands over to a surer one if it stalls."""
    matrix, row_norm = prepared.matrix, prepared.row_norm
    if not prepared.descends:
        return solve_by_newton(matrix, loss, budget, prepared.factored, row_norm)
    factored = prepared.factored or matrix.width <= _FACTORED_AFTER_STALL
    if _has_slow_dual(prepared, loss):
        first = replace(budget, max_iter=min(_STEPS_BEFORE_FACTORING, budget.max_iter)) if factored else budget
        solution = solve_by_newton(matrix, loss, first, False, row_norm)
        budget.spent = first.spent
    else:
        most_passes = min(_PASSES_BEFORE_NEWTON, budget.max_iter / 2)
        solution = solve_by_descent(matrix, loss, budget, most_passes, is_patient=not (factored or loss.squared))
    if solution.converged or budget.is_spent:
        return solution
    return solve_by_newton(matrix, loss, budget, factored, row_norm, solution)


def _has_slow_dual(prepared: Prepared, loss: Loss) -> bool:
    """With more curved rows than features, only the squared loss's own 1 / cost keeps the dual from being singular."""
    rows_per_feature = prepared.matrix.n_rows / prepared.matrix.width
    if loss.lower[0] == loss.upper[0]:  # every row is curved
        return loss.squared and rows_per_feature > 1
    return loss.squared and rows_per_feature > _TALL and float(loss.cost.mean()) * prepared.row_norm > _STIFF_PULL


def solve_each(
    solve: Callable[[Any, Budget], Solution], problems: Sequence[Any], budget: Budget, n_threads: int, verbose: bool
) -> tuple[np.ndarray, int]:
    """Solve problems side by side, each with a copy of `budget`. Return their stacked weights and most iterations."""
    n_solved = 0

    def solve_one(problem: Any) -> tuple[Solution, float]:
        nonlocal n_solved
        own = replace(budget)
        try:
            solution = solve(problem, own)
        except BaseException:
            budget.cancelled.set()
            raise
        n_solved += 1
        report(n_solved, f"{ceil(own.spent)} iterations")
        return solution, own.spent

    try:
        with single_threaded_blas(), progress("Solving", len(problems), verbose) as report:
            results = run_tasks(solve_one, problems, n_threads)
    finally:
        budget.cancelled.set()
    n_iter = int(min(ceil(max(spent for _, spent in results)), budget.max_iter))
    if not all(solution.converged for solution, _ in results):
        warnings.warn(
            f"The linear solver stopped short of tol={budget.tol} after {n_iter} iterations. "
            "Raise max_iter, scale the features or lower C.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return np.vstack([solution.weights for solution, _ in results]), n_iter


def soft_margin_dual(X: Any, signs: np.ndarray, upper: np.ndarray, tol: float, n_threads: int = 1) -> np.ndarray:
    """Nearly optimal alpha for the soft-margin dual, in linear time: 0 <= alpha <= upper and signs . alpha = 0.

    `X` is a float array or a CSR matrix with sorted indices, `signs` holds +1 and -1, and `upper` is positive.
    """
    with single_threaded_blas():
        loss = margin_loss(signs > 0, np.array(upper, float), squared=False)
        beta = solve_l2(prepare(X, True, n_threads), loss, Budget(tol * 1e-2, _MOST_DUAL_ITERATIONS)).beta
    alpha = np.minimum(np.abs(beta), upper)
    # The heavier side gives up the excess: from its free rows if they suffice, so that bounds stay exact.
    excess = float(signs @ alpha)
    is_heavier = signs * excess > 0
    is_free = is_heavier & (alpha < upper)
    givers = is_free if alpha[is_free].sum() > abs(excess) else is_heavier
    if excess:
        alpha[givers] *= max(0.0, 1 - abs(excess) / alpha[givers].sum())
    return alpha
