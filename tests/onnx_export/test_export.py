import json

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from widemargin import boosting, svm
from widemargin.tables import fit_table

onnx = pytest.importorskip("onnx")
runtime = pytest.importorskip("onnxruntime")

from widemargin.onnx import to_onnx  # noqa: E402

GBC, GBR = boosting.HistGradientBoostingClassifier, boosting.HistGradientBoostingRegressor


def run(model, inputs, **options):
    exported = to_onnx(model, **options)
    onnx.checker.check_model(exported, full_check=True)
    settings = runtime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = runtime.InferenceSession(exported.SerializeToString(), settings, providers=["CPUExecutionProvider"])
    values = session.run(None, inputs if isinstance(inputs, dict) else {"X": inputs})
    return dict(zip([output.name for output in session.get_outputs()], values, strict=True))


def assert_same(model, X, inputs=None, tolerance=1e-12):
    found = run(model, X if inputs is None else inputs)
    close = {"rtol": tolerance, "atol": tolerance, "strict": True}
    if "prediction" in found:
        np.testing.assert_allclose(found["prediction"], model.predict(X), **close)
        return
    np.testing.assert_array_equal(found["label"], model.predict(X))
    np.testing.assert_allclose(found["scores"], model.decision_function(X), **close)
    assert ("probabilities" in found) == hasattr(model, "predict_proba")
    if "probabilities" in found:
        np.testing.assert_allclose(found["probabilities"], model.predict_proba(X), **close)


def data(n_classes, missing=False):
    """Training rows, their targets (positive quantities if n_classes is 0), and new rows."""
    random = np.random.default_rng(n_classes)
    X = random.normal(size=(400, 4))
    signal = X[:, 0] + np.sin(2 * X[:, 1]) + 0.5 * random.normal(size=400)
    y = np.array(list("dbca"))[np.argsort(np.argsort(signal)) * n_classes // 400] if n_classes else np.exp(signal / 2)
    if missing:
        X[random.random(X.shape) < 0.1] = np.nan
    return X[:250], y[:250], X[250:]


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        *((svm.SVC(kernel=kernel), n) for kernel in ("rbf", "linear", "poly", "sigmoid") for n in (2, 4)),
        (svm.SVC(break_ties=True), 4),
        (svm.SVC(probability=True, random_state=0), 2),
        (svm.SVC(probability=True, random_state=0), 4),
        (svm.NuSVC(), 3),
        (svm.SVR(), 0),
        (svm.SVR(epsilon=100), 0),
        (svm.NuSVR(kernel="poly", degree=2, coef0=1), 0),
        (svm.OneClassSVM(), 0),
        (svm.LinearSVC(), 2),
        (svm.LinearSVC(fit_intercept=False), 3),
        (svm.LinearSVR(), 0),
        (svm.NystroemSVC(n_components=20, random_state=0), 2),
        (svm.NystroemSVC(kernel="poly", n_components=10, random_state=0), 3),
    ],
    ids=repr,
)
def test_svms(model, n_classes):
    X, y, new = data(n_classes)
    assert_same(model.fit(X, y), new, tolerance=1e-9)


def test_an_svm_far_from_the_origin():
    X, y, new = data(2)
    assert_same(svm.SVC(gamma=0.5).fit(X + 1.7e9, y), new + 1.7e9, tolerance=1e-9)


def test_an_svm_fitted_on_sparse_rows():
    X, y, new = data(3)
    assert_same(svm.SVC().fit(sparse.csr_array(X), y), sparse.csr_array(new), new, tolerance=1e-9)


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (GBC(max_iter=20), 2),
        (GBC(max_iter=20, loss="exponential"), 2),
        (GBC(max_iter=20), 3),
        (GBR(max_iter=20), 0),
        (GBR(max_iter=20, loss="poisson"), 0),
        (GBR(max_iter=3, min_samples_leaf=200), 0),
        (boosting.AdaBoostClassifier(), 2),
        (boosting.AdaBoostClassifier(DecisionTreeClassifier(max_depth=3)), 4),
        *((boosting.AdaBoostClassifier(algorithm=rule), 2) for rule in ("discrete", "real", "gentle", "logit")),
        (boosting.AdaBoostRegressor(random_state=0), 0),
    ],
    ids=repr,
)
def test_boosted_trees_with_missing_values(model, n_classes):
    X, y, new = data(n_classes, missing=True)
    assert_same(model.fit(X, y), new)


