"""Many examples from one picture of a rigid object: turned in space, relit, and laid over backgrounds.

The ranges and their meaning are those of opencv_createsamples.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from widemargin._runtime.threads import run_tasks, split_range
from widemargin.cascade.training.sample_kernels import SUPERSAMPLING, draw_in_perspective
from widemargin.features.resize import resize
from widemargin.io.images import load_grey

Grey = NDArray[np.uint8]
Floats = NDArray[np.float64]
Pose = tuple[float, float, float, float, int, bool]

CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2
# A border that repeats the edge keeps transparent pixels from bleeding into the object.
BORDER = 2
PIXELS_PER_TASK = 1 << 18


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


def random_pose(distortion: Distortion, rng: np.random.Generator) -> Pose:
    """A rotation vector, the camera's distance in widths, a change of brightness, and whether to invert."""
    (most_x, most_y, most_z), limit = distortion.max_angles, distortion.max_brightness
    about_x, about_y, about_z, distance = (2 * rng.random(4) - 1).tolist()
    turn = about_x * most_x, about_y * max(most_y - abs(about_x * most_x), 0), about_z * most_z
    return *turn, 3 + distance, int(rng.integers(-limit, limit)) if limit else 0, rng.random() < distortion.invert


def _maps(size: Floats, frame: Floats, poses: Floats, whole: bool) -> Floats:
    """For each pose, the (3, 3) perspective map from the frame to the bordered object."""
    angles = np.linalg.norm(poses[:, :3], axis=1)[:, None, None]
    axes, sides = poses[:, None, :3] / np.where(angles, angles, 1), np.eye(3)[:2]
    turned = sides * np.cos(angles) + np.cross(axes, sides) * np.sin(angles)
    turned += axes[:, 0, :2, None] * axes * (1 - np.cos(angles))
    # OpenCV goes by the width alone, which puts the camera inside a tall object.
    turned[..., 2] /= poses[:, 3:4] * max(size[0], size[1] / 2)
    corners = (CORNERS * size) @ turned
    corners = (
        corners[..., :2] / (1 + corners[..., 2:]) if whole else np.broadcast_to(CORNERS * size, (len(poses), 4, 2))
    )
    low, high = corners.min(axis=1), corners.max(axis=1)
    zoom = (frame / np.maximum(high - low, 1e-6)).min(axis=1, keepdims=True)
    # Where the object's x axis, y axis and top-left corner go, in homogeneous coordinates of the frame.
    images = np.concatenate([turned, (-size[None] / 2 - BORDER) @ turned + [0, 0, 1]], axis=1)
    images[..., :2] = images[..., :2] * zoom[:, None] + images[..., 2:] * (frame / 2 - zoom * (low + high) / 2)[:, None]
    # The adjugate serves as the inverse, and exists even for an object that is seen edge-on.
    return np.cross(images[:, [1, 2, 0]], images[:, [2, 0, 1]])


def draw_over(
    cutout: Cutout, samples: Grey, poses: Sequence[Pose] | Floats, whole: bool = False, n_threads: int = 1
) -> None:
    """Draw the object over each of the (n, height, width) `samples`, so that it fills it.

    It is framed by its undistorted outline, so that corners may be cut off, or with `whole` by its distorted one.
    """
    size, frame = np.array(cutout.grey.size, float), np.array(samples.shape[:0:-1], float) * SUPERSAMPLING
    layers = np.pad(np.asarray(cutout.grey), BORDER, "edge"), np.pad(np.asarray(cutout.mask), BORDER)

    def draw(span: tuple[int, int]) -> None:
        part = np.array(poses[slice(*span)], float)
        maps = np.ascontiguousarray(_maps(size, frame, part, whole))
        draw_in_perspective(*layers, maps, part[:, 4:].copy(), samples[slice(*span)])

    run_tasks(draw, split_range(len(samples), samples.size // PIXELS_PER_TASK), n_threads)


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
    n_threads: int,
) -> Grey:
    """(count, height, width) distorted copies, each over a random part of a random background."""
    samples, poses = np.empty((count, size[1], size[0]), np.uint8), np.empty((count, 6))
    choices = rng.integers(len(backgrounds), size=count)
    for choice in np.unique(choices):
        background = load_grey(backgrounds[choice])
        for index in np.flatnonzero(choices == choice):
            samples[index], poses[index] = random_patch(background, size, rng), random_pose(distortion, rng)
    draw_over(cutout.shrunk(size), samples, poses, n_threads=n_threads)
    return samples
