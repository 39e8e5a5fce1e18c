"""The detector that users hold: a cascade, an optional verifier, and the grouping of their windows."""

import math
import os
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from widemargin.cascade.grouping import clipped, group_by_score, group_like_opencv, ungrouped
from widemargin.cascade.model import Cascade
from widemargin.cascade.scan import Hits, Scanner
from widemargin.cascade.verifier import Verifier
from widemargin.features.gradients import DIRECTIONS, cell_grid
from widemargin.features.placement import Size
from widemargin.io import model_file
from widemargin.io.images import load_grey
from widemargin.io.opencv_xml import read_cascade, write_cascade

if TYPE_CHECKING:
    from widemargin.cascade.training.history import Training

BUILT_IN = {"face": Path(__file__).parent / "models" / "face.wm"}
OPENCV_MIN_NEIGHBORS = 3
_PATCHES_AT_ONCE = 1 << 13


@dataclass(frozen=True, eq=False)
class Detections:
    """What was found in one picture, best first.

    ``boxes`` is int32 (n, 4): x, y, width and height in pixels of the upright picture. ``scores`` is float64 (n,),
    and a higher one means a likelier object. ``neighbors`` is int32 (n,): how many windows were merged.
    """

    boxes: np.ndarray
    scores: np.ndarray
    neighbors: np.ndarray

    def __len__(self) -> int:
        return len(self.boxes)


