"""The inner loops on one core, each as a share of that core's measured peak.

python benchmarks/throughput.py
"""

from functools import partial

import numpy as np
import throughput_vision
from harness import best_time, print_table
from scipy import sparse

from widemargin._runtime.jit import compiled
from widemargin._runtime.memory import aligned_empty
from widemargin._runtime.simd import VECTOR_BYTES, VECTOR_REGISTERS, fma, load, splat, store
from widemargin.boosting import HistGradientBoostingRegressor
from widemargin.svm.kernel import RBF, Kernel
from widemargin.svm.resources import Resources
from widemargin.svm.row_gram import make_gram
from widemargin.svm.rows import canonical
from widemargin.svm.smo import STATE_LINES, smo
from widemargin.svm.tiles import make_tile
from widemargin.trees.binning import DENSE_STRIDE, bin_table
from widemargin.trees.edges import find_edges
from widemargin.trees.histogram import add_rows

ROUNDS = 20_000
CACHED_BYTES = 16_384  # It stays in the first-level cache.
CHAINS = 16 if VECTOR_REGISTERS > 16 else 8  # independent vectors in flight, to hide the latency
CHAIN_LANES = CHAINS * VECTOR_BYTES // 4
DOUBLE_CHAIN_LANES = CHAIN_LANES // 2


@compiled
def _single_multiply_adds(values):
    sums, factor = load(values, 0, CHAIN_LANES), values[0]
    for _ in range(ROUNDS * 16):
        sums = fma(sums, factor, factor)
    store(values, 0, sums)


@compiled
def _double_multiply_adds(values):
    sums, factor = load(values, 0, DOUBLE_CHAIN_LANES), values[0]
    for _ in range(ROUNDS * 16):
        sums = fma(sums, factor, factor)
    store(values, 0, sums)


