"""Compiled reading of decimal numbers, correctly rounded, for the scanners of tables and of LIBSVM files.

A number of up to 15 digits with a small exponent is one exact product or quotient of two doubles (Clinger's fast path).
One of up to 19 digits is multiplied out in pairs of doubles, which settles its rounding unless it lies next to a tie.
The few others are left to Python.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from widemargin._runtime.jit import inlined
from widemargin._runtime.simd import element

POINT, COMMA, PLUS, MINUS, ZERO, E = b".,+-0e"
_LOWER_CASE = 0x20
_EXACT_POWERS = np.array([float(10**exponent) for exponent in range(23)])

# Bits that describe a number's decimal mark. It is sure if it could not be grouping thousands, as that of 1.234 could.
HAS_POINT, HAS_COMMA, SURE_POINT, SURE_COMMA = 1, 2, 4, 8

_EXACT_MANTISSA = np.uint64(10**15)  # Up to 2**53 would do, but 16 digits would then go either way, unpredictably.
_MOST_DIGITS = 19
MOST_EXPONENT = 128
_LARGE = 10**15
_DOUBT = 2.0**-98  # Well above the relative error of a product of two pairs.


def _power_as_pair(exponent: int) -> tuple[float, float]:
    numerator, denominator = 10 ** max(exponent, 0), 10 ** max(-exponent, 0)
    top, bottom = (numerator / denominator).as_integer_ratio()
    return top / bottom, (numerator * bottom - top * denominator) / (denominator * bottom)


_POWER_PAIRS = np.array([_power_as_pair(exponent) for exponent in range(-MOST_EXPONENT, MOST_EXPONENT + 1)]).ravel()


@intrinsic
def _fused(_: Any, x: Any, y: Any, z: Any) -> Any:
    """`x * y + z`, rounded once on any processor."""
    return types.float64(x, y, z), lambda context, builder, signature, values: builder.fma(*values)


@inlined
def _append_digits(text: np.ndarray, at: int, number: np.uint64) -> tuple[int, np.uint64]:
    while ZERO <= element(text, at) <= ZERO + 9:
        number = number * np.uint64(10) + np.uint64(element(text, at) - ZERO)
        at += 1
    return at, number


@inlined
def read_whole(text: np.ndarray, at: int) -> tuple[int, int]:
    """The end of the digits at `at`, and their value, which stops growing once it is very large."""
    number = 0
    while ZERO <= element(text, at) <= ZERO + 9:
        number = min(number, _LARGE) * 10 + (element(text, at) - ZERO)
        at += 1
    return at, number


@inlined
def times_power(value: float, exponent: int) -> tuple[float, float]:
    """`value * 10**exponent` as the sum of a double and a far smaller one."""
    place = 2 * (exponent + MOST_EXPONENT)
    power = element(_POWER_PAIRS, place)
    product = value * power
    return product, _fused(value, power, -product) + value * element(_POWER_PAIRS, place + 1)


@inlined
def decimal_value(mantissa: np.uint64, exponent: int) -> float:
    """The double nearest to `mantissa * 10**exponent`, or infinity if that is not settled."""
    if mantissa <= _EXACT_MANTISSA and -len(_EXACT_POWERS) < exponent < len(_EXACT_POWERS):
        if exponent < 0:
            return np.int64(mantissa) / element(_EXACT_POWERS, -exponent)
        return np.int64(mantissa) * element(_EXACT_POWERS, exponent)
    if not -MOST_EXPONENT <= exponent <= MOST_EXPONENT:
        return np.inf
    high = np.float64(mantissa)
    product, rest = times_power(high, exponent)
    rest += times_power(np.float64(np.int64(mantissa - np.uint64(high))), exponent)[0]
    value = product + (rest + product * _DOUBT)
    return value if value == product + (rest - product * _DOUBT) else np.inf


@inlined
def read_decimal(text: np.ndarray, at: int, allows_comma: bool) -> tuple[int, float, int]:
    """The end of the number at `at`, its value, and the bits for its mark. Some other byte must follow it in `text`.

    Where there is no number, the end is `at`. The value is infinite if it is left to Python.
    """
    first = element(text, at)
    start = at + ((first == MINUS) | (first == PLUS))
    end, mantissa = _append_digits(text, start, np.uint64(0))
    n_digits, exponent, marks, mark = end - start, 0, 0, element(text, end)
    if (mark == POINT) | (allows_comma & (mark == COMMA)):
        fraction = end + 1
        end, mantissa = _append_digits(text, fraction, mantissa)
        exponent = fraction - end
        is_sure = (exponent != -3) | (n_digits == 0) | (n_digits > 3) | (element(text, start) == ZERO)
        marks = (HAS_POINT + SURE_POINT * is_sure) << (mark == COMMA)
        n_digits -= exponent
    if n_digits == 0:
        return at, np.inf, 0
    if element(text, end) | _LOWER_CASE == E:
        sign = element(text, end + 1)
        digits = end + 1 + ((sign == MINUS) | (sign == PLUS))
        end, written = read_whole(text, digits)
        if end == digits:
            return at, np.inf, 0
        exponent += -written if sign == MINUS else written
        marks |= SURE_POINT * (marks & (HAS_POINT | HAS_COMMA))
    while n_digits > _MOST_DIGITS:
        leading = element(text, start)
        if leading > ZERO:
            return end, np.inf, marks
        n_digits, start = n_digits - (leading == ZERO), start + 1
    return end, decimal_value(mantissa, exponent) * (1 - 2 * (first == MINUS)), marks
