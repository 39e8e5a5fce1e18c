"""Textbook answers, inputs on which LIBSVM goes wrong, and bad input."""

import warnings

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from svm_oracle import blobs, kernel_values, worst_violation

from widemargin.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

MACHINES = [SVC, NuSVC, SVR, NuSVR, OneClassSVM]


def outputs(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def test_the_textbook_hard_margin():
    model = SVC(kernel="linear", C=np.inf).fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    np.testing.assert_allclose([*model.coef_[0], *model.intercept_], [0.5, 0.5, -2], atol=1e-12)
    assert dict(zip(model.support_, model.dual_coef_[0], strict=True)) == pytest.approx({0: 0.25, 2: -0.25})
    assert model.margin_width_ == pytest.approx(8**0.5)
    assert list(model.roles_) == ["on", "outside", "on"]
    assert (model.primal_objective_, model.dual_objective_) == pytest.approx((0.25, 0.25))


@pytest.mark.parametrize("n_rows", [300, 5000])
def test_a_thin_hard_margin_is_exact(n_rows):
    X = np.random.default_rng(0).normal(size=(n_rows, 4))
    y = X @ [1, -2, 0.5, 3] > 0.2
    model = SVC(kernel="linear", C=np.inf).fit(X, y)
    assert worst_violation(model, X, y) < 1e-6


@pytest.mark.parametrize(("n_rows", "kernel"), [(4, "linear"), (6000, "linear"), (3000, "poly"), (3000, "rbf")])
def test_a_hard_margin_that_does_not_exist(n_rows, kernel):
    X, y = blobs(n_rows, 2, 1)
    X[1] = X[0] if kernel == "rbf" or n_rows == 4 else X[1]
    with pytest.raises(ValueError, match="Classes 0 and 1 are not separable"):
        SVC(kernel=kernel, C=np.inf).fit(X, y)


def test_a_hard_tube():
    X = np.arange(10.0)[:, None]
    assert SVR(kernel="linear", C=np.inf, epsilon=0.9).fit(X, 2 * X[:, 0]).coef_ == pytest.approx(1.8)
    with pytest.raises(ValueError, match="within epsilon"):
        SVR(kernel="linear", C=np.inf).fit(X, X[:, 0] ** 2)


def test_the_kernel_trick():
    X, y = blobs(40, 2, 1)
    features = np.column_stack([X[:, 0] ** 2, 2**0.5 * X[:, 0] * X[:, 1], X[:, 1] ** 2])
    by_kernel, by_hand = SVC(kernel="poly", degree=2, gamma=1).fit(X, y), SVC(kernel="linear").fit(features, y)
    np.testing.assert_allclose(outputs(by_kernel, X), outputs(by_hand, features), atol=1e-7)


@pytest.mark.filterwarnings("ignore:Rounding error")
def test_a_cubic_kernel_on_unscaled_numbers():
    X, y = np.array([[3.0, 17, 29, 41, 58, 66, 83, 97]]).T, np.array([0, 1, 0, 1, 1, 0, 1, 0])
    model = SVC(kernel="poly", gamma=1, C=10).fit(X, y)
    assert 10 * np.maximum(0, 1 - (2 * y - 1) * outputs(model, X)).sum() == pytest.approx(71.543, abs=0.02)
    assert model.dual_objective_ == pytest.approx(71.543, abs=0.02)
    assert model.n_iter_ < 50_000


def test_a_linear_kernel_on_an_unscaled_column():
    X, y = blobs(60, 2, 1)
    X[:, 1] = 50_000 + 20_000 * X[:, 1]
    model = SVC(kernel="linear").fit(X, y)
    objective = (model.coef_**2).sum() / 2 + np.maximum(0, 1 - (2 * y - 1) * outputs(model, X)).sum()
    assert (objective, model.primal_objective_) == pytest.approx((35.648, 35.648), abs=1e-3)


@pytest.mark.parametrize("container", [np.asarray, lambda X: sparse.csr_array(np.pad(X, [(0, 0), (0, 60)]))])
@pytest.mark.parametrize("machine", MACHINES)
def test_a_shift_changes_nothing(machine, container):
    X, y = blobs(60, 2, 3)
    shifted = container(X + 1.7e9)
    expected = outputs(machine(gamma=0.5).fit(X, y), X)
    np.testing.assert_allclose(outputs(machine(gamma=0.5).fit(shifted, y), shifted), expected, atol=1e-5)


@pytest.mark.parametrize("machine", MACHINES)
def test_rows_without_weight_are_as_if_absent(machine):
    X, y = blobs(60, 2, 1)
    model = machine().fit(X, y, sample_weight=np.arange(60) >= 11)
    np.testing.assert_array_equal(X[model.support_], model.support_vectors_)
    np.testing.assert_allclose(outputs(model, X), outputs(machine().fit(X[11:], y[11:]), X), atol=1e-8)
    assert set(model.roles_[:11]) == {"ignored"}


@pytest.mark.parametrize("machine", [SVC, NuSVC])
def test_a_class_without_weight_is_as_if_absent(machine):
    X, y = blobs(90, 3, 4)
    expected = machine(gamma=1).fit(X[y > 0], y[y > 0]).predict(X)
    np.testing.assert_array_equal(machine(gamma=1).fit(X, y, sample_weight=y > 0).predict(X), expected)
    np.testing.assert_array_equal(machine(gamma=1, class_weight={0: 0}).fit(X, y).predict(X), expected)


@pytest.mark.parametrize("machine", [*MACHINES, lambda: SVC(class_weight="balanced")])
def test_integer_weights_equal_repeated_rows(machine):
    X, y = blobs(24, 2, 1)
    counts = 1 + 3 * (X[:, 1] > 0)
    repeated = machine().fit(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(outputs(machine().fit(X, y, counts), X), outputs(repeated, X), atol=1e-7)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_predict_is_the_likeliest_class(n_classes):
    X, y = blobs(200, n_classes, 0.5)
    y[40:] = 0
    model = SVC(probability=True, class_weight="balanced").fit(X, y)
    np.testing.assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))


