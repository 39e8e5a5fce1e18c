"""Tiles: the kernel among a few variables, which SMO solves in the processor's caches."""

import numpy as np

from widemargin.svm.gram import Gram
from widemargin.svm.kernel_pass import copy_stored_block
from widemargin.svm.products import Array
from widemargin.svm.resources import Resources
from widemargin.svm.smo import Tile

_NO_PICKS = np.empty(0, np.intp)


def _is_lazy(gram: Gram, size: int) -> bool:
    """A row made alone costs twice as much as one made with the rest, on one thread, but most are never needed."""
    return gram.has_plain_panels and gram.cost <= (128 if size > 1024 else 64 if size < 512 else 32)


def largest_tile(gram: Gram) -> int:
    """The size up to which a problem is best solved whole, on one tile."""
    return 2048 if _is_lazy(gram, 2048) else 1536 if gram.cost < 300 and gram.is_computed else 256


def _memory(gram: Gram, size: int, resources: Resources) -> Array:
    return resources.buffer("tile", size * gram.padded(size), gram.dtype).reshape(size, -1)


def stored_tile(gram: Gram, matrix: Array, picks: Array = _NO_PICKS) -> Tile:
    """A tile with every row present. ``picks`` makes it the source for tiles over parts of those picks."""
    nothing = np.empty(0, gram.dtype)
    return Tile(matrix, np.arange(len(matrix) + 1), picks, gram.kernel, matrix, nothing, nothing, 0)


def make_tile(gram: Gram, rows: Array, resources: Resources) -> Tile:
    """The kernel among ``rows``. It lasts until this thread makes another tile."""
    matrix = _memory(gram, len(rows), resources)
    targets, sources = gram.both_sides(rows, resources)
    if not _is_lazy(gram, len(rows)):
        gram.store_block(targets, sources, matrix, np.arange(len(rows)), resources)
        return stored_tile(gram, matrix)
    lines = np.full(len(rows) + 1, -1)
    lines[-1] = 0
    return Tile(
        matrix, lines, _NO_PICKS, gram.kernel, sources.values, targets.layout.values, sources.offsets, sources.n_columns
    )


def copy_tile(gram: Gram, stored: Array, lines: Array, columns: Array, resources: Resources) -> Tile:
    """The same from rows that are stored already: ``stored[lines][:, columns]``."""
    matrix = _memory(gram, len(lines), resources)
    resources.share_out(
        lambda a, b: copy_stored_block(stored, lines[a:b], columns, matrix[a:b]), len(lines), 60 * matrix.size
    )
    return stored_tile(gram, matrix)


class KeptTile:
    """The tile of a whole problem, kept while that problem is solved for one C after another on one thread."""

    MOST_ROWS = 3500  # Beyond this SMO waits on memory, and working sets are quicker.

    def __init__(self) -> None:
        self._tile: Tile | None = None

    def get(self, gram: Gram, rows: Array, resources: Resources) -> Tile:
        if self._tile is None or self._tile.matrix.dtype != gram.dtype:
            self._tile = make_tile(gram, rows, resources)
        return self._tile
