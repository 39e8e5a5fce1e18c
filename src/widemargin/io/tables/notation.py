"""Deciding between the two readings of numbers (1.234) and of dates (01/02/2024) within one file."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from widemargin.io.tables.cells import Readings, read_any_date, read_number


@dataclass
class Notation:
    """How one file writes one kind of value. A choice is 0 or 1, an index into a cell's `Readings`.

    An option settles it. Otherwise a column's own unambiguous cells do, then those of the other columns, then the
    default, if there is one. What is found is remembered for the file's later batches.
    """

    noun: str
    read: Callable[[str], Readings]
    remedy: str
    stated: int | None = None
    default: int | None = None
    seen: dict[str, set[int]] = field(default_factory=dict)
    seen_anywhere: set[int] = field(default_factory=set)

    def observe(self, column: str, readings: Iterable[Readings]) -> None:
        self.note(column, {int(first is None) for first, second in readings if (first is None) != (second is None)})

    def note(self, column: str, choices: Iterable[int]) -> None:
        self.seen.setdefault(column, set()).update(choices)
        self.seen_anywhere |= self.seen[column]

    @property
    def has_evidence(self) -> bool:
        return self.stated is not None or bool(self.seen_anywhere)

    def choice(self, column: str) -> int | None:
        if self.stated is not None:
            return self.stated
        shown = self.seen.get(column) or self.seen_anywhere
        return self.default if not shown else min(shown) if len(shown) == 1 else None


def number_notation(decimal: str | None, favours_point: bool) -> Notation:
    """`favours_point` is for formats that a spreadsheet with decimal commas does not write."""
    stated = None if decimal is None else ".,".index(decimal)
    remedy = "--decimal point or --decimal comma"
    return Notation("number", read_number, remedy, stated, default=0 if favours_point else None)


def date_notation(order: str | None) -> Notation:
    stated = None if order is None else int(order == "month-first")
    return Notation("date", read_any_date, "--dates day-first or --dates month-first", stated)
