"""Every loss of a linear SVM, as the distance from a row's score z to an interval, or that distance squared.

    classification    [1, inf) for a positive row, (-inf, -1] for a negative one
    regression        [y - epsilon, y + epsilon]

A row's dual coefficient beta is the force with which it pulls its score into the interval: positive from below,
negative from above, and at most its cost unless the loss is squared. At the optimum w = X' beta and sum(beta) = 0.
"""

from typing import NamedTuple

import numpy as np

from widemargin._runtime.jit import compiled, inlined

REORDERED_SUMS = {"reassoc", "contract", "nsz"}  # lets sums vectorise; infinite bounds keep their meaning


class Loss(NamedTuple):
    """The sum over rows of `cost * distance(z, [lower, upper]) ** (2 if squared else 1)`. Costs are positive."""

    lower: np.ndarray
    upper: np.ndarray
    cost: np.ndarray
    squared: bool
    unit: float  # a typical distance: 1 for margins, the spread of the targets for regression

    def take(self, picked: np.ndarray) -> Loss:
        return Loss(self.lower[picked], self.upper[picked], self.cost[picked], self.squared, self.unit)


def margin_loss(is_positive: np.ndarray, cost: np.ndarray, squared: bool) -> Loss:
    """The hinge loss, or its square."""
    side = is_positive.view(np.uint8)
    return Loss(np.array([-np.inf, 1.0]).take(side), np.array([-1.0, np.inf]).take(side), cost, squared, 1.0)


def tube_loss(targets: np.ndarray, epsilon: float, cost: np.ndarray, squared: bool) -> Loss:
    """The epsilon-insensitive loss, or its square."""
    unit = float(np.abs(targets).mean()) or 1.0
    return Loss(targets - epsilon, targets + epsilon, cost, squared, unit)


@inlined
def clip(value: float, low: float, high: float) -> float:
    value = value if value > low else low
    return value if value < high else high


@inlined
def force(below: float, above: float, most: float) -> float:
    """The pull of a spring that gives way at `most`, where `below` is lower - z and `above` is upper - z."""
    return clip(below, 0.0, most) + clip(above, -most, 0.0)


@inlined
def row_gap(loss: Loss, i: int, score: float, beta: float) -> tuple[float, float]:
    """The loss of row `i`, and its share of the duality gap, which is 0 only if `beta` is the force at `score`."""
    below, above, cost = loss.lower[i] - score, loss.upper[i] - score, loss.cost[i]
    distance = abs(force(below, above, np.inf))
    work = beta * (below if beta > 0 else above if beta < 0 else 0.0)
    if loss.squared:
        return cost * distance * distance, cost * distance * distance - work + beta * beta / (4 * cost)
    return cost * distance, cost * distance - work


@compiled(fastmath=REORDERED_SUMS)
def measure(loss: Loss, scores: np.ndarray, beta: np.ndarray) -> tuple[float, float]:
    """The total loss, and the duality gap if w = X' beta and sum(beta) = 0."""
    total_loss = total_gap = 0.0
    for i in range(len(scores)):
        value, gap = row_gap(loss, i, scores[i], beta[i])
        total_loss += value
        total_gap += gap
    return total_loss, total_gap


@inlined
def slack(loss: Loss, i: int, score: float, beta: float) -> float:
    """How far `score` may move before `beta` stops being its force; not positive if `beta` is off its bounds."""
    below, above = loss.lower[i] - score, loss.upper[i] - score
    most = loss.cost[i] * (np.inf if loss.squared else 1.0)
    inside = -below if -below < above else above
    outside = below if beta > 0 else -above
    outside = outside if abs(beta) == most else -np.inf
    return inside if beta == 0 else outside


@compiled
def rows_in_play(loss: Loss, scores: np.ndarray, beta: np.ndarray, reach: float, out: np.ndarray) -> int:
    """List in `out` the rows whose force could change if their score moved by `reach`, and count them."""
    for i in range(len(scores)):  # apart from the listing, so that it vectorises
        out[i] = slack(loss, i, scores[i], beta[i]) < reach
    count = 0
    for i in range(len(scores)):
        is_in_play = out[i]
        out[np.uint64(count)] = i
        count += is_in_play
    return count
