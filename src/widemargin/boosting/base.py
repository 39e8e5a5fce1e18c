"""What the boosted estimators share: their targets, and saving their parameters and labels."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils._param_validation import Interval

from widemargin._estimator.base import Estimator
from widemargin._estimator.targets import checked_labels, checked_numbers, checked_weights

Floats = NDArray[np.float64]

MOST_ROWS = 1 << 30
# Labels are read this many at a time: touching the fresh pages of a whole copy takes longer than the work.
_LABELS_PER_BLOCK = 1 << 13


class Booster(Estimator):
    """Base of the four estimators."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "random_state": ["random_state"],
        "verbose": ["verbose"],
        "n_jobs": [Interval(Integral, 1, None, closed="left"), Interval(Integral, None, -1, closed="right"), None],
    }
    classes_: NDArray[Any]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "forest_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _check_targets(self, X: Any, y: Any, sample_weight: Any) -> tuple[NDArray[Any], Floats | None]:
        if X.shape[0] >= MOST_ROWS:
            raise ValueError(f"X has {X.shape[0]:,} rows; the limit is {MOST_ROWS - 1:,}.")
        y = (checked_labels if isinstance(self, ClassifierMixin) else checked_numbers)(self, y, X.shape[0])
        return y, None if sample_weight is None else checked_weights(sample_weight, X)

    def _common_state(self) -> dict[str, Any]:
        return {
            "parameters": self._saved_parameters(),
            "n_features": self.n_features_in_,
            "feature_names": getattr(self, "feature_names_in_", None),
            "classes": getattr(self, "classes_", None),
        }

    @classmethod
    def _from_common_state(cls, state: dict[str, Any]) -> Self:
        model = cls._restored(state["parameters"], state["n_features"], state["feature_names"])
        if isinstance(model, ClassifierMixin):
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


def find_classes(y: NDArray[Any]) -> NDArray[Any]:
    """The distinct labels, ascending."""
    found = [np.unique(y[at : at + _LABELS_PER_BLOCK]) for at in range(0, len(y), _LABELS_PER_BLOCK)]
    return found[0] if len(found) == 1 else np.unique(np.concatenate(found))


def class_positions(classes: NDArray[Any], y: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """Each label's position in `classes`. An unknown label gets some valid position."""
    if len(classes) == 2:
        return (y == classes[1]).astype(dtype)
    positions = np.empty(len(y), dtype)
    for at in range(0, len(y), _LABELS_PER_BLOCK):
        positions[at : at + _LABELS_PER_BLOCK] = np.searchsorted(classes[:-1], y[at : at + _LABELS_PER_BLOCK])
    return positions
