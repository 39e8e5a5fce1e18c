import numpy as np
import pytest
import sklearn.ensemble
from sklearn.datasets import make_classification, make_friedman1
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from widemargin.boosting import AdaBoostClassifier, AdaBoostRegressor

TEXTBOOK = np.arange(10)[:, None], np.array([1, 1, 1, -1, -1, -1, 1, 1, 1, -1])


def classification(n_classes):
    # scikit-learn's trees round to float32.
    X, y = make_classification(500, 7, n_informative=5, n_classes=n_classes, flip_y=0.1, random_state=0)
    return X.astype(np.float32), np.array(list("abcd"))[y]


def test_textbook_example():
    model = AdaBoostClassifier(n_estimators=3, algorithm="discrete").fit(*TEXTBOOK)
    assert [(tree.feature, tree.threshold, tree.polarity) for tree in model] == [(0, 2.5, 1), (0, 8.5, 1), (0, 5.5, -1)]
    assert model.estimator_errors_ == pytest.approx([3 / 10, 3 / 14, 2 / 11])
    assert model.estimator_weights_ / 2 == pytest.approx([0.4236, 0.6496, 0.7520], abs=1e-4)
    assert list(model.staged_score(*TEXTBOOK)) == [0.7, 0.7, 1]
    assert list(model.staged_sample_weights(*TEXTBOOK))[1] == pytest.approx([1 / 14] * 6 + [1 / 6] * 3 + [1 / 14])


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "tree",
    [
        None,
        DecisionTreeClassifier(max_depth=3, min_samples_leaf=15),
        DecisionTreeClassifier(max_depth=2, min_samples_split=120, min_weight_fraction_leaf=0.05),
    ],
)
def test_classifier_agrees_with_scikit_learn(n_classes, tree):
    X, y = classification(n_classes)
    weights = np.random.default_rng(0).uniform(-0.2, 2, 400).clip(0)
    ours, theirs = (
        kind(tree, n_estimators=12, learning_rate=0.7).fit(X[:400], y[:400], weights)
        for kind in (AdaBoostClassifier, sklearn.ensemble.AdaBoostClassifier)
    )
    assert ours.forest_ is not None
    for name in ("estimator_errors_", "estimator_weights_", "feature_importances_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9)
    for name in ("decision_function", "predict_proba", "predict_log_proba"):
        np.testing.assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), atol=1e-9)
    for name in ("staged_decision_function", "staged_predict_proba"):
        np.testing.assert_allclose(list(getattr(ours, name)(X)), list(getattr(theirs, name)(X)), atol=1e-9)
    np.testing.assert_array_equal(list(ours.staged_predict(X)), list(theirs.staged_predict(X)))
    np.testing.assert_array_equal(ours[3].predict(X), theirs[3].predict(X))
    assert (ours[3].tree_.feature[0], ours[3].get_depth()) == (theirs[3].tree_.feature[0], theirs[3].get_depth())


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
@pytest.mark.parametrize("estimator", [DecisionTreeRegressor(max_depth=3, min_samples_leaf=25), Ridge()])
def test_regressor_agrees_with_scikit_learn(loss, estimator):
    X, y = make_friedman1(700, noise=1, random_state=0)
    X = X.astype(np.float32).astype(float)
    ours, theirs = (
        kind(estimator, n_estimators=10, loss=loss, learning_rate=0.8, random_state=3).fit(X[:600], y[:600])
        for kind in (AdaBoostRegressor, sklearn.ensemble.AdaBoostRegressor)
    )
    np.testing.assert_allclose(ours.estimator_errors_, theirs.estimator_errors_)
    np.testing.assert_allclose(ours.estimator_weights_, theirs.estimator_weights_)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))
    np.testing.assert_allclose(list(ours.staged_predict(X[:3])), list(theirs.staged_predict(X[:3])))


def test_other_trees_are_boosted_as_given():
    X, y = classification(4)
    tree = DecisionTreeClassifier(max_depth=2, max_features=2, criterion="entropy")
    ours, theirs = (
        kind(tree, n_estimators=5, random_state=0).fit(X, y)
        for kind in (AdaBoostClassifier, sklearn.ensemble.AdaBoostClassifier)
    )
    assert isinstance(ours[0], DecisionTreeClassifier)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_)


def test_a_boosted_svm_keeps_the_meaning_of_c():
    X, y = classification(2)
    model = AdaBoostClassifier(SVC(C=2), n_estimators=2).fit(X, y)
    np.testing.assert_allclose(model[0].decision_function(X), SVC(C=2).fit(X, y).decision_function(X), atol=1e-2)


@pytest.mark.parametrize("algorithm", ["discrete", "real", "gentle", "logit"])
def test_classical_rules_equal_a_plain_loop(algorithm):
    X, labels = classification(2)
    X, y = X[:120, :3], np.where(labels[:120] == "b", 1.0, -1.0)
    stumps = np.vstack([column <= np.unique(column)[:-1, None] for column in X.T])
    scores = np.zeros(len(y))
    for _ in range(5):
        p = 1 / (1 + np.exp(-scores))
        z = np.clip(((y > 0) - p) / (p * (1 - p)), -10, 10) if algorithm == "logit" else y
        w = p * (1 - p) if algorithm == "logit" else np.exp(-y * scores / (2 if algorithm == "discrete" else 1))
        w /= w.sum()
        means = [(side @ (w * z) / (side @ w))[:, None] for side in (stumps, ~stumps)]
        if algorithm == "discrete":
            fits = np.where(np.vstack([stumps, ~stumps]), 1, -1)
            best = fits[((fits != y) @ w).round(9).argmin()]
            scores += best * np.log(1 / w[best != y].sum() - 1)
        else:
            fits = np.where(stumps, *means)
            best = fits[((fits - z) ** 2 @ w).argmin()]
            scores += np.arctanh(best.clip(2e-5 - 1, 1 - 2e-5)) if algorithm == "real" else best
    model = AdaBoostClassifier(n_estimators=5, algorithm=algorithm).fit(X, y)
    np.testing.assert_allclose(model.decision_function(X), scores, atol=1e-7)
    log_odds = scores * (2 if algorithm in ("real", "gentle") else 1)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], 1 / (1 + np.exp(-log_odds)), atol=1e-7)


def test_a_perfect_round_ends_the_run():
    x = np.arange(40.0)[:, None]
    assert len(AdaBoostClassifier().fit(x, x[:, 0] > 9)) == 1
    steps = np.where(x[:, 0] > 19, 0.1, 0.7)
    model = AdaBoostRegressor(random_state=0).fit(x > 19, steps)
    assert len(model) == 1
    assert model.predict(x > 19) == pytest.approx(steps)


def test_a_huge_rate_does_not_overflow():
    X, y = classification(4)
    assert np.isfinite(AdaBoostClassifier(learning_rate=500, n_estimators=5).fit(X, y).predict_proba(X)).all()


def test_exclusive_or_needs_depth_two():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert AdaBoostClassifier(DecisionTreeClassifier(max_depth=2)).fit(X, y).score(X, y) == 1
    with pytest.raises(ValueError, match="no better than random"):
        AdaBoostClassifier().fit(X, y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": KNeighborsClassifier()}, "sample_weight"),
        ({"estimator": DecisionTreeClassifier(max_depth=0)}, "max_depth"),
        ({"estimator": LogisticRegression(), "algorithm": "real"}, "cannot boost this LogisticRegression"),
        ({"algorithm": "SAMME.R"}, "algorithm"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        AdaBoostClassifier(**options).fit(*TEXTBOOK)
