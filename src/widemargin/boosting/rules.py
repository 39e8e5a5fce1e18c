"""The four classical two-class AdaBoost rules: Discrete, Real, Gentle and LogitBoost.

They follow Friedman, Hastie and Tibshirani, "Additive logistic regression" (2000), with the
scaling and clamps of OpenCV's cascade trainer. Tables and cascades share them.

A rule holds a weight u and a target z for each sample. For a set of samples let U be the sum of u
and Z the sum of u*z. A round is:

1. Grow a tree that maximises `rule.split_score`, which needs only U and Z on each side.
2. `values = rule.leaf_values(leaves, n_leaves)`, where `leaves` holds each sample's leaf.
3. `rule.update(values[leaves])`.

The ensemble's score is the sum of the leaf values; a positive score means the positive class.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

# Keeps the vote of a pure leaf or a perfect tree finite.
MIN_PROBABILITY = 1e-5
# LogitBoost's working response and weight blow up and vanish as a probability nears 0 or 1.
MAX_RESPONSE = 10.0
MIN_LOGIT_WEIGHT = 2.0**-23


def _logit(probability: ArrayLike) -> Floats:
    clamped = np.clip(np.asarray(probability, np.float64), MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    return np.log(clamped / (1 - clamped))


def _mean(target_sum: ArrayLike, weight_sum: ArrayLike) -> Floats:
    """Z / U, or 0 for a set without weight."""
    weight = np.asarray(weight_sum, np.float64)
    return np.asarray(target_sum, np.float64) / np.where(weight > 0, weight, np.inf)


class Rule(ABC):
    """The state of one boosting run.

    Parameters
    ----------
    positive : bool array of shape (n_samples,)
    sample_weight : array of shape (n_samples,), optional

    Attributes
    ----------
    labels : float64 array of +1 and -1
    weights : float64 array that sums to 1
    targets : float64 array; the labels, except for LogitBoost
    """

    #: Whether splits minimise the weighted error rather than the weighted squared error.
    least_error: ClassVar[bool] = False
    #: The log-odds of the positive class per unit of score.
    log_odds_per_score: ClassVar[float] = 2.0

    def __init__(self, positive: ArrayLike, sample_weight: ArrayLike | None = None) -> None:
        self.labels: Floats = np.where(np.asarray(positive, bool), 1.0, -1.0)
        self.targets: Floats = self.labels
        self._set_weights(np.ones_like(self.labels) if sample_weight is None else np.asarray(sample_weight, np.float64))

    @classmethod
    def split_score(cls, u_left: ArrayLike, z_left: ArrayLike, u_right: ArrayLike, z_right: ArrayLike) -> Floats:
        """How good a split is, from U and Z on each side; the highest wins. Broadcasts.

        The weighted error of the better polarity is (U - |Z_right - Z_left|) / 2. Gini impurity,
        which Real AdaBoost uses, ranks splits exactly as the squared error of +-1 targets does.
        """
        left, right = np.asarray(z_left, np.float64), np.asarray(z_right, np.float64)
        if cls.least_error:
            return np.abs(right - left)
        return left * _mean(left, u_left) + right * _mean(right, u_right)

    def leaf_values(
        self, leaves: NDArray[np.integer], n_leaves: int, active: NDArray[np.bool_] | None = None
    ) -> Floats:
        """What each leaf adds to the score, given every sample's leaf.

        Only the `active` samples (default: all) set the values; see `heaviest`.
        """
        weights = self.weights if active is None else self.weights * active
        weight_sums = np.bincount(leaves, weights, n_leaves)
        target_sums = np.bincount(leaves, weights * self.targets, n_leaves)
        return self._values(_mean(target_sums, weight_sums), leaves)

    def error(self, outputs: Floats) -> float:
        """The weight of the samples whose label differs from the sign of their output."""
        return float(self.weights[(outputs > 0) != (self.labels > 0)].sum())

    def update(self, outputs: Floats) -> None:
        """Reweight after a tree that gave the samples these outputs, of shape (n_samples,)."""
        exponents = self.labels * outputs * (-self.log_odds_per_score / 2)
        # Weights are only defined up to a factor, so shift the exponents clear of overflow.
        exponents -= exponents.max(where=self.weights > 0, initial=-np.inf)
        self._set_weights(self.weights * np.exp(np.minimum(exponents, 0)))

    def heaviest(self, share: float) -> NDArray[np.bool_]:
        """Weight trimming: mask out the lightest samples, which hold `1 - share` of the weight."""
        if share >= 1:
            return np.ones(len(self.weights), bool)
        ascending = np.sort(self.weights)
        n_light = int(np.searchsorted(np.cumsum(ascending), 1 - share)) + 1
        return self.weights >= ascending[min(n_light, len(ascending) - 1)]

    def _set_weights(self, weights: Floats) -> None:
        self.weights: Floats = weights / weights.sum()

    @abstractmethod
    def _values(self, means: Floats, leaves: NDArray[np.integer]) -> Floats:
        """Leaf values from each leaf's Z / U."""


class Discrete(Rule):
    """Freund and Schapire's AdaBoost: a leaf votes +-log((1 - error) / error).

    Textbooks halve that coefficient; OpenCV and scikit-learn do not.
    """

    least_error = True
    log_odds_per_score = 1.0

    def _values(self, means: Floats, leaves: NDArray[np.integer]) -> Floats:
        votes = np.where(means > 0, 1.0, -1.0)
        return votes * -_logit(self.error(votes[leaves]))


class Real(Rule):
    """A leaf holds half the weighted log-odds of its samples."""

    def _values(self, means: Floats, leaves: NDArray[np.integer]) -> Floats:
        return _logit((1 + means) / 2) / 2


class Gentle(Rule):
    """A leaf holds the weighted mean label: a Newton step on the exponential loss."""

    def _values(self, means: Floats, leaves: NDArray[np.integer]) -> Floats:
        return means


class Logit(Rule):
    """A leaf holds the weighted mean working response: a Newton step on the log loss."""

    log_odds_per_score = 1.0

    def __init__(self, positive: ArrayLike, sample_weight: ArrayLike | None = None) -> None:
        super().__init__(positive, sample_weight)
        self.targets = 2 * self.labels
        self._first_weights = self.weights
        self._log_odds = np.zeros_like(self.labels)

    def _values(self, means: Floats, leaves: NDArray[np.integer]) -> Floats:
        return means

    def update(self, outputs: Floats) -> None:
        self._log_odds += outputs
        own_class = (1 + np.tanh(self.labels * self._log_odds / 2)) / 2
        self.targets = self.labels / np.maximum(own_class, 1 / MAX_RESPONSE)
        variance = np.maximum(own_class * (1 - own_class), MIN_LOGIT_WEIGHT)
        self._set_weights(self._first_weights * variance)


RULES: dict[str, type[Rule]] = {
    "discrete": Discrete,
    "real": Real,
    "gentle": Gentle,
    "logit": Logit,
}
