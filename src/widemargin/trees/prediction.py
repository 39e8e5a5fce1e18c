"""Compiled scoring of a forest.

Following one row down a tree mispredicts a branch at every other node. Instead, a tile of rows is transposed, and
every split of a tree is applied to all its rows with vector comparisons. Each row carries a label: the last node that
it entered by going right, or the root. A split relabels the rows that bear its own label and go right, so after the
last split the label names the leaf. That costs time for every split, so large trees and single rows are walked.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.jit import compiled, inlined
from widemargin._runtime.simd import (
    VECTOR_BYTES,
    convert,
    element,
    lane,
    load,
    prefetch,
    reinterpret,
    splat,
    store,
    where,
)
from widemargin.trees.intrinsics import alternate, as_int, put, reordering
from widemargin.trees.matrix import Matrix, prefetch_value, stored_value, value_at
from widemargin.trees.nodes import CODES_PER_SET, LEAF, NUMERIC

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Records = NDArray[Any]
#: Four words for each set of categories, with a bit for each code.
Sets = NDArray[np.int64]

# A column of a tile fills eight registers, and its labels one.
_LANES = VECTOR_BYTES // 8
TILE_ROWS = 8 * _LANES
_MOST_TILED_NODES = 64 * _LANES
FEWEST_TILED_ROWS = 6
# The parts of the room for labels, when it is used for walking.
_AT, _ROW, _WALKING, LABEL_ROOM = range(0, 4 * TILE_ROWS, TILE_ROWS)
# Without mask registers, packing eight comparisons in order takes twice as long as blending them, which shuffles them.
_PLACES = [
    row if _LANES == 8 else row % _LANES * 8 + (0, 4, 2, 6, 1, 5, 3, 7)[row // _LANES] for row in range(TILE_ROWS)
]
_in_row_order = reordering(_PLACES)
_LARGEST = float(np.finfo(np.float64).max)

# One split, and one label's leaf. `column` counts in the tile, where the second copy of a column has NaN on the right.
STEP = np.dtype([("threshold", "f8"), ("label", "i8"), ("right", "i8"), ("column", "i4"), ("node", "i4")])
EXIT = np.dtype([("value", "f8"), ("output", "i8")])
# A node in a third of the room, for walking. `left` counts in the forest, and is negated in a categorical split. A leaf
# has its value as `threshold` and its output as `left`.
LINK = np.dtype([("threshold", "f8"), ("feature", "i4"), ("left", "i4")])


@compiled(_nrt=False)
def plan_steps(
    nodes: Records, starts: Integers, used: Integers, steps: Records, exits: Records, links: Records
) -> None:
    """Fill `steps`, one for each split, and `exits` and `links`, indexed like `nodes`. `used` features ascend."""
    n_steps = 0
    for tree in range(len(starts) - 1):
        root = starts[tree]
        # Until a node is reached, its exit holds its label.
        exits[root].output = 0
        for index in range(root, starts[tree + 1]):
            node, label = nodes[index], exits[index].output
            link = links[index]
            link.threshold, link.feature = node.threshold, node.feature
            link.left = (root + node.left) * (1 if node.category_set == NUMERIC else -1)
            if node.feature == LEAF:
                link.threshold, link.left = node.value, node.output
                exits[root + label].value = node.value
                exits[root + label].output = node.output
                continue
            exits[root + node.left].output = label
            exits[root + node.left + 1].output = node.left + 1
            step = steps[n_steps]
            step.threshold = min(node.threshold, _LARGEST)
            step.label, step.right = label, node.left + 1
            step.column = 2 * _position(used, node.feature) + (not node.missing_left)
            step.node = NUMERIC if node.category_set == NUMERIC else index
            n_steps += 1


@inlined
def _position(ascending: Integers, value: int) -> int:
    low, high = 0, len(ascending)
    while high - low > 1:
        middle = (low + high) >> 1
        if ascending[middle] <= value:
            low = middle
        else:
            high = middle
    return low


@inlined
def _goes_right(node: Any, sets: Sets, value: float) -> bool:
    if node.category_set != NUMERIC:
        code = value - node.threshold
        if 0 <= code < CODES_PER_SET:
            return element(sets, 4 * node.category_set + (as_int(code) >> 6)) >> (as_int(code) & 63) & 1 == 0
    elif value == value:
        return value > node.threshold
    return not node.missing_left


@inlined
def _place(tile: Floats, position: int, value: float) -> None:
    known = value == value
    value = min(value, _LARGEST)
    put(tile, position, value if known else -np.inf)
    put(tile, position + TILE_ROWS, value if known else np.inf)


@inlined
def _fill_dense(matrix: Matrix, first: int, count: int, used: Integers, tile: Floats) -> None:
    for column in range(len(used)):
        source, target = first * matrix.row_step + used[column] * matrix.column_step, 2 * column * TILE_ROWS
        for row in range(count):
            prefetch_value(matrix, source + (row + TILE_ROWS) * matrix.row_step)
            put(tile, target + row, stored_value(matrix, source + row * matrix.row_step))
        for row in range(target, target + TILE_ROWS, _LANES):
            values = load(tile, row)
            bounded = where(values > _LARGEST, _LARGEST, values)
            store(tile, row, where(values == values, bounded, -np.inf))
            store(tile, row + TILE_ROWS, where(values == values, bounded, np.inf))


@inlined
def _fill_sparse(matrix: Matrix, first: int, count: int, places: Integers, tile: Floats, erase: bool) -> None:
    for row in range(count):
        for entry in range(matrix.row_starts[first + row], matrix.row_starts[first + row + 1]):
            place = element(places, min(element(matrix.columns, entry), len(places) - 1))
            _place(tile, place + row, 0.0 if erase else stored_value(matrix, entry))


@inlined
def _test_categories(node: Any, sets: Sets, tile: Floats, source: int, target: int) -> None:
    """Write 1 for the rows of a tile that go right at a categorical split, and 0 for the others."""
    words = load(sets, 4 * node.category_set, 4)
    for row in range(0, TILE_ROWS, _LANES):
        values = load(tile, source + row) - node.threshold
        known = (values >= 0) & (values < CODES_PER_SET)
        codes = convert(convert(where(known, values, 0.0), np.int32), np.int64)
        low = where(codes < 64, splat(lane(words, 0), codes), lane(words, 1))
        high = where(codes < 192, splat(lane(words, 2), codes), lane(words, 3))
        left = where(known, where(codes < 128, low, high) >> (codes & 63) & 1, node.missing_left)
        store(tile, target + row, where(left == 0, splat(1.0, values), 0.0))


@inlined
def _marks(tile: Floats, at: int, register: int, threshold: float) -> Any:
    above = load(tile, at + register * _LANES) > threshold
    return reinterpret(where(above, splat(-1, np.int64), 0), np.uint8)


@inlined
def _marks_of_four(tile: Floats, at: int, threshold: float) -> Any:
    first = alternate(_marks(tile, at, 0, threshold), _marks(tile, at, 1, threshold), 4)
    return alternate(first, alternate(_marks(tile, at, 2, threshold), _marks(tile, at, 3, threshold), 4), 2)


@inlined
def _rows_above(tile: Floats, at: int, threshold: float) -> Any:
    """Which rows of a tile's column exceed a threshold, in the order of `_PLACES`."""
    if _LANES == 8:
        return load(tile, at, TILE_ROWS) > threshold
    marks = alternate(_marks_of_four(tile, at, threshold), _marks_of_four(tile, at + 4 * _LANES, threshold), 1)
    return reinterpret(marks, np.int8) < 0


