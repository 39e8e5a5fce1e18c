"""What a soft cascade or a verified one needs after its last stage: the SVM, and an operating point."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from widemargin.cascade.detector import Detector
from widemargin.cascade.scan import Scanner
from widemargin.cascade.training.positives import cut_canvas
from widemargin.cascade.training.trainer import Trainer

#: The operating point keeps detections that score at least this share of a typical example's score.
OPERATING_SHARE = 0.03
N_CALIBRATION_EXAMPLES = 200


def finish(trainer: Trainer, deadline: float, say: Callable[[str], None]) -> Detector:
    detector = Detector(trainer.cascade())
    if trainer.options.verifier:
        from widemargin.cascade.training.verifier_fit import fit_verifier  # scikit-learn is slow to import.

        start = time.monotonic()
        verifier = fit_verifier(trainer, Scanner(detector.cascade), deadline)
        say(f"Verifier: {len(verifier.coefficients)} support vectors; {time.monotonic() - start:.1f} s")
        detector = replace(detector, verifier=verifier)
    return replace(detector, min_score=OPERATING_SHARE * typical_score(trainer, detector))


def typical_score(trainer: Trainer, detector: Detector) -> float:
    """The median score of the examples when each is searched for in its own surroundings."""
    examples = trainer.positives.examples[:: max(1, len(trainer.positives) // N_CALIBRATION_EXAMPLES)]
    if examples.shape[1:] == detector.window[::-1]:  # Bare windows leave no room for neighbours.
        examples = np.array([cut_canvas(example, (0, 0, *detector.window), detector.window) for example in examples])
    return float(np.median([detector.detect(example, n_jobs=1).scores.max(initial=0) for example in examples]))
