"""Finding the best split of a tree's node among all the features of a pool.

Haar features compete in a tournament. Every one is rated on 256 samples drawn in proportion to
their weights, the best sixteenth on 1,024, and the best 192 on all samples. The winner's threshold
is then found exactly, on the values that the detector will compute. Neighbouring features are so
alike that little is lost when chance knocks out the very best.

LBP features are far fewer, and have one heat before the final.
"""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.memory import aligned_empty
from widemargin._runtime.threads import run_tasks, split_range
from widemargin.boosting.rules import Rule
from widemargin.cascade.training import split_kernels as kernels
from widemargin.features.haar import HaarPool
from widemargin.features.lbp import LBPPool
from widemargin.features.patches import haar_values, lbp_codes, patch_table

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

# The first table, 625 corners by 256 draws for a 24x24 window, fits a 1 MB cache.
# `screen` keeps standardised values in signed bytes, which holds for at most 2,048 draws.
DRAWS = (256, 1024)
# An LBP split has 256 codes to place, so fewer draws than this would rate mostly noise.
LBP_DRAWS = 768
SEMIFINAL_SHARE = 1 / 16
N_FINALISTS = 192
# Each shard holds a tournament of its own. Their number is fixed so that threads cannot change the result.
N_SHARDS = 8
# Consecutive features share corners, so a shard takes them in runs.
RUN_LENGTH = 64
# Keeps a table's rows from falling on the same cache sets.
ROW_PADDING = 16


class Split(NamedTuple):
    feature: int
    #: A float32 threshold, or the eight words of a subset of LBP codes.
    test: np.float32 | NDArray[np.uint32]
    goes_left: Mask


class Search(Protocol):
    def load(self, patches: NDArray[np.uint8]) -> None:
        """Take the samples of a stage."""

    def best_split(self, rule: Rule, weights: Floats, rng: np.random.Generator) -> Split | None:
        """The best split of the samples whose `weights` are not 0, if there is any."""


def _pack(weights: Floats, targets: Floats, length: int) -> NDArray[np.int64]:
    """Integer u and u*z in one word, so that one addition updates a histogram."""
    scaled = weights * (2.0**30 / (weights * np.maximum(np.abs(targets), 1)).sum())
    packed = np.zeros(length, np.int64)
    packed[: len(weights)] = ((scaled * targets).astype(np.int64) << 32) + scaled.astype(np.int64)
    return packed


def _best_prefix(rule: Rule, u: Floats, z: Floats, allowed: Mask) -> int | None:
    """How many of the ordered groups, with weights `u` and sums `z`, go left."""
    if not allowed.any():
        return None
    u_left, z_left = np.cumsum(u)[:-1], np.cumsum(z)[:-1]
    u_right, z_right = np.cumsum(u[::-1])[-2::-1], np.cumsum(z[::-1])[-2::-1]
    return int(np.where(allowed, rule.split_score(u_left, z_left, u_right, z_right), -1).argmax()) + 1


def _best(features: NDArray[np.int32], gains: NDArray[np.float32], count: int) -> NDArray[np.int32]:
    if count >= len(features):
        return features
    return features[np.flatnonzero(gains >= np.partition(gains, -count)[-count])[: 2 * count]]


