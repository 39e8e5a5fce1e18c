"""Mining negatives: the false alarms of the cascade so far, found by the detector's own scan.

The unit of work is a view: one picture, rescaled by chance so that every visit meets new windows.
While false alarms are common, a view is only a part of its picture, so that many pictures
contribute and few windows are scanned. A view depends on nothing but its seed, so threads or a
cluster cannot change the result.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from threading import Lock
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from widemargin._runtime.cluster import Shared, cluster_threads, map_tasks
from widemargin._runtime.threads import run_tasks, thread_count
from widemargin.cascade.overlap import intersections, overlaps
from widemargin.cascade.scan import Scanner
from widemargin.cascade.training.options import TrainingOptions
from widemargin.cascade.training.stage import Samples
from widemargin.features.resize import resize

# Windows of nearly the same size teach nothing new, so the ladder is coarser than the detector's.
SCALE_FACTOR = 1.2
# Neighbouring false alarms are alike too, so find this many for each one kept.
SURPLUS = 2
# No view gives more than this many times its even share of the negatives.
MAX_FAIR_SHARES = 8
PLAIN_SHARE = 0.2
ENLARGED_SHARE = 0.3
HITS_PER_OBJECT = 10
MAX_VIEWS = 256
MIN_VIEWS = 64
PIXELS_PER_TASK = 1_000_000
# A view costs about as much as this many pixels, however small it is.
VIEW_OVERHEAD = 20_000
#: A window is background if its intersection over union with every object is below this.
MAX_OVERLAP = 0.3


class Picture(NamedTuple):
    grey: NDArray[np.uint8]
    #: (n, 4) objects. Windows well inside or around one count as background, which teaches the object's size.
    objects: NDArray[np.float64] = np.empty((0, 4))
    #: (n, 4) regions that yield no windows at all.
    ignored: NDArray[np.float64] = np.empty((0, 4))

    @property
    def is_bare(self) -> bool:
        return not len(self.objects) + len(self.ignored)


class Mined(NamedTuple):
    samples: Samples
    #: The share of background windows that pass the cascade.
    acceptance: float
    n_windows: int
    #: False alarms for each pixel viewed, from which the next stage's search is sized.
    density: float
    #: Whether the search ended because the cascade already meets the target.
    on_target: bool


class _Task(NamedTuple):
    scanner: Scanner
    window: tuple[int, int]
    options: TrainingOptions
    share: float
    limit: int
    views: list[tuple[int, int]]  # picture, seed


class _Found(NamedTuple):
    samples: Samples
    n_accepted: int
    n_windows: int
    n_pixels: int


def _cut_view(picture: Picture, task: _Task, rng: np.random.Generator) -> Picture:
    """About `task.share` of the picture's pixels, partly by shrinking it and partly by cropping it."""
    sides = list(zip(picture.grey.shape[::-1], task.window, strict=True))
    share = min(1.0, max(task.share, 4 * math.prod(task.window) / picture.grey.size))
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


def _vary_view(view: Picture, task: _Task, rng: np.random.Generator) -> Picture:
    """New backgrounds from old. Pictures with boxes keep their geometry."""
    grey = view.grey
    # A share stays as it is, because the detector will meet upright scenes.
    if task.options.vary_backgrounds and rng.random() >= PLAIN_SHARE:
        if view.is_bare:
            turned = np.rot90(grey[:, :: rng.choice([-1, 1])], int(rng.integers(4)))
            grey = turned if min(np.subtract(turned.shape[::-1], task.window)) >= 0 else grey[::-1]
            if rng.random() < 0.5 and min(grey.shape) > 4 * max(task.window):
                image = Image.fromarray(np.ascontiguousarray(grey))
                grey = np.asarray(image.rotate(rng.uniform(-45, 45), Image.Resampling.BILINEAR))
            if task.options.augment and rng.random() < ENLARGED_SHARE:
                grey = _enlarged(grey, rng)
        levels = 255 * np.linspace(0, 1, 256) ** np.exp(rng.uniform(-0.6, 0.6))
        levels = (128 + (levels - 128) * np.exp(rng.uniform(-0.4, 0.4))).clip(0, 255).round().astype(np.uint8)
        grey = (levels[::-1] if rng.random() < 0.25 else levels).take(grey)
    return view._replace(grey=np.ascontiguousarray(grey))


