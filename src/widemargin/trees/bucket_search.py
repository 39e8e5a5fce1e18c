"""The best exact stump for two classes, from each bucket's class weights and the sorted rows of a few buckets.

A side is known by its weights of the two classes. Any split inside a bucket lies in the rectangle between the sides
before and after that bucket. The gain is convex, so the rectangle's corners bound it.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.jit import compiled, inlined
from widemargin._runtime.simd import element, prefetch
from widemargin.trees.exact_splitting import LEAST_SHARE, bar_of, key_of, row_of
from widemargin.trees.intrinsics import as_int, put
from widemargin.trees.presorted import LOOK_AHEAD
from widemargin.trees.records import record

Floats = NDArray[np.float64]

# A bucket's sorted entries are ``start:stop``, of which none is listed until it has been opened.
BUCKET = record("start stop is_constant", "bound")
# The whole table's class weights; then the best split so far, which sends the rows up to an `entry` left.
SEARCH = record(
    "least_error feature bucket entry missing_left",
    "negative positive floor bar key gain left_negative left_positive",
)
# A tile's weights stay in the second-level cache while the features pass over them.
_TILE_ROWS = 1 << 15
TALLIED_TOGETHER = 4


class Buckets(NamedTuple):
    """`sums` has the shape (n_features, 2 * n_buckets), like the codes, and `records` (n_features, n_buckets)."""

    sums: Floats
    records: NDArray[Any]
    #: Twice a row, plus one if it is the last of its value.
    entries: NDArray[np.uint32]


@inlined
def _tally_tile(codes: NDArray[np.uint16], weights: Floats, first: int, feature: int, width: int, sums: Floats) -> None:
    for row in range(first, min(first + _TILE_ROWS, len(weights))):
        weight = element(weights, row)
        for other in range(width):
            code = as_int(element(codes, (feature + other) * codes.shape[1] + row))
            place = (feature + other) * sums.shape[1] + code
            put(sums, place, element(sums, place) + weight)


@compiled(_nrt=False)
def tally(codes: NDArray[np.uint16], weights: Floats, features: tuple[int, int], sums: Floats) -> None:
    """Add up the weights by their codes, for a range of features.

    Where a code repeats, each addition waits for the last, so several features take turns.
    """
    rest = features[1] - (features[1] - features[0]) % TALLIED_TOGETHER
    for first in range(0, len(weights), _TILE_ROWS):
        for feature in range(features[0], rest, TALLIED_TOGETHER):
            _tally_tile(codes, weights, first, feature, TALLIED_TOGETHER, sums)
        for feature in range(rest, features[1]):
            _tally_tile(codes, weights, first, feature, 1, sums)


@compiled(_nrt=False)
def list_rows(codes: NDArray[np.uint16], wanted: NDArray[np.bool_], out: NDArray[np.uint32]) -> int:
    """List the rows whose code is `wanted`, and return their number."""
    count = 0
    for row in range(len(codes)):
        if element(wanted, as_int(element(codes, row))):
            put(out, count, row)
            count += 1
    return count


@inlined
def _gain(s: Any, negative: float, positive: float) -> float:
    """As in `exact_splitting`, for a side with these class weights."""
    whole, weight = s.negative + s.positive, negative + positive
    if s.least_error:
        return (positive - negative - (s.positive - s.negative) / 2) ** 2
    both = max(weight * (whole - weight), LEAST_SHARE * whole * whole / 2)
    return (2 * (positive * s.negative - negative * s.positive)) ** 2 / (whole * both)


@inlined
def _is_allowed(s: Any, weight: float) -> bool:
    whole = s.negative + s.positive
    return min(weight, whole - weight) >= LEAST_SHARE * whole


@inlined
def _offer(s: Any, candidate: tuple[int, int, int], entry: int, negative: float, positive: float) -> None:
    """Candidates come in the order in which ties are to be broken."""
    gain = _gain(s, negative, positive)
    if gain >= s.bar and key_of(gain, s.floor) > s.key and _is_allowed(s, negative + positive):
        s.key, s.gain, s.entry = key_of(gain, s.floor), gain, entry
        s.left_negative, s.left_positive = negative, positive
        s.feature, s.missing_left, s.bucket = candidate


@compiled(_nrt=False)
def search(state: NDArray[Any], buckets: Buckets, weights: Floats, signs: NDArray[np.int8], inside: bool) -> None:
    """Raise each bucket's `bound`, and the `bar` by the splits between buckets; or find the best split, `inside`.

    For the latter, every bucket whose bound reaches the bar must have been opened.
    """
    s, sums, last = state[0], buckets.sums, buckets.records.shape[1] - 1
    for feature in range(len(sums)):
        missing = sums[feature, 2 * last], sums[feature, 2 * last + 1]
        for missing_left in range(2 if missing[0] + missing[1] else 1):
            # The whole is summed in the same order as the sides, so that nothing is left beyond the last.
            negative, positive = whole = missing[0] * missing_left, missing[1] * missing_left
            for at in range(feature * sums.shape[1], (feature + 1) * sums.shape[1] - 2 * missing_left, 2):
                whole = whole[0] + element(sums, at), whole[1] + element(sums, at + 1)
            s.negative, s.positive = whole
            gain = _gain(s, negative, positive)
            for index in range(last):
                bucket, before, at = (
                    buckets.records[feature, index],
                    (negative, positive),
                    feature * sums.shape[1] + 2 * index,
                )
                if element(sums, at) + element(sums, at + 1) == 0:
                    continue
                negative, positive = negative + element(sums, at), positive + element(sums, at + 1)
                if not inside:
                    bound, gain = gain, _gain(s, negative, positive)
                    if not bucket.is_constant:
                        bound = max(bound, _gain(s, before[0], positive), _gain(s, negative, before[1]))
                    bucket.bound = max(bucket.bound, bound, gain)
                    if _is_allowed(s, negative + positive):
                        s.bar = max(s.bar, bar_of(gain, s.floor))
                elif bucket.bound >= s.bar:
                    candidate = feature, missing_left, index
                    if not bucket.is_constant:
                        _walk(s, candidate, buckets.entries, (bucket.start, bucket.stop - 1), before, weights, signs)
                    _offer(s, candidate, bucket.stop - 1, negative, positive)


@inlined
def _walk(s: Any, candidate: Any, entries: Any, span: Any, before: Any, weights: Floats, signs: Any) -> None:
    negative, positive = before
    for entry in range(span[0], span[1]):
        row, ahead = row_of(entries, entry), row_of(entries, min(entry + LOOK_AHEAD, span[1]))
        prefetch(weights, ahead)
        prefetch(signs, ahead)
        share = as_int(element(signs, row) > 0)
        negative, positive = negative + element(weights, row) * (1 - share), positive + element(weights, row) * share
        if element(entries, entry) & 1:
            _offer(s, candidate, entry, negative, positive)
