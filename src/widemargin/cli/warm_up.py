"""``widemargin warm-up``."""

from typing import Annotated

import typer

from widemargin._runtime.progress import progress


def command(
    parts: Annotated[
        list[str] | None, typer.Argument(help="Any of svm, linear, boosting, detection and cascades. Default: all.")
    ] = None,
) -> None:
    """Compile now, so that later runs start at once.

    Run it when building a container image. The code is cached for this processor's model and features.
    """
    from widemargin.warm_up import JOBS

    names = [part.lower() for part in parts or JOBS]
    if unknown := [name for name in names if name not in JOBS]:
        raise ValueError(f"There is no part {unknown[0]!r}. Choose from {', '.join(JOBS)}.")
    with progress("Warming up", len(names)) as report:
        for done, name in enumerate(names):
            report(done, name)
            JOBS[name]()
        report(len(names))
