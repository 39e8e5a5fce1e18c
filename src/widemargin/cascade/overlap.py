"""How much boxes overlap. Boxes are rows of x, y, width, height; results are (len(a), len(b))."""

import numpy as np
from numpy.typing import NDArray

Boxes = NDArray[np.float64]


def intersections(a: Boxes, b: Boxes) -> NDArray[np.float64]:
    """The area that each pair has in common."""
    low = np.maximum(a[:, None, :2], b[:, :2])
    high = np.minimum(a[:, None, :2] + a[:, None, 2:], b[:, :2] + b[:, 2:])
    sides = np.maximum(high - low, 0)
    return sides[..., 0] * sides[..., 1]


def overlaps(a: Boxes, b: Boxes) -> NDArray[np.float64]:
    """Each pair's intersection over union."""
    common = intersections(a, b)
    return common / ((a[:, 2] * a[:, 3])[:, None] + b[:, 2] * b[:, 3] - common)
