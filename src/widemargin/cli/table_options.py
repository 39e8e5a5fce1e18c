"""Options that `fit` and `predict` share."""

from typing import Annotated, Any

import typer


def _reading(description: str, metavar: str) -> Any:
    return typer.Option(help=description, metavar=metavar, rich_help_panel="Where a table is ambiguous")


Data = Annotated[
    str,
    typer.Argument(metavar="DATA", help="A CSV, TSV, xlsx, Parquet or LIBSVM file, or a sample such as sample:digits."),
]
Separator = Annotated[str | None, _reading("What stands between cells: a character, tab or space.", "MARK")]
Decimal = Annotated[str | None, _reading("The decimal mark.", "point|comma")]
Dates = Annotated[str | None, _reading("How to read 01/02/2024.", "day-first|month-first")]
HeaderRow = Annotated[int | None, _reading("The row that names the columns; 0 if there is none.", "N")]
Sheet = Annotated[str | None, _reading("The workbook's sheet.", "NAME")]
Encoding = Annotated[str, _reading("A text file's encoding, such as cp1252 or utf-16.", "NAME")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Share the work out on this Dask cluster.")]
Jobs = Annotated[int | None, typer.Option(metavar="N", help="Threads to use.", show_default="every core")]
