"""Boosted trees as ONNX graphs."""

from typing import Any

import numpy as np

from widemargin.boosting.rules import RULES
from widemargin.onnx.graph import Prediction, Value, side_by_side, sign_prediction, two_class_probabilities
from widemargin.onnx.trees import forest_scores


def gradient_boosting(model: Any, X: Value) -> Prediction:
    """A column of text categories must already hold their codes. Numeric categories are looked up here."""
    numeric = {at: values for at, values in enumerate(model.categories_ or []) if is_numeric(values)}
    if numeric:
        codes = [X.columns([at]).encode(values.astype(np.float64)) for at, values in numeric.items()]
        order = np.arange(model.n_features_in_)
        order[list(numeric)] = model.n_features_in_ + np.arange(len(numeric))
        X = side_by_side([X, *codes]).columns(order)
    scores = forest_scores(model.forest_, X, model.n_features_in_, len(model.baseline_)) + model.baseline_
    if not hasattr(model, "classes_"):
        return Prediction(value=(scores.apply("Exp") if model.loss in ("poisson", "gamma") else scores).columns(0))
    if len(model.classes_) > 2:
        return Prediction(code=scores.argmax(), scores=scores, probabilities=scores.apply("Softmax", axis=1))
    return sign_prediction(scores, two_class_probabilities(scores * (2.0 if model.loss == "exponential" else 1.0)))


def adaboost_classifier(model: Any, X: Value) -> Prediction:
    forest, n_classes = _own_forest(model), len(model.classes_)
    if model.algorithm != "SAMME":
        scores = forest_scores(forest, X, model.n_features_in_, 1)
        log_odds = scores * float(RULES[model.algorithm].log_odds_per_score)
        return sign_prediction(scores, two_class_probabilities(log_odds))
    votes, total = forest_scores(forest, X, model.n_features_in_, n_classes), model.estimator_weights_.sum()
    if n_classes == 2:
        scores = (votes.columns([1]) - votes.columns([0])) * (2 / total)
        return sign_prediction(scores, two_class_probabilities(scores))
    scores = votes * (n_classes / (n_classes - 1) / total) - 1 / (n_classes - 1)
    probabilities = (scores / float(n_classes - 1)).apply("Softmax", axis=1)
    return Prediction(code=votes.argmax(), scores=scores, probabilities=probabilities)


def adaboost_regressor(model: Any, X: Value) -> Prediction:
    """The weighted median of the trees' predictions."""
    forest = _own_forest(model)
    apart = forest.with_leaves(forest.nodes["value"], forest.tree_of_node)
    predictions = forest_scores(apart, X, model.n_features_in_, len(forest))
    ascending, trees = X.graph.node("TopK", predictions, np.array([len(forest)]), n_outputs=2, axis=1, largest=0)
    weights = model.estimator_weights_[: len(forest)]
    so_far = X.graph.constant(weights).apply("Gather", trees).apply("CumSum", np.int64(1))
    # As in the estimator, a sum within rounding of one half has reached it.
    middle = so_far.apply("GreaterOrEqual", weights.sum() * (0.5 - 1e-13)).cast(np.int32).apply("ArgMax", axis=1)
    return Prediction(value=ascending.apply("GatherElements", middle, axis=1).columns(0))


def is_numeric(categories: np.ndarray | None) -> bool:
    """Whether a feature is categorical, with numbers for its categories."""
    return categories is not None and categories.dtype != object


def _own_forest(model: Any) -> Any:
    if model.forest_ is None:
        raise ValueError(f"AdaBoost can be exported with its own trees, not with a {type(model.estimator).__name__}.")
    return model.forest_
