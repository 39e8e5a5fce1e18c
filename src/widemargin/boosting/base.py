"""What the boosted estimators share: checking their input, and saving their parameters and labels."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils._param_validation import Interval
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    _check_sample_weight,
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from widemargin.trees.matrix import is_tidy_csr

Floats = NDArray[np.float64]

MOST_ROWS = 1 << 30
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


def numeric_table(X: Any, estimator: BaseEstimator | None) -> Any:
    """X as the tree engine reads it: a float array, or a CSR matrix whose indices are sorted, distinct and in range."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in _FLOATS:
        return X
    if scipy.sparse.issparse(X) and X.format in ("csr", "csc") and X.ndim == 2:
        if X.dtype in _FLOATS and min(X.shape) and is_tidy_csr(X):
            return X
        X = type(X)((X.data, X.indices, X.indptr), X.shape, copy=True)
        X.check_format()  # SciPy's own conversions trust the indices.
    X = check_array(X, "csr", dtype=list(_FLOATS), ensure_all_finite=False, estimator=estimator, input_name="X")
    if scipy.sparse.issparse(X):
        X.sum_duplicates()
        if not is_tidy_csr(X):
            raise ValueError(f"X has {X.shape[1]:,} features; the limit is {(1 << 31) - 1:,}.")
    return X


class Booster(BaseEstimator):
    """Base of the four estimators."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "random_state": ["random_state"],
        "verbose": ["verbose"],
        "n_jobs": [Interval(Integral, 1, None, closed="left"), Interval(Integral, None, -1, closed="right"), None],
    }
    n_features_in_: int
    classes_: NDArray[Any]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _check_columns(self, X: Any, reset: bool = False) -> None:
        """Record the number and names of the columns, or compare them with those recorded."""
        plain = (
            (type(X) is np.ndarray or scipy.sparse.issparse(X))
            and X.ndim == 2
            and not hasattr(self, "feature_names_in_")
        )
        if reset or not plain or X.shape[1] != self.n_features_in_:
            validate_data(self, X, reset=reset, skip_check_array=True)

    def _check_table(self, X: Any, reset: bool = False) -> Any:
        if hasattr(X, "columns"):  # Wrong names explain more than whatever the values then get wrong.
            self._check_columns(X, reset)
            return numeric_table(X, self)
        X = numeric_table(X, self)
        self._check_columns(X, reset)
        return X

    def _check_fitted(self) -> None:
        # scikit-learn's check takes as long as predicting a row.
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)

    def _check_targets(self, X: Any, y: Any, sample_weight: Any) -> tuple[NDArray[Any], Floats | None]:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, estimator=self, input_name="y")
        check_consistent_length(X, y)
        if len(y) >= MOST_ROWS:
            raise ValueError(f"X has {len(y):,} rows; the limit is {MOST_ROWS - 1:,}.")
        if is_classifier(self):
            if y.dtype.kind not in "biu":
                check_classification_targets(y)
        elif y.dtype != np.float64:
            y = check_array(y, ensure_2d=False, dtype=np.float64, estimator=self, input_name="y")
        if sample_weight is not None:
            sample_weight = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
        return y, sample_weight

    def _common_state(self) -> dict[str, Any]:
        """The parameters, columns and classes. A parameter that is code, such as a scorer, is saved as None."""
        self._check_fitted()
        return {
            "parameters": {name: _plain(value) for name, value in self.get_params(deep=False).items()},
            "n_features": self.n_features_in_,
            "feature_names": getattr(self, "feature_names_in_", None),
            "classes": getattr(self, "classes_", None),
        }

    @classmethod
    def _from_common_state(cls, state: dict[str, Any]) -> Self:
        model = cls(**state["parameters"])
        model._validate_params()
        model.n_features_in_ = int(state["n_features"])
        if not 0 < model.n_features_in_ < 1 << 31:
            raise ValueError("the number of features is out of range")
        if state["feature_names"] is not None:
            model.feature_names_in_ = checked_array(
                state["feature_names"], "feature names", object, model.n_features_in_
            )
        if is_classifier(model):
            model.classes_ = checked_array(state["classes"], "classes", None, max(1, len(state["classes"])))
        return model


def checked_array(values: Any, name: str, dtype: Any, length: int) -> NDArray[Any]:
    """A saved one-dimensional array."""
    array = np.array(values, dtype)
    if array.shape != (length,):
        raise ValueError(f"the {name} have the shape {array.shape}, not ({length},)")
    return array


def weighty_rows(n_rows: int, weights: Floats | None) -> NDArray[np.int32]:
    """The rows to learn from: one of weight zero is treated as absent."""
    if weights is None:
        return np.arange(n_rows, dtype=np.int32)
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number, also after class_weight.")
    return np.flatnonzero(weights).astype(np.int32)


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float | np.generic | np.ndarray):
        return value
    if isinstance(value, Mapping):
        return dict(value)
    return [_plain(item) for item in value] if isinstance(value, Iterable) else None
