"""Arrays as compiled code likes them."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

CACHE_LINE = 64


def aligned_empty(size: int, dtype: DTypeLike) -> NDArray[Any]:
    """A flat array that starts on a cache line. A vector load across two lines costs as much as two loads."""
    n_bytes = size * np.dtype(dtype).itemsize
    raw = np.empty(n_bytes + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + n_bytes].view(dtype)


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A read-only view, so that one compiled signature serves writable and memory-mapped input alike."""
    view = array.view(np.ndarray)
    view.flags.writeable = False
    return view
