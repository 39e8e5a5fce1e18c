"""A table in memory: named columns, which become numbers, dates or text only when asked."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widemargin._runtime.threads import run_tasks, thread_count
from widemargin.io.tables.cells import (
    NEITHER,
    is_missing,
    may_be_value,
    name_key,
    read_date,
    read_number,
)
from widemargin.io.tables.column import ALL, Column, Picks, listed
from widemargin.io.tables.names import list_names, unique_names
from widemargin.io.tables.notation import Notation, date_notation, number_notation
from widemargin.io.tables.scanner import ODD
from widemargin.io.tables.values import read_dates, read_numbers

_KIND_SAMPLE_CELLS = 200
_ROWS_FOR_THREADS = 5000


@dataclass(eq=False)
class Table:
    """Rows of one file. `places[i]` is where row `i` stands in it, counted in `unit`s from 1."""

    source: str
    names: list[str]
    columns: list[Column]
    places: np.ndarray
    unit: str = "row"
    number_style: Notation = field(default_factory=lambda: number_notation(None, favours_point=True))
    date_style: Notation = field(default_factory=lambda: date_notation(None))
    _values: dict[tuple[str, str], np.ndarray] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.places)

    def where(self, row: int) -> str:
        return f"{self.source}, {self.unit} {self.places[row]}"

    def take(self, rows: np.ndarray) -> Table:
        return replace(self, columns=[column.take(rows) for column in self.columns], places=self.places[rows])

    def find(self, name: str) -> str | None:
        """This table's spelling of `name`, whatever its case, spaces and underscores; None if it is absent."""
        if name in self._by_name:
            return name
        matches = self._by_key.get(name_key(name), [])
        if len(matches) > 1:
            raise ValueError(f"{self.source}: {name!r} could be any of the columns {list_names(matches)}.")
        return matches[0] if matches else None

    def require(self, name: str, purpose: str) -> str:
        """Like `find`, but an absent column is an error that says what it was wanted for."""
        found = self.find(name)
        if found is None:
            raise ValueError(f"{self.source} has no column {name!r} for {purpose}. It has {list_names(self.names)}.")
        return found

    def distinct(self, name: str) -> tuple[list[str], np.ndarray]:
        """A column's different texts, as written, and each row's index among them. An empty cell is ''."""
        return listed(self.column(name).encoded)

    def texts(self, name: str, rows: Picks = ALL) -> list[str]:
        """A column's cells as written, less the spaces around them."""
        return pc.utf8_trim_whitespace(self.column(name).texts(rows)).to_pylist()

    def numbers(self, name: str) -> np.ndarray:
        """A column as float64, with NaN where a value is missing. Anything else is an error that names the cell."""
        if ("number", name) not in self._values:
            self._values["number", name] = read_numbers(self, name)
        return self._values["number", name]

    def dates(self, name: str) -> np.ndarray:
        """A column as float64 days since 1970, with NaN where a value is missing."""
        if ("date", name) not in self._values:
            self._values["date", name] = read_dates(self, name)
        return self._values["date", name]

    def kind(self, name: str) -> str:
        """'number', 'date' or 'text'. A few unreadable cells among many different numbers are taken for slips."""
        column = self.column(name)
        if column.kind != "text":
            return column.kind
        values, bits = column.plain
        if not bits & ODD:
            return "text" if np.isnan(values[0]) and np.isnan(values).all() else "number"
        different = column.encoded.dictionary
        spread = different[:: 1 + len(different) // _KIND_SAMPLE_CELLS]
        sample = [text for text in spread.to_pylist() if not is_missing(text)]
        candidates = list(filter(may_be_value, sample))
        for kind, read in (("number", read_number), ("date", read_date)):
            if 5 * sum(read(text) != NEITHER for text in candidates) > 4 * len(sample):
                return kind
        return "text"

    def parse_ahead(self, names: Iterable[str], n_jobs: int | None = None) -> None:
        """Do most of the work of `kind`, `numbers` and `distinct` for these columns, on threads."""

        def parse(column: Column) -> object:
            return column.kind != "date" and column.plain.bits & ODD and column.encoded

        run_tasks(parse, map(self.column, names), thread_count(n_jobs) if len(self) >= _ROWS_FOR_THREADS else 1)

    def column(self, name: str) -> Column:
        return self._by_name[self.require(name, "this job")]

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return dict(zip(self.names, self.columns, strict=True))

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        matches: dict[str, list[str]] = {}
        for name in self.names:
            matches.setdefault(name_key(name), []).append(name)
        return matches


def from_arrow(data: Any, source: str, first_row: int = 1) -> Table:
    """A table from Arrow's table or record batch. Columns of lists, structures or raw bytes are left out."""
    names, columns = [], []
    for name, column in zip(data.column_names, data.columns, strict=True):
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        kind = column.type
        if pa.types.is_nested(kind) or "binary" in str(kind):
            continue
        if pa.types.is_duration(kind):
            column = column.cast(pa.int64())
        elif not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or _is_moment(kind)):
            column = column.cast(pa.large_string())
        names.append(name)
        columns.append(Column.of(column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column))
    return Table(source, unique_names(names), columns, np.arange(first_row, first_row + data.num_rows))


def _is_moment(kind: pa.DataType) -> bool:
    return pa.types.is_date(kind) or pa.types.is_timestamp(kind)
