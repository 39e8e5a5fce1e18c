"""``cv2.CascadeClassifier`` and ``cv2.groupRectangles``, with cv2's arguments, colour order and boxes.

``docs/migration/opencv.md`` lists the differences, all of which concern errors and empty results.
"""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from widemargin.cascade.detector import Detector
from widemargin.cascade.grouping import clipped, group_like_opencv
from widemargin.features.grey import to_grey
from widemargin.io.images import check_size
from widemargin.io.opencv_xml import read_cascade

__all__ = ["CascadeClassifier", "groupRectangles"]

# Values for `flags`, which has had no effect since OpenCV 3.
CASCADE_DO_CANNY_PRUNING, CASCADE_SCALE_IMAGE, CASCADE_FIND_BIGGEST_OBJECT, CASCADE_DO_ROUGH_SEARCH = 1, 2, 4, 8

Sides = Sequence[int] | None


class CascadeClassifier:
    """A cascade from an OpenCV XML file. Threads may share one. ``n_jobs`` limits the threads of each call."""

    def __init__(self, filename: str | os.PathLike[str] | None = None, *, n_jobs: int | None = None) -> None:
        self.n_jobs = n_jobs
        self._detector: Detector | None = None
        if filename is not None:
            self.load(filename)

    def load(self, filename: str | os.PathLike[str]) -> bool:
        """Read a cascade and return True. A missing or unusable file raises an error that names the cause."""
        self._detector = Detector(read_cascade(filename))
        return True

    def empty(self) -> bool:
        """Whether no cascade has been loaded."""
        return self._detector is None

    def getOriginalWindowSize(self) -> tuple[int, int]:
        """The width and height that the cascade was trained at."""
        return self._loaded().cascade.window

    def getFeatureType(self) -> int:
        """0 for Haar and 1 for LBP."""
        return int(self._loaded().cascade.is_lbp)

    def isOldFormatCascade(self) -> bool:
        """Always False, as in OpenCV 4, because old files are converted on loading."""
        return False

    def detectMultiScale(
        self,
        image: Any,
        scaleFactor: float = 1.1,
        minNeighbors: int = 3,
        flags: int = 0,
        minSize: Sides = None,
        maxSize: Sides = None,
    ) -> np.ndarray:
        """The int32 (n, 4) boxes in a uint8 grey, BGR or BGRA picture."""
        return self._detect(image, scaleFactor, minNeighbors, minSize, maxSize)[0]

    def detectMultiScale2(
        self,
        image: Any,
        scaleFactor: float = 1.1,
        minNeighbors: int = 3,
        flags: int = 0,
        minSize: Sides = None,
        maxSize: Sides = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The boxes, and how many windows each merges."""
        return self._detect(image, scaleFactor, minNeighbors, minSize, maxSize)[:2]

    def detectMultiScale3(
        self,
        image: Any,
        scaleFactor: float = 1.1,
        minNeighbors: int = 3,
        flags: int = 0,
        minSize: Sides = None,
        maxSize: Sides = None,
        outputRejectLevels: bool = False,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The boxes, the number of stages that each passed, and the best last-stage sum among its windows."""
        boxes, _, weights = self._detect(image, scaleFactor, minNeighbors, minSize, maxSize)
        return boxes, np.full(len(boxes), len(self._loaded().cascade.stage_ends), np.int32), weights

    def _loaded(self) -> Detector:
        if self._detector is None:
            raise ValueError("This CascadeClassifier is empty: call load() with a cascade file first.")
        return self._detector

    def _detect(
        self, image: Any, scale_factor: float, min_neighbors: int, min_size: Sides, max_size: Sides
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        grey = _grey(image)
        min_size, max_size = (size if size is None or len(size) else None for size in (min_size, max_size))
        hits = self._loaded().scanner.scan(grey, scale_factor, min_size, max_size, self.n_jobs)
        groups = group_like_opencv(hits.boxes, min_neighbors)
        boxes, shown = clipped(groups.boxes, grey.shape)
        return boxes[shown], groups.members[shown].astype(np.int32), groups.maxima(hits.scores)[shown]


def groupRectangles(rectList: ArrayLike, groupThreshold: int, eps: float = 0.2) -> tuple[np.ndarray, np.ndarray]:
    """Merge similar rectangles. Returns the int32 (n, 4) means of groups larger than the threshold, and their sizes."""
    boxes = np.asarray(rectList)
    if boxes.size and (boxes.shape[-1:] != (4,) or boxes.dtype.kind not in "uif" or not abs(boxes).max() < 2**30):
        raise ValueError("rectList must hold rows of x, y, width and height, each under 2**30.")
    if not 0 <= eps <= 1e6:
        raise ValueError(f"eps is a share of a rectangle's size, such as 0.2, not {eps!r}.")
    groups = group_like_opencv(
        (np.rint(boxes) if boxes.dtype.kind == "f" else boxes).reshape(-1, 4), groupThreshold, eps
    )
    return groups.boxes.astype(np.int32), groups.members.astype(np.int32)


def _grey(image: Any) -> np.ndarray:
    if image is None:
        raise ValueError("The image is None, which is what cv2.imread returns for a file that it cannot read.")
    pixels = np.asarray(image)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)):
        raise ValueError(f"The image must be uint8 grey, BGR or BGRA, not {pixels.dtype} of shape {pixels.shape}.")
    check_size(pixels.shape[1], pixels.shape[0])
    if not pixels.size:  # An empty crop holds nothing, like any picture smaller than the window.
        return np.zeros((1, 1), np.uint8)
    return pixels if pixels.ndim == 2 else to_grey(pixels, blue_first=True)
