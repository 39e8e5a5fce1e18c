"""Checks on ``y`` and ``sample_weight``. As with ``X``, plain arrays skip scikit-learn's slower checks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight


def _column(estimator: Any, y: Any, n_rows: int) -> NDArray[Any]:
    if isinstance(getattr(y, "dtype", None), np.dtype) and y.dtype.kind in "biuf" and y.shape == (n_rows,):
        y = np.asarray(y)
        if y.dtype.kind != "f" or np.isfinite(y).all():
            return y
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, estimator=estimator, input_name="y")
    check_consistent_length(np.empty((n_rows, 0)), y)
    return np.asarray(y)


def checked_labels(estimator: Any, y: Any, n_rows: int) -> NDArray[Any]:
    """A class for each row."""
    y = _column(estimator, y, n_rows)
    if y.dtype.kind not in "biuf" or (y.dtype.kind == "f" and (y != np.rint(y)).any()):
        check_classification_targets(y)
    return y


def checked_numbers(estimator: Any, y: Any, n_rows: int) -> NDArray[np.float64]:
    """A finite number for each row. It may be the user's own array."""
    y = _column(estimator, y, n_rows)
    if y.dtype.kind not in "biuf":
        y = check_array(y, ensure_2d=False, dtype=np.float64, estimator=estimator, input_name="y")
    return np.asarray(y, np.float64)


def checked_weights(sample_weight: Any, X: Any) -> NDArray[np.float64]:
    """A weight for each row, not negative and not all zero."""
    if sample_weight is None:
        return np.ones(X.shape[0])
    weights = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return np.asarray(weights)
