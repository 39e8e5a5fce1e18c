"""Writing detections as CSV, JSON Lines or COCO. The first two are written as results arrive."""

import csv
import json
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

from widemargin.cascade.detector import Detections


class Finding(NamedTuple):
    """The detections in one picture, or in one frame of a video."""

    image: str
    width: int
    height: int
    detections: Detections
    frame: int | None = None
    seconds: float | None = None

    def objects(self) -> Iterator[tuple[list[int], float, int]]:
        """The box, score and neighbours of each detection, as plain numbers."""
        found = self.detections
        return zip(found.boxes.tolist(), found.scores.round(4).tolist(), found.neighbors.tolist(), strict=True)

    def timing(self) -> dict[str, Any]:
        """A frame's number and time; nothing for a still picture."""
        return {} if self.seconds is None else {"frame": self.frame, "seconds": round(self.seconds, 3)}


def write_csv(findings: Iterable[Finding], file: IO[str], with_frames: bool) -> None:
    """A row for each detection."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["image", "x", "y", "w", "h", "score", "neighbors"] + ["frame", "seconds"] * with_frames)
    for finding in findings:
        # A spreadsheet would run such a name as a formula. This way it is text, and still the same path.
        name = f"./{finding.image}" if finding.image.lstrip().startswith(tuple("=+-@")) else finding.image
        timing = (list(finding.timing().values()) or ["", ""]) * with_frames
        writer.writerows([name, *box, score, neighbors, *timing] for box, score, neighbors in finding.objects())
        file.flush()


def write_json_lines(findings: Iterable[Finding], file: IO[str]) -> None:
    """A line for each picture or frame, even one in which nothing was found."""
    for finding in findings:
        objects = [{"box": box, "score": score, "neighbors": neighbors} for box, score, neighbors in finding.objects()]
        size = {"width": finding.width, "height": finding.height}
        file.write(json.dumps({"image": finding.image, **finding.timing(), **size, "detections": objects}) + "\n")
        file.flush()


def write_coco(findings: Iterable[Finding], file: IO[str], category: str) -> None:
    """A COCO data set of one category, whose annotations have scores."""
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number, finding in enumerate(findings, 1):
        size = {"width": finding.width, "height": finding.height}
        images.append({"id": number, "file_name": finding.image, **size, **finding.timing()})
        for box, score, _ in finding.objects():
            ids = {"id": len(annotations) + 1, "image_id": number, "category_id": 1}
            annotations.append({**ids, "bbox": box, "area": box[2] * box[3], "iscrowd": 0, "score": score})
    categories = [{"id": 1, "name": category}]
    file.write(json.dumps({"info": {}, "images": images, "annotations": annotations, "categories": categories}) + "\n")
