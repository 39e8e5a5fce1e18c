"""The built-in face detector beside OpenCV's stock cascades, on the CMU+MIT test set. One thread each."""

import time

import cv2
import numpy as np
from harness import DATA, print_row, print_table

from widemargin.cascade import Detector
from widemargin.cascade.evaluation import score_detections
from widemargin.io.annotations import LabelledImage, background_images, read_annotations
from widemargin.io.images import load_grey

FOLDER = DATA / "vision/cmu_mit"
OVERLAP = 0.4
ALLOWED = (0, 10, 25, 50, 100)


def timed(function, pictures):
    function(pictures[0])
    start = time.perf_counter()
    for picture in pictures:
        function(picture)
    return time.perf_counter() - start


def print_quality(name, detector, pictures, truth, **sweep):
    def score(**options):
        found = [detector.detect(picture, **options) for picture in pictures]
        return score_detections([(each.boxes, each.scores) for each in found], truth, overlap=OVERLAP)

    default, swept = score(), score(min_score=-np.inf, **sweep)
    print_row([name, f"{default.n_found} / {default.n_false_alarms}", *map(swept.found_at, ALLOWED)])


def main():
    truth = read_annotations(FOLDER / "boxes.csv")
    truth += [LabelledImage(path, np.empty((0, 4))) for path in background_images(FOLDER / "images", truth)]
    pictures = [load_grey(item.image) for item in truth]
    stock = {name: f"{cv2.data.haarcascades}haarcascade_frontalface_{name}.xml" for name in ("default", "alt", "alt2")}
    face = Detector.load("face")
    print(f"{len(truth)} pictures, {sum(len(item.boxes) for item in truth)} faces\n")
    print_table(["detector", "default: found / false", *(f"found at {count}" for count in ALLOWED)])
    print_quality("face", face, pictures, truth)
    print_quality("face without its verifier", Detector(face.cascade), pictures, truth)
    for name, path in stock.items():  # Our scan gives cv2's boxes, and a score to sweep.
        print_quality(name, Detector.load(path), pictures, truth, min_neighbors=1)

    cv2.setNumThreads(1)
    theirs = timed(cv2.CascadeClassifier(stock["alt2"]).detectMultiScale, pictures)
    ours = timed(lambda picture: face.detect(picture, n_jobs=1), pictures)
    print()
    print_table(["cv2 with alt2, seconds", "face", "ratio"], [[theirs, ours, theirs / ours]])


if __name__ == "__main__":
    main()
