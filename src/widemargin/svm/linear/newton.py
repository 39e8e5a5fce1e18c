"""Newton's method for  min ½ w'Rw + loss(X w + b),  whose steps do not depend on the scale of the features.

A squared loss is piecewise quadratic, so the method ends at the exact minimum (Keerthi and DeCoste's finite Newton
method). A plain loss is reached through a short series of such problems with ever stiffer springs: the augmented
Lagrangian, or proximal point method on the dual. Each round moves only the rows near a kink of their loss, while the
forces of the others stay in X' beta, and is followed by a check of the duality gap on all rows.
"""

from math import isfinite

import numpy as np

from widemargin.svm.linear.budget import OVERFLOW, SMALLEST_GAP, Budget, Solution
from widemargin.svm.linear.design import Design, penalise
from widemargin.svm.linear.hessian import FactoredHessian, ImplicitHessian
from widemargin.svm.linear.loss import Loss, measure, rows_in_play
from widemargin.svm.linear.springs import RowState, Springs, advance, springs_for, take_step

_FIRST_STIFFNESS = 0.5  # times 1 / unit, as are the next two; every row starts curved, as in least squares
_WARM_STIFFNESS = 4.0
_MOST_STIFFNESS = 1e9
_STIFFENING = 4.0
_SETTLED_STIFFENING = 100.0
_MOST_FIRST_PULL = 1e4  # stiffness * cost * |x|². Far above, a cold start finds its support vectors one per step.
_ROUND_ACCURACY = 3e-3  # a round ends when a step promises less than this share of the last gap
_PROMISE_MARGIN = 10.0  # a step can promise less than is left, when rows are about to go slack
_FIRST_REACH = 1.0  # units: rows this near a kink are in play. Later it is the typical move of the last round.
_NARROWING = 3.0  # the most that the reach shrinks in a round
_SCORE_ERROR = 1e-15
_FEWEST_IN_PLAY = 500
_PILOT_SHARE = 6
_PILOT_ROWS_PER_FEATURE = 4
_LEAST_PILOT_ROWS = 1000
_PILOT_TOL = 100.0
_PILOT_STEPS = 30


def softest_start(cost: np.ndarray, row_norm: float) -> float:
    """The most stiffness to start from without a good guess, for rows whose squared length is about `row_norm`."""
    pull = float(cost.sum()) / len(cost) * row_norm
    if not isfinite(pull):
        raise ValueError(OVERFLOW)
    return _MOST_FIRST_PULL / (pull + 1e-100)


def solve_by_newton(
    design: Design,
    loss: Loss,
    budget: Budget,
    factored: bool = True,
    row_norm: float = 1.0,
    start: Solution | None = None,
) -> Solution:
    """Minimise, from `start` if that helps. Only a `Matrix` can do without the `factored` Hessian."""
    softest = softest_start(loss.cost, row_norm)
    if start is None or softest < 1:
        weights, beta = _pilot_weights(design, loss, budget, factored, row_norm), np.zeros(design.n_rows)
    else:
        weights, beta = start.weights.copy(), start.beta.copy()
    state = RowState(design.multiply(weights), beta, np.zeros(design.n_rows))
    newton = _Newton(weights, FactoredHessian(design.width) if factored else ImplicitHessian(), budget)
    if beta.any():
        newton.hessian.follow(design, state, state, newton.pull, 0, 0)
    unit = 1.0 if loss.squared else loss.unit  # of a distance, over a force
    if weights.any():
        stiffness, reach = _WARM_STIFFNESS / unit, _FIRST_REACH * loss.unit
    else:
        stiffness, reach = min(_FIRST_STIFFNESS / unit, softest), np.inf
    (objective, gap), converged, is_confirming = newton.measure(design, loss, state), False, False

    while not budget.is_spent:
        if loss.squared and stiffness >= _FIRST_STIFFNESS:
            stiffness, gap = np.inf, budget.relative_gap * objective
        # Conjugate gradients pay for every digit, so their last round asks for no more than the stopping test does.
        share = 0.5 / _PROMISE_MARGIN if stiffness == np.inf and not factored else _ROUND_ACCURACY
        accuracy = SMALLEST_GAP * objective if is_confirming else share * gap
        scores_before, spent_before = state.scores.copy(), budget.spent
        state, promised = newton.run_round(design, loss, state, stiffness, reach, accuracy)
        last_gap, (objective, gap) = gap, newton.measure(design, loss, state)
        target = budget.relative_gap * objective + _rounding(loss, state)
        converged = bool(gap + _PROMISE_MARGIN * promised <= target)

        # Stiff springs hide how much is left, so the last round must be exact. And once the curved rows stay the
        # same, a single step gains several digits, which is too cheap to leave.
        is_exact = promised == 0 or is_confirming or not factored
        is_settled = promised == 0 and budget.spent - spent_before <= 1
        if converged and is_exact and not (is_settled and SMALLEST_GAP * objective < gap < last_gap / 10):
            break
        is_confirming = factored and gap <= target
        if is_settled or not is_confirming:
            stiffness *= _SETTLED_STIFFENING if is_settled else _STIFFENING
        if gap > max(last_gap, target):  # rows out of play were overrun, and stiff springs would recover slowly
            stiffness = min(stiffness, _WARM_STIFFNESS * max(1, objective / gap) ** 0.5 / unit)
        gap, stiffness = gap + promised, min(stiffness, _MOST_STIFFNESS / unit)
        scores_before -= state.scores
        reach = max(np.sqrt(scores_before @ scores_before / design.n_rows), min(reach, loss.unit) / _NARROWING)
    return Solution(weights, state.beta, converged)


