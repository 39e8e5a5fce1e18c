"""CSV, TSV and their kin.

Arrow reads the regular part of a file. From the first block with anything unusual in it (a ragged row, a cell of
several lines, another encoding) the `csv` module takes over, which is slower but knows the line of each fault.
"""

import csv
import io
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from widemargin.io.compressed import open_bytes
from widemargin.io.tables.cells import NEITHER, read_number
from widemargin.io.tables.layout import (
    HEAD_ROWS,
    Batch,
    Layout,
    Row,
    find_layout,
    gather,
    is_filler,
    take_head,
    usual_width,
)
from widemargin.io.tables.options import MAX_LINE_CHARACTERS, ReadOptions
from widemargin.io.tables.table import contains_bytes

BLOCK_BYTES = 4 << 20
_ARROW_CODECS = {".gz": "gzip", ".bz2": "bz2"}


def open_delimited(path: Path, options: ReadOptions) -> tuple[list[str], Iterator[Batch], str]:
    """Return the columns' names, the batches of rows, and the separator."""
    separator = options.separator or _find_separator(path, options)
    with closing(_lines(path, options.encoding)) as lines:
        head = take_head(_rows(lines, separator, path), options.header_row)
    layout = find_layout(head, str(path), "line", options.header_row)
    return layout.names, _batches(path, separator, layout, options.encoding), separator


def _lines(path: Path, encoding: str) -> Generator[str, None, None]:
    with open_bytes(path) as stream:
        text = io.TextIOWrapper(stream, "utf-8-sig" if encoding == "utf-8" else encoding, newline="")
        try:
            while line := text.readline(MAX_LINE_CHARACTERS):
                if len(line) == MAX_LINE_CHARACTERS:
                    raise ValueError(f"{path} has a line longer than the limit of {MAX_LINE_CHARACTERS:,} characters.")
                yield line
        except UnicodeError:
            raise ValueError(
                f"{path} is not {encoding} text. If it is a table, name its encoding with --encoding: "
                "Excel writes cp1252 in Western Europe and the Americas, and utf-16 for 'Unicode Text'."
            ) from None


def _rows(lines: Iterable[str], separator: str, path: Path, first_line: int = 1) -> Iterator[Row]:
    if separator == " ":
        lines = (line.strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    place = first_line
    try:
        for cells in reader:
            yield Row(place, cells)
            place = first_line + reader.line_num
    except csv.Error as error:
        raise ValueError(f"{path}, line {place}: {error}. Is a quotation mark left open?") from None


def _find_separator(path: Path, options: ReadOptions) -> str:
    """The mark that cuts the most rows into equally many cells. A comma yields on a tie: it may be a decimal mark."""
    with closing(_lines(path, options.encoding)) as all_lines:
        lines = list(islice(islice(all_lines, max(0, (options.header_row or 0) - 1), None), 2 * HEAD_ROWS))
    best, most_rows = "\t", 0
    for separator in "\t;|, ":
        try:
            head = take_head(_rows(lines, separator, path), None)
        except ValueError:
            continue
        _, n_rows = usual_width(row for row in head if len(row.cells) > 1)
        # Spaces are also found within the cells of a single column, so they count only between numbers.
        if separator == " " and (most_rows or not any(read_number(c) != NEITHER for r in head[-1:] for c in r.cells)):
            continue
        if n_rows > most_rows and 2 * n_rows >= min(len(head), 4):
            best, most_rows = separator, n_rows
    return best


def _batches(path: Path, separator: str, layout: Layout, encoding: str) -> Iterator[Batch]:
    line: int | None = layout.data_start
    if encoding == "utf-8" and separator.isascii() and separator != " " and path.suffix.lower() != ".xz":
        line = yield from _regular_batches(path, separator, layout)
    if line is not None:
        with closing(_lines(path, encoding)) as lines:
            # The empty last line gives an empty row, unless an open quotation mark swallows it.
            rows = _rows(chain(islice(lines, line - 1, None), ["\n"]), separator, path, line)
            width = len(layout.names)
            yield from gather(_checked(rows, width, separator, path), width)


def _regular_batches(path: Path, separator: str, layout: Layout) -> Generator[Batch, None, int | None]:
    """Yield batches while each line is one whole row. Return the line to go on from, or None at the file's end."""
    line = layout.data_start
    try:
        reader = pyarrow.csv.open_csv(
            pa.input_stream(path, compression=_ARROW_CODECS.get(path.suffix.lower())),
            pyarrow.csv.ReadOptions(block_size=BLOCK_BYTES, skip_rows=line - 1, column_names=layout.names),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(layout.names, pa.large_string())),
        )
        for batch in reader:
            columns = batch.columns
            if any(contains_bytes(column, b"\n", b"\r", b'"') for column in columns):
                return line
            yield Batch(columns, np.arange(line, line + batch.num_rows))
            line += batch.num_rows
    except (pa.ArrowException, OSError):
        return line
    return None


def _checked(rows: Iterable[Row], width: int, separator: str, path: Path) -> Iterator[Row]:
    place, cells = Row(0, [])
    for row in rows:
        place, cells = row
        if is_filler(row):
            continue
        if "\n" in "".join(cells) and any(_holds_rows(cell, width, separator) for cell in cells):
            break
        if len(cells) < width or any(map(str.strip, cells[width:])):
            raise ValueError(
                f"{path}, line {place}: the header has {width} cells, and this row has {len(cells)}. Put quotation "
                f"marks around a cell that holds {separator!r}, or settle the layout with --separator or --header-row."
            )
        yield Row(place, cells[:width])
    if cells:
        raise ValueError(f"{path}, line {place}: a quotation mark is left open, and swallows the following rows.")


def _holds_rows(cell: str, width: int, separator: str) -> bool:
    """Whether all the whole lines within a cell look like rows. A sentence can pass for one narrow row."""
    inner = cell.split("\n")[1:-1]
    return len(inner) * (width - 1) >= 3 and all(line.count(separator) == width - 1 for line in inner)
