"""Exact stumps for two classes on a large dense table, without sorting it.

Each round sums the weights in every feature's buckets, reading memory in order. Only the buckets that could hold the
best split are opened: their rows are fetched and sorted, once for all rounds. The stump is that of `ExactGrower`.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.threads import run_tasks, split_range
from widemargin.trees.bucket_search import BUCKET, SEARCH, TALLIED_TOGETHER, Buckets, list_rows, search, tally
from widemargin.trees.buckets import code_table
from widemargin.trees.columns import sample_common
from widemargin.trees.exact_grower import ExactSettings
from widemargin.trees.exact_splitting import TIE
from widemargin.trees.forest import NO_SETS
from widemargin.trees.matrix import as_matrix, midpoint
from widemargin.trees.nodes import LEAF, NODE, NUMERIC
from widemargin.trees.records import filled_record

Rows = NDArray[np.int32]

# Sorted columns skip each feature's common value, and are quicker while their weights stay in the cache.
_FEWEST_ROWS, _LEAST_UNCOMMON_SHARE = 200_000, 0.25
_SAMPLE_ROWS = 1 << 12
# A feature's sums should fit the first-level cache.
_MOST_BUCKETS = 2048
_VALUES_PER_TASK = 1 << 26


def suits_buckets(X: Any, rows: Rows, settings: ExactSettings) -> bool:
    """Whether `BucketStumps` can grow such trees, and sooner than an `ExactGrower`."""
    if len(rows) < _FEWEST_ROWS or not isinstance(X, np.ndarray):
        return False
    if settings != ExactSettings(least_error=settings.least_error):
        return False
    common, sample = sample_common(X, rows)
    share = float(np.mean((sample != common) & (sample == sample)))
    return share >= max(_LEAST_UNCOMMON_SHARE, _FEWEST_ROWS / len(rows))


class BucketStumps:
    """Used as an `ExactGrower` of SIGNS is. All `weights` must be positive, and `targets` must not change."""

    def __init__(self, X: Any, rows: Rows, signs: NDArray[Any], least_error: bool, n_threads: int) -> None:
        self._X, self._rows, self._least_error, self._n_threads = X, rows, least_error, n_threads
        self.targets, self.weights = signs.astype(np.int8), np.empty(len(rows))
        self.leaves, self.nodes = np.zeros(len(rows), np.int32), np.zeros(0, NODE)
        n_buckets = min(math.isqrt(len(rows)) + 4, _MOST_BUCKETS)
        sample = np.sort(X[rows[:: max(1, len(rows) // _SAMPLE_ROWS)]], axis=0)
        self._codes = code_table(as_matrix(X), rows, sample, signs > 0, n_buckets, n_threads)
        self._sums = np.zeros((X.shape[1], 2 * n_buckets))
        self._records = np.zeros((X.shape[1], n_buckets), BUCKET)
        self._entries, self._n_entries = np.empty(0, np.uint32), 0

    def grow(self) -> None:
        records, sums = self._records, self._sums
        sums.fill(0)
        parts = split_range(len(sums), self._n_threads * (1 + self._codes.size // _VALUES_PER_TASK), TALLIED_TOGETHER)
        run_tasks(lambda part: tally(self._codes, self.weights, part, sums), parts, self._n_threads)
        negative, positive = sums[0, ::2].sum(), sums[0, 1::2].sum()
        floor = 1e-15 * (negative + positive) * (negative + positive if self._least_error else 4)
        state = filled_record(SEARCH, least_error=self._least_error, floor=floor, bar=-floor, key=-1)
        records["bound"] = -np.inf
        search(state, Buckets(sums, records, self._entries), self.weights, self.targets, False)
        self._open((records["bound"] >= state["bar"]) & (records["stop"] == 0))
        search(state, Buckets(sums, records, self._entries), self.weights, self.targets, True)
        best = state[0]
        left = best["left_negative"], best["left_positive"]
        sides = np.array([(negative, positive), left, (negative - left[0], positive - left[1])])
        sides = sides[: 3 if best["key"] >= 0 else 1]
        self.nodes = nodes = np.zeros(len(sides), NODE)
        nodes["feature"], nodes["category_set"] = LEAF, NUMERIC
        nodes["value"] = (sides[:, 1] - sides[:, 0]) / sides.sum(axis=1)
        nodes["output"] = nodes["value"] > TIE
        if len(nodes) == 1:
            self.leaves.fill(0)
        else:
            self._split(best, 2 * sum(left) > (negative + positive) * (1 + TIE))

    def tree(self) -> tuple[bytes, NDArray[np.uint8]]:
        return self.nodes.tobytes(), NO_SETS

    def _open(self, wanted: NDArray[np.bool_]) -> None:
        """List the sorted rows of these buckets."""
        features = np.flatnonzero(wanted.any(axis=1)).tolist()
        opened = run_tasks(lambda feature: self._sort(feature, wanted[feature]), features, self._n_threads)
        for feature, (entries, lengths) in zip(features, opened, strict=True):
            start, self._n_entries = self._n_entries, self._n_entries + len(entries)
            if self._n_entries > len(self._entries):
                self._entries = np.concatenate([self._entries[:start], np.empty(self._n_entries, np.uint32)])
            self._entries[start : self._n_entries] = entries
            records, stops = self._records[feature], np.cumsum(lengths)
            records["start"][wanted[feature]] = start + stops - lengths
            records["stop"][wanted[feature]] = start + stops
            records["is_constant"][wanted[feature]] = np.add.reduceat(entries & 1, stops - lengths) == 1

    def _sort(self, feature: int, wanted: NDArray[np.bool_]) -> tuple[NDArray[np.uint32], NDArray[np.intp]]:
        """The entries of some of a feature's buckets, and how many each has."""
        codes, found = self._codes[feature, : len(self._rows)], np.empty(len(self._rows), np.uint32)
        found = found[: list_rows(codes, wanted.repeat(2), found)]
        lengths = np.bincount(codes[found] >> 1, minlength=len(wanted))[wanted]
        values = self._X[:, feature][self._rows[found]]
        order = np.argsort(values)
        values = values[order]
        return 2 * found[order] + np.append(values[1:] != values[:-1], True), lengths

    def _split(self, best: Any, left_is_heavier: bool) -> None:
        feature, index, root = best["feature"], best["bucket"], self.nodes[0]
        codes, records, sums = self._codes[feature, : len(self._rows)], self._records[feature], self._sums[feature]
        has_missing, beyond = sums[-2:].any(), self._entries[best["entry"] + 1 : records["stop"][index]]
        np.add(codes > int(2 * index + 1), 1, out=self.leaves, dtype=np.int32)
        self.leaves[beyond >> 1] = 2
        if best["missing_left"]:
            self.leaves -= codes >= len(sums) - 2
        if not len(beyond):
            beyond = self._entries[records["start"][index + 1 + np.flatnonzero(sums[2 * index + 2 : -2])[:1] // 2]]
        root["feature"], root["left"], root["gain"], root["threshold"] = feature, 1, best["gain"], np.inf
        root["missing_left"] = best["missing_left"] if has_missing else left_is_heavier
        if len(beyond):
            rows = self._rows[[self._entries[best["entry"]] >> 1, beyond[0] >> 1]]
            with np.errstate(all="ignore"):
                root["threshold"] = midpoint(*self._X[rows, feature].astype(np.float64))