@inlined
def _label_rows(nodes: Records, sets: Sets, steps: Records, first: int, stop: int, tile: Floats, out: Integers) -> None:
    # A label is even, and at most _MOST_TILED_NODES, so its half fits a byte.
    labels = splat(0, np.uint8, TILE_ROWS)
    spare = len(tile) - 2 * TILE_ROWS
    for index in range(first, stop):
        step = steps[np.uint64(index)]
        at, threshold = step.column * TILE_ROWS, step.threshold
        if step.node != NUMERIC:
            _test_categories(nodes[step.node], sets, tile, at, spare)
            at, threshold = spare, 0.5
        moves = (labels == step.label >> 1) & _rows_above(tile, at, threshold)
        labels = where(moves, step.right >> 1, labels)
    store(out, 0, convert(_in_row_order(labels), out) * 2)


@inlined
def _add_stump(step: Any, left: Any, right: Any, tile: Floats, scores: Floats, first: int) -> None:
    """Add a numeric stump to a full tile's scores. With two leaves, no row has to look its own up."""
    at, threshold, left_value, right_value = step.column * TILE_ROWS, step.threshold, left.value, right.value
    on_left, on_right = left.output * scores.shape[1] + first, right.output * scores.shape[1] + first
    for row in range(0, TILE_ROWS, _LANES):
        # Choosing between the sum and the old score would make a masked store, which AMD's AVX2 runs very slowly.
        goes_right = load(tile, at + row) > threshold
        store(scores, on_left + row, load(scores, on_left + row) + where(goes_right, splat(0.0, tile), left_value))
        store(scores, on_right + row, load(scores, on_right + row) + where(goes_right, splat(right_value, tile), 0.0))


