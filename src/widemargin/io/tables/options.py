"""What a user can say about a table where the file itself is ambiguous, and the limits on tables."""

import codecs
from dataclasses import dataclass

MAX_COLUMNS = 20_000
MAX_LINE_CHARACTERS = 4 << 20
MAX_WORKBOOK_BYTES = 2 << 30

_MARKS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "point": "."}


@dataclass
class ReadOptions:
    """Each field is the command-line option of the same name. None means: find it from the file."""

    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None
    header_row: int | None = None
    sheet: str | None = None
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        if self.separator is not None:
            self.separator = _MARKS.get(self.separator.lower(), self.separator)
            if len(self.separator) != 1 or self.separator in '"\r\n':
                raise ValueError(f"--separator takes one character, 'tab' or 'space', not {self.separator!r}.")
        if self.decimal is not None:
            self.decimal = _MARKS.get(self.decimal.lower(), self.decimal)
            if self.decimal not in (".", ","):
                raise ValueError(f"--decimal takes 'point' or 'comma', not {self.decimal!r}.")
        if self.dates not in (None, "day-first", "month-first"):
            raise ValueError(f"--dates takes 'day-first' or 'month-first', not {self.dates!r}.")
        if self.header_row is not None and self.header_row < 0:
            raise ValueError(f"--header-row takes a row's number, or 0 for no header, not {self.header_row}.")
        try:
            "".encode(self.encoding)
            self.encoding = codecs.lookup(self.encoding).name
        except LookupError:
            raise ValueError(f"--encoding: there is no text encoding called {self.encoding!r}.") from None
