"""Rows as LIBSVM text, with values to six digits exactly as C's `%g` prints them."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from widemargin._runtime.jit import compiled, inlined
from widemargin.io.decimals import EXACT_POWERS

_DIGITS = 6
_MOST_ENTRY_BYTES = len("2147483646:-1.23456e-308 ")
_NEWLINE, _SPACE, _COLON, _PLUS, _MINUS, _POINT, _ZERO, _E = b"\n :+-.0e"


def format_rows(X: sparse.csr_array, labels: np.ndarray) -> memoryview:
    """The lines for `X`, which stores no zeros. Column `j` gets index `j`, and labels keep every digit."""
    digits, exponents = np.empty((2, X.nnz), np.int32)
    _round(X.data, digits, exponents)
    doubtful = np.flatnonzero(digits == 0)
    values, places = np.unique(np.abs(X.data[doubtful]), return_inverse=True)
    rounded = np.array([f"{value:.5e}".replace(".", "").split("e") for value in values], np.int32).reshape(-1, 2)
    digits[doubtful], exponents[doubtful] = rounded[places].T

    distinct, label_of_row = np.unique(labels, return_inverse=True)
    spellings = np.array([b"%.17g " % label for label in distinct.tolist()])
    text = np.empty(X.nnz * _MOST_ENTRY_BYTES + len(labels) * (spellings.itemsize + 1), np.uint8)
    heads = spellings[label_of_row].view(np.uint8).reshape(len(labels), -1)
    edges, columns = X.indptr.astype(np.int64), X.indices.astype(np.int32, copy=False)
    return text[: _write(heads, edges, columns, X.data, digits, exponents, text)].data


@compiled
def _round(values: np.ndarray, digits: np.ndarray, exponents: np.ndarray) -> None:
    """Six digits and a decimal exponent for each value. The digits are 0 where one rounding might change them."""
    for k in range(len(values)):
        size, digits[k] = abs(values[k]), 0
        exponent = int(np.floor(np.log10(size)))
        shift = _DIGITS - 1 - exponent
        if abs(shift) < len(EXACT_POWERS):
            scaled = size * EXACT_POWERS[shift] if shift >= 0 else size / EXACT_POWERS[-shift]
            whole = np.rint(scaled)
            if abs(scaled - whole) < 0.499999 and scaled >= 1e5 and whole < 1e6:
                digits[k], exponents[k] = whole, exponent


@inlined
def _put(text: np.ndarray, at: int, byte: int) -> int:
    text[np.uint64(at)] = byte
    return at + 1


@inlined
def _put_number(text: np.ndarray, at: int, number: int, least_digits: int, decimals: int) -> int:
    """Write `number / 10**decimals`."""
    count, rest = 0, np.uint64(number)
    while rest or count < least_digits:
        count, rest = count + 1, rest // np.uint64(10)
    end = position = at + count + (decimals > 0)
    rest = np.uint64(number)
    for place in range(count):
        if place == decimals > 0:
            position = _put(text, position - 1, _POINT) - 1
        position = _put(text, position - 1, _ZERO + np.int64(rest % np.uint64(10))) - 1
        rest //= np.uint64(10)
    return end


@compiled
def _write(
    heads: np.ndarray,
    edges: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    digits: np.ndarray,
    exponents: np.ndarray,
    text: np.ndarray,
) -> int:
    at = 0
    for row in range(len(heads)):
        for k in range(heads.shape[1]):
            if heads[row, k]:
                at = _put(text, at, heads[row, k])
        for k in range(edges[row], edges[row + 1]):
            at = _put(text, _put_number(text, at, np.int64(columns[k]), 1, 0), _COLON)
            if values[k] < 0:
                at = _put(text, at, _MINUS)
            number, exponent = np.int64(digits[k]), np.int64(exponents[k])
            is_plain = -4 <= exponent < _DIGITS
            decimals = _DIGITS - 1 - (exponent if is_plain else 0)
            while decimals > 0 and number % 10 == 0:
                number, decimals = number // 10, decimals - 1
            at = _put_number(text, at, number, decimals + 1, decimals)
            if not is_plain:
                at = _put(text, _put(text, at, _E), _MINUS if exponent < 0 else _PLUS)
                at = _put_number(text, at, abs(exponent), 2, 0)
            at = _put(text, at, _SPACE)
        at = _put(text, at, _NEWLINE)
    return at
