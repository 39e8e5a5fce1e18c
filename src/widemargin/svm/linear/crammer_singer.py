"""Crammer and Singer's joint problem:  min ½ sum_k |w_k|² + sum_i cost_i max_k (z_ik - z_iy + [k != y]).

A row's dual coefficients are cost * (e_y - p) for a point p of the simplex, so both methods here rest on projecting
onto it: coordinate descent on the dual, a row at a time, and for problems on which that stalls the augmented
Lagrangian with Newton steps. `descent` and `newton` explain their two-class forms.
"""

from itertools import combinations

import numpy as np
from scipy.linalg.lapack import dpotrs
from scipy.optimize import brentq

from widemargin._runtime.jit import compiled, inlined
from widemargin.svm.linear.budget import Budget, Solution
from widemargin.svm.linear.descent import BIAS_SHARE, shuffle
from widemargin.svm.linear.design import Matrix
from widemargin.svm.linear.hessian import upper_factor
from widemargin.svm.linear.rows import Rows, prefetch_row, row_add, row_dot

_MOST_FACTORED_WEIGHTS = 4096
_PASSES_BEFORE_NEWTON = 20
_PASSES_PER_CHECK = 5
_FLOPS_PER_ENTRY = 30  # LAPACK's work in the time that a sweep spends on one entry for one class
_NEWTON_STEPS = 60  # as usually needed
_ROWS_PER_CALL = 20_000
_BIAS_DAMPING = 1e-6  # adding a constant to all the biases changes nothing, so their Hessian is singular


@inlined
def _project(point: np.ndarray, start: int, count: int, total: float) -> None:
    """Move `point[start : start + count]` to the nearest non-negative one that sums to `total` (Michelot)."""
    level, n_above = -np.inf, count + 1
    while True:
        n_before, n_above, excess = n_above, 0, -total
        for k in range(start, start + count):
            if point[k] > level:
                n_above += 1
                excess += point[k]
        if n_above >= n_before or n_above == 0:
            break
        level = excess / n_above
    for k in range(start, start + count):
        point[k] = max(point[k] - level, 0.0)


@compiled
def _project_rows(points: np.ndarray, n_classes: int) -> None:
    for start in range(0, len(points), n_classes):
        _project(points, start, n_classes, 1.0)


@compiled
def _sweep(
    rows: Rows,
    labels: np.ndarray,
    cost: np.ndarray,
    norms: np.ndarray,
    bias_norm: float,
    order: np.ndarray,
    seed: int,
    in_play: np.ndarray,
    beta: np.ndarray,
    weights: np.ndarray,
) -> None:
    n_classes = len(weights)
    point = np.empty(n_classes)
    shuffle(order, seed)
    for turn, i in enumerate(order):
        prefetch_row(rows, order[min(turn + 2, len(order) - 1)])
        for k in range(n_classes):
            point[k] = -np.inf
            if in_play[i, k]:
                score = row_dot(rows, i, weights[k]) + weights[k, -1] + (k != labels[i])
                point[k] = cost[i] * (k == labels[i]) - beta[i, k] + score / (norms[i] + bias_norm)
        _project(point, 0, n_classes, cost[i])
        for k in range(n_classes):
            change = cost[i] * (k == labels[i]) - point[k] - beta[i, k]
            if abs(change) > 1e-14 * cost[i]:
                beta[i, k] += change
                row_add(rows, i, change, weights[k], 0)
                weights[k, -1] += bias_norm * change


