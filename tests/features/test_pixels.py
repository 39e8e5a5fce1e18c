"""Integral images, resizing and grey conversion."""

import numpy as np
import pytest

from widemargin.features import integral_image, tilted_integral_image
from widemargin.features.grey import to_grey
from widemargin.features.resize import resize, resized_crops

cv2 = pytest.importorskip("cv2")


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (7, 12), (31, 5)])
def test_integrals_equal_opencv(shape):
    image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    upright, _, tilted = cv2.integral3(image)
    assert np.array_equal(integral_image(image), upright)
    rows, columns = np.indices(shape)
    for y, x in np.ndindex(tilted.shape):
        assert tilted_integral_image(image)[y, x] == image[abs(columns - (x - 1)) <= y - 1 - rows].sum()
    if min(shape) > 1:
        assert np.array_equal(tilted_integral_image(image), tilted)


def test_integrals_keep_floats_and_channels():
    image = np.random.default_rng(0).random((5, 6, 3))
    for integrate in (integral_image, tilted_integral_image):
        assert np.allclose(integrate(image)[..., 1], integrate(image[..., 1]))
    assert integral_image(image)[-1, -1] == pytest.approx(image.sum(axis=(0, 1)))
    with pytest.raises(ValueError, match="two axes"):
        integral_image([1, 2, 3])


def test_resize_equals_opencv():
    rng = np.random.default_rng(0)
    sizes = [((391, 391), (256, 256)), ((1, 1), (5, 4)), ((64, 64), (32, 32)), ((900, 3), (7, 9))]
    sizes += [(rng.integers(1, 400, 2), rng.integers(1, 200, 2)) for _ in range(200)]
    for (width, height), size in sizes:
        image = rng.integers(0, 256, (height, width), np.uint8)
        size = tuple(map(int, size))
        assert np.array_equal(resize(image, size), cv2.resize(image, size, interpolation=cv2.INTER_LINEAR_EXACT))


def test_crops_are_parts_of_the_resized_picture():
    image = np.random.default_rng(0).integers(0, 256, (90, 130), np.uint8)
    whole = resize(image, (70, 50))
    crops = resized_crops(image, np.array([[0, 0, 70, 50], [49, 33, 70, 50], [5, 9, 130, 90]]), (21, 17))
    assert np.array_equal(crops, [whole[:17, :21], whole[33:, 49:], image[9:26, 5:26]])
    assert (resized_crops(image, np.array([[-500, -500, 70, 50]]), (4, 4)) == image[0, 0]).all()


def test_grey_equals_opencv():
    image = np.random.default_rng(0).integers(0, 256, (301, 403, 4), np.uint8)
    assert np.array_equal(to_grey(image), cv2.cvtColor(image, cv2.COLOR_RGBA2GRAY))
    colour = image[..., :3].copy()
    assert np.array_equal(to_grey(colour, blue_first=True), cv2.cvtColor(colour, cv2.COLOR_BGR2GRAY))
    assert np.array_equal(to_grey(colour[..., ::-1]), cv2.cvtColor(colour, cv2.COLOR_BGR2GRAY))


@pytest.mark.parametrize("n_channels", range(1, 7))
@pytest.mark.parametrize("width", [1, 2, 3, 9, 20])
def test_each_channel_is_summed_apart(width, n_channels):
    image = np.random.default_rng(width).integers(0, 256, (5, width, n_channels), np.uint8)
    np.testing.assert_array_equal(integral_image(image)[1:, 1:], image.cumsum(axis=0, dtype=int).cumsum(axis=1))
    apart = [tilted_integral_image(channel) for channel in image.transpose(2, 0, 1)]
    np.testing.assert_array_equal(tilted_integral_image(image), np.dstack(apart))
