"""One job of each family, large enough to be shared among threads. Other processes import this module."""

import threading

import numpy as np
import toy_scenes

from widemargin import boosting, svm
from widemargin.cascade import Detector
from widemargin.tables import fit_table


def table(n_rows, n_classes=2):
    X = np.random.default_rng(0).normal(size=(n_rows, 10))
    return X, (X[:, 0] + X[:, 1] * X[:, 2]).argsort().argsort() * n_classes // n_rows


def _decisions(model, n_rows, n_classes=2):
    X, y = table(n_rows, n_classes)
    return model.fit(X, y).decision_function(X)


def _scores(_):
    picture = toy_scenes.clutter(np.random.default_rng(0), (420, 300))
    return Detector.load("face").detect(picture, min_neighbors=0, min_score=-np.inf).scores


JOBS = {
    "kernel": lambda _: _decisions(svm.SVC(), 3000),
    "kernel, in pairs": lambda _: _decisions(svm.SVC(), 1500, n_classes=4),
    "linear": lambda _: _decisions(svm.LinearSVC(), 20_000, n_classes=3),
    "AdaBoost": lambda _: _decisions(boosting.AdaBoostClassifier(n_estimators=3, random_state=0), 20_000),
    "gradient": lambda _: _decisions(boosting.HistGradientBoostingClassifier(max_iter=3, random_state=0), 20_000),
    "detection": _scores,
    "table": lambda path: fit_table(path, model="gbdt", settings={"max_iter": 2}).held_out.probabilities,
}


def write_table(path):
    np.savetxt(path, np.column_stack(table(10_000)), delimiter=",", header=",".join("abcdefghijy"), comments="")


def run(name, path):
    """The job's result, and how many of our threads the process then has."""
    result = JOBS[name](path)
    return result, sum(thread.name.startswith("widemargin") for thread in threading.enumerate())


def run_nested(names, path):
    from joblib import Parallel, delayed

    return Parallel(2, backend="threading")(delayed(run)(name, path) for name in names)
