"""OpenCV's cascade files: the format of ``opencv_traincascade``, and the older one of ``opencv_haartraining``."""

import gzip
import os
import re
import zlib
from collections.abc import Iterable, Mapping

import numpy as np

from widemargin._runtime.files import atomic_write
from widemargin.cascade.model import Cascade, Tree
from widemargin.features.haar import OPENCV_MIN_CONTRAST, HaarPool
from widemargin.features.lbp import LBPPool
from widemargin.features.placement import MAX_WINDOW_SIDE, Size
from widemargin.io.opencv_storage import Storage

MAX_FILE_BYTES = 32 << 20


def read_cascade(path: str | os.PathLike[str]) -> Cascade:
    """Read a ``.xml`` or ``.xml.gz`` cascade. A file that holds none raises ValueError, naming it and the cause."""
    try:
        with (gzip.open if os.fspath(path).lower().endswith(".gz") else open)(path, "rb") as file:
            text = file.read(MAX_FILE_BYTES + 1)
        if len(text) > MAX_FILE_BYTES:
            raise ValueError(f"it is over the limit of {MAX_FILE_BYTES >> 20} MiB")
        return parse_cascade(text)
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is not a usable cascade: {error}") from error


def parse_cascade(text: bytes) -> Cascade:
    """The cascade in the bytes of an XML file."""
    if b"<opencv_storage" not in text:
        page = re.search(rb"(?i)<(!doctype )?html", text[:4096])
        raise ValueError(
            "it is a web page; download the raw XML file instead"
            if page
            else "it has no <opencv_storage> element"
            if text.strip()
            else "it is empty"
        )
    storage = Storage(text)
    model = storage.items(storage.required(np.array([Storage.ROOT]), "opencv_storage"))[0][:1]
    stages = storage.items(storage.optional(model, "stages"))[0]
    if not len(stages):
        raise ValueError("it holds no stages; a trainer's finished model is cascade.xml, not params.xml or stage0.xml")
    return (_old_format if storage.optional(model, "size")[0] >= 0 else _new_format)(storage, model, stages)


def _window(storage: Storage, at: int, sides: np.ndarray) -> Size:
    if not ((sides >= 3) & (sides <= MAX_WINDOW_SIDE) & (sides == np.floor(sides))).all():
        storage.fail(at, f"the window is {sides[0]:g}x{sides[1]:g}; its sides must be 3 to {MAX_WINDOW_SIDE} pixels")
    return int(sides[0]), int(sides[1])


def _haar_pool(storage: Storage, features: np.ndarray, window: Size) -> HaarPool:
    rects, counts = storage.items(storage.required(features, "rects"))
    for wrong in np.flatnonzero((counts < 1) | (counts > 3))[:1]:
        storage.fail(features[wrong], f"a feature has 1 to 3 rectangles, not {counts[wrong]}")
    table = np.zeros((len(features), 3, 5))
    table[np.arange(3) < counts[:, None]] = storage.numbers(rects, 5)
    return HaarPool(window, table[..., :4], table[..., 4], storage.scalars(storage.optional(features, "tilted")) != 0)


def _new_format(storage: Storage, model: np.ndarray, stages: np.ndarray) -> Cascade:
    kind = storage.word(storage.required(model, "featureType")[0]).upper()
    if kind not in ("HAAR", "LBP"):
        raise ValueError(
            f"its features are {kind[:20]!r}; only HAAR and LBP cascades can be run, as in OpenCV 3 and up"
        )
    sides = np.concatenate([storage.scalars(storage.required(model, side)) for side in ("width", "height")])
    window = _window(storage, model[0], sides)
    features = storage.items(storage.required(model, "features"))[0]
    pool = (
        LBPPool(window, storage.numbers(storage.required(features, "rect"), 4))
        if kind == "LBP"
        else _haar_pool(storage, features, window)
    )

    trees, stage_sizes = storage.items(storage.required(stages, "weakClassifiers"))
    numbers, lengths = storage.lists(storage.required(trees, "internalNodes"))
    leaves, n_leaves = storage.lists(storage.required(trees, "leafValues"))
    node_length = 11 if kind == "LBP" else 4
    for wrong in np.flatnonzero(lengths != (n_leaves - 1) * node_length)[:1]:
        storage.fail(
            trees[wrong],
            f"a tree of n nodes has {node_length}n node numbers and n + 1 leaves, "
            f"but this has {lengths[wrong]} and {n_leaves[wrong]}",
        )
    nodes = numbers.reshape(-1, node_length)
    if (n_leaves == 2).all():  # OpenCV then ignores the links.
        nodes[:, :2] = 0, -1
    thresholds = storage.scalars(storage.optional(stages, "stageThreshold"))
    splits = nodes[:, 3:] if kind == "LBP" else nodes[:, 3]
    return Cascade(
        pool, np.cumsum(stage_sizes), thresholds, np.cumsum(n_leaves - 1), nodes[:, 2], nodes[:, :2], splits, leaves
    )