@inlined
def _walk(matrix: Matrix, forest: Any, rows: Any, trees: Any, room: Integers) -> None:
    """Take each row to its leaf in each tree, all one level at a time so that their steps overlap."""
    nodes, starts, sets, links = forest[0], forest[1], forest[2], forest[5]
    n_walking = 0
    for tree in range(trees[0], trees[1]):
        for row in range(rows[0], rows[1]):
            root = element(starts, tree)
            put(room, _AT + n_walking, root)
            put(room, _ROW + n_walking, row)
            put(room, _WALKING + n_walking, n_walking)
            n_walking += 1
            prefetch(links, root)
    while n_walking:
        n_before, n_walking = n_walking, 0
        for place in range(n_before):
            walker = element(room, _WALKING + place)
            at = element(room, _AT + walker)
            link = links[np.uint64(at)]
            is_split = link.feature != LEAF
            value = value_at(matrix, element(room, _ROW + walker), max(link.feature, 0))
            child = link.left + (value > link.threshold)
            if (link.left < 0 or value != value) and is_split:
                child = abs(link.left) + _goes_right(nodes[np.uint64(at)], sets, value)
            prefetch(links, child)
            put(room, _AT + walker, child if is_split else at)
            put(room, _WALKING + n_walking, walker)
            n_walking += is_split


@compiled(_nrt=False)
def add_tree_scores(
    matrix: Matrix,
    rows: tuple[int, int],
    trees: tuple[int, int],
    forest: tuple[Records, Integers, Sets, Records, Records, Records, Integers, Integers],
    tile: Floats,
    labels: Integers,
    scores: Floats,
    shift: int,
) -> None:
    """Add the leaves of a range of trees to ``scores[:, row - shift]`` for a range of rows.

    `tile` is zeros, with two columns for each used feature and two spare; it may be empty for fewer rows than
    FEWEST_TILED_ROWS.
    """
    nodes, starts, sets, steps, exits, links, used, places = forest
    width, sparse = scores.shape[1], matrix.row_starts.size > 0
    for first in range(rows[0], rows[1], TILE_ROWS):
        count = min(TILE_ROWS, rows[1] - first)
        tiled = count >= FEWEST_TILED_ROWS
        if tiled and sparse:
            _fill_sparse(matrix, first, count, places, tile, False)
        elif tiled:
            _fill_dense(matrix, first, count, used, tile)
        tree = trees[0]
        while tree < trees[1]:
            root, stop = starts[tree], starts[tree + 1]
            if count == TILE_ROWS and stop - root == 3 and links[root].left > 0:
                _add_stump(steps[(root - tree) >> 1], exits[root], exits[root + 2], tile, scores, first - shift)
                tree += 1
                continue
            if tiled and stop - root <= _MOST_TILED_NODES:
                # A tree of 2s + 1 nodes has s splits.
                _label_rows(nodes, sets, steps, (root - tree) >> 1, (stop - tree - 1) >> 1, tile, labels)
                for row in range(count):
                    leaf = exits[np.uint64(root + element(labels, row))]
                    position = leaf.output * width + first - shift + row
                    put(scores, position, element(scores, position) + leaf.value)
                tree += 1
                continue
            n_trees = 1 if tiled else min(TILE_ROWS // count, trees[1] - tree)
            _walk(matrix, forest, (first, first + count), (tree, tree + n_trees), labels)
            for walker in range(n_trees * count):
                link = links[np.uint64(element(labels, _AT + walker))]
                position = link.left * width + element(labels, _ROW + walker) - shift
                put(scores, position, element(scores, position) + link.threshold)
            tree += n_trees
        if tiled and sparse:
            _fill_sparse(matrix, first, count, places, tile, True)
