"""Haar-like features: weighted sums of two or three rectangles, upright or tilted by 45 degrees.

The family is that of Viola and Jones (2001), extended by Lienhart and Maydt (2002).
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from widemargin.features import checks
from widemargin.features.placement import Shape, Size, checked_window, count_placements, placements

MODES = ("basic", "core", "all")
# OpenCV ignores a window unless its standard deviation exceeds this.
OPENCV_MIN_CONTRAST = 10.0


class Rectangle(NamedTuple):
    """A weighted rectangle in a window, in pixels.

    A tilted one has its top corner at (x, y), and runs ``width`` steps down to the right and ``height`` steps down
    to the left.
    """

    x: int
    y: int
    width: int
    height: int
    weight: float
    tilted: bool = False


class _Prototype(NamedTuple):
    name: str
    mode: str
    shape: Shape
    # The whole shape has weight -1. These parts, as (column, row, columns, rows), have `weight`.
    parts: tuple[tuple[int, int, int, int], ...]
    weight: int


_PROTOTYPES = (
    _Prototype("edge-x", "basic", Shape(2, 1), ((1, 0, 1, 1),), 2),
    _Prototype("edge-y", "basic", Shape(1, 2), ((0, 1, 1, 1),), 2),
    _Prototype("line-x", "basic", Shape(3, 1), ((1, 0, 1, 1),), 2),
    _Prototype("line-y", "basic", Shape(1, 3), ((0, 1, 1, 1),), 2),
    _Prototype("wide-line-x", "core", Shape(4, 1), ((1, 0, 2, 1),), 2),
    _Prototype("wide-line-y", "core", Shape(1, 4), ((0, 1, 1, 2),), 2),
    _Prototype("diagonal", "basic", Shape(2, 2), ((0, 0, 1, 1), (1, 1, 1, 1)), 2),
    _Prototype("centre", "core", Shape(3, 3), ((1, 1, 1, 1),), 9),
    _Prototype("tilted-edge-x", "all", Shape(2, 1, True), ((0, 0, 1, 1),), 2),
    _Prototype("tilted-edge-y", "all", Shape(1, 2, True), ((0, 0, 1, 1),), 2),
    _Prototype("tilted-line-x", "all", Shape(3, 1, True), ((1, 0, 1, 1),), 3),
    _Prototype("tilted-line-y", "all", Shape(1, 3, True), ((0, 1, 1, 1),), 3),
    _Prototype("tilted-wide-line-x", "all", Shape(4, 1, True), ((1, 0, 2, 1),), 2),
    _Prototype("tilted-wide-line-y", "all", Shape(1, 4, True), ((0, 1, 1, 2),), 2),
)


@dataclass(frozen=True, eq=False)
class HaarPool:
    """Haar features of one (width, height) window.

    ``rects`` is int32 (n, 3, 4) of x, y, width, height; ``weights`` is float32 (n, 3), zero for an unused
    rectangle; ``tilted`` is bool (n,).
    """

    window: Size
    rects: np.ndarray
    weights: np.ndarray
    tilted: np.ndarray

    def __len__(self) -> int:
        return len(self.rects)

    def take(self, indices: Any) -> HaarPool:
        """The features at an array of indices or a slice."""
        return HaarPool(self.window, self.rects[indices], self.weights[indices], self.tilted[indices])

    def checked(self) -> HaarPool:
        """A read-only copy in the right types. Raises ValueError unless every rectangle is within the window."""
        rects = checks.integers(self.rects, (len(self), 3, 4), "rectangles")
        weights = checks.reals(self.weights, (len(self), 3), "rectangle weights")
        pool = HaarPool(checked_window(self.window), rects, weights, checks.flags(self.tilted, (len(self),), "tilts"))
        checks.require_inside(pool.window, rects, *pool.corners())
        return pool

    def rectangles(self, index: int) -> list[Rectangle]:
        """The rectangles of one feature."""
        pairs = zip(self.rects[index].tolist(), self.weights[index].tolist(), strict=True)
        return [Rectangle(x, y, w, h, weight, bool(self.tilted[index])) for (x, y, w, h), weight in pairs if weight]

    def corners(self) -> tuple[np.ndarray, np.ndarray]:
        """The x and the y, each int32 (n, 3, 4), of the integral's entries that a rectangle sums as + - - +."""
        x, y, width, height = np.moveaxis(self.rects, 2, 0)
        drop, shift = width * self.tilted[:, None], height * self.tilted[:, None]
        xs = np.stack([x, x + width, x - shift, x + width - shift], axis=2)
        return xs, np.stack([y, y + drop, y + height, y + height + drop], axis=2)

    def corner_rows(self) -> np.ndarray:
        """The rows of a ``PatchTable`` that hold ``corners()``."""
        width, height = self.window
        x, y = self.corners()
        return (y + self.tilted[:, None, None] * np.int32(height + 1)) * np.int32(width + 1) + x


def _prototypes(mode: str) -> list[_Prototype]:
    if not isinstance(mode, str) or mode.lower() not in MODES:
        raise ValueError(f"mode must be one of {', '.join(MODES)}, not {mode!r}.")
    return [prototype for prototype in _PROTOTYPES if MODES.index(prototype.mode) <= MODES.index(mode.lower())]


def haar_pool_size(window: Size, mode: str = "basic") -> int:
    """How many features ``haar_pool`` has without ``max_features``."""
    return count_placements(window, [prototype.shape for prototype in _prototypes(mode)])


def haar_pool(
    window: Size, mode: str = "basic", *, balanced: bool = False, max_features: int | None = None, seed: int | None = 0
) -> HaarPool:
    """Every feature of a (width, height) window in OpenCV's order, or a uniform sample of ``max_features``.

    ``basic`` has edges, lines and diagonals; ``core`` adds wide lines and centre-surround; ``all`` adds the tilted
    set. OpenCV and scikit-image count a line's middle band once against both flanks, so that it responds to
    brightness. ``balanced`` counts it twice, and then every feature is zero on a flat patch.
    """
    from widemargin.features.pool_kernels import TEMPLATE_LANES, place_templates  # A model is read without Numba.

    prototypes = _prototypes(mode)
    places = placements(window, [each.shape for each in prototypes], max_features, seed)
    templates = np.zeros((len(prototypes), 4, TEMPLATE_LANES // 4, 4), np.int32)
    shape_weights = np.zeros((len(prototypes), 4), np.float32)
    for index, (name, _, shape, parts, weight) in enumerate(prototypes):
        shape_weights[index, : len(parts) + 1] = [
            -1,
            *[3 if balanced and name.startswith("line") else weight] * len(parts),
        ]
        for rect, (column, row, columns, rows) in enumerate([(0, 0, shape.columns, shape.rows), *parts]):
            by_width, by_height = (column, shape.tilted * column, columns, 0), (-shape.tilted * row, row, 0, rows)
            templates[index, :, rect] = (1, 0, 0, 0), (0, 1, 0, 0), by_width, by_height
    shape_tilts = np.array([prototype.shape.tilted for prototype in prototypes])

    count = len(places)
    rects, weights = np.empty((count + 1, 3, 4), np.int32), np.empty((count + 1, 3), np.float32)
    tilted = np.empty(count, bool)
    place_templates(places, templates, shape_weights, shape_tilts, rects, weights, tilted)
    return HaarPool((int(window[0]), int(window[1])), rects[:count], weights[:count], tilted)
