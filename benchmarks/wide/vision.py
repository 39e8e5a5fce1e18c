"""Image features, detection and the detector commands, beside cv2, scikit-image and OpenCV 3.4's programs.

OPENCV34 names the folder of opencv_traincascade and opencv_createsamples, if they are not on the PATH.
"""

import os
import shutil
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import skimage.data
import skimage.feature
import skimage.transform
from PIL import Image

from wide.case import Case, Race, run_program
from widemargin import features, opencv
from widemargin.cascade import Detector, evaluate
from widemargin.cascade.evaluation import score_detections
from widemargin.io.annotations import LabelledImage
from widemargin.io.vec import write_vec

TINY, USUAL, LARGE = (96, 72), (800, 600), (2560, 1920)
PHOTOGRAPHS = ("astronaut", "hubble_deep_field", "immunohistochemistry", "brick", "retina", "page", "grass", "text")
HAAR, LBP = Path(cv2.data.haarcascades), Path("/usr/share/opencv4/lbpcascades")
CASCADES = {
    "Haar stumps": HAAR / "haarcascade_frontalface_default.xml",
    "Haar trees": HAAR / "haarcascade_frontalface_alt2.xml",
    "tilted Haar": HAAR / "haarcascade_upperbody.xml",
    "LBP": LBP / "lbpcascade_frontalface.xml",
}
FACES = CASCADES["Haar stumps"]
WIDEMARGIN = [sys.executable, "-m", "widemargin"]
DETECT_SCRIPT = """
import sys, pathlib, cv2
classifier = cv2.CascadeClassifier(sys.argv[1])
for path in sorted(pathlib.Path(sys.argv[2]).glob("*.jpg")):
    for box in classifier.detectMultiScale(cv2.imread(str(path))):
        print(path, *box, sep=",")
"""
_scratch = cache(tempfile.TemporaryDirectory)


def new_folder():
    return Path(tempfile.mkdtemp(dir=_scratch().name))


@cache
def photograph(name, size=None):
    image = Image.fromarray(getattr(skimage.data, name)()).convert("RGB")
    return np.asarray(image.resize(size or image.size, Image.Resampling.LANCZOS))


