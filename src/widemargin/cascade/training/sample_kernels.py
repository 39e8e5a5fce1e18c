"""The compiled loops that make samples: averaging a box down, and drawing an object in perspective."""

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.jit import compiled, inlined

Grey = NDArray[np.uint8]

#: An object is drawn at this many times its final size, and then averaged down.
SUPERSAMPLING = 2


@inlined
def _span(part: int, n_parts: int, length: int) -> tuple[int, int]:
    """The pixels that one of `n_parts` equal spans touches."""
    return part * length // n_parts, -(-(part + 1) * length // n_parts)


@inlined
def _share(pixel: int, part: int, n_parts: int, length: int) -> int:
    """How much of a pixel lies in a span, where the whole pixel is `n_parts`."""
    return min((pixel + 1) * n_parts, (part + 1) * length) - max(pixel * n_parts, part * length)


@compiled
def average_down(grey: Grey, left: int, top: int, width: int, height: int, out: Grey) -> None:
    """Fill `out` with the means of equal parts of a box inside `grey`. Pillow's box filter ignores parts of pixels."""
    n_rows, n_columns = out.shape
    sums = np.empty(width, np.uint32)
    for row in range(n_rows):
        for x in range(width):
            sums[x] = 0
        for y in range(*_span(row, n_rows, height)):
            share, pixels = np.uint32(_share(y, row, n_rows, height)), grey[top + y, left:]
            for x in range(width):
                sums[x] += share * pixels[x]
        for column in range(n_columns):
            total = 0
            for x in range(*_span(column, n_columns, width)):
                total += _share(x, column, n_columns, width) * np.int64(sums[x])
            out[row, column] = np.rint(total / (width * height))


@inlined
def _bilinear(image: Grey, x: float, y: float) -> int:
    left, top = np.uint32(x), np.uint32(y)
    right, bottom = np.uint32(left + 1), np.uint32(top + 1)
    upper = image[top, left] + (float(image[top, right]) - image[top, left]) * (x - left)
    lower = image[bottom, left] + (float(image[bottom, right]) - image[bottom, left]) * (x - left)
    return int(upper + (lower - upper) * (y - top))


@compiled
def draw_in_perspective(
    grey: Grey, mask: Grey, maps: NDArray[np.float64], lights: NDArray[np.float64], samples: Grey
) -> None:
    """Draw an object with its opacity over each of `samples`. The mask must be 0 along its edges.

    `maps[i]` (3, 3) takes a place (x, y, 1) in a supersampled sample to one in the object. `lights[i]` has a change of
    brightness, and whether to invert.
    """
    last_y, last_x = grey.shape[0] - 1, grey.shape[1] - 1
    whole = np.float32(255 * SUPERSAMPLING**2)
    for index in range(len(samples)):
        m, brightness, inverted = maps[index], int(lights[index, 0]), lights[index, 1] != 0
        for row in range(samples.shape[1]):
            for column in range(samples.shape[2]):
                painted = covered = 0
                for part in range(SUPERSAMPLING**2):
                    u = column * SUPERSAMPLING + part % SUPERSAMPLING + 0.5
                    v = row * SUPERSAMPLING + part // SUPERSAMPLING + 0.5
                    nearness = 1 / (m[2, 0] * u + m[2, 1] * v + m[2, 2])
                    x = (m[0, 0] * u + m[0, 1] * v + m[0, 2]) * nearness - 0.5
                    y = (m[1, 0] * u + m[1, 1] * v + m[1, 2]) * nearness - 0.5
                    if 0 <= x < last_x and 0 <= y < last_y:
                        level, opacity = min(max(_bilinear(grey, x, y) + brightness, 0), 255), _bilinear(mask, x, y)
                        painted += opacity * (255 - level if inverted else level)
                        covered += opacity
                behind = np.float32(samples[index, row, column]) * (np.float32(1) - np.float32(covered) / whole)
                samples[index, row, column] = np.rint(painted / whole + behind)
