import numpy as np
import pytest

from widemargin.boosting import AdaBoostClassifier
from widemargin.trees import bucket_stumps
from widemargin.trees.bucket_stumps import BucketStumps
from widemargin.trees.exact_grower import ExactGrower, ExactSettings
from widemargin.trees.exact_state import SIGNS
from widemargin.trees.presorted import presort


def awkward_columns(rng, n_rows):
    normal = rng.normal(size=n_rows)
    return [
        normal,
        normal.round(),
        normal.round(2),
        np.where(normal < -0.5, -999, normal),
        np.where(rng.random(n_rows) < 0.2, np.nan, normal),
        np.exp(40 * normal),
        1.7e9 + normal * 1e-5,
        normal * 1e-310,
        normal * 1e307,
        rng.choice([0.3, 0.1 + 0.2, -1e300, 1e300], n_rows),
        rng.choice([-np.inf, np.inf, np.nan, -0.0, 0.0, 5e-324], n_rows),
        rng.choice([np.nan, 2.0], n_rows),
        np.full(n_rows, np.nan),
        np.ones(n_rows),
    ]


@pytest.mark.parametrize("least_error", [False, True])
@pytest.mark.parametrize("n_rows", [7, 300, 20_000])
def test_stumps_are_those_of_sorted_columns(n_rows, least_error):
    rng = np.random.default_rng(n_rows)
    columns = awkward_columns(rng, n_rows)
    rows = np.flatnonzero(np.arange(n_rows) % 7 != 3).astype(np.int32)
    for X in [*(column[:, None] for column in columns), np.column_stack(columns), np.array(columns[:5], "f4").T]:
        ranks = np.argsort(np.argsort(X[rows, 0])) / len(rows)
        signs = np.where(rng.random(len(rows)) < 0.3 + rng.uniform(-0.2, 0.6) * ranks, 1, -1)
        signs[:2] = 1, -1
        ours = BucketStumps(X, rows, signs, least_error, 2)
        plain = ExactGrower(presort(X, rows, 1), SIGNS, signs, ExactSettings(least_error=least_error), 1)
        for spread in (0, 0.1, 1, 3):
            ours.weights[:] = plain.weights[:] = rng.lognormal(0, spread, len(rows))
            ours.grow()
            plain.grow()
            np.testing.assert_array_equal(ours.leaves, plain.leaves)
            for field in ("feature", "threshold", "left", "output", "missing_left")[: 5 if spread else 4]:
                np.testing.assert_array_equal(ours.nodes[field], plain.nodes[field])
            for field in ("value", "gain"):
                np.testing.assert_allclose(ours.nodes[field], plain.nodes[field], rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("algorithm", ["SAMME", "discrete", "gentle"])
def test_a_large_table_gives_the_same_model_either_way(algorithm, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1 << 18, 3))
    y = (X**2).sum(axis=1) + rng.normal(size=len(X)) > 3
    assert bucket_stumps.suits_buckets(X, np.arange(len(X)), ExactSettings())
    alone, together = (AdaBoostClassifier(n_estimators=8, algorithm=algorithm, n_jobs=n).fit(X, y) for n in (1, 2))
    assert alone.forest_.nodes.tobytes() == together.forest_.nodes.tobytes()
    monkeypatch.setattr(bucket_stumps, "_FEWEST_ROWS", np.inf)
    plain = AdaBoostClassifier(n_estimators=8, algorithm=algorithm).fit(X, y)
    np.testing.assert_allclose(alone.decision_function(X), plain.decision_function(X), atol=1e-9)
