"""How good predictions are."""

import numpy as np
from sklearn import metrics

MAIN_MEASURE = {"classification": "accuracy", "regression": "R2"}


def trivial_prediction(training_y: np.ndarray, task: str, n_rows: int) -> np.ndarray:
    """What can be said without the features: the commonest class, or the mean."""
    return np.full(n_rows, np.bincount(training_y).argmax() if task == "classification" else training_y.mean())


def main_score(y: np.ndarray, predicted: np.ndarray, task: str) -> float:
    """The measure that models are chosen by. Higher is better."""
    if task == "classification":
        return float(np.mean(y == predicted))
    return float(metrics.r2_score(y, predicted)) if len(y) > 1 else float("nan")


def measure(y: np.ndarray, predicted: np.ndarray, probabilities: np.ndarray | None, task: str) -> dict[str, float]:
    """All measures that apply. A class code of -1 is a class that training never saw, so it is always missed."""
    found = {MAIN_MEASURE[task]: main_score(y, predicted, task)}
    if task == "regression":
        found["root mean squared error"] = float(metrics.root_mean_squared_error(y, predicted))
        found["mean absolute error"] = float(metrics.mean_absolute_error(y, predicted))
        return found
    classes = np.unique(y)
    found["balanced accuracy"] = float(np.mean([np.mean(predicted[y == code] == code) for code in classes]))
    if probabilities is not None:
        if probabilities.shape[1] == 2 and classes.tolist() == [0, 1]:
            found["ROC AUC"] = float(metrics.roc_auc_score(y, probabilities[:, 1]))
        of_truth = np.where(y >= 0, probabilities[np.arange(len(y)), y], 0)
        found["log loss"] = float(-np.log(of_truth.clip(min=np.finfo(np.float64).eps)).mean()) + 0.0
    return found
