"""The five kernel formulations, each as a case of the dual problem, in LIBSVM's scaling (Chang and Lin, 2011).

Each takes the data rows that it concerns and their weights, and gives back a ``Solution``.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from widemargin.svm.dual import Dual
from widemargin.svm.gram import Gram
from widemargin.svm.products import Array
from widemargin.svm.resources import Resources
from widemargin.svm.solver import Halt, Solver


@dataclass(frozen=True)
class Task:
    """How to solve: the kernel, the means and the stopping rules. ``report`` is told each round's gap."""

    gram: Gram
    resources: Resources
    tol: float
    shrinking: bool = True
    max_iter: int = -1
    report: Callable[[float], None] | None = None

    def solver(self, dual: Dual, linear: Array) -> Solver:
        options = {"shrinking": self.shrinking, "max_iter": self.max_iter, "report": self.report}
        return Solver(self.gram, dual, linear, self.resources, **options)  # type: ignore[arg-type]


@dataclass
class Solution:
    """The function f(x) = sum of beta * K(row, x) + ``intercept``, with the one-group problem that it is optimal for.

    A nu formulation is restated as the C formulation with the same solution. ``gap`` is what ``tol`` bounds.
    """

    dual: Dual
    linear: Array
    intercept: float
    n_iter: int
    gap: float
    halt: Halt | None


class NotSeparableError(ValueError):
    """No function of this kernel meets every constraint of a hard margin."""


def _dual(rows: Array, linear: Array, lower: Array, upper: Array, epsilon: float = 0.0) -> Dual:
    return Dual(rows, np.zeros(len(rows)), linear.copy(), lower, upper, epsilon, len(rows))


def _finish(solver: Solver, gap: float) -> Solution:
    return Solution(solver.dual, solver.linear, solver.dual.multipliers()[0], solver.n_iter, gap, solver.halt)


def _solve_boxed(task: Task, dual: Dual, linear: Array, start: Solution | None) -> Solution:
    """Solve a C formulation, whose bounds may be infinite. ``start`` is the solution for a smaller C."""
    solver = task.solver(dual, linear)
    hard = np.isinf(dual.upper - dual.lower)
    if hard.any():
        # Coefficients grow without limit if the constraints conflict. At this size rounding swamps the margin.
        solver.unbounded_above = 1e15 * float(np.abs(linear).max() or 1.0) / float(solver.magnitudes.max() ** 2 or 1.0)
        bounds = np.maximum(dual.lower, -4 * solver.unbounded_above), np.minimum(dual.upper, 4 * solver.unbounded_above)
        solver.dual = Dual(dual.rows, dual.beta, dual.gradient, *bounds, dual.epsilon, dual.split)
        solver.gram = task.gram
    elif start is not None:
        dual.beta[:], dual.gradient[:] = start.dual.beta, start.dual.gradient
    gap = solver.solve(task.tol)
    if hard.any():
        if solver.halt is Halt.UNBOUNDED or np.abs(dual.beta).max() > solver.unbounded_above:
            raise NotSeparableError
        if solver.halt is None:
            gap, solver.halt = solver.solve(task.tol * 1e-6), None
    solution = _finish(solver, gap)
    solution.dual = dual
    return solution


def c_classification(task: Task, rows: Array, signs: Array, costs: Array, start: Solution | None = None) -> Solution:
    """Minimise |w|^2 / 2 + sum of cost * max(0, 1 - sign * f)."""
    bounds = signs * costs
    return _solve_boxed(task, _dual(rows, signs, np.minimum(bounds, 0), np.maximum(bounds, 0)), signs, start)


def epsilon_regression(
    task: Task, rows: Array, y: Array, costs: Array, epsilon: float, start: Solution | None = None
) -> Solution:
    """Minimise |w|^2 / 2 + sum of cost * max(0, |y - f| - epsilon). One variable serves both sides of the tube."""
    level = float(np.median(y))  # The intercept absorbs it, and a large one would cost precision.
    solution = _solve_boxed(task, _dual(rows, y - level, -costs, costs, epsilon), y - level, start)
    solution.intercept += level
    solution.linear = solution.linear + level
    solution.dual.gradient += level
    return solution


