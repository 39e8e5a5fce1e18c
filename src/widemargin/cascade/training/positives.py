"""Examples of the object, and the endless variations of them that each stage draws afresh."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from widemargin.cascade.scan import Scanner
from widemargin.cascade.training.options import TrainingOptions
from widemargin.cascade.training.stage import Samples
from widemargin.cascade.training.warp import warp_windows

Patches = NDArray[np.uint8]

#: Canvas pixels to a window pixel. Cutting from a finer grid adds no blur of its own.
OVERSAMPLING = 2
#: What a canvas shows beyond each side of the window, as a share of the window's longer side.
MARGIN = 0.15
BATCH = 2048
# Gives up on filling a stage once fewer than one variation in this many passes the cascade.
MAX_TRIES = 8


class Jitter(NamedTuple):
    """The largest change either way."""

    shift: float  # window pixels
    zoom: float  # logarithm of the size
    stretch: float  # logarithm of width over height
    turn: float  # degrees


# The scan steps by up to 2 pixels and by a tenth in size, so it meets objects about this far off centre.
SCAN_JITTER = Jitter(shift=0.75, zoom=0.05, stretch=0.02, turn=2.0)
STRONG_JITTER = Jitter(shift=0.75, zoom=0.06, stretch=0.06, turn=10.0)
# A classical cascade reports an object only if several windows pass, so it must accept those further off.
NEIGHBOUR_SHIFT, NEIGHBOUR_ZOOM = 1.0, 0.09
NO_JITTER = Jitter(0, 0, 0, 0)


def canvas_size(window: tuple[int, int]) -> tuple[int, int]:
    margin = 2 * round(MARGIN * max(window))
    return OVERSAMPLING * (window[0] + margin), OVERSAMPLING * (window[1] + margin)


def cut_canvas(grey: Patches, box: Sequence[float], window: tuple[int, int]) -> Patches:
    """The box, reshaped to the window at equal area, with its surroundings. Past its edge the picture is mirrored."""
    x, y, width, height = box
    size = canvas_size(window)
    step = np.sqrt(width * height / (window[0] * window[1])) / OVERSAMPLING
    centre, half = np.array([x + width / 2, y + height / 2]), np.array(size) * step / 2
    low, high = np.floor(centre - half).astype(int) - 1, np.ceil(centre + half).astype(int) + 1
    columns, rows = (_reflected(low[axis], high[axis], grey.shape[1 - axis]) for axis in (0, 1))
    region = Image.fromarray(grey[np.ix_(rows, columns)])
    left, top, right, bottom = np.concatenate([centre - half - low, centre + half - low]).tolist()
    return np.asarray(region.resize(size, Image.Resampling.LANCZOS, (left, top, right, bottom)))


def _reflected(start: int, stop: int, length: int) -> NDArray[np.intp]:
    positions = np.arange(start, stop) % (2 * length)
    return np.minimum(positions, 2 * length - 1 - positions)


def _matrices(count: int, jitter: Jitter, mirror: bool, rng: np.random.Generator) -> NDArray[np.float64]:
    dx, dy, zoom, stretch = rng.uniform(-1, 1, (4, count)) * np.array([jitter.shift, *jitter[:3]])[:, None]
    turn = np.radians(rng.triangular(-1, 0, 1, count) * jitter.turn)
    across = np.exp(zoom + stretch / 2) * (rng.choice([-1, 1], count) if mirror else 1)
    down = np.exp(zoom - stretch / 2)
    rows = [[across * np.cos(turn), -down * np.sin(turn), dx], [across * np.sin(turn), down * np.cos(turn), dy]]
    return np.ascontiguousarray(np.moveaxis(np.array(rows), -1, 0)) * OVERSAMPLING


def vary_light(patches: Patches, rng: np.random.Generator) -> Patches:
    """Other exposures and cameras: gamma, light from one side, softness, contrast and noise."""
    count, height, width = patches.shape

    def each(low: float, high: float, share: float = 1.0) -> NDArray[np.float32]:
        return np.asarray(rng.uniform(low, high, count) * (rng.random(count) < share), np.float32)[:, None, None]

    light = (patches / np.float32(255)) ** np.exp(each(-0.5, 0.5))
    across, down = np.linspace(-1, 1, width, dtype=np.float32), np.linspace(-1, 1, height, dtype=np.float32)
    light *= 1 + each(-0.4, 0.4, 0.4) * across + each(-0.2, 0.2, 0.4) * down[:, None]
    edged = np.pad(light, ((0, 0), (1, 1), (1, 1)), mode="edge")
    neighbours = (edged[:, :-2, 1:-1] + edged[:, 2:, 1:-1] + edged[:, 1:-1, :-2] + edged[:, 1:-1, 2:]) / 4
    light += each(-0.7, 0.7, 0.6) * (neighbours - light)
    spread = light.std(axis=(1, 2), keepdims=True)
    light += each(0, 0.25, 0.4) * spread * rng.standard_normal(light.shape, np.float32)
    mean = light.mean(axis=(1, 2), keepdims=True)
    light = mean + (light - mean) * np.exp(each(-0.9, 0.2, 0.5))
    return np.asarray((light * 255 + 0.5).clip(0, 255), np.uint8)


class Positives:
    """`examples` holds canvases from `cut_canvas`, or patches of the window's size, which cannot be jittered."""

    def __init__(self, examples: Patches, window: tuple[int, int], options: TrainingOptions) -> None:
        self.examples, self._window, self._options = examples, window, options
        self._jitter = NO_JITTER if not options.jitter else STRONG_JITTER if options.augment else SCAN_JITTER
        if options.jitter and not (options.soft or options.verifier):
            self._jitter = self._jitter._replace(shift=NEIGHBOUR_SHIFT, zoom=NEIGHBOUR_ZOOM)

    def __len__(self) -> int:
        return len(self.examples)

    def variations(self, sources: NDArray[np.int64], rng: np.random.Generator) -> Patches:
        """One variation of each of these examples."""
        if self.examples.shape[1:] == self._window[::-1]:
            patches = self.examples[sources]
            if self._options.mirror:
                patches = np.where(rng.random((len(sources), 1, 1)) < 0.5, patches[:, :, ::-1], patches)
        else:
            patches = np.empty((len(sources), *self._window[::-1]), np.uint8)
            matrices = _matrices(len(sources), self._jitter, self._options.mirror, rng)
            warp_windows(self.examples, sources, matrices, patches)
        return vary_light(patches, rng) if self._options.augment else patches

    def draw(self, scanner: Scanner, count: int, rng: np.random.Generator) -> tuple[Samples, float]:
        """Up to `count` variations that pass the cascade, and the share of those tried that did."""
        options = self._options
        limit = MAX_TRIES * count if options.jitter or options.augment else len(self) * (1 + options.mirror)
        order = np.resize(rng.permutation(len(self)), limit if len(self) else 0)
        parts = [Samples(np.empty((0, *self._window[::-1]), np.uint8), np.empty(0))]
        n_tried = n_passed = 0
        while n_passed < count and n_tried < len(order):
            sources = order[n_tried : n_tried + min(BATCH, count)]
            patches = self.variations(sources, rng)
            passed, scores = scanner.classify(patches)
            parts.append(Samples(patches, np.asarray(scores, np.float64)).take(passed))
            n_tried, n_passed = n_tried + len(sources), n_passed + int(passed.sum())
        return Samples.join(parts).take(slice(count)), n_passed / max(n_tried, 1)
