"""The split search against plain loops over every feature and cut."""

import numpy as np
import pytest
import toy_scenes

from widemargin.boosting.rules import RULES
from widemargin.cascade.training import lbp_search
from widemargin.cascade.training.haar_search import HaarSearch
from widemargin.cascade.training.lbp_search import LBPSearch
from widemargin.features.haar import haar_pool
from widemargin.features.lbp import LBPPool, lbp_pool
from widemargin.features.patch_table import patch_table
from widemargin.features.patches import haar_values, lbp_codes


def problem(boosting, count, seed):
    rng = np.random.default_rng(seed)
    noise = rng.integers(0, 256, (count, 12, 12))
    positive = np.arange(count) < count // 2
    patches = np.where(positive[:, None, None], 0.9 * noise + 0.1 * toy_scenes.emblem(12), noise).astype(np.uint8)
    rule = RULES[boosting](positive)
    rule.update(rng.normal(0, 0.5, count))
    return patches, rule, rule.weights * (rng.random(count) < 0.9), rng


def gain(rule, weights, left):
    sums = [part[side].sum() for side in (left, ~left) for part in (weights, weights * rule.targets)]
    return float(rule.split_score(*sums))


def best_ordered_gain(rule, weights, keys):
    order = np.argsort(keys)
    u, z = np.cumsum(weights[order]), np.cumsum((weights * rule.targets)[order])
    cuts = np.flatnonzero((np.diff(keys[order]) > 0) & (u[:-1] > 0) & (u[:-1] < u[-1]))
    return rule.split_score(u[cuts], z[cuts], u[-1] - u[cuts], z[-1] - z[cuts]).max(initial=0)


@pytest.mark.parametrize(
    ("boosting", "mode", "count"),
    [("gentle", "basic", 1500), ("discrete", "all", 300), ("logit", "core", 700), ("real", "all", 37)],
)
def test_haar_split_is_nearly_the_best_of_all(boosting, mode, count):
    patches, rule, weights, rng = problem(boosting, count, 0)
    pool = haar_pool((12, 12), mode, max_features=4000)
    values = haar_values(pool, patch_table(patches, tilted=True))
    best = max(best_ordered_gain(rule, weights, row) for row in values)
    for exhaustive, share in ((True, 0.99), (False, 0.9)):
        search = HaarSearch(pool, 1, exhaustive)
        search.load(patches)
        split = search.best_split(rule, weights, rng)
        np.testing.assert_array_equal(split.goes_left, values[split.feature] < split.test)
        assert gain(rule, weights, split.goes_left) == pytest.approx(
            best_ordered_gain(rule, weights, values[split.feature])
        )
        assert gain(rule, weights, split.goes_left) >= share * best


@pytest.mark.parametrize(("boosting", "count"), [("gentle", 3000), ("discrete", 600), ("logit", 600)])
def test_lbp_split_without_a_prior_is_nearly_the_best_subset(boosting, count, monkeypatch):
    monkeypatch.setattr(lbp_search, "PRIOR_SAMPLES", 1e-9)
    patches, rule, weights, rng = problem(boosting, count, 1)
    pool = lbp_pool((12, 12))
    codes = lbp_codes(pool, patch_table(patches))
    ratios = [(np.bincount(row, weights * rule.targets) / (np.bincount(row, weights) + 1e-300))[row] for row in codes]
    search = LBPSearch(pool, 1)
    search.load(patches)
    split = search.best_split(rule, weights, rng)
    chosen = codes[split.feature]
    np.testing.assert_array_equal(split.goes_left, split.test[chosen >> 5] >> (chosen & 31) & 1)
    assert gain(rule, weights, split.goes_left) >= 0.99 * max(best_ordered_gain(rule, weights, row) for row in ratios)


def test_lbp_codes_that_no_sample_has_follow_similar_codes():
    """The class is whether the top-left cell outshines the centre, which is bit 128 of the one feature's code."""
    rng = np.random.default_rng(3)
    patches = rng.integers(0, 256, (120, 3, 3), np.uint8)
    rule, search = RULES["gentle"](patches[:, 0, 0] >= patches[:, 1, 1]), LBPSearch(lbp_pool((3, 3)), 1)
    search.load(patches)
    left = np.unpackbits(search.best_split(rule, rule.weights, rng).test.view(np.uint8), bitorder="little")
    assert (left == (np.arange(256) < 128)).mean() > 0.85


def test_lbp_cells_too_large_for_16_bits_get_the_detectors_codes():
    rng = np.random.default_rng(4)
    patches = (rng.integers(0, 2, (50, 3, 3), np.uint8) * 255).repeat(18, axis=1).repeat(18, axis=2)
    pool = LBPPool((54, 54), np.array([[0, 0, 18, 18]], np.int32))
    rule, search = RULES["gentle"](np.arange(50) % 2), LBPSearch(pool, 1)
    search.load(patches)
    split, codes = search.best_split(rule, rule.weights, rng), lbp_codes(pool, patch_table(patches))[0]
    np.testing.assert_array_equal(split.goes_left, split.test[codes >> 5] >> (codes & 31) & 1)


@pytest.mark.parametrize(("kind", "pool"), [(HaarSearch, haar_pool), (LBPSearch, lbp_pool)])
def test_identical_samples_have_no_split(kind, pool):
    search = kind(pool((12, 12)), 1)
    _, rule, weights, rng = problem("gentle", 40, 2)
    search.load(np.tile(toy_scenes.emblem(12), (40, 1, 1)))
    assert search.best_split(rule, weights, rng) is None
