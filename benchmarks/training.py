"""Cascade training beside opencv_traincascade 3.4.9, a full face cascade, and the UIUC cars.

    micromamba create -p opencv34 -c conda-forge opencv=3.4.9
    python benchmarks/training.py speed --opencv opencv34/bin/opencv_traincascade --work runs
    python benchmarks/training.py quality --work runs
    python benchmarks/training.py full
    python benchmarks/training.py cars

OpenCV's runs take a quarter of an hour in all, so they are kept in the work folder and reused.
"""

import argparse
import csv
import shutil
import sys
from pathlib import Path

import numpy as np
from harness import DATA, print_row, print_table
from PIL import Image
from training_workloads import WORKLOADS, measure_process, run_peer, split_backgrounds, split_faces

VISION = DATA / "vision"
CARS = VISION / "uiuc_cars"
PROGRAM = [sys.executable, "-m", "widemargin", "traincascade"]
CAR_OPTIONS = {
    "defaults": {},
    "soft": {"soft": True},
    "soft-verifier": {"soft": True, "verifier": True},
    "soft-verifier-mirror-augment": {"soft": True, "verifier": True, "mirror": True, "augment": True},
}


def run_ours(flags, output, runs=1):
    """The quickest of some fresh runs, each a whole process."""
    usages = []
    for _ in range(runs):
        shutil.rmtree(output, ignore_errors=True)
        output.mkdir(parents=True)
        usages.append(measure_process([*PROGRAM, *flags], output / "log.txt"))
    return min(usages, key=lambda usage: usage["wall"])


def held_out_cars(window):
    """The cars of the single-scale test pictures that lie wholly inside them."""
    crops = []
    with (CARS / "test_single.csv").open() as file:
        for row in csv.DictReader(file):
            x, y, image = int(row["x"]), int(row["y"]), Image.open(CARS / row["image"])
            if 0 <= x <= image.width - 100 and 0 <= y <= image.height - 40:
                crops.append(image.crop((x, y, x + 100, y + 40)).resize(window, Image.Resampling.BOX))
    return np.array(crops)


def held_out_rates(path, workload, n_stages=None):
    """Stages, stumps, hit rate and false-alarm rate, on examples and backgrounds that neither trainer saw."""
    from widemargin.cascade import Detector
    from widemargin.io.images import load_grey

    cascade = Detector.load(path).cascade
    detector = Detector(cascade.from_stages(cascade.features, cascade.stages()[:n_stages]))
    positives = split_faces(VISION)[1] if workload.subject == "faces" else held_out_cars(workload.window)
    scans = [
        detector.scanner.scan(load_grey(path), 1.2, exhaustive=True, limit=1) for path in split_backgrounds(VISION)[1]
    ]
    false_alarms = sum(scan.n_accepted for scan in scans) / sum(scan.n_windows for scan in scans)
    return (
        len(detector.cascade.stage_ends),
        len(detector.cascade.tree_ends),
        f"{detector.scanner.classify(positives)[0].mean():.4f}",
        f"{false_alarms:.2e}",
    )


def speed(arguments):
    names = arguments.only or WORKLOADS
    # This process stays small, because a child's peak memory is at least its parent's.
    print_table(["run", "OpenCV CPU s", "ours", "ratio", "OpenCV MB", "ours", "share", "wall s, 1 thread", "2", "gain"])
    for name in names:
        theirs, folder = run_peer(name, arguments.opencv, VISION, arguments.work), arguments.work / name
        one, two = (run_ours(WORKLOADS[name].flags(folder, folder / "ours", n), folder / "ours", 2) for n in (1, 2))
        memory = [round(theirs["megabytes"]), round(one["megabytes"]), one["megabytes"] / theirs["megabytes"]]
        walls = [one["wall"], two["wall"], one["wall"] / two["wall"]]
        print_row([name, theirs["cpu"], one["cpu"], theirs["cpu"] / one["cpu"], *memory, *walls])


def quality(arguments):
    """Also shows the shortest part of our cascade that has no more false alarms than OpenCV's."""
    print_table(["run", "trainer", "stages", "stumps", "hit rate", "false alarms"])
    for name in arguments.only or WORKLOADS:
        workload, folder = WORKLOADS[name], arguments.work / name
        theirs = held_out_rates(folder / "opencv/cascade.xml", workload)
        print_row([name, "OpenCV", *theirs])
        ours = []
        for n_stages in range(workload.n_stages, 0, -1):
            rates = held_out_rates(folder / "ours/cascade.xml", workload, n_stages)
            if ours and float(rates[-1]) > float(theirs[-1]):
                break
            ours = [*ours[:1], [name, "widemargin", *rates]]
        for row in ours:
            print_row(row)


def full(arguments):
    from widemargin.io.vec import write_vec

    output, vec = arguments.work / "full", arguments.work / "all-faces.vec"
    arguments.work.mkdir(parents=True, exist_ok=True)
    write_vec(vec, np.load(VISION / "vj_faces/vj_24x24.npz")["faces"])
    flags = ["-data", output, "-vec", vec, "-bg", VISION / "backgrounds/images"]
    flags += ["-numPos", 4916, "-numNeg", 5000, "-numStages", 100, "-maxWeakCount", 200]
    print_table(["threads", "CPU s", "wall s", "MB"])
    for n_threads in arguments.threads:
        print_row([n_threads, *run_ours([*map(str, flags), "-numThreads", str(n_threads)], output).values()])
    print((output / "log.txt").read_text())


def cars(arguments):
    from widemargin.cascade import evaluate, train_detector

    crops = np.load(CARS / "train_100x40.npz")
    tests = [
        (
            "test_single.csv",
            {"rule": "uiuc-single", "min_size": (80, 32), "max_size": (125, 51), "min_neighbors": 2},
            6,
        ),
        ("test_multi.csv", {"rule": "uiuc", "min_size": (80, 32), "max_size": (230, 92)}, 9),
    ]
    print_table(
        ["options", "seconds", "single: found / false", "found at 6", "AP", "multi: found / false", "found at 9", "AP"]
    )
    for name in arguments.only or CAR_OPTIONS:
        detector = train_detector(crops["cars"], crops["noncars"], **CAR_OPTIONS[name])
        row = [name, detector.training.seconds]
        for file, options, allowed in tests:
            result = evaluate(detector, CARS / file, **options)
            row += [f"{result.n_found} / {result.n_false_alarms}", result.found_at(allowed), result.average_precision]
        print_row(row)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["speed", "quality", "full", "cars"])
    parser.add_argument("--only", nargs="+", choices=[*WORKLOADS, *CAR_OPTIONS], help="some runs of that part")
    parser.add_argument("--threads", nargs="+", type=int, default=[2], help="for the full cascade")
    parser.add_argument("--opencv", type=Path, default=Path("opencv_traincascade"))
    parser.add_argument("--work", type=Path, default=Path("training-runs"))
    parsed = parser.parse_args()
    {"speed": speed, "quality": quality, "full": full, "cars": cars}[parsed.part](parsed)
