"""What the threads share while they grow a tree with exact splits."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.trees.class_cells import ClassCells
from widemargin.trees.records import record

# What the targets are: any numbers; +1 and -1, so that a row's weight is the size of its product; or classes from 0.
NUMBERS, SIGNS, CLASSES = range(3)
# The job that was posted last.
START, PARTITION, SCAN, DONE = range(4)
# The places of a set of rows' sums: its weight, its weighted targets, and then the weight of each class.
WEIGHT, PRODUCT, FIRST_CLASS = 0, 1, 8
GOES_LEFT = 0x0101

STATE = record(
    # Settings
    "kind least_error resampled n_classes max_depth min_split min_leaf n_members "
    # This tree
    "phase n_nodes top source left_slot right_slot effort "
    # The node that is being split
    "count",
    "min_weight_share min_repeats min_weight weight lightest floor "
    # Its targets are measured from `centre`. A side of weight L whose targets sum to Z has c = Z - slope L - shift,
    # and the gain c**2 / (base + curve L (weight - L)).
    "centre slope shift base curve",
)

# A member's best split so far: the first `count` entries of a feature's `segment`, and perhaps the missing ones.
# A gain must reach `bar` to be worth a closer look. The padding keeps members off each other's cache lines.
BEST = record("order feature segment count with_missing " + " ".join(f"padding{i}" for i in range(8)), "key bar gain")


class ExactWorkspace(NamedTuple):
    """Nodes wait on a stack, the smaller child on top. Slot 0 of `bounds` is the whole table, and is never changed."""

    state: NDArray[Any]
    nodes: NDArray[Any]
    weights: NDArray[np.float64]
    targets: NDArray[np.float64]
    #: Each row's weight times its target. For NUMBERS the weight comes before it, on the same cache line.
    products: NDArray[np.float64]
    labels: NDArray[np.int32]
    leaves: NDArray[np.int32]
    #: The table's entries, partitioned in place among the nodes. Stumps need none.
    entries: NDArray[np.uint32]
    #: For each row, GOES_LEFT or 0 in the next partition; and the same memory as bytes, to be indexed by entries.
    sides: NDArray[np.uint16]
    entry_sides: NDArray[np.uint8]
    #: For each slot of the stack: the start and stop of every segment, and the node and its depth.
    bounds: NDArray[np.int64]
    stack: NDArray[np.int64]
    #: Rows of sums: the node's, a child's, and then two for each member.
    sums: NDArray[np.float64]
    blocks: NDArray[np.float64]
    spare: NDArray[np.uint32]
    parts: NDArray[np.int64]
    best: NDArray[Any]
    cells: ClassCells
