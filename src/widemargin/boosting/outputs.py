"""From raw scores, of shape (n_outputs, n_rows), to classes, probabilities and medians."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.exponential import LOG2_E, exp2
from widemargin._runtime.jit import compiled, inlined
from widemargin._runtime.simd import VECTOR_BYTES, absolute, element, load, splat, store, where
from widemargin.trees.intrinsics import put

Floats = NDArray[np.float64]

# Four registers of rows hide the latency of their sums.
MEDIAN_ROWS = VECTOR_BYTES // 2
_LANES = VECTOR_BYTES // 8


def best_classes(classes: NDArray[Any], scores: Floats) -> NDArray[Any]:
    """The class of each row's highest score, the first of any that tie. A lone score is that of the later class."""
    if len(scores) <= 2:
        return classes.take(scores[-1] > (scores[0] if len(scores) == 2 else 0), mode="clip")
    positions = np.zeros(scores.shape[1], np.intp)
    _find_highest(np.ascontiguousarray(scores), scores[0].copy(), positions)
    return classes.take(positions)


@compiled(_nrt=False)
def _find_highest(scores: Floats, highest: Floats, positions: NDArray[np.intp]) -> None:
    """NumPy's argmax would transpose the scores, and then make a call for each row."""
    for output in range(1, len(scores)):
        for row in range(len(positions)):
            score, best = element(scores, output * len(positions) + row), element(highest, row)
            put(positions, row, output if score > best else element(positions, row))
            put(highest, row, score if score > best else best)


def softmax(scores: Floats) -> Floats:
    """Probabilities of shape (n_rows, n_classes), computed in place from scores of shape (n_classes, n_rows)."""
    scores -= scores.max(axis=0)
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=0)
    return scores.T


def two_class_probabilities(log_odds: Floats) -> Floats:
    """Probabilities of shape (n_rows, 2), from a contiguous array."""
    probabilities = np.empty((2, len(log_odds)))
    _write_probabilities(log_odds, probabilities)
    return probabilities.T


@inlined
def _store_pair(log_odds: Any, out: Floats, row: int) -> None:
    odds = exp2(absolute(log_odds) * -LOG2_E)
    likelier = 1.0 / (1.0 + odds)
    store(out, row, where(log_odds > 0, odds * likelier, likelier))
    store(out, out.shape[1] + row, where(log_odds > 0, likelier, odds * likelier))


@compiled(_nrt=False)
def _write_probabilities(log_odds: Floats, out: Floats) -> None:
    rest = len(log_odds) // _LANES * _LANES
    for row in range(0, rest, _LANES):
        _store_pair(load(log_odds, row), out, row)
    for row in range(rest, len(log_odds)):
        _store_pair(load(log_odds, row, 1), out, row)


@compiled(_nrt=False)
def median_ranks(ranks: Floats, coefficients: Floats, half: float, n_bits: int, out: Floats) -> None:
    """For each column of `ranks`, the lowest rank up to which the coefficients of its rows sum to `half`.

    Ranks are whole numbers below 2**n_bits, and are bisected. The columns are a multiple of MEDIAN_ROWS.
    """
    for first in range(0, ranks.shape[1], MEDIAN_ROWS):
        low = splat(0.0, ranks, MEDIAN_ROWS)
        for bit in range(n_bits - 1, -1, -1):
            raised, below = low + (1 << bit), splat(0.0, low)
            for index in range(len(coefficients)):
                inside = load(ranks, index * ranks.shape[1] + first, MEDIAN_ROWS) < raised
                below = where(inside, below + element(coefficients, index), below)
            low = where(below < half, raised, low)
        store(out, first, low)
