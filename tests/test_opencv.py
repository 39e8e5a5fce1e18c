"""Agreement with cv2, in boxes, order, counts and float64 weights."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cascade_samples import STOCK, astronaut, random_cascade, random_picture, stock_path

from widemargin.io.opencv_xml import write_cascade
from widemargin.opencv import CascadeClassifier, groupRectangles

cv2 = pytest.importorskip("cv2")
cv2.setNumThreads(1)  # With more, the order of its boxes varies.


def assert_same(ours, theirs):
    for mine, other in zip(ours, theirs, strict=True):
        assert mine.tolist() == np.asarray(other).tolist()
        assert not len(mine) or mine.dtype == other.dtype


def assert_agree(path, picture, *settings, **options):
    """Returns the number of raw boxes."""
    ours, theirs = CascadeClassifier(path), cv2.CascadeClassifier(str(path))
    raw = theirs.detectMultiScale3(picture, *settings, minNeighbors=0, outputRejectLevels=True, **options)
    assert_same(ours.detectMultiScale3(picture, *settings, minNeighbors=0, outputRejectLevels=True, **options), raw)
    if 0 < len(raw[0]) < 3000:  # cv2 groups in quadratic time.
        grouped = theirs.detectMultiScale2(picture, *settings, minNeighbors=1, **options)
        assert_same(ours.detectMultiScale2(picture, *settings, minNeighbors=1, **options), grouped)
    return len(raw[0])


@pytest.mark.parametrize(
    ("name", "n_raw", "expected"),
    [
        ("haarcascade_frontalface_default", 47, [([177, 66, 95, 95], 40, 5.82964802)]),
        ("haarcascade_frontalface_alt2", 43, [([177, 66, 97, 97], 36, 56.59720537)]),
        (
            "haarcascade_eye_tree_eyeglasses",
            56,
            [([191, 89, 24, 24], 26, 3.99174438), ([233, 89, 29, 29], 28, 2.67909997)],
        ),
        ("lbpcascade_frontalface", 34, [([171, 64, 104, 104], 16, 3.41468319)]),
    ],
)
def test_known_values_on_the_astronaut(name, n_raw, expected):
    classifier, picture = CascadeClassifier(stock_path(name)), astronaut()[..., ::-1]
    boxes, counts = classifier.detectMultiScale2(picture)
    weights = classifier.detectMultiScale3(picture, outputRejectLevels=True)[2]
    assert len(classifier.detectMultiScale(picture, minNeighbors=0)) == n_raw
    assert sorted(zip(boxes.tolist(), counts.tolist(), weights.round(8).tolist(), strict=True)) == expected


@pytest.mark.parametrize("name", STOCK)
def test_stock_cascades(name):
    picture = np.ascontiguousarray(astronaut()[10:243, 21:412, ::-1])
    assert_agree(stock_path(name), picture)
    assert_agree(stock_path(name), cv2.resize(astronaut(), (131, 167)), 1.07, minSize=(25, 25), maxSize=(90, 120))


def test_users_cascades(shared_data):
    picture = cv2.imread(str(min((shared_data / "vision/uiuc_cars/test_multi").iterdir())), 0)
    picture = np.hstack([cv2.resize(picture, (300, 200)), astronaut()[20:220, 120:321, 1]])
    unusable = ("cas2", "cascade_empty", "params", "stage")
    paths = [path for path in (shared_data / "vision/user_files").glob("*/*.xml") if not path.stem.startswith(unusable)]
    assert len(paths) == 11
    assert sum(assert_agree(path, picture) for path in paths) > 100


@pytest.mark.parametrize("kind", ["haar", "fractional", "lbp"])
@pytest.mark.parametrize("most_nodes", [1, 5])
def test_random_cascades(kind, most_nodes, tmp_path):
    rng, n_boxes = np.random.default_rng([most_nodes, len(kind)]), 0
    for trial in range(30):
        window = tuple(rng.integers(6, 30 if trial % 4 else 70, 2).tolist())
        picture = random_picture(rng, *(rng.integers(0, (600, 60) if trial % 2 else (60, 300)) + window).tolist())
        cascade = random_cascade(rng, picture, window, kind, most_nodes, n_stages=int(rng.integers(2, 9)))
        write_cascade(cascade, tmp_path / "random.xml", old_format=kind != "lbp" and trial % 5 == 0)
        limits = {name: rng.integers(0, 90, 2).tolist() for name in ("minSize", "maxSize") if rng.random() < 0.25}
        n_boxes += assert_agree(tmp_path / "random.xml", picture, rng.uniform(1.05, 2.2), **limits)
    assert n_boxes > 3000


def test_a_window_whose_squares_overflow_32_bits(tmp_path):
    rng = np.random.default_rng(0)
    picture = np.maximum(random_picture(rng, 420, 400), 252 * (rng.random((400, 420)) < 0.6).astype(np.uint8))
    write_cascade(random_cascade(rng, picture, (330, 300), n_stages=2), tmp_path / "large.xml")
    assert_agree(tmp_path / "large.xml", picture)
    assert assert_agree(tmp_path / "large.xml", random_picture(rng, 420, 400)) > 0


def test_the_last_row_is_dropped_where_opencv_drops_it(tmp_path):
    rng = np.random.default_rng(1)
    picture = rng.integers(0, 256, (464, 640), np.uint8)
    write_cascade(random_cascade(rng, picture, (24, 24), n_stages=4), tmp_path / "random.xml")
    assert_agree(tmp_path / "random.xml", picture, maxSize=(24, 24))
    assert (
        CascadeClassifier(tmp_path / "random.xml").detectMultiScale(picture, 1.1, 0, 0, (), (24, 24))[:, 1].max() == 438
    )


def test_group_rectangles():
    rng = np.random.default_rng(0)
    for _ in range(200):
        centres = rng.integers((-50, -50, 5, 5), (100, 100, 120, 120), (rng.integers(1, 12), 4))
        boxes = (centres[rng.integers(len(centres), size=70)] + rng.integers(-4, 5, (70, 4))).tolist()
        settings = int(rng.integers(0, 5)), float(rng.choice([0, 0.1, 0.2, 0.7]))
        assert_same(groupRectangles(boxes, *settings), cv2.groupRectangles(boxes, *settings))
    assert groupRectangles([], 1)[0].shape == (0, 4)


@pytest.mark.parametrize("shape", [(0, 0), (5, 700), (60, 60), (60, 60, 1), (60, 60, 4)])
def test_nothing_found_is_an_empty_array(shape):
    classifier = CascadeClassifier(stock_path("haarcascade_eye"))
    assert classifier.detectMultiScale(np.zeros(shape, np.uint8)).shape == (0, 4)
    assert [len(part) for part in classifier.detectMultiScale3(np.zeros(shape, np.uint8))] == [0, 0, 0]


def test_loading_and_its_errors(tmp_path):
    classifier = CascadeClassifier()
    assert classifier.empty()
    with pytest.raises(ValueError, match="empty"):
        classifier.detectMultiScale(astronaut())
    with pytest.raises(FileNotFoundError, match=r"absent\.xml"):
        classifier.load(tmp_path / "absent.xml")
    assert classifier.load(stock_path("haarcascade_smile")) and not classifier.empty()
    assert classifier.getOriginalWindowSize() == (36, 18)
    for picture, cause in [(None, "imread"), (np.zeros((50, 50)), "uint8"), (np.zeros((50, 50, 2), np.uint8), "BGR")]:
        with pytest.raises(ValueError, match=cause):
            classifier.detectMultiScale(picture)


def test_threads_sharing_a_classifier_get_the_serial_answers():
    classifier = CascadeClassifier(stock_path("haarcascade_eye"))
    pictures = [astronaut()[shift : 200 + 7 * shift, 100:400] for shift in range(24)]
    expected = [classifier.detectMultiScale(picture, minNeighbors=0).tolist() for picture in pictures]
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda picture: classifier.detectMultiScale(picture, minNeighbors=0).tolist(), pictures)
    assert list(found) == expected
