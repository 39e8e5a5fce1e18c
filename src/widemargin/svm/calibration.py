"""Fitting each pair's sigmoid, P(first | f) = 1 / (1 + exp(A f + B)), to cross-validated values (Platt, 1999)."""

from math import exp, log, log1p, sqrt

import numpy as np

from widemargin._runtime.jit import compiled, inlined
from widemargin.svm.probability import N_FOLDS
from widemargin.svm.products import Array


def assign_folds(class_sizes: Array, seed: int) -> Array:
    """A fold for each variable of each pair, stratified. ``class_sizes`` has two entries for each pair."""
    generator, orders, start = np.random.default_rng(seed), [], 0
    fresh = generator.bit_generator.state
    for n_first, n_second in class_sizes.reshape(-1, 2).tolist():
        generator.bit_generator.state = fresh  # A pair's folds do not depend on the other classes.
        orders += [start + generator.permutation(n_first), start + n_first + generator.permutation(n_second)]
        start += n_first + n_second
    folds, sizes = np.empty(start, np.intp), class_sizes[::2] + class_sizes[1::2]
    folds[np.concatenate(orders)] = (np.arange(start) - (sizes.cumsum() - sizes).repeat(sizes)) % N_FOLDS
    return folds


def calibrate(held_out_values: Array | None, fitted_values: Array, signs: Array, weights: Array) -> tuple[float, float]:
    """The sigmoid of one pair. It has no ``held_out_values`` if a class has a single row."""
    if held_out_values is not None:
        slope, shift = fit_sigmoid(held_out_values, signs, weights)
        if slope < 0:
            return slope, shift
        if len(signs) > 10 * N_FOLDS:  # The machine has learnt nothing, and the priors are all that is known.
            return fit_sigmoid(np.zeros(len(signs)), signs, weights)
    # With a handful of rows, holding one out tilts the machine against it, which would turn the sigmoid round.
    return fit_sigmoid(fitted_values, signs, weights)


@inlined
def _likelihood(
    x: Array, targets: Array, weights: Array, slope: float, shift: float
) -> tuple[float, float, float, float, float, float]:
    """The loss, its derivatives by slope and by shift, and its three second derivatives."""
    loss = by_slope = by_shift = mixed = 0.0
    slope_curvature = shift_curvature = 1e-12
    for i in range(len(x)):
        z = slope * x[i] + shift
        small = exp(-abs(z))
        p = (small if z > 0 else 1.0) / (1 + small)
        residual, curvature = weights[i] * (targets[i] - p), weights[i] * p * (1 - p)
        loss += weights[i] * (max(z, 0.0) + log1p(small) - (1 - targets[i]) * z)
        by_slope, by_shift = by_slope + residual * x[i], by_shift + residual
        slope_curvature += curvature * x[i] * x[i]
        mixed, shift_curvature = mixed + curvature * x[i], shift_curvature + curvature
    return loss, by_slope, by_shift, slope_curvature, mixed, shift_curvature


@compiled
def fit_sigmoid(values: Array, signs: Array, weights: Array) -> tuple[float, float]:
    """A and B of most weighted likelihood, for targets drawn in from 0 and 1 by Laplace's rule."""
    n, n_positive, total, centre, variance, prior = len(values), 0, 0.0, 0.0, 0.0, 0.0
    for i in range(n):
        n_positive, total, centre = n_positive + (signs[i] > 0), total + weights[i], centre + weights[i] * values[i]
    centre /= total
    x, targets, shares = np.empty(n), np.empty(n), np.empty(n)
    for i in range(n):
        targets[i] = (n_positive + 1) / (n_positive + 2) if signs[i] > 0 else 1 / (n - n_positive + 2)
        shares[i] = weights[i] / total
        prior, variance = prior + shares[i] * targets[i], variance + shares[i] * (values[i] - centre) ** 2
    # Standardised values make the steps, and the test that ends them, independent of C.
    spread = sqrt(variance) if variance > 0 else 1.0
    for i in range(n):
        x[i] = (values[i] - centre) / spread

    slope, shift, best, slope_step, shift_step = 0.0, log((1 - prior) / prior), np.inf, 0.0, 0.0
    for _ in range(500):
        loss, by_slope, by_shift, a, b, c = _likelihood(x, targets, shares, slope + slope_step, shift + shift_step)
        if loss > best and max(abs(slope_step), abs(shift_step)) > 1e-12:
            slope_step, shift_step = slope_step / 2, shift_step / 2
            continue
        slope, shift, best = slope + slope_step, shift + shift_step, loss
        slope_step, shift_step = (
            (b * by_shift - c * by_slope) / (a * c - b * b),
            (b * by_slope - a * by_shift) / (a * c - b * b),
        )
        if not -(by_slope * slope_step + by_shift * shift_step) > 1e-13:
            break
    return slope / spread, shift - slope * centre / spread
