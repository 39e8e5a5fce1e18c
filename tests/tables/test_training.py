from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import widemargin
from widemargin.tables import TableModel, fit_table, splitting
from widemargin.tables.inputs import date_parts
from widemargin.tables.preprocessing import Preprocessor
from widemargin.tables.sources import read_rows
from widemargin.tables.target import Target

FIXTURE = Path(__file__).parents[1] / "fixtures" / "table_model.wm"


def mixed(n_rows=120, seed=0):
    random = np.random.default_rng(seed)
    x, colour = random.normal(size=n_rows), random.choice(["red", "green", "blue"], n_rows)
    return {"x": x, "colour": colour, "label": np.where(x + (colour == "red") > 0.5, "yes", "no")}


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        (["Yes", "no", "yes ", "Yes", "NO", "no", "", "n/a"], ["no", "Yes"]),
        ([">50K", ">50K", ">50K.", "<=50K.", "<=50K", "<=50K"], ["<=50K", ">50K"]),
        (["y", "y", "Y", "n"], ["n", "y"]),
        (["AA", "Aa", "aa"] * 3, ["AA", "Aa", "aa"]),
        (["+1", "-1.0", "1", "-1"], ["-1", "1"]),
        (["01", "02", "10"] * 3, ["01", "02", "10"]),
        ([True, False, True], ["false", "true"]),
        (list(range(1, 27)) * 4, [str(number) for number in range(1, 27)]),
        ([0.5, 1.5, 2.5] * 5, None),
        (list(range(15)), None),
        ([*range(30), *range(10, 20), *range(12, 18)] * 5, None),
    ],
)
def test_the_task_and_the_labels_follow_from_the_target(values, labels):
    target = Target.learn(read_rows({"y": values}), "y", None)
    assert (target.labels and target.labels.values) == labels


def test_the_task_can_be_overridden():
    assert Target.learn(read_rows({"y": [1, 2, 3] * 5}), "y", "regression").task == "regression"
    assert Target.learn(read_rows({"y": [0.5, 1.5, 2.5]}), "y", "classification").labels.values == ["0.5", "1.5", "2.5"]


def test_a_word_among_numbers_is_a_label_only_when_asked():
    table = read_rows({"y": [*"0123456789X"] * 3})
    with pytest.raises(ValueError, match=r"row 11.*--task classification"):
        Target.learn(table, "y", None)
    assert Target.learn(table, "y", "classification").labels.values == [*"0123456789X"]


def test_identifiers_are_left_out_and_other_unique_numbers_are_not():
    numbers = np.arange(120)
    table = {
        "n": numbers + 1,
        "PassengerId": numbers * 7,
        "invoice id": ["C5" if number == 5 else str(number) for number in numbers],
        "email": [f"{number}@example.org" for number in numbers],
        "shop_id": numbers % 4,
        "year": numbers + 1900,
        "paid": numbers * 3,
        "same": numbers * 0,
        **mixed(),
    }
    kinds = {column.name: column.kind for column in fit_table(table, model="gbdt").model.inputs.columns}
    assert kinds == {"colour": "text", "paid": "number", "shop_id": "text", "x": "number", "year": "number"}
    chosen = fit_table(table, model="gbdt", keep=["n"], ignore=["year"], categorical=["paid"]).model.inputs.columns
    assert {(c.name, c.kind) for c in chosen} - set(kinds.items()) == {("n", "number"), ("paid", "text")}
    assert "year" not in [column.name for column in chosen]


@pytest.mark.parametrize("options", [{}, {"model": "auto"}, {"model": "linear", "tune": True}], ids=str)
def test_held_out_rows_leave_no_trace_in_the_model(tmp_path, options):
    table, saved = mixed(), []
    _, held = splitting.hold_out((table["label"] == "yes").astype(int), "classification", 0.2, seed=0)
    for _ in range(2):
        model = fit_table(table, **options).model
        model.quality = {}
        widemargin.save(model, tmp_path / "model.wm")
        saved.append((tmp_path / "model.wm").read_bytes())
        table["x"][held], table["colour"][held] = 1e6, "pink"
        table["x"][held[0]] = np.nan
    assert saved[0] == saved[1]


def test_the_measures_are_scikit_learn_s():
    table = mixed()
    table["x"] += np.random.default_rng(1).normal(size=120)
    held = fit_table(table, model="gbdt").held_out
    assert held.quality == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(held.y, held.predicted),
            "balanced accuracy": metrics.balanced_accuracy_score(held.y, held.predicted),
            "ROC AUC": metrics.roc_auc_score(held.y, held.probabilities[:, 1]),
            "log loss": metrics.log_loss(held.y, held.probabilities),
        }
    )
    assert held.baseline["balanced accuracy"] == held.baseline["ROC AUC"] == 0.5


def test_rows_without_a_target_are_left_out_and_a_class_of_one_row_is_kept():
    table = mixed()
    table["label"] = [None, "", "odd", *table["label"][3:]]
    result = fit_table(table, model="auto")
    assert len(result.training.y) + len(result.held_out.y) == 118
    assert result.model.classes == ["no", "odd", "yes"]


def test_a_spent_budget_compares_on_fewer_rows():
    rows = [[t.n_rows for t in fit_table(mixed(3200), model="auto", time_budget=s).comparison] for s in (1e-6, np.inf)]
    assert rows == [[512] * 4 + [2048], [2048] * 5]


