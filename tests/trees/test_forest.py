import numpy as np
import pytest
import scipy.sparse

from widemargin.trees.forest import Forest
from widemargin.trees.nodes import CODES_PER_SET, LEAF, NODE, NUMERIC
from widemargin.trees.saved_forest import forest_state, restore_forest

N_FEATURES, N_OUTPUTS = 7, 3


def random_tree(rng, n_splits):
    nodes = np.zeros(2 * n_splits + 1, NODE)
    nodes["feature"], nodes["category_set"] = LEAF, NUMERIC
    nodes["value"], nodes["output"] = rng.normal(size=len(nodes)), rng.integers(N_OUTPUTS, size=len(nodes))
    leaves = [0]
    for left in range(1, len(nodes), 2):
        node = nodes[leaves.pop(rng.integers(len(leaves)))]
        node["feature"], node["left"], node["missing_left"] = rng.choice([0, 2, 3, 5]), left, rng.integers(2)
        node["threshold"] = rng.choice([-1, 0, 0.5, 1, 2, np.inf, -np.inf])
        if node["feature"] == 5:
            node["threshold"], node["category_set"] = rng.choice([0, CODES_PER_SET]), 0
        leaves += [left, left + 1]
    return nodes.tobytes(), rng.integers(2, size=((nodes["feature"] == 5).sum(), CODES_PER_SET), dtype=np.uint8)


@pytest.fixture(scope="module")
def forest():
    rng = np.random.default_rng(0)
    return Forest.from_trees([random_tree(rng, n_splits) for n_splits in (0, 1, 30, 400, 255, 5, 0, 63, 2, 9, 30, 17)])


def plain_scores(forest, X):
    scores = np.zeros((N_OUTPUTS, len(X)))
    for root in forest.starts[:-1]:
        for row, x in enumerate(X):
            node = forest.nodes[root]
            while node["feature"] != LEAF:
                value = x[node["feature"]]
                left = node["missing_left"] if np.isnan(value) else value <= node["threshold"]
                if node["category_set"] != NUMERIC:
                    code = value - node["threshold"]
                    known = 0 <= code < CODES_PER_SET
                    left = forest.category_sets[node["category_set"], int(code)] if known else node["missing_left"]
                node = forest.nodes[root + node["left"] + (not left)]
            scores[node["output"], row] += node["value"]
    return scores


@pytest.mark.parametrize("n_rows", [1, 7, 64, 131])
def test_scores_equal_a_plain_walk(forest, n_rows):
    rng = np.random.default_rng(n_rows)
    X = rng.choice([-1, 0, 0, 0, 0.5, 1, 3, np.nan, np.inf, -np.inf], (n_rows, N_FEATURES))
    X[:, 5] = rng.choice([0, 1, 63, 64, 127, 128, 191, 192, 254, 255, 300, 600, np.nan], n_rows)
    expected = plain_scores(forest, X)
    wide = np.repeat(X, 2, axis=1)
    for table in (X, np.asfortranarray(X), X.astype(np.float32), wide[:, ::2], scipy.sparse.csr_array(X)):
        scores = np.zeros_like(expected)
        forest.add_scores(table, scores, 1, (0, 3))
        forest.add_scores(table, scores, 1, (3, len(forest)))
        np.testing.assert_array_equal(scores, expected)


def test_a_damaged_forest_is_refused_or_still_a_forest(forest):
    rng, refused = np.random.default_rng(0), 0
    X = rng.integers(0, 3, (9, N_FEATURES)).astype(float)
    for _ in range(120):
        state = {name: array.copy() for name, array in forest_state(forest).items()}
        name = rng.choice(["feature", "left", "category_set", "output", "starts", "missing_left"])
        if rng.random() < 0.1:
            state[name] = state[name][1:]
        else:
            state[name][rng.integers(len(state[name]))] = rng.choice([-(2**31), -2, -1, 0, 1, 2, 6, 7, 2**31 - 1])
        try:
            damaged = restore_forest(state, N_FEATURES, N_OUTPUTS)
        except ValueError:
            refused += 1
            continue
        scores = np.zeros((N_OUTPUTS, len(X)))
        damaged.add_scores(X, scores, 1)
        np.testing.assert_array_equal(scores, plain_scores(damaged, X))
    assert refused > 40


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_blocks_of_scores_are_finished_and_joined_in_order(n_jobs):
    nodes = np.zeros(3, NODE)
    nodes["feature"], nodes["left"], nodes["category_set"] = [0, LEAF, LEAF], [1, 0, 0], NUMERIC
    nodes["value"], nodes["output"] = [0, 3, 5], [0, 0, 1]
    X = np.random.default_rng(0).normal(size=(150_001, 1))
    found = Forest(nodes, np.array([0, 3])).map_scores(X, np.array([1.0, 2.0]), lambda scores: 2 * scores.T, n_jobs)
    np.testing.assert_array_equal(found, np.where(X <= 0, [8, 4], [2, 14]))
