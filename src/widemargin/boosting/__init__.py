"""AdaBoost and gradient-boosted trees, with scikit-learn's interfaces.

The estimators are imported on first use, so that `widemargin.boosting.rules` loads without
scikit-learn.
"""

from typing import TYPE_CHECKING

from widemargin._runtime.lazy import lazy_exports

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

__getattr__ = lazy_exports(
    __name__,
    {
        "AdaBoostClassifier": "widemargin.boosting.adaboost_classifier",
        "AdaBoostRegressor": "widemargin.boosting.adaboost_regressor",
        "HistGradientBoostingClassifier": "widemargin.boosting.gradient_classifier",
        "HistGradientBoostingRegressor": "widemargin.boosting.gradient_regressor",
    },
)
