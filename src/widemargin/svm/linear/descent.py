"""Coordinate descent on the dual (Hsieh, Chang, Lin, Keerthi and Sundararajan), with an unpenalised bias.

The bias brings the constraint sum(beta) = 0, under which no coefficient can move alone. So within a pass the bias is
an ordinary feature, penalised about its value at the end of the last pass: the method of multipliers.

Slow problems leap ahead after every second pass, by Nesterov's momentum with restarts (O'Donoghue and Candès).
"""

from typing import NamedTuple

import numpy as np

from widemargin._runtime.jit import compiled, inlined, subroutine
from widemargin._runtime.simd import prefetch
from widemargin.svm.linear.budget import Budget, Solution
from widemargin.svm.linear.design import Matrix
from widemargin.svm.linear.loss import Loss, force, measure, row_gap, rows_in_play, slack
from widemargin.svm.linear.rows import Rows, prefetch_row, row_add, row_dot

BIAS_SHARE = 0.05  # the squared constant feature, as a share of the mean squared row
_REACH = 1.2  # rows this many typical violations from a kink stay in play
_CHECK_AFTER = 3e-3  # all rows are checked when the gap of those in play has fallen to this share
_RESTLESS = 2.5  # typical moves
_MOST_REPEATS = 50
_LEAST_PASS = 0.01  # what a sweep counts for, however few its rows
OVERSTEP = 1.2  # over-relaxation, which saves up to a fifth of the sweeps
_ROWS_AHEAD = 6
_PASSES_BEFORE_LEAPS = 8  # a well-conditioned problem is done by then, and sooner without
_LEAPING_REACH = 4.0
_GAP_WORTH_PATIENCE = 0.75  # of the objective, at the first deadline


@inlined
def shuffle(order: np.ndarray, seed: int) -> None:
    """Fisher and Yates's shuffle, on Knuth's 64-bit linear congruential generator."""
    random = np.uint64(seed) * np.uint64(0x9E3779B97F4A7C15)
    for k in range(len(order)):
        random = random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((random >> np.uint64(32)) * np.uint64(k + 1)) >> np.uint64(32)
        order[k], order[other] = order[other], order[k]


class _Dual(NamedTuple):
    beta: np.ndarray
    weights: np.ndarray  # X' beta, and the bias
    norms: np.ndarray  # of the rows, squared
    bias_norm: float
    previous: np.ndarray  # beta before the last leap. A row stays in play while the two differ.
    moves: np.ndarray  # how far each row kept by the last sweep moved its score, in that order


@subroutine
def _sweep(
    rows: Rows, loss: Loss, dual: _Dual, order: np.ndarray, seed: int, reach: float
) -> tuple[int, float, float, float]:
    """Optimise each row of `order` once, and keep at its front those still in play.

    Return their number, the gap as the rows were met, the typical move of a score, and the change of sum(beta).
    """
    beta, weights, norms, bias_norm, previous, moves = dual
    shuffle(order, seed)
    last, bias = len(order) - 1, weights[rows.width]
    n_kept = n_moved = 0
    gap = squared_moves = change_sum = 0.0
    for k in range(len(order)):
        ahead = order[min(k + 2 * _ROWS_AHEAD, last)]
        prefetch(rows.starts, ahead)
        prefetch(rows.stops, ahead)
        prefetch(loss.lower, ahead)
        prefetch(loss.upper, ahead)
        prefetch(loss.cost, ahead)
        prefetch(norms, ahead)
        prefetch(beta, ahead)
        prefetch_row(rows, order[min(k + _ROWS_AHEAD, last)])

        i = order[k]
        score = row_dot(rows, i, weights) + bias
        if slack(loss, i, score, beta[i]) > reach and beta[i] == previous[i]:
            continue
        gap += row_gap(loss, i, score, beta[i])[1]
        norm = (norms[i] + bias_norm) / OVERSTEP
        without = score - norm * beta[i]
        give = 1 / (norm + 0.5 / loss.cost[i] if loss.squared else norm)
        most = np.inf if loss.squared else loss.cost[i]
        best = force(give * (loss.lower[i] - without), give * (loss.upper[i] - without), most)
        change = best - beta[i]
        order[n_kept], moves[n_kept] = i, abs(change * norm)
        n_kept += 1
        if change != 0:
            beta[i] = best
            row_add(rows, i, change, weights, 0)
            bias += bias_norm * change
            change_sum += change
            squared_moves += (change * norm) ** 2
            n_moved += 1
    weights[rows.width] = bias
    return n_kept, gap, np.sqrt(squared_moves / max(n_moved, 1)), change_sum