@pytest.mark.parametrize("n_rows", [2, 3, 4, 7])
def test_probabilities_from_a_handful_of_rows_point_the_right_way(n_rows):
    X, y = blobs(n_rows, 2, 10)
    np.testing.assert_array_equal(SVC(probability=True).fit(X, y).predict(X), y)


def test_nu_svc_applies_class_weights():
    X, y = blobs(100, 2, 1)
    weighted = NuSVC(nu=0.45, gamma=0.2, class_weight={1: 3}).fit(X, y)
    expected = NuSVC(nu=0.45, gamma=0.2).fit(X, y, sample_weight=1 + 2 * y)
    np.testing.assert_allclose(outputs(weighted, X), outputs(expected, X), atol=1e-6)
    assert weighted.predict(X).sum() > NuSVC(nu=0.45, gamma=0.2).fit(X, y).predict(X).sum()


@pytest.mark.parametrize(("n_rows", "nu"), [(200, 1e-6), (200, 0.1), (3000, 0.02)])
def test_one_class_flags_at_most_a_share_nu(n_rows, nu):
    X = np.random.default_rng(0).normal(size=(n_rows, 2))
    model = OneClassSVM(nu=nu).fit(X)
    assert np.count_nonzero(model.predict(X) < 0) <= nu * n_rows
    assert model.predict([[9.0, 9.0]]) == [-1]


def test_sparse_input_of_every_kind():
    X = sparse.random_array((80, 50), density=0.1, format="csr", rng=0)
    y = np.arange(80) % 2
    expected = outputs(SVC(gamma=1).fit(X.toarray(), y), X.toarray())
    long_indices = sparse.csr_array((X.data, X.indices.astype(np.int64), X.indptr.astype(np.int64)), X.shape)
    repeated = sparse.csr_array((X.data.repeat(2) / 2, X.indices.repeat(2), 2 * X.indptr), X.shape)
    very_wide = sparse.csr_array((X.data, X.indices * 40_000_000, X.indptr), (80, 2_000_000_000))
    for matrix in (long_indices, repeated, very_wide, X.tocoo(), sparse.csc_matrix(X)):
        np.testing.assert_allclose(outputs(SVC(gamma=1).fit(matrix, y), matrix), expected, atol=1e-8)
    assert len(repeated.data) == 2 * X.nnz
    np.testing.assert_allclose(outputs(SVC(gamma=1).fit(X, y), X.toarray()), expected, atol=1e-8)
    np.testing.assert_allclose(outputs(SVC(gamma=1).fit(X.toarray(), y), X), expected, atol=1e-8)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_slack_roles_and_objectives_follow_from_the_decision_function(n_classes):
    X, y = blobs(900, n_classes, 2)
    model = SVC(C=3, decision_function_shape="ovo").fit(X, y)
    rows = y < 2
    signs = (2 * y[rows] - 1) * (1 if n_classes == 2 else -1)
    margins = signs * outputs(model, X).reshape(900, -1)[rows, 0]
    slack, roles = (each if n_classes == 2 else each[rows, 1 - y[rows]] for each in (model.slack_, model.roles_))
    np.testing.assert_allclose(slack, np.maximum(0, 1 - margins), atol=2e-4)
    for role, low, high in [
        ("misclassified", -9, 0),
        ("inside", 0, 0.999),
        ("on", 0.999, 1.001),
        ("outside", 1.001, 9),
    ]:
        assert low - 2e-4 <= margins[roles == role].min() <= margins[roles == role].max() <= high + 2e-4
    width, primal, gap = (
        np.ravel(each)[0] for each in (model.margin_width_, model.primal_objective_, model.duality_gap_)
    )
    assert primal == pytest.approx(2 / width**2 + 3 * slack.sum())
    assert 0 <= gap < 1e-3 * primal


