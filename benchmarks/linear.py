"""LinearSVC, LinearSVR and NystroemSVC, each beside its peer.

python benchmarks/linear.py linear [WORKLOAD...] [--variants squared_hinge hinge ...]
python benchmarks/linear.py nystroem [WORKLOAD...]
python benchmarks/linear.py million
"""

import argparse
import resource
import time
import warnings

import datasets
import numpy as np
from harness import best_time, print_row, print_table
from scipy import sparse
from sklearn import svm as peer
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

from widemargin import svm


def documents(n_rows=1_000_000, n_columns=100_000, n_words=40):
    """Rows like tf-idf vectors: Zipf's law for the columns, unit length, and labels from a noisy linear rule."""
    generator = np.random.default_rng(0)
    columns = (10 * (n_columns / 10 + 1) ** generator.random((n_rows, n_words)) - 10).astype(np.int32)
    columns.sort(axis=1)
    values = np.log(2 + columns.ravel() / 10) * generator.uniform(0.5, 1.5, columns.size)
    starts = np.arange(n_rows + 1, dtype=np.int32) * n_words
    X = sparse.csr_array((values, columns.ravel(), starts), shape=(n_rows, n_columns))
    X.sum_duplicates()
    X = normalize(X, copy=False)
    return X, (X @ generator.normal(size=n_columns) + 0.3 * generator.normal(size=n_rows) > 0.3).astype(int)


WORKLOADS = {
    "adult": lambda: datasets.adult(dense=False),
    "adult-dense": datasets.adult,
    "ijcnn1": datasets.ijcnn1,
    "reuters": datasets.reuters,
    "letter": datasets.letter,
    "fashion": datasets.fashion,
    "documents": documents,
    "housing": datasets.housing,
    "tiny": lambda: datasets.synthetic(200, 10),
}
VARIANTS = {
    "squared_hinge": ("LinearSVC", {}),
    "hinge": ("LinearSVC", {"loss": "hinge"}),
    "l1": ("LinearSVC", {"penalty": "l1"}),
    "crammer_singer": ("LinearSVC", {"multi_class": "crammer_singer"}),
    "svr": ("LinearSVR", {}),
    "squared_svr": ("LinearSVR", {"loss": "squared_epsilon_insensitive"}),
}
KERNEL_WORKLOADS = {
    "adult": (datasets.adult, {"C": 1, "gamma": 0.05}),
    "ijcnn1": (datasets.ijcnn1, {"C": 32, "gamma": 2}),
}


def objective(model, X, y):
    """The penalty on the weights, not on the bias, plus C times the loss."""
    weights, scores = model.coef_, X @ model.coef_.T + model.intercept_
    power = 2 if model.loss.startswith("squared") else 1
    if not hasattr(model, "classes_"):
        losses = np.maximum(np.abs(scores - y) - model.epsilon, 0) ** power
    else:
        is_own = y[:, None] == model.classes_[-len(weights) :]
        if model.multi_class == "crammer_singer":
            losses = (scores + ~is_own).max(axis=1) - scores[is_own]
        else:
            losses = np.maximum(1 - np.where(is_own, scores, -scores), 0) ** power
    is_l1 = getattr(model, "penalty", "l2") == "l1"
    return (np.abs(weights).sum() if is_l1 else (weights**2).sum() / 2) + model.C * losses.sum()


def time_fit(model, X, y):
    return best_time(lambda: model.fit(X, y), most_runs=30)


def linear(options):
    print_table(["data", "loss", "scikit-learn, s", "widemargin, s", "ratio", "objective, ours / theirs - 1"])
    for name in options.workloads or ["adult", "adult-dense", "ijcnn1", "reuters", "fashion", "documents"]:
        X, y = WORKLOADS[name]()[:2]
        for variant in options.variants:
            kind, parameters = VARIANTS[variant]
            ours = getattr(svm, kind)(**parameters).fit(X[:8000], y[:8000])  # compiles
            our_time, _ = time_fit(ours, X, y)
            their_time, theirs = time_fit(getattr(peer, kind)(random_state=0, **parameters), X, y)
            excess = objective(ours, X, y) / objective(theirs, X, y) - 1
            print_row([name, variant, their_time, our_time, their_time / our_time, f"{excess:.1e}"])


def nystroem(options):
    print_table(["data", "model", "fit, s", "predict, s", "test accuracy, %"])
    for name in options.workloads or KERNEL_WORKLOADS:
        load, parameters = KERNEL_WORKLOADS[name]
        X, y, X_test, y_test = load()
        features = Nystroem(gamma=parameters["gamma"], n_components=1000, random_state=0)
        models = {
            "SVC (exact)": svm.SVC(**parameters),
            "NystroemSVC": svm.NystroemSVC(**parameters),
            "Nystroem + LinearSVC": make_pipeline(features, peer.LinearSVC(C=parameters["C"])),
        }
        for label, model in models.items():
            if "+" not in label:
                model.fit(X[:8000], y[:8000]).predict(X_test[:100])
            fit_time, _ = time_fit(model, X, y)
            predict_time, accuracy = best_time(lambda model=model, X=X_test, y=y_test: model.score(X, y))
            print_row([name, label, fit_time, predict_time, f"{100 * accuracy:.2f}"])


def million(_):
    X, y, X_test, y_test = datasets.synthetic(1_000_000, 20, n_clusters_per_class=8, flip_y=0.05)
    print_table(["model", "fit, s", "peak memory of the process, GB", "test accuracy, %"])
    for model in (svm.LinearSVC(), svm.NystroemSVC()):
        model.fit(X[:8000], y[:8000])
        start = time.perf_counter()
        model.fit(X, y)
        seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print_row([type(model).__name__, seconds, peak, f"{100 * model.score(X_test, y_test):.2f}"])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (linear, nystroem, million)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=["squared_hinge", "hinge"])
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", message="Liblinear failed to converge")
    parts[arguments.part](arguments)
