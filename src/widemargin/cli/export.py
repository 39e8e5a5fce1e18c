"""`widemargin export`: write a saved model as ONNX."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from widemargin.cli.outputs import check_outputs

logger = logging.getLogger(__name__)


def command(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A saved SVM or boosted model.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The file to write.", show_default="MODEL's name with .onnx")
    ] = None,
    float32: Annotated[bool, typer.Option("--float32", help="Take numbers in single precision.")] = False,
) -> None:
    """Export a model to ONNX, with its preprocessing and labels."""
    from widemargin.io.model_file import load
    from widemargin.onnx import export

    out = out or model.with_suffix(".onnx")
    check_outputs([out], [model])
    export(load(model), out, dtype="float32" if float32 else "float64")
    logger.info("Wrote %s.", out)
