"""Running a detector over labelled pictures, and scoring it."""

import os
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from widemargin._runtime.cluster import cluster_threads, map_tasks
from widemargin._runtime.progress import Report, progress
from widemargin._runtime.threads import run_tasks, thread_count
from widemargin.cascade.detector import Detector
from widemargin.cascade.scoring import Evaluation, check_rule, score_detections
from widemargin.io.annotations import LabelledImage, background_images, read_annotations

__all__ = ["Evaluation", "evaluate", "score_detections"]


def _detect(shared: tuple[Detector, dict[str, Any]], image: Any) -> tuple[ArrayLike, ArrayLike]:
    detector, options = shared
    found = detector.detect(image, min_score=-np.inf, **options)
    return found.boxes, found.scores


def _detect_in_all(
    detector: Detector, images: list[Any], options: dict[str, Any], n_jobs: int | None, report: Report
) -> list[tuple[ArrayLike, ArrayLike]]:
    done = count(1)

    def counted(found: tuple[ArrayLike, ArrayLike]) -> tuple[ArrayLike, ArrayLike]:
        report(next(done))
        return found

    if cluster_threads():
        return list(map(counted, map_tasks(_detect, (detector, options | {"n_jobs": 1}), images)))
    n_threads = thread_count(n_jobs)
    job = detector, options | {"n_jobs": max(1, n_threads // len(images))}
    return run_tasks(lambda image: counted(_detect(job, image)), images, n_threads)


def evaluate(
    detector: Detector | str | os.PathLike[str],
    annotations: Any,
    *,
    images: str | os.PathLike[str] | None = None,
    label: str | Sequence[str] | None = None,
    backgrounds: Any = None,
    overlap: float = 0.5,
    rule: str = "overlap",
    min_score: float | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
    **detect_options: Any,
) -> Evaluation:
    """Run a detector over labelled pictures and score it.

    Parameters
    ----------
    detector : Detector, or what `Detector.load` takes
    annotations : a table, COCO, Pascal VOC, YOLO or OpenCV list, or pairs of (image, boxes)
    images, label : the folder of the pictures, and the class of object to score
    backgrounds : further pictures, which hold no object; those among the annotations are left out
    overlap : the least intersection over union of a correct detection
    rule : "overlap", or the UIUC car set's "uiuc" or "uiuc-single"
    min_score : the operating point; by default the detector's own
    detect_options : passed to `Detector.detect`
    """
    check_rule(rule, overlap)
    detector = detector if isinstance(detector, Detector) else Detector.load(detector)
    truth = read_annotations(annotations, images, label)
    truth += [LabelledImage(image, np.empty((0, 4))) for image in background_images(backgrounds, truth)]
    if not truth:
        raise ValueError("there are no pictures to evaluate on")
    with progress("Detecting", len(truth), verbose) as report:
        detections = _detect_in_all(detector, [item.image for item in truth], detect_options, n_jobs, report)
    threshold = next(score for score in (min_score, detector.min_score, -np.inf) if score is not None)
    return score_detections(detections, truth, overlap=overlap, rule=rule, min_score=threshold)
