"""Stock cascades, random cascades and pictures for the tests of detection."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

from widemargin.cascade.model import Cascade, Stage, Tree
from widemargin.features.haar import HaarPool, haar_pool
from widemargin.features.lbp import lbp_pool
from widemargin.features.patch_table import patch_table
from widemargin.features.patches import haar_values, lbp_codes
from widemargin.features.resize import resize

HAAR_NAMES = [
    "eye",
    "eye_tree_eyeglasses",
    "frontalcatface",
    "frontalcatface_extended",
    "frontalface_alt",
    "frontalface_alt2",
    "frontalface_alt_tree",
    "frontalface_default",
    "fullbody",
    "lefteye_2splits",
    "license_plate_rus_16stages",
    "lowerbody",
    "profileface",
    "righteye_2splits",
    "russian_plate_number",
    "smile",
    "upperbody",
]
LBP_NAMES = ["frontalcatface", "frontalface", "frontalface_improved", "profileface", "silverware"]
STOCK = [f"haarcascade_{name}" for name in HAAR_NAMES] + [f"lbpcascade_{name}" for name in LBP_NAMES]


def stock_path(name):
    """The Haar files come with cv2's wheel, and the LBP files with Debian's opencv-data."""
    folder = (
        "/usr/share/opencv4/lbpcascades" if name.startswith("lbp") else pytest.importorskip("cv2").data.haarcascades
    )
    path = Path(folder, f"{name}.xml")
    if not path.exists():
        pytest.skip(f"needs {path}")
    return str(path)


@cache
def astronaut():
    """The RGB photograph, 512 x 512."""
    picture = pytest.importorskip("skimage.data").astronaut()
    picture.flags.writeable = False
    return picture


def random_picture(rng, width, height):
    """Smooth blobs, noise, saturated blocks and a flat part: every range of contrast and of response."""
    grain = int(rng.integers(1, 12))
    picture = resize(rng.integers(0, 256, (height // grain + 1, width // grain + 1), np.uint8), (width, height)).copy()
    for _ in range(4):
        x, y = rng.integers(width), rng.integers(height)
        part = picture[y : y + height // 3, x : x + width // 3]
        part[...] = [0, 255, part // 7 + 100, (part > 128) * 255][rng.integers(4)]
    return picture


def random_windows(rng, picture, window, count):
    views = np.lib.stride_tricks.sliding_window_view(picture, window[::-1])
    return views[rng.integers(views.shape[0], size=count) & ~1, rng.integers(views.shape[1], size=count) & ~1]


def random_children(rng, n_nodes):
    """Links of a random tree, with parents before children."""
    sides, children = [(0, 0), (0, 1)], np.zeros((n_nodes, 2), int)
    for node in range(1, n_nodes):
        children[sides.pop(rng.integers(len(sides)))] = node
        sides += [(node, 0), (node, 1)]
    for leaf, side in enumerate(sorted(sides)):
        children[side] = -leaf
    return children


def tree_outputs(tree, values):
    """A tree's leaf for each column of (features, patches) values, by a plain walk."""
    outputs = []
    for column in values.T:
        node = 0
        while True:
            value, split = column[tree.features[node]], tree.splits[node]
            left = int(split[value >> 5]) >> int(value & 31) & 1 if np.ndim(split) else value < split
            node = tree.children[node][0 if left else 1]
            if node <= 0:
                break
        outputs.append(float(tree.leaves[-node]))
    return np.array(outputs)


def random_cascade(rng, picture, window, kind="haar", most_nodes=1, n_stages=3, **options):
    """A cascade whose thresholds sit on, or one float32 step beside, values that windows of the picture have."""
    seed, table = int(rng.integers(1 << 30)), patch_table(random_windows(rng, picture, window, 48), tilted=True)
    if kind == "lbp":
        pool = lbp_pool(window, max_features=40, seed=seed)
        values = lbp_codes(pool, table)
    else:
        pool = haar_pool(window, "all" if rng.random() < 0.6 else "core", balanced=seed % 2, max_features=40, seed=seed)
        if kind == "fractional":
            odd = np.where(rng.random((len(pool), 1)) < rng.random(), rng.normal(1, 0.3, (len(pool), 3)), 1)
            pool = HaarPool(window, pool.rects, (pool.weights * odd).astype(np.float32), pool.tilted)
        values = haar_values(pool, table)

    def beside(number):
        number = np.float32(number)
        return np.nextafter(number, number + np.float32(rng.integers(-1, 2)))

    stages, scores = [], 0
    for _ in range(n_stages):
        trees = []
        for n_nodes in rng.integers(1, most_nodes + 1, rng.integers(1, 7)):
            features = rng.integers(len(pool), size=n_nodes)
            splits = [
                rng.integers(1 << 32, size=8) if kind == "lbp" else beside(rng.choice(values[f])) for f in features
            ]
            leaves = rng.normal(size=n_nodes + 1).astype(np.float32)
            trees.append(Tree(features, random_children(rng, n_nodes), np.array(splits), leaves))
        scores = scores * options.get("soft", False) + sum(tree_outputs(tree, values) for tree in trees)
        mark = np.sort(scores)[rng.integers(3, 30)]
        stages.append(Stage(trees, beside(mark + 1e-5 * rng.integers(2))))
    return Cascade.from_stages(pool, stages, **options)
