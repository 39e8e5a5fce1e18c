import io

import numpy as np
import pytest
from PIL import Image, ImageOps

from widemargin.io import images
from widemargin.io.images import find_images, load_grey

GREY = np.add.outer(np.arange(24) * 5, np.arange(40) * 3).astype(np.uint8)


@pytest.mark.parametrize(
    ("mode", "name"),
    [
        ("P", "a.png"),
        ("P", "a.gif"),
        ("LA", "a.png"),
        ("RGBA", "a.png"),
        ("CMYK", "a.tif"),
        ("CMYK", "a.jpg"),
        ("YCbCr", "a.jpg"),
    ],
)
def test_colour_modes(mode, name, tmp_path):
    picture = Image.fromarray(GREY).convert("RGB")
    picture = picture.quantize(method=Image.Quantize.MEDIANCUT) if mode == "P" else picture.convert(mode)
    picture.save(tmp_path / name, quality=100)
    assert np.abs(load_grey(tmp_path / name).astype(int) - GREY).max() <= 2


@pytest.mark.parametrize("white", [1023, 4095, 65535])
@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pgm"])
def test_deep_pictures_are_scaled_not_clipped(white, name, tmp_path):
    Image.fromarray(np.rint(GREY * (white / 255)).astype(np.uint16)).save(tmp_path / name)
    assert np.array_equal(load_grey(tmp_path / name), GREY)


@pytest.mark.parametrize(
    "array", [GREY / 255, GREY.astype(np.float32), GREY.astype(int), GREY[..., None], GREY.tolist()]
)
def test_arrays_of_other_types(array):
    assert np.array_equal(load_grey(array), GREY)


def test_what_is_transparent_is_white(tmp_path):
    alpha = np.where(np.arange(40) < 20, 255, 0).astype(np.uint8) + 0 * GREY
    assert np.array_equal(load_grey(np.dstack([GREY, GREY, GREY, alpha])), np.where(alpha, GREY, 255))
    Image.fromarray(GREY).save(tmp_path / "keyed.png", transparency=0)
    assert np.array_equal(load_grey(tmp_path / "keyed.png"), np.where(GREY, GREY, 255))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.jpg", "a.webp"])
def test_exif_orientation(orientation, name, tmp_path):
    stored = Image.fromarray(GREY)
    stored.getexif()[274] = orientation
    stored.save(tmp_path / name, exif=stored.getexif(), quality=100, lossless=True)
    expected = np.asarray(ImageOps.exif_transpose(stored), int)
    with Image.open(io.BytesIO((tmp_path / name).read_bytes())) as opened:
        for image in (tmp_path / name, opened, opened):
            assert np.abs(load_grey(image) - expected).max() <= 2


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (None, "NoneType"),
        (np.zeros((3, 50, 50)), "channels"),
        (np.zeros((0, 5), np.uint8), "shape"),
        (np.full((5, 5), np.nan), "nan"),
        (np.linspace(-1, 1, 25).reshape(5, 5), "from -1 to 1"),
        (np.full((5, 5), "a"), "numbers"),
        (np.broadcast_to(np.uint8(0), (20_000, 20_000)), "limit"),
    ],
)
def test_bad_arrays(image, cause):
    with pytest.raises(ValueError, match=cause):
        load_grey(image)


def test_a_huge_picture_is_refused_from_its_header(tmp_path):
    for side in (12_500, 90_000):
        (tmp_path / "huge.pgm").write_bytes(b"P5 %d %d 255 " % (side, side))
        with pytest.raises(ValueError, match=r"huge\.pgm.*limit"):
            images.open_image(tmp_path / "huge.pgm")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "GIF", "BMP", "WEBP", "AVIF"])
def test_damaged_files_load_or_name_themselves(kind, tmp_path):
    rng, buffer, path = np.random.default_rng(0), io.BytesIO(), tmp_path / "damaged"
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(GREY).save(buffer, kind, exif=exif)
    for _ in range(60):
        content = np.frombuffer(buffer.getvalue(), np.uint8).copy()
        content[rng.integers(min(len(content), 200))] = rng.integers(64)
        path.write_bytes(content[: rng.choice([len(content), rng.integers(len(content))])])
        try:
            assert load_grey(path).ndim == 2
        except ValueError as error:
            assert "damaged" in str(error)


def test_finding_pictures(tmp_path):
    for name in ("b.JPG", "sub/a.png", "._b.JPG", ".cache/c.png", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert find_images(tmp_path) == [tmp_path / "b.JPG", tmp_path / "sub/a.png"]
