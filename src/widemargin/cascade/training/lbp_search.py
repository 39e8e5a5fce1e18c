"""Finding the best split among LBP features. They are far fewer than Haar features, and have one heat."""

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.threads import run_tasks
from widemargin.boosting.rules import Rule
from widemargin.cascade.training.lbp_kernels import N_CODES, codes_of, rate_lbp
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
from widemargin.features.lbp import LBPPool
from widemargin.features.patch_table import patch_sums

# A split has 256 codes to place, so much fewer draws than this would rate mostly noise.
DRAWS = 512
FINAL_SHARE = 1 / 32
# Most codes are met by a handful of samples, or none. So each is ranked as if it also had this many samples that
# are like those of similar codes. On validation faces and cars, that lowers both misses and false alarms.
PRIOR_SAMPLES = 12
# How much a code counts as like another, for each bit in which they differ.
LIKENESS_PER_BIT = 0.15


def _of_similar_codes(sums: Floats) -> Floats:
    """For each code, the sum of the other codes' `sums`, weighted by their likeness."""
    spread, codes = sums, np.arange(N_CODES)
    for bit in range(8):
        spread = spread + LIKENESS_PER_BIT * spread[codes ^ (1 << bit)]
    return spread - sums


class LBPSearch:
    def __init__(self, pool: LBPPool, n_threads: int) -> None:
        self._cells, self._width, self._n_threads = pool.cells, pool.window[0], n_threads
        # Sums may wrap, as long as a cell's own sum fits.
        self._dtype = np.uint16 if 255 * pool.cells[:, 2:].prod(axis=1).max() < 2**16 else np.int32
        self._shards = np.array_split(np.arange(len(pool), dtype=np.int32), min(N_SHARDS, len(pool)))

    def load(self, patches: NDArray[np.uint8]) -> None:
        vars(self).update(_sums=None)  # The last stage's memory serves again.
        self._patches = patches
        self._sums = patch_sums(patches, self._dtype, n_threads=self._n_threads)[0]

    def best_split(self, rule: Rule, weights: Floats, rng: np.random.Generator) -> Split | None:
        rounds = [(self._sums, pack_weights(weights, rule.targets, len(weights)))]
        if np.count_nonzero(weights) > 2 * DRAWS:
            drawn, counts = np.unique(draw_by_weight(np.cumsum(weights), DRAWS, rng), return_counts=True)
            packed = pack_weights(counts.astype(np.float64), rule.targets[drawn], len(drawn))
            rounds.insert(0, (patch_sums(self._patches[drawn], self._dtype)[0], packed))

        def tournament(features: NDArray[np.int32]) -> tuple[float, int]:
            for sums, packed in rounds:
                gains = np.empty(len(features), np.float32)
                rate_lbp(sums, self._width, packed, rule.least_error, self._cells, features, gains)
                if sums is not self._sums:
                    places = max(int(len(features) * FINAL_SHARE), N_FINALISTS // N_SHARDS)
                    features = best_features(features, gains, places)
            return float(gains.max()), int(features[gains.argmax()])

        winners = run_tasks(tournament, self._shards, self._n_threads)
        return self._exact_split(max(winners, key=lambda winner: winner[0])[1], rule, weights)

    def _exact_split(self, feature: int, rule: Rule, weights: Floats) -> Split | None:
        codes = codes_of(self._sums, self._width, self._cells, feature)[: len(weights)]
        u, z = (np.bincount(codes, part, N_CODES).astype(np.float64) for part in (weights, weights * rule.targets))
        typical_weight = np.square(weights).sum() / weights.sum()
        prior, prior_means = PRIOR_SAMPLES * typical_weight, _of_similar_codes(z) / (_of_similar_codes(u) + 1e-300)
        order = np.argsort((z + prior * prior_means) / (u + prior), kind="stable")
        n_seen = np.cumsum(u[order] > 0)
        n_left = best_prefix(rule, u[order], z[order], (n_seen[:-1] > 0) & (n_seen[:-1] < n_seen[-1]))
        if n_left is None:
            return None
        left = np.zeros(N_CODES, bool)
        left[order[:n_left]] = True
        return Split(feature, np.packbits(left, bitorder="little").view("<u4"), left[codes])
