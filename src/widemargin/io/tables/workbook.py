"""Excel workbooks (xlsx), read by calamine. A formula gives its stored result."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from widemargin.io.tables.column import ALL, Column, Picks, Plain
from widemargin.io.tables.layout import BATCH_CELLS, Batch, Row, find_layout, take_head
from widemargin.io.tables.names import list_names
from widemargin.io.tables.options import MAX_WORKBOOK_BYTES, ReadOptions

_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def open_workbook(path: Path, options: ReadOptions) -> tuple[list[str], Iterator[Batch]]:
    """Return the columns' names and the batches of rows."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise ValueError(f"{path} unpacks to more than the limit of {MAX_WORKBOOK_BYTES >> 30} GiB.")
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheet = _choose_sheet(workbook, path, options.sheet)
    except (CalamineError, zipfile.BadZipFile, NotImplementedError) as error:
        raise ValueError(f"{path} cannot be read as an Excel workbook: {error}.") from None
    layout = find_layout(take_head(_rows(sheet), options.header_row), str(path), "row", options.header_row)
    return layout.names, _batches(sheet, layout.data_start)


def _batches(sheet: Any, data_start: int) -> Iterator[Batch]:
    rows = islice(sheet.iter_rows(), data_start - 1, None)
    while block := list(islice(rows, max(1, BATCH_CELLS // sheet.width))):
        yield Batch(list(map(_column, zip(*block, strict=True))), np.arange(data_start, data_start + len(block)))
        data_start += len(block)


def _column(values: Sequence[Any]) -> Column:
    """Numbers are spelt out only if their text is asked for."""

    def cells(rows: Picks) -> pa.Array:
        return pa.array(list(map(_text, np.array(values, object)[rows].tolist())), pa.large_string())

    kinds = set(map(type, values))
    if kinds == {str}:
        return Column.of(pa.array(values, pa.large_string()))
    numbers = [np.nan if value == "" else value for value in values] if str in kinds else values
    if not (kinds if numbers is values else set(map(type, numbers))) <= {float, int}:
        return Column.of(cells(ALL))
    floats = np.array(numbers, np.float64)
    return Column(cells, None if np.isinf(floats).any() else partial(Plain, floats, 0))


def _choose_sheet(workbook: Any, path: Path, wanted: str | None) -> Any:
    read = partial(workbook.get_sheet_by_name, load_merged_cells=False)
    if wanted is not None:
        for name in workbook.sheet_names:
            if name.strip().casefold() == wanted.strip().casefold():
                return read(name)
        raise ValueError(f"{path} has no sheet {wanted!r}. It has {list_names(workbook.sheet_names)}.")
    visible = [entry.name for entry in workbook.sheets_metadata if entry.visible == SheetVisibleEnum.Visible]
    filled = [sheet for sheet in map(read, visible) if sheet.height]
    tables = [sheet for sheet in filled if sheet.width > 1 and sheet.height > 1] or filled
    if not tables:
        raise ValueError(f"{path} is empty.")
    if len(tables) > 1:
        raise ValueError(
            f"{path} has tables on the sheets {list_names([s.name for s in tables])}. Pick one with --sheet."
        )
    return tables[0]


def _rows(sheet: Any) -> Iterator[Row]:
    if sheet.height:
        for place, values in enumerate(sheet.iter_rows(), 1):
            yield Row(place, list(map(_text, values)))


def _text(value: Any) -> str:
    """A cell's value as text that has only one reading."""
    if isinstance(value, timedelta):
        value = value / timedelta(days=1)
    if not isinstance(value, float):
        return str(value)
    text = repr(value).removesuffix(".0")
    return text + "0" if _LIKE_THOUSANDS.fullmatch(text) else text
