"""The regular part of delimited text, in which each line is one whole row. Threads scan it side by side."""

import codecs
from collections.abc import Generator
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
    for text in iter_blocks(stream, block_bytes, MAX_LINE_CHARACTERS):
        columns, n_rows, is_whole = _scan(text, ord(separator), len(layout.names), n_threads)
        if n_rows:
            yield Batch(columns, np.arange(line, line + n_rows))
        line += n_rows
        if not is_whole:
            return line
    return None


def _scan(text: np.ndarray, separator: int, width: int, n_threads: int) -> tuple[list[Column], int, bool]:
    """The columns and number of the leading regular rows, and whether those are all the rows."""
    edges, (line_edges,) = split_lines(text, b"\n", n_threads)
    # A row has a separator for each column, unless it is empty. Empty rows alone must not size the arrays.
    row_edges = np.minimum(line_edges, 2 * len(text) // width + 1).tolist()
    starts, values = np.empty((row_edges[-1], width + 1), np.int32), np.empty((width, row_edges[-1]))

    def scan_part(part: int) -> tuple[int, np.ndarray]:
        first, stop, bits = row_edges[part], row_edges[part + 1], np.zeros(width, np.uint8)
        try:
            _as_text(np.array(edges[part : part + 2], np.int64), text).validate(full=True)
        except pa.ArrowInvalid:
            return first, bits
        scan = text, edges[part], first, stop, separator, MAX_LINE_CHARACTERS, starts, values, bits
        return scanner.scan_rows(*scan), bits

    n_rows, bits = 0, np.zeros(width, np.uint8)
    for (n_rows, found), stop in zip(
        run_tasks(scan_part, range(len(edges) - 1), n_threads), line_edges[1:], strict=True
    ):
        bits |= found
        if n_rows < stop:
            break
    cells = _Cells(text, starts[:n_rows], separator)
    columns = [
        Column(partial(cells.cut, column), partial(Plain, values[column, :n_rows], found))
        for column, found in enumerate(bits.tolist())
    ]
    return columns, n_rows, n_rows == line_edges[-1]


def _as_text(offsets: np.ndarray, content: np.ndarray) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(content)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)
