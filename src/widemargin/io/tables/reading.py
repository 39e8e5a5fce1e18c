"""Reading a table of any format, whole or in batches."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widemargin._runtime.threads import thread_count
from widemargin.io.compressed import OPENERS
from widemargin.io.tables.cells import tidy
from widemargin.io.tables.column import Column
from widemargin.io.tables.delimited import open_delimited
from widemargin.io.tables.notation import date_notation, number_notation
from widemargin.io.tables.options import MAX_COLUMNS, ReadOptions
from widemargin.io.tables.table import Table, from_arrow

BLOCK_BYTES = 8 << 20

_WHOLE_BLOCK_BYTES = 512 << 20  # Joining blocks would copy them.
_USUAL_COMPRESSION = 16
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|totale|totaal):?")

logger = logging.getLogger(__name__)


def read_table(path: str | os.PathLike[str], options: ReadOptions | None = None, n_jobs: int | None = None) -> Table:
    """Read a whole CSV, TSV, xlsx or Parquet file. The format is told from the content."""
    path = Path(path)
    is_packed = path.suffix.lower() in OPENERS or first_bytes(path) == b"PAR1"
    block_bytes = min(path.stat().st_size * (_USUAL_COMPRESSION if is_packed else 1), _WHOLE_BLOCK_BYTES)
    batches = list(_batches(path, options or ReadOptions(), block_bytes, n_jobs))
    if len(batches) == 1:
        return batches[0]
    columns = [Column.joined(parts) for parts in zip(*(batch.columns for batch in batches), strict=True)]
    return replace(batches[0], columns=columns, places=np.concatenate([batch.places for batch in batches]))


def iter_table(
    path: str | os.PathLike[str], options: ReadOptions | None = None, n_jobs: int | None = None
) -> Iterator[Table]:
    """Yield a file's rows in batches of a few megabytes, none of them empty."""
    return _batches(Path(path), options or ReadOptions(), BLOCK_BYTES, n_jobs)


def _batches(path: Path, options: ReadOptions, block_bytes: int, n_jobs: int | None) -> Iterator[Table]:
    start = first_bytes(path)
    if start == b"PAR1":
        batches = _parquet_batches(path, block_bytes, thread_count(n_jobs))
    else:
        batches = _sheet_batches(path, options, start, block_bytes, thread_count(n_jobs))
    is_empty = True
    for batch in batches:
        is_empty = False
        yield batch
    if is_empty:
        raise ValueError(f"{path} has a header, but no rows of data.")


def first_bytes(path: Path) -> bytes:
    """The four bytes that tell a file's format."""
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is {'a folder' if path.is_dir() else 'a pipe or a device'}, not a file.")
    with path.open("rb") as file:
        return file.read(4)


def _parquet_batches(path: Path, block_bytes: int, n_threads: int) -> Iterator[Table]:
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
            width, first_row = len(file.schema_arrow), 1
            if width > MAX_COLUMNS:
                raise ValueError(f"{path} has more than the limit of {MAX_COLUMNS:,} columns.")
            for batch in file.iter_batches(1 + block_bytes // (4 * max(width, 20)), use_threads=n_threads > 1):
                if batch.num_rows:
                    batch.validate(full=True)
                    yield from_arrow(batch, str(path), first_row)
                    first_row += batch.num_rows
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from None


def _sheet_batches(path: Path, options: ReadOptions, start: bytes, block_bytes: int, n_threads: int) -> Iterator[Table]:
    if start == b"\xd0\xcf\x11\xe0":
        raise ValueError(f"{path} is an Excel 97 workbook, or has a password. Save it as a plain xlsx or CSV file.")
    if start == b"PK\x03\x04":
        from widemargin.io.tables.workbook import open_workbook

        names, batches = open_workbook(path, options)
        unit, separator = "row", None
    else:
        names, batches, separator = open_delimited(path, options, block_bytes, n_threads)
        unit = "line"
    styles = number_notation(options.decimal, separator in (",", " ")), date_notation(options.dates)
    tables = (_without_empty_rows(Table(str(path), names, *batch, unit, *styles)) for batch in batches)
    return _without_totals(table for table in tables if len(table))


def _without_empty_rows(table: Table) -> Table:
    """Drop the rows that `layout.is_filler` would, a column at a time."""
    empty = np.arange(len(table))
    for column in table.columns[:0:-1]:  # Numbers rule out most rows at almost no cost.
        empty = empty[~np.isfinite(column.plain.values[empty])]
        if not len(empty):
            return table
    for position, column in reversed(list(enumerate(table.columns))):
        pattern = r"^[\s\pZ]*$" + ("" if position else "|^(# |```|sep=)")
        empty = empty[pc.match_substring_regex(column.texts(empty), pattern).to_numpy(zero_copy_only=False)]
        if not len(empty):
            return table
    return table.take(np.delete(np.arange(len(table)), empty))


def _without_totals(tables: Iterable[Table]) -> Iterator[Table]:
    """Drop a last row that starts with a word such as 'Total', unless other rows start with it too."""
    last = None
    for table in tables:
        if last is not None:
            yield last
        last = table
    if last is None:
        return
    if _ends_in_totals(last):
        logger.info("%s is left out as a row of totals.", last.where(-1))
        last = last.take(np.arange(len(last) - 1))
    if len(last):
        yield last


def _ends_in_totals(table: Table) -> bool:
    for column in table.columns:
        (cell,) = column.texts(slice(len(table) - 1, None))
        if word := tidy(cell.as_py()).casefold():
            return bool(_TOTAL.fullmatch(word)) and pc.sum(pc.equal(column.texts(), cell)).as_py() == 1
    return False
