"""The quick way to solve many small one-against-one problems.

Small problems spend longer in Python than in SMO. So where the whole kernel matrix fits in the cache, one compiled
loop takes SMO through every pair. Any pair that this leaves unfinished or in doubt goes on to the full solver.
"""

from typing import Any

import numpy as np

from widemargin._runtime.jit import compiled
from widemargin._runtime.simd import prefetch
from widemargin.svm.formulations import as_soft_margin
from widemargin.svm.gram import Gram
from widemargin.svm.kernel import panel_width
from widemargin.svm.pairs import Pairs
from widemargin.svm.products import Array
from widemargin.svm.smo import STATE_LINES, Tile, most_steps, smo
from widemargin.svm.solutions import Solutions
from widemargin.svm.solver import Task, aim, suits_float32
from widemargin.svm.tiles import stored_tile

_LARGEST_SMALL_PAIR = 1024
_LARGEST_PREFETCHED = 256  # Such a pair needs most of its rows, and fetching them singly would wait on memory.
_FEWEST_FLOAT32_ROWS = 2000


def solve_soft_margins(task: Task, pairs: Pairs, solutions: Solutions) -> Array:
    """Solve what can be of soft-margin problems with a finite C, in place. Return the numbers of the rest."""
    dual, magnitudes = solutions.dual, task.gram.magnitudes[solutions.dual.rows]
    rough = len(pairs.rows) >= _FEWEST_FLOAT32_ROWS and suits_float32(task.gram, magnitudes, dual, pairs.signs)
    gram = task.gram.single if rough else task.gram
    if not (_are_small(task, gram, pairs) and (rough or solutions.is_exact.all())):
        return np.arange(len(solutions))
    targets = np.array([aim(task.tol, size, rough, task.verify) for size in pairs.sizes.tolist()])
    _descend(task, gram, pairs, solutions, pairs.sizes, targets)
    solutions.intercepts[:], solutions.gaps[:] = solutions.multipliers(pairs.edges[:-1])
    solutions.is_exact[:] = not rough
    errors = _errors(gram, solutions, magnitudes)
    trusted = solutions.gaps + 2 * errors < task.tol if task.verify else errors < 5 * task.tol
    return np.flatnonzero(~(trusted & (solutions.gaps < np.minimum(1.4 * targets, task.tol))))


def solve_nu(task: Task, pairs: Pairs, solutions: Solutions, nu: float) -> Array:
    """The same for nu problems, which come as unsolved soft-margin ones with C=1. Only solved ones mean anything."""
    if len(pairs.rows) >= _FEWEST_FLOAT32_ROWS or not _are_small(task, task.gram, pairs):
        return np.arange(len(solutions))
    dual, starts = solutions.dual, pairs.class_starts
    totals = np.add.reduceat(pairs.weights, starts).reshape(-1, 2)
    shares, before = nu * totals.sum(axis=1) / 2, pairs.weights.cumsum() - pairs.weights
    ends = (before[starts] + shares.repeat(2)).repeat(pairs.class_sizes)
    dual.beta[:], dual.gradient[:] = pairs.signs * (ends - before).clip(0, pairs.weights), 0
    # A running sum over all pairs loses digits where the weights differ widely.
    is_plain = (abs(np.add.reduceat(abs(dual.beta), starts).reshape(-1, 2).T - shares) < 1e-11 * shares).all(axis=0)
    targets = np.array([aim(task.tol / 4, size, False, True) for size in pairs.sizes.tolist()])
    _descend(task, task.gram, pairs, solutions, pairs.class_sizes[::2].copy(), targets, from_no_gradient=True)
    levels, gaps = (each.reshape(-1, 2) for each in solutions.multipliers(starts))
    levels, gaps = np.where(np.isfinite(levels), levels, np.nan), gaps.max(axis=1)
    margins = (levels[:, 1] - levels[:, 0]) / 2
    errors = _errors(task.gram, solutions, task.gram.magnitudes[dual.rows])
    is_solved = is_plain & (np.maximum(gaps, 0) + 2 * errors < min(task.tol, 0.1) * margins)
    scales = 1 / np.where(is_solved, margins, 1.0)
    solutions.dual = as_soft_margin(dual, pairs.signs, solutions.spread(scales))
    solutions.intercepts[:], solutions.gaps[:] = scales * levels.sum(axis=1) / 2, scales * gaps
    return np.flatnonzero(~is_solved)


