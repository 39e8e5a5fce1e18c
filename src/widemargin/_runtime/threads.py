"""One pool of threads for all compiled code, which runs without the GIL.

Numba's own ``parallel=True`` layers abort under concurrent callers or die after a fork. Here the calling thread
works too and never waits for a helper that has not started, so nested and concurrent calls cannot deadlock.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from numbers import Integral
from threading import Lock
from typing import Any

# joblib and Dask set these in their workers, to share the cores out.
_LIMIT_VARIABLES = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS")


@cache
def _usable_cores() -> int:
    from joblib import cpu_count  # It honours affinity and container quotas.

    return int(cpu_count())


def thread_count(n_jobs: int | None = None) -> int:
    """Threads for ``n_jobs``: None or -1 is every usable core, -2 all but one, and so on. Never more than the cores."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer, not {n_jobs!r}.")
    if n_jobs is not None and n_jobs > 0:
        return 1 if n_jobs == 1 else min(int(n_jobs), _usable_cores())
    limits = [int(value) for name in _LIMIT_VARIABLES if (value := os.environ.get(name, "")).isdigit()]
    return max(1, min([_usable_cores(), *limits]) + 1 + int(n_jobs or -1))


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(1, _usable_cores() - 1), thread_name_prefix="widemargin")


def run_tasks[Task, Result](function: Callable[[Task], Result], tasks: Iterable[Task], n_threads: int) -> list[Result]:
    """Return ``[function(task) for task in tasks]``, computed on up to ``n_threads`` threads.

    Tasks start in order. After an error or Ctrl-C no new one starts, so keep each well under half a second.
    Waking a helper costs about 30 microseconds: pass ``n_threads=1`` for small jobs.
    """
    pending = list(tasks)
    if n_threads <= 1 or len(pending) <= 1:
        return [function(task) for task in pending]
    results: list[Any] = [None] * len(pending)
    turns = iter(range(len(pending)))
    failed = False

    def work() -> None:
        nonlocal failed
        try:
            for turn in turns:
                if failed:
                    return
                results[turn] = function(pending[turn])
        except BaseException:
            failed = True
            raise

    helpers = [_pool().submit(work) for _ in range(min(n_threads, len(pending)) - 1)]
    try:
        work()
    finally:
        errors = [helper.exception() for helper in helpers if not helper.cancel()]
    for error in errors:
        if error is not None:
            raise error
    return results


def split_range(length: int, n_parts: int, multiple: int = 1) -> list[tuple[int, int]]:
    """Cut ``range(length)`` into at most ``n_parts`` nearly equal (start, stop) pairs that start on a ``multiple``."""
    n_units = -(-length // multiple)
    n_parts = max(1, min(n_parts, n_units))
    edges = [min(length, n_units * part // n_parts * multiple) for part in range(n_parts + 1)]
    return list(pairwise(edges))


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _BlasLimit:
    """Counts its users, because the limit is one for the process and overlapping users would restore it wrongly."""

    lock = Lock()
    users = 0
    limiter: Any = None


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS to the calling thread: its threads would multiply ours, and its results depend on their number."""
    with _BlasLimit.lock:
        if _BlasLimit.users == 0:
            _BlasLimit.limiter = _blas().limit(limits=1)
        _BlasLimit.users += 1
    try:
        yield
    finally:
        with _BlasLimit.lock:
            _BlasLimit.users -= 1
            if _BlasLimit.users == 0:
                _BlasLimit.limiter.restore_original_limits()


def _forget_parent_threads() -> None:
    _pool.cache_clear()
    _usable_cores.cache_clear()
    _BlasLimit.lock = Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent_threads)
