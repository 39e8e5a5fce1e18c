"""Two ways to a Newton direction: factor the Hessian R + stiffness * X' diag(curved_cost) X, or multiply by it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from widemargin._runtime.jit import compiled, inlined
from widemargin.svm.linear.budget import OVERFLOW, Budget
from widemargin.svm.linear.design import Design
from widemargin.svm.linear.springs import RowState, Springs

_UPDATES_PER_REBUILD = 10  # for each curved row: rows that have left the Gram matrix leave their rounding behind
_FIRST_JITTER = 1e-14
_MOST_GRADIENT_STEPS = 300
_PASSES_PER_ITERATION = 10
_RESIDUAL_SHARE = 0.1
_DIAGONAL_SHARE = 0.01  # Hsia, Chiang and Lin: the pure diagonal can be worse than no preconditioner


def upper_factor(matrix: np.ndarray) -> np.ndarray:
    """The Cholesky factor U from the lower triangle, with the diagonal raised as far as rounding makes necessary."""
    factor, failed = dpotrf(matrix.T)
    jitter = _FIRST_JITTER
    while failed or not factor[-1, -1] < np.inf:
        if not np.isfinite(matrix).all() or jitter == np.inf:
            raise ValueError(OVERFLOW)
        factor, failed = dpotrf(matrix.T + np.diag(jitter * (np.abs(matrix.diagonal()) + 1e-100)))
        jitter *= 100
    return factor


@inlined
def _bias_curvature(curved_total: float, stiffness: float, any_cost: float) -> float:
    """With no curved row the objective is linear in the bias. Any curvature will do: the line search sets the step."""
    return stiffness * (curved_total if curved_total > 0 else any_cost)


@compiled
def _fill_hessian(gram: np.ndarray, stiffness: float, ridge: float, any_cost: float, hessian: np.ndarray) -> None:
    for i in range(len(gram)):
        for j in range(len(gram)):
            hessian[i, j] = stiffness * gram[i, j]
        hessian[i, i] += ridge
    hessian[-1, -1] = _bias_curvature(gram[-1, -1], stiffness, any_cost)


class FactoredHessian:
    """Keeps the Gram matrix of the curved rows, and updates it from the few that switch at each step."""

    is_exact = True

    def __init__(self, width: int) -> None:
        self.gram = np.zeros((width + 1, width + 1))
        self.n_updates = 0

    def follow(
        self, design: Design, state: RowState, changes: RowState, pull: np.ndarray, n_curved: int, n_switched: int
    ) -> None:
        """Bring the Hessian and `pull`, which is X' beta, up to date with `changes`."""
        self.n_updates += n_switched
        if afresh := n_curved <= n_switched or self.n_updates > _UPDATES_PER_REBUILD * n_curved:
            self.gram.fill(0.0)
            self.n_updates = 0
        design.accumulate(changes.beta, pull, (state if afresh else changes).curved_cost, self.gram)

    def solve(self, design: Any, springs: Springs, state: RowState, right: np.ndarray, budget: Budget) -> np.ndarray:
        hessian = np.empty_like(self.gram)
        _fill_hessian(self.gram, springs.stiffness, float(design.penalty is None), springs.cost[0], hessian)
        if design.penalty is not None:
            hessian += design.penalty
        return dpotrs(upper_factor(hessian), right)[0]


class ImplicitHessian:
    """Preconditioned conjugate gradients, for more features than can be factored. It needs a `Matrix`."""

    is_exact = False

    def follow(self, design: Any, state: RowState, changes: RowState, pull: np.ndarray, *_: int) -> None:
        pull += design.combine(changes.beta)

    def solve(self, design: Any, springs: Springs, state: RowState, right: np.ndarray, budget: Budget) -> np.ndarray:
        picked = np.flatnonzero(state.curved_cost)
        curved, scales = design.take(picked), springs.stiffness * state.curved_cost[picked]
        diagonal = curved.gram_diagonal(scales)
        ridge = np.ones_like(diagonal)
        ridge[-1] = 0.0 if diagonal[-1] else _bias_curvature(0.0, springs.stiffness, springs.cost[0])

        def times(direction: np.ndarray) -> np.ndarray:
            budget.spent += curved.n_rows / design.n_rows / _PASSES_PER_ITERATION
            return curved.gram_product(scales, direction) + ridge * direction

        return conjugate_gradients(times, right, ridge + _DIAGONAL_SHARE * diagonal, _MOST_GRADIENT_STEPS, budget)


def conjugate_gradients(
    times: Callable[[np.ndarray], np.ndarray], right: np.ndarray, diagonal: np.ndarray, most_steps: int, budget: Budget
) -> np.ndarray:
    """Roughly solve ``times(solution) = right``, preconditioned by a `diagonal`."""
    solution, residual, preconditioner = np.zeros_like(right), right.copy(), 1 / diagonal
    direction = preconditioner * residual
    size = first_size = residual @ direction
    for _ in range(most_steps):
        if size <= _RESIDUAL_SHARE**2 * first_size or budget.cancelled.is_set():
            break
        product = times(direction)
        step = size / (direction @ product)
        solution += step * direction
        residual -= step * product
        scaled = preconditioner * residual
        size, last_size = residual @ scaled, size
        direction = scaled + size / last_size * direction
    return solution
