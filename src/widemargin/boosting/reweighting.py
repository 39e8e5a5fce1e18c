"""The reweighting of AdaBoost's two modern forms.

SAMME (Zhu, Zou, Rosset and Hastie, "Multi-class AdaBoost", 2009) classifies. R2 (Drucker, "Improving regressors using
boosting techniques", 1997) regresses, on resampled rows.

Weights sum to 1 and never fall below LEAST_WEIGHT, so that a row can always come back into play.
"""

import math

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.exponential import LOG2_E, exp2
from widemargin._runtime.jit import compiled
from widemargin._runtime.simd import VECTOR_BYTES, bits, element, largest, load, lowest_bit, maximum, splat, store
from widemargin.trees.intrinsics import as_int, float_from_bits, put

Floats = NDArray[np.float64]
Labels = NDArray[np.int32]

LEAST_WEIGHT = float(np.finfo(np.float64).eps)
R2_LOSSES = ("linear", "square", "exponential")
R2_PADDING = _LANES = VECTOR_BYTES // 8


def first_weights(weights: Floats | None, rows: NDArray[np.int32]) -> Floats:
    if weights is None:
        return np.full(len(rows), 1 / len(rows))
    chosen = weights[rows] / weights.max()
    return np.maximum(chosen / chosen.sum(), LEAST_WEIGHT)


@compiled(_nrt=False, fastmath={"reassoc"})
def samme_update(
    votes: Labels, leaves: Labels, labels: Labels, n_classes: int, rate: float, weights: Floats
) -> tuple[float, float]:
    """Reweight after a classifier that gave the rows the classes ``votes[leaves]``.

    Returns its error and its coefficient, which is 0 if it is no better than chance.
    """
    # A wrong row's weight is marked by its sign, which lets the later loops be vectorised.
    for row in range(len(weights)):
        difference = as_int(element(votes, element(leaves, row))) - as_int(element(labels, row))
        put(weights, row, math.copysign(element(weights, row), float_from_bits(-(difference & 0xFFFF_FFFF))))
    wrong = total = 0.0
    for row in range(len(weights)):
        wrong += -element(weights, row) if element(weights, row) < 0 else 0.0
        total += abs(element(weights, row))
    error = wrong / total
    coefficient = 1.0 if error == 0 else 0.0
    if 0 < error < 1 - 1 / n_classes - 1e-12:
        coefficient = rate * (np.log((1 - error) / error) + np.log(n_classes - 1.0))
    # Lightening the right rows comes to the same as raising the wrong ones, and cannot overflow.
    lightening = np.exp(-coefficient)
    if_wrong = 1 / (wrong + (total - wrong) * lightening)
    for row in range(len(weights)):
        weight = element(weights, row)
        weight *= -if_wrong if weight < 0 else if_wrong * lightening
        put(weights, row, weight if weight > LEAST_WEIGHT else LEAST_WEIGHT)
    return error, coefficient


@compiled(_nrt=False, fastmath={"reassoc"})
def _sum_of_products(first: Floats, second: Floats) -> float:
    """BLAS would round differently with each number of threads."""
    total = 0.0
    for row in range(len(first)):
        total += element(first, row) * element(second, row)
    return total


@compiled(_nrt=False)
def r2_update(
    values: Floats, leaves: Labels, y: Floats, loss: int, rate: float, losses: Floats, weights: Floats
) -> tuple[float, float]:
    """Reweight after a regressor that predicted ``values[leaves]``. `losses` is room for R2_PADDING more than the rows.

    `loss` counts in R2_LOSSES. Returns the error and the coefficient, which is 0 if the regressor is too weak.
    """
    n_rows, peaks = len(y), splat(0.0, losses)
    for row in range(n_rows):
        put(losses, row, abs(element(values, element(leaves, row)) - element(y, row)))
    store(losses, n_rows, peaks)
    for row in range(0, n_rows, _LANES):
        peaks = maximum(peaks, load(losses, row))
    peak, worst = largest(peaks), 0
    while worst + _LANES < n_rows and not bits(load(losses, worst) == peak):
        worst += _LANES
    worst = min(worst + lowest_bit(bits(load(losses, worst) == peak)), n_rows - 1)
    if peak <= 1e-14 * abs(y[worst]):  # The rounding of a mean.
        return 0.0, 1.0
    for row in range(0, n_rows, _LANES):
        share = load(losses, row) * (1 / peak)
        store(losses, row, share if loss == 0 else share * share if loss == 1 else 1.0 - exp2(share * -LOG2_E))
    error, peak = _sum_of_products(weights, losses), losses[worst]
    if error >= 0.5:
        return error, 0.0
    coefficient = rate * math.log((1 - error) / error)
    for row in range(0, n_rows, _LANES):
        store(losses, row, exp2((load(losses, row) - peak) * (coefficient * LOG2_E)))
    scale = 1 / _sum_of_products(weights, losses)
    for row in range(n_rows):
        put(weights, row, max(element(weights, row) * element(losses, row) * scale, LEAST_WEIGHT))
    return error, coefficient
