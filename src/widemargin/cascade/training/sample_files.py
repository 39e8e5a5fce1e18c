"""What createsamples makes besides distorted copies: crops of boxes, test scenes, and a sheet to look at."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from widemargin._runtime.files import atomic_write
from widemargin._runtime.threads import run_tasks, thread_count
from widemargin.cascade.training.distortion import Cutout, Distortion, draw_over, random_pose
from widemargin.cascade.training.labelled import clip_boxes, load_labelled, report_clipping
from widemargin.cascade.training.sample_kernels import average_down
from widemargin.features.resize import compiled_view, resize
from widemargin.io.annotations import LabelledImage, read_annotations
from widemargin.io.images import load_grey, save_image

Grey = NDArray[np.uint8]

SHEET_COLUMNS = 25
MAX_SHEET_SAMPLES = 1000


def _crops(item: LabelledImage, window: tuple[int, int]) -> tuple[Grey, int]:
    """A picture's boxes and how many were clipped. As in OpenCV, a box shrinks by area and grows bilinearly."""
    grey = compiled_view(load_labelled(item))
    clipped = clip_boxes(item.boxes, grey.shape, item.origin)
    corners, ends = clipped[:, :2].astype(int), np.ceil(clipped[:, :2] + clipped[:, 2:]).astype(int)
    sizes = np.minimum(ends, grey.shape[::-1]) - corners
    samples = np.empty((len(clipped), *window[::-1]), np.uint8)
    for sample, (x, y), (width, height) in zip(samples, corners.tolist(), sizes.tolist(), strict=True):
        if width < window[0] or height < window[1]:
            sample[:] = resize(grey[y : y + height, x : x + width], window)
        else:
            average_down(grey, x, y, width, height, sample)
    return samples, int((abs(clipped - item.boxes) > 1e-6).any(axis=1).sum())


def crop_boxes(annotations: str, window: tuple[int, int], most: int) -> Grey:
    """The first `most` boxes, at the window's size."""
    items = []
    for item in read_annotations(annotations):
        if len(boxes := item.boxes[:most]):
            items.append(item._replace(boxes=boxes))
            most -= len(boxes)
    if not items:
        raise ValueError(f"{annotations} lists no boxes")
    samples, n_clipped = zip(*run_tasks(lambda item: _crops(item, window), items, thread_count()), strict=True)
    report_clipping(sum(n_clipped), 0)
    return np.concatenate(samples)


def write_scenes(
    info: Path,
    cutout: Cutout,
    backgrounds: Sequence[Any],
    window: tuple[int, int],
    max_scale: float,
    distortion: Distortion,
    rng: np.random.Generator,
) -> int:
    """Write one JPEG for each background that has room for the object, and their list. Returns how many."""
    info.parent.mkdir(parents=True, exist_ok=True)
    lines: list[str] = []
    for background in backgrounds:
        scene = load_grey(background).copy()
        room = min(scene.shape[1] / window[0], scene.shape[0] / window[1])
        if room < 1:
            continue
        scale = rng.uniform(1, max(1, min(max_scale, room) if max_scale > 0 else 0.7 * room))
        width, height = int(scale * window[0]), int(scale * window[1])
        x, y = (rng.uniform(0.1, 0.8, 2) * (scene.shape[1] - width, scene.shape[0] - height)).astype(int)
        spot = scene[None, y : y + height, x : x + width].copy()
        draw_over(cutout.shrunk((width, height)), spot, [random_pose(distortion, rng)], whole=True)
        scene[y : y + height, x : x + width] = spot[0]
        name = f"{len(lines) + 1:04}_{x:04}_{y:04}_{width:04}_{height:04}.jpg"
        save_image(Image.fromarray(scene), info.parent / name, quality=95)
        lines.append(f"{name} 1 {x} {y} {width} {height}\n")
    if not lines:
        raise ValueError(f"no background is as large as the {window[0]}x{window[1]} window")
    with atomic_write(info, "w") as file:
        file.writelines(lines)
    return len(lines)


def write_sheet(path: Path, samples: Grey) -> None:
    """The first samples in a grid, as a PNG."""
    shown = samples[:MAX_SHEET_SAMPLES]
    columns = min(SHEET_COLUMNS, len(shown))
    cells = np.pad(shown, ((0, -len(shown) % columns), (1, 1), (1, 1)), constant_values=255)
    sheet = cells.reshape(-1, columns, *cells.shape[1:]).transpose(0, 2, 1, 3).reshape(-1, columns * cells.shape[2])
    save_image(Image.fromarray(sheet), path)
