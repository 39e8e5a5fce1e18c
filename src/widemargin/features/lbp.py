"""Multi-block local binary patterns (Liao and others, 2007).

A feature is a grid of 3 x 3 equal cells. Each outer cell whose sum is at least the centre's sets one bit of a code::

    128  64  32
      1   .  16
      2   4   8
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from widemargin.features import checks
from widemargin.features.haar import Rectangle
from widemargin.features.placement import Shape, Size, checked_window, count_placements, placements

_GRID = [Shape(3, 3)]
_BITS = (128, 64, 32, 1, 0, 16, 2, 4, 8)


@dataclass(frozen=True, eq=False)
class LBPPool:
    """LBP features of one (width, height) window. ``cells`` is int32 (n, 4): each grid's top-left cell."""

    window: Size
    cells: np.ndarray

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, indices: Any) -> LBPPool:
        """The features at an array of indices or a slice."""
        return LBPPool(self.window, self.cells[indices])

    def checked(self) -> LBPPool:
        """A read-only copy in the right types. Raises ValueError unless every grid is within the window."""
        pool = LBPPool(checked_window(self.window), checks.integers(self.cells, (len(self), 4), "rectangles"))
        checks.require_inside(pool.window, pool.cells, *pool.corners())
        return pool

    def rectangles(self, index: int) -> list[Rectangle]:
        """The nine cells of one feature, row by row. A cell's weight is the bit that it sets."""
        x, y, w, h = self.cells[index].tolist()
        return [Rectangle(x + cell % 3 * w, y + cell // 3 * h, w, h, bit) for cell, bit in enumerate(_BITS)]

    def corners(self) -> tuple[np.ndarray, np.ndarray]:
        """The x and the y, each int32 (n, 16), of the grid's corners, row by row."""
        x, y, width, height = self.cells.T[:, :, None]
        rows, columns = np.divmod(np.arange(16, dtype=np.int32), 4)
        return x + columns * width, y + rows * height

    def corner_rows(self) -> np.ndarray:
        """The rows of a ``PatchTable`` that hold ``corners()``."""
        x, y = self.corners()
        return y * np.int32(self.window[0] + 1) + x


def lbp_pool_size(window: Size) -> int:
    """How many features ``lbp_pool`` has without ``max_features``."""
    return count_placements(window, _GRID)


def lbp_pool(window: Size, *, max_features: int | None = None, seed: int | None = 0) -> LBPPool:
    """Every feature of a (width, height) window in OpenCV's order, or a uniform sample of ``max_features``."""
    cells = placements(window, _GRID, max_features, seed)[:, :4].astype(np.int32)
    return LBPPool((int(window[0]), int(window[1])), cells)
