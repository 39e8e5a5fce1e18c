"""Mining negatives: the false alarms of the cascade so far, found by the detector's own scan.

The unit of work is a view of one picture. While false alarms are common, a view is only a part of
its picture, so that many pictures contribute and few windows are scanned. A view depends on nothing
but its seed, so threads or a cluster cannot change the result.
"""

from collections.abc import Callable
from threading import Lock
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.cluster import Shared, cluster_threads, map_tasks
from widemargin._runtime.threads import run_tasks, thread_count
from widemargin.cascade.overlap import intersections, overlaps
from widemargin.cascade.scan import Scanner
from widemargin.cascade.training.options import TrainingOptions
from widemargin.cascade.training.stage import Samples
from widemargin.cascade.training.views import SCALE_FACTOR, Picture, cut_view, variants_with_the_object, vary_view

# Neighbouring false alarms are alike too, so find this many for each one kept.
SURPLUS = 2
# No view gives more than this many times its even share of the negatives.
MAX_FAIR_SHARES = 8
HITS_PER_OBJECT = 10
MAX_VIEWS = 256
MIN_VIEWS = 64
PIXELS_PER_TASK = 1_000_000
# A view costs about as much as this many pixels, however small it is.
VIEW_OVERHEAD = 20_000
#: A window is background if its intersection over union with every object is below this.
MAX_OVERLAP = 0.3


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
    variant: int


def _scan_view(picture: Picture, task: _Task, seed: int) -> _Found:
    rng = np.random.default_rng(seed)
    view, variant = vary_view(cut_view(picture, task.window, task.share, rng), task.window, task.options, rng)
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
    return _Found(samples, n_accepted, hits.n_windows, view.grey.size, variant)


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
            spoilt = variants_with_the_object([(item.variant, item.n_accepted, item.n_windows) for item in found])
            usable = [item for item in found if item.variant not in spoilt]
            n_kept = sum(len(item.samples.scores) for item in usable)
            n_accepted, n_pixels = sum(item.n_accepted for item in usable), sum(item.n_pixels for item in usable)
            density = max(n_accepted, 1) / n_pixels
            passes += share * n_views / len(order)
            n_windows = sum(item.n_windows for item in usable)
            # As in OpenCV, one more than was found: a few windows without a false alarm prove no low rate.
            if on_target := (n_accepted + 1) / n_windows <= target:
                break
        samples = Samples.join([item.samples for item in usable]).take(rng.permutation(n_kept)[:count])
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
