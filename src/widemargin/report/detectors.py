"""The pages of `train-detector --report` and `evaluate --report`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from widemargin import plot
from widemargin.plot.cascades import Crop
from widemargin.report.page import Page

SHOWN_FEATURES = 16
SHOWN_CROPS = 12


def write_training_report(
    path: str | os.PathLike[str],
    detector: Any,
    *,
    mean_positive: Any,
    stages: Sequence[Mapping[str, object]],
    survivors: Mapping[str, Sequence[float]],
    facts: Mapping[str, object] | None = None,
) -> None:
    """`stages` has a row of the table for each stage. `survivors` has, by kind of window, the share left after each."""
    page = Page("Detector training")
    page.facts("Detector", {**detector.describe(), **(facts or {})})
    with page.figure("Windows that survive each stage", "Objects should stay as the background falls away.") as ax:
        plot.stage_survivors(survivors, ax=ax)
    caption = "Drawn over the mean positive. Each compares the white parts with the black."
    count = min(SHOWN_FEATURES, len(detector.cascade.node_features))
    with page.panels("The first features", caption, count, per_row=8) as axes:
        plot.cascade_features(detector, mean_positive, count, axes=axes)
    if stages:
        page.table("Stages", list(stages[0]), [list(stage.values()) for stage in stages])
    page.write(path)


def write_evaluation_report(
    path: str | os.PathLike[str],
    *,
    facts: Mapping[str, object],
    false_alarms: Any,
    recall: Any,
    misses: Sequence[Crop],
    mistakes: Sequence[Crop],
) -> None:
    """`misses` and `mistakes` (false alarms) are (image, box, caption), the worst first."""
    page = Page("Detector evaluation")
    page.facts("Result", facts)
    with page.figure("Detections against false alarms", "The score threshold falls from left to right.") as ax:
        plot.detection_curve(false_alarms, recall, ax=ax)
    for title, caption, crops in (
        ("The worst misses", "Objects that were not found.", misses[:SHOWN_CROPS]),
        ("The worst false alarms", "Some may be objects that the annotations lack.", mistakes[:SHOWN_CROPS]),
    ):
        if crops:
            with page.panels(title, caption, len(crops), per_row=6) as axes:
                plot.gallery(crops, axes=axes)
    page.write(path)
