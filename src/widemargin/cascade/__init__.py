"""Viola-Jones detectors: finding objects, training cascades and scoring them."""

from typing import TYPE_CHECKING

from widemargin._runtime.lazy import lazy_exports

if TYPE_CHECKING:
    from widemargin.cascade.detector import Detections, Detector
    from widemargin.cascade.evaluation import evaluate
    from widemargin.cascade.training import train_detector

__all__ = ["Detections", "Detector", "evaluate", "train_detector"]

# Lazy, because training imports scikit-learn, which takes longer than detecting in a picture.
__getattr__ = lazy_exports(
    __name__,
    {
        "Detections": "widemargin.cascade.detector",
        "Detector": "widemargin.cascade.detector",
        "evaluate": "widemargin.cascade.evaluation",
        "train_detector": "widemargin.cascade.training",
    },
)
