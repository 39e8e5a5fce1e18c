"""The proximal Newton method for  min |w|₁ + squared loss(X w + b).

Each step minimises the penalty plus the quadratic piece of the loss at hand, which is a lasso problem, by coordinate
descent. Few features: the columns are those of the Cholesky factor of the Hessian, so a sweep never reads the data.
Many features: they are the curved rows of the features that are in use or want to be. Correlated features make sweeps
crawl, so between sweeps the problem is solved on the support: by a factor, or by conjugate gradients.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpotrs

from widemargin._runtime.jit import compiled
from widemargin.svm.linear.budget import Budget, Solution
from widemargin.svm.linear.descent import shuffle
from widemargin.svm.linear.design import Matrix
from widemargin.svm.linear.hessian import FactoredHessian, conjugate_gradients, upper_factor
from widemargin.svm.linear.loss import Loss, clip, measure
from widemargin.svm.linear.rows import Rows, row_add, row_dot
from widemargin.svm.linear.springs import RowState, advance, springs_for

_DAMPING = 1e-11  # makes the Hessian of collinear features factorable
_STEP_ACCURACY = 0.1  # a lasso problem is solved to this share of the present violation
_ENTRIES_PER_CALL = 30_000_000
_SWEEPS_PER_CALL = 20
_SWEEPS_BETWEEN_SOLVES, _MOST_SUPPORT_STEPS = 8, 30
_NEARLY_IN_USE = 0.95  # a weight at zero under less of a pull sits out the rest of the call
_STAGE_GROWTH = 8.0
_STAGE_TOL = 0.5
_MOST_CALLS = 15
_LEAST_NEW_FEATURES = 100
_SUFFICIENT_DECREASE = 0.01
_STEPS = [0.5**halvings for halvings in range(40)]


@compiled
def _sweeps(
    columns: Rows,
    norms: np.ndarray,
    penalties: np.ndarray,
    downhill: np.ndarray,
    weights: np.ndarray,
    moves: np.ndarray,
    order: np.ndarray,
    n_sweeps: int,
    accuracy: float,
) -> bool:
    """Minimise ½|B d|² - downhill . d + penalties . |w + d| in place, with `moves` = B d. Say whether it is done."""
    n_in_play = len(order)
    for sweep in range(n_sweeps):
        in_play, n_in_play, worst = order[:n_in_play], 0, 0.0
        shuffle(in_play, sweep)
        for turn in range(len(in_play)):
            j = in_play[turn]
            pull = downhill[j] - row_dot(columns, j, moves) + norms[j] * weights[j]
            best = (pull - clip(pull, -penalties[j], penalties[j])) / norms[j]
            if best != weights[j]:
                worst = max(worst, abs(best - weights[j]) * norms[j])
                row_add(columns, j, best - weights[j], moves, 0)
                weights[j] = best
            if abs(pull) >= _NEARLY_IN_USE * penalties[j]:
                in_play[turn], in_play[n_in_play] = in_play[n_in_play], j
                n_in_play += 1
        if worst <= accuracy:
            if len(in_play) == len(order):
                return True
            n_in_play = len(order)
    return False


class _Lasso:
    """One lasso problem. The rows of `columns` are the columns of B."""

    def __init__(self, columns: Any, penalties: np.ndarray, downhill: np.ndarray, weights: np.ndarray) -> None:
        self.matrix, self.penalties, self.downhill = Matrix.of(columns, False), penalties, downhill
        self.norms = np.maximum(self.matrix.squared_norms(), 1e-100)
        self.weights, self.moves, self.order = weights.copy(), np.zeros(columns.shape[1]), np.arange(len(weights))

    def solve_on_support(self, budget: Budget) -> None:
        """Move towards the minimum for the present signs. A weight that would change its sign stops at zero."""
        used = np.flatnonzero((self.weights != 0) | (self.penalties == 0))
        columns, current, norms = self.matrix.take(used), self.weights[used], self.norms[used]
        signs = np.sign(current) * self.penalties[used]
        residual = self.downhill[used] - columns.multiply(np.append(self.moves, 0)) - signs

        def times(direction: np.ndarray) -> np.ndarray:
            return columns.multiply(columns.combine(direction)) + _DAMPING * norms * direction

        direction = conjugate_gradients(times, residual, norms, _MOST_SUPPORT_STEPS, budget)
        for step in _STEPS[:16:2]:
            change = np.where((current + step * direction) * signs < 0, -current, step * direction)
            moves = columns.combine(change)[:-1]
            if moves @ moves / 2 < residual @ change:
                self.weights[used] += change
                self.moves += moves
                return

    def descend(self, accuracy: float, most_sweeps: int = _SWEEPS_PER_CALL) -> bool:
        n_sweeps = min(most_sweeps, 1 + _ENTRIES_PER_CALL // (self.matrix.n_entries + 1))
        arrays = self.norms, self.penalties, self.downhill, self.weights, self.moves, self.order
        return bool(_sweeps(self.matrix.rows, *arrays, n_sweeps, accuracy))


@compiled
def _eliminate_bias(gram: np.ndarray, means: np.ndarray, hessian: np.ndarray) -> None:
    """Fill in the curved rows' `means` and their centred `hessian`, which coordinate descent needs."""
    total = gram[-1, -1]
    for i in range(len(means)):
        means[i] = gram[-1, i] / total if total else 0.0
    for i in range(len(means)):
        for j in range(len(means)):
            hessian[i, j] = 2 * (gram[i, j] - total * means[j] * means[i])
        hessian[i, i] = abs(hessian[i, i]) + _DAMPING * abs(gram[i, i]) + 1e-100


