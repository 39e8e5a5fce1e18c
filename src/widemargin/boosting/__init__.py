"""AdaBoost and gradient-boosted trees, with scikit-learn's interfaces.

The estimators are imported on first use, so that `widemargin.boosting.rules` loads without
scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from widemargin.boosting.adaboost_classifier import AdaBoostClassifier
    from widemargin.boosting.adaboost_regressor import AdaBoostRegressor
    from widemargin.boosting.gradient_classifier import HistGradientBoostingClassifier
    from widemargin.boosting.gradient_regressor import HistGradientBoostingRegressor

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
]

_MODULES = {
    "AdaBoostClassifier": "adaboost_classifier",
    "AdaBoostRegressor": "adaboost_regressor",
    "HistGradientBoostingClassifier": "gradient_classifier",
    "HistGradientBoostingRegressor": "gradient_regressor",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
