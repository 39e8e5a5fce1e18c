"""Training a detector: samples, mining, boosting a stage, and the loop over stages."""

from typing import TYPE_CHECKING

from widemargin._runtime.lazy import lazy_exports

if TYPE_CHECKING:
    from widemargin.cascade.training.api import train_detector
    from widemargin.cascade.training.history import StageReport, Training
    from widemargin.cascade.training.options import TrainingOptions

__all__ = ["StageReport", "Training", "TrainingOptions", "train_detector"]

__getattr__ = lazy_exports(
    __name__,
    {
        "StageReport": "widemargin.cascade.training.history",
        "Training": "widemargin.cascade.training.history",
        "TrainingOptions": "widemargin.cascade.training.options",
        "train_detector": "widemargin.cascade.training.api",
    },
)
