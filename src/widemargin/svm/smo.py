"""Sequential minimal optimisation on a tile of the kernel matrix, with second-order choice of the pair.

Each step raises the variable i with the steepest ascent and lowers the j that gains most, (g_i - g_j)^2 / a with
a = K_ii + K_jj - 2 K_ij (Fan, Chen and Lin, 2005). ``dual`` defines the problem and the symbols.
"""

from typing import Any, NamedTuple

import numpy as np

from widemargin._runtime import simd
from widemargin._runtime.jit import compiled, inlined
from widemargin._runtime.simd import element, fma, load, maximum, minimum, splat, store, where
from widemargin.svm.kernel import Kernel, apply_kernel, panel_width
from widemargin.svm.products import Array

# Lines of the solver's state. Each group has two lines of offsets, which turn g into the slope for raising or for
# lowering a variable, and are infinite where it cannot move that way or belongs to the other group.
_GRADIENT, _DIAGONAL, _OFFSETS = range(3)
STATE_LINES = 6


class Tile(NamedTuple):
    """The kernel among a few variables. Row i is ``matrix[lines[i]]``; ``lines[-1]`` counts the rows present.

    A row whose line is -1 is made when first needed. With ascending ``picks``, it is copied from those rows and
    columns of a larger kernel matrix, ``rows``. Otherwise it is computed from dense ``rows``, their ``panels`` and
    ``offsets``.
    """

    matrix: Array
    lines: Array
    picks: Array
    kernel: Kernel
    rows: Array
    panels: Array
    offsets: Array
    n_columns: int


@inlined
def _slope_offsets(beta: float, lower: float, upper: float, epsilon: float) -> tuple[float, float]:
    up = -np.inf if beta >= upper else epsilon if beta < 0 else -epsilon
    down = np.inf if beta <= lower else -epsilon if beta > 0 else epsilon
    return up, down


@compiled(fastmath={"nnan", "nsz"})
def find_slopes(
    beta: Array, gradient: Array, lower: Array, upper: Array, epsilon: float, up: Array, down: Array
) -> tuple[float, float]:
    """Fill in the slopes for raising and lowering each variable. Return the highest ``up`` and the lowest ``down``."""
    highest, lowest = -np.inf, np.inf
    for i in range(len(beta)):
        up_offset, down_offset = _slope_offsets(beta[i], lower[i], upper[i], epsilon)
        up[i], down[i] = gradient[i] + up_offset, gradient[i] + down_offset
        highest, lowest = max(highest, up[i]), min(lowest, down[i])
    return highest, lowest


@inlined
def _make_row(tile: Tile, i: int) -> None:
    matrix, depth = tile.matrix, tile.rows.shape[1]
    length, width = matrix.shape[1], panel_width(matrix)
    line = tile.lines[i] = tile.lines[-1]
    tile.lines[-1] += 1
    if len(tile.picks):
        picks, start, lanes = tile.picks, tile.picks[i] * depth, simd.lanes_of(matrix)
        for first in range(0, length, lanes):
            last = first + lanes - 1
            if last < len(picks) and element(picks, last) - element(picks, first) == lanes - 1:
                store(matrix, line * length + first, load(tile.rows, start + element(picks, first)))
                continue
            store(matrix, line * length + first, splat(0, matrix))
            for k in range(first, min(last + 1, len(picks))):
                matrix[line, k] = element(tile.rows, start + picks[k])
        return
    for first in range(0, length, width):
        total = splat(0, matrix, width)
        for column in range(tile.n_columns):
            x = load(tile.panels, first * depth + column * width, width)
            total = fma(x, element(tile.rows, i * depth + column), total)
        store(matrix, line * length + first, total + (load(tile.offsets, first, width) + element(tile.offsets, i)))
    apply_kernel(tile.kernel, matrix, line * length, (line + 1) * length)


@inlined
def _row(tile: Tile, i: int) -> int:
    """The flat position of row i."""
    if element(tile.lines, i) < 0:
        _make_row(tile, i)
    return int(element(tile.lines, i)) * tile.matrix.shape[1]


@inlined
def most_steps(size: int) -> int:
    """How many steps SMO gets before it counts as crawling."""
    return 2000 + 8 * size


@inlined
def _best_lane(values: Any, positions: Any) -> tuple[Any, int]:
    best = simd.largest(values)
    return best, int(simd.smallest(where(values == best, positions, 1e7)))


@inlined
def _move_and_scan(
    state: Array, matrix: Array, row_i: int, row_j: int, step: float, group: int
) -> tuple[Any, int, Any]:
    """Take a step in g. Return the group's highest slope up, its position, and the lowest slope down."""
    length, width = state.shape[1], panel_width(state)
    offsets = (_OFFSETS + 2 * group) * length
    positions = best_positions = simd.lane_numbers(state, width)
    highest, lowest = splat(-np.inf, positions), splat(np.inf, positions)
    for k in range(0, length, width):
        g = fma(load(matrix, row_j + k, width) - load(matrix, row_i + k, width), step, load(state, k, width))
        store(state, k, g)
        up = g + load(state, offsets + k, width)
        best_positions = where(up > highest, positions, best_positions)
        highest = maximum(up, highest)
        lowest = minimum(g + load(state, offsets + length + k, width), lowest)
        positions += width
    top, i = _best_lane(highest, best_positions)
    return top, i, simd.smallest(lowest)