def test_nu_svr_equals_the_svr_with_its_tube():
    X, _ = blobs(60, 2, 1)
    y = np.sin(X[:, 0]) + X[:, 1]
    by_nu = NuSVR(nu=0.4).fit(X, y)
    by_tube = SVR(epsilon=by_nu.epsilon_).fit(X, y)
    np.testing.assert_allclose(by_nu.predict(X), by_tube.predict(X), atol=1e-7)
    assert by_nu.primal_objective_ == pytest.approx(by_tube.dual_objective_)
    np.testing.assert_allclose(by_nu.slack_, np.maximum(0, abs(y - by_nu.predict(X)) - by_nu.epsilon_), atol=1e-9)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_tube_that_holds_every_row_needs_no_support_vector(kernel):
    X, y = blobs(20, 2, 1)
    np.testing.assert_allclose(SVR(kernel=kernel, epsilon=5).fit(X, y).predict(X), 0.5)


@pytest.mark.parametrize("kernel", ["poly", "rbf", "sigmoid"])
def test_every_way_of_predicting_agrees_with_the_formula(kernel):
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(1500, 90)), rng.normal(size=(2500, 90))
    model = SVC(kernel=kernel).fit(X, X[:, 0] * X[:, 1] > 0)
    # Rows on the boundary, whose sign float32 cannot tell.
    inside, outside = new[outputs(model, new) > 0][:40], new[outputs(model, new) < 0][:40]
    for _ in range(27):
        middle = (inside + outside) / 2
        positive = outputs(model, middle)[:, None] > 0
        inside, outside = np.where(positive, middle, inside), np.where(positive, outside, middle)
    new = np.vstack([new, inside, outside])
    expected = kernel_values(kernel, new, model.support_vectors_, model.gamma_) @ model.dual_coef_[0] + model.intercept_
    np.testing.assert_allclose(outputs(model, new), expected, atol=1e-11)
    np.testing.assert_allclose(outputs(model, new[:1]), expected[:1], atol=1e-11)
    np.testing.assert_array_equal(model.predict(new), expected > 0)


@pytest.mark.parametrize(
    ("model", "spoil", "message"),
    [
        (SVC(), lambda X, y: (np.where(X > 1, np.nan, X), y), "NaN"),
        (SVR(), lambda X, y: (np.where(X > 1, np.inf, X), y), "infinity"),
        (SVR(), lambda X, y: (X, np.where(y, np.nan, 1)), "NaN"),
        (SVC(), lambda X, y: (X, 0 * y), "two classes"),
        (SVC(), lambda X, y: (X, y, y - 0.5), "Negative"),
        (NuSVC(nu=0.9), lambda X, y: (X, np.arange(40) < 4), r"infeasible.*class True.*at most 0\.2\b"),
        (SVC(kernel="poly", gamma=1, degree=30), lambda X, y: (X * 1e9, y), "overflows"),
        (SVC(kernel="precomputed"), lambda X, y: (X, y), "square"),
        (SVC(kernel=lambda A, B: A), lambda X, y: (X, y), r"shape \(40, 40\)"),
        (SVC(C=0), lambda X, y: (X, y), "'C' parameter"),
    ],
)
def test_bad_input_is_named(model, spoil, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*spoil(*blobs(40, 2, 1)))


def test_stopping_short_warns():
    X, y = blobs(300, 2, 0.3)
    with pytest.warns(ConvergenceWarning, match="max_iter=5"):
        model = SVC(max_iter=5).fit(X, y)
    assert (model.fit_status_, model.n_iter_[0]) == (1, 5)
    with pytest.warns(ConvergenceWarning, match="it was raised"):
        NuSVC(kernel="linear", nu=0.1).fit(X, y)


def test_a_fit_that_rounding_keeps_from_its_tolerance_warns():
    outcomes = set()
    for seed in range(12):
        generator = np.random.default_rng(seed)
        X, y = generator.normal(100, 1, (40, 2)), generator.normal(size=40)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = SVR(kernel="poly", coef0=1, C=10.0 ** (-seed / 3)).fit(X, y)
        outcomes.add(model.fit_status_)
        assert model.fit_status_ or worst_violation(model, X, y) < model.tol
    assert outcomes == {0, 1}


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_nu_without_a_margin_still_gives_a_good_classifier(kernel):
    X, y = blobs(5000, 2, 0.8)  # The best possible accuracy is 65.5%, so most rows must be in the margin.
    with pytest.warns(ConvergenceWarning, match=r"raised to 0\.[678]"):
        model = NuSVC(kernel=kernel).fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) > 0.61
    assert model.duality_gap_ < 1e-3 * model.primal_objective_
