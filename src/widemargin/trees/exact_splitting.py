"""The best exact split of a node, over every gap between its values.

Let the node have weight W, and one side weight L. Centre the targets on the node's mean, and let c be their weighted
sum on that side. The split lowers the squared error by c**2 W / (L (W - L)). With a vector of class indicators as the
target, that is the fall in Gini impurity.

Gains are compared after rounding to 24 bits, and ties go to the first feature and the lowest threshold, so that
rounding errors do not choose among equal splits.

Most splits are never evaluated. Sums over blocks of entries bound the gain inside each block, and only blocks that
could hold the best split are walked entry by entry.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.jit import inlined
from widemargin._runtime.simd import (
    VECTOR_BYTES,
    absolute,
    bits,
    element,
    fma,
    lane,
    load,
    prefetch,
    shuffle,
    splat,
    store,
    total,
)
from widemargin.trees.class_cells import add_run
from widemargin.trees.exact_state import CLASSES, FIRST_CLASS, PRODUCT, SIGNS, WEIGHT, ExactWorkspace
from widemargin.trees.intrinsics import as_int, float_bits, float_from_bits, interleave, put
from widemargin.trees.presorted import BLOCK, HIGH, LOOK_AHEAD, LOW, MISSING, SEGMENTS

Entries = NDArray[np.uint32]
Floats = NDArray[np.float64]

_LANES = VECTOR_BYTES // 8
_FEWEST_BLOCKED, _CACHED_PRODUCTS = 64, 1 << 18
# A gain this much smaller than another cannot round to the same key.
_MARGIN = 1 - 2e-7
# Less than this share of a node's weight is lost in the rounding of the other side's.
LEAST_SHARE = 1e-13
# Weights, or a mean sign and zero, that are this close are equal.
TIE = 1e-11


@inlined
def key_of(gain: float, floor: float) -> float:
    """The rounded gain by which splits are ranked. Gains well below `floor` are rounding errors, and all tie."""
    return float_from_bits((float_bits(gain + floor) + (1 << 27)) & -(1 << 28))


@inlined
def bar_of(gain: float, floor: float) -> float:
    """What another gain must reach to have a chance of tying with this one."""
    return (gain + floor) * _MARGIN - floor


@inlined
def row_of(entries: Entries, index: int) -> int:
    return as_int(element(entries, index)) >> 1


@inlined
def copy_sums(sums: Floats, source: int, target: int) -> None:
    """Copy the row at flat position `source`, or clear if that is negative."""
    for at in range(0, sums.shape[1], _LANES):
        store(sums, target + at, load(sums, source + at) if source >= 0 else splat(0.0, sums))


@inlined
def _row_sums(products: Floats, row: int, signs: bool) -> tuple[float, float]:
    """A row's weight, and its weighted target."""
    if signs:
        return abs(element(products, row)), element(products, row)
    return element(products, 2 * row), element(products, 2 * row + 1)


@inlined
def _add_classes(w: ExactWorkspace, entries: Entries, start: int, stop: int, at: int) -> float:
    """Add some entries' rows to the class weights at a flat position, and return their weight."""
    sums, weights, labels, weight = w.sums, w.weights, w.labels, 0.0
    other = 0.0  # Two sums in turn, so that neither waits for its last addition.
    for index in range(start, stop):
        row = row_of(entries, index)
        place, own = at + FIRST_CLASS + element(labels, row), element(weights, row)
        put(sums, place, element(sums, place) + own)
        weight, other = other + own, weight
    return weight + other


@inlined
def _block_sums(products: Floats, entries: Entries, start: int, signs: bool) -> tuple[float, float, float]:
    """Over a block of entries: the weight, the weighted targets, and their absolute values."""
    sums = sizes = splat(0.0, products, 4)
    for index in range(start, start + BLOCK, 4 if signs else 2):
        first, second = row_of(entries, index), row_of(entries, index + 1)
        if signs:
            low = interleave(load(products, first, 1), load(products, second, 1))
            high = interleave(
                load(products, row_of(entries, index + 2), 1), load(products, row_of(entries, index + 3), 1)
            )
        else:
            low, high = load(products, 2 * first, 2), load(products, 2 * second, 2)
        values = shuffle(low, high, 0, 1, 4)
        sums, sizes = sums + values, sizes + absolute(values)
    if signs:
        return total(sizes), total(sums), 0.0
    return lane(sums, 0) + lane(sums, 2), lane(sums, 1) + lane(sums, 3), lane(sizes, 1) + lane(sizes, 3)


@inlined
def add_entries(w: ExactWorkspace, entries: Entries, start: int, stop: int, at: int) -> None:
    """Add some entries' rows to the sums at a flat position."""
    sums, weight, product, kind = w.sums, 0.0, 0.0, w.state[0].kind
    if kind == CLASSES:
        weight, start = _add_classes(w, entries, start, stop, at), stop
    while kind == SIGNS and start + BLOCK <= stop:
        block = _block_sums(w.products, entries, start, True)
        weight, product, start = weight + block[0], product + block[1], start + BLOCK
    for index in range(start, stop):
        own = _row_sums(w.products, row_of(entries, index), kind == SIGNS)
        weight, product = weight + own[0], product + own[1]
    put(sums, at + WEIGHT, element(sums, at + WEIGHT) + weight)
    put(sums, at + PRODUCT, element(sums, at + PRODUCT) + product)


