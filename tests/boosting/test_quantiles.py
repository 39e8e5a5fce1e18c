import numpy as np
import pytest

from widemargin.boosting.quantiles import NO_WEIGHTS, fit_leaves, weighted_quantile


@pytest.mark.parametrize("seed", range(3))
def test_whole_weights_act_as_repeated_values(seed):
    rng = np.random.default_rng(seed)
    for size in [*range(1, 30), 5000]:
        values, weights = rng.normal(size=size).round(seed * 3), rng.integers(1, 4, size)
        repeated = values.repeat(weights)
        for quantile in (1e-9, 0.25, 0.5, 0.75, rng.random(), 1 - 1e-9, 1):
            expected = np.quantile(repeated, quantile, method="averaged_inverted_cdf")
            assert weighted_quantile(values, weights / 7, quantile) == pytest.approx(expected)
            assert weighted_quantile(repeated, None, quantile) == pytest.approx(expected)


@pytest.mark.parametrize("weighted", [False, True])
def test_leaves_take_hubers_step_from_their_median(weighted):
    rng = np.random.default_rng(0)
    (y, scores), leaves = rng.standard_cauchy((2, 300)), rng.choice([1, 2, 4], 300).astype(np.int32)
    weights = rng.integers(1, 4, 300) if weighted else np.ones(300, int)
    values, counts = fit_leaves(y, scores, weights * 1.0 if weighted else NO_WEIGHTS, leaves, 5, 0.5, 2.0)
    np.testing.assert_array_equal(counts, np.bincount(leaves))
    for leaf in (1, 2, 4):
        residuals = (y - scores).repeat(weights * (leaves == leaf))
        median = np.median(residuals)
        assert values[leaf] == pytest.approx(median + np.clip(residuals - median, -2, 2).mean())
