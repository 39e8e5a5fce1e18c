"""Boosting: what each round does, how the error falls, and which features matter."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from widemargin.plot.canvas import colour, literal, one_axes, panels
from widemargin.plot.plane import Plane


def boosting_rounds(
    model: Any, X: Any, y: Any, rounds: Sequence[int] = (1, 2, 3, 10), *, axes: Any = None
) -> np.ndarray:
    """AdaBoost on two features, a panel for each of `rounds`.

    The regions are those of the vote after the round. A row's area is the weight that it had during the round.
    """
    plane = Plane(model, X, y)
    stages = zip(model.staged_predict(plane.grid), model.staged_sample_weights(X, y), strict=False)
    wanted = {
        number: stage for number, stage in zip(range(1, max(rounds) + 1), stages, strict=False) if number in rounds
    }
    if missing := [number for number in rounds if number not in wanted]:
        raise ValueError(f"The model has no round {missing[0]}: rounds count from 1, and boosting may stop early.")
    axes = panels(axes, len(rounds), per_row=4, inches=3)
    for ax, number in zip(axes, rounds, strict=False):
        predicted, weights = wanted[number]
        plane.shade(ax, predicted)
        plane.scatter(ax, 16 * weights / weights.mean())
        ax.set_title(f"round {number}")
    return axes


def learning_curves(model: Any, parts: Mapping[str, tuple[Any, Any]], *, ax: Axes | None = None) -> Axes:
    """The error after each round, on each of `parts`, such as `{"training": (X, y), "test": (X_test, y_test)}`."""
    ax, is_classifier = one_axes(ax), hasattr(model, "classes_")
    for index, (name, (X, y)) in enumerate(parts.items()):
        truth = np.asarray(y)
        errors = [
            np.mean(predicted != truth) if is_classifier else np.sqrt(np.mean((predicted - truth) ** 2))
            for predicted in model.staged_predict(X)
        ]
        marker = "o" if len(errors) < 20 else None
        ax.plot(np.arange(1, len(errors) + 1), errors, color=colour(index), marker=marker, label=literal(name))
    ax.set(xlabel="round", ylabel="share misclassified" if is_classifier else "root mean squared error")
    ax.set_ylim(bottom=0)
    ax.legend()
    return ax


def importances(model: Any, names: Sequence[str] | None = None, *, most: int = 15, ax: Axes | None = None) -> Axes:
    """Bars for the `most` important features. `model` has `feature_importances_`, or is an array of importances."""
    values, ax = np.asarray(getattr(model, "feature_importances_", model), np.float64), one_axes(ax)
    if names is None:
        names = getattr(model, "feature_names_in_", [f"feature {index}" for index in range(len(values))])
    if len(names) != len(values):
        raise ValueError(f"There are {len(names)} names for {len(values)} features.")
    shown = np.argsort(-values, kind="stable")[:most][::-1]
    ax.barh(range(len(shown)), values[shown], color=colour(0), tick_label=[literal(list(names)[at]) for at in shown])
    ax.set_xlabel("importance")
    return ax
