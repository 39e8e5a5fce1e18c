import numpy as np
import pytest
from sklearn.metrics import precision_recall_curve

from widemargin.cascade.evaluation import score_detections
from widemargin.io.annotations import LabelledImage


def truth(*boxes, ignored=()):
    return LabelledImage("a.png", np.reshape(boxes, (-1, 4)).astype(float), np.reshape(ignored, (-1, 4)).astype(float))


def test_worked_example():
    objects = [truth((0, 0, 10, 10), (50, 0, 10, 10)), truth((0, 0, 10, 10), (30, 30, 10, 10)), truth()]
    detections = [
        ([(1, 0, 10, 10), (0, 0, 10, 10), (50, 1, 10, 10)], [9, 8, 5]),  # the second repeats the first
        ([(0, 0, 10, 10), (34, 30, 10, 10)], [7, 1]),  # the second overlaps by 6 / 14
        ([(0, 0, 10, 10)], [6]),
    ]
    result = score_detections(detections, objects, min_score=5.5)
    assert (result.n_found, result.n_false_alarms, result.precision, result.recall) == (2, 2, 0.5, 0.5)
    assert result.average_precision == pytest.approx((1 + 2 / 3 + 3 / 5) / 4)
    assert [result.found_at(count) for count in range(4)] == [1, 2, 3, 3]
    assert [miss.score for miss in result.missed] == [-np.inf, 5]
    assert score_detections(detections, objects, overlap=0.4).n_found == 4


def test_curve_with_ties_matches_scikit_learn():
    rng = np.random.default_rng(0)
    correct, scores = rng.random(200) < 0.5, rng.integers(0, 30, 200)
    objects = [truth((0, 0, 9, 9)) if hit else truth() for hit in correct]
    curve = score_detections([([(0, 0, 9, 9)], [score]) for score in scores], objects).curve
    precision, recall, thresholds = precision_recall_curve(correct, scores)
    np.testing.assert_array_equal(curve.thresholds[::-1], thresholds)
    np.testing.assert_allclose(curve.found[::-1] / correct.sum(), recall[:-1])
    np.testing.assert_allclose((curve.found / (curve.found + curve.false_alarms))[::-1], precision[:-1])


@pytest.mark.parametrize(
    ("box", "single", "multi"),
    [((25, 0, 100, 40), 1, 1), ((26, 0, 100, 40), 0, 0), ((20, 7, 100, 40), 0, 0), ((-15, -6, 130, 52), 1, 0)],
)
def test_uiuc_rule(box, single, multi):
    found = [
        score_detections([([box], [1])], [truth((0, 0, 100, 40))], rule=rule).n_found
        for rule in ("uiuc-single", "uiuc")
    ]
    assert found == [single, multi]


def test_ignored_regions_count_neither_way():
    result = score_detections([([(5, 5, 10, 10), (80, 0, 9, 9)], [2, 1])], [truth(ignored=[(0, 0, 50, 50)])])
    assert (result.n_objects, result.n_false_alarms) == (0, 1)


def test_no_detections():
    result = score_detections([([], [])], [truth((0, 0, 9, 9))])
    assert (result.recall, result.average_precision, result.found_at(10)) == (0, 0, 0)
