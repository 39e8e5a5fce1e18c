"""Compiling on several cores. Numba compiles one function at a time, but processes share its results on disk."""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from numba.core import event

from widemargin._runtime.threads import thread_count

PROGRAM = (sys.executable, "-P", "-m", "widemargin")  # -P keeps a file in the current folder from posing as a module.


class _Helpers(event.Listener):
    def __init__(self, commands: Sequence[Sequence[str]]) -> None:
        self.commands = list(commands)
        self.running: list[subprocess.Popen[bytes]] = []

    def on_start(self, _: Any) -> None:
        quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        while self.commands:
            self.running.append(subprocess.Popen([*PROGRAM, *self.commands.pop()], **quiet))

    def on_end(self, _: Any) -> None:
        pass


@contextmanager
def compiling_ahead(models: Sequence[str], n_jobs: int | None) -> Iterator[None]:
    """If the block compiles anything, have each spare core fit a sample with one of `models`, to fill the cache."""
    spare = models[: thread_count(n_jobs) - 1]
    helpers = _Helpers([["fit", "sample:wine", "--model", model, "--out", os.devnull] for model in spare])
    try:
        with event.install_listener("numba:compile", helpers):
            yield
    finally:
        for helper in helpers.running:
            helper.kill()
            helper.wait()
