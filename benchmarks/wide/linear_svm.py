"""Linear and approximate SVMs, beside scikit-learn. Where LIBLINEAR stops at ``max_iter``, that time counts."""

from functools import partial

import numpy as np
import sklearn.svm
from scipy import sparse
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline

from wide.estimators import Table, estimator_cases, label, make
from widemargin import svm

TINY, USUAL, LARGE = 200, 20_000, 200_000
VARIANTS = [
    ("LinearSVC", 2, {}),
    ("LinearSVC", 2, {"loss": "hinge"}),
    ("LinearSVC", 2, {"penalty": "l1"}),
    ("LinearSVC", 5, {}),
    ("LinearSVC", 5, {"multi_class": "crammer_singer"}),
    ("LinearSVR", None, {}),
    ("LinearSVR", None, {"loss": "squared_epsilon_insensitive"}),
]


def linear(name, table, methods=(), one_row=False, make=make, **parameters):
    ours, theirs = (partial(getattr(module, name), **parameters) for module in (svm, sklearn.svm))
    return estimator_cases(label(name, parameters), ours, {"scikit-learn": theirs}, table, methods, one_row, make)


def counted(table):
    """Ten categories a row, or thirty words by Zipf's law, with labels from a noisy linear rule."""
    generator, n, width = np.random.default_rng(table.n_rows), table.n_rows, table.n_columns
    if table.layout == "one-hot":
        columns = generator.integers(width // 10, size=(2 * n, 10)) + np.arange(0, width, width // 10)
    else:
        columns = (width ** generator.random((2 * n, 30))).astype(int)
    rows = np.arange(2 * n).repeat(columns.shape[1])
    X = sparse.csr_matrix((np.ones(len(rows)), (rows, columns.ravel())), (2 * n, width))
    scores = X @ generator.normal(size=width)
    y = scores + generator.normal(0, scores.std() / 2, 2 * n) > np.median(scores)
    return X[:n], y[:n], X[n:], y[n:]


def nystroem(table, n_components):
    def pipeline():
        return make_pipeline(Nystroem(n_components=n_components, random_state=0), sklearn.svm.LinearSVC())

    ours, name = partial(svm.NystroemSVC, n_components=n_components), f"NystroemSVC(n_components={n_components})"
    return estimator_cases(name, ours, {"scikit-learn": pipeline}, table, one_row=table.n_rows == TINY)


def cases():
    for name, n_classes, parameters in VARIANTS:
        methods = () if parameters else ("predict",)
        slow_peer = "multi_class" in parameters
        for n_rows in (TINY, USUAL // 10, USUAL) if slow_peer else (TINY, USUAL, LARGE):
            yield from linear(name, Table(n_rows, 30, n_classes), methods, n_rows == TINY, **parameters)
        yield from linear(name, Table(TINY, 280, n_classes), **parameters)
        yield from linear(name, Table(1_000, 2_000, n_classes), methods, **parameters)
        yield from linear(name, Table(6_000, 5_000, n_classes, "sparse", 0.01), methods, **parameters)
    for n_rows in (TINY, USUAL):
        for layout in ("float32", "Fortran", "DataFrame", "sparse"):
            yield from linear("LinearSVC", Table(n_rows, 30, layout=layout), ["predict"], n_rows == TINY)
    yield from linear("LinearSVC", Table(USUAL // 10, 30), loss="hinge", dual=True)
    for table in (Table(USUAL, 800, layout="one-hot"), Table(USUAL, 2_500, layout="word counts")):
        for parameters in ({}, {"loss": "hinge"}, {"penalty": "l1"}):
            yield from linear("LinearSVC", table, make=counted, **parameters)
    yield from nystroem(Table(TINY, 30), 100)
    for table in (Table(USUAL // 2, 30), Table(LARGE // 2, 30), Table(USUAL // 2, 30, 5, "float32")):
        yield from nystroem(table, 400)
    yield from nystroem(Table(6_000, 5_000, 2, "sparse", 0.01), 400)
