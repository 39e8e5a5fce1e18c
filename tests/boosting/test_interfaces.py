"""The estimators inside scikit-learn's tools, and in files."""

import inspect
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

import widemargin
from widemargin.boosting import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)

MODELS = [
    AdaBoostClassifier(n_estimators=10),
    AdaBoostRegressor(n_estimators=10, random_state=0),
    HistGradientBoostingClassifier(max_iter=10, learning_rate=0.3),
    HistGradientBoostingRegressor(max_iter=10, learning_rate=0.3),
]
FIXTURES = Path(__file__).parents[1] / "fixtures"
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


def frame_and_target(model):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 3)).round(2), columns=["signal", "noise", "more noise"])
    return frame, np.where(frame["signal"] > 0, "yes", "no") if is_classifier(model) else frame["signal"].to_numpy()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", [*MODELS, AdaBoostClassifier(n_estimators=10, algorithm="gentle")], ids=repr)
def test_estimator_checks(model):
    resampling = {f"check_sample_weight_equivalence_on_{kind}_data": "R2 resamples" for kind in ("dense", "sparse")}
    results = check_estimator(model, expected_failed_checks=resampling if type(model) is AdaBoostRegressor else None)
    assert sum(result["status"] == "passed" for result in results) > 45


@every_model
def test_parameters_and_defaults_are_scikit_learns(model):
    ours, theirs = (
        [(p.name, p.kind, p.default) for p in inspect.signature(kind).parameters.values()]
        for kind in (type(model), getattr(sklearn.ensemble, type(model).__name__))
    )
    assert ours[: len(theirs)] == theirs


@every_model
def test_search_and_inspection(model):
    X, y = frame_and_target(model)
    grid = {f"{type(model).__name__.lower()}__learning_rate": [0.3, 0.6]}
    assert GridSearchCV(make_pipeline(StandardScaler(), model), grid, cv=2).fit(X, y).best_score_ > 0.85
    fitted = clone(model).fit(X, y)
    assert permutation_importance(fitted, X, y, n_repeats=2, random_state=0).importances_mean.argmax() == 0
    curve = partial_dependence(fitted, X, ["signal"], grid_resolution=5)["average"][0]
    assert curve[-1] > curve[0] + 0.5
    if is_classifier(model):
        assert CalibratedClassifierCV(model, cv=2).fit(X, y).score(X, y) > 0.95


@pytest.mark.parametrize(
    "model",
    [
        *MODELS,
        AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), algorithm="logit", n_estimators=3),
        AdaBoostClassifier(HistGradientBoostingClassifier(max_iter=2), n_estimators=2),
        HistGradientBoostingRegressor(
            "poisson", max_iter=3, categorical_features=["noise"], interaction_cst=[{0, 1}], early_stopping=True
        ),
    ],
    ids=repr,
)
def test_saving_keeps_the_model(model, tmp_path):
    X, y = frame_and_target(model)
    X["noise"] = X["noise"].round()
    fitted = clone(model).fit(X, y if is_classifier(model) else np.exp(y))
    expected = fitted.predict(X)
    widemargin.save(fitted, tmp_path / "model")
    for copy in (widemargin.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_array_equal(copy.predict(X), expected)
        np.testing.assert_array_equal(copy.feature_importances_, fitted.feature_importances_)
        assert copy.describe() == fitted.describe()
        assert copy.feature_names_in_.tolist() == X.columns.tolist()


@every_model
def test_saved_files_of_the_first_release_open(model):
    saved = widemargin.load(FIXTURES / f"{type(model).__module__.split('.')[-1]}.wm")
    assert type(saved) is type(model)
    assert saved.score(*frame_and_target(model)) > 0.9


@every_model
def test_a_state_that_does_not_fit_together_is_refused(model):
    fitted = clone(model).fit(*frame_and_target(model))
    changes = [{"n_features": 0}, {"feature_names": ["a"]}, {"baseline": [0, 0, 0], "coefficients": [1.0] * 11}]
    for change in changes + [{"classes": []}] * is_classifier(model):
        with pytest.raises(ValueError, match=r"range|shape|one name"):
            type(model)._from_state(fitted._to_state() | change)


@every_model
def test_progress_goes_to_standard_error(model, capsys):
    clone(model).set_params(verbose=1).fit(*frame_and_target(model))
    out, err = capsys.readouterr()
    assert out == ""
    assert "100%" in err
