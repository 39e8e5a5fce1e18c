"""``widemargin detect``: find objects in pictures, folders and videos."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from widemargin._runtime.files import atomic_write
from widemargin._runtime.progress import Report, progress
from widemargin.cli.image_options import parse_size

if TYPE_CHECKING:
    from widemargin.cascade.batch import Outcome
    from widemargin.io.detections import Finding

_log = logging.getLogger("widemargin")


class Format(StrEnum):
    csv = "csv"
    jsonl = "jsonl"
    coco = "coco"


def command(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Pictures, videos, or folders of them.")],
    detector: Annotated[str, typer.Option(help="A built-in name, an OpenCV XML cascade, or a model file.")] = "face",
    format: Annotated[
        Format | None, typer.Option(case_sensitive=False, help="By default csv, or what the suffix of --out implies.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Write the results here, not to standard output.")] = None,
    draw: Annotated[Path | None, typer.Option(metavar="DIR", help="Save copies with the boxes drawn.")] = None,
    blur: Annotated[Path | None, typer.Option(metavar="DIR", help="Save copies with the boxes blurred.")] = None,
    scale_factor: Annotated[float, typer.Option(help="The ratio between neighbouring sizes tried.")] = 1.1,
    min_neighbors: Annotated[
        int | None, typer.Option(min=0, help="Require more windows than this; 3 for a classical cascade. 0: ungrouped.")
    ] = None,
    min_size: Annotated[str | None, typer.Option(metavar="WxH", help="The smallest object, as 40 or 60x20.")] = None,
    max_size: Annotated[str | None, typer.Option(metavar="WxH", help="The largest object.")] = None,
    min_score: Annotated[float | None, typer.Option(help="The least score; by default the model's own.")] = None,
    jobs: Annotated[int | None, typer.Option(help="Threads; by default all cores.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Share pictures among Dask workers that see the same files.")
    ] = None,
) -> None:
    """Find faces, or a cascade's objects, in pictures, folders and videos."""
    from widemargin._runtime.cluster import use_scheduler
    from widemargin.cascade.batch import Marker, detect_in_sources, list_sources
    from widemargin.cascade.detector import Detector
    from widemargin.io import detections

    folders: dict[Marker, Path] = {}
    if draw or blur:
        from widemargin.cascade.marking import blur_boxes, draw_boxes

        folders = {mark: folder for mark, folder in ((draw_boxes, draw), (blur_boxes, blur)) if folder}
    sizes = {"min_size": parse_size(min_size, "--min-size"), "max_size": parse_size(max_size, "--max-size")}
    options = {"scale_factor": scale_factor, "min_neighbors": min_neighbors, "min_score": min_score, **sizes}
    model, sources = Detector.load(detector), list_sources(paths, folders)
    # On one pixel, this checks the options before any file is touched.
    model.detect([[0]], **options, n_jobs=jobs)  # type: ignore[arg-type]
    if out and out.resolve() in {Path(detector).resolve(), *(source.path.resolve() for source in sources)}:
        raise ValueError(f"--out would replace {out}, which is an input.")
    format = format or {".jsonl": Format.jsonl, ".json": Format.coco}.get(out.suffix.lower() if out else "", Format.csv)

    has_video, failures = any(source.is_video for source in sources), list[Exception]()
    # A bar would garble results that go to the same terminal.
    show_bar = (len(sources) > 1 or has_video) and (out is not None or not sys.stdout.isatty())
    with (
        use_scheduler(scheduler),
        atomic_write(out, "w") if out else nullcontext(sys.stdout) as file,
        progress("Detecting", len(sources), show_bar) as report,
    ):
        file.reconfigure(errors="surrogateescape")  # type: ignore[union-attr]  # A file's name may not be UTF-8.
        findings = _findings(detect_in_sources(model, sources, options, jobs), len(sources), failures, report)
        if format is Format.csv:
            detections.write_csv(findings, file, has_video)
        elif format is Format.jsonl:
            detections.write_json_lines(findings, file)
        else:
            detections.write_coco(findings, file, Path(detector).stem)
    if failures:
        if len(sources) > 1:
            _log.error("%d of %d files failed.", len(failures), len(sources))
        raise typer.Exit(1)


def _findings(
    outcomes: Iterable[Outcome], n_files: int, failures: list[Exception], report: Report
) -> Iterator[Finding]:
    """Pass results on, and report errors and progress on the way."""
    done, n_found = 0.0, 0
    for result, share in outcomes:
        if isinstance(result, Exception):
            failures.append(result)
            named = isinstance(result, OSError) and result.filename
            _log.error("Error: %s", f"{result.filename}: {result.strerror}" if named else result)  # type: ignore[union-attr]
        else:
            n_found += len(result.detections)
            yield result
        done += share
        report(done, f"{n_found:,} found")
    report(n_files, f"{n_found:,} found")
