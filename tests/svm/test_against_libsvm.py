"""The kernel estimators are drop-in replacements for scikit-learn's, which wrap LIBSVM."""

import inspect

import numpy as np
import pandas as pd
import pytest
import sklearn.svm
from scipy import sparse
from sklearn.datasets import load_digits, load_iris, load_svmlight_file, make_classification
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks
from svm_oracle import dense, kernel_values

from widemargin import svm

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
MACHINES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]


def both(machine, X, y, weights=None, **parameters):
    return [getattr(module, machine)(**parameters).fit(X, y, weights) for module in (svm, sklearn.svm)]


def outputs(model, X):
    return getattr(model, "decision_function", model.predict)(X)


# The checks' own data make nu=0.5 infeasible, which has to be an error.
@parametrize_with_checks([svm.SVC(), svm.NuSVC(nu=0.3), svm.SVR(), svm.NuSVR(), svm.OneClassSVM()])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("machine", MACHINES)
def test_parameters_and_defaults(machine):
    ours, theirs = (
        {name: each.default for name, each in inspect.signature(getattr(module, machine)).parameters.items()}
        for module in (svm, sklearn.svm)
    )
    assert ours == {name: value != "deprecated" and value for name, value in theirs.items()} | {"n_jobs": None}
    getattr(svm, machine)(**theirs).fit(*load_iris(return_X_y=True))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("machine", MACHINES)
def test_attributes_and_outputs(machine, n_classes, kernel, container):
    X, y = make_classification(160, 6, n_informative=4, n_classes=n_classes, class_sep=1.5, random_state=0)
    X, weights = container(X + 1), np.random.default_rng(0).uniform(0.5, 2, 160)
    y = y if machine.endswith("SVC") else X @ np.arange(6) / 5 + np.sin(np.arange(160))
    shares = {"nu": 0.8} if machine == "NuSVC" else {}  # Less would leave a linear kernel no margin.
    ours, theirs = both(machine, X, y, weights, kernel=kernel, gamma=0.1, tol=1e-5, **shares)
    for name in (name for name in dir(theirs) if name.endswith("_") and name[0] != "_" and hasattr(theirs, name)):
        mine, expected = getattr(ours, name), getattr(theirs, name)
        assert type(mine) is type(expected), name
        assert np.shape(mine) == np.shape(expected), name
        if name != "n_iter_":
            # LIBSVM keeps kernel values in float32, which limits how closely it finds the coefficients.
            np.testing.assert_allclose(dense(mine), dense(expected), rtol=5e-3, atol=5e-3, err_msg=name)
    np.testing.assert_allclose(outputs(ours, 0.9 * X), outputs(theirs, 0.9 * X), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("options", [{}, {"break_ties": True}, {"decision_function_shape": "ovo"}, {"gamma": "auto"}])
def test_many_classes(options):
    X, y = load_digits(return_X_y=True)
    names = np.array(list("jihgfedcba"))[y]
    ours, theirs = both("SVC", X[:900] / 16, names[:900], class_weight={"a": 3}, tol=1e-6, **options)
    np.testing.assert_array_equal(ours.predict(X[900:] / 16), theirs.predict(X[900:] / 16))
    assert np.isclose(outputs(ours, X[900:] / 16), outputs(theirs, X[900:] / 16), atol=1e-4).mean() > 0.999


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize("machine", ["SVC", "SVR", "OneClassSVM"])
def test_dual_objective(machine, kernel):
    X, y = make_classification(700, 8, random_state=1)
    ours, theirs = both(machine, X + 1, y, kernel=kernel, gamma=0.01)
    beta, vectors = theirs.dual_coef_[0], theirs.support_vectors_
    gain = {"SVC": abs(beta).sum(), "SVR": beta @ y[theirs.support_] - 0.1 * abs(beta).sum(), "OneClassSVM": 0}[machine]
    objective = gain - beta @ kernel_values(kernel, vectors, vectors, 0.01) @ beta / 2
    assert ours.dual_objective_ == pytest.approx(objective, rel=1e-5)
    assert -1e-3 < ours.duality_gap_ < 1e-3 * abs(objective)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities(n_classes):
    X, y = make_classification(1600, 8, n_informative=5, n_classes=n_classes, random_state=2)
    ours, theirs = both("SVC", X[:800], y[:800], probability=True, random_state=0)
    assert log_loss(y[800:], ours.predict_proba(X[800:])) < 1.02 * log_loss(y[800:], theirs.predict_proba(X[800:]))
    ours.probA_, ours.probB_ = theirs._probA, theirs._probB
    np.testing.assert_allclose(ours.predict_proba(X[800:]), theirs.predict_proba(X[800:]), atol=6e-3)
    np.testing.assert_allclose(np.exp(ours.predict_log_proba(X[800:])).sum(axis=1), 1)


def test_a_kernel_function_over_strings():
    def shared_letters(first, second):
        return np.array([[len(set(a) & set(b)) for b in second] for a in first], float)

    words, y = ["apple", "ample", "maple", "stout", "trout", "scout"], [0, 0, 0, 1, 1, 1]
    ours, theirs = both("SVC", words, y, kernel=shared_letters, tol=1e-6)
    np.testing.assert_allclose(outputs(ours, ["plea", "tour"]), outputs(theirs, ["plea", "tour"]), atol=1e-5)


def test_data_frames_are_matched_by_name():
    X, y = load_iris(return_X_y=True, as_frame=True)
    ours, theirs = both("SVC", X, y)
    assert list(ours.feature_names_in_) == list(X.columns)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
    with pytest.raises(ValueError, match="same order"):
        ours.predict(pd.DataFrame(X[X.columns[::-1]]))


@pytest.mark.parametrize(("name", "parameters"), [("adult", {"gamma": 0.05}), ("reuters", {"gamma": 1})])
def test_real_data(shared_data, name, parameters):
    X, y = load_svmlight_file(shared_data / "tabular" / f"{name}.t.bz2")
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    ours, theirs = both("SVC", X[:2500], y[:2500], **parameters)
    np.testing.assert_allclose(outputs(ours, X[2500:3200]), outputs(theirs, X[2500:3200]), atol=3e-3)
