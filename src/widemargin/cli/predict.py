"""`widemargin predict`: apply a saved model to a table."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from widemargin.cli import table_options as shared
from widemargin.cli.outputs import check_outputs


def command(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file saved by widemargin fit.")],
    data: shared.Data,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The CSV file to write.", show_default="standard output")
    ] = None,
    probabilities: Annotated[bool, typer.Option("--probabilities", help="Add each class's probability.")] = False,
    ids: Annotated[
        list[str] | None, typer.Option("--id", metavar="COLUMN", help="Copy this column through. May be repeated.")
    ] = None,
    jobs: shared.Jobs = None,
    scheduler: shared.Scheduler = None,
    separator: shared.Separator = None,
    decimal: shared.Decimal = None,
    dates: shared.Dates = None,
    header_row: shared.HeaderRow = None,
    sheet: shared.Sheet = None,
    encoding: shared.Encoding = "utf-8",
) -> None:
    """Predict each row of a table, as CSV. Columns are matched by name, and the file may be larger than memory."""
    from widemargin._runtime.cluster import use_scheduler
    from widemargin._runtime.files import atomic_write
    from widemargin.io.compressed import OPENERS
    from widemargin.io.model_file import load
    from widemargin.tables import ReadOptions, TableModel
    from widemargin.tables.batches import predictions_as_csv
    from widemargin.tables.sources import iter_rows

    check_outputs([out], [model, data])
    if out and out.suffix.lower() in (".xlsx", ".parquet", *OPENERS):
        raise ValueError(f"Predictions are written as plain CSV, so name the output {out.with_suffix('.csv')}.")
    options = ReadOptions(separator, decimal, dates, header_row, sheet, encoding)
    fitted = load(model)
    if not isinstance(fitted, TableModel):
        raise ValueError(
            f"{model} holds a {type(fitted).__name__}, which knows no table's columns. "
            "This command takes a model saved by widemargin fit."
        )
    fitted.estimator.set_params(n_jobs=jobs)
    with use_scheduler(scheduler), atomic_write(out) if out else nullcontext(sys.stdout.buffer) as file:
        file.writelines(
            predictions_as_csv(fitted, iter_rows(data, options, jobs), ids=ids or (), probabilities=probabilities)
        )
        file.flush()
