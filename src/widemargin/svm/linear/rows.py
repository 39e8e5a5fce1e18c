"""Compiled operations on the rows of a dense or sparse matrix.

Each row has a constant appended, 1 with a bias and 0 without, so weights have `width + 1` entries, the bias last.
One type serves both layouts, which halves the compile time; the test of the layout is always predicted.
"""

from typing import NamedTuple

import numpy as np

from widemargin._runtime.jit import compiled, inlined
from widemargin._runtime.simd import VECTOR_BYTES, convert, element, fma, lane, load, prefetch, splat, store, total

LANES = VECTOR_BYTES // 8
_ROWS_AHEAD = 4
_PREFETCHED_LINES = 6  # of the cache; by then the processor has noticed the stream


class Rows(NamedTuple):
    """Row `i` is `values[starts[i]:stops[i]]`. Choosing rows copies only `starts` and `stops`."""

    values: np.ndarray  # float32 or float64
    columns: np.ndarray  # uint32, ascending within a row; empty for dense rows
    starts: np.ndarray
    stops: np.ndarray
    width: int
    constant: float


@inlined
def _wide(values: np.ndarray, at: int) -> np.ndarray:
    return convert(load(values, at, LANES), np.float64)


@inlined
def _dense_add(values: np.ndarray, start: int, count: int, scale: float, out: np.ndarray, offset: int) -> None:
    j = 0
    while j + LANES <= count:
        store(out, offset + j, fma(_wide(values, start + j), scale, load(out, offset + j)))
        j += LANES
    while j < count:
        out[np.uint64(offset + j)] += scale * element(values, start + j)
        j += 1


@inlined
def _sparse_add(rows: Rows, at: int, stop: int, scale: float, out: np.ndarray, offset: int) -> None:
    while at + 4 <= stop:
        terms = convert(load(rows.values, at, 4), np.float64) * scale
        for k in range(4):
            out[np.uint64(offset + element(rows.columns, at + k))] += lane(terms, k)
        at += 4
    while at < stop:
        out[np.uint64(offset + element(rows.columns, at))] += scale * element(rows.values, at)
        at += 1


@inlined
def row_dot(rows: Rows, i: int, weights: np.ndarray) -> float:
    """The product of row `i`, less its constant, with `weights`."""
    values, columns = rows.values, rows.columns
    start, stop = element(rows.starts, i), element(rows.stops, i)
    at, even, odd = start, 0.0, 0.0
    if len(columns):
        while at + 2 <= stop:
            even += element(values, at) * weights[element(columns, at)]
            odd += element(values, at + 1) * weights[element(columns, at + 1)]
            at += 2
        if at < stop:
            even += element(values, at) * weights[element(columns, at)]
        return even + odd
    first = second = splat(0.0, np.float64)
    while at + LANES <= stop:  # two sums take turns, so that neither waits for its last addition
        first, second = second, fma(_wide(values, at), load(weights, at - start), first)
        at += LANES
    while at < stop:
        even += element(values, at) * element(weights, at - start)
        at += 1
    return even + total(first + second)


@inlined
def row_add(rows: Rows, i: int, scale: float, out: np.ndarray, offset: int) -> None:
    """Add `scale` times row `i`, less its constant, to `out[offset:]`."""
    start, stop = element(rows.starts, i), element(rows.stops, i)
    if len(rows.columns):
        _sparse_add(rows, start, stop, scale, out, offset)
    else:
        _dense_add(rows.values, start, stop - start, scale, out, offset)


