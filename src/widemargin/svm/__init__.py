"""Support vector machines."""

from widemargin._runtime.lazy import lazy_exports

_MODULES = {
    "SVC": "widemargin.svm.classifiers",
    "NuSVC": "widemargin.svm.classifiers",
    "SVCCV": "widemargin.svm.tuning",
    "SVRCV": "widemargin.svm.tuning",
    "SVR": "widemargin.svm.regressors",
    "NuSVR": "widemargin.svm.regressors",
    "OneClassSVM": "widemargin.svm.novelty",
    "LinearSVC": "widemargin.svm.linear.estimators",
    "LinearSVR": "widemargin.svm.linear.estimators",
    "NystroemSVC": "widemargin.svm.nystroem.estimator",
}
__all__ = list(_MODULES)
__getattr__ = lazy_exports(__name__, _MODULES)
