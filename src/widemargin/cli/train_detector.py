"""``widemargin train-detector``: from boxes, crops or one picture to a detector."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from widemargin.cascade.training.options import TrainingOptions as Defaults

if TYPE_CHECKING:
    from widemargin.cascade.detector import Detector


def _option(panel: str, text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel)


INPUT, MODEL, STAGES, SAMPLES, RUN = "Input and output", "Model", "Stages", "Samples", "Resources"


def command(
    positives: Annotated[
        Path,
        typer.Argument(
            help="Boxes (a table, COCO, Pascal VOC, YOLO or an OpenCV list), a folder of crops, or one picture."
        ),
    ],
    backgrounds: Annotated[
        list[Path] | None, _option(INPUT, "A folder or list of pictures without the object.")
    ] = None,
    images: Annotated[Path | None, _option(INPUT, "The folder that the pictures' names are relative to.")] = None,
    label: Annotated[list[str] | None, _option(INPUT, "The class of object to learn; may be repeated.")] = None,
    out: Annotated[
        Path | None, _option(INPUT, "The model: by default cascade.xml, or detector.wm if OpenCV could not run it.")
    ] = None,
    report: Annotated[Path | None, _option(INPUT, "Write an HTML page about the run.")] = None,
    window: Annotated[str | None, _option(MODEL, "WIDTHxHEIGHT; by default chosen from the boxes.")] = None,
    features: Annotated[str, _option(MODEL, "Haar's basic, core or all (with tilted), or lbp.")] = Defaults.features,
    boosting: Annotated[str, _option(MODEL, "gentle, real, discrete or logit.")] = Defaults.boosting,
    max_depth: Annotated[int, _option(MODEL, "The depth of a tree; 1 is a stump.")] = Defaults.max_depth,
    learning_rate: Annotated[float, _option(MODEL, "Scales each tree's output.")] = Defaults.learning_rate,
    soft: Annotated[bool, _option(MODEL, "Carry the score across stages. Not for OpenCV.", "--soft")] = False,
    verifier: Annotated[bool, _option(MODEL, "Rescore survivors with an SVM. Not for OpenCV.", "--verifier")] = False,
    min_contrast: Annotated[
        float, _option(MODEL, "Ignore windows that vary less, in grey levels. OpenCV runs only 10.")
    ] = Defaults.min_contrast,
    hit_rate: Annotated[
        float | None,
        _option(STAGES, "The least share of positives that a stage keeps: 0.998, or 0.9995 with a verifier."),
    ] = None,
    false_alarm_rate: Annotated[
        float, _option(STAGES, "The largest share of negatives that a stage keeps.")
    ] = Defaults.false_alarm_rate,
    target: Annotated[
        float | None,
        _option(STAGES, "Stop when this share of background windows passes: 1e-6, or 1e-4 with a verifier."),
    ] = None,
    n_stages: Annotated[int, _option(STAGES, "The most stages.")] = Defaults.n_stages,
    max_trees: Annotated[int, _option(STAGES, "The most trees in a stage.")] = Defaults.max_trees,
    holdout: Annotated[float, _option(STAGES, "The share of examples that only set thresholds.")] = Defaults.holdout,
    n_positives: Annotated[int, _option(SAMPLES, "Positives for each stage.")] = Defaults.n_positives,
    n_negatives: Annotated[int, _option(SAMPLES, "Negatives for each stage.")] = Defaults.n_negatives,
    mining_passes: Annotated[
        int, _option(SAMPLES, "The most visits to each picture for one stage.")
    ] = Defaults.mining_passes,
    vary_backgrounds: Annotated[bool, _option(SAMPLES, "Turn, flip and relight the backgrounds.")] = True,
    jitter: Annotated[bool, _option(SAMPLES, "Shift, scale and turn the examples slightly.")] = Defaults.jitter,
    mirror: Annotated[bool, _option(SAMPLES, "Learn the object's mirror image too.", "--mirror")] = False,
    augment: Annotated[bool, _option(SAMPLES, "Vary pose, light and backgrounds much more.", "--augment")] = False,
    time_budget: Annotated[float | None, _option(RUN, "Stop after this many seconds.")] = None,
    memory_mb: Annotated[float, _option(RUN, "The memory budget, in megabytes.")] = Defaults.memory_mb,
    max_features: Annotated[int, _option(RUN, "Sample the pool if it is larger.")] = Defaults.max_features,
    seed: Annotated[int, _option(RUN, "Fixes the result.")] = Defaults.seed,
    jobs: Annotated[int | None, _option(RUN, "Threads; by default every core.")] = None,
    scheduler: Annotated[str | None, _option(RUN, "The address of a Dask scheduler to mine on.")] = None,
) -> None:
    """Train a detector. A run that was cut short resumes when it is started again."""
    from widemargin._runtime.cluster import use_scheduler
    from widemargin.cascade.training import train_detector
    from widemargin.cli.image_options import parse_size

    if report:
        from widemargin.report import check_available

        check_available()
    out = out or Path("detector.wm" if soft or verifier or min_contrast != Defaults.min_contrast else "cascade.xml")
    with use_scheduler(scheduler):
        detector = train_detector(
            positives,
            backgrounds,
            images=images,
            label=label,
            out=out,
            verbose=True,
            window=parse_size(window, "--window"),
            features=features,
            boosting=boosting,
            max_depth=max_depth,
            learning_rate=learning_rate,
            soft=soft,
            verifier=verifier,
            min_contrast=min_contrast,
            hit_rate=hit_rate,
            false_alarm_rate=false_alarm_rate,
            target=target,
            n_stages=n_stages,
            max_trees=max_trees,
            holdout=holdout,
            n_positives=n_positives,
            n_negatives=n_negatives,
            mining_passes=mining_passes,
            vary_backgrounds=vary_backgrounds,
            jitter=jitter,
            mirror=mirror,
            augment=augment,
            time_budget=time_budget,
            memory_mb=memory_mb,
            max_features=max_features,
            seed=seed,
            n_jobs=jobs,
        )
    print(out)
    if report:
        _write_report(report, detector)


def _write_report(path: Path, detector: Detector) -> None:
    from widemargin.report import write_training_report

    training = detector.training
    assert training is not None
    stages, last = training.stages, training.stages[-1]
    write_training_report(
        path,
        detector,
        mean_positive=training.mean_positive,
        stages=[
            {
                name.removeprefix("n_").replace("_", " "): value
                for name, value in stage._asdict().items()
                if value is not None
            }
            for stage in stages
        ],
        survivors={
            "positives": [*(stage.positives_reaching for stage in stages[1:]), last.positives_reaching * last.hit_rate],
            "background windows": [*(stage.background_reaching for stage in stages[1:]), training.acceptance],
        },
        facts={"stopped because": training.message, "seconds": round(training.seconds, 1)},
    )
