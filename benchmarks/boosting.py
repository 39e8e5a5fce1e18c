"""Boosting beside scikit-learn, LightGBM and XGBoost. docs/benchmarks/boosting.md has the method and the figures."""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import datasets
import lightgbm
import numpy as np
import scipy.sparse
import sklearn.ensemble
import xgboost
from harness import DATA, best_time, geometric_mean, print_row, print_table, with_added_memory
from sklearn.datasets import load_svmlight_file, load_svmlight_files
from sklearn.metrics import log_loss, mean_squared_error
from threadpoolctl import threadpool_limits

from widemargin import boosting


def svmguide1():
    X, y, X_test, y_test = load_svmlight_files([DATA / "tabular" / name for name in ("svmguide1", "svmguide1.t")])
    return X.toarray(), y, X_test.toarray(), y_test


def abalone():
    X, y = load_svmlight_file(DATA / "tabular" / "abalone.bz2")
    order = np.random.default_rng(0).permutation(len(y))
    X, y = X.toarray()[order], y[order]
    return X[:3133], y[:3133], X[3133:], y[3133:]


def five_million():
    """make_classification would take several copies of this table, so it is made a part at a time."""
    rng = np.random.default_rng(0)
    centres, mixings = rng.choice([-1.0, 1.0], (4, 14)), rng.uniform(-1, 1, (4, 14, 14))
    X, cluster = rng.standard_normal((5_100_000, 28)), rng.integers(4, size=5_100_000)
    for index in range(4):
        X[cluster == index, :14] = X[cluster == index, :14] @ mixings[index] + centres[index]
    return X[:5_000_000], cluster[:5_000_000] % 2, X[5_000_000:], cluster[5_000_000:] % 2


TABLES = {
    "svmguide1": svmguide1,
    "abalone": abalone,
    "2000x50": partial(datasets.synthetic, 2000, 50),
    "adult": datasets.adult,
    "ijcnn1": datasets.ijcnn1,
    "letter": datasets.letter,
    "housing": datasets.housing,
    "reuters": datasets.reuters,
    "500000x28": partial(datasets.synthetic, 500_000, 28, n_test=100_000),
    "5000000x28": five_million,
}
REGRESSION = {"abalone", "housing"}


def load(name):
    """The table, and its number of classes: 0 for regression."""
    X, y, X_test, y_test = TABLES[name]()
    if name in REGRESSION:
        return X, y, X_test, y_test, 0
    classes = np.unique(y)
    return X, np.searchsorted(classes, y), X_test, np.searchsorted(classes, y_test), len(classes)


def fit_estimator(module, X, y, n_classes, rounds, **options):
    kind = module.HistGradientBoostingClassifier if n_classes else module.HistGradientBoostingRegressor
    model = kind(max_iter=rounds, early_stopping=False, random_state=0, **options).fit(X, y)
    return model.predict_proba if n_classes else model.predict


def fit_widemargin(X, y, n_classes, rounds, threads, **settings):
    return fit_estimator(boosting, X, y, n_classes, rounds, n_jobs=threads, **settings)


def fit_sklearn(X, y, n_classes, rounds, threads):
    return fit_estimator(sklearn.ensemble, X, y, n_classes, rounds)


def fit_lightgbm(X, y, n_classes, rounds, threads, **settings):
    objective = {0: "regression", 2: "binary"}.get(n_classes, "multiclass")
    options = {"objective": objective, "num_class": n_classes if n_classes > 2 else 1, "num_threads": threads}
    model = lightgbm.train(options | {"verbose": -1, "metric": "none"} | settings, lightgbm.Dataset(X, y), rounds)
    return partial(model.predict, num_threads=threads)


def fit_xgboost(X, y, n_classes, rounds, threads, **settings):
    objective = {0: "reg:squarederror", 2: "binary:logistic"}.get(n_classes, "multi:softprob")
    options = {"objective": objective, "eta": 0.1, "nthread": threads, "num_class": n_classes if n_classes > 2 else 0}
    shape = {"grow_policy": "lossguide", "max_leaves": 31, "max_depth": 0}
    table = xgboost.QuantileDMatrix(X, y, nthread=threads, max_bin=settings.get("max_bin"))
    return xgboost.train(options | shape | settings, table, rounds).inplace_predict


LIBRARIES = {
    "widemargin": fit_widemargin,
    "LightGBM": fit_lightgbm,
    "XGBoost": fit_xgboost,
    "scikit-learn": fit_sklearn,
}


def loss_of(predicted, y, n_classes):
    if n_classes > 2:
        predicted = predicted / predicted.sum(axis=1, keepdims=True, dtype=np.float64)
    return (log_loss if n_classes else mean_squared_error)(y, predicted)


