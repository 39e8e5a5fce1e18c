"""Growing a tree with exact splits: the team SCANs a node's features, and then PARTITIONs their entries.

Rows of weight zero, which resampling leaves, are partitioned away first and walked down the finished tree.
"""

from typing import Any

import numpy as np

from widemargin._runtime.jit import compiled, inlined
from widemargin._runtime.simd import element
from widemargin.trees import team
from widemargin.trees.class_cells import add_run, follow_weights
from widemargin.trees.exact_partition import partition
from widemargin.trees.exact_splitting import LEAST_SHARE, TIE, Entries, add_entries, copy_sums, row_of, scan_features
from widemargin.trees.exact_state import (
    CLASSES,
    DONE,
    FIRST_CLASS,
    GOES_LEFT,
    NUMBERS,
    PARTITION,
    PRODUCT,
    SCAN,
    SIGNS,
    START,
    WEIGHT,
    ExactWorkspace,
)
from widemargin.trees.intrinsics import as_int, put
from widemargin.trees.matrix import midpoint, value_at
from widemargin.trees.nodes import LEAF, clear_split
from widemargin.trees.presorted import LOW, MISSING, SEGMENTS, PresortedTable

_SHARED_ENTRIES = 8192
# After about this many entries, Python gets a turn, so that Ctrl-C is seen.
_MOST_EFFORT = 1 << 26
_LEVELS_PER_LIST = 3


@compiled(_nrt=False)
def grow_exactly(board: team.Board, table: PresortedTable, w: ExactWorkspace) -> None:
    """Work on the tree as a member of the team, until its phase is DONE or it is time to pause."""
    s, member = w.state[0], team.join(board)
    while True:
        task = team.next_task(board, member)
        if task == team.DISMISSED:
            return
        if task != team.PLAN:
            first, stop, entries = w.parts[task], w.parts[task + 1], w.entries if s.source else table.entries
            if s.phase == SCAN:
                scan_features(w, entries, s.source, first, stop, member)
            else:
                partition(w, entries, SEGMENTS * first, SEGMENTS * stop + (task == len(w.parts) - 2), member)
            team.finish(board, member)
        elif s.effort > _MOST_EFFORT:
            s.effort = 0
            team.dismiss(board)
        else:
            s.phase = _next_phase(table, w)
            n_entries = len(table.entries) * s.count // len(table.rows) + len(table.features)
            s.effort += n_entries
            if s.phase == DONE:
                team.dismiss(board)
            else:
                team.post(board, len(w.parts) - 1, n_entries >= _SHARED_ENTRIES)


@inlined
def _next_phase(table: PresortedTable, w: ExactWorkspace) -> int:
    s = w.state[0]
    if s.phase == START:
        for row in range(len(w.leaves) if s.kind == SIGNS else 0):
            put(w.products, row, element(w.weights, row) * element(w.targets, row))
        for row in range(len(w.leaves)):
            put(w.leaves, row, 0 if element(w.weights, row) > 0 else -1)
        for row in range(len(w.leaves) if s.resampled else 0):
            put(w.sides, row, 0 if element(w.weights, row) > 0 else GOES_LEFT)
        s.n_nodes, s.source, s.top, s.count = 1, 0, s.resampled, len(w.leaves)
        w.stack[s.top, 0] = w.stack[s.top, 1] = 0
        if s.resampled:
            s.left_slot, s.right_slot = 2, 1
            return PARTITION
    elif s.phase == SCAN and _split(table, w):
        return PARTITION
    # Slot 0 is on the stack only as the root.
    while s.top > 0 or s.phase == START:
        s.source, s.top, s.phase = s.top, s.top - 1, SCAN
        if _measure(w, w.entries if s.source else table.entries):
            return SCAN
    if s.resampled:
        _walk_absent_rows(table, w)
    return DONE


@inlined
def _make_leaf(w: ExactWorkspace, index: int, row_of_sums: int) -> None:
    """Set a node's weighted mean target and its heaviest class, the first of any that tie."""
    s, leaf, sums, at = w.state[0], w.nodes[index], w.sums, row_of_sums * w.sums.shape[1]
    clear_split(leaf)
    leaf.value = s.centre + element(sums, at + PRODUCT) / element(sums, at + WEIGHT)
    leaf.output = s.kind == SIGNS and leaf.value > TIE
    for label in range(s.n_classes):
        if element(sums, at + FIRST_CLASS + label) > element(sums, at + FIRST_CLASS + leaf.output) * (1 + TIE):
            leaf.output = label


