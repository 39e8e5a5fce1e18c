"""How a model reads its inputs from rows, as a matrix of raw features.

A raw feature is a number as it stood in the file, a part of a date, or a category's code. NaN is a missing value.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from widemargin.io.tables import Table
from widemargin.io.tables.column import ALL, Picks
from widemargin.io.tables.names import list_names
from widemargin.tables.categories import Categories
from widemargin.tables.sources import Rows, SparseRows

DATE_PARTS = ("time", "month", "weekday", "hour")

_DENSE_SHARE = 0.25


class Feature(NamedTuple):
    name: str
    categories: list[str] | None = None


@dataclass
class Column:
    """An input column. Its kind is 'number', 'date' or 'text'; text has `categories`."""

    name: str
    kind: str
    categories: Categories | None = None

    @property
    def features(self) -> list[Feature]:
        if self.kind == "date":
            return [Feature(f"{self.name}: {part}") for part in DATE_PARTS]
        return [Feature(self.name, self.categories.values if self.categories else None)]

    def read(self, table: Table, unseen: Counter[str], at: Picks) -> list[np.ndarray]:
        if self.categories is None:
            return date_parts(table.dates(self.name)[at]) if self.kind == "date" else [table.numbers(self.name)[at]]
        texts, indices = table.distinct(self.name)
        codes = self.categories.codes(texts)[indices[at]]
        unseen[self.name] += int(np.isnan(codes).sum())
        return [codes]


@dataclass
class NamedInputs:
    """Columns of a table, found by name."""

    columns: list[Column]

    @property
    def features(self) -> list[Feature]:
        return [feature for column in self.columns for feature in column.features]

    def read(self, rows: Rows, unseen: Counter[str] | None = None, at: Picks = ALL) -> np.ndarray:
        """The raw features of the rows `at`. `unseen` counts, by column, the cells that hold none of its categories."""
        if not isinstance(rows, Table):
            raise ValueError(f"{rows.source} is a LIBSVM file, but the model was fitted on a table with named columns.")
        absent = [column.name for column in self.columns if rows.find(column.name) is None]
        if absent:
            raise ValueError(
                f"{rows.source} lacks {list_names(absent)}, which the model needs. It has {list_names(rows.names)}."
            )
        counts = Counter[str]() if unseen is None else unseen
        raw = np.empty((len(self.features), len(rows.places[at])))
        for feature, values in enumerate(values for column in self.columns for values in column.read(rows, counts, at)):
            raw[feature] = values
        return raw.T

    def to_state(self) -> dict[str, Any]:
        return {"columns": [[c.name, c.kind, c.categories and vars(c.categories)] for c in self.columns]}


@dataclass
class IndexedInputs:
    """Features of a LIBSVM file, found by index. An index that training never saw is passed over."""

    indices: np.ndarray
    is_dense: bool

    @classmethod
    def learn(cls, rows: SparseRows) -> IndexedInputs:
        from widemargin.io.libsvm_data import used_columns

        indices = used_columns(rows.values)
        if not len(indices):
            raise ValueError(f"{rows.source} has no features to learn from.")
        return cls(indices, bool(rows.values.nnz >= _DENSE_SHARE * len(rows) * len(indices)))

    @property
    def features(self) -> list[Feature]:
        return [Feature(f"feature {index}") for index in self.indices]

    def read(self, rows: Rows, unseen: Counter[str] | None = None, at: Picks = ALL) -> Any:
        from widemargin.io.libsvm_data import select_columns

        if not isinstance(rows, SparseRows):
            raise ValueError(f"The model was fitted on a LIBSVM file, but {rows.source} is not one.")
        values = select_columns(rows.values if at is ALL else rows.values[at], self.indices)
        return values.toarray() if self.is_dense else values

    def to_state(self) -> dict[str, Any]:
        return vars(self)


Inputs = NamedInputs | IndexedInputs


def inputs_from_state(state: dict[str, Any]) -> Inputs:
    if "indices" in state:
        indices = state["indices"]
        if indices.ndim != 1 or indices.dtype.kind != "i" or (np.diff(indices, prepend=-1) <= 0).any():
            raise ValueError("the features' indices must ascend")
        return IndexedInputs(indices, bool(state["is_dense"]))
    columns = []
    for name, kind, categories in state["columns"]:
        if kind not in ("number", "date", "text") or not isinstance(name, str):
            raise ValueError("a column has an unknown kind")
        columns.append(Column(name, kind, Categories.from_state(categories) if kind == "text" else None))
    return NamedInputs(columns)


def date_parts(days: np.ndarray) -> list[np.ndarray]:
    """`DATE_PARTS` of days since 1970: those days, the month (1 to 12), the weekday (Monday is 0) and the hour."""
    whole = np.floor(days)
    months = np.nan_to_num(whole).astype(np.int64).astype("M8[D]").astype("M8[M]").astype(np.int64) % 12 + 1
    return [days, np.where(np.isnan(days), np.nan, months), (whole + 3) % 7, (days - whole) * 24]
