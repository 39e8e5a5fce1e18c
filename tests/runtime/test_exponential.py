import numpy as np
import pytest

from widemargin._runtime import simd
from widemargin._runtime.exponential import exp2
from widemargin._runtime.jit import compiled


@compiled
def powers_of_two(values):
    for start in range(0, len(values), simd.lanes_of(values)):
        simd.store(values, start, exp2(simd.load(values, start)))


@pytest.mark.parametrize(("dtype", "lowest"), [(np.float32, -80), (np.float64, -900)])
def test_exp2_is_within_two_units_in_the_last_place(dtype, lowest):
    powers = np.random.default_rng(0).uniform(lowest, 100, 4096).astype(dtype)
    powers[:3] = 0, -np.inf, np.nan
    results = powers.copy()
    powers_of_two(results)
    assert results[:3].tolist() == [1, 2.0**lowest, 2.0**lowest]
    np.testing.assert_allclose(results[3:], np.exp2(powers[3:].astype(float)), rtol=2 * np.finfo(dtype).eps)
