"""The model's file, which holds a usable cascade after every stage."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from widemargin.cascade.detector import Detector
from widemargin.cascade.training.opencv_run import stage_params
from widemargin.cascade.training.options import TrainingOptions
from widemargin.io.opencv_xml import write_cascade


class Output(NamedTuple):
    path: Path
    old_format: bool = False

    @property
    def is_xml(self) -> bool:
        return self.path.name.lower().endswith((".xml", ".xml.gz"))

    def prepare(self, options: TrainingOptions) -> None:
        """Refuse now what could not be saved later."""
        if self.is_xml and (options.soft or options.verifier or options.min_contrast != 10):
            raise ValueError(
                f"OpenCV cannot run a soft cascade, a verifier or another min_contrast, so {self.path} cannot hold "
                "this model. Choose a name that does not end in .xml"
            )
        if self.path.is_dir():
            raise ValueError(f"{self.path} is a folder; name a file for the model")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(self.path.parent, os.W_OK):
            raise PermissionError(f"cannot write in {self.path.parent}")

    def write(self, detector: Detector, options: TrainingOptions) -> None:
        if self.is_xml:
            write_cascade(detector.cascade, self.path, stage_params(options), old_format=self.old_format)
        else:
            detector.save(self.path)


@contextmanager
def writing_behind(enabled: bool) -> Iterator[Callable[[Callable[[], None]], None]]:
    """Give a function that starts a job on another thread once the last is done, so that no core waits for the disk.

    A job's error is raised by the next call, or on leaving. Unless `enabled`, each job is done at once.
    """
    pending: list[Future[None]] = []

    def start(job: Callable[[], None]) -> None:
        if pending:
            pending.pop().result()
        pending.append(writer.submit(job))

    with ThreadPoolExecutor(1) as writer:
        yield start if enabled else lambda job: job()
    if pending:
        pending.pop().result()
