from dataclasses import replace

import numpy as np
import pytest

from widemargin.features.haar import haar_pool
from widemargin.features.lbp import lbp_pool
from widemargin.features.patch_table import patch_table
from widemargin.features.patches import haar_values, lbp_codes

PATCHES = np.random.default_rng(0).integers(0, 256, (19, 9, 11), np.uint8)


def covered(rectangle):
    """The pixels of a rectangle, from its geometry alone."""
    rows, columns = np.indices(PATCHES.shape[1:])
    x, y = columns - rectangle.x, rows - rectangle.y
    if rectangle.tilted:
        return (
            (x + y + 1 >= 0) & (x + y + 1 < 2 * rectangle.width) & (y - x - 1 >= 0) & (y - x - 1 < 2 * rectangle.height)
        )
    return (x >= 0) & (x < rectangle.width) & (y >= 0) & (y < rectangle.height)


@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_haar_values_equal_sums_over_pixels(dtype):
    pool = haar_pool((11, 9), "all", max_features=400)
    masks = np.array([sum(each.weight * covered(each) for each in pool.rectangles(index)) for index in range(400)])
    expected = np.einsum("fyx,nyx->fn", masks, PATCHES) / (63 * PATCHES[:, 1:-1, 1:-1].std(axis=(1, 2)))
    assert np.allclose(haar_values(pool, patch_table(PATCHES.astype(dtype), tilted=True)), expected, atol=1e-6)


def test_lbp_codes_equal_comparisons_of_cells():
    pool, patches = lbp_pool((11, 9)), PATCHES // 100
    codes = lbp_codes(pool, patch_table(patches))
    for index in range(len(pool)):
        cells = pool.rectangles(index)
        sums = [patches[:, covered(cell)].sum(axis=1) for cell in cells]
        assert np.array_equal(codes[index], sum(c.weight * (s >= sums[4]) for c, s in zip(cells, sums, strict=True)))


def test_flat_patches_are_not_contrasty():
    patches = np.stack([np.full((9, 11), 7, np.uint8), PATCHES[0] // 16, PATCHES[0]])
    table = patch_table(patches)
    assert table.contrasty.tolist() == [False, False, True]
    assert not haar_values(haar_pool((11, 9)), table)[:, 0].any()


def test_features_of_another_window_are_refused():
    with pytest.raises(ValueError, match="do not fit"):
        haar_values(haar_pool((12, 9)), patch_table(PATCHES))


@pytest.mark.parametrize("count", [1, 2, 17])
def test_a_patch_has_the_same_values_in_any_company(count):
    patches, pool = np.random.default_rng(1).integers(0, 256, (40, 9, 11), np.uint8), haar_pool((11, 9), "all")
    few, many = (haar_values(pool, patch_table(some, tilted=True)) for some in (patches[:count], patches))
    assert np.array_equal(few, many[:, :count])


def test_features_that_would_read_outside_the_table_are_refused():
    table, haar, lbp = patch_table(PATCHES), haar_pool((11, 9)), lbp_pool((11, 9))
    for shift in (-1, 100):
        with pytest.raises(ValueError, match="do not fit"):
            haar_values(replace(haar, rects=haar.rects + shift), table)
        with pytest.raises(ValueError, match="do not fit"):
            lbp_codes(replace(lbp, cells=lbp.cells + shift), table)
