"""The settings of a training run, checked before any work."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

CHOICES = {
    "features": ("basic", "core", "all", "lbp"),
    "boosting": ("gentle", "real", "discrete", "logit"),
    "search": ("tournament", "exhaustive"),
}
MAX_SAMPLES = 1_000_000
# Name: type, least, most.
RANGES: dict[str, tuple[type, float, float]] = {
    "n_stages": (Integral, 1, 1000),
    "hit_rate": (Real, 0.5, 1),
    "false_alarm_rate": (Real, 1e-6, 0.999),
    "target": (Real, 0, 1),
    "max_depth": (Integral, 1, 6),
    "max_trees": (Integral, 1, 10_000),
    "learning_rate": (Real, 0.01, 1),
    "weight_trim": (Real, 0.5, 1),
    "n_positives": (Integral, 1, MAX_SAMPLES),
    "n_negatives": (Integral, 1, MAX_SAMPLES),
    "holdout": (Real, 0, 0.5),
    "mining_passes": (Integral, 1, 10_000),
    "max_features": (Integral, 1, 10**8),
    "min_contrast": (Real, 1, 127),
    "memory_mb": (Real, 64, math.inf),
    "time_budget": (Real, 0, math.inf),
    "seed": (Integral, 0, 2**63 - 1),
}
#: These say when to stop or how fast to go, and change no stage. So a run may resume under other values.
FREE_ON_RESUMING = ("n_stages", "target", "time_budget", "n_jobs", "verifier")
#: A cascade that only proposes should keep nearly every object, and stop while false alarms are plentiful.
BEFORE_A_VERIFIER: dict[str, Any] = {"hit_rate": 0.9995, "target": 1e-4}


@dataclass(frozen=True)
class TrainingOptions:
    """The keyword arguments of `train_detector`. The guide to training describes each."""

    window: tuple[int, int] | None = None
    features: str = "basic"
    balanced: bool = True
    max_features: int = 400_000
    search: str = "tournament"

    boosting: str = "gentle"
    max_depth: int = 1
    max_trees: int = 200
    learning_rate: float = 1.0
    weight_trim: float = 1.0

    hit_rate: float = 0.998
    false_alarm_rate: float = 0.4
    target: float = 1e-6
    n_stages: int = 50
    holdout: float = 0.0

    n_positives: int = 4000
    n_negatives: int = 4000
    mining_passes: int = 8
    vary_backgrounds: bool = True
    jitter: bool = True
    mirror: bool = False
    augment: bool = False

    soft: bool = False
    verifier: bool = False
    min_contrast: float = 10.0

    time_budget: float = math.inf
    memory_mb: float = 2048
    seed: int = 0
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            value = getattr(self, name)
            if not isinstance(value, str) or value.lower() not in choices:
                raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
            object.__setattr__(self, name, value.lower())
        for name, (kind, least, most) in RANGES.items():
            value = getattr(self, name)
            check_number(name, value, kind, least, most)
            object.__setattr__(self, name, int(value) if kind is Integral else float(value))
        if self.window is not None:
            from widemargin.features.placement import checked_window

            object.__setattr__(self, "window", checked_window(self.window))


def with_defaults(given: dict[str, Any]) -> TrainingOptions:
    """Options from keyword arguments, where None asks for the default."""
    chosen = {name: value for name, value in given.items() if value is not None}
    return TrainingOptions(**(BEFORE_A_VERIFIER if chosen.get("verifier") else {}) | chosen)


def check_number(name: str, value: object, kind: type, least: float, most: float) -> None:
    if not (isinstance(value, kind) and least <= value <= most):  # type: ignore[operator]
        noun = "a whole number" if kind is Integral else "a number"
        span = f"of at least {least:g}" if most > 1e18 else f"from {least:g} to {most:,.10g}"
        raise ValueError(f"{name} must be {noun} {span}, not {value!r}")
