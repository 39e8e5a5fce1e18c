"""`svm-scale`'s linear maps of the features and targets, and the range files that record them."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from widemargin._runtime.files import atomic_write
from widemargin.io.libsvm_data import LibsvmData, select_columns, used_columns
from widemargin.io.libsvm_scanner import MAX_INDEX

MAX_FILE_BYTES = 1 << 30
_BLOCK_VALUES = 1 << 18


class Interval(NamedTuple):
    lower: float
    upper: float


@dataclass(frozen=True)
class Ranges:
    """Feature `columns[k]` is mapped from `[least[k], most[k]]` to `limits`. Other features are dropped."""

    limits: Interval
    columns: np.ndarray
    least: np.ndarray
    most: np.ndarray
    target_limits: Interval | None = None
    target_range: Interval = Interval(0.0, 0.0)  # noqa: RUF009 (immutable)

    @classmethod
    def of(cls, data: LibsvmData, limits: Interval, target_limits: Interval | None = None) -> Ranges:
        """The ranges of the features that vary. A value left out of a row is 0."""
        columns = used_columns(data.X)
        X = select_columns(data.X, columns)
        has_zero = np.bincount(X.indices) < X.shape[0]
        least, most = np.where(has_zero, 0.0, np.inf), np.where(has_zero, 0.0, -np.inf)
        np.minimum.at(least, X.indices, X.data)
        np.maximum.at(most, X.indices, X.data)
        varies, target_range = least < most, Interval(data.y.min(), data.y.max())
        return cls(limits, columns[varies], least[varies], most[varies], target_limits, target_range)

    def scaled(self, data: LibsvmData) -> Iterator[LibsvmData]:
        """Yield the scaled rows without their zeros, a block at a time: scaling can fill in a sparse file."""
        X, y = select_columns(data.X, self.columns), data.y
        if self.target_limits is not None:
            y = _mapped(y, *self.target_range, self.target_limits)
        at_zero = _mapped(np.zeros(len(self.columns)), self.least, self.most, self.limits)
        filling, width = sparse.csr_array(at_zero[None]), int(self.columns.max(initial=0)) + 1
        step = 1 + _BLOCK_VALUES // (1 + filling.nnz + X.nnz // len(y))
        for start in range(0, len(y), step):
            block = X[start : start + step]
            values = _mapped(block.data, self.least[block.indices], self.most[block.indices], self.limits)
            block.data = at_zero[block.indices]
            rest = filling[np.zeros(block.shape[0], np.intp)] - block  # exactly 0 where a value is given
            block.data = values
            block = block + rest
            scaled = sparse.csr_array((block.data, self.columns[block.indices], block.indptr), (block.shape[0], width))
            yield LibsvmData(scaled, y[start : start + step])


def _mapped(values: np.ndarray, least: np.ndarray | float, most: np.ndarray | float, limits: Interval) -> np.ndarray:
    """In this order of operations the digits, and so the zeros, are those of LIBSVM."""
    with np.errstate(all="ignore"):
        inside = limits.lower + (limits.upper - limits.lower) * (values - least) / (most - least)
    mapped = np.where(values == least, limits.lower, np.where(values == most, limits.upper, inside))
    if not np.isfinite(mapped).all():
        raise ValueError("a value cannot be scaled: its range is empty, or too wide for double precision")
    return mapped


def write_ranges(ranges: Ranges, path: str | os.PathLike[str]) -> None:
    """Write a range file, atomically."""
    with atomic_write(path) as file:
        if ranges.target_limits is not None:
            file.write(b"y\n%.17g %.17g\n%.17g %.17g\n" % (*ranges.target_limits, *ranges.target_range))
        file.write(b"x\n%.17g %.17g\n" % ranges.limits)
        rows = zip(ranges.columns.tolist(), ranges.least.tolist(), ranges.most.tolist(), strict=True)
        file.writelines(b"%d %.17g %.17g\n" % row for row in rows)


def read_ranges(path: str | os.PathLike[str]) -> Ranges:
    """Read a range file. A ValueError names the line at fault."""
    if os.path.getsize(path) > MAX_FILE_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 30} GiB for a range file")
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        lines = ((number, words) for number, line in enumerate(file, 1) if (words := line.partition("#")[0].split()))

        def following(expected: str) -> tuple[int, list[str]]:
            if (line := next(lines, None)) is None:
                raise ValueError(f"{path} is not a whole range file: it ends before {expected}")
            return line

        def interval(number: int, words: list[str], expected: str) -> Interval:
            try:
                lower, upper = map(float, words)
            except ValueError:
                lower = upper = math.nan
            if not -math.inf < lower <= upper < math.inf:
                raise ValueError(f"{path}, line {number}: expected {expected}, finite and in that order")
            return Interval(lower, upper)

        def next_interval(expected: str) -> Interval:
            return interval(*following(expected), expected)

        targets: tuple[Interval | None, Interval] = None, Interval(0.0, 0.0)
        number, words = following("the line 'x'")
        if words == ["y"]:
            targets = next_interval("the lower and upper limits"), next_interval("the least and largest target")
            number, words = following("the line 'x'")
        if words != ["x"]:
            raise ValueError(f"{path}, line {number}: expected 'x', as in a range file that svm-scale -s writes")
        limits, rows, previous = next_interval("the lower and upper limits"), [], -1
        for number, (index, *words) in lines:
            if not (index.isdecimal() and len(index) <= 10 and previous < int(index) <= MAX_INDEX):
                raise ValueError(f"{path}, line {number}: expected an index from {previous + 1} to {MAX_INDEX}")
            previous = int(index)
            rows.append((previous, *interval(number, words, "an index, then the least and largest value")))
    columns, least, most = np.array([row for row in rows if row[1] < row[2]]).reshape(-1, 3).T
    return Ranges(limits, columns.astype(np.intp), least, most, *targets)
