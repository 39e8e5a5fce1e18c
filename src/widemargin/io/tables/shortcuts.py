"""Common ways of writing numbers and dates, read a column at a time. They give what `cells` would, far sooner."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widemargin.io.tables.cells import CURRENCIES, MISSING
from widemargin.io.tables.column import Column

SECONDS_A_DAY = 86_400

_TRIAL_CELLS = 40
_GAPS = sorted({spell(mark) for mark in MISSING for spell in (str, str.upper, str.title)} | {"NaN"})
_DAY_AND_TIME = r"^(?P<day>[^:]*\d) (?P<hours>\d\d?):(?P<minutes>\d\d)(?::(?P<seconds>\d\d))?$"


def decorated_numbers(cells: pa.Array, decimal_mark: str) -> np.ndarray:
    """The values of cells such as $1,234.50 or 12%. Any other cell is infinite."""
    group = "," if decimal_mark == "." else "."
    digits = rf"([1-9]\d{{0,2}}([{group}]\d{{3}})+|\d+)([{decimal_mark}]\d+)?"
    is_known = pc.match_substring_regex(cells, rf"^[{CURRENCIES}]?-?{digits}( ?[{CURRENCIES}]|%)?$")
    bare = pc.replace_substring(pc.utf8_trim(cells, f"{CURRENCIES} "), group, "")
    values = Column.of(pc.replace_substring(bare, "%", "e-2")).plain.values
    return np.where(is_known.to_numpy(zero_copy_only=False), values, np.inf)


def iso_days(column: Column) -> np.ndarray | None:
    """Days since 1970, if Arrow can read every cell."""
    if column.kind == "number":
        return None
    cells = column.array
    if column.kind == "text":
        cells = pc.ascii_trim_whitespace(cells)
        cells = pc.if_else(pc.is_in(cells, pa.array(_GAPS, cells.type)), pa.scalar(None, cells.type), cells)
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            cells[:_TRIAL_CELLS].cast(pa.timestamp("us", zone), safe=False)  # A conversion is slow to fail.
            moments = cells.cast(pa.timestamp("us", zone), safe=False)
            return moments.cast(pa.int64()).to_numpy(zero_copy_only=False) / (1e6 * SECONDS_A_DAY)
    return None


def split_times(cells: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The cells without a time of day such as 13:45:10, which leaves few different ones, and its seconds."""
    parts = pc.extract_regex(cells, _DAY_AND_TIME)
    days, *clock = parts.flatten()
    hours, minutes, seconds = (np.nan_to_num(Column.of(part).plain.values) for part in clock)
    return pc.coalesce(days, cells), 3600 * hours + 60 * minutes + seconds
