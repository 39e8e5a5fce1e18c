from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline

import widemargin
from widemargin.features import HaarFeatures, LBPFeatures

PATCHES = np.random.default_rng(0).integers(0, 256, (40, 7, 9), np.uint8)


def test_haar_features_are_those_of_scikit_image():
    feature = pytest.importorskip("skimage.feature")
    ours = HaarFeatures(normalize=False).fit_transform(PATCHES[:2])
    for patch, values in zip(PATCHES, ours, strict=False):
        theirs = feature.haar_like_feature(patch.astype(int).cumsum(0).cumsum(1), 0, 0, 9, 7)
        assert np.array_equal(np.sort(abs(values)), np.sort(abs(theirs)))


def test_lbp_features_are_those_of_scikit_image():
    feature = pytest.importorskip("skimage.feature")
    lbp = LBPFeatures().fit(PATCHES)
    table = PATCHES[0].astype(int).cumsum(0).cumsum(1)
    cells = [lbp.rectangles(index)[0] for index in range(len(lbp.pool_))]
    assert lbp.transform(PATCHES)[0].tolist() == [
        feature.multiblock_lbp(table, c.y, c.x, c.width, c.height) for c in cells
    ]


def test_rectangles_explain_a_column():
    haar = HaarFeatures("core", normalize=False, max_features=30).fit(PATCHES)
    for index, column in enumerate(haar.transform(PATCHES).T):
        parts = [
            weight * PATCHES[:, y : y + h, x : x + w].sum(axis=(1, 2))
            for x, y, w, h, weight, _ in haar.rectangles(index)
        ]
        assert np.array_equal(column, sum(parts))


def test_normalised_features_ignore_the_scale_of_pixels():
    haar = HaarFeatures("all", balanced=True).fit(PATCHES)
    assert np.allclose(haar.transform(PATCHES / 255 + 3), haar.transform(PATCHES), atol=1e-5)
    assert not haar.transform(np.full((1, 7, 9), 0.1)).any()


def test_in_a_pipeline_with_flattened_patches():
    labels = np.arange(40) % 2
    rows = (PATCHES // 4 + 100 * (labels[:, None, None] == (np.arange(9) > 4))).reshape(40, -1)
    model = clone(make_pipeline(HaarFeatures(window=(9, 7), max_features=50), RidgeClassifier()))
    assert model.fit(rows[:20], labels[:20]).score(rows[20:], labels[20:]) == 1


@pytest.mark.parametrize("transformer", [HaarFeatures("all"), LBPFeatures(max_features=9, random_state=None)])
def test_names_and_saving(transformer, tmp_path):
    values = transformer.fit_transform(PATCHES)
    assert len(set(transformer.get_feature_names_out())) == values.shape[1] == transformer.describe()["features"]
    widemargin.save(transformer, tmp_path / "a.wm")
    assert np.array_equal(widemargin.load(tmp_path / "a.wm").transform(PATCHES), values)


@pytest.mark.parametrize("name", ["haar_features", "lbp_features"])
def test_a_file_of_the_first_release_opens(name):
    assert widemargin.load(Path(__file__).parents[1] / f"fixtures/{name}.wm").transform(PATCHES).shape == (40, 5)


def test_bad_input():
    with pytest.raises(NotFittedError):
        HaarFeatures().transform(PATCHES)
    for call, cause in [
        (lambda: HaarFeatures().fit(PATCHES).transform(PATCHES.transpose(0, 2, 1)), "9 wide and 7 high"),
        (lambda: HaarFeatures().fit(PATCHES.reshape(40, -1)), "window="),
        (lambda: HaarFeatures().fit(PATCHES[..., None]), "grey"),
        (lambda: HaarFeatures().fit(PATCHES * np.nan), "NaN"),
        (lambda: HaarFeatures("tilted").fit(PATCHES), "mode"),
        (lambda: LBPFeatures(max_features=0).fit(PATCHES), "max_features"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
