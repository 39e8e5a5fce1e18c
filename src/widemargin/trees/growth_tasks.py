"""The tasks of growing a tree from histograms, which any member of the team may run."""

from typing import Any

import numpy as np

from widemargin._runtime.atomics import fetch_add
from widemargin._runtime.jit import inlined
from widemargin._runtime.simd import element, lane, largest, load, prefetch, splat
from widemargin.trees.binning import BinnedTable
from widemargin.trees.compressing import HAS_COMPRESS, store_kept
from widemargin.trees.growth_state import (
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
    TOUCHED,
    Workspace,
)
from widemargin.trees.histogram import PREFETCH_ROWS, accumulate, add_rows, clear_tally, move_tally, quantise
from widemargin.trees.intrinsics import as_int, put
from widemargin.trees.nodes import LEAF
from widemargin.trees.splitting import SCAN_ROOM, scan_column

KEYS_PER_PART = 8  # One cache line.
N_BYTES = 256
_BLOCK = 16


@inlined
def run_task(table: BinnedTable, w: Workspace, member: int, task: int) -> None:
    s = w.state[0]
    if s.phase == QUANTISE:
        first, stop = task * s.chunk, min((task + 1) * s.chunk, table.n_rows)
        quantise(w.pairs, first, stop, s.g_scale, s.h_scale, s.count_bits)
        for row in range(first, stop if s.n_drawn == table.n_rows else first):
            put(w.order, row, row)
    elif s.phase == SCAN:
        _scan_part(table.columns, w, member, task)
    elif s.phase == LABEL:
        if w.nodes[task].feature == LEAF:
            leaf = w.work[task]
            _label(w.order, leaf.start, leaf.count, w.leaves, task)
            _label(w.order, leaf.rider_start, leaf.rider_count, w.leaves, task)
    else:
        node, riding = w.work[s.node], task >= s.n_chunks
        offset = (task - s.n_chunks if riding else task) * s.chunk
        rows, first = w.order, offset + (node.rider_start if riding else node.start)
        count = min(s.chunk, (node.rider_count if riding else node.count) - offset)
        if s.phase == PARTITION:
            rows = w.sides
            first, count = _partition(table, w, member, first, count, riding)
        if s.tallying and not riding:
            at, words = member * s.tally_stride, member * s.words_stride
            sums = add_rows(table, w.pairs, rows, first, count, w.tally, at, at + s.tally_size, w.words, words)
            w.counters[TOUCHED + member] = 1
            if s.phase != PARTITION:
                fetch_add(w.counters, G_SUM, lane(sums, 0))
                fetch_add(w.counters, H_SUM, lane(sums, 1))


@inlined
def _label(order: Any, first: int, count: int, leaves: Any, leaf: int) -> None:
    for index in range(first, first + count):
        put(leaves, as_int(element(order, index)), leaf)


@inlined
def _copy(source: Any, first: int, count: int, target: Any, at: int) -> None:
    for index in range(count):
        put(target, at + index, element(source, first + index))


@inlined
def _partition(table: BinnedTable, w: Workspace, member: int, first: int, count: int, riding: bool) -> tuple[int, int]:
    """Send a chunk of a node's rows to its children. Returns where `sides` holds those of the smaller child.

    Chunks land in whichever order they finish, which integer sums do not notice.
    """
    s, order, sides, routing = w.state[0], w.order, w.sides, w.routing
    column = table.columns[w.work[s.node].column]
    bins, start, stride = routing, N_BYTES, 1
    if column.byte_column >= 0:
        bins, start = table.byte_columns, column.byte_column * table.n_rows
    elif column.row_byte >= 0:
        bins, start, stride = table.row_bins, column.row_byte, table.n_dense
    left = first_left = 2 * member * (s.longest_chunk + PREFETCH_ROWS)
    right = first_right = first_left + s.longest_chunk + PREFETCH_ROWS
    for index in range(first, first + count if stride > 1 else first):
        prefetch(bins, start + as_int(element(order, index)) * stride)
    rest = first + count // _BLOCK * _BLOCK if HAS_COMPRESS else first
    for block in range(first, rest, _BLOCK):
        rows, lefts = load(order, block, _BLOCK), 0
        for index in range(_BLOCK):
            found = element(bins, start + as_int(element(order, block + index)) * stride)
            lefts |= as_int(element(routing, as_int(found))) << index
        left, right = store_kept(sides, left, rows, lefts), store_kept(sides, right, rows, lefts ^ (1 << _BLOCK) - 1)
    for index in range(rest, first + count):
        row = element(order, index)
        goes_left = as_int(element(routing, as_int(element(bins, start + as_int(row) * stride))))
        put(sides, left, row)
        put(sides, right, row)
        left += goes_left
        right += 1 - goes_left
    n_left, n_right = left - first_left, right - first_right
    _copy(sides, first_left, n_left, order, fetch_add(w.counters, RIDER_LEFT if riding else LEFT, n_left))
    # The number of riders on each side is not known beforehand, so those on the right fill in from the end.
    at = fetch_add(w.counters, RIDER_RIGHT, -n_right) - n_right if riding else fetch_add(w.counters, RIGHT, n_right)
    _copy(sides, first_right, n_right, order, at)
    return (first_left, n_left) if s.small < s.large else (first_right, n_right)


@inlined
def can_split(node: Any, s: Any) -> bool:
    return node.count >= 2 * s.min_leaf and node.depth < s.max_depth


@inlined
def scan_room(w: Workspace, member: int) -> int:
    return len(w.pool) - (member + 1) * SCAN_ROOM


@inlined
def _scan_part(columns: Any, w: Workspace, member: int, part: int) -> None:
    """Finish a range of columns in the histograms of the nodes `small` and `large`, and find their best keys."""
    s, pool, tally, n_uncommon = w.state[0], w.pool, w.tally, w.n_uncommon
    first, stop, small = w.parts[part], w.parts[part + 1], w.work[s.small]
    parent = NONE if s.large == NONE else w.work[s.large].histogram
    for other in range(1, s.n_members):
        for index in range(first, stop if w.counters[TOUCHED + other] else first):
            column = columns[np.uint64(index)]
            move_tally(tally, other * s.tally_stride + 2 * column.tally, 2 * column.tally, column.n_slots)
    own, inherited = small.histogram * len(columns), parent * len(columns)
    for index in range(first, stop):
        column, count = columns[np.uint64(index)], 0
        before = s.min_leaf if parent == NONE else as_int(element(n_uncommon, inherited + index))
        if before < s.min_leaf:
            clear_tally(tally, 2 * column.tally, column.n_slots)
        else:
            at, large = small.histogram * s.histogram_size, parent * s.histogram_size
            count = accumulate(tally, column, small.g, small.h, pool, at, large) & ((1 << s.count_bits) - 1)
            if parent != NONE:
                put(n_uncommon, inherited + index, before - count)
        put(n_uncommon, own + index, count)
    for side in range(1 if s.large == NONE else 2):
        node, best = w.work[s.large if side else s.small], splat(0.0, w.keys)
        counts, usable, room = node.histogram * len(columns), side * w.groups.shape[1], scan_room(w, member)
        for index in range(first, stop if can_split(node, s) else first):
            column = columns[np.uint64(index)]
            if element(n_uncommon, counts + index) >= s.min_leaf and element(w.usable, usable + column.feature):
                at = node.histogram * s.histogram_size + 2 * column.slot
                best = scan_column(pool, at, index, column, node, s, room, best)
        w.keys[part * KEYS_PER_PART + side] = largest(best)
