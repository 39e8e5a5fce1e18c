"""From what the user has to examples of the object and pictures to mine. Every input is read and checked here."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from widemargin._runtime.threads import run_tasks, thread_count
from widemargin.cascade.training.distortion import Cutout, Distortion, distorted_samples
from widemargin.cascade.training.labelled import clip_boxes, load_labelled, report_clipping
from widemargin.cascade.training.mining import MAX_OVERLAP
from widemargin.cascade.training.options import TrainingOptions
from widemargin.cascade.training.positives import OVERSAMPLING, canvas_size, cut_canvas
from widemargin.cascade.training.sheets import pack_small
from widemargin.cascade.training.views import Picture
from widemargin.io.annotations import LabelledImage, background_images, read_annotations
from widemargin.io.annotations.reading import holds_annotations, is_one_picture
from widemargin.io.images import IMAGE_SUFFIXES, find_images, load_grey, open_image
from widemargin.io.vec import read_vec

Grey = NDArray[np.uint8]
Size = tuple[int, int]

WINDOW_AREA = 24 * 24
MIN_SIDE = 8
#: An object that the picture's edge cuts down to less than this share is no example.
MIN_VISIBLE = 0.75
#: Pictures to mine are shrunk to at most this size, and further if they would take more than their share of memory.
MAX_PICTURE_PIXELS = 2_000_000
PICTURE_SHARE = 0.4
N_DISTORTED = 2000
# OpenCV's 1.1 radians, nearly edge-on, is more than one cascade learns well.
GENTLE_DISTORTION = Distortion(max_angles=(0.5, 0.5, 0.25))


class TrainingData(NamedTuple):
    window: Size
    #: Canvases or patches, as `Positives` takes them.
    examples: Grey
    #: For each example, the picture that it came from. Examples from one picture are held out together.
    groups: NDArray[np.intp]
    pictures: list[Picture]


def choose_window(sizes: NDArray[np.float64]) -> Size:
    """The median shape of objects of these (width, height), with the area of 24x24 unless they are smaller."""
    aspect = np.exp(np.median(np.log(sizes[:, 0] / sizes[:, 1])))
    area = min(WINDOW_AREA, np.quantile(sizes.prod(axis=1), 0.25))
    height = min(max(round(np.sqrt(area / aspect)), MIN_SIDE, round(MIN_SIDE / aspect)), 128)
    return int(np.clip(round(height * aspect), MIN_SIDE, 128)), int(height)


def gather(
    positives: Any,
    backgrounds: Any,
    options: TrainingOptions,
    images: Any = None,
    label: Any = None,
    *,
    ready: bool = False,
) -> TrainingData:
    """Read the arguments of `train_detector`. With `ready`, the positives are a stack of windows."""
    source = positives if ready else _classify(positives, images, label, options)
    labelled = source if isinstance(source, list) else []
    bare = background_images(backgrounds, labelled)
    if isinstance(source, Image.Image):
        window = options.window or choose_window(np.array([source.size], float))
    elif isinstance(source, np.ndarray):
        window = (source.shape[2], source.shape[1])
    else:
        sizes = np.concatenate([item.boxes[:, 2:] for item in labelled] or [np.empty((0, 2))])
        if not len(sizes):
            raise ValueError("the positives hold no object to learn from")
        window = options.window or choose_window(sizes)
        _check_room(len(sizes), window, options)
    n_pictures = max(1, len(bare) + len(labelled))
    most_pixels = min(MAX_PICTURE_PIXELS, PICTURE_SHARE * options.memory_mb * 2**20 / n_pictures)
    n_threads = thread_count(options.n_jobs)
    pictures = run_tasks(lambda image: _shrunk(Picture(load_grey(image)), most_pixels), bare, n_threads)
    if isinstance(source, list):
        cut = run_tasks(lambda item: _cut_examples(item, window, most_pixels), source, n_threads)
        examples = np.concatenate([part.canvases for part in cut])
        groups = np.repeat(np.arange(len(cut)), [len(part.canvases) for part in cut])
        report_clipping(sum(part.n_clipped for part in cut), len(sizes) - len(examples))
        pictures += [part.picture for part in cut if _has_background(part.picture, window)]
    else:
        examples = _examples_of(source, pictures, window, options)
        groups = np.arange(len(examples))
    if not len(examples):
        raise ValueError("the positives hold no object to learn from")
    usable = [sheet for sheet in pack_small(pictures, window) if _fits(sheet, window)]
    if not usable or not any(map(_has_surroundings, pictures)):
        raise ValueError(
            f"there are no backgrounds: give pictures of at least {window[0]}x{window[1]} without the object"
        )
    return TrainingData(window, examples, groups, usable)


def _classify(
    positives: Any, images: Any, label: Any, options: TrainingOptions
) -> Image.Image | Grey | list[LabelledImage]:
    """One picture of the object, a stack of windows, or labelled pictures. A crop is a picture that its box fills."""
    if isinstance(positives, str | os.PathLike):
        path = Path(positives)
        if path.suffix.lower() == ".vec":
            if options.window is None:
                raise ValueError(f"{path} does not store its samples' width and height: give the window")
            return read_vec(path, options.window)
        if path.suffix.lower() in IMAGE_SUFFIXES:
            return open_image(path)
        if not path.is_dir() or images is not None or holds_annotations(path):
            return read_annotations(path, images, label)
        positives = find_images(path)
    if isinstance(positives, Image.Image):
        return positives
    if isinstance(positives, np.ndarray) and is_one_picture(positives):
        has_alpha = positives.dtype == np.uint8 and positives.shape[2:] in ((2,), (4,))
        return Image.fromarray(positives if has_alpha else load_grey(positives))
    items = list(positives)
    if items and isinstance(items[0], tuple | list):
        return read_annotations(items)

    def as_labelled(index: int) -> LabelledImage:
        grey = load_grey(items[index])
        # Files are read again later, rather than all held at full size.
        image = items[index] if isinstance(items[index], str | os.PathLike) else grey
        return LabelledImage(image, np.array([[0, 0, *grey.shape[::-1]]], float), origin=f"crop {index}")

    return [as_labelled(index) for index in range(len(items))]


class _Cut(NamedTuple):
    canvases: Grey
    picture: Picture
    n_clipped: int


def _cut_examples(item: LabelledImage, window: Size, most_pixels: float) -> _Cut:
    grey = load_labelled(item)
    clipped = clip_boxes(item.boxes, grey.shape, item.origin)
    visible = clipped[:, 2:].prod(axis=1) / item.boxes[:, 2:].prod(axis=1)
    canvases = [cut_canvas(grey, box, window) for box in clipped[visible >= MIN_VISIBLE].tolist()]
    stack = np.array(canvases, np.uint8).reshape(-1, *canvas_size(window)[::-1])
    return _Cut(stack, _shrunk(Picture(grey, item.boxes, item.ignored), most_pixels), int((visible < 1 - 1e-9).sum()))


def _has_surroundings(picture: Picture) -> bool:
    return bool(picture.objects[:, 2:].prod(axis=1).max(initial=0) < picture.grey.size / 2)


def _has_background(picture: Picture, window: Size) -> bool:
    """Even a crop has, if a window can show a small part of it."""
    return _has_surroundings(picture) or window[0] * window[1] < MAX_OVERLAP * picture.grey.size


def _fits(picture: Picture, window: Size) -> bool:
    return bool(picture.grey.shape[1] >= window[0] and picture.grey.shape[0] >= window[1])


def _shrunk(picture: Picture, most_pixels: float) -> Picture:
    zoom = np.sqrt(most_pixels / picture.grey.size)
    if zoom >= 1:
        return picture
    size = max(1, int(picture.grey.shape[1] * zoom)), max(1, int(picture.grey.shape[0] * zoom))
    grey = np.asarray(Image.fromarray(picture.grey).resize(size, Image.Resampling.BOX))
    return Picture(grey, picture.objects * zoom, picture.ignored * zoom)


def _check_room(n_examples: int, window: Size, options: TrainingOptions) -> None:
    megabytes = 2 * n_examples * np.prod(canvas_size(window)) / 2**20
    if megabytes > options.memory_mb:
        raise ValueError(
            f"{n_examples:,} examples at {window[0]}x{window[1]} need {megabytes:,.0f} MB, over the memory budget "
            f"of {options.memory_mb:,.0f} MB: raise the budget or choose a smaller window"
        )


def _examples_of(source: Image.Image | Grey, pictures: list[Picture], window: Size, options: TrainingOptions) -> Grey:
    _check_room(len(source) if isinstance(source, np.ndarray) else N_DISTORTED, window, options)
    if isinstance(source, Image.Image):
        if not pictures:
            raise ValueError("a single picture of the object needs backgrounds to be laid over")
        coloured = source.convert("RGBA") if source.has_transparency_data else source
        mask = coloured.getchannel("A") if source.has_transparency_data else Image.new("L", source.size, 255)
        cutout = Cutout(
            Image.fromarray(load_grey(coloured.convert("RGB") if coloured.mode == "RGBA" else source)), mask
        )
        size = (OVERSAMPLING * window[0], OVERSAMPLING * window[1])
        scenes = [picture.grey for picture in pictures]
        source = distorted_samples(
            cutout,
            scenes,
            size,
            N_DISTORTED,
            GENTLE_DISTORTION,
            np.random.default_rng(options.seed),
            thread_count(options.n_jobs),
        )
    elif not options.jitter:
        return source
    return np.array([cut_canvas(sample, (0, 0, *sample.shape[::-1]), window) for sample in source], np.uint8)
