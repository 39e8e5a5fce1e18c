"""The best split of a node, from its cumulative histogram.

A set of rows with gradient sum G and Hessian sum H, given the value v, changes the loss by half of
2 G v + (H + l2) v**2. Its best value is -G / (H + l2), clipped to the node's bounds. A split's gain is what its two
sides save against their parent's value p. With d = v - p and a = H + l2, a side saves -d (2 (G + a p) + a d), a form
in which nothing large cancels.

A candidate is ranked by a `key`: its gain, rounded to 21 bits, with the column, direction and bin in the bits that
this frees. The largest key wins, so gains that differ by rounding alone go to the first candidate, whatever the units.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.jit import inlined
from widemargin._runtime.simd import (
    VECTOR_BYTES,
    convert,
    element,
    fma,
    lane_numbers,
    largest,
    load,
    maximum,
    minimum,
    reinterpret,
    shuffle,
    where,
)
from widemargin.trees.intrinsics import as_int, float_bits, float_from_bits, put
from widemargin.trees.nodes import NUMERIC
from widemargin.trees.screening import BLOCK, BOUND_ROOM, bound_gains, bound_to_reach, span_reaching

Integers = NDArray[np.int64]

LANES = VECTOR_BYTES // 8
_HALVES_OFFSET = 2.0**84 + 2.0**63 + 2.0**52
_CODE_MASK = (1 << 31) - 1
# A gain this small beside H p**2 is the rounding of equal gradients.
_NOISE = 1e-24
# AVX-512 converts and masks 64-bit lanes so cheaply that it works out every gain.
_FEWEST_SCREENED = 257 if LANES == 8 else 3 * BLOCK
_NEAR_THE_TOP = 0.998
# A thread's room: for ordering categories, running sums from both ends, the bins and their ratios; then the bounds.
_HALF = 2 * (128 + LANES)
_ORDER, _RATIOS, _BOUNDS = 2 * _HALF, 2 * _HALF + 256, 2 * _HALF + 512
SCAN_ROOM = _BOUNDS + BOUND_ROOM


@inlined
def read_key(key: float) -> tuple[float, int, int, int]:
    """The gain, column, direction and bin of a key."""
    code = _CODE_MASK - (float_bits(key) & _CODE_MASK)
    return float_from_bits(float_bits(key) & ~_CODE_MASK), code >> 9, code >> 8 & 1, code & 255


@inlined
def best_value(g: int, h: int, l2: float, low: float, high: float) -> float:
    return min(max(-g / (h + l2), low), high)


@inlined
def _to_float(integers: Any) -> Any:
    """Only AVX-512 converts 64-bit lanes. Elsewhere each half is placed in a float's mantissa, with the same result."""
    if LANES == 8:
        return convert(integers, np.float64)
    low = reinterpret(integers & 0xFFFF_FFFF | 0x4330_0000_0000_0000, np.float64)
    high = reinterpret(reinterpret(integers, np.uint64) >> 32 ^ 0x4530_0000_8000_0000, np.float64)
    return high - _HALVES_OFFSET + low


@inlined
def _saving(g: Any, a: Any, value: Any, parent: float) -> Any:
    step = value - parent
    return step * fma(a, step + 2 * parent, g + g)


@inlined
def _scan(
    pool: Integers, at: int, count: int, code: int, g0: int, h0: int, sign: int, node: Any, s: Any, best: Any
) -> Any:
    """Raise the keys in `best` by the candidates whose left side is (g0, h0) plus one of `count` slots."""
    mask, parent, l2, min_hessian = (1 << s.count_bits) - 1, node.value, s.l2, s.min_hessian + s.l2
    floor = parent * parent * node.h * _NOISE
    for first in range(0, count, LANES):
        low, high = load(pool, at + 2 * first), load(pool, at + 2 * first + LANES)
        g, h = shuffle(low, high, 0, 2, LANES) + g0, shuffle(low, high, 1, 2, LANES) + h0
        g_left, g_right = _to_float(g), _to_float(node.g - g)
        a_left, a_right = _to_float(h) + l2, _to_float(node.h - h) + l2
        inverse = -1.0 / (a_left * a_right)
        left = minimum(maximum(g_left * a_right * inverse, node.low), node.high)
        right = minimum(maximum(g_right * a_left * inverse, node.low), node.high)
        gain = -l2 * parent * parent - _saving(g_left, a_left, left, parent) - _saving(g_right, a_right, right, parent)
        bins, rows = lane_numbers(pool) + first, h & mask
        valid = (bins < count) & (rows >= s.min_leaf) & (rows <= node.count - s.min_leaf) & (gain > floor)
        valid = valid & (minimum(a_left, a_right) >= min_hessian) & ((right - left) * sign >= 0)
        keys = ((reinterpret(gain, np.int64) + (1 << 30)) | _CODE_MASK) - (bins + code)
        best = maximum(where(valid, reinterpret(keys, np.float64), 0.0), best)
    return best