def _draw(cumulative: Floats, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Samples in proportion to their weights. Evenly spaced draws follow them more closely than independent ones."""
    return np.searchsorted(cumulative[:-1], (np.arange(count) + rng.random()) * (cumulative[-1] / count), side="right")


class _Heat:
    """One of the tournament's samplings: a table of its draws, and how to rate a cut of them."""

    def __init__(self, n_corners: int, n_draws: int) -> None:
        self.n_draws = n_draws
        self.table = _aligned((n_corners, n_draws + ROW_PADDING))

    def draw(self, rule: Rule, cumulative: Floats, rng: np.random.Generator) -> None:
        self.draws = _draw(cumulative, self.n_draws, rng)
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
        kernels.merge_corners(pool.corner_rows(), pool.weights, self._starts, terms)
        self._terms = terms[: self._starts[-1]].copy()
        shard_of = np.arange(len(pool)) // RUN_LENGTH % N_SHARDS
        shards = (np.flatnonzero(shard_of == shard).astype(np.int32) for shard in range(N_SHARDS))
        self._shards = [shard for shard in shards if len(shard)]

    def load(self, patches: NDArray[np.uint8]) -> None:
        self._exact = patch_table(patches, tilted=self._tilted)
        n_corners, count = len(self._exact.sums), len(patches)
        self._n_columns = -(-count // kernels.COLUMN_MULTIPLE) * kernels.COLUMN_MULTIPLE
        self._table = _aligned((n_corners, self._n_columns + ROW_PADDING))
        filled = self._table[:, :count]
        np.multiply(self._exact.sums[:, :count], self._exact.inverse_norms[:count], out=filled, dtype=np.float32)
        self._table[:, count:] = filled[:, :1]  # a copy of a sample widens no feature's range
        self._by_sample = np.ascontiguousarray(filled.T)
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
        packed = _pack(weights, rule.targets, self._n_columns)
        winners = run_tasks(lambda shard: self._tournament(shard, packed, rule), self._shards, self._n_threads)
        return self._exact_split(max(winners, key=lambda winner: winner[0])[1], rule, weights)

    def _tournament(self, features: NDArray[np.int32], packed: NDArray[np.int64], rule: Rule) -> tuple[float, int]:
        for heat in self._heats:
            gains = np.empty(len(features), np.float32)
            rating = heat.table, heat.positive_bits, heat.expected, heat.factor
            kernels.screen(*rating, self._starts, self._terms, features, gains)
            places = 0 if heat is self._heats[-1] else int(len(features) * SEMIFINAL_SHARE)
            features = _best(features, gains, max(places, self._finalists_per_shard(len(packed))))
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
        n_left = _best_prefix(rule, u, u * rule.targets[order], ordered[:-1] < ordered[1:])
        if n_left is None:
            return None
        below, above = ordered[n_left - 1], ordered[n_left]
        middle = (below + above) / 2
        threshold = middle if middle > below else above
        return Split(feature, threshold, values < threshold)


class LBPSearch:
    def __init__(self, pool: LBPPool, n_threads: int) -> None:
        self._pool, self._n_threads = pool, n_threads
        self._shards = split_range(len(pool), N_SHARDS)

    def load(self, patches: NDArray[np.uint8]) -> None:
        table = patch_table(patches)
        self._codes: list[NDArray[np.uint8]] = []  # frees the last stage's before the next are made
        self._codes = run_tasks(
            lambda shard: np.ascontiguousarray(lbp_codes(self._pool.take(slice(*shard)), table)),
            self._shards,
            self._n_threads,
        )

    def best_split(self, rule: Rule, weights: Floats, rng: np.random.Generator) -> Split | None:
        members = np.flatnonzero(weights).astype(np.uint32)
        packed = _pack(weights[members], rule.targets[members], len(members))
        heat = None
        if len(members) > 2 * LBP_DRAWS:
            drawn, counts = np.unique(_draw(np.cumsum(weights), LBP_DRAWS, rng), return_counts=True)
            heat = drawn.astype(np.uint32), _pack(counts.astype(np.float64), rule.targets[drawn], len(drawn))

        def tournament(codes: NDArray[np.uint8]) -> tuple[float, int]:
            rows = np.arange(len(codes), dtype=np.int32)
            if heat:
                gains = np.empty(len(rows), np.float32)
                kernels.rate_lbp(codes, *heat, rule.least_error, rows, gains)
                rows = _best(rows, gains, max(int(len(rows) * SEMIFINAL_SHARE), N_FINALISTS // N_SHARDS))
            gains = np.empty(len(rows), np.float32)
            kernels.rate_lbp(codes, members, packed, rule.least_error, rows, gains)
            return float(gains.max()), int(rows[gains.argmax()])

        winners = run_tasks(tournament, self._codes, self._n_threads)
        shard = int(np.argmax([gain for gain, _ in winners]))
        row = winners[shard][1]
        codes = self._codes[shard][row]
        u, z = (np.bincount(codes, part, 256).astype(np.float64) for part in (weights, weights * rule.targets))
        order = np.argsort(z / np.where(u > 0, u, 1), kind="stable")
        n_seen = np.cumsum(u[order] > 0)
        n_left = _best_prefix(rule, u[order], z[order], (n_seen[:-1] > 0) & (n_seen[:-1] < n_seen[-1]))
        if n_left is None:
            return None
        left = np.zeros(256, bool)
        left[order[:n_left]] = True
        return Split(self._shards[shard][0] + row, np.packbits(left, bitorder="little").view("<u4"), left[codes])
