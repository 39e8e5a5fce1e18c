"""Merging the many windows that find one object.

Boxes are int64 rows of x, y, width, height. They are sorted by their top-left corners, so that a box meets only
those near it, and the time is close to linear in their number.
"""

from typing import NamedTuple

import numpy as np

from widemargin._runtime.jit import compiled, inlined

# A window joins a better one with which it has this intersection over union.
JOIN_OVERLAP = 0.4
# A group gives way to a better one that shares this much of the smaller box.
YIELD_OVERLAP = 0.5


class Groups(NamedTuple):
    """The (n, 4) ``boxes`` of the groups, how many ``members`` each has, and each window's group, or -1."""

    boxes: np.ndarray
    members: np.ndarray
    labels: np.ndarray

    def totals(self, values: np.ndarray) -> np.ndarray:
        """The sum of each group's window ``values``."""
        return np.bincount(self.labels + 1, values, len(self.boxes) + 1)[1:].astype(np.float64)

    def maxima(self, values: np.ndarray) -> np.ndarray:
        """The largest of each group's window ``values``."""
        largest = np.full(len(self.boxes) + 1, -np.inf)
        np.maximum.at(largest, self.labels, values)
        return largest[:-1]

    def keep(self, kept: np.ndarray) -> Groups:
        """The groups for which the mask ``kept`` holds."""
        numbers = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)
        return Groups(self.boxes[kept], self.members[kept], numbers[self.labels])


def ungrouped(boxes: np.ndarray) -> Groups:
    """Every window on its own."""
    return Groups(boxes.astype(np.int64), np.ones(len(boxes), np.int64), np.arange(len(boxes)))


def group_like_opencv(boxes: np.ndarray, min_neighbors: int, eps: float = 0.2) -> Groups:
    """OpenCV's ``groupRectangles``: chains of similar boxes are averaged, in the order of their first members.

    A group needs more than ``min_neighbors`` members, and gives way to a larger group that encloses it.
    """
    if min_neighbors <= 0 or not len(boxes):
        return ungrouped(boxes)
    boxes = boxes.astype(np.int64, order="C")
    groups = Groups(*_average_chains(boxes, *_by_corner(boxes), min(int(min_neighbors), len(boxes)), float(eps)))
    if len(groups.boxes) < 2:
        return groups
    kept = _not_enclosed(groups.boxes, groups.members, *_by_corner(groups.boxes), float(eps))
    return groups if np.count_nonzero(kept) == len(kept) else groups.keep(kept)


def group_by_score(boxes: np.ndarray, votes: np.ndarray, min_neighbors: int = 0) -> Groups:
    """Each window joins the best one that it overlaps, and a group's box is their mean, weighted by ``votes``.

    A group needs more than ``min_neighbors`` members, and gives way to one with more votes that covers it.
    """
    if not len(boxes):
        return ungrouped(boxes)
    boxes, weights = boxes.astype(np.int64), np.maximum(votes, 1e-9)
    labels = _join_best(boxes, np.argsort(-votes, kind="stable"), *_by_corner(boxes), JOIN_OVERLAP)
    members = np.bincount(labels)
    sums = np.column_stack([np.bincount(labels, side * weights) for side in boxes.T])
    means = np.rint(sums / np.bincount(labels, weights)[:, None])
    groups = Groups(means.astype(np.int64), members, labels).keep(members > min_neighbors)
    ranking = np.argsort(-groups.totals(weights), kind="stable")
    return groups.keep(_not_covered(groups.boxes, ranking, *_by_corner(groups.boxes), YIELD_OVERLAP))


