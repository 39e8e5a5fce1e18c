import numpy as np

from widemargin.trees.edges import find_edges


def edges_of(values, weights=None, max_bins=255, min_leaf=1):
    rows = np.arange(len(values), dtype=np.int32)
    return find_edges(np.array(values, float)[:, None], rows, weights, max_bins, min_leaf, 0, 1).values


def test_few_values_are_cut_halfway():
    assert edges_of([4, 1, 1, np.nan, 2, np.inf, -np.inf]).tolist() == [-np.inf, 1.5, 3, 4]
    assert edges_of([7, 7, 7]).size == 0


def test_many_values_are_cut_at_quantiles():
    values = np.random.default_rng(0).normal(size=1000)
    expected = np.quantile(values, np.arange(1, 16) / 16, method="averaged_inverted_cdf")
    np.testing.assert_allclose(edges_of(values, max_bins=16), expected)


def test_weights_act_as_repeated_rows():
    rng = np.random.default_rng(0)
    values, weights = rng.normal(size=500).clip(0), rng.integers(1, 5, 500)
    np.testing.assert_array_equal(edges_of(values, weights * 1.0, 32), edges_of(values.repeat(weights), None, 32))


def test_edges_that_leave_too_few_rows_are_left_out():
    assert edges_of(range(10), min_leaf=4).tolist() == [3.5, 4.5, 5.5]
