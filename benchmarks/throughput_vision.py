"""The scan and the split searches, for `throughput.py`: each gives a call, and how many operations it does."""

from functools import partial

import numpy as np

from widemargin._runtime.simd import VECTOR_BYTES
from widemargin.boosting.rules import Gentle
from widemargin.cascade.model import Cascade, Stage, Tree
from widemargin.cascade.scan import Scanner, screen
from widemargin.cascade.training import haar_kernels
from widemargin.cascade.training.haar_search import HaarSearch
from widemargin.cascade.training.lbp_kernels import rate_lbp
from widemargin.features.haar import haar_pool
from widemargin.features.lbp import lbp_pool
from widemargin.features.patch_table import patch_sums

WINDOW = 24, 24


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def haar_scan():
    """A whole scan, in which each window meets 300 stumps and fails. A corner of a window is two bytes."""
    pool = haar_pool(WINDOW, balanced=True, max_features=300)
    stumps = [Tree([feature], [[0, -1]], [0.01], [-1, 1]) for feature in range(len(pool))]
    scanner = Scanner(Cascade.from_stages(pool, [Stage(stumps, 290)]))
    call = partial(scanner.scan, noise(536, 1047), max_size=24, exhaustive=True)
    n_corners = 2 * scanner._screens[2].nodes[screen.N_PAIRS :: screen.FIELDS].sum()
    return call, call().n_windows * n_corners * 2 // VECTOR_BYTES


def haar_split_search():
    """The first heat. Only the loads of corners count, and not those that standardise and cut the values."""
    pool, rule = haar_pool(WINDOW), Gentle(np.arange(2000) % 2)
    search = HaarSearch(pool, 1)
    search.load(noise(2000, *WINDOW))
    search.best_split(rule, rule.weights, np.random.default_rng(0))
    heat, features, gains = search._heats[0], np.arange(len(pool), dtype=np.int32), np.empty(len(pool), np.float32)
    tables = heat.table, heat.positive_bits, heat.expected, heat.factor, search._starts, search._terms
    return partial(haar_kernels.screen, *tables, features, gains), len(search._terms) * heat.n_draws * 4 // VECTOR_BYTES


def lbp_split_search():
    """Each code, once computed, updates 8 bytes at the place that it names."""
    cells, sums = lbp_pool(WINDOW).cells, patch_sums(noise(512, *WINDOW), np.uint16)[0]
    features, gains = np.arange(len(cells), dtype=np.int32), np.empty(len(cells), np.float32)
    return partial(rate_lbp, sums, WINDOW[0], np.ones(512, np.int64), False, cells, features, gains), 512 * len(cells)


KERNELS = {
    "Haar scan": (haar_scan, "unaligned vector loads"),
    "Haar split search": (haar_split_search, "aligned vector loads"),
    "LBP split search": (lbp_split_search, "scattered 16-byte updates"),
}
