"""How good predictions are. Importing scikit-learn's measures would take longer than many a fit."""

import numpy as np

MAIN_MEASURE = {"classification": "accuracy", "regression": "R2"}


def trivial_prediction(training_y: np.ndarray, task: str, n_rows: int) -> np.ndarray:
    """What can be said without the features: the commonest class, or the mean."""
    return np.full(n_rows, np.bincount(training_y).argmax() if task == "classification" else training_y.mean())


def main_score(y: np.ndarray, predicted: np.ndarray, task: str) -> float:
    """The measure that models are chosen by. Higher is better."""
    if task == "classification":
        return float(np.mean(y == predicted))
    if len(y) < 2:
        return float("nan")
    error, variance = np.mean((y - predicted) ** 2), y.var()
    return float(1 - error / variance) if variance else float(error == 0)


def measure(y: np.ndarray, predicted: np.ndarray, probabilities: np.ndarray | None, task: str) -> dict[str, float]:
    """All measures that apply. A class code of -1 is a class that training never saw, so it is always missed."""
    found = {MAIN_MEASURE[task]: main_score(y, predicted, task)}
    if task == "regression":
        found["root mean squared error"] = float(np.sqrt(np.mean((y - predicted) ** 2)))
        found["mean absolute error"] = float(np.abs(y - predicted).mean())
        return found
    classes = np.unique(y)
    found["balanced accuracy"] = float(np.mean([np.mean(predicted[y == code] == code) for code in classes]))
    if probabilities is not None:
        if probabilities.shape[1] == 2 and classes.tolist() == [0, 1]:
            found["ROC AUC"] = _area_under_roc(probabilities[y == 1, 1], probabilities[y == 0, 1])
        of_truth = np.where(y >= 0, probabilities[np.arange(len(y)), y], 0)
        found["log loss"] = float(-np.log(of_truth.clip(min=np.finfo(np.float64).eps)).mean()) + 0.0
    return found


def _area_under_roc(positives: np.ndarray, negatives: np.ndarray) -> float:
    """The chance that a positive row outscores a negative one. A tie counts half."""
    positives, negatives = np.sort(positives), np.sort(negatives)
    beaten = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(beaten.mean() / (2 * len(negatives)))
