"""Memory in use stays level over many calls. The allocators' own counts show a leak far sooner than the pages do."""

import ctypes
import gc
import sys

import numpy as np
import pytest
from sklearn.base import is_classifier
from stress import jobs

from widemargin import boosting, svm
from widemargin.cascade import Detector

if sys.platform != "linux" or not hasattr(_LIBC := ctypes.CDLL(None), "mallinfo2"):
    pytest.skip("needs glibc's mallinfo2", allow_module_level=True)

# Under one object, or one small array, for each call.
MOST_BYTES_A_CALL, MOST_OBJECTS_A_CALL = 100, 0.5

ESTIMATORS = [
    svm.SVC(),
    svm.SVR(),
    svm.LinearSVC(),
    svm.NystroemSVC(n_components=8),
    boosting.AdaBoostClassifier(n_estimators=2),
    boosting.AdaBoostRegressor(n_estimators=2),
    boosting.HistGradientBoostingClassifier(max_iter=2),
]


class _MallocCounts(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in ("a", "b", "c", "d", "mapped", "e", "f", "allocated", "g", "h")]


def in_use():
    sys._clear_internal_caches()  # It holds up to some thousand names.
    gc.collect()
    _LIBC.mallinfo2.restype = _MallocCounts
    counts = _LIBC.mallinfo2()
    return np.array([counts.mapped + counts.allocated, sys.getallocatedblocks()])


def leaks(call, n_calls):
    for _ in range(50):
        call()
    before = in_use()
    for _ in range(n_calls):
        call()
    return ((in_use() - before) / n_calls > [MOST_BYTES_A_CALL, MOST_OBJECTS_A_CALL]).any()


def test_a_small_leak_would_be_seen():
    kept = []
    assert leaks(lambda: kept.append(np.empty(4)), 1000)
    assert leaks(lambda: _LIBC.malloc(200), 1000)


@pytest.mark.parametrize("model", ESTIMATORS, ids=lambda model: type(model).__name__)
def test_a_thousand_fits_and_predictions(model):
    X, y = jobs.table(60)
    y = y if is_classifier(model) else X[:, 0]
    assert not leaks(lambda: model.fit(X, y).predict(X), 1000)


def test_ten_thousand_detections():
    detector, picture = Detector.load("face"), np.random.default_rng(0).integers(0, 256, (40, 40), np.uint8)
    assert not leaks(lambda: detector.detect(picture), 10_000)