@inlined
def _rows_of(w: ExactWorkspace) -> tuple[int, int]:
    source = w.state[0].source
    return w.bounds[source, w.bounds.shape[1] - 2], w.bounds[source, w.bounds.shape[1] - 1]


@inlined
def _centre_rows(w: ExactWorkspace, entries: Entries, start: int, stop: int, centre: float) -> tuple[float, float]:
    weights, targets, products, weight, product = w.weights, w.targets, w.products, 0.0, 0.0
    for index in range(start, stop):
        row = row_of(entries, index)
        own, centred = element(weights, row), element(weights, row) * (element(targets, row) - centre)
        put(products, 2 * row, own)
        put(products, 2 * row + 1, centred)
        weight, product = weight + own, product + centred
    return weight, product


@inlined
def _measure(w: ExactWorkspace, entries: Entries) -> bool:
    """Sum the node in slot ``s.source``, and say whether to look for a split."""
    s = w.state[0]
    index, depth, (start, stop) = w.stack[s.source, 0], w.stack[s.source, 1], _rows_of(w)
    copy_sums(w.sums, -1, 0)
    if s.source == 0 and w.cells.sums.size:
        follow_weights(w.cells, w.weights)
        w.sums[0, WEIGHT] = add_run(w.cells, len(w.cells.run_starts) - 2, w.sums, FIRST_CLASS)
    elif s.kind != NUMBERS:
        add_entries(w, entries, start, stop, 0)
    # Bounds are tight only for targets near their mean. A child's is known from its parent; the root's takes a pass.
    for _ in range(0 if s.kind != NUMBERS else 1 if depth else 2):
        s.centre = w.nodes[index].value if depth or w.sums[0, WEIGHT] else 0.0
        w.sums[0, WEIGHT], w.sums[0, PRODUCT] = _centre_rows(w, entries, start, stop, s.centre)
        w.nodes[index].value = s.centre + w.sums[0, PRODUCT] / w.sums[0, WEIGHT]
    _make_leaf(w, index, 0)
    s.count, s.weight = stop - start, w.sums[0, WEIGHT]
    if depth == 0:
        s.min_weight = max(s.min_weight_share * s.weight, s.min_repeats) * (1 - 1e-12)
    s.lightest = max(s.min_weight, LEAST_SHARE * s.weight)
    if s.least_error:  # The error is least where a side's sum is furthest from half the node's.
        s.slope, s.shift, s.base, s.curve = 0.0, w.sums[0, PRODUCT] / 2, 1.0, 0.0
    else:
        s.slope, s.shift, s.base, s.curve = w.sums[0, PRODUCT] / s.weight, 0.0, 0.0, 1 / s.weight
    # The first target that differs from the first row's gives the size of what rounding can hide.
    spread, first = 0.0, element(w.targets, row_of(entries, start))
    while start < stop and spread == 0:
        spread, start = abs(element(w.targets, row_of(entries, start)) - first), start + 1
    s.floor = 1e-15 * s.weight * (s.weight if s.least_error else 1.0 if s.kind == CLASSES else spread * spread)
    for member in range(s.n_members):
        w.best[member].key = w.best[member].bar = -1.0
    return spread > 0 and (s.weight if s.resampled else s.count) >= s.min_split


@inlined
def _threshold(table: PresortedTable, w: ExactWorkspace, entries: Entries, best: Any, n_common: int) -> float:
    if best.count == 0:
        return np.inf
    at, feature = w.state[0].source * w.bounds.shape[1] + 2 * SEGMENTS * best.feature, table.features[best.feature]
    inner = element(w.bounds, at + 2 * best.segment) + best.count - 1
    at_end = inner + 1 == element(w.bounds, at + 2 * best.segment + 1)
    inside, outside = value_at(table.matrix, table.rows[row_of(entries, inner)], feature), table.common[best.feature]
    if not (at_end and n_common):
        outer = element(w.bounds, at + 2 * (1 - best.segment) + 1) - 1 if at_end else inner + 1
        outside = value_at(table.matrix, table.rows[row_of(entries, outer)], feature)
    return midpoint(min(inside, outside), max(inside, outside))


