"""`train_detector`: check everything, train stage by stage, and keep a usable model on disk throughout."""

import logging
import math
import os
import sys
import time
from collections.abc import Sequence
from dataclasses import fields, replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from widemargin._runtime.progress import progress
from widemargin._runtime.threads import thread_count
from widemargin.cascade.detector import Detector
from widemargin.cascade.model import Stage
from widemargin.cascade.training.budget import plan_run
from widemargin.cascade.training.checkpoint import Checkpoint, Finished
from widemargin.cascade.training.finishing import finish
from widemargin.cascade.training.history import StageReport, Training
from widemargin.cascade.training.inputs import TrainingData, gather
from widemargin.cascade.training.options import TrainingOptions, with_defaults
from widemargin.cascade.training.output import Output, writing_behind
from widemargin.cascade.training.trainer import Stop, Trainer

logger = logging.getLogger(__name__)

#: The share of a time budget that is kept for the verifier.
VERIFIER_TIME_SHARE = 0.3


def train_detector(
    positives: Any,
    backgrounds: Any = None,
    *,
    images: str | os.PathLike[str] | None = None,
    label: str | Sequence[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    verbose: bool = False,
    **options: Any,
) -> Detector:
    """Train a Viola-Jones cascade. The record of the run is the result's `training`.

    Parameters
    ----------
    positives
        Crops of the object (a stack, a list of images, a folder or a .vec file); pictures with boxes (a table,
        COCO, Pascal VOC, YOLO, an OpenCV list, or pairs of image and boxes); or one picture of a rigid object.
    backgrounds
        Pictures without the object: a folder, an OpenCV list, or images. The parts of labelled pictures
        outside their boxes are used as well.
    images, label
        For annotations: the folder of the pictures, and the class of object to learn.
    out
        A file that holds the cascade after every stage: OpenCV's format if it ends in .xml, else ours. The same
        call resumes from it.
    verbose
        Show each stage on standard error.
    options
        The fields of `TrainingOptions`, such as `window`, `features`, `mirror`, `soft`, `time_budget` and `seed`.
    """
    start = time.monotonic()
    names = [field.name for field in fields(TrainingOptions)]
    for name in options.keys() - names:
        near = "".join(f"; did you mean {match}?" for match in get_close_matches(name, names, 1))
        raise TypeError(f"train_detector has no option {name!r}{near}")
    settings = with_defaults(options)
    output = None if out is None else Output(Path(out))
    if output:
        output.prepare(settings)
    data = gather(positives, backgrounds, settings, images, label)
    return run_training(data, settings, output, verbose=verbose, start=start)


def run_training(
    data: TrainingData,
    options: TrainingOptions,
    output: Output | None,
    *,
    verbose: bool,
    inherited: Sequence[Stage] = (),
    start: float | None = None,
) -> Detector:
    """Train on inputs that are already read. `inherited` stages, from OpenCV, index the whole pool."""
    start = time.monotonic() if start is None else start

    def say(message: str) -> None:
        if verbose:
            print(message, file=sys.stderr)

    pool, n_possible, megabytes = plan_run(data, options)
    trainer = Trainer(data, pool, options)
    checkpoint = None
    if output:
        output.prepare(options)
        checkpoint = Checkpoint(output.path, data, options, len(pool))
        if inherited and len(pool) < n_possible:
            raise ValueError("OpenCV's stages need the whole feature pool: raise the memory budget")
        trainer.finished = (checkpoint.load() or list(map(_adopted, inherited)))[: options.n_stages]
    say(
        f"{len(data.examples):,} examples, {len(data.pictures):,} pictures or sheets to mine, "
        f"a {data.window[0]}x{data.window[1]} window, {len(pool):,} of {n_possible:,} features, "
        f"about {megabytes:,.0f} MB of data"
    )
    if output and trainer.finished:
        say(f"Resuming after stage {len(trainer.finished)}")
        _check_resumed(trainer, output.path.parent)
        if output.is_xml or not output.path.exists():  # A finished model, with its verifier, is not replaced by less.
            output.write(Detector(trainer.cascade()), options)
    deadline = start + options.time_budget * (1 - VERIFIER_TIME_SHARE * options.verifier)

    def keep(finished: list[Finished]) -> None:
        if output and checkpoint:
            checkpoint.save(finished)
            output.write(Detector(trainer.cascade(len(finished))), options)
        say(f"Stage {len(finished):2}: {finished[-1].report.describe()}")

    with (
        progress("Training", 1, verbose and sys.stderr.isatty()) as show,
        writing_behind(output is not None and thread_count(options.n_jobs) > 1) as write,
    ):
        while not (stop := trainer.add_stage(deadline, lambda remark: show(_share_done(trainer), remark))):
            write(partial(keep, trainer.finished.copy()))
        show(1)
    if not trainer.finished:
        raise ValueError(f"nothing could be trained: {stop.message}")
    message = f"Stopped after stage {len(trainer.finished)}: {stop.message}"
    if stop.reason in ("positives", "inseparable") and not verbose:
        logger.warning(message)
    say(message)
    detector = Detector(trainer.cascade())
    if options.soft or options.verifier:
        detector = finish(trainer, start + options.time_budget, say)
    if output and not output.is_xml:
        output.write(detector, options)
    return replace(detector, training=_record(trainer, stop, time.monotonic() - start))


def _check_resumed(trainer: Trainer, folder: Path) -> None:
    trees = [tree for stage in trainer.finished for part in stage.parts for tree in part.trees]
    try:
        if any(np.asarray(tree.features).min() < 0 for tree in trees):
            raise ValueError("a feature's number is negative")
        trainer.cascade()
    except (ValueError, IndexError, TypeError) as error:
        raise ValueError(f"the stages saved in {folder} are damaged: {error}") from None


def _adopted(stage: Stage) -> Finished:
    unknown = math.nan
    return Finished([stage], StageReport(len(stage.trees), 0, 0, unknown, unknown, None, unknown, unknown, 0), 0.01)


def _acceptance(trainer: Trainer) -> float:
    last = trainer.finished[-1].report
    return last.background_reaching * last.false_alarm_rate


def _share_done(trainer: Trainer) -> float:
    """Towards the number of stages or the false-alarm target, whichever is nearer."""
    options = trainer.options
    by_stages = len(trainer.finished) / options.n_stages
    if not (trainer.finished and 0 < options.target < 1 and _acceptance(trainer) > 0):
        return by_stages
    return min(1, max(by_stages, math.log(_acceptance(trainer)) / math.log(options.target)))


def _record(trainer: Trainer, stop: Stop, seconds: float) -> Training:
    rng = np.random.default_rng(0)
    mean = trainer.positives.variations(rng.integers(len(trainer.positives), size=500), rng).mean(axis=0)
    acceptance = _acceptance(trainer) if stop.acceptance is None else stop.acceptance
    return Training([stage.report for stage in trainer.finished], stop.reason, stop.message, acceptance, mean, seconds)
