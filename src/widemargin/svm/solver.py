"""The dual solver: decomposition into working sets, with shrinking, in the cheapest precision that is safe.

A working set of the worst violators is solved on its own tile of the kernel matrix, by SMO and, if that crawls, by
Newton steps. One pass then updates every gradient from the variables that changed. When most variables are far from
violating, the rest are solved as a smaller problem in the same way, and the net change is applied.

Large problems use float32 kernel values with a float64 gradient. Rows whose verdict could hang on rounding are then
recomputed in float64, and the solver goes on, in float64 if need be, until the true gap is under the tolerance.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from math import inf

import numpy as np

from widemargin.svm import newton, working_set
from widemargin.svm.active_set import ActiveSet
from widemargin.svm.dual import Dual, Slopes
from widemargin.svm.gram import Gram
from widemargin.svm.products import Array
from widemargin.svm.resources import Resources
from widemargin.svm.smo import STATE_LINES, Tile, most_steps, smo
from widemargin.svm.tiles import KeptTile, largest_tile, make_tile

_REACH = 0.1  # Shrinking keeps the variables that are within this share of the gap of violating.
_SMALLEST_FLOAT32 = 512
_SMALLEST_INEXACT = 129  # Below this, full precision costs only microseconds more.
_LEAST_ROOM = 0.1  # of the tolerance
_PATIENCE = 30  # Rounds without a better gap, once that is down to rounding error.


class Halt(Enum):
    """Why the solver stopped short of its target."""

    ITERATIONS = "iterations"
    ROUNDING = "rounding"
    UNBOUNDED = "unbounded"
    NO_MARGIN = "no margin"


@dataclass(frozen=True)
class Task:
    """How to solve: the kernel, the means and the stopping rules. ``report`` is told each round's gap.

    Without ``verify``, rounding errors that are smaller than ``tol`` go unchecked. That is enough to score a fold.
    """

    gram: Gram
    resources: Resources
    tol: float
    shrinking: bool = True
    max_iter: int = -1
    report: Callable[[float], None] | None = None
    verify: bool = True
    kept_tile: KeptTile | None = None


def suits_float32(gram: Gram, magnitudes: Array, dual: Dual, linear: Array) -> bool:
    """Whether a problem's numbers are of a size that makes float32 worth trying."""
    if not gram.allows_float32:
        return False
    box = (dual.upper - dual.lower).max()
    return bool(1e-3 < magnitudes.max() < 100 and 1e-9 < box < 1e7 and np.abs(linear).max() < 1e9)


def aim(tol: float, size: int, in_float32: bool, verify: bool) -> float:
    """The gap to descend to. In float32 it leaves room for rounding error."""
    if in_float32:
        return tol * (0.7 if verify else 0.99)
    return tol * (1e-7 if size < _SMALLEST_INEXACT else 0.99)


