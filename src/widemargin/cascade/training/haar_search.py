"""Finding the best split among Haar features.

Every one is rated on 256 drawn samples, the best sixteenth on 1,024, and the best 192 on all samples. The winner's
threshold is then found exactly, on the values that the detector will compute. Neighbouring features are so alike
that little is lost when chance knocks out the very best.
"""

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.memory import aligned_empty
from widemargin._runtime.threads import run_tasks, split_range
from widemargin.boosting.rules import Rule
from widemargin.cascade.training import haar_kernels as kernels
from widemargin.cascade.training.search import (
    N_FINALISTS,
    N_SHARDS,
    Floats,
    Split,
    best_features,
    best_prefix,
    draw_by_weight,
    pack_weights,
)
from widemargin.features.haar import HaarPool
from widemargin.features.patch_table import patch_table
from widemargin.features.patches import haar_values

# The first table, 625 corners by 256 draws for a 24x24 window, fits a 1 MB cache.
# `screen` keeps standardised values in signed bytes, which holds for at most 2,048 draws.
DRAWS = (256, 1024)
SEMIFINAL_SHARE = 1 / 16
# Consecutive features share corners, so a shard takes them in runs.
RUN_LENGTH = 64
# Keeps a table's rows from falling on the same cache sets.
ROW_PADDING = 16


class _Heat:
    """One of the tournament's samplings: a table of its draws, and how to rate a cut of them."""

    def __init__(self, n_corners: int, n_draws: int) -> None:
        self.n_draws = n_draws
        self.table = _aligned((n_corners, n_draws + ROW_PADDING))

    def draw(self, rule: Rule, cumulative: Floats, rng: np.random.Generator) -> None:
        self.draws = draw_by_weight(cumulative, self.n_draws, rng)
        positive = rule.targets[self.draws] > 0
        self.positive_bits = np.packbits(positive, bitorder="little").view(np.int64)
        n_left = np.arange(self.n_draws + 1, dtype=np.float32)
        n_positive = np.float32(positive.sum())
        if rule.least_error:
            self.expected: np.ndarray = n_left / 2 + (2 * n_positive - self.n_draws) / 4
            self.factor = np.ones_like(n_left)
        else:
            self.expected = n_left * (n_positive / self.n_draws)
            self.factor = 1 / np.maximum(n_left * (self.n_draws - n_left), 1)


def _aligned(shape: tuple[int, int]) -> NDArray[np.float32]:
    return aligned_empty(shape[0] * shape[1], np.float32).reshape(shape)


class HaarSearch:
    """With `exhaustive`, every feature is a finalist."""

    def __init__(self, pool: HaarPool, n_threads: int, exhaustive: bool = False) -> None:
        self._pool, self._n_threads, self._exhaustive = pool, n_threads, exhaustive
        self._tilted = bool(pool.tilted.any())
        self._starts, terms = np.empty(len(pool) + 1, np.int32), np.empty(12 * len(pool), np.int32)
        kernels.merge_corners(pool.rects, pool.weights, pool.tilted, *pool.window, self._starts, terms)
        self._terms = terms[: self._starts[-1]].copy()
        runs = np.arange(-(-len(pool) // RUN_LENGTH) * RUN_LENGTH, dtype=np.int32).reshape(-1, RUN_LENGTH)
        shards = (runs[first::N_SHARDS].ravel() for first in range(min(N_SHARDS, len(runs))))
        self._shards = [shard[shard < len(pool)] for shard in shards]

    def load(self, patches: NDArray[np.uint8]) -> None:
        vars(self).update(_exact=None, _table=None, _by_sample=None)  # The last stage's memory serves again.
        self._exact = exact = patch_table(patches, self._tilted, n_threads=self._n_threads)
        n_corners, count = len(exact.sums), len(patches)
        self._n_columns = -(-count // kernels.COLUMN_MULTIPLE) * kernels.COLUMN_MULTIPLE
        self._table = _aligned((n_corners, self._n_columns + ROW_PADDING))
        self._by_sample = np.empty((count, n_corners), np.float32)

        def normalise(span: tuple[int, int]) -> None:
            part = slice(*span)
            np.multiply(exact.sums[:, part], exact.inverse_norms[part], out=self._table[:, part], dtype=np.float32)
            self._by_sample[part] = self._table[:, part].T

        run_tasks(normalise, split_range(count, count // kernels.COLUMN_MULTIPLE, 16), self._n_threads)
        self._table[:, count:] = self._table[:, :1]  # a copy of a sample widens no feature's range
        # A heat with as many draws as there are samples would cost as much as the final.
        n_draws = [] if self._exhaustive else [n for n in DRAWS if n < count]
        self._heats = [_Heat(n_corners, n) for n in n_draws or DRAWS[: not self._exhaustive]]

    def best_split(self, rule: Rule, weights: Floats, rng: np.random.Generator) -> Split | None:
        cumulative = np.cumsum(weights * np.abs(rule.targets))
        for heat in self._heats:
            heat.draw(rule, cumulative, rng)

        def gather(rows: tuple[int, int]) -> None:
            for heat in self._heats:
                kernels.gather_centred(self._by_sample, heat.draws, *rows, heat.table)

        run_tasks(gather, split_range(len(self._table), self._n_threads), self._n_threads)
        packed = pack_weights(weights, rule.targets, self._n_columns)
        winners = run_tasks(lambda shard: self._tournament(shard, packed, rule), self._shards, self._n_threads)
        return self._exact_split(max(winners, key=lambda winner: winner[0])[1], rule, weights)

    def _tournament(self, features: NDArray[np.int32], packed: NDArray[np.int64], rule: Rule) -> tuple[float, int]:
        for heat in self._heats:
            gains = np.empty(len(features), np.float32)
            rating = heat.table, heat.positive_bits, heat.expected, heat.factor
            kernels.screen(*rating, self._starts, self._terms, features, gains)
            places = 0 if heat is self._heats[-1] else int(len(features) * SEMIFINAL_SHARE)
            features = best_features(features, gains, max(places, self._finalists_per_shard(len(packed))))
        gains = np.empty(len(features), np.float32)
        kernels.rate_haar(self._table, packed, rule.least_error, self._starts, self._terms, features, gains)
        return float(gains.max()), int(features[gains.argmax()])

    def _finalists_per_shard(self, n_samples: int) -> int:
        """Where samples are few, finalists are cheap and stand in for a second heat."""
        return N_FINALISTS * max(1, 8192 // n_samples) // N_SHARDS

    def _exact_split(self, feature: int, rule: Rule, weights: Floats) -> Split | None:
        values = haar_values(self._pool.take([feature]), self._exact)[0]
        members = np.flatnonzero(weights)
        order = members[np.argsort(values[members])]
        ordered, u = values[order], weights[order]
        n_left = best_prefix(rule, u, u * rule.targets[order], ordered[:-1] < ordered[1:])
        if n_left is None:
            return None
        below, above = ordered[n_left - 1], ordered[n_left]
        middle = (below + above) / 2
        threshold = middle if middle > below else above
        return Split(feature, threshold, values < threshold)