@pytest.mark.parametrize("n_categories", [7, 300])
def test_numeric_categories_also_unseen_and_missing(n_categories):
    random = np.random.default_rng(0)
    codes = random.integers(n_categories, size=3000)
    X = np.column_stack([random.normal(size=3000), 10.0 * codes])
    model = GBR(max_iter=10, categorical_features=[1]).fit(X, random.normal(size=n_categories)[codes] + X[:, 0])
    assert_same(model, np.vstack([X[:500], [[0, 5], [0, np.nan], [0, -10]]]))


def test_a_frame_with_text_has_an_input_for_each_column():
    pandas = pytest.importorskip("pandas")
    X, y, _ = data(3)
    frame = pandas.DataFrame({"size": X[:, 0], "colour": pandas.Categorical(np.where(X[:, 1] > 0, "red", "blue"))})
    inputs = {"size": X[:, :1], "colour": frame[["colour"]].to_numpy(object)}
    assert_same(GBC(max_iter=10).fit(frame, y), frame, inputs)


def test_single_precision_input():
    X, y, new = data(2)
    model, new = GBC(max_iter=10).fit(X, y), new.astype(np.float32)
    np.testing.assert_array_equal(run(model, new, dtype=np.float32)["label"], model.predict(new))


@pytest.mark.parametrize("family", ["svm", "linear", "adaboost", "gbdt"])
@pytest.mark.parametrize("target", ["price", "verdict"])
def test_a_table_model_carries_its_preprocessing(family, target):
    random = np.random.default_rng(0)
    size, days = random.normal(50, 10, 200), random.integers(-9000, 20000, 200)
    town = random.choice(["Oslo", "Zürich", ""], 200).astype(object)
    price = 1000 * size + 20000 * (town == "Oslo") + days
    size[::9] = np.nan
    table = {"size": size, "label": town, "sold": days.astype("M8[D]")}
    y = price if target == "price" else np.where(price > np.median(price), "dear", "cheap")
    model = fit_table({**table, target: y}, target=target, model=family).model
    town[:11] = ["Lima", "Osl", "Oslo x", " oslo", "OSLO\xa0", "zÜrich", "Zu\u0308rich", " ", "N/A", "?", "\\N"]
    found = run(model, {"size": size[:, None], "label": town[:, None], "sold": days[:, None].astype(float)})
    if target == "price":
        np.testing.assert_allclose(found["prediction"], model.predict(table), rtol=1e-5)
    else:
        np.testing.assert_array_equal(found["label_"], model.predict(table))
    metadata = {entry.key: json.loads(entry.value) for entry in to_onnx(model).metadata_props}
    assert sorted(metadata["categories"]["label"]) == ["", "Oslo", "Zürich"]


def test_categories_are_spelt_as_freely_as_for_predict():
    names = ["New York", "a+b (c)", "7", "x" * 200, *(f"shop {number}" for number in range(90))]
    for known, typed in [
        (names, ["new  york", "A+B (C)", "aab c", "7.0", "SHOP 89", "shop 3."]),
        (["AA", "Aa", "aa"], [" aa", "Aa "]),
    ]:
        table = {"kind": known * 4, "y": np.tile(np.arange(len(known)) + 0.5, 4)}
        model, texts = fit_table(table, model="linear").model, [*known, *typed]
        found = run(model, {"kind": np.array(texts, object)[:, None]})["prediction"]
        np.testing.assert_allclose(found, model.predict({"kind": texts}), rtol=1e-9)


def test_the_command_exports_a_libsvm_model(run_command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y, _ = data(2)
    lines = [f"{int(label == 'd')} 1:{row[0]} 3:{row[1]}\n" for label, row in zip(y, X, strict=True)]
    (tmp_path / "rows").write_text("".join(lines))
    assert run_command("fit", "rows").status == run_command("export", "rows.wm").status == 0
    matrix = np.zeros((len(X), 4))
    matrix[:, [1, 3]] = X[:, :2]
    (labels,) = runtime.InferenceSession("rows.onnx", providers=["CPUExecutionProvider"]).run(["label"], {"X": matrix})
    assert labels.tolist() == run_command("predict", "rows.wm", "rows").out.split()[1:]


def test_what_cannot_be_exported_says_why():
    X, y, _ = data(2)
    with pytest.raises(ValueError, match="precomputed"):
        to_onnx(svm.SVC(kernel="precomputed").fit(X @ X.T, y))
    with pytest.raises(ValueError, match="LogisticRegression"):
        to_onnx(boosting.AdaBoostClassifier(LogisticRegression(), n_estimators=2).fit(X, y))
    with pytest.raises(ValueError, match="Only widemargin's"):
        to_onnx(LogisticRegression().fit(X, y))
    with pytest.raises(NotFittedError):
        to_onnx(svm.SVC())
