"""Checks on the arrays of a model, which may come from a file. Each returns a read-only copy of the right type."""

import numpy as np
from numpy.typing import ArrayLike

from widemargin.features.placement import Size

# Far above any trained value, and low enough that no float32 product overflows.
_MAX_MAGNITUDE = 1e20


def require(holds: np.ndarray, message: str) -> None:
    """Raise ``message``, completed by the first index along axis 0 where ``holds`` fails."""
    if not holds.all():
        raise ValueError(message.format(np.argwhere(~holds)[0, 0]))


def _shaped(values: ArrayLike, shape: tuple[int, ...], name: str) -> np.ndarray:
    array = np.asarray(values)
    if array.shape != shape or array.dtype.kind not in "buif":
        raise ValueError(f"its {name} should be numbers of shape {shape}, not {array.dtype} of shape {array.shape}")
    return array


def _frozen(array: np.ndarray, dtype: type) -> np.ndarray:
    copy: np.ndarray = array.astype(dtype, order="C")
    copy.flags.writeable = False
    return copy


def flags(values: ArrayLike, shape: tuple[int, ...], name: str) -> np.ndarray:
    """Booleans."""
    return _frozen(_shaped(values, shape, name), np.bool_)


def integers(values: ArrayLike, shape: tuple[int, ...], name: str, dtype: type = np.int32) -> np.ndarray:
    """32-bit integers. For uint32, negative spellings of the same bits are allowed."""
    array = _shaped(values, shape, name).astype(np.float64, copy=False)
    fits = (array >= -(2**31)) & (array < (2**32 if dtype is np.uint32 else 2**31)) & (array == np.floor(array))
    require(fits, f"entry {{}} of its {name} is not a 32-bit integer")
    return _frozen(array.astype(np.int64), dtype)


def reals(values: ArrayLike, shape: tuple[int, ...], name: str, limit: float = _MAX_MAGNITUDE) -> np.ndarray:
    """Float32 numbers whose magnitudes are at most ``limit``."""
    array = _shaped(values, shape, name).astype(np.float64, copy=False)
    require(np.abs(array) <= limit, f"entry {{}} of its {name} is not a usable number")
    with np.errstate(over="ignore"):
        return _frozen(array, np.float32)


def require_inside(window: Size, boxes: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
    """Refuse features whose ``boxes``, or the corners (x, y) that those lead to, leave the window."""
    outside = f"feature {{}} has a rectangle outside the {window[0]}x{window[1]} window"
    require((boxes >= 0) & (boxes <= max(window)), outside)
    require((x >= 0) & (x <= window[0]) & (y <= window[1]), outside)
