"""The compiled scanner for lines of the form `label index:value index:value ... # comment`.

A number with at most 15 digits and a small exponent is one exact product or quotient of two doubles, and so is
correctly rounded (Clinger's fast path). Any other number is checked here and copied out for Python to convert.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from widemargin._runtime.jit import compiled, inlined

MAX_INDEX = 2**31 - 2  # so that the number of columns fits an int32
FINE, BAD_LABEL, BAD_PAIR, BAD_VALUE, LARGE_INDEX, UNORDERED_INDEX = range(6)

_EXACT_POWERS = np.array([float(10**exponent) for exponent in range(23)])
_EXACT_MANTISSA = 2**53
_NEWLINE, _SPACE, _TAB, _RETURN, _HASH, _COLON, _PLUS, _MINUS, _POINT, _ZERO, _E = b"\n \t\r#:+-.0e"
_Q, _I, _D = b"qid"
_LOWER_CASE = 0x20


class ScanBuffers(NamedTuple):
    """Where `scan` writes. The caller sizes them from the text."""

    numbers: np.ndarray  # feature values from the front, labels from `label_offset`
    columns: np.ndarray  # the index of each feature value
    row_ends: np.ndarray
    deferred: np.ndarray  # for each number left to Python: its place in `numbers` and its place in the text
    deferred_text: np.ndarray  # those numbers, separated by spaces


@inlined
def _is_blank(byte: int) -> bool:
    return (byte == _SPACE) | (byte == _TAB) | (byte == _RETURN)


@inlined
def _ends_word(byte: int) -> bool:
    return _is_blank(byte) | (byte == _NEWLINE) | (byte == _HASH)


@inlined
def _digits(text: np.ndarray, at: int, number: int) -> tuple[int, int]:
    """Append the digits from `at` to `number`, which stops growing once it is past `_EXACT_MANTISSA`."""
    while _ZERO <= text[at] <= _ZERO + 9:
        if number <= _EXACT_MANTISSA:
            number = number * 10 + (text[at] - _ZERO)
        at += 1
    return at, number


@inlined
def _number(text: np.ndarray, at: int) -> tuple[int, float]:
    """Return the end of the number at `at`, or -1 if there is none, and its value, or NaN if it must be deferred."""
    sign = -1.0 if text[at] == _MINUS else 1.0
    start = at + ((text[at] == _MINUS) | (text[at] == _PLUS))
    at, mantissa = _digits(text, start, 0)
    n_digits, exponent = at - start, 0
    if text[at] == _POINT:
        start = at + 1
        at, mantissa = _digits(text, start, mantissa)
        n_digits, exponent = n_digits + at - start, start - at
    if text[at] | _LOWER_CASE == _E:
        direction = -1 if text[at + 1] == _MINUS else 1
        start = at + 1 + ((text[at + 1] == _MINUS) | (text[at + 1] == _PLUS))
        at, written = _digits(text, start, 0)
        exponent += direction * written
        if at == start:
            return -1, 0.0
    if n_digits == 0 or not _ends_word(text[at]):
        return -1, 0.0
    if mantissa > _EXACT_MANTISSA or abs(exponent) >= len(_EXACT_POWERS):
        return at, np.nan
    power = _EXACT_POWERS[abs(exponent)]
    return at, sign * (mantissa / power if exponent < 0 else mantissa * power)


@compiled
def scan(text: np.ndarray, n_labels: int, label_offset: int, out: ScanBuffers) -> tuple[int, int, int, int, int]:
    """Scan `text`, which must end in a newline.

    Return a status, the start of the last word read, and the counts of rows, deferred numbers and deferred bytes.
    """
    numbers, columns, row_ends, deferred, deferred_text = out
    at = n_rows = n_values = n_deferred = n_deferred_bytes = n_labels_read = 0
    previous_index = -1
    while at < len(text):
        if _is_blank(text[at]):
            at += 1
            continue
        if _ends_word(text[at]):
            if 0 < n_labels_read < n_labels:
                return BAD_LABEL, at, 0, 0, 0
            while text[at] != _NEWLINE:
                at += 1
            if n_labels_read:
                n_rows += 1
                row_ends[n_rows] = n_values
            at, n_labels_read, previous_index = at + 1, 0, -1
            continue

        word, is_label = at, n_labels_read < n_labels
        if not is_label:
            if text[at] == _Q and text[at + 1] == _I and text[at + 2] == _D and text[at + 3] == _COLON:
                at, _ = _digits(text, at + 4, 0)  # SVMlight's query identifier is no feature
                if at == word + 4 or not _ends_word(text[at]):
                    return BAD_PAIR, word, 0, 0, 0
                continue
            at, index = _digits(text, at, 0)
            if at == word or text[at] != _COLON:
                return BAD_PAIR, word, 0, 0, 0
            if index > MAX_INDEX or index <= previous_index:
                return (LARGE_INDEX if index > MAX_INDEX else UNORDERED_INDEX), word, 0, 0, 0
            at, previous_index = at + 1, index

        end, value = _number(text, at)
        if end < 0:
            return (BAD_LABEL if is_label else BAD_VALUE), word, 0, 0, 0
        if is_label:
            slot = label_offset + n_rows * n_labels + n_labels_read
            n_labels_read += 1
        else:
            slot = n_values
            columns[slot] = previous_index
            n_values += 1
        numbers[slot] = value
        if np.isnan(value):
            deferred[n_deferred, 0], deferred[n_deferred, 1] = slot, word
            n_deferred += 1
            for position in range(at, end):
                deferred_text[n_deferred_bytes] = text[position]
                n_deferred_bytes += 1
            deferred_text[n_deferred_bytes] = _SPACE
            n_deferred_bytes += 1
        at = end
    return FINE, at, n_rows, n_deferred, n_deferred_bytes
