"""What all figures share: axes, colours, and users' text kept as text."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#8c8c00", "#555555")


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def literal(text: object, longest: int = 32) -> str:
    """Matplotlib reads text between dollar signs as a formula, and hides a legend entry that starts with `_`."""
    shown = "".join(character if character.isprintable() else " " for character in str(text))
    if len(shown) > longest:
        shown = f"{shown[: longest // 2]}…{shown[1 - longest // 2 :]}"
    return " " * shown.startswith("_") + shown.replace("$", r"\$")


def one_axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def panels(axes: Any, count: int, per_row: int, inches: float) -> np.ndarray:
    """At least `count` axes in a flat array, with any spare ones hidden."""
    if axes is None:
        from matplotlib import pyplot

        axes = add_panels(pyplot.figure(layout="constrained"), count, per_row, inches)
    flat = np.ravel(axes)
    if len(flat) < count:
        raise ValueError(f"The figure needs {count} axes, and was given {len(flat)}.")
    for spare in flat[count:]:
        spare.set_axis_off()
    return flat


def add_panels(figure: Figure, count: int, per_row: int, inches: float) -> np.ndarray:
    """Size `figure` for `count` square panels and add them."""
    n_rows, n_columns = max(1, -(-count // per_row)), max(1, min(count, per_row))
    figure.set_size_inches(inches * n_columns, (inches + 0.3) * n_rows)
    return figure.subplots(n_rows, n_columns, squeeze=False).ravel()
