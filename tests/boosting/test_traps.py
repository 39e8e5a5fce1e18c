"""Inputs on which other libraries go wrong."""

import _thread
import multiprocessing
import os
import signal
import threading
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import clone, is_classifier
from sklearn.metrics import log_loss

from widemargin.boosting import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)

CLASSIFIERS = [AdaBoostClassifier(n_estimators=20), HistGradientBoostingClassifier(max_iter=20, random_state=0)]
REGRESSORS = [
    AdaBoostRegressor(n_estimators=20, random_state=0),
    HistGradientBoostingRegressor(max_iter=20, random_state=0),
]
every_model = pytest.mark.parametrize("model", CLASSIFIERS + REGRESSORS, ids=lambda model: type(model).__name__)
every_classifier = pytest.mark.parametrize("model", CLASSIFIERS, ids=lambda model: type(model).__name__)


def blobs(n, k, gap):
    X, y = np.random.default_rng(0).normal(size=(n, 2)), np.arange(n) % k
    X[:, 0] += gap * y
    return X, y


def outputs(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


@every_model
@pytest.mark.parametrize("missing_like", [-1, 1])
def test_missing_values_are_learnt(model, missing_like):
    x = np.tile([-2, -1, 1, 2, np.nan], 40)
    y = np.nan_to_num(x, nan=missing_like) > 0
    assert clone(model).fit(x[:, None], y).score(x[:, None], y) > 0.98
    assert clone(model).fit(x[:, None], np.isnan(x)).score(x[:, None], np.isnan(x)) > 0.98


@every_classifier
@pytest.mark.parametrize("x", [np.arange(60) * 1e-9, np.arange(60) + 1.7e9, 1 + np.arange(60) * 2.0**-52])
def test_tiny_gaps(model, x):
    assert clone(model).fit(x[:, None], np.arange(60) >= 30).score(x[:, None], np.arange(60) >= 30) == 1


@every_model
def test_units_of_features_do_not_matter(model):
    X, y = blobs(500, 3, 1)
    other = X * [1e-30, 1e12] + [0, 1e13]
    np.testing.assert_allclose(outputs(clone(model).fit(other, y), other), outputs(clone(model).fit(X, y), X))


@every_model
def test_a_value_halfway_goes_the_same_way_in_any_units(model):
    x, y = np.repeat([[1.0], [3.0]], 30, axis=0), np.repeat([0, 1], 30)
    for unit, origin in np.random.default_rng(0).uniform(0.1, 10, (12, 2)):
        assert clone(model).fit(x * unit + origin, y).predict([[2 * unit + origin]]) < 0.5


@pytest.mark.parametrize(
    "model",
    [REGRESSORS[0]]
    + [
        clone(REGRESSORS[1]).set_params(loss=loss, early_stopping=True, categorical_features=[1])
        for loss in ("squared_error", "absolute_error", "huber", "poisson", "gamma")
    ],
)
def test_units_of_the_target_do_not_matter(model):
    X, _ = blobs(500, 3, 1)
    X[:, 1] = (X[:, 1] * 2).round()
    y = np.exp((X.sum(axis=1) + np.random.default_rng(1).normal(size=500)) / 4)
    expected = clone(model).fit(X, y).predict(X)
    for unit in (1e-15, 3e15):
        np.testing.assert_allclose(clone(model).fit(X, y * unit).predict(X) / unit, expected, rtol=1e-8)


@every_model
def test_units_of_the_weights_do_not_matter(model):
    (X, y), weights = blobs(300, 2, 1), np.random.default_rng(1).uniform(1, 2, 300)
    small, large = (outputs(clone(model).fit(X, y, weights * unit), X) for unit in (1e-12, 1e12))
    np.testing.assert_allclose(small, large, atol=1e-9)


def test_many_classes_at_a_high_rate_converge():
    X, y = blobs(600, 30, 1.5)
    model = HistGradientBoostingClassifier(learning_rate=0.5, max_iter=20).fit(X, y)
    losses = [np.log(30)] + [log_loss(y, stage) for stage in model.staged_predict_proba(X)]
    assert (np.diff(losses) < 0).all()
    assert losses[-1] < 0.5


def test_rare_classes_among_easy_rows():
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(range(6), [18_000, 4000, 2000, 40, 14, 12]))
    X = np.column_stack([rng.integers(10, size=len(y)) + 10 * (y % 3), y > 2, rng.normal(size=len(y))])
    model = HistGradientBoostingClassifier(early_stopping=False).fit(X[:20_000], y[:20_000])
    assert log_loss(y[20_000:], model.predict_proba(X[20_000:]), labels=range(6)) < 0.003


