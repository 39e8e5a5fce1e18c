"""What a case of the wide benchmark is, and how one call's time and memory are measured."""

import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from harness import best_time, with_added_memory
from scipy import sparse

LAYOUTS = {
    "dense": np.ascontiguousarray,
    "float32": lambda X: X.astype(np.float32),
    "Fortran": np.asfortranarray,
    "DataFrame": lambda X: pd.DataFrame(X).add_prefix("x"),
    "sparse": sparse.csr_matrix,
}
_SECONDS_OF_REPEATS = 0.15


class Race(NamedTuple):
    """Calls that do the same job. ``score`` turns a call's result into a number, to show that the quality is equal."""

    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    score: Callable[[Any], float] | None = None


class Case(NamedTuple):
    """``prepare`` makes the input, and is not timed."""

    job: str
    input: str
    prepare: Callable[[], Race]


class Finished(NamedTuple):
    """The result of a call that ran a program, whose whole peak memory then counts."""

    output: bytes
    peak_megabytes: float


class Measured(NamedTuple):
    seconds: float
    megabytes: float
    score: float | None


def run_program(arguments, folder=None):
    """Run a program to its end. GNU time reads its peak, since a child of this process would inherit ours."""
    with tempfile.NamedTemporaryFile() as report:
        timed = ["/usr/bin/time", "--format=%M", f"--output={report.name}", *map(str, arguments)]
        output = subprocess.run(timed, cwd=folder, check=True, capture_output=True).stdout
        return Finished(output, int(Path(report.name).read_text()) / 1024)


def measure(call, score=None, warm_up=False):
    """The best time of a call, and the most memory that it adds. A peer's call that takes seconds is made only once."""
    time.sleep(0.05)  # The last library's threads stop spinning.
    if warm_up:
        call()
    (seconds, result), megabytes = with_added_memory(lambda: best_time(call, most_runs=1))
    if seconds < 1:
        if not warm_up:  # The first call may have imported something.
            (again, result), megabytes = with_added_memory(lambda: best_time(call, most_runs=1))
            seconds = min(seconds, again)
        if warm_up or seconds < _SECONDS_OF_REPEATS:
            seconds = min(seconds, best_time(call, _SECONDS_OF_REPEATS, most_runs=200)[0])
    if isinstance(result, Finished):
        megabytes = result.peak_megabytes
    return Measured(seconds, megabytes, None if score is None else float(score(result)))
