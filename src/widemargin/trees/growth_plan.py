"""The leader's part in growing a tree from histograms: after each job, choose the next.

    QUANTISE -> TALLY the root -> SCAN it -> (PARTITION the best leaf -> SCAN its children) ... -> LABEL the rows

Partitioning also tallies the smaller child. A leaf whose histogram was given up for lack of room is tallied again.
"""

from typing import Any

from widemargin._runtime.jit import compiled, inlined
from widemargin._runtime.simd import element
from widemargin.trees import team
from widemargin.trees.binning import BinnedTable
from widemargin.trees.growth_state import (
    DONE,
    G_SUM,
    H_SUM,
    LABEL,
    LEFT,
    NONE,
    PARTITION,
    QUANTISE,
    RIDER_LEFT,
    RIDER_RIGHT,
    RIGHT,
    SCAN,
    START,
    TALLY,
    TOUCHED,
    Workspace,
)
from widemargin.trees.growth_tasks import KEYS_PER_PART, N_BYTES, can_split, run_task, scan_room
from widemargin.trees.histogram import scale_to_fit
from widemargin.trees.intrinsics import put
from widemargin.trees.nodes import NUMERIC, clear_split
from widemargin.trees.sampling import mark_usable
from widemargin.trees.splitting import best_value, describe_split, read_key

# The least work that repays sharing a job, and the shortest task.
_SHARED_ROWS, _SHARED_SLOTS, _SHARED_LABELS, _SHORTEST_CHUNK = 2048, 1024, 200_000, 1024
# After about this many histogram updates, Python gets a turn, so that Ctrl-C is seen.
_MOST_EFFORT = 1 << 28


@compiled(_nrt=False)
def grow(board: team.Board, table: BinnedTable, w: Workspace) -> None:
    """Work on the tree as a member of the team, until its phase is DONE or it is time to pause."""
    s, member = w.state[0], team.join(board)
    while True:
        task = team.next_task(board, member)
        if task == team.DISMISSED:
            return
        if task != team.PLAN:
            run_task(table, w, member, task)
            team.finish(board, member)
        elif s.phase == LABEL or s.effort > _MOST_EFFORT:
            s.phase, s.effort = DONE if s.phase == LABEL else s.phase, 0
            team.dismiss(board)
        else:
            s.phase = _next_phase(table, w)
            n_tasks, worth_sharing = _count_tasks(table, w, team.has_helpers(board))
            team.post(board, n_tasks, worth_sharing)


@inlined
def _next_phase(table: BinnedTable, w: Workspace) -> int:
    s = w.state[0]
    if s.phase == START:
        _start_tree(table.n_rows, w)
        return QUANTISE
    if s.phase == QUANTISE:
        return TALLY
    if s.phase == TALLY:
        _finish_tally(w)
    elif s.phase == PARTITION:
        _finish_partition(table, w)
    if s.phase != SCAN and s.tallying:
        w.work[s.small].histogram = _take_histogram(w)
        for side in range(2 if s.restricted else 0):
            index = s.large if side and s.large != NONE else s.small
            mark_usable(w.nodes, w.work, index, w.groups, s, w.usable, side * w.groups.shape[1])
        return SCAN
    if s.phase == SCAN:
        for member in range(s.n_members):
            w.counters[TOUCHED + member] = 0
        for side in range(1 if s.large == NONE else 2):
            _consider(table.columns, w, s.large if side else s.small, side)
    if s.n_open == 0 or s.n_nodes == 2 * s.max_leaves - 1:
        return LABEL
    s.n_open -= 1
    s.node = w.open[s.n_open]
    if w.work[s.node].histogram == NONE:
        return TALLY
    _split(table, w)
    return PARTITION


