"""Train the built-in face detector.

    python recipes/face.py DATA/vision src/widemargin/cascade/models/face.wm

The folder must hold vj_faces/vj_24x24.npz and backgrounds/images/. The settings were chosen on
Caltech faces against a fifth of the backgrounds, held out; see docs/face-model.md.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from widemargin.cascade import train_detector

OPTIONS = {
    "features": "core",
    "soft": True,
    "verifier": True,
    "mirror": True,
    "augment": True,
    "min_contrast": 4,  # for dim light
    "n_positives": 20_000,
    "n_negatives": 20_000,
    "mining_passes": 24,
    "seed": 0,
}
# Every second window at every size: as many validation faces are found, in less time.
STEP = 2

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    faces = np.load(arguments.data / "vj_faces/vj_24x24.npz")["faces"]
    detector = train_detector(faces, arguments.data / "backgrounds/images", verbose=True, **OPTIONS)
    replace(detector, cascade=replace(detector.cascade, step=STEP)).save(arguments.out)
    print(
        f"{detector.training.seconds:.0f} s, {arguments.out.stat().st_size:,} bytes, min_score {detector.min_score:.3g}"
    )
