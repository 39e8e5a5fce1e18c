"""Kernel SVMs and their searches, beside scikit-learn and scikit-learn-intelex."""

from functools import partial

import sklearn.svm
import sklearnex.svm
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV

from wide.estimators import Table, estimator_cases, label, make
from widemargin import svm

TINY, USUAL, LARGE = 200, 2_500, 25_000
MACHINES = {"SVC": 2, "NuSVC": 2, "SVR": None, "NuSVR": None, "OneClassSVM": 2}
GRID = {"C": [0.3, 3, 30], "gamma": [0.003, 0.02, 0.1]}


def machine(name, table, methods=("predict",), one_row=False, make=make, **parameters):
    libraries = {"scikit-learn": sklearn.svm, "intelex": sklearnex.svm}
    if not hasattr(sklearnex.svm, name):
        del libraries["intelex"]
    elif table.n_rows >= LARGE:  # scikit-learn is the slower peer there, and would take minutes in all.
        del libraries["scikit-learn"]
    peers = {peer: partial(getattr(module, name), **parameters) for peer, module in libraries.items()}
    ours = partial(getattr(svm, name), **parameters)
    return estimator_cases(label(name, parameters), ours, peers, table, methods, one_row, make)


def kernel_matrices(table):
    X, y, X_test, y_test = make(table)
    return rbf_kernel(X), y, rbf_kernel(X_test, X), y_test


def search(name, table):
    def grid_search(module):
        return GridSearchCV(getattr(module, name)(), GRID, n_jobs=-1)

    peers = {"scikit-learn": partial(grid_search, sklearn.svm), "intelex": partial(grid_search, sklearnex.svm)}
    ours = partial(getattr(svm, f"{name}CV"), Cs=GRID["C"], gammas=GRID["gamma"])
    return estimator_cases(f"{name}CV", ours, peers, table, methods=())


def cases():
    for name, n_classes in MACHINES.items():
        for n_rows in (TINY, USUAL, LARGE):
            yield from machine(name, Table(n_rows, 24, n_classes), one_row=n_rows < LARGE)
        for kernel in ("linear", "poly", "sigmoid"):
            for n_rows in (TINY, USUAL):
                yield from machine(name, Table(n_rows, 24, n_classes), kernel=kernel)
        yield from machine(name, Table(USUAL, 24, n_classes), make=kernel_matrices, kernel="precomputed")
    for n_rows in (TINY, USUAL):
        for layout in ("float32", "Fortran", "DataFrame", "sparse"):
            yield from machine("SVC", Table(n_rows, 24, layout=layout), one_row=n_rows == TINY)
        for name in ("SVC", "NuSVC"):
            yield from machine(name, Table(n_rows, 24, 5), ("predict", "decision_function"), n_rows == TINY)
        for n_classes in (2, 5):
            yield from machine("SVC", Table(n_rows, 24, n_classes), ["predict_proba"], n_rows == TINY, probability=True)
        yield from machine("SVC", Table(n_rows, 500))
        yield from machine("SVC", Table(n_rows, 2_000, layout="sparse", density=0.02))
        yield from machine("SVR", Table(n_rows, 500, None))
        yield from machine("SVC", Table(n_rows, 3), C=1000)
        yield from search("SVC", Table(n_rows, 24))
        yield from search("SVR", Table(n_rows, 24, None))
    for kernel in ("linear", "poly", "sigmoid"):
        yield from machine("SVC", Table(LARGE, 24), kernel=kernel)
    yield from machine("SVC", Table(LARGE, 24, layout="float32"))
    yield from machine("SVC", Table(LARGE, 24, 5))
    yield from machine("SVC", Table(USUAL * 3, 450))
