"""Support vector machines as ONNX graphs.

ONNX's own SVM operators are single precision, which loses badly scaled data, so these are built from matrix products.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from widemargin.onnx.graph import Prediction, Value, check_size, side_by_side, sign_prediction
from widemargin.svm.probability import LEAST_PROBABILITY


def linear_classifier(model: Any, X: Value) -> Prediction:
    return _against_the_rest(model, _linear(model, X))


def nystroem_classifier(model: Any, X: Value) -> Prediction:
    return _against_the_rest(
        model, _kernel(model, X, _dense(model.components_)) @ model.dual_coef_.T + model.intercept_
    )


def linear_regressor(model: Any, X: Value) -> Prediction:
    return Prediction(value=_linear(model, X).columns(0))


def kernel_regressor(model: Any, X: Value) -> Prediction:
    return Prediction(value=_decision_values(model, X).columns(0))


def one_class(model: Any, X: Value) -> Prediction:
    return sign_prediction(_decision_values(model, X))


def kernel_classifier(model: Any, X: Value) -> Prediction:
    """With more than two classes the scores are one for each class, whatever `decision_function_shape`."""
    values, n_classes = _decision_values(model, X), len(model.classes_)
    if n_classes == 2:
        scores = values.columns(0)
        code, values = scores.apply("GreaterOrEqual", 0.0).cast(np.int64), values * -1.0
    else:
        first, second = (np.eye(n_classes)[classes] for classes in np.triu_indices(n_classes, 1))
        votes = (values > 0.0).cast(np.float64) @ (first - second) + second.sum(axis=0)
        confidence = values @ (first - second)
        scores = votes + confidence / ((confidence.apply("Abs") + 1.0) * 3.0)
        code = (scores if model.break_ties else votes).argmax()
    if not hasattr(model, "predict_proba"):
        return Prediction(code=code, scores=scores)
    odds_against = (values * model.probA_ + model.probB_).apply("Exp")
    wins = (odds_against + 1.0).apply("Reciprocal").apply("Clip", LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    both_ways = side_by_side([wins, wins * -1.0 + 1.0])
    probabilities = both_ways if n_classes == 2 else _couple(both_ways, n_classes)
    return Prediction(code=probabilities.argmax(), scores=scores, probabilities=probabilities)


def _against_the_rest(model: Any, scores: Value) -> Prediction:
    return sign_prediction(scores) if len(model.classes_) == 2 else Prediction(code=scores.argmax(), scores=scores)


def _linear(model: Any, X: Value) -> Value:
    return X @ np.atleast_2d(_dense(model.coef_)).T + np.asarray(model.intercept_, np.float64)


def _decision_values(model: Any, X: Value) -> Value:
    """One column for each function: for each pair of classes, where there are more than two."""
    if model.kernel == "linear":
        return _linear(model, X)
    if model.kernel not in ("rbf", "poly", "sigmoid"):
        raise ValueError("A precomputed or callable kernel cannot be exported: the graph could not compute it.")
    vectors, coefficients = _dense(model.support_vectors_), _dense(model.dual_coef_)
    if not len(vectors):  # A regression whose tube holds every row.
        vectors, coefficients = np.zeros((1, model.n_features_in_)), np.zeros((1, 1))
    kernel = _kernel(model, X, vectors)
    if len(coefficients) == 1:
        return kernel @ coefficients.T + model.intercept_
    # As in LIBSVM, the vectors of class i have their coefficients against class j in row j, or j - 1 if j > i.
    spans = [np.arange(*span) for span in pairwise([0, *np.cumsum(model.n_support_)])]
    sums = side_by_side([kernel.columns(span) @ coefficients[:, span].T for span in spans])
    first, second = np.triu_indices(len(spans), 1)
    width = len(coefficients)
    return sums.columns(first * width + second - 1) + sums.columns(second * width + first) + model.intercept_


def _kernel(model: Any, X: Value, vectors: np.ndarray) -> Value:
    if model.kernel == "linear":
        return X @ vectors.T
    gamma = float(model.gamma_)
    if model.kernel == "rbf":
        centre = vectors.mean(axis=0)  # Far from the origin, expanding |x - z|^2 would cancel its digits away.
        X, vectors = X - centre, vectors - centre
        exponents = X @ (2 * gamma * vectors.T) - (X * X).row_sums() * gamma - gamma * (vectors**2).sum(axis=1)
        return exponents.apply("Exp")
    products = X @ (gamma * vectors.T) + float(model.coef0)
    return products.apply("Tanh") if model.kernel == "sigmoid" else products.apply("Pow", float(model.degree))


def _couple(both_ways: Value, n_classes: int) -> Value:
    """`svm.probability.class_probabilities`, from each pair's chance for its first class, then for its second."""
    first, second = np.triu_indices(n_classes, 1)
    identity, places = np.eye(n_classes), np.zeros((n_classes, n_classes), np.int64)
    places[first, second], places[second, first] = np.arange(2 * len(first)).reshape(2, -1)
    odds = both_ways.columns(places) * (1 - identity)
    system = (odds * odds).row_sums() * identity - odds * odds.apply("Transpose", perm=[0, 2, 1]) + 1.0
    # ONNX has no solver. The system is positive definite, so Gauss-Jordan elimination needs no pivoting.
    system = system.apply("Pad", np.array([0, 0, 0, 0, 0, 1]), 1.0)
    for step in range(n_classes):
        column = system.apply("Gather", np.array([step]), axis=2)
        system = system - (column - identity[:, [step]]) * (system.columns([step]) / column.columns([step]))
    solution = system.apply("Gather", np.int64(n_classes), axis=2).apply("Max", np.finfo(np.float64).tiny)
    return solution / solution.row_sums()


def _dense(matrix: Any) -> np.ndarray:
    check_size(8 * np.prod(matrix.shape, dtype=np.float64))
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, np.float64)
