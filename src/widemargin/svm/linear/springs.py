"""The smooth loss that Newton's method minimises, and an exact line search on it.

Each row is a spring: its force is `cost * stiffness` times the distance to its interval, and gives way at
`cost * limit`. Stiffness 2 without a limit is the squared loss. With limit 1 it is Huber's smoothing of the plain
loss, and shifting each interval by the row's last force makes it the augmented Lagrangian. A row is *curved* while
its force varies with its score. Only curved rows enter the Hessian.
"""

from typing import NamedTuple

import numpy as np

from widemargin._runtime.jit import compiled, inlined
from widemargin.svm.linear.loss import REORDERED_SUMS, Loss, force

_MOST_TRIALS = 60
_FLAT_ENOUGH = 1e-2  # of the starting slope


class Springs(NamedTuple):
    lower: np.ndarray
    upper: np.ndarray
    cost: np.ndarray
    stiffness: float
    limit: float


class RowState(NamedTuple):
    """What Newton's method keeps for each row."""

    scores: np.ndarray
    beta: np.ndarray
    curved_cost: np.ndarray  # the cost of a curved row, else 0

    def take(self, picked: np.ndarray) -> RowState:
        return RowState(self.scores[picked], self.beta[picked], self.curved_cost[picked])


def springs_for(loss: Loss, beta: np.ndarray, stiffness: float) -> Springs:
    """The augmented Lagrangian about `beta`. Only a squared loss may be infinitely stiff, and is then itself."""
    if stiffness == np.inf:
        return Springs(loss.lower, loss.upper, loss.cost, 2.0, np.inf)
    shift = beta / (loss.cost * stiffness)
    in_series, limit = (1 / (1 / 2 + 1 / stiffness), np.inf) if loss.squared else (stiffness, 1.0)
    return Springs(loss.lower + shift, loss.upper + shift, loss.cost, in_series, limit)


@inlined
def _respond(springs: Springs, i: int, score: float) -> tuple[float, float]:
    """The force of row `i`, and its cost if it is curved."""
    below, above = springs.stiffness * (springs.lower[i] - score), springs.stiffness * (springs.upper[i] - score)
    pull = force(below, above, springs.limit)
    is_curved = ((below >= 0) | (above <= 0)) & (abs(pull) < springs.limit)
    return springs.cost[i] * pull, springs.cost[i] * is_curved


@compiled(fastmath=REORDERED_SUMS)
def advance(springs: Springs, state: RowState, step: float, changes: RowState) -> tuple[int, int]:
    """Add `step * changes.scores` to the scores, and record in `changes` how the rest of the state follows.

    Return the number of curved rows, and of rows that began or ceased to be curved.
    """
    n_curved = n_switched = 0
    for i in range(len(state.scores)):
        score = state.scores[i] + step * changes.scores[i]
        beta, curved_cost = _respond(springs, i, score)
        n_curved += curved_cost != 0
        n_switched += curved_cost != state.curved_cost[i]
        changes.beta[i], changes.curved_cost[i] = beta - state.beta[i], curved_cost - state.curved_cost[i]
        state.scores[i], state.beta[i], state.curved_cost[i] = score, beta, curved_cost
    return n_curved, n_switched


@compiled
def take_step(
    springs: Springs,
    state: RowState,
    changes: RowState,
    weights: np.ndarray,
    direction: np.ndarray,
    slope: float,
    penalty_curvature: float,
) -> tuple[float, float, int, int]:
    """Move the weights and the state to the minimum along a direction. Return the step, the slope, and the counts."""
    step, slope = _line_search(springs, state, changes.scores, slope, penalty_curvature)
    for j in range(len(weights)):
        weights[j] += step * direction[j]
    n_curved, n_switched = advance(springs, state, step, changes)
    return step, slope, n_curved, n_switched


@compiled(fastmath=REORDERED_SUMS)
def _line_search(
    springs: Springs, state: RowState, moves: np.ndarray, slope: float, penalty_curvature: float
) -> tuple[float, float]:
    """Minimise along a direction that changes the scores by `moves`; return the step and the slope there.

    The slope is piecewise linear and rising, so Newton's method within a bracket finds its zero in a few passes.
    """
    low, high, step, slope_here = 0.0, np.inf, 1.0, slope
    for _ in range(_MOST_TRIALS):
        work = curvature = 0.0
        for i in range(len(moves)):
            beta, curved_cost = _respond(springs, i, state.scores[i] + step * moves[i])
            work += (beta - state.beta[i]) * moves[i]
            curvature += curved_cost * moves[i] * moves[i]
        slope_here = slope + step * penalty_curvature - work
        if abs(slope_here) <= -_FLAT_ENOUGH * slope:
            return step, slope_here
        if slope_here < 0:
            low = step
        else:
            high = step
        step -= slope_here / (penalty_curvature + springs.stiffness * curvature)
        if not low < step < high:
            step = 4 * low if high == np.inf else high / 8 if low == 0 else (low + high) / 2
    return low, slope