class _Problem:
    def __init__(self, matrix: Matrix, labels: np.ndarray, cost: np.ndarray, budget: Budget) -> None:
        self.matrix, self.labels, self.cost, self.budget = matrix, labels, cost, budget
        self.is_own = labels[:, None] == np.arange(labels.max() + 1)
        self.weights = np.zeros((self.is_own.shape[1], matrix.width + 1))
        self.beta = np.zeros(self.is_own.shape)

    def scores(self, weights: np.ndarray, matrix: Matrix) -> np.ndarray:
        return np.column_stack([matrix.multiply(row) for row in weights])

    def measure(self) -> tuple[np.ndarray, np.ndarray, float, float]:
        """The simplex points, how far each class's claim is behind the strongest, the objective and the gap."""
        claims = self.scores(self.weights, self.matrix) + ~self.is_own
        behind = claims.max(axis=1, keepdims=True) - claims
        shares = self.is_own - self.beta / self.cost[:, None]
        objective = (self.weights[:, :-1] ** 2).sum() / 2 + self.cost @ behind[self.is_own]
        imbalance = self.matrix.rows.constant * np.abs(self.beta.sum(axis=0)).sum()
        return shares, behind, objective, self.cost @ (shares * behind).sum(axis=1) + imbalance

    def descend(self, most_passes: float) -> bool:
        matrix, budget = self.matrix, self.budget
        norms = np.maximum(matrix.squared_norms(), 1e-10)
        bias_norm = matrix.rows.constant * BIAS_SHARE * float(norms.mean())
        seed, last_behind, passes_per_check = budget.seed, None, 1.0
        while True:
            shares, behind, objective, gap = self.measure()
            if gap <= budget.relative_gap * objective or budget.spent >= most_passes or budget.is_spent:
                return bool(gap <= budget.relative_gap * objective)
            reach = np.inf if last_behind is None else 2 * np.sqrt(np.mean((behind - last_behind) ** 2))
            in_play = (behind <= reach) | (shares > 1e-12)
            order = np.flatnonzero(in_play.sum(axis=1) > 1)
            last_behind, next_check = behind, budget.spent + passes_per_check
            passes_per_check = min(passes_per_check + 0.5, _PASSES_PER_CHECK)
            share_in_play, beta_sum = max(in_play[order].sum() / in_play.size, 0.02), self.beta.sum(axis=0)
            frozen_sum = beta_sum - self.beta[order].sum(axis=0)
            while budget.spent < next_check and not budget.is_spent:
                budget.spent += share_in_play
                seed += 1
                n_calls = 1 + len(order) // _ROWS_PER_CALL
                for part in (order[first::n_calls].copy() for first in range(n_calls)):
                    arrays = self.labels, self.cost, norms, bias_norm, part, seed, in_play, self.beta, self.weights
                    _sweep(matrix.rows, *arrays)
                self.weights[:, -1] += bias_norm * (frozen_sum + self.beta[order].sum(axis=0))

    def finish_by_newton(self) -> bool:
        stiffness, accuracy = 1.0, np.inf
        while not self.budget.is_spent:
            shares, behind, objective, gap = self.measure()
            target = self.budget.relative_gap * objective
            if gap <= target and accuracy <= target:
                return True
            accuracy = 1e-4 * max(min(gap, objective), target)
            self._minimise(shares - stiffness * behind, stiffness, accuracy)
            stiffness = min(4 * stiffness, 1e8)
        return False

    def _minimise(self, points: np.ndarray, stiffness: float, accuracy: float) -> None:
        """Minimise the augmented Lagrangian, in which a row's simplex point is the projection of its `points`."""

        def beta_at(points: np.ndarray) -> np.ndarray:
            _project_rows(points.reshape(-1), points.shape[1])
            return self.cost[:, None] * (self.is_own - points)

        def slope(step: float) -> float:
            work = np.vdot(beta_at(points + step * stiffness * moves) - self.beta, moves)
            return float(step * curvature - promised - work)

        promised, curvature, moves = np.inf, 0.0, points
        while True:
            self.beta = beta_at(shares := points.copy())
            if promised <= accuracy or self.budget.is_spent:
                return
            self.budget.spent += 1
            downhill = np.stack([self.matrix.combine(column) for column in self.beta.T.copy()])
            downhill[:, :-1] -= self.weights[:, :-1]
            factor = upper_factor(self._hessian(shares > 0, stiffness))
            direction = dpotrs(factor, downhill.ravel())[0].reshape(downhill.shape)
            promised, curvature = (downhill * direction).sum(), (direction[:, :-1] ** 2).sum()
            moves = self.scores(direction, self.matrix)

            overshoots = slope(1.0) > 0.01 * promised > 0
            step = brentq(slope, 0, 1, rtol=0.05, disp=False) if overshoots else 1.0
            self.weights += step * direction
            points += step * stiffness * moves

    def _hessian(self, is_tied: np.ndarray, stiffness: float) -> np.ndarray:
        """Each pair of classes that tie on a row is joined there by a spring. Only the lower triangle is right."""
        n_classes, size = self.weights.shape
        n_tied = is_tied.sum(axis=1)
        curved = np.flatnonzero(n_tied > 1)
        is_tied, scales = is_tied[curved].T.copy(), stiffness * self.cost[curved] / n_tied[curved]
        hessian, unused = np.zeros((n_classes, size, n_classes, size)), np.zeros(size)
        for first, second in combinations(range(n_classes), 2):
            both = np.flatnonzero(is_tied[first] & is_tied[second])
            if len(both):
                gram = np.zeros((size, size))
                self.matrix.take(curved[both]).accumulate(scales[both], unused, scales[both], gram)
                hessian[first, :, first] += gram
                hessian[second, :, second] += gram
                hessian[second, :, first] = -np.tril(gram) - np.tril(gram, -1).T
        ridge = np.append(np.ones(size - 1), _BIAS_DAMPING * stiffness * self.cost.mean())
        hessian = hessian.reshape(n_classes * size, -1)
        hessian.flat[:: len(hessian) + 1] += np.tile(ridge, n_classes)
        return hessian


def solve_crammer_singer(matrix: Matrix, labels: np.ndarray, cost: np.ndarray, budget: Budget) -> Solution:
    """Minimise, for `labels` that number the classes from 0. The weights have a row for each class."""
    problem = _Problem(matrix, labels, cost, budget)
    size = problem.weights.size
    if size > _MOST_FACTORED_WEIGHTS:
        converged = problem.descend(np.inf)
    else:
        newton_passes = _NEWTON_STEPS * size**3 / 3 / (_FLOPS_PER_ENTRY * len(problem.weights) * matrix.n_entries + 1)
        most_passes = min(_PASSES_BEFORE_NEWTON + newton_passes, budget.max_iter / 2)
        converged = problem.descend(most_passes) or problem.finish_by_newton()
    problem.weights[:, -1] -= problem.weights[:, -1].mean()
    return Solution(problem.weights, problem.beta, converged)
