"""The record that describes one node of a fitted tree.

A tree is an array of nodes, the root first. A split node's children are `left` and `left + 1`, counted from the
tree's root, and come after it.

feature       The column that is tested; LEAF in a leaf.
threshold     A row goes left if its value is at most this. In a categorical split, the first code that the set covers.
missing_left  Whether NaN goes left.
category_set  In a categorical split, a row of the forest's `category_sets`; otherwise NUMERIC. Code c goes left if
              the row is true at c - threshold. A code outside 0 <= c - threshold < CODES_PER_SET counts as missing.
value, output A leaf adds `value` to score number `output`.
gain          How far the split lowered the training criterion.
"""

from typing import Any

import numpy as np

from widemargin._runtime.jit import inlined

LEAF = NUMERIC = -1
CODES_PER_SET = 255

NODE = np.dtype(
    [
        ("threshold", np.float64),
        ("value", np.float64),
        ("gain", np.float64),
        ("feature", np.int32),
        ("left", np.int32),
        ("category_set", np.int32),
        ("output", np.int32),
        ("missing_left", np.int64),
    ]
)


@inlined
def clear_split(node: Any) -> None:
    """Make a node a leaf, leaving its `value` and `output`."""
    node.feature, node.left, node.category_set, node.missing_left = LEAF, 0, NUMERIC, 0
    node.threshold, node.gain = 0.0, 0.0