@cache
def picture(size):
    """An RGB mosaic of photographs, each about 400 pixels wide."""
    side = max(1, size[0] // 400)
    cells = [photograph(PHOTOGRAPHS[index % 8], (size[0] // side, size[1] // side)) for index in range(side**2)]
    return np.vstack([np.hstack(cells[row * side : (row + 1) * side]) for row in range(side)])


def grey(size):
    return cv2.cvtColor(picture(size), cv2.COLOR_RGB2GRAY)


def patches(count, side):
    windows = np.lib.stride_tricks.sliding_window_view(grey(USUAL), (side, side))
    return windows[tuple(np.random.default_rng(0).integers(0, windows.shape[:2], (count, 2)).T)]


def saved_pictures(count, size):
    folder = new_folder()
    for index in range(count):
        Image.fromarray(np.roll(picture(size), 37 * index, axis=1)).save(folder / f"{index:04}.jpg", quality=90)
    return folder


def integral(size, form, tilted):
    """cv2's tables are float64 here, as ours have 64 bits: its int32 overflows above 8 megapixels."""
    image = {"uint8": grey, "float32": lambda size: grey(size) / np.float32(255), "RGB": picture}.get(form, grey)(size)
    image = np.asfortranarray(image) if form == "Fortran" else image
    if tilted:
        peers = {"cv2": lambda: cv2.integral3(image, sdepth=cv2.CV_64F)[2]}
    else:
        peers = {"cv2": partial(cv2.integral, image, sdepth=cv2.CV_64F)}
        if image.ndim == 2:
            peers["scikit-image"] = partial(skimage.transform.integral_image, image)
    ours = features.tilted_integral_image if tilted else features.integral_image
    return Race(partial(ours, image), peers, lambda table: table[-1, -1].sum())


def haar_features(count, side, form):
    stack = patches(count, side)
    rows = stack.reshape(count, -1)
    forms = {"uint8": stack, "float32": stack.astype(np.float32), "Fortran": np.asfortranarray(rows)}
    X = pd.DataFrame(rows) if form == "DataFrame" else forms[form]

    def theirs():
        tables = map(skimage.transform.integral_image, stack.astype(np.float32) if form == "float32" else stack)
        return np.array([skimage.feature.haar_like_feature(table, 0, 0, side, side) for table in tables])

    ours = features.HaarFeatures(normalize=False)
    return Race(partial(ours.fit_transform, X), {"scikit-image": theirs}, lambda values: abs(values).mean(dtype=float))


def lbp_features(count, side):
    stack = patches(count, side)
    cells = features.LBPFeatures().fit(stack).pool_.cells.tolist()

    def theirs():
        tables = (skimage.transform.integral_image(patch).astype(np.float32) for patch in stack)
        return np.array(
            [[skimage.feature.multiblock_lbp(table, y, x, w, h) for x, y, w, h in cells] for table in tables]
        )

    return Race(partial(features.LBPFeatures().fit_transform, stack), {"scikit-image": theirs}, np.mean)


def detection(cascade, size, form):
    """cv2 gets the same input, and converts it as a script would. It races the built-in model with its own faces."""
    rgb, classifier = picture(size), cv2.CascadeClassifier(str(CASCADES.get(cascade, FACES)))
    path = saved_pictures(1, size) / "0000.jpg"
    image, converted = {
        "grey": (grey(size), lambda image: image),
        "RGB": (rgb, lambda image: cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)),
        "RGBA": (cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA), lambda image: cv2.cvtColor(image, cv2.COLOR_RGBA2GRAY)),
        "float32": (grey(size) / np.float32(255), partial(cv2.convertScaleAbs, alpha=255)),
        "uint16": (grey(size) * np.uint16(257), partial(cv2.convertScaleAbs, alpha=1 / 257)),
        "Fortran": (np.asfortranarray(rgb), lambda image: cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)),
        "Pillow": (Image.fromarray(rgb), lambda image: np.asarray(image.convert("L"))),
        "JPEG": (path, lambda path: cv2.imread(str(path))),
    }[form]
    ours = partial(Detector.load(CASCADES.get(cascade, "face")).detect, image)
    return Race(ours, {"cv2": lambda: classifier.detectMultiScale(converted(image))}, len)


def classifier(cascade, size):
    """With no size, it is loaded and used once on a tiny picture."""
    image, path = np.ascontiguousarray(picture(size or TINY)[..., ::-1]), str(CASCADES[cascade])

    def call(module):
        if size:
            return partial(module.CascadeClassifier(path).detectMultiScale, image)
        return lambda: module.CascadeClassifier(path).detectMultiScale(image)

    return Race(call(opencv), {"cv2": call(cv2)}, len)


def rectangles(count):
    rng = np.random.default_rng(0)
    objects = rng.integers([0, 0, 30], [40 * count**0.5, 40 * count**0.5, 90], (count // 10, 3))[:, [0, 1, 2, 2]]
    boxes = (rng.permutation(objects.repeat(10, axis=0)) + rng.integers(0, 6, (count, 4))).tolist()
    ours, theirs = (partial(module.groupRectangles, boxes, 3) for module in (opencv, cv2))
    return Race(ours, {"cv2": theirs}, lambda groups: len(groups[0]))


def evaluation(count, size):
    """OpenCV scores nothing, so its detections go to our scoring."""
    face = np.array([[0.34, 0.13, 0.19, 0.19]]) * size[0]
    paths = sorted(saved_pictures(count, size).iterdir())
    truth = [LabelledImage(path, face) for path in paths]
    detector, peer = Detector.load(FACES), cv2.CascadeClassifier(str(FACES))

    def theirs():
        return score_detections([peer.detectMultiScale2(cv2.imread(str(path))) for path in paths], truth)

    return Race(partial(evaluate, detector, truth), {"cv2": theirs}, lambda result: len(result.false_alarms))


def detect_command(count, size):
    folder = saved_pictures(count, size)
    ours = partial(run_program, [*WIDEMARGIN, "detect", folder, "--detector", FACES])
    theirs = partial(run_program, [sys.executable, "-c", DETECT_SCRIPT, FACES, folder])
    return Race(ours, {"cv2 script": theirs}, lambda finished: finished.output.count(b".jpg"))


def opencv_program(name):
    return shutil.which(f"opencv_{name}", path=os.environ.get("OPENCV34"))


def programs(name, folder, flags):
    def run(program):
        shutil.rmtree(folder / "out", ignore_errors=True)
        (folder / "out").mkdir()
        return run_program([*program, *flags.split()], folder)

    return Race(partial(run, [*WIDEMARGIN, name]), {"OpenCV 3.4": partial(run, [opencv_program(name)])})


def backgrounds():
    folder = new_folder()
    for name in PHOTOGRAPHS[1:]:
        Image.fromarray(photograph(name)).save(folder / f"{name}.jpg")
    (folder / "bg.txt").write_text("".join(f"{name}.jpg\n" for name in PHOTOGRAPHS[1:]))
    Image.fromarray(photograph("astronaut")[60:180, 165:285]).convert("L").save(folder / "object.png")
    return folder


def distorted_copies(count):
    return programs("createsamples", backgrounds(), f"-img object.png -bg bg.txt -vec out/a.vec -num {count}")


def cropped_boxes(count):
    folder, rng = saved_pictures(count // 10, (400, 300)), np.random.default_rng(0)
    with (folder / "info.txt").open("w") as file:
        for path in sorted(folder.glob("*.jpg")):
            print(path.name, 10, *rng.integers([0, 0, 30, 30], [280, 180, 120, 120], (10, 4)).ravel(), file=file)
    return programs("createsamples", folder, f"-info info.txt -vec out/a.vec -num {count}")


def training(kind, count, side):
    """The positives are scikit-image's hundred faces, shifted."""
    folder, rng = backgrounds(), np.random.default_rng(0)
    faces = [Image.fromarray(np.uint8(255 * face)) for face in skimage.data.lfw_subset()[:100]]
    boxes = rng.uniform([0, 0, 22, 22], [3, 3, 25, 25], (count * 5 // 4, 4)).tolist()
    crops = [faces[index % 100].resize((side, side), box=box) for index, box in enumerate(boxes)]
    write_vec(folder / "a.vec", np.array(crops))
    flags = f"-data out -vec a.vec -bg bg.txt -numPos {count} -numNeg {count} -w {side} -h {side} -numStages 5"
    return programs("traincascade", folder, f"{flags} -featureType {kind}")


def cases():
    def case(job, described, prepare, *arguments):
        return Case(job, described, partial(prepare, *arguments))

    sizes = {size: "{}x{}".format(*size) for size in (TINY, USUAL, LARGE)}
    for tilted, job in enumerate(["integral_image", "tilted_integral_image"]):
        for size, form in [
            *((size, "uint8") for size in sizes),
            (USUAL, "float32"),
            (USUAL, "RGB"),
            (USUAL, "Fortran"),
        ]:
            yield case(job, f"{sizes[size]} {form}", integral, size, form, tilted)
    for count, side in [(1, 8), (1, 24), (20, 19), (200, 12)]:
        yield case("HaarFeatures.fit_transform", f"{count} of {side}x{side}", haar_features, count, side, "uint8")
        yield case("LBPFeatures.fit_transform", f"{count} of {side}x{side}", lbp_features, count, side)
    for form in ("float32", "Fortran", "DataFrame"):
        yield case("HaarFeatures.fit_transform", f"20 of 12x12 {form}", haar_features, 20, 12, form)
    for size, described in sizes.items():
        for cascade in [*CASCADES, "built-in faces"]:
            yield case(f"Detector.detect, {cascade}", f"{described} grey", detection, cascade, size, "grey")
        for cascade in ("Haar trees", "LBP"):
            yield case(f"detectMultiScale, {cascade}", f"{described} BGR", classifier, cascade, size)
    for form in ("RGB", "RGBA", "float32", "uint16", "Fortran", "Pillow", "JPEG"):
        yield case("Detector.detect, LBP", f"{sizes[USUAL]} {form}", detection, "LBP", USUAL, form)
    for cascade in CASCADES:
        yield case(f"CascadeClassifier, load and detect, {cascade}", sizes[TINY], classifier, cascade, None)
    for count in (20, 300, 3000):
        yield case("groupRectangles", f"{count:,} boxes", rectangles, count)
    for count, size in [(1, USUAL), (20, USUAL), (200, TINY)]:
        yield case("evaluate", f"{count} of {sizes[size]}", evaluation, count, size)
    for count in (1, 10, 100):
        yield case("widemargin detect", f"{count} of {sizes[USUAL]}", detect_command, count, USUAL)
    if opencv_program("createsamples"):
        for count in (100, 2000, 20_000):
            yield case("widemargin createsamples -img", f"{count:,} samples", distorted_copies, count)
            yield case("widemargin createsamples -info", f"{count:,} boxes", cropped_boxes, count)
        for kind, count, side in [("HAAR", 100, 12), ("HAAR", 600, 16), ("LBP", 100, 12), ("LBP", 4000, 28)]:
            yield case(f"widemargin traincascade, {kind}", f"{count:,} of {side}x{side}", training, kind, count, side)
