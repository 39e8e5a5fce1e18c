"""What the threads share while they grow a tree from histograms."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.trees.records import record

# The job that was posted last. Each names what its tasks do.
START, QUANTISE, TALLY, SCAN, PARTITION, LABEL, DONE = range(7)
NONE = -1

# Values, gains and Hessians are in the units of the quantised pairs, except those named `real`.
STATE = record(
    # Settings
    "max_leaves max_depth min_leaf most_distinct restricted best_first n_members n_drawn count_bits "
    "tally_size tally_stride words_stride histogram_size longest_chunk "
    # This tree
    "seed output phase n_nodes n_open n_free effort "
    # This job
    "node small large tallying chunk n_chunks",
    "real_l2 real_min_hessian real_smoothing real_max_step min_support feature_share rate "
    "real_g real_h g_scale h_scale l2 min_hessian smoothing value_unit",
)

# A node's rows are order[start:start + count]. Its `riders` are rows that were not drawn, which only need a leaf.
WORK = record(
    "start count rider_start rider_count depth parent histogram g h column bin g_left h_left n_left missing_left",
    "value low high gain",
)

# Places in `Workspace.counters`. A member's flag, from TOUCHED on, says that its tally is not empty.
LEFT, RIGHT, RIDER_LEFT, RIDER_RIGHT, G_SUM, H_SUM, TOUCHED = range(7)


class Workspace(NamedTuple):
    """Arrays that last from tree to tree. `tally`, `words`, `sides` and the end of `pool` have a part per member."""

    state: NDArray[Any]
    nodes: NDArray[Any]
    work: NDArray[Any]
    #: The rows of each node. Children lie in the other half from their parent.
    order: NDArray[np.uint32]
    pairs: NDArray[np.int64]
    leaves: NDArray[np.int32]
    #: Leaves that can be split, the best last.
    open: NDArray[np.int64]
    pool: NDArray[np.int64]
    free: NDArray[np.int64]
    #: For each histogram and column, the rows outside its default bin. A column with too few is skipped from then on.
    n_uncommon: NDArray[np.int32]
    tally: NDArray[np.int64]
    words: NDArray[np.uint8]
    sides: NDArray[np.uint32]
    counters: NDArray[np.int64]
    #: The first column of each scan task, and the best keys that it found for the two nodes.
    parts: NDArray[np.int64]
    keys: NDArray[np.float64]
    #: Whether each bin goes left, and then room to spell out a column that is stored as entries.
    routing: NDArray[np.uint8]
    sets: NDArray[np.uint8]
    groups: NDArray[np.uint8]
    usable: NDArray[np.uint8]
