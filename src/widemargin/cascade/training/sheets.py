"""Packing small pictures side by side for mining.

A scan has a fixed cost that dwarfs the work in a crop of 100x40, and few windows fit in one. A sheet
of many crops is scanned several times faster, and its windows that span a seam are negatives too.
"""

import numpy as np

from widemargin.cascade.training.views import Picture

#: A picture is small if it has less than this many times the window's area.
SMALL = 32
SHEET_SIDE = 400


def pack_small(pictures: list[Picture], window: tuple[int, int]) -> list[Picture]:
    """The large pictures, and sheets of the others. Those with boxes are kept apart, since they cannot be turned."""
    large: list[Picture] = []
    bare: list[Picture] = []
    labelled: list[Picture] = []
    for picture in pictures:
        height, width = picture.grey.shape
        if width * height >= SMALL * window[0] * window[1] and width >= window[0] and height >= window[1]:
            large.append(picture)
        else:
            (bare if picture.is_bare else labelled).append(picture)
    side = max(SHEET_SIDE, 4 * max(window))
    return large + [_sheet(rows) for group in (bare, labelled) for rows in _arrange(group, side)]


def _arrange(pictures: list[Picture], side: int) -> list[list[list[Picture]]]:
    """Sheets of rows of pictures, tallest first so that rows have few gaps."""
    sheets: list[list[list[Picture]]] = []
    x = y = side
    for picture in sorted(pictures, key=lambda picture: -len(picture.grey)):
        if x >= side:
            if y >= side:
                sheets.append([])
                y = 0
            sheets[-1].append([])
            x, y = 0, y + len(picture.grey)
        sheets[-1][-1].append(picture)
        x += picture.grey.shape[1]
    return sheets


def _sheet(rows: list[list[Picture]]) -> Picture:
    width = max(sum(picture.grey.shape[1] for picture in row) for row in rows)
    grey = np.full((sum(len(row[0].grey) for row in rows), width), 128, np.uint8)
    objects, ignored, y = [], [], 0
    for row in rows:
        x = 0
        for picture in row:
            grey[y : y + len(picture.grey), x : x + picture.grey.shape[1]] = picture.grey
            objects.append(picture.objects + np.array([x, y, 0, 0]))
            ignored.append(picture.ignored + np.array([x, y, 0, 0]))
            x += picture.grey.shape[1]
        y += len(row[0].grey)
    return Picture(grey, np.concatenate(objects), np.concatenate(ignored))
