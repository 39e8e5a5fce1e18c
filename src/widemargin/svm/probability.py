"""Class probabilities from decision values.

Each pair of classes has a sigmoid, P(first | f) = 1 / (1 + exp(A f + B)), fitted to cross-validated values (Platt,
1999). The pairs are then coupled by the second method of Wu, Lin and Weng (2004).
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from widemargin.svm.products import Array

N_FOLDS = 5
LEAST_PROBABILITY = 1e-7  # As in LIBSVM. It keeps the coupling regular.


def fit_sigmoid(values: Array, signs: Array, weights: Array) -> tuple[float, float]:
    """A and B of most weighted likelihood, for targets drawn in from 0 and 1 by Laplace's rule."""
    positive = signs > 0
    n_positive = np.count_nonzero(positive)
    targets = np.where(positive, (n_positive + 1) / (n_positive + 2), 1 / (len(signs) - n_positive + 2))
    weights = weights / weights.sum()
    # Standardised values make the steps, and the test that ends them, independent of C.
    centre = (weights * values).sum()
    spread = np.sqrt((weights * (values - centre) ** 2).sum()) or 1.0
    x = (values - centre) / spread

    def loss(slope: float, shift: float) -> float:
        z = slope * x + shift
        return float((weights * (np.logaddexp(0, z) - (1 - targets) * z)).sum())

    prior = (weights * targets).sum()
    point = np.array([0.0, np.log((1 - prior) / prior)])
    current = loss(*point)
    for _ in range(100):
        p = expit(-(point[0] * x + point[1]))
        residual, curvature = weights * (targets - p), weights * p * (1 - p)
        gradient = np.array([(residual * x).sum(), residual.sum()])
        mixed = (curvature * x).sum()
        hessian = np.array([[(curvature * x * x).sum() + 1e-12, mixed], [mixed, curvature.sum() + 1e-12]])
        step = np.linalg.solve(hessian, -gradient)
        if -(gradient @ step) < 1e-13:
            break
        while (trial := loss(*(point + step))) > current and np.abs(step).max() > 1e-12:
            step /= 2
        point, current = point + step, trial
    return float(point[0] / spread), float(point[1] - point[0] * centre / spread)


def calibrate(
    held_out_values: Callable[[Array, Array], Array], fitted_values: Array, signs: Array, weights: Array, seed: int
) -> tuple[float, float]:
    """The sigmoid of one pair. ``held_out_values(train, test)`` fits on some positions and gives f at the others."""
    classes = [np.flatnonzero(signs > 0), np.flatnonzero(signs < 0)]
    if min(map(len, classes)) > 1:
        generator = np.random.default_rng(seed)
        folds, values = np.empty(len(signs), np.intp), np.empty(len(signs))
        folds[np.concatenate([generator.permutation(members) for members in classes])] = np.arange(len(signs)) % N_FOLDS
        for fold in range(min(N_FOLDS, len(signs))):
            values[folds == fold] = held_out_values(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold))
        slope, shift = fit_sigmoid(values, signs, weights)
        if slope < 0:
            return slope, shift
        if len(signs) > 10 * N_FOLDS:  # The machine has learnt nothing, and the priors are all that is known.
            return fit_sigmoid(np.zeros(len(signs)), signs, weights)
    # With a handful of rows, holding one out tilts the machine against it, which would turn the sigmoid round.
    return fit_sigmoid(fitted_values, signs, weights)


def class_probabilities(values: Array, slopes: Array, shifts: Array, n_classes: int) -> Array:
    """Probabilities (rows, classes) from pairwise ``values`` that are positive for the pair's first class."""
    wins = expit(-(values * slopes + shifts)).clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    if n_classes == 2:
        return np.hstack([wins, 1 - wins])
    first, second = np.triu_indices(n_classes, 1)
    odds = np.zeros((len(values), n_classes, n_classes))
    odds[:, first, second], odds[:, second, first] = wins, 1 - wins
    # Minimise p.Q.p with p summing to 1. Q may be singular; adding 1 to every entry cures that and keeps the minimum.
    system = 1 - odds * odds.transpose(0, 2, 1)
    system[:, range(n_classes), range(n_classes)] += (odds * odds).sum(axis=1)
    solution = np.linalg.solve(system, np.ones((n_classes, 1)))[..., 0].clip(np.finfo(float).tiny)
    return np.asarray(solution / solution.sum(axis=1, keepdims=True))
