"""Integral images, which give the sum of any rectangle from four look-ups.

The upright table is that of Viola and Jones (2001); the 45-degree one is that of Lienhart and Maydt (2002).
"""

import numpy as np
from numpy.typing import ArrayLike


def integral_image(image: ArrayLike) -> np.ndarray:
    """The table ``I`` with ``I[Y, X]`` the sum of ``image[:Y, :X]``.

    ``image`` is (height, width), and any further axes are kept. The table is (height + 1, width + 1): int64 for
    integer pixels and float64 otherwise. The rectangle (x, y, w, h) sums to
    ``I[y, x] - I[y, x + w] - I[y + h, x] + I[y + h, x + w]``.
    """
    return fill_upright(*_with_empty_table(image))


def tilted_integral_image(image: ArrayLike) -> np.ndarray:
    """The table ``T`` with ``T[Y, X]`` the sum of the triangle that widens upwards from ``image[Y - 1, X - 1]``.

    Shapes and types are those of ``integral_image``. The tilted rectangle with its top corner at (x, y), that runs
    w steps down to the right and h steps down to the left, sums to
    ``T[y, x] - T[y + h, x - h] - T[y + w, x + w] + T[y + w + h, x + w - h]``.
    """
    return fill_tilted(*_with_empty_table(image))


def _with_empty_table(image: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    pixels = np.asarray(image)
    if pixels.ndim < 2 or pixels.dtype.kind not in "buif":
        raise ValueError(f"An image needs numbers on two axes; this has shape {pixels.shape} and type {pixels.dtype}.")
    height, width, *rest = pixels.shape
    return pixels, np.zeros((height + 1, width + 1, *rest), np.float64 if pixels.dtype.kind == "f" else np.int64)


def _fill_row_sums(pixels: np.ndarray, table: np.ndarray) -> None:
    table[1:, 1:] = pixels
    if pixels.ndim == 2:
        np.cumsum(table, axis=1, out=table)
    else:  # With a further axis, whole-slice additions are several times faster than cumsum.
        for x in range(1, table.shape[1]):
            table[:, x] += table[:, x - 1]


def fill_upright(pixels: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Write the upright integral of ``pixels`` into a ``table`` of zeros, and return it."""
    _fill_row_sums(pixels, table)
    for y in range(1, len(table)):
        table[y] += table[y - 1]
    return table


def fill_tilted(pixels: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Write the tilted integral of ``pixels`` into a ``table`` of zeros, and return it.

    A triangle is all that lies left of its right edge, less all that lies left of its left edge. Both terms add
    up row sums along a diagonal.
    """
    _fill_row_sums(pixels, table)
    right, left = np.zeros_like(table[0]), np.zeros_like(table[0])
    for row in table[1:]:
        right[:-1] = right[1:]
        right += row
        left[1:] = left[:-1] + row[:-1]
        row[...] = right - left
    return table
