"""The first half of the kernel pass: t = x.z + offset(x) + offset(z) for one panel of targets and a few sources.

Targets lie across the lanes of a vector. Each source is read a number at a time and broadcast, so it may be sparse.
Every way of storing the two sides has one function here, chosen at compile time by the type of the targets.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

from widemargin._runtime.jit import inlined
from widemargin._runtime.simd import element, fma, load, splat, store
from widemargin.svm.kernel import panel_width

Array = NDArray[Any]

# Dense sources taken together. Each target vector that is loaded then feeds this many multiply-adds.
GROUP = 6


class DenseRows(NamedTuple):
    """Rows ``picks`` of a row-major matrix, of which ``n_columns`` are real."""

    values: Array
    offsets: Array
    picks: Array
    n_columns: int


class SparseRows(NamedTuple):
    """Rows ``picks`` of a CSR matrix with sorted, distinct columns."""

    values: Array
    offsets: Array
    picks: Array
    columns: Array
    starts: Array


class DensePanels(NamedTuple):
    """Dense targets: panel after panel, each ``depth`` columns of ``panel_width`` rows."""

    values: Array
    offsets: Array
    depth: int


class SparsePanels(NamedTuple):
    """Sparse targets, which are spread into a dense panel of at most ``n_lines`` when their turn comes."""

    rows: SparseRows
    offsets: Array
    n_lines: int


class DenseDistances(NamedTuple):
    """Targets for which t = ``factor`` * |x - z|^2 comes from differences, where dot products would cancel."""

    panels: DensePanels
    factor: float


class SparseDistances(NamedTuple):
    """The same for sparse targets."""

    rows: SparseRows
    factor: float


class Columns(NamedTuple):
    """Targets that are columns of a stored matrix, whose rows are the sources: t = ``factor`` * entry + ``shift``."""

    picks: Array
    factor: float = 1.0
    shift: float = 0.0


class Scratch(NamedTuple):
    """One thread's memory. ``panel`` has a line for each column in use by the current sparse targets, and ``line_of``
    finds it; line 0 serves all other columns. Both are all zero between panels."""

    batch: Array
    panel: Array
    line_of: Array


@inlined
def _dense(targets: DensePanels, first: int, sources: DenseRows, start: int, count: int, scratch: Scratch) -> None:
    batch, panels, rows, picks = scratch.batch, targets.values, sources.values, sources.picks
    width, stride, last = panel_width(batch), rows.shape[1], start + count - 1
    offsets = load(targets.offsets, first, width)
    for done in range(0, count, GROUP):
        at = start + done
        p0, p1, p2 = element(picks, at), element(picks, min(at + 1, last)), element(picks, min(at + 2, last))
        p3, p4 = element(picks, min(at + 3, last)), element(picks, min(at + 4, last))
        p5 = element(picks, min(at + 5, last))
        s0 = s1 = s2 = s3 = s4 = s5 = splat(0, offsets)
        for column in range(sources.n_columns):
            x = load(panels, first * targets.depth + column * width, width)
            s0 = fma(x, element(rows, p0 * stride + column), s0)
            s1 = fma(x, element(rows, p1 * stride + column), s1)
            s2 = fma(x, element(rows, p2 * stride + column), s2)
            s3 = fma(x, element(rows, p3 * stride + column), s3)
            s4 = fma(x, element(rows, p4 * stride + column), s4)
            s5 = fma(x, element(rows, p5 * stride + column), s5)
        store(batch, done * width, s0 + (offsets + element(sources.offsets, p0)))
        store(batch, (done + 1) * width, s1 + (offsets + element(sources.offsets, p1)))
        store(batch, (done + 2) * width, s2 + (offsets + element(sources.offsets, p2)))
        store(batch, (done + 3) * width, s3 + (offsets + element(sources.offsets, p3)))
        store(batch, (done + 4) * width, s4 + (offsets + element(sources.offsets, p4)))
        store(batch, (done + 5) * width, s5 + (offsets + element(sources.offsets, p5)))


@inlined
def _spread(rows: SparseRows, first: int, scratch: Scratch, step: int) -> None:
    """Step 0 writes a panel of sparse targets out, step 1 clears its values, and step 2 clears its lines."""
    width, panel, line_of = panel_width(scratch.batch), scratch.panel, scratch.line_of
    spare = width
    for lane in range(min(width, len(rows.picks) - first)):
        row = element(rows.picks, first + lane)
        for entry in range(element(rows.starts, row), element(rows.starts, row + 1)):
            column = np.uintp(element(rows.columns, entry))
            if step == 0:
                is_new = line_of[column] == 0  # Unpredictable, so it is used as a number.
                line_of[column] += spare * is_new
                spare += width * is_new
                panel[np.uintp(line_of[column] + lane)] = element(rows.values, entry)
            elif step == 1:
                panel[np.uintp(line_of[column] + lane)] = 0
            else:
                line_of[column] = 0


@inlined
def _add_entry(total: Any, sources: SparseRows, entry: int, scratch: Scratch) -> Any:
    line = element(scratch.line_of, element(sources.columns, entry))
    return fma(load(scratch.panel, line, panel_width(scratch.panel)), element(sources.values, entry), total)


@inlined
def _sparse(targets: SparsePanels, first: int, sources: SparseRows, start: int, count: int, scratch: Scratch) -> None:
    width = panel_width(scratch.batch)
    if start == 0:
        _spread(targets.rows, first, scratch, 0)
    offsets = load(targets.offsets, first, width)
    for done in range(count):
        row = element(sources.picks, start + done)
        entry, stop = element(sources.starts, row), element(sources.starts, row + 1)
        even = odd = splat(0, offsets)  # Two sums hide the latency of the additions.
        while entry + 1 < stop:
            even, odd = _add_entry(even, sources, entry, scratch), _add_entry(odd, sources, entry + 1, scratch)
            entry += 2
        if entry < stop:
            even = _add_entry(even, sources, entry, scratch)
        store(scratch.batch, done * width, even + odd + (offsets + element(sources.offsets, row)))
    if start + count == len(sources.picks):
        _spread(targets.rows, first, scratch, 1)
        _spread(targets.rows, first, scratch, 2)


@inlined
def _dense_distances(
    targets: DenseDistances, first: int, sources: DenseRows, start: int, count: int, scratch: Scratch
) -> None:
    width, panels = panel_width(scratch.batch), targets.panels
    for done in range(count):
        row = sources.picks[start + done]
        total = splat(0, scratch.batch, width)
        for column in range(sources.n_columns):
            difference = load(panels.values, first * panels.depth + column * width, width) - sources.values[row, column]
            total = fma(difference, difference, total)
        store(scratch.batch, done * width, total * targets.factor)


@inlined
def _sparse_distances(
    targets: SparseDistances, first: int, sources: SparseRows, start: int, count: int, scratch: Scratch
) -> None:
    width, rows = panel_width(scratch.batch), targets.rows
    for done in range(count):
        source = sources.picks[start + done]
        for lane in range(min(width, len(rows.picks) - first)):
            target = rows.picks[first + lane]
            i, i_stop = rows.starts[target], rows.starts[target + 1]
            j, j_stop = sources.starts[source], sources.starts[source + 1]
            total = 0.0
            while i < i_stop or j < j_stop:
                takes_i = i < i_stop and (j == j_stop or rows.columns[i] <= sources.columns[j])
                takes_j = j < j_stop and (i == i_stop or sources.columns[j] <= rows.columns[i])
                difference = (rows.values[i] if takes_i else 0.0) - (sources.values[j] if takes_j else 0.0)
                total += difference * difference
                i, j = i + takes_i, j + takes_j
            scratch.batch[done * width + lane] = total * targets.factor


@inlined
def _columns(targets: Columns, first: int, sources: DenseRows, start: int, count: int, scratch: Scratch) -> None:
    width, matrix = panel_width(scratch.batch), sources.values
    for done in range(count):
        row = element(sources.picks, start + done) * matrix.shape[1]
        for lane in range(min(width, len(targets.picks) - first)):
            scratch.batch[np.uintp(done * width + lane)] = element(matrix, row + element(targets.picks, first + lane))
    for done in range(count):
        store(scratch.batch, done * width, fma(load(scratch.batch, done * width, width), targets.factor, targets.shift))


_BY_TARGETS = {
    DensePanels: _dense,
    SparsePanels: _sparse,
    DenseDistances: _dense_distances,
    SparseDistances: _sparse_distances,
    Columns: _columns,
}


def fill_batch(targets: Any, first: int, sources: Any, start: int, count: int, scratch: Scratch) -> None:
    """Write a line of ``scratch.batch`` for each of ``count`` sources from ``start``, against the panel that begins
    at target ``first``. A sparse panel must meet all the sources, in order, before the next panel starts."""
    raise NotImplementedError("only compiled code can call this")


@overload(fill_batch, strict=False, jit_options={"forceinline": True, "_nrt": False, "no_cpython_wrapper": True})
def _choose(targets: Any, first: Any, sources: Any, start: Any, count: Any, scratch: Any) -> Any:
    return _BY_TARGETS[targets.instance_class]
