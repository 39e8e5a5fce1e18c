"""Kernel matrices that are never stored whole: any block of one, or any weighted sum of its rows, on demand.

``make_gram`` chooses how the rows are held. Sources and targets are two layouts of rows (see ``products``); those of
one Gram may meet those of another that was made from it by ``over``, which is how new rows are predicted.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from widemargin._runtime.exponential import LOG2_E
from widemargin._runtime.memory import aligned_empty, read_only
from widemargin.svm import products
from widemargin.svm.kernel import LINEAR, PANEL_BYTES, POLYNOMIAL, RBF, Kernel
from widemargin.svm.kernel_pass import BATCH, Sink, kernel_pass
from widemargin.svm.packing import SQUARE, gather_rows, pack_panels, squared_norms
from widemargin.svm.products import Array
from widemargin.svm.resources import Resources
from widemargin.svm.rows import Moments, is_better_sparse, measure, to_dense, to_sparse

# The RBF exponent from dot products is off by gamma * |x|^2 roundings. Past this, it comes from differences.
_LARGEST_EXPANDED_NORM = 1e4
_LARGEST_SPARSE_NORM = 50.0  # Dense input stays dense, and so centred, past this.
_SOURCE_RUN_BYTES = 1 << 18  # Sources stay in the second-level cache while the panels pass by.
_KERNEL_COST = 12  # An exponential and the weighted sum, in multiply-adds.
_NO_INDICES = np.empty(0, np.intp)
_NO_SUMS = np.empty((0, 0))


class Targets(NamedTuple):
    """Rows laid out in panels. ``length`` is their count, rounded up to whole panels."""

    layout: Any
    length: int


class Gram(ABC):
    """The kernel between rows, at one precision. ``cost`` is the multiply-adds in a dot product."""

    X: Any
    dtype: np.dtype[Any] = np.dtype(np.float64)
    allows_float32 = True
    has_plain_panels = False
    is_computed = True

    def __init__(self, kernel: Kernel, norms: Array, cost: float) -> None:
        self.kernel, self.norms, self.cost = kernel, norms, cost
        # A linear kernel's sums cost next to nothing in either precision.
        self.allows_float32 = self.allows_float32 and kernel.kind != LINEAR

    @abstractmethod
    def sources(self, rows: Array) -> Any:
        """The given rows as sources."""

    @abstractmethod
    def targets(self, rows: Array, resources: Resources, purpose: str | None = None) -> Targets:
        """The given rows as targets. With a ``purpose`` they last until this thread names that purpose again."""

    def both_sides(self, rows: Array, resources: Resources) -> tuple[Targets, Any]:
        """The given rows as targets and as sources, until this thread's next call."""
        return self.targets(rows, resources), self.sources(rows)

    def over(self, X: Any, resources: Resources) -> "Gram":
        """The same kernel, centring and layout over the rows of another canonical matrix."""
        raise NotImplementedError

    @cached_property
    def single(self) -> Self:
        """The same in float32."""
        other = copy(self)
        other.dtype = np.dtype(np.float32)
        for name in ("offsets", "_rows"):
            vars(other).pop(name, None)
        return other

    @property
    def width(self) -> int:
        return PANEL_BYTES // self.dtype.itemsize

    @property
    def rounding(self) -> float:
        """One unit in the last place of 1."""
        return 2.0**-23 if self.dtype.itemsize == 4 else 2.0**-52

    def padded(self, count: int) -> int:
        """``count`` rounded up to whole panels."""
        return -(-count // self.width) * self.width

    @property
    def scale(self) -> float:
        """What rows are multiplied by."""
        kind, gamma = self.kernel[:2]
        return 1.0 if kind == LINEAR else float(2 * LOG2_E * gamma if kind == RBF else gamma) ** 0.5

    @cached_property
    def offsets(self) -> Array:
        kind, gamma, coef0, _ = self.kernel
        if kind != RBF:
            return np.full(len(self.norms), 0.0 if kind == LINEAR else coef0 / 2, self.dtype)
        with np.errstate(over="ignore", invalid="ignore"):
            return (-LOG2_E * gamma * self.norms).astype(self.dtype)

    @cached_property
    def diagonal(self) -> Array:
        """K(x, x) for each row."""
        kind, gamma, coef0, degree = self.kernel
        if kind in (LINEAR, RBF):
            return self.norms if kind == LINEAR else np.ones(len(self.norms))
        return (gamma * self.norms + coef0) ** degree if kind == POLYNOMIAL else np.tanh(gamma * self.norms + coef0)

    @cached_property
    def magnitudes(self) -> Array:
        """A number s for each row, such that rounding moves K(x, z) by about s(x) * s(z) units in the last place."""
        kind, gamma, coef0, degree = self.kernel
        growth = 1 + self.cost**0.5 / 4
        with np.errstate(over="ignore"):
            if kind == LINEAR:
                return np.sqrt(growth * np.abs(self.norms))
            if kind == POLYNOMIAL:
                return np.sqrt(growth * max(degree, 1) * (gamma * self.norms + abs(coef0)) ** degree)
            return np.sqrt(1 + growth * (gamma * self.norms + (0 if kind == RBF else abs(coef0))))

    def rounding_error(self, terms: Array, total: Callable[[Array], Any] = np.add.reduce) -> Any:
        """A generous estimate of the error in a weighted sum of kernel values, per unit of the target's magnitude.

        ``terms`` are the weights times their rows' magnitudes. Errors mostly add as independent ones do. The second
        part allows for repeated rows, whose errors are equal. ``total`` may add up several runs of terms apart.
        """
        terms = np.abs(terms)
        return self.rounding * (1.5 * np.sqrt(total(terms * terms)) + total(terms) / 24)

    def store_block(self, targets: Targets, sources: Any, block: Array, lines: Array, resources: Resources) -> None:
        """Write each source's kernel values to its line of ``block``, whose rows have ``targets.length`` elements."""
        self._run(targets, sources, Sink(block, _NO_SUMS, np.empty(0, self.dtype), lines, _NO_INDICES), resources)

    def add_sums(self, targets: Targets, sources: Any, weights: Any, sums: Array, resources: Resources) -> None:
        """``sums += weights.T @ K(sources, targets)``, for a vector or a CSR matrix of ``weights``.

        ``sums`` is float64, with a row of ``targets.length`` for each column of the weights.
        """
        lines = starts = _NO_INDICES
        if not isinstance(weights, np.ndarray):
            weights, lines, starts = weights.data, weights.indices, weights.indptr
        elif self.kernel.kind == LINEAR and self.is_computed and len(weights) > 1:
            sources, weights = self._combined(sources, weights), np.ones(1)
        if len(weights):
            indices = (part.astype(np.intp, copy=False) for part in (lines, starts))
            sink = Sink(np.empty((0, 0), self.dtype), sums, weights.astype(self.dtype, copy=False), *indices)
            self._run(targets, sources, sink, resources)

    def weighted_sums(self, rows: Array, source_rows: Array, weights: Array, resources: Resources) -> Array:
        """``K[rows][:, source_rows] @ weights``, in pieces small enough to need little memory."""
        result = np.empty(len(rows))
        piece = max(256, int((1 << 21) / (self.cost + 1)))
        for start in range(0, len(rows), piece):
            part = rows[start : start + piece]
            targets = self.targets(part, resources, "sums")
            sums = np.zeros((1, targets.length))
            for first in range(0, len(weights), piece):
                run = slice(first, first + piece)
                self.add_sums(targets, self.sources(source_rows[run]), weights[run], sums, resources)
            result[start : start + piece] = sums[0, : len(part)]
        return result

    def _combined(self, sources: Any, weights: Array) -> Any:
        """The weighted sum of the sources, as one source. With a linear kernel it stands for them all."""
        raise NotImplementedError

    def _scratch(self, targets: Targets, resources: Resources) -> products.Scratch:
        batch = resources.buffer("batch", BATCH * self.width, self.dtype)
        return products.Scratch(batch, batch, _NO_INDICES)

    def _source_run(self, n_sources: int) -> int:
        return max(1, int(_SOURCE_RUN_BYTES / self.dtype.itemsize / (self.cost + 1)) // BATCH) * BATCH

    def _run(self, targets: Targets, sources: Any, sink: Sink, resources: Resources) -> None:
        run = self._source_run(len(sources.picks))

        def work(begin: int, end: int) -> None:
            kernel_pass(self.kernel, targets.layout, sources, sink, self._scratch(targets, resources), begin, end, run)

        per_target = len(sources.picks) * (self.cost + _KERNEL_COST) + 4 * len(sink.weights)
        resources.share_out(work, targets.length, targets.length * per_target * self.dtype.itemsize / 4, self.width)

    def _padded_offsets(self, rows: Array) -> Array:
        offsets = np.zeros(self.padded(len(rows)), self.dtype)
        offsets[: len(rows)] = self.offsets[rows]
        return offsets


class DenseGram(Gram):
    """Rows of an array, less a ``centre``. The array itself is never copied."""

    has_plain_panels = True

    def __init__(self, kernel: Kernel, X: Array, centre: Array, resources: Resources) -> None:
        norms = np.empty(len(X))
        resources.share_out(lambda a, b: squared_norms(X[a:b], centre, norms[a:b]), len(X), 40 * X.size)
        super().__init__(kernel, norms, X.shape[1])
        self.X, self.centre = X, centre
        self.depth = -(-X.shape[1] // SQUARE) * SQUARE

    def over(self, X: Any, resources: Resources) -> Gram:
        return type(self)(self.kernel, to_dense(X), self.centre, resources)

    def _gather(self, rows: Array, memory: Array) -> Array:
        values = memory.reshape(-1, self.depth)
        gather_rows(self.X, rows, self.centre, self.scale, values)
        values[len(rows) :] = 0
        return values

    def sources(self, rows: Array) -> Any:
        values = self._gather(rows, np.empty(len(rows) * self.depth, self.dtype))
        return products.DenseRows(values, self.offsets[rows], np.arange(len(rows)), self.X.shape[1])

    def targets(self, rows: Array, resources: Resources, purpose: str | None = None) -> Targets:
        length, depth = self.padded(len(rows)), self.depth
        size = length * depth
        panels = resources.buffer(purpose, size, self.dtype) if purpose else aligned_empty(size, self.dtype)
        piece = self.padded((1 << 16) // depth + 1)

        def pack(begin: int, end: int) -> None:
            for start in range(begin, end, piece):
                stop = min(start + piece, end)
                memory = resources.buffer("gathered", (stop - start) * depth, self.dtype)
                pack_panels(self._gather(rows[start:stop], memory), panels[start * depth : stop * depth])

        resources.share_out(pack, length, 60 * size, self.width)
        return Targets(self._layout(products.DensePanels(panels, self._padded_offsets(rows), depth)), length)

    def both_sides(self, rows: Array, resources: Resources) -> tuple[Targets, Any]:
        length, offsets = self.padded(len(rows)), self._padded_offsets(rows)
        panels, memory = resources.buffer("both sides", 2 * length * self.depth, self.dtype).reshape(2, -1)
        values = self._gather(rows, memory)
        pack_panels(values, panels)
        sources = products.DenseRows(values, offsets, np.arange(len(rows)), self.X.shape[1])
        return Targets(self._layout(products.DensePanels(panels, offsets, self.depth)), length), sources

    def _combined(self, sources: Any, weights: Array) -> Any:
        values = np.zeros((1, self.depth), self.dtype)
        values[0, : self.X.shape[1]] = np.einsum("i,ij->j", weights, sources.values[:, : self.X.shape[1]])
        return sources._replace(values=values, picks=sources.picks[:1])

    def _layout(self, panels: products.DensePanels) -> Any:
        return panels


class SparseGram(Gram):
    """Rows of a CSR matrix. Where most columns are never used, the rest are renumbered by ``used_columns``."""

    def __init__(self, kernel: Kernel, X: Any, used_columns: Array | None = None) -> None:
        self.X, self.used_columns = X, used_columns
        self.counts = np.diff(X.indptr)
        with np.errstate(over="ignore"):
            squares = np.append(np.square(X.data, dtype=np.float64), 0.0)
        norms = np.where(self.counts > 0, np.add.reduceat(squares, X.indptr[:-1]), 0.0)
        super().__init__(kernel, norms, 3 * X.nnz / max(1, X.shape[0]))
        self.n_columns = X.shape[1] if used_columns is None else len(used_columns) + 1

    def over(self, X: Any, resources: Resources) -> Gram:
        return type(self)(self.kernel, to_sparse(X), self.used_columns)

    def _renumbered(self, columns: Array) -> Array:
        used = self.used_columns
        if used is not None:  # Columns of new rows that no source has share one spare number.
            places = np.searchsorted(used, columns)
            columns = np.where(np.append(used, -1)[places] == columns, places, len(used))
        return read_only(np.ascontiguousarray(columns, np.int32 if self.n_columns < 2**31 else np.int64))

    @cached_property
    def _rows(self) -> products.SparseRows:
        X, columns = self.X, self._renumbered(self.X.indices)
        values = np.multiply(X.data, self.scale, dtype=np.float64).astype(self.dtype, copy=False)
        return products.SparseRows(values, self.offsets, _NO_INDICES, columns, X.indptr.astype(np.intp))

    def sources(self, rows: Array) -> Any:
        return self._rows._replace(picks=rows)

    def targets(self, rows: Array, resources: Resources, purpose: str | None = None) -> Targets:
        fullest = int(np.add.reduceat(self.counts[rows], np.arange(0, len(rows), self.width)).max(initial=0))
        layout = products.SparsePanels(self.sources(rows), self._padded_offsets(rows), 1 + min(self.n_columns, fullest))
        return Targets(layout, self.padded(len(rows)))

    def _scratch(self, targets: Targets, resources: Resources) -> products.Scratch:
        panel = resources.buffer("sparse panel", targets.layout.n_lines * self.width, self.dtype, zeroed=True)
        line_of = resources.buffer("lines", self.n_columns, np.int32 if len(panel) < 2**31 else np.int64, zeroed=True)
        return products.Scratch(super()._scratch(targets, resources).batch, panel, line_of)

    def _combined(self, sources: Any, weights: Array) -> Any:
        picked = self.X[sources.picks]
        columns, places = np.unique(picked.indices, return_inverse=True)
        values = np.bincount(places, picked.data * np.repeat(weights, np.diff(picked.indptr)), len(columns))
        row = values.astype(self.dtype), sources.offsets, np.zeros(1, np.intp), self._renumbered(columns)
        return products.SparseRows(*row, np.array([0, len(columns)]))

    def _source_run(self, n_sources: int) -> int:
        return max(1, n_sources)


class _FromDifferences(Gram):
    """An RBF kernel that is exact whatever the size of the rows, at two or more times the cost."""

    allows_float32 = has_plain_panels = False

    @property
    def scale(self) -> float:
        return 1.0

    @property
    def factor(self) -> float:
        return -LOG2_E * self.kernel.gamma

    @cached_property
    def magnitudes(self) -> Array:
        return np.ones(len(self.norms))


class DenseDistanceGram(_FromDifferences, DenseGram):
    def _layout(self, panels: products.DensePanels) -> Any:
        return products.DenseDistances(panels, self.factor)


class SparseDistanceGram(_FromDifferences, SparseGram):
    def __init__(self, kernel: Kernel, X: Any, used_columns: Array | None = None) -> None:
        super().__init__(kernel, X)
        self.cost *= 50  # Its loop is scalar.

    def targets(self, rows: Array, resources: Resources, purpose: str | None = None) -> Targets:
        return Targets(products.SparseDistances(self.sources(rows), self.factor), self.padded(len(rows)))

    def _scratch(self, targets: Targets, resources: Resources) -> products.Scratch:
        return Gram._scratch(self, targets, resources)


def make_gram(
    kernel: Kernel, X: Any, resources: Resources, moments: Moments | None = None, centre: bool = False
) -> Gram:
    """The fastest accurate Gram of a canonical matrix.

    Dense rows are centred for an RBF kernel, which that leaves unchanged. ``centre`` asks the same of a linear one.
    """
    n_rows, n_columns = X.shape
    if sparse.issparse(X) and not is_better_sparse(X.shape, X.nnz):
        X, moments = to_dense(X), None
    if sparse.issparse(X):
        gram: Gram = SparseGram(kernel, X, np.unique(X.indices) if n_columns > 4 * X.nnz + 1000 else None)
        return SparseDistanceGram(kernel, X) if _exceeds(gram, _LARGEST_EXPANDED_NORM) else gram
    moments = moments or measure(X, np.ones(n_rows), resources)
    if n_rows > 500 and is_better_sparse(X.shape, moments.n_nonzero) and not centre:
        gram = SparseGram(kernel, to_sparse(X, moments.n_nonzero))
        if not _exceeds(gram, _LARGEST_SPARSE_NORM):
            return gram
    origin = np.zeros(n_columns)
    centred = moments.means is not None and (centre or kernel.kind == RBF)
    gram = DenseGram(kernel, X, np.asarray(moments.means) if centred else origin, resources)
    return DenseDistanceGram(kernel, X, origin, resources) if _exceeds(gram, _LARGEST_EXPANDED_NORM) else gram


def _exceeds(gram: Gram, limit: float) -> bool:
    return gram.kernel.kind == RBF and not gram.kernel.gamma * float(gram.norms.max(initial=0)) <= limit