@inlined
def _count_tasks(table: BinnedTable, w: Workspace, has_helpers: bool) -> tuple[int, bool]:
    s = w.state[0]
    if s.phase == SCAN:
        s.effort += s.histogram_size
        return len(w.parts) - 1, s.histogram_size >= 2 * _SHARED_SLOTS
    if s.phase == LABEL:
        return s.n_nodes, table.n_rows >= _SHARED_LABELS
    node = w.work[s.node]
    count = table.n_rows if s.phase == QUANTISE else node.count
    s.chunk = s.longest_chunk
    if has_helpers:
        s.chunk = min(s.chunk, max(_SHORTEST_CHUNK, (count // (2 * s.n_members) | 63) + 1))
    s.n_chunks = (count + s.chunk - 1) // s.chunk
    s.effort += count * (2 + (table.n_dense + len(table.row_tallies) // table.n_rows) // 2)
    if s.phase == TALLY:
        s.tallying, w.counters[G_SUM], w.counters[H_SUM] = 1, 0, 0
    n_rider_chunks = (node.rider_count + s.chunk - 1) // s.chunk if s.phase == PARTITION else 0
    return s.n_chunks + n_rider_chunks, count >= _SHARED_ROWS


@inlined
def _start_tree(n_rows: int, w: Workspace) -> None:
    s, root = w.state[0], w.work[0]
    s.g_scale, s.h_scale = scale_to_fit(s.real_g, 61), scale_to_fit(s.real_h, 61 - s.count_bits)
    per_hessian = s.h_scale * (1 << s.count_bits)
    s.l2, s.smoothing = min(s.real_l2 * per_hessian, 1e100), s.real_smoothing * per_hessian
    s.min_hessian, s.value_unit = s.real_min_hessian * per_hessian, per_hessian / s.g_scale
    s.node, s.n_nodes, s.n_open, s.n_free = 0, 1, 0, len(w.free)
    for index in range(len(w.free)):
        w.free[index] = index
    root.start, root.count, root.rider_start, root.rider_count = 0, s.n_drawn, s.n_drawn, n_rows - s.n_drawn
    root.depth, root.parent, root.high = 0, NONE, s.real_max_step / s.value_unit
    root.low = -root.high


@inlined
def _make_leaf(w: Workspace, index: int, g: int, h: int, low: float, high: float) -> None:
    s, node, leaf = w.state[0], w.work[index], w.nodes[index]
    node.g, node.h, node.low, node.high, node.histogram = g, h, low, high, NONE
    node.value = best_value(g, h, s.l2, low, high)
    clear_split(leaf)
    leaf.output, leaf.value = s.output, node.value * s.value_unit * s.rate


@inlined
def _finish_tally(w: Workspace) -> None:
    s = w.state[0]
    s.small, s.large = s.node, NONE
    if s.node == 0:
        _make_leaf(w, 0, w.counters[G_SUM], w.counters[H_SUM], w.work[0].low, w.work[0].high)


@inlined
def _take_histogram(w: Workspace) -> int:
    """A free histogram, or else that of the leaf which is least likely to be split."""
    s = w.state[0]
    if s.n_free:
        s.n_free -= 1
        return w.free[s.n_free]
    rank = 0
    while w.work[w.open[rank]].histogram == NONE:
        rank += 1
    node = w.work[w.open[rank]]
    histogram, node.histogram = node.histogram, NONE
    return histogram


@inlined
def _release_histogram(w: Workspace, node: Any) -> None:
    s = w.state[0]
    w.free[s.n_free], node.histogram = node.histogram, NONE
    s.n_free += 1


@inlined
def _consider(columns: Any, w: Workspace, index: int, side: int) -> None:
    """Queue a node that has just been scanned, if it has a split."""
    s, node, key = w.state[0], w.work[index], 0.0
    for part in range(len(w.parts) - 1):
        key = max(key, w.keys[part * KEYS_PER_PART + side])
    if key == 0:
        _release_histogram(w, node)
        return
    node.gain, node.column, direction, node.bin = read_key(key)
    column = columns[node.column]
    at = node.histogram * s.histogram_size + 2 * column.slot
    describe_split(w.pool, at, column, direction, node, s, scan_room(w, 0), w.sets, index * N_BYTES)
    rank = s.n_open
    while s.best_first and rank > 0:
        other = w.open[rank - 1]
        if w.work[other].gain < node.gain or (w.work[other].gain == node.gain and other > index):
            break
        w.open[rank] = other
        rank -= 1
    w.open[rank] = index
    s.n_open += 1


@inlined
def _split(table: BinnedTable, w: Workspace) -> None:
    """Give ``s.node`` its children, and prepare the partition of its rows."""
    s = w.state[0]
    node, fitted, first = w.work[s.node], w.nodes[s.node], s.n_nodes
    column = table.columns[node.column]
    fitted.feature, fitted.left, fitted.missing_left = column.feature, first, node.missing_left
    fitted.gain = node.gain * s.value_unit / s.g_scale
    if column.first_code == NUMERIC:
        fitted.threshold = table.edges[column.edges + node.bin]
    else:
        fitted.threshold, fitted.category_set = column.first_code, 0
    s.n_nodes += 2
    other_half = table.n_rows if node.start < table.n_rows else -table.n_rows
    for side in range(2):
        g, h = (node.g - node.g_left, node.h - node.h_left) if side else (node.g_left, node.h_left)
        _make_leaf(w, first + side, g, h, node.low, node.high)
        child = w.work[first + side]
        child.start = node.start + other_half + side * node.n_left
        child.count = node.count - node.n_left if side else node.n_left
        child.depth, child.parent = node.depth + 1, s.node
    left, right = w.work[first], w.work[first + 1]
    middle = (left.value + right.value) / 2
    if column.monotonic > 0:
        left.high = right.low = middle
    elif column.monotonic < 0:
        left.low = right.high = middle
    s.small, s.large = (first, first + 1) if left.count <= right.count else (first + 1, first)
    s.tallying = can_split(w.work[s.large], s) and s.n_nodes < 2 * s.max_leaves - 1
    left.rider_start = node.rider_start + other_half
    w.counters[LEFT], w.counters[RIGHT] = left.start, right.start
    w.counters[RIDER_LEFT], w.counters[RIDER_RIGHT] = left.rider_start, left.rider_start + node.rider_count
    _route(table, w, column, node)


@inlined
def _route(table: BinnedTable, w: Workspace, column: Any, node: Any) -> None:
    """Fill `routing`. A column spelt out from entries has its bins XOR the default, so that blank means default."""
    flip = 0 if max(column.byte_column, column.row_byte) >= 0 else column.default_bin
    numeric, last_left, first = column.first_code == NUMERIC, node.bin, w.state[0].node * N_BYTES
    for value in range(column.n_bins):
        put(w.routing, value ^ flip, value <= last_left if numeric else element(w.sets, first + value) != 0)
    put(w.routing, column.n_bins ^ flip, node.missing_left)
    for entry in range(column.first_entry, column.stop_entry):
        put(w.routing, N_BYTES + element(table.entry_rows, entry), element(table.entry_bins, entry) ^ flip)


@inlined
def _finish_partition(table: BinnedTable, w: Workspace) -> None:
    s = w.state[0]
    node, left, right = w.work[s.node], w.work[s.n_nodes - 2], w.work[s.n_nodes - 1]
    right.rider_start = w.counters[RIDER_LEFT]
    left.rider_count = right.rider_start - left.rider_start
    right.rider_count = node.rider_count - left.rider_count
    column = table.columns[node.column]
    for entry in range(column.first_entry, column.stop_entry):
        put(w.routing, N_BYTES + element(table.entry_rows, entry), 0)
    if s.tallying:
        w.work[s.large].histogram, node.histogram = node.histogram, NONE
    else:
        _release_histogram(w, node)
