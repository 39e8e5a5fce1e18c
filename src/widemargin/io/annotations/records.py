"""What every annotation format is read into, and the checks that they share."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

MAX_FILE_BYTES = 1 << 30
MAX_COORDINATE = 1e6


class Box(NamedTuple):
    """One object, in pixels of the upright picture."""

    x: float
    y: float
    width: float
    height: float
    label: str = ""
    #: Crowds and "difficult" objects are neither examples nor background.
    ignored: bool = False


@dataclass
class Entry:
    """A picture as a file names it. `origin` is the file and line, for messages."""

    name: str
    origin: str
    boxes: list[Box] = field(default_factory=list)


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MB")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text (byte {error.start}); save it as UTF-8") from None


def numbers(values: Iterable[object], origin: str) -> list[float]:
    """Coordinates from text or JSON values."""
    result = []
    for value in values:
        try:
            number = float(str(value))
        except ValueError:
            number = math.nan
        if not abs(number) <= MAX_COORDINATE:
            raise ValueError(f"{origin}: expected a coordinate, found {str(value)[:40]!r}")
        result.append(number)
    return result


def checked_box(sides: Sequence[float], origin: str, label: str = "", ignored: bool = False) -> Box:
    x, y, width, height = sides
    if not ignored and min(width, height) <= 0:
        raise ValueError(f"{origin}: a box is {width:g} wide and {height:g} high; both must exceed 0")
    return Box(x, y, width, height, label, ignored)


def locate(entry: Entry, folders: Sequence[Path]) -> Path:
    """The entry's picture in the first folder that has it. Windows separators are understood."""
    for folder in folders:
        for name in (entry.name, entry.name.replace("\\", "/")):
            try:
                if (folder / name).is_file():
                    return folder / name
            except OSError:  # such as a name too long for the file system
                continue
    searched = " or ".join(dict.fromkeys(str(folder) for folder in folders))
    raise ValueError(f"{entry.origin}: cannot find the picture {entry.name[:200]!r} in {searched}")
