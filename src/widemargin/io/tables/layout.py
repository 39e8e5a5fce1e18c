"""Finding the header and the data among the rows of a sheet or a text file."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from widemargin.io.tables.cells import NEITHER, is_missing, may_be_value, read_date, read_number, tidy
from widemargin.io.tables.column import Column
from widemargin.io.tables.names import unique_names
from widemargin.io.tables.options import MAX_COLUMNS

HEAD_ROWS = 100
BATCH_CELLS = 500_000
_TYPED_COLUMNS = 100  # Enough to tell a header from data.
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,20}([.,][0-9]{1,20})?")  # Spares most cells a far longer reading.

logger = logging.getLogger(__name__)


class Row(NamedTuple):
    place: int
    cells: list[str]


class Layout(NamedTuple):
    names: list[str]
    data_start: int  # The rows from this place on are data.


class Batch(NamedTuple):
    columns: list[Column]
    places: np.ndarray


def is_filler(row: Row) -> bool:
    """An empty row, a lone comment, Excel's `sep=;` line or a Markdown fence."""
    return not any(map(str.strip, row.cells)) or (
        row.cells[0].startswith(("# ", "```", "sep=")) and not any(map(str.strip, row.cells[1:]))
    )


def usual_width(rows: Iterable[Row]) -> tuple[int, int]:
    """The commonest number of cells in a row (the larger, on a tie), and how many rows have it."""
    counts = Counter(len(row.cells) for row in rows)
    return max(counts.items(), key=lambda item: item[::-1], default=(0, 0))


def find_layout(head: Sequence[Row], source: str, unit: str, header_row: int | None) -> Layout:
    """Read the layout off a file's first rows, which must not be fillers."""
    if not head:
        raise ValueError(f"{source} is empty.")
    if max(len(row.cells) for row in head) > MAX_COLUMNS:
        raise ValueError(f"{source} has more than the limit of {MAX_COLUMNS:,} columns.")
    if header_row == 0:
        return Layout(unique_names([""] * usual_width(head)[0]), head[0].place)
    if header_row is not None:
        if head[0].place != header_row:
            raise ValueError(f"{source}: {unit} {header_row}, given as --header-row, is empty.")
        return Layout(_names(head[0], head[1:]), header_row + 1)

    used = sum(
        any(map(str.strip, cells)) for cells in zip_longest(*(r.cells for r in head[len(head) // 2 :]), fillvalue="")
    )
    start = next((at for at, row in enumerate(head) if _is_wide(row, used)), 0)
    rows = head[start:]
    typed = _typed_columns(rows[1:])
    if _is_data(rows[0], rows[1:], typed):
        logger.info("%s has no header, so its columns are named 'column 1', 'column 2' and so on.", source)
        return Layout(unique_names([""] * usual_width(rows)[0]), rows[0].place)
    n_headers = 1
    while n_headers < min(3, len(rows)) and _is_labels(rows[n_headers], typed):
        n_headers += 1
    header = max(rows[:n_headers], key=lambda row: len({cell for cell in map(tidy, row.cells) if cell}))
    if start or n_headers > 1:
        end = rows[n_headers - 1].place
        logger.info("%s: the header is %s %d, and the data follow %s %d.", source, unit, header.place, unit, end)
    return Layout(_names(header, rows[n_headers:]), rows[n_headers - 1].place + 1)


def take_head(rows: Iterable[Row], header_row: int | None) -> list[Row]:
    """The first rows that `find_layout` needs."""
    return list(islice((row for row in rows if row.place >= (header_row or 0) and not is_filler(row)), HEAD_ROWS))


def gather(rows: Iterable[Row], width: int) -> Iterator[Batch]:
    """Turn rows of `width` cells into batches of columns."""
    rows = iter(rows)
    while block := list(islice(rows, max(1, BATCH_CELLS // width))):
        columns = [pa.array(cells, pa.large_string()) for cells in zip(*(row.cells for row in block), strict=True)]
        yield Batch(list(map(Column.of, columns)), np.array([row.place for row in block]))


def _is_wide(row: Row, used: int) -> bool:
    """Whether a row fills too many cells to be a title. A header may leave the first one empty, above an index."""
    filled = sum(map(bool, map(str.strip, row.cells)))
    return 2 * filled > used or (filled == used - 1 and len(row.cells) == used and not row.cells[0].strip())


def _is_value(cell: str) -> bool:
    return bool(_PLAIN_NUMBER.fullmatch(cell)) or (
        may_be_value(cell) and read_number(cell) + read_date(cell) != 2 * NEITHER
    )


def _typed_columns(rows: Sequence[Row]) -> list[int]:
    """The columns that hold mostly numbers or dates. A header's words stand out in them."""
    typed = []
    columns = list(zip_longest(*(row.cells for row in rows[:20]), fillvalue=""))
    for position in sorted({*range(len(columns))[:_TYPED_COLUMNS], *range(len(columns))[-1:]}):
        if _is_mostly_values(columns[position]):
            typed.append(position)
    return typed


def _is_mostly_values(cells: Sequence[str]) -> bool:
    if all(map(_PLAIN_NUMBER.fullmatch, cells[: len(cells) // 2 + 1])):
        return True
    filled = [cell for cell in cells if not is_missing(cell)]
    return bool(filled) and 2 * sum(map(_is_value, filled)) >= len(filled)


def _filled(row: Row, positions: Iterable[int]) -> list[str]:
    return [tidy(row.cells[at]) for at in positions if at < len(row.cells) and row.cells[at].strip()]


def _is_data(first: Row, rest: Sequence[Row], typed: list[int]) -> bool:
    if not rest:
        return 2 * sum(map(_is_value, first.cells)) > len(first.cells)
    cells = [cell for cell in _filled(first, typed) if not is_missing(cell)]
    if not cells or not all(map(_is_value, cells)):
        return False
    # Numbers can be names too: pandas writes 0, 1, 2, ..., and years, dates or wavelengths follow a worded name.
    if cells == [str(count) for count in range(max(3, len(cells)))]:
        return False
    values = [(read_number(cell) if read_date(cell) == NEITHER else read_date(cell))[0] or 0 for cell in cells]
    is_sequence = len(values) > 1 and values == sorted(set(values))
    words = [(at, cell) for at, cell in enumerate(first.cells[:_TYPED_COLUMNS]) if re.fullmatch(r"\D+", cell)]
    has_own_word = any(all(cell not in row.cells[at : at + 1] for row in rest) for at, cell in words if at not in typed)
    return not (is_sequence and has_own_word)


def _is_labels(row: Row, typed: list[int]) -> bool:
    """Whether a row has words, such as names or units, wherever the data have numbers."""
    cells = _filled(row, typed)
    is_labels = len(cells) > 1 and not any(map(_is_value, cells))
    return is_labels and (not all(map(is_missing, cells)) or set(_filled(row, range(len(row.cells)))) == {"-"})


def _names(header: Row, body: Sequence[Row]) -> list[str]:
    """The header's cells, made as many as the data's where the reason for a difference is plain."""
    cells, width = header.cells, usual_width(body)[0]
    if len(cells) == width - 1 and any(row.cells[-1].strip() for row in body if len(row.cells) == width):
        is_unique = len({row.cells[0] for row in body}) == len(body)
        cells = ["", *cells] if is_unique else cells  # R names no column for its row names.
    elif len(cells) > width > 0 and not any(map(str.strip, cells[width:])):
        cells = cells[:width]
    return unique_names(cells)
