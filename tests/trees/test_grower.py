from fractions import Fraction
from itertools import accumulate

import numpy as np
import pytest
import scipy.sparse

from widemargin.trees import binning, bundling
from widemargin.trees import grower as grower_module
from widemargin.trees.binning import bin_table
from widemargin.trees.edges import find_edges
from widemargin.trees.forest import Forest
from widemargin.trees.grower import HistogramGrower, TreeSettings
from widemargin.trees.nodes import LEAF


def mixed_table(rng, n_rows):
    """Dense, one-hot, rare and missing values, all few enough to have a bin each."""
    dense = rng.integers(0, np.tile(rng.choice([3, 20, 200], rng.integers(1, 16)), (n_rows, 1))).astype(float)
    one_hot = np.eye(9)[rng.integers(9, size=n_rows)]
    rare = rng.integers(-30, 30, (n_rows, 8)) * (rng.random((n_rows, 8)) < rng.choice([0.02, 0.2], 8))
    X = np.hstack([dense, one_hot, rare])
    X[(rng.random(X.shape) < 0.05) & (rng.random(X.shape[1]) < 0.3)] = np.nan
    return X[:, rng.permutation(X.shape[1])]


def grow(X, g, h, settings, n_threads=1):
    rows, none = np.arange(len(g), dtype=np.int32), np.zeros(X.shape[1], np.int64)
    table = bin_table(X, rows, find_edges(X, rows, None, 255, settings.min_leaf, 0, 1), none, none, 1)
    grower = HistogramGrower(table, X.shape[1], settings, n_threads)
    for _ in range(2):  # The second tree must find the workspace clean.
        grower.derivatives[:] = 0
        grower.derivatives[: 2 * len(g)] = np.column_stack([g, h]).ravel()
        grower.grow(np.abs(g).sum(), h.sum())
    return grower


def plain_best_gain(X, g, h, settings):
    def score(g_sum, h_sum):
        return g_sum**2 / (h_sum + settings.l2)

    best = 0
    for column in X.T:
        below = column <= np.unique(column)[:, None]
        for left in (below, below | np.isnan(column)):
            left = left[np.minimum(left.sum(axis=1), (~left).sum(axis=1)) >= settings.min_leaf]
            gains = score(left @ g, left @ h) + score(~left @ g, ~left @ h) - score(g.sum(), h.sum())
            best = max(best, gains.max(initial=0))
    return best


def rows_of_nodes(nodes, leaves):
    inside = leaves == np.arange(len(nodes))[:, None]
    for index in np.flatnonzero(nodes["feature"] != LEAF)[::-1]:
        inside[index] = inside[nodes["left"][index]] | inside[nodes["left"][index] + 1]
    return inside


def walked_values(grower, X):
    scores = np.zeros((1, X.shape[0]))
    Forest.from_trees([grower.tree()]).add_scores(X, scores, 1)
    return scores[0]


@pytest.mark.parametrize("seed", range(8))
def test_every_split_is_the_best_and_the_best_leaves_go_first(seed):
    rng = np.random.default_rng(seed)
    X, g, h = mixed_table(rng, 500), rng.normal(size=500), rng.uniform(0.1, 2, 500)
    settings = TreeSettings(max_leaves=9, min_leaf=int(rng.choice([1, 8])), l2=float(rng.choice([0, 3])))
    grower = grow(scipy.sparse.csr_array(X) if seed % 2 else X, g, h, settings)
    nodes = grower.nodes
    np.testing.assert_array_equal(walked_values(grower, X), nodes["value"][grower.leaves])
    assert len(nodes) == 17
    for node, rows in zip(nodes, rows_of_nodes(nodes, grower.leaves), strict=True):
        assert node["value"] == pytest.approx(-g[rows].sum() / (h[rows].sum() + settings.l2))
        gain = plain_best_gain(X[rows], g[rows], h[rows], settings)
        if node["feature"] != LEAF:
            assert node["gain"] == pytest.approx(gain, rel=1e-5)
        else:
            later = nodes["left"] > np.flatnonzero(nodes == node)[0]
            assert (gain <= nodes["gain"][later] * (1 + 1e-5)).all()


