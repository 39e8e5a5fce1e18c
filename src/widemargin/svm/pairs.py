"""The one-against-one problems of a classification, and the quick way to solve many small ones.

Small problems spend longer in Python than in SMO. So where the whole kernel matrix fits in the cache, one compiled
loop takes SMO through every pair. Any pair that this leaves unfinished or in doubt goes on to the full solver.
"""

from typing import Any

import numpy as np

from widemargin._runtime.jit import compiled
from widemargin._runtime.simd import prefetch
from widemargin.svm.classes import Classes
from widemargin.svm.formulations import Task, margin_dual
from widemargin.svm.kernel import panel_width
from widemargin.svm.products import Array
from widemargin.svm.smo import STATE_LINES, Tile, most_steps, smo
from widemargin.svm.solutions import Solutions
from widemargin.svm.solver import aim, suits_float32
from widemargin.svm.tiles import stored_tile

_LARGEST_SMALL_PAIR = 1024
_LARGEST_PREFETCHED = 256  # Such a pair needs most of its rows, and fetching them singly would wait on memory.
_FEWEST_FLOAT32_ROWS = 2000


class Pairs:
    """The variables of every pair of classes in turn, (0, 1), (0, 2), ..., each with its first class first.

    ``rows`` are the data rows in order of class. Each variable has a ``position`` there, a ``sign``, and the class
    that its row is set against, its ``rival``.
    """

    def __init__(self, classes: Classes) -> None:
        self.n_classes = n_classes = len(classes.names)
        order = np.argsort(classes.labels.astype(np.min_scalar_type(n_classes)), kind="stable")
        counts = np.bincount(classes.labels)
        self.rows, self.starts = order if classes.kept is None else classes.kept[order], counts.cumsum() - counts
        self.members = np.array([(i, j) for i in range(n_classes) for j in range(i + 1, n_classes)])
        lengths = counts[self.members.ravel()]
        ends = lengths.cumsum()
        self.edges = np.concatenate([[0], ends[1::2]])
        self.positions = np.arange(ends[-1]) + (self.starts[self.members.ravel()] + lengths - ends).repeat(lengths)
        self.rivals = self.members[:, ::-1].ravel().repeat(lengths)
        self.signs = np.array([1.0, -1.0] * len(self.members)).repeat(lengths)
        self.weights = (classes.row_weight * classes.class_weight[classes.labels])[order][self.positions]
        self.sizes = self.edges[1:] - self.edges[:-1]
        self._matrix: Array | None = None

    def unsolved(self, C: float) -> Solutions:
        """The soft-margin problems, at zero."""
        return Solutions.unsolved(
            margin_dual(self.rows[self.positions], self.signs, C * self.weights), self.signs, self.edges
        )

    def solve_small(self, task: Task, solutions: Solutions) -> Array:
        """Solve what the quick way can of soft-margin problems with a finite C. Return the numbers of the rest."""
        dual, resources, n_rows = solutions.dual, task.resources, len(self.rows)
        magnitudes = task.gram.magnitudes[dual.rows]
        rough = n_rows >= _FEWEST_FLOAT32_ROWS and suits_float32(task.gram, magnitudes, dual, self.signs)
        gram = task.gram.single if rough else task.gram
        length, largest = gram.padded(n_rows), gram.padded(int(self.sizes.max()))
        fits = n_rows * length * gram.dtype.itemsize <= resources.cache_bytes
        if largest > _LARGEST_SMALL_PAIR or not fits or not (rough or solutions.is_exact.all()):
            return np.arange(len(solutions))
        if self._matrix is None or self._matrix.dtype != gram.dtype:  # It serves each C of a path.
            self._matrix = resources.buffer("all pairs", n_rows * length, gram.dtype).reshape(n_rows, length)
            gram.store_block(*gram.both_sides(self.rows, resources), self._matrix, np.arange(n_rows), resources)
        stored, diagonal = stored_tile(gram, self._matrix, self.positions), gram.diagonal[dual.rows]
        targets = np.array([aim(task.tol, size, rough, task.verify) for size in self.sizes.tolist()])

        def solve(first: int, last: int) -> None:
            memory = resources.buffer("tile", (largest + STATE_LINES) * largest, gram.dtype)
            arrays = diagonal, dual.beta, dual.gradient, dual.lower, dual.upper
            _solve_each(stored, memory, self.edges, *arrays, gram.rounding, targets, solutions.n_iter, first, last)

        resources.share_out(solve, len(solutions), 100.0 * float((self.sizes**2).sum()))
        up, down, _, _ = dual.slopes()
        highest, lowest = np.maximum.reduceat(up, self.edges[:-1]), np.minimum.reduceat(down, self.edges[:-1])
        free = dual.free()
        n_free = solutions.sums(free)
        mean_free = solutions.sums(np.where(free, up, 0)) / np.maximum(n_free, 1)
        solutions.intercepts[:] = np.where(n_free > 0, mean_free, (highest + lowest) / 2)
        solutions.gaps[:], solutions.is_exact[:] = highest - lowest, not rough
        errors = gram.rounding_error(dual.beta * magnitudes, solutions.sums) * np.maximum.reduceat(
            magnitudes, self.edges[:-1]
        )
        trusted = solutions.gaps + 2 * errors < task.tol if task.verify else errors < 5 * task.tol
        return np.flatnonzero(~(trusted & (solutions.gaps < np.minimum(1.4 * targets, task.tol))))


@compiled
def _solve_each(
    stored: Any,
    memory: Array,
    edges: Array,
    diagonal: Array,
    beta: Array,
    gradient: Array,
    lower: Array,
    upper: Array,
    rounding: float,
    targets: Array,
    n_iter: Array,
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
            size,
            (0.0, 0.0),
            rounding,
            targets[pair],
            most_steps(size),
        )