@dataclass(frozen=True, eq=False, repr=False)
class Detector:
    """Finds one kind of object in pictures. It is immutable, picklable, and safe to share between threads.

    Get one from ``Detector.load`` or ``train_detector``. ``min_score`` is its operating point: the least score that
    ``detect`` reports unless told otherwise. ``training`` is the record of the run that made it, which is not saved.
    """

    cascade: Cascade
    verifier: Verifier | None = None
    min_score: float | None = None
    training: "Training | None" = None  # noqa: UP037, since inspect.signature would look the name up

    def __post_init__(self) -> None:
        if not isinstance(self.cascade, Cascade):
            raise TypeError(
                f"Detector takes a Cascade. To open a file or a built-in model, use Detector.load({self.cascade!r})."
            )
        object.__setattr__(self, "min_score", _checked_score(self.min_score))
        if self.verifier and self.verifier.support_vectors.shape[1] != math.prod(cell_grid(self.window)) * DIRECTIONS:
            raise ValueError("the verifier was made for a window of another size")

    @classmethod
    def load(cls, source: str | os.PathLike[str]) -> Detector:
        """Open a built-in model (``"face"``), an OpenCV cascade (``.xml`` or ``.xml.gz``), or a file of ours."""
        path = BUILT_IN.get(source, source) if isinstance(source, str) else source
        if not os.path.exists(path):
            raise FileNotFoundError(f"{path} does not exist. A detector is a file or one of: {', '.join(BUILT_IN)}.")
        if not model_file.is_model_file(path):
            return cls(read_cascade(path))
        model = model_file.load(path)
        if not isinstance(model, cls):
            raise ValueError(f"{path} holds a {type(model).__name__}, not a detector.")
        return model

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write OpenCV's XML if ``path`` ends in ``.xml`` or ``.xml.gz``, and our own format otherwise.

        XML is refused, with the reason, where OpenCV would not give the same detections.
        """
        if not os.fspath(path).lower().endswith((".xml", ".xml.gz")):
            return model_file.save(self, path)
        try:
            if self.verifier:
                raise ValueError("OpenCV cannot run the SVM verifier.")
            if self.min_score is not None and not self.cascade.soft:
                raise ValueError("OpenCV has no place for min_score.")
            write_cascade(self.cascade, path)
        except ValueError as error:
            raise ValueError(f"Cannot write {path}: {error} Use another suffix, such as .wm.") from None

    @property
    def window(self) -> Size:
        """The width and height of the smallest object that it finds."""
        return self.cascade.window

    @cached_property
    def scanner(self) -> Scanner:
        """The cascade alone, without verifying or grouping."""
        return Scanner(self.cascade)

    def detect(
        self,
        image: Any,
        scale_factor: float = 1.1,
        min_neighbors: int | None = None,
        min_size: int | Size | None = None,
        max_size: int | Size | None = None,
        min_score: float | None = None,
        *,
        n_jobs: int | None = None,
    ) -> Detections:
        """Find objects in a path, a Pillow image, or a grey, RGB or RGBA array.

        Parameters
        ----------
        scale_factor : the ratio between neighbouring sizes tried.
        min_neighbors : a detection needs more windows than this, and 0 returns the windows ungrouped. None is 3 for a
            classical cascade, as in OpenCV; a soft cascade or a verifier then relies on the score alone.
        min_size, max_size : limits on the (width, height) of objects; one number stands for both sides.
        min_score : the least score reported. None is the model's operating point, and ``-inf`` keeps everything.
        n_jobs : threads, by default all usable cores. The result does not depend on it.
        """
        if min_neighbors is not None and not (isinstance(min_neighbors, Integral) and min_neighbors >= 0):
            raise ValueError(f"min_neighbors must be None or an integer from 0 up, not {min_neighbors!r}.")
        min_score, grey = _checked_score(min_score), load_grey(image)
        hits = self.scanner.scan(grey, scale_factor, min_size, max_size, n_jobs)
        hits, votes = self._votes(grey, hits, n_jobs)
        if min_neighbors == 0:
            groups = ungrouped(hits.boxes)
        elif self.cascade.soft or self.verifier:
            # A window stands for the area between it and the next, so that scores don't depend on the step.
            votes = votes * hits.ladder.steps[hits.places[:, 0]] ** 2
            groups = group_by_score(hits.boxes, votes, min_neighbors or 0)
        else:
            groups = group_like_opencv(hits.boxes, min_neighbors or OPENCV_MIN_NEIGHBORS)
        if min_score is None and min_neighbors != 0:
            min_score = self.min_score

        boxes, shown = clipped(groups.boxes, grey.shape)
        scores = groups.totals(votes)
        kept = np.flatnonzero(shown if min_score is None else shown & (scores >= min_score))
        kept = kept[np.argsort(-scores[kept], kind="stable")]
        return Detections(boxes[kept], scores[kept], groups.members[kept].astype(np.int32))

    def _votes(self, grey: np.ndarray, hits: Hits, n_jobs: int | None) -> tuple[Hits, np.ndarray]:
        """The windows that pass the last test, and by how much each does."""
        if self.verifier is None:
            marks = self.cascade.pass_marks
            return hits, hits.scores - (marks[-1] if len(marks) and np.isfinite(marks[-1]) else 0)
        votes = np.empty(len(hits.scores))
        for start in range(0, len(votes), _PATCHES_AT_ONCE):
            part = slice(start, start + _PATCHES_AT_ONCE)
            patches = self.scanner.patches(grey, hits.take(part))
            votes[part] = self.verifier.scores(patches, hits.scores[part], n_jobs) - self.verifier.threshold
        return hits.take(votes >= 0), votes[votes >= 0]

    def describe(self) -> dict[str, object]:
        """Short facts about the model, as ``widemargin inspect`` prints them."""
        cascade = self.cascade
        sizes = np.diff(cascade.stage_ends, prepend=0).tolist()
        n_tilted = int(np.sum(getattr(cascade.features, "tilted", 0)))
        facts: dict[str, object] = {
            "model": f"{'soft' if cascade.soft else 'classical'} {'LBP' if cascade.is_lbp else 'Haar'} cascade",
            "window": "{}x{}".format(*self.window),
            "stages": len(sizes),
            "weak classifiers": len(cascade.tree_ends),
            "weak classifiers by stage": " ".join(map(str, sizes[:50])) + " ..." * (len(sizes) > 50),
            "most splits in a tree": int(np.diff(cascade.tree_ends, prepend=0).max(initial=0)),
            "features": f"{len(cascade.features)} ({n_tilted} tilted)" if n_tilted else len(cascade.features),
        }
        if not cascade.is_lbp:
            facts["least contrast"] = f"standard deviation over {cascade.min_contrast:g}"
        if self.verifier:
            facts["verifier"] = "RBF SVM, {} support vectors of {} gradient features".format(
                *self.verifier.support_vectors.shape
            )
        if self.min_score is not None:
            facts["default min_score"] = round(self.min_score, 4)
        return facts

    def __repr__(self) -> str:
        summary = "<Detector: {model}, {window} window, {stages} stages".format_map(self.describe())
        return summary + (", SVM verifier>" if self.verifier else ">")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.cascade, self.verifier, self.min_score)

    def _to_state(self) -> dict[str, Any]:
        verifier = self.verifier and self.verifier.to_state()
        return {"cascade": self.cascade.to_state(), "verifier": verifier, "min_score": self.min_score}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Detector:
        verifier = None if state["verifier"] is None else Verifier(**state["verifier"])
        return cls(Cascade.from_state(state["cascade"]), verifier, state["min_score"])


def _checked_score(score: Any) -> float | None:
    if score is not None and (not isinstance(score, Real) or math.isnan(score)):
        raise ValueError(f"min_score must be None or a number, not {score!r}.")
    return None if score is None else float(score)
