"""Kernel SVMs beside scikit-learn and scikit-learn-intelex, on every usable core, at the default `tol`.

python benchmarks/svm.py [WORKLOAD ...]     the six standard workloads by default; `others` and `unseen` are groups
"""

import argparse
import warnings
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import datasets
import numpy as np
from harness import best_time, geometric_mean, print_row, print_table


def _libsvm_file(name, n_train):
    from harness import DATA
    from sklearn.datasets import load_svmlight_file

    X, y = load_svmlight_file(DATA / "tabular" / name)
    X = X.toarray()
    X = (X - X[:n_train].mean(axis=0)) / X[:n_train].std(axis=0)
    return X[:n_train], y[:n_train], X[n_train:], y[n_train:]


def _friedman(n_rows):
    from sklearn.datasets import make_friedman1

    X, y = make_friedman1(n_rows + 10_000, noise=1.0, random_state=0)
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]


def _table(*shape, **options):
    return partial(datasets.synthetic, *shape, **options)


STANDARD = {
    "adult": (datasets.adult, "SVC", {"C": 1, "gamma": 0.05}),
    "ijcnn1": (datasets.ijcnn1, "SVC", {"C": 32, "gamma": 2}),
    "letter": (datasets.letter, "SVC", {"C": 10}),
    "fashion": (partial(datasets.fashion, 10_000), "SVC", {"C": 10}),
    "housing": (datasets.housing, "SVR", {"C": 10}),
    "reuters": (datasets.reuters, "SVC", {"C": 1, "gamma": 1}),
}
OTHERS = {
    "3000x5": (_table(3_000, 5, seed=1), "SVC", {}),
    "3000x800": (_table(3_000, 800, seed=2), "SVC", {}),
    "4000x600": (_table(4_000, 600, seed=21, n_test=3_000), "SVC", {}),
    "8000x200-5-classes": (_table(8_000, 200, 5, seed=3), "SVC", {"C": 10}),
    "20000x50-unbalanced": (_table(20_000, 50, seed=4, weights=[0.95]), "SVC", {"class_weight": "balanced"}),
    "12000x30-26-classes": (_table(12_000, 30, 26, seed=5), "SVC", {}),
    "60000x10": (_table(60_000, 10, seed=6), "SVC", {}),
    "10000x20-poly": (_table(10_000, 20, seed=7), "SVC", {"kernel": "poly"}),
    "10000x20-nu": (_table(10_000, 20, seed=8), "NuSVC", {"nu": 0.3}),
    "abalone": (partial(_libsvm_file, "abalone.bz2", 3_133), "SVR", {"C": 10}),
    "friedman-10000-nu": (partial(_friedman, 10_000), "NuSVR", {}),
}
# No setting of the solver was chosen on these.
UNSEEN = {
    "5000x700": (_table(5_000, 700, seed=25, n_test=3_000), "SVC", {}),
    "6000x120-3-classes": (_table(6_000, 120, 3, seed=22, n_test=3_000), "SVC", {}),
    "9000x12-20-classes": (_table(9_000, 12, 20, seed=23, n_test=3_000), "SVC", {}),
    "30000x7-unbalanced": (_table(30_000, 7, seed=24, weights=[0.9], n_test=3_000), "SVC", {}),
}
GROUPS = {"others": OTHERS, "unseen": UNSEEN}
WORKLOADS = STANDARD | OTHERS | UNSEEN
LIBRARIES = {"widemargin": "widemargin.svm", "scikit-learn": "sklearn.svm", "intelex": "sklearnex.svm"}


def measure(module, estimator, parameters, data):
    """Seconds to fit, seconds to predict, and the test score."""
    X, y, X_test, y_test = data
    model = getattr(import_module(module), estimator)(cache_size=2000, **parameters)
    if module == "widemargin.svm":  # Compilation is timed apart, by startup.py.
        model.fit(X, y).predict(X_test)
    fit_time, _ = best_time(lambda: model.fit(X, y))
    predict_time, predicted = best_time(lambda: model.predict(X_test), budget=0.5)
    if estimator.endswith("SVC"):
        return fit_time, predict_time, np.mean(predicted == y_test)
    return fit_time, predict_time, 1 - np.mean((predicted - y_test) ** 2) / np.var(y_test)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=list(STANDARD), metavar="WORKLOAD")
    parser.add_argument("--without", action="append", default=[], choices=list(LIBRARIES)[1:], help="leave a peer out")
    arguments = parser.parse_args()
    names = [name for word in arguments.workloads for name in GROUPS.get(word, [word])]
    libraries = {
        name: module
        for name, module in LIBRARIES.items()
        if name not in arguments.without and find_spec(module.split(".")[0])
    }
    warnings.simplefilter("ignore", FutureWarning)
    print_table(["Workload", *(f"{name} fit / predict, s" for name in libraries), "Fit", "Predict", "Test scores"])
    ratios = []
    for name in names:
        load, estimator, parameters = WORKLOADS[name]
        data = load()
        ours, *peers = results = [measure(module, estimator, parameters, data) for module in libraries.values()]
        ratios.append([min((peer[step] for peer in peers), default=ours[step]) / ours[step] for step in (0, 1)])
        times = [f"{fit:.3g} / {predict:.3g}" for fit, predict, _ in results]
        scores = " / ".join(f"{score:.4f}" for *_, score in results)
        print_row([name, *times, *(f"{ratio:.1f}x" for ratio in ratios[-1]), scores])
    means = [f"{geometric_mean(column):.1f}x" for column in zip(*ratios, strict=True)]
    print_row(["Geometric mean", *[""] * len(libraries), *means, ""])


if __name__ == "__main__":
    main()
