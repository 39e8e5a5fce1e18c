"""The table and LIBSVM commands once started, the readers, and model files.

A command is called as a function, with its options parsed. `tables.py` times whole processes.
"""

import io
import os
import pickle
import subprocess
from contextlib import redirect_stderr, redirect_stdout
from functools import cache, partial
from importlib import import_module
from types import SimpleNamespace

import joblib
import pandas
import table_files as files
import table_script
from datasets import synthetic
from lightgbm import LGBMRegressor
from sklearn import ensemble
from sklearn import svm as peer_svm
from sklearn.datasets import load_svmlight_file
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeRegressor

import widemargin
from wide.case import Case, Race, run_program
from widemargin import boosting, svm
from widemargin.cli import export, fit, inspect, predict
from widemargin.io.libsvm_data import read_libsvm
from widemargin.io.tables import read_table

OURS, THEIRS, OUTPUT = (files.FOLDER / name for name in ("ours.wm", "theirs.pickle", "output"))
TEST_ROWS = 500
PEERS = {"svm": ["sklearn", "sklearnex"], "linear": ["linear"], "adaboost": ["adaboost"], "gbdt": ["lightgbm"]}
PEER_NAMES = {"sklearnex": "intelex", "lightgbm": "LightGBM"}


def printed(call, *arguments, **options):
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(io.StringIO()):
        call(*arguments, **options)
    return output.getvalue()


def script_name(kind):
    return f"pandas + {PEER_NAMES.get(kind, 'scikit-learn')}"


def fit_race(n_rows, options, peers, has_classes=False):
    """`peers` gives the script's kind and wrapper, by name. Both sides are scored on the same other rows."""
    path, test = files.table(n_rows, has_classes=has_classes), files.table(TEST_ROWS, has_classes=has_classes, seed=1)
    ours = partial(printed, fit.command, str(path), out=OURS, test=str(test), **options)

    def peer(kind, wrap):
        with joblib.parallel_config("threading"):
            return printed(table_script.fit, kind, path, "y", THEIRS, wrap, test)

    return Race(ours, {name: partial(peer, *script) for name, script in peers.items()}, files.printed_score)


def fitting(model, n_rows, has_classes=False):
    kinds = PEERS[model][-1:] if n_rows > 5000 else PEERS[model]
    peers = {script_name(kind): (kind, lambda model: model) for kind in kinds}
    return fit_race(n_rows, {"model": model}, peers, has_classes)


def tuning(model, n_rows):
    """The peer searches about as many settings, on as many folds."""
    kind, grid = {
        "svm": ("sklearn", {"C": [0.1, 1, 10, 100, 1000], "gamma": [0.003, 0.01, 0.03, 0.1, 0.3]}),
        "gbdt": ("lightgbm", {"n_estimators": [100, 400], "num_leaves": [7, 31, 63], "learning_rate": [0.03, 0.1]}),
    }[model]
    search = partial(GridSearchCV, param_grid=grid, n_jobs=-1 if model == "svm" else None)
    return fit_race(n_rows, {"model": model, "tune": True}, {f"{script_name(kind)} + GridSearchCV": (kind, search)})


def comparing(n_rows):
    """The peer cross-validates the same four contenders."""
    adaboost = ensemble.AdaBoostRegressor(DecisionTreeRegressor(max_depth=10))
    contenders = [peer_svm.SVR(), peer_svm.SVR(C=10), adaboost, LGBMRegressor(verbose=-1)]

    def search(model):
        return GridSearchCV(Pipeline([("model", model)]), {"model": contenders})

    return fit_race(n_rows, {"model": "auto"}, {"GridSearchCV": ("sklearn", search)})


def predicting(model, n_rows):
    training, path, peers = files.table(2000), files.table(n_rows), {}
    printed(fit.command, str(training), model=model, out=OURS)
    for kind in PEERS[model][-1:] if n_rows > 5000 else PEERS[model]:
        printed(table_script.fit, kind, training, "y", THEIRS.with_stem(kind))
        peers[script_name(kind)] = partial(table_script.predict, THEIRS.with_stem(kind), path, OUTPUT)
    return Race(partial(predict.command, OURS, str(path), OUTPUT), peers)


def read_columns(path):
    table = read_table(path)
    table.parse_ahead(table.names)
    readers = {"number": table.numbers, "date": table.dates, "text": lambda name: table.column(name).encoded}
    return [readers[table.kind(name)](name) for name in table.names]


def reading(make_file, **options):
    """pandas is told the notation, which widemargin works out."""
    path = make_file()
    engines = {".xlsx": ["calamine"], ".parquet": ["pyarrow"]}.get(path.suffix, ["c", "pyarrow"])
    read = {".xlsx": pandas.read_excel, ".parquet": pandas.read_parquet}.get(path.suffix, pandas.read_csv)
    engines = engines[:1] if "thousands" in options else engines
    peers = {f"pandas ({engine})": partial(read, path, engine=engine, **options) for engine in engines}
    return Race(partial(read_columns, path), peers)


def reading_libsvm(*shape):
    path = files.libsvm_rows(*shape)
    return Race(partial(read_libsvm, path), {"load_svmlight_file": partial(load_svmlight_file, path)})


def libsvm_tool(name, *shape):
    path, model = files.libsvm_rows(*shape), files.FOLDER / "libsvm.model"
    arguments = {"svm-train": ["-q", path, model], "svm-predict": [path, model, OUTPUT], "svm-scale": [path]}[name]
    if name == "svm-predict":
        subprocess.run(["svm-train", "-q", files.libsvm_rows(2000, *shape[1:3], seed=1), model], check=True)

    tool = import_module(f"widemargin.cli.{name.replace('-', '_')}")

    def ours():
        with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
            tool.command(SimpleNamespace(args=list(map(str, arguments))))

    return Race(ours, {"LIBSVM": partial(run_program, [name, *arguments])})


