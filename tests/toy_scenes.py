"""Generated pictures of a simple, lopsided emblem on clutter, on which a detector trains in a moment."""

import numpy as np
from PIL import Image, ImageDraw

QUICK = {"window": (12, 12), "n_positives": 300, "n_negatives": 300, "n_stages": 4, "n_jobs": 1}


def clutter(rng, size=(120, 90)):
    image = Image.fromarray(rng.integers(0, 256, (size[1] // 6, size[0] // 6), np.uint8))
    image = image.resize(size, Image.Resampling.BICUBIC)
    draw = ImageDraw.Draw(image)
    for x, y, width, height, shade in rng.integers(0, [*size, 25, 25, 256], (25, 5)).tolist():
        draw.rectangle((x, y, x + width, y + height), shade)
    return np.array(image)


def emblem(side):
    image = Image.new("L", (96, 96), 200)
    draw = ImageDraw.Draw(image)
    draw.rectangle((12, 12, 83, 83), 30)
    draw.rectangle((30, 28, 83, 44), 230)
    draw.rectangle((30, 58, 55, 83), 230)
    return np.array(image.resize((side, side), Image.Resampling.BOX))


def noisy_emblem(rng, side):
    return np.clip(emblem(side) * rng.uniform(0.6, 1) + rng.normal(0, 45, (side, side)), 0, 255).astype(np.uint8)


def scene(rng):
    """A picture with one emblem, and its box."""
    picture, side = clutter(rng), int(rng.integers(24, 40))
    x, y = int(rng.integers(120 - side)), int(rng.integers(90 - side))
    picture[y : y + side, x : x + side] = noisy_emblem(rng, side)
    return picture, [[x, y, side, side]]


def scenes(count, seed=0):
    rng = np.random.default_rng(seed)
    return [scene(rng) for _ in range(count)]


def backgrounds(count=20, seed=1):
    rng = np.random.default_rng(seed)
    return [clutter(rng) for _ in range(count)]


def crops(count=200, side=12, seed=2):
    rng = np.random.default_rng(seed)
    return np.array([noisy_emblem(rng, side) for _ in range(count)])


def save_all(folder, pictures):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"picture {index:03}.png" for index in range(len(pictures))]
    for path, picture in zip(paths, pictures, strict=True):
        Image.fromarray(picture).save(path)
    return paths


def damaged(data, rng):
    """Bytes with a few of them changed, dropped or repeated."""
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        start = int(rng.integers(len(data) + 1))
        piece = data[start : start + int(rng.integers(1, 6))]
        choices = [b"", piece * 3, rng.bytes(len(piece)), b"-1", b"999999999", b"\n", b"nan", b"[]"]
        data[start : start + len(piece)] = choices[rng.integers(len(choices))]
    return bytes(data)