@inlined
def _offer(s: Any, best: Any, candidate: tuple[int, int, int, int], count: int, weight: float, squared: float) -> None:
    """Keep a split if it is allowed and beats `best`. One side has `count` entries of the segment, and this weight."""
    feature, segment, with_missing, n_missing = candidate
    n_side, n_known = count + with_missing * n_missing, s.count - n_missing
    if count == n_known or min(n_side, s.count - n_side) < s.min_leaf:
        return
    if min(weight, s.weight - weight) < s.lightest:
        return
    gain = squared / (s.base + s.curve * weight * (s.weight - weight))
    key = key_of(gain, s.floor)
    missing_left = as_int(n_missing > 0 and with_missing != segment)
    order = feature << 32 | missing_left << 31 | (count if segment == LOW else n_known - count)
    if key > best.key or (key == best.key and order < best.order):
        best.key, best.order, best.gain, best.bar = key, order, gain, max(best.bar, key * _MARGIN - s.floor)
        best.feature, best.segment, best.count, best.with_missing = feature, segment, count, with_missing


@inlined
def _value_ends(entries: Entries, start: int) -> int:
    """A bit for each entry of a block that is the last of its value."""
    return bits(load(entries, start + 1, BLOCK) & 1 != 0)


@inlined
def _list_blocks(
    w: ExactWorkspace, entries: Entries, span: tuple[int, int, int], sums: tuple[float, float], member: int, signs: bool
) -> int:
    """List the blocks of a segment that could hold the best split, and then its remainder. Returns the list's end.

    Each has its first entry, the weight and c before it, and a bound on its gain. The best split between two blocks
    raises the member's bar at once, or each block on the way up to a peak would have to be walked.
    """
    s, blocks, at, best = w.state[0], w.blocks, member * w.blocks.shape[1], w.best[member]
    (start, stop, n_missing), (weight, centred), bar = span, sums, best.bar
    whole, mean, base, curve = s.weight, s.slope, s.base, s.curve
    # The last entries are in no block, so a block is always followed by an entry of its segment.
    rest = stop - 1 - (stop - start - 1) % BLOCK if stop - start > _FEWEST_BLOCKED else start
    for first in range(start, rest, BLOCK):
        if w.products.size > _CACHED_PRODUCTS:
            for index in range(first + LOOK_AHEAD, first + LOOK_AHEAD + BLOCK):
                prefetch(w.products, row_of(entries, index) * (1 if signs else 2))
        added, product, size = _block_sums(w.products, entries, first, signs)
        step, ends, weight_before, centred_before = product - mean * added, _value_ends(entries, first), weight, centred
        weight, centred = weight + added, centred + step
        if not ends:
            continue
        # Inside the block, c is furthest out if all the rises come first, or all the falls.
        reach = (abs(centred_before + centred) + (added - mean * product if signs else size + abs(mean) * added)) / 2
        after = base + curve * weight * (whole - weight)
        least = max(min(base + curve * weight_before * (whole - weight_before), after), 0.0)
        if reach * reach < bar * least:
            continue
        _put_block(blocks, at, first, weight_before, centred_before, reach * reach / least)
        at += 4
        # Missing rows may join either side, so the count has to suit both cases.
        roomy = min(first + BLOCK - start, s.count - (first + BLOCK - start) - n_missing) >= s.min_leaf
        if ends >> (BLOCK - 1) and roomy and min(weight, whole - weight) >= s.lightest:
            bar = max(bar, bar_of(centred * centred / after, s.floor))
    _put_block(blocks, at, rest, weight, centred, np.inf)
    best.bar = bar
    return at + 4


@inlined
def _put_block(blocks: Floats, at: int, first: int, weight: float, centred: float, bound: float) -> None:
    put(blocks, at, first)
    put(blocks, at + 1, weight)
    put(blocks, at + 2, centred)
    put(blocks, at + 3, bound)


@inlined
def _scan_numbers(
    w: ExactWorkspace, entries: Entries, start: int, stop: int, at: int, member: int, candidate: Any, signs: bool
) -> None:
    s, best, blocks = w.state[0], w.best[member], w.blocks
    whole, mean, weight = s.weight, s.slope, element(w.sums, at + WEIGHT)
    centred = element(w.sums, at + PRODUCT) - mean * weight - s.shift
    end = _list_blocks(w, entries, (start, stop, candidate[3]), (weight, centred), member, signs)
    for block in range(member * blocks.shape[1], end, 4):
        if element(blocks, block + 3) < best.bar:
            continue
        first, weight, centred = (
            as_int(element(blocks, block)),
            element(blocks, block + 1),
            element(blocks, block + 2),
        )
        base, curve = best.bar * s.base, best.bar * s.curve
        for index in range(first, first + BLOCK if block + 4 < end else stop):
            own, product = _row_sums(w.products, row_of(entries, index), signs)
            weight, centred = weight + own, centred + (product - mean * own)
            if centred * centred >= base + curve * weight * (whole - weight) and _ends_value(entries, index, stop):
                _offer(s, best, candidate, index + 1 - start, weight, centred * centred)
                base, curve = best.bar * s.base, best.bar * s.curve


