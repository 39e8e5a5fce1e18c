"""Turns the categorical columns of a table into codes."""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing

from widemargin._estimator.tables import numeric_table, plain_frame_names
from widemargin.trees.nodes import CODES_PER_SET

#: For each feature, the category of each code; None where the feature is numeric.
Categories = list[NDArray[Any] | None]

# Each 255 categories cost as much as a feature. Beyond these, the commonest, a category counts as missing.
MOST_CATEGORIES = 16 * CODES_PER_SET


def as_indexable(X: Any, estimator: BaseEstimator) -> Any:
    """X as a data frame, a CSR matrix or a two-dimensional array of any type."""
    if hasattr(X, "columns"):
        return X
    if scipy.sparse.issparse(X):
        return numeric_table(X, estimator)
    table = X if isinstance(X, np.ndarray) else np.array(X, object)
    return np.asarray(table) if table.ndim == 2 and table.size else numeric_table(X, estimator)


def find_categories(X: Any, is_categorical: NDArray[np.bool_]) -> Categories:
    """Each categorical column's values: sorted or, where one split cannot take them all, the commonest first."""
    found: Categories = [None] * len(is_categorical)
    for feature in np.flatnonzero(is_categorical):
        distinct, positions = _factorise(X, int(feature))
        counts = np.bincount(positions, minlength=len(distinct))
        known = [index for index, value in enumerate(distinct) if counts[index] and not _is_missing(value)]
        known.sort(key=lambda index: (isinstance(distinct[index], str), distinct[index]))
        if len(known) > CODES_PER_SET:
            known = sorted(known, key=lambda index: -counts[index])[:MOST_CATEGORIES]
        values = [distinct[index] for index in known]
        found[feature] = np.array(values, object if any(isinstance(value, str) for value in values) else None)
    return found


def code_books(categories: Categories) -> dict[int, dict[Any, int]]:
    """For each categorical feature, the code of each category."""
    return {
        feature: {value: code for code, value in enumerate(values.tolist())}
        for feature, values in enumerate(categories)
        if values is not None
    }


def encode(X: Any, books: dict[int, dict[Any, int]], estimator: BaseEstimator) -> Any:
    """A numeric table with codes in place of categories, and NaN for those that are missing or unknown."""
    codes = np.empty((X.shape[0], len(books)), order="F")
    for place, (feature, book) in enumerate(books.items()):
        distinct, positions = _factorise(X, feature)
        codes[:, place] = np.array([book.get(value, np.nan) for value in distinct], np.float64)[positions]
    numeric = [feature for feature in range(X.shape[1]) if feature not in books]
    if scipy.sparse.issparse(X):
        joined = scipy.sparse.hstack([X[:, numeric], scipy.sparse.csr_array(codes)], format="csr")
        return numeric_table(joined[:, np.argsort([*numeric, *books])], estimator)
    if isinstance(X, np.ndarray) and X.dtype.kind in "fiu":
        # One straight copy; picking out the numeric columns would take two slow ones. Codes are exact in float32.
        table = np.array(X, np.float32 if X.dtype == np.float32 else np.float64)
        table[:, list(books)] = codes
        return table
    table = np.empty(X.shape, order="F")
    table[:, list(books)] = codes
    if numeric:
        part: Any = X[:, numeric] if isinstance(X, np.ndarray) else _columns(X, numeric)
        table[:, numeric] = numeric_table(part.to_numpy() if plain_frame_names(part) else part, estimator)
    return numeric_table(table, estimator)


def _columns(frame: Any, features: int | list[int]) -> Any:
    """By name where pandas allows, which takes a fifth of the time."""
    if hasattr(frame, "iloc") and isinstance(features, int) and frame.columns.is_unique:
        return frame[frame.columns[features]]
    return _safe_indexing(frame, features, axis=1)


def _factorise(X: Any, feature: int) -> tuple[list[Any], NDArray[np.intp]]:
    """A column's distinct values, and each row's position among them."""
    if scipy.sparse.issparse(X):
        column = X[:, [feature]].toarray().ravel()
    else:
        column = X[:, feature] if isinstance(X, np.ndarray) else _columns(X, feature)
    if getattr(column.dtype, "name", "") == "category" and len(column.dtype.categories) <= len(column) + CODES_PER_SET:
        return [np.nan, *column.dtype.categories.tolist()], column.array.codes.astype(np.intp) + 1
    if hasattr(column, "factorize"):  # pandas does this without a Python object for each row.
        positions, distinct = column.factorize(use_na_sentinel=False)
        return distinct.tolist(), positions
    column = np.asarray(column)
    if column.dtype != object:
        distinct, positions = np.unique(column, return_inverse=True)
        return distinct.tolist(), positions
    places = {value: place for place, value in enumerate(dict.fromkeys(column))}
    return list(places), np.fromiter(map(places.__getitem__, column), np.intp, len(column))


def _is_missing(value: Any) -> bool:
    same = value == value  # pandas.NA compares as neither true nor false.
    return value is None or not isinstance(same, bool | np.bool_) or not same
