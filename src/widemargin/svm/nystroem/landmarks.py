"""Choosing landmarks. The exact SVM is a sum over rows near its boundary, so that is where they do most good."""

from typing import Any

import numpy as np
from scipy import sparse

from widemargin.svm.nystroem.design import float_rows


def draw(rows: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """At most `count` of `rows`, at random but in their order."""
    return rows if len(rows) <= count else np.sort(generator.choice(rows, count, replace=False, shuffle=False))


def distinct_rows(X: Any, picked: np.ndarray) -> Any:
    """The `picked` rows without repeats, in float64, ordered by a random projection that tells them apart."""
    rows = float_rows(X, picked).astype(np.float64)
    if sparse.issparse(rows):
        marks = sparse.csr_array((rows.data * np.sin(rows.indices + 1.0), rows.indices, rows.indptr)).sum(axis=1)
    else:
        marks = (rows * np.sin(np.arange(rows.shape[1]) + 1.0)).sum(axis=1)
    return rows[np.unique(marks, return_index=True)[1]]


def choose_landmarks(X: Any, near: np.ndarray, others: np.ndarray, count: int, generator: np.random.Generator) -> Any:
    """Up to `count` landmarks from the rows `near` the boundary, made up from `others` if those are too few."""
    picked = draw(near, count, generator)
    return distinct_rows(X, np.concatenate([picked, draw(others, count - len(picked), generator)]))
