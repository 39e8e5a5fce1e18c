"""What is kept of a solved binary problem: its function, and the quantities that the theory speaks of."""

from typing import NamedTuple

import numpy as np

from widemargin.svm.formulations import Solution
from widemargin.svm.products import Array
from widemargin.svm.solver import Halt


class Outcome(NamedTuple):
    """``excess`` is how far each row is past its margin or tube, in units of f; slack is its positive part."""

    rows: Array
    beta: Array
    excess: Array
    intercept: float
    epsilon: float
    squared_norm: float
    primal: float
    dual: float
    n_iter: int
    gap: float
    halt: Halt | None


def summarise(solution: Solution) -> Outcome:
    """Evaluate both objectives from the final gradient."""
    dual, linear, intercept = solution.dual, solution.linear, solution.intercept
    beta, costs = dual.beta, np.maximum(dual.upper, -dual.lower)
    residual = dual.gradient - intercept
    excess = np.where(dual.lower == 0, residual, np.where(dual.upper == 0, -residual, np.abs(residual) - dual.epsilon))
    squared_norm = float((beta * (linear - dual.gradient)).sum())
    # A hard margin has no slack to pay for. A one-class machine's coefficients have a non-zero sum, times -rho.
    paying = (excess > 0) & (costs < np.inf)
    primal = squared_norm / 2 + float((costs[paying] * excess[paying]).sum() + intercept * beta.sum())
    value = float((beta * linear - dual.epsilon * np.abs(beta)).sum()) - squared_norm / 2
    progress = solution.n_iter, solution.gap, solution.halt
    return Outcome(dual.rows, beta, excess, intercept, dual.epsilon, squared_norm, primal, value, *progress)
