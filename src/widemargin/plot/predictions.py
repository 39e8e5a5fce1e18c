"""Any model's predictions against the truth, drawn by scikit-learn's displays.

`scores` and `probabilities` are (n_rows, n_classes), or (n_rows,) for the second of two classes. `classes` names
their columns; by default it is the sorted labels of `y`. With more than two classes, each of the commonest is
drawn against the rest.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy import sparse
from sklearn import metrics
from sklearn.calibration import CalibrationDisplay

from widemargin.plot.canvas import COLOURS, colour, literal, one_axes

MAX_MATRIX_CLASSES = 30


def confusion_matrix(y: Any, predicted: Any, *, ax: Axes | None = None) -> Axes:
    """Counts of each true and predicted label. Beyond 30 classes, only the commonest are shown."""
    labels, codes, counts = np.unique(np.concatenate([y, predicted]), return_inverse=True, return_counts=True)
    shown = np.sort(np.argsort(-counts, kind="stable")[:MAX_MATRIX_CLASSES])
    names = [literal(label, 18) for label in labels[shown]]
    counted = sparse.csr_array((np.ones(len(y), int), (codes[: len(y)], codes[len(y) :])), shape=(len(labels),) * 2)
    matrix = counted[shown][:, shown].toarray()
    display = metrics.ConfusionMatrixDisplay(matrix, display_labels=names).plot(
        ax=one_axes(ax),
        cmap="Blues",
        colorbar=len(shown) > 12,
        include_values=len(shown) <= 12,
        values_format="d",
        xticks_rotation="vertical" if sum(map(len, names)) > 30 else "horizontal",
    )
    display.ax_.tick_params(labelsize="x-small" if len(shown) > 12 else "medium")
    return display.ax_


def roc(y: Any, scores: Any, classes: Sequence[Any] | None = None, *, ax: Axes | None = None) -> Axes:
    """True against false positive rate."""
    return _curves(metrics.RocCurveDisplay, y, scores, classes, ax, "false positive rate", "true positive rate")


def precision_recall(y: Any, scores: Any, classes: Sequence[Any] | None = None, *, ax: Axes | None = None) -> Axes:
    """Precision against recall."""
    return _curves(metrics.PrecisionRecallDisplay, y, scores, classes, ax, "recall", "precision")


def calibration(y: Any, probabilities: Any, classes: Sequence[Any] | None = None, *, ax: Axes | None = None) -> Axes:
    """How often a stated probability comes true. With more than two classes, that of the likeliest class."""
    ax, probabilities = one_axes(ax), np.asarray(probabilities)
    curves = _against_the_rest(y, probabilities, classes)
    if probabilities.ndim == 2 and probabilities.shape[1] > 2:
        likeliest = np.asarray(np.unique(y) if classes is None else classes)[probabilities.argmax(axis=1)]
        curves = iter([("likeliest class", likeliest == np.asarray(y), probabilities.max(axis=1))])
    for name, truth, stated in curves:
        CalibrationDisplay.from_predictions(
            truth, stated.clip(0, 1), n_bins=10, strategy="quantile", pos_label=True, name=name, ax=ax
        )
    ax.set(xlabel="stated probability", ylabel="share that came true")
    return ax


def prediction_error(y: Any, predicted: Any, *, ax: Axes | None = None) -> Axes:
    """A regression's true against predicted values, for up to 2,000 rows."""
    style = {"color": colour(0), "s": 10, "alpha": 0.5, "linewidths": 0, "rasterized": True}
    ax = one_axes(ax)
    metrics.PredictionErrorDisplay.from_predictions(
        y, predicted, kind="actual_vs_predicted", subsample=2000, random_state=0, scatter_kwargs=style, ax=ax
    )
    for axis in (ax.xaxis, ax.yaxis):  # The display's own ticks are not round numbers.
        axis.set_major_locator(MaxNLocator(5))
    return ax


def _curves(display: Any, y: Any, scores: Any, classes: Any, ax: Axes | None, x_name: str, y_name: str) -> Axes:
    ax = one_axes(ax)
    for index, (name, truth, score) in enumerate(_against_the_rest(y, np.asarray(scores), classes)):
        display.from_predictions(truth, score, name=name, ax=ax, curve_kwargs={"color": colour(index)})
    ax.set(xlabel=x_name, ylabel=y_name)
    if ax.lines:
        ax.legend(fontsize="small", loc="lower center")
    return ax


def _against_the_rest(y: Any, scores: np.ndarray, classes: Any) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """A name, the truth and the scores, for each class that has rows both for and against it."""
    y, classes = np.asarray(y), np.unique(y) if classes is None else classes
    if len(classes) != (2 if scores.ndim == 1 else scores.shape[1]):
        raise ValueError(f"Scores of shape {scores.shape} do not fit {len(classes)} classes. Pass `classes`.")
    commonest = np.argsort([-np.sum(y == label) for label in classes], kind="stable")[: len(COLOURS)]
    for code in [1] if len(classes) == 2 else sorted(commonest):
        truth = y == classes[code]
        if truth.any() and not truth.all():
            yield literal(classes[code], 18), truth, scores if scores.ndim == 1 else scores[:, code]
