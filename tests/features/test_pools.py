from itertools import product

import numpy as np
import pytest

from widemargin.features.haar import haar_pool, haar_pool_size
from widemargin.features.lbp import lbp_pool, lbp_pool_size


@pytest.mark.parametrize(
    ("side", "sizes"), [(24, (162_336, 210_400, 261_600, 8_464)), (20, (78_460, 101_329, 125_199, 3_969))]
)
def test_pool_sizes_are_the_published_ones(side, sizes):
    window = (side, side)
    assert (*(haar_pool_size(window, mode) for mode in ("basic", "core", "all")), lbp_pool_size(window)) == sizes
    assert (len(haar_pool(window, "all")), len(lbp_pool(window))) == sizes[2:]


def test_haar_pool_is_in_opencv_order():
    width, height = 9, 7
    expected = []
    for x, y, a, b in product(range(width), range(height), range(1, width + 1), range(1, height + 1)):
        for tilted, (w, h), others in [
            (False, (2 * a, b), [(x + a, y, a, b, 2)]),
            (False, (a, 2 * b), [(x, y + b, a, b, 2)]),
            (False, (3 * a, b), [(x + a, y, a, b, 2)]),
            (False, (a, 3 * b), [(x, y + b, a, b, 2)]),
            (False, (4 * a, b), [(x + a, y, 2 * a, b, 2)]),
            (False, (a, 4 * b), [(x, y + b, a, 2 * b, 2)]),
            (False, (2 * a, 2 * b), [(x, y, a, b, 2), (x + a, y + b, a, b, 2)]),
            (False, (3 * a, 3 * b), [(x + a, y + b, a, b, 9)]),
            (True, (2 * a, b), [(x, y, a, b, 2)]),
            (True, (a, 2 * b), [(x, y, a, b, 2)]),
            (True, (3 * a, b), [(x + a, y + a, a, b, 3)]),
            (True, (a, 3 * b), [(x - b, y + b, a, b, 3)]),
            (True, (4 * a, b), [(x + a, y + a, 2 * a, b, 2)]),
            (True, (a, 4 * b), [(x - b, y + b, a, 2 * b, 2)]),
        ]:
            if x + w <= width and y + h + w * tilted <= height and x >= h * tilted:
                expected.append([(*rect, tilted) for rect in [(x, y, w, h, -1), *others]])
    pool = haar_pool((width, height), "all")
    assert [pool.rectangles(index) for index in range(len(pool))] == expected


def test_lbp_pool_is_in_opencv_order():
    places = product(range(10), range(7), range(1, 4), range(1, 3))
    assert lbp_pool((10, 7)).cells.tolist() == [
        [x, y, a, b] for x, y, a, b in places if x + 3 * a <= 10 and y + 3 * b <= 7
    ]


def test_balanced_features_are_zero_on_a_flat_patch():
    pool = haar_pool((12, 12), "all", balanced=True)
    assert not (pool.rects[..., 2] * pool.rects[..., 3] * pool.weights).sum(axis=1).any()


def test_a_huge_pool_is_sampled_without_being_built():
    pool = haar_pool((300, 200), "all", max_features=2000, seed=1)
    x, y = pool.corners()
    assert len(np.unique(pool.rects, axis=0)) == 2000
    assert x.min() >= 0 and x.max() <= 300 and y.max() <= 200
    assert np.array_equal(pool.rects, haar_pool((300, 200), "all", max_features=2000, seed=1).rects)
    with pytest.raises(ValueError, match="max_features"):
        haar_pool((300, 200))
