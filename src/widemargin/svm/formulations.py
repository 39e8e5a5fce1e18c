"""The five kernel formulations, each as a case of the dual problem, in LIBSVM's scaling (Chang and Lin, 2011).

The two C formulations are stated and then solved apart, so that they can start from an earlier solution.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from widemargin.svm.dual import Dual
from widemargin.svm.kernel import SIGMOID
from widemargin.svm.linear.solve import soft_margin_dual
from widemargin.svm.products import Array
from widemargin.svm.solver import Halt, Solver, Task

# A nu margin thinner than this, which stands for a C in the millions, is sought only while that is cheap.
_THINNEST_MARGIN = 4e-7
_STEPS_FOR_THINNER = 300  # for each row
_LARGE_TOTAL_COST = 1e5  # C times the rows, for a kernel under which they have unit variance
_NEGLIGIBLE = 1e-9  # of the spread of f, whatever `tol` may ask


@dataclass
class Solution:
    """The function f(x) = sum of beta * K(row, x) + ``intercept``, with the one-group problem that it is optimal for.

    A nu formulation is restated as the C formulation with the same solution. ``gap`` is what ``tol`` bounds.
    """

    dual: Dual
    linear: Array
    intercept: float = 0.0
    n_iter: int = 0
    gap: float = 0.0
    halt: Halt | None = None
    is_exact: bool = True  # whether the whole gradient comes from float64 kernel values


class NotSeparableError(ValueError):
    """No function of this kernel meets every constraint of a hard margin."""


def _dual(rows: Array, linear: Array, lower: Array, upper: Array, epsilon: float = 0.0) -> Dual:
    return Dual(rows, np.zeros(len(rows)), linear.copy(), lower, upper, epsilon, len(rows))


def _certified(solver: Solver, solution: Solution, scale: float = 1.0) -> Solution:
    """A gap under ``tol`` shows nothing if rounding moves f by more. ``scale`` is f over the solver's own values."""
    # The estimate ignores that a sigmoid saturates, and float32 is only used far from such sizes.
    if solution.halt or solver.gram.kernel.kind == SIGMOID or solver.gram is not solver.exact_gram:
        return solution
    noise = scale * solver.resolution()
    if noise > solver.task.tol and noise > _NEGLIGIBLE * np.ptp(solution.linear - solution.dual.gradient):
        return replace(solution, gap=noise, halt=Halt.ROUNDING)
    return solution


def _finish(solver: Solver, gap: float) -> Solution:
    intercept, is_exact = solver.dual.multipliers()[0], solver.gram is solver.exact_gram
    return _certified(
        solver, Solution(solver.dual, solver.linear, intercept, solver.n_iter, gap, solver.halt, is_exact)
    )


def solve_boxed(task: Task, start: Solution) -> Solution:
    """Solve a C formulation, in place, from a feasible start."""
    dual, linear = start.dual, start.linear
    if np.isinf(dual.upper - dual.lower).any():
        return _solve_hard(task, dual, linear)
    solver = Solver(task, dual, linear)
    if _suits_linear_solver(task, dual):
        costs = dual.upper - dual.lower
        dual.beta[:] = linear * soft_margin_dual(
            task.gram.X[dual.rows], linear, costs, task.tol, task.resources.n_threads
        )
        solver.recompute_gradient()
    elif solver.gram is task.gram and not start.is_exact:
        solver.recompute_gradient()
    return _finish(solver, solver.solve(task.tol))


def _suits_linear_solver(task: Task, dual: Dual) -> bool:
    """Whether to start from the answer of the linear-time classifier, which then only needs polishing."""
    gram = task.gram
    if not gram.has_linear_sums or task.max_iter >= 0:
        return False
    return len(dual) >= max(2000, 3 * gram.cost) and 0 in (dual.lower[0], dual.upper[0])