@cache
def fitted_models(name, shape):
    X, y, _, _ = synthetic(*shape, flip_y=0.1, n_test=0)
    modules = (svm, peer_svm) if name.endswith("SVC") else (boosting, ensemble)
    return *(getattr(module, name)().fit(X, y) for module in modules), X[:1]


def fitted_pair(name, shape):
    """Our model and scikit-learn's, saved."""
    ours, theirs, row = fitted_models(name, shape)
    files.FOLDER.mkdir(parents=True, exist_ok=True)
    widemargin.save(ours, OURS)
    THEIRS.write_bytes(pickle.dumps(theirs))
    return ours, theirs, row


def unpickled():
    return pickle.loads(THEIRS.read_bytes())


def saving(name, shape):
    ours, theirs, _ = fitted_pair(name, shape)
    peers = {"pickle": lambda: THEIRS.write_bytes(pickle.dumps(theirs)), "joblib": partial(joblib.dump, theirs, OUTPUT)}
    return Race(partial(widemargin.save, ours, OURS), peers)


def loading(name, shape):
    joblib.dump(fitted_pair(name, shape)[1], OUTPUT)
    return Race(partial(widemargin.load, OURS), {"pickle": unpickled, "joblib": partial(joblib.load, OUTPUT)})


def inspecting(name, shape):
    fitted_pair(name, shape)
    return Race(partial(printed, inspect.command, str(OURS)), {"pickle + repr": lambda: repr(unpickled())})


def exporting(name, shape):
    from skl2onnx import to_onnx

    row = fitted_pair(name, shape)[2].astype("float32")
    peers = {"skl2onnx": lambda: OUTPUT.write_bytes(to_onnx(unpickled(), row).SerializeToString())}
    return Race(partial(export.command, OURS, OUTPUT), peers)


def cases():
    def case(job, described, prepare, *arguments, **options):
        return Case(job, described, partial(prepare, *arguments, **options))

    for n_rows in (200, 20_000, 500_000):
        yield case("read a table", f"{n_rows:,} x 23 CSV", reading, partial(files.table, n_rows))
    yield case("read a table", "50,000 x 23 CSV, 17 digits", reading, partial(files.table, 50_000, decimals=17))
    yield case("read a table", "1,000 x 2,003 CSV", reading, partial(files.table, 1000, 2000))
    day_first = {"parse_dates": ["placed"], "dayfirst": True}
    for name, n_rows, described, options in [
        ("commas.csv", 50_000, "23 CSV, decimal commas", {"sep": ";", "decimal": ","}),
        ("orders.csv", 50_000, "25 CSV, quoted keys, times and NA", {"parse_dates": ["placed"]}),
        ("bookings.csv", 50_000, "25 CSV, 1,234.50, day-first times, notes", {"thousands": ",", **day_first}),
        ("packed.csv.gz", 50_000, "23 CSV, gzip", {}),
        ("sheet.xlsx", 5000, "23 xlsx", {}),
        ("typed.parquet", 200_000, "23 Parquet", {}),
    ]:
        yield case(
            "read a table", f"{n_rows:,} x {described}", reading, partial(files.saved_as, name, n_rows), **options
        )

    sizes = {
        "svm": (200, 2000, 20_000),
        "linear": (200, 20_000),
        "adaboost": (200, 5000),
        "gbdt": (200, 20_000, 200_000),
    }
    for model, counts in sizes.items():
        for n_rows in counts:
            yield case(f"fit --model {model}", f"{n_rows:,} x 23 CSV", fitting, model, n_rows)
        yield case(f"fit --model {model}", "2,000 x 23 CSV, two classes", fitting, model, 2000, has_classes=True)
        for n_rows in (10, 20_000, *[200_000] * (model == "gbdt")):
            yield case(f"predict, {model}", f"{n_rows:,} x 23 CSV", predicting, model, n_rows)
    yield case("fit --tune --model svm", "1,000 x 23 CSV", tuning, "svm", 1000)
    yield case("fit --tune --model gbdt", "1,000 x 23 CSV", tuning, "gbdt", 1000)
    yield case("fit --model auto", "1,000 x 23 CSV", comparing, 1000)

    shapes = {
        "200 x 20": (200,),
        "2,000 x 20": (2000,),
        "20,000 x 20": (20_000,),
        "2,000 x 10,000, sparse": (2000, 10_000, 0.005),
    }
    for described, shape in shapes.items():
        yield case("read a LIBSVM file", described, reading_libsvm, *shape)
        for name in ("svm-train", "svm-predict", "svm-scale")[: 2 if "sparse" in described else 3]:
            yield case(name, described, libsvm_tool, name, *shape)
    yield case("read a LIBSVM file", "20,000 x 20, 17 digits", reading_libsvm, 20_000, 20, 1.0, 17)

    boosted = [(name, (2000, 20)) for name in ("HistGradientBoostingClassifier", "AdaBoostClassifier")]
    for name, shape in [("SVC", (200, 20)), ("SVC", (8000, 20)), ("SVC", (1200, 2000)), *boosted]:
        for job, prepare in {"save": saving, "load": loading, "inspect": inspecting, "export": exporting}.items():
            yield case(job, "{} of {:,} x {:,}".format(name, *shape), prepare, name, shape)
