"""However callers share the work out, each gets the answer of a lone call, and our threads do not multiply."""

import faulthandler
import multiprocessing
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from joblib import Parallel, cpu_count, delayed, parallel_config
from joblib.externals.loky import get_reusable_executor
from stress import jobs

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

NAMES = list(jobs.JOBS)
HANG_SECONDS = 300


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("concurrency") / "table.csv"
    jobs.write_table(path)
    return path


@pytest.fixture(scope="module")
def alone(path):
    """Each job's result. This also starts the pool, which is what makes a later fork hard."""
    return {name: jobs.run(name, path)[0] for name in NAMES}


@pytest.fixture
def check(alone):
    def compare(names, outcomes, most_helpers):
        for name, (result, n_helpers) in zip(names, outcomes, strict=True):
            np.testing.assert_array_equal(result, alone[name], name)
            assert result.size and n_helpers <= most_helpers, name

    faulthandler.dump_traceback_later(HANG_SECONDS, exit=True, file=sys.__stderr__)
    yield compare
    faulthandler.cancel_dump_traceback_later()


def test_many_threads_at_once(check, path):
    names = NAMES * 4
    with ThreadPoolExecutor(12) as callers:
        check(names, callers.map(jobs.run, names, [path] * len(names)), cpu_count() - 1)


@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_child_processes(check, path, method):
    with multiprocessing.get_context(method).Pool(1) as pool:
        check(NAMES, pool.starmap(jobs.run, [(name, path) for name in NAMES]), cpu_count() - 1)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_forks_while_another_thread_is_at_work(check, path):
    with ThreadPoolExecutor(1) as caller:
        for name in NAMES:
            busy = caller.map(jobs.run, [name] * 3, [path] * 3)
            with multiprocessing.get_context("fork").Pool(1) as pool:
                check([name] * 4, [pool.apply(jobs.run, (name, path)), *busy], cpu_count() - 1)


def test_joblib_threads_within_threads(check, path):
    for outcomes in Parallel(2, backend="threading")(delayed(jobs.run_nested)(NAMES, path) for _ in range(2)):
        check(NAMES, outcomes, cpu_count() - 1)


def test_joblib_workers_keep_to_their_share_of_the_cores(check, path):
    with parallel_config("loky", inner_max_num_threads=1):
        results = Parallel(2)(delayed(jobs.run_nested)(NAMES, path) for _ in range(2))
    get_reusable_executor(reuse=True).shutdown()
    for outcomes in results:
        check(NAMES, outcomes, 0)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_calls_leave_no_threads_behind(check, path):
    counts = []
    for _ in range(3):  # BLAS starts its threads anew after a fork.
        check(NAMES, [jobs.run(name, path) for name in NAMES], cpu_count() - 1)
        counts.append(len(os.listdir("/proc/self/task")))
    assert counts[-1] <= counts[0]
