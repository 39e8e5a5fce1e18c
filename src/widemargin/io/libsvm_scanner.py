"""The compiled scanner for lines of the form `label index:value index:value ... # comment`.

A number that `decimals` cannot settle is checked here, and left for Python to convert.
"""

from typing import NamedTuple

import numpy as np

from widemargin._runtime.jit import compiled, inlined
from widemargin._runtime.simd import element
from widemargin.io.decimals import read_decimal, read_whole

MAX_INDEX = 2**31 - 2  # so that the number of columns fits an int32
FINE, BAD_LABEL, BAD_PAIR, BAD_VALUE, LARGE_INDEX, UNORDERED_INDEX = range(6)

_NEWLINE, _SPACE, _TAB, _RETURN, _HASH, _COLON = b"\n \t\r#:"
_Q, _I, _D = b"qid"


class ScanBuffers(NamedTuple):
    """Where `scan` writes. The caller sizes them from the text."""

    labels: np.ndarray
    values: np.ndarray
    columns: np.ndarray  # the index of each value
    row_ends: np.ndarray  # among the values
    deferred: np.ndarray  # the start of each word whose number is left to Python; it is written as infinity


@inlined
def _is_blank(byte: int) -> bool:
    return (byte == _SPACE) | (byte == _TAB) | (byte == _RETURN)


@inlined
def _ends_word(byte: int) -> bool:
    return _is_blank(byte) | (byte == _NEWLINE) | (byte == _HASH)


@compiled
def scan(text: np.ndarray, at: int, stop: int, n_labels: int, out: ScanBuffers) -> tuple[int, int, int, int]:
    """Scan `text[at:stop]`, which must end in a newline.

    Return a status, the start of the last word read, and the counts of rows and of deferred numbers.
    """
    labels, values, columns, row_ends, deferred = out
    n_rows = n_values = n_deferred = n_labels_read = 0
    previous_index = -1
    while at < stop:
        byte = element(text, at)
        if _is_blank(byte):
            at += 1
            continue
        if _ends_word(byte):
            if 0 < n_labels_read < n_labels:
                return BAD_LABEL, at, 0, 0
            while element(text, at) != _NEWLINE:
                at += 1
            if n_labels_read:
                row_ends[n_rows] = n_values
                n_rows += 1
            at, n_labels_read, previous_index = at + 1, 0, -1
            continue

        word, is_label = at, n_labels_read < n_labels
        if not is_label:
            if byte == _Q and text[at + 1] == _I and text[at + 2] == _D and text[at + 3] == _COLON:
                at, _ = read_whole(text, at + 4)  # SVMlight's query identifier is no feature
                if at == word + 4 or not _ends_word(text[at]):
                    return BAD_PAIR, word, 0, 0
                continue
            at, index = read_whole(text, at)
            if at == word or element(text, at) != _COLON:
                return BAD_PAIR, word, 0, 0
            if index > MAX_INDEX or index <= previous_index:
                return (LARGE_INDEX if index > MAX_INDEX else UNORDERED_INDEX), word, 0, 0
            at, previous_index = at + 1, index

        end, value, _ = read_decimal(text, at, False)
        if end == at or not _ends_word(element(text, end)):
            return (BAD_LABEL if is_label else BAD_VALUE), word, 0, 0
        if not abs(value) < np.inf:
            deferred[n_deferred], n_deferred = word, n_deferred + 1
        if is_label:
            labels[n_rows * n_labels + n_labels_read] = value
            n_labels_read += 1
        else:
            columns[np.uint64(n_values)], values[np.uint64(n_values)] = previous_index, value
            n_values += 1
        at = end + (element(text, end) == _SPACE)
    return FINE, at, n_rows, n_deferred
