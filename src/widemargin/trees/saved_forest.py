"""A forest as named arrays for a model file, and the checks on one that comes back."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.trees.forest import Forest
from widemargin.trees.nodes import CODES_PER_SET, LEAF, NODE, NUMERIC

_FIELDS: tuple[str, ...] = NODE.names or ()


def forest_state(forest: Forest) -> dict[str, NDArray[Any]]:
    fields = {name: np.ascontiguousarray(forest.nodes[name]) for name in _FIELDS}
    return {**fields, "starts": forest.starts, "category_sets": forest.category_sets}


def restore_forest(state: dict[str, Any], n_features: int, n_outputs: int) -> Forest:
    """Rebuild a saved forest, refusing any that compiled code could not score safely."""
    starts, sets = np.array(state["starts"], np.int64), np.array(state["category_sets"], np.uint8, order="C")
    n_nodes = len(state["feature"])
    if any(np.shape(state[name]) != (n_nodes,) for name in _FIELDS) or sets.shape[1:] != (CODES_PER_SET,):
        raise ValueError("the arrays of the trees differ in shape")
    if starts.ndim != 1 or len(starts) < 2 or starts[0] != 0 or starts[-1] != n_nodes:
        raise ValueError("the trees do not cover their nodes")
    if (starts[1:] <= starts[:-1]).any():
        raise ValueError("a tree has no nodes")
    nodes = np.empty(n_nodes, NODE)
    for name in _FIELDS:
        nodes[name] = state[name]
    ranges = {"feature": (LEAF, n_features), "output": (0, n_outputs), "category_set": (NUMERIC, len(sets))}
    for name, (low, stop) in ranges.items():
        if nodes[name].min() < low or nodes[name].max() >= stop:
            raise ValueError(f"a node's {name} is out of range")
    if np.isnan(nodes["threshold"]).any() or not np.isfinite(nodes["value"]).all():
        raise ValueError("a node's threshold or value is not a number")
    forest = Forest(nodes, starts, sets)
    _check_links(forest)
    return forest


def _check_links(forest: Forest) -> None:
    splits = np.flatnonzero(forest.nodes["feature"] != LEAF)
    trees = forest.tree_of_node[splits]
    left = forest.starts[trees] + forest.nodes["left"][splits]
    if (left <= splits).any() or (left + 1 >= forest.starts[trees + 1]).any():
        raise ValueError("a node's children lie outside its tree")
    entrances = np.bincount(np.concatenate([forest.starts[:-1], left, left + 1]), minlength=len(forest.nodes))
    if (entrances != 1).any():
        raise ValueError("a node has no parent, or several")
