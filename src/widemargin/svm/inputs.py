"""Checks on what `fit` and `predict` are given.

scikit-learn's checks cost more than a whole small fit, so input that is plainly in order skips them. Anything else
goes through them, for their conversions and their messages.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, validate_data

_FLOATS = [np.float64, np.float32]


class Classes(NamedTuple):
    names: np.ndarray
    labels: np.ndarray  # for each row, its position in `names`
    class_weight: np.ndarray
    row_weight: np.ndarray
    kept: np.ndarray | None  # the rows described above, if some have no weight


def checked_rows(estimator: Any, X: Any, reset: bool) -> Any:
    """Return `X` as a finite float array, or a CSR matrix whose indices are in bounds, sorted and distinct."""
    values = X.data if sparse.issparse(X) and X.format == "csr" else X
    with np.errstate(all="ignore"):
        is_plain = (
            type(values) is np.ndarray
            and values.dtype in _FLOATS
            and X.ndim == 2
            and min(X.shape) > 0
            and not hasattr(estimator, "feature_names_in_")
            and (reset or X.shape[1] == estimator.n_features_in_)
            and np.isfinite(values.sum())
        )
    if not is_plain:
        X = validate_data(estimator, X, reset=reset, accept_sparse="csr", dtype=_FLOATS)
    estimator.n_features_in_ = X.shape[1]
    if sparse.issparse(X):
        if X.shape[1] > np.iinfo(np.int32).max:
            raise ValueError(f"X has {X.shape[1]:,} features, and the limit is {np.iinfo(np.int32).max:,}.")
        largest_index = X.indices.view(f"u{X.indices.itemsize}").max(initial=0)  # a negative one reads as huge
        if largest_index >= X.shape[1] or (np.diff(X.indptr, prepend=0, append=len(X.indices)) < 0).any():
            raise ValueError("The sparse matrix X is damaged: its indices are out of bounds.")
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    return X


def _column(estimator: Any, y: Any, n_rows: int) -> np.ndarray:
    if type(y) is np.ndarray and y.shape == (n_rows,) and y.dtype.kind in "biuf" and np.isfinite(y).all():
        return y
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
    check_consistent_length(np.empty((n_rows, 0)), y)
    return y


def checked_weights(sample_weight: Any, X: Any) -> np.ndarray:
    """The weight of each row."""
    if sample_weight is None:
        return np.ones(X.shape[0])
    weights = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
    if not weights.any():
        raise ValueError("Every sample weight is zero.")
    return weights


def checked_targets(estimator: Any, X: Any, y: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray]:
    """The targets of a regression and the weights of the rows."""
    return _column(estimator, y, X.shape[0]).astype(np.float64), checked_weights(sample_weight, X)


def checked_classes(estimator: Any, X: Any, y: Any, sample_weight: Any) -> Classes:
    """Number the classes. A row or class without weight is left out, as if it had not been given."""
    y, row_weight = _column(estimator, y, X.shape[0]), checked_weights(sample_weight, X)
    if y.dtype.kind not in "biuf" or (y.dtype.kind == "f" and (y != np.rint(y)).any()):
        check_classification_targets(y)
    names = np.unique(y)
    labels = (y == names[1]).astype(np.intp) if len(names) == 2 else np.searchsorted(names, y)

    class_weight = np.ones(len(names))
    if estimator.class_weight == "balanced":
        totals = np.bincount(labels, row_weight)
        np.divide(totals.sum() / np.count_nonzero(totals), totals, out=class_weight, where=totals > 0)
    elif estimator.class_weight is not None:
        class_weight = compute_class_weight(estimator.class_weight, classes=names, y=y)
        if not (np.isfinite(class_weight) & (class_weight >= 0)).all():
            raise ValueError(f"class_weight must be finite and not negative, but is {estimator.class_weight}.")

    kept = None
    if not (row_weight.all() and class_weight.all()):
        kept = np.flatnonzero(row_weight * class_weight[labels])
        present, labels = np.unique(labels[kept], return_inverse=True)
        names, class_weight, row_weight = names[present], class_weight[present], row_weight[kept]
    if len(names) < 2:
        raise ValueError(f"Training needs rows of at least two classes with weight, but got {len(names)} class.")
    return Classes(names, labels, class_weight, row_weight, kept)
