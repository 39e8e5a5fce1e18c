"""What createsamples makes besides distorted copies: crops of boxes, test scenes, and a sheet to look at."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from widemargin._runtime.files import atomic_write
from widemargin.cascade.training.distortion import Cutout, Distortion, draw_over
from widemargin.cascade.training.inputs import clip_boxes, load_labelled, report_clipping
from widemargin.features.resize import resize
from widemargin.io.annotations import read_annotations
from widemargin.io.images import load_grey, save_image

Grey = NDArray[np.uint8]

SHEET_COLUMNS = 25
MAX_SHEET_SAMPLES = 1000


def _coverage(length: int, parts: int) -> NDArray[np.float64]:
    """(parts, length): the share that each source pixel has in each of `parts` equal spans."""
    edges, pixels = np.linspace(0, length, parts + 1)[:, None], np.arange(length)
    return np.maximum(np.minimum(edges[1:], pixels + 1) - np.maximum(edges[:-1], pixels), 0) * parts / length


def _fitted(crop: Grey, window: tuple[int, int]) -> Grey:
    """As OpenCV does it: by area when shrinking, else bilinearly. Pillow's box filter ignores parts of pixels."""
    height, width = crop.shape
    if width < window[0] or height < window[1]:
        return resize(np.ascontiguousarray(crop), window)
    return np.asarray(np.rint(_coverage(height, window[1]) @ crop @ _coverage(width, window[0]).T), np.uint8)


def crop_boxes(annotations: str, window: tuple[int, int], most: int) -> Grey:
    """The first `most` boxes, at the window's size."""
    samples: list[Grey] = []
    n_clipped = 0
    for item in read_annotations(annotations):
        boxes = item.boxes[: most - len(samples)]
        if len(boxes):
            grey = load_labelled(item)
            clipped = clip_boxes(boxes, grey.shape, item.origin)
            n_clipped += int((~np.isclose(clipped, boxes)).any(axis=1).sum())
            for x, y, width, height in clipped:
                samples.append(
                    _fitted(grey[int(y) : int(np.ceil(y + height)), int(x) : int(np.ceil(x + width))], window)
                )
    if not samples:
        raise ValueError(f"{annotations} lists no boxes")
    report_clipping(n_clipped, 0)
    return np.array(samples)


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
        spot = scene[y : y + height, x : x + width]
        spot[:] = draw_over(cutout.shrunk((width, height)), spot, distortion, rng, whole=True)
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
