"""A large dense table with each value replaced by its bucket, which takes a small part of the time of sorting it.

A feature's buckets come from a rising, piecewise linear function through a few of its quantiles. Every step of that
function is monotone in floating point too, so a later bucket holds only larger values. How evenly the rows are spread
affects nothing but speed.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.jit import compiled
from widemargin._runtime.memory import aligned_empty
from widemargin._runtime.simd import VECTOR_BYTES, convert, element, fma, load, maximum, minimum, splat, store, where
from widemargin._runtime.threads import run_tasks, split_range
from widemargin.trees.intrinsics import put
from widemargin.trees.matrix import Matrix, prefetch_value, stored_value

Floats = NDArray[np.float64]
Codes = NDArray[np.uint16]
Rows = NDArray[np.int32]

# Four registers of values hide the latency of their sums.
_LANES = VECTOR_BYTES // 2
_PIECES, _TILE_ROWS, _VALUES_PER_TASK = 12, 128, 1 << 22
# The places in a feature's row of `_fit_pieces`.
_CENTRE, _OFFSET, _KNOTS, _SLOPES, _WIDTH = 0, 1, 2, _PIECES + 3, 2 * _PIECES + 3


def code_table(matrix: Matrix, rows: Rows, sample: Any, flags: Any, n_buckets: int, n_threads: int) -> Codes:
    """For each feature and row, twice the value's bucket plus the row's flag. The last bucket is for NaN.

    `sample` holds some of the rows, with each column sorted. The result is padded beyond the last row.
    """
    pieces = np.array([_fit_pieces(column, n_buckets - 1) for column in sample.T])
    codes = aligned_empty(len(pieces) * -(-len(rows) // _TILE_ROWS) * _TILE_ROWS, np.uint16).reshape(len(pieces), -1)
    padded = np.zeros(codes.shape[1], np.uint8)
    padded[: len(rows)] = flags
    run_tasks(
        lambda part: _write_codes(matrix, rows, part, pieces, n_buckets, padded, np.zeros(_TILE_ROWS), codes),
        split_range(len(rows), 1 + codes.size // _VALUES_PER_TASK, _TILE_ROWS),
        n_threads,
    )
    return codes


def _fit_pieces(ascending: NDArray[Any], n_buckets: int) -> Floats:
    """Pieces of equally many buckets. They hold fewer rows towards the ends, where few rows can change a gain much."""
    finite, pieces = ascending[np.abs(ascending) < np.float64(1e300)].astype(np.float64), np.zeros(_WIDTH)
    if len(finite):
        knots = finite[(np.sin(np.linspace(0, np.pi / 2, _PIECES + 1)) ** 2 * (len(finite) - 1)).round().astype(int)]
        centre = knots[_PIECES // 2]
        knots = knots - centre
        widths = np.diff(knots)
        slopes = (n_buckets - 2) / max(1, np.sum(widths > 1e-300)) / np.where(widths > 1e-300, widths, np.inf)
        pieces[:] = centre, 1 - (slopes * knots[:-1]).sum(), *knots, *slopes
    return pieces


@compiled(_nrt=False)
def _write_codes(
    matrix: Matrix,
    rows: Rows,
    part: tuple[int, int],
    pieces: Floats,
    n_buckets: int,
    flags: NDArray[np.uint8],
    tile: Floats,
    codes: Codes,
) -> None:
    for first in range(part[0], part[1], _TILE_ROWS):
        for feature in range(len(pieces)):
            at = feature * _WIDTH
            for index in range(min(_TILE_ROWS, part[1] - first)):
                position = element(rows, first + index) * matrix.row_step + feature * matrix.column_step
                prefetch_value(matrix, position + _TILE_ROWS * matrix.row_step)
                put(tile, index, stored_value(matrix, position))
            for index in range(0, _TILE_ROWS, _LANES):
                values = load(tile, index, _LANES) - element(pieces, at + _CENTRE)
                places = splat(element(pieces, at + _OFFSET), values)
                for piece in range(at, at + _PIECES):
                    low, high = element(pieces, piece + _KNOTS), element(pieces, piece + _KNOTS + 1)
                    places = fma(minimum(maximum(values, low), high), element(pieces, piece + _SLOPES), places)
                places = where(values == values, minimum(maximum(places, 0.0), n_buckets - 2), n_buckets - 1)
                found = convert(convert(places, np.int32), codes) * 2 + convert(
                    load(flags, first + index, _LANES), codes
                )
                store(codes, feature * codes.shape[1] + first + index, found)
