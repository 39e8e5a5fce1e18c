import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.ensemble
from sklearn.metrics import log_loss, mean_pinball_loss

from widemargin.boosting import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from widemargin.trees.nodes import LEAF

Classifier, Regressor = HistGradientBoostingClassifier, HistGradientBoostingRegressor


def regression(n_rows=1200):
    """Few enough values for a bin each, so that scikit-learn bins alike. Column 4 holds categories."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 5)).round(1)
    X[:, 4] = rng.integers(12, size=n_rows)
    y = X[:, 0] - X[:, 1] * X[:, 2] + np.sin(X[:, 4] * 2) + rng.normal(size=n_rows) / 2
    X[rng.random(n_rows) < 0.1, 1] = np.nan
    return X, y


def both(kind, X, y, weights=None, **options):
    kinds = kind, getattr(sklearn.ensemble, kind.__name__)
    return [each(**{"max_iter": 6, "random_state": 0, **options}).fit(X, y, weights) for each in kinds]


def test_textbook_boosting_tree():
    x, y = np.arange(1, 11)[:, None], np.array([5.56, 5.70, 5.91, 6.40, 6.80, 7.05, 8.90, 8.70, 9.00, 9.05])
    model = Regressor(max_iter=6, learning_rate=1, max_depth=1).fit(x, y)
    assert model.forest_.nodes["threshold"][::3].tolist() == [6.5, 3.5, 6.5, 4.5, 6.5, 2.5]
    losses = [((y - predicted) ** 2).sum() for predicted in model.staged_predict(x)]
    assert losses == pytest.approx([1.9300, 0.8007, 0.4780, 0.3056, 0.2289, 0.1722], abs=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_depth": 3, "l2_regularization": 5.0},
        {"max_leaf_nodes": None, "min_samples_leaf": 7},
        {"categorical_features": [4]},
        {"interaction_cst": [[0, 1], [1, 2]]},
        {"interaction_cst": "pairwise"},
        {"interaction_cst": "no_interactions"},
        {"loss": "poisson"},
        {"loss": "gamma"},
        {"early_stopping": True, "max_iter": 60, "learning_rate": 0.7, "max_depth": 2, "n_iter_no_change": 2},
    ],
)
def test_regressor_agrees_with_scikit_learn(options):
    X, y = regression()
    y = np.exp(y / 4)
    ours, theirs = both(Regressor, X, y, np.random.default_rng(1).uniform(0.5, 1.5, len(y)), **options)
    np.testing.assert_allclose(list(ours.staged_predict(X)), list(theirs.staged_predict(X)), rtol=1e-5)
    np.testing.assert_allclose(ours.train_score_, theirs.train_score_, rtol=1e-5)
    np.testing.assert_allclose(ours.validation_score_, theirs.validation_score_, rtol=1e-5)


@pytest.mark.parametrize("cuts", [[0], [-1, 1]])
@pytest.mark.parametrize("options", [{}, {"class_weight": "balanced"}, {"early_stopping": True}])
def test_classifier_agrees_with_scikit_learn(cuts, options):
    X, y = regression()
    y, weights = np.array(["a", "b", "c"])[np.digitize(y, cuts)], np.random.default_rng(1).uniform(0.5, 1.5, len(y))
    ours, theirs = both(Classifier, X, y, None if "class_weight" in options else weights, max_depth=3, **options)
    for name in ("staged_predict_proba", "staged_decision_function"):
        np.testing.assert_allclose(list(getattr(ours, name)(X)), list(getattr(theirs, name)(X)), atol=1e-5)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
    np.testing.assert_allclose(ours.validation_score_, theirs.validation_score_, rtol=1e-5)


def test_exponential_loss_agrees_with_exact_gradient_boosting():
    X, y = regression()
    X, y = X[:, :1].round() > 0, y > 0  # One possible split, since scikit-learn chooses splits without Hessians.
    ours = Classifier("exponential", max_iter=5).fit(X, y)
    theirs = sklearn.ensemble.GradientBoostingClassifier(loss="exponential", n_estimators=5).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))


@pytest.mark.parametrize("options", [{"loss": "absolute_error"}, {"loss": "quantile", "quantile": 0.8}])
def test_quantile_losses_fit_as_well_as_scikit_learn(options):
    X, y = regression()
    alpha = options.get("quantile", 0.5)
    ours, theirs = (model.predict(X) for model in both(Regressor, X, y, max_iter=30, max_depth=3, **options))
    assert mean_pinball_loss(y, ours, alpha=alpha) < 1.03 * mean_pinball_loss(y, theirs, alpha=alpha)
    assert np.mean(y <= ours) == pytest.approx(alpha, abs=0.05)


def test_huber_shrugs_off_outliers():
    X, y = regression()
    spoilt = y + 500 * (np.arange(len(y)) % 25 == 0)
    assert Regressor("huber", max_iter=40).fit(X, spoilt).score(X, y) > 0.7
    assert Regressor(max_iter=40).fit(X, spoilt).score(X, y) < 0
    mostly_zero = (X[:, 0] > 1.7) * 1.0
    assert Regressor("huber", max_iter=40).fit(X, mostly_zero).score(X, mostly_zero) > 0.9


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "poisson"])
def test_monotonic_constraints_hold(loss):
    X, y = regression()
    model = Regressor(loss, max_iter=15, monotonic_cst=[1, 0, 0, -1, 0], subsample=0.8).fit(X, np.exp(y / 3))
    assert model.score(X, np.exp(y / 3)) > 0.2
    for feature, sign in ((0, 1), (3, -1)):
        grid = X[:60].repeat(30, axis=0)
        grid[:, feature] = np.tile(np.linspace(-3, 3, 30), 60)
        assert (sign * np.diff(model.predict(grid).reshape(60, 30)) >= -1e-12).all()


def test_sampling_follows_the_seed():
    X, y = regression()
    for options in ({"subsample": 0.5}, {"max_features": 0.2}):
        first, again, other = (Regressor(max_iter=30, random_state=s, **options).fit(X, y) for s in (0, 0, 1))
        np.testing.assert_array_equal(first.predict(X), again.predict(X))
        assert (first.predict(X) != other.predict(X)).any()
        assert first.score(X, y) > 0.5
    assert set(first.forest_.nodes["feature"][first.forest_.starts[:-1]]) - {LEAF} == set(range(5))


@pytest.mark.parametrize("options", [{}, {"subsample": 0.7, "max_features": 0.6, "early_stopping": True}])
def test_a_warm_start_equals_one_run(options):
    X, y = regression()
    y, options = np.digitize(y, [-1, 1]), {"random_state": 0, "categorical_features": [4], **options}
    whole = Classifier(max_iter=8, **options).fit(X, y)
    parts = Classifier(max_iter=3, warm_start=True, **options).fit(X, y).set_params(max_iter=8).fit(X, y)
    np.testing.assert_array_equal(parts.predict_proba(X), whole.predict_proba(X))
    np.testing.assert_array_equal(parts.validation_score_, whole.validation_score_)
    with pytest.raises(ValueError, match="n_iter_=8"):
        parts.set_params(max_iter=5).fit(X, y)


def test_early_stopping_watches_the_given_validation_data():
    X, y = regression()
    y = y > 0
    model = Classifier(max_iter=500, learning_rate=0.5).fit(X[:800], y[:800], X_val=X[800:], y_val=y[800:])
    expected = [-log_loss(y[800:], stage) for stage in model.staged_predict_proba(X[800:])]
    np.testing.assert_allclose(model.validation_score_[1:], expected)
    assert model.n_iter_ == np.argmax(model.validation_score_) + 10


def test_scorers_see_the_model_so_far_and_the_users_columns():
    X, y = regression()
    frame, y = pd.DataFrame(X, columns=list("abcde")), np.where(y > 0, "up", "down")

    def scorer(model, X, y):
        return model.score(X[list("abcde")].copy(), y)

    named, called = (
        Classifier(max_iter=4, scoring=scoring).fit(frame[:800], y[:800], X_val=frame[800:], y_val=y[800:])
        for scoring in ("accuracy", scorer)
    )
    np.testing.assert_array_equal(named.validation_score_, called.validation_score_)
    assert named.validation_score_[-1] == named.score(frame[800:], y[800:])
    assert named.train_score_[-1] == named.score(frame[:800], y[:800])


def test_categories_in_any_form():
    rng = np.random.default_rng(0)
    codes, x = rng.integers(5, size=600), rng.normal(size=600).round(1)
    y, names = np.array([3, 0, 2, 9, 5])[codes] + x, np.array(["a", "b", "c", "d", None], object)[codes]
    frame = pd.DataFrame({"x": x, "kind": pd.Categorical(names, categories=list("dcbaz"))})
    numbers = np.column_stack([x, np.array([-7, 0, 1.5, 1e6, np.nan])[codes]])
    model = Regressor(max_iter=30).fit(frame, y)
    assert model.is_categorical_.tolist() == [False, True]
    assert model.score(frame, y) > 0.98
    for X in (numbers, scipy.sparse.csr_array(numbers), np.column_stack([x.astype(object), names]).tolist()):
        other = Regressor(max_iter=30, categorical_features=[1]).fit(X, y)
        np.testing.assert_allclose(other.predict(X), model.predict(frame))
    unseen, missing, known = model.predict(pd.DataFrame({"x": 0.0, "kind": ["z", None, "d"]}))
    assert unseen == missing != known


def test_importances_find_the_signal():
    X, _ = regression()
    importances = Regressor(max_iter=20).fit(X, 2 * X[:, 0] + X[:, 3]).feature_importances_
    assert importances == pytest.approx([0.8, 0, 0, 0.2, 0], abs=0.04)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "quantile"}, "needs the parameter quantile"),
        ({"loss": "poisson"}, "non-negative"),
        ({"loss": "gamma"}, "strictly positive"),
        ({"interaction_cst": [[0, 9]]}, "interaction_cst"),
        ({"monotonic_cst": [0, 0, 0, 0, 1], "categorical_features": [4]}, "Categorical"),
        ({"learning_rate": 1e200}, "overflowed"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        Regressor(**options).fit(*regression())


def test_training_and_prediction_send_every_row_the_same_way():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        n_rows = int(rng.choice([1, 2, 9, 70, 600, 5000]))
        X = rng.integers(0, np.tile(rng.choice([1, 2, 7, 300, 2000], 9), (n_rows, 1))) * 0.1
        X *= rng.random(X.shape) < rng.choice([0.02, 0.3, 1], 9)
        y, weights = np.sin(X * 9).sum(axis=1), rng.choice([0.01, 1, 50], n_rows)
        for odd in (np.nan, np.inf, -np.inf):
            X[rng.random(X.shape) < rng.choice([0, 0, 0.05, 0.9], 9)] = odd
        options = {
            "max_leaf_nodes": rng.choice([2, 31, None]),
            "min_samples_leaf": rng.choice([1, 5, 20]),
            "max_bins": rng.choice([2, 17, 255]),
            "subsample": rng.choice([0.4, 1]),
            "max_features": rng.choice([0.5, 1]),
            "categorical_features": rng.random(9) < rng.choice([0, 0.4]),
        }
        X = scipy.sparse.csr_array(X) if seed % 3 == 0 else X
        model = Regressor(max_iter=3, early_stopping=True, validation_fraction=None, random_state=seed, **options)
        loss = np.average((model.fit(X, y, weights).predict(X) - y) ** 2, weights=weights) / 2
        assert loss == pytest.approx(-model.train_score_[-1], rel=1e-9), seed
