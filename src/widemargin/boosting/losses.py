"""The losses of gradient boosting. Raw scores have the shape (n_outputs, n_rows).

A loss gives the starting score, each row's loss, the prediction that a raw score stands for, and which compiled
derivative to follow. Values leave out the same constants as scikit-learn's, so `train_score_` compares.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from widemargin.boosting import derivatives
from widemargin.boosting.outputs import softmax, two_class_probabilities
from widemargin.boosting.quantiles import weighted_quantile

Floats = NDArray[np.float64]

_TINY = 10 * float(np.finfo(np.float64).eps)


class Loss(ABC):
    kind: ClassVar[int]
    #: Whether the score is a logarithm, so that the Hessian can vanish and a Newton step needs a bound.
    logarithmic: ClassVar[bool] = False
    #: Whether each leaf is set by `leaf_rule` after the tree is grown.
    refits_leaves: ClassVar[bool] = False
    #: The quantile, or Huber's threshold.
    parameter = 0.0

    @abstractmethod
    def baseline(self, y: Floats, weights: Floats | None) -> Floats:
        """The best constant scores."""

    @abstractmethod
    def pointwise(self, y: Floats, scores: Floats) -> Floats:
        """Each row's loss."""

    def prediction(self, scores: Floats) -> Floats:
        """The target, or the class probabilities. It may overwrite `scores`."""
        return np.exp(scores[0]) if self.logarithmic else scores[0]

    def unit(self, y: Floats, weights: Floats | None) -> float:
        """A size that changes with the target's units as differences of the loss do."""
        if self.logarithmic:
            return 1.0
        return float(np.average(self.pointwise(y, self.baseline(y, weights)[:, None]), weights=weights))

    def start(self, y: Floats, weights: Floats | None) -> None:  # noqa: B027
        """Prepare for a run."""

    def adapt(self, y: Floats, scores: Floats, weights: Floats | None) -> None:  # noqa: B027
        """Prepare for a round."""

    def leaf_rule(self) -> tuple[float, float]:
        """The quantile and the reach that `widemargin.boosting.quantiles.fit_leaves` takes."""
        return self.parameter, 0.0


class SquaredError(Loss):
    kind = derivatives.SQUARED

    def baseline(self, y: Floats, weights: Floats | None) -> Floats:
        return np.array([np.average(y, weights=weights)])

    def pointwise(self, y: Floats, scores: Floats) -> Floats:
        return np.square(y - scores[0]) / 2


class Pinball(Loss):
    kind, refits_leaves = derivatives.QUANTILE, True

    def __init__(self, quantile: float) -> None:
        self.parameter = float(quantile)

    def baseline(self, y: Floats, weights: Floats | None) -> Floats:
        return np.array([weighted_quantile(y, weights, self.parameter)])

    def pointwise(self, y: Floats, scores: Floats) -> Floats:
        residuals = y - scores[0]
        return np.maximum(self.parameter * residuals, (self.parameter - 1) * residuals)


class AbsoluteError(Pinball):
    def __init__(self) -> None:
        super().__init__(0.5)

    def pointwise(self, y: Floats, scores: Floats) -> Floats:
        return np.abs(y - scores[0])


class Huber(Loss):
    """Squared up to a quantile of each round's absolute residuals, and linear beyond (Friedman, 2001)."""

    kind, refits_leaves = derivatives.HUBER, True

    def __init__(self, quantile: float) -> None:
        self.quantile = quantile

    def baseline(self, y: Floats, weights: Floats | None) -> Floats:
        return np.array([weighted_quantile(y, weights, 0.5)])

    def start(self, y: Floats, weights: Floats | None) -> None:
        # Scores use the first threshold throughout: a shrinking one would lower the loss by itself.
        self.adapt(y, self.baseline(y, weights)[:, None], weights)
        self._first_threshold = self.parameter

    def adapt(self, y: Floats, scores: Floats, weights: Floats | None) -> None:
        sizes = np.abs(y - scores[0])
        self.parameter = weighted_quantile(sizes, weights, self.quantile)
        # A threshold of zero would learn nothing from a mostly constant target.
        if self.parameter == 0 and sizes.any():
            self.parameter = weighted_quantile(sizes[sizes > 0], None if weights is None else weights[sizes > 0], 0.5)

    def pointwise(self, y: Floats, scores: Floats) -> Floats:
        sizes = np.abs(y - scores[0])
        inner = np.minimum(sizes, self._first_threshold)
        return inner * (sizes - inner / 2)

    def leaf_rule(self) -> tuple[float, float]:
        return 0.5, self.parameter


class Poisson(Loss):
    kind, logarithmic = derivatives.POISSON, True

    def baseline(self, y: Floats, weights: Floats | None) -> Floats:
        return np.log([max(float(np.average(y, weights=weights)), 1e-300)])

    def pointwise(self, y: Floats, scores: Floats) -> Floats:
        return np.exp(scores[0]) - y * scores[0]

    def unit(self, y: Floats, weights: Floats | None) -> float:
        return float(np.average(y, weights=weights))


class Gamma(Loss):
    kind, logarithmic = derivatives.GAMMA, True

    def baseline(self, y: Floats, weights: Floats | None) -> Floats:
        return np.log([np.average(y, weights=weights)])

    def pointwise(self, y: Floats, scores: Floats) -> Floats:
        return scores[0] + y * np.exp(-scores[0])


class Binomial(Loss):
    kind, logarithmic = derivatives.BINOMIAL, True

    def baseline(self, y: Floats, weights: Floats | None) -> Floats:
        share = np.clip([np.average(y, weights=weights)], _TINY, 1 - _TINY)
        return np.log(share / (1 - share))

    def pointwise(self, y: Floats, scores: Floats) -> Floats:
        return np.maximum(scores[0], 0) - y * scores[0] + np.log1p(np.exp(-np.abs(scores[0])))

    def prediction(self, scores: Floats) -> Floats:
        return two_class_probabilities(scores[0])


class Exponential(Binomial):
    """AdaBoost's loss. Its score is half the log-odds."""

    kind = derivatives.EXPONENTIAL

    def baseline(self, y: Floats, weights: Floats | None) -> Floats:
        return super().baseline(y, weights) / 2

    def pointwise(self, y: Floats, scores: Floats) -> Floats:
        return np.exp((1 - 2 * y) * scores[0])

    def prediction(self, scores: Floats) -> Floats:
        return two_class_probabilities(2 * scores[0])


class Multinomial(Loss):
    kind, logarithmic = derivatives.MULTINOMIAL, True

    def __init__(self, n_classes: int) -> None:
        self.n_classes = n_classes

    def baseline(self, y: Floats, weights: Floats | None) -> Floats:
        shares = np.bincount(y.astype(np.intp), weights, self.n_classes)
        logarithms = np.log(np.maximum(shares / shares.sum(), _TINY))
        return logarithms - logarithms.mean()

    def pointwise(self, y: Floats, scores: Floats) -> Floats:
        shifted = scores - scores.max(axis=0)
        own = shifted[y.astype(np.intp), np.arange(len(y))]
        return np.log(np.exp(shifted, out=shifted).sum(axis=0)) - own

    def prediction(self, scores: Floats) -> Floats:
        return softmax(scores)
