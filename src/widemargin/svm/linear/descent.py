"""Coordinate descent on the dual (Hsieh, Chang, Lin, Keerthi and Sundararajan), with an unpenalised bias.

The bias brings the constraint sum(beta) = 0, under which no coefficient can move alone. So within a pass the bias is
an ordinary feature, penalised about its value at the end of the last pass: the method of multipliers.
"""

import numpy as np

from widemargin._runtime.jit import compiled, inlined
from widemargin._runtime.simd import prefetch
from widemargin.svm.linear.budget import Budget, Solution
from widemargin.svm.linear.design import Matrix
from widemargin.svm.linear.loss import Loss, force, measure, row_gap, rows_in_play, slack
from widemargin.svm.linear.rows import Rows, prefetch_row, row_add, row_dot

BIAS_SHARE = 0.1  # the squared constant feature, as a share of the mean squared row
_REACH = 3.0  # rows this many typical violations from a kink stay in play
_CHECK_AFTER = 1e-3  # all rows are checked when the gap of those in play has fallen to this share
_ROWS_AHEAD = 6


@inlined
def shuffle(order: np.ndarray, seed: int) -> None:
    """Fisher and Yates's shuffle, on Knuth's 64-bit linear congruential generator."""
    random = np.uint64(seed) * np.uint64(0x9E3779B97F4A7C15)
    for k in range(len(order)):
        random = random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((random >> np.uint64(32)) * np.uint64(k + 1)) >> np.uint64(32)
        order[k], order[other] = order[other], order[k]


@compiled
def _sweep(
    rows: Rows,
    loss: Loss,
    norms: np.ndarray,
    bias_norm: float,
    order: np.ndarray,
    seed: int,
    reach: float,
    beta: np.ndarray,
    weights: np.ndarray,
) -> tuple[int, float, float, float]:
    """Optimise each row of `order` once, and keep at its front those still in play.

    Return their number, the gap as the rows were met, the typical move of a score, and the change of sum(beta).
    """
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
        if slack(loss, i, score, beta[i]) > reach:
            continue
        order[n_kept] = i
        n_kept += 1
        gap += row_gap(loss, i, score, beta[i])[1]
        norm = norms[i] + bias_norm
        without = score - norm * beta[i]
        give = 1 / (norm + 0.5 / loss.cost[i] if loss.squared else norm)
        most = np.inf if loss.squared else loss.cost[i]
        best = force(give * (loss.lower[i] - without), give * (loss.upper[i] - without), most)
        change = best - beta[i]
        if change != 0:
            beta[i] = best
            row_add(rows, i, change, weights, 0)
            bias += bias_norm * change
            change_sum += change
            squared_moves += (change / give) ** 2
            n_moved += 1
    weights[rows.width] = bias
    return n_kept, gap, np.sqrt(squared_moves / max(n_moved, 1)), change_sum


def solve_by_descent(matrix: Matrix, loss: Loss, budget: Budget, most_passes: float) -> Solution:
    """Minimise ½|w|² + loss(X w + b), giving up after `most_passes`."""
    n_rows, norms = matrix.n_rows, matrix.squared_norms()
    bias_norm = matrix.rows.constant * (BIAS_SHARE * float(norms.mean()) or 1.0)
    np.maximum(norms, 1e-100, out=norms)  # an empty row goes straight to its bound
    weights, beta, order = np.zeros(matrix.width + 1), np.zeros(n_rows), np.arange(n_rows)
    objective, gap = measure(loss, beta, beta)
    n_in_play, reach, beta_sum, seed = n_rows, np.inf, 0.0, budget.seed

    while True:
        enough = max(_CHECK_AFTER * gap, budget.relative_gap * objective / 2)
        while gap > enough and budget.spent < most_passes and not budget.is_spent:
            seed += 1
            budget.spent += max(n_in_play / n_rows, 0.01)
            n_in_play, gap, move, change = _sweep(
                matrix.rows, loss, norms, bias_norm, order[:n_in_play], seed, reach, beta, weights
            )
            beta_sum += change
            weights[-1] += bias_norm * beta_sum
            reach = _REACH * move
            gap += _imbalance(matrix, loss, beta_sum, move)

        scores = matrix.multiply(weights)
        total_loss, gap = measure(loss, scores, beta)
        objective = total_loss + weights[:-1] @ weights[:-1] / 2
        gap += _imbalance(matrix, loss, beta_sum, reach)
        converged = bool(gap <= budget.relative_gap * objective)
        if converged or budget.spent >= most_passes or budget.is_spent or not np.isfinite(gap):
            return Solution(weights, beta, converged)
        n_in_play = rows_in_play(loss, scores, beta, reach, order)


def _imbalance(matrix: Matrix, loss: Loss, beta_sum: float, move: float) -> float:
    """What the gap misses while sum(beta) is not 0: that sum times the error of the bias, taken as one unit."""
    return matrix.rows.constant * abs(beta_sum) * loss.unit
