"""Turning one-against-one decision values into classes. Pairs run (0, 1), (0, 2), ..., and positive means the first."""

import numpy as np

from widemargin._runtime.jit import compiled
from widemargin.svm.products import Array


@compiled
def _tally(values: Array, votes: Array, confidence: Array) -> None:
    pair = 0
    for first in range(len(votes)):
        for second in range(first + 1, len(votes)):
            for row in range(values.shape[1]):
                value = values[pair, row]
                votes[first, row] += value > 0
                votes[second, row] += not value > 0
                confidence[first, row] += value
                confidence[second, row] -= value
            pair += 1


def _votes_and_confidence(values: Array, n_classes: int) -> Array:
    totals = np.zeros((2, n_classes, len(values)))
    _tally(np.ascontiguousarray(values.T), *totals)
    return totals


def most_voted(values: Array, n_classes: int) -> Array:
    """The class with most wins for each row of ``values``; the first, on a tie."""
    return np.asarray(_votes_and_confidence(values, n_classes)[0].argmax(axis=0))


def class_scores(values: Array, n_classes: int) -> Array:
    """Each class's wins, plus less than a third of a vote for its summed decision values: scikit-learn's "ovr"."""
    votes, confidence = _votes_and_confidence(values, n_classes)
    return np.ascontiguousarray((votes + confidence / (3 * (np.abs(confidence) + 1))).T)
