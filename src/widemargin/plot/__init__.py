"""Figures. Each function draws on the Matplotlib axes that it is given, or on new ones, and returns them."""

from importlib.util import find_spec

if find_spec("matplotlib") is None:
    raise ModuleNotFoundError("Figures need Matplotlib: install widemargin's 'plot' extra.", name="matplotlib")

from widemargin.plot.boosting import boosting_rounds, importances, learning_curves
from widemargin.plot.cascades import cascade_features, detection_curve, feature, gallery, stage_survivors
from widemargin.plot.predictions import calibration, confusion_matrix, precision_recall, prediction_error, roc
from widemargin.plot.svm import search_heat_map, svm_boundary, svm_margins

__all__ = [
    "boosting_rounds",
    "calibration",
    "cascade_features",
    "confusion_matrix",
    "detection_curve",
    "feature",
    "gallery",
    "importances",
    "learning_curves",
    "precision_recall",
    "prediction_error",
    "roc",
    "search_heat_map",
    "stage_survivors",
    "svm_boundary",
    "svm_margins",
]
