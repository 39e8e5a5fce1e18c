"""Numbering every place and size at which a set of shapes fits a window, so that a pool can be sampled unbuilt."""

from collections.abc import Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np

Size = tuple[int, int]

MAX_WINDOW_SIDE = 512
MAX_POOL_SIZE = 20_000_000


class Shape(NamedTuple):
    """A grid of ``columns`` by ``rows`` cells, upright or at 45 degrees."""

    columns: int
    rows: int
    tilted: bool = False


def checked_window(window: Sequence[int]) -> Size:
    """``window`` as a (width, height) of plain integers."""
    if len(window) != 2 or not all(isinstance(side, Integral) and 3 <= side <= MAX_WINDOW_SIDE for side in window):
        raise ValueError(f"A window is a width and a height from 3 to {MAX_WINDOW_SIDE} pixels, not {window}.")
    return int(window[0]), int(window[1])


def _extents(window: Size, shapes: Sequence[Shape]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The least x, the number of places across, and the number in all, by cell width, cell height and shape."""
    width, height = checked_window(window)
    columns, rows, tilted = np.array(shapes, np.int64).T
    across = np.arange(1, width + 1)[:, None, None] * columns
    down = np.arange(1, height + 1)[None, :, None] * rows
    least_x = tilted * down + 0 * across
    n_across = np.maximum(width - across - least_x + 1, 0)
    n_down = np.maximum(height - down - tilted * across + 1, 0)
    return least_x.ravel(), n_across.ravel(), (n_across * n_down).ravel()


def count_placements(window: Size, shapes: Sequence[Shape]) -> int:
    """In how many ways the shapes fit the window."""
    return int(_extents(window, shapes)[2].sum())


def placements(window: Size, shapes: Sequence[Shape], most: int | None, seed: int | None) -> np.ndarray:
    """Int16 rows of x, y, cell width, cell height and shape number, sorted by those keys as OpenCV's pools are.

    If there are more than ``most``, that many are drawn uniformly.
    """
    if most is not None and (not isinstance(most, Integral) or most < 1):
        raise ValueError(f"max_features must be None or a positive integer, not {most!r}.")
    least_x, n_across, counts = _extents(window, shapes)
    total = int(counts.sum())
    wanted = total if most is None else min(total, most)
    if wanted > MAX_POOL_SIZE:
        raise ValueError(
            f"A {window[0]}x{window[1]} window has {total:,} features, and a pool is limited to {MAX_POOL_SIZE:,}. "
            "Set max_features, or use a smaller window."
        )
    if wanted == total:
        from widemargin.features.pool_kernels import list_placements  # Options are checked without loading Numba.

        rows = np.empty((total, 5), np.int16)
        list_placements(*checked_window(window), np.array(shapes, np.int64), rows)
        return rows
    numbers = np.sort(np.random.default_rng(seed).choice(total, wanted, replace=False, shuffle=False))
    ends = np.cumsum(counts)
    kinds = np.searchsorted(ends, numbers, side="right")
    y, x = np.divmod(numbers - (ends - counts)[kinds], n_across[kinds])
    keys = np.sort(((x + least_x[kinds]) * window[1] + y) * len(counts) + kinds)
    x, y, cell_width, cell_height, shape = np.unravel_index(keys, (*window, *window, len(shapes)))
    return np.column_stack([x, y, cell_width + 1, cell_height + 1, shape]).astype(np.int16)
