"""Compiled scanning of delimited text: where each cell starts, and its value if it is a plain number.

A plain number is digits with a sign, one decimal mark and an exponent. A plain gap, such as NA, is NaN. Any other cell
is odd: its value is infinite, and `cells` has the last word on it.
"""

import numpy as np

from widemargin._runtime.jit import compiled, inlined
from widemargin._runtime.simd import element, prefetch
from widemargin.io.decimals import COMMA, read_decimal
from widemargin.io.tables.cells import MISSING

ODD = 16  # Beside the bits of `decimals`.
SEPARATORS = ",;\t|: "

_NEWLINE, _RETURN, _SPACE, _QUOTE = b'\n\r "'
_CELLS_AHEAD = 24
_GAP_BYTES = 7
_GAPS = np.unique(
    [
        int.from_bytes(b"\1" + spell(mark).encode())
        for mark in MISSING
        for spell in (str, str.upper, str.title, lambda mark: mark.replace("nan", "NaN"))
        if len(mark.encode()) <= _GAP_BYTES
    ]
)


@inlined
def _after_spaces(text: np.ndarray, at: int) -> int:
    while element(text, at) == _SPACE:
        at += 1
    return at


@inlined
def _content_end(text: np.ndarray, at: int, stop: int, is_quoted: bool, separator: int) -> int:
    """Where a cell's content ends. A quoted one runs over lines, but not past `stop` or a carriage return alone."""
    while True:
        byte = element(text, at)
        if not is_quoted:
            if (byte == separator) | (byte == _NEWLINE) | (byte == _RETURN):
                return at
        elif byte == _QUOTE:
            if element(text, at + 1) != _QUOTE:
                return at
            at += 1
        elif at + 1 == stop or (byte == _RETURN and element(text, at + 1) != _NEWLINE):
            return at
        at += 1


@inlined
def _settled(text: np.ndarray, start: int, number_end: int, end: int, value: float, bits: int) -> tuple[float, int]:
    """A cell's value and bits, given what `read_decimal` found at its start."""
    while end > number_end and element(text, end - 1) == _SPACE:
        end -= 1
    if start < number_end == end and abs(value) < np.inf:
        return value, bits
    if end - start <= _GAP_BYTES:
        word = 1
        for at in range(start, end):
            word = word << 8 | element(text, at)
        is_gap = False
        for gap in range(len(_GAPS)):
            is_gap |= element(_GAPS, gap) == word
        if is_gap:
            return np.nan, 0
    return np.inf, ODD


@compiled
def scan_rows(
    text: np.ndarray,
    at: int,
    stop: int,
    row: int,
    stop_row: int,
    separator: int,
    most_bytes: int,
    starts: np.ndarray,
    values: np.ndarray,
    bits: np.ndarray,
) -> tuple[int, int]:
    """Scan `text[at:stop]`, which must end in a newline, as these rows, for as long as they are regular.

    Return the next row and its place. This fills `starts` (rows, columns + 1), whose last column is the row's end, and
    `values` (columns, rows), and adds to each column's `bits`. An empty line is a row of gaps.
    """
    width = len(values)
    while row < stop_row and at < stop:
        row_start, first = at, _after_spaces(text, at)
        is_empty = element(text, first + (element(text, first) == _RETURN)) == _NEWLINE
        for column in range(width):
            if column and not is_empty:
                if element(text, at) != separator:
                    return row, row_start
                at += 1
            at = _after_spaces(text, at)
            starts[np.uint64(row), np.uint64(column)] = at
            is_quoted = element(text, at) == _QUOTE
            start = at + is_quoted
            number_end, value, found = read_decimal(text, start, is_quoted | (separator != COMMA))
            at = _content_end(text, number_end, stop, is_quoted, separator)
            if at != number_end or not abs(value) < np.inf:
                value, found = _settled(text, start, number_end, at, value, found)
            if is_quoted:
                if element(text, at) != _QUOTE:
                    return row, row_start
                at += 1
            elif at == start and separator == _SPACE and not is_empty:
                return row, row_start
            values[np.uint64(column), np.uint64(row)] = value
            bits[np.uint64(column)] |= found
        while element(text, at) == separator:
            at += 1
        starts[np.uint64(row), np.uint64(width)] = at
        at += element(text, at) == _RETURN
        if element(text, at) != _NEWLINE or at - row_start >= most_bytes:
            return row, row_start
        at, row = at + 1, row + 1
    return row, at


@compiled
def copy_cells(text: np.ndarray, starts: np.ndarray, separator: int, content: np.ndarray, offsets: np.ndarray) -> None:
    """Lay the scanned cells at `starts` end to end, without their quotation marks, as Arrow stores text."""
    size = offsets[0] = 0
    for cell in range(len(starts)):
        prefetch(text, starts[min(cell + _CELLS_AHEAD, len(starts) - 1)])  # Each cell is in another line.
        is_quoted = element(text, starts[cell]) == _QUOTE
        at = starts[cell] + is_quoted
        end = _content_end(text, at, len(text), is_quoted, separator)
        while at < end:
            byte = content[np.uint64(size)] = element(text, at)
            at, size = at + 1 + (is_quoted & (byte == _QUOTE)), size + 1
        offsets[cell + 1] = size


@compiled
def read_cells(text: np.ndarray, offsets: np.ndarray, values: np.ndarray) -> int:
    """Fill `values` from Arrow's text, in which a newline was added to each cell. Return the cells' bits."""
    bits = 0
    for cell in range(len(values)):
        start = _after_spaces(text, offsets[cell])
        number_end, value, found = read_decimal(text, start, True)
        values[cell], found = _settled(text, start, number_end, offsets[cell + 1] - 1, value, found)
        bits |= found
    return bits
