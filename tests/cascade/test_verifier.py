import numpy as np
import pytest

from widemargin.cascade.verifier import Verifier
from widemargin.features import gradients
from widemargin.features.gradients import cell_grid, gradient_features

PATCHES = np.random.default_rng(0).integers(0, 128, (200, 14, 22), np.uint8)


def plain_features(patch):
    across, down = cell_grid(patch.shape[::-1])
    padded, cells = np.pad(patch.astype(float), 1, "edge"), np.zeros((down, across, 8))
    for y, x in np.ndindex(patch.shape):
        gradient = complex(padded[y + 1, x + 2] - padded[y + 1, x], padded[y + 2, x + 1] - padded[y, x + 1])
        sector, turn = divmod(np.angle(gradient), np.pi / 4)
        votes = np.zeros(8)
        votes[int(sector) % 8], votes[int(sector + 1) % 8] = np.sin([np.pi / 4 - turn, turn]) * abs(gradient) * 2**0.5
        rows = np.maximum(1 - abs((y + 0.5) * down / patch.shape[0] - 0.5 - np.arange(down)), 0)
        columns = np.maximum(1 - abs((x + 0.5) * across / patch.shape[1] - 0.5 - np.arange(across)), 0)
        cells += rows[:, None, None] * columns[:, None] * votes
    energy, floor = cells.sum(axis=2), gradients._ENERGY_FLOOR
    around = np.lib.stride_tricks.sliding_window_view(np.pad(energy, 1, "edge"), (3, 3)).mean(axis=(2, 3))
    return np.sqrt(cells * (1 + floor) / (around + floor * energy.mean())[..., None] / energy.size).ravel()


def test_gradient_features_equal_a_plain_loop():
    assert np.allclose(gradient_features(PATCHES[:3]), [plain_features(patch) for patch in PATCHES[:3]], atol=1e-4)


def test_gradient_features_ignore_lighting():
    assert np.allclose(gradient_features(PATCHES * 2 + 1), gradient_features(PATCHES), atol=1e-4)
    assert not gradient_features(np.full((1, 24, 24), 9, np.uint8)).any()
    assert gradient_features(PATCHES[:0]).shape == (0, gradient_features(PATCHES).shape[1])


def test_scores_equal_those_of_the_fitted_svm():
    svm = pytest.importorskip("sklearn.svm")
    features = gradient_features(PATCHES)
    fitted = svm.SVC(gamma=3.0).fit(features[:100], features[:100, 5] > np.median(features[:, 5]))
    verifier = Verifier(fitted.support_vectors_, fitted.dual_coef_[0], fitted.intercept_[0], 3.0, cascade_weight=0.5)
    scores = verifier.scores(PATCHES, np.arange(200.0))
    assert np.allclose(scores, fitted.decision_function(features) + np.arange(200) / 2, atol=2e-3)
    assert np.array_equal(scores, verifier.scores(PATCHES, np.arange(200.0), n_jobs=2))


@pytest.mark.parametrize("change", [{"gamma": -1}, {"coefficients": [1, 2]}, {"intercept": np.nan}])
def test_unusable_verifiers_are_refused(change):
    with pytest.raises(ValueError, match="verifier"):
        Verifier(**{"support_vectors": np.zeros((1, 8)), "coefficients": [1], "intercept": 0, "gamma": 1} | change)
