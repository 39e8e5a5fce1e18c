"""Kernel matrices that are never stored whole: any block of one, or any weighted sum of its rows, on demand.

Sources and targets are two layouts of rows (see ``products``). Those of one Gram may meet those of another that was
made from it by ``over``, which is how new rows are predicted.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from widemargin._runtime.exponential import LOG2_E
from widemargin.svm import products
from widemargin.svm.kernel import LINEAR, PANEL_BYTES, POLYNOMIAL, RBF, Kernel
from widemargin.svm.kernel_pass import BATCH, Sink, kernel_pass
from widemargin.svm.products import Array
from widemargin.svm.resources import Resources

_SOURCE_RUN_BYTES = 1 << 18  # Sources stay in the second-level cache while the panels pass by.
_KERNEL_COST = 12  # An exponential and the weighted sum, in multiply-adds.
NO_INDICES = np.empty(0, np.intp)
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
        self.has_linear_sums = self.is_computed and kernel.kind == LINEAR
        # Linear sums cost next to nothing in either precision.
        self.allows_float32 = self.allows_float32 and not self.has_linear_sums

    @abstractmethod
    def sources(self, rows: Array) -> Any:
        """The given rows as sources."""

    @abstractmethod
    def targets(self, rows: Array, resources: Resources, purpose: str | None = None) -> Targets:
        """The given rows as targets. With a ``purpose`` they last until this thread names that purpose again."""

    def both_sides(self, rows: Array, resources: Resources) -> tuple[Targets, Any]:
        """The given rows as targets and as sources, until this thread's next call."""
        return self.targets(rows, resources), self.sources(rows)

    def over(self, X: Any, resources: Resources) -> Gram:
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
        self._run(targets, sources, Sink(block, _NO_SUMS, np.empty(0, self.dtype), lines, NO_INDICES), resources)

    def add_sums(self, targets: Targets, sources: Any, weights: Any, sums: Array, resources: Resources) -> None:
        """``sums += weights.T @ K(sources, targets)``, for a vector or a CSR matrix of ``weights``.

        ``sums`` is float64, with a row of ``targets.length`` for each column of the weights.
        """
        lines = starts = NO_INDICES
        if not isinstance(weights, np.ndarray):
            weights, lines, starts = weights.data, weights.indices, weights.indptr
        elif self.has_linear_sums and len(weights) > 1:
            sources, weights = self._combined(sources, weights), np.ones(1)
        if len(weights):
            indices = (part.astype(np.intp, copy=False) for part in (lines, starts))
            sink = Sink(np.empty((0, 0), self.dtype), sums, weights.astype(self.dtype, copy=False), *indices)
            self._run(targets, sources, sink, resources)

    def weighted_sums(self, rows: Array, source_rows: Array, weights: Array, resources: Resources) -> Array:
        """``K[rows][:, source_rows] @ weights``, in pieces small enough to need little memory."""
        result = np.empty(len(rows))
        piece = max(256, int((1 << 20) / (self.cost + 1)))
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
        return products.Scratch(batch, batch, NO_INDICES)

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
