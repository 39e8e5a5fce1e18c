"""One round's tree, as `estimators_` shows it."""

from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin._estimator.tables import numeric_table
from widemargin.boosting.base import Floats
from widemargin.trees.forest import Forest
from widemargin.trees.nodes import LEAF


class WeakTree:
    """A tree of an AdaBoost model.

    Attributes
    ----------
    feature, threshold : the root's test; a row goes left if ``x[feature] <= threshold``. None if it has no split.
    polarity : +1 if the left side votes for the later class (or predicts more), -1 if the right does, 0 if they agree
    nodes : record array; `widemargin.trees.nodes` describes the fields
    """

    def __init__(self, forest: Forest, answers: NDArray[Any], n_features: int, classes: NDArray[Any] | None) -> None:
        """`answers` holds each node's prediction, or the position of its class."""
        self._forest, self._answers, self.nodes = forest, answers, forest.nodes
        self.n_features_in_, self.classes_ = n_features, classes
        root = self.nodes[0]
        splits, left = root["feature"] != LEAF, root["left"]
        self.feature = int(root["feature"]) if splits else None
        self.threshold = float(root["threshold"]) if splits else None
        self.polarity = int(np.sign(float(answers[left]) - float(answers[left + 1]))) if splits else 0

    def __repr__(self) -> str:
        test = f"feature={self.feature}, threshold={self.threshold}, polarity={self.polarity}"
        return f"WeakTree({test}, leaves={self.get_n_leaves()})"

    @cached_property
    def _numbered(self) -> Forest:
        return self._forest.with_leaves(np.arange(len(self.nodes)), 0)

    def apply(self, X: Any) -> NDArray[np.intp]:
        """The node that each row ends in."""
        table = numeric_table(X)
        if table.shape[1] != self.n_features_in_:
            raise ValueError(f"X has {table.shape[1]} features, but the tree is expecting {self.n_features_in_}.")
        return self._numbered.map_scores(table, np.zeros(1), lambda leaves: leaves[0].astype(np.intp), 1)

    def predict(self, X: Any) -> NDArray[Any]:
        """This tree's own classes or targets."""
        answers = self._answers[self.apply(X)]
        return answers if self.classes_ is None else self.classes_.take(answers, mode="clip")

    def get_n_leaves(self) -> int:
        return self._forest.n_leaves

    def get_depth(self) -> int:
        depths = np.zeros(len(self.nodes), int)
        for node in np.flatnonzero(self.nodes["feature"] != LEAF):
            depths[self.nodes["left"][node] :][:2] = depths[node] + 1
        return int(depths.max())

    @property
    def feature_importances_(self) -> Floats:
        gains = self._forest.feature_sums(self.nodes["gain"], self.n_features_in_)
        return gains / (gains.sum() or 1)

    @property
    def tree_(self) -> SimpleNamespace:
        """The structure under scikit-learn's names, with its -1 and -2 in leaves."""
        nodes, splits = self.nodes, self.nodes["feature"] != LEAF
        return SimpleNamespace(
            node_count=len(nodes),
            n_leaves=self.get_n_leaves(),
            max_depth=self.get_depth(),
            children_left=np.where(splits, nodes["left"], -1),
            children_right=np.where(splits, nodes["left"] + 1, -1),
            feature=np.where(splits, nodes["feature"], -2),
            threshold=np.where(splits, nodes["threshold"], -2.0),
            missing_go_to_left=nodes["missing_left"].astype(np.uint8),
        )
