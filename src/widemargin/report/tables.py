"""The page of `fit --report`."""

import os
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from scipy import sparse

from widemargin import plot
from widemargin.plot.canvas import literal
from widemargin.report.page import Page
from widemargin.tables.quality import MAIN_MEASURE, main_score
from widemargin.tables.summary import summarise
from widemargin.tables.training import FitResult, HeldOut

_DRAWN_ROWS = 3000
_SHUFFLED_ROWS = 1000
_MOST_SHUFFLED_FEATURES = 100


def write_fit_report(path: str | os.PathLike[str], result: FitResult) -> None:
    """Write a page about what `fit_table` returned."""
    model = result.model
    page = Page(f"{model.target.task.capitalize()} of {model.target.name}")
    for summary in reversed(summarise(result)):
        page.table(*summary)
    if result.held_out:
        _add_predictions(page, result.held_out, model.classes)
    _add_importances(page, result)
    if result.search is not None:
        with page.figure("The search for C and gamma", "Scored on the training rows. The choice is ringed.") as ax:
            plot.search_heat_map(result.search, ax=ax)
    _add_training(page, result)
    facts = {label: value for label, value in model.describe().items() if not label.startswith("held-out")}
    page.facts("Model", {"data": Path(result.source).name, "training rows": f"{len(result.training.y):,}", **facts})
    page.write(path)


def _add_predictions(page: Page, held_out: HeldOut, classes: list[str] | None) -> None:
    if classes is None:
        with page.figure("True against predicted values", "Held-out rows. A perfect model lies on the line.") as ax:
            plot.prediction_error(held_out.y, held_out.predicted, ax=ax)
        return
    labels = np.array([*classes, "(new label)"])
    truth = labels[held_out.y]
    with page.figure("Confusion matrix", "Held-out rows. Those off the diagonal are mistakes.") as ax:
        plot.confusion_matrix(truth, labels[held_out.predicted], ax=ax)
    if held_out.probabilities is not None:
        curves = [
            ("ROC", "Held-out rows. The nearer the top left corner, the better.", plot.roc),
            (
                "Precision and recall",
                "Held-out rows. The nearer the top right corner, the better.",
                plot.precision_recall,
            ),
            ("Calibration", "Held-out rows. Probabilities that can be trusted lie on the line.", plot.calibration),
        ]
        for title, caption, draw in curves:
            with page.figure(title, caption) as ax:
                draw(truth, held_out.probabilities, classes, ax=ax)


def _add_importances(page: Page, result: FitResult) -> None:
    model, held_out, task = result.model, result.held_out, result.training.task
    if held_out and not sparse.issparse(held_out.raw) and held_out.raw.shape[1] <= _MOST_SHUFFLED_FEATURES:
        rows = _some(len(held_out.y), _SHUFFLED_ROWS)
        raw, y = held_out.raw[rows], held_out.y[rows]
        whole, falls = main_score(y, model.predictor.predict(raw), task), []
        for feature in range(raw.shape[1]):
            shuffled = raw.copy()
            shuffled[:, feature] = np.roll(raw[:, feature], 1)  # The rows are in random order.
            falls.append(whole - main_score(y, model.predictor.predict(shuffled), task))
        caption = f"How far held-out {MAIN_MEASURE[task]} falls when a column is shuffled."
        with page.figure("Importance of each column", caption) as ax:
            names = [feature.name for feature in model.inputs.features]
            plot.importances(np.nan_to_num(falls), names, ax=ax)
    elif hasattr(model.estimator, "feature_importances_"):
        with page.figure("Importance of each feature", "Its share of what the trees' splits gained.") as ax:
            plot.importances(model.estimator, model.feature_names, ax=ax)


def _add_training(page: Page, result: FitResult) -> None:
    model, estimator, held_out = result.model, result.model.estimator, result.held_out
    transform = model.predictor.preprocessor.transform
    # Weights and support vectors belong to particular rows, so a boundary is drawn only over all of them.
    is_whole = len(result.training.y) <= _DRAWN_ROWS
    drawn = result.training if is_whole else result.training.take(_some(len(result.training.y), _DRAWN_ROWS))
    X, y = transform(drawn.raw), drawn.y
    is_plane = is_whole and model.classes and X.shape[1] == 2
    if hasattr(estimator, "staged_predict"):
        parts = {"training": (X, y)}
        if held_out:
            rows = _some(len(held_out.y), _DRAWN_ROWS)
            parts["held out"] = transform(held_out.raw[rows]), held_out.y[rows]
        with page.figure("Learning curves", "If the held-out error climbs again, fewer rounds would do better.") as ax:
            plot.learning_curves(estimator, parts, ax=ax)
        if is_plane and hasattr(estimator, "staged_sample_weights"):
            rounds = sorted(
                set(np.geomspace(1, sum(1 for _ in estimator.staged_predict(X[:1])), 4).round().astype(int))
            )
            with page.panels("Round by round", "A row's area is its weight in the round.", len(rounds), 4) as axes:
                for ax in plot.boosting_rounds(estimator, X, y, rounds, axes=axes):
                    _name_axes(ax, model.feature_names)
    elif is_plane and model.classes:
        with page.figure("Boundary and margins", "The training rows, after scaling.") as ax:
            _name_axes(plot.svm_boundary(estimator, X, y, ax=ax), model.feature_names)
            for dots, label in zip(ax.collections, model.classes, strict=False):
                dots.set_label(literal(label))  # The estimator knows only their codes.
            ax.legend(fontsize="x-small")
    elif model.classes and len(model.classes) == 2:
        with page.figure("Margins", f"{len(y):,} training rows. Those up to 1 hold the boundary in place.") as ax:
            plot.svm_margins(estimator, X, y, ax=ax)


def _name_axes(ax: Axes, names: list[str]) -> None:
    ax.set(xlabel=literal(names[0]), ylabel=literal(names[1]))


def _some(n_rows: int, most: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(n_rows)[:most]
