"""``widemargin svm-scale``: LIBSVM's flags and files."""

import sys
import warnings
from dataclasses import replace
from itertools import islice

import typer

from widemargin.cli.libsvm_flags import ANY_NUMBER, SETTINGS, Flag, parse_flags
from widemargin.cli.outputs import check_outputs

__all__ = ["SETTINGS", "command"]

_BLOCKS_AT_ONCE = 4
FLAGS = {
    "l": Flag(-1.0, "the lower limit of each feature", *ANY_NUMBER),
    "u": Flag(1.0, "the upper limit of each feature", *ANY_NUMBER),
    "y": Flag((0.0, 0.0), "LOWER UPPER: scale the targets too", *ANY_NUMBER),
    "s": Flag(None, "FILE: save the ranges"),
    "r": Flag(None, "FILE: use the ranges and limits saved there"),
}


def command(context: typer.Context) -> None:
    """Scale each feature of a LIBSVM data file, to standard output."""
    flags, (path,) = parse_flags("svm-scale [options] DATA", context.args, FLAGS, range(1, 2))
    lower, upper = (flags.get(name, FLAGS[name].default) for name in "lu")
    if lower >= upper or ("y" in flags and flags["y"][0] >= flags["y"][1]):
        raise ValueError("each lower limit must be below its upper limit")
    if "s" in flags and "r" in flags:
        raise ValueError("-s and -r cannot be used together")
    check_outputs([flags.get("s")], [path])

    import numpy as np

    from widemargin._runtime.threads import run_tasks, thread_count
    from widemargin.io.libsvm_data import read_libsvm
    from widemargin.io.libsvm_range import Interval, Ranges, read_ranges, write_ranges
    from widemargin.io.libsvm_writer import format_rows

    saved = read_ranges(flags["r"]) if "r" in flags else None
    data = read_libsvm(path)
    ranges = Ranges.of(data, Interval(lower, upper), Interval(*flags["y"]) if "y" in flags else None)
    if saved is not None:
        if len(unseen := np.setdiff1d(ranges.columns, saved.columns)):
            warnings.warn(
                f"{len(unseen)} features of {path} are not in {flags['r']}, and are left out; the first is {unseen[0]}",
                stacklevel=1,
            )
        if saved.target_limits is None:
            saved = replace(saved, target_limits=ranges.target_limits, target_range=ranges.target_range)
        ranges = saved
    if "s" in flags:
        write_ranges(ranges, flags["s"])

    n_written, blocks = 0, ranges.scaled(data)
    while wave := list(islice(blocks, _BLOCKS_AT_ONCE)):
        n_threads = thread_count() if len(wave) > 1 else 1
        sys.stdout.buffer.writelines(run_tasks(lambda block: format_rows(*block), wave, n_threads))
        n_written += sum(block.X.nnz for block in wave)
    sys.stdout.flush()
    if n_written > 2 * data.X.nnz and ranges.limits.lower:
        advice = "For sparse features that are never negative, use -l 0."
        warnings.warn(f"scaling turned {data.X.nnz} values into {n_written}. {advice}", stacklevel=1)
