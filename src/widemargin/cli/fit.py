"""`widemargin fit`: train on a table, report held-out quality, save the model."""

import logging
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from widemargin.cli import table_options as shared
from widemargin.cli.outputs import check_outputs

logger = logging.getLogger(__name__)


def _columns(description: str) -> Any:
    return typer.Option(metavar="COLUMN", help=f"{description} May be repeated.", rich_help_panel="Columns")


def command(
    data: shared.Data,
    target: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The column to predict.", show_default="target, label, class, or the last"),
    ] = None,
    task: Annotated[
        str | None, typer.Option(metavar="KIND", help="classification or regression.", show_default="from the target")
    ] = None,
    model: Annotated[
        str, typer.Option(metavar="KIND", help="svm, linear, adaboost, gbdt, or auto to compare and keep the best.")
    ] = "svm",
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A parameter of the estimator, as in C=10. May be repeated."),
    ] = None,
    tune: Annotated[bool, typer.Option("--tune", help="Choose the main parameters by cross-validation.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to save the model.", show_default="DATA's name with .wm")
    ] = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write an HTML page of figures.")] = None,
    holdout: Annotated[float, typer.Option(metavar="SHARE", help="Rows kept for measuring; 0 trains on all.")] = 0.2,
    test: Annotated[str | None, typer.Option(metavar="FILE", help="Train on all of DATA and measure on this.")] = None,
    time_budget: Annotated[float, typer.Option(metavar="SECONDS", help="Time for --model auto to compare.")] = 60,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="Fixes the split and the model.")] = 0,
    jobs: shared.Jobs = None,
    scheduler: shared.Scheduler = None,
    ignore: Annotated[list[str] | None, _columns("Leave this column out.")] = None,
    keep: Annotated[
        list[str] | None, _columns("Use this column as it is, although it looks like identifiers or dates.")
    ] = None,
    categorical: Annotated[list[str] | None, _columns("Take this column's values as categories.")] = None,
    separator: shared.Separator = None,
    decimal: shared.Decimal = None,
    dates: shared.Dates = None,
    header_row: shared.HeaderRow = None,
    sheet: shared.Sheet = None,
    encoding: shared.Encoding = "utf-8",
) -> None:
    """Train a model on a table, report its quality on held-out rows, and save it."""
    from widemargin._runtime.cluster import use_scheduler
    from widemargin.cli.compiling import compiling_ahead
    from widemargin.io.compressed import OPENERS
    from widemargin.io.model_file import is_model_file, save
    from widemargin.tables import ReadOptions, fit_table
    from widemargin.tables.families import parse_settings
    from widemargin.tables.summary import summarise

    name = Path(data.removeprefix("sample:"))
    out = out or Path(f"{Path(name.stem).stem if name.suffix.lower() in OPENERS else name.stem}.wm")
    check_outputs([out, report], [data, test])
    if out.is_file() and out.stat().st_size and not is_model_file(out):
        raise ValueError(f"{out} exists and is not a model, so it is left alone. Name another file with --out.")
    if report:
        from widemargin.report import check_available

        check_available()
    later_models = ["gbdt", "adaboost"] if model.lower() == "auto" else []
    with use_scheduler(scheduler), compiling_ahead(later_models, jobs):
        result = fit_table(
            data,
            target=target,
            task=task and task.lower(),
            model=model.lower(),
            settings=parse_settings(settings or []),
            tune=tune,
            holdout=holdout,
            test=test,
            time_budget=time_budget,
            ignore=ignore or (),
            keep=keep or (),
            categorical=categorical or (),
            options=ReadOptions(separator, decimal, dates, header_row, sheet, encoding),
            seed=seed,
            n_jobs=jobs,
            verbose=sys.stderr.isatty(),
        )
    for summary in summarise(result):
        print(summary, flush=True)
    save(result.model, out)
    logger.info("Saved %s to %s.", result.choice, out)
    if report:
        from widemargin.report import write_fit_report

        write_fit_report(report, result)
        logger.info("Wrote the report to %s.", report)
