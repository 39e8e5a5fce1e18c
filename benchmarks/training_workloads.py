"""The inputs and flags that both cascade trainers are given, and a way to measure either as a process."""

import json
import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from widemargin.io.vec import write_vec

N_TRAINING_FACES = 3000
HELD_OUT_EVERY = 4  # every fourth background is kept from both trainers


@dataclass(frozen=True)
class Workload:
    subject: str
    window: tuple[int, int]
    n_samples: int
    n_stages: int
    buffer_mb: int
    feature_type: str = "HAAR"

    def flags(self, inputs: Path, output: Path, n_threads: int) -> list[str]:
        values = {
            "data": output,
            "vec": inputs / "positives.vec",
            "bg": inputs / "bg.txt",
            "numPos": self.n_samples,
            "numNeg": self.n_samples,
            "numStages": self.n_stages,
            "w": self.window[0],
            "h": self.window[1],
            "featureType": self.feature_type,
            "precalcValBufSize": self.buffer_mb,
            "precalcIdxBufSize": self.buffer_mb,
            "numThreads": n_threads,
        }
        return [text for name, value in values.items() for text in (f"-{name}", str(value))]


WORKLOADS = {
    "cars": Workload("cars", (40, 16), 500, 12, 2048),
    "faces-lbp": Workload("faces", (24, 24), 2000, 8, 4096, "LBP"),
    "faces": Workload("faces", (24, 24), 2000, 8, 4096),
    "faces-lbp-long": Workload("faces", (24, 24), 2000, 16, 4096, "LBP"),
}


def split_faces(vision: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the training and the held-out faces."""
    faces = np.unique(np.load(vision / "vj_faces/vj_24x24.npz")["faces"], axis=0)
    faces = faces[np.random.default_rng(0).permutation(len(faces))]
    return faces[:N_TRAINING_FACES], faces[N_TRAINING_FACES:]


def split_backgrounds(vision: Path) -> tuple[list[Path], list[Path]]:
    """Return the training and the held-out backgrounds."""
    paths = sorted((vision / "backgrounds/images").glob("*.jpg"))
    held_out = paths[::HELD_OUT_EVERY]
    return [path for path in paths if path not in held_out], held_out


def write_inputs(workload: Workload, vision: Path, folder: Path) -> None:
    """Write `positives.vec` and `bg.txt` into `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    if workload.subject == "faces":
        positives, backgrounds = split_faces(vision)[0], split_backgrounds(vision)[0]
    else:
        crops = np.load(vision / "uiuc_cars/train_100x40.npz")
        positives = np.stack(
            [Image.fromarray(car).resize(workload.window, Image.Resampling.BOX) for car in crops["cars"]]
        )
        backgrounds = [folder / f"noncar{index}.png" for index in range(len(crops["noncars"]))]
        for path, crop in zip(backgrounds, crops["noncars"], strict=True):
            Image.fromarray(crop).save(path)
    write_vec(folder / "positives.vec", positives)
    (folder / "bg.txt").write_text("".join(f"{path.resolve()}\n" for path in backgrounds))


def measure_process(command: list[str], log: Path) -> dict[str, float]:
    """Run `command` to its end; return its CPU seconds, wall seconds and peak resident megabytes."""
    start = time.perf_counter()
    with log.open("w") as stream, subprocess.Popen(command, stdout=stream, stderr=subprocess.STDOUT) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command[0]} failed; see {log}")
    return {
        "cpu": usage.ru_utime + usage.ru_stime,
        "wall": time.perf_counter() - start,
        "megabytes": usage.ru_maxrss / 1024,
    }


def run_peer(name: str, program: Path, vision: Path, work: Path) -> dict[str, float]:
    """Train with opencv_traincascade on one thread, unless `work` already holds that run."""
    workload, output = WORKLOADS[name], work / name / "opencv"
    record = output / "usage.json"
    if not record.exists():
        write_inputs(workload, vision, work / name)
        output.mkdir(exist_ok=True)
        for stale in output.glob("*.xml"):  # the program would resume from them
            stale.unlink()
        command = [str(program), *workload.flags(work / name, output, n_threads=1)]
        record.write_text(json.dumps(measure_process(command, output / "log.txt")))
    usage: dict[str, float] = json.loads(record.read_text())
    return usage
