"""What every benchmark shares: timing, peak memory, geometric means and Markdown tables."""

import ctypes
import os
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

__all__ = ["DATA", "best_time", "geometric_mean", "print_row", "print_table", "with_added_memory"]

DATA = Path(os.environ.get("WIDEMARGIN_DATA", Path(__file__).parents[2] / "shared" / "data"))


def best_time(function: Callable[[], Any], budget: float = 1.0, most_runs: int = 5) -> tuple[float, Any]:
    """The least wall time of a call, and its result. It is repeated until ``budget`` seconds are spent."""
    times: list[float] = []
    while not times or (sum(times) < budget and len(times) < most_runs):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def _megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def with_added_memory(function: Callable[[], Any]) -> tuple[Any, float]:
    """A call's result, and the most megabytes that it added to this process. It needs Linux and glibc."""
    ctypes.CDLL(None).malloc_trim(0)  # Memory that was freed earlier would be reused unseen.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = _megabytes("VmRSS")
    return function(), max(0.0, _megabytes("VmHWM") - before)


def print_row(cells: Iterable[Any]) -> None:
    """One row of a Markdown table, with floats to three figures."""
    print("|", " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def print_table(header: Sequence[str], rows: Iterable[Iterable[Any]] = ()) -> None:
    """A Markdown table; each row appears as soon as it is ready."""
    print_row(header)
    print_row(["---"] * len(header))
    for row in rows:
        print_row(row)