@inlined
def _choose_partner(state: Array, matrix: Array, row_i: int, i: int, top: Any, flat: Any, group: int) -> int:
    length, width = state.shape[1], panel_width(state)
    offsets = (_OFFSETS + 2 * group + 1) * length
    own = element(state, _DIAGONAL * length + i)
    positions = best_positions = simd.lane_numbers(state, width)
    best = splat(-1, positions)
    for k in range(0, length, width):
        slope = top - (load(state, k, width) + load(state, offsets + k, width))
        curvature = fma(load(matrix, row_i + k, width), -2, load(state, _DIAGONAL * length + k, width) + own)
        gain = where(slope > 0, slope * slope / maximum(curvature, flat), -1)
        best_positions = where(gain > best, positions, best_positions)
        best = maximum(gain, best)
        positions += width
    gain, j = _best_lane(best, best_positions)
    return j if gain >= 0 else -1


@inlined
def _set_offsets(state: Array, i: int, group: int, beta: float, lower: float, upper: float, epsilon: float) -> None:
    up, down = _slope_offsets(beta, lower, upper, epsilon)
    state[np.uintp(_OFFSETS + 2 * group), np.uintp(i)] = up
    state[np.uintp(_OFFSETS + 2 * group + 1), np.uintp(i)] = down


@compiled
def smo(
    tile: Tile,
    state: Array,
    diagonal: Array,
    beta: Array,
    gradient: Array,
    lower: Array,
    upper: Array,
    epsilon: float,
    split: int,
    levels: tuple[float, float],
    rounding: float,
    target: float,
    limit: int,
) -> int:
    """Take up to ``limit`` steps, until the gap is under ``target``, and return how many.

    ``state`` is (STATE_LINES, tile length) of the tile's type, whose unit in the last place is ``rounding``. It holds g
    less each group's ``levels`` entry, which keeps small differences. ``gradient`` is brought up to date in float64.
    """
    n, matrix = len(beta), tile.matrix
    start = np.empty(n)
    for k in range(state.shape[1]):
        state[_GRADIENT, k] = state[_DIAGONAL, k] = 0
        for group in range(2):
            _set_offsets(state, k, group, 0.0, 0.0, 0.0, 0.0)
        if k < n:
            group = 1 if k >= split else 0
            start[k] = beta[k]
            state[_GRADIENT, k], state[_DIAGONAL, k] = gradient[k] - levels[group], diagonal[k]
            _set_offsets(state, k, group, beta[k], lower[k], upper[k], epsilon)

    row_i = row_j = _row(tile, np.intp(0))
    step, n_steps = 0.0, 0
    while n_steps < limit:
        gap, top, i, group = -np.inf, state[0, 0], 0, 0
        for candidate in range(2 if split < n else 1):
            highest, position, lowest = _move_and_scan(state, matrix, row_i, row_j, step, candidate)
            step = 0.0
            if highest - lowest > gap:
                gap, top, i, group = highest - lowest, highest, position, candidate
        if gap < target:
            break
        row_i = _row(tile, i)
        flat = rounding * abs(diagonal[i]) + 1e-30  # Less curvature than this is rounding error.
        j = _choose_partner(state, matrix, row_i, i, top, flat, group)
        if j < 0:
            break
        row_j = _row(tile, j)
        slope: float = top - (state[_GRADIENT, j] + state[_OFFSETS + 2 * group + 1, j])
        curvature: float = max(diagonal[i] + diagonal[j] - 2.0 * element(matrix, row_i + j), flat)
        # The slope changes at zero, so a step ends there too.
        end_i, end_j = 0.0 if beta[i] < 0 else upper[i], 0.0 if beta[j] > 0 else lower[j]
        step = float(min(slope / curvature, end_i - beta[i], beta[j] - end_j))
        dust = 1e-15 * step
        new_i = end_i if end_i - beta[i] - step <= dust else beta[i] + step
        new_j = end_j if beta[j] - end_j - step <= dust else beta[j] - step
        if new_i == beta[i] and new_j == beta[j]:
            break
        beta[i], beta[j] = new_i, new_j
        _set_offsets(state, i, group, new_i, lower[i], upper[i], epsilon)
        _set_offsets(state, j, group, new_j, lower[j], upper[j], epsilon)
        n_steps += 1

    for i in range(n):
        change = beta[i] - start[i]
        if change != 0:
            row = matrix[tile.lines[i]]
            for k in range(n):
                gradient[k] -= change * row[k]
    return n_steps
