"""SVCCV beside GridSearchCV(n_jobs=-1) over scikit-learn's SVC and over ours: a 7 x 5 grid, five folds.

python benchmarks/tuning.py [WORKLOAD ...] [--without-scikit-learn]
"""

import argparse
from functools import partial

import datasets
import numpy as np
import sklearn.svm
from harness import best_time, print_row, print_table
from sklearn.model_selection import GridSearchCV

from widemargin import svm

WORKLOADS = {
    "letter-3000": (datasets.letter, 3_000),
    "adult-3000": (datasets.adult, 3_000),
    "fashion-3000": (partial(datasets.fashion, 3_000), 3_000),
    "ijcnn1-8000": (datasets.ijcnn1, 8_000),
    "ijcnn1-20000": (datasets.ijcnn1, 20_000),
    "synthetic-5000x20": (partial(datasets.synthetic, 5_000, 20, seed=9), 5_000),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), metavar="WORKLOAD")
    parser.add_argument("--without-scikit-learn", action="store_true")
    arguments = parser.parse_args()
    peers = {"ours": svm.SVC} | ({} if arguments.without_scikit_learn else {"scikit-learn": sklearn.svm.SVC})
    columns = [f"{heading} {name}" for name in peers for heading in ("Seconds over", "Ratio to", "Score difference,")]
    print_table(["Workload", "SVCCV, s", *columns])
    for name in arguments.workloads:
        load, n_rows = WORKLOADS[name]
        X, y = (part[:n_rows] for part in load()[:2])
        search = svm.SVCCV().fit(X, y)
        seconds, _ = best_time(partial(search.fit, X, y))
        cells = [name, seconds]
        for estimator in peers.values():
            # Starting the worker processes, and compiling in them, is not counted against the peer.
            GridSearchCV(estimator(), {"C": [1]}, n_jobs=-1).fit(X[:3000], y[:3000])
            grid = GridSearchCV(estimator(), {"C": search.Cs_, "gamma": search.gammas_}, n_jobs=-1)
            peer_seconds, _ = best_time(partial(grid.fit, X, y))
            difference = np.abs(grid.cv_results_["mean_test_score"] - search.cv_results_["mean_test_score"]).max()
            cells += [peer_seconds, f"{peer_seconds / seconds:.1f}x", f"{difference:.4f}"]
        print_row(cells)


if __name__ == "__main__":
    main()
