import threading
import warnings
from copy import copy
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm as peer
from sklearn.datasets import make_classification, make_regression
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

import widemargin
from widemargin.svm import LinearSVC, LinearSVR
from widemargin.svm.linear import preparation, solve
from widemargin.svm.linear.budget import Budget
from widemargin.svm.linear.solve import soft_margin_dual, solve_each

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
FIXTURES = Path(__file__).parents[2] / "fixtures"
VARIANTS = [{}, {"loss": "hinge"}, {"penalty": "l1"}, {"multi_class": "crammer_singer"}]


@pytest.fixture(params=["newton", "descent"])
def each_method(request, monkeypatch):
    monkeypatch.setattr(preparation, "_suits_descent", lambda *_: request.param == "descent")


def table(n_rows=200, n_features=8, n_classes=2, seed=0):
    return make_classification(n_rows, n_features, n_informative=4, n_classes=n_classes, flip_y=0.05, random_state=seed)


def wide_sparse(n_rows=400, n_features=1500, n_classes=2):
    X = sparse.random_array((n_rows, n_features), density=0.02, format="csr", rng=0) * 0.4
    return X, (X @ np.random.default_rng(0).normal(size=(n_features, n_classes))).argmax(axis=1)


def objective(model, X, y, C=1.0, loss="squared_hinge", penalty="l2", multi_class="ovr", sample_weight=1.0):
    w, scores = model.coef_, X @ model.coef_.T + model.intercept_
    is_own = y[:, None] == model.classes_[-len(w) :]
    if multi_class == "crammer_singer":
        losses = (scores + ~is_own).max(axis=1) - scores[is_own]
    else:
        losses = (np.maximum(0, 1 - np.where(is_own, scores, -scores)) ** (1 if loss == "hinge" else 2)).sum(axis=1)
    return (np.abs(w).sum() if penalty == "l1" else (w**2).sum() / 2) + C * (sample_weight * losses).sum()


def fit_peer(model, *arguments):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return model.set_params(tol=1e-9, max_iter=20_000, random_state=0).fit(*arguments)


@pytest.mark.parametrize("model", [LinearSVC(), LinearSVC(loss="hinge"), LinearSVR()], ids=repr)
def test_scikit_learn_checks(model):
    check_estimator(model, on_skip=None)


@pytest.mark.parametrize(("ours", "theirs"), [(LinearSVC, peer.LinearSVC), (LinearSVR, peer.LinearSVR)])
def test_parameters_and_defaults_are_scikit_learns(ours, theirs):
    assert ours().get_params() == {**theirs().get_params(), "n_jobs": None}


def test_textbook_hard_margin():
    model = LinearSVC(loss="hinge", C=1e6).fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    np.testing.assert_allclose([*model.coef_[0], *model.intercept_], [0.5, 0.5, -2], rtol=1e-6)


@pytest.mark.usefixtures("each_method")
@pytest.mark.parametrize("C", [0.05, 1, 20])
def test_the_regularised_hinge_minimum_is_the_soft_margin_solution(C):
    X, y = table()
    soft_margin = peer.SVC(kernel="linear", C=C, tol=1e-7).fit(X, y)
    model = LinearSVC(loss="hinge", C=C, tol=1e-8).fit(X, y)
    np.testing.assert_allclose(model.coef_, soft_margin.coef_, atol=1e-3)
    np.testing.assert_allclose(model.intercept_, soft_margin.intercept_, atol=1e-3)
    dual_value = np.abs(soft_margin.dual_coef_).sum() - (soft_margin.coef_**2).sum() / 2
    assert objective(model, X, y, C, "hinge") == pytest.approx(dual_value, rel=1e-7)


@pytest.mark.usefixtures("each_method")
@pytest.mark.parametrize("epsilon", [0, 3])
def test_regression_equals_the_kernel_machine(epsilon):
    X, y = make_regression(150, 5, noise=10, bias=500, random_state=0)
    expected = peer.SVR(kernel="linear", C=5, epsilon=epsilon, tol=1e-7).fit(X, y)
    model = LinearSVR(C=5, epsilon=epsilon, tol=1e-8).fit(X, y)
    np.testing.assert_allclose(model.predict(X), expected.predict(X), atol=1e-2)


