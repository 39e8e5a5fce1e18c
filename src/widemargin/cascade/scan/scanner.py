"""A cascade made ready to scan pictures."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from widemargin._runtime.threads import run_tasks, thread_count
from widemargin.cascade.model import Cascade
from widemargin.cascade.scan.exact import build_program, run_stages
from widemargin.cascade.scan.ladder import Ladder, build_ladder, checked_factor, checked_size
from widemargin.cascade.scan.screen_program import build_screens
from widemargin.cascade.scan.sweep import Plan, Workspace, new_workspace, sweep
from widemargin.cascade.scan.tiles import SQUARES, UPRIGHT, layout_for
from widemargin.features.haar import HaarPool
from widemargin.features.kernels import LANES
from widemargin.features.lbp import LBPPool
from widemargin.features.patch_table import patch_table
from widemargin.features.placement import Size
from widemargin.features.resize import compiled_view, resize, resized_crops

MAX_HITS = 5_000_000
# Fewer windows than this take less time than waking a thread.
_WINDOWS_PER_THREAD = 10_000
_PATCH_PIXELS_PER_TABLE = 1 << 18


class Hits(NamedTuple):
    """Accepted windows, by level, then y, then x.

    ``boxes`` is int32 (n, 4) in the picture's pixels, unclipped, and ``scores`` is float64 (n,): the sum of the last
    stage, or a soft cascade's running sum. ``places`` is (n, 3): the level in ``ladder``, and x and y within it.
    ``n_windows`` counts all that the ladder holds, and ``n_accepted`` the hits before any sampling. ``octaves`` are
    the pictures that the levels were resized from.
    """

    boxes: np.ndarray
    scores: np.ndarray
    places: np.ndarray
    n_windows: int
    n_accepted: int
    ladder: Ladder
    octaves: list[np.ndarray]

    def take(self, indices: Any) -> Hits:
        """Some of the hits."""
        return self._replace(boxes=self.boxes[indices], scores=self.scores[indices], places=self.places[indices])


class _Job(NamedTuple):
    """The bands that share a source picture and a step."""

    octave: int
    step: int
    bands: np.ndarray


class Scanner:
    """Runs a cascade over pictures or patches. Any number of threads may share one."""

    def __init__(self, cascade: Cascade) -> None:
        self.cascade = cascade
        self._program = build_program(cascade)
        layout = layout_for(cascade.window, not cascade.is_lbp, cascade.has_tilted)
        if isinstance(cascade.features, LBPPool):
            layout = layout._replace(has_shorts=bool((255 * cascade.features.cells[:, 2:].prod(axis=1) < 2**16).all()))
        self._layout, self._screens = build_screens(cascade, layout)
        self._pool = pool = cascade.features.take(cascade.node_features)
        corners = (*pool.corners(), pool.tilted[:, None, None] if isinstance(pool, HaarPool) else UPRIGHT)
        right, bottom = layout.width - 1, layout.height - 1
        inner = np.array([1, right, 1, right]), np.array([1, 1, bottom, bottom]), np.array([[UPRIGHT], [SQUARES]])
        self._plans = {
            step: Plan(
                step, layout.offsets(*corners, step).ravel(), layout.offsets(*inner, step).ravel(), cascade.min_contrast
            )
            for step in (1, 2)
        }
        self._idle_workspaces: list[Workspace] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.cascade,)

    def scan(
        self,
        grey: np.ndarray,
        scale_factor: float = 1.1,
        min_size: Any = None,
        max_size: Any = None,
        n_jobs: int | None = 1,
        exhaustive: bool = False,
        limit: int | None = None,
        seed: int = 0,
    ) -> Hits:
        """The windows of a uint8 (height, width) picture that pass every stage.

        A classical cascade visits the windows that OpenCV visits, unless ``exhaustive``. With a ``limit``, a uniform
        sample of at most that many hits is kept, chosen by ``seed`` alone.
        """
        cascade, grey = self.cascade, compiled_view(grey)
        like_opencv = not (exhaustive or cascade.soft)
        limits = checked_size(min_size, "min_size"), checked_size(max_size, "max_size")
        settings = grey.shape[::-1], cascade.window, checked_factor(scale_factor), *limits, like_opencv, cascade.step
        ladder, jobs, n_windows = _schedule(settings, self._layout.down, cascade.soft)
        octaves = [grey]
        for _ in range(jobs[-1].octave if jobs else 0):
            octaves.append(compiled_view(resize(octaves[-1], (octaves[-1].shape[1] // 2, octaves[-1].shape[0] // 2))))

        def thin(found: np.ndarray) -> np.ndarray:
            if limit is not None:
                return _sample(found, limit, seed)
            if len(found) > MAX_HITS:
                raise ValueError(
                    f"The cascade accepts more than {MAX_HITS:,} windows of this picture. "
                    "It needs more stages, or a larger min_size."
                )
            return found

        n_threads = min(thread_count(n_jobs), max(n_windows // _WINDOWS_PER_THREAD, 1))
        found, n_accepted = self._sweep(jobs, octaves, like_opencv and len(cascade.stage_ends) > 0, n_threads, thin)
        found = found[np.lexsort((found[:, 1], found[:, 2], found[:, 0]))]
        places = found[:, :3].astype(np.int64)
        boxes = np.empty((len(found), 4), np.int32)
        boxes[:, :2] = np.rint(places[:, 1:].astype(np.float32) * ladder.scales[places[:, :1]])
        boxes[:, 2:] = ladder.boxes[places[:, 0]]
        return Hits(boxes, found[:, 3].copy(), places, n_windows, n_accepted, ladder, octaves)

    def _sweep(
        self,
        jobs: list[_Job],
        octaves: list[np.ndarray],
        skipping: bool,
        n_threads: int,
        thin: Callable[[np.ndarray], np.ndarray],
    ) -> tuple[np.ndarray, int]:
        """Rows of level, x, y and score, passed through ``thin`` as they pile up, and how many there were."""
        counters = np.zeros((len(jobs), 1), np.int64)

        def work(_: int) -> tuple[np.ndarray, int]:
            workspace, found, n_accepted = self._borrow_workspace(), np.empty((0, 4)), 0
            try:
                for (octave, step, bands), counter in zip(jobs, counters, strict=True):
                    tables = self._layout, self._plans[step], self._program, self._screens[step]
                    while counter[0] < len(bands):
                        if len(more := sweep(octaves[octave], bands, counter, *tables, skipping, workspace)):
                            n_accepted += len(more) // 4
                            found = thin(np.concatenate([found, more.reshape(-1, 4)]))
            except BaseException:
                counters.fill(1 << 40)  # Stops the other threads.
                raise
            self._idle_workspaces.append(workspace)
            return found, n_accepted

        parts, counts = zip(*run_tasks(work, range(n_threads), n_threads), strict=True)
        return thin(np.concatenate(parts)), sum(counts)

    def _borrow_workspace(self) -> Workspace:
        # Fresh memory faults in page by page, which would take as long as scanning a small picture.
        try:
            return self._idle_workspaces.pop()
        except IndexError:
            return new_workspace(self._layout, self._screens[1].n_slots)

    def patches(self, grey: np.ndarray, hits: Hits, margin: int = 0) -> np.ndarray:
        """The uint8 (n, height, width) pixels that the scan of ``grey`` saw in each window, with a margin all round."""
        width, height = (side + 2 * margin for side in self.cascade.window)
        levels = hits.places[:, 0]
        parts = np.concatenate([hits.places[:, 1:] - margin, hits.ladder.sizes[levels]], axis=1)
        if len(hits.octaves) == 1:
            return resized_crops(grey, parts, (width, height))
        patches = np.empty((len(parts), height, width), np.uint8)
        sources = _octaves_of(hits.ladder, self.cascade.soft)[levels]
        for octave, source in enumerate(hits.octaves):
            patches[sources == octave] = resized_crops(source, parts[sources == octave], (width, height))
        return patches

    def classify(self, patches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which uint8 (n, height, width) patches a scan would accept, and their scores: -inf for the others."""
        cascade = self.cascade
        if patches.dtype != np.uint8 or patches.shape[1:] != cascade.window[::-1]:
            raise ValueError(f"Expected uint8 patches of shape {cascade.window[::-1]}, not {patches.shape[1:]}.")
        scores, rows = np.empty(len(patches)), self._pool.corner_rows().ravel()
        batch = max(_PATCH_PIXELS_PER_TABLE // (cascade.window[0] * cascade.window[1]), LANES)
        for start in range(0, len(patches), batch):
            table = patch_table(patches[start : start + batch], cascade.has_tilted, cascade.min_contrast)
            columns, bits = table.sums.shape[1], 1 << np.arange(LANES)
            examined, found = np.zeros(columns, bool), np.empty(columns)
            examined[: table.count] = table.contrasty | cascade.is_lbp
            blocks = np.column_stack([np.arange(0, columns, LANES), examined.reshape(-1, LANES) @ bits])
            tables = (
                self._program,
                rows * np.int32(columns),
                table.sums.ravel(),
                np.empty(0, np.uint16),
                table.inverse_norms,
            )
            run_stages(*tables, blocks.ravel(), len(blocks), 0, len(cascade.stage_ends), found)
            scores[start : start + batch] = np.where((blocks[:, 1:] & bits).ravel(), found, -np.inf)[: table.count]
        return scores > -np.inf, scores


def _octaves_of(ladder: Ladder, soft: bool) -> np.ndarray:
    """How often the picture is halved before each level is resized from it."""
    return (np.frexp(ladder.scales)[1] - 1) * soft


@lru_cache(maxsize=16)
def _schedule(
    settings: tuple[Size, Size, float, Size, Size, bool, int | None], tile_height: int, soft: bool
) -> tuple[Ladder, list[_Job], int]:
    """The ladder, its levels cut into bands of equal height, and the number of windows."""
    ladder, window = build_ladder(*settings), settings[1]
    groups: dict[tuple[int, int], list[tuple[int, ...]]] = {}
    n_windows = 0
    levels = (array.tolist() for array in (ladder.sizes, ladder.rows, ladder.steps, _octaves_of(ladder, soft)))
    for level, ((width, height), rows, step, octave) in enumerate(zip(*levels, strict=True)):
        n_windows += rows * ((width - window[0]) // step + 1)
        count = -(-rows // (tile_height // step))
        for band in range(count):
            first, end = rows * band // count, rows * (band + 1) // count
            groups.setdefault((octave, step), []).append((level, width, height, first * step, end - first))
    return ladder, [_Job(*key, np.array(bands, np.int64)) for key, bands in groups.items()], n_windows


def _sample(found: np.ndarray, limit: int, seed: int) -> np.ndarray:
    """The ``limit`` hits whose places hash lowest: a uniform sample that does not depend on the order of arrival."""
    if len(found) <= limit:
        return found
    keys = np.full(len(found), seed % 2**64, np.uint64)
    for coordinate in (*found[:, :3].T.astype(np.uint64), np.uint64(1)):
        keys = (keys ^ (keys >> np.uint64(31)) ^ coordinate) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
    return found[np.argpartition(keys, limit)[:limit]]
