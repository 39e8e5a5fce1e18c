import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm as peer
from sklearn.datasets import make_classification, make_moons
from sklearn.kernel_approximation import Nystroem
from sklearn.utils.estimator_checks import check_estimator

import widemargin
from widemargin.svm import LinearSVC, NystroemSVC

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
X, Y = make_classification(3000, 6, n_informative=4, n_classes=3, random_state=0)


def test_scikit_learn_checks():
    check_estimator(NystroemSVC(), on_skip=None)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
def test_with_every_row_a_landmark_it_is_the_exact_svm(kernel):
    rows, y, weights = X[:150], Y[:150] == 1, np.arange(150) % 3 + 1.0
    options = {"kernel": kernel, "C": 2, "gamma": 0.2, "coef0": 1}
    expected = peer.SVC(tol=1e-7, **options).fit(rows, y, weights).decision_function(X)
    found = NystroemSVC(loss="hinge", **options).fit(rows, y, weights).decision_function(X)
    np.testing.assert_allclose(found, expected, atol=1e-3 * np.abs(expected).max())


def test_it_is_the_linear_svm_on_nystroem_features():
    model = NystroemSVC(n_components=40).fit(X, Y)
    assert model.gamma_ == pytest.approx(1 / (6 * X.var()))
    features = Nystroem(gamma=model.gamma_, n_components=40).fit(model.components_).transform(X)
    expected = LinearSVC().fit(features, Y).decision_function(features)
    np.testing.assert_allclose(model.decision_function(X), expected, rtol=1e-3, atol=1e-3)  # for the ridge


def test_a_few_landmarks_come_close_to_the_exact_svm():
    rows, y = make_moons(6000, noise=0.25, random_state=0)
    exact = peer.SVC(gamma=2).fit(rows[:3000], y[:3000]).score(rows[3000:], y[3000:])
    model = NystroemSVC(gamma=2, n_components=30).fit(rows[:3000], y[:3000])
    assert model.score(rows[3000:], y[3000:]) > exact - 0.005


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_memory_and_threads_do_not_change_the_answer(loss):
    stored, one, two = (
        NystroemSVC(n_components=40, loss=loss, memory_limit=limit, n_jobs=n_jobs).fit(X, Y)
        for limit, n_jobs in [(100, 2), (0.2, 1), (0.2, 2)]
    )
    np.testing.assert_array_equal(one.dual_coef_, two.dual_coef_)
    np.testing.assert_allclose(one.decision_function(X), stored.decision_function(X), atol=1e-2)


def test_a_mapped_file_of_bytes_is_never_held_whole(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(40_000, 500), dtype=np.uint8)
    y = np.arange(len(pixels)) % 2
    pixels[y == 1, :100] //= 2
    np.save(tmp_path / "pixels.npy", pixels)
    mapped, model = (
        np.load(tmp_path / "pixels.npy", mmap_mode="r"),
        NystroemSVC(n_components=20, memory_limit=1, n_jobs=1),
    )
    model.fit(mapped[:500], y[:500]).predict(mapped[:500])  # compiling allocates too
    tracemalloc.start()
    try:
        accuracy, peak = model.fit(mapped, y).score(mapped, y), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert accuracy > 0.99
    assert peak < pixels.size * 4
    assert model.gamma_ == pytest.approx(1 / (500 * pixels[::10].var() / 2 + 500 * pixels[1::10].var() / 2), rel=0.05)


def test_sparse_rows_stay_sparse():
    rows = sparse.random_array((600, 3000), density=0.01, format="csr", rng=0)
    y = rows[:, :1500].sum(axis=1) > rows[:, 1500:].sum(axis=1)
    model = NystroemSVC(n_components=200, gamma=0.1, C=10).fit(rows, y)
    assert sparse.issparse(model.components_)
    assert model.score(rows, y) > 0.75
    np.testing.assert_allclose(model.decision_function(rows.toarray()), model.decision_function(rows), atol=1e-9)


def test_a_shift_changes_nothing():
    near, far = (NystroemSVC(gamma=0.3).fit(X[:200] + shift, Y[:200]).predict(X + shift) for shift in (0, 1.7e9))
    assert (near == far).mean() > 0.999


def test_a_class_without_weight_is_dropped():
    expected = NystroemSVC(n_components=30).fit(X[Y != 1], Y[Y != 1]).decision_function(X)
    np.testing.assert_allclose(NystroemSVC(n_components=30).fit(X, Y, Y != 1).decision_function(X), expected, atol=1e-6)


def test_bad_input_is_refused(tmp_path):
    with pytest.raises(ValueError, match="Raise memory_limit"):
        NystroemSVC(memory_limit=10).fit(X, Y)
    np.save(tmp_path / "rows.npy", np.where(X > 4, np.nan, X))
    with pytest.raises(ValueError, match="NaN"):
        NystroemSVC().fit(np.load(tmp_path / "rows.npy", mmap_mode="r"), Y)


def test_saving(tmp_path):
    model = NystroemSVC(n_components=10).fit(X, Y)
    widemargin.save(model, tmp_path / "model")
    loaded = widemargin.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    assert loaded.describe()["landmarks"] == 10
    with pytest.raises(ValueError, match="dual_coef_"):
        NystroemSVC._from_state({**model._to_state(), "components_": model.components_[:5]})
    fixture = widemargin.load(Path(__file__).parents[1] / "fixtures" / "nystroem_svc.wm")
    assert fixture.predict([[0], [3], [-3]]).tolist() == ["near", "far", "far"]