def _has_conflicting_twins(X: Any, dual: Dual, linear: Array) -> bool:
    """Whether equal rows have targets that no function can both meet. The solver might find them only at its end."""
    if sparse.issparse(X):
        keys = sparse.csr_array((X.data * np.sin(X.indices + 1.0), X.indices, X.indptr), X.shape).sum(axis=1)
    else:
        keys = np.einsum("ij,j->i", X, np.sin(np.arange(X.shape[1]) + 1.0))
    order = np.argsort(keys[dual.rows])
    rows = dual.rows[order]
    suspects = np.flatnonzero((np.diff(keys[rows]) == 0) & (np.abs(np.diff(linear[order])) > 2 * dual.epsilon))
    return any((X[[rows[at]]] != X[[rows[at + 1]]]).sum() == 0 for at in suspects[:100])


def _solve_hard(task: Task, dual: Dual, linear: Array) -> Solution:
    """With no bounds, conflicting constraints drive the coefficients up until rounding swamps any margin."""
    if _has_conflicting_twins(task.gram.X, dual, linear):
        raise NotSeparableError
    largest = 1e15 * float(np.abs(linear).max() or 1.0) / float(task.gram.magnitudes[dual.rows].max() ** 2 or 1.0)
    boxed = replace(dual, lower=np.maximum(dual.lower, -4 * largest), upper=np.minimum(dual.upper, 4 * largest))
    solver = Solver(task, boxed, linear)
    solver.gram, solver.unbounded_above = task.gram, largest
    gap = solver.solve(task.tol)
    if solver.halt is None:  # No row may be inside a hard margin, so go on for as long as that is cheap.
        solver.max_iter = min(solver.max_iter, 3 * solver.n_iter + 10_000)
        gap = solver.solve(task.tol * 1e-6)
        solver.halt = None if gap < task.tol else solver.halt
    if np.abs(dual.beta).max() > largest or (solver.halt is Halt.ROUNDING and gap > 10 * task.tol):
        raise NotSeparableError
    return replace(_finish(solver, gap), dual=dual)


def margin_dual(rows: Array, signs: Array, costs: Array) -> Dual:
    """The dual of: minimise |w|^2 / 2 + sum of cost * max(0, 1 - sign * f). Its linear term is ``signs``."""
    bounds = signs * costs
    return _dual(rows, signs, np.minimum(bounds, 0), np.maximum(bounds, 0))


def tube_dual(rows: Array, y: Array, costs: Array, epsilon: float) -> Dual:
    """The dual of: minimise |w|^2 / 2 + sum of cost * max(0, |y - f| - epsilon). Its linear term is ``y``.

    One variable serves both sides of the tube, where LIBSVM has two.
    """
    return _dual(rows, y, -costs, costs, epsilon)


def _spread(total: float, capacities: Array) -> Array:
    """Amounts that add up to ``total``, filling scattered variables to their capacities."""
    if total >= capacities.sum() * (1 - 1e-12):
        return capacities
    order = np.argsort(np.arange(len(capacities)) * 0.6180339887 % 1)
    amounts = np.empty(len(capacities))
    before = np.cumsum(capacities[order]) - capacities[order]
    amounts[order] = np.clip(total - before, 0, capacities[order])
    return amounts


def as_soft_margin(dual: Dual, signs: Array, scale: float | Array) -> Dual:
    """A solved nu classification as the soft-margin problem with the same solution. ``scale`` is 1 / margin."""
    beta, gradient, lower, upper = (scale * array for array in (dual.beta, dual.gradient, dual.lower, dual.upper))
    return Dual(dual.rows, beta, signs + gradient, lower, upper, 0.0, len(dual))


