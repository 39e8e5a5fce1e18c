"""AdaBoost beside scikit-learn, and gradient boosting beside LightGBM, XGBoost and scikit-learn."""

from functools import partial

import lightgbm
import numpy as np
import pandas as pd
import sklearn.ensemble
import xgboost
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from wide.estimators import Table, estimator_cases, label, make
from widemargin import boosting

TINY, USUAL, LARGE = 200, 15_000, 150_000
ROUNDS = 40
LAYOUTS = {TINY: ("DataFrame", "sparse"), USUAL: ("float32", "Fortran", "DataFrame", "sparse")}
# LightGBM's and XGBoost's objectives for each of our losses.
OBJECTIVES = {
    "absolute_error": ({"objective": "l1"}, {"objective": "reg:absoluteerror"}),
    "quantile": ({"objective": "quantile", "alpha": 0.8}, {"objective": "reg:quantileerror", "quantile_alpha": 0.8}),
    "huber": ({"objective": "huber"}, {"objective": "reg:pseudohubererror"}),
    "poisson": ({"objective": "poisson"}, {"objective": "count:poisson"}),
    "gamma": ({"objective": "gamma"}, {"objective": "reg:gamma"}),
}


def adaboost(table, methods=("predict",), one_row=False, **parameters):
    """scikit-learn has only SAMME, which stands in for the other algorithms."""
    name = "AdaBoostClassifier" if table.n_classes else "AdaBoostRegressor"
    shared = {key: value for key, value in parameters.items() if key != "algorithm"}
    peers = {"scikit-learn": partial(getattr(sklearn.ensemble, name), random_state=0, **shared)}
    ours = partial(getattr(boosting, name), random_state=0, **parameters)
    return estimator_cases(label(name, parameters), ours, peers, table, methods, one_row)


def gradient(table, methods=("predict",), one_row=False, make=make, note="", theirs=({}, {}), **parameters):
    """``theirs`` says the same as ``parameters`` to LightGBM and to XGBoost."""
    kind = "Classifier" if table.n_classes else "Regressor"
    name, settings = f"HistGradientBoosting{kind}", {"max_iter": ROUNDS, "early_stopping": False, **parameters}
    shape = {"grow_policy": "lossguide", "max_leaves": 31, "max_depth": 0, "learning_rate": 0.1}
    peers = {}
    if theirs:
        peers["LightGBM"] = partial(getattr(lightgbm, f"LGBM{kind}"), n_estimators=ROUNDS, verbose=-1, **theirs[0])
        peers["XGBoost"] = partial(getattr(xgboost, f"XGB{kind}"), n_estimators=ROUNDS, **shape | theirs[1])
    is_ours_alone = "subsample" in parameters or parameters.get("loss") in ("huber", "exponential")
    if table.layout != "sparse" and not is_ours_alone:
        peers["scikit-learn"] = partial(getattr(sklearn.ensemble, name), **settings)
    ours = partial(getattr(boosting, name), **settings)
    return estimator_cases(label(name, parameters) + note, ours, peers, table, methods, one_row, make)


def positive_targets(table):
    X, y, X_test, y_test = make(table)
    return X, np.exp(y / 2), X_test, np.exp(y_test / 2)


def missing_values(table):
    X, y, X_test, y_test = make(table)
    absent = np.random.default_rng(0).random(X.shape) < 0.1
    return np.where(absent, np.nan, X), y, np.where(absent, np.nan, X_test), y_test


def categories(table):
    """A third of the columns become 30 names each."""
    X, y, X_test, y_test = make(table)
    names = [f"kind {number}" for number in np.random.default_rng(0).permutation(30)]
    for frame in (X, X_test):
        for column in frame.columns[::3]:
            frame[column] = pd.Categorical.from_codes((frame[column] * 5 + 15).clip(0, 29).astype(int), names)
    return X, y, X_test, y_test


def adaboost_cases():
    for n_classes in (2, 5, None):
        yield from adaboost(Table(TINY, 20, n_classes), one_row=True)
        yield from adaboost(Table(USUAL, 20, n_classes), n_estimators=20)
        yield from adaboost(Table(LARGE, 20, n_classes), n_estimators=5)
    yield from adaboost(Table(2 * LARGE, 10), (), n_estimators=5)
    for n_rows in (TINY, USUAL):
        shared = {"one_row": n_rows == TINY, "n_estimators": 20}
        for layout in LAYOUTS[n_rows]:
            yield from adaboost(Table(n_rows, 20, layout=layout), **shared)
        for algorithm in ("discrete", "real", "gentle", "logit"):
            yield from adaboost(
                Table(n_rows, 20), ["predict_proba"] * (algorithm == "real"), algorithm=algorithm, **shared
            )
        for loss in ("square", "exponential"):
            yield from adaboost(Table(n_rows, 20, None), (), loss=loss, **shared)
        for estimator in (DecisionTreeClassifier(max_depth=4), GaussianNB()):
            yield from adaboost(Table(n_rows, 20), estimator=estimator, **shared)
        yield from adaboost(Table(n_rows, 1_000, layout="sparse", density=0.02), **shared)


def gradient_cases():
    for n_rows in (TINY, USUAL, LARGE):
        for n_classes in (2, 5, None):
            methods = ["predict_proba" if n_classes else "predict"]
            yield from gradient(Table(n_rows, 20, n_classes), methods, n_rows == TINY)
    for n_rows in (TINY, USUAL):
        one_row, table = n_rows == TINY, Table(n_rows, 20, None)
        for layout in LAYOUTS[n_rows]:
            yield from gradient(Table(n_rows, 20, layout=layout), one_row=one_row)
        for loss, theirs in OBJECTIVES.items():
            options = {"quantile": 0.8} if loss == "quantile" else {}
            yield from gradient(table, (), make=positive_targets, theirs=theirs, loss=loss, **options)
        yield from gradient(Table(n_rows, 20), (), loss="exponential")
        yield from gradient(Table(n_rows, 20), make=missing_values, note=" with NaN")
        frame, theirs = Table(n_rows, 20, layout="DataFrame"), ({}, {"enable_categorical": True})
        yield from gradient(frame, one_row=one_row, make=categories, note=" with categories", theirs=theirs)
        yield from gradient(
            table, (), theirs=({"subsample": 0.5, "subsample_freq": 1}, {"subsample": 0.5}), subsample=0.5
        )
        yield from gradient(table, (), theirs=({"colsample_bynode": 0.3},) * 2, max_features=0.3)
        yield from gradient(table, (), theirs=({"num_leaves": 255}, {"max_leaves": 255}), max_leaf_nodes=255)
        yield from gradient(table, (), theirs=None, interaction_cst="pairwise")
        for scoring in ("loss", "accuracy"):
            yield from gradient(
                Table(n_rows, 20), (), theirs=None, early_stopping=True, scoring=scoring, random_state=0
            )
        yield from gradient(Table(n_rows, 1_000, layout="sparse", density=0.02), one_row=one_row)
    yield from gradient(Table(2_000, 400))
    yield from gradient(Table(LARGE, 20, None), (), theirs=OBJECTIVES["absolute_error"], loss="absolute_error")


def cases():
    yield from adaboost_cases()
    yield from gradient_cases()
