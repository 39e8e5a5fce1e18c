"""The best exact split of a node, over every gap between its values.

Let the node have weight W, and one side weight L. Centre the targets on the node's mean, and let c be their weighted
sum on that side. The split lowers the squared error by c**2 W / (L (W - L)). With a vector of class indicators as the
target, that is the fall in Gini impurity.

Gains are compared after rounding to 24 bits, and ties go to the first feature and the lowest threshold, so that
rounding errors do not choose among equal splits.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.jit import inlined
from widemargin._runtime.simd import VECTOR_BYTES, element, fma, load, prefetch, splat, store, total
from widemargin.trees.exact_state import CLASSES, FIRST_CLASS, PRODUCT, SIGNS, WEIGHT, ExactWorkspace
from widemargin.trees.intrinsics import float_bits, float_from_bits, put
from widemargin.trees.presorted import HIGH, LOOK_AHEAD, LOW, MISSING, SEGMENTS

Entries = NDArray[np.uint32]
Floats = NDArray[np.float64]

_LANES = VECTOR_BYTES // 8
# Less than this share of a node's weight is lost in the rounding of W - L.
_LEAST_SHARE = 1e-13


@inlined
def row_of(entries: Entries, index: int) -> int:
    return np.int64(element(entries, index)) >> 1


@inlined
def copy_sums(sums: Floats, source: int, target: int) -> None:
    """Copy the row at flat position `source`, or clear if that is negative."""
    for at in range(0, sums.shape[1], _LANES):
        store(sums, target + at, load(sums, source + at) if source >= 0 else splat(0.0, sums))


@inlined
def add_entries(w: ExactWorkspace, entries: Entries, start: int, stop: int, at: int) -> None:
    """Add some entries' rows to the sums at a flat position."""
    sums, weight, product, by_class = w.sums, 0.0, 0.0, w.state[0].kind == CLASSES
    for index in range(start, stop):
        row = row_of(entries, index)
        weight += element(w.weights, row)
        if by_class:
            place = at + FIRST_CLASS + element(w.labels, row)
            put(sums, place, element(sums, place) + element(w.weights, row))
        else:
            product += element(w.products, row)
    put(sums, at + WEIGHT, element(sums, at + WEIGHT) + weight)
    put(sums, at + PRODUCT, element(sums, at + PRODUCT) + product)


@inlined
def _offer(s: Any, best: Any, candidate: tuple[int, int, int, int], count: int, weight: float, squared: float) -> None:
    """Keep a split if it is allowed and beats `best`. One side has `count` entries of the segment, and this weight."""
    feature, segment, with_missing, n_missing = candidate
    n_side, n_known = count + with_missing * n_missing, s.count - n_missing
    lighter = min(weight, s.weight - weight)
    if count == n_known or min(n_side, s.count - n_side) < s.min_leaf:
        return
    if lighter < max(s.min_weight, _LEAST_SHARE * s.weight):
        return
    gain = squared if s.least_error else squared * s.weight / (weight * (s.weight - weight))
    key = float_from_bits((float_bits(gain + s.floor) + (1 << 27)) & -(1 << 28))
    missing_left = np.int64(n_missing > 0 and with_missing != segment)
    order = feature << 32 | missing_left << 31 | (count if segment == LOW else n_known - count)
    if key > best.key or (key == best.key and order < best.order):
        best.key, best.order, best.gain, best.bar = key, order, gain, key * (1 - 2e-7) - s.floor
        best.feature, best.segment, best.count, best.with_missing = feature, segment, count, with_missing


@inlined
def _scan_numbers(
    w: ExactWorkspace, entries: Entries, start: int, stop: int, at: int, best: Any, candidate: Any, signs: bool
) -> None:
    s, products, weights = w.state[0], w.products, w.weights
    whole, weight, product, mean = s.weight, element(w.sums, at + WEIGHT), element(w.sums, at + PRODUCT), s.mean
    # The weighted error is least where the side's sum is furthest from half the node's.
    if s.least_error:
        product, mean = product - mean * whole / 2, 0.0
    slope, offset = (0.0, best.bar) if s.least_error else (best.bar / whole, 0.0)
    for index in range(start, stop):
        prefetch(products, row_of(entries, index + LOOK_AHEAD))
        row = row_of(entries, index)
        product += element(products, row)
        weight += abs(element(products, row)) if signs else element(weights, row)
        centred = product - mean * weight
        if centred * centred >= slope * weight * (whole - weight) + offset and _ends_value(entries, index, stop):
            _offer(s, best, candidate, index + 1 - start, weight, centred * centred)
            slope, offset = (0.0, best.bar) if s.least_error else (best.bar / whole, 0.0)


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
    s, sums, weights, labels = w.state[0], w.sums, w.weights, w.labels
    weight, next_look = element(sums, at + WEIGHT), 0.0
    for index in range(start, stop):
        prefetch(weights, row_of(entries, index + LOOK_AHEAD))
        row = row_of(entries, index)
        place = at + FIRST_CLASS + element(labels, row)
        put(sums, place, element(sums, place) + element(weights, row))
        weight += element(weights, row)
        if weight >= next_look and _ends_value(entries, index, stop):
            squared, rest = _squared_distance(sums, at, weight / s.weight), s.weight - weight
            needed = best.bar * weight * rest / s.weight
            if squared >= needed:
                _offer(s, best, candidate, index + 1 - start, weight, squared)
            else:
                # More weight d lengthens c by at most sqrt(2) d, and shortens what it needs by at most the share
                # d / rest, so no split can win before this.
                next_look = weight + (np.sqrt(needed) - np.sqrt(squared)) / (1.4143 + np.sqrt(needed) / rest)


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
            centred = element(sums, missing + PRODUCT) - s.mean * (s.weight / 2 if s.least_error else weight)
            squared = _squared_distance(sums, missing, weight / s.weight) if s.kind == CLASSES else centred * centred
            _offer(s, best, (feature, HIGH, 1, n_missing), 0, weight, squared)
        for turn in range(4 if n_missing else 2):
            segment, with_missing = turn & 1, turn >> 1
            start, end = element(bounds, at + 2 * segment), element(bounds, at + 2 * segment + 1)
            if start == end:
                continue
            copy_sums(sums, missing if with_missing else -1, side)
            candidate = feature, segment, with_missing, n_missing
            if s.kind == CLASSES:
                _scan_classes(w, entries, start, end, side, best, candidate)
            elif s.kind == SIGNS:
                _scan_numbers(w, entries, start, end, side, best, candidate, True)
            else:
                _scan_numbers(w, entries, start, end, side, best, candidate, False)
