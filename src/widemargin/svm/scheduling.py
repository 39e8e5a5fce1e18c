"""Running a machine's binary problems: what each may use, how many go side by side, and their joint progress."""

from collections.abc import Callable, Sequence
from math import log
from typing import Any

import numpy as np

from widemargin._runtime.progress import progress
from widemargin.svm.resources import Resources
from widemargin.svm.solver import Task
from widemargin.svm.training_set import TrainingSet

_FEW_ROWS = 8192  # Multi-class problems of up to this many rows are too small to share between threads.


def task_for(
    machine: Any, data: TrainingSet, resources: Resources, report: Callable[[float], None] | None = None
) -> Task:
    """How a machine's parameters ask for a problem to be solved."""
    options = bool(machine.shrinking), machine.max_iter, report, not data.is_fold, data.kept_tile
    return Task(data.gram, resources, float(machine.tol), *options)


def solve_each(
    machine: Any,
    solve: Callable[[Task, int], Any],
    sizes: Sequence[int],
    data: TrainingSet,
    resources: Resources,
    job: str = "Fitting",
) -> list[Any]:
    """Call ``solve(task, number)`` for problems of the given sizes, side by side where that is quicker."""
    n_together = 1
    if len(sizes) > 1:
        # A problem's share of the cache must not depend on the threads, or the model would.
        share = min(resources.cache_bytes // 2, 8 * (max(sizes) + 64) ** 2)
        # The linear-time solver shares a large problem out itself, and hears Ctrl-C only on the main thread.
        is_many = len(sizes) >= 2 * resources.n_threads and machine.kernel != "linear"
        enough = is_many or max(sizes) <= _FEW_ROWS
        if enough and max(sizes) ** 2 * (data.gram.cost + 20) > 1e7:
            n_together = min(resources.n_threads, len(sizes), resources.cache_bytes // max(share, 1) or 1)
        resources = resources.with_cache(share)
    own = resources.with_threads(resources.n_threads // n_together)
    done, first_gaps = np.zeros(len(sizes)), np.zeros(len(sizes))

    with progress(f"{job} {type(machine).__name__}", 1, bool(machine.verbose)) as report:

        def run(number: int) -> Any:
            def show(gap: float) -> None:  # The gap falls about geometrically.
                first = first_gaps[number] = max(first_gaps[number], gap, 2 * machine.tol)
                done[number] = max(done[number], min(0.99, log(first / gap) / log(first / machine.tol)))
                report(done.mean(), f"gap {gap:.2g}")

            result = solve(task_for(machine, data, own, show if machine.verbose else None), number)
            done[number] = 1
            if machine.verbose:
                report(done.mean())
            return result

        results = resources.map(run, range(len(sizes)), n_together)
        report(1)
    return results
