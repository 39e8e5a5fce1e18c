"""Small jobs that between them reach the compiled code that ordinary use does, so that it is cached."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy import sparse

from widemargin import boosting, svm
from widemargin.cascade import Detector, train_detector
from widemargin.cascade.training.sample_files import crop_boxes
from widemargin.features import HaarFeatures, LBPFeatures, integral_image, tilted_integral_image
from widemargin.io.libsvm_data import read_libsvm
from widemargin.io.libsvm_writer import format_rows
from widemargin.svm.libsvm.training import Settings, train
from widemargin.tables import fit_table
from widemargin.tables.families import FAMILIES

_SMALLEST_CASCADE = """<?xml version="1.0"?><opencv_storage><cascade>
<stageType>BOOST</stageType><featureType>HAAR</featureType><height>12</height><width>12</width>
<featureParams><maxCatCount>0</maxCatCount></featureParams>
<stages><_><stageThreshold>0</stageThreshold><weakClassifiers>
<_><internalNodes>0 -1 0 0.2</internalNodes><leafValues>-1 1</leafValues></_></weakClassifiers></_></stages>
<features><_><rects><_>0 0 12 12 -1</_><_>6 0 6 12 2</_></rects></_></features>
</cascade></opencv_storage>"""


def _tables() -> Iterator[tuple[Any, np.ndarray]]:
    """Small, narrow, wide and sparse tables, in both precisions, each with a numeric target."""
    generator = np.random.default_rng(0)
    for shape, density in [((100, 4), 1), ((2500, 8), 1), ((2500, 320), 1), ((100, 400), 0.05), ((2500, 400), 0.05)]:
        X = generator.normal(size=shape) * (generator.random(shape) < density)
        target = X[:, :40].sum(axis=1) + 0.1 * generator.normal(size=len(X))
        for dtype in (np.float64, np.float32):
            yield X.astype(dtype) if density == 1 else sparse.csr_array(X.astype(dtype)), target


def _fit_each(classifiers: list[Any], regressors: list[Any]) -> None:
    for X, target in _tables():
        for model in regressors:
            model.fit(X, target).predict(X)
        for model in classifiers:
            for n_classes in (2, 6):
                model.fit(X, target.argsort().argsort() * n_classes // len(target)).predict(X)
                model.predict(X[:1])
                model.decision_function(X)


def _kernel_machines() -> None:
    _fit_each([svm.SVC()], [svm.SVR()])
    X, target = next(table for table in _tables() if table[0].shape[1] > 300)
    svm.SVCCV(Cs=2, gammas=1, cv=2).fit(X, target > 0)
    svm.SVC(kernel="precomputed").fit(X[:99] @ X[:99].T, target[:99] > 0)
    svm.SVC(gamma=1e4).fit(X[:99], target[:99] > 0).predict(X[:99])
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "rows").write_text("1 1:0.5\n-1 1:1\n")
        rows = read_libsvm(Path(folder, "rows"))
    format_rows(*rows)
    train(rows, Settings("c_svc", "rbf", {})).predict(rows.X)


def _linear_machines() -> None:
    _fit_each(
        [
            svm.LinearSVC(C=0.01),
            svm.LinearSVC(C=0.01, penalty="l1"),
            svm.NystroemSVC(),
        ],
        [svm.LinearSVR(C=0.01)],
    )


def _boosting() -> None:
    classifiers = [boosting.AdaBoostClassifier(n_estimators=3), boosting.HistGradientBoostingClassifier(max_iter=3)]
    regressors = [boosting.HistGradientBoostingRegressor(loss=loss, max_iter=3) for loss in ("squared_error", "huber")]
    _fit_each(classifiers, [boosting.AdaBoostRegressor(n_estimators=3), *regressors])
    long = np.random.default_rng(0).normal(size=(1 << 18, 2))
    boosting.AdaBoostClassifier(n_estimators=2).fit(long, long[:, 0] > 0)


def _table_commands() -> None:
    """Tables reach the estimators column by column, and with categories."""
    X, target = next(table for table in _tables() if len(table[1]) > 1000)
    lines = [
        f"{a},{b},{'abc'[row % 3]},{y},{y > 0}" for row, (a, b, y) in enumerate(zip(*X.T[:2], target, strict=True))
    ]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        path.write_text("\n".join(["a,b,group,y,sign", *lines]))
        for model in FAMILIES:
            for name in ("y", "sign"):
                fit_table(path, target=name, model=model)
    fit_table({"word": ["yes", "no"] * 5, "target": [0, 1] * 5}, model="gbdt")


def _rings() -> tuple[np.ndarray, np.ndarray]:
    """Crops of a noisy ring, and pictures of noise."""
    generator = np.random.default_rng(0)
    ring = abs(np.hypot(*np.mgrid[-5.5:6, -5.5:6]) - 4) < 1
    crops = 40 * ring + generator.integers(0, 200, (200, 12, 12))
    return crops.astype(np.uint8), generator.integers(0, 256, (4, 200, 200), np.uint8)


def _detection() -> None:
    crops, pictures = _rings()
    Detector.load("face").detect(np.dstack(list(pictures[:3])))
    for patches in (crops, crops / 255):
        HaarFeatures().fit_transform(patches)
        LBPFeatures().fit_transform(patches)
    for dtype in (np.uint8, np.float32, np.float64):
        integral_image(pictures[0].astype(dtype))
        tilted_integral_image(pictures[0].astype(dtype))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "cascade.xml").write_text(_SMALLEST_CASCADE)
        Detector.load(Path(folder, "cascade.xml")).detect(pictures[0])


def _cascades() -> None:
    crops, pictures = _rings()
    for options in ({}, {"features": "lbp"}, {"soft": True, "verifier": True}):
        detector = train_detector(crops, list(pictures), window=(12, 12), n_negatives=200, n_stages=2, **options)
        detector.detect(pictures[0])
    with tempfile.TemporaryDirectory() as folder:
        Image.fromarray(crops[0]).resize((48, 48)).save(Path(folder, "ring.png"))
        Path(folder, "boxes.txt").write_text("ring.png 1 0 0 48 48\n")
        crop_boxes(str(Path(folder, "boxes.txt")), (12, 12), 1)
        train_detector(
            Path(folder, "ring.png"), list(pictures), window=(12, 12), n_positives=200, n_negatives=200, n_stages=1
        )


JOBS: dict[str, Callable[[], None]] = {
    "svm": _kernel_machines,
    "linear": _linear_machines,
    "boosting": _boosting,
    "detection": _detection,
    "cascades": _cascades,
    "tables": _table_commands,
}
