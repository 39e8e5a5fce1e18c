"""What a training run reports about itself."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class StageReport(NamedTuple):
    """The rates are those of this stage alone, on its own samples."""

    n_trees: int
    n_positives: int
    n_negatives: int
    hit_rate: float
    false_alarm_rate: float
    held_out_hit_rate: float | None
    #: The shares of fresh positives and of background windows that passed the earlier stages.
    positives_reaching: float
    background_reaching: float
    seconds: float

    def describe(self) -> str:
        held_out = "" if self.held_out_hit_rate is None else f" ({self.held_out_hit_rate:.4f} held out)"
        return (
            f"{self.n_trees:3} trees, hit rate {self.hit_rate:.4f}{held_out}, "
            f"false alarms {self.false_alarm_rate:.3f}; "
            f"{self.n_positives} positives, {self.n_negatives} negatives mined at {self.background_reaching:.2g}; "
            f"{self.seconds:.1f} s"
        )


@dataclass(frozen=True)
class Training:
    """The record of a run, found as `detector.training`."""

    stages: list[StageReport]
    #: One of "target", "stages", "backgrounds", "positives", "inseparable" and "time".
    stop_reason: str
    #: The same in a sentence, with what to do about it.
    message: str
    #: The share of background windows that pass every stage: measured, or else extrapolated from the last stage.
    acceptance: float
    mean_positive: NDArray[np.float64]
    seconds: float
