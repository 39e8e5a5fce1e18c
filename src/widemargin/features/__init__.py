"""Image features: integral images, Haar-like features and multi-block local binary patterns."""

from typing import TYPE_CHECKING

from widemargin._runtime.lazy import lazy_exports

if TYPE_CHECKING:
    from widemargin.features.integral import integral_image, tilted_integral_image
    from widemargin.features.transformers import HaarFeatures, LBPFeatures

__all__ = ["HaarFeatures", "LBPFeatures", "integral_image", "tilted_integral_image"]

__getattr__ = lazy_exports(
    __name__,
    {
        "HaarFeatures": "widemargin.features.transformers",
        "LBPFeatures": "widemargin.features.transformers",
        "integral_image": "widemargin.features.integral",
        "tilted_integral_image": "widemargin.features.integral",
    },
)