def _are_small(task: Task, gram: Gram, pairs: Pairs) -> bool:
    n_bytes = len(pairs.rows) * gram.padded(len(pairs.rows)) * gram.dtype.itemsize
    return task.max_iter < 0 and pairs.sizes.max() <= _LARGEST_SMALL_PAIR and n_bytes <= task.resources.cache_bytes


def _errors(gram: Gram, solutions: Solutions, magnitudes: Array) -> Array:
    """The most that rounding may have moved a gradient of each problem."""
    per_unit = gram.rounding_error(solutions.dual.beta * magnitudes, solutions.sums)
    return np.asarray(per_unit * np.maximum.reduceat(magnitudes, solutions.edges[:-1]))


def _descend(
    task: Task,
    gram: Gram,
    pairs: Pairs,
    solutions: Solutions,
    splits: Array,
    targets: Array,
    from_no_gradient: bool = False,
) -> None:
    """``splits`` are the sizes of the pairs' first groups. ``from_no_gradient`` says that g still lacks -K.beta."""
    dual, resources, largest = solutions.dual, task.resources, gram.padded(int(pairs.sizes.max()))
    stored = stored_tile(gram, pairs.kernel_matrix(gram, resources), pairs.positions)
    arrays = gram.diagonal[dual.rows], dual.beta, dual.gradient, dual.lower, dual.upper
    stopping = gram.rounding, targets, solutions.n_iter

    def solve(first: int, last: int) -> None:
        memory = resources.buffer("tile", (largest + STATE_LINES) * largest, gram.dtype)
        _solve_each(stored, memory, pairs.edges, splits, *arrays, *stopping, from_no_gradient, first, last)

    resources.share_out(solve, len(solutions), 100.0 * float((pairs.sizes**2).sum()))


@compiled
def _solve_each(
    stored: Any,
    memory: Array,
    edges: Array,
    splits: Array,
    diagonal: Array,
    beta: Array,
    gradient: Array,
    lower: Array,
    upper: Array,
    rounding: float,
    targets: Array,
    n_iter: Array,
    from_no_gradient: bool,
    first: int,
    last: int,
) -> None:
    width = panel_width(memory)
    for pair in range(first, last):
        start, stop = edges[pair], edges[pair + 1]
        size = stop - start
        length = (size + width - 1) // width * width
        lines = np.empty(size + 1, np.intp)
        for i in range(size):
            lines[i] = -1
        lines[size] = 0
        if size <= _LARGEST_PREFETCHED:
            for i in range(start, stop):
                for k in range(start, stop + 15, 16):
                    prefetch(stored.rows, stored.picks[i] * stored.rows.shape[1] + stored.picks[min(k, stop - 1)])
        for i in range(start, stop if from_no_gradient else start):
            if beta[i] != 0:
                row = stored.rows[stored.picks[i]]
                for k in range(start, stop):
                    gradient[k] -= beta[i] * row[stored.picks[k]]
        tile = Tile(
            memory[STATE_LINES * length : (STATE_LINES + size) * length].reshape(size, length),
            lines,
            stored.picks[start:stop],
            stored.kernel,
            stored.rows,
            stored.panels,
            stored.offsets,
            stored.n_columns,
        )
        n_iter[pair] = smo(
            tile,
            memory[: STATE_LINES * length].reshape(STATE_LINES, length),
            diagonal[start:stop],
            beta[start:stop],
            gradient[start:stop],
            lower[start:stop],
            upper[start:stop],
            np.float64(0),
            splits[pair],
            (0.0, 0.0),
            rounding,
            targets[pair],
            most_steps(size),
        )