def _spread(total: float, capacities: Array) -> Array:
    """Amounts that add up to ``total``, filling scattered variables to their capacities."""
    order = np.argsort(np.arange(len(capacities)) * 0.6180339887 % 1)
    amounts = np.empty(len(capacities))
    before = np.cumsum(capacities[order]) - capacities[order]
    amounts[order] = np.clip(total - before, 0, capacities[order])
    return amounts


def nu_classification(task: Task, rows: Array, signs: Array, weights: Array, nu: float) -> Solution:
    """Each class holds half of a total nu * sum of weights. Positive rows come first."""
    split = int(np.count_nonzero(signs > 0))
    # Class weights, or a calibration fold, may leave a class too light for a nu that the rows themselves allow.
    share = float(min(nu * weights.sum() / 2, weights[:split].sum(), weights[split:].sum()))
    zeros = np.zeros(len(rows))
    dual = _dual(rows, zeros, np.minimum(signs * weights, 0), np.maximum(signs * weights, 0))
    dual.split = split
    dual.beta[:] = signs * np.concatenate([_spread(share, weights[group]) for group in dual.groups])
    solver = task.solver(dual, zeros)
    solver.recompute_gradient()
    # The function is divided by the margin at the end, and the gap with it.
    tol = task.tol * min(1.0, share)
    while True:
        gap = solver.solve(tol)
        positive, negative = dual.multipliers()
        margin = (negative - positive) / 2
        if solver.halt or gap < task.tol * margin:
            break
        tol = min(tol / 2, max(0.9 * task.tol * margin, tol / 100))
        if tol < solver.resolution():
            solver.halt = Halt.ROUNDING
            break
    if margin <= solver.resolution() and solver.halt is not Halt.ITERATIONS:
        solver.halt = Halt.NO_MARGIN
    scale = 1 / max(margin, gap, solver.resolution(), 1e-300)
    beta, gradient, lower, upper = (scale * array for array in (dual.beta, dual.gradient, dual.lower, dual.upper))
    restated = Dual(rows, beta, signs + gradient, lower, upper, 0.0, len(rows))
    return Solution(restated, signs, scale * (positive + negative) / 2, solver.n_iter, scale * gap, solver.halt)


def nu_regression(task: Task, rows: Array, y: Array, costs: Array, nu: float) -> Solution:
    """Each side of the tube holds half of a total nu * sum of costs, and the tube's width follows."""
    n, zeros, level = len(rows), np.zeros(len(rows)), float(np.median(y))
    linear = np.tile(y - level, 2)
    dual = _dual(np.tile(rows, 2), linear, np.r_[zeros, -costs], np.r_[costs, zeros])
    dual.split = n
    amounts = _spread(nu * float(costs.sum()) / 2, costs)
    dual.beta[:] = np.r_[amounts, -amounts]  # The two sides cancel, so g is still p.
    solver = task.solver(dual, linear)
    gap = solver.solve(task.tol)
    above, below = dual.multipliers()
    beta = dual.beta[:n] + dual.beta[n:]
    restated = Dual(rows, beta, dual.gradient[:n] + level, -costs, costs, max(0.0, (above - below) / 2), n)
    return Solution(restated, y, level + (above + below) / 2, solver.n_iter, gap, solver.halt)


def one_class(task: Task, rows: Array, weights: Array, nu: float) -> Solution:
    """Separate the rows from the origin, with coefficients that total nu * sum of weights (Schölkopf and others)."""
    zeros, total = np.zeros(len(rows)), nu * float(weights.sum())
    dual = _dual(rows, zeros, zeros, weights)
    dual.beta[:] = _spread(total, weights)
    solver = task.solver(dual, zeros)
    solver.recompute_gradient()
    # Decision values are proportional to the total, so a fixed tolerance would accept anything when that is small.
    tol = task.tol * min(1.0, total)
    solution = _finish(solver, solver.solve(tol))
    # Rows on the boundary count as inside, so rounding cannot flag them and nu truly bounds the share flagged.
    spare = max(0.0, tol - solution.gap) / (200 if solver.gram is task.gram else 2)
    solution.intercept = max(solution.intercept, dual.slopes().bands[0].highest + min(spare, tol / 2))
    return solution
