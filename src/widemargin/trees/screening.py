"""Cheap upper bounds on the gains of a column's splits, which leave only a few for `splitting` to work out.

Unclipped, a side saves u**2 / a, with u = G + a p. That is taken in float32 from the high 32 bits of the sums, with
|u| raised and a lowered by all that this can lose. Where too few bits are left, the bound is merely loose.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.jit import inlined
from widemargin._runtime.simd import (
    VECTOR_BYTES,
    absolute,
    bits,
    convert,
    fma,
    largest,
    load,
    maximum,
    minimum,
    reinterpret,
    splat,
    store,
    where,
)
from widemargin.trees.intrinsics import every_fourth

Integers = NDArray[np.int64]

BLOCK = VECTOR_BYTES // 4
BOUND_ROOM = 256 // 2
_BLOCK_WORDS = 2 * BLOCK
_HIGH_WORD = 2.0**32
_CUT_OFF = 3.0  # in high words: the low words of a slot and of the missing values
_ROUNDING = 2.0**-21
_TIES = 1 - 1e-5  # Gains that agree to 21 bits are equal.
_LOOSEST = 1e38


@inlined
def bound_gains(pool: Integers, at: int, count: int, g0: int, h0: int, node: Any, s: Any, room: int) -> float:
    """Bound the candidates whose left side is (g0, h0) plus one of `count` slots, and return the largest bound.

    They go to ``pool[room:]`` in blocks, of which the last overlaps its neighbour. `count` is at least a block.
    """
    parent, l2, mask = node.value, s.l2 / _HIGH_WORD, (1 << s.count_bits) - 1
    a_both = node.h / _HIGH_WORD + 2 * l2
    u_both, a_error = node.g / _HIGH_WORD + a_both * parent, _CUT_OFF + _ROUNDING * a_both
    u_error = _CUT_OFF + a_error * abs(parent) + _ROUNDING * abs(u_both)
    a_least, a_start = max((s.min_hessian + s.l2) / _HIGH_WORD, 1e-15), h0 / _HIGH_WORD + l2
    fewest, most = s.min_leaf - (h0 & mask), node.count - s.min_leaf - (h0 & mask)
    top = splat(0, np.float32)
    for first in range(0, count, BLOCK):
        words = reinterpret(load(pool, at + 2 * min(first, count - BLOCK), _BLOCK_WORDS), np.int32)
        a = convert(every_fourth(words, 3), np.float32) + a_start
        u = fma(a, parent, convert(every_fourth(words, 1) + (g0 >> 32), np.float32))
        u_left, u_right = absolute(u) + u_error, absolute(u_both - u) + u_error
        a_left, a_right = maximum(a - a_error, a_least), maximum(a_both - a_error - a, a_least)
        bounds = fma(u_left, u_left / a_left, u_right * (u_right / a_right))
        rows = every_fourth(words, 2) & mask
        bounds = where((rows >= fewest) & (rows <= most), minimum(bounds, _LOOSEST), 0)  # NaN is loosest too.
        store(pool, room + first // 2, reinterpret(bounds, np.int64))
        top = maximum(bounds, top)
    return float(largest(top))


@inlined
def bound_to_reach(gain: float, node: Any, s: Any) -> float:
    """The least bound of a candidate that could match a gain."""
    return min(max((gain + s.l2 * node.value**2) * _TIES / _HIGH_WORD, 1 / _LOOSEST), _LOOSEST * _TIES)


@inlined
def span_reaching(pool: Integers, room: int, count: int, least: float) -> tuple[int, int]:
    """A range of slots that holds every bound of `least` or more."""
    start, stop = count, 0
    for first in range(0, count, BLOCK):
        reaches = bits(reinterpret(load(pool, room + first // 2), np.float32) >= least) != 0
        start, stop = min(start, first if reaches else count), first + BLOCK if reaches else stop
    return min(start, count - BLOCK), min(stop, count)
