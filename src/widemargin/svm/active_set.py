"""The variables that the solver is working over: their kernel rows, and the update of their gradient."""

import numpy as np

from widemargin.svm.dual import Dual
from widemargin.svm.gram import Gram
from widemargin.svm.kernel_pass import add_stored_rows
from widemargin.svm.products import Array
from widemargin.svm.resources import Resources
from widemargin.svm.smo import Tile
from widemargin.svm.tiles import copy_tile, make_tile

CACHE_COST = 100  # Reading a stored value from memory costs about a third of this many multiply-adds.


class ActiveSet:
    """Kernel values against all of a problem's variables.

    Cheap values are made afresh each time, which beats reading them from memory. Dear ones are kept for as long as
    every row asked for fits in the cache; from then on the solver does better to shrink the problem.
    """

    def __init__(self, gram: Gram, dual: Dual, depth: int, resources: Resources) -> None:
        self.gram, self.dual, self.resources = gram, dual, resources
        self.targets = gram.targets(dual.rows, resources, f"active set {depth}")
        length = self.targets.length
        capacity = min(len(dual), resources.cache_bytes // (length * gram.dtype.itemsize))
        capacity = 0 if gram.cost < CACHE_COST or gram.has_linear_sums else capacity
        self.cache = resources.buffer("cache", capacity * length, gram.dtype).reshape(capacity, length)
        self.is_caching = capacity > 0
        self.lines, self.n_lines = np.full(len(dual), -1), 0

    def release_cache(self) -> None:
        """Give the cache's memory up, for a smaller active set to use."""
        self.is_caching = False
        self.lines[:] = -1
        self.cache = self.cache[:0]

    def tile(self, members: Array) -> Tile:
        """The kernel among some of the variables."""
        gram, rows = self.gram, self.dual.rows
        missing = members[self.lines[members] < 0]
        self.is_caching = self.is_caching and self.n_lines + len(missing) <= len(self.cache)
        if not self.is_caching:
            return make_tile(gram, rows[members], self.resources)
        self.lines[missing] = new_lines = np.arange(self.n_lines, self.n_lines + len(missing))
        self.n_lines += len(missing)
        if len(missing):
            gram.store_block(self.targets, gram.sources(rows[missing]), self.cache, new_lines, self.resources)
        return copy_tile(gram, self.cache, self.lines[members], members, self.resources)

    def move(self, members: Array, beta: Array) -> bool:
        """Give some variables new values, update the gradient, and say whether anything changed."""
        dual, gram = self.dual, self.gram
        change = dual.beta[members] - beta
        dual.beta[members] = beta
        members, change = members[change != 0], change[change != 0]
        sums = self.resources.buffer("update", self.targets.length, np.float64).reshape(1, -1)
        sums[:] = 0
        lines = self.lines[members]
        stored = lines >= 0
        if stored.any():
            arguments = self.cache, lines[stored], change[stored].astype(gram.dtype), sums[0]
            work = 20 * sums.size * len(lines)
            self.resources.share_out(lambda *span: add_stored_rows(*arguments, *span), sums.size, work, gram.width)
        if not stored.all():
            gram.add_sums(
                self.targets, gram.sources(dual.rows[members[~stored]]), change[~stored], sums, self.resources
            )
        dual.gradient += sums[0, : len(dual)]
        return len(members) > 0
