"""Class weights for each value of each feature, kept from one tree's root to the next.

A `run` is the entries of a segment that share a value, and a `cell` is a run's rows of one class. Boosting rescales
all the rows of a class alike unless some leaf voted for it, so after a stump only two classes' cells have to be summed
again. That pays where features have few values; other tables get no cells.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.jit import compiled, inlined
from widemargin._runtime.simd import element, load, splat, store, total
from widemargin.trees.intrinsics import as_int, put
from widemargin.trees.presorted import MISSING, SEGMENTS, PresortedTable

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

CLASS_LANES = 8
_LEAST_ENTRIES_PER_CELL = 4
# Weights that were rescaled alike differ from a common multiple by their rounding.
_ROUNDING = 1e-14


class ClassCells(NamedTuple):
    """A cell's number is its run times `width`, plus its class. The last run holds all rows."""

    width: int
    #: Each segment's first run, and each run's first entry.
    first_runs: Integers
    run_starts: Integers
    #: Cell c has ``rows[starts[c]:starts[c + 1]]``.
    starts: Integers
    rows: NDArray[np.uint32]
    #: Each cell's sum of `summed_weights`, which times its class's factor are the present weights.
    sums: Floats
    summed_weights: Floats
    factors: Floats
    #: The number of classes whose `sums` are out of date, and then those classes.
    stale: Integers


def find_cells(table: PresortedTable, labels: NDArray[np.int32], width: int) -> ClassCells:
    """`width` is the number of classes, rounded up to CLASS_LANES. With 0, or too many runs, `sums` is empty."""
    first_runs, n_runs = np.empty(len(table.starts) if width else 0, np.int64), 0
    run_starts = np.empty(len(table.entries) // (_LEAST_ENTRIES_PER_CELL * width) + 1 if width else 0, np.int64)
    if width:
        n_runs = _list_runs(table.starts, table.entries, first_runs, run_starts)
    cells = ClassCells(
        width=width,
        first_runs=first_runs,
        run_starts=run_starts[: n_runs + 1].copy(),
        starts=np.zeros(n_runs * width + 1, np.int64),
        rows=np.empty(table.starts[-1] if n_runs else 0, np.uint32),
        sums=np.zeros(n_runs * width),
        summed_weights=np.zeros(len(labels) if n_runs else 0),
        factors=np.ones(width),
        stale=np.zeros(width + 1, np.int64),
    )
    if n_runs:
        _group_rows(table.entries, labels, cells)
    return cells


@compiled(_nrt=False)
def _list_runs(starts: Integers, entries: NDArray[np.uint32], first_runs: Integers, run_starts: Integers) -> int:
    """Returns the number of runs, or 0 if they do not fit."""
    n_runs = 0
    for segment in range(len(starts) - 1):
        first_runs[segment], start = n_runs, starts[segment]
        stop = min(start + 1, starts[segment + 1]) if segment % SEGMENTS == MISSING else starts[segment + 1]
        for index in range(start, stop):
            if index == start or element(entries, index) & 1:
                if n_runs + 1 == len(run_starts):
                    return 0
                put(run_starts, n_runs, index)
                n_runs += 1
    first_runs[len(starts) - 1], run_starts[n_runs] = n_runs, starts[len(starts) - 1]
    return n_runs


@compiled(_nrt=False)
def _group_rows(entries: NDArray[np.uint32], labels: NDArray[np.int32], cells: ClassCells) -> None:
    """A counting sort of each run. A cell's cursor ends as the next one's start."""
    starts, rows = cells.starts, cells.rows
    for run in range(len(cells.run_starts) - 1):
        start, stop, cursors = cells.run_starts[run], cells.run_starts[run + 1], run * cells.width + 1
        for index in range(start, stop):
            cursor = cursors + element(labels, as_int(element(entries, index)) >> 1)
            put(starts, cursor, element(starts, cursor) + 1)
        first = start
        for cursor in range(cursors, cursors + cells.width):
            count = element(starts, cursor)
            put(starts, cursor, first)
            first += count
        for index in range(start, stop):
            row = as_int(element(entries, index)) >> 1
            cursor = cursors + element(labels, row)
            place = element(starts, cursor)
            put(rows, place, row)
            put(starts, cursor, place + 1)


@inlined
def follow_weights(cells: ClassCells, weights: Floats) -> None:
    """Find the factor of each class whose rows were all rescaled alike, and list the others as stale."""
    rows, summed, n_stale = cells.rows, cells.summed_weights, 0
    for label in range(cells.width):
        cell = len(cells.sums) - cells.width + label
        start, stop = element(cells.starts, cell), element(cells.starts, cell + 1)
        if start == stop:
            continue
        factor, index = element(weights, element(rows, start)) / element(summed, element(rows, start)), start
        while index < stop:
            weight = element(weights, element(rows, index))
            if not abs(weight - factor * element(summed, element(rows, index))) <= _ROUNDING * weight:
                break
            index += 1
        if index < stop:
            factor, n_stale = 1.0, n_stale + 1
            put(cells.stale, n_stale, label)
            for index in range(start, stop):
                put(summed, element(rows, index), element(weights, element(rows, index)))
        put(cells.factors, label, factor)
    put(cells.stale, 0, n_stale)


@inlined
def add_run(cells: ClassCells, run: int, out: Floats, at: int) -> float:
    """Add a run's class weights to `out` from a flat position on, and return their total."""
    rows, summed, first = cells.rows, cells.summed_weights, run * cells.width
    for place in range(element(cells.stale, 0)):
        cell = first + element(cells.stale, place + 1)
        start, stop, even, odd = element(cells.starts, cell), element(cells.starts, cell + 1), 0.0, 0.0
        for index in range(start, stop):
            even, odd = odd + element(summed, element(rows, index)), even
        put(cells.sums, cell, even + odd)
    weight = splat(0.0, out, CLASS_LANES)
    for label in range(0, cells.width, CLASS_LANES):
        added = load(cells.sums, first + label, CLASS_LANES) * load(cells.factors, label, CLASS_LANES)
        store(out, at + label, load(out, at + label, CLASS_LANES) + added)
        weight = weight + added
    return total(weight)
