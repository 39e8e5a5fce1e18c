"""The integral images of one tile of a pyramid level.

Sums over rectangles don't depend on where integration starts, so each tile stands alone, and its tables wrap
harmlessly. A tile's rows have a fixed pitch, which makes a feature's offsets the same for every picture.

Where windows are two pixels apart, a row keeps its even columns in its first half and its odd columns in its
second, so that the corners of neighbouring windows are still adjacent.
"""

from typing import Any, NamedTuple

import numpy as np

from widemargin._runtime.jit import inlined, subroutine
from widemargin._runtime.simd import convert, lane, load, reinterpret, splat, store
from widemargin.features.intrinsics import interleave, running_sum
from widemargin.features.kernels import LANES
from widemargin.features.placement import Size

PAIR_LANES = 2 * LANES

# The planes of the int32 table `sums`.
UPRIGHT, TILTED, SQUARES, SUM_PLANES = range(4)
# The int16 table `shorts` starts with the low bits of those first two, and then has them shifted right.
COARSE, CONTRAST, RUNNING_SCORE, SHORT_PLANES = 2, 4, 5, 6

# The windows of a tile start within about this many pixels, so its tables fit a second-level cache.
_TILE_WIDTH, _TILE_HEIGHT = 256, 128


class Layout(NamedTuple):
    """The shape of a cascade's tiles, and which planes it needs."""

    width: int  # of the window
    height: int
    across: int  # pixels in which a tile's windows start
    down: int
    pitch: int
    plane: int  # elements from one plane to the next
    haar: bool
    tilted: bool
    has_shorts: bool = False
    coarse_shift: int = 0

    def offsets(self, x: Any, y: Any, plane: Any, step: int) -> np.ndarray:
        """How far a window's corner (x, y) in a plane lies from the window's position."""
        column = x if step == 1 else (x & 1) * (self.pitch // 2) + (x >> 1)
        return np.asarray(plane * self.plane + y * self.pitch + column, np.int32)


def layout_for(window: Size, haar: bool, tilted: bool) -> Layout:
    """Tiles for a window. Pitches are odd numbers of cache lines, which spreads rows and planes over the cache."""
    width, height = window
    across, down = max(_TILE_WIDTH, -(-width // 32) * 64), max(_TILE_HEIGHT, 2 * height)
    pitch = (-(-(across + width) // 32) | 1) * 32
    return Layout(width, height, across, down, pitch, ((down + height + 1) | 1) * pitch, haar, tilted)


@inlined
def _split(pixels: np.ndarray, start: int) -> Any:
    """The even and the odd pixels of a run, as int32."""
    pairs = convert(reinterpret(load(pixels, start, PAIR_LANES), np.uint16), np.int32)
    return pairs & 255, pairs >> 8


@inlined
def _row_sums(even: Any, odd: Any, carry: Any) -> Any:
    """The sums of all that lies left of each even and each odd pixel, and the carry for the next run."""
    running = running_sum(even + odd)
    before_odd = running + carry - odd
    return before_odd - even, before_odd, carry + lane(running, LANES - 1)


@inlined
def _arrange(even: Any, odd: Any, step: int) -> Any:
    return interleave(even, odd) if step == 1 else (even, odd)


@inlined
def _add(table: np.ndarray, source: int, target: int, values: Any) -> Any:
    total = load(table, source, LANES) + values
    store(table, target, total)
    return total


@inlined
def _shorten(shorts: np.ndarray, position: int, values: Any, layout: Layout) -> None:
    if layout.has_shorts:
        store(shorts, position, convert(values, np.int16))
        if layout.coarse_shift:
            store(shorts, position + COARSE * layout.plane, convert(values >> layout.coarse_shift, np.int16))


@inlined
def _along_diagonal(diagonals: np.ndarray, first: int, number: int, span: int, values: Any) -> Any:
    """Add to the diagonals ``number``, ``number + 2``, ..., which are stored by parity from ``first`` on."""
    position = first + (number & 1) * span + (number >> 1)
    return _add(diagonals, position, position, values)


@subroutine
def integrate(
    pixels: np.ndarray, width: int, height: int, step: int, layout: Layout, sums: np.ndarray, shorts: np.ndarray
) -> None:
    """Fill the planes from a tile whose rows follow each other in ``pixels``, after one spare vector.

    The tilted table is built as in ``features.integral.fill_integral``. At the tile's edges it is out by a constant
    for each diagonal, which cancels in every tilted rectangle.
    """
    pitch, plane = layout.pitch, layout.plane
    zero = splat(0, np.int32, LANES)
    span = (pitch + height) // 2 + PAIR_LANES
    diagonals = np.empty(4 * span + LANES, np.int32)
    for position in range(0, 4 * span, LANES):
        store(diagonals, position, zero)
    for x in range(0, pitch, LANES):
        for number in range(SUM_PLANES):
            store(sums, number * plane + x, zero)
        _shorten(shorts, x, zero, layout)
        _shorten(shorts, TILTED * plane + x, zero, layout)

    apart = LANES if step == 1 else pitch // 2
    for y in range(height):
        carry = square_carry = zero
        for x in range(0, width + 1, PAIR_LANES):
            source, first = PAIR_LANES + y * width + x, (y + 1) * pitch + (x >> (step - 1))
            second = first + apart
            even, odd = _split(pixels, source)
            left_of_even, left_of_odd, carry = _row_sums(even, odd, carry)
            one, other = _arrange(left_of_even, left_of_odd, step)
            _shorten(shorts, first, _add(sums, first - pitch, first, one), layout)
            _shorten(shorts, second, _add(sums, second - pitch, second, other), layout)
            if layout.haar:
                one, other, square_carry = _row_sums(even * even, odd * odd, square_carry)
                one, other = _arrange(one, other, step)
                _add(sums, SQUARES * plane + first - pitch, SQUARES * plane + first, one)
                _add(sums, SQUARES * plane + second - pitch, SQUARES * plane + second, other)
            if layout.tilted:
                rising, falling, previous = x + y, x - y + height, _split(pixels, source - 1)[0]
                one = _along_diagonal(diagonals, 0, rising, span, left_of_even)
                one -= _along_diagonal(diagonals, 2 * span, falling, span, left_of_even - previous)
                other = _along_diagonal(diagonals, 0, rising + 1, span, left_of_odd)
                other -= _along_diagonal(diagonals, 2 * span, falling + 1, span, left_of_even)
                one, other = _arrange(one, other, step)
                store(sums, TILTED * plane + first, one)
                store(sums, TILTED * plane + second, other)
                _shorten(shorts, TILTED * plane + first, one, layout)
                _shorten(shorts, TILTED * plane + second, other, layout)
