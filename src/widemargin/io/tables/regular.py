"""The regular part of delimited text, in which each row has a cell for each column. Threads scan it side by side."""

import codecs
from collections.abc import Generator
from contextlib import suppress
from functools import partial
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from widemargin._runtime.threads import run_tasks
from widemargin.io.lines import iter_blocks, split_lines
from widemargin.io.tables import scanner
from widemargin.io.tables.column import Column, Picks, Plain
from widemargin.io.tables.layout import Batch, Layout
from widemargin.io.tables.options import MAX_LINE_CHARACTERS


class _Cells(NamedTuple):
    text: np.ndarray
    starts: np.ndarray
    separator: int

    def cut(self, column: int, rows: Picks) -> pa.Array:
        starts = self.starts[rows, column].astype(np.int64)
        content = np.empty(self.starts[rows, column + 1].sum(dtype=np.int64) - starts.sum(), np.uint8)
        offsets = np.empty(len(starts) + 1, np.int64)
        scanner.copy_cells(self.text, starts, self.separator, content, offsets)
        return _as_text(offsets, content)


def regular_batches(
    stream: IO[bytes], separator: str, layout: Layout, block_bytes: int, n_threads: int
) -> Generator[Batch, None, int | None]:
    """Yield batches of UTF-8 text while it is regular. Return the line to go on from, or None at the file's end."""
    line = layout.data_start
    if stream.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
        stream.seek(0)
    for _ in range(line - 1):
        skipped = stream.readline(MAX_LINE_CHARACTERS)
        if not skipped.endswith(b"\n") or b"\r" in skipped[:-2]:
            return line
    rest = np.empty(0, np.uint8)  # A block may end within a cell of several lines.
    for block in iter_blocks(stream, block_bytes, MAX_LINE_CHARACTERS):
        text = np.concatenate([rest, block]) if len(rest) else block
        columns, lines, rest = _scan(text, separator, len(layout.names), n_threads)
        if len(lines) == 1 or _swallows_rows(columns, lines, separator):
            return line
        yield Batch(columns, line + lines[:-1])
        line += int(lines[-1])
        if len(rest) >= MAX_LINE_CHARACTERS:
            break
    return line if len(rest) else None


def holds_rows(cell: str, width: int, separator: str) -> bool:
    """Whether all the whole lines within a cell look like rows. A sentence can pass for one narrow row."""
    inner = cell.split("\n")[1:-1]
    return len(inner) * (width - 1) >= 3 and all(line.count(separator) == width - 1 for line in inner)


def _swallows_rows(columns: list[Column], lines: np.ndarray, separator: str) -> bool:
    if lines[-1] < len(lines):
        return False
    tall = np.flatnonzero(np.diff(lines) > 2)
    texts = (column.cells(tall).to_pylist() for column in columns if column.plain.bits & scanner.ODD)
    return any(holds_rows(cell, len(columns), separator) for cells in texts for cell in cells)


def _scan(text: np.ndarray, separator: str, width: int, n_threads: int) -> tuple[list[Column], np.ndarray, np.ndarray]:
    """The columns of the leading regular rows, the lines at which they and the next one start, and the text left."""
    edges, (line_edges,) = split_lines(text, b"\n", n_threads)
    # A row has a separator for each column, unless it is empty. Empty rows alone must not size the arrays.
    row_edges = np.minimum(line_edges, 2 * len(text) // width + 1).tolist()
    starts, values = np.empty((row_edges[-1], width + 1), np.int32), np.empty((width, row_edges[-1]))

    def scan(at: int, stop: int, row: int, stop_row: int) -> tuple[int, int, np.ndarray]:
        bits = np.zeros(width, np.uint8)
        with suppress(pa.ArrowInvalid):  # Text that is not UTF-8 is left.
            _as_text(np.array([at, stop], np.int64), text).validate(full=True)
            limits = at, stop, row, stop_row, ord(separator), MAX_LINE_CHARACTERS
            row, at = scanner.scan_rows(text, *limits, starts, values, bits)
        return row, at, bits

    # Each part takes its lines for rows. From the first in which they are not, one thread scans on.
    parts = range(len(edges) - 1)
    scanned = run_tasks(lambda part: scan(*edges[part : part + 2], *row_edges[part : part + 2]), parts, n_threads)
    is_whole = [scanned[part][:2] == (line_edges[part + 1], edges[part + 1]) for part in parts]
    if not all(is_whole):
        del scanned[is_whole.index(False) + 1 :]
        scanned.append(scan(scanned[-1][1], len(text), scanned[-1][0], row_edges[-1]))
    n_rows, end, _ = scanned[-1]
    if all(is_whole):
        lines = np.arange(n_rows + 1)
    else:
        lines = np.searchsorted(np.flatnonzero(text[:end] == ord("\n")), np.append(starts[:n_rows, 0], end))
    cells = _Cells(text, starts[:n_rows], ord(separator))
    columns = [
        Column(partial(cells.cut, column), partial(Plain, values[column, :n_rows], bits))
        for column, bits in enumerate(np.bitwise_or.reduce([bits for _, _, bits in scanned]).tolist())
    ]
    return columns, lines, text[end:]


def _as_text(offsets: np.ndarray, content: np.ndarray) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(content)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)
