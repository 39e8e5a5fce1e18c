"""Varied backgrounds must not teach the cascade to reject the object."""

import numpy as np
import pytest
import toy_scenes

from widemargin.cascade import train_detector
from widemargin.cascade.training import TrainingOptions, mining
from widemargin.cascade.training.views import Picture, variants_with_the_object


def test_a_variant_is_suspect_only_with_many_false_alarms_in_many_views():
    usual = [(variant, 1, 10_000) for variant in range(16) for _ in range(10)]
    assert variants_with_the_object(usual) == set()
    assert variants_with_the_object(usual + [(2, 30, 10_000), (9, 30, 10_000)] * 10) == {2, 9}
    assert variants_with_the_object([*usual, (0, 5000, 10_000)]) == set()
    clean = [(variant, 0, windows) for variant, _, windows in usual]
    assert variants_with_the_object([*clean, (2, 5000, 10_000)]) == set()


@pytest.mark.parametrize("disguise", [lambda picture: picture[::-1, ::-1], lambda picture: 255 - picture])
def test_backgrounds_that_vary_into_the_object_give_no_negatives(disguise, monkeypatch):
    rng = np.random.default_rng(0)

    def crowded():
        picture = toy_scenes.clutter(rng, (240, 180))
        for x, y in np.ndindex(6, 4):
            side = rng.integers(20, 36)
            picture[40 * y : 40 * y + side, 40 * x : 40 * x + side] = disguise(toy_scenes.noisy_emblem(rng, side))
        return picture

    pictures, crops = [Picture(crowded()) for _ in range(16)], [toy_scenes.noisy_emblem(rng, 28) for _ in range(200)]
    scanner = train_detector(crops, toy_scenes.backgrounds(), **toy_scenes.QUICK | {"n_stages": 8}).scanner

    def n_emblems_mined():
        miner = mining.Miner(pictures, (12, 12), TrainingOptions(n_jobs=1, mining_passes=16))
        patches = miner.mine(scanner, 5000, 1e-4, np.random.default_rng(1), lambda count: None).samples.patches
        return sum(np.corrcoef(patch.ravel(), toy_scenes.emblem(12).ravel())[0, 1] > 0.75 for patch in patches)

    guarded = n_emblems_mined()
    monkeypatch.setattr(mining, "variants_with_the_object", lambda views: set())
    assert guarded < 0.1 * n_emblems_mined()
