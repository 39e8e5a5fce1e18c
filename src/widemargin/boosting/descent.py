"""The rounds of gradient boosting (Friedman, "Greedy function approximation", 2001) on a binned table."""

from itertools import pairwise
from queue import SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.memory import aligned_empty
from widemargin._runtime.threads import run_tasks
from widemargin.boosting.derivatives import PADDING, add_leaf_values, sum_exponentials, write_derivatives
from widemargin.boosting.losses import Floats, Loss
from widemargin.boosting.quantiles import fit_leaves
from widemargin.trees.binning import BinnedTable
from widemargin.trees.grower import HistogramGrower, TreeSettings
from widemargin.trees.nodes import LEAF

Tree = tuple[bytes, NDArray[np.uint8]]

# Fixed, so that sums over the rows do not depend on the number of threads.
_ROWS_PER_TASK = 1 << 16
# In rows times columns: the least that repays a second thread, and the most that gives each class its own thread.
_THREADED_VALUES, _CLASS_THREADED_VALUES = 1 << 16, 1 << 23
_EMPTY = np.zeros(0)


class Descent:
    """Holds the training rows' scores, and adds a tree for each output at every `step`."""

    def __init__(
        self,
        table: BinnedTable,
        n_features: int,
        settings: TreeSettings,
        loss: Loss,
        y: Floats,
        weights: Floats | None,
        baseline: Floats,
        n_threads: int,
    ) -> None:
        self._loss, self._rate, self._n_rows = loss, settings.rate, table.n_rows
        self._monotonic = {
            int(c["feature"]): int(c["monotonic"]) for c in table.columns[table.columns["monotonic"] != 0]
        }
        self._padded_y = self._pad(y)
        self._padded_weights = _EMPTY if weights is None else self._pad(weights)
        self._padded_scores = aligned_empty(len(baseline) * len(self._padded_y), np.float64).reshape(len(baseline), -1)
        self._padded_scores[:] = baseline[:, None]
        self._log_sums, self._peaks = np.zeros((2, len(self._padded_y) if len(baseline) > 1 else 0))
        self.y, self.scores = self._padded_y[: len(y)], self._padded_scores[:, : len(y)]
        self.weights = None if weights is None else self._padded_weights[: len(y)]
        self._ranges = list(pairwise([*range(0, len(y), _ROWS_PER_TASK), len(y)]))

        n_values = table.n_rows * (table.n_dense + 2) + len(table.row_tallies)
        n_threads = n_threads if n_values * len(baseline) >= _THREADED_VALUES else 1
        by_class = len(baseline) >= 3 * n_threads and n_values <= _CLASS_THREADED_VALUES and not table.n_spare_columns
        self._class_threads, self._tree_threads = (n_threads, 1) if by_class else (1, n_threads)
        self._growers: SimpleQueue[HistogramGrower] = SimpleQueue()
        for _ in range(self._class_threads):
            self._growers.put(HistogramGrower(table, n_features, settings, self._tree_threads))

    @staticmethod
    def _pad(values: NDArray[Any]) -> NDArray[Any]:
        padded = aligned_empty(-(-len(values) // PADDING) * PADDING, values.dtype)
        padded[: len(values)], padded[len(values) :] = values, 0
        return padded

    def step(self, seed: int) -> list[Tree]:
        """One round. `seed` draws the rows and features."""
        self._loss.adapt(self.y, self.scores, self.weights)
        if len(self.scores) == 1:
            return [self._add_tree(0, seed)]
        self._over_rows(lambda rows: sum_exponentials(self._padded_scores, rows, self._peaks, self._log_sums))
        np.log(self._log_sums[: self._n_rows], out=self._log_sums[: self._n_rows])
        self._log_sums += self._peaks
        return run_tasks(lambda k: self._add_tree(k, seed + k), range(len(self.scores)), self._class_threads)

    def mean_loss(self) -> float:
        def summed(rows: tuple[int, int]) -> float:
            part = slice(*rows)
            losses = self._loss.pointwise(self.y[part], self.scores[:, part])
            return float(losses.sum() if self.weights is None else (losses * self.weights[part]).sum())

        return sum(self._over_rows(summed)) / float(self._n_rows if self.weights is None else self.weights.sum())

    def _over_rows(self, function: Any) -> list[Any]:
        return run_tasks(function, self._ranges, self._tree_threads)

    def _add_tree(self, output: int, seed: int) -> Tree:
        grower, loss, scores = self._growers.get(), self._loss, self._padded_scores[output]
        try:
            parameter = float(output) if self._log_sums.size else loss.parameter
            arguments = loss.kind, parameter, self._padded_y, self._padded_weights, scores, self._log_sums
            sums = self._over_rows(lambda rows: write_derivatives(*arguments, rows, grower.derivatives))
            gradient_total, hessian_total = map(sum, zip(*sums, strict=True))
            if not gradient_total + hessian_total < 1e300:
                raise ValueError("The gradients overflowed. Lower learning_rate, or scale y and sample_weight down.")
            grower.grow(gradient_total, hessian_total, seed, output)
            if loss.refits_leaves:
                self._refit_leaves(grower)
            self._over_rows(lambda rows: add_leaf_values(grower.nodes, grower.leaves, rows, scores))
            return grower.tree()
        finally:
            self._growers.put(grower)

    def _refit_leaves(self, grower: HistogramGrower) -> None:
        """Give each leaf the constant that best fits its residuals."""
        nodes, drawn = grower.nodes, grower.drawn_rows()
        rows = self._padded_y, self._padded_scores[0], self._padded_weights
        # Rows that were not drawn go to one leaf more.
        leaves = grower.leaves if drawn is None else np.where(drawn, grower.leaves, len(nodes))
        values, counts = fit_leaves(*rows, leaves, len(nodes) + 1, *self._loss.leaf_rule())
        nodes["value"] = self._rate * values[:-1]
        if self._monotonic:
            _restore_order(nodes, counts, self._monotonic)


def _restore_order(nodes: NDArray[Any], counts: NDArray[np.intp], monotonic: dict[int, int]) -> None:
    """Clip refitted leaves so that the two sides of each constrained split keep to their side of a mean."""
    values, lefts = nodes["value"], nodes["left"]
    splits = np.flatnonzero(nodes["feature"] != LEAF)
    for node in splits[::-1]:
        children = slice(lefts[node], lefts[node] + 2)
        counts[node], values[node] = counts[children].sum(), np.average(values[children], weights=counts[children])
    low, high = np.full(len(nodes), -np.inf), np.full(len(nodes), np.inf)
    for node in splits:
        children = slice(lefts[node], lefts[node] + 2)
        low[children], high[children] = low[node], high[node]
        values[children] = np.clip(values[children], low[node], high[node])
        if sign := monotonic.get(int(nodes["feature"][node]), 0):
            lower, upper = (lefts[node], lefts[node] + 1)[::sign]
            high[lower] = low[upper] = values[children].mean()
    np.clip(values, low, high, out=values)
