"""Crammer and Singer's joint problem:  min ½ sum_k |w_k|² + sum_i cost_i max_k (z_ik - z_iy + [k != y]).

A row's dual coefficients are cost * (e_y - p) for a point p of the simplex, so both methods here rest on projecting
onto it: coordinate descent on the dual, a row at a time, and for problems on which that stalls the augmented
Lagrangian with Newton steps. `descent` and `newton` explain their two-class forms.
"""

from itertools import combinations

import numpy as np
from scipy.linalg.lapack import dpotrs

from widemargin._runtime.jit import compiled, inlined
from widemargin.svm.linear.budget import Budget, Solution
from widemargin.svm.linear.descent import BIAS_SHARE, OVERSTEP, Momentum, shuffle
from widemargin.svm.linear.design import Matrix
from widemargin.svm.linear.hessian import upper_factor
from widemargin.svm.linear.newton import softest_start
from widemargin.svm.linear.rows import Rows, prefetch_row, row_add, row_dot

_MOST_FACTORED_WEIGHTS = 4096
_PASSES_BEFORE_NEWTON = 8
_PASSES_PER_CHECK = 6
_RESTART_AFTER = 0.1  # momentum starts afresh when the gap has fallen to this share, or it would overshoot
_FLOPS_PER_ENTRY = 30  # LAPACK's work in the time that a sweep spends on one entry for one class
_PASS_OVERHEAD = 500_000  # entries
_NEWTON_STEPS = 60  # as usually needed
_ROWS_PER_CALL = 20_000
_BIAS_DAMPING = 1e-6  # adding a constant to all the biases changes nothing, so their Hessian is singular


@inlined
def _project(point: np.ndarray, total: float) -> None:
    """Move `point` to the nearest non-negative one that sums to `total` (Michelot's method)."""
    largest = second = -np.inf
    for value in point:
        second = max(second, min(largest, value))
        largest = max(largest, value)
    level, n_above = largest - total, len(point) + 1
    while second > level:
        n_before, n_above, excess = n_above, 0, -total
        for value in point:
            n_above += value > level
            excess += value if value > level else 0.0
        if n_above >= n_before or n_above == 0:
            break
        level = excess / n_above
    for k in range(len(point)):
        point[k] = max(point[k] - level, 0.0)


@compiled
def _shares_at(points: np.ndarray, moves: np.ndarray, step: float, cost: np.ndarray, shares: np.ndarray) -> float:
    """Project each row of `points + step * moves` into `shares`. Return the sum of cost * shares * moves."""
    work = 0.0
    for i in range(len(points)):
        point = shares[i]
        for k in range(len(point)):
            point[k] = points[i, k] + step * moves[i, k]
        _project(point, 1.0)
        for k in range(len(point)):
            if point[k]:
                work += cost[i] * point[k] * moves[i, k]
    return work


@compiled
def _rank_claims(
    labels: np.ndarray, cost: np.ndarray, beta: np.ndarray, scores: np.ndarray, shares: np.ndarray
) -> tuple[float, float]:
    """Turn `scores` into how far each claim is behind the strongest, and fill `shares`. Return the loss and the gap."""
    total_loss = gap = 0.0
    for i in range(len(scores)):
        strongest = -np.inf
        for k in range(scores.shape[1]):
            scores[i, k] += k != labels[i]
            strongest = max(strongest, scores[i, k])
        for k in range(scores.shape[1]):
            scores[i, k], shares[i, k] = strongest - scores[i, k], (k == labels[i]) - beta[i, k] / cost[i]
            gap += cost[i] * shares[i, k] * scores[i, k]
        total_loss += cost[i] * scores[i, labels[i]]
    return total_loss, gap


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
                point[k] = cost[i] * (k == labels[i]) - beta[i, k] + OVERSTEP * score / (norms[i] + bias_norm)
        _project(point, cost[i])
        for k in range(n_classes):
            change = cost[i] * (k == labels[i]) - point[k] - beta[i, k]
            if abs(change) > 1e-14 * cost[i]:
                beta[i, k] += change
                row_add(rows, i, change, weights[k], 0)
                weights[k, -1] += bias_norm * change


