import numpy as np
import pytest

from widemargin._runtime import simd
from widemargin._runtime.atomics import atomic_load, atomic_store, compare_and_swap, fetch_add, pause
from widemargin._runtime.jit import compiled, inlined
from widemargin._runtime.threads import run_tasks

LANES = 16


@inlined
def clipped(vector, limit):
    return simd.minimum(simd.maximum(vector, -limit), limit)


@compiled
def float_operations(x, y, out):
    a, b = simd.load(x, 0, LANES), simd.load(y, 0, LANES)
    running = simd.splat(1, a)
    running += a * 0.1
    simd.store(out, 0, running)
    simd.store(out, LANES, simd.where((a < b) & ~(a >= 1), 2 - a, b / 3))
    simd.store(out, 2 * LANES, simd.sqrt(simd.absolute(-a)))
    simd.store(out, 3 * LANES, clipped(a, 0.5))
    simd.store(out, 4 * LANES, simd.shuffle(a, b, 1, 2, LANES))
    simd.store(out, 5 * LANES, simd.fma(a, 2, simd.lane_numbers(a)))
    simd.prefetch(x, 10**6)
    return simd.largest(a), simd.smallest(a), simd.total(a), simd.lane(a, 3), simd.element(x, 5), simd.bits(a > b)


@compiled
def integer_operations(pixels, out):
    wide = simd.convert(simd.load(pixels, 1, LANES), np.int32)
    simd.store(out, 0, ((wide - 128) >> 2) ^ (wide << 24))
    simd.store(out, LANES, simd.reinterpret(simd.convert(wide, np.float32), out))
    simd.store(out, 2 * LANES, simd.where(simd.mask_from_bits(0b101, LANES), wide, 0))
    return simd.lowest_bit(40), simd.count_bits(41), simd.lanes_of(out), simd.lanes_of(simd.load(pixels, 0))


@compiled
def count_up(counters, times):
    for _ in range(times):
        fetch_add(counters, 0, 1)
        while not compare_and_swap(counters, 1, 0, 1):
            pause()
        counters[2] += 1
        atomic_store(counters, 1, 0)
    return atomic_load(counters, 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_operations_equal_numpy(dtype):
    a, b = np.random.default_rng(0).normal(size=(2, LANES)).astype(dtype)
    out = np.empty((6, LANES), dtype)
    *reductions, mask = float_operations(a, b, out)
    expected = [
        1 + a * dtype(0.1),
        np.where((a < b) & (a < 1), 2 - a, b / 3),
        np.sqrt(abs(a)),
        a.clip(-0.5, 0.5),
        np.r_[a, b][1::2],
        a * 2 + np.arange(LANES, dtype=dtype),
    ]
    np.testing.assert_array_equal(out, expected)
    np.testing.assert_allclose(reductions, [a.max(), a.min(), a.sum(), a[3], a[5]], rtol=1e-5)
    assert mask == sum(1 << int(lane) for lane in np.flatnonzero(a > b))


def test_integer_operations_equal_numpy():
    pixels = np.random.default_rng(0).integers(0, 256, 64, dtype=np.uint8)
    out = np.empty((3, LANES), np.int32)
    assert integer_operations(pixels, out) == (3, 3, simd.VECTOR_BYTES // 4, simd.VECTOR_BYTES)
    wide = pixels[1 : LANES + 1].astype(np.int32)
    np.testing.assert_array_equal(out[0], ((wide - 128) >> 2) ^ (wide << 24))
    np.testing.assert_array_equal(out[1].view(np.float32), wide)
    np.testing.assert_array_equal(out[2], wide * np.isin(np.arange(LANES), [0, 2]))


def test_atomics_lose_no_update():
    counters = np.zeros(3, np.int64)
    seen = run_tasks(lambda times: count_up(counters, times), [20_000] * 4, 2)
    assert counters.tolist() == [80_000, 0, 80_000]
    assert max(seen) == 80_000
