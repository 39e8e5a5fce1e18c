"""Histograms of gradient directions over a grid of cells, in the manner of Dalal and Triggs (2005).

A gradient is split exactly between the two nearest of eight compass directions, which needs no arctangent. Each
pixel shares its vote between the four nearest cells. A cell is then divided by the gradient energy around it, and
square roots are taken, so that Euclidean distance between two patches compares shape and not lighting.
"""

import numpy as np

from widemargin._runtime.jit import compiled, inlined
from widemargin._runtime.memory import read_only
from widemargin._runtime.simd import absolute, element, load, maximum, splat, sqrt, store, total
from widemargin.features.placement import Size

DIRECTIONS = 8
# Larger windows get larger cells, which bounds the length of the description.
_CELL_PIXELS, _MOST_CELLS = 4, 64
# Stops noise in a flat cell from being amplified: a share of the patch's mean energy.
_ENERGY_FLOOR = 0.25
# Six places on, the cosines are the sines.
_COSINES = np.cos(np.arange(14) * np.pi / 4).round(9).astype(np.float32)


def cell_grid(window: Size) -> Size:
    """How many cells a (width, height) window has across and down."""
    side = max(_CELL_PIXELS, (window[0] * window[1] / _MOST_CELLS) ** 0.5)
    return max(round(window[0] / side), 1), max(round(window[1] / side), 1)


def gradient_features(patches: np.ndarray) -> np.ndarray:
    """Float32 (n, cells x 8) descriptions of uint8 (n, height, width) patches. Their length is about 1."""
    if patches.ndim != 3 or patches.dtype != np.uint8 or min(patches.shape[1:]) < 2:
        raise ValueError(f"Expected uint8 (n, height, width) patches, not {patches.dtype} of shape {patches.shape}.")
    count, height, width = patches.shape
    across, down = cell_grid((width, height))
    features = np.empty((count, down, across, DIRECTIONS), np.float32)
    _describe(read_only(np.ascontiguousarray(patches)), *_shares(width, across), *_shares(height, down), features)
    return features.reshape(count, down * across * DIRECTIONS)


def _shares(n_pixels: int, n_cells: int) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's earlier cell, in a grid with a border of one, and the share that goes to the next."""
    share, cell = np.modf((np.arange(n_pixels) + 0.5) * n_cells / n_pixels + 0.5)
    return cell.astype(np.int64), share.astype(np.float32)


@inlined
def _add(cells: np.ndarray, cell: int, votes: object) -> None:
    store(cells, cell * DIRECTIONS, load(cells, cell * DIRECTIONS, DIRECTIONS) + votes)


@compiled
def _describe(
    patches: np.ndarray,
    columns: np.ndarray,
    column_shares: np.ndarray,
    rows: np.ndarray,
    row_shares: np.ndarray,
    features: np.ndarray,
) -> None:
    count, height, width = patches.shape
    down, across = features.shape[1:3]
    pitch = across + 2
    cells, energies = np.empty((down + 2) * pitch * DIRECTIONS, np.float32), np.empty((down, across), np.float32)
    zero = splat(0, np.float32, DIRECTIONS)
    # A direction's part of a gradient is the component along it less the component across it, or nothing.
    cosine, sine = load(_COSINES, 0, DIRECTIONS), load(_COSINES, 6, DIRECTIONS)
    for patch in range(count):
        for cell in range((down + 2) * pitch):
            store(cells, cell * DIRECTIONS, zero)
        for y in range(height):
            row, cell, row_share = (patch * height + y) * width, rows[y] * pitch, row_shares[y]
            above, below, earlier, later = row - width * (y > 0), row + width * (y < height - 1), zero, zero
            for x in range(width):
                dx = np.int32(element(patches, row + min(x + 1, width - 1))) - element(patches, row + max(x - 1, 0))
                dy = np.int32(element(patches, below + x)) - element(patches, above + x)
                votes = maximum(cosine * dx + sine * dy - absolute(cosine * dy - sine * dx), 0)
                shared = votes * element(column_shares, x)
                earlier, later, column = earlier + (votes - shared), later + shared, element(columns, x)
                if x == width - 1 or element(columns, x + 1) != column:
                    _add(cells, cell + column, earlier * (1 - row_share))
                    _add(cells, cell + pitch + column, earlier * row_share)
                    earlier, later = later, zero
            _add(cells, cell + columns[width - 1] + 1, earlier * (1 - row_share))
            _add(cells, cell + pitch + columns[width - 1] + 1, earlier * row_share)

        mean = 0.0
        for y in range(down):
            for x in range(across):
                energies[y, x] = total(load(cells, ((y + 1) * pitch + x + 1) * DIRECTIONS, DIRECTIONS))
                mean += energies[y, x] / (down * across)
        for y in range(down):
            for x in range(across):
                around = 0.0
                for near_y in (max(y - 1, 0), y, min(y + 1, down - 1)):
                    around += (
                        energies[near_y, max(x - 1, 0)] + energies[near_y, x] + energies[near_y, min(x + 1, across - 1)]
                    )
                scale = (1 + _ENERGY_FLOOR) / ((around / 9 + _ENERGY_FLOOR * mean + 1e-3) * down * across)
                votes = load(cells, ((y + 1) * pitch + x + 1) * DIRECTIONS, DIRECTIONS)
                store(features, ((patch * down + y) * across + x) * DIRECTIONS, sqrt(votes * scale))
