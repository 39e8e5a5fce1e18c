"""The benchmarks' tables, as X_train, y_train, X_test, y_test. docs/benchmarks/README.md gives their sources."""

import gzip
import tempfile
from pathlib import Path

import numpy as np
from harness import DATA
from joblib import Memory

_remember = Memory(Path(tempfile.gettempdir(), "widemargin-benchmarks"), verbose=0).cache
_FASHION = Path("/usr/share/datasets/fashion-mnist")
_LETTER = Path("/usr/lib/R/site-library/mlbench/data/LetterRecognition.rda")


def _standardised(X, y, n_train):
    X = (X - X[:n_train].mean(axis=0)) / X[:n_train].std(axis=0)
    X = np.ascontiguousarray(X)
    return X[:n_train], y[:n_train], X[n_train:], y[n_train:]


@_remember
def libsvm_pair(name, dense):
    from sklearn.datasets import load_svmlight_files

    X, y, X_test, y_test = load_svmlight_files([DATA / "tabular" / f"{name}{part}.bz2" for part in ("", ".t")])
    for matrix in (X, X_test):  # The peers refuse 64-bit indices.
        matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return (X.toarray(), y, X_test.toarray(), y_test) if dense else (X, y, X_test, y_test)


def adult(dense=True):
    return libsvm_pair("adult", dense)


def ijcnn1(dense=True):
    return libsvm_pair("ijcnn1", dense)


def reuters():
    return libsvm_pair("reuters", False)


@_remember
def letter():
    import rdata

    table = rdata.read_rda(_LETTER, default_encoding="ascii")["LetterRecognition"]
    return _standardised(table.iloc[:, 1:].to_numpy(float), table.iloc[:, 0].cat.codes.to_numpy(int), 15_000)


def fashion(n_train=60_000):
    def read(name, header):
        return np.frombuffer(gzip.decompress((_FASHION / f"{name}-ubyte.gz").read_bytes()), np.uint8, offset=header)

    return (
        read("train-images-idx3", 16).reshape(-1, 784)[:n_train] / 255,
        read("train-labels-idx1", 8)[:n_train].astype(int),
        read("t10k-images-idx3", 16).reshape(-1, 784) / 255,
        read("t10k-labels-idx1", 8).astype(int),
    )


@_remember
def housing():
    import pandas as pd

    table = pd.read_csv(DATA / "tabular" / "housing.csv").dropna().drop(columns="ocean_proximity")
    table = table.iloc[np.random.default_rng(0).permutation(len(table))]
    target = table.pop("median_house_value").to_numpy() / 1e5
    return _standardised(table.to_numpy(float), target, 16_000)


def synthetic(n_rows, n_columns, n_classes=2, seed=0, n_test=10_000, **options):
    from sklearn.datasets import make_classification

    options = {"n_informative": min(max(n_columns // 2, 4), 20), "n_redundant": min(2, n_columns // 8), **options}
    X, y = make_classification(n_rows + n_test, n_columns, n_classes=n_classes, random_state=seed, **options)
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]
