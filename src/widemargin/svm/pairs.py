"""The one-against-one problems of a classification, laid end to end."""

from copy import copy

import numpy as np

from widemargin.svm.classes import Classes
from widemargin.svm.formulations import margin_dual
from widemargin.svm.gram import Gram
from widemargin.svm.products import Array
from widemargin.svm.resources import Resources
from widemargin.svm.solutions import Solutions


class Pairs:
    """The variables of every pair of classes in turn, (0, 1), (0, 2), ..., each with its first class first.

    ``rows`` are the data rows in order of class. Each variable has a ``position`` there, a ``sign``, and the class
    that its row is set against, its ``rival``. ``class_sizes`` and ``class_starts`` have two entries for each pair.
    """

    def __init__(self, classes: Classes) -> None:
        self.n_classes = n_classes = len(classes.names)
        order = np.argsort(classes.labels.astype(np.min_scalar_type(n_classes)), kind="stable")
        counts = np.bincount(classes.labels)
        self.rows, self.starts = order if classes.kept is None else classes.kept[order], counts.cumsum() - counts
        self.members = np.array([(i, j) for i in range(n_classes) for j in range(i + 1, n_classes)])
        self._lay_out(counts[self.members.ravel()])
        shifts = self.starts[self.members.ravel()] - self.class_starts
        self.positions = np.arange(self.edges[-1]) + shifts.repeat(self.class_sizes)
        self.rivals = self.members[:, ::-1].ravel().repeat(self.class_sizes)
        self.weights = (classes.row_weight * classes.class_weight[classes.labels])[order][self.positions]
        self._matrix: dict[np.dtype, Array] = {}

    def _lay_out(self, class_sizes: Array) -> None:
        ends = class_sizes.cumsum()
        self.class_sizes, self.class_starts = class_sizes, ends - class_sizes
        self.edges = np.concatenate([[0], ends[1::2]])
        self.sizes = self.edges[1:] - self.edges[:-1]
        self.signs = np.array([1.0, -1.0] * len(self.sizes)).repeat(class_sizes)

    def unsolved(self, C: float) -> Solutions:
        """The soft-margin problems, at zero."""
        return Solutions.unsolved(
            margin_dual(self.rows[self.positions], self.signs, C * self.weights), self.signs, self.edges
        )

    def without(self, is_held_out: Array) -> Pairs:
        """The same problems once for each row of a mask over the variables. Those that it marks have no weight."""
        folds = copy(self)
        folds._lay_out(np.tile(self.class_sizes, len(is_held_out)))
        folds.positions, folds.weights = (
            np.tile(self.positions, len(is_held_out)),
            (self.weights * ~is_held_out).ravel(),
        )
        return folds

    def kernel_matrix(self, gram: Gram, resources: Resources) -> Array:
        """The kernel among all the ``rows``. It is kept, for each C of a path and for the folds."""
        if gram.dtype not in self._matrix:
            n_rows = len(self.rows)
            matrix = resources.buffer("all pairs", n_rows * gram.padded(n_rows), gram.dtype).reshape(n_rows, -1)
            gram.store_block(*gram.both_sides(self.rows, resources), matrix, np.arange(n_rows), resources)
            self._matrix.clear()
            self._matrix[gram.dtype] = matrix
        return self._matrix[gram.dtype]
