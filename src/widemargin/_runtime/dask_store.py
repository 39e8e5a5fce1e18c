"""Keeping a copy of some data on every worker of a Dask cluster.

A worker plugin carries it. Dask's usual carriers would not do: scattered data dies with its worker, and the scheduler
drops the copies of a task's result whenever they are idle for two seconds, so they would travel again and again.
"""

import asyncio
import uuid
import weakref
from typing import Any

from distributed import Client, SchedulerPlugin, WorkerPlugin, get_worker


class Stored:
    """`data`, on each worker that `client`'s cluster has or gets, until this object or the client is gone."""

    def __init__(self, client: Client, data: Any) -> None:
        self.client = client
        self.name = f"{_prefix(client.id)}{uuid.uuid4().hex}"
        client.register_plugin(_Sweeper())
        weakref.finalize(self, _release, client, self.name).atexit = False
        try:
            client.register_plugin(_Carrier(data), name=self.name)
        except OSError:  # A worker died on the way. The scheduler has noticed by now.
            client.register_plugin(_Carrier(data), name=self.name)


def fetch(name: str) -> Any:
    """On a worker, the data of the `Stored` with this name."""
    carrier: Any = get_worker().plugins[name]
    return carrier.data


class _Carrier(WorkerPlugin):
    def __init__(self, data: Any) -> None:
        self.data = data


class _Sweeper(SchedulerPlugin):
    """Frees a client's data when it leaves, even if it was killed."""

    name = "widemargin-sweeper"
    idempotent = True

    def remove_client(self, scheduler: Any, client: str) -> None:
        names = [name for name in scheduler.worker_plugins if name.startswith(_prefix(client))]
        asyncio.gather(*(scheduler.unregister_worker_plugin(None, name) for name in names), return_exceptions=True)


def _prefix(client_id: str) -> str:
    return f"widemargin-{client_id}-"


def _release(client: Client, name: str) -> None:
    async def unregister() -> None:
        if client.status == "running":
            await asyncio.gather(client.unregister_worker_plugin(name), return_exceptions=True)

    # The collector may run on the client's own thread, where waiting for an answer would deadlock.
    if client.status == "running" and client.loop:
        client.loop.add_callback(unregister)
