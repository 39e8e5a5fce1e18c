import bz2
import csv
import io
import re
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyarrow.csv
import pyarrow.parquet
import pytest

import widemargin
from widemargin.io.tables import reading

HEADER = ["customer_id", "town", "size", "sold", "price", "verdict"]


def sales(n_rows=200, seed=0):
    random = np.random.default_rng(seed)
    rows = []
    for number in range(n_rows):
        town, size = str(random.choice(["Oslo", "New York", "Zürich"])), round(random.uniform(20, 120), 1)
        price = round(1000 * size + 30_000 * (town == "Oslo") + random.normal(0, 2000), 2)
        sold = date(2024, 1, 1) + timedelta(days=int(random.integers(365)))
        rows.append(
            [f"{number:05}", town, size if number % 25 else None, sold, price, "dear" if price > 80e3 else "cheap"]
        )
    return rows


def write(name, rows, header=HEADER, **dialect):
    with open(name, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows([header, *rows])


def parsed(text):
    return list(csv.reader(io.StringIO(text)))


def figure(output, measure):
    return float(re.search(rf"^  {measure} +(\S+)", output, re.MULTILINE)[1].replace(",", ""))


@pytest.fixture
def run(run_command, tmp_path, monkeypatch):
    """Runs a command that must succeed, in a folder that holds sales.csv."""
    monkeypatch.chdir(tmp_path)
    write("sales.csv", sales())

    def run(line):
        result = run_command(*line.split())
        assert result.status == 0, result.err
        return result

    return run


def test_the_first_command_of_the_readme(run):
    result = run("fit sample:digits")
    assert "Classification of 'target' into 10 classes" in result.err
    assert figure(result.out, "accuracy") > 0.97
    assert [row[0] for row in parsed(run("predict digits.wm sample:digits").out)[:4]] == ["prediction", "0", "1", "2"]


@pytest.mark.parametrize("family", ["svm", "linear", "adaboost", "gbdt"])
def test_every_family_learns_both_tasks_from_mixed_columns(run, family):
    assert figure(run(f"fit sales.csv --model {family} --ignore price").out, "accuracy") >= 0.8
    result = run(f"fit sales.csv --model {family} --target Price --ignore verdict")
    assert "Regression of 'price'" in result.err
    assert re.search("identifiers.*'customer_id'", result.err)
    assert figure(result.out, "R2") > 0.75
    new = sales(50, seed=1)
    write("new.csv", new)
    predicted = np.array(parsed(run("predict sales.wm new.csv").out)[1:], float)[:, 0]
    assert np.median(abs(predicted - [row[4] for row in new])) < 8000


def test_the_printed_quality_is_that_of_the_saved_model(run):
    new = sales(80, seed=1)
    write("new.csv", new)
    result = run("fit sales.csv --test new.csv --ignore price")
    assert "Training on 200 rows" in result.err
    predicted = [row[0] for row in parsed(run("predict sales.wm new.csv").out)[1:]]
    assert figure(result.out, "accuracy") == round(np.mean(np.equal(predicted, [row[5] for row in new])), 4)


def test_every_way_of_saving_the_table_gives_the_same_model(run):
    rows = sales()
    german = [[row[0], f" {row[1]} ", *(str(c or "").replace(".", ",") for c in row[2:])] for row in rows]
    write("german.csv", [*german[:9], [], *german[9:]], delimiter=";")
    Path("german.csv").write_bytes(b"\xef\xbb\xbfSales 2024\r\n\r\n" + Path("german.csv").read_bytes())
    write("reversed.tsv", [row[::-1] for row in rows], HEADER[::-1], delimiter="\t")
    pyarrow.parquet.write_table(pyarrow.csv.read_csv("sales.csv"), "sales.parquet")
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [HEADER, *rows]:
        book.active.append(row)
    book.save("sales.xlsx")
    models = set()
    for name in ["sales.csv", "german.csv", "reversed.tsv", "sales.parquet", "sales.xlsx"]:
        run(f"fit {name} --target price --out model.wm")
        models.add(Path("model.wm").read_bytes())
    assert len(models) == 1


def test_predict_matches_names_carries_ids_and_copes_with_new_categories(run):
    run("fit sales.csv --ignore price")
    rows = [["2024-03-01", "OSLO", 110, "007", "x"], ["1 Mar 2024", "Lima", 25, "008", ""], ["", "", "", "009", ""]]
    write("new.csv", rows, ["Sold", " TOWN", "Size", "Customer ID", "extra"])
    result = run("predict sales.wm new.csv --id customer_id --probabilities")
    header, *found = parsed(result.out)
    assert header == ["customer_id", "prediction", "probability_cheap", "probability_dear"]
    assert [row[0] for row in found] == ["007", "008", "009"]
    assert [row[1] for row in found[:2]] == ["dear", "cheap"]
    assert float(found[0][3]) > 0.8
    assert float(found[0][2]) + float(found[0][3]) == pytest.approx(1)
    assert "'town': 2 of its cells" in result.err


def test_text_stays_text_in_a_spreadsheet(run):
    rows = [[f'@SUM({n},"a")', n % 2 + n / 100, ["=1+1", "-1"][n % 2]] for n in range(40)]
    write("odd.csv", rows, ["=name", "x", "label"])
    run("fit odd.csv")
    found = parsed(run("predict odd.wm odd.csv --id =name").out)
    assert found[:3] == [["'=name", "prediction"], ['\'@SUM(0,"a")', "'=1+1"], ['\'@SUM(1,"a")', "-1"]]


def test_batches_give_what_one_piece_does_and_a_late_fault_keeps_the_old_output(run, run_command, monkeypatch):
    run("fit sales.csv --target price --model gbdt")
    whole = run("predict sales.wm sales.csv").out
    monkeypatch.setattr(reading, "BLOCK_BYTES", 1024)
    run("predict sales.wm sales.csv --out out.csv")
    assert Path("out.csv").read_text() == whole
    write("bad.csv", [*sales(), ["1", "Oslo", "big", "2024-01-01", "1", "dear"]])
    result = run_command("predict", "sales.wm", "bad.csv", "--out", "out.csv")
    assert "bad.csv, line 202, column 'size': 'big' is not a number" in result.err
    assert Path("out.csv").read_text() == whole


@pytest.mark.parametrize("n_features", [2, 60])
def test_libsvm_files_dense_or_sparse(run, n_features):
    lines = [f"{['-1.0', '+1'][n % 2]} {n % n_features + 1}:{100 + n}\n" for n in range(600)]
    Path("rows.bz2").write_bytes(bz2.compress("".join(lines).encode()))
    assert figure(run("fit rows.bz2 --set c=10").out, "accuracy") == 1
    Path("new").write_text("0 1:400\n0 2:400 999999:1\n")
    assert run("predict rows.wm new").out.split() == ["prediction", "-1", "1"]


def test_settings_reach_the_estimator(run):
    run("fit sales.csv --set C=10 --set kernel=poly --set probability=False --set class_weight={'Dear':3}")
    parameters = widemargin.load("sales.wm").estimator.get_params()
    assert parameters.items() >= {"C": 10, "kernel": "poly", "probability": False, "class_weight": {1: 3}}.items()
    run("fit sales.csv --model adaboost --set max_depth=2")
    assert widemargin.load("sales.wm").estimator.estimator.max_depth == 2


def test_auto_prints_the_contenders_and_the_baseline_and_keeps_the_best(run):
    output = run("fit sales.csv --model auto --target price --ignore verdict").out
    names = [line.split()[0] for line in output.splitlines()[2:7]]
    assert set(names[:-1]) == {"svm", "adaboost", "gbdt"}
    assert names[-1] == "baseline"
    assert f"Quality of {names[0]}" in output


@pytest.mark.parametrize("family", ["svm", "linear"])
def test_tuning_keeps_what_was_set(run, family):
    result = run(f"fit sample:wine --model {family} --tune --set tol=0.002")
    assert figure(result.out, "accuracy") > 0.9
    estimator = widemargin.load("wine.wm").estimator
    assert estimator.tol == 0.002
    assert f"C={estimator.C:.6g}" in result.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv", "absent.csv: No such file"),
        ("fit sample:cats", "The samples are"),
        ("fit sales.csv --target cost", "no column 'cost' for --target. It has 'customer_id'"),
        ("fit sales.csv --target customer_id", "too many for classes"),
        ("fit sales.csv --task regression", "line 2, column 'verdict'"),
        ("fit sales.csv --model forest", "--model takes"),
        ("fit sales.csv --set gama=1", "Did you mean gamma?"),
        ("fit sales.csv --set C", "NAME=VALUE"),
        ("fit sales.csv --set C=-1", "'C' parameter"),
        ("fit sales.csv --set kernel=precomputed", "must be a square matrix"),
        ("fit sales.csv --holdout 20", "--holdout takes a share"),
        ("fit sales.csv --out sales.csv", "also uses it"),
        ("fit sample:iris --out sales.csv", "not a model"),
        ("fit sales.csv --out absent/model.wm", "does not exist"),
        ("predict sales.csv sales.csv", "not a widemargin model"),
        ("predict iris.wm sales.csv", "lacks 'petal length (cm)'"),
        ("predict iris.wm sample:iris --probabilities", "gives no probabilities"),
        ("predict iris.wm sales.csv --out sales.csv", "also uses it"),
    ],
)
def test_a_mistake_gets_one_message_and_costs_no_file(run, run_command, line, message):
    run("fit sample:iris --model linear")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run_command(*line.split())
    assert (result.status, result.out) == (1, "")
    assert message in result.err.splitlines()[-1]
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_housing(run, shared_data):
    result = run(f"fit {shared_data}/tabular/housing.csv --target median_house_value --model gbdt")
    assert "8 number columns, 1 text column" in result.err
    assert figure(result.out, "R2") > 0.8
