"""``widemargin evaluate``: score a detector against boxes."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

FALSE_ALARM_STEPS = (0, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)


def command(
    annotations: Annotated[Path, typer.Argument(help="Boxes: a table, COCO, Pascal VOC, YOLO or an OpenCV list.")],
    detector: Annotated[str, typer.Option(help="A built-in name, an OpenCV XML file or a model file.")] = "face",
    images: Annotated[Path | None, typer.Option(help="The folder that the pictures' names are relative to.")] = None,
    label: Annotated[list[str] | None, typer.Option(help="The class of object to score; may be repeated.")] = None,
    backgrounds: Annotated[
        list[Path] | None, typer.Option(help="A folder or list of further pictures, which hold no object.")
    ] = None,
    overlap: Annotated[float, typer.Option(help="The least intersection over union of a correct box.")] = 0.5,
    rule: Annotated[
        Literal["overlap", "uiuc", "uiuc-single"], typer.Option(help="What counts as correct.", case_sensitive=False)
    ] = "overlap",
    scale_factor: Annotated[float, typer.Option(help="The ratio between the sizes that are tried.")] = 1.1,
    min_neighbors: Annotated[int | None, typer.Option(help="A detection needs more windows than this.")] = None,
    min_size: Annotated[str | None, typer.Option(help="The smallest object, as WIDTHxHEIGHT.")] = None,
    max_size: Annotated[str | None, typer.Option(help="The largest object, as WIDTHxHEIGHT.")] = None,
    min_score: Annotated[float | None, typer.Option(help="The operating point; by default the model's own.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with the whole curve.")] = False,
    report: Annotated[Path | None, typer.Option(help="Write an HTML page with the curve and the mistakes.")] = None,
    jobs: Annotated[int | None, typer.Option(help="Threads; by default every core.")] = None,
    scheduler: Annotated[str | None, typer.Option(help="The address of a Dask scheduler to detect on.")] = None,
) -> None:
    """Score a detector against boxes: precision, recall, and detections against false alarms."""
    from widemargin._runtime.cluster import use_scheduler
    from widemargin.cascade.evaluation import evaluate
    from widemargin.cli.image_options import parse_size

    if report:
        from widemargin.report import check_available, write_evaluation_report

        check_available()
    scan: dict[str, Any] = {
        "min_size": parse_size(min_size, "--min-size"),
        "max_size": parse_size(max_size, "--max-size"),
    }
    if min_neighbors is not None:
        scan["min_neighbors"] = min_neighbors
    with use_scheduler(scheduler):
        result = evaluate(
            detector,
            annotations,
            images=images,
            label=label,
            backgrounds=backgrounds,
            overlap=overlap,
            rule=rule,
            min_score=min_score,
            n_jobs=jobs,
            verbose=True,
            scale_factor=scale_factor,
            **scan,
        )
    if as_json:
        curve = {name: values.tolist() for name, values in result.curve._asdict().items()}
        print(
            json.dumps({name.replace(" ", "_"): value for name, value in result.summary().items()} | {"curve": curve})
        )
    else:
        for name, value in result.summary().items():
            print(f"{name:18} {value}")
        print("\nfalse alarms  found  recall")
        for step in FALSE_ALARM_STEPS:
            print(f"{step:12} {result.found_at(step):6} {result.found_at(step) / max(result.n_objects, 1):7.3f}")
            if step >= result.curve.false_alarms.max(initial=0):
                break
    if report:
        write_evaluation_report(
            report,
            facts={"detector": detector, **result.summary()},
            false_alarms=result.curve.false_alarms,
            recall=result.curve.found / max(result.n_objects, 1),
            misses=[(miss.image, miss.box, Path(miss.image).name) for miss in result.missed],
            mistakes=[
                (alarm.image, alarm.box, f"{Path(alarm.image).name}, score {alarm.score:.3g}")
                for alarm in result.false_alarms
            ],
        )
