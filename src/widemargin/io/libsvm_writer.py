"""Rows as LIBSVM text, with values to six digits exactly as C's `%g` prints them, or with all that they need."""

import numpy as np
from scipy import sparse

from widemargin._runtime.jit import compiled, inlined
from widemargin.io.decimals import MINUS, MOST_EXPONENT, PLUS, POINT, ZERO, E, decimal_value, times_power

ALL_DIGITS = 17

_SURE_DIGITS = 15  # Any number of so few digits survives being read as a double.
_MOST_ENTRY_BYTES = len("2147483646:-1.2345678901234567e-308 ")
_TENS = 10 ** np.arange(ALL_DIGITS + 1, dtype=np.int64)
_NEWLINE, _SPACE, _COLON = b"\n :"


def format_rows(X: sparse.csr_array, labels: np.ndarray, n_digits: int = 6) -> memoryview:
    """The lines for `X`, which stores no zeros. Column `j` gets index `j`. A row's labels keep every digit."""
    digits, exponents = np.empty((2, X.nnz), np.int64)
    _round(X.data, n_digits, digits, exponents)
    doubtful = np.flatnonzero(digits == 0)
    values, places = np.unique(np.abs(X.data[doubtful]), return_inverse=True)
    rounded = [f"{value:.{n_digits - 1}e}".replace(".", "").split("e") for value in values]
    digits[doubtful], exponents[doubtful] = np.array(rounded, np.int64).reshape(-1, 2)[places].T

    distinct, label_places = np.unique(labels, return_inverse=True)
    spellings = np.array([b"%.17g " % label for label in distinct.tolist()])
    heads = spellings[label_places.ravel()].view(np.uint8).reshape(len(labels), -1)
    text = np.empty(X.nnz * _MOST_ENTRY_BYTES + heads.size + len(labels), np.uint8)
    edges, columns = X.indptr.astype(np.int64), X.indices.astype(np.int32, copy=False)
    return text[: _write(heads, edges, columns, X.data, n_digits, digits, exponents, text)].data


@inlined
def _leading_digits(size: float, exponent: int, n_digits: int) -> int:
    """That many digits of `size`, rounded, or 0 next to a tie or a power of ten."""
    product, rest = times_power(size, n_digits - 1 - exponent)
    rest += product - np.rint(product)
    digits = np.int64(np.rint(product)) + np.int64(np.rint(rest))
    is_sure = abs(rest - np.rint(rest)) < 0.499999 and product >= _TENS[n_digits - 1] and digits < _TENS[n_digits]
    return int(digits) if is_sure else 0


@compiled
def _round(values: np.ndarray, n_digits: int, digits: np.ndarray, exponents: np.ndarray) -> None:
    """The digits and the decimal exponent of each value. The digits are 0 where they are left to Python."""
    for k in range(len(values)):
        size, digits[k] = abs(values[k]), 0
        exponent = exponents[k] = int(np.floor(np.log10(size)))
        if abs(exponent) > MOST_EXPONENT - ALL_DIGITS:
            continue
        if n_digits == ALL_DIGITS:
            fewer = _leading_digits(size, exponent, _SURE_DIGITS)
            if decimal_value(np.uint64(fewer), exponent + 1 - _SURE_DIGITS) == size:
                digits[k] = fewer * _TENS[ALL_DIGITS - _SURE_DIGITS]
                continue
        digits[k] = _leading_digits(size, exponent, n_digits)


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
            position = _put(text, position - 1, POINT) - 1
        position = _put(text, position - 1, ZERO + np.int64(rest % np.uint64(10))) - 1
        rest //= np.uint64(10)
    return end


@compiled
def _write(
    heads: np.ndarray,
    edges: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    n_digits: int,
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
                at = _put(text, at, MINUS)
            number, exponent = np.int64(digits[k]), np.int64(exponents[k])
            is_plain = -4 <= exponent < n_digits
            decimals = n_digits - 1 - (exponent if is_plain else 0)
            while decimals > 0 and number % 10 == 0:
                number, decimals = number // 10, decimals - 1
            at = _put_number(text, at, number, decimals + 1, decimals)
            if not is_plain:
                at = _put(text, _put(text, at, E), MINUS if exponent < 0 else PLUS)
                at = _put_number(text, at, abs(exponent), 2, 0)
            at = _put(text, at, _SPACE)
        at = _put(text, at, _NEWLINE)
    return at
