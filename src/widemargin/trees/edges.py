"""Where to cut each feature into bins, and which bin a value falls in.

A feature with few distinct values is cut halfway between them, and any other at its weighted quantiles. Bin b holds
the values above edge b - 1 and up to edge b.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.jit import compiled, inlined
from widemargin._runtime.simd import bits, count_bits, element, load
from widemargin.trees.columns import SortedColumns, map_sorted_columns
from widemargin.trees.intrinsics import as_int
from widemargin.trees.matrix import midpoint

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

SAMPLE_ROWS = 200_000
# A search compares a value with every 16th edge at once, and then with the 16 of one group.
GROUP = 16


class Edges(NamedTuple):
    """For each feature, from a sample of its rows; and all the edges, one feature after another."""

    n_edges: Integers
    n_missing: Integers
    common: Floats
    uncommon_share: Floats
    values: Floats


def find_edges(
    X: Any, rows: NDArray[np.int32], weights: Floats | None, max_bins: int, min_leaf: int, seed: int, n_threads: int
) -> Edges:
    """Cut the features of ``X[rows]``, leaving out edges that no split could use for lack of `min_leaf` rows."""
    if len(rows) > SAMPLE_ROWS:
        chosen = np.sort(np.random.default_rng(seed).choice(len(rows), SAMPLE_ROWS, replace=False, shuffle=False))
        rows, weights, min_leaf = rows[chosen], None if weights is None else weights[chosen], 1
    row_weights = np.empty(0) if weights is None else np.array(weights)
    total = float(len(rows) if weights is None else weights.sum())

    def cut(block: SortedColumns) -> Edges:
        lengths = np.diff(block.starts)
        n_edges, n_missing = np.zeros((2, len(lengths)), np.int64)
        values, distinct = np.empty(np.minimum(lengths, max_bins).sum()), np.empty((3, lengths.max() + 1))
        _cut_columns(block, row_weights, len(rows), total, max_bins, min_leaf, distinct, n_edges, n_missing, values)
        return Edges(n_edges, n_missing, block.common, lengths / len(rows), values[: n_edges.sum()])

    blocks = map_sorted_columns(cut, X, rows, n_threads, with_rows=weights is not None)
    return Edges(*map(np.concatenate, zip(*blocks, strict=True)))


@inlined
def _list_distinct(block: SortedColumns, column: int, weights: Floats, n_rows: int, total: float, out: Floats) -> int:
    """Write each distinct value with the weight and number of the rows up to it, and return how many there are."""
    start, stop, common = block.starts[column], block.starts[column + 1], block.common[column]
    n_common = n_rows - (stop - start)
    common_weight = total if weights.size else np.float64(n_common)
    for entry in range(start, stop if weights.size else start):
        common_weight -= element(weights, element(block.rows, entry))
    last, weight, count, previous, entry = -1, 0.0, 0, np.nan, start
    while True:
        value = element(block.values, entry) if entry < stop else np.nan
        if n_common and not value < common:
            value, weight, count, n_common = common, weight + max(common_weight, 0.0), count + n_common, 0
        elif value == value:
            weight += element(weights, element(block.rows, entry)) if weights.size else 1.0
            count, entry = count + 1, entry + 1
        else:
            return last + 1
        last += value != previous
        place = np.uint64(last)
        out[0, place], out[1, place], out[2, place], previous = value, weight, count, value


@compiled(_nrt=False)
def _cut_columns(
    block: SortedColumns,
    weights: Floats,
    n_rows: int,
    total: float,
    max_bins: int,
    min_leaf: int,
    distinct: Floats,
    n_edges: Integers,
    n_missing: Integers,
    edges: Floats,
) -> None:
    cursor = 0
    for column in range(len(n_edges)):
        n_distinct = _list_distinct(block, column, weights, n_rows, total, distinct)
        if n_distinct == 0:
            continue
        weight, count = distinct[1, n_distinct - 1], distinct[2, n_distinct - 1]
        n_missing[column] = n_rows - as_int(count)
        first, quantile, rounding = cursor, 1, 1e-12 * weight * max_bins
        for index in range(n_distinct - 1):
            edge = midpoint(distinct[0, index], distinct[0, index + 1])
            if n_distinct > max_bins:
                reached = distinct[1, index] * max_bins
                if quantile == max_bins or reached < quantile * weight - rounding:
                    continue
                if reached > quantile * weight + rounding:
                    edge = distinct[0, index]
                while quantile < max_bins and reached >= quantile * weight - rounding:
                    quantile += 1
            if min(distinct[2, index], count - distinct[2, index]) + n_missing[column] >= min_leaf:
                edges[cursor] = edge
                cursor += 1
        n_edges[column] = cursor - first


def search_tables(n_edges: Integers, values: Floats) -> tuple[Integers, Floats]:
    """Lay edges out for `bin_of`. Returns each column's start and the tables.

    From its start, a column has its edges and then infinities. The GROUP places before hold each group's last edge.
    """
    n_groups = n_edges // GROUP + 1
    stops = np.cumsum((n_groups + 1) * GROUP)
    starts = stops - n_groups * GROUP
    tables = np.full(stops.max(initial=0), np.inf)
    column = np.repeat(np.arange(len(n_edges)), n_edges)
    rank = np.arange(len(values)) - (np.cumsum(n_edges) - n_edges)[column]
    tables[starts[column] + rank] = values
    last = rank % GROUP == GROUP - 1
    tables[starts[column[last]] - GROUP + rank[last] // GROUP] = values[last]
    return starts, tables


@inlined
def bin_of(value: float, tables: Floats, start: int, n_bins: int) -> int:
    """The bin of a value, or `n_bins` for NaN."""
    if n_bins == 2:
        found = as_int(element(tables, start) < value)
    else:
        found = GROUP * count_bits(bits(load(tables, start - GROUP, GROUP) < value)) if n_bins > GROUP else 0
        found += count_bits(bits(load(tables, start + found, GROUP) < value))
    return found if value == value else n_bins