@compiled
def _pass(
    rows: Rows,
    loss: Loss,
    dual: _Dual,
    order: np.ndarray,
    restless: np.ndarray,
    seed: int,
    reach: float,
    beta_sum: float,
) -> tuple[int, int, float, float, float]:
    """A sweep, then many over the few rows that moved most, then the update of the bias's multiplier.

    Near-duplicate rows trade force in tiny steps, and would otherwise hold up the rest for hundreds of sweeps.
    """
    n_kept, gap, move, change = _sweep(rows, loss, dual, order, seed, reach)
    n_restless, n_visited = 0, len(order)
    for k in range(n_kept):
        restless[n_restless] = order[k]
        n_restless += dual.moves[k] > _RESTLESS * move
    if n_restless > 1:
        for _ in range(min(n_kept // n_restless, _MOST_REPEATS)):
            n_visited += n_restless
            _, _, own_move, own_change = _sweep(rows, loss, dual, restless[:n_restless], seed + n_visited, np.inf)
            change += own_change
            if own_move < move:
                break
    dual.weights[rows.width] += dual.bias_norm * (beta_sum + change)
    return n_visited, n_kept, gap, move, beta_sum + change


class Momentum:
    """Carries the dual coefficients and the weights on in the direction that they last moved.

    A leap may overstep a bound. The next pass puts that right, so one must follow before anything is measured.
    """

    def __init__(self, beta: np.ndarray, weights: np.ndarray) -> None:
        self.beta, self.weights = beta, weights
        self.previous, self._previous_weights = beta.copy(), weights.copy()
        self._n_leaps, self._best = 0, -np.inf

    def leap(self, dual_objective: float) -> None:
        self._n_leaps = self._n_leaps + 1 if dual_objective > self._best else 1
        self._best = dual_objective
        share = (self._n_leaps - 1) / (self._n_leaps + 2)
        _extrapolate(self.beta.reshape(-1), self.previous.reshape(-1), share)
        _extrapolate(self.weights.reshape(-1), self._previous_weights.reshape(-1), share)


@compiled
def _extrapolate(values: np.ndarray, previous: np.ndarray, share: float) -> None:
    for i in range(len(values)):
        values[i], previous[i] = values[i] + share * (values[i] - previous[i]), values[i]


def solve_by_descent(matrix: Matrix, loss: Loss, budget: Budget, most_passes: float, is_patient: bool) -> Solution:
    """Minimise ½|w|² + loss(X w + b), giving up after `most_passes`.

    If it `is_patient`, that deadline doubles for as long as the gap falls with the square of the passes.
    """
    n_rows, norms = matrix.n_rows, matrix.squared_norms()
    # However short the rows are, their forces together must be able to move the bias by a typical distance.
    least_bias_norm = (1.0 if loss.squared else loss.unit) / float(loss.cost.sum())
    bias_norm = matrix.rows.constant * max(BIAS_SHARE * float(norms.mean()), least_bias_norm)
    np.maximum(norms, 1e-100, out=norms)  # an empty row goes straight to its bound
    beta, weights, no_scores = np.zeros(n_rows), np.zeros(matrix.width + 1), np.zeros(n_rows)
    dual, momentum = _Dual(beta, weights, norms, bias_norm, beta, np.empty(n_rows)), None
    order, restless = np.arange(n_rows), np.empty(n_rows, np.intp)
    objective, gap = measure(loss, no_scores, beta)
    n_in_play, reach, beta_sum, seed = n_rows, np.inf, 0.0, budget.seed
    bias_give = float(norms.max() + 1 / loss.cost.min())
    gap_worth_patience = _GAP_WORTH_PATIENCE * is_patient

    def imbalance() -> float:
        """What the gap misses while sum(beta) is not 0: that sum times the error it can leave in the bias."""
        return matrix.rows.constant * abs(beta_sum) * min(loss.unit, abs(beta_sum) * bias_give)

    def dual_objective() -> float:
        loss_at_zero, gap_at_zero = measure(loss, no_scores, beta)
        return float(loss_at_zero - gap_at_zero - weights[:-1] @ weights[:-1] / 2 - weights[-1] * beta_sum)

    while True:
        enough = max(_CHECK_AFTER * gap, budget.relative_gap * objective)
        while gap > enough and budget.spent < most_passes and not budget.is_spent:
            leaps = budget.spent > _PASSES_BEFORE_LEAPS and n_in_play * matrix.entries_per_row > n_rows + matrix.width
            momentum = (momentum or Momentum(beta, weights)) if leaps else None
            dual = dual._replace(previous=momentum.previous if momentum else beta)
            if momentum:
                bias = weights[-1]
                momentum.leap(dual_objective())
                change = beta.sum() - beta_sum
                weights[-1], beta_sum = bias + bias_norm * change, beta_sum + change
            for _ in range(2 if momentum else 1):
                seed += 1
                n_visited, n_in_play, gap, move, beta_sum = _pass(
                    matrix.rows, loss, dual, order[:n_in_play], restless, seed, reach, beta_sum
                )
                budget.spent += max(n_visited / n_rows, _LEAST_PASS)
                gap, reach = gap + imbalance(), (_LEAPING_REACH if momentum else _REACH) * move

        scores = matrix.multiply(weights)
        total_loss, gap = measure(loss, scores, beta)
        objective, gap = total_loss + weights[:-1] @ weights[:-1] / 2, gap + imbalance()
        converged = bool(gap <= budget.relative_gap * objective)
        if budget.spent >= most_passes and gap < gap_worth_patience * objective:
            most_passes, gap_worth_patience = 2 * budget.spent, gap_worth_patience / 4
        if converged or budget.spent >= most_passes or budget.is_spent or not np.isfinite(gap):
            return Solution(weights, beta, converged)
        n_in_play, momentum = rows_in_play(loss, scores, beta, reach, order), None