def _old_format(storage: Storage, model: np.ndarray, stages: np.ndarray) -> Cascade:
    """Like OpenCV, this runs the stages as a chain in file order, whatever their ``parent`` and ``next``."""
    window = _window(storage, model[0], storage.numbers(storage.required(model, "size"), 2)[0])
    trees, stage_sizes = storage.items(storage.required(stages, "trees"))
    nodes, tree_sizes = storage.items(trees)
    values, links = (
        np.stack([storage.optional(nodes, f"{side}_{field}") for side in ("left", "right")], axis=1)
        for field in ("val", "node")
    )
    is_leaf = values >= 0
    for wrong in nodes[(is_leaf == (links >= 0)).any(axis=1)][:1]:
        storage.fail(wrong, "each side of a node needs either a value or a link to a node")
    owners = np.repeat(np.arange(len(trees)), tree_sizes)
    n_leaves = np.bincount(owners, is_leaf.sum(axis=1), len(trees))
    for wrong in trees[n_leaves != tree_sizes + 1][:1]:
        storage.fail(wrong, "a tree of n nodes needs n + 1 leaves")
    targets = storage.scalars(links.ravel()).reshape(-1, 2)
    for wrong in nodes[(~is_leaf & (targets <= 0)).any(axis=1)][:1]:
        storage.fail(wrong, "this node links backwards, as in a cycle")
    leaf_numbers = np.cumsum(is_leaf).reshape(-1, 2) - 1 - (np.cumsum(n_leaves) - n_leaves)[owners, None]
    return Cascade(
        _haar_pool(storage, storage.required(nodes, "feature"), window),
        np.cumsum(stage_sizes),
        storage.scalars(storage.required(stages, "stage_threshold")),
        np.cumsum(tree_sizes),
        np.arange(len(nodes)),
        np.where(is_leaf, -leaf_numbers, targets),
        storage.scalars(storage.required(nodes, "threshold")),
        storage.scalars(values[is_leaf]),
    )


def write_cascade(
    cascade: Cascade,
    path: str | os.PathLike[str],
    stage_params: Mapping[str, str | float] | None = None,
    *,
    old_format: bool = False,
) -> None:
    """Write a cascade on which OpenCV finds the same boxes, or raise ValueError with the reason why it would not.

    ``stage_params`` records how it was trained, such as ``{"boostType": "GAB"}``. A ``.gz`` path is compressed.
    """
    if cascade.soft:
        raise ValueError("OpenCV cannot run a soft cascade, whose score carries on from stage to stage.")
    if cascade.min_contrast != OPENCV_MIN_CONTRAST and not cascade.is_lbp:
        raise ValueError(f"OpenCV's least contrast is fixed at 10, and this cascade's is {cascade.min_contrast:g}.")
    if cascade.step is not None:
        raise ValueError("OpenCV chooses the step between windows itself, and this cascade sets its own.")
    if not len(cascade.stage_ends):
        raise ValueError("OpenCV cannot load a cascade that has no stages.")
    if old_format and cascade.is_lbp:
        raise ValueError("OpenCV's old format holds Haar cascades only.")
    model = _old_model(cascade) if old_format else _new_model(cascade, stage_params or {})
    text = f'<?xml version="1.0"?>\n{_nest("opencv_storage", [model])}\n'.encode()
    with atomic_write(path) as file:
        file.write(gzip.compress(text, mtime=0) if os.fspath(path).lower().endswith(".gz") else text)


