import struct

import numpy as np
import pytest
from toy_scenes import damaged

from widemargin.io.vec import read_vec, write_vec

SAMPLES = np.random.default_rng(0).integers(0, 256, (5, 4, 6), np.uint8)


@pytest.fixture
def vec(tmp_path):
    write_vec(tmp_path / "a.vec", SAMPLES)
    return tmp_path / "a.vec"


def test_bytes_follow_the_format_and_read_back(vec):
    records = b"".join(b"\0" + struct.pack("<24h", *sample.ravel()) for sample in SAMPLES)
    assert vec.read_bytes() == struct.pack("<iihh", 5, 24, 0, 0) + records
    np.testing.assert_array_equal(read_vec(vec, (6, 4)), SAMPLES)


def test_length_counts_and_not_the_header(vec):
    vec.write_bytes(struct.pack("<i", 1000) + vec.read_bytes()[4:])
    assert len(read_vec(vec, (6, 4))) == 5


def test_wrong_window_names_the_sizes_that_fit(vec):
    with pytest.raises(ValueError, match=r"24 pixels, but the window is 24x24.*6x4"):
        read_vec(vec, (24, 24))


def test_file_cut_short_is_refused(vec):
    vec.write_bytes(vec.read_bytes()[:-3])
    with pytest.raises(ValueError, match="ends inside sample 5"):
        read_vec(vec, (6, 4))


@pytest.mark.parametrize(
    ("name", "side", "count"),
    [("magro_faces/faces.vec", 24, 60), ("sonots/face00001.pgm.vec", 19, 4), ("sonots/1a000.pgm.vec", 20, 12)],
)
def test_users_files(shared_data, name, side, count):
    samples = read_vec(shared_data / "vision/user_files" / name, (side, side))
    assert samples.shape == (count, side, side)
    assert np.abs(np.diff(samples.astype(int))).mean() < 30  # pictures, not noise


def test_damaged_files_are_read_or_refused_by_name(vec):
    original, rng = vec.read_bytes(), np.random.default_rng(0)
    for _ in range(500):
        vec.write_bytes(damaged(original, rng))
        try:
            assert read_vec(vec, (6, 4)).shape[1:] == (4, 6)
        except ValueError as error:
            assert "a.vec" in str(error)