@pytest.mark.parametrize("n_levels", [4, 100])
def test_preprocessing_equals_scikit_learn_s(n_levels):
    random = np.random.default_rng(0)
    raw = np.column_stack([random.normal(5, 3, (300, 2)), random.integers(n_levels, size=(300, 4))])
    raw[::7, 1] = raw[250:, 2] = np.nan
    steps = Preprocessor.learn(raw[:200], np.array([0, 0, *[n_levels] * 4]), standardise=True, expand=True)
    peer = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), [0, 1]),
        (MissingIndicator(), [0, 1]),
        (OneHotEncoder(categories=[range(n_levels)] * 4, handle_unknown="ignore"), [2, 3, 4, 5]),
        sparse_threshold=0,
    )
    found = steps.transform(raw)
    assert sparse.issparse(found) == (n_levels == 100)
    np.testing.assert_allclose(sparse.csr_array(found).toarray(), peer.fit(raw[:200]).transform(raw), atol=1e-12)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.datetimes())
def test_date_parts_follow_the_calendar(moment):
    days = moment.toordinal() - 719163 + moment.hour / 24
    assert np.ravel(date_parts(np.array([days]))) == pytest.approx([days, moment.month, moment.weekday(), moment.hour])


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 40), min_size=1, max_size=5), st.floats(0, 0.9))
def test_splits_are_stratified_partitions_that_train_on_every_class(counts, share):
    y = np.repeat(np.arange(len(counts) + 1), [10, *counts])
    training, held = splitting.hold_out(y, "classification", share, seed=1)
    assert sorted([*training, *held]) == list(range(len(y)))
    assert abs(np.bincount(y[training]) - (1 - share) * np.bincount(y)).max() <= len(counts) + 1
    for fitted, scored in [(training, held), *splitting.folds(y, "classification", 5, seed=1)]:
        assert set(y[fitted]) == set(y)
        assert not set(fitted) & set(scored)


def test_a_data_frame_gives_what_its_file_does(tmp_path):
    frame = pytest.importorskip("pandas").DataFrame(mixed()).astype({"colour": "category"})
    frame.to_csv(tmp_path / "t.csv")
    model = fit_table(frame.sample(frac=1, random_state=0)).model
    assert [column.name for column in model.inputs.columns] == ["colour", "x"]
    np.testing.assert_array_equal(model.predict_proba(frame), model.predict_proba(tmp_path / "t.csv"))


def test_the_saved_model_of_the_first_release_opens():
    model = widemargin.load(FIXTURE)
    assert model.predict({"colour": ["red", "blue"], "x": [2.0, -2.0]}).tolist() == ["yes", "no"]
    assert model.describe()["text columns"] == "'colour'"


@pytest.mark.parametrize(
    ("part", "key", "value"),
    [
        ("preprocessor", "kept", np.array([5])),
        ("preprocessor", "n_levels", np.array([10**9])),
        ("preprocessor", "n_levels", np.array([2])),
        ("preprocessor", "scale", np.array([0.0])),
        ("target", "labels", {"values": ["only"]}),
        ("target", "labels", None),
        ("inputs", "columns", [["x", "picture", None]]),
    ],
)
def test_an_inconsistent_state_is_refused(part, key, value):
    state = widemargin.load(FIXTURE)._to_state()
    state[part][key] = value
    with pytest.raises(ValueError, match=r"not fit|unknown kind"):
        TableModel._from_state(state)


@pytest.mark.parametrize("name", ["order_date", "Lieferdatum", "createdAt"])
def test_dates_saved_as_numbers_give_the_same_model(name):
    days = np.arange(19_000, 19_300)
    dates, y = days.astype("M8[D]"), (days + 3) % 7 // 5 + np.random.default_rng(0).normal(0, 0.1, 300)
    forms = [dates, days + 25_569, [int(str(date).replace("-", "")) for date in dates]]
    models = [fit_table({name: form, "y": y}, model="gbdt").model for form in forms]
    expected = models[0].predict({name: dates})
    assert np.corrcoef(expected, y)[0, 1] > 0.9
    for model in models:
        for form in forms:
            np.testing.assert_array_equal(model.predict({name: form}), expected)


def test_other_numbers_of_that_size_stay_numbers():
    amounts = np.arange(45_000, 45_120)
    table = {"salary": amounts, "sales to date": amounts, "updates": amounts, "date": amounts % 31, "dob": amounts}
    columns = fit_table(table | mixed(), model="gbdt", keep=["dob"]).model.inputs.columns
    assert {column.name for column in columns if column.kind == "number"} == {*table, "x"}


def test_the_measures_of_a_regression_are_scikit_learn_s():
    held = fit_table("sample:diabetes", model="linear").held_out
    measures = metrics.r2_score, metrics.root_mean_squared_error, metrics.mean_absolute_error
    assert list(held.quality.values()) == pytest.approx([measure(held.y, held.predicted) for measure in measures])


def test_a_long_column_of_keys_is_left_out():
    table = mixed(12_000) | {"order": [f"A{number}" for number in range(12_000)]}
    assert [column.name for column in fit_table(table, model="linear").model.inputs.columns] == ["colour", "x"]