class Solver:
    """Improves ``dual`` in place. ``linear`` is its term p."""

    def __init__(self, task: Task, dual: Dual, linear: Array) -> None:
        self.task, self.dual, self.linear, self.resources = task, dual, linear, task.resources
        self.exact_gram = gram = task.gram
        self.n_iter, self.max_iter = 0, task.max_iter if task.max_iter >= 0 else inf
        self.halt: Halt | None = None
        self.unbounded_above = inf  # A coefficient of this size counts as infinite.
        self.magnitudes = gram.magnitudes[dual.rows]
        rough = len(dual) >= _SMALLEST_FLOAT32 and suits_float32(gram, self.magnitudes, dual, linear)
        self.gram = gram.single if rough else gram
        self._newton_credit = 0.0

    def recompute_gradient(self, members: Array | slice = slice(None), gram: Gram | None = None) -> None:
        """Compute g afresh from beta."""
        dual = self.dual
        support = np.flatnonzero(dual.beta)
        sums = (gram or self.gram).weighted_sums(
            dual.rows[members], dual.rows[support], dual.beta[support], self.resources
        )
        dual.gradient[members] = self.linear[members] - sums

    def solve(self, tol: float) -> float:
        """Bring the gap under ``tol``, or set ``halt``. Return the gap."""
        if self.gram is not self.exact_gram:
            gap = self._refine(tol)
            if gap < tol or self.halt is Halt.ITERATIONS:
                return gap
            self.gram = self.exact_gram
            self.recompute_gradient()
        return self._refine(tol)

    def _refine(self, tol: float) -> float:
        """Descend, then replace the gradient by an accurate one wherever it matters; a few times if need be."""
        target = aim(tol, min(len(self.dual), len(self.gram.norms)), self.gram is not self.exact_gram, self.task.verify)
        for _ in range(4):
            self.halt, self._tol = None, tol
            self._descend(self.dual, target, 0)
            slopes = self.dual.slopes()
            if self.halt in (Halt.ITERATIONS, Halt.UNBOUNDED) or (self.halt and self.gram is not self.exact_gram):
                break
            errors = self._errors()
            if slopes.gap + 2 * errors.max() < tol or (not self.task.verify and np.median(errors) < 5 * tol):
                break
            doubtful = slopes.within(2 * errors + errors.max(where=slopes.within(errors), initial=0))
            self.recompute_gradient(np.flatnonzero(doubtful), self.exact_gram)
            slopes = self.dual.slopes()
            errors[doubtful] = 0
            if _widened_gap(slopes, errors) < tol:
                break
            target = min(target, tol / 2)
        else:
            self.halt = Halt.ROUNDING
            return slopes.gap if self.gram is self.exact_gram else inf
        if self.halt is Halt.ROUNDING and self.gram is not self.exact_gram:
            return inf
        if slopes.gap < tol and self.halt is not Halt.UNBOUNDED:
            self.halt = None
        return slopes.gap

    def _errors(self) -> Array:
        """The most that rounding may have moved each gradient."""
        return np.asarray(self.magnitudes * self.gram.rounding_error(self.dual.beta * self.magnitudes))

    def _target_sparing_the_check(self, target: float) -> float:
        """A lower target, if one within reach leaves room for any rounding error."""
        room = self._tol - 2.1 * float(self._errors().max())
        return min(target, room) if room > _LEAST_ROOM * self._tol else target

    def resolution(self) -> float:
        """The smallest difference in g that float64 can be trusted to show."""
        return float(
            self.exact_gram.rounding_error(self.dual.beta * self.magnitudes) * self.magnitudes.sum() / len(self.dual)
        )

    def _goes_on(self, dual: Dual, slopes: Slopes, target: float, history: list[float]) -> bool:
        """Whether to take another round. ``history`` collects this problem's gaps."""
        self.resources.check_cancelled()
        if self.halt or slopes.gap < target:
            return False
        history.append(slopes.gap)
        if self.task.report and dual is self.dual:
            self.task.report(slopes.gap)
        if self.n_iter >= self.max_iter:
            self.halt = Halt.ITERATIONS
        elif self.unbounded_above < inf and np.abs(dual.beta).max() > self.unbounded_above:
            self.halt = Halt.UNBOUNDED
        elif len(history) % 4 == 0:
            magnitudes = self.gram.magnitudes[dual.rows]
            error = magnitudes[slopes.within(0.0)].max() * self.gram.rounding_error(dual.beta * magnitudes)
            error += 1e-15 * max(abs(band.middle) + dual.epsilon for band in slopes.bands)
            stuck = len(history) > _PATIENCE and min(history[-_PATIENCE:]) > 0.9 * min(history[:-_PATIENCE])
            too_coarse = self.gram is not self.exact_gram and error > max(100 * self._tol, slopes.gap)
            if too_coarse or (stuck and min(history) < 4 * error):
                self.halt = Halt.ROUNDING
        return not self.halt

    def _descend(self, dual: Dual, target: float, depth: int) -> None:
        """Bring the gap of a problem, as its running gradient shows it, under ``target``."""
        if self.task.kept_tile or len(dual) <= largest_tile(self.gram):
            get_tile = self.task.kept_tile.get if self.task.kept_tile else make_tile
            self._solve_tile(dual, get_tile(self.gram, dual.rows, self.resources), target, inf)
            return
        active = ActiveSet(self.gram, dual, depth, self.resources)
        members = np.empty(0, np.intp)
        history: list[float] = []
        while True:
            slopes = dual.slopes()
            if active.is_caching and dual is self.dual and self.task.verify and slopes.gap < 4 * target:
                # A few more rounds on stored rows cost less than making them all again in float64.
                target = self._target_sparing_the_check(target)
            if not self._goes_on(dual, slopes, target, history):
                return
            in_play = slopes.within(_REACH * slopes.gap) if self.task.shrinking and not active.is_caching else None
            if in_play is not None and np.count_nonzero(in_play) < len(dual) / 2:
                members = np.flatnonzero(in_play)
                # The smaller the part, the more its solve is worth beside the update of the whole.
                reduction = 0.5 * (len(members) / len(dual)) ** 2
                nested = True
            else:
                members, reduction = working_set.choose_working_set(dual, slopes, members, active.is_caching)
                nested = not active.is_caching and len(members) > max(working_set.SIZE, largest_tile(self.gram))
            part, goal = dual.subset(members), max(0.9 * target, reduction * slopes.gap)
            if nested:
                active.release_cache()
                self._descend(part, goal, depth + 1)
            else:
                self._solve_tile(part, active.tile(members), goal, 4)
            if not active.move(members, part.beta):
                self.halt = self.halt or Halt.ROUNDING

    def _solve_tile(self, dual: Dual, tile: Tile, target: float, most_rounds: float) -> None:
        dtype, length = self.gram.dtype, tile.matrix.shape[1]
        state = self.resources.buffer("state", STATE_LINES * length, dtype).reshape(STATE_LINES, length)
        arrays = self.gram.diagonal[dual.rows], dual.beta, dual.gradient, dual.lower, dual.upper
        rounding = self.gram.rounding
        history: list[float] = []
        while len(history) < most_rounds and self._goes_on(dual, slopes := dual.slopes(), target, history):
            levels = slopes.bands[0].middle, slopes.bands[-1].middle
            # The tile's own copy of g drifts by a few roundings of the gap, and is renewed each round.
            goal = max(0.99 * target, 100 * rounding * slopes.gap)
            limit = int(min(most_steps(len(dual)), self.max_iter - self.n_iter))
            n_steps = smo(tile, state, *arrays, dual.epsilon, dual.split, levels, rounding, goal, limit)
            self.n_iter += n_steps
            self._newton_credit += n_steps * (60 + length * dtype.itemsize / 20)
            if n_steps == 0:
                self.halt = Halt.ROUNDING
            elif n_steps == limit and self.n_iter < self.max_iter:
                n_free = int(np.count_nonzero(dual.free()))
                if self._newton_credit > newton.factorisation_cost(n_free):
                    self._newton_credit -= newton.take_newton_steps(dual, tile, self.resources)


def _widened_gap(slopes: Slopes, errors: Array) -> float:
    """The largest that the gap can be, if each slope is off by at most its error."""
    up, down = slopes.up + errors, slopes.down - errors
    return max(float(up[band.members].max() - down[band.members].min()) for band in slopes.bands)
