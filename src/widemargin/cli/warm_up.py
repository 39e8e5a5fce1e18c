"""``widemargin warm-up``."""

import subprocess
from typing import Annotated

import typer

from widemargin._runtime.progress import progress


def command(
    parts: Annotated[
        list[str] | None,
        typer.Argument(help="Any of svm, linear, boosting, detection, cascades and tables. Default: all."),
    ] = None,
) -> None:
    """Compile now, so that later runs start at once.

    Run it when building a container image. The code is cached for this processor's model and features.
    """
    from widemargin._runtime.threads import run_tasks, thread_count
    from widemargin.cli.compiling import PROGRAM
    from widemargin.warm_up import JOBS

    names = [part.lower() for part in parts or JOBS]
    if unknown := [name for name in names if name not in JOBS]:
        raise ValueError(f"There is no part {unknown[0]!r}. Choose from {', '.join(JOBS)}.")
    done: list[str] = []

    def warm_up(name: str) -> None:
        if len(names) == 1:
            JOBS[name]()
        elif (ended := subprocess.run([*PROGRAM, "warm-up", name], capture_output=True, text=True)).returncode:
            raise ChildProcessError(f"Warming up {name} failed: {ended.stderr}")
        done.append(name)
        report(len(done), name)

    with progress("Warming up", len(names)) as report:
        run_tasks(warm_up, names, thread_count())
