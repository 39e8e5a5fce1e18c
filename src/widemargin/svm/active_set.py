"""The variables that the solver is working over: choosing working sets among them, and updating their gradient."""

import numpy as np

from widemargin.svm.dual import Dual, Slopes
from widemargin.svm.gram import Gram
from widemargin.svm.kernel import LINEAR
from widemargin.svm.kernel_pass import add_stored_rows, copy_stored_block
from widemargin.svm.products import Array
from widemargin.svm.resources import Resources
from widemargin.svm.smo import Tile

import os

CACHE_COST = int(
    os.environ.get("CC", 150)
)  # Reading a stored value from memory costs about a quarter of this many multiply-adds.
_LAZY_COST = int(
    os.environ.get("LC", 128)
)  # Up to here, rows of a tile made singly as needed beat making all of them together.


def _steepest(slopes: Array, floor: float, count: int) -> Array:
    """The positions of up to ``count`` highest slopes above ``floor``."""
    candidates = np.flatnonzero(slopes > floor)
    if len(candidates) <= count:
        return candidates
    values = slopes[candidates]
    threshold = np.partition(values, -count)[-count]
    above, level = candidates[values > threshold], candidates[values == threshold]
    # Ties are taken evenly: all slopes tie at the start, and the first rows of sorted data are all alike.
    n_ties = count - len(above)
    return np.concatenate([above, level[np.arange(n_ties) * len(level) // n_ties]])


def choose_working_set(slopes: Slopes, kept: Array, n_new: int) -> Array:
    """``kept`` and up to ``n_new`` other variables, the worst violators each way in each group. In ascending order."""
    up, down = slopes.up, -slopes.down
    up[kept] = down[kept] = -np.inf
    chosen = [kept]
    count = n_new // (2 * len(slopes.bands))
    for group, highest, lowest in slopes.bands:
        if highest > lowest:
            reach = highest - lowest  # Those just short of violating often come into play during the solve.
            for side, floor in ((up, lowest - reach), (down, -highest - reach)):
                chosen.append(group.start + _steepest(side[group], floor, count))
    return np.unique(np.concatenate(chosen))


def _stored_tile(gram: Gram, matrix: Array, size: int) -> Tile:
    nothing = np.empty(0, gram.dtype)
    return Tile(matrix, np.arange(size + 1), gram.kernel, nothing.reshape(0, 0), nothing, nothing, 0)


def _tile_memory(gram: Gram, size: int, resources: Resources) -> Array:
    return resources.buffer("tile", size * gram.padded(size), gram.dtype).reshape(size, -1)


def has_lazy_tiles(gram: Gram) -> bool:
    return gram.has_plain_panels and gram.cost <= _LAZY_COST


def make_tile(gram: Gram, rows: Array, resources: Resources) -> Tile:
    """The kernel among ``rows``. It lasts until this thread makes another tile."""
    matrix = _tile_memory(gram, len(rows), resources)
    targets, sources = gram.both_sides(rows, resources)
    if has_lazy_tiles(gram):
        lines = np.full(len(rows) + 1, -1)
        lines[-1] = 0
        return Tile(
            matrix, lines, gram.kernel, sources.values, targets.layout.values, sources.offsets, sources.n_columns
        )
    gram.store_block(targets, sources, matrix, np.arange(len(rows)), resources)
    return _stored_tile(gram, matrix, len(rows))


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
        capacity = capacity if gram.cost >= CACHE_COST and gram.is_computed and gram.kernel.kind != LINEAR else 0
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
        matrix = _tile_memory(gram, len(members), self.resources)
        copy_stored_block(self.cache, self.lines[members], members, matrix)
        return _stored_tile(gram, matrix, len(members))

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
