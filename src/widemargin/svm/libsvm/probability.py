"""Probabilities to the digit as LIBSVM reports them.

`svm.probability` solves the coupling of Wu, Lin and Weng exactly. LIBSVM stops their iteration early, which moves
the third decimal and can change the likeliest class, so a model read from its file is coupled that way.
"""

import numpy as np

from widemargin.svm.probability import class_probabilities

N_DENSITY_MARKS = 10
_COUPLING_TOLERANCE = 0.005
_LEAST_DENSITY_PROBABILITY = 0.001


def coupled_probabilities(values: np.ndarray, slopes: np.ndarray, shifts: np.ndarray, n_classes: int) -> np.ndarray:
    """Probabilities (rows, classes) from pairwise decision values: minimise p'Qp, a class at a time."""
    if n_classes == 1:
        return np.ones((len(values), 1))
    wins, losses = np.hsplit(class_probabilities(values, slopes, shifts, 2), 2)
    if n_classes == 2:
        return np.hstack([wins, losses])
    first, second = np.triu_indices(n_classes, 1)
    odds = np.zeros((n_classes, n_classes, len(values)))
    odds[first, second], odds[second, first] = wins.T, losses.T
    Q = -odds * odds.transpose(1, 0, 2)
    Q[range(n_classes), range(n_classes)] = (odds * odds).sum(axis=0)
    p = np.full((n_classes, len(values)), 1 / n_classes)
    for _ in range(max(100, n_classes)):
        Qp = np.einsum("ijr,jr->ir", Q, p)
        pQp = (p * Qp).sum(axis=0)
        is_unfinished = np.abs(Qp - pQp).max(axis=0) >= _COUPLING_TOLERANCE / n_classes
        if not is_unfinished.any():
            break
        for k in range(n_classes):
            step = is_unfinished * ((p * Qp).sum(axis=0) - Qp[k]) / Q[k, k]
            p[k] += step
            p /= 1 + step
            Qp = (Qp + step * Q[k]) / (1 + step)
    return p.T


def density_marks(values: np.ndarray) -> np.ndarray:
    """Thresholds that cut a one-class model's training rows into five equal groups outside it, and five inside."""
    values, half = np.sort(values), N_DENSITY_MARKS // 2
    n_outside = np.count_nonzero(values < 0)
    n_inside = len(values) - n_outside
    if min(n_outside, n_inside) < half:
        raise ValueError(f"One-class probabilities need {half} training rows on each side of the boundary. Change -n.")
    outside, inside = np.arange(half) * n_outside // half, n_outside - 1 + np.arange(1, half + 1) * n_inside // half
    edges = np.concatenate([values[outside], [0], values[inside]])
    return (edges[:-1] + edges[1:]) / 2


def density_probabilities(values: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """The probabilities of inside and of outside, in steps of a tenth."""
    inside = np.searchsorted(marks, values, side="right") / N_DENSITY_MARKS
    inside = inside.clip(_LEAST_DENSITY_PROBABILITY, 1 - _LEAST_DENSITY_PROBABILITY)
    return np.column_stack([inside, 1 - inside])
