"""A column's cells as numbers or dates, in the notation that the column, or else the rest of its table, shows."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from widemargin.io.decimals import HAS_COMMA, HAS_POINT, SURE_COMMA, SURE_POINT
from widemargin.io.tables import shortcuts
from widemargin.io.tables.cells import NEITHER, is_missing
from widemargin.io.tables.column import ALL, Picks, listed
from widemargin.io.tables.notation import Notation
from widemargin.io.tables.scanner import ODD

if TYPE_CHECKING:
    from widemargin.io.tables.table import Table

_SAMPLE_CELLS = 40
_CELLS_FOR_SHORTCUTS = 200


def read_numbers(table: Table, name: str) -> np.ndarray:
    """The scanner's values where they are sure to be those of `_read_cells`, which is far slower."""
    column, style = table.column(name), table.number_style
    values, bits = column.plain
    if not bits:
        return values
    if name not in style.seen:
        _sample(table, name, style)
    style.note(name, _marks(bits, SURE_POINT, SURE_COMMA))
    choice = _choose(table, name, style)
    if any(mark != choice for mark in _marks(bits, HAS_POINT, HAS_COMMA)):
        values = np.full(len(table), np.inf)
    elif bits & ODD:
        values = values.copy()
    else:
        return values
    left = np.flatnonzero(np.isinf(values))
    if len(left) >= _CELLS_FOR_SHORTCUTS and choice is not None and style.has_evidence:
        values[left] = shortcuts.decorated_numbers(column.texts(left), ".,"[choice])
        left = np.flatnonzero(np.isinf(values))
    values[left] = _read_cells(table, name, style, column.texts(left), left)
    # One of those cells may have shown the choice to be wrong.
    return values if style.choice(name) == choice else _read_cells(table, name, style, column.texts())


def read_dates(table: Table, name: str) -> np.ndarray:
    """Days since 1970."""
    column = table.column(name)
    if (days := shortcuts.iso_days(column)) is not None:
        return days
    cells = column.texts()
    if len(cells) >= _CELLS_FOR_SHORTCUTS and ":" in "".join(cells[:_SAMPLE_CELLS].to_pylist()):
        dates, seconds = shortcuts.split_times(cells)
        days = _read_cells(table, name, table.date_style, dates)
        return np.where(seconds, (days * shortcuts.SECONDS_A_DAY + seconds) / shortcuts.SECONDS_A_DAY, days)
    return _read_cells(table, name, table.date_style, cells)


def _choose(table: Table, name: str, style: Notation) -> int | None:
    """The reading for a column's ambiguous cells. Other columns are looked at only if its own cells don't tell."""
    if name not in style.seen:
        _sample(table, name, style)
    if style.stated is None and not style.seen[name] and len(style.seen) < len(table.names):
        for other in table.names:
            if other not in style.seen:
                _sample(table, other, style)
    return style.choice(name)


def _sample(table: Table, name: str, style: Notation) -> None:
    column = table.column(name)
    if column.kind != "text" or not column.plain.bits & ODD:
        is_telling = column.kind == "text" and style is table.number_style
        style.note(name, _marks(column.plain.bits, SURE_POINT, SURE_COMMA) if is_telling else [])
        return
    texts = column.texts(slice(25 * _SAMPLE_CELLS)).unique()[:_SAMPLE_CELLS].to_pylist()
    readings = [style.read(text) for text in texts]
    # The odd "2.0" or "1,2" in a column of words says nothing about the file.
    style.observe(name, readings if 2 * readings.count(NEITHER) <= len(readings) else [])


def _read_cells(table: Table, name: str, style: Notation, cells: pa.Array, rows: Picks = ALL) -> np.ndarray:
    """The value of each of `cells`, which stand in these `rows` of the column."""

    def complaint(index: int, problem: str) -> ValueError:
        row = np.arange(len(table))[rows][(indices == index).argmax()]
        return ValueError(f"{table.where(row)}, column {name!r}: {texts[index].strip()[:60]!r} {problem}")

    texts, indices = listed(cells.dictionary_encode())
    readings = [style.read(text) for text in texts]
    style.observe(name, readings)
    choice = _choose(table, name, style)
    values = np.full(len(texts), np.nan)
    for index, (text, (first, second)) in enumerate(zip(texts, readings, strict=True)):
        if first is None and second is None:
            if not is_missing(text):
                raise complaint(index, f"is not a {style.noun}.")
        elif first is None or second is None or first == second:
            values[index] = second if first is None else first
        elif choice is None or ("," in text and not style.has_evidence):
            raise complaint(index, f"can be read in two ways. Settle it with {style.remedy}.")
        else:
            values[index] = (first, second)[choice]
    return values[indices]


def _marks(bits: int, *of_each_reading: int) -> list[int]:
    return [reading for reading, bit in enumerate(of_each_reading) if bits & bit]
