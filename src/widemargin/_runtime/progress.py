"""Progress bars on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol


class Report(Protocol):
    """Tells a bar how much is done, with an optional remark to show beside it. Any thread may call it."""

    def __call__(self, completed: float, remark: str = "") -> None: ...


def silent(completed: float, remark: str = "") -> None:
    """A report that shows nothing."""


@contextmanager
def progress(description: str, total: float | None, enabled: bool = True) -> Iterator[Report]:
    """Show a bar while the block runs. Where standard error is no terminal, only its last state is printed."""
    if not enabled:
        yield silent
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=24),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[remark]}", markup=False),
    )
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False, refresh_per_second=5) as bar:
        task = bar.add_task(description, total=total, remark="")

        def report(completed: float, remark: str = "") -> None:
            bar.update(task, completed=completed, remark=remark)

        yield report
