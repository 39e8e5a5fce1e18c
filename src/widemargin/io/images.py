"""Reading pictures as a viewer shows them: upright, in 8 bits, whatever their colour mode."""

import io
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from widemargin._runtime.files import atomic_write
from widemargin.features.grey import to_grey

MAX_PIXELS = 150_000_000
MAX_SIDE = 100_000
# Raster formats only: Pillow hands some others, such as EPS, to outside programs.
_FORMATS = {
    "JPEG": ".jpg .jpeg .jpe .jfif .mpo",
    "PNG": ".png .apng",
    "BMP": ".bmp",
    "GIF": ".gif",
    "PPM": ".pgm .ppm .pbm .pnm",
    "TIFF": ".tif .tiff",
    "WEBP": ".webp",
    "AVIF": ".avif",
    "JPEG2000": ".jp2 .j2k",
}
IMAGE_SUFFIXES = frozenset(" ".join(_FORMATS.values()).split())

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# glibc keeps freed memory up to twice the largest block that it has seen freed. Without this, it returns each
# picture's buffers to the system and faults them in again, which is a third of the time to read a folder.
np.empty(8 << 20, np.uint8)


def find_images(folder: str | os.PathLike[str], suffixes: frozenset[str] = IMAGE_SUFFIXES) -> list[Path]:
    """The pictures in a folder and below it, sorted. Hidden files and folders are left out."""
    found = []
    for parent, folders, names in os.walk(folder, onerror=_raise):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(path for path in found if path.suffix.lower() in suffixes)


def _raise(error: OSError) -> None:
    raise error


def load_grey(image: Any) -> np.ndarray:
    """The uint8 (height, width) grey of a path, a Pillow image, or a grey, RGB or RGBA array.

    Transparent parts count as white. See ``as_bytes`` for arrays that are not uint8.
    """
    if isinstance(image, str | os.PathLike):
        image = open_image(image)
    elif isinstance(image, Image.Image):
        image = _as_shown(image)
    pixels = np.asarray(image)
    if pixels.ndim not in (2, 3) or (pixels.ndim == 3 and not 1 <= pixels.shape[2] <= 4) or pixels.size == 0:
        raise ValueError(
            "An image is a path, a Pillow image, or an array shaped (height, width) or (height, width, channels) "
            f"with 1 to 4 channels, not {type(image).__name__} with shape {pixels.shape}."
        )
    check_size(pixels.shape[1], pixels.shape[0])
    pixels = as_bytes(pixels)
    if pixels.ndim == 2:
        return pixels
    grey = to_grey(pixels) if pixels.shape[2] >= 3 else pixels[..., 0]
    if pixels.shape[2] % 2 or pixels[..., -1].min() == 255:
        return grey
    return (255 - ((255 - grey) * pixels[..., -1].astype(np.uint16) + 127) // 255).astype(np.uint8)


def check_size(width: int, height: int) -> None:
    """Refuse a picture beyond the limits."""
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        limits = f"{MAX_PIXELS // 10**6} megapixels, or {MAX_SIDE:,} pixels a side"
        raise ValueError(f"a picture of {width}x{height} is over the limit of {limits}")


def as_bytes(pixels: np.ndarray) -> np.ndarray:
    """Pixels as uint8. White is the first of 1 (floats only), 255, 1023, 4095, 16383 and 65535 that none exceeds.

    The type alone would not do: cameras put 10 to 14 bits in 16, and floats come both as 0 to 1 and as 0 to 255.
    """
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind not in "buif":
        raise ValueError(f"pixels must be numbers, not {pixels.dtype}")
    low, high = float(pixels.min()), float(pixels.max())
    # Filtering and resampling make floats overshoot a little.
    margin = 0.25 if pixels.dtype.kind == "f" else 0.0
    whites = (255, 1023, 4095, 16383, 65535) if pixels.dtype.kind in "ui" else (1, 255, 1023, 4095, 16383, 65535)
    for white in whites:
        if -margin * white <= low and high <= (1 + margin) * white:
            return np.rint(np.clip(pixels * np.float32(255 / white), 0, 255)).astype(np.uint8)
        if high <= white:
            break
    raise ValueError(f"pixels run from {low:g} to {high:g}; scale them to 0..1, 0..255 or 0..65535")


def open_image(path: str | os.PathLike[str]) -> Image.Image:
    """The decoded, upright picture in mode L, LA, RGB or RGBA. It keeps no metadata but its colour profile.

    Raises OSError or ValueError, naming the file, if it is missing, damaged or too large.
    """
    with open(path, "rb") as file:
        try:
            with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
                image = Image.open(file, formats=list(_FORMATS))
            check_size(*image.size)
            return _as_shown(image)
        except UnidentifiedImageError:
            raise ValueError(f"{path} is not a picture in a known format ({', '.join(_FORMATS)})") from None
        except Exception as error:  # Damage surfaces as anything from IndexError (Exif) to RuntimeError (AVIF).
            raise ValueError(f"{path} cannot be read: {error}") from error


def _as_shown(image: Image.Image) -> Image.Image:
    image.load()
    turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    profile = image.info.get("icc_profile") if image.mode in ("L", "LA", "P", "RGB", "RGBA") else None
    if image.mode.startswith(("I", "F")):
        shown = Image.fromarray(as_bytes(np.asarray(image)))
    else:
        mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
        shown = image.convert(mode + "A" * image.has_transparency_data)
    shown.info = {"icc_profile": profile} if profile else {}
    return shown if turn is None else shown.transpose(turn)


def save_image(image: Image.Image, path: Path, quality: int = 92) -> None:
    """Write a picture from ``open_image`` in the format of its suffix, with nothing but its colour profile."""
    kind = next(name for name, suffixes in _FORMATS.items() if path.suffix.lower() in suffixes.split())
    if kind in ("JPEG", "PPM", "BMP") and image.mode.endswith("A"):
        image = image.convert(image.mode[:-1])
    options = {"quality": quality} if kind in ("JPEG", "WEBP", "AVIF") else {}
    # Given a file, Pillow writes to its descriptor and overlooks a full disk.
    image.save(encoded := io.BytesIO(), kind, icc_profile=image.info.get("icc_profile"), **options)
    with atomic_write(path) as file:
        file.write(encoded.getbuffer())
