import dataclasses
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cascade_samples import astronaut, random_cascade, random_picture, stock_path
from PIL import Image

import widemargin
from widemargin.cascade import Detector
from widemargin.cascade.verifier import Verifier, gradient_features

FIXTURES = Path(__file__).parents[1] / "fixtures"
PICTURE = random_picture(np.random.default_rng(3), 120, 90)


def sample_detector(kind="haar", verified=False, **options):
    rng = np.random.default_rng(1)
    cascade = random_cascade(rng, PICTURE, (12, 8), kind, 2, 3 if kind == "lbp" else 6, **options)
    vectors = gradient_features(rng.integers(0, 256, (5, 8, 12), np.uint8))
    return Detector(cascade, Verifier(vectors, rng.normal(size=5), 0.1, 2.0, 0.1, 1.0) if verified else None)


def as_lists(found):
    return found.boxes.tolist(), found.scores.tolist(), found.neighbors.tolist()


@pytest.fixture(scope="module")
def faces():
    return Detector.load(stock_path("haarcascade_frontalface_default"))


def test_every_kind_of_image_gives_the_same_face(faces, tmp_path):
    picture = Image.fromarray(astronaut())
    picture.save(tmp_path / "a.png", compress_level=0)
    arrays = astronaut(), np.asarray(picture.convert("RGBA")), astronaut() / 255, np.asfortranarray(astronaut())
    for image in (tmp_path / "a.png", str(tmp_path / "a.png"), picture, *arrays):
        found = faces.detect(image)
        assert (found.boxes.tolist(), found.neighbors.tolist()) == ([[177, 66, 95, 95]], [40])


def test_a_rotated_jpeg_is_searched_upright(faces, tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(astronaut()[:300])).save(tmp_path / "phone.jpg", exif=exif, quality=95)
    assert np.abs(faces.detect(tmp_path / "phone.jpg").boxes[0] - [177, 66, 95, 95]).max() <= 3


def test_scores_add_up_the_margins_of_the_windows(faces):
    windows, found = faces.detect(astronaut(), min_neighbors=0), faces.detect(astronaut(), min_neighbors=1)
    assert len(windows) == 47 and (np.diff(windows.scores) <= 0).all() and windows.scores.min() >= 0
    assert windows.scores[0] + faces.cascade.stage_thresholds[-1] == pytest.approx(5.82964802, abs=1e-4)
    on_the_face = np.abs(windows.boxes[:, :2] - [177, 66]).max(axis=1) < 30
    assert found.scores[0] == pytest.approx(windows.scores[on_the_face].sum())


def test_nothing_found_has_empty_arrays(faces):
    for detector in (faces, sample_detector(soft=True, verified=True)):
        found = detector.detect(np.zeros((40, 40), np.uint8))
        assert (len(found), found.boxes.shape, found.scores.shape, found.neighbors.shape) == (0, (0, 4), (0,), (0,))


def test_the_operating_point_is_the_default_min_score():
    plain = sample_detector(soft=True)
    everything = plain.detect(PICTURE)
    strict = dataclasses.replace(plain, min_score=everything.scores[2])
    assert len(everything) > 3 and len(strict.detect(PICTURE)) == 3
    assert as_lists(strict.detect(PICTURE, min_score=-np.inf)) == as_lists(everything)
    assert len(strict.detect(PICTURE, min_score=everything.scores[0])) == 1


def test_the_verifier_rescores_and_drops_windows():
    detector = sample_detector(soft=True, verified=True)
    hits = detector.scanner.scan(PICTURE)
    margins = detector.verifier.scores(detector.scanner.patches(PICTURE, hits), hits.scores) - 1
    assert 0 < (margins >= 0).sum() < len(margins)
    assert np.allclose(detector.detect(PICTURE, min_neighbors=0).scores, -np.sort(-margins[margins >= 0]))


@pytest.mark.parametrize("options", [{}, {"kind": "lbp"}, {"soft": True, "verified": True, "step": 1}])
def test_saving_and_pickling_keep_the_detections(options, tmp_path):
    detector = sample_detector(**options)
    expected = as_lists(detector.detect(PICTURE, min_neighbors=1))
    copies = [pickle.loads(pickle.dumps(detector))]
    for name in ["model.wm"] + ["model.xml", "model.XML.gz"] * (detector.verifier is None):
        detector.save(tmp_path / name)
        copies.append(Detector.load(tmp_path / name))
    for copy in copies:
        assert expected[0] and as_lists(copy.detect(PICTURE, min_neighbors=1)) == expected
        with pytest.raises(ValueError, match="read-only"):
            copy.cascade.node_features.fill(99)
        with pytest.raises(dataclasses.FrozenInstanceError):
            copy.min_score = 1


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"soft": True}, "soft"),
        ({"verified": True}, "verifier"),
        ({"min_contrast": 3}, "contrast"),
        ({"step": 1}, "step"),
    ],
)
def test_xml_is_refused_where_opencv_would_differ(options, reason, tmp_path):
    with pytest.raises(ValueError, match=reason):
        sample_detector(**options).save(tmp_path / "model.xml")
    assert not list(tmp_path.iterdir())


def test_a_file_of_the_first_release_opens():
    detector = widemargin.load(FIXTURES / "detector.wm")
    assert repr(detector) == "<Detector: soft Haar cascade, 12x8 window, 6 stages, SVM verifier>"
    assert len(detector.detect(PICTURE)) > 0


def test_damaged_states_are_refused_or_harmless():
    rng, refused = np.random.default_rng(0), 0
    detectors = sample_detector(soft=True, verified=True), sample_detector("lbp")
    for trial in range(300):
        state = detectors[trial % 2]._to_state()
        part = state["cascade"]["features"] if trial % 3 == 0 else state["cascade"]
        name = rng.choice([name for name, value in part.items() if isinstance(value, np.ndarray)])
        part[name] = part[name].astype(float)[: None if trial % 7 else -1]
        part[name].flat[rng.integers(part[name].size)] = rng.choice(
            [-1, -3, 0, 2, 13, 2**31 - 1, 2**40, np.nan, np.inf]
        )
        try:
            Detector._from_state(state).detect(PICTURE[:30, :40])
        except ValueError:
            refused += 1
    assert 100 < refused < 300


@pytest.mark.parametrize(
    "options", [{"min_neighbors": -1}, {"min_neighbors": 2.5}, {"min_score": np.nan}, {"n_jobs": 0}]
)
def test_bad_arguments_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        sample_detector().detect(PICTURE, **options)


def test_a_wrong_source_is_explained(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"faces does not exist.*face"):
        Detector.load("faces")
    with pytest.raises(TypeError, match=r"Detector\.load"):
        Detector("face")


def test_detecting_imports_no_heavy_library():
    script = (
        "import sys, numpy; from widemargin.cascade import Detector\n"
        "Detector.load(sys.argv[1]).detect(numpy.eye(40, dtype='u1') * 255)\n"
        "print([name for name in ('sklearn', 'cv2', 'pandas') if name in sys.modules])"
    )
    result = subprocess.run([sys.executable, "-c", script, FIXTURES / "detector.wm"], capture_output=True, text=True)
    assert result.stdout.strip() == "[]", result.stderr
