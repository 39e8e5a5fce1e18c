"""Features of many equal-sized patches at once, with the values that a scan gives the same pixels."""

from collections.abc import Callable
from typing import Any

import numpy as np

from widemargin._runtime.jit import compiled, inlined
from widemargin._runtime.memory import read_only
from widemargin._runtime.simd import convert, element, lane, load, splat, store
from widemargin._runtime.threads import run_tasks, split_range, thread_count
from widemargin.features.haar import HaarPool
from widemargin.features.kernels import (
    HAAR_CORNERS,
    LANES,
    LBP_CORNERS,
    haar_response,
    lbp_code,
    locate_grid,
    locate_rectangle,
)
from widemargin.features.lbp import LBPPool
from widemargin.features.patch_table import PatchTable

# The integrals of this many 24 x 24 patches stay in the second-level cache while every feature reads them.
_PATCHES_PER_PASS = 256
_VALUES_PER_TASK = 1 << 20


def haar_values(pool: HaarPool, table: PatchTable, n_jobs: int | None = 1) -> np.ndarray:
    """Float32 (features, patches): each response times the patch's inverse norm, which is 0 for a flat patch."""
    values = np.empty((len(pool), table.count), np.float32)
    rects, weights = _plain(pool.rects, np.int32), _plain(pool.weights, np.float32)
    tilted = _plain(pool.tilted, np.bool_)

    def fill(part: slice) -> bool:
        features = rects[part], weights[part], tilted[part]
        return bool(_fill_haar_values(table.sums, table.inverse_norms, *table.window, *features, values[part]))

    _in_parts(fill, pool, table, n_jobs)
    return values


def lbp_codes(pool: LBPPool, table: PatchTable, n_jobs: int | None = 1) -> np.ndarray:
    """The uint8 (features, patches) codes."""
    cells, codes = _plain(pool.cells, np.int32), np.empty((len(pool), table.count), np.uint8)
    _in_parts(lambda part: _fill_lbp_codes(table.sums, table.window[0], cells[part], codes[part]), pool, table, n_jobs)
    return codes


def _plain(array: np.ndarray, dtype: type) -> np.ndarray:
    return read_only(np.ascontiguousarray(array, dtype))


def _in_parts(fill: Callable[[slice], bool], pool: HaarPool | LBPPool, table: PatchTable, n_jobs: int | None) -> None:
    """``fill`` stops and returns False at a feature that would read outside the table."""
    n_parts = -(-len(pool) * max(table.count, LANES) // _VALUES_PER_TASK)
    parts = [slice(*part) for part in split_range(len(pool), n_parts)]
    if pool.window != table.window or not all(run_tasks(fill, parts, thread_count(n_jobs))):
        size = "{}x{}".format(*table.window)
        raise ValueError(f"These features do not fit a table of {size} patches made with tilted={table.tilted}.")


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


@inlined
def _inside(sums: np.ndarray, offset: int) -> bool:
    return bool(np.uint64(offset) < np.uint64(sums.size))


@compiled
def _fill_haar_values(
    sums: np.ndarray,
    inverse_norms: np.ndarray,
    width: int,
    height: int,
    rects: np.ndarray,
    weights: np.ndarray,
    tilted: np.ndarray,
    out: np.ndarray,
) -> bool:
    (n_features, count), offsets = out.shape, np.empty(HAAR_CORNERS, np.int64)
    across = sums.shape[1]
    down = across * (width + 1)
    for start in range(0, count, _PATCHES_PER_PASS):
        for feature in range(n_features):
            is_tilted = element(tilted, feature)
            for rect in range(3):
                if rect == 2 and element(weights, 3 * feature + 2) == 0:
                    break
                corners = locate_rectangle(rects, 3 * feature + rect, is_tilted, across, down)
                for corner in range(4):
                    offset = offsets[4 * rect + corner] = corners[corner] + is_tilted * down * (height + 1)
                    if not _inside(sums, offset):
                        return False
            if count == 1:  # LLVM then drops the other lanes, which saves a fifth.
                response = haar_response(sums, 0, offsets, 0, weights, feature * 3)
                out[np.uint64(feature), 0] = lane(response, 0) * inverse_norms[0]
                continue
            patch, end = start, min(start + _PATCHES_PER_PASS, count)
            while patch < end:
                response = haar_response(sums, patch, offsets, 0, weights, feature * 3)
                _store_part(out, feature, patch, response * load(inverse_norms, patch, LANES))
                patch += LANES
    return True


@compiled
def _fill_lbp_codes(sums: np.ndarray, width: int, cells: np.ndarray, out: np.ndarray) -> bool:
    (n_features, count), offsets = out.shape, np.empty(LBP_CORNERS, np.int64)
    for start in range(0, count, _PATCHES_PER_PASS):
        for feature in range(n_features):
            locate_grid(cells, feature, sums.shape[1], sums.shape[1] * (width + 1), offsets)
            for corner in range(LBP_CORNERS):
                if not _inside(sums, offsets[corner]):
                    return False
            for patch in range(start, min(start + _PATCHES_PER_PASS, count), LANES):
                code = lbp_code(sums, patch, offsets, 0, splat(0, sums, LANES))
                _store_part(out, feature, patch, convert(convert(code, np.int32), np.uint8))
    return True
