"""Which rows a tree learns from, and which features a node may split on. Draws depend on the seed alone."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.jit import compiled, inlined
from widemargin.trees.intrinsics import as_int, put


@inlined
def _uniform(seed: int, index: int) -> float:
    """Draw number `index` in [0, 1) of the stream `seed`, by Steele, Lea and Flood's SplitMix64."""
    mixed = np.uint64(seed) + np.uint64(index) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return as_int((mixed ^ (mixed >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@compiled(_nrt=False)
def draw_rows(order: NDArray[np.uint32], n_rows: int, n_drawn: int, seed: int) -> None:
    """Write a uniform sample of the rows and then all the others, both ascending."""
    drawn = 0
    for row in range(n_rows):
        chosen = _uniform(seed, -1 - row) * (n_rows - row) < n_drawn - drawn
        put(order, drawn if chosen else n_drawn + row - drawn, row)
        drawn += chosen


@inlined
def mark_usable(nodes: Any, work: Any, index: int, groups: Any, s: Any, usable: NDArray[np.uint8], at: int) -> None:
    """Mark the features that a node may split on, in ``usable[at:]``.

    The features on a path must all lie in one of `groups`, a table of flags, and number at most ``s.most_distinct``.
    Of those that remain, a share ``s.feature_share`` is drawn.
    """
    n_features = groups.shape[1]
    for feature in range(n_features):
        usable[at + feature] = 0
    n_distinct, ancestor = 0, work[index].parent
    while ancestor >= 0:
        n_distinct += usable[at + nodes[ancestor].feature] == 0
        usable[at + nodes[ancestor].feature] = 1
        ancestor = work[ancestor].parent
    for group in range(len(groups) if n_distinct < s.most_distinct else 0):
        ancestor = work[index].parent
        while ancestor >= 0 and groups[group, nodes[ancestor].feature]:
            ancestor = work[ancestor].parent
        for feature in range(n_features if ancestor < 0 else 0):
            usable[at + feature] |= groups[group, feature]
    remaining = 0
    for feature in range(n_features):
        remaining += usable[at + feature]
    wanted = max(1, as_int(np.ceil(s.feature_share * remaining)))
    for feature in range(n_features):
        if usable[at + feature]:
            chosen = _uniform(s.seed, index * n_features + feature) * remaining < wanted
            usable[at + feature] = chosen
            remaining, wanted = remaining - 1, wanted - chosen
