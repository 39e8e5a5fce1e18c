"""Weighted quantiles by selection, for the losses whose leaves are not a Newton step. Empty weights mean ones."""

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.jit import compiled
from widemargin._runtime.simd import element
from widemargin.trees.intrinsics import put

Floats = NDArray[np.float64]

NO_WEIGHTS = np.zeros(0)


def weighted_quantile(values: Floats, weights: Floats | None, quantile: float) -> float:
    """The middle of the values that minimise the pinball loss. Whole weights act as repeated values."""
    spent = np.array(values, np.float64), NO_WEIGHTS if weights is None else np.array(weights, np.float64)
    return float(_select(*spent, float(quantile)))


@compiled(_nrt=False, fastmath={"reassoc"})
def _select(values: Floats, weights: Floats, quantile: float) -> float:
    """Hoare's selection without branches: weigh the two sides of a pivot, and keep one. It uses up both arrays."""
    count, weighted, whole = len(values), len(weights) > 0, 0.0 if len(weights) else len(values)
    for index in range(len(weights)):
        whole += element(weights, index)
    low, high = quantile * whole * (1 - 1e-12), quantile * whole * (1 + 1e-12)
    passed, ceiling, pivot, draw = 0.0, np.inf, np.nan, 1
    while count:
        draw = draw * 48271 % 0x7FFF_FFFF
        a, b, c = values[draw % count], values[draw // 3 % count], values[draw // 2 % count]
        pivot, below, equal, n_above = max(min(a, b), min(max(a, b), c)), 0.0, 0.0, 0
        for index in range(count):
            value, weight = element(values, index), element(weights, index) if weighted else 1.0
            below, equal = below + weight * (value < pivot), equal + weight * (value == pivot)
            n_above += value > pivot
        is_below = below > 0 and passed + below >= low
        if is_below:
            ceiling = pivot
        else:
            passed += below + equal
            if passed >= low or n_above == 0:
                break
        n_kept = 0
        for index in range(count):
            value = element(values, index)
            put(values, n_kept, value)
            if weighted:
                put(weights, n_kept, element(weights, index))
            n_kept += value < pivot if is_below else value > pivot
        count = n_kept
    if passed >= high:
        return pivot
    for index in range(count):
        ceiling = min(ceiling, element(values, index) if element(values, index) > pivot else np.inf)
    return pivot / 2 + ceiling / 2 if ceiling < np.inf else pivot


@compiled
def fit_leaves(
    y: Floats, scores: Floats, weights: Floats, leaves: NDArray[np.int32], n_leaves: int, quantile: float, reach: float
) -> tuple[Floats, NDArray[np.int64]]:
    """For each leaf: a quantile of its residuals plus their mean distance from it, clipped to `reach`; and its rows."""
    counts, values = np.zeros(n_leaves, np.int64), np.zeros(n_leaves)
    for row in range(len(leaves)):
        put(counts, element(leaves, row), element(counts, element(leaves, row)) + 1)
    stops, residuals, grouped = np.zeros(n_leaves, np.int64), np.empty(len(leaves)), np.empty(len(weights))
    for leaf in range(1, n_leaves):
        stops[leaf] = stops[leaf - 1] + counts[leaf - 1]
    for row in range(len(leaves)):
        place = element(stops, element(leaves, row))
        put(stops, element(leaves, row), place + 1)
        put(residuals, place, element(y, row) - element(scores, row))
        if len(weights):
            put(grouped, place, element(weights, row))
    for leaf in range(n_leaves):
        start, stop = stops[leaf] - counts[leaf], stops[leaf]
        if start < stop:
            values[leaf] = _select(residuals[start:stop].copy(), grouped[start:stop].copy(), quantile)
        if start < stop and reach:
            values[leaf] += _clipped_mean(residuals[start:stop], grouped[start:stop], values[leaf], reach)
    return values, counts


@compiled(_nrt=False, fastmath={"reassoc"})
def _clipped_mean(values: Floats, weights: Floats, centre: float, reach: float) -> float:
    summed = whole = 0.0
    for index in range(len(values)):
        weight = element(weights, index) if len(weights) else 1.0
        summed, whole = summed + weight * min(max(element(values, index) - centre, -reach), reach), whole + weight
    return summed / whole
