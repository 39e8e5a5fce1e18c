import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from widemargin._runtime.threads import run_tasks, single_threaded_blas, split_range, thread_count


def test_results_keep_their_order_in_nested_calls():
    def row(i):
        return run_tasks(lambda j: i * j, range(20), 2)

    assert run_tasks(row, range(20), 2) == np.outer(range(20), range(20)).tolist()


def test_an_error_reaches_the_caller_and_stops_new_tasks():
    started = []

    def task(number):
        started.append(number)
        threading.Event().wait(0.001)
        return 1 / (number - 3)

    with pytest.raises(ZeroDivisionError):
        run_tasks(task, range(5000), 2)
    assert len(started) < 2500


@pytest.mark.parametrize(("length", "n_parts", "multiple"), [(0, 3, 1), (5, 9, 1), (1000, 3, 64), (64, 2, 64)])
def test_parts_cover_the_range(length, n_parts, multiple):
    parts = split_range(length, n_parts, multiple)
    assert [i for start, stop in parts for i in range(start, stop)] == list(range(length))
    assert len(parts) <= n_parts and all(start % multiple == 0 for start, _ in parts)


def test_the_limit_that_joblib_sets_in_a_worker_is_honoured(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert thread_count() == thread_count(-1) == thread_count(-5) == 1
    with pytest.raises(ValueError, match="n_jobs"):
        thread_count(0)


def test_overlapping_blas_limits_restore_the_original():
    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    before, first, second = counts(), single_threaded_blas(), single_threaded_blas()
    first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
    assert counts() == {1}
    second.__exit__(None, None, None)
    assert counts() == before
