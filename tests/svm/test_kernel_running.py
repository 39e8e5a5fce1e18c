"""Threads, processes, interruption, progress and saving."""

import _thread
import multiprocessing
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from joblib import Parallel, delayed
from scipy import sparse
from sklearn.datasets import make_classification
from svm_oracle import blobs

import widemargin
from widemargin.svm import SVC, SVCCV, SVR, SVRCV, NuSVC, NuSVR, OneClassSVM
from widemargin.svm.resources import Resources

FIXTURES = Path(__file__).parents[1] / "fixtures"
SAVED = [
    SVC(probability=True),
    NuSVC(kernel="linear"),
    SVR(),
    NuSVR(),
    OneClassSVM(),
    SVCCV(Cs=2, gammas=2),
    SVRCV(Cs=2),
]


def outputs(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def fingerprint(n_jobs=None, shape=(5000, 10), n_classes=2, **parameters):
    X, y = make_classification(*shape, n_informative=6, n_classes=n_classes, random_state=0)
    model = SVC(n_jobs=n_jobs, **parameters).fit(X, y)
    return model.dual_coef_.tobytes() + model.decision_function(X).tobytes() + model.probA_.tobytes()


@pytest.mark.parametrize(
    "case",
    [{}, {"kernel": "linear"}, {"shape": (2400, 200), "n_classes": 3}, {"n_classes": 12, "probability": True}],
)
def test_the_model_does_not_depend_on_threads(case):
    assert fingerprint(1, **case) == fingerprint(2, **case) == fingerprint(-1, **case)


def test_concurrent_fits_and_joblib():
    expected = fingerprint(1)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fingerprint, [None] * 4)) == [expected] * 4
    X, y = make_classification(5000, 10, n_informative=6, random_state=0)
    for model in Parallel(2)(delayed(SVC().fit)(X, y) for _ in range(2)):
        assert expected.startswith(model.dual_coef_.tobytes())


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fit_fork_fit():
    expected, context = fingerprint(), multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=lambda: results.put(fingerprint() == expected), daemon=True)
    child.start()
    assert results.get(timeout=120)
    child.join()


@pytest.mark.parametrize("n_classes", [2, 4])
def test_ctrl_c_ends_every_thread_within_a_few_steps(monkeypatch, request, n_classes):
    # A background job starts with the signal ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    X, y = make_classification(20_000, 30, n_informative=20, n_classes=n_classes, flip_y=0.4, random_state=0)
    check, steps, lock = Resources.check_cancelled, [], threading.Lock()

    def counting(self):
        with lock:
            steps.append(threading.current_thread() is threading.main_thread())
            if steps[-1] and sum(steps) == 30:
                _thread.interrupt_main()
        check(self)

    monkeypatch.setattr(Resources, "check_cancelled", counting)
    model = SVC(C=1000)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert sum(steps) <= 31
    assert steps[::-1].index(True) < 30
    assert not hasattr(model, "support_")


def test_verbose_shows_progress_on_standard_error(capsys):
    SVC(verbose=True).fit(*blobs(300, 3, 1))
    out, err = capsys.readouterr()
    assert out == ""
    assert "Fitting SVC" in err and "100%" in err


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("model", SAVED, ids=repr)
def test_saving_and_pickling_keep_everything(model, container, tmp_path):
    X, y = blobs(60, 3, 2)
    model.fit(container(X), y)
    widemargin.save(model, tmp_path / "model.wm")
    for copy in (widemargin.load(tmp_path / "model.wm"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(outputs(copy, X), outputs(model, X))
        np.testing.assert_array_equal(copy.predict(X), model.predict(X))
        assert copy.get_params() == model.get_params() and copy.describe() == model.describe()
        assert vars(copy).keys() == vars(model).keys()


@pytest.mark.parametrize("model", SAVED, ids=repr)
def test_files_of_the_first_release_open(model):
    X, y = blobs(30, 3, 2)
    saved = widemargin.load(FIXTURES / f"{type(model).__name__.lower()}.wm")
    np.testing.assert_allclose(outputs(saved, X), outputs(model.fit(X, y), X), atol=1e-3)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("support_vectors", lambda array: array[:-1]),
        ("support_vectors", lambda array: array[:, :1]),
        ("support_vectors", lambda array: array * np.nan),
        ("dual_coef", lambda array: array[:1]),
        ("intercept", lambda array: array[:2]),
        ("n_support", lambda array: array + 1),
        ("n_support", lambda array: array + np.array([99, -99, 0])),
        ("support", lambda array: array - 100),
        ("classes", lambda array: array[:2]),
        ("probA", lambda array: array[:1]),
    ],
)
def test_a_state_whose_parts_do_not_fit_is_refused(name, damage):
    state = SVC(probability=True).fit(*blobs(30, 3, 2))._to_state()
    with pytest.raises(ValueError):
        SVC._from_state(state | {name: damage(state[name])})
