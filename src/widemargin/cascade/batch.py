"""Detecting in many files: finding them, naming their marked copies, and going on past those that fail."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from widemargin._runtime.cluster import cluster_threads, map_tasks
from widemargin.cascade.detector import Detector
from widemargin.io.detections import Finding
from widemargin.io.images import IMAGE_SUFFIXES, find_images, open_image, save_image
from widemargin.io.video import VIDEO_SUFFIXES, Frame, read_video, write_video

Marker = Callable[[Image.Image, np.ndarray], Image.Image]

# Formats that cameras write but Pillow cannot read. They are reported, so that nobody takes a folder to be done.
_UNREADABLE_SUFFIXES = frozenset([".heic", ".heif"])
# With fewer pictures than this, the threads share each picture instead of taking one each.
_PICTURES_FOR_SHARING_OUT = 4


class Source(NamedTuple):
    """A file under the name that the user knows it by, and where each kind of marked copy goes."""

    name: str
    path: Path
    copies: dict[Marker, Path]

    @property
    def is_video(self) -> bool:
        return self.path.suffix.lower() in VIDEO_SUFFIXES


class Outcome(NamedTuple):
    """One picture's or frame's result, or a file's error. ``progress`` is its share of the file."""

    result: Finding | OSError | ValueError
    progress: float = 1.0


def list_sources(paths: Sequence[Path], folders: dict[Marker, Path]) -> list[Source]:
    """The files named or found in folders, each once. Copies keep their place below the inputs' common folder."""
    outputs = [folder.resolve() for folder in folders.values()]
    if len(set(outputs)) < len(outputs):
        raise ValueError("Drawn and blurred copies need different folders.")
    files: dict[Path, Path] = {}
    for path in paths:
        found = [path]
        if path.is_dir():
            earlier_copies = [output for output in outputs if path.resolve() in output.parents]
            found = find_images(path, IMAGE_SUFFIXES | VIDEO_SUFFIXES | _UNREADABLE_SUFFIXES)
            found = [file for file in found if not any(output in file.resolve().parents for output in earlier_copies)]
        for file in found:
            files.setdefault(Path(os.path.abspath(file)), file)
    if not files:
        raise ValueError(f"There are no pictures or videos in {', '.join(map(str, paths))}.")
    if not folders:
        return [Source(str(name), path, {}) for path, name in files.items()]

    root = os.path.commonpath([os.path.abspath(path if path.is_dir() else path.parent) for path in paths])
    sources = [
        Source(str(name), path, {mark: folder.absolute() / _copy_name(path, root) for mark, folder in folders.items()})
        for path, name in files.items()
    ]
    taken = {source.path.resolve(): source.name for source in sources}
    for source in sources:
        for copy in map(Path.resolve, source.copies.values()):
            if copy in taken:
                raise ValueError(f"The copy of {source.name} would replace {taken[copy]}. Choose another folder.")
            taken[copy] = f"the copy of {source.name}"
    return sources


def _copy_name(path: Path, root: str) -> str:
    suffix = path.suffix.lower()
    added = "" if suffix in IMAGE_SUFFIXES or suffix == ".mp4" else ".mp4" if suffix in VIDEO_SUFFIXES else ".png"
    return f"{path.relative_to(root)}{added}"


def detect_in_sources(
    detector: Detector, sources: Sequence[Source], options: dict[str, Any], n_jobs: int | None
) -> Iterator[Outcome]:
    """Results for the pictures in order, and then for the videos. ``options`` go to ``Detector.detect``."""
    pictures = [source for source in sources if not source.is_video]
    if not cluster_threads():  # Only workers elsewhere need the absolute path, which would lengthen messages.
        pictures = [source._replace(path=Path(source.name)) for source in pictures]
    if len(pictures) >= _PICTURES_FOR_SHARING_OUT or cluster_threads():
        yield from map_tasks(_detect_in_picture, (detector, options | {"n_jobs": 1}), pictures, n_jobs=n_jobs)
    else:
        yield from (_detect_in_picture((detector, options | {"n_jobs": n_jobs}), source) for source in pictures)
    for source in sources:
        if source.is_video:
            yield from _detect_in_video(detector, options | {"n_jobs": n_jobs}, source)


def _detect_in_picture(job: tuple[Detector, dict[str, Any]], source: Source) -> Outcome:
    detector, options = job
    try:
        image = open_image(source.path)
        try:
            found = detector.detect(np.asarray(image), **options)
        except ValueError as error:
            raise ValueError(f"{source.name}: {error}") from error
        for mark, copy in source.copies.items():
            copy.parent.mkdir(parents=True, exist_ok=True)
            save_image(mark(image, found.boxes), copy)
    except (OSError, ValueError) as error:
        return Outcome(error)
    return Outcome(Finding(source.name, *image.size, found))


def _detect_in_video(detector: Detector, options: dict[str, Any], source: Source) -> Iterator[Outcome]:
    try:
        with read_video(source.name) as video, ExitStack() as stack:
            writers = {}
            for mark, copy in source.copies.items():
                copy.parent.mkdir(parents=True, exist_ok=True)
                writers[mark] = stack.enter_context(write_video(copy, video.rate))
            for number, (pixels, seconds) in enumerate(video.frames):
                found = detector.detect(pixels, **options)
                for mark, append in writers.items():
                    append(Frame(np.asarray(mark(Image.fromarray(pixels), found.boxes)), seconds))
                finding = Finding(source.name, pixels.shape[1], pixels.shape[0], found, number, seconds)
                yield Outcome(finding, 1 / video.length if number < video.length else 0)
    except (OSError, ValueError) as error:
        yield Outcome(error, 0)
