import io
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn import metrics
from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV

from widemargin.boosting import AdaBoostClassifier, HistGradientBoostingRegressor
from widemargin.cascade.model import Cascade, Stage, Tree
from widemargin.features.haar import HaarPool
from widemargin.svm import SVC

matplotlib = pytest.importorskip("matplotlib")
matplotlib.use("agg")

from matplotlib import pyplot  # noqa: E402

from widemargin import plot  # noqa: E402

X, Y = make_blobs(80, centers=[(0, 0), (2, 1)], random_state=0)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def marked(ax):
    return {c.get_label().split(" (")[0]: np.asarray(c.get_offsets()).tolist() for c in ax.collections}


def test_the_textbook_hard_margin():
    points, labels = np.array([[3.0, 3], [4, 3], [1, 1]]), [1, 1, -1]
    given = pyplot.subplots()[1]
    ax = plot.svm_boundary(SVC(kernel="linear", C=1e6).fit(points, labels), points, labels, ax=given)
    assert ax is given
    assert marked(ax)["on the margin"] == [[3, 3], [1, 1]]
    (lines,) = (collection for collection in ax.collections if hasattr(collection, "levels"))
    for level, path in zip([-1, 0, 1], lines.get_paths(), strict=True):
        np.testing.assert_allclose(path.vertices @ [0.5, 0.5] - 2, level, atol=1e-3)


def test_the_marked_rows_are_the_support_vectors_in_the_model_s_roles():
    model = SVC(tol=1e-3).fit(X, Y)
    found = marked(plot.svm_boundary(model, X, Y))
    for name, role in [("on the margin", "on"), ("inside the margin", "inside"), ("misclassified", "misclassified")]:
        assert found[name] == X[model.roles_ == role].tolist()
    assert sum(bar.get_height() for bar in plot.svm_margins(model, X, Y).patches) == len(X)


def test_three_classes_in_a_data_frame():
    frame = pytest.importorskip("pandas").DataFrame(X, columns=["length", "width"])
    model = SVC().fit(frame, np.arange(80) % 3)
    ax = plot.svm_boundary(model, frame, np.arange(80) % 3)
    assert marked(ax)["support vectors"] == model.support_vectors_.tolist()
    assert ax.get_xlabel() == "length"


def test_the_heat_map_holds_each_score_and_rings_the_best():
    search = GridSearchCV(SVC(), {"C": [10, 0.01, 1], "gamma": [100, 0.1]}, cv=3).fit(X, Y)
    ax = plot.search_heat_map(search)
    scores = search.cv_results_["mean_test_score"].reshape(3, 2)[[1, 2, 0]][:, ::-1]
    np.testing.assert_array_equal(ax.images[0].get_array(), scores)
    ((column, row),) = ax.collections[0].get_offsets()
    assert scores[int(row), int(column)] == search.best_score_


def test_the_textbook_weights_set_the_areas():
    points = np.column_stack([np.arange(10.0), np.zeros(10)])
    labels = np.array([1, 1, 1, -1, -1, -1, 1, 1, 1, -1])
    model = AdaBoostClassifier(n_estimators=3, algorithm="discrete").fit(points, labels)
    first, second = plot.boosting_rounds(model, points, labels, rounds=(1, 2))
    areas = [np.concatenate([dots.get_sizes() for dots in ax.collections]) for ax in (first, second)]
    assert np.ptp(areas[0]) == 0
    np.testing.assert_allclose(np.sort(areas[1]) / areas[1].sum(), [1 / 14] * 7 + [1 / 6] * 3)
    with pytest.raises(ValueError, match="no round 4"):
        plot.boosting_rounds(model, points, labels, rounds=(1, 4))


def test_learning_curves_and_importances():
    model = HistGradientBoostingRegressor(max_iter=12).fit(X, X[:, 1])
    (curve,) = plot.learning_curves(model, {"training": (X, X[:, 1])}).lines
    assert curve.get_xydata()[-1] == pytest.approx([12, metrics.root_mean_squared_error(X[:, 1], model.predict(X))])
    ax = plot.importances(model, ["noise", "signal"])
    assert [label.get_text() for label in ax.get_yticklabels()] == ["noise", "signal"]
    assert [bar.get_width() for bar in ax.patches] == sorted(model.feature_importances_)


def test_curves_are_of_the_second_class_or_of_each_against_the_rest():
    labels, scores = np.array(["no", "yes"])[Y], 1 / (1 + np.exp(1 - X[:, 0]))
    for given in (scores, np.column_stack([1 - scores, scores])):
        assert metrics.auc(*plot.roc(labels, given).lines[0].get_data()) == metrics.roc_auc_score(Y, scores)
    three = np.random.default_rng(0).dirichlet([1, 1, 1], 80)
    assert len(plot.precision_recall(np.arange(80) % 3, three).lines) == 3
    assert len(plot.roc(Y, three, classes=[0, 1, 2]).lines) == 2
    assert set(plot.calibration(three.argmax(axis=1), three).lines[-1].get_ydata()) == {1}


def test_labels_stay_text():
    labels = np.array([r"$\frac{1$ to $2$", "_hidden"])[Y]
    model = SVC().fit(X, labels)
    figure, axes = pyplot.subplots(1, 3)
    plot.svm_boundary(model, X, labels, ax=axes[0])
    matrix = plot.confusion_matrix(labels, model.predict(X), ax=axes[1]).images[0].get_array()
    np.testing.assert_array_equal(matrix, metrics.confusion_matrix(labels, model.predict(X)))
    plot.importances([1, 2], np.unique(labels), ax=axes[2])
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg := io.BytesIO(), format="svg")
    texts = [text.strip() for text in ElementTree.fromstring(svg.getvalue()).itertext()]
    assert [texts.count(label) for label in np.unique(labels)] == [4, 4]


def test_features_are_drawn_where_they_lie_in_the_order_asked():
    rects = np.array([[[1, 2, 4, 2], [3, 2, 2, 2], [0] * 4], [[4, 1, 2, 3], [4, 1, 1, 3], [0] * 4]], np.int32)
    pool = HaarPool((8, 8), rects, np.array([[-1, 2, 0]] * 2, np.float32), np.array([False, True]))
    stages = [Stage([Tree([feature], [[0, -1]], [0.0], [-1, 1])], 0) for feature in (1, 0)]
    tilted, upright = plot.cascade_features(SimpleNamespace(cascade=Cascade.from_stages(pool, stages)))
    assert tilted.patches[0].get_xy()[:4].tolist() == [[4, 1], [6, 3], [3, 6], [1, 4]]
    assert upright.patches[1].get_xy()[:4].tolist() == [[3, 2], [5, 2], [5, 4], [3, 4]]
    assert upright.get_title() == "stage 2"


def test_the_gallery_shows_each_box_even_at_the_edge():
    picture = np.zeros((50, 60, 3), np.uint8)
    picture[:10, 50:] = 255
    corner, outside = plot.gallery([(picture, (50, 0, 10, 10), "a.png"), (picture, (500, 0, 10, 10), "b.png")])
    assert (corner.images[0].get_array()[..., 0] == 255).sum() == 100
    assert corner.patches[0].get_bbox().bounds == (50, 0, 10, 10)
    assert not outside.images


def test_detector_curves():
    assert plot.stage_survivors({"background": [0.5, 0.1]}).lines[0].get_xydata().tolist() == [
        [0, 1],
        [1, 0.5],
        [2, 0.1],
    ]
    assert plot.detection_curve([4, 0], [0.9, 0.5]).lines[0].get_xydata().tolist() == [[0, 0.5], [4, 0.9]]
