import numpy as np
import pytest
import sklearn.svm
from scipy import sparse
from sklearn.datasets import make_classification, make_friedman1
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks
from svm_oracle import blobs

from widemargin.svm import SVC, SVCCV, SVRCV

CS = [8.0, 0.1, 1.0]


def assert_same_search(ours, estimator, X, y, tolerance, **fit_options):
    grid = {"C": ours.Cs, "gamma": ours.gammas}
    theirs = GridSearchCV(estimator, grid, cv=ours.cv, scoring=ours.scoring).fit(X, y, **fit_options)
    ours.fit(X, y, **fit_options)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for name in ("split0_test_score", "mean_test_score", "std_test_score"):
        np.testing.assert_allclose(ours.cv_results_[name], theirs.cv_results_[name], atol=tolerance)
    assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=tolerance)
    return theirs


@parametrize_with_checks([SVCCV(Cs=2, gammas=2), SVRCV(Cs=2, gammas=2)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "scoring", [None, "f1_macro", lambda model, X, y: model.score(X, y) - len(model.support_) / 1e4]
)
def test_classifier_scores_equal_a_grid_search(n_classes, scoring):
    X, y = make_classification(300, 6, n_informative=4, n_classes=n_classes, random_state=0)
    ours = SVCCV(Cs=CS, gammas=["scale", 0.05], cv=3, scoring=scoring, class_weight="balanced", tol=1e-6)
    theirs = assert_same_search(ours, sklearn.svm.SVC(class_weight="balanced", tol=1e-6), X, y, 1e-4)
    assert ours.best_params_ == theirs.best_params_
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
def test_regressor_scores_equal_a_grid_search(kernel):
    X, y = make_friedman1(300, random_state=0)
    ours = SVRCV(Cs=CS, gammas=["scale"] if kernel == "linear" else [0.1, 0.3], kernel=kernel, cv=GroupKFold(3))
    options = {"groups": np.arange(300) % 7, "sample_weight": 1 + X[:, 0]}
    assert_same_search(ours, sklearn.svm.SVR(kernel=kernel), X, y, 1e-3, **options)


@pytest.mark.parametrize(
    ("kernel", "n_classes", "is_sparse"), [("rbf", 2, 0), ("poly", 2, 0), ("rbf", 5, 0), ("rbf", 2, 1)]
)
def test_wide_rows_share_their_products(kernel, n_classes, is_sparse):
    X, y = make_classification(3200, 150, n_informative=30, n_classes=n_classes, random_state=0)
    X = sparse.csr_array(np.tile(X, 3) * (np.random.default_rng(0).random((3200, 450)) < 0.15)) if is_sparse else X
    options = {"kernel": kernel, "coef0": 1.0}
    assert_same_search(SVCCV(Cs=[0.5, 4], gammas=[0.001, 0.003], cv=3, **options), SVC(**options), X, y, 2e-3)


def test_a_precomputed_kernel():
    X, y = blobs(90, 3, 2)
    search = SVCCV(Cs=CS, kernel="precomputed", cv=3).fit(X @ X.T, y)
    expected = [cross_val_score(sklearn.svm.SVC(kernel="linear", C=C), X, y, cv=3).mean() for C in CS]
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], expected)


def test_held_out_rows_cannot_reach_their_model():
    X, y = blobs(900, 2, 1)
    splits = [(np.arange(700), np.arange(700, 900)), (np.arange(200, 900), np.arange(200))]

    def first_fold_models(X, y):
        def checksum(model, X, y):
            return float(model.dual_coef_[0] @ np.sin(model.support_) + model.intercept_[0] + model.gamma_)

        return SVCCV(Cs=CS, gammas=["scale", 1], cv=splits, scoring=checksum).fit(X, y).cv_results_["split0_test_score"]

    spoilt_X, spoilt_y = X.copy(), y.copy()
    spoilt_X[700:], spoilt_y[700:] = X[700:] / 2, 1 - y[700:]
    np.testing.assert_array_equal(first_fold_models(X, y), first_fold_models(spoilt_X, spoilt_y))


def test_the_default_grid_follows_the_units_of_the_data():
    X, y = make_friedman1(120, random_state=0)
    plain, scaled = SVRCV(cv=3).fit(X, y), SVRCV(cv=3, epsilon=100, tol=1).fit(X * 1e4, y * 1e3)
    assert (len(plain.Cs_), len(plain.gammas_)) == (7, 5)
    assert plain.best_score_ > 0.7
    np.testing.assert_allclose(scaled.predict(X * 1e4), 1e3 * plain.predict(X), rtol=1e-4)


def test_probabilities_and_threads():
    X, y = blobs(600, 3, 1)
    one, two = (SVCCV(Cs=2, gammas=2, probability=True, scoring="neg_log_loss", n_jobs=n).fit(X, y) for n in (1, 2))
    np.testing.assert_array_equal(one.cv_results_["mean_test_score"], two.cv_results_["mean_test_score"])
    expected = cross_val_score(SVC(probability=True, **one.best_params_), X, y, scoring="neg_log_loss").mean()
    assert one.best_score_ == pytest.approx(expected, abs=1e-3)
    np.testing.assert_array_equal(one.predict_proba(X).argmax(axis=1), one.predict(X))


@pytest.mark.parametrize("grid", [{"Cs": []}, {"Cs": [1, -1]}, {"gammas": ["big"]}, {"Cs": 0}])
def test_a_bad_grid_is_refused(grid):
    with pytest.raises(ValueError, match=r"C|gamma"):
        SVCCV(**grid).fit(*blobs(30, 2, 1))
