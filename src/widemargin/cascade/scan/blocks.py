"""Lists of windows that are still in play.

A block is a position in a tile's planes and a mask: bit k stands for the window at ``position + k``. A list is an
int64 array of such pairs in rising order, and no two of its blocks overlap.
"""

import numpy as np

from widemargin._runtime.jit import inlined, subroutine
from widemargin._runtime.simd import element, lowest_bit
from widemargin.features.kernels import LANES

_EVEN_BITS = 0x5555555555555555


@subroutine
def repack(blocks: np.ndarray, count: int) -> int:
    """Cover the same windows with the fewest blocks, each starting at a live one. Returns how many.

    It works in place. Which way a block goes is unpredictable, so the loop has no branches.
    """
    n_packed, start, held, full = 0, -LANES, 0, (1 << LANES) - 1
    for index in range(count):
        position, mask = element(blocks, 2 * index), element(blocks, 2 * index + 1)
        distance = min(position - start, LANES)
        shifted = mask << distance
        held |= shifted & full
        rest = shifted >> LANES
        blocks[np.uint64(2 * n_packed)], blocks[np.uint64(2 * n_packed + 1)] = start, held
        opens = rest != 0
        n_packed += opens & (held != 0)
        skip = lowest_bit(rest) & 63
        start += opens * (position - distance + LANES + skip - start)
        held += opens * ((rest >> skip) - held)
    blocks[2 * n_packed], blocks[2 * n_packed + 1] = start, held
    return n_packed + (held != 0)


@inlined
def skipped_windows(rejected: int, first_is_skipped: int) -> int:
    """The windows that OpenCV steps over, given those that the first stage rejects. It has one more bit than they.

    A rejection skips the next window unless it was skipped itself, so every other one in a run counts. Adding a
    run's lowest bit clears the run, which tells the runs that start on even bits from the rest.
    """
    rejected &= ~first_is_skipped
    starts = rejected & ~(rejected << 1)
    from_even = rejected & ~(rejected + (starts & _EVEN_BITS))
    return ((from_even & _EVEN_BITS | rejected & ~from_even & ~_EVEN_BITS) << 1) | first_is_skipped
