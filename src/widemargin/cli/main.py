"""The ``widemargin`` program: finds the command, runs it, and turns a user's mistake into one message."""

import errno
import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Annotated

import typer

from widemargin import __version__
from widemargin.cli.startup import prepare_process

# A command lives in the module of its name, as the function `command`. A module may define SETTINGS, which are
# further arguments of `typer.Typer.command`.
COMMANDS = {
    "Tables": ("fit", "predict", "export"),
    "Images": ("detect", "train-detector", "evaluate"),
    "Tools": ("inspect", "warm-up"),
    "In place of LIBSVM's programs": ("svm-train", "svm-predict", "svm-scale"),
    "In place of OpenCV's programs": ("traincascade", "createsamples"),
}


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"widemargin {__version__}")
        raise typer.Exit


def _program(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Support vector machines, boosting and Viola-Jones detectors."""


def build_app(requested: str | None = None) -> typer.Typer:
    """The program with the ``requested`` command alone, which starts sooner, or else with all of them."""
    panels = {name: panel for panel, names in COMMANDS.items() for name in names}
    app = typer.Typer(callback=_program, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    if requested in panels:  # Typer imports Pydantic for the first option that it meets, and some commands have none.
        app.callback(add_help_option=False)(lambda: None)
    for name in [requested] if requested in panels else panels:
        module = import_module(f"widemargin.cli.{name.replace('-', '_')}")
        app.command(name, rich_help_panel=panels[name], **getattr(module, "SETTINGS", {}))(module.command)
    return app


class _ToStandardError(logging.Handler):
    """Looks the stream up for each message, because a progress bar replaces it while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT):
        return f"standard output: {error.strerror}"  # Every other writer names its file.
    return f"not enough memory. {error}" if isinstance(error, MemoryError) else str(error)


@contextmanager
def _flushed_output() -> Iterator[None]:
    """Python's own last flush would report a full disk with a traceback, and would repeat an error already met."""
    try:
        yield
    finally:
        try:
            sys.stdout.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line. It always ends in ``SystemExit``."""
    if arguments is None:
        prepare_process(sys.argv[1:])
    arguments = sys.argv[1:] if arguments is None else [str(argument) for argument in arguments]
    logger, handler = logging.getLogger("widemargin"), _ToStandardError()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with warnings.catch_warnings(), _flushed_output():
            warnings.showwarning = lambda message, *_, **__: logger.warning("Warning: %s", message)
            build_app(arguments[0] if arguments else None)(arguments, prog_name="widemargin")
    except BrokenPipeError:
        sys.exit(1)
    except (ValueError, OSError, MemoryError, ModuleNotFoundError) as error:
        logger.error("Error: %s", _describe(error))
        sys.exit(1)
    finally:
        logger.removeHandler(handler)
