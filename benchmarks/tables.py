"""`widemargin fit` and `predict` against the scripts that they replace, each timed as a whole process.

python benchmarks/tables.py [read] [fit] [predict] [memory]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas
import pyarrow
import pyarrow.csv
from harness import DATA, best_time, print_row, print_table

from widemargin.io.tables import read_table

HOUSING, TARGET = DATA / "tabular" / "housing.csv", "median_house_value"
OURS = ("-m", "widemargin")

PEER_FIT = """
import sys, joblib, pandas
from sklearn.model_selection import train_test_split
kind, path, target = sys.argv[1:]
X = pandas.read_csv(path, engine="pyarrow")
y = X.pop(target)
text = list(X.select_dtypes(exclude="number"))
if kind == "gbdt":
    from lightgbm import LGBMRegressor
    X, model = X.astype(dict.fromkeys(text, "category")), LGBMRegressor(verbose=-1)
else:
    from sklearn.compose import TransformedTargetRegressor, make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler
    SVR = __import__(kind + ".svm", fromlist=["SVR"]).SVR
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    columns = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), text), remainder=numbers)
    model = TransformedTargetRegressor(make_pipeline(columns, SVR()), transformer=StandardScaler())
X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
print("R2", model.fit(X, y).score(X_test, y_test))
joblib.dump((model, list(X), text), "peer.joblib")
"""
PEER_PREDICT = """
import sys, joblib, pandas
model, names, text = joblib.load("peer.joblib")
X = pandas.read_csv(sys.argv[1], engine="pyarrow")[names].astype(dict.fromkeys(text, "category"))
pandas.DataFrame({"prediction": model.predict(X)}).to_csv("peer.csv", index=False)
"""
# The operating system counts a parent's memory towards its child's peak, so a small process starts the command.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stderr=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def run(*arguments: object) -> tuple[float, float, str]:
    """A Python process's wall seconds, its peak megabytes, and the R2 that it printed."""
    start = time.perf_counter()
    command = [sys.executable, "-c", MEASURE, sys.executable, *map(str, arguments)]
    words = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()
    score = f"{float(words[words.index('R2') + 1]):.3f}" if "R2" in words else ""
    return time.perf_counter() - start, float(words[-1]), score


def best_of_two(*arguments: object) -> tuple[float, float, str]:
    """The first run may compile."""
    return min(run(*arguments) for _ in range(2))


def generated(n_rows: int) -> Path:
    """A CSV file of 20 numbers, two categories and a target."""
    path = Path(f"generated-{n_rows}.csv")
    if not path.exists():
        random = np.random.default_rng(0)
        columns = {f"x{at}": random.normal(size=n_rows).round(4) for at in range(20)}
        shop = random.integers(50, size=n_rows)
        y = columns["x0"] * columns["x1"] + np.sin(2 * columns["x2"]) + shop % 3 + random.normal(0, 0.5, n_rows)
        names = np.array([f"shop {number}" for number in range(50)])
        columns |= {"shop": names[shop], "supplier": names[random.integers(9, size=n_rows)], "y": y.round(4)}
        pyarrow.csv.write_csv(pyarrow.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))
    return path


def read_columns(path: Path) -> list[object]:
    table = read_table(path)
    table.parse_ahead(table.names)
    return [table.numbers(name) if table.kind(name) == "number" else table.distinct(name) for name in table.names]


def read() -> None:
    large, housing = generated(500_000), pandas.read_csv(HOUSING)
    housing.to_csv("german.csv", sep=";", decimal=",", index=False)
    housing.to_excel("housing.xlsx", index=False)
    print_table(["file", "widemargin, s", "pandas, s", "ratio"])
    for name, path, peers in [
        ("housing.csv", HOUSING, [{}, {"engine": "pyarrow"}]),
        ("the same with decimal commas", Path("german.csv"), [{"sep": ";", "decimal": ",", "engine": "pyarrow"}]),
        ("the same as xlsx", Path("housing.xlsx"), [{"engine": "calamine"}]),
        ("500,000 x 23 CSV", large, [{}, {"engine": "pyarrow"}]),
    ]:
        reader = pandas.read_excel if path.suffix == ".xlsx" else pandas.read_csv
        mine = best_time(lambda: read_columns(path))[0]  # noqa: B023
        theirs = min(best_time(lambda: reader(path, **options))[0] for options in peers)  # noqa: B023
        print_row([name, mine, theirs, theirs / mine])


def compare(job: str, peer: str, mine: tuple[float, float, str], theirs: tuple[float, float, str]) -> None:
    memory = f"{mine[1]:.0f} / {theirs[1]:.0f}"
    print_row([job, peer, mine[0], theirs[0], theirs[0] / mine[0], memory, mine[2] and f"{mine[2]} / {theirs[2]}"])


HEADER = ["job", "peer", "widemargin, s", "peer, s", "ratio", "peak MB", "R2"]


def fit() -> None:
    print_table(HEADER)
    large = generated(500_000)
    for job, path, target, model, peers in [
        ("fit housing.csv, SVM", HOUSING, TARGET, "svm", {"sklearn": "scikit-learn", "sklearnex": "intelex"}),
        ("fit housing.csv, GBDT", HOUSING, TARGET, "gbdt", {"gbdt": "LightGBM"}),
        ("fit 500,000 x 23, GBDT", large, "y", "gbdt", {"gbdt": "LightGBM"}),
    ]:
        mine = best_of_two(*OURS, "fit", path, "--target", target, "--model", model)
        for kind, peer in peers.items():
            compare(job, peer, mine, (run if kind == "sklearn" else best_of_two)("-c", PEER_FIT, kind, path, target))


def predict() -> None:
    print_table(HEADER)
    run(*OURS, "fit", generated(50_000), "--model", "gbdt", "--out", "model.wm")
    run("-c", PEER_FIT, "gbdt", generated(50_000), "y")
    for n_rows in (10, 500_000):
        mine = best_of_two(*OURS, "predict", "model.wm", generated(n_rows), "--out", "ours.csv")
        compare(f"predict {n_rows:,} rows, GBDT", "LightGBM", mine, best_of_two("-c", PEER_PREDICT, generated(n_rows)))


def memory() -> None:
    print_table(["rows", "file, MB", "peak MB", "seconds"])
    run(*OURS, "fit", generated(50_000), "--model", "gbdt", "--out", "model.wm")
    header, body = generated(500_000).read_bytes().split(b"\n", 1)
    for copies in (1, 4, 12):
        with open("long.csv", "wb") as file:
            file.writelines([header, b"\n", *[body] * copies])
        seconds, peak, _ = run(*OURS, "predict", "model.wm", "long.csv", "--out", os.devnull)
        print_row([f"{500_000 * copies:,}", f"{len(body) * copies / 2**20:.0f}", f"{peak:.0f}", seconds])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (read, fit, predict, memory)}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in sys.argv[1:] or parts:
            parts[name]()
            print()