def one_row_time(predict, X):
    return best_time(partial(predict, X[:1]), budget=0.05, most_runs=200)[0]


def gradient_boosting(options):
    names = ["widemargin", *options.peers]
    each = " / ".join(names)
    print_table(["Table", "Threads", f"Fit, s: {each}", "Ratio", "Predict, ms", "Ratio", "One row, µs", "Test loss"])
    ratios = {threads: [] for threads in options.threads}
    for table in options.tables:
        X, y, X_test, y_test, n_classes = load(table)
        fit_widemargin(X[:5000], y[:5000], n_classes, 2, 2)(X_test[:100])
        for threads in options.threads:
            results = []
            for name in names:
                if name == "scikit-learn" and scipy.sparse.issparse(X):
                    continue
                with threadpool_limits(threads):
                    fit = partial(LIBRARIES[name], X, y, n_classes, options.rounds or 100, threads)
                    fit_time, predict = best_time(fit, budget=0.6)
                    predict_time, predicted = best_time(partial(predict, X_test), budget=0.15)
                    row_time = one_row_time(predict, X_test)
                results.append((fit_time, predict_time * 1e3, row_time * 1e6, loss_of(predicted, y_test, n_classes)))
            fits, batches, rows, losses = zip(*results, strict=True)
            ratios[threads].append(ratio(fits))
            cells = [joined(fits), ratio(fits), joined(batches), ratio(batches), joined(rows), joined(losses, 4)]
            print_row([table, threads, *cells])
    for threads, found in ratios.items():
        print(f"Geometric mean of the fit ratios on {threads} thread(s): {geometric_mean(found):.3g}")


def ratio(times):
    """The fastest peer's time over ours."""
    return min(times[1:], default=times[0]) / times[0]


def joined(values, digits=3):
    return " / ".join(np.format_float_positional(value, digits, fractional=False, trim="-") for value in values)


def time_adaboost(model, X, y, X_test, y_test):
    fit_time = best_time(partial(model.fit, X, y), budget=0.1, most_runs=20)[0]
    predict_time = best_time(partial(model.predict, X_test), budget=0.05, most_runs=20)[0]
    return (
        len(model),
        fit_time,
        predict_time * 1e3,
        one_row_time(model.predict, X_test) * 1e6,
        model.score(X_test, y_test),
    )


def adaboost(options):
    """Each cell has widemargin on each number of threads, and then scikit-learn, which uses one."""
    print_table(["Table", "Rounds", "Fit, s", "Ratios", "Predict, ms", "Ratios", "One row, µs", "Test score"])
    for table in options.tables:
        X, y, X_test, y_test, n_classes = load(table)
        name, limit = "AdaBoostClassifier" if n_classes else "AdaBoostRegressor", options.rounds or 50
        kinds = [partial(getattr(boosting, name), n_jobs=threads) for threads in options.threads]
        kinds[0](n_estimators=2).fit(X[:300_000], y[:300_000]).predict(X_test[:100])  # Compiles.
        kinds += [getattr(sklearn.ensemble, name)] if "scikit-learn" in options.peers else []
        # R2 resamples, and one tie broken otherwise changes all later rounds, so it is averaged over seeds.
        results = [
            [time_adaboost(kind(n_estimators=limit, random_state=seed), X, y, X_test, y_test) for kind in kinds]
            for seed in range(1 if n_classes else 10)
        ]
        rounds, fits, batches, rows, scores = np.mean(results, axis=0).T
        cells = [joined(fits), joined(fits[-1] / fits[:-1]), joined(batches), joined(batches[-1] / batches[:-1])]
        print_row([table, joined(rounds), *cells, joined(rows), joined(scores, 4)])


def memory_of_fit(name, table, rounds, threads):
    """How far a fit raises the resident memory of a process that already holds the table and the library."""
    X, y, _, _, n_classes = load(table)
    LIBRARIES[name](X[:300], y[:300], n_classes, 1, threads)
    return with_added_memory(partial(LIBRARIES[name], X, y, n_classes, rounds, threads))[1]


def memory(options):
    names = ["widemargin", "LightGBM"]
    print_table(["Table", *(f"{name}, MB" for name in names)])
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for table in options.tables:
            arguments = table, options.rounds or 100, options.threads[-1]
            print_row([table, *(pool.submit(memory_of_fit, name, *arguments).result() for name in names)])


if __name__ == "__main__":
    jobs = {"gbdt": gradient_boosting, "adaboost": adaboost, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES)[:-2])
    parser.add_argument("--peers", nargs="*", choices=list(LIBRARIES)[1:], default=list(LIBRARIES)[1:])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, help="default: 100 for gbdt and memory, 50 for adaboost")
    arguments = parser.parse_args()
    jobs[arguments.job](arguments)
