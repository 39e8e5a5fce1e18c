"""The columns and preprocessing of a model saved by `widemargin fit`, as the front of an ONNX graph."""

import re
import unicodedata
from collections import Counter
from typing import Any

import numpy as np

from widemargin.io.tables.cells import UNKNOWN
from widemargin.onnx.graph import Graph, Value, side_by_side
from widemargin.tables.categories import folded
from widemargin.tables.inputs import Column, Inputs, NamedInputs
from widemargin.tables.preprocessing import Preprocessor

_DAYS_IN_400_YEARS = 146_097
_LONGEST_PATTERN = 100  # A runtime limits the size of a pattern.
_SPACE = r"[\s\xa0]"


def raw_features(graph: Graph, inputs: Inputs, dtype: Any) -> Value:
    """Declare an input of shape (n, 1) for each column. A LIBSVM model has one matrix, whose column j is index j."""
    if isinstance(inputs, NamedInputs):
        return side_by_side([part for column in inputs.columns for part in _read(graph, column, dtype)])
    return graph.input("X", dtype, int(inputs.indices[-1]) + 1).columns(inputs.indices).cast(np.float64)


def preprocess(steps: Preprocessor, raw: Value) -> Value:
    """`Preprocessor.transform`."""
    parts = []
    if len(steps.kept):
        kept = raw.columns(steps.kept)
        parts.append((kept.apply("IsNaN").where(steps.fill, kept) - steps.shift) / steps.scale)
    if len(steps.flagged):
        parts.append(raw.columns(steps.flagged).apply("IsNaN").cast(np.float64))
    if len(steps.expanded):
        levels = np.concatenate([np.arange(n_levels, dtype=np.float64) for n_levels in steps.n_levels])
        parts.append(raw.columns(np.repeat(steps.expanded, steps.n_levels)).apply("Equal", levels).cast(np.float64))
    return side_by_side(parts)


def _read(graph: Graph, column: Column, dtype: Any) -> list[Value]:
    if column.categories:
        return [_codes(graph.input(column.name, object, 1), column.categories.values)]
    if column.kind == "number":
        return [graph.input(column.name, dtype, 1).cast(np.float64)]
    days = graph.input(column.name, np.float64, 1)
    whole = days.apply("Floor")
    return [days, _month(whole), _remainder(whole + 3.0, 7), (days - whole) * 24.0]


def _codes(texts: Value, values: list[str]) -> Value:
    """`Categories.codes`. ONNX cannot tidy a text, so for other spellings a pattern finds each bit of the code + 1."""
    exact = texts.encode(np.array(values, object))
    n_alike = Counter(map(folded, values))
    patterns = {
        number: _spellings(value, keeps_case=n_alike[folded(value)] > 1)
        for number, value in enumerate(values, 1)
        if len(value) <= _LONGEST_PATTERN
    }
    number = texts.graph.constant(0.0)
    for bit in (1 << place for place in range(len(values).bit_length())):
        if choices := "|".join(pattern for own, pattern in patterns.items() if own & bit):
            has_bit = texts.apply("RegexFullMatch", pattern=f"{_SPACE}*(?:{choices}){_SPACE}*")
            number += has_bit.cast(np.float64) * float(bit)
    return exact.apply("IsNaN").where((number > 0.0).where(number - 1.0, np.nan), exact)


def _spellings(value: str, keeps_case: bool) -> str:
    is_loose = not keeps_case and value not in ("", ".")
    value = value.removesuffix(".") if is_loose else value
    forms = sorted({value, unicodedata.normalize("NFD", value)} if value else UNKNOWN)
    words = "|".join(f"{_SPACE}+".join(map(re.escape, form.split())) for form in forms)
    return f"(?{'' if keeps_case else 'i'}:{words})" + r"(?:\.0)?" * value[-1:].isdecimal() + r"\.?" * is_loose


def _month(days: Value) -> Value:
    """The calendar repeats every 400 years, so a table of that long gives any day's month."""
    months = np.arange(_DAYS_IN_400_YEARS).astype("M8[D]").astype("M8[M]").astype(np.int64) % 12 + 1
    is_missing = days.apply("IsNaN")
    places = is_missing.where(0.0, _remainder(days, _DAYS_IN_400_YEARS)).cast(np.int64)
    return is_missing.where(
        np.nan, days.graph.constant(months.astype(np.uint8)).apply("Gather", places).cast(np.float64)
    )


def _remainder(value: Value, divisor: int) -> Value:
    return value - (value / float(divisor)).apply("Floor") * float(divisor)
