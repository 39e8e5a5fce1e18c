"""Training and cross-validation with `svm-train`'s conventions, on the kernel estimators."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from widemargin import svm
from widemargin.io.libsvm_data import LibsvmData, select_columns, used_columns
from widemargin.svm.libsvm.conversion import ESTIMATOR_NAMES, to_libsvm_model
from widemargin.svm.libsvm.model import SVM_TYPES, LibsvmModel
from widemargin.svm.libsvm.probability import density_marks
from widemargin.svm.probability import N_FOLDS

MAX_CLASSES = 1000
_OUTLIER_DEVIATIONS = 5


@dataclass(frozen=True)
class Settings:
    """`parameters` go to the estimator if it has them. `weights` multiply C, by label."""

    svm_type: str
    kernel_type: str
    parameters: dict[str, Any]
    weights: dict[float, float] = field(default_factory=dict)
    probability: bool = False

    @property
    def is_classifier(self) -> bool:
        return self.svm_type.endswith("svc")


def train(data: LibsvmData, settings: Settings) -> LibsvmModel:
    """The model for `data`, whose columns are the file's indices, as they then are for its methods."""
    X, y = data
    if settings.is_classifier:
        labels, y = _numbered_labels(y)
        if len(labels) == 1:
            empty = sparse.csr_array((0, 1)), np.empty((0, 0)), np.empty(0)
            return LibsvmModel(settings.svm_type, settings.kernel_type, *empty, label=labels, nr_sv=np.zeros(1, int))
        weights = {number: settings.weights.get(label, 1.0) for number, label in enumerate(labels)}
        own = {"class_weight": weights if settings.weights else None, "probability": settings.probability}
    estimator = getattr(svm, ESTIMATOR_NAMES[SVM_TYPES.index(settings.svm_type)])()
    parameters = {name: value for name, value in settings.parameters.items() if hasattr(estimator, name)}
    kernel = "poly" if settings.kernel_type == "polynomial" else settings.kernel_type
    estimator.set_params(kernel=kernel, **parameters, **(own if settings.is_classifier else {}))

    if kernel == "precomputed":
        serials = _serial_numbers(X)
        columns, places = np.unique(serials, return_inverse=True)
        model = to_libsvm_model(estimator.fit(select_columns(X, columns)[:, places].toarray(), y))
        vectors = sparse.csr_array(serials[estimator.support_, None].astype(np.float64))
    else:
        columns = used_columns(X) if X.nnz else np.zeros(1, np.intp)
        model = to_libsvm_model(estimator.fit(select_columns(X, columns), y), first_index=0)
        parts = model.vectors.data, columns[model.vectors.indices], model.vectors.indptr
        vectors = sparse.csr_array(parts, shape=(model.vectors.shape[0], X.shape[1]))
    model = replace(model, vectors=vectors, first_index=0)

    if settings.is_classifier:
        return replace(model, label=labels)
    if settings.probability and model.is_regressor:
        errors = np.abs(y - cross_validate(data, replace(settings, probability=False), N_FOLDS))
        is_usual = errors <= _OUTLIER_DEVIATIONS * 2**0.5 * errors.mean()  # a Laplace distribution's deviation
        return replace(model, probA=errors[is_usual].mean(keepdims=True))
    if settings.probability:
        return replace(model, prob_density_marks=density_marks(model.decision_function(X)[:, 0]))
    return model


def cross_validate(data: LibsvmData, settings: Settings, n_folds: int) -> np.ndarray:
    """For each row, the prediction of a model that has not seen it. Each class is spread evenly over the folds."""
    X, y = data
    if len(y) < 2:
        raise ValueError("Cross-validation needs at least two rows.")
    order = np.random.default_rng(0).permutation(len(y))
    if settings.is_classifier:
        order = order[np.argsort(y[order], kind="stable")]
    folds, predictions = np.argsort(order) % n_folds, np.empty(len(y))
    for fold in range(min(n_folds, len(y))):
        seen, held_out = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        model = train(LibsvmData(X[seen], y[seen]), settings)
        if settings.probability and settings.is_classifier:
            predictions[held_out] = model.label[model.predict_proba(X[held_out]).argmax(axis=1)]
        else:
            predictions[held_out] = model.predict(X[held_out])
    return predictions


def _numbered_labels(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """LIBSVM's order, which decides signs and ties: as first met, except that 1 comes before -1."""
    labels, first_rows, numbers = np.unique(y, return_index=True, return_inverse=True)
    if len(labels) > MAX_CLASSES:
        raise ValueError(f"There are {len(labels)} classes, and the limit is {MAX_CLASSES}. For regression, use -s 3.")
    order = np.array([1, 0]) if labels.tolist() == [-1, 1] else np.argsort(first_rows)
    return labels[order], np.argsort(order)[numbers]


def _serial_numbers(X: sparse.csr_array) -> np.ndarray:
    serials = select_columns(X, np.zeros(1, np.intp)).toarray()[:, 0]
    is_wrong = (serials < 1) | (serials >= X.shape[1]) | (serials % 1 != 0)
    if is_wrong.any():
        raise ValueError(
            f"With a precomputed kernel each row must start with 0:SERIAL, a whole number from 1 to {X.shape[1] - 1}. "
            f"Row {is_wrong.argmax() + 1} does not."
        )
    return serials.astype(np.intp)
