"""Opening a labelled picture, and checking its boxes against it."""

import logging
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from widemargin.io.annotations import LabelledImage
from widemargin.io.images import load_grey

logger = logging.getLogger(__name__)


def clip_boxes(boxes: NDArray[np.float64], shape: Sequence[int], origin: str) -> NDArray[np.float64]:
    """The parts of the boxes that lie inside a picture of this (height, width)."""
    low, high = np.maximum(boxes[:, :2], 0), np.minimum(boxes[:, :2] + boxes[:, 2:], shape[1::-1])
    if (outside := (high <= low).any(axis=1)).any():
        box = " ".join(f"{side:g}" for side in boxes[outside.argmax()])
        raise ValueError(f"{origin}: the box {box} lies outside its picture, which is {shape[1]}x{shape[0]}")
    return np.hstack([low, high - low])


def load_labelled(item: LabelledImage) -> NDArray[np.uint8]:
    try:
        return load_grey(item.image)
    except (ValueError, OSError) as error:
        raise ValueError(f"{item.origin}: {error}") from error


def report_clipping(n_clipped: int, n_dropped: int) -> None:
    if n_clipped:
        dropped = f"; {n_dropped} of them lost too much to serve as examples" if n_dropped else ""
        logger.warning("%d boxes reach past the edge of their picture and were clipped%s.", n_clipped, dropped)
