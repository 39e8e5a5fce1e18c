"""The column to predict: which it is, whether it holds classes or quantities, and its values as numbers."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from widemargin.io.tables import Table
from widemargin.io.tables.cells import is_missing, name_key
from widemargin.tables.categories import Categories

TASKS = ("classification", "regression")
MAX_CLASSES = 1000

_USUAL_NAMES = ("target", "label", "class")
_FEW_VALUES = 20


@dataclass
class Target:
    """`labels` is None for a regression. Where classes are numbers, `numbers` has them, so that 1.0 matches +1."""

    name: str
    labels: Categories | None = None
    numbers: np.ndarray | None = None

    @property
    def task(self) -> str:
        return TASKS[self.labels is None]

    @classmethod
    def learn(cls, table: Table, name: str, task: str | None) -> Target:
        if task not in (None, *TASKS):
            raise ValueError(f"--task takes 'classification' or 'regression', not {task!r}.")
        values = _as_numbers(table, name, task)
        if values is not None:
            numbers, counts = np.unique(values[~np.isnan(values)] + 0.0, return_counts=True)
            if task == "regression" or (task is None and not _are_classes(numbers, counts)):
                target = cls(name)
            else:
                target = cls(name, Categories([repr(n).removesuffix(".0") for n in numbers.tolist()]), numbers)
            n_values = len(numbers)
        else:
            found, _ = Categories.learn(*table.distinct(name))
            labels = sorted((value for value in found.values if value), key=lambda value: (value.casefold(), value))
            target, n_values = cls(name, Categories(labels)), len(labels)
        if n_values < 2:
            content = "a single value" if n_values else "no values"
            raise ValueError(f"{table.source}: the target {name!r} has {content}. Pick another with --target.")
        if target.labels and (n_values > MAX_CLASSES or (task is None and n_values > max(5, len(table) / 2))):
            raise ValueError(
                f"{table.source}: the target {name!r} has {n_values:,} different values in {len(table):,} rows, "
                "which is too many for classes. Pick another with --target."
            )
        return target

    def read(self, table: Table) -> np.ndarray:
        """Each row's quantity or class code, as float64: NaN where it is missing, -1 for a class that is not known."""
        name = table.require(self.name, "the target")
        if self.labels is None:
            return table.numbers(name)
        if self.numbers is not None:
            values = table.numbers(name)
            places = np.searchsorted(self.numbers, values).clip(max=len(self.numbers) - 1)
            return np.where(np.isnan(values), np.nan, np.where(self.numbers[places] == values, places, -1))
        texts, indices = table.distinct(name)
        codes = Categories([*self.labels.values, ""]).codes(texts)
        return np.where(codes == len(self.labels.values), np.nan, np.nan_to_num(codes, nan=-1))[indices]

    def to_state(self) -> dict[str, Any]:
        return {"name": self.name, "labels": self.labels and vars(self.labels), "numbers": self.numbers}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Target:
        labels = None if state["labels"] is None else Categories.from_state(state["labels"])
        numbers = None if state["numbers"] is None else np.asarray(state["numbers"], np.float64)
        if numbers is not None and (labels is None or numbers.shape != (len(labels.values),)):
            raise ValueError("the target's numbers do not match its labels")
        return cls(str(state["name"]), labels, numbers)


def default_target(table: Table) -> str:
    """A column called target, label or class, or else the last that has any values."""
    named = [name for usual in _USUAL_NAMES for name in table.names if name_key(name) == usual]
    filled = (name for name in reversed(table.names) if _has_values(table, name))
    return named[0] if named else next(filled, table.names[-1])


def _has_values(table: Table, name: str) -> bool:
    has_numbers = bool(np.isfinite(table.column(name).plain.values).any())
    return has_numbers or not all(map(is_missing, table.distinct(name)[0]))


def _as_numbers(table: Table, name: str, task: str | None) -> np.ndarray | None:
    """The column's numbers, or None if it holds labels of text."""
    if task == "regression":
        return table.numbers(name)
    if table.kind(name) != "number" or _has_leading_zeros(table, name):
        return None
    try:
        return table.numbers(name)
    except ValueError as error:
        if task is None:
            raise ValueError(f"{error} If the values are labels, use --task classification.") from None
        return None


def _has_leading_zeros(table: Table, name: str) -> bool:
    """Codes such as 007 are labels, and must come out as they went in."""
    sample = table.texts(name, slice(1000))
    return all(re.fullmatch(r"\d*", text) for text in sample) and any(re.match(r"0\d", text) for text in sample)


def _are_classes(numbers: np.ndarray, counts: np.ndarray) -> bool:
    """Two values; a few whole numbers that recur; or a full run of whole numbers, about equally common."""
    if len(numbers) <= 2:
        return True
    if (numbers % 1).any() or counts.mean() < 3:
        return False
    is_even_run = np.ptp(numbers) == len(numbers) - 1 and numbers[0] in (0, 1) and counts.max() <= 2 * counts.min()
    return len(numbers) <= _FEW_VALUES or bool(is_even_run and len(numbers) <= 100)
