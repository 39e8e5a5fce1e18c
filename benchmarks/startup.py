"""Wall time of whole commands: the first run ever, with an empty compile cache, and a later run."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import skimage.data
from harness import DATA, best_time, print_table
from PIL import Image

COMMANDS = [
    "--help",
    "fit sample:digits --out digits.wm",
    "predict digits.wm sample:digits",
    "fit sample:digits --tune --out tuned.wm",
    "fit sample:digits --model linear --out linear.wm",
    "fit sample:digits --model adaboost --out adaboost.wm",
    "fit sample:digits --model gbdt --out gbdt.wm",
    "fit sample:digits --model auto --out auto.wm",
    "fit housing.csv --target median_house_value --model auto",
    "inspect digits.wm",
    "export digits.wm",
    "detect photo.png",
    "train-detector cars --backgrounds noncars --n-stages 2 --out cars.xml",
    "createsamples -img cars/0.png -bg noncars -vec cars.vec -num 100",
    "traincascade -data . -vec cars.vec -bg noncars -numPos 100 -numNeg 100 -numStages 2",
    "svm-train heart_scale heart.model",
    "svm-predict heart_scale heart.model heart.out",
    "svm-scale heart_scale",
]


def make_inputs(folder):
    Image.fromarray(skimage.data.astronaut()).save(folder / "photo.png")
    for name in ("heart_scale", "housing.csv"):
        (folder / name).write_bytes((DATA / "tabular" / name).read_bytes())
    for name, crops in np.load(DATA / "vision" / "uiuc_cars" / "train_100x40.npz").items():
        (folder / name).mkdir()
        for number, crop in enumerate(crops[:100]):
            Image.fromarray(crop).save(folder / name / f"{number}.png")


def first_and_later(arguments, folder):
    with tempfile.TemporaryDirectory() as cache:

        def run():
            for finished in folder.glob("*.xml*"):  # Training would resume from it.
                finished.unlink()
            environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, check=True, capture_output=True)

        return [best_time(run, most_runs=runs)[0] for runs in (1, 3)]


def main():
    with tempfile.TemporaryDirectory() as name:
        make_inputs(Path(name))
        measure = partial(first_and_later, folder=Path(name))
        references = {f'python -c "import {module}"': ["-c", f"import {module}"] for module in ("numba", "sklearn.svm")}
        commands = {f"widemargin {command}": ["-m", "widemargin", *command.split()] for command in COMMANDS}
        rows = ([f"`{label}`", *measure(arguments)] for label, arguments in (references | commands).items())
        print_table(["Command", "First run, s", "Later run, s"], rows)


if __name__ == "__main__":
    main()
