"""Class probabilities from decision values.

Each pair of classes has a sigmoid, from ``calibration``. The pairs are coupled by the second method of Wu, Lin and
Weng (2004).
"""

import sys
from functools import cache

import numpy as np

from widemargin.svm.products import Array

N_FOLDS = 5
LEAST_PROBABILITY = 1e-7  # As in LIBSVM. It keeps the coupling regular.


@cache
def _pair_members(n_classes: int) -> tuple[Array, ...]:
    return tuple(np.triu_indices(n_classes, 1))


def class_probabilities(values: Array, slopes: Array, shifts: Array, n_classes: int) -> Array:
    """Probabilities (rows, classes) from pairwise ``values`` that are positive for the pair's first class."""
    wins = 1 / (1 + np.exp(np.minimum(values * slopes + shifts, 50)))
    wins = np.minimum(np.maximum(wins, LEAST_PROBABILITY), 1 - LEAST_PROBABILITY)
    if n_classes == 2:
        return np.concatenate([wins, 1 - wins], axis=1)
    first, second = _pair_members(n_classes)
    odds = np.zeros((len(values), n_classes, n_classes))
    odds[:, first, second], odds[:, second, first] = wins, 1 - wins
    # Minimise p.Q.p with p summing to 1. Q may be singular; adding 1 to every entry cures that and keeps the minimum.
    system = np.subtract(1, odds * odds.transpose(0, 2, 1), order="C")
    system.reshape(len(values), -1)[:, :: n_classes + 1] += (odds * odds).sum(axis=1)
    solution = np.maximum(np.linalg.solve(system, np.ones((n_classes, 1)))[..., 0], sys.float_info.min)
    return np.asarray(solution / solution.sum(axis=1, keepdims=True))
