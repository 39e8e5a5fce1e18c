"""Views of a picture for mining: rescaled and varied by chance, so that every visit meets new windows."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from widemargin.cascade.overlap import intersections
from widemargin.cascade.training.options import TrainingOptions
from widemargin.features.placement import Size
from widemargin.features.resize import resize

# Windows of nearly the same size teach nothing new, so the ladder is coarser than the detector's.
SCALE_FACTOR = 1.2
PLAIN_SHARE = 0.2
ENLARGED_SHARE = 0.3
# Between variants of harmless backgrounds, the false-alarm rate differs by up to five times.
SUSPECT_RATIO = 6
# Fewer false alarms than this, or in fewer views, may be chance.
SUSPECT_HITS, SUSPECT_VIEWS = 20, 2


class Picture(NamedTuple):
    grey: NDArray[np.uint8]
    #: (n, 4) objects. Windows well inside or around one count as background, which teaches the object's size.
    objects: NDArray[np.float64] = np.empty((0, 4))
    #: (n, 4) regions that yield no windows at all.
    ignored: NDArray[np.float64] = np.empty((0, 4))

    @property
    def is_bare(self) -> bool:
        return not len(self.objects) + len(self.ignored)


def cut_view(picture: Picture, window: Size, share: float, rng: np.random.Generator) -> Picture:
    """About `share` of the picture's pixels, partly by shrinking it and partly by cropping it."""
    sides = list(zip(picture.grey.shape[::-1], window, strict=True))
    share = min(1.0, max(share, 4 * math.prod(window) / picture.grey.size))
    zoom = share ** (rng.random() ** 2 / 2) / SCALE_FACTOR ** rng.random()
    zoom = max(zoom, *(least / side for side, least in sides))
    spans = []
    for side, least in sides:
        length = min(max(int(side * math.sqrt(share) / zoom), math.ceil(least / zoom)), side)
        spans.append((int(rng.integers(side - length + 1)), length, max(round(length * zoom), least)))
    (left, top), extent, target = zip(*spans, strict=True)
    grey = resize(picture.grey[top : top + extent[1], left : left + extent[0]], target)
    if picture.is_bare:
        return Picture(grey)
    shift, scale = np.array([left, top, 0, 0]), np.tile(np.divide(target, extent), 2)
    frame = np.array([[left, top, *extent]], np.float64)
    objects, ignored = ((boxes[intersections(boxes, frame)[:, 0] > 0] - shift) * scale for boxes in picture[1:])
    return Picture(grey, objects, ignored)


def _enlarged(grey: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.uint8]:
    """A part of the picture at the size of the whole, with noise: soft and grainy, as a photograph is at full size."""
    size = np.array(grey.shape[::-1])
    part = size / rng.uniform(1.5, 5)
    left, top = rng.random(2) * (size - part)
    image = Image.fromarray(np.ascontiguousarray(grey))
    soft = np.asarray(image.resize(image.size, Image.Resampling.BICUBIC, (left, top, left + part[0], top + part[1])))
    noise = rng.standard_normal(soft.shape, np.float32) * np.float32(rng.uniform(0, 5))
    return np.asarray((soft + noise).clip(0, 255), np.uint8)


def vary_view(view: Picture, window: Size, options: TrainingOptions, rng: np.random.Generator) -> tuple[Picture, int]:
    """New backgrounds from old, and which variant this is. Pictures with boxes keep their geometry."""
    grey, variant = view.grey, 0
    # A share stays as it is, because the detector will meet upright scenes.
    if options.vary_backgrounds and rng.random() >= PLAIN_SHARE:
        if view.is_bare:
            flipped, turns = not rng.integers(2), int(rng.integers(4))
            if turns % 2 and (len(grey) < window[0] or grey.shape[1] < window[1]):
                flipped, turns = True, 2
            grey, variant = np.rot90(grey[:, ::-1] if flipped else grey, turns), 4 * flipped + turns
            if rng.random() < 0.5 and min(grey.shape) > 4 * max(window):
                image = Image.fromarray(np.ascontiguousarray(grey))
                grey = np.asarray(image.rotate(rng.uniform(-45, 45), Image.Resampling.BILINEAR))
            if options.augment and rng.random() < ENLARGED_SHARE:
                grey = _enlarged(grey, rng)
        levels = 255 * np.linspace(0, 1, 256) ** np.exp(rng.uniform(-0.6, 0.6))
        levels = (128 + (levels - 128) * np.exp(rng.uniform(-0.4, 0.4))).clip(0, 255).round().astype(np.uint8)
        inverted = rng.random() < 0.25
        grey, variant = (levels[::-1] if inverted else levels).take(grey), variant + 8 * inverted
    return view._replace(grey=np.ascontiguousarray(grey)), variant


def variants_with_the_object(views: list[tuple[int, int, int]]) -> set[int]:
    """The variants that seem to turn backgrounds into the object, as a half turn makes a 6 of a 9.

    Each view gives its variant, its accepted windows and all its windows. No cascade can reject the object, so such a
    variant soon has far more false alarms than the plain pictures, which are variant 0, and than most other variants.
    """
    variants, n_accepted, n_windows = np.array(views).T
    hits, windows, n_views = (np.bincount(variants, counts) for counts in (n_accepted, n_windows, n_accepted > 0))
    rates = (hits + 1) / (windows + 1)
    usual = max(rates[0], np.sort(rates[windows > 0])[(np.count_nonzero(windows) - 1) // 2])
    suspect = (rates > SUSPECT_RATIO * usual) & (hits >= SUSPECT_HITS) & (n_views >= SUSPECT_VIEWS)
    return set(np.flatnonzero(suspect).tolist())
