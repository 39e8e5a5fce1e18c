"""A table in memory: named Arrow columns, which become numbers, dates or text only when asked."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widemargin._runtime.threads import run_tasks, thread_count
from widemargin.io.tables.cells import MISSING, NEITHER, is_missing, name_key, read_date, read_number, tidy
from widemargin.io.tables.notation import Notation, date_notation, number_notation

_SAMPLE_CELLS = 40
_KIND_SAMPLE_CELLS = 200
_ROWS_FOR_THREADS = 5000
_PLAIN_GAPS = sorted({spell(mark) for mark in MISSING for spell in (str, str.upper, str.title)} | {"NaN"})
_MICROSECONDS_A_DAY = 86_400e6


@dataclass(eq=False)
class Table:
    """Rows of one file. `places[i]` is where row `i` stands in it, counted in `unit`s from 1."""

    source: str
    names: list[str]
    columns: list[pa.Array | pa.ChunkedArray]
    places: np.ndarray
    unit: str = "row"
    number_style: Notation = field(default_factory=lambda: number_notation(None, favours_point=True))
    date_style: Notation = field(default_factory=lambda: date_notation(None))
    _plain: dict[str, np.ndarray | None] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.places)

    def where(self, row: int) -> str:
        return f"{self.source}, {self.unit} {self.places[row]}"

    def take(self, rows: np.ndarray) -> Table:
        indices = pa.array(rows)
        return replace(self, columns=[column.take(indices) for column in self.columns], places=self.places[rows])

    def with_numbers(self, numbers: Mapping[str, np.ndarray]) -> Table:
        """The same table with these columns' text replaced by their values, which are then read at no cost."""
        pairs = zip(self.names, self.columns, strict=True)
        return replace(self, columns=[pa.array(numbers[name]) if name in numbers else old for name, old in pairs])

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
        encoded = _joined(self._column(name)).cast(pa.large_string()).fill_null("").dictionary_encode()
        return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()

    def texts(self, name: str) -> list[str]:
        """A column's cells as written, less the spaces around them."""
        return pc.utf8_trim_whitespace(self._column(name).cast(pa.large_string()).fill_null("")).to_pylist()

    def numbers(self, name: str) -> np.ndarray:
        """A column as float64, with NaN where a value is missing. Anything else is an error that names the cell."""
        column = self._column(name)
        values = self._cast_text(name) if _is_text(column) else _to_floats(column)
        if values is None or np.isinf(values).any():
            return self._read_cells(name, self.number_style)
        return values

    def dates(self, name: str) -> np.ndarray:
        """A column as float64 days since 1970, with NaN where a value is missing."""
        column = self._column(name)
        if _is_text(column) or _is_moment(column):
            try:
                moments = (_without_gaps(column) if _is_text(column) else column).cast(pa.timestamp("us"), safe=False)
                return moments.cast(pa.int64()).to_numpy(zero_copy_only=False) / _MICROSECONDS_A_DAY
            except pa.ArrowInvalid:
                pass
        return self._read_cells(name, self.date_style)

    def kind(self, name: str) -> str:
        """'number', 'date' or 'text'. A few unreadable cells among many different numbers are taken for slips."""
        column = self._column(name)
        if _is_moment(column):
            return "date"
        if not _is_text(column):
            return "number"
        plain = self._plain_numbers(name)
        if plain is not None and not np.isnan(plain).all():
            return "number"
        different = column.unique()
        spread = different.take(np.arange(0, len(different), 1 + len(different) // _KIND_SAMPLE_CELLS))
        sample = [text for text in spread.to_pylist() if text and not is_missing(text)]
        for kind, read in (("number", read_number), ("date", read_date)):
            if 5 * sum(read(text) != NEITHER for text in sample) > 4 * len(sample):
                return kind
        return "text"

    def parse_ahead(self, names: Iterable[str], n_jobs: int | None = None) -> None:
        """Do most of the work of `kind` and `numbers` for these columns, on threads."""
        texts = [name for name in names if _is_text(self._column(name))]
        run_tasks(self._plain_numbers, texts, thread_count(n_jobs) if len(self) >= _ROWS_FOR_THREADS else 1)

    @cached_property
    def _by_name(self) -> dict[str, pa.Array]:
        return dict(zip(self.names, self.columns, strict=True))

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        matches: dict[str, list[str]] = {}
        for name in self.names:
            matches.setdefault(name_key(name), []).append(name)
        return matches

    def _column(self, name: str) -> pa.Array:
        return self._by_name[self.require(name, "this job")]

    def _plain_numbers(self, name: str) -> np.ndarray | None:
        """A text column as Arrow converts it, which takes a point for the decimal mark; None if it cannot."""
        if name not in self._plain:
            column, values = self._column(name), None
            # A conversion is slow to fail, so the first cells try it out.
            if _to_floats(column[:_SAMPLE_CELLS]) is not None:
                values = _to_floats(column)
            if values is None and _to_floats(_without_gaps(column[:_SAMPLE_CELLS])) is not None:
                values = _to_floats(_without_gaps(column))
            self._plain[name] = values
        return self._plain[name]

    def _cast_text(self, name: str) -> np.ndarray | None:
        """Arrow's conversion, far quicker than `_read_cells`, where it is sure to give the same values."""
        column, values = self._column(name), self._plain_numbers(name)
        if values is not None:
            return values if not contains_bytes(column, b".") or self._choose(name, self.number_style) == 0 else None
        if contains_bytes(column, b".") or self._choose(name, self.number_style) != 1:
            return None
        return _to_floats(pc.replace_substring(_without_gaps(column), ",", "."))

    def _choose(self, name: str, style: Notation) -> int | None:
        """The reading for a column's ambiguous cells. Other columns are looked at only if its own cells don't tell."""
        if name not in style.seen:
            self._sample(name, style)
        if style.stated is None and not style.seen[name]:
            for other in self.names:
                if other not in style.seen:
                    self._sample(other, style)
        return style.choice(name)

    def _sample(self, name: str, style: Notation) -> None:
        column = self._column(name)
        texts = (
            column[: 25 * _SAMPLE_CELLS].drop_null().unique()[:_SAMPLE_CELLS].to_pylist() if _is_text(column) else []
        )
        readings = [style.read(text) for text in texts]
        # The odd "2.0" or "1,2" in a column of words says nothing about the file.
        style.observe(name, readings if 2 * readings.count(NEITHER) <= len(readings) else [])

    def _read_cells(self, name: str, style: Notation) -> np.ndarray:
        texts, indices = self.distinct(name)
        readings = [style.read(text) for text in texts]
        style.observe(name, readings)
        choice = self._choose(name, style)
        values = np.full(len(texts), np.nan)
        for index, (text, (first, second)) in enumerate(zip(texts, readings, strict=True)):
            if first is None and second is None:
                if not is_missing(text):
                    raise self._complaint(name, indices == index, text, f"is not a {style.noun}.")
            elif first is None or second is None or first == second:
                values[index] = second if first is None else first
            elif choice is None or ("," in text and style.stated is None and not any(style.seen.values())):
                problem = f"can be read in two ways. Settle it with {style.remedy}."
                raise self._complaint(name, indices == index, text, problem)
            else:
                values[index] = (first, second)[choice]
        return values[indices]

    def _complaint(self, name: str, rows: np.ndarray, text: str, problem: str) -> ValueError:
        return ValueError(f"{self.where(int(rows.argmax()))}, column {name!r}: {text.strip()[:60]!r} {problem}")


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
        elif not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or _is_moment(column)):
            column = column.cast(pa.large_string())
        names.append(name)
        columns.append(_joined(column))
    return Table(source, unique_names(names), columns, np.arange(first_row, first_row + data.num_rows))


def unique_names(header: Sequence[str]) -> list[str]:
    """Tidy names. An empty one becomes `column 3`, and a second `age` becomes `age (2)`."""
    names: dict[str, int] = {}
    for position, cell in enumerate(header, 1):
        name = base = tidy(cell).removeprefix("# ") or f"column {position}"
        while name in names:
            names[base] += 1
            name = f"{base} ({names[base]})"
        names[name] = 1
    return list(names)


def list_names(names: Sequence[str], most: int = 12) -> str:
    """Names for a message."""
    listed = ", ".join(repr(name[:40]) for name in names[:most])
    return listed if len(names) <= most else f"{listed} and {len(names) - most:,} more"


def contains_bytes(column: pa.Array, *patterns: bytes) -> bool:
    """Whether the storage of a text column holds any of `patterns`. False is certain; True may span two cells."""
    parts = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    contents = (storage.to_pybytes() for part in parts if (storage := part.buffers()[2]) is not None)
    return any(pattern in content for content in contents for pattern in patterns)


def _joined(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def _is_text(column: pa.Array) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def _is_moment(column: pa.Array) -> bool:
    return pa.types.is_date(column.type) or pa.types.is_timestamp(column.type)


def _without_gaps(column: pa.Array) -> pa.Array:
    column = pc.ascii_trim_whitespace(column)
    return pc.if_else(pc.is_in(column, pa.array(_PLAIN_GAPS, column.type)), pa.scalar(None, column.type), column)


def _to_floats(column: pa.Array) -> np.ndarray | None:
    try:
        return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
