"""Text as categories: which spellings are the same value, and each value's code."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from widemargin.io.tables.cells import UNKNOWN, tidy

_WHOLE_NUMBER_TAIL = re.compile(r"(?<=\d)\.0$")


@dataclass
class Categories:
    """Values in the order of their codes, each in its commonest spelling. '' stands for a missing value."""

    values: list[str]

    @classmethod
    def learn(cls, texts: list[str], indices: np.ndarray) -> tuple[Categories, list[int]]:
        """The categories among `Table.distinct`'s result, commonest first, and the number of rows in each."""
        spellings: Counter[str] = Counter()
        for index, count in zip(*(array.tolist() for array in np.unique_counts(indices)), strict=True):
            spellings[_spelling(texts[index])] += count
        keeps_case = _are_codes([spelling for spelling in spellings if spelling])
        counts: Counter[str] = Counter()
        commonest: dict[str, str] = {}
        for spelling, count in sorted(spellings.items(), key=lambda item: (-item[1], item[0])):
            key = spelling if keeps_case else folded(spelling)
            counts[key] += count
            commonest.setdefault(key, spelling)
        keys = sorted(counts, key=lambda key: (-counts[key], key))
        return cls([commonest[key] for key in keys]), [counts[key] for key in keys]

    def codes(self, texts: list[str]) -> np.ndarray:
        """The code of each text, as float64, with NaN for one that is not among the values."""
        exact = {value: code for code, value in enumerate(self.values)}
        alike = {folded(value): code for value, code in reversed(exact.items())}
        spellings = map(_spelling, texts)
        return np.array([exact.get(text, alike.get(folded(text), np.nan)) for text in spellings], np.float64)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Categories:
        values = state["values"]
        if not (isinstance(values, list) and values and all(isinstance(value, str) for value in values)):
            raise ValueError("categories must be a list of texts")
        return cls(values)


def folded(spelling: str) -> str:
    """The same in any letter case, and with or without a full stop at the end."""
    return spelling.casefold().removesuffix(".") or spelling


def _spelling(text: str) -> str:
    text = tidy(text)
    return "" if text.casefold() in UNKNOWN else _WHOLE_NUMBER_TAIL.sub("", text)


def _are_codes(spellings: Collection[str]) -> bool:
    """Whether case carries meaning, as in letters (a, A, b, ...) and genotypes (AA, Aa, aa), but not in y, Y, n, N."""
    return all(len(spelling) <= 2 for spelling in spellings) and len({s.casefold() for s in spellings}) != 2
