"""The classes of a training set, numbered and weighted."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.class_weight import compute_class_weight

from widemargin._estimator.targets import checked_labels, checked_weights


class Classes(NamedTuple):
    names: np.ndarray
    labels: np.ndarray  # for each row, its position in `names`
    class_weight: np.ndarray
    row_weight: np.ndarray
    kept: np.ndarray | None  # the rows described above, if some have no weight


def checked_classes(estimator: Any, X: Any, y: Any, sample_weight: Any) -> Classes:
    """Number the classes. A row or class without weight is left out, as if it had not been given."""
    y, row_weight = checked_labels(estimator, y, X.shape[0]), checked_weights(sample_weight, X)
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
