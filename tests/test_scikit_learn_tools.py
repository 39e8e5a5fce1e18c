"""Our estimators inside scikit-learn's tools give what scikit-learn's own give."""

import numpy as np
import pytest
import sklearn.ensemble
import sklearn.svm
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from widemargin import boosting, svm

# A name, and a parameter with a poor value and a good one.
CASES = [
    ("SVC", "gamma", [1e3, 0.3]),
    ("NuSVC", "gamma", [1e3, 0.3]),
    ("SVR", "C", [1e-3, 1]),
    ("NuSVR", "C", [1e-3, 1]),
    ("LinearSVC", "class_weight", [{0: 1e3, 1: 1}, None]),
    ("LinearSVR", "C", [1e-4, 1]),
    ("AdaBoostClassifier", "n_estimators", [1, 30]),
    ("AdaBoostRegressor", "n_estimators", [1, 30]),
    ("HistGradientBoostingClassifier", "max_iter", [1, 30]),
    ("HistGradientBoostingRegressor", "max_iter", [1, 30]),
]


@pytest.fixture(autouse=True)
def one_openmp_thread():
    """scikit-learn's threads spin for a minute on a busy machine."""
    with threadpool_limits(1, "openmp"):
        yield


@pytest.mark.parametrize(("name", "parameter", "values"), CASES, ids=[case[0] for case in CASES])
def test_pipeline_search_calibration_importance_and_dependence(name, parameter, values):
    ours, theirs = (svm, sklearn.svm) if "SV" in name else (boosting, sklearn.ensemble)
    random = np.random.default_rng(0)
    X = random.normal(size=(240, 3)) * [1, 100, 1]
    y = X[:, 0] + X[:, 1] / 150 + 0.1 * random.normal(size=240)
    if is_classifier(getattr(ours, name)()):
        y = (y > 0).astype(int)
    pipeline = Pipeline([("scale", StandardScaler()), ("model", getattr(ours, name)())])
    seed = {"model__random_state": 0} if "model__random_state" in pipeline.get_params() else {}
    search = GridSearchCV(pipeline.set_params(**seed), {f"model__{parameter}": values}, cv=3, error_score="raise")
    best = search.fit(X, y).best_estimator_
    assert search.best_index_ == 1

    importance = permutation_importance(best, X, y, n_repeats=2, random_state=0).importances_mean
    assert importance[0] > importance[1] > importance[2]

    peer = Pipeline([("scale", StandardScaler()), ("model", getattr(theirs, name)())])
    peer.set_params(**search.best_params_, **seed).fit(X, y)
    curves = [partial_dependence(m, X, [0], grid_resolution=5, method="brute")["average"][0] for m in (best, peer)]
    np.testing.assert_allclose(*curves, atol=0.05 * np.ptp(curves[1]))

    if is_classifier(best):
        stated = [CalibratedClassifierCV(model, cv=3).fit(X, y).predict_proba(X) for model in (best, peer)]
        assert abs(stated[0] - stated[1]).mean() < 0.03
