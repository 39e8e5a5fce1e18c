"""What the text of one cell can mean.

A number or a date has two readings, because 1.234 and 01/02/2024 mean different things in different countries. A
reading that the text rules out is None. Which of two possible readings holds is decided from the cell's neighbours.
"""

import math
import re
import unicodedata
from datetime import UTC, date, datetime, timedelta

Readings = tuple[float | None, float | None]
NEITHER: Readings = (None, None)

# Marks of a missing value that are never a real label, and then those that are missing only among numbers or dates.
UNKNOWN = frozenset(["", "?", "n/a", "nan", "null", "<na>", "\\n", "#n/a", "#div/0!", "#value!", "#ref!", "#num!"])
MISSING = UNKNOWN | {"na", "n.a.", "none", "nat", "missing", "-", "--", "\u2013", "\u2014", ".", "#name?", "#null!"}
CURRENCIES = "$€£¥₹"

_LONGEST = 64  # No number or date is longer, and this bounds the work of the patterns below.
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f\u200b\ufeff]")
_WORDS = re.compile(r"[A-Za-z][A-Za-z _-]*[0-9]*")
_SUPERSCRIPT = re.compile(r"[\xb2\xb3\xb9\u2070-\u2079]")
_DECORATED = re.compile(
    rf"(\()?([-+]?)[{CURRENCIES}]? ?([-+]?)([\d.,' ]*\d[.,]?)(e[-+]?\d+)? ?([{CURRENCIES}%]?)(-?)(?(1)\))"
)
_DIGITS = {
    mark: re.compile(rf"(\d*|[1-9]\d{{0,2}}([{group} '])(?:\d{{2,3}}\2)*\d{{3}})([{mark}]\d*)?")
    for mark, group in (".,", ",.")
}
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:length]: number for number, name in enumerate(_MONTHS, 1) for length in (3, 4, None)}
_DATE = re.compile(
    r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(\.? |[-/.])(\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?(?:[.,]? |[-/.])(\d{1,4})"
    r"(?:,? (\d{1,2}):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)?)?"
)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_COMPACT_DATE = re.compile(r"(19|20)\d{6}(\.0)?")
_SERIAL_DATE = re.compile(r"[1-7]\d{4}([.,]\d{1,20})?")  # From 1927 to 2119.
_SERIAL_OF_EPOCH = 25_569
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def tidy(text: str) -> str:
    """Remove what a reader cannot see: stray spaces, control characters, and Unicode's alternative spellings."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))
    return " ".join(text.split())


def is_missing(text: str) -> bool:
    return tidy(text).casefold() in MISSING


def name_key(name: str) -> str:
    """The same for every spelling of a column's name: `Median Income`, `median_income`, `# medianIncome`."""
    return re.sub(r"[ _]", "", tidy(name).casefold().removeprefix("#"))


def may_be_value(text: str) -> bool:
    """False for most words, far sooner than `read_number` and `read_date` would say so."""
    return not _WORDS.fullmatch(text)


def read_number(text: str) -> Readings:
    """The finite number in `text` if the decimal mark is a point, and if it is a comma."""
    if _SUPERSCRIPT.search(text):  # Tidying would turn 10² into 102.
        return NEITHER
    text = tidy(text).lower().replace("\u2212", "-").replace("\u2013", "-").replace("\u2019", "'")
    found = _DECORATED.fullmatch(text) if len(text) <= _LONGEST else None
    if not found:
        return NEITHER
    bracket, first_sign, second_sign, digits, exponent, unit, last_sign = found.groups("")
    sign = bracket + first_sign + second_sign + last_sign
    if len(sign) > 1:
        return NEITHER

    def reading(mark: str) -> float | None:
        parts = _DIGITS[mark].fullmatch(digits)
        if not parts or (parts[2] and exponent):
            return None
        whole = parts[1].replace(parts[2], "") if parts[2] else parts[1]
        power = int(exponent[1:] or 0) - 2 * (unit == "%")
        value = float(f"{whole}.{(parts[3] or '')[1:]}0e{power}")
        return None if math.isinf(value) else -value if sign in ("-", "(") else value

    return reading("."), reading(",")


def read_date(text: str) -> Readings:
    """Days since 1970 if the day comes before the month, and if it comes after. Times with a zone become UTC.

    A time without a date falls on the first day of 1970.
    """
    text = tidy(text).lower()
    if len(text) > _LONGEST:
        return NEITHER
    found = _DATE.fullmatch(f"1970-01-01 {text}" if ":" in text[:3] else text)
    if not found:
        return _read_iso_date(text)
    first, mark, second, third, hour, minute, seconds, half = found.groups()
    hours = int(hour or 0) % 12 + 12 * (half == "pm") if half else int(hour or 0)
    time = timedelta(hours=hours, minutes=int(minute or 0), seconds=float(seconds or 0))

    def reading(year: str, month: str, day: str) -> float | None:
        if len(year) not in (2, 4) or len(day) > 2:
            return None
        try:
            century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000  # POSIX's rule.
            midnight = date(century + int(year), _MONTH_NUMBERS.get(month) or int(month), int(day))
        except ValueError:
            return None
        return (midnight - _EPOCH.date() + time) / timedelta(days=1)

    if len(first) == 4 and first.isdigit():
        only = reading(first, second, third)
    elif first.isalpha():
        only = reading(third, first, second)
    elif second.isalpha() or mark.startswith("."):
        only = reading(third, second, first)
    elif mark == " ":
        only = None
    else:
        return reading(third, second, first), reading(third, first, second)
    return only, only


def read_any_date(text: str) -> Readings:
    """`read_date`, for a cell known to be a date, which may then be 20240131 or a spreadsheet's serial number."""
    text = tidy(text)
    if _SERIAL_DATE.fullmatch(text):
        # Rounding to the second undoes the rounding of a time of day to a few decimals.
        days = round((float(text.replace(",", ".")) - _SERIAL_OF_EPOCH) * 86_400) / 86_400
        return days, days
    return read_date(f"{text[:4]}-{text[4:6]}-{text[6:8]}" if _COMPACT_DATE.fullmatch(text) else text)


def _read_iso_date(text: str) -> Readings:
    if not _ISO_DATE.match(text):
        return NEITHER
    try:
        moment = datetime.fromisoformat(text.removesuffix(" utc").upper())
    except ValueError:
        return NEITHER
    days = (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) / timedelta(days=1)
    return days, days
