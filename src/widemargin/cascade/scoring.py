"""Scoring detections against boxes.

In each picture, detections are taken best first, and each claims the unclaimed object that it fits
best. One that claims nothing is a false alarm; so is a second detection of the same object.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from widemargin.cascade.overlap import Boxes, intersections, overlaps
from widemargin.io.annotations import LabelledImage

Floats = NDArray[np.float64]


def _ellipse(found: Boxes, truth: Boxes, with_width: bool) -> Floats:
    offsets = (found[:, None, :2] + found[:, None, 2:] / 2 - truth[:, :2] - truth[:, 2:] / 2) / (truth[:, 2:] / 4)
    growth = (found[:, None, 2] - truth[:, 2]) / (truth[:, 2] / 4)
    return 1 - (offsets**2).sum(axis=2) - with_width * growth**2


# How well each detection fits each object, given the least overlap. Below 0 is no match.
RULES: dict[str, Callable[[Boxes, Boxes, float], Floats]] = {
    "overlap": lambda found, truth, least: overlaps(found, truth) - least,
    "uiuc": lambda found, truth, _: _ellipse(found, truth, with_width=True),
    "uiuc-single": lambda found, truth, _: _ellipse(found, truth, with_width=False),
}


class Mistake(NamedTuple):
    image: Any
    box: tuple[float, ...]
    #: A false alarm's score; for a miss, that of a detection under the threshold, or else minus infinity.
    score: float


class Curve(NamedTuple):
    """What is found at each score threshold, from the highest down."""

    thresholds: Floats
    found: NDArray[np.int64]
    false_alarms: NDArray[np.int64]


@dataclass(frozen=True)
class Evaluation:
    """`missed` and `false_alarms`, worst first, are those at the operating point; `curve` covers every threshold."""

    n_images: int
    n_objects: int
    missed: list[Mistake]
    false_alarms: list[Mistake]
    curve: Curve

    @property
    def n_found(self) -> int:
        return self.n_objects - len(self.missed)

    @property
    def n_false_alarms(self) -> int:
        return len(self.false_alarms)

    @property
    def recall(self) -> float:
        return self.n_found / max(self.n_objects, 1)

    @property
    def precision(self) -> float:
        return self.n_found / max(self.n_found + self.n_false_alarms, 1)

    @property
    def average_precision(self) -> float:
        """The area under the precision-recall curve, interpolated at every point as in Pascal VOC since 2010."""
        _, found, false_alarms = self.curve
        best_from_here = np.maximum.accumulate((found / (found + false_alarms))[::-1])[::-1]
        return float(np.diff(found, prepend=0) @ best_from_here) / max(self.n_objects, 1)

    def found_at(self, false_alarms: int) -> int:
        """The most objects that any threshold finds with at most this many false alarms in all."""
        return int(self.curve.found[self.curve.false_alarms <= false_alarms].max(initial=0))

    def summary(self) -> dict[str, float]:
        return {
            "images": self.n_images,
            "objects": self.n_objects,
            "found": self.n_found,
            "false alarms": self.n_false_alarms,
            "precision": round(self.precision, 4),
            "recall": round(self.recall, 4),
            "average precision": round(self.average_precision, 4),
        }

    def __repr__(self) -> str:
        return f"Evaluation({', '.join(f'{name}: {value}' for name, value in self.summary().items())})"


def check_rule(rule: str, overlap: float) -> None:
    if rule not in RULES:
        raise ValueError(f"rule must be one of {', '.join(RULES)}, not {rule!r}")
    if not 0 < overlap <= 1:
        raise ValueError(f"overlap must be above 0 and at most 1, not {overlap}")


def score_detections(
    detections: Sequence[tuple[ArrayLike, ArrayLike]],
    truth: Sequence[LabelledImage],
    *,
    overlap: float = 0.5,
    rule: str = "overlap",
    min_score: float = -np.inf,
) -> Evaluation:
    """Score any detector's output: a pair of (n, 4) boxes and (n,) scores for each picture of `truth`."""
    check_rule(rule, overlap)
    ranked: list[tuple[float, bool]] = []
    missed, false_alarms = [], []
    for (raw_boxes, raw_scores), item in zip(detections, truth, strict=True):
        boxes, scores = np.asarray(raw_boxes, np.float64).reshape(-1, 4), np.asarray(raw_scores, np.float64).ravel()
        fits = RULES[rule](boxes, item.boxes, overlap)
        excused = intersections(boxes, item.ignored).max(axis=1, initial=0) >= overlap * boxes[:, 2] * boxes[:, 3]
        claims: dict[int, float] = {}
        for index in np.argsort(-scores, kind="stable"):
            score, correct = float(scores[index]), bool(fits[index].max(initial=-1) >= 0)
            if correct:
                claimed = int(fits[index].argmax())
                claims[claimed], fits[:, claimed] = score, -1
            elif excused[index]:
                continue
            elif score >= min_score:
                false_alarms.append(Mistake(item.image, tuple(boxes[index].tolist()), score))
            ranked.append((score, correct))
        missed += [
            Mistake(item.image, tuple(box), claims.get(index, -np.inf))
            for index, box in enumerate(item.boxes.tolist())
            if index not in claims or claims[index] < min_score
        ]
    scores, is_correct = np.array(sorted(ranked, reverse=True)).reshape(-1, 2).T
    # No threshold separates equal scores, so only the last of each run is a point of the curve.
    ends = np.flatnonzero(np.append(scores[1:] != scores[:-1], True)[: len(scores)])
    found = np.cumsum(is_correct, dtype=np.int64)[ends]
    return Evaluation(
        len(truth),
        sum(len(item.boxes) for item in truth),
        sorted(missed, key=lambda miss: (miss.score, -miss.box[2])),
        sorted(false_alarms, key=lambda alarm: -alarm.score),
        Curve(scores[ends], found, ends + 1 - found),
    )
