"""Independent tasks through joblib: on local threads, or on Dask when that backend is active."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from widemargin._runtime.threads import thread_count

CONNECT_SECONDS = 10


class Shared[Data]:
    """Data that reaches each worker once, however many calls of `map_tasks` use it.

    Don't change the data afterwards. The workers drop it when this object is collected.
    """

    def __init__(self, data: Data) -> None:
        self.data = data
        self._stored: Any = None

    def _name_on(self, client: Any) -> str:
        from widemargin._runtime.dask_store import Stored

        if self._stored is None or self._stored.client is not client:
            self._stored = Stored(client, self.data)
        return str(self._stored.name)


def map_tasks[Data, Item, Result](
    function: Callable[[Data, Item], Result],
    shared: Data | Shared[Data],
    items: Iterable[Item],
    *,
    n_jobs: int | None = None,
) -> Iterator[Result]:
    """Yield `function(shared, item)` for each item, in order, drawing `items` lazily.

    `n_jobs` counts local threads; a cluster is used whole. There, the arguments and results must
    pickle, and a task runs again if its worker is lost, so it should have no side effects.
    """
    handle = shared if isinstance(shared, Shared) else Shared(shared)
    client = _active_client()
    n_threads = thread_count(n_jobs)
    if client is None and n_threads == 1:
        return (function(handle.data, item) for item in items)

    if client is not None:
        return _map_on_cluster(client, function, handle, items)

    from joblib import Parallel, delayed

    threads = Parallel(n_threads, require="sharedmem", return_as="generator")
    return iter(threads(delayed(function)(handle.data, item) for item in items))


def _map_on_cluster(client: Any, function: Any, shared: Shared[Any], items: Iterable[Any]) -> Iterator[Any]:
    from joblib import Parallel, delayed, parallel_config

    name = shared._name_on(client)
    # A backend of its own: a backend keeps one call's state, and the caller may start another map meanwhile.
    with parallel_config(backend="dask", client=client):
        cluster = Parallel(-1, return_as="generator")
    yield from cluster(delayed(_run)(_Parcel((function, name, item))) for item in items)


def cluster_threads() -> int:
    """How many tasks the active Dask cluster runs at once (at least 1), or 0 without a cluster."""
    client = _active_client()
    return 0 if client is None else max(1, sum(client.nthreads().values()))


@contextmanager
def use_scheduler(address: str | None) -> Iterator[None]:
    """Send `map_tasks` to the Dask scheduler at `address`; with None, change nothing."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask: install widemargin's 'cluster' extra") from None
    from joblib import parallel_config

    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OSError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client, parallel_config(backend="dask", client=client):
        yield


class _Parcel:
    """Hides its content from Dask, which searches containers, and from joblib, which scatters
    any large argument that it can refer to weakly, and then cannot survive its loss."""

    __slots__ = ("content",)

    def __init__(self, content: Any) -> None:
        self.content = content


def _run(task: _Parcel) -> Any:
    from widemargin._runtime.dask_store import fetch

    function, name, item = task.content
    return function(fetch(name), item)


def _active_client() -> Any:
    """The client of joblib's Dask backend, or None. Tasks nested in a worker stay there."""
    if "distributed" not in sys.modules:
        return None
    from distributed import get_worker
    from joblib.parallel import get_active_backend

    try:
        get_worker()
    except ValueError:
        return getattr(get_active_backend()[0], "client", None)
    return None
