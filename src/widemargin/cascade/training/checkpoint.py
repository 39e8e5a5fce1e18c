"""The file from which a run resumes. It holds finished stages only: everything else follows from the seed."""

import hashlib
import json
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from widemargin._runtime.files import atomic_write
from widemargin.cascade.model import Stage, Tree
from widemargin.cascade.training.history import StageReport
from widemargin.cascade.training.inputs import TrainingData
from widemargin.cascade.training.options import FREE_ON_RESUMING, TrainingOptions

SUFFIX = ".progress.json"


class Finished(NamedTuple):
    """A trained stage, whose trees index the run's pool."""

    parts: list[Stage]
    report: StageReport
    #: A guess at the false alarms for each pixel that the next stage will meet.
    density: float


def _digest(arrays: list[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(repr(array.shape).encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]


class Checkpoint:
    """Stands beside the model file `out`."""

    def __init__(self, out: Path, data: TrainingData, options: TrainingOptions, n_features: int) -> None:
        self.path = out.with_name(out.name + SUFFIX)
        settings = {name: value for name, value in asdict(options).items() if name not in FREE_ON_RESUMING}
        # The budgets matter only through the pool and the pictures that they leave room for.
        del settings["memory_mb"], settings["max_features"]
        self._settings = settings | {"window": "{}x{}".format(*data.window), "number of features": n_features}
        self._data = data

    @cached_property
    def _inputs(self) -> dict[str, str]:
        return {
            "positives": _digest([self._data.examples]),
            "backgrounds": _digest([part for picture in self._data.pictures for part in picture]),
        }

    def load(self) -> list[Finished]:
        """The stages of an earlier run with the same settings and inputs; none if there was no run."""
        if not self.path.exists():
            return []
        try:
            saved = json.loads(self.path.read_bytes())
            changes = [
                f"{name} was {saved['settings'].get(name)} and is now {value}"
                for name, value in self._settings.items()
                if saved["settings"].get(name) != value
            ] or [f"the {name} differ" for name, digest in self._inputs.items() if saved["inputs"][name] != digest]
            finished = [_decode(stage) for stage in saved["stages"]]
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise ValueError(f"{self.path} is damaged ({error!r}); delete it to start again") from None
        if changes:
            raise ValueError(
                f"{self.path} was left by a different run: {'; '.join(changes)}. "
                "Write somewhere else, or delete that file to start again"
            )
        return finished

    def save(self, finished: list[Finished]) -> None:
        content = {"settings": self._settings, "inputs": self._inputs, "stages": finished}
        with atomic_write(self.path, "w") as file:
            file.write(json.dumps(content, default=lambda array: array.tolist()))


def _decode(saved: Any) -> Finished:
    parts, report, density = saved
    if not density > 0:
        raise ValueError("a stage's density is not positive")
    stages = [Stage([Tree(*map(np.array, tree)) for tree in trees], float(threshold)) for trees, threshold in parts]
    return Finished(stages, StageReport(*report), density)
