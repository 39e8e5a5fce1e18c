"""Where rows come from: a table file, a LIBSVM file, one of scikit-learn's bundled sets, or a data frame."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from widemargin.io.compressed import open_bytes
from widemargin.io.tables import ReadOptions, Table, iter_table, read_table
from widemargin.io.tables.reading import first_bytes
from widemargin.io.tables.table import from_arrow

SAMPLES = ("breast_cancer", "diabetes", "digits", "iris", "wine")

_SNIFFED_BYTES = 1 << 16
_LIBSVM_LINE = re.compile(rb"^(\xef\xbb\xbf)?[ \t]*[-+\d.eE]+([ \t]+qid:\d+)?[ \t]+\d+:[-+\w.]+(?=\s|$)", re.MULTILINE)
_HEADER_LINE = re.compile(rb"(\xef\xbb\xbf)?\s*[A-Za-z\"]")


@dataclass
class SparseRows:
    """Rows of a LIBSVM file. Column `j` of `values` is the file's index `j`."""

    source: str
    values: sparse.csr_array
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray) -> SparseRows:
        return SparseRows(self.source, self.values[rows], self.labels[rows])


Rows = Table | SparseRows


def read_rows(data: Any, options: ReadOptions | None = None, n_jobs: int | None = None) -> Rows:
    """All the rows of a path, of `sample:NAME`, or of a data frame or a mapping of names to columns."""
    if isinstance(data, Table | SparseRows):
        return data
    if not isinstance(data, str | os.PathLike):
        return from_arrow(pa.table(data), "the table")
    if str(data).startswith("sample:"):
        return _sample(str(data))
    if _is_libsvm(Path(data)):
        from widemargin.io.libsvm_data import read_libsvm

        return SparseRows(str(data), *read_libsvm(data, n_jobs))
    return read_table(data, options, n_jobs)


def iter_rows(data: Any, options: ReadOptions | None = None, n_jobs: int | None = None) -> Iterator[Rows]:
    """The same rows as `read_rows`, in batches, so that a file need not fit in memory."""
    if not isinstance(data, str | os.PathLike) or str(data).startswith("sample:"):
        return iter([read_rows(data)])
    if _is_libsvm(Path(data)):
        from widemargin.io.libsvm_data import iter_libsvm

        return (SparseRows(str(data), *chunk) for chunk in iter_libsvm(data, n_jobs=n_jobs))
    return iter_table(data, options, n_jobs)


def label_table(rows: Rows) -> Table:
    """The table in which the target is a column. For LIBSVM rows that is their labels alone."""
    return rows if isinstance(rows, Table) else from_arrow(pa.table({"label": rows.labels}), rows.source)


def _is_libsvm(path: Path) -> bool:
    if first_bytes(path) in (b"PAR1", b"PK\x03\x04"):
        return False
    with open_bytes(path) as stream:
        head = stream.read(_SNIFFED_BYTES)
    return bool(_LIBSVM_LINE.search(head)) and not _HEADER_LINE.match(head)


def _sample(source: str) -> Table:
    from sklearn import datasets

    name = source.removeprefix("sample:").lower().replace("-", "_")
    if name not in SAMPLES:
        raise ValueError(f"There is no {source}. The samples are {', '.join(SAMPLES)}.")
    bunch = getattr(datasets, f"load_{name}")()
    columns = dict(zip(map(str, bunch.feature_names), bunch.data.T, strict=True))
    columns["target"] = bunch.target_names[bunch.target] if "target_names" in bunch else bunch.target
    return from_arrow(pa.table(columns), source)
