"""A forest as ONNX's `TreeEnsemble`."""

import numpy as np

from widemargin.onnx.graph import Value, side_by_side
from widemargin.trees.forest import Forest
from widemargin.trees.nodes import CODES_PER_SET, LEAF, NUMERIC


def forest_scores(forest: Forest, X: Value, n_features: int, n_outputs: int) -> Value:
    """The sums of the leaves, of shape (n, n_outputs). A categorical column of `X` holds codes, or NaN."""
    nodes = forest.nodes
    features, thresholds = nodes["feature"].astype(np.int64), nodes["threshold"].copy()
    categorical = np.flatnonzero((features != LEAF) & (nodes["category_set"] != NUMERIC))
    if len(categorical):
        goes_right, columns = _category_tests(forest, categorical, X)
        X = side_by_side([X, goes_right])
        features[categorical], thresholds[categorical] = n_features + columns, 0.5

    # ONNX numbers splits and leaves apart, and a tree must start with a split: a lone leaf gets one to itself.
    is_leaf = features == LEAF
    is_split = ~is_leaf
    is_split[forest.starts[:-1]] = True
    splits = np.flatnonzero(is_split)
    split_numbers = np.cumsum(is_split) - 1
    numbers = np.where(is_leaf, np.cumsum(is_leaf) - 1, split_numbers)
    left = np.where(is_leaf[splits], splits, forest.starts[forest.tree_of_node[splits]] + nodes["left"][splits])
    right = left + ~is_leaf[splits]
    return X.apply(
        "TreeEnsemble",
        n_targets=n_outputs,
        tree_roots=split_numbers[forest.starts[:-1]].tolist(),
        nodes_featureids=features[splits].clip(min=0).tolist(),
        nodes_modes=np.zeros(len(splits), np.uint8),  # "Less than or equal".
        nodes_splits=thresholds[splits],
        nodes_missing_value_tracks_true=(nodes["missing_left"][splits] != 0).astype(int).tolist(),
        nodes_truenodeids=numbers[left].tolist(),
        nodes_trueleafs=is_leaf[left].astype(int).tolist(),
        nodes_falsenodeids=numbers[right].tolist(),
        nodes_falseleafs=is_leaf[right].astype(int).tolist(),
        leaf_targetids=nodes["output"][is_leaf].tolist(),
        leaf_weights=nodes["value"][is_leaf],
    )


def _category_tests(forest: Forest, splits: np.ndarray, X: Value) -> tuple[Value, np.ndarray]:
    """A 0/1 column for each different categorical split, looked up in a table, and the column of each of `splits`.

    ONNX's own membership test has no place for a code that counts as missing.
    """
    nodes = forest.nodes[splits]
    goes_left = np.column_stack([forest.category_sets[nodes["category_set"]], nodes["missing_left"]])
    described = np.column_stack([nodes["feature"], nodes["threshold"], goes_left == 0]).astype(np.int32)
    tests, columns = np.unique(described, axis=0, return_inverse=True)
    codes = X.columns(tests[:, 0]) - tests[:, 1].astype(np.float64)
    is_covered = (codes > -1.0).apply("And", codes.apply("Less", float(CODES_PER_SET)))
    places = is_covered.where(codes, float(CODES_PER_SET)).cast(np.int64) + np.arange(len(tests)) * (CODES_PER_SET + 1)
    table = X.graph.constant(tests[:, 2:].astype(np.uint8).ravel())
    return table.apply("Gather", places).cast(np.float64), columns.ravel()