def _rounding(loss: Loss, state: RowState) -> float:
    """The gap that errors in the last digits of the scores account for."""
    error = _SCORE_ERROR * loss.unit
    slopes = np.abs(state.beta).sum() + error * loss.cost.sum() if loss.squared else state.curved_cost.sum()
    return float(error * slopes)


def _pilot_weights(design: Design, loss: Loss, budget: Budget, factored: bool, row_norm: float) -> np.ndarray:
    """A rough solution on a sample, which spares the full problem the first steps, where most rows switch."""
    n_pilot = design.n_rows // _PILOT_SHARE
    if n_pilot < max(_LEAST_PILOT_ROWS, _PILOT_ROWS_PER_FEATURE * design.width) or budget.is_spent:
        return np.zeros(design.width + 1)
    picked = np.arange(n_pilot) * _PILOT_SHARE + np.random.default_rng(0).integers(_PILOT_SHARE, size=n_pilot)
    rough = Budget(_PILOT_TOL, _PILOT_STEPS, cancelled=budget.cancelled)
    return solve_by_newton(design.take(picked), loss.take(picked), rough, factored, row_norm).weights


def _in_play(loss: Loss, state: RowState, reach: float, width: int) -> np.ndarray | None:
    """The rows within `reach` of a kink, or None if leaving out the rest would save little."""
    fewest, n_rows = _FEWEST_IN_PLAY + 2 * width, len(state.scores)
    picked = np.empty(n_rows, np.intp)
    while 2 * fewest < n_rows and reach < np.inf:
        count = rows_in_play(loss, state.scores, state.beta, reach, picked)
        if count >= fewest:  # any fewer would pin the weights down too loosely
            return picked[:count] if count < 0.75 * n_rows else None
        reach = max(2 * reach, 1e-4 * loss.unit)
    return None


class _Newton:
    """The weights, X' beta and the Hessian, which last from round to round."""

    def __init__(self, weights: np.ndarray, hessian: FactoredHessian | ImplicitHessian, budget: Budget) -> None:
        self.weights, self.hessian, self.budget = weights, hessian, budget
        self.pull = np.zeros_like(weights)

    def measure(self, design: Design, loss: Loss, state: RowState) -> tuple[float, float]:
        """The objective, and the duality gap if the last round was solved exactly."""
        total_loss, gap = measure(loss, state.scores, state.beta)
        return total_loss + self.weights @ penalise(design, self.weights) / 2, gap

    def run_round(
        self, design: Design, loss: Loss, state: RowState, stiffness: float, reach: float, accuracy: float
    ) -> tuple[RowState, float]:
        """Minimise over the rows in play. Return the state of all rows, and what the last step promised."""
        picked = _in_play(loss, state, reach, design.width if self.hessian.is_exact else 0)
        if picked is None:
            return state, self._minimise(design, springs_for(loss, state.beta, stiffness), state, accuracy)
        part = state.take(picked)
        promised = self._minimise(
            design.take(picked), springs_for(loss.take(picked), part.beta, stiffness), part, accuracy
        )
        state.beta[picked], state.curved_cost[picked] = part.beta, part.curved_cost
        return state._replace(scores=design.multiply(self.weights)), promised

    def _minimise(self, design: Design, springs: Springs, state: RowState, accuracy: float) -> float:
        changes = RowState(np.zeros(design.n_rows), np.empty(design.n_rows), np.empty(design.n_rows))
        self.hessian.follow(design, state, changes, self.pull, *advance(springs, state, 0.0, changes))
        promised = np.inf
        while promised > accuracy and not self.budget.is_spent:
            self.budget.spent += 1
            downhill = self.pull - penalise(design, self.weights)
            direction = self.hessian.solve(design, springs, state, downhill, self.budget)
            promised = float(downhill.dot(direction))
            if not isfinite(promised):
                raise ValueError(OVERFLOW)
            if promised <= 0:
                return 0.0
            changes = RowState(design.multiply(direction), changes.beta, changes.curved_cost)
            curvature = float(direction.dot(penalise(design, direction)))
            step, slope, n_curved, n_switched = take_step(
                springs, state, changes, self.weights, direction, -promised, curvature
            )
            self.hessian.follow(design, state, changes, self.pull, n_curved, n_switched)
            if step == 0 or (self.hessian.is_exact and step == 1 and n_switched == 0 and abs(slope) < 1e-6 * promised):
                return 0.0 if step else promised
        return promised
