import numpy as np
import pytest
import sklearn.ensemble

from widemargin.boosting import AdaBoostRegressor
from widemargin.boosting.twister import LARGEST_SEED, uniforms_by_round


@pytest.mark.parametrize("count", [1, 7, 311, 312, 313, 2000])
def test_the_stream_is_numpys(count):
    rounds, theirs = uniforms_by_round(count, count), np.random.RandomState(count)
    for _ in range(700):
        theirs.randint(LARGEST_SEED)
        assert np.array_equal(next(rounds), theirs.random_sample(count))


def test_a_fit_advances_the_callers_generator_as_scikit_learn_does():
    X = np.random.default_rng(0).normal(size=(200, 3))
    ours, theirs = np.random.RandomState(0), np.random.RandomState(0)
    AdaBoostRegressor(n_estimators=4, random_state=ours).fit(X, X.sum(axis=1))
    sklearn.ensemble.AdaBoostRegressor(n_estimators=4, random_state=theirs).fit(X, X.sum(axis=1))
    assert ours.random_sample() == theirs.random_sample()
