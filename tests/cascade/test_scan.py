"""The tiled, screened scan against a plain evaluation of every window."""

from dataclasses import replace

import numpy as np
import pytest
from cascade_samples import random_cascade, random_picture, tree_outputs

from widemargin.cascade.model import Cascade, Stage, Tree
from widemargin.cascade.scan import Scanner, scanner
from widemargin.features.haar import HaarPool, haar_pool
from widemargin.features.patch_table import patch_table
from widemargin.features.patches import haar_values, lbp_codes
from widemargin.features.resize import resize


def plain_scores(cascade, patches):
    table = patch_table(patches, True, cascade.min_contrast)
    values = (lbp_codes if cascade.is_lbp else haar_values)(cascade.features, table)
    alive, scores = table.contrasty | cascade.is_lbp, np.zeros(len(patches))
    for trees, threshold in cascade.stages():
        scores *= cascade.soft
        for tree in trees:
            scores[alive] += tree_outputs(tree, values[:, alive])
        alive &= scores >= np.float32(threshold) - np.float32(1e-5)
    return np.where(alive, scores, -np.inf)


def all_windows(picture, window, step):
    views = np.lib.stride_tricks.sliding_window_view(picture, window[::-1])[::step, ::step]
    return views.reshape(-1, *window[::-1]), step * np.argwhere(np.ones(views.shape[:2]))[:, ::-1]


@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize(("kind", "most_nodes"), [("haar", 1), ("haar", 4), ("fractional", 2), ("lbp", 3)])
def test_classify_equals_a_plain_walk(kind, most_nodes, soft):
    rng = np.random.default_rng(most_nodes)
    picture = random_picture(rng, 50, 40)
    cascade = random_cascade(rng, picture, (13, 11), kind, most_nodes, soft=soft, min_contrast=4)
    patches = all_windows(picture, cascade.window, 1)[0]
    passed, scores = Scanner(cascade).classify(patches)
    assert 0 < passed.sum() < len(passed)
    assert np.array_equal(scores, plain_scores(cascade, patches))


@pytest.mark.parametrize("seed", range(40))
def test_the_scan_accepts_what_classify_accepts(seed):
    """Classify has no tiles and no screen, so this shows that they lose nothing."""
    rng = np.random.default_rng(seed)
    window = tuple(rng.integers(5, 60 if seed % 3 == 0 else 22, 2).tolist())
    picture = random_picture(rng, *np.add(window, (300, 12) if seed % 2 else (20, 150)).tolist())
    options = {"soft": seed % 4 < 2, "step": int(rng.integers(1, 3)), "min_contrast": rng.choice([1, 3.5, 10])}
    cascade = random_cascade(rng, picture, window, rng.choice(["haar", "haar", "lbp"]), seed % 5 + 1, 5, **options)
    patches, corners = all_windows(picture, window, cascade.step)
    passed, scores = Scanner(cascade).classify(patches)
    hits = Scanner(cascade).scan(picture, max_size=window, exhaustive=True, scale_factor=1.5)
    assert hits.n_windows == len(patches)
    assert np.array_equal(hits.boxes[:, :2], corners[passed]) and np.array_equal(hits.scores, scores[passed])


@pytest.mark.parametrize("threshold", [0.0, 1e-30, -1e-30, 3.0, -3.0, 1e30, np.inf, -np.inf])
@pytest.mark.parametrize("leaves", [(1, -1), (-1e15, 1e-15), (1e-20, 0)])
def test_extreme_responses_thresholds_and_leaves(threshold, leaves):
    picture = np.kron(np.random.default_rng(0).integers(0, 2, (4, 6)), np.full((20, 20), 255)).astype(np.uint8)
    rects = np.array([[[0, 0, 40, 40], [20, 0, 20, 40], [0, 0, 0, 0]], [[0, 0, 16, 16], [8, 0, 8, 16], [0, 0, 0, 0]]])
    pool = HaarPool((40, 40), rects, np.array([[-1, 9, 0], [-1, 2, 0]]), np.zeros(2, bool))
    for feature in range(2):
        stage = Stage([Tree([feature], [[0, -1]], [threshold], leaves)], max(leaves))
        machine = Scanner(Cascade.from_stages(pool, [stage]))
        passed = machine.classify(all_windows(picture, (40, 40), 2)[0])[0]
        assert len(machine.scan(picture, max_size=40, exhaustive=True).boxes) == passed.sum()


