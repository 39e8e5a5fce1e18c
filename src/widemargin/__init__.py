"""Large-margin classifiers: support vector machines, boosting and Viola-Jones cascades."""

from typing import TYPE_CHECKING

from widemargin._runtime.lazy import lazy_exports

if TYPE_CHECKING:
    from widemargin.io.model_file import load, save

__version__ = "0.1.0"
__all__ = ["__version__", "load", "save"]

__getattr__ = lazy_exports(__name__, {"load": "widemargin.io.model_file", "save": "widemargin.io.model_file"})