def clipped(boxes: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Boxes cut to a picture of ``shape``, as int32, and which of them have any area left."""
    low = np.maximum(boxes[:, :2], 0)
    sides = np.minimum(boxes[:, :2] + boxes[:, 2:], shape[1::-1]) - low
    return np.concatenate([low, sides], axis=1).astype(np.int32), (sides > 0).all(axis=1)


def _by_corner(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order of the boxes by y and then x, and their sort keys in that order."""
    keys = (boxes[:, 1] << 32) + boxes[:, 0]
    order = keys.argsort()
    return order, keys[order]


@inlined
def _next_within(keys: np.ndarray, at: int, left: int, top: int, right: int, bottom: int) -> int:
    """The first place from ``at`` on whose corner is in a region, edges included; ``len(keys)`` if there is none."""
    left, right = max(left, -(1 << 31)), min(right, (1 << 31) - 1)
    while at < len(keys):
        y = (keys[at] + (1 << 31)) >> 32
        x = keys[at] - (y << 32)
        if y > bottom or left > right:
            break
        if y >= top and left <= x <= right:
            return at
        wanted, end = (max(top, y + (x > right)) << 32) + left, len(keys)
        at += 1
        while at < end:
            middle = (at + end) >> 1
            if keys[middle] < wanted:
                at = middle + 1
            else:
                end = middle
    return len(keys)


@inlined
def _box(boxes: np.ndarray, index: int) -> tuple[int, int, int, int]:
    return boxes[index, 0], boxes[index, 1], boxes[index, 2], boxes[index, 3]


@inlined
def _root(parents: np.ndarray, index: int) -> int:
    while parents[index] != index:
        parents[index] = parents[parents[index]]
        index = parents[index]
    return index


@inlined
def _chain_similar(boxes: np.ndarray, order: np.ndarray, keys: np.ndarray, eps: float, parents: np.ndarray) -> int:
    """Write each box's group into ``parents``, and return the number of groups."""
    for index in range(len(boxes)):
        parents[index] = index
    for place in range(len(boxes)):
        x, y, width, height = _box(boxes, order[place])
        reach = np.int64(eps * (width + height) * 0.5)
        at = place
        while True:
            at = _next_within(keys, at + 1, x - reach, y, x + reach, y + reach)
            if at == len(keys):
                break
            x2, y2, width2, height2 = _box(boxes, order[at])
            apart = max(abs(x - x2), abs(y - y2), abs(x + width - x2 - width2), abs(y + height - y2 - height2))
            if apart <= eps * (min(width, width2) + min(height, height2)) * 0.5:
                one, other = _root(parents, order[place]), _root(parents, order[at])
                parents[max(one, other)] = min(one, other)
    # A parent always precedes its child, so it has its final number by the time that the child asks.
    n_groups = 0
    for index in range(len(boxes)):
        if parents[index] == index:
            parents[index], n_groups = n_groups, n_groups + 1
        else:
            parents[index] = parents[parents[index]]
    return n_groups


@compiled
def _average_chains(
    boxes: np.ndarray, order: np.ndarray, keys: np.ndarray, min_neighbors: int, eps: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The fields of ``Groups``, for the chains that have enough members."""
    labels = np.empty(len(boxes), np.int64)
    n_groups, n_kept = _chain_similar(boxes, order, keys, eps, labels), 0
    sums, members, numbers = (
        np.empty((n_groups, 4), np.int64),
        np.empty(n_groups, np.int64),
        np.empty(n_groups, np.int64),
    )
    for group in range(n_groups):
        members[group] = sums[group, 0] = sums[group, 1] = sums[group, 2] = sums[group, 3] = 0
    for index in range(len(boxes)):
        members[labels[index]] += 1
        for side in range(4):
            sums[labels[index], side] += boxes[index, side]
    for group in range(n_groups):
        numbers[group] = -1
        if members[group] > min_neighbors:
            for side in range(4):  # In float32, as OpenCV rounds.
                sums[n_kept, side] = np.rint(
                    np.float32(sums[group, side]) * (np.float32(1) / np.float32(members[group]))
                )
            members[n_kept], numbers[group], n_kept = members[group], n_kept, n_kept + 1
    for index in range(len(boxes)):
        labels[index] = numbers[labels[index]]
    return sums[:n_kept], members[:n_kept], labels


@compiled
def _not_enclosed(
    boxes: np.ndarray, members: np.ndarray, order: np.ndarray, keys: np.ndarray, eps: float
) -> np.ndarray:
    kept = np.ones(len(boxes), np.bool_)
    for outer in range(len(boxes)):
        x, y, width, height = _box(boxes, outer)
        across, down = np.int64(np.rint(width * eps)), np.int64(np.rint(height * eps))
        right, bottom, at = x + width + across, y + height + down, -1
        while True:
            at = _next_within(keys, at + 1, x - across, y - down, right, bottom)
            if at == len(keys):
                break
            inner = order[at]
            x2, y2, width2, height2 = _box(boxes, inner)
            weaker = members[outer] > max(3, members[inner]) or members[inner] < 3
            if inner != outer and weaker and x2 + width2 <= right and y2 + height2 <= bottom:
                kept[inner] = False
    return kept


@inlined
def _areas(boxes: np.ndarray, one: int, other: int) -> tuple[int, int, int]:
    """The area that two boxes share, and the area of each."""
    x, y, width, height = _box(boxes, one)
    x2, y2, width2, height2 = _box(boxes, other)
    across, down = min(x + width, x2 + width2) - max(x, x2), min(y + height, y2 + height2) - max(y, y2)
    return max(across, 0) * max(down, 0), width * height, width2 * height2


@compiled
def _join_best(
    boxes: np.ndarray, ranking: np.ndarray, order: np.ndarray, keys: np.ndarray, overlap: float
) -> np.ndarray:
    labels, n_groups = np.full(len(boxes), -1, np.int64), 0
    for best in ranking:
        if labels[best] >= 0:
            continue
        x, y, width, height = _box(boxes, best)
        left, top, at = x - np.int64(width / overlap), y - np.int64(height / overlap), -1
        while True:
            at = _next_within(keys, at + 1, left, top, x + width, y + height)
            if at == len(keys):
                break
            shared, area, area2 = _areas(boxes, best, order[at])
            if labels[order[at]] < 0 and shared >= overlap * (area + area2 - shared):
                labels[order[at]] = n_groups
        n_groups += 1
    return labels


@compiled
def _not_covered(
    boxes: np.ndarray, ranking: np.ndarray, order: np.ndarray, keys: np.ndarray, overlap: float
) -> np.ndarray:
    """A search may miss larger boxes, so each box both gives way to those kept and rules out those to come."""
    kept, ruled_out = np.zeros(len(boxes), np.bool_), np.zeros(len(boxes), np.bool_)
    rivals = np.empty(len(boxes), np.int64)
    for group in ranking:
        x, y, width, height = _box(boxes, group)
        at, n_rivals = -1, 0
        while not ruled_out[group]:
            at = _next_within(keys, at + 1, x - width, y - height, x + width, y + height)
            if at == len(keys):
                kept[group] = True
                for rival in range(n_rivals):
                    ruled_out[rivals[rival]] = True
                break
            shared, area, area2 = _areas(boxes, group, order[at])
            if order[at] != group and shared > overlap * min(area, area2):
                ruled_out[group] = kept[order[at]]
                rivals[n_rivals], n_rivals = order[at], n_rivals + 1
    return kept
