"""One column of a table. Its cells are cut out of the file, and read as plain numbers, only when asked for."""

from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from operator import or_
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widemargin.io.tables.scanner import ODD, read_cells

Picks = np.ndarray | slice
ALL = slice(None)

_MANY_CELLS, _TRIAL_CELLS = 5000, 100


class Plain(NamedTuple):
    """Each cell's value, as `scanner` defines it, and all their bits."""

    values: np.ndarray
    bits: int

    def take(self, rows: np.ndarray) -> Plain:
        values = self.values[rows]
        return Plain(values, self.bits if self.bits & ODD and np.isinf(values).any() else self.bits & ~ODD)


class Column:
    """`cells(rows)` gives those rows' cells as Arrow holds them: as text, unless the file has types of its own."""

    def __init__(
        self, cells: Callable[[Picks], pa.Array], plain: Callable[[], Plain] | None = None, kind: str = "text"
    ) -> None:
        self.cells = cells
        self.kind = kind  # 'text', 'number' or 'date', as stored.
        self._plain = plain

    @classmethod
    def of(cls, array: pa.Array) -> Column:
        is_date = pa.types.is_date(array.type) or pa.types.is_timestamp(array.type)
        kind = "date" if is_date else "text" if pa.types.is_large_string(array.type) else "number"
        return cls(lambda rows: _picked(array, rows), kind=kind)

    @classmethod
    def joined(cls, parts: Sequence[Column]) -> Column:
        def plain() -> Plain:
            values, bits = zip(*(part.plain for part in parts), strict=True)
            return Plain(np.concatenate(values), reduce(or_, bits))

        whole = cls(lambda _: pa.concat_arrays([part.cells(ALL) for part in parts]))
        return cls(lambda rows: _picked(whole.array, rows), plain, parts[0].kind)

    def take(self, rows: np.ndarray) -> Column:
        return Column(lambda picks: self.cells(rows[picks]), lambda: self.plain.take(rows), self.kind)

    def texts(self, rows: Picks = ALL) -> pa.Array:
        """The cells as written. An empty one is ''."""
        cells = self.array if rows is ALL else self.cells(rows)
        cells = cells if self.kind == "text" else cells.cast(pa.large_string())
        return cells.fill_null("") if cells.null_count else cells

    @cached_property
    def array(self) -> pa.Array:
        return self.cells(ALL)

    @cached_property
    def encoded(self) -> pa.DictionaryArray:
        return self.texts().dictionary_encode()

    @cached_property
    def plain(self) -> Plain:
        if self._plain is not None:
            return self._plain()
        if self.kind == "number":
            values = self.array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
            return Plain(values, ODD if np.isinf(values).any() else 0)
        cells = self.texts()
        if len(cells) > _MANY_CELLS and np.isinf(_read_plain(cells[:_TRIAL_CELLS]).values).all():
            return Plain(np.broadcast_to(np.inf, len(cells)), ODD)  # Any cell may be called odd, and most here are.
        return _read_plain(cells)


def _read_plain(cells: pa.Array) -> Plain:
    offsets, text = as_lines([cells])
    values = np.empty(len(cells))
    return Plain(values, read_cells(text, offsets, values))


def as_lines(columns: Sequence[pa.Array], separator: str = "") -> tuple[np.ndarray, np.ndarray]:
    """Columns of text as lines: where each line starts and the last ends, and their bytes."""
    mark, newline, nothing = (pa.scalar(text, pa.large_string()) for text in (separator, "\n", ""))
    lines = pc.binary_join_element_wise(*columns, mark) if len(columns) > 1 else columns[0]
    _, offsets, text = pc.binary_join_element_wise(lines, nothing, newline).buffers()
    edges = np.frombuffer(offsets, np.int64, len(lines) + 1)
    return edges, np.frombuffer(text, np.uint8, edges[-1])


def listed(encoded: pa.DictionaryArray) -> tuple[list[str], np.ndarray]:
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def _picked(array: pa.Array, rows: Picks) -> pa.Array:
    return array[rows] if isinstance(rows, slice) else array.take(pa.array(rows))