def test_squared_regression_without_a_tube_is_ridge():
    X, y = make_regression(8000, 5, noise=10, bias=500, random_state=0)
    centred = X - X.mean(axis=0)
    expected = np.linalg.solve(centred.T @ centred + np.eye(5) / 2e-3, centred.T @ y)
    model = LinearSVR(C=1e-3, loss="squared_epsilon_insensitive").fit(X, y)
    np.testing.assert_allclose(model.coef_, expected, rtol=1e-9)


@pytest.mark.parametrize("options", VARIANTS, ids=str)
@pytest.mark.parametrize("data", [table(n_classes=3), wide_sparse(n_classes=3), table(40, 400, 3)], ids=range(3))
def test_without_a_bias_the_minimum_is_scikit_learns(data, options):
    weights = np.random.default_rng(0).uniform(0.5, 3, len(data[1]))
    if "multi_class" in options:
        weights[:] = 1  # scikit-learn's joint solver misplaces them
    ours = LinearSVC(fit_intercept=False, **options).fit(*data, weights)
    theirs = fit_peer(peer.LinearSVC(fit_intercept=False, **options), *data, weights)
    expected = objective(theirs, *data, sample_weight=weights, **options)
    assert objective(ours, *data, sample_weight=weights, **options) == pytest.approx(expected, rel=2e-6)
    assert not ours.intercept_.any()