@inlined
def prefetch_row(rows: Rows, i: int) -> None:
    """Start to fetch row `i`. A count that followed its length would be mispredicted, and cost all the gain."""
    start = element(rows.starts, i)
    for line in range(_PREFETCHED_LINES):
        prefetch(rows.values, start + 8 * line)
    if len(rows.columns):
        for line in range(_PREFETCHED_LINES // 2):
            prefetch(rows.columns, start + 16 * line)


@compiled
def multiply(rows: Rows, first: int, last: int, weights: np.ndarray, out: np.ndarray) -> None:
    """`out[i] = x_i . weights` for `first <= i < last`."""
    bias = rows.constant * weights[rows.width]
    for i in range(first, last):
        prefetch_row(rows, min(i + _ROWS_AHEAD, last - 1))
        out[i] = row_dot(rows, i, weights) + bias


@compiled
def combine(rows: Rows, first: int, last: int, scales: np.ndarray, out: np.ndarray) -> None:
    """Add `scales[i] * x_i` to `out`."""
    scale_sum = 0.0
    for i in range(first, last):
        if i + _ROWS_AHEAD < last and scales[i + _ROWS_AHEAD] != 0:
            prefetch_row(rows, i + _ROWS_AHEAD)
        if scales[i] != 0:
            row_add(rows, i, scales[i], out, 0)
            scale_sum += scales[i]
    out[rows.width] += rows.constant * scale_sum


@compiled
def gram_product(rows: Rows, first: int, last: int, scales: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    """Add `scales[i] * x_i * (x_i . vector)` to `out`, reading each row once."""
    bias, scale_sum = rows.constant * vector[rows.width], 0.0
    for i in range(first, last):
        prefetch_row(rows, min(i + _ROWS_AHEAD, last - 1))
        scale = scales[i] * (row_dot(rows, i, vector) + bias)
        row_add(rows, i, scale, out, 0)
        scale_sum += scale
    out[rows.width] += rows.constant * scale_sum


@compiled
def add_outer_products(rows: Rows, first: int, last: int, scales: np.ndarray, gram: np.ndarray) -> None:
    """Add `scales[i] * x_i x_i'` to the lower triangle of the flat square `gram`."""
    size = rows.width + 1
    for i in range(first, last):
        if scales[i] == 0:
            continue
        start = rows.starts[i]
        for at in range(start, rows.stops[i]):
            scale = scales[i] * element(rows.values, at)
            if len(rows.columns):
                _sparse_add(rows, start, at + 1, scale, gram, element(rows.columns, at) * size)
            else:
                _dense_add(rows.values, start, at + 1 - start, scale, gram, (at - start) * size)
        row_add(rows, i, scales[i] * rows.constant, gram, rows.width * size)
        gram[size * size - 1] += scales[i] * rows.constant


@compiled
def accumulate_few(
    rows: Rows, scales: np.ndarray, out: np.ndarray, gram_scales: np.ndarray, gram: np.ndarray, most: float
) -> bool:
    """`combine` and `add_outer_products` on all rows, unless over `most` have a Gram scale. Say whether it did."""
    n_rows, n_changed = len(rows.starts), 0
    for i in range(n_rows):
        n_changed += gram_scales[i] != 0
    if n_changed <= most:
        combine(rows, np.int64(0), n_rows, scales, out)
        add_outer_products(rows, np.int64(0), n_rows, gram_scales, gram)
    return n_changed <= most


@compiled
def gather(rows: Rows, picked: np.ndarray, scales: np.ndarray, block: np.ndarray) -> None:
    """Fill the flat `block` with the rows `sqrt(|scales[i]|) * x_i` for `i` in `picked`."""
    size = rows.width + 1
    for k in range(len(picked)):
        prefetch_row(rows, picked[min(k + _ROWS_AHEAD, len(picked) - 1)])
        for j in range(size):
            block[np.uint64(k * size + j)] = 0.0
        root = np.sqrt(abs(scales[picked[k]]))
        row_add(rows, picked[k], root, block, k * size)
        block[k * size + rows.width] = root * rows.constant


@compiled(fastmath={"reassoc", "contract"})
def squared_norms(rows: Rows, first: int, last: int, out: np.ndarray) -> None:
    """The squared length of each row, less its constant."""
    for i in range(first, last):
        norm = 0.0
        for at in range(rows.starts[i], rows.stops[i]):
            value = np.float64(element(rows.values, at))
            norm += value * value
        out[i] = norm


@compiled
def gram_diagonal(rows: Rows, first: int, last: int, scales: np.ndarray, out: np.ndarray) -> None:
    """Add `scales[i] * x_i ** 2` to `out`."""
    for i in range(first, last):
        start = rows.starts[i]
        for at in range(start, rows.stops[i]):
            column = np.int64(element(rows.columns, at)) if len(rows.columns) else at - start
            out[column] += scales[i] * element(rows.values, at) * element(rows.values, at)
        out[rows.width] += scales[i] * rows.constant