def _thinly_regularised(task: Task, rows: Array, signs: Array, weights: Array) -> Solution:
    """The soft margin at a large C, whose nu is near the least that has a margin. Below that nu, w is only noise."""
    sample = np.arange(0, len(rows), 1 + len(rows) // 1000)
    shares, picked = weights[sample] / weights[sample].sum(), rows[sample]
    variance = shares @ (task.gram.diagonal[picked] - task.gram.weighted_sums(picked, picked, shares, task.resources))
    is_measurable = abs(variance) > 1e-12 * float(task.gram.magnitudes[picked].max()) ** 2
    costs = weights * (_LARGE_TOTAL_COST / weights.sum() / (abs(variance) if is_measurable else 1.0))
    return solve_boxed(task, Solution(margin_dual(rows, signs, costs), signs))


def nu_classification(task: Task, rows: Array, signs: Array, weights: Array, nu: float) -> Solution:
    """Each class holds half of a total nu * sum of weights. Positive rows come first."""
    split = int(np.count_nonzero(signs > 0))
    # Class weights, or a calibration fold, may leave a class too light for a nu that the rows themselves allow.
    wanted, totals = nu * float(weights.sum()) / 2, [float(weights[:split].sum()), float(weights[split:].sum())]
    share = min(wanted, *totals)
    zeros = np.zeros(len(rows))
    dual = margin_dual(rows, signs, weights)
    dual.split = split
    dual.beta[:] = signs * np.concatenate([_spread(share, weights[group]) for group in dual.groups])
    solver = Solver(task, dual, zeros)
    solver.recompute_gradient()
    # The function is divided by the margin at the end, and the gap with it.
    tol = task.tol * min(1.0, share)
    while True:
        gap = solver.solve(tol)
        positive, negative = dual.multipliers()
        margin = (negative - positive) / 2
        is_hopeless = margin <= 4 * gap < _THINNEST_MARGIN and solver.n_iter > _STEPS_FOR_THINNER * len(rows)
        if solver.halt or is_hopeless or gap < task.tol * margin:
            break
        tol = min(tol / 2, max(0.9 * task.tol * margin, tol / 100))
        if tol < solver.resolution():
            solver.halt = Halt.ROUNDING
            break
    if gap < task.tol * margin:
        solver.halt = None
    resolution = solver.resolution()
    if margin <= max(4 * gap, 10 * resolution) and solver.halt is not Halt.ITERATIONS:
        solution = _thinly_regularised(task, rows, signs, weights)
        return replace(solution, n_iter=solver.n_iter + solution.n_iter, halt=Halt.NO_MARGIN)
    if share < wanted:
        # All of the light class is then in the margin, whose far edge is free to recede. It does so by the shortfall.
        margin *= wanted / share
        positive, negative = (
            (negative - 2 * margin, negative) if totals[0] < totals[1] else (positive, positive + 2 * margin)
        )
    scale = 1 / max(margin, gap, resolution, 1e-300)
    restated = as_soft_margin(dual, signs, scale)
    solution = Solution(restated, signs, scale * (positive + negative) / 2, solver.n_iter, scale * gap, solver.halt)
    return _certified(solver, solution, scale)


def nu_regression(task: Task, rows: Array, y: Array, costs: Array, nu: float) -> Solution:
    """Each side of the tube holds half of a total nu * sum of costs, and the tube's width follows."""
    n, zeros = len(rows), np.zeros(len(rows))
    linear = np.tile(y, 2)
    dual = _dual(np.tile(rows, 2), linear, np.concatenate([zeros, -costs]), np.concatenate([costs, zeros]))
    dual.split = n
    amounts = _spread(nu * float(costs.sum()) / 2, costs)
    dual.beta[:] = np.concatenate([amounts, -amounts])  # The two sides cancel, so g is still p.
    solver = Solver(task, dual, linear)
    gap = solver.solve(task.tol)
    above, below = dual.multipliers()
    beta = dual.beta[:n] + dual.beta[n:]
    restated = Dual(rows, beta, dual.gradient[:n], -costs, costs, max(0.0, (above - below) / 2), n)
    return _certified(solver, Solution(restated, y, (above + below) / 2, solver.n_iter, gap, solver.halt))


def one_class(task: Task, rows: Array, weights: Array, nu: float) -> Solution:
    """Separate the rows from the origin, with coefficients that total nu * sum of weights (Schölkopf and others)."""
    zeros, total = np.zeros(len(rows)), nu * float(weights.sum())
    dual = _dual(rows, zeros, zeros, weights)
    dual.beta[:] = _spread(total, weights)
    solver = Solver(task, dual, zeros)
    solver.recompute_gradient()
    # Decision values are proportional to the total, so a fixed tolerance would accept anything when that is small.
    tol = task.tol * min(1.0, total)
    solution = _finish(solver, solver.solve(tol))
    # Rows on the boundary count as inside, so rounding cannot flag them and nu truly bounds the share flagged.
    spare = max(0.0, tol - solution.gap) / (200 if solver.gram is task.gram else 2)
    solution.intercept = max(solution.intercept, dual.slopes().bands[0].highest + min(spare, tol / 2))
    return solution
