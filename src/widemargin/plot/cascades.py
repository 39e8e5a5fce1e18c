"""Detectors: their features, their stages, and what they get right and wrong."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Polygon, Rectangle
from matplotlib.ticker import MaxNLocator

from widemargin.plot.canvas import colour, literal, one_axes, panels

Crop = tuple[Any, Sequence[float], str]

_CROP_PIXELS = 256


def feature(rectangles: Sequence[Any], background: Any, *, ax: Axes | None = None) -> Axes:
    """One feature, as `HaarFeatures.rectangles` gives it, over a grey picture of the window's size.

    A Haar feature sets its white parts against its black ones. An LBP feature compares eight cells with the black
    one in their middle.
    """
    ax, (height, width) = one_axes(ax), np.shape(background)
    low, high = float(np.min(background)), float(np.max(background))
    room = 0.5 * (high - low) or 1  # The picture is kept to middle greys, so that black and white stand out.
    ax.imshow(background, cmap="gray", extent=(0, width, height, 0), vmin=low - room, vmax=high + room)
    for part in rectangles:
        shade = ("w", 0.85) if part.weight > 0 else ("k", 0.7)
        ax.add_patch(Polygon(_corners(part), facecolor=shade, edgecolor=colour(1), linewidth=0.8))
    ax.set_axis_off()
    return ax


def cascade_features(detector: Any, background: Any = None, count: int = 8, *, axes: Any = None) -> np.ndarray:
    """The first `count` features that a detector asks, each over `background`, such as the mean positive."""
    cascade = detector.cascade
    chosen = cascade.node_features[:count]
    stages = np.searchsorted(cascade.stage_ends, cascade.node_trees[:count], side="right") + 1
    picture = np.full(cascade.window[::-1], 0.5) if background is None else background
    axes = panels(axes, len(chosen), per_row=8, inches=1.4)
    for ax, index, stage in zip(axes, chosen, stages, strict=False):
        feature(cascade.features.rectangles(index), picture, ax=ax).set_title(f"stage {stage}", fontsize="small")
    return axes


def stage_survivors(survivors: Mapping[str, Sequence[float]], *, ax: Axes | None = None) -> Axes:
    """The share of windows that is left after each stage, for each kind of window, on a logarithmic scale."""
    ax = one_axes(ax)
    for index, (name, shares) in enumerate(survivors.items()):
        ax.plot([1, *shares], color=colour(index), marker="o", markersize=4, label=literal(name))
    ax.set_yscale("log", nonpositive="mask")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="stages passed", ylabel="share of windows left")
    ax.legend()
    return ax


def detection_curve(false_alarms: Any, recall: Any, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """The share of objects found against the number of false alarms, as the score threshold falls."""
    ax = one_axes(ax)
    order = np.lexsort((recall, false_alarms))
    x, y = np.asarray(false_alarms)[order], np.asarray(recall)[order]
    ax.plot(x, y, color=colour(len(ax.lines)), drawstyle="steps-post", label=label and literal(label))
    ax.set_xscale("symlog", linthresh=1, linscale=0.3)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.set(xlabel="false alarms", ylabel="share of objects found", ylim=(0, 1.02), xlim=(-0.1, max([10, *x]) * 1.1))
    ax.grid(alpha=0.3)
    if label:
        ax.legend()
    return ax


def gallery(crops: Sequence[Crop], *, axes: Any = None) -> np.ndarray:
    """A panel for each (image, (x, y, width, height), caption): the box and what is around it."""
    from widemargin.io.images import as_bytes, open_image

    axes = panels(axes, len(crops), per_row=6, inches=1.8)
    for ax, (image, (x, y, width, height), caption) in zip(axes, crops, strict=False):
        pixels = as_bytes(np.asarray(open_image(image) if isinstance(image, str | os.PathLike) else image))
        reach = 0.9 * max(width, height, 2)
        left, top = (max(0, int(centre - reach)) for centre in (x + width / 2, y + height / 2))
        around = pixels[top : top + int(2 * reach), left : left + int(2 * reach)]
        if around.size:
            step = -(-max(around.shape[:2]) // _CROP_PIXELS)
            shown = around[::step, ::step, 0] if around.ndim == 3 and around.shape[2] < 3 else around[::step, ::step]
            extent = (left, left + around.shape[1], top + around.shape[0], top)
            ax.imshow(shown, cmap="gray", vmin=0, vmax=255, extent=extent)
            ax.add_patch(Rectangle((x, y), width, height, fill=False, edgecolor=colour(1), linewidth=1.5))
        ax.set_title(literal(caption, 30), fontsize="x-small")
        ax.set_axis_off()
    return axes


def _corners(part: Any) -> list[tuple[int, int]]:
    x, y, width, height = part[:4]
    if part.tilted:
        return [(x, y), (x + width, y + width), (x + width - height, y + width + height), (x - height, y + height)]
    return [(x, y), (x + width, y), (x + width, y + height), (x, y + height)]
