"""Support vector machines: the boundary, the margins, and the search for C and gamma."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from widemargin.plot.canvas import colour, one_axes
from widemargin.plot.plane import Plane, class_codes

_ROLES = ("outside the margin", "on the margin", "inside the margin", "misclassified")
_MARKERS = (None, "o", "s", "D")


def svm_boundary(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """A classifier of two features over its training rows: regions, margins, and support vectors marked by role.

    With more than two classes there is no single margin, so support vectors are only ringed.
    """
    plane, ax = Plane(model, X, y), one_axes(ax)
    plane.scatter(ax)
    if len(plane.classes) == 2:
        scores = model.decision_function(plane.grid)
        plane.shade(ax, plane.classes[(scores > 0).astype(int)])
        styles = ["dashed", "solid", "dashed"]
        ax.contour(
            plane.x, plane.y, scores.reshape(plane.x.shape), [-1, 0, 1], colors="k", linestyles=styles, linewidths=1
        )
        roles = _roles(model, _margins(model, X, y))
        marked = [(_ROLES[role], _MARKERS[role], plane.points[roles == role]) for role in (1, 2, 3)]
    else:
        plane.shade(ax, model.predict(plane.grid))
        marked = [("support vectors", "o", plane.points[getattr(model, "support_", [])])]
    for name, marker, points in marked:
        if len(points):
            label = f"{name} ({len(points):,})"
            x, y = points.T
            ax.scatter(x, y, 60, marker=marker, facecolors="none", edgecolors="k", linewidths=0.8, label=label)
    ax.legend(fontsize="x-small")
    return ax


def svm_margins(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """A histogram of y f(x) by role, for two classes and any number of features."""
    if len(model.classes_) != 2:
        raise ValueError(f"Margins are drawn for two classes, and the model has {len(model.classes_)}.")
    margins, ax = _margins(model, X, y), one_axes(ax)
    roles = _roles(model, margins)
    parts = [margins[roles == role] for role in range(len(_ROLES))]
    labels = [f"{name} ({len(part):,})" for name, part in zip(_ROLES, parts, strict=True)]
    ax.hist(parts, bins=50, stacked=True, color=[colour(index) for index in (0, 2, 1, 3)], label=labels)
    ax.axvline(0, color="k", linewidth=1)
    ax.axvline(1, color="k", linewidth=1, linestyle="dashed")
    ax.set(xlabel="y f(x)", ylabel="rows")
    ax.legend(fontsize="small")
    return ax


def search_heat_map(search: Any, *, ax: Axes | None = None) -> Axes:
    """Cross-validated score over C and gamma, of a fitted `SVCCV`, `SVRCV` or `GridSearchCV`. The choice is ringed.

    A cell that was not tried is blank. Where other parameters vary too, a cell shows their best.
    """
    results, ax = search.cv_results_, one_axes(ax)
    points = [_c_and_gamma(parameters) for parameters in results["params"]]
    cs, gammas = (sorted(set(values), key=lambda v: (isinstance(v, str), v)) for values in zip(*points, strict=True))
    scores = np.full((len(cs), len(gammas)), np.nan)
    for (c, gamma), score in zip(points, results["mean_test_score"], strict=True):
        cell = cs.index(c), gammas.index(gamma)
        scores[cell] = np.fmax(scores[cell], score)
    # The poor corners would otherwise use up the colours that tell the good cells apart.
    image = ax.imshow(scores, origin="lower", aspect="auto", vmin=np.nanpercentile(scores, 25))
    ax.figure.colorbar(image, ax=ax, label="cross-validated score", extend="min")
    best_c, best_gamma = _c_and_gamma(search.best_params_)
    ax.scatter(gammas.index(best_gamma), cs.index(best_c), 160, facecolors="none", edgecolors="r", linewidths=2)
    ax.set_xticks(range(len(gammas)), [_short(gamma) for gamma in gammas], rotation=45, ha="right")
    ax.set_yticks(range(len(cs)), [_short(c) for c in cs])
    ax.set(xlabel="gamma", ylabel="C")
    return ax


def _margins(model: Any, X: Any, y: Any) -> np.ndarray:
    return (2 * class_codes(model, y) - 1) * model.decision_function(X)


def _roles(model: Any, margins: np.ndarray) -> np.ndarray:
    """Indices into `_ROLES`. The solver places a row on the margin only to within its tolerance."""
    slack = max(getattr(model, "tol", 0), 1e-3)
    return np.select([margins > 1 + slack, margins >= 1 - slack, margins >= 0], [0, 1, 2], 3)


def _c_and_gamma(parameters: dict[str, Any]) -> tuple[Any, Any]:
    plain = {name.rpartition("__")[2]: value for name, value in parameters.items()}
    return plain.get("C", "fixed"), plain.get("gamma", "fixed")


def _short(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:.3g}"