def _reach(behind: np.ndarray, last_behind: np.ndarray | None) -> float:
    """How far a class may be behind and still overtake, judging by the last change."""
    return np.inf if last_behind is None else 2 * float(np.sqrt(np.mean((behind - last_behind) ** 2)))


class _Problem:
    def __init__(self, matrix: Matrix, labels: np.ndarray, cost: np.ndarray, budget: Budget) -> None:
        self.matrix, self.labels, self.cost, self.budget = matrix, labels, cost, budget
        self.is_own = labels[:, None] == np.arange(labels.max() + 1)
        self.weights = np.zeros((self.is_own.shape[1], matrix.width + 1))
        self.beta = np.zeros(self.is_own.shape)

    @staticmethod
    def scores(matrix: Matrix, weights: np.ndarray) -> np.ndarray:
        return np.stack([matrix.multiply(row) for row in weights]).T.copy()

    @staticmethod
    def pull(matrix: Matrix, beta: np.ndarray) -> np.ndarray:
        return np.stack([matrix.combine(column) for column in beta.T.copy()])

    def measure(self) -> tuple[np.ndarray, np.ndarray, float, float]:
        """The simplex points, how far each class's claim is behind the strongest, the objective and the gap."""
        behind, shares = self.scores(self.matrix, self.weights), np.empty_like(self.beta)
        total_loss, gap = _rank_claims(self.labels, self.cost, self.beta, behind, shares)
        imbalance = self.matrix.rows.constant * np.abs(self.class_sums()).sum()
        return shares, behind, self.penalty() + total_loss, gap + imbalance

    def class_sums(self) -> np.ndarray:
        return np.asarray(np.einsum("ik->k", self.beta))

    def penalty(self) -> float:
        return float(np.einsum("kj,kj->", self.weights[:, :-1], self.weights[:, :-1])) / 2

    def descend(self, most_passes: float) -> bool:
        matrix, budget = self.matrix, self.budget
        norms = np.maximum(matrix.squared_norms(), 1e-10)
        bias_norm = matrix.rows.constant * BIAS_SHARE * float(norms.mean())
        seed, last_behind, passes_per_check = budget.seed, None, 1.0
        momentum, restart_gap, own = Momentum(self.beta, self.weights), np.inf, np.flatnonzero(self.is_own)
        while True:
            shares, behind, objective, gap = self.measure()
            if gap <= budget.relative_gap * objective or budget.spent >= most_passes or budget.is_spent:
                return bool(gap <= budget.relative_gap * objective)
            if gap < restart_gap:
                momentum, restart_gap = Momentum(self.beta, self.weights), _RESTART_AFTER * gap
            in_play = (behind <= _reach(behind, last_behind)) | (shares > 1e-12) | (self.beta != momentum.previous)
            counts = np.einsum("ik->i", in_play, dtype=np.intp)
            order = np.flatnonzero(counts > 1)
            last_behind, next_check = behind, budget.spent + passes_per_check
            passes_per_check = min(passes_per_check + 1, _PASSES_PER_CHECK)
            share_in_play, n_calls = max(counts[order].sum() / in_play.size, 0.02), 1 + len(order) // _ROWS_PER_CALL
            while budget.spent < next_check and not budget.is_spent:
                bias, sums = self.weights[:, -1].copy(), self.class_sums()
                momentum.leap(float(self.beta.take(own).sum() - self.penalty() - bias @ sums))
                self.weights[:, -1] = bias + bias_norm * (self.class_sums() - sums)
                for _ in range(2):
                    budget.spent += share_in_play
                    seed += 1
                    for part in (order[first::n_calls].copy() for first in range(n_calls)):
                        arrays = self.labels, self.cost, norms, bias_norm, part, seed, in_play, self.beta, self.weights
                        _sweep(matrix.rows, *arrays)
                    self.weights[:, -1] += bias_norm * self.class_sums()

    def finish_by_newton(self) -> bool:
        stiffness, accuracy = min(1.0, softest_start(self.cost, float(self.matrix.squared_norms().mean()))), np.inf
        if stiffness < 1:
            self.weights[:], self.beta[:] = 0.0, 0.0
        last_behind, reach = None, np.inf
        while not self.budget.is_spent:
            shares, behind, objective, gap = self.measure()
            target = self.budget.relative_gap * objective
            if gap <= target and accuracy <= target:
                return True
            accuracy = 1e-4 * max(min(gap, objective), target)
            reach = max(_reach(behind, last_behind), min(reach, 1.0) / 2)
            picked, last_behind = np.flatnonzero(((behind <= reach) | (shares > 0)).sum(axis=1) > 1), behind
            if len(picked) < 2 * self.weights.size:  # too few to pin the weights down
                picked = np.arange(len(behind))
            self._minimise(shares[picked] - stiffness * behind[picked], stiffness, accuracy, picked)
            stiffness = min(3 * stiffness, 1e8)
        return False

    def _minimise(self, points: np.ndarray, stiffness: float, accuracy: float, picked: np.ndarray) -> None:
        """Minimise the augmented Lagrangian over the `picked` rows, whose simplex points are `points` projected."""
        from scipy.optimize import brentq  # It takes 0.15 s to import, and no other linear problem needs it.

        matrix, cost, is_own = self.matrix.take(picked), self.cost[picked], self.is_own[picked]
        shares, moves = np.empty_like(points), np.zeros_like(points)
        self.beta[picked] = 0.0
        other_pull = self.pull(self.matrix, self.beta)
        promised, curvature, work, last_step = np.inf, 0.0, 0.0, self.budget.spent + _NEWTON_STEPS

        def slope(step: float) -> float:
            return step * curvature - promised + _shares_at(points, moves, step * stiffness, cost, shares) - work

        while True:
            _shares_at(points, moves, 0.0, cost, shares)
            beta = cost[:, None] * (is_own - shares)
            if promised <= accuracy or self.budget.is_spent or self.budget.spent >= last_step:
                self.beta[picked] = beta
                return
            self.budget.spent += 1
            downhill = other_pull + self.pull(matrix, beta)
            downhill[:, :-1] -= self.weights[:, :-1]
            factor = upper_factor(self._hessian(matrix, shares > 0, stiffness * cost))
            direction = dpotrs(factor, downhill.ravel())[0].reshape(downhill.shape)
            promised, curvature = (downhill * direction).sum(), (direction[:, :-1] ** 2).sum()
            moves = self.scores(matrix, direction)
            work = cost @ np.einsum("ik,ik->i", shares, moves)
            overshoots = slope(1.0) > 0.01 * promised and slope(0.0) < 0
            step = brentq(slope, 0, 1, xtol=1e-300, rtol=0.05, disp=False) if overshoots else 1.0
            self.weights += step * direction
            points += step * stiffness * moves

    def _hessian(self, matrix: Matrix, is_tied: np.ndarray, stiffness: np.ndarray) -> np.ndarray:
        """Each pair of classes that tie on a row is joined there by a spring. Only the lower triangle is right."""
        n_classes, size = self.weights.shape
        n_tied = is_tied.sum(axis=1)
        curved = np.flatnonzero(n_tied > 1)
        is_tied, scales = is_tied[curved].T.copy(), stiffness[curved] / n_tied[curved]
        hessian, unused = np.zeros((n_classes, size, n_classes, size)), np.zeros(size)
        is_lower = np.tri(size, dtype=bool)
        for first, second in combinations(range(n_classes), 2):
            both = np.flatnonzero(is_tied[first] & is_tied[second])
            if len(both):
                gram = np.zeros((size, size))
                matrix.take(curved[both]).accumulate(scales[both], unused, scales[both], gram)
                hessian[first, :, first] += gram
                hessian[second, :, second] += gram
                hessian[second, :, first] = -np.where(is_lower, gram, gram.T)
        ridge = np.append(np.ones(size - 1), _BIAS_DAMPING * stiffness.mean())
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
        pass_work = _FLOPS_PER_ENTRY * (len(problem.weights) * matrix.n_entries + _PASS_OVERHEAD)
        newton_passes = _NEWTON_STEPS * size**3 / 3 / pass_work
        most_passes = min(_PASSES_BEFORE_NEWTON + newton_passes, budget.max_iter / 2)
        converged = problem.descend(most_passes) or problem.finish_by_newton()
    problem.weights[:, -1] -= problem.weights[:, -1].mean()
    return Solution(problem.weights, problem.beta, converged)
