"""Features of many equal-sized patches at once, with the values that a scan gives the same pixels."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from widemargin._runtime.jit import compiled, inlined
from widemargin._runtime.memory import read_only
from widemargin._runtime.simd import convert, element, lane, load, store
from widemargin._runtime.threads import run_tasks, split_range, thread_count
from widemargin.features.haar import OPENCV_MIN_CONTRAST, HaarPool
from widemargin.features.integral import fill_tilted, fill_upright
from widemargin.features.kernels import HAAR_CORNERS, LANES, LBP_CORNERS, haar_response, lbp_code
from widemargin.features.lbp import LBPPool
from widemargin.features.placement import Size

# The integrals of this many 24 x 24 patches stay in the second-level cache while every feature reads them.
_PATCHES_PER_PASS = 256
_VALUES_PER_TASK = 1 << 21

_known_rows: WeakKeyDictionary[HaarPool | LBPPool, tuple[np.ndarray, int]] = WeakKeyDictionary()


class PatchTable(NamedTuple):
    """The integral images of ``count`` patches: a row for each corner and a column for each patch.

    ``sums`` holds the upright corners, then the tilted ones if ``tilted``. Its columns and ``inverse_norms``
    are padded to whole vectors. A norm is area times standard deviation, of the patch less a one-pixel border.
    ``contrasty`` says which patches a Haar cascade looks at.
    """

    sums: np.ndarray
    inverse_norms: np.ndarray
    contrasty: np.ndarray
    count: int  # type: ignore[assignment]
    window: Size
    tilted: bool


def patch_table(patches: np.ndarray, tilted: bool = False, min_contrast: float = OPENCV_MIN_CONTRAST) -> PatchTable:
    """The table of (n, height, width) patches: int32 for uint8 pixels, and float64 for any others."""
    count, height, width = patches.shape
    # An odd number of cache lines to a row spreads the rows over the cache's sets.
    columns = (-(-count // 16) | 1) * 16
    exact = patches.dtype == np.uint8
    sums = np.zeros(((1 + tilted) * (height + 1) * (width + 1), columns), np.int32 if exact else np.float64)
    planes = sums.reshape(-1, height + 1, width + 1, columns)[..., :count]
    pixels = np.ascontiguousarray(patches.transpose(1, 2, 0))
    fill_upright(pixels, planes[0])
    if tilted:
        fill_tilted(pixels, planes[1])

    inner = pixels[1:-1, 1:-1]
    squares = np.einsum("yxn,yxn->n", inner, inner, dtype=np.uint32 if exact else np.float64)
    area = (width - 2) * (height - 2)
    spread = area * squares.astype(np.float64) - inner.sum(axis=(0, 1), dtype=np.float64) ** 2
    # In a flat patch of floats, what is left of the spread is rounding error.
    varies = spread > (0 if exact else 1e-12 * area * squares)
    inverse_norms = np.zeros(columns, np.float32)
    inverse_norms[:count][varies] = 1 / np.sqrt(spread[varies])
    contrasty = varies & (area * inverse_norms[:count].astype(np.float64) < 1 / min_contrast)
    return PatchTable(sums, inverse_norms, contrasty, count, (width, height), tilted)


def haar_values(pool: HaarPool, table: PatchTable, n_jobs: int | None = 1) -> np.ndarray:
    """Float32 (features, patches): each response times the patch's inverse norm, which is 0 for a flat patch."""
    rows, values = _corner_rows(pool, table), np.empty((len(pool), table.count), np.float32)
    weights = read_only(np.ascontiguousarray(pool.weights, np.float32).reshape(len(pool), 3))

    def fill(part: slice) -> None:
        _fill_haar_values(table.sums, table.inverse_norms, rows[part], weights[part], values[part])

    _in_parts(fill, len(pool), table, n_jobs)
    return values


def lbp_codes(pool: LBPPool, table: PatchTable, n_jobs: int | None = 1) -> np.ndarray:
    """The uint8 (features, patches) codes."""
    rows, codes = _corner_rows(pool, table), np.empty((len(pool), table.count), np.uint8)
    _in_parts(lambda part: _fill_lbp_codes(table.sums, rows[part], codes[part]), len(pool), table, n_jobs)
    return codes


def _corner_rows(pool: HaarPool | LBPPool, table: PatchTable) -> np.ndarray:
    # Working these out takes ten times as long as the features of one patch.
    if pool not in _known_rows:
        rows = np.ascontiguousarray(pool.corner_rows(), np.int32)
        _known_rows[pool] = rows, rows.view(np.uint32).max(initial=0)
    rows, last = _known_rows[pool]
    if pool.window != table.window or last >= len(table.sums):
        size = "{}x{}".format(*table.window)
        raise ValueError(f"These features do not fit a table of {size} patches made with tilted={table.tilted}.")
    return rows


def _in_parts(fill: Any, n_features: int, table: PatchTable, n_jobs: int | None) -> None:
    if n_features:
        n_parts = -(-n_features * max(table.count, LANES) // _VALUES_PER_TASK)
        run_tasks(fill, [slice(*part) for part in split_range(n_features, n_parts)], thread_count(n_jobs))


@inlined
def _locate(rows: np.ndarray, feature: int, n_corners: int, pitch: int, offsets: np.ndarray) -> None:
    for corner in range(n_corners):
        offsets[corner] = element(rows, feature * n_corners + corner) * pitch


@inlined
def _store_part(out: np.ndarray, row: int, column: int, vector: Any) -> None:
    count = out.shape[1]
    if column + LANES <= count:
        store(out, row * count + column, vector)
    elif row * count + column + LANES <= out.size and count < LANES:
        store(out, row * count, vector)  # The rows that this runs into are yet to be written.
    else:
        for index in range(count - column):
            out[row, column + index] = lane(vector, index)


@compiled
def _fill_haar_values(
    sums: np.ndarray, inverse_norms: np.ndarray, rows: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    (n_features, count), offsets = out.shape, np.empty(HAAR_CORNERS, np.int64)
    for start in range(0, count, _PATCHES_PER_PASS):
        for feature in range(n_features):
            _locate(rows, feature, HAAR_CORNERS, sums.shape[1], offsets)
            for patch in range(start, min(start + _PATCHES_PER_PASS, count), LANES):
                response = haar_response(sums, patch, offsets, 0, weights, feature * 3)
                _store_part(out, feature, patch, response * load(inverse_norms, patch, LANES))


@compiled
def _fill_lbp_codes(sums: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    (n_features, count), offsets = out.shape, np.empty(LBP_CORNERS, np.int64)
    for start in range(0, count, _PATCHES_PER_PASS):
        for feature in range(n_features):
            _locate(rows, feature, LBP_CORNERS, sums.shape[1], offsets)
            for patch in range(start, min(start + _PATCHES_PER_PASS, count), LANES):
                code = lbp_code(sums, patch, offsets, 0)
                _store_part(out, feature, patch, convert(code, np.uint8))
