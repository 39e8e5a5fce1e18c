"""Cases for any estimator with scikit-learn's interface, on synthetic tables."""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from sklearn.datasets import make_classification

from wide.case import LAYOUTS, Case, Race


class Table(NamedTuple):
    """A table's recipe. No ``n_classes`` makes a regression, and ``density`` zeroes the rest of the cells."""

    n_rows: int
    n_columns: int
    n_classes: int | None = 2
    layout: str = "dense"
    density: float = 1.0

    def __str__(self):
        classes = f", {self.n_classes} classes" if (self.n_classes or 2) > 2 else ""
        filled = f", {self.density:.0%} filled" if self.density < 1 else ""
        return f"{self.n_rows:,} x {self.n_columns:,}{classes}, {self.layout}{filled}"


@lru_cache(maxsize=2)
def _numbers(n_rows, n_columns, n_classes, density):
    generator, n_informative = np.random.default_rng(n_rows + n_columns), min(n_columns, max(8, n_columns // 3), 40)
    if n_classes:
        options = {"n_informative": n_informative, "n_redundant": 0, "n_classes": n_classes, "class_sep": 1.2}
        X, y = make_classification(2 * n_rows, n_columns, **options, random_state=n_rows + n_columns)
        X /= X.std(axis=0)
    else:
        X = generator.normal(size=(2 * n_rows, n_columns))
    if density < 1:
        X *= generator.random(X.shape) < density
    if not n_classes:
        signal = X[:, :n_informative] @ generator.normal(size=n_informative) / np.sqrt(n_informative * density)
        y = signal + np.sin(2 * X[:, 0]) * X[:, 1] / 2 + generator.normal(0, 0.3, len(X))
    return X, y


def make(table):
    """X and y to train on, and as many rows to test on."""
    X, y = _numbers(table.n_rows, table.n_columns, table.n_classes, table.density)
    lay_out, n = LAYOUTS[table.layout], table.n_rows
    return lay_out(X[:n]), y[:n], lay_out(X[n:]), y[n:]


def label(name, parameters):
    return f"{name}({', '.join(f'{key}={value}' for key, value in parameters.items())})"


def estimator_cases(name, ours, peers, table, methods=("predict",), one_row=False, make=make):
    """A case for ``fit`` and for each of the ``methods``. ``ours`` and the ``peers``' values make unfitted estimators.

    The methods use the models that the first case fitted. ``one_row`` adds a case of each on a single row.
    """
    fitted = {}

    def fit(library, create, X, y):
        fitted[library] = create().fit(X, y)
        return fitted[library]

    def fitting():
        X, y, X_test, y_test = make(table)

        def score(model):
            sample = X_test[:2000], y_test[:2000]
            return model.score(*sample) if hasattr(model, "score") else np.mean(model.predict(sample[0]) > 0)

        calls = {library: partial(fit, library, create, X, y) for library, create in peers.items()}
        return Race(partial(fit, None, ours, X, y), calls, score)

    def using(method, rows):
        X, y, X_test, _ = make(table)
        models = {
            library: fitted[library] if library in fitted else fit(library, create, X, y)
            for library, create in {None: ours, **peers}.items()
        }
        X_test = X_test[rows] if rows else X_test
        calls = {library: partial(getattr(model, method), X_test) for library, model in models.items()}
        return Race(calls.pop(None), calls)

    yield Case(f"{name} fit", str(table), fitting)
    for method in methods:
        yield Case(f"{name} {method}", str(table), partial(using, method, None))
        if one_row:
            yield Case(f"{name} {method}", f"one row; {table}", partial(using, method, slice(1)))
