"""Rounding a Haar cascade to the 16-bit form that ``screen`` runs. Every rounding favours the window."""

from typing import NamedTuple

import numpy as np

from widemargin.cascade.model import Cascade
from widemargin.cascade.scan import screen
from widemargin.cascade.scan.screen import LEAF, LEFT, RIGHT, SUBTREE, THRESHOLD, Screen
from widemargin.cascade.scan.tiles import COARSE, Layout
from widemargin.features.haar import HaarPool

_LARGEST = 32767
_MAX_WEIGHT = 64
_MAX_SHIFT = 12
# A running score shares one 16-bit range among all its trees, so the bound loosens as they add up.
_MAX_SOFT_TREES = 768
NO_SCREEN = Screen(np.zeros(0, np.int32), np.zeros(1, np.int64), np.zeros(0, np.int64), 1)


class _Pairs(NamedTuple):
    """Each feature as six (plus, minus) pairs of corners, of which it uses ``length``."""

    corners: np.ndarray  # (n, 6, 2), numbering a feature's twelve corners
    length: np.ndarray
    weight: np.ndarray
    usable: np.ndarray


def build_screens(cascade: Cascade, layout: Layout) -> tuple[Layout, dict[int, Screen]]:
    """The layout with the planes that the screen needs, and the screen for each step between windows."""
    if not isinstance(cascade.features, HaarPool) or not len(cascade.stage_ends):
        return layout, {1: NO_SCREEN, 2: NO_SCREEN}
    pool = cascade.features.take(cascade.node_features)
    x, y = (each.reshape(-1, 12) for each in pool.corners())
    pairs = _paired_corners(pool, y * (layout.width + 1) + x)
    n_stages = int(np.searchsorted(cascade.stage_ends, _MAX_SOFT_TREES, "right")) if cascade.soft else None
    if pairs.usable.mean() < 0.5 or n_stages == 0:
        return layout, {1: NO_SCREEN, 2: NO_SCREEN}

    nodes = np.zeros((len(pool), screen.FIELDS), np.int32)
    nodes[:, screen.N_PAIRS], nodes[:, screen.WEIGHT] = pairs.length, pairs.weight
    coarse, shift, undecided = _round_thresholds(cascade, pool, pairs, nodes)
    pass_marks = _round_leaves(cascade, n_stages, nodes)
    flipped = _link_trees(cascade, nodes)
    order, stage_starts = _running_order(cascade, nodes)

    corners = np.where(flipped[:, None, None], pairs.corners[..., ::-1], pairs.corners).reshape(-1, 12)
    corners[undecided] = 0
    x, y = np.take_along_axis(x, corners, axis=1), np.take_along_axis(y, corners, axis=1)
    screens = {}
    for step in (1, 2):
        nodes[:, :12] = layout.offsets(x, y, (pool.tilted + COARSE * coarse)[:, None], step)
        screens[step] = Screen(nodes[order].ravel(), stage_starts, pass_marks, int(nodes[:, screen.SLOT].max()) + 1)
    return layout._replace(has_shorts=True, coarse_shift=shift), screens


def _paired_corners(pool: HaarPool, places: np.ndarray) -> _Pairs:
    """Usable features weigh their first rectangle by -1, and the others by one positive integer."""
    first, weight, third = pool.weights.T
    usable = (first == -1) & (weight == np.rint(weight)) & (weight >= 0) & (weight <= _MAX_WEIGHT)
    usable &= (third == 0) | (third == weight)
    corners = np.tile(np.array([1, 0, 2, 3, 4, 5, 7, 6, 8, 9, 11, 10]), (len(pool), 1))
    count = np.where(third != 0, 6, 4)
    # Where a half of weight 2 shares a side with the whole, the shared corners merge: six loads, not eight.
    for shared, merged in [
        ((0, 1), [0, 1, 2, 3, 7, 6]),
        ((2, 3), [1, 0, 3, 2, 4, 5]),
        ((0, 2), [0, 2, 1, 3, 7, 5]),
        ((1, 3), [2, 0, 3, 1, 4, 6]),
    ]:
        merges = (count == 4) & (weight == 2) & np.all([places[:, at] == places[:, at + 4] for at in shared], axis=0)
        corners[merges, :6], count[merges] = merged, 3
    return _Pairs(corners.reshape(-1, 6, 2), count, np.where(usable, weight, 0).astype(np.int64), usable)


