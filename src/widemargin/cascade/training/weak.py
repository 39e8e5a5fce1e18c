"""Growing one weak classifier: a stump or a shallow tree."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from widemargin.boosting.rules import Rule
from widemargin.cascade.model import Tree
from widemargin.cascade.training.options import TrainingOptions
from widemargin.cascade.training.search import Search, Split

# As in OpenCV, a node below the root stays a leaf unless it has more samples than this.
MAX_LEAF_SAMPLES = 10


def grow_tree(
    search: Search, rule: Rule, active: NDArray[np.bool_], options: TrainingOptions, rng: np.random.Generator
) -> tuple[Tree, NDArray[np.float64]] | None:
    """A tree fitted to the `active` samples and its output for all samples, or None if no feature splits them."""
    splits: list[Split] = []
    children: list[list[int]] = []
    leaf_of = np.zeros(len(active), np.intp)
    n_leaves = 0
    # Breadth first, as OpenCV numbers nodes. An item is a node's samples, its depth, and its parent's children.
    pending: deque[tuple[NDArray[np.bool_], int, list[int]]] = deque([(np.ones(len(active), bool), 0, [])])
    while pending:
        members, depth, siblings = pending.popleft()
        split = None
        if depth < options.max_depth:
            weights = rule.weights * (members & active)
            labels = rule.labels[weights > 0]
            if len(labels) > (MAX_LEAF_SAMPLES if depth else 1) and labels.min() < labels.max():
                split = search.best_split(rule, weights, rng)
        if split is None:
            siblings.append(-n_leaves)
            leaf_of[members] = n_leaves
            n_leaves += 1
        else:
            siblings.append(len(splits))
            splits.append(split)
            children.append([])
            pending.extend((members & side, depth + 1, children[-1]) for side in (split.goes_left, ~split.goes_left))
    if not splits:
        return None
    leaves = (options.learning_rate * rule.leaf_values(leaf_of, n_leaves, active)).astype(np.float32)
    features = np.array([split.feature for split in splits], np.int32)
    tree = Tree(features, np.array(children, np.int32), np.array([split.test for split in splits]), leaves)
    return tree, leaves[leaf_of].astype(np.float64)