def exact_best_gain(X, g, h, settings):
    """In fractions, since large sums cancel. Steps are clipped."""
    g, h, l2, most = [*map(Fraction, g)], [*map(Fraction, h)], Fraction(settings.l2), Fraction(settings.max_step)

    def saving(g_sum, h_sum):
        value = min(max(-g_sum / (h_sum + l2), -most), most)
        return -2 * g_sum * value - (h_sum + l2) * value**2

    savings, g_all, h_all = [], sum(g), sum(h)
    for order in X.T.argsort():
        lefts = zip(accumulate(g[row] for row in order), accumulate(h[row] for row in order), strict=True)
        allowed = list(lefts)[settings.min_leaf - 1 : -settings.min_leaf]
        savings += [saving(*left) + saving(g_all - left[0], h_all - left[1]) for left in allowed]
    return max(savings) - saving(g_all, h_all)


@pytest.mark.parametrize("seed", range(24))
def test_bounds_on_the_gains_hide_no_split(seed):
    rng = np.random.default_rng(seed)
    n_rows = int(rng.integers(30, 256))
    X, h = rng.normal(size=(n_rows, 4)), 2.0 ** rng.integers([0, -24][seed % 2], 1, n_rows)
    g = np.round(rng.normal(size=n_rows) * 256) / 256 + h * [0, 30, 1e5][seed % 3]
    l2, max_step = [(0, 1e12), (5, 1e12), (0, 40), (1e-3, 1e12)][seed // 6]
    settings = TreeSettings(max_leaves=2, min_leaf=int(rng.choice([1, 5])), l2=l2, max_step=max_step)
    expected = max(0, exact_best_gain(X, g, h, settings))
    assert grow(X, g, h, settings).nodes["gain"][0] == pytest.approx(float(expected), rel=1e-4, abs=1e-9)


@pytest.mark.parametrize("settings", [TreeSettings(), TreeSettings(None, min_leaf=40), TreeSettings(row_share=0.6)])
def test_threads_and_saving_memory_change_nothing(settings, monkeypatch):
    rng = np.random.default_rng(0)
    X, g, h = mixed_table(rng, 30_000), rng.normal(size=30_000), rng.uniform(0.1, 2, 30_000)
    alone, together = grow(X, g, h, settings), grow(X, g, h, settings, n_threads=3)
    monkeypatch.setattr(grower_module, "_POOL_BYTES", 0)
    monkeypatch.setattr(binning, "_MOST_COPIED_BYTES", 0)
    for other in (together, grow(X, g, h, settings)):
        assert other.tree()[0] == alone.tree()[0]
        np.testing.assert_array_equal(other.nodes["value"][other.leaves], walked_values(alone, X))


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_bundles_change_nothing(form, monkeypatch):
    rng = np.random.default_rng(0)
    groups = [np.eye(size)[rng.integers(size, size=5000)] for size in (5, 40, 3, 300, 7, 7)]
    X = np.hstack([*groups, mixed_table(rng, 5000).clip(-2, 2)])
    g = X[:, :362] @ rng.normal(size=362) + np.nan_to_num(X[:, 362:]).sum(axis=1)
    bundled = grow(form(X), g, np.ones(5000), TreeSettings(min_leaf=3))
    monkeypatch.setattr(bundling, "_FEWEST_ROWS", np.inf)
    plain = grow(form(X), g, np.ones(5000), TreeSettings(min_leaf=3))
    assert len(bundled._table.spreads) > len(plain._table.spreads) == 0
    assert bundled.tree()[0] == plain.tree()[0]


def test_only_drawn_rows_set_the_leaves():
    rng = np.random.default_rng(0)
    X, g = mixed_table(rng, 1000), rng.normal(size=1000)
    grower = grow(X, g, np.ones(1000), TreeSettings(max_leaves=4, row_share=0.3))
    drawn = grower.drawn_rows()
    assert drawn.sum() == 300
    for leaf in np.unique(grower.leaves):
        assert grower.nodes["value"][leaf] == pytest.approx(-g[drawn & (grower.leaves == leaf)].mean())


def test_small_gradients_survive_beside_a_huge_one():
    x = np.arange(200.0)
    g = np.where(x < 120, -1e-3, 1e-3)
    g[0] = 1e9
    grower = grow(x[:, None], g, np.ones(200), TreeSettings(min_leaf=1))
    np.testing.assert_allclose(grower.nodes["value"][grower.leaves], -g, rtol=1e-5)
    assert len(grower.nodes) == 5