@inlined
def _scan_promising(
    pool: Integers, at: int, count: int, code: int, g0: int, h0: int, sign: int, node: Any, s: Any, room: int, best: Any
) -> Any:
    """The same, first where the bounds are highest, and then wherever they still reach the best gain."""
    screened = count >= _FEWEST_SCREENED
    untried = bound_gains(pool, at, count, g0, h0, node, s, room) if screened else 0.0
    first, stop, share = 0, count, _NEAR_THE_TOP
    while True:
        if screened:
            needed = bound_to_reach(largest(best), node, s)
            if untried < needed:
                return best
            first, stop = span_reaching(pool, room, count, max(share * untried, needed))
            untried, share = share * untried, 0.0
        best = _scan(pool, at + 2 * first, stop - first, code + first, g0, h0, sign, node, s, best)
        if not screened:
            return best


@inlined
def _order_categories(pool: Integers, at: int, n_bins: int, node: Any, s: Any, room: int) -> int:
    """Sort the categories with enough rows by G / H, sum them from both ends, and return their number.

    The best subset is a prefix in this order (Fisher, 1958). Rarer categories always go right.
    """
    count, least = 0, s.min_support * (1 - 1e-9) * node.h / node.count
    for category in range(n_bins + 1):
        g, h = _slot_alone(pool, at, category)
        if h >= least:
            put(pool, room + _ORDER + count, category)
            put(pool, room + _RATIOS + count, float_bits(g / (h + s.smoothing)))
            count += 1
    gap = 121
    while gap:
        for index in range(room + gap, room + count):
            category, ratio, place = element(pool, index + _ORDER), element(pool, index + _RATIOS), index
            while place >= room + gap and float_from_bits(element(pool, place - gap + _RATIOS)) > float_from_bits(
                ratio
            ):
                put(pool, place + _ORDER, element(pool, place - gap + _ORDER))
                put(pool, place + _RATIOS, element(pool, place - gap + _RATIOS))
                place -= gap
            put(pool, place + _ORDER, category)
            put(pool, place + _RATIOS, ratio)
        gap //= 3
    for direction in range(2):
        g_sum = h_sum = 0
        for rank in range((count + 1) // 2):
            g, h = _slot_alone(pool, at, _ranked(pool, room, count, direction, rank))
            g_sum, h_sum = g_sum + g, h_sum + h
            put(pool, room + direction * _HALF + 2 * rank, g_sum)
            put(pool, room + direction * _HALF + 2 * rank + 1, h_sum)
    return count


@inlined
def _slot_alone(pool: Integers, at: int, slot: int) -> tuple[int, int]:
    g, h = element(pool, at + 2 * slot), element(pool, at + 2 * slot + 1)
    return (g - element(pool, at + 2 * slot - 2), h - element(pool, at + 2 * slot - 1)) if slot else (g, h)


@inlined
def _ranked(pool: Integers, room: int, count: int, direction: int, rank: int) -> int:
    return element(pool, room + _ORDER + (count - 1 - rank if direction else rank))


@inlined
def _missing_sums(pool: Integers, at: int, column: Any, node: Any) -> tuple[int, int]:
    last = at + 2 * (column.n_bins - 1)
    return node.g - element(pool, last), node.h - element(pool, last + 1)


@inlined
def scan_column(pool: Integers, at: int, index: int, column: Any, node: Any, s: Any, room: int, best: Any) -> Any:
    """Raise the keys in `best` by a column, whose slots start `at`. Direction 1 sends the missing values left."""
    categorical = column.first_code != NUMERIC
    n_ordered = _order_categories(pool, at, column.n_bins, node, s, room) if categorical else 0
    g_missing, h_missing = _missing_sums(pool, at, column, node)
    for direction in range(2 if categorical or h_missing else 1):
        start, count, g, h = at, column.n_bins, g_missing * direction, h_missing * direction
        if categorical:
            start, count, g, h = (
                room + direction * _HALF,
                (n_ordered + 1 - direction) // 2 if n_ordered > 1 else 0,
                0,
                0,
            )
        code, sign = index << 9 | direction << 8, column.monotonic
        best = _scan_promising(pool, start, count, code, g, h, sign, node, s, room + _BOUNDS, best)
    return best


@inlined
def describe_split(
    pool: Integers, at: int, column: Any, direction: int, node: Any, s: Any, room: int, sets: Any, first: int
) -> None:
    """Set the left sums and the side of missing values for the split at ``node.bin``.

    For a categorical split, also mark the bins that go left in ``sets[first:first + 256]``.
    """
    g_missing, h_missing = _missing_sums(pool, at, column, node)
    if column.first_code == NUMERIC:
        node.g_left = element(pool, at + 2 * node.bin) + g_missing * direction
        node.h_left = element(pool, at + 2 * node.bin + 1) + h_missing * direction
    else:
        count = _order_categories(pool, at, column.n_bins, node, s, room)
        node.g_left = element(pool, room + direction * _HALF + 2 * node.bin)
        node.h_left = element(pool, room + direction * _HALF + 2 * node.bin + 1)
        for category in range(256):
            put(sets, first + category, 0)
        for rank in range(node.bin + 1):
            put(sets, first + _ranked(pool, room, count, direction, rank), 1)
        direction = as_int(element(sets, first + column.n_bins))
    node.n_left = node.h_left & ((1 << s.count_bits) - 1)
    # With no example to learn from, missing values follow the majority.
    node.missing_left = direction if h_missing else as_int(2 * node.n_left > node.count)