def _factored_target(gram: np.ndarray, downhill: np.ndarray, weights: np.ndarray, accuracy: float) -> np.ndarray:
    """The minimum of the model."""
    means, hessian = np.empty(len(gram) - 1), np.empty((len(gram) - 1, len(gram) - 1))
    _eliminate_bias(gram, means, hessian)
    columns = upper_factor(hessian).T
    lasso = _Lasso(columns, np.ones(len(means)), downhill[:-1] - downhill[-1] * means, weights[:-1])
    for _ in range(_MOST_CALLS):
        if lasso.descend(accuracy):
            break
        # The solution on the support is followed up to the first change of sign.
        used = np.flatnonzero(lasso.weights)
        if len(used):
            current, used_columns = lasso.weights[used], columns[used]
            residual = lasso.downhill[used] - used_columns @ lasso.moves - np.sign(current)
            change = dpotrs(upper_factor(hessian[np.ix_(used, used)]), residual)[0]
            change /= max(1.0, (-change / current).max())
            lasso.weights[used] += change
            lasso.moves += change @ used_columns
    target = weights.copy()
    target[:-1] = lasso.weights
    target[-1] += downhill[-1] / (2 * gram[-1, -1] or 1.0) - means.dot(lasso.weights - weights[:-1])
    return target


def _working_set_target(
    X: Any, constant: float, state: RowState, downhill: np.ndarray, weights: np.ndarray, accuracy: float, budget: Budget
) -> np.ndarray:
    """The minimum of the model over the features in use and as many again of the worst violators."""
    urgency = np.where(weights[:-1] != 0, np.inf, np.abs(downhill[:-1]))
    used = np.flatnonzero(urgency > 1)
    n_most = 2 * np.count_nonzero(weights) + _LEAST_NEW_FEATURES
    used = np.sort(used[np.argsort(-urgency[used], kind="stable")[:n_most]])
    roots = np.sqrt(2 * state.curved_cost)
    if sparse.issparse(X):
        columns = sparse.vstack([X[:, used].T, sparse.csr_array(np.full((1, len(roots)), constant))], format="csr")
        columns.data = columns.data * roots[columns.indices]
        columns.eliminate_zeros()
    else:
        curved = np.flatnonzero(roots)
        columns = np.vstack([X[np.ix_(curved, used)].T, np.full(len(curved), constant)]) * roots[curved]
    used = np.append(used, -1)
    lasso = _Lasso(columns, (used >= 0).astype(float), downhill[used], weights[used])
    # With nearly as many features in use as curved rows, the support is too close to singular to solve on.
    is_tall = 1.5 * len(used) < np.count_nonzero(roots)
    for _ in range(_MOST_CALLS):
        if lasso.descend(accuracy, _SWEEPS_BETWEEN_SOLVES if is_tall else _SWEEPS_PER_CALL):
            break
        if is_tall:
            lasso.solve_on_support(budget)
    target = weights.copy()
    target[used] = lasso.weights
    return target


