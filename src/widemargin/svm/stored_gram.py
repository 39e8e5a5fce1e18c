"""Kernel matrices that are read from memory: the user's own, or dot products that a whole search shares."""

from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from widemargin.svm import products
from widemargin.svm.gram import Gram, Targets
from widemargin.svm.kernel import LINEAR, RBF, Kernel
from widemargin.svm.kernel_pass import BATCH
from widemargin.svm.products import Array
from widemargin.svm.resources import Resources

READING_COST = 100  # Gathering an entry, in multiply-adds.


class _Stored(Gram):
    factor, shift = 1.0, 0.0

    def sources(self, rows: Array) -> Any:
        return products.DenseRows(self.X, np.empty(0), rows, 0)

    def targets(self, rows: Array, resources: Resources, purpose: str | None = None) -> Targets:
        return Targets(products.Columns(rows, self.factor, self.shift), self.padded(len(rows)))

    def _source_run(self, n_sources: int) -> int:
        return BATCH  # So few rows at a time that the processor can prefetch along each.


class PrecomputedGram(_Stored):
    """A symmetric kernel matrix that the user supplies."""

    is_computed = False

    def __init__(self, matrix: Array) -> None:
        super().__init__(Kernel(LINEAR), matrix.diagonal().astype(np.float64), READING_COST)
        self.X = matrix

    @cached_property
    def magnitudes(self) -> Array:
        # The diagonal bounds a positive semi-definite matrix. The first row stands in for any other.
        return np.sqrt(np.maximum(np.abs(self.norms), np.median(np.abs(self.X[0]))))


class SharedProducts:
    """Every pair's scaled dot product (squared distance, for RBF) in float32. It serves any gamma, C and fold."""

    def __init__(self, gram: Gram, resources: Resources) -> None:
        self.gamma, rows = gram.kernel.gamma, np.arange(len(gram.norms))
        bare = copy(gram.single)
        bare.kernel = gram.kernel._replace(coef0=0.0)
        targets, sources = bare.targets(rows, resources), bare.sources(rows)
        self.matrix = np.empty((len(rows), targets.length), np.float32)
        bare.kernel = Kernel(LINEAR)  # The rows are laid out by now, so this only skips the kernel function.
        bare.store_block(targets, sources, self.matrix, rows, resources)

    def serve(self, gram: Gram) -> None:
        """Make ``gram``, which is over the same rows, take its float32 values from here."""
        stored = _Stored(gram.kernel, gram.norms, READING_COST)
        stored.X, stored.dtype, stored.magnitudes = self.matrix, self.matrix.dtype, gram.magnitudes
        stored.factor = gram.kernel.gamma / self.gamma
        stored.shift = 0.0 if gram.kernel.kind == RBF else gram.kernel.coef0
        gram.single = stored
