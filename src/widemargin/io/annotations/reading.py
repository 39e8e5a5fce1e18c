"""Telling the format, finding the pictures, and choosing the objects of one label."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from widemargin.io.annotations.coco import read_coco
from widemargin.io.annotations.opencv_lists import background_paths, read_info_list
from widemargin.io.annotations.records import MAX_COORDINATE, Box, Entry, locate
from widemargin.io.annotations.voc import read_voc
from widemargin.io.annotations.yolo import CLASS_FILES, read_class_names, read_yolo
from widemargin.io.images import IMAGE_SUFFIXES, find_images, open_image

PathLike = str | os.PathLike[str]

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")


class LabelledImage(NamedTuple):
    """A path, Pillow image or array, with (n, 4) boxes of x, y, width, height in the upright picture."""

    image: Any
    boxes: NDArray[np.float64]
    #: Crowds and "difficult" objects: finding one is neither right nor wrong.
    ignored: NDArray[np.float64] = np.empty((0, 4))
    #: Where it was listed, for messages.
    origin: str = ""


def read_annotations(
    source: PathLike | Iterable[Sequence[Any]], images: PathLike | None = None, label: str | Sequence[str] | None = None
) -> list[LabelledImage]:
    """Read a file or folder of annotations, or check pairs of (image, boxes).

    `images` is the folder that the pictures' names are relative to; by default they are looked for
    beside the annotations. `label` picks the objects of one or more classes; other objects become background.
    """
    if not isinstance(source, str | os.PathLike):
        return [_checked_pair(item, index) for index, item in enumerate(source)]
    located: dict[Path, Entry] = {}
    for path, entry in _entries(Path(source), None if images is None else Path(images)):
        first = located.setdefault(Path(os.path.abspath(path)), entry)
        if first is not entry:
            first.boxes += entry.boxes
    if not located:
        raise ValueError(f"{source} lists no pictures")
    wanted = _wanted_labels(source, {box.label for entry in located.values() for box in entry.boxes}, label)

    def array(boxes: list[Box], ignored: bool) -> NDArray[np.float64]:
        chosen = [box[:4] for box in dict.fromkeys(boxes) if box.label in wanted and box.ignored == ignored]
        return np.array(chosen, np.float64).reshape(-1, 4)

    return [
        LabelledImage(path, array(entry.boxes, False), array(entry.boxes, True), entry.origin)
        for path, entry in located.items()
    ]


def holds_annotations(folder: Path) -> bool:
    """Whether a folder is a Pascal VOC or YOLO set, as opposed to bare pictures."""
    if any(b"<annotation" in _head(path) for path in find_images(folder, frozenset({".xml"}))):
        return True
    texts = {path.stem for path in find_images(folder, frozenset({".txt"}))}
    return bool(texts) and ("labels" in folder.parts or any(path.stem in texts for path in find_images(folder)))


def background_images(source: Any, labelled: Sequence[LabelledImage] = ()) -> list[Any]:
    """The pictures of a folder, an OpenCV list, a picture, or a sequence of those, less the `labelled` ones."""
    if source is None:
        return []
    if isinstance(source, Image.Image) or (isinstance(source, np.ndarray) and is_one_picture(source)):
        return [source]
    if not isinstance(source, str | os.PathLike):
        found = [image for item in source for image in background_images(item)]
    elif Path(source).is_dir():
        found = find_images(source)
        if not found:
            raise ValueError(f"{source} holds no pictures")
    else:
        found = [Path(source)] if Path(source).suffix.lower() in IMAGE_SUFFIXES else background_paths(source)
    known = {os.path.realpath(item.image) for item in labelled if isinstance(item.image, str | os.PathLike)}
    return [image for image in found if not (known and isinstance(image, Path) and os.path.realpath(image) in known)]


def is_one_picture(array: NDArray[Any]) -> bool:
    """As opposed to a stack of grey pictures, which are never as narrow as 4 pixels."""
    return array.ndim <= 2 or (array.ndim == 3 and array.shape[2] <= 4)


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1024)


def _checked_pair(item: Sequence[Any], index: int) -> LabelledImage:
    origin = f"labelled picture {index}"
    try:
        labelled = LabelledImage(*item)
        boxes, ignored = (np.array(part, np.float64, ndmin=2) for part in labelled[1:3])
    except TypeError, ValueError:
        raise ValueError(f"{origin} must be a pair of an image and its boxes") from None
    if (boxes.size and boxes.shape[1:] != (4,)) or not (np.abs(boxes) <= MAX_COORDINATE).all():
        raise ValueError(f"{origin}: boxes must be rows of four numbers: x, y, width, height")
    if (boxes[:, 2:] <= 0).any():
        raise ValueError(f"{origin}: a box's width and height must exceed 0")
    return LabelledImage(labelled.image, boxes.reshape(-1, 4), ignored.reshape(-1, 4), labelled.origin or origin)


def _wanted_labels(source: PathLike, present: set[str], label: str | Sequence[str] | None) -> set[str]:
    def key(name: str) -> str:
        return name.strip().casefold()

    listed = ", ".join(map(repr, sorted(present)[:20]))
    if not label:
        if len(set(map(key, present))) > 1:
            raise ValueError(f"{source} has objects of several labels ({listed}); choose with --label")
        return present
    keys = {key(str(name)) for name in ([label] if isinstance(label, str | int) else label)}
    if unknown := keys - set(map(key, present)):
        raise ValueError(f"{source} has no object labelled {min(unknown)!r}; its labels are {listed}")
    return {name for name in present if key(name) in keys}


def _entries(source: Path, images: Path | None) -> Iterator[tuple[Path, Entry]]:
    suffix = source.suffix.lower()
    if source.is_dir() or suffix == ".xml":
        yield from _sidecar_entries(source, images)
        return
    if suffix in TABLE_SUFFIXES:
        from widemargin.io.annotations.box_table import read_box_table  # The table readers are slow to import.

        entries = read_box_table(source)
    else:
        entries = read_coco(source) if suffix == ".json" else read_info_list(source)
    here = source.absolute().parent
    # COCO keeps annotations/instances_val2017.json beside val2017/.
    nearby = [here, here / "images", here.parent / "images", here.parent / source.stem.rpartition("_")[2]]
    for entry in entries:
        yield locate(entry, [images] if images else nearby), entry


def _sidecar_entries(source: Path, images: Path | None) -> Iterator[tuple[Path, Entry]]:
    """The formats that have one file for each picture."""
    source = source.absolute()
    xml_files = find_images(source, frozenset({".xml"})) if source.is_dir() else [source]
    voc_files = [path for path in xml_files if path == source or b"<annotation" in _head(path)]
    listings: dict[Path, dict[str, Path]] = {}

    def picture(path: Path, entry: Entry, folders: list[Path]) -> Path:
        """Pictures get renamed along with their annotation files, whose content then names the old picture."""
        for folder in filter(Path.is_dir, folders):
            if folder not in listings:
                pictures = (item for item in sorted(folder.iterdir()) if item.suffix.lower() in IMAGE_SUFFIXES)
                listings[folder] = {item.stem: item for item in pictures}
            if path.stem in listings[folder]:
                return listings[folder][path.stem]
        return locate(entry, folders)

    def folders(path: Path) -> list[Path]:
        if images:
            return [images / path.parent.relative_to(source) if source.is_dir() else images, images]
        return [path.parent, _swapped(path.parent, "labels", "images"), path.parent.parent / "JPEGImages"]

    for path in voc_files:
        entry = read_voc(path)
        yield picture(path, entry, [*folders(path), images or path.parent.parent / "images"]), entry
    if voc_files:
        return
    names = read_class_names([source, source / "labels", *source.parents[:2]])
    texts = find_images(source, frozenset({".txt"}))
    skipped = (*CLASS_FILES, "train.txt", "val.txt", "valid.txt", "test.txt")
    texts = [path for path in texts if path.name not in skipped and not path.name.lower().startswith("readme")]
    if not texts:
        raise ValueError(f"{source} holds no Pascal VOC (.xml) or YOLO (.txt) annotation files")
    seen = set()
    for path in texts:
        entry = Entry(path.stem, str(path))
        seen.add(found := picture(path, entry, folders(path)))
        entry.boxes = read_yolo(path, open_image(found).size, names)
        yield found, entry
    # By YOLO's convention, a picture without a file of boxes holds no object.
    for folder in sorted({path.parent for path in seen}):
        yield from (
            (path, Entry(path.name, str(path))) for path in listings.get(folder, {}).values() if path not in seen
        )


def _swapped(folder: Path, old: str, new: str) -> Path:
    """The folder with its last part named `old` renamed."""
    parts = folder.parts[::-1]
    if old not in parts:
        return folder
    return Path(*(*parts[: parts.index(old)], new, *parts[parts.index(old) + 1 :])[::-1])
