"""A whole model as an ONNX graph: its inputs, its estimator and its outputs."""

import json
import os
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from sklearn.utils.validation import check_is_fitted

from widemargin._runtime.files import atomic_write
from widemargin.onnx import boosting, svm
from widemargin.onnx.graph import Graph, Prediction, Value, side_by_side
from widemargin.onnx.tables import preprocess, raw_features
from widemargin.tables import TableModel
from widemargin.tables.inputs import NamedInputs

_CONVERTERS: dict[str, Callable[[Any, Value], Prediction]] = {
    "SVC": svm.kernel_classifier,
    "NuSVC": svm.kernel_classifier,
    "SVR": svm.kernel_regressor,
    "NuSVR": svm.kernel_regressor,
    "OneClassSVM": svm.one_class,
    "LinearSVC": svm.linear_classifier,
    "LinearSVR": svm.linear_regressor,
    "NystroemSVC": svm.nystroem_classifier,
    "AdaBoostClassifier": boosting.adaboost_classifier,
    "AdaBoostRegressor": boosting.adaboost_regressor,
    "HistGradientBoostingClassifier": boosting.gradient_boosting,
    "HistGradientBoostingRegressor": boosting.gradient_boosting,
}


def export(model: Any, path: str | os.PathLike[str], *, dtype: Any = np.float64) -> None:
    """Write `to_onnx(model)` to `path`, atomically."""
    content = to_onnx(model, dtype=dtype).SerializeToString()
    with atomic_write(path) as file:
        file.write(content)


def to_onnx(model: Any, *, dtype: Any = np.float64) -> onnx.ModelProto:
    """A fitted SVM, boosted model or `TableModel` as ONNX. `dtype`, float64 or float32, is that of numeric inputs.

    The outputs are `prediction` for a regression; otherwise `label`, `scores` and, if it has them, `probabilities`.
    """
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {np.dtype(dtype)}.")
    is_table = isinstance(model, TableModel)
    estimator = model.estimator if is_table else getattr(model, "best_estimator_", model)
    kind = type(estimator)
    if not kind.__module__.startswith("widemargin.") or kind.__name__ not in _CONVERTERS:
        raise ValueError(
            f"Only widemargin's SVMs and boosted models can be exported, not {kind.__module__}.{kind.__name__}."
        )
    check_is_fitted(estimator)
    classes = np.array([-1, 1]) if kind.__name__ == "OneClassSVM" else getattr(estimator, "classes_", None)
    if classes is not None and len(classes) < 2:
        raise ValueError("A model of a single class cannot be exported.")

    graph, metadata = Graph(), {}
    if is_table:
        X = preprocess(model.predictor.preprocessor, raw_features(graph, model.inputs, dtype))
        classes = None if classes is None else np.array(model.classes, object)[classes]
        if isinstance(model.inputs, NamedInputs):
            metadata["categories"] = {c.name: c.categories.values for c in model.inputs.columns if c.categories}
    else:
        X = _matrix(graph, estimator, dtype)
    found = _CONVERTERS[kind.__name__](estimator, X)
    if classes is not None:
        _declare_classifier(graph, found, classes)
    elif found.value is not None:
        value = found.value * model.predictor.target_scale + model.predictor.target_shift if is_table else found.value
        graph.output("prediction", value, np.float64)
    described = metadata if classes is None else {**metadata, "classes": classes.tolist()}
    return graph.model(kind.__name__, {key: json.dumps(value, default=str) for key, value in described.items()})


def _matrix(graph: Graph, estimator: Any, dtype: Any) -> Value:
    """One input `X` or, since a tensor cannot mix text with numbers, one for each column of a frame with text."""
    categories = getattr(estimator, "categories_", None) or []
    if all(values is None or boosting.is_numeric(values) for values in categories):
        return graph.input("X", dtype, estimator.n_features_in_).cast(np.float64)
    names = getattr(estimator, "feature_names_in_", [f"x{at}" for at in range(len(categories))])
    columns = [
        graph.input(name, dtype, 1).cast(np.float64)
        if values is None or boosting.is_numeric(values)
        else graph.input(name, object, 1).encode(values.astype(str).astype(object))
        for name, values in zip(names, categories, strict=True)
    ]
    return side_by_side(columns)


def _declare_classifier(graph: Graph, found: Prediction, classes: np.ndarray) -> None:
    labels = classes if classes.dtype.kind in "biuf" else classes.astype(str).astype(object)
    graph.output("label", graph.constant(labels).apply("Gather", found.code), labels.dtype)
    if found.scores is not None:
        graph.output("scores", found.scores, np.float64, *([len(classes)] if len(classes) > 2 else []))
    if found.probabilities is not None:
        graph.output("probabilities", found.probabilities, np.float64, len(classes))
