"""Shares a node's entries out between its children. Each keeps them in order, so nothing is sorted twice."""

from typing import Any

from widemargin._runtime.jit import inlined
from widemargin._runtime.simd import bits, element, load, mask_from_bits, where
from widemargin.trees.compressing import HAS_COMPRESS, store_kept
from widemargin.trees.exact_splitting import Entries
from widemargin.trees.exact_state import ExactWorkspace
from widemargin.trees.intrinsics import as_int, put
from widemargin.trees.presorted import BLOCK


@inlined
def _keep(block: Any, kept: int, new: int, pending: int, out: Entries, at: int) -> tuple[int, int]:
    """Append the entries of a block whose bit is set in `kept`. Returns the new end, and the mark left over.

    The mark of a new value on a dropped entry passes to the next that is kept, as a carry runs through an addition.
    """
    dropped = kept ^ ((1 << BLOCK) - 1)
    carried = dropped + (new & dropped) + pending
    marked = where(mask_from_bits(carried, BLOCK), block | 1, block)
    return store_kept(out, at, marked, kept), carried >> BLOCK


@inlined
def partition(w: ExactWorkspace, entries: Entries, first: int, stop: int, member: int) -> None:
    """Split a range of segments by the rows' sides, keeping their order."""
    s, bounds, out, spare, sides = w.state[0], w.bounds, w.entries, w.spare, w.entry_sides
    width, first_right = bounds.shape[1], member * spare.shape[1]
    for segment in range(2 * first, 2 * stop, 2):
        start, end = element(bounds, s.source * width + segment), element(bounds, s.source * width + segment + 1)
        left, right, new_on_left, new_on_right, rest = start, first_right, 0, 0, start
        while HAS_COMPRESS and rest + BLOCK <= end:
            block = load(entries, rest, BLOCK)
            lefts, new = 0, bits(block & 1 != 0)
            for index in range(rest + BLOCK - 1, rest - 1, -1):  # Twice as fast as the processor's gather.
                lefts = 2 * lefts + as_int(element(sides, element(entries, index)))
            left, new_on_left = _keep(block, lefts, new, new_on_left, out, left)
            right, new_on_right = _keep(block, lefts ^ ((1 << BLOCK) - 1), new, new_on_right, spare, right)
            rest += BLOCK
        for index in range(rest, end):
            entry = as_int(element(entries, index))
            goes_left = as_int(element(sides, entry))
            new_on_left, new_on_right = new_on_left | entry & 1, new_on_right | entry & 1
            put(out, left, entry | new_on_left)
            put(spare, right, entry | new_on_right)
            left, right = left + goes_left, right + 1 - goes_left
            new_on_left, new_on_right = new_on_left & ~goes_left, new_on_right & goes_left
        for index in range(end - left):
            put(out, left + index, element(spare, first_right + index))
        put(bounds, s.left_slot * width + segment, start)
        put(bounds, s.left_slot * width + segment + 1, left)
        put(bounds, s.right_slot * width + segment, left)
        put(bounds, s.right_slot * width + segment + 1, end)
