"""Boxes in a table: one row for each object, under a header that names the columns."""

from pathlib import Path

import numpy as np

from widemargin.io.annotations.records import Entry, checked_box, numbers
from widemargin.io.tables import Table, read_table

# Spellings in order of preference. Case, spaces and underscores don't matter.
SPELLINGS = {
    "image": "image filename file path image_path file_path image_name image_file img image_id",
    "label": "label class class_name label_name category",
    "x": "xmin x x1 left bbox_x",
    "y": "ymin y y1 top bbox_y",
    "right": "xmax x2 right",
    "bottom": "ymax y2 bottom",
    "width": "w bbox_width box_width width",
    "height": "h bbox_height box_height height",
}


def _column(table: Table, role: str) -> str | None:
    return next(filter(None, map(table.find, SPELLINGS[role].split())), None)


def read_box_table(path: Path) -> list[Entry]:
    """One entry for each row. A row without numbers names a picture that holds no object."""
    table = read_table(path)
    columns = {role: name for role in SPELLINGS if (name := _column(table, role))}
    # Beside two corners, width and height are those of the picture.
    has_corners = {"right", "bottom"} <= columns.keys()
    roles = ["x", "y", "right", "bottom"] if has_corners else ["x", "y", "width", "height"]
    if missing := [role for role in ("image", *roles) if role not in columns]:
        raise ValueError(
            f"{path} has no column for {', '.join(missing)}. Its header must name image,x,y,w,h or "
            f"image,xmin,ymin,xmax,ymax, and it has {','.join(table.names)[:200]}"
        )
    sides = np.stack([table.numbers(columns[role]) for role in roles], axis=1)
    blank = np.isnan(sides)
    if has_corners:
        sides[:, 2:] -= sides[:, :2]
    labels = table.texts(columns["label"]) if "label" in columns else [""] * len(table)
    entries = []
    for row, name in enumerate(table.texts(columns["image"])):
        entry = Entry(name, table.where(row))
        if not name or blank[row].any() != blank[row].all():
            raise ValueError(f"{entry.origin}: {'a coordinate' if name else 'the name of the picture'} is missing")
        if not blank[row].any():
            entry.boxes.append(checked_box(numbers(sides[row], entry.origin), entry.origin, labels[row]))
        entries.append(entry)
    return entries
