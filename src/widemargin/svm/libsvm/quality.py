"""The figures that LIBSVM's programs print for a regression."""

import numpy as np


def regression_quality(targets: np.ndarray, predictions: np.ndarray) -> dict[str, float]:
    """Each figure by its name in their output. The correlation of a constant is NaN."""
    with np.errstate(all="ignore"):
        first, second = targets - targets.mean(), predictions - predictions.mean()
        return {
            "Mean squared error": np.mean((predictions - targets) ** 2),
            "Squared correlation coefficient": (first @ second) ** 2 / (first @ first) / (second @ second),
        }
