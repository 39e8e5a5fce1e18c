"""Rows of two features, and a grid over them on which to draw a classifier's regions."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from widemargin.plot.canvas import colour, literal

_GRID_POINTS = 250


class Plane:
    """`points` is (n, 2), `codes` indexes the model's classes, and `grid` has the same type as the X given."""

    def __init__(self, model: Any, X: Any, y: Any) -> None:
        self.points = np.asarray(X.toarray() if hasattr(X, "toarray") else X, np.float64)
        if self.points.ndim != 2 or self.points.shape[1] != 2:
            raise ValueError(f"A boundary can be drawn for two features, and X has the shape {self.points.shape}.")
        self.classes = model.classes_
        self.codes = class_codes(model, y)
        self.names = list(getattr(X, "columns", ("feature 0", "feature 1")))
        low, high = np.nanmin(self.points, axis=0), np.nanmax(self.points, axis=0)
        room = np.where(high > low, 0.1 * (high - low), 1)
        self.x, self.y = np.meshgrid(*np.linspace(low - room, high + room, _GRID_POINTS).T)
        self.grid: Any = np.column_stack([self.x.ravel(), self.y.ravel()])
        if hasattr(X, "columns"):
            self.grid = type(X)(dict(zip(self.names, self.grid.T, strict=True)))

    def shade(self, ax: Axes, predicted: np.ndarray) -> None:
        """Tint each point of the grid by its predicted class."""
        ax.imshow(
            np.searchsorted(self.classes, predicted).reshape(self.x.shape),
            cmap=ListedColormap([colour(code) for code in range(len(self.classes))]),
            vmin=-0.5,
            vmax=len(self.classes) - 0.5,
            alpha=0.15,
            origin="lower",
            aspect="auto",
            extent=(self.x.min(), self.x.max(), self.y.min(), self.y.max()),
        )
        ax.set(xlabel=literal(self.names[0]), ylabel=literal(self.names[1]))

    def scatter(self, ax: Axes, areas: Any = 14) -> None:
        """Draw the rows in their classes' colours."""
        areas = np.broadcast_to(areas, self.codes.shape)
        for code, label in enumerate(self.classes):
            rows = self.codes == code
            x, y = self.points[rows].T
            ax.scatter(x, y, areas[rows], colour(code), linewidths=0, label=literal(label), rasterized=len(x) > 1000)


def class_codes(model: Any, y: Any) -> np.ndarray:
    """Each label's index in `model.classes_`."""
    if not np.isin(y, model.classes_).all():
        raise ValueError("y has a label that the model was not fitted on.")
    return np.searchsorted(model.classes_, np.asarray(y))
