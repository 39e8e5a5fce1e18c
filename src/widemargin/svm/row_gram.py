"""Kernel matrices computed from dense or sparse rows, and the choice among them."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from widemargin._runtime.exponential import LOG2_E
from widemargin._runtime.memory import aligned_empty, read_only
from widemargin.svm import products
from widemargin.svm.gram import NO_INDICES, Gram, Targets
from widemargin.svm.kernel import RBF, Kernel
from widemargin.svm.packing import SQUARE, gather_rows, pack_panels, squared_norms
from widemargin.svm.products import Array
from widemargin.svm.resources import Resources
from widemargin.svm.rows import Moments, is_better_sparse, measure, to_dense, to_sparse

# The RBF exponent from dot products is off by gamma * |x|^2 roundings. Past this, it comes from differences.
_LARGEST_EXPANDED_NORM = 1e4
_LARGEST_SPARSE_NORM = 50.0  # Dense input stays dense, and so centred, past this.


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
        return products.SparseRows(values, self.offsets, NO_INDICES, columns, X.indptr.astype(np.intp))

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