def _spelling(value: object) -> str:
    if isinstance(value, float | np.floating):
        return repr(float(value)).replace("inf", ".Inf")
    if not re.fullmatch(r"-?\d+|[A-Za-z]\w*", str(value), re.ASCII):
        raise ValueError(f"Only numbers and single words can be written to a cascade file, not {value!r}.")
    return str(value)


def _leaf(name: str, *values: object) -> str:
    return f"<{name}>{' '.join(map(_spelling, values))}</{name}>"


def _nest(name: str, children: Iterable[str], attribute: str = "") -> str:
    return f"<{name}{attribute}>" + "".join(f"\n{child}" for child in children).replace("\n", "\n ") + f"</{name}>"


def _feature(pool: HaarPool | LBPPool, index: int) -> list[str]:
    if isinstance(pool, LBPPool):
        return [_leaf("rect", *pool.cells[index])]
    count = 3 if pool.weights[index, 2] else 2
    rects = [_leaf("_", *pool.rects[index, rect], pool.weights[index, rect]) for rect in range(count)]
    return [_nest("rects", rects), _leaf("tilted", int(pool.tilted[index]))]


def _new_tree(tree: Tree, always_stumps: bool) -> str:
    features, children, splits, leaves = map(np.asarray, tree)
    if always_stumps:  # OpenCV will take the left leaf to be the first.
        children, leaves = np.array([[0, -1]]), leaves[-children[0]]
    splits = splits.view(np.int32) if splits.ndim == 2 else splits[:, None]
    numbers = [number for node in range(len(features)) for number in (*children[node], features[node], *splits[node])]
    return _nest("_", [_leaf("internalNodes", *numbers), _leaf("leafValues", *leaves)])


def _new_model(cascade: Cascade, stage_params: Mapping[str, str | float]) -> str:
    stages, always_stumps = cascade.stages(), len(cascade.tree_ends) == len(cascade.node_features)
    params = {"maxWeakCount": max(len(stage.trees) for stage in stages), **stage_params}
    written_stages = [
        [
            _leaf("maxWeakCount", len(trees)),
            _leaf("stageThreshold", threshold),
            _nest("weakClassifiers", [_new_tree(tree, always_stumps) for tree in trees]),
        ]
        for trees, threshold in stages
    ]
    parts = [
        _leaf("stageType", "BOOST"),
        _leaf("featureType", "LBP" if cascade.is_lbp else "HAAR"),
        _leaf("height", cascade.window[1]),
        _leaf("width", cascade.window[0]),
        _nest("stageParams", [_leaf(_spelling(name), value) for name, value in params.items()]),
        _nest("featureParams", [_leaf("maxCatCount", 256 * cascade.is_lbp), _leaf("featSize", 1)]),
        _leaf("stageNum", len(stages)),
        _nest("stages", [_nest("_", stage) for stage in written_stages]),
        _nest("features", [_nest("_", _feature(cascade.features, index)) for index in range(len(cascade.features))]),
    ]
    return _nest("cascade", parts, ' type_id="opencv-cascade-classifier"')


def _old_tree(tree: Tree, pool: HaarPool | LBPPool) -> str:
    features, children, splits, leaves = map(np.asarray, tree)
    nodes = []
    for feature, pair, split in zip(features, children, splits, strict=True):
        sides = [
            _leaf(f"{side}_node", child) if child > 0 else _leaf(f"{side}_val", leaves[-child])
            for side, child in zip(("left", "right"), pair, strict=True)
        ]
        nodes.append(_nest("_", [_nest("feature", _feature(pool, feature)), _leaf("threshold", split), *sides]))
    return _nest("_", nodes)


def _old_model(cascade: Cascade) -> str:
    stages = [
        [
            _nest("trees", [_old_tree(tree, cascade.features) for tree in trees]),
            _leaf("stage_threshold", threshold),
            _leaf("parent", index - 1),
            _leaf("next", -1),
        ]
        for index, (trees, threshold) in enumerate(cascade.stages())
    ]
    parts = [_leaf("size", *cascade.window), _nest("stages", [_nest("_", stage) for stage in stages])]
    return _nest("cascade", parts, ' type_id="opencv-haar-classifier"')
