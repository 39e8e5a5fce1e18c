from itertools import pairwise

import numpy as np
import pytest
from scipy import sparse

from widemargin._runtime.csr import compressed, is_tidy_csr, tidy_csr


def plainly_tidy(starts, columns, width):
    rows = [list(columns[start:stop]) for start, stop in pairwise(starts)]
    return all(row == sorted(set(row)) and all(0 <= column < width for column in row) for row in rows)


def unchecked(starts, columns, width):
    X = sparse.csr_array((len(starts) - 1, width))
    X.data, X.indices, X.indptr = np.ones(len(columns)), np.asarray(columns, np.int32), np.asarray(starts, np.int32)
    return X


def test_tidiness_agrees_with_a_plain_loop():
    generator, verdicts = np.random.default_rng(0), []
    for _ in range(2000):
        starts = np.cumsum([0, *generator.integers(0, 3, 4)])
        columns = generator.integers(-1, 12, starts[-1])
        verdicts.append(plainly_tidy(starts, columns, 11))
        assert is_tidy_csr(unchecked(starts, columns, 11)) == verdicts[-1]
    assert 400 < sum(verdicts) < 1600


@pytest.mark.parametrize(("starts", "columns"), [([0, 1], [3]), ([0, 1], [-1]), ([0, 5], [0]), ([0, 2, 1], [0, 1])])
def test_damage_is_refused(starts, columns):
    with pytest.raises(ValueError, match="damaged"):
        tidy_csr(unchecked(starts, columns, 3))


def test_repeats_are_summed_in_a_copy():
    X = unchecked([0, 3], [2, 0, 2], 3)
    assert tidy_csr(X).toarray().tolist() == [[1, 0, 2]]
    assert X.indices.tolist() == [2, 0, 2]


@pytest.mark.parametrize("guess", [0, 10_000])
@pytest.mark.parametrize("width", [1, 64, 139])
def test_compression_agrees_with_scipy(width, guess):
    X = sparse.random_array((50, width), density=0.3, rng=0, dtype=np.float32).toarray(order="F")
    assert is_tidy_csr(compressed(X, guess))
    assert (compressed(X, guess) != sparse.csr_array(X)).nnz == 0
