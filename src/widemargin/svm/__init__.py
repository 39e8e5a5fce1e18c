"""Support vector machines."""

from widemargin._runtime.lazy import lazy_exports

_MODULES = {
    "LinearSVC": "widemargin.svm.linear.estimators",
    "LinearSVR": "widemargin.svm.linear.estimators",
}
__all__ = list(_MODULES)
__getattr__ = lazy_exports(__name__, _MODULES)
