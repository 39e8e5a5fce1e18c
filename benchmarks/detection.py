"""Detection beside cv2, and Haar features beside scikit-image.

    python benchmarks/detection.py [scan] [load] [features] [--sizes 640x480 ...] [--cascades alt2 ...]

Every timed scan is also checked: its boxes must equal cv2's. The LBP cascades come from Debian's opencv-data.
"""

import argparse
from functools import partial
from itertools import cycle, product
from pathlib import Path

import cv2
import numpy as np
import skimage.data
import skimage.feature
import skimage.transform
from harness import best_time, geometric_mean, print_row, print_table

from widemargin.features import HaarFeatures
from widemargin.opencv import CascadeClassifier

# Pictures are grids of this many photographs across and down.
SIZES = {"320x240": (1, 1), "640x480": (2, 1), "1920x1080": (3, 2), "4000x3000": (4, 3)}
PHOTOGRAPHS = ("astronaut", "coffee", "camera", "chelsea", "rocket", "coins")


def stock_cascades(words):
    folders = Path(cv2.data.haarcascades), Path("/usr/share/opencv4/lbpcascades")
    paths = [path for folder in folders for path in sorted(folder.glob("*.xml"))]
    return [path for path in paths if not words or any(word in path.stem for word in words)]


def short_name(path):
    return path.stem.replace("haarcascade_", "").replace("lbpcascade_", "LBP ")


def picture(size):
    """A BGR grid of scikit-image's photographs, each cropped to its cell's shape and resized."""
    (width, height), (across, down) = map(int, size.split("x")), SIZES[size]
    cell, cells = (width // across, height // down), []
    for name, _ in zip(cycle(PHOTOGRAPHS), range(across * down), strict=False):
        photograph = np.atleast_3d(getattr(skimage.data, name)())[..., ::-1] * np.ones(3, np.uint8)
        scale = max(cell[0] / photograph.shape[1], cell[1] / photograph.shape[0])
        method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LANCZOS4
        cells.append(cv2.resize(photograph, None, fx=scale, fy=scale, interpolation=method)[: cell[1], : cell[0]])
    return np.vstack([np.hstack(cells[row * across : (row + 1) * across]) for row in range(down)])


def scan(options):
    """Each cell is cv2's milliseconds, ours, and their ratio."""
    columns = list(product(options.sizes, options.threads))
    pictures = {size: picture(size) for size in options.sizes}
    print_table(["cascade", *(f"{size}, {threads} thread{'s' * (threads > 1)}" for size, threads in columns)])
    CascadeClassifier(stock_cascades(["alt2"])[0]).detectMultiScale(picture("320x240"))
    measure = partial(best_time, budget=0.3)
    ratios = {}
    for path in stock_cascades(options.cascades):
        ours, theirs, cells = CascadeClassifier(path), cv2.CascadeClassifier(str(path)), []
        for size, threads in columns:
            cv2.setNumThreads(threads)
            ours.n_jobs = threads
            for classifier in (ours, theirs):  # A slow call runs once, and must not pay for fresh memory.
                classifier.detectMultiScale(np.zeros_like(pictures[size]))
            their_time, expected = measure(partial(theirs.detectMultiScale, pictures[size]))
            our_time, found = measure(partial(ours.detectMultiScale, pictures[size]))
            assert sorted(found.tolist()) == sorted(np.asarray(expected).tolist()), (path, size)
            ratios.setdefault(("LBP" if "lbp" in path.stem else "Haar", size, threads), []).append(
                their_time / our_time
            )
            cells.append(
                f"{their_time * 1e3:,.{int(their_time < 0.1)}f} / {our_time * 1e3:.3g} = {their_time / our_time:.1f}x"
            )
        print_row([short_name(path), *cells])
    for kind in dict.fromkeys(key[0] for key in ratios):
        for label, summary in (("geometric mean", geometric_mean), ("least", min)):
            print_row([f"**{kind}, {label}**", *(f"**{summary(ratios[kind, *column]):.1f}x**" for column in columns)])


def load(options):
    """Loading, and the tables that we build on the first detection."""
    print_table(["cascade", "cv2, ms", "widemargin, ms", "share of cv2's time", "tables, ms"])
    for path in stock_cascades(options.cascades):
        theirs, ours = (
            best_time(partial(kind, str(path)), most_runs=20)[0] for kind in (cv2.CascadeClassifier, CascadeClassifier)
        )
        ready = best_time(lambda path=path: CascadeClassifier(path)._loaded().scanner, most_runs=20)[0]
        print_row([short_name(path), theirs * 1e3, ours * 1e3, ours / theirs, (ready - ours) * 1e3])


def features(options):
    """The 162,336 features of 24 x 24 patches. scikit-image takes one patch a call, so it is timed on one."""
    patches = np.random.default_rng(0).integers(0, 256, (1000, 24, 24), np.uint8)

    def theirs(**given):
        return skimage.feature.haar_like_feature(skimage.transform.integral_image(patches[0]), 0, 0, 24, 24, **given)

    coordinates, kinds = skimage.feature.haar_like_feature_coord(24, 24)
    their_time = min(best_time(theirs)[0], best_time(partial(theirs, feature_type=kinds, feature_coord=coordinates))[0])
    fit_time, transformer = best_time(lambda: HaarFeatures(normalize=False, n_jobs=1).fit(patches))
    transformer.transform(patches[:1])
    print_table(["patches", "scikit-image, ms a patch", "widemargin, ms a patch", "ratio", "ratio with `fit`"])
    for count in (1, 100, 1000):
        ours = best_time(lambda count=count: transformer.transform(patches[:count]).shape, budget=3)[0]
        print_row(
            [count, their_time * 1e3, ours * 1e3 / count, *(count * their_time / t for t in (ours, ours + fit_time))]
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (scan, load, features)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--cascades", nargs="+", help="parts of file names")
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](arguments)
        print()
