"""OpenCV's .vec files of positive samples.

Little-endian: int32 count, int32 pixels per sample, two int16 zeros; then for each sample one zero
byte and its pixels as int16, row by row. Width and height are not stored.
"""

import struct
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.files import atomic_write

HEADER = struct.Struct("<ii4x")
MAX_AREA = 1024 * 1024


def _record(area: int) -> np.dtype[np.void]:
    return np.dtype([("gap", "u1"), ("pixels", "<i2", (area,))])


def read_vec(path: str | PathLike[str], window: tuple[int, int]) -> NDArray[np.uint8]:
    """The samples of a .vec file, shaped (count, height, width). `window` is (width, height)."""
    data = Path(path).read_bytes()
    width, height = window
    area = HEADER.unpack_from(data)[1] if len(data) >= HEADER.size else 0
    if not 0 < area <= MAX_AREA:
        raise ValueError(f"{path} is not a .vec file: its header gives no sample size")
    if min(window) < 1 or area != width * height:
        fits = [f"{area // h}x{h}" for h in range(4, area // 4 + 1) if area % h == 0]
        hint = f"; sizes that fit are {', '.join(reversed(fits))}" if fits else ""
        raise ValueError(f"{path} holds samples of {area} pixels, but the window is {width}x{height}{hint}")
    # The header's count is what createsamples was asked for, not what it wrote.
    count, left_over = divmod(len(data) - HEADER.size, _record(area).itemsize)
    if left_over:
        raise ValueError(f"{path} is cut short or damaged: it ends inside sample {count + 1}")
    pixels = np.frombuffer(data, _record(area), count, HEADER.size)["pixels"]
    damaged = np.flatnonzero(((pixels < 0) | (pixels > 255)).any(axis=1))
    if len(damaged):
        raise ValueError(f"{path} is damaged: sample {damaged[0] + 1} has pixels outside 0 to 255")
    return pixels.astype(np.uint8).reshape(count, height, width)


def write_vec(path: str | PathLike[str], samples: NDArray[np.uint8]) -> None:
    """Write uint8 samples, shaped (count, height, width), as a .vec file."""
    if samples.ndim != 3 or samples.dtype != np.uint8:
        raise ValueError("samples must be a uint8 array of shape (count, height, width)")
    count, height, width = samples.shape
    records = np.zeros(count, _record(width * height))
    records["pixels"] = samples.reshape(count, width * height)
    with atomic_write(path) as stream:
        stream.write(HEADER.pack(count, width * height))
        stream.write(records.view(np.uint8).data)
