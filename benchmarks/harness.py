"""What every benchmark shares: timing, geometric means and Markdown tables."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

__all__ = ["DATA", "best_time", "geometric_mean", "print_row", "print_table"]

DATA = Path(os.environ.get("WIDEMARGIN_DATA", Path(__file__).parents[2] / "shared" / "data"))


def best_time(function: Callable[[], Any], budget: float = 1.0, most_runs: int = 5) -> tuple[float, Any]:
    """The least wall time of a call, and its result. It is repeated until ``budget`` seconds are spent."""
    times: list[float] = []
    while not times or (sum(times) < budget and len(times) < most_runs):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def print_row(cells: Iterable[Any]) -> None:
    """One row of a Markdown table, with floats to three figures."""
    print("|", " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def print_table(header: Sequence[str], rows: Iterable[Iterable[Any]] = ()) -> None:
    """A Markdown table; each row appears as soon as it is ready."""
    print_row(header)
    print_row(["---"] * len(header))
    for row in rows:
        print_row(row)
