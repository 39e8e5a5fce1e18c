"""YOLO: one text file for each picture, of `class x y width height` lines.

x and y are the box's centre, and all four are shares of the picture's size. A longer line is an
outline, `class x1 y1 x2 y2 ...`, which is read as its bounds.
"""

from pathlib import Path

from widemargin.io.annotations.records import Box, checked_box, numbers, read_text

CLASS_FILES = ("classes.txt", "obj.names", "_darknet.labels")
# Exporters let boxes overhang a little. Far beyond that, the numbers must be pixels.
MAX_SHARE = 1.5


def read_class_names(folders: list[Path]) -> dict[str, str]:
    """Class number to name, from the first file of names in `folders`."""
    for path in (folder / name for folder in folders for name in CLASS_FILES):
        if path.is_file():
            return {str(n): name.strip() for n, name in enumerate(read_text(path).split("\n"))}
    return {}


def read_yolo(path: Path, size: tuple[int, int], names: dict[str, str]) -> list[Box]:
    """The boxes of one picture whose (width, height) is `size`."""
    boxes = []
    for line, text in enumerate(read_text(path).split("\n"), 1):
        if not text.strip():
            continue
        origin = f"{path}, line {line}"
        label, *fields = text.split()
        shares = numbers(fields, origin)
        if len(shares) < 4 or len(shares) % 2 or max(map(abs, shares)) > MAX_SHARE:
            raise ValueError(f"{origin}: expected a class, then x y width height from 0 to 1")
        if len(shares) == 4:
            x, y, width, height = shares
            x, y = x - width / 2, y - height / 2
        else:
            x, y = min(shares[::2]), min(shares[1::2])
            width, height = max(shares[::2]) - x, max(shares[1::2]) - y
        sides = (x * size[0], y * size[1], width * size[0], height * size[1])
        boxes.append(checked_box(sides, origin, names.get(label) or label))
    return boxes
