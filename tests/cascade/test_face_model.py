"""The built-in face model at its default threshold, on photographs that played no part in making it."""

import io

import numpy as np
import pytest
from PIL import Image

from widemargin.cascade import Detector
from widemargin.cascade.detector import BUILT_IN
from widemargin.cascade.overlap import overlaps

photos = pytest.importorskip("skimage.data")

FACE = np.array([[177.0, 66, 95, 95]])  # by OpenCV's frontalface_default


def test_file_is_small():
    assert BUILT_IN["face"].stat().st_size < 2_000_000


@pytest.mark.parametrize(("zoom", "exposure", "noise"), [(1, 1, 0), (0.3, 1, 0), (6, 1, 3), (6, 0.12, 4), (2, 0.12, 3)])
def test_finds_the_astronaut_large_small_and_dim(zoom, exposure, noise):
    side = round(320 * zoom)
    pixels = np.asarray(Image.fromarray(photos.astronaut()[:320, :320]).resize((side, side), Image.Resampling.BICUBIC))
    pixels = pixels * exposure + np.random.default_rng(0).normal(0, noise, (side, side, 1))
    jpeg = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(jpeg, "JPEG", quality=85)
    boxes = Detector.load("face").detect(Image.open(jpeg)).boxes
    assert overlaps(boxes / zoom, FACE)[0, 0] > 0.6
    assert len(boxes) - 1 <= side**2 // 2_000_000  # False alarms grow with the area searched.


@pytest.mark.parametrize("name", ["coffee", "rocket", "brick", "page", "coins"])
def test_finds_no_face_where_there_is_none(name):
    assert len(Detector.load("face").detect(getattr(photos, name)())) == 0
