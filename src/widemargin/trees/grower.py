"""Grows trees on a binned table, best leaf first, from each row's gradient and Hessian."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.memory import aligned_empty
from widemargin.trees.binning import DENSE_STRIDE, ROW_PADDING, BinnedTable
from widemargin.trees.forest import NO_SETS
from widemargin.trees.growth_plan import grow
from widemargin.trees.growth_state import DONE, START, STATE, TOUCHED, WORK, Workspace
from widemargin.trees.growth_tasks import KEYS_PER_PART, N_BYTES
from widemargin.trees.histogram import PREFETCH_ROWS
from widemargin.trees.nodes import CODES_PER_SET, LEAF, NODE, NUMERIC
from widemargin.trees.records import filled_record
from widemargin.trees.sampling import draw_rows
from widemargin.trees.splitting import SCAN_ROOM
from widemargin.trees.team import Team

_POOL_BYTES = 1 << 28
_UNLIMITED = 1 << 40
# A chunk's copied rows, and the histograms of one scan task, should stay in the second-level cache.
_CHUNK_BYTES, _LONGEST_CHUNK, _SLOTS_PER_PART = 1 << 18, 8192, 2048
# A column earns a copy by splitting a node that has at least one in this many of the rows.
_COPIED_NODE_RATIO = 16
# Categories with fewer rows than this are not ordered, and it is added to the Hessian of those that are.
_CATEGORY_ROWS = 10


@dataclass(frozen=True)
class TreeSettings:
    """`row_hessian` is the Hessian of a typical row at the start, which gives the fixed limits their units."""

    max_leaves: int | None = 31
    max_depth: int | None = None
    min_leaf: int = 20
    l2: float = 0.0
    rate: float = 1.0
    max_step: float = np.inf
    min_hessian: float = 0.0
    row_hessian: float = 1.0
    feature_share: float = 1.0
    row_share: float = 1.0
    #: Flags of shape (n_groups, n_features): the features on a path must all lie in one group.
    groups: NDArray[np.uint8] | None = None
    most_distinct: int | None = None


class HistogramGrower:
    """Write each row's gradient and Hessian to `derivatives`, call `grow`, and read `nodes` and `leaves`.

    Attributes
    ----------
    derivatives : float64 array; gradient and Hessian alternate, and it is padded to a multiple of 8 rows
    nodes : the last tree, a view that the next one overwrites
    leaves : int32 array of shape (n_rows,); each row's node in the last tree, until `derivatives` is written
    """

    def __init__(self, table: BinnedTable, n_features: int, settings: TreeSettings, n_threads: int) -> None:
        self._table, self._team = table, Team(n_threads)
        self._n_drawn = max(1, round(settings.row_share * table.n_rows))
        self._workspace = _allocate(table, n_features, settings, self._n_drawn, n_threads)
        self._may_copy = table.n_spare_columns > 0
        self._state = self._workspace.state[0]
        self.derivatives = self._workspace.pairs.view(np.float64)
        self.leaves = self._workspace.leaves

    def grow(self, gradient_total: float, hessian_total: float, seed: int = 0, output: int = 0) -> None:
        """Grow a tree, given the sums of the absolute gradients and of the Hessians. It uses up `derivatives`."""
        state, workspace = self._state, self._workspace
        state["real_g"], state["real_h"], state["seed"], state["output"] = gradient_total, hessian_total, seed, output
        state["phase"], state["effort"] = START, 0
        if self._n_drawn < self._table.n_rows:
            draw_rows(workspace.order, self._table.n_rows, self._n_drawn, seed)
        self._team.run(grow, (self._table, workspace), lambda: state["phase"] == DONE)
        self.nodes = workspace.nodes[: state["n_nodes"]]
        if self._may_copy:
            splits = workspace.work[: len(self.nodes)][self.nodes["feature"] != LEAF]
            self._table.copy_columns(splits["column"][splits["count"] * _COPIED_NODE_RATIO >= self._n_drawn])

    def drawn_rows(self) -> NDArray[np.bool_] | None:
        """Which rows the last tree learnt from; None for all."""
        if self._n_drawn == self._table.n_rows:
            return None
        draw_rows(self._workspace.order, self._table.n_rows, self._n_drawn, int(self._state["seed"]))
        drawn = np.zeros(self._table.n_rows, bool)
        drawn[self._workspace.order[: self._n_drawn]] = True
        return drawn

    def tree(self) -> tuple[bytes, NDArray[np.uint8]]:
        """A copy of the last tree, as `Forest.from_trees` takes it."""
        data = self.nodes.tobytes()
        if not self._workspace.sets.size:
            return data, NO_SETS
        categorical = np.flatnonzero(self.nodes["category_set"] != NUMERIC)
        return data, self._workspace.sets.reshape(-1, N_BYTES)[categorical, :CODES_PER_SET]


def _allocate(table: BinnedTable, n_features: int, settings: TreeSettings, n_drawn: int, n_members: int) -> Workspace:
    columns, n_rows = table.columns, table.n_rows
    most_leaves = min(max(1, n_drawn // settings.min_leaf), 2 ** min(settings.max_depth or 40, 40))
    max_leaves = min(most_leaves, settings.max_leaves or most_leaves)
    n_slots = int(columns["n_slots"].sum())
    tally_size = 2 * max(table.n_dense * DENSE_STRIDE, int((columns["tally"] + columns["n_slots"]).max(initial=0)))
    chunk = min(max(_CHUNK_BYTES // (table.n_dense + 16), 1024), _LONGEST_CHUNK, n_rows + 63) // 64 * 64
    # Only as many leaves as there are splits to come can still be split. Without a limit the order is depth first.
    best_first = max_leaves < most_leaves
    n_histograms = max(2, min(max_leaves // 2 + 2 if best_first else 32, _POOL_BYTES // (16 * n_slots + 1)))
    n_parts = max(n_slots // _SLOTS_PER_PART, 1 if n_members == 1 else 2 * n_members)
    parts = np.unique([0, *np.searchsorted(columns["slot"], np.linspace(0, n_slots, n_parts + 1))])
    state = filled_record(
        STATE,
        max_leaves=max_leaves,
        max_depth=min(settings.max_depth or _UNLIMITED, _UNLIMITED),
        min_leaf=min(settings.min_leaf, n_rows),
        most_distinct=settings.most_distinct or _UNLIMITED,
        restricted=bool(settings.groups is not None or settings.most_distinct or settings.feature_share < 1),
        best_first=best_first,
        n_members=n_members,
        n_drawn=n_drawn,
        count_bits=n_rows.bit_length(),
        tally_size=tally_size,
        tally_stride=tally_size + 2 * chunk,
        words_stride=(table.n_dense * chunk + 2 * ROW_PADDING),
        histogram_size=2 * n_slots,
        longest_chunk=chunk,
        real_l2=settings.l2,
        real_min_hessian=settings.min_hessian * settings.row_hessian,
        real_smoothing=_CATEGORY_ROWS * settings.row_hessian,
        real_max_step=settings.max_step,
        min_support=min(_CATEGORY_ROWS, settings.min_leaf),
        feature_share=settings.feature_share,
        rate=settings.rate,
    )
    tally = aligned_empty(n_members * (tally_size + 2 * chunk), np.int64)
    tally.fill(0)
    pairs = aligned_empty(2 * (-(-n_rows // 8) * 8), np.int64)
    return Workspace(
        state=state,
        nodes=np.zeros(2 * max_leaves, NODE),
        work=np.zeros(2 * max_leaves, WORK),
        order=np.zeros(2 * n_rows + PREFETCH_ROWS, np.uint32),
        pairs=pairs,
        leaves=pairs.view(np.int32)[:n_rows],  # The pairs are spent by the time that rows are labelled.
        open=np.zeros(max_leaves, np.int64),
        pool=aligned_empty(2 * n_slots * n_histograms + n_members * SCAN_ROOM, np.int64),
        free=np.zeros(n_histograms, np.int64),
        n_uncommon=np.zeros(n_histograms * len(columns), np.int32),
        tally=tally,
        words=aligned_empty(n_members * (table.n_dense * chunk + 2 * ROW_PADDING), np.uint8),
        sides=np.zeros(2 * n_members * (chunk + PREFETCH_ROWS), np.uint32),
        counters=np.zeros(TOUCHED + n_members, np.int64),
        parts=parts.astype(np.int64),
        keys=aligned_empty(len(parts) * KEYS_PER_PART, np.float64),
        routing=np.zeros(N_BYTES + (n_rows if table.entry_rows.size else 0), np.uint8),
        sets=np.zeros(2 * max_leaves * N_BYTES if (columns["first_code"] != NUMERIC).any() else 0, np.uint8),
        groups=np.ones((1, n_features), np.uint8) if settings.groups is None else settings.groups,
        usable=np.ones(2 * n_features, np.uint8),
    )
