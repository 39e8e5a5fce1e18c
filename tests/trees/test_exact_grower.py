import numpy as np
import pytest
import scipy.sparse

from widemargin.trees.exact_grower import ExactGrower, ExactSettings
from widemargin.trees.exact_state import CLASSES, NUMBERS, SIGNS
from widemargin.trees.forest import Forest
from widemargin.trees.nodes import LEAF
from widemargin.trees.presorted import presort


def problem(rng, n_rows, kind):
    X = rng.normal(size=(n_rows, 7))
    signal = X @ rng.normal(size=7) * rng.choice([0.05, 1]) + rng.normal(size=n_rows)
    X[:, 1], X[:, 2], X[:, 3] = X[:, 1].round(), X[:, 2] * (rng.random(n_rows) < 0.3), X[:, 3] > 0.5
    X[:, 4] = X[:, 4].round(1)
    X[(rng.random(X.shape) < 0.1) & (rng.random(7) < 0.4)] = np.nan
    targets = {NUMBERS: signal, SIGNS: np.sign(signal), CLASSES: np.argsort(np.argsort(signal)) * 11 // n_rows}[kind]
    return X, targets


def grow(X, kind, targets, weights, settings, n_threads=1):
    table = presort(X, np.arange(len(targets), dtype=np.int32), n_threads)
    grower = ExactGrower(table, kind, targets, settings, n_threads)
    for used in (weights[::-1], weights):  # The second tree must not depend on the first.
        grower.weights[:] = used
        grower.grow()
    return grower


def plain_best_gain(X, vectors, weights, counts, settings):
    weighted, best = vectors * weights[:, None], -1
    for column in X.T:
        below = column <= np.unique(column)[:, None]
        for left in (below, below | np.isnan(column)):
            left = left[np.minimum(left @ counts, ~left @ counts) >= settings.min_leaf]
            if settings.least_error:
                gains = ((left @ weighted - ~left @ weighted)[:, 0] / 2) ** 2
            else:
                gains = sum(((side @ weighted) ** 2).sum(axis=1) / (side @ weights) for side in (left, ~left))
                gains -= (weighted.sum(axis=0) ** 2).sum() / weights.sum()
            best = max(best, gains.max(initial=-1))
    return best


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("kind", "options"),
    [(NUMBERS, {}), (NUMBERS, {"resampled": True}), (SIGNS, {}), (SIGNS, {"least_error": True}), (CLASSES, {})],
)
def test_every_split_is_the_best(kind, options, seed):
    rng, n_rows = np.random.default_rng(seed), (40, 300, 700, 1500)[seed]
    X, targets = problem(rng, n_rows, kind)
    settings = ExactSettings(max_depth=(9, 4, 3, 1)[seed], min_leaf=int(rng.choice([1, 4])), **options)
    weights = rng.poisson(1, n_rows) * 1.0 if settings.resampled else rng.lognormal(size=n_rows)
    counts = weights if settings.resampled else np.ones(n_rows)
    grower = grow(scipy.sparse.csr_array(X) if rng.random() < 0.5 else X, kind, targets, weights, settings)
    nodes, vectors = grower.nodes, np.eye(11)[targets] if kind == CLASSES else targets[:, None]

    walked = np.zeros((1, n_rows))
    Forest.from_trees([grower.tree()]).with_leaves(np.arange(len(nodes)), 0).add_scores(X, walked, 1)
    np.testing.assert_array_equal(walked[0], grower.leaves)

    def check(index, depth):
        node = nodes[index]
        if node["feature"] == LEAF:
            rows = (grower.leaves == index) & (weights > 0)
        else:
            rows = check(node["left"], depth + 1) | check(node["left"] + 1, depth + 1)
        means = np.average(vectors[rows], 0, weights[rows])
        assert node["output"] == means.argmax() if kind == CLASSES else node["value"] == pytest.approx(means[0])
        if depth < settings.max_depth and np.ptp(targets[rows]) > 0:
            best = plain_best_gain(X[rows], vectors[rows], weights[rows], counts[rows], settings)
            assert best == pytest.approx(-1 if node["feature"] == LEAF else node["gain"], rel=1e-6, abs=1e-9)
        else:
            assert node["feature"] == LEAF
        return rows

    assert check(0, 0).sum() == np.count_nonzero(weights)


@pytest.mark.parametrize("kind", [NUMBERS, SIGNS, CLASSES])
def test_threads_change_nothing(kind):
    rng = np.random.default_rng(0)
    (X, targets), weights = problem(rng, 30_000, kind), rng.lognormal(size=30_000)
    alone, together = (grow(X, kind, targets, weights, ExactSettings(max_depth=4), n) for n in (1, 3))
    assert alone.tree()[0] == together.tree()[0]
    np.testing.assert_array_equal(alone.leaves, together.leaves)


@pytest.mark.parametrize("seed", range(3))
def test_class_sums_kept_between_trees_follow_the_weights(seed):
    rng, n_rows, settings = np.random.default_rng(seed), 3000, ExactSettings(max_depth=1 + seed, min_leaf=1 + 40 * seed)
    X, targets = problem(rng, n_rows, CLASSES)
    X, weights = X.round(), rng.lognormal(size=n_rows)
    grower = grow(scipy.sparse.csr_array(X) if seed == 1 else X, CLASSES, targets, weights, settings)
    assert grower._workspace.cells.sums.size
    for _ in range(12):
        weights *= rng.lognormal(size=11)[targets]
        weights[np.isin(targets, rng.choice(11, 2)) & (rng.random(n_rows) < 0.3)] *= rng.choice([1 + 1e-6, 5])
        grower.weights[:] = weights
        grower.grow()
        best = plain_best_gain(X, np.eye(11)[targets], weights, np.ones(n_rows), settings)
        assert grower.nodes["gain"][0] == pytest.approx(best, rel=1e-9)
        walked = np.zeros((1, n_rows))
        Forest.from_trees([grower.tree()]).with_leaves(np.arange(len(grower.nodes)), 0).add_scores(X, walked, 1)
        np.testing.assert_array_equal(walked[0], grower.leaves)
