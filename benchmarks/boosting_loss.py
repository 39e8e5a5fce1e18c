"""How much of a gap in test loss is regularisation, and how much is chance. See docs/benchmarks/boosting.md."""

import argparse

import numpy as np
from boosting import LIBRARIES, TABLES, joined, load, loss_of
from harness import print_row, print_table
from scipy.stats import sem
from sklearn.model_selection import RepeatedKFold
from threadpoolctl import threadpool_limits

# An L2 penalty of 1, leaves of one row, a Hessian of 0.001 and 255 bins: all three can be told this.
ALIKE = {
    "widemargin": {"l2_regularization": 1.0, "min_samples_leaf": 1},
    "LightGBM": {"lambda_l2": 1.0, "min_data_in_leaf": 0, "min_data_in_bin": 1},
    "XGBoost": {"min_child_weight": 1e-3, "max_bin": 255},
}
BINS = {"widemargin": "max_bins", "LightGBM": "max_bin", "XGBoost": "max_bin"}


def loss(library, X, y, X_test, y_test, n_classes, **settings):
    return loss_of(LIBRARIES[library](X, y, n_classes, 100, 1, **settings)(X_test), y_test, n_classes)


def compare(*split):
    """Each library's loss at its defaults, and then set alike."""
    return [[loss(name, *split) for name in ALIKE], [loss(name, *split, **ALIKE[name]) for name in ALIKE]]


def cross_validation(tables):
    """How far our loss is above each peer's, on folds of the training rows."""
    print_table(["Table", "Folds", "Defaults: LightGBM", "XGBoost", "Alike: LightGBM", "XGBoost"])
    for table in tables:
        X, y, _, _, n_classes = load(table)
        folds = RepeatedKFold(n_splits=5, n_repeats=4 if len(y) < 5000 else 1, random_state=0).split(y)
        losses = np.array([compare(X[kept], y[kept], X[held], y[held], n_classes) for kept, held in folds])
        gaps = (100 * (losses[..., :1] - losses[..., 1:]) / losses[..., 1:].mean(axis=0)).reshape(len(losses), -1)
        print_row([table, len(gaps), *(f"{gap.mean():+.1f}% ± {sem(gap):.1f}" for gap in gaps.T)])


def test_rows(tables):
    """The losses set alike, and the range of each library's own loss at its defaults with 251 to 255 bins."""
    print_table(["Table", f"Alike: {' / '.join(ALIKE)}", *(f"Range: {name}" for name in BINS)])
    for table in tables:
        split = load(table)
        ranges = [[loss(name, *split, **{BINS[name]: bins}) for bins in range(251, 256)] for name in BINS]
        alike = joined([loss(name, *split, **ALIKE[name]) for name in ALIKE], 4)
        print_row([table, alike, *(f"{min(found):.4g} to {max(found):.4g}" for found in ranges)])


if __name__ == "__main__":
    jobs = {"folds": cross_validation, "test": test_rows}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=["svmguide1", "2000x50", "reuters", "500000x28"])
    arguments = parser.parse_args()
    with threadpool_limits(1):
        jobs[arguments.job](arguments.tables)
