"""A cascade as plain arrays. Making one checks every rectangle, index and link, so compiled code can trust it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from widemargin.features.checks import integers, reals, require
from widemargin.features.haar import OPENCV_MIN_CONTRAST, HaarPool
from widemargin.features.lbp import LBPPool
from widemargin.features.placement import Size

MAX_NODES = 200_000
MAX_TREE_NODES = 1023
_THRESHOLD_MARGIN = np.float32(1e-5)


class Tree(NamedTuple):
    """A weak classifier of n nodes, root first, and n + 1 leaves.

    ``children`` is (n, 2), left then right: c > 0 is node c, and c <= 0 is ``leaves[-c]``. A stump has
    ``[[0, -1]]``. For Haar features ``splits`` is (n,), and a value under it goes left. For LBP it is (n, 8)
    32-bit words, and a code goes left if bit ``code & 31`` of word ``code >> 5`` is set.
    """

    features: ArrayLike
    children: ArrayLike
    splits: ArrayLike
    leaves: ArrayLike


class Stage(NamedTuple):
    """Trees whose leaves are added up, and the score below which a window is rejected."""

    trees: Sequence[Tree]
    threshold: float


@dataclass(frozen=True, eq=False)
class Cascade:
    """Stages of trees, with the arrays of every ``Tree`` joined end to end. All of them are read-only.

    ``stage_ends`` counts the trees up to the end of each stage, and ``tree_ends`` the nodes up to the end of each
    tree. A Haar cascade ignores windows whose standard deviation is at most ``min_contrast``.

    A ``soft`` cascade (Bourdev and Brandt, 2005) carries its score on from stage to stage. Since OpenCV cannot run
    one, its scan also drops OpenCV's habits: it skips no window, and it smooths a picture before shrinking it.

    ``step`` is the distance between windows, 1 or 2 pixels of the shrunk picture. None is OpenCV's rule: 2 until
    the picture has shrunk to half, and then 1.
    """

    features: HaarPool | LBPPool
    stage_ends: np.ndarray
    stage_thresholds: np.ndarray
    tree_ends: np.ndarray
    node_features: np.ndarray
    children: np.ndarray
    splits: np.ndarray
    leaves: np.ndarray
    soft: bool = False
    min_contrast: float = OPENCV_MIN_CONTRAST
    step: int | None = None

    def __post_init__(self) -> None:
        n_stages, n_trees, n_nodes = len(self.stage_ends), len(self.tree_ends), len(self.node_features)
        if n_nodes > MAX_NODES:
            raise ValueError(f"it has {n_nodes:,} nodes, and the limit is {MAX_NODES:,}")
        if not 1 <= self.min_contrast <= 127:
            raise ValueError(f"min_contrast must be from 1 to 127 grey levels, not {self.min_contrast}")
        if self.step not in (None, 1, 2):
            raise ValueError(f"step must be None, 1 or 2, not {self.step!r}")
        checked = {
            "features": self.features.checked(),
            "stage_ends": integers(self.stage_ends, (n_stages,), "stage ends"),
            "stage_thresholds": reals(self.stage_thresholds, (n_stages,), "stage thresholds", np.inf),
            "tree_ends": integers(self.tree_ends, (n_trees,), "tree ends"),
            "node_features": integers(self.node_features, (n_nodes,), "feature indices"),
            "children": integers(self.children, (n_nodes, 2), "tree links"),
            "splits": integers(self.splits, (n_nodes, 8), "LBP subsets", np.uint32)
            if self.is_lbp
            else reals(self.splits, (n_nodes,), "node thresholds", np.inf),
            "leaves": reals(self.leaves, (n_nodes + n_trees,), "leaf values"),
            "soft": bool(self.soft),
            "min_contrast": float(self.min_contrast),
            "step": self.step and int(self.step),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        self._check_structure()

    def _check_structure(self) -> None:
        for ends, total, part, whole in (
            (self.stage_ends, len(self.tree_ends), "weak classifiers", "stage"),
            (self.tree_ends, len(self.node_features), "nodes", "tree"),
        ):
            require(np.diff(ends.astype(np.int64), prepend=0) > 0, f"{whole} {{}} has no {part}")
            if (ends[-1] if len(ends) else 0) != total:
                raise ValueError(f"its {whole}s do not add up to its {total} {part}")
        sizes = np.diff(self.tree_ends, prepend=0)
        require(sizes <= MAX_TREE_NODES, f"tree {{}} has more than {MAX_TREE_NODES} nodes")
        known = (self.node_features >= 0) & (self.node_features < len(self.features))
        require(known, f"node {{}} uses a feature that is not among the {len(self.features)} listed")
        trees = self.node_trees
        size, own = sizes[trees, None], (np.arange(len(trees)) - (self.tree_ends - sizes)[trees])[:, None]
        require((self.children >= -size) & (self.children < size), "node {} links to a missing node or leaf")
        require((self.children <= 0) | (self.children > own), "node {} links backwards, as in a cycle")

    def __reduce__(self) -> tuple[Any, ...]:
        # Through the constructor, so that the arrays come back read-only.
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    @property
    def window(self) -> Size:
        """The width and height of the smallest object that it finds."""
        return self.features.window

    @property
    def is_lbp(self) -> bool:
        return isinstance(self.features, LBPPool)

    @property
    def has_tilted(self) -> bool:
        return isinstance(self.features, HaarPool) and bool(self.features.tilted.any())

    @property
    def pass_marks(self) -> np.ndarray:
        """The least float64 score that passes each stage. OpenCV allows a little under the threshold."""
        return (self.stage_thresholds - _THRESHOLD_MARGIN).astype(np.float64)

    @property
    def node_trees(self) -> np.ndarray:
        """The tree that each node belongs to."""
        return np.repeat(np.arange(len(self.tree_ends)), np.diff(self.tree_ends, prepend=0))

    def branches(self) -> tuple[np.ndarray, np.ndarray]:
        """For each node's two sides, (nodes, 2): the child's number among all nodes or -1, and the leaf or 0."""
        trees = self.node_trees[:, None]
        roots = np.append(0, self.tree_ends)[trees]
        is_leaf = self.children <= 0
        leaves = self.leaves[roots + trees - np.minimum(self.children, 0)]
        return np.where(is_leaf, -1, roots + self.children), np.where(is_leaf, leaves, np.float32(0))

    @classmethod
    def from_stages(
        cls,
        pool: HaarPool | LBPPool,
        stages: Sequence[Stage],
        *,
        soft: bool = False,
        min_contrast: float = OPENCV_MIN_CONTRAST,
        step: int | None = None,
    ) -> Cascade:
        """Join stages whose trees index ``pool``. Only the features in use are kept, in the pool's order."""
        trees = [tree for stage in stages for tree in stage.trees]

        def joined(parts: list[ArrayLike], dtype: type) -> np.ndarray:
            return np.concatenate([np.zeros(0, dtype), *(np.ravel(part) for part in parts)])

        used, node_features = np.unique(joined([tree.features for tree in trees], np.int32), return_inverse=True)
        splits = [tree.splits for tree in trees]
        return cls(
            pool.take(used),
            np.cumsum([len(stage.trees) for stage in stages], dtype=np.int64),
            np.array([stage.threshold for stage in stages], np.float64),
            np.cumsum([np.size(tree.features) for tree in trees], dtype=np.int64),
            node_features,
            joined([tree.children for tree in trees], np.int32).reshape(-1, 2),
            joined(splits, np.int64).reshape(-1, 8) if isinstance(pool, LBPPool) else joined(splits, np.float32),
            joined([tree.leaves for tree in trees], np.float32),
            soft,
            min_contrast,
            step,
        )

    def stages(self) -> list[Stage]:
        """The inverse of ``from_stages``, with trees that index ``self.features``."""
        trees = [
            Tree(self.node_features[a:b], self.children[a:b], self.splits[a:b], self.leaves[a + index : b + index + 1])
            for index, (a, b) in enumerate(pairwise([0, *self.tree_ends.tolist()]))
        ]
        spans = pairwise([0, *self.stage_ends.tolist()])
        return [Stage(trees[a:b], limit) for (a, b), limit in zip(spans, self.stage_thresholds.tolist(), strict=True)]

    def to_state(self) -> dict[str, Any]:
        """Plain values and arrays, for a model file."""
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        return state | {"features": dict(vars(self.features))}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Cascade:
        """The inverse of ``to_state``."""
        pool = state["features"]
        arguments: dict[str, Any] = state | {"features": LBPPool(**pool) if "cells" in pool else HaarPool(**pool)}
        return cls(**arguments)