@every_classifier
def test_tiny_tables_are_learnt(model):
    X, y = blobs(30, 2, 10)
    assert clone(model).fit(X, y).score(X, y) == 1


@every_model
def test_every_form_of_a_table_gives_one_model(model):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(600, 12)) * (rng.random((600, 12)) < np.geomspace(0.02, 0.9, 12))).astype(np.float32)
    y = X @ np.geomspace(9, 1, 12) + rng.normal(size=600)
    y = y > 0 if is_classifier(model) else y
    expected = outputs(clone(model).fit(X.astype(float), y), X)
    wide_indices, halves = scipy.sparse.csr_array(X), scipy.sparse.csr_matrix(X[:, ::-1] / 2)
    wide_indices.indices, wide_indices.indptr = wide_indices.indices.astype("i8"), wide_indices.indptr.astype("i8")
    unsorted = scipy.sparse.csr_matrix((halves.data.repeat(2), 11 - halves.indices.repeat(2), halves.indptr * 2))
    for table in (np.asfortranarray(X), X.tolist(), pd.DataFrame(X), scipy.sparse.csc_array(X), wide_indices, unsorted):
        np.testing.assert_array_equal(outputs(clone(model).fit(table, y), table), expected)


@every_model
def test_a_malformed_sparse_matrix_is_refused(model):
    X, y = blobs(50, 2, 3)
    fitted = clone(model).fit(X, y)
    for array, value in (("indices", -5), ("indices", 2), ("indptr", 10**6)):
        broken = scipy.sparse.csr_array(X)
        getattr(broken, array)[7] = value
        with pytest.raises(ValueError, match="ind"):
            fitted.predict(broken)


def test_300_categories():
    rng = np.random.default_rng(0)
    codes = rng.integers(300, size=(9000, 1))
    y = rng.integers(2, size=300)[codes[:, 0]]
    model = HistGradientBoostingClassifier(max_iter=20, categorical_features=[0]).fit(codes, y)
    assert model.score(codes, y) > 0.995


def test_a_class_of_one_row():
    X, y = blobs(10_001, 2, 6)
    y[0] = 2
    model = HistGradientBoostingClassifier(max_iter=10).fit(X, y)
    assert model.do_early_stopping_
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.score(X, y) > 0.99


@every_model
def test_rows_of_weight_zero_are_as_if_dropped(model):
    X, y = blobs(450, 3, 1)
    weighted, dropped = clone(model).fit(X, y, y != 1), clone(model).fit(X[y != 1], y[y != 1])
    np.testing.assert_allclose(outputs(weighted, X), outputs(dropped, X))


@every_model
def test_columns_in_another_order_are_refused(model):
    X, y = blobs(50, 2, 3)
    frame = pd.DataFrame(X, columns=["a", "b"])
    with pytest.raises(ValueError, match="same order"):
        clone(model).fit(frame, y).predict(frame[["b", "a"]])


@every_model
def test_constant_columns_and_targets(model):
    X, y = np.ones((40, 2)), np.arange(40) % 4 == 0
    assert np.ptp(clone(model).fit(X, y).predict(X) * 1.0) == 0
    assert (clone(model).fit(blobs(40, 2, 1)[0], np.full(40, 3)).predict(X) == 3).all()


def threaded_outputs(model, n_jobs):
    X, y = blobs(70_000, 2, 1)
    return outputs(clone(model).set_params(n_jobs=n_jobs).fit(X, y), X)


@every_model
def test_threads_change_nothing(model):
    np.testing.assert_array_equal(threaded_outputs(model, 1), threaded_outputs(model, 2))


def test_a_thread_for_each_class_changes_nothing():
    X, y = blobs(3000, 8, 1)
    one, two = (HistGradientBoostingClassifier(max_iter=4, n_jobs=n).fit(X, y).predict_proba(X) for n in (1, 2))
    np.testing.assert_array_equal(one, two)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@every_classifier
def test_fit_fork_fit(model):
    expected = threaded_outputs(model, 2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(threaded_outputs, (model, 2)).get(120), expected)


@pytest.mark.parametrize(
    "model",
    [AdaBoostClassifier(n_estimators=10**7), HistGradientBoostingClassifier(max_iter=10**7, early_stopping=False)],
)
def test_an_interrupt_ends_the_fit_and_leaves_no_model(model, request):
    # A job that a shell starts in the background ignores interrupts.
    request.addfinalizer(
        partial(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
    )
    threaded_outputs(CLASSIFIERS[0], 2), threaded_outputs(CLASSIFIERS[1], 2)  # Compile first.
    X, y = blobs(70_000, 2, 1)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, _thread.interrupt_main).start()
        model.fit(X, y)
    assert not model.__sklearn_is_fitted__()
