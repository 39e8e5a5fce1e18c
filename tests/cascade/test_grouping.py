"""Grouping by score. OpenCV's grouping is compared with cv2 in test_opencv.py."""

import numpy as np
import pytest

from widemargin.cascade import grouping
from widemargin.cascade.grouping import group_by_score, group_like_opencv
from widemargin.cascade.overlap import intersections, overlaps


def plain_groups(boxes, votes):
    free, groups = np.ones(len(boxes), bool), []
    for best in np.argsort(-votes):
        if free[best]:
            members = free & (overlaps(boxes[[best]], boxes)[0] >= grouping.JOIN_OVERLAP)
            groups.append((votes[members].sum(), np.rint(np.average(boxes[members], 0, votes[members]))))
            free &= ~members
    kept = []
    for _, box in sorted(groups, key=lambda group: -group[0]):
        shares = [intersections(box[None], k[None])[0, 0] / min(box[2:].prod(), k[2:].prod()) for k in kept]
        if max(shares, default=0) <= grouping.YIELD_OVERLAP:
            kept.append(box)
    return sorted(box.tolist() for box in kept)


@pytest.mark.parametrize("seed", range(20))
def test_grouping_by_score_equals_a_plain_loop(seed):
    rng = np.random.default_rng(seed)
    sides = np.rint(10 * 1.1 ** rng.integers(0, 25, 150))
    boxes, votes = np.column_stack([rng.integers(0, 250, (150, 2)), 2 * sides, sides]), rng.random(150)
    assert sorted(group_by_score(boxes, votes).boxes.tolist()) == plain_groups(boxes, votes)


def test_a_group_is_the_weighted_mean_of_its_windows():
    boxes = np.array([[0, 0, 40, 40], [4, 8, 40, 40], [200, 0, 40, 40], [10, 10, 10, 10]])
    votes = np.array([3.0, 1.0, 2.0, 3.5])
    groups = group_by_score(boxes, votes)
    assert groups.boxes.tolist() == [[1, 2, 40, 40], [200, 0, 40, 40]]
    assert groups.totals(votes).tolist() == [4, 2] and groups.labels.tolist() == [0, 0, 1, -1]
    assert group_by_score(boxes, votes, min_neighbors=1).members.tolist() == [2]


def test_many_windows_are_grouped_without_comparing_all_pairs():
    corners = np.argwhere(np.ones((250, 250))) * 50
    boxes = np.hstack([np.concatenate([corners, corners + 1, corners + 2]), np.full((3 * len(corners), 2), 24)])
    assert np.array_equal(group_like_opencv(boxes, 2).boxes[:, :2], corners + 1)
    assert np.array_equal(group_by_score(boxes, np.ones(len(boxes))).boxes[:, :2], corners + 1)
