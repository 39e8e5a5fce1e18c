"""The table and LIBSVM commands beside what they replace, each timed as a whole process.

python benchmarks/tables.py [fit] [predict] [libsvm] [memory]
"""

import bz2
import os
import shutil
import sys
import tempfile
from pathlib import Path

from harness import DATA, best_time, print_row, print_table
from table_files import printed_score, table
from wide.case import run_program

HOUSING, TARGET = DATA / "tabular" / "housing.csv", "median_house_value"
OURS = (sys.executable, "-m", "widemargin")
SCRIPT = (sys.executable, Path(__file__).resolve().with_name("table_script.py"))
HEADER = ["Job", "Peer", "widemargin, s", "Peer, s", "Ratio", "Peak MB, ours / peer's"]


def timed(*arguments):
    """The best of the runs that fit in three seconds."""
    return best_time(lambda: run_program(arguments), budget=3, most_runs=3)


def compare(job, peer, ours, theirs, is_scored=False):
    run_program([*OURS, *ours])  # It may compile.
    (our_time, our_run), (its_time, its_run) = timed(*OURS, *ours), timed(*theirs)
    memory = f"{our_run.peak_megabytes:.0f} / {its_run.peak_megabytes:.0f}"
    scores = (
        [" / ".join(f"{printed_score(run.output.decode()):.3f}" for run in (our_run, its_run))] if is_scored else []
    )
    print_row([job, peer, our_time, its_time, its_time / our_time, memory, *scores])


def fit():
    print_table([*HEADER, "R², ours / peer's"])
    for job, path, target, model, kind, peer in [
        ("housing.csv, SVM", HOUSING, TARGET, "svm", "sklearn", "scikit-learn"),
        ("housing.csv, SVM", HOUSING, TARGET, "svm", "sklearnex", "intelex"),
        ("housing.csv, linear", HOUSING, TARGET, "linear", "linear", "scikit-learn"),
        ("housing.csv, AdaBoost", HOUSING, TARGET, "adaboost", "adaboost", "scikit-learn"),
        ("housing.csv, GBDT", HOUSING, TARGET, "gbdt", "lightgbm", "LightGBM"),
        ("500,000 x 23, GBDT", table(500_000), "y", "gbdt", "lightgbm", "LightGBM"),
    ]:
        ours = ["fit", path, "--target", target, "--model", model]
        compare(f"`fit` {job}", peer, ours, [*SCRIPT, "fit", kind, path, target, "model.pickle"], is_scored=True)


def predict():
    print_table(HEADER)
    run_program([*OURS, "fit", table(20_000), "--model", "gbdt", "--out", "model.wm"])
    run_program([*SCRIPT, "fit", "lightgbm", table(20_000), "y", "model.pickle"])
    for n_rows in (10, 500_000):
        ours = ["predict", "model.wm", table(n_rows), "--out", "ours.csv"]
        theirs = [*SCRIPT, "predict", "model.pickle", table(n_rows), "theirs.csv"]
        compare(f"`predict` {n_rows:,} rows, GBDT", "LightGBM", ours, theirs)


def libsvm():
    print_table(HEADER)
    for name in ("ijcnn1", "ijcnn1.t"):
        Path(name).write_bytes(bz2.decompress((DATA / "tabular" / f"{name}.bz2").read_bytes()))
    Path("ijcnn1.t-x10").write_bytes(Path("ijcnn1.t").read_bytes() * 10)
    shutil.copyfile(DATA / "tabular" / "svmguide1", "svmguide1")
    for line in [
        "svm-train -c 32 -g 2 -m 2000 ijcnn1 model",
        "svm-predict ijcnn1.t model out",
        "svm-scale ijcnn1.t-x10",
        "svm-train svmguide1",
        "svm-scale svmguide1",
    ]:
        compare(f"`{line}`", "LIBSVM", line.split(), line.split())


def memory():
    print_table(["Rows", "File, MB", "Peak MB", "Seconds"])
    run_program([*OURS, "fit", table(20_000), "--model", "gbdt", "--out", "model.wm"])
    header, body = table(500_000).read_bytes().split(b"\n", 1)
    for copies in (1, 4, 12):
        with open("long.csv", "wb") as file:
            file.writelines([header, b"\n", *[body] * copies])
        seconds, run = timed(*OURS, "predict", "model.wm", "long.csv", "--out", os.devnull)
        print_row([f"{500_000 * copies:,}", f"{len(body) * copies / 2**20:.0f}", f"{run.peak_megabytes:.0f}", seconds])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (fit, predict, libsvm, memory)}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in sys.argv[1:] or parts:
            parts[name]()
            print()