def solve_l1(X: Any, matrix: Matrix, loss: Loss, budget: Budget, factored: bool) -> Solution:
    """Minimise until no weight's subgradient is further than `budget.tol` from zero. `matrix` wraps `X`."""
    columns = X.tocsc() if sparse.issparse(X) and not factored else X
    weights = np.zeros(matrix.width + 1)
    if not factored:
        # With many features, a cold start takes up far too many. Raising the cost in stages adds them as needed.
        forces = loss.cost * (loss.lower.clip(0) + loss.upper.clip(None, 0))
        share = _STAGE_GROWTH / (2 * np.abs(matrix.combine(forces)).max() + 1e-100)
        while 0 < share * _STAGE_GROWTH**0.5 < 1:
            stage = loss._replace(cost=share * loss.cost)
            weights = _minimise(columns, matrix, stage, budget, factored, weights, _STAGE_TOL).weights
            share *= _STAGE_GROWTH
    return _minimise(columns, matrix, loss, budget, factored, weights, budget.tol)


@compiled
def _violation(pull: np.ndarray, weights: np.ndarray) -> float:
    """How far the furthest subgradient is from zero."""
    worst = abs(pull[-1])
    for j in range(len(weights) - 1):
        worst = max(worst, abs(pull[j]) - 1 if weights[j] == 0 else abs(pull[j] - np.sign(weights[j])))
    return worst


@compiled
def _penalty_change(weights: np.ndarray, direction: np.ndarray, step: float) -> float:
    change = 0.0
    for j in range(len(weights) - 1):
        change += abs(weights[j] + step * direction[j]) - abs(weights[j])
    return change


def _minimise(
    columns: Any, matrix: Matrix, loss: Loss, budget: Budget, factored: bool, weights: np.ndarray, tol: float
) -> Solution:
    state, changes = (RowState(*np.zeros((3, matrix.n_rows))) for _ in range(2))
    state, pull = state._replace(scores=matrix.multiply(weights)), np.zeros_like(weights)
    springs, hessian = springs_for(loss, state.beta, np.inf), FactoredHessian(matrix.width if factored else 0)
    total_loss, penalty, step = measure(loss, state.scores, state.beta)[0], np.abs(weights[:-1]).sum(), 0.0
    while True:
        n_curved, n_switched = advance(springs, state, step, changes)
        if factored:
            hessian.follow(matrix, state, changes, pull, n_curved, n_switched)
        else:
            pull = matrix.combine(state.beta)
        violation = _violation(pull, weights)
        if violation <= tol or budget.is_spent:
            return Solution(weights, state.beta, bool(violation <= tol))

        budget.spent += 1
        accuracy = max(_STEP_ACCURACY * min(violation, 1.0), tol / 10)
        if factored:
            target = _factored_target(hessian.gram, pull, weights, accuracy)
        else:
            target = _working_set_target(columns, matrix.rows.constant, state, pull, weights, accuracy, budget)
        direction = target - weights
        promised = pull.dot(direction) - _penalty_change(weights, direction, 1.0)
        changes, objective = RowState(matrix.multiply(direction), *changes[1:]), total_loss + penalty
        for step in _STEPS:
            total_loss = measure(loss, state.scores + step * changes.scores, state.beta)[0]
            trial_penalty = penalty + _penalty_change(weights, direction, step)
            if total_loss + trial_penalty <= objective - _SUFFICIENT_DECREASE * step * promised:
                break
        if not total_loss + trial_penalty < objective:  # rounding hides any further gain
            return Solution(weights, state.beta, bool(promised <= budget.relative_gap * objective))
        weights, penalty = weights + step * direction, trial_penalty
