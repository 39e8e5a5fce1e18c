"""The scales at which a picture is scanned, and the rows scanned at each, rounded as OpenCV rounds them."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from widemargin.features.placement import Size

MAX_LEVELS = 10_000
MAX_PYRAMID_PIXELS = 10**10


class Ladder(NamedTuple):
    """For each level: the float32 ``scales``, the (n, 2) ``sizes`` of the shrunk picture and ``boxes`` of a
    detection, the ``steps`` between windows in its pixels, and how many ``rows`` of windows it has."""

    scales: np.ndarray
    sizes: np.ndarray
    boxes: np.ndarray
    steps: np.ndarray
    rows: np.ndarray


def checked_size(size: Any, name: str) -> Size:
    """A limit on the size of objects as (width, height). One number stands for both, and None for (0, 0)."""
    if size is None:
        return 0, 0
    sides: Any = (size, size) if isinstance(size, Real) else size
    is_pair = isinstance(sides, Sequence | np.ndarray) and len(sides) == 2
    if is_pair and all(isinstance(side, Real) and 0 <= float(side) < 2**31 for side in sides):
        return int(sides[0]), int(sides[1])
    raise ValueError(f"{name} must be a number of pixels or a (width, height) pair, not {size!r}.")


def checked_factor(scale_factor: Any) -> float:
    """The ratio between neighbouring scales."""
    if not isinstance(scale_factor, Real) or not 1 < float(scale_factor) < math.inf:
        raise ValueError(f"scale_factor must be a number above 1, such as 1.1, not {scale_factor!r}.")
    return float(scale_factor)


def build_ladder(
    picture: Size,
    window: Size,
    scale_factor: float,
    min_size: Size,
    max_size: Size,
    like_opencv: bool,
    step: int | None,
) -> Ladder:
    """The levels for a picture. A zero in ``max_size`` means no limit.

    ``like_opencv`` adds two habits of OpenCV: it scans the nearest scale when none is within the limits, and at
    some sizes it leaves out the last row.
    """
    reach = min((picture[0] + 1) / window[0], (picture[1] + 1) / window[1])
    n_levels = max(math.log(reach) / math.log(scale_factor), 0) + 1
    if n_levels > MAX_LEVELS:
        raise ValueError(
            f"scale_factor={scale_factor} makes {n_levels:,.0f} scales, and the limit is {MAX_LEVELS:,}. Raise it."
        )
    factors = np.cumprod([1.0] + [scale_factor] * int(n_levels))
    scales = factors[(np.rint(factors[:, None] * window) <= picture).all(axis=1)].astype(np.float32)
    boxes = np.rint(scales[:, None] * np.array(window, np.float32)).astype(np.int64)
    kept: Any = ((boxes >= min_size) & (boxes <= (max_size if all(max_size) else picture))).all(axis=1)
    if like_opencv and len(kept) and not kept.any():
        kept[np.argmin(((boxes - min_size).astype(np.float64) ** 2).sum(axis=1))] = True
    scales, boxes = scales[kept], boxes[kept]

    sizes = np.rint(np.array(picture, np.float32) / scales[:, None]).astype(np.int64)
    if (n_pixels := int(sizes.prod(axis=1).sum())) > MAX_PYRAMID_PIXELS:
        raise ValueError(
            f"scale_factor={scale_factor} makes {n_pixels:,} pixels to scan, and the limit is "
            f"{MAX_PYRAMID_PIXELS:,}. Raise it or min_size."
        )
    steps = np.where(scales < 2, step or 2, step or 1)
    across, down = np.maximum(sizes - window + 1, 0).T
    rows = -(-down // steps)
    if like_opencv and len(rows):
        n_stripes = max(-(-across[0] // 32), 1)
        rows = np.minimum(rows, n_stripes * np.maximum(-(-(down // steps) // n_stripes), 1))
    return Ladder(scales, sizes, boxes, steps, rows * (across > 0))