@inlined
def _ends_value(entries: Entries, index: int, stop: int) -> bool:
    return index + 1 == stop or element(entries, index + 1) & 1 != 0


@inlined
def _squared_distance(sums: Floats, at: int, share: float) -> float:
    """Of a side's class weights from this share of the node's."""
    squares = splat(0.0, sums)
    for place in range(FIRST_CLASS, sums.shape[1], _LANES):
        centred = fma(load(sums, place), -share, load(sums, at + place))
        squares = fma(centred, centred, squares)
    return total(squares)


@inlined
def _scan_classes(
    w: ExactWorkspace, entries: Entries, start: int, stop: int, at: int, best: Any, candidate: Any
) -> None:
    s, sums, weight, next_look, index = w.state[0], w.sums, element(w.sums, at + WEIGHT), 0.0, start
    while index < stop:
        if index + BLOCK < stop and not _value_ends(entries, index):
            weight, index = weight + _add_classes(w, entries, index, index + BLOCK, at), index + BLOCK
            continue
        for _ in range(min(BLOCK, stop - index)):
            weight, index = weight + _add_classes(w, entries, index, index + 1, at), index + 1
            if weight >= next_look and _ends_value(entries, index - 1, stop):
                break
        if weight >= next_look and _ends_value(entries, index - 1, stop):
            squared, rest = _squared_distance(sums, at, weight / s.weight), s.weight - weight
            needed = best.bar * weight * rest / s.weight
            if squared >= needed:
                _offer(s, best, candidate, index - start, weight, squared)
            else:
                # More weight d lengthens c by at most sqrt(2) d, and shortens what it needs by at most the share
                # d / rest, so no split can win before this.
                next_look = weight + (np.sqrt(needed) - np.sqrt(squared)) / (1.4143 + np.sqrt(needed) / rest)


@inlined
def _scan_cells(w: ExactWorkspace, segment: int, at: int, best: Any, candidate: Any) -> None:
    """As `_scan_classes`, for a segment of the whole table."""
    s, cells, weight = w.state[0], w.cells, element(w.sums, at + WEIGHT)
    first = element(cells.first_runs, segment)
    for run in range(first, element(cells.first_runs, segment + 1)):
        weight += add_run(cells, run, w.sums, at + FIRST_CLASS)
        count = element(cells.run_starts, run + 1) - element(cells.run_starts, first)
        _offer(s, best, candidate, count, weight, _squared_distance(w.sums, at, weight / s.weight))


@inlined
def scan_features(w: ExactWorkspace, entries: Entries, slot: int, first: int, stop: int, member: int) -> None:
    """Offer every split on a range of features to the member's best."""
    s, best, bounds, sums = w.state[0], w.best[member], w.bounds, w.sums
    missing, side = (2 + 2 * member) * sums.shape[1], (3 + 2 * member) * sums.shape[1]
    for feature in range(first, stop):
        at = slot * bounds.shape[1] + 2 * SEGMENTS * feature
        first_missing, stop_missing = element(bounds, at + 2 * MISSING), element(bounds, at + 2 * MISSING + 1)
        n_missing = stop_missing - first_missing
        if n_missing:
            copy_sums(sums, -1, missing)
            add_entries(w, entries, first_missing, stop_missing, missing)
            weight = element(sums, missing + WEIGHT)
            centred = element(sums, missing + PRODUCT) - s.slope * weight - s.shift
            squared = _squared_distance(sums, missing, weight / s.weight) if s.kind == CLASSES else centred * centred
            _offer(s, best, (feature, HIGH, 1, n_missing), 0, weight, squared)
        for turn in range(4 if n_missing else 2):
            segment, with_missing = turn & 1, turn >> 1
            start, end = element(bounds, at + 2 * segment), element(bounds, at + 2 * segment + 1)
            if start == end:
                continue
            copy_sums(sums, missing if with_missing else -1, side)
            candidate = feature, segment, with_missing, n_missing
            if slot == 0 and w.cells.sums.size:
                _scan_cells(w, SEGMENTS * feature + segment, side, best, candidate)
            elif s.kind == CLASSES:
                _scan_classes(w, entries, start, end, side, best, candidate)
            elif s.kind == SIGNS:
                _scan_numbers(w, entries, start, end, side, member, candidate, True)
            else:
                _scan_numbers(w, entries, start, end, side, member, candidate, False)
