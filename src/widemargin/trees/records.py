"""Records of numbers: compiled code takes one as a single pointer, and threads can share and change it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def record(integers: str, floats: str = "") -> np.dtype[Any]:
    """A record type with these int64 and float64 fields."""
    return np.dtype([(name, np.int64) for name in integers.split()] + [(name, np.float64) for name in floats.split()])


def filled_record(kind: np.dtype[Any], /, **fields: Any) -> NDArray[Any]:
    """An array of one record, zero but for these fields."""
    array = np.zeros(1, kind)
    for name, value in fields.items():
        array[name] = value
    return array