@compiled
def _loads(values, shifts):
    sums = splat(0, values, CHAIN_LANES)
    for shift in shifts:  # The compiler cannot know that they are all the same.
        for first in range(0, CACHED_BYTES // 4, CHAIN_LANES):
            sums += load(values, first + shift, CHAIN_LANES)
    store(values, 0, sums)


@compiled
def _updates(values, places):
    for turn in range(ROUNDS // 10):
        step = load(values, turn & 1, 2)
        for place in places:
            store(values, place, load(values, place, 2) + step)


def zeros(dtype):
    values = aligned_empty(2 * CACHED_BYTES // np.dtype(dtype).itemsize, dtype)
    values.fill(0)
    return values


def peaks():
    """Calls that do nothing but one kind of operation, and how many they do."""
    n_loads, places = ROUNDS * CACHED_BYTES // VECTOR_BYTES, 2 * np.random.default_rng(0).permutation(1024)
    return {
        "float32 multiply-adds": (partial(_single_multiply_adds, zeros(np.float32)), ROUNDS * 16 * CHAIN_LANES),
        "float64 multiply-adds": (partial(_double_multiply_adds, zeros(np.float64)), ROUNDS * 8 * CHAIN_LANES),
        "aligned vector loads": (partial(_loads, zeros(np.int32), np.full(ROUNDS, 0)), n_loads),
        "unaligned vector loads": (partial(_loads, zeros(np.int32), np.full(ROUNDS, 1)), n_loads),
        "scattered 16-byte updates": (partial(_updates, zeros(np.int64), places), ROUNDS // 10 * len(places)),
    }


def rbf_gram(X, dtype):
    gram = make_gram(Kernel(RBF, 1 / X.shape[1]), canonical(X), Resources())
    return gram.single if dtype == np.float32 else gram


def kernel_sums(X, dtype):
    """A call that sums 480 kernel rows, and how many kernel values that takes."""
    gram, resources = rbf_gram(X, dtype), Resources()
    targets, sources = gram.targets(np.arange(X.shape[0]), resources), gram.sources(np.arange(480))
    sums = np.zeros((1, targets.length))
    return partial(gram.add_sums, targets, sources, np.ones(480), sums, resources), 480 * targets.length


def dense_kernel(n_columns, dtype):
    """Only the dot products' multiply-adds count, and not the exponential's."""
    call, n_values = kernel_sums(np.random.default_rng(0).normal(size=(4096, n_columns)), dtype)
    return call, n_values * n_columns


def sparse_kernel():
    """Each non-zero of a source loads one number for every target."""
    X = sparse.random_array((4096, 300), density=0.1, rng=0, format="csr")
    call, n_values = kernel_sums(X, np.float32)
    return call, n_values * X.nnz / X.shape[0] * 4 / VECTOR_BYTES


def smo_steps():
    """A step reads nine lines of its tile's length: five to move and scan, and four to choose the partner."""
    generator, size = np.random.default_rng(0), 1024
    gram, signs = rbf_gram(generator.normal(size=(size, 40)), np.float32), np.resize([1.0, -1.0], size)
    tile, state = make_tile(gram, np.arange(size), Resources()), aligned_empty(STATE_LINES * size, np.float32)
    bounds = np.minimum(100 * signs, 0), np.maximum(100 * signs, 0)

    def call():
        problem = gram.diagonal, np.zeros(size), signs.copy(), *bounds, 0.0, size, (0.0, 0.0)
        return smo(tile, state.reshape(STATE_LINES, size), *problem, gram.rounding, 1e-3, 10**6)

    return call, call() * 9 * size * 4 // VECTOR_BYTES


@compiled
def _tally(table, pairs, rows, tally, words):
    add_rows(table, pairs, rows, 0, table.n_rows, tally, 0, 2 * DENSE_STRIDE * table.n_dense, words, 0)


def histogram():
    """Each cell of the table updates 16 bytes at the place that its byte names."""
    X, rows = np.random.default_rng(0).normal(size=(4096, 32)), np.arange(4096, dtype=np.int32)
    table = bin_table(X, rows, find_edges(X, rows, None, 255, 1, 0, 1), np.zeros(32, int), np.zeros(32, int), 1)
    pairs, order = np.ones(2 * len(X), np.int64), np.arange(len(X) + 32, dtype=np.uint32)
    tally, words = aligned_empty(2 * (32 * DENSE_STRIDE + len(X)), np.int64), aligned_empty(X.size + 64, np.uint8)
    return partial(_tally, table, pairs, order, tally, words), X.size


def tree_prediction():
    """A whole ``predict``. Each split loads a register of rows, compares it and blends."""
    X = np.random.default_rng(0).normal(size=(8192, 28))
    model = HistGradientBoostingRegressor(early_stopping=False, n_jobs=1).fit(X, np.sin(X).sum(axis=1))
    n_splits = model.forest_.n_leaves - len(model.forest_)
    return partial(model.predict, X), n_splits * len(X) * 8 // VECTOR_BYTES


KERNELS = {
    "RBF kernel, 500 columns, float32": (partial(dense_kernel, 500, np.float32), "float32 multiply-adds"),
    "RBF kernel, 500 columns, float64": (partial(dense_kernel, 500, np.float64), "float64 multiply-adds"),
    "RBF kernel, 20 columns, float32": (partial(dense_kernel, 20, np.float32), "float32 multiply-adds"),
    "RBF kernel, 20 columns, float64": (partial(dense_kernel, 20, np.float64), "float64 multiply-adds"),
    "RBF kernel, 30 non-zeros a row": (sparse_kernel, "aligned vector loads"),
    "SMO on 1,024 variables": (smo_steps, "aligned vector loads"),
    "Gradient histograms": (histogram, "scattered 16-byte updates"),
    "Boosted trees' prediction": (tree_prediction, "aligned vector loads"),
    **throughput_vision.KERNELS,
}


def billions_a_second(call, count):
    call()
    return count / best_time(call, budget=0.2, most_runs=1000)[0] / 1e9


def rows():
    limits = peaks()
    for name, (make, operation) in KERNELS.items():
        # The peak is taken again beside each loop, since the processor's speed drifts.
        rate, peak = billions_a_second(*make()), billions_a_second(*limits[operation])
        yield name, operation, rate, peak, f"{rate / peak:.0%}"


if __name__ == "__main__":
    print_table(["Loop", "Counted in", "Billions a second", "Peak", "Share"], rows())
