"""Compiled passes over the rows: each loss's gradient and Hessian with respect to the raw score, and score updates.

Every array of rows is padded to a multiple of PADDING.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.exponential import LOG2_E, exp2
from widemargin._runtime.jit import compiled, inlined
from widemargin._runtime.simd import (
    VECTOR_BYTES,
    absolute,
    convert,
    element,
    lane_numbers,
    load,
    maximum,
    minimum,
    splat,
    store,
    total,
    where,
)
from widemargin.trees.intrinsics import interleave, put

Floats = NDArray[np.float64]

SQUARED, QUANTILE, HUBER, POISSON, GAMMA, BINOMIAL, EXPONENTIAL, MULTINOMIAL = range(8)
PADDING = 8
_LANES = VECTOR_BYTES // 8


@inlined
def exp(x: Any) -> Any:
    """e**x in each lane, saturating short of overflow."""
    return exp2(minimum(x * LOG2_E, 1000.0))


@inlined
def _derivatives(kind: int, parameter: float, y: Any, score: Any) -> tuple[Any, Any]:
    one = splat(1.0, y)
    if kind == SQUARED:
        return score - y, one
    if kind == QUANTILE:
        return where(y >= score, one * -parameter, 1 - parameter), one
    if kind == HUBER:
        return minimum(maximum(score - y, -parameter), parameter), one
    sign = y + y - 1.0
    power = exp(-score if kind == GAMMA else -sign * score if kind in (BINOMIAL, EXPONENTIAL) else score)
    if kind == POISSON:
        return power - y, power
    if kind == GAMMA:
        return 1.0 - y * power, y * power
    if kind == EXPONENTIAL:
        return -sign * power, power
    if kind == MULTINOMIAL:
        return where(y == parameter, power - 1.0, power), power * maximum(1.0 - power, 0.0)
    right = 1.0 / (1.0 + power)
    wrong = power * right
    return -sign * wrong, wrong * right


@compiled(_nrt=False)
def write_derivatives(
    kind: int,
    parameter: float,
    y: NDArray[Any],
    weights: Floats,
    scores: Floats,
    shifts: Floats,
    rows: tuple[int, int],
    out: Floats,
) -> tuple[float, float]:
    """Write the gradients and Hessians of a range of rows in turn. Returns the sums of their absolute values.

    `weights` and `shifts`, which are taken from the scores, may be empty. For MULTINOMIAL, `parameter` is the class.
    """
    g_sum = h_sum = splat(0.0, out)
    for row in range(rows[0], rows[1], _LANES):
        score = load(scores, row) - load(shifts, row) if shifts.size else load(scores, row)
        g, h = _derivatives(kind, parameter, convert(load(y, row, _LANES), np.float64), score)
        weight = load(weights, row) if weights.size else splat(1.0, out)
        inside = lane_numbers(out) < rows[1] - row
        g, h = where(inside, g * weight, 0.0), where(inside, h * weight, 0.0)
        store(out, 2 * row, interleave(g, h))
        g_sum += absolute(g)
        h_sum += h
    return total(g_sum), total(h_sum)


@compiled(_nrt=False)
def sum_exponentials(scores: Floats, rows: tuple[int, int], peaks: Floats, sums: Floats) -> None:
    """For each row, its largest score and the sum of exp(score - largest). `scores` is (n_classes, padded rows)."""
    width = scores.shape[1]
    for row in range(rows[0], rows[1], _LANES):
        peak, summed = load(scores, row), splat(0.0, scores)
        for at in range(row, scores.size, width):
            peak = maximum(load(scores, at), peak)
        for at in range(row, scores.size, width):
            summed += exp(load(scores, at) - peak)
        store(peaks, row, peak)
        store(sums, row, summed)


@compiled(_nrt=False)
def add_leaf_values(nodes: NDArray[Any], leaves: NDArray[np.int32], rows: tuple[int, int], scores: Floats) -> None:
    for row in range(rows[0], rows[1]):
        put(scores, row, element(scores, row) + nodes[np.uint32(element(leaves, row))].value)