@inlined
def _assign(entries: Entries, start: int, stop: int, leaves: Any, node: int) -> None:
    for index in range(start, stop):
        put(leaves, row_of(entries, index), node)


@inlined
def _split(table: PresortedTable, w: ExactWorkspace) -> bool:
    """Apply the best split of the node that was scanned, if it has one. True if its children are to be split too."""
    s, best, sums = w.state[0], w.best[0], w.sums
    for member in range(1, s.n_members):
        other = w.best[member]
        if other.key > best.key or (other.key == best.key and other.order < best.order):
            best = other
    if best.key < 0:
        return False
    entries, index, depth = w.entries if s.source else table.entries, w.stack[s.source, 0], w.stack[s.source, 1]
    left, node, (start, stop) = s.n_nodes, w.nodes[index], _rows_of(w)
    s.n_nodes += 2
    # The prefix is one child, and every other row is in the other.
    inner, outer = left + best.segment, left + 1 - best.segment
    _assign(entries, start, stop, w.leaves, outer)
    copy_sums(sums, -1, sums.shape[1])
    n_common, n_inner, n_missing = s.count, 0, 0
    for segment in range(SEGMENTS):
        at = s.source * w.bounds.shape[1] + 2 * (SEGMENTS * best.feature + segment)
        start, n_missing = element(w.bounds, at), element(w.bounds, at + 1) - element(w.bounds, at)
        count = best.count if segment == best.segment else n_missing * best.with_missing if segment == MISSING else 0
        _assign(entries, start, start + count, w.leaves, inner)
        add_entries(w, entries, start, start + count, sums.shape[1])
        n_common, n_inner = n_common - n_missing, n_inner + count
    # With no example to learn from, missing values follow the heavier side.
    joins_inner = best.with_missing != 0 if n_missing else 2 * sums[1, WEIGHT] > s.weight * (1 + TIE)
    for place in range(sums.shape[1]):
        sums[0, place] -= sums[1, place]
    for side in range(2):
        _make_leaf(w, inner if side else outer, side)
    node.feature, node.left, node.gain = table.features[best.feature], left, best.gain
    node.threshold, node.missing_left = (
        _threshold(table, w, entries, best, n_common),
        joins_inner == (best.segment == LOW),
    )
    if depth + 1 >= s.max_depth:
        return False
    start, stop = _rows_of(w)
    for place in range(start, stop):
        row = row_of(entries, place)
        put(w.sides, row, GOES_LEFT * (element(w.leaves, row) == left))
    s.top = max(s.source, 1) + 1
    left_is_smaller = (2 * n_inner <= s.count) == (best.segment == LOW)
    s.left_slot, s.right_slot = s.top - (not left_is_smaller), s.top - left_is_smaller
    w.stack[s.left_slot, 0], w.stack[s.right_slot, 0] = left, left + 1
    w.stack[s.left_slot, 1] = w.stack[s.right_slot, 1] = depth + 1
    return True


@inlined
def _walk_absent_rows(table: PresortedTable, w: ExactWorkspace) -> None:
    nodes, leaves, absent, count, depth = w.nodes, w.leaves, w.spare, 0, 0
    for row in range(len(w.leaves)):
        put(absent, count, row)
        count += element(leaves, row) < 0
        put(leaves, row, max(element(leaves, row), 0))
    # One level at a time for all rows, so that their steps overlap. Dropping a row at each step would chain them.
    while count and depth < w.state[0].max_depth:
        for place in range(count):
            row = as_int(element(absent, place))
            node = nodes[np.uint32(element(leaves, row))]
            if node.feature != LEAF:
                value = value_at(table.matrix, element(table.rows, row), node.feature)
                goes_right = (value > node.threshold) | ((value != value) & (node.missing_left == 0))
                put(leaves, row, node.left + goes_right)
        depth += 1
        if depth % _LEVELS_PER_LIST == 0 and depth < w.state[0].max_depth:
            n_walking, count = count, 0
            for place in range(n_walking):
                row = as_int(element(absent, place))
                put(absent, count, row)
                count += nodes[np.uint32(element(leaves, row))].feature != LEAF
