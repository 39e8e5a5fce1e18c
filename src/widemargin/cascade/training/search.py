"""What the searches for a node's best split share. Features compete in a tournament: heats on a few samples, drawn
in proportion to their weights, and then a final on all of them.
"""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from widemargin.boosting.rules import Rule

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

N_FINALISTS = 192
# Each shard holds a tournament of its own. Their number is fixed so that threads cannot change the result.
N_SHARDS = 8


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


def pack_weights(weights: Floats, targets: Floats, length: int) -> NDArray[np.int64]:
    """Integer u and u*z in one word, so that one addition updates a histogram."""
    scaled = weights * (2.0**30 / (weights * np.maximum(np.abs(targets), 1)).sum())
    packed = np.zeros(length, np.int64)
    packed[: len(weights)] = ((scaled * targets).astype(np.int64) << 32) + scaled.astype(np.int64)
    return packed


def best_prefix(rule: Rule, u: Floats, z: Floats, allowed: Mask) -> int | None:
    """How many of the ordered groups, with weights `u` and sums `z`, go left."""
    if not allowed.any():
        return None
    u_left, z_left = np.cumsum(u)[:-1], np.cumsum(z)[:-1]
    u_right, z_right = np.cumsum(u[::-1])[-2::-1], np.cumsum(z[::-1])[-2::-1]
    return int(np.where(allowed, rule.split_score(u_left, z_left, u_right, z_right), -1).argmax()) + 1


def best_features(features: NDArray[np.int32], gains: NDArray[np.float32], count: int) -> NDArray[np.int32]:
    if count >= len(features):
        return features
    return features[np.flatnonzero(gains >= np.partition(gains, -count)[-count])[: 2 * count]]


def draw_by_weight(cumulative: Floats, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Samples in proportion to their weights. Evenly spaced draws follow them more closely than independent ones."""
    return np.searchsorted(cumulative[:-1], (np.arange(count) + rng.random()) * (cumulative[-1] / count), side="right")