@pytest.mark.parametrize("options", VARIANTS, ids=str)
@pytest.mark.parametrize("data", [table(n_classes=3), wide_sparse(n_classes=3), table(40, 400, 3)], ids=range(3))
def test_with_a_bias_the_objective_is_no_higher(data, options):
    theirs = fit_peer(peer.LinearSVC(intercept_scaling=3, **options), *data)
    ours = LinearSVC(**options).fit(*data)
    assert objective(ours, *data, **options) <= objective(theirs, *data, **options) * (1 + 1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_class_weights_mean_what_they_do_in_scikit_learn(n_classes):
    X, y = table(n_classes=n_classes)
    for class_weight in ({0: 3, 1: 0.5}, "balanced"):
        options = {"class_weight": class_weight, "fit_intercept": False}
        expected = fit_peer(peer.LinearSVC(**options), X, y).coef_
        np.testing.assert_allclose(LinearSVC(**options).fit(X, y).coef_, expected, atol=1e-5)


def test_two_class_crammer_singer_matches_scikit_learn():
    options = {"multi_class": "crammer_singer", "fit_intercept": False}
    expected = fit_peer(peer.LinearSVC(**options), *table()).coef_
    np.testing.assert_allclose(LinearSVC(**options).fit(*table()).coef_, expected, atol=1e-3)


@pytest.mark.parametrize("seed", range(12))
def test_the_dual_solution_proves_itself(seed):
    rng = np.random.default_rng(seed)
    X, y = table(int(rng.choice([30, 300, 9000])), int(rng.choice([6, 40, 350])), seed=seed)
    X = X * 10.0 ** rng.uniform(-1, 1, X.shape[1]) + rng.normal(size=X.shape[1])
    signs, upper = 2.0 * y - 1, rng.uniform(0.1, 2, len(y)) * 10.0 ** rng.integers(-3, 1)
    alpha = soft_margin_dual(X, signs, upper, 1e-3)
    assert ((alpha >= 0) & (alpha <= upper)).all()
    assert abs(signs @ alpha) < 1e-12 * alpha.sum()
    w = X.T @ (signs * alpha)
    primal = objective(LinearSVC(loss="hinge").fit(X, y, upper), X, y, loss="hinge", sample_weight=upper)
    assert primal == pytest.approx(alpha.sum() - w @ w / 2, rel=2e-6)


@pytest.mark.usefixtures("each_method")
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_layouts_and_methods_agree(loss):
    X, y = wide_sparse(600, 400)
    X = X.astype(np.float32).astype(float)
    expected = objective(LinearSVC(loss=loss, tol=1e-8).fit(X, y), X, y, loss=loss)
    long_indices = sparse.csr_array((X.data, X.indices.astype(np.int64), X.indptr.astype(np.int64)), X.shape)
    duplicated = sparse.csr_array((np.repeat(X.data / 2, 2), np.repeat(X.indices, 2), 2 * X.indptr), X.shape)
    for variant in (X.toarray(), X.toarray(order="F"), X.tocsc(), long_indices, duplicated, X.astype(np.float32)):
        model = LinearSVC(loss=loss).fit(variant, y)
        assert objective(model, X, y, loss=loss) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.usefixtures("each_method")
@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_years_need_no_scaling(options, layout):
    years = np.arange(1990.0, 2030)[:, None]
    assert LinearSVC(**options).fit(layout(years), years[:, 0] >= 2010).score(years, years[:, 0] >= 2010) == 1


@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_a_shift_changes_only_the_bias(options):
    X, y = table(n_classes=3)
    expected = LinearSVC(**options).fit(X, y).decision_function(X)
    np.testing.assert_allclose(LinearSVC(**options).fit(X + 1.7e9, y).decision_function(X + 1.7e9), expected, atol=2e-2)


@pytest.mark.usefixtures("each_method")
def test_a_column_of_incomes():
    X, y = np.random.default_rng(0).normal(size=(60, 2)), np.arange(60) % 2
    X[:, 0] += y
    X[:, 1] = 50_000 + 20_000 * X[:, 1]
    model = LinearSVC(loss="hinge").fit(X, y)
    assert objective(model, X, y, loss="hinge") == pytest.approx(35.648, abs=1e-3)


@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_a_class_without_weight_is_dropped(options):
    X, y = table(n_classes=3)
    expected = LinearSVC(**options).fit(X[y != 1], y[y != 1]).predict(X)
    np.testing.assert_array_equal(LinearSVC(**options).fit(X, y, y != 1).predict(X), expected)
    np.testing.assert_array_equal(LinearSVC(class_weight={1: 0}, **options).fit(X, y).predict(X), expected)


@pytest.mark.usefixtures("each_method")
@pytest.mark.parametrize("options", VARIANTS, ids=str)
@pytest.mark.parametrize("X", [np.zeros((9, 2)), np.ones((9, 2)), sparse.csr_array((9, 400))], ids=range(3))
def test_useless_features_give_the_commonest_class(X, options):
    assert (LinearSVC(**options).fit(X, [0, 1, 2] + [2] * 6).predict(X) == 2).all()


def test_empty_columns_get_no_weight():
    X, y = table(n_classes=3)
    compact = sparse.csr_array(X)
    hashed = sparse.csr_array((compact.data, compact.indices * 100_000, compact.indptr), shape=(200, 2**20))
    coef = LinearSVC().fit(hashed, y).coef_
    assert np.count_nonzero(coef) == 24
    np.testing.assert_allclose(coef[:, :800_000:100_000], LinearSVC().fit(X, y).coef_)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_separable_pixels_give_the_hard_margin(loss):
    X = np.random.default_rng(0).uniform(0, 255, (1500, 40))
    y = X[:, :20].sum(axis=1) > X[:, 20:].sum(axis=1)
    large = LinearSVC(loss=loss, C=1e4).fit(X, y)
    np.testing.assert_allclose(255 * large.coef_, LinearSVC(loss="hinge", C=1e7).fit(X / 255, y).coef_, rtol=1e-2)
    assert (np.where(y, 1, -1) * large.decision_function(X)).min() == pytest.approx(1, abs=1e-3)


def test_an_interrupt_stops_the_other_solvers():
    started = threading.Event()

    def solve(number, budget):
        if number:
            started.set()
            assert budget.cancelled.wait(30)
            return None
        started.wait(1)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        solve_each(solve, [0, 1], budget := Budget(1e-4, 10), 2, False)
    assert budget.is_spent


def test_constant_targets():
    X = table()[0]
    np.testing.assert_allclose(LinearSVR().fit(X, np.full(200, 0.1)).predict(X), 0.1)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_threads_do_not_change_the_model(n_classes):
    X, y = table(20_000, 40, n_classes)
    np.testing.assert_array_equal(LinearSVC(n_jobs=1).fit(X, y).coef_, LinearSVC(n_jobs=2).fit(X, y).coef_)


@pytest.mark.usefixtures("each_method")
@pytest.mark.parametrize("options", VARIANTS, ids=str)
@pytest.mark.parametrize("max_iter", [0, 1])
def test_stopping_short_warns(options, max_iter):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert LinearSVC(max_iter=max_iter, **options).fit(*table(n_classes=3)).n_iter_ == max_iter


def test_bad_input_is_refused():
    X, y = table()
    broken = sparse.csr_array(X)
    broken.indices[5] = 10**6
    for model, arguments, cause in [
        (LinearSVC(penalty="l1", loss="hinge"), (X, y), "not supported"),
        (LinearSVC(), (broken, y), "indices"),
        (LinearSVC(), (X, y, -np.ones(200)), "Negative"),
        (LinearSVC(class_weight={0: -1}), (X, y), "class_weight"),
        (LinearSVC(), (X, y, y), "two classes"),
        (LinearSVC(), (X * 1e200, y), "overflow"),
        (LinearSVR(epsilon=-1), (X, y), "epsilon"),
    ]:
        with pytest.raises(ValueError, match=cause), np.errstate(all="ignore"):
            model.fit(*arguments)


def test_saving(tmp_path):
    X, y = table(n_classes=3)
    names = np.array(["a", "b", "c"])[y]
    for model in (LinearSVC().fit(X, names), LinearSVC(penalty="l1").fit(X, y).sparsify(), LinearSVR().fit(X, y)):
        widemargin.save(model, tmp_path / "model")
        loaded = widemargin.load(tmp_path / "model")
        np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
        assert loaded.describe()["features"] == 8
        with pytest.raises(ValueError, match="intercept_"):
            type(model)._from_state({**model._to_state(), "intercept_": np.zeros(7)})


def test_saved_fixtures_open():
    assert widemargin.load(FIXTURES / "linear_svc.wm").predict([[1995], [2025]]).tolist() == ["early", "late"]
    assert widemargin.load(FIXTURES / "linear_svr.wm").predict([[2000]]) == pytest.approx(20)


@pytest.mark.parametrize("steps", [2, 30])
def test_a_tall_sparse_table_ends_at_a_zero_gradient(steps, monkeypatch):
    monkeypatch.setattr(solve, "_STEPS_BEFORE_FACTORING", steps)
    X, y = wide_sparse(3000, 400)
    X = X * 10
    model, signs = LinearSVC().fit(X, y), 2 * y - 1
    forces = 2 * signs * np.maximum(0, 1 - signs * model.decision_function(X))
    assert model.n_iter_ < 40
    np.testing.assert_allclose(X.T @ forces, model.coef_[0], atol=0.05)


def test_correlated_counts_reach_the_lasso_minimum_in_few_steps():
    generator = np.random.default_rng(0)
    X = sparse.csr_array(generator.poisson(4 / np.arange(1, 1001), (3000, 1000)).astype(float))
    scores = X @ generator.normal(size=1000)
    signs = np.sign(scores - np.median(scores) + 3 * generator.normal(size=3000))
    model = LinearSVC(penalty="l1", C=0.3).fit(X, signs)
    pull, weights = X.T @ (0.6 * signs * np.maximum(0, 1 - signs * model.decision_function(X))), model.coef_[0]
    assert model.n_iter_ < 25
    assert abs(pull).max() < 1.001
    np.testing.assert_allclose(pull[weights != 0], np.sign(weights[weights != 0]), atol=1e-3)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_minute_wide_rows_leave_only_the_bias(loss):
    X, y = np.random.default_rng(0).normal(size=(40, 400)) * 1e-12, np.arange(40) % 4 > 0
    assert LinearSVC(loss=loss).fit(X, y).intercept_ == pytest.approx(1 if loss == "hinge" else 0.5, abs=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_momentum_reaches_the_minimum_that_newtons_method_does(seed, monkeypatch):
    generator = np.random.default_rng(seed)
    X = sparse.random_array((1200, 2100), density=0.01, format="csr", rng=seed)
    X = sparse.csr_array(X * np.exp(generator.normal(size=X.shape[1]) * seed / 6))
    y, weights = generator.integers(2, size=1200), generator.uniform(0.5, 2, 1200)
    options = {"loss": ["hinge", "squared_hinge"][seed % 2], "C": 5.0}

    def minimum():
        return objective(LinearSVC(max_iter=5000, **options).fit(X, y, weights), X, y, **options, sample_weight=weights)

    by_descent = minimum()
    monkeypatch.setattr(preparation, "_suits_descent", lambda *_: False)
    by_newton = minimum()
    assert by_descent == pytest.approx(by_newton, rel=1e-6)


@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_value_is_refused_even_where_its_weight_is_zero(layout, bad):
    X, y = table()
    for model in (LinearSVC().fit(X, y), LinearSVC(penalty="l1", C=0.01).fit(X, y)):
        rows = X.copy()
        rows[7, np.abs(model.coef_).argmin()] = bad
        for usable in (model, copy(model).sparsify()):
            with pytest.raises(ValueError, match=r"NaN|infinity"):
                usable.predict(layout(rows))
