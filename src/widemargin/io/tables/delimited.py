"""CSV, TSV and their kin.

Compiled code scans the regular part of a file. From the first line with anything unusual in it (a ragged row, a
comment, another encoding) the `csv` module takes over, which is slower but can explain each fault.
"""

import csv
import io
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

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
from widemargin.io.tables.regular import holds_rows, regular_batches
from widemargin.io.tables.scanner import SEPARATORS


def open_delimited(
    path: Path, options: ReadOptions, block_bytes: int, n_threads: int
) -> tuple[list[str], Iterator[Batch], str]:
    """Return the columns' names, the batches of rows, and the separator."""
    with closing(_lines(path, options.encoding)) as lines:
        separator, head = _find_head(lines, path, options)
    layout = find_layout(head, str(path), "line", options.header_row)
    return layout.names, _batches(path, separator, layout, options.encoding, block_bytes, n_threads), separator


def _lines(path: Path, encoding: str) -> Generator[str]:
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
        lines = (line.strip() + line[len(line.rstrip("\r\n")) :] for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    place = first_line
    try:
        for cells in reader:
            yield Row(place, cells)
            place = first_line + reader.line_num
    except csv.Error as error:
        raise ValueError(f"{path}, line {place}: {error}. Is a quotation mark left open?") from None


def _find_head(lines: Iterator[str], path: Path, options: ReadOptions) -> tuple[str, list[Row]]:
    """The separator, and the first rows as it cuts them.

    It is the mark that cuts the most rows into equally many cells. A comma yields on a tie: it may be a decimal mark.
    """
    n_skipped = max(0, (options.header_row or 0) - 1)
    start = list(islice(lines, n_skipped + 2 * HEAD_ROWS))
    best, best_head, most_rows = options.separator or "\t", [], 0
    for separator in "" if options.separator else "\t;|, ":
        if (separator == " " and most_rows) or not any(separator in line for line in start[n_skipped:]):
            continue
        try:
            head = take_head(_rows(start[n_skipped:], separator, path), None)
        except ValueError:
            continue
        _, n_rows = usual_width(row for row in head if len(row.cells) > 1)
        # Spaces are also found within the cells of a single column, so they count only between numbers.
        if separator == " " and all(read_number(cell) == NEITHER for row in head[-1:] for cell in row.cells):
            continue
        if n_rows > most_rows and 2 * n_rows >= min(len(head), 4):
            best, best_head, most_rows = separator, head, n_rows
    if n_skipped or len(best_head) < HEAD_ROWS or best_head[-1].place > HEAD_ROWS:
        best_head = take_head(_rows(chain(start, lines), best, path), options.header_row)
    return best, best_head


def _batches(
    path: Path, separator: str, layout: Layout, encoding: str, block_bytes: int, n_threads: int
) -> Iterator[Batch]:
    line: int | None = layout.data_start
    if encoding == "utf-8" and separator in SEPARATORS:
        with open_bytes(path) as stream:
            line = yield from regular_batches(stream, separator, layout, block_bytes, n_threads)
    if line is not None:
        with closing(_lines(path, encoding)) as lines:
            # The empty last line gives an empty row, unless an open quotation mark swallows it.
            rows = _rows(chain(islice(lines, line - 1, None), ["\n"]), separator, path, line)
            width = len(layout.names)
            yield from gather(_checked(rows, width, separator, path), width)


def _checked(rows: Iterable[Row], width: int, separator: str, path: Path) -> Iterator[Row]:
    place, cells = Row(0, [])
    for row in rows:
        place, cells = row
        if is_filler(row):
            continue
        if "\n" in "".join(cells) and any(holds_rows(cell, width, separator) for cell in cells):
            break
        if len(cells) < width or any(map(str.strip, cells[width:])):
            raise ValueError(
                f"{path}, line {place}: the header has {width} cells, and this row has {len(cells)}. Put quotation "
                f"marks around a cell that holds {separator!r}, or settle the layout with --separator or --header-row."
            )
        yield Row(place, cells[:width])
    if cells:
        raise ValueError(f"{path}, line {place}: a quotation mark is left open, and swallows the following rows.")
