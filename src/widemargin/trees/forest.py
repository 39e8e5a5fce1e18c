"""Fitted trees as flat arrays: scoring, and sums by feature."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.memory import aligned_empty
from widemargin._runtime.threads import run_tasks, split_range, thread_count
from widemargin.trees.matrix import Matrix, as_matrix
from widemargin.trees.nodes import CODES_PER_SET, LEAF, NODE, NUMERIC
from widemargin.trees.prediction import (
    EXIT,
    FEWEST_TILED_ROWS,
    LABEL_ROOM,
    LINK,
    STEP,
    TILE_ROWS,
    add_tree_scores,
    plan_steps,
)

Floats = NDArray[np.float64]

NO_SETS = np.zeros((0, CODES_PER_SET), np.uint8)
# In rows times nodes: a task of a few milliseconds, and the least that repays waking a thread.
_TASK_WORK, _THREAD_WORK = 1 << 28, TILE_ROWS << 17
# Fetching a row, and each value that is used from a dense one, take about as long as this many nodes.
_ROW_WORK, _VALUE_WORK = 64, 8
# The allocator reuses the memory of a block this small, where it would hand out fresh pages for a larger.
_SCORES_PER_BLOCK = 15 << 10
_NO_TILE = np.zeros(0)


class Forest:
    """Trees in a row.

    Attributes
    ----------
    nodes : record array; `widemargin.trees.nodes` describes the fields
    starts : int64 array of shape (n_trees + 1,); tree t is ``nodes[starts[t]:starts[t + 1]]``
    category_sets : uint8 array of shape (n_sets, 255); 1 where a category goes left
    """

    def __init__(self, nodes: NDArray[Any], starts: NDArray[np.int64], category_sets: NDArray[np.uint8] = NO_SETS):
        if len(nodes) >= 1 << 31:
            raise ValueError(f"The trees have {len(nodes):,} nodes; the limit is {(1 << 31) - 1:,}.")
        self.nodes, self.starts, self.category_sets = nodes, starts, category_sets

    @classmethod
    def from_trees(cls, trees: Iterable[tuple[bytes, NDArray[np.uint8]]]) -> Self:
        """Join trees, each given as the bytes of its nodes and its own category sets, in the order of its nodes."""
        parts, sets = zip(*trees, strict=True)
        nodes = np.frombuffer(bytearray().join(parts), NODE)
        starts = np.cumsum([0, *map(len, parts)]) // NODE.itemsize
        if not any(map(len, sets)):
            return cls(nodes, starts)
        categorical = nodes["category_set"] != NUMERIC
        nodes["category_set"][categorical] = np.arange(categorical.sum())
        return cls(nodes, starts, np.concatenate(sets))

    def tree(self, index: int) -> tuple[bytes, NDArray[np.uint8]]:
        """One tree, as `from_trees` takes it."""
        nodes = self.nodes[self.starts[index] : self.starts[index + 1]]
        sets = nodes["category_set"]
        return nodes.tobytes(), self.category_sets[sets[sets != NUMERIC]]

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.nodes, self.starts, self.category_sets)

    @property
    def n_leaves(self) -> int:
        return (len(self.nodes) + len(self)) // 2

    @property
    def tree_of_node(self) -> NDArray[np.int64]:
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def with_leaves(self, values: Any, outputs: Any) -> Self:
        """The same splits with other `value` and `output` fields."""
        nodes = self.nodes.copy()
        nodes["value"], nodes["output"] = values, outputs
        return type(self)(nodes, self.starts, self.category_sets)

    @cached_property
    def ranked(self) -> tuple[Floats, Self]:
        """The distinct values of the nodes, and a forest whose tree t gives output t the rank of its leaf's value."""
        values, ranks = np.unique(self.nodes["value"], return_inverse=True)
        return values, self.with_leaves(ranks, self.tree_of_node)

    def feature_sums(self, amounts: Floats, n_features: int) -> Floats:
        """Add up an amount for each node by the feature that it splits on."""
        splits = self.nodes["feature"] != LEAF
        return np.bincount(self.nodes["feature"][splits], amounts[splits], n_features).astype(np.float64)

    @cached_property
    def _needs(self) -> tuple[int, int]:
        """The fewest features and outputs."""
        return int(self.nodes["feature"].max(initial=0)) + 1, int(self.nodes["output"].max()) + 1

    @cached_property
    def _compiled(self) -> tuple[Any, ...]:
        # A model that joblib has memory-mapped is read-only, for which Numba would compile again.
        nodes, starts = (array if array.flags.writeable else array.copy() for array in (self.nodes, self.starts))
        sets = np.packbits(self.category_sets, axis=1, bitorder="little").view("<i8")
        features = self.nodes["feature"]
        used = np.unique(features[features != LEAF]).astype(np.int64)
        plan = np.empty(len(nodes) // 2, STEP), np.empty(len(nodes), EXIT), np.empty(len(nodes), LINK)
        plan_steps(nodes, starts, used, *plan)
        return nodes, starts, sets, *plan, used, used[:0]

    @cached_property
    def _compiled_for_sparse(self) -> tuple[Any, ...]:
        """Adds each feature's place in a tile. Unused ones, and all beyond the last entry, go to the spare columns."""
        *arrays, used, _ = self._compiled
        places = np.full(used.max(initial=0) + 2, 2 * TILE_ROWS * len(used))
        places[used] = 2 * TILE_ROWS * np.arange(len(used))
        return *arrays, used, places

    def add_scores(self, X: Any, scores: Floats, n_jobs: int | None, trees: tuple[int, int] | None = None) -> None:
        """Add the leaves of a range of trees (default: all) to `scores`, C-ordered, of shape (n_outputs, n_rows)."""
        if scores.shape[1] != X.shape[0]:
            raise ValueError("There is not one column of scores for each row.")
        matrix, trees = as_matrix(X), trees or (0, len(self))
        blocks, n_threads = self._plan_blocks(X, len(scores), trees, n_jobs)
        run_tasks(lambda rows: self.add_range(matrix, rows, trees, scores, 0), blocks, n_threads)

    def map_scores(
        self, X: Any, start: Floats, finish: Callable[[Floats], NDArray[Any]], n_jobs: int | None
    ) -> NDArray[Any]:
        """Add all trees to the scores `start`, and let `finish` turn them into an answer for each row.

        It gets a block of shape (n_outputs, n_rows) at a time, which it may overwrite. With few trees, touching the
        fresh pages of every row's scores would take longer than scoring.
        """
        matrix, trees = as_matrix(X), (0, len(self))
        blocks, n_threads = self._plan_blocks(X, len(start), trees, n_jobs)

        def answer(rows: tuple[int, int]) -> NDArray[Any]:
            scores = start[:, None].repeat(rows[1] - rows[0], axis=1)
            self.add_range(matrix, rows, trees, scores, rows[0])
            return finish(scores)

        if len(blocks) == 1:
            return answer(blocks[0])
        like = finish(start[:, None].copy())
        answers = np.empty((X.shape[0], *like.shape[1:]), like.dtype, order="F")
        run_tasks(lambda rows: np.copyto(answers[slice(*rows)], answer(rows)), blocks, n_threads)
        return answers

    def _plan_blocks(
        self, X: Any, n_outputs: int, trees: tuple[int, int], n_jobs: int | None
    ) -> tuple[list[tuple[int, int]], int]:
        """Ranges of rows, and the threads to score them on."""
        n_rows, n_features = X.shape
        if n_features < self._needs[0] or n_outputs < self._needs[1]:
            raise ValueError("The trees do not fit this input or these settings. Fit the model again.")
        if n_rows <= TILE_ROWS:
            return [(0, n_rows)], 1
        n_values = len(self._compiled[-2]) if isinstance(X, np.ndarray) else 0
        work = n_rows * (int(self.starts[trees[1]] - self.starts[trees[0]]) + _ROW_WORK + n_values * _VALUE_WORK)
        n_threads = 1 if work < _THREAD_WORK else thread_count(n_jobs)
        n_turns = 1 + max(work // _TASK_WORK, n_rows * n_outputs // _SCORES_PER_BLOCK) // n_threads
        return split_range(n_rows, n_threads * max(n_turns, min(n_threads, 2)), TILE_ROWS), n_threads

    def add_range(self, matrix: Matrix, rows: tuple[int, int], trees: tuple[int, int], out: Floats, shift: int) -> None:
        """Add a range of trees to ``out[:, row - shift]`` for a range of rows, on this thread."""
        few = rows[1] - rows[0] < FEWEST_TILED_ROWS
        arrays = self._compiled_for_sparse if matrix.row_starts.size and not few else self._compiled
        tile = _NO_TILE if few else aligned_empty(2 * TILE_ROWS * (len(arrays[-2]) + 1), np.float64)
        tile.fill(0)
        add_tree_scores(matrix, rows, trees, arrays, tile, np.empty(LABEL_ROOM, np.int64), out, shift)
