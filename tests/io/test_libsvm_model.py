import re

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm as peer
from sklearn.datasets import make_classification

from widemargin import svm
from widemargin.io.libsvm_data import read_libsvm
from widemargin.io.libsvm_model import read_libsvm_model, write_libsvm_model

X, Y = make_classification(80, 5, n_informative=3, n_classes=3, random_state=0)
MODEL = """svm_type c_svc
kernel_type polynomial
degree 2
gamma 0.5
coef0 1
nr_class 3
total_sv 3
rho 0.1 -0.2 0.3
label 5 1 3
probA -1 -2 -3
probB 0 0.1 0.2
nr_sv 1 1 1
SV
1 0.5 1:1 3:2
-1 2 2:1
-0.5 -2 1:-1
"""


def read(tmp_path, text):
    (tmp_path / "model").write_bytes(text.encode())
    return read_libsvm_model(tmp_path / "model")


@pytest.mark.parametrize("library", [svm, peer], ids=["ours", "scikit-learn"])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "precomputed"])
@pytest.mark.parametrize(
    ("name", "y"), [("SVC", Y), ("SVC", Y % 2), ("NuSVC", Y), ("SVR", Y), ("NuSVR", Y), ("OneClassSVM", Y)]
)
def test_estimators_predict_the_same_after_a_round_trip(tmp_path, library, kernel, name, y):
    train, test = (X @ X.T, (X + 0.3) @ X.T) if kernel == "precomputed" else (X, X + 0.3)
    estimator = getattr(library, name)(kernel=kernel).fit(train, y)
    write_libsvm_model(estimator, tmp_path / "model")
    model = read_libsvm_model(tmp_path / "model")
    for rows in (test, sparse.csc_array(test)):
        np.testing.assert_allclose(model.predict(rows), estimator.predict(test), atol=1e-9)
    write_libsvm_model(model, tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "model").read_bytes()


@pytest.mark.parametrize("y", [Y, Y % 2])
def test_probabilities_survive(tmp_path, y):
    estimator = svm.SVC(probability=True).fit(sparse.csr_array(X), y)
    write_libsvm_model(estimator, tmp_path / "model", first_index=0)
    model = read_libsvm_model(tmp_path / "model", first_index=0)
    np.testing.assert_allclose(model.predict_proba(X), estimator.predict_proba(X), atol=5e-3)
    with pytest.raises(ValueError, match="first_index=0"):
        read_libsvm_model(tmp_path / "model")


def test_decision_values_by_hand(tmp_path):
    model = read(tmp_path, "\ufeff# saved by hand\n" + MODEL.replace("\n", "\r\n") + "\r\n")
    a, b, c = (0.5 * 7 + 1) ** 2, (0.5 * 2 + 1) ** 2, (0.5 * -1 + 1) ** 2
    expected = [[a - b - 0.1, 0.5 * a - 0.5 * c + 0.2, 2 * b - 2 * c - 0.3]]
    np.testing.assert_allclose(model.decision_function([[1, 2, 3, 4]]), expected)
    assert model.predict([[1, 2, 3]]).tolist() == [5]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("c_svc", "svc", "line 1: svm_type must be"),
        ("gamma 0.5", "gamma nan", "line 4: gamma must hold finite"),
        ("gamma 0.5\n", "", "'gamma' is missing"),
        ("degree 2", "degree -2", "line 3"),
        ("coef0", "degree", "line 5: 'degree' is repeated"),
        ("nr_class 3", "nr_class 2000000000", "line 8: rho has 3 values"),
        ("total_sv 3", "total_sv 2000000000", "add up"),
        ("-0.5 -2 1:-1\n", "", "holds 2 support vectors"),
        ("-1 2 2:1", "-1 2:1", "line 15"),
        ("SV\n", "", "line 13"),
        ("polynomial", "precomputed", "0:SERIAL"),
        (MODEL, "", "'SV' is missing"),
    ],
)
def test_damage_is_named(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, MODEL.replace(old, new))


def test_what_the_format_cannot_hold_is_refused(tmp_path):
    for estimator, message in [
        (svm.SVC().fit(X, Y.astype(str)), "numeric"),
        (svm.SVC(kernel=lambda a, b: a @ b.T).fit(X, Y), "kernel function"),
        (svm.SVC(), "not fitted"),
        (svm.LinearSVC(), "not LinearSVC"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            write_libsvm_model(estimator, tmp_path / "model")


def test_mutated_models_are_refused_or_predict(tmp_path):
    rng, n_read = np.random.default_rng(0), 0
    odd = ["", "0", "1", "2", "-1", "2147483646", "1e300", "nan", "\n", ":", "rbf", "sigmoid", "nu_svr", "precomputed"]
    for _ in range(1500):
        words = re.split(r"([ :\n])", MODEL)
        for place in rng.integers(len(words), size=rng.integers(1, 4)):
            words[place] = rng.choice(odd)
        try:
            model = read(tmp_path, "".join(words))
            with np.errstate(all="ignore"):
                labels, probabilities = model.predict(X[:4]), model.predict_proba(X[:4])
        except ValueError as error:
            assert "model" in str(error)
            continue
        assert set(labels) <= set(model.label)
        assert probabilities.shape == (4, 3)
        n_read += 1
    assert n_read > 50


def test_rows_from_read_libsvm_are_not_silently_taken_one_place_off(tmp_path):
    (tmp_path / "rows").write_text("1 1:1 2:4\n2 1:5 2:1\n")
    (X, y), path = read_libsvm(tmp_path / "rows"), tmp_path / "model"
    fitted = svm.SVC().fit(X, y)
    with pytest.raises(ValueError, match="first_index=0"):
        write_libsvm_model(fitted, path)
    write_libsvm_model(fitted, path, first_index=0)
    with pytest.raises(ValueError, match="first_index=0"):
        read_libsvm_model(path).predict(X)
    assert read_libsvm_model(path, first_index=0).predict(X).tolist() == [1, 2]
    assert read_libsvm_model(path).predict(X[:, 1:]).tolist() == [1, 2]