def _scan_view(picture: Picture, task: _Task, seed: int) -> _Found:
    rng = np.random.default_rng(seed)
    view = _vary_view(_cut_view(picture, task, rng), task, rng)
    # Some hits on a labelled picture will be its objects, so a larger sample is taken.
    limit = task.limit * (1 if view.is_bare else 4) + HITS_PER_OBJECT * len(view.objects)
    hits = task.scanner.scan(view.grey, SCALE_FACTOR, exhaustive=True, limit=limit, seed=seed)
    n_accepted = hits.n_accepted
    if not view.is_bare and n_accepted:
        boxes = hits.boxes.astype(np.float64)
        covered = intersections(boxes, view.ignored).max(axis=1, initial=0) / boxes[:, 2:].prod(axis=1)
        clear = np.flatnonzero(np.maximum(overlaps(boxes, view.objects).max(axis=1, initial=0), covered) < MAX_OVERLAP)
        n_accepted = n_accepted * len(clear) // len(boxes)
        hits = hits.take(np.sort(rng.permutation(clear)[: task.limit]))
    samples = Samples(task.scanner.patches(view.grey, hits), np.asarray(hits.scores, np.float64))
    return _Found(samples, n_accepted, hits.n_windows, view.grey.size)


def _run_task(pictures: list[Picture], task: _Task) -> list[_Found]:
    return [_scan_view(pictures[index], task, seed) for index, seed in task.views]


class Miner:
    """Every picture must be at least as large as the window."""

    def __init__(self, pictures: list[Picture], window: tuple[int, int], options: TrainingOptions) -> None:
        self._pictures, self._window, self._options = Shared(pictures), window, options
        self._pixels = np.array([picture.grey.size for picture in pictures])

    def mine(
        self,
        scanner: Scanner,
        count: int,
        density: float,
        rng: np.random.Generator,
        on_progress: Callable[[int], None],
        target: float = 0,
    ) -> Mined:
        """Up to `count` false alarms, given a guess at their `density`. Fewer means the pictures are spent."""
        found: list[_Found] = []
        n_kept = n_accepted = n_pixels = 0
        order = rng.permutation(len(self._pixels))
        passes = 0.0
        lock = Lock()

        def keep(result: _Found) -> _Found:
            nonlocal n_kept
            with lock:
                n_kept += len(result.samples.scores)
                on_progress(min(n_kept, count))
            return result

        while n_kept < count and passes < self._options.mining_passes:
            wanted_pixels = SURPLUS * (count - n_kept) / density
            n_views = int(np.clip(wanted_pixels / VIEW_OVERHEAD, MIN_VIEWS, MAX_VIEWS))
            n_views = min(n_views, max(MIN_VIEWS // 4, self._options.mining_passes * len(order)))
            chosen = order[np.arange(len(found), len(found) + n_views) % len(order)]
            share = min(1.0, wanted_pixels / self._pixels[chosen].sum())
            limit = max(8, MAX_FAIR_SHARES * count // n_views)
            task = _Task(scanner, self._window, self._options, share, limit, [])
            found += self._run(self._tasks(task, chosen, rng), share * self._pixels[chosen].mean(), keep)
            n_accepted, n_pixels = sum(item.n_accepted for item in found), sum(item.n_pixels for item in found)
            density = max(n_accepted, 1) / n_pixels
            passes += share * n_views / len(order)
            n_windows = sum(item.n_windows for item in found)
            # As in OpenCV, one more than was found: a few windows without a false alarm prove no low rate.
            if on_target := (n_accepted + 1) / n_windows <= target:
                break
        samples = Samples.join([item.samples for item in found]).take(rng.permutation(n_kept)[:count])
        return Mined(samples, n_accepted / max(n_windows, 1), n_windows, density, on_target)

    def _run(self, tasks: list[_Task], view_pixels: float, keep: Callable[[_Found], _Found]) -> list[_Found]:
        """Each view's result, passed through `keep` as soon as it is ready."""
        if cluster_threads():
            return [keep(result) for results in map_tasks(_run_task, self._pictures, tasks) for result in results]
        # Our own pool wakes sooner than joblib's. Small views are mostly Python, which threads only slow down.
        n_threads = thread_count(self._options.n_jobs) if view_pixels > VIEW_OVERHEAD else 1
        views = [(self._pictures.data[index], task, seed) for task in tasks for index, seed in task.views]
        return run_tasks(lambda view: keep(_scan_view(*view)), views, n_threads)

    def _tasks(self, task: _Task, chosen: NDArray[np.intp], rng: np.random.Generator) -> list[_Task]:
        views = list(zip(chosen.tolist(), rng.integers(2**31, size=len(chosen)).tolist(), strict=True))
        work = (self._pixels[chosen] * task.share + VIEW_OVERHEAD).sum()
        n_tasks = int(np.clip(work / PIXELS_PER_TASK, 4, len(views)))
        return [task._replace(views=views[start::n_tasks]) for start in range(n_tasks)]