@pytest.mark.parametrize("leaves", [(1, -1), (-1, 1)])
def test_a_large_feature_with_a_tiny_response(leaves):
    """The low bits that the screen drops decide these windows."""
    picture = (np.arange(90)[:, None] % 2 * 99 + (np.random.default_rng(0).random((90, 120)) < 0.02)).astype(np.uint8)
    pool = HaarPool(
        (60, 60), np.array([[[0, 0, 60, 60], [30, 0, 30, 60], [0] * 4]]), np.array([[-1, 2, 0]]), np.zeros(1)
    )
    machine = Scanner(Cascade.from_stages(pool, [Stage([Tree([0], [[0, -1]], [0.0], leaves)], 0)]))
    passed = machine.classify(all_windows(picture, (60, 60), 2)[0])[0]
    assert len(machine.scan(picture, max_size=60, exhaustive=True).boxes) == passed.sum() > 0


def test_a_soft_cascade_longer_than_the_screen():
    rng = np.random.default_rng(0)
    picture = random_picture(rng, 90, 50)
    cascade = random_cascade(rng, picture, (12, 12), n_stages=250, soft=True, step=1)
    cascade = replace(cascade, stage_thresholds=cascade.stage_thresholds - 8)
    passed = Scanner(cascade).classify(all_windows(picture, (12, 12), 1)[0])[0]
    assert len(cascade.tree_ends) > 768
    assert len(Scanner(cascade).scan(picture, max_size=12).boxes) == passed.sum() > 0


@pytest.fixture(scope="module", params=[False, True], ids=["classical", "soft"])
def busy(request):
    rng = np.random.default_rng(3)
    picture = random_picture(rng, 420, 333)
    return Scanner(random_cascade(rng, picture, (16, 12), n_stages=4, soft=request.param)), picture


def test_patches_are_what_the_scan_saw(busy):
    machine, picture = busy
    hits = machine.scan(picture, 1.3, limit=3000)
    assert hits.ladder.scales[hits.places[:, 0]].max() > 4
    patches = machine.patches(picture, hits)
    assert np.array_equal(machine.classify(patches)[1], hits.scores)
    assert np.array_equal(machine.patches(picture, hits, margin=2)[:, 2:-2, 2:-2], patches)


def test_threads_change_nothing(busy):
    machine, picture = busy
    for limit in (None, 50):
        one, many = (machine.scan(picture, n_jobs=n_jobs, limit=limit) for n_jobs in (1, 2))
        assert np.array_equal(one.boxes, many.boxes) and np.array_equal(one.scores, many.scores)


def test_a_limit_draws_an_even_sample(busy):
    machine, picture = busy
    everything, sample = machine.scan(picture), machine.scan(picture, limit=1000, seed=5)
    assert (len(sample.boxes), sample.n_accepted) == (1000, len(everything.boxes))
    assert np.allclose(sample.places.mean(axis=0), everything.places.mean(axis=0), rtol=0.12)
    assert not np.array_equal(sample.boxes, machine.scan(picture, limit=1000, seed=6).boxes)


def test_a_soft_scan_averages_before_shrinking():
    noise = np.random.default_rng(0).integers(0, 256, (400, 400), np.uint8)
    machine = Scanner(Cascade.from_stages(haar_pool((8, 8)), [], soft=True, min_contrast=1))
    patches = machine.patches(noise, machine.scan(noise, min_size=64, max_size=72))
    assert patches.std() < resize(noise, (47, 47)).std() / 4


def test_sizes_outside_the_ladder(busy):
    machine, picture = busy
    assert machine.scan(picture[:11]).boxes.shape == (0, 4)
    # OpenCV falls back on the nearest size, and a soft cascade keeps to the limits.
    assert (len(machine.scan(picture, max_size=5).boxes) == 0) == machine.cascade.soft


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"scale_factor": 1}, "above 1"),
        ({"scale_factor": float("nan")}, "above 1"),
        ({"scale_factor": 1 + 1e-12}, "scales, and the limit"),
        ({"min_size": (3, 4, 5)}, "min_size"),
        ({"max_size": -1}, "max_size"),
    ],
)
def test_bad_settings_are_refused(busy, options, cause):
    with pytest.raises(ValueError, match=cause):
        busy[0].scan(busy[1], **options)


def test_limits_on_work(busy, monkeypatch):
    with pytest.raises(ValueError, match="pixels to scan"):
        busy[0].scan(np.zeros((4000, 4000), np.uint8), 1.0007)
    assert len(busy[0].scan(busy[1], 1e300).ladder.scales) == 1
    monkeypatch.setattr(scanner, "MAX_HITS", 100)
    with pytest.raises(ValueError, match="accepts more than 100 windows"):
        busy[0].scan(busy[1], n_jobs=2)
