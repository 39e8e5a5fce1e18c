"""The solutions of a model's binary problems, laid end to end so that NumPy can work on them all at once."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from widemargin.svm.dual import Dual
from widemargin.svm.formulations import Solution
from widemargin.svm.products import Array
from widemargin.svm.solver import Halt


class Objectives(NamedTuple):
    """``excess`` is how far each variable's row is past its margin or tube, in units of f. The rest are by problem."""

    excess: Array
    squared_norms: Array
    primal: Array
    dual: Array


@dataclass
class Solutions:
    """Problem i has the variables from ``edges[i]`` to ``edges[i + 1]`` of ``dual`` and ``linear``."""

    dual: Dual
    linear: Array
    edges: Array
    intercepts: Array
    n_iter: Array
    gaps: Array
    halts: list[Halt | None]
    is_exact: Array

    @classmethod
    def unsolved(cls, dual: Dual, linear: Array, edges: Array) -> Solutions:
        count = len(edges) - 1
        intercepts, gaps = np.zeros((2, count))
        return cls(
            dual, linear, edges, intercepts, np.zeros(count, np.int64), gaps, [None] * count, np.ones(count, bool)
        )

    @classmethod
    def of_one(cls, solution: Solution) -> Solutions:
        edges, halts = np.array([0, len(solution.dual)]), [solution.halt]
        numbers = (np.array([each]) for each in (solution.intercept, solution.n_iter, solution.gap, solution.is_exact))
        intercepts, n_iter, gaps, is_exact = numbers
        return cls(solution.dual, solution.linear, edges, intercepts, n_iter, gaps, halts, is_exact)

    def __len__(self) -> int:
        return len(self.intercepts)

    def __getitem__(self, number: int) -> Solution:
        at, dual = slice(*self.edges[number : number + 2]), self.dual
        rows = dual.rows[at]
        part = Dual(rows, dual.beta[at], dual.gradient[at], dual.lower[at], dual.upper[at], dual.epsilon, len(rows))
        progress = int(self.n_iter[number]), self.gaps[number], self.halts[number], self.is_exact[number]
        return Solution(part, self.linear[at], self.intercepts[number], *progress)

    def __setitem__(self, number: int, solution: Solution) -> None:
        at = slice(*self.edges[number : number + 2])
        for name in ("beta", "gradient", "lower", "upper"):
            getattr(self.dual, name)[at] = getattr(solution.dual, name)
        self.intercepts[number], self.gaps[number] = solution.intercept, solution.gap
        self.halts[number], self.is_exact[number] = solution.halt, solution.is_exact
        self.n_iter[number] += solution.n_iter

    def sums(self, values: Array) -> Array:
        """Each problem's sum of a value for each variable."""
        return np.add.reduceat(values, self.edges[:-1], dtype=np.float64)

    def spread(self, values: Array) -> Array:
        """Each problem's value, repeated for each of its variables."""
        return values if len(values) == 1 else values.repeat(self.edges[1:] - self.edges[:-1])

    def values(self) -> Array:
        """Each variable's f."""
        return np.asarray(self.linear - self.dual.gradient + self.spread(self.intercepts))

    def multipliers(self, starts: Array) -> tuple[Array, Array]:
        """The Lagrange multiplier and the gap of each run of variables, as ``Dual.multipliers`` has for a group."""
        (up, down, _, _), free = self.dual.slopes(), self.dual.free()
        highest, lowest = np.maximum.reduceat(up, starts), np.minimum.reduceat(down, starts)
        n_free = np.add.reduceat(free, starts, dtype=np.intp)
        mean_free = np.add.reduceat(np.where(free, up, 0), starts) / np.maximum(n_free, 1)
        with np.errstate(invalid="ignore"):
            return np.where(n_free > 0, mean_free, (highest + lowest) / 2), highest - lowest

    def start_from(self, smaller: Solutions) -> None:
        """Take as a start the solutions of the same problems with bounds that are smaller by some factor.

        Variables at a bound mostly stay there as C grows, so where they are the majority, a solution is scaled up.
        """
        old, new = smaller.dual, self.dual
        growth = float(new.upper[0] - new.lower[0]) / float(old.upper[0] - old.lower[0])
        if not growth < np.inf:
            return
        supports = old.beta != 0
        bounded = supports & ~old.free()
        factors = self.spread(np.where(2 * self.sums(bounded) > self.sums(supports), growth, 1.0))
        at_new_bound = np.where(old.beta > 0, new.upper, new.lower)
        new.beta[:] = np.where(bounded & (factors != 1), at_new_bound, (factors * old.beta).clip(new.lower, new.upper))
        new.gradient[:] = self.linear - factors * (smaller.linear - old.gradient)
        self.is_exact[:] = smaller.is_exact

    def objectives(self) -> Objectives:
        """Evaluate the primal and the dual problem from the final gradient."""
        dual, linear = self.dual, self.linear
        beta, costs = dual.beta, np.maximum(dual.upper, -dual.lower)
        residual = dual.gradient - self.spread(self.intercepts)
        excess = np.where(dual.upper == 0, -residual, np.where(dual.lower == 0, residual, abs(residual) - dual.epsilon))
        squared_norms = self.sums(beta * (linear - dual.gradient))
        # A hard margin has no slack to pay for. A one-class machine's coefficients have a non-zero sum, times -rho.
        penalties = np.where(costs < np.inf, costs, 0) * np.maximum(excess, 0)
        primal = squared_norms / 2 + self.sums(penalties) + self.intercepts * self.sums(beta)
        value = self.sums(beta * linear - dual.epsilon * abs(beta)) - squared_norms / 2
        return Objectives(excess, squared_norms, primal, value)
