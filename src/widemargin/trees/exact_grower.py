"""Grows trees with exact splits, as CART does, from each row's weight and target."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.memory import aligned_empty
from widemargin.trees.class_cells import CLASS_LANES, find_cells
from widemargin.trees.exact_plan import grow_exactly
from widemargin.trees.exact_state import BEST, CLASSES, DONE, FIRST_CLASS, NUMBERS, SIGNS, START, STATE, ExactWorkspace
from widemargin.trees.forest import NO_SETS
from widemargin.trees.nodes import NODE
from widemargin.trees.presorted import BLOCK, SEGMENTS, PresortedTable
from widemargin.trees.records import filled_record
from widemargin.trees.team import Team

_THREADED_ENTRIES = 1 << 17
_PARTS_PER_THREAD = 8


@dataclass(frozen=True)
class ExactSettings:
    """Limits on a tree, which mean what they do in scikit-learn. With `resampled`, a weight is a number of rows."""

    max_depth: int | None = 1
    min_split: int = 2
    min_leaf: int = 1
    min_weight_share: float = 0.0
    least_error: bool = False
    resampled: bool = False


class ExactGrower:
    """Write to `weights`, and to `targets` if they change, call `grow`, and read `nodes` and `leaves`.

    `kind` says what the targets are; see `widemargin.trees.exact_state`. A leaf's `value` is its weighted mean
    target, and its `output` is its heaviest class.

    Attributes
    ----------
    nodes : the last tree, a view that the next one overwrites
    leaves : int32 array of shape (n_rows,); each row's node in the last tree
    """

    def __init__(
        self, table: PresortedTable, kind: int, targets: NDArray[Any], settings: ExactSettings, n_threads: int
    ) -> None:
        n_threads = n_threads if len(table.entries) >= _THREADED_ENTRIES else 1
        self._table, self._team = table, Team(n_threads)
        self._workspace = workspace = _allocate(table, kind, targets, settings, n_threads)
        self._state = workspace.state[0]
        self.weights, self.targets, self.leaves = workspace.weights, workspace.targets, workspace.leaves

    def grow(self) -> None:
        state = self._state
        state["phase"], state["effort"] = START, 0
        self._team.run(grow_exactly, (self._table, self._workspace), lambda: state["phase"] == DONE)
        self.nodes = self._workspace.nodes[: state["n_nodes"]]

    def tree(self) -> tuple[bytes, NDArray[np.uint8]]:
        """A copy of the last tree, as `Forest.from_trees` takes it."""
        return self.nodes.tobytes(), NO_SETS


def _allocate(
    table: PresortedTable, kind: int, targets: Any, settings: ExactSettings, n_members: int
) -> ExactWorkspace:
    n_rows, n_features = len(table.rows), len(table.features)
    max_depth = min(settings.max_depth or n_rows, n_rows)
    partitions = max_depth > 1 or settings.resampled
    n_classes = int(targets.max()) + 1 if kind == CLASSES else 0
    # The smaller child is grown first, so the stack is never deeper than the logarithm of the rows.
    n_slots = min(max_depth, n_rows.bit_length()) + 2 if partitions else 1
    bounds = np.zeros((n_slots, 2 * (len(table.starts) - 1)), np.int64)
    bounds[0, ::2], bounds[0, 1::2] = table.starts[:-1], table.starts[1:]
    feature_starts = table.starts[: SEGMENTS * n_features + 1 : SEGMENTS]
    shares = np.linspace(0, feature_starts[-1], 2 if n_members == 1 else _PARTS_PER_THREAD * n_members + 1)
    width = FIRST_CLASS + -(-n_classes // CLASS_LANES) * CLASS_LANES
    labels = np.array(targets if kind == CLASSES else [], np.int32)
    state = filled_record(
        STATE,
        kind=kind,
        least_error=settings.least_error,
        resampled=settings.resampled,
        n_classes=n_classes,
        max_depth=max_depth,
        min_split=min(settings.min_split, n_rows + 1),
        min_leaf=1 if settings.resampled else min(settings.min_leaf, n_rows),
        min_repeats=settings.min_leaf if settings.resampled else 0,
        min_weight_share=settings.min_weight_share,
        n_members=n_members,
    )
    sides = np.zeros(n_rows if partitions else 0, np.uint16)
    return ExactWorkspace(
        state=state,
        nodes=np.zeros(2 * min(n_rows, 2 ** min(max_depth, 31)), NODE),
        weights=np.empty(n_rows),
        targets=np.array(targets, np.float64),
        products=aligned_empty({NUMBERS: 2 * n_rows, SIGNS: n_rows, CLASSES: 0}[kind], np.float64),
        labels=labels,
        leaves=np.zeros(n_rows, np.int32),
        entries=np.zeros(len(table.entries) if partitions else 0, np.uint32),
        sides=sides,
        entry_sides=sides.view(np.uint8),
        bounds=bounds,
        stack=np.zeros((n_slots, 2), np.int64),
        sums=aligned_empty((2 + 2 * n_members) * width, np.float64).reshape(-1, width),
        blocks=np.empty((n_members, 4 * (n_rows // BLOCK + 8))),
        spare=np.empty((n_members, n_rows + BLOCK if partitions else 0), np.uint32),
        parts=np.append(np.unique(np.searchsorted(feature_starts, shares[:-1])), n_features).astype(np.int64),
        best=np.zeros(n_members, BEST),
        cells=find_cells(table, labels, width - FIRST_CLASS),
    )
