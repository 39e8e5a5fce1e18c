"""The compiled loops that lay out a pool. In NumPy, that takes twenty times as long as the features of a patch."""

import numpy as np

from widemargin._runtime.jit import compiled
from widemargin._runtime.simd import element, load, store

#: A feature's twelve numbers, padded to a vector.
TEMPLATE_LANES = 16


@compiled
def list_placements(width: int, height: int, shapes: np.ndarray, out: np.ndarray) -> None:
    """Fill ``out`` with all the rows of ``placements``. A row of ``shapes`` is columns, rows and tilt."""
    count, tallest = 0, np.empty(len(shapes), np.uint32)
    for x in range(width):
        for y in range(height):
            for cell_width in range(1, width - x + 1):
                most = 0
                for shape in range(len(shapes)):
                    across = cell_width * shapes[shape, 0]
                    room = min(height - y - across, x) if shapes[shape, 2] else height - y
                    tallest[shape] = np.uint32(max(room, 0) * (x + across <= width)) // np.uint32(shapes[shape, 1])
                    most = max(most, tallest[shape])
                for cell_height in range(1, most + 1):
                    for shape in range(len(shapes)):
                        if cell_height <= tallest[shape]:
                            row, count = np.uint64(count), count + 1
                            out[row, 0], out[row, 1], out[row, 2] = x, y, cell_width
                            out[row, 3], out[row, 4] = cell_height, shape


@compiled
def place_templates(
    places: np.ndarray,
    templates: np.ndarray,
    shape_weights: np.ndarray,
    shape_tilts: np.ndarray,
    rects: np.ndarray,
    weights: np.ndarray,
    tilted: np.ndarray,
) -> None:
    """Fill a Haar pool's arrays. ``rects`` and ``weights`` need a spare row.

    A feature's rectangles are its x, y, cell width and cell height, each times a row of ``templates[shape]``.
    """
    for feature in range(len(places)):
        shape = element(places, 5 * feature + 4)
        first = shape * 4 * TEMPLATE_LANES
        numbers = load(templates, first, TEMPLATE_LANES) * element(places, 5 * feature)
        for key in range(1, 4):
            numbers += load(templates, first + key * TEMPLATE_LANES, TEMPLATE_LANES) * element(
                places, 5 * feature + key
            )
        store(rects, 12 * feature, numbers)
        store(weights, 3 * feature, load(shape_weights, 4 * shape, 4))
        tilted[feature] = element(shape_tilts, shape)
