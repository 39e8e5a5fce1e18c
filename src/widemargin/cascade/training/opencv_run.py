"""Taking over the folder of an unfinished opencv_traincascade run: params.xml, stage0.xml, stage1.xml and so on."""

from collections.abc import Callable
from itertools import count, takewhile
from pathlib import Path

import numpy as np

from widemargin.cascade.model import Stage, Tree
from widemargin.cascade.training.options import TrainingOptions
from widemargin.io.opencv_storage import Storage

BOOST_TYPES = {"discrete": "DAB", "real": "RAB", "logit": "LB", "gentle": "GAB"}


def stage_params(options: TrainingOptions) -> dict[str, str | float]:
    """The options as OpenCV's files record them."""
    return {
        "boostType": BOOST_TYPES[options.boosting],
        "minHitRate": options.hit_rate,
        "maxFalseAlarm": options.false_alarm_rate,
        "weightTrimRate": options.weight_trim,
        "maxDepth": options.max_depth,
        "maxWeakCount": options.max_trees,
    }


def read_opencv_stages(folder: Path, options: TrainingOptions) -> list[Stage]:
    """The stages that OpenCV left in `folder`, whose trees index the whole pool. Its options must be the same."""
    if not (folder / "params.xml").exists():
        return []
    changes = _read(folder / "params.xml", lambda storage, top: _changes(storage, top, options))
    if changes:
        raise ValueError(
            f"{folder} was left by an opencv_traincascade run with other options: {'; '.join(changes)}. "
            "Give the same options, or another folder"
        )
    paths = takewhile(Path.exists, (folder / f"stage{number}.xml" for number in count()))
    return [_read(path, lambda storage, top: _stage(storage, top, options.features == "lbp")) for path in paths]


def _read[Parsed](path: Path, parse: Callable[[Storage, np.ndarray], Parsed]) -> Parsed:
    try:
        storage = Storage(path.read_bytes())
        top = storage.items(storage.required(np.array([Storage.ROOT]), "opencv_storage"))[0][:1]
        if not len(top):
            raise ValueError("it is empty")
        return parse(storage, top)
    except ValueError as error:
        raise ValueError(f"{path} cannot be read: {error}") from error


def _changes(storage: Storage, top: np.ndarray, options: TrainingOptions) -> list[str]:
    is_lbp = options.features == "lbp"
    width, height = options.window or (0, 0)
    wanted: list[tuple[np.ndarray, dict[str, str | float]]] = [
        (top, {"featureType": "LBP" if is_lbp else "HAAR", "width": width, "height": height}),
        (storage.required(top, "stageParams"), stage_params(options)),
    ]
    if not is_lbp and storage.word(storage.required(top, "featureType")[0]) == "HAAR":
        wanted.append((storage.required(top, "featureParams"), {"mode": options.features.upper()}))
    changes = []
    for parent, values in wanted:
        for name, value in values.items():
            element = storage.required(parent, name)
            old = storage.word(element[0]) if isinstance(value, str) else f"{storage.scalars(element)[0]:.6g}"
            if old != (value if isinstance(value, str) else f"{value:.6g}"):
                changes.append(f"{name} was {old} and is now {value}")
    return changes


def _stage(storage: Storage, top: np.ndarray, is_lbp: bool) -> Stage:
    trees = []
    for element in storage.items(storage.required(top, "weakClassifiers"))[0][:, None]:
        nodes = storage.lists(storage.required(element, "internalNodes"))[0].reshape(-1, 11 if is_lbp else 4)
        leaves = storage.lists(storage.required(element, "leafValues"))[0]
        links = nodes[:, :3].astype(np.int64)
        trees.append(Tree(links[:, 2], links[:, :2], nodes[:, 3:].astype(np.int64) if is_lbp else nodes[:, 3], leaves))
    return Stage(trees, float(storage.scalars(storage.required(top, "stageThreshold"))[0]))
