"""Many examples from one picture of a rigid object: turned in space, relit, and laid over backgrounds.

The ranges and their meaning are those of opencv_createsamples.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from widemargin.features.resize import resize
from widemargin.io.images import load_grey

Grey = NDArray[np.uint8]

# The object is warped at this many times its final size, and then averaged down.
SUPERSAMPLING = 2
CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2


class Distortion(NamedTuple):
    #: The largest rotations about the x, y and z axes, in radians.
    max_angles: tuple[float, float, float] = (1.1, 1.1, 0.5)
    #: The largest change in brightness, in grey levels.
    max_brightness: int = 40
    #: The chance that the object is inverted.
    invert: float = 0.0


class Cutout(NamedTuple):
    """An object and its opacity."""

    grey: Image.Image
    mask: Image.Image

    @staticmethod
    def keyed(grey: Grey, colour: int, tolerance: int) -> Cutout:
        """Pixels within `tolerance` of `colour` are transparent."""
        opaque = np.abs(grey.astype(int) - colour) > tolerance
        # Transparent pixels take a neighbour's value, or interpolation would draw a fringe of the key colour.
        low, high = (
            np.asarray(Image.fromarray(grey).filter(kind(3))) for kind in (ImageFilter.MinFilter, ImageFilter.MaxFilter)
        )
        furthest = np.where(colour - low.astype(int) >= high.astype(int) - colour, low, high)
        return Cutout(Image.fromarray(np.where(opaque, grey, furthest)), Image.fromarray(opaque * np.uint8(255)))

    def shrunk(self, size: tuple[int, int]) -> Cutout:
        """No larger than is needed to draw it at `size`."""
        zoom = SUPERSAMPLING * min(size[0] / self.grey.width, size[1] / self.grey.height)
        target = max(1, round(self.grey.width * zoom)), max(1, round(self.grey.height * zoom))
        return self if zoom >= 1 else Cutout(*(part.resize(target, Image.Resampling.LANCZOS) for part in self))


def _projected_corners(
    size: NDArray[np.float64], limits: Sequence[float], rng: np.random.Generator
) -> NDArray[np.float64]:
    about_x = rng.uniform(-1, 1) * limits[0]
    vector = np.array([about_x, max(limits[1] - abs(about_x), 0) * rng.uniform(-1, 1), rng.uniform(-1, 1) * limits[2]])
    angle = np.linalg.norm(vector)
    axis, points = vector / (angle or 1), np.column_stack([CORNERS * size, np.zeros(4)])
    points = (
        points * np.cos(angle)
        + np.cross(axis, points) * np.sin(angle)
        + np.outer(points @ axis, axis) * (1 - np.cos(angle))
    )
    # OpenCV goes by the width alone, which puts the camera inside a tall object.
    distance = rng.uniform(2, 4) * max(size[0], size[1] / 2)
    return points[:, :2] * distance / (distance + points[:, 2:])


def _homography(source: NDArray[np.float64], target: NDArray[np.float64]) -> list[float]:
    """Pillow's eight coefficients of the perspective map from four points to four others."""
    rows = []
    for (x, y), (u, v) in zip(source, target, strict=True):
        rows += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    return list(np.linalg.lstsq(np.array(rows), target.ravel())[0])


def draw_over(
    cutout: Cutout, background: Grey, distortion: Distortion, rng: np.random.Generator, whole: bool = False
) -> Grey:
    """The distorted object over `background`, which it fills.

    It is framed by its undistorted outline, so that corners may be cut off, or with `whole` by its distorted one.
    """
    size, frame = np.array(cutout.grey.size, float), np.array(background.shape[::-1]) * SUPERSAMPLING
    corners = _projected_corners(size, distortion.max_angles, rng)
    low, high = (corners.min(axis=0), corners.max(axis=0)) if whole else (-size / 2, size / 2)
    placed = (corners - (low + high) / 2) * (frame / np.maximum(high - low, 1e-6)).min() + frame / 2
    # A border that repeats the edge keeps the fill colour from bleeding into the object.
    coefficients = _homography(placed, (CORNERS + 0.5) * size + 2)
    grey, mask = (
        np.asarray(
            Image.fromarray(padded).transform(
                tuple(frame), Image.Transform.PERSPECTIVE, coefficients, Image.Resampling.BILINEAR
            ),
            np.float32,
        )
        for padded in (np.pad(np.asarray(cutout.grey), 2, "edge"), np.pad(np.asarray(cutout.mask), 2))
    )
    limit = distortion.max_brightness
    grey = np.clip(grey + (rng.integers(-limit, limit) if limit else 0), 0, 255)
    if rng.random() < distortion.invert:
        grey = 255 - grey
    blocks = (background.shape[0], SUPERSAMPLING, background.shape[1], SUPERSAMPLING)
    painted, opacity = (part.reshape(blocks).mean(axis=(1, 3)) / 255 for part in (grey * mask, mask))
    return np.asarray(np.rint(painted + background * (1 - opacity)), np.uint8)


def random_patch(grey: Grey, size: tuple[int, int], rng: np.random.Generator) -> Grey:
    """A part of the picture, of any scale that fits, at `size`."""
    most = min(grey.shape[1] / size[0], grey.shape[0] / size[1])
    scale = most ** rng.random() if most > 1 else most
    width, height = max(1, int(size[0] * scale)), max(1, int(size[1] * scale))
    left, top = rng.integers(grey.shape[1] - width + 1), rng.integers(grey.shape[0] - height + 1)
    return resize(np.ascontiguousarray(grey[top : top + height, left : left + width]), size)


def distorted_samples(
    cutout: Cutout,
    backgrounds: Sequence[Any],
    size: tuple[int, int],
    count: int,
    distortion: Distortion,
    rng: np.random.Generator,
) -> Grey:
    """(count, height, width) distorted copies, each over a random part of a random background."""
    cutout = cutout.shrunk(size)
    samples = np.empty((count, size[1], size[0]), np.uint8)
    choices = rng.integers(len(backgrounds), size=count)
    for choice in np.unique(choices):
        background = load_grey(backgrounds[choice])
        for index in np.flatnonzero(choices == choice):
            samples[index] = draw_over(cutout, random_patch(background, size, rng), distortion, rng)
    return samples