def _largest_responses(pool: HaarPool, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bounds on each feature's magnitude, and on that of the terms that make it up."""
    x, y, width, height = np.moveaxis(pool.rects.astype(np.int64), 2, 0)
    tilted = pool.tilted[:, None]
    areas = width * height * (1 + tilted) * (pool.weights != 0)
    # In axes turned by 45 degrees, a tilted rectangle is upright.
    low = np.stack([x + tilted * y, y - tilted * x])
    high = low + np.stack([width, height]) * (1 + tilted)
    inside = ((low[..., 1:] >= low[..., :1]) & (high[..., 1:] <= high[..., :1])).all(axis=0) | (areas[:, 1:] == 0)
    apart = ((high[..., 1] <= low[..., 2]) | (high[..., 2] <= low[..., 1])).any(axis=0) | (areas[:, 2] == 0)
    whole, parts = areas[:, 0], areas[:, 1] + areas[:, 2]
    cancelled = np.where(inside.all(axis=1) & apart, parts, 0)
    return 255 * (np.maximum(whole, weight * parts) - cancelled), 255 * (whole + weight * parts)


def _round_thresholds(
    cascade: Cascade, pool: HaarPool, pairs: _Pairs, nodes: np.ndarray
) -> tuple[np.ndarray, int, np.ndarray]:
    """Fill in thresholds and slack. Returns the coarse nodes, their shift, and the nodes that always go both ways."""
    area = (cascade.window[0] - 2) * (cascade.window[1] - 2)
    largest, terms = _largest_responses(pool, pairs.weight)
    # multiply_high(contrast, factor) is the response at which the node changes sides.
    factor = np.clip(cascade.splits.astype(np.float64) * area * (65536 / screen.CONTRAST_UNIT), -1e12, 1e12)
    # The contrast is rounded to a whole unit, and the float32 steps add less than a hundredth of one.
    doubt = np.abs(factor) * 0.6 / (screen.CONTRAST_UNIT * cascade.min_contrast)
    reach = np.abs(factor) + doubt + 2
    coarse = pairs.usable & (np.maximum(largest, reach) > _LARGEST)
    # Each corner loses under one unit by the shift, and OpenCV's float32 terms are inexact beyond 2**24.
    dropped = 2 + pairs.weight * (pairs.length - 2)
    needed = np.maximum(largest, np.minimum(reach, 8 * largest))[coarse].max(initial=0)
    shift = int(np.clip(np.ceil(np.log2(max(needed, 1) / (_LARGEST - 1000))), 1, _MAX_SHIFT)) if coarse.any() else 0
    unit = np.where(coarse, 2.0**shift, 1)
    slack = coarse * dropped + (terms >= 2**24) * np.ceil(terms / 2**21 / unit)
    undecided = ~pairs.usable | (largest / unit + 2 * slack > _LARGEST) | (reach / unit + 2 * coarse > _LARGEST)
    nodes[:, screen.SLACK] = np.where(undecided, 0, slack)
    for side, sign in ((RIGHT, 1), (LEFT, -1)):
        nodes[:, side + THRESHOLD] = np.where(undecided, -_LARGEST, np.floor((sign * factor - doubt) / unit - 1e-3))
    return coarse, shift, undecided


def _round_leaves(cascade: Cascade, n_soft_stages: int | None, nodes: np.ndarray) -> np.ndarray:
    """Fill in leaves, counted up from each tree's lowest. Returns the pass marks on the same scale."""
    children, leaves = cascade.branches()
    leaves = leaves.astype(np.float64)
    roots, first_trees = np.append(0, cascade.tree_ends[:-1]), np.append(0, cascade.stage_ends[:-1])
    lowest = np.minimum.reduceat(np.where(children < 0, leaves, np.inf).min(axis=1), roots)
    spans = np.maximum.reduceat(np.where(children < 0, leaves, -np.inf).max(axis=1), roots) - lowest
    floors, totals, magnitudes, n_trees = (
        np.add.reduceat(each, first_trees) for each in (lowest, spans, np.abs(lowest) + spans, np.ones(len(spans)))
    )
    widest = np.maximum.reduceat(spans, first_trees)
    if cascade.soft:
        floors, magnitudes, widest = np.cumsum(floors), np.cumsum(magnitudes), widest[:n_soft_stages].max()
        totals, n_trees = totals[:n_soft_stages].sum(), n_trees[:n_soft_stages].sum()
    # Rounding up adds less than 1 to each tree. A stage of too many trees gets a scale of 0, and rejects nothing.
    scales = np.minimum(np.maximum(65000 - n_trees, 0) / (totals + 1e-30), 32000 / (widest + 1e-30)) + 0 * floors

    trees = cascade.node_trees
    scale = np.repeat(scales, np.diff(cascade.stage_ends, prepend=0))[trees, None]
    rounded = np.clip(np.ceil((leaves - lowest[trees, None]) * scale), 0, _LARGEST)
    nodes[:, [LEFT + LEAF, RIGHT + LEAF]] = np.where(children < 0, rounded, 0)
    needed = (np.clip(cascade.pass_marks, -1e60, 1e60) - floors - 1e-10 * magnitudes) * scales
    return np.clip(np.floor(needed), 0, 65535).astype(np.int64)[:n_soft_stages] + screen.LOWEST_SCORE


def _link_trees(cascade: Cascade, nodes: np.ndarray) -> np.ndarray:
    """Fill in roles and slots. Returns the forks whose sides were swapped, which must negate their response."""
    sizes = np.diff(cascade.tree_ends, prepend=0)
    trees, children = cascade.node_trees, cascade.children
    nodes[:, screen.SLOT] = np.arange(len(nodes)) - (cascade.tree_ends - sizes)[trees]
    nodes[:, [LEFT + SUBTREE, RIGHT + SUBTREE]] = np.maximum(children, 0)
    is_root, is_fork = nodes[:, screen.SLOT] == 0, (children <= 0).all(axis=1) & (nodes[:, screen.SLOT] > 0)
    is_stump = sizes[trees] == 1
    nodes[:, screen.ROLE] = np.select(
        [is_stump, is_root, is_fork], [screen.STUMP, screen.ROOT, screen.FORK], screen.JOIN
    )
    flipped = (is_stump | is_fork) & (nodes[:, LEFT + LEAF] > nodes[:, RIGHT + LEAF])
    nodes[flipped, RIGHT : screen.SLOT] = np.roll(nodes[flipped, RIGHT : screen.SLOT], screen.SIDE_FIELDS, axis=1)
    return flipped


def _running_order(cascade: Cascade, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Children before parents, and a stage's stumps sorted by shape, which makes the branches predictable."""
    stage_starts = np.append(0, cascade.tree_ends[cascade.stage_ends - 1]).astype(np.int64)
    stages = np.repeat(np.arange(len(cascade.stage_ends)), np.diff(stage_starts))
    shapes = np.where(nodes[:, screen.ROLE] == screen.STUMP, nodes[:, screen.N_PAIRS], 0)
    return np.lexsort((-np.arange(len(nodes)), shapes, stages)), stage_starts
