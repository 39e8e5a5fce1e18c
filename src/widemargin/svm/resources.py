"""What a computation may use: threads and memory, until it is told to stop."""

from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from dataclasses import dataclass, field, replace
from threading import local
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from widemargin._runtime.memory import aligned_empty
from widemargin._runtime.threads import run_tasks, split_range

# Work is counted in float32 multiply-adds, of which a core does about 1e11 a second.
_WORTH_A_THREAD = 1.5e7
_LONGEST_TASK = 2e9  # Ctrl-C waits for a task to end.


@dataclass(frozen=True)
class Resources:
    """``cache_bytes`` is what one binary problem may spend on stored kernel rows."""

    n_threads: int = 1
    cache_bytes: int = 0
    _failures: list[BaseException] = field(default_factory=list)
    _buffers: local = field(default_factory=local)

    def buffer(self, purpose: str, size: int, dtype: DTypeLike, zeroed: bool = False) -> NDArray[Any]:
        """Aligned memory that this thread gets again for the same purpose, since fresh pages are slow to touch.

        ``zeroed`` clears new memory; its users must leave it clear.
        """
        kept, n_bytes = vars(self._buffers), size * np.dtype(dtype).itemsize
        if purpose not in kept or len(kept[purpose]) < n_bytes:
            kept[purpose] = aligned_empty(n_bytes + n_bytes // 8, np.uint8)
            if zeroed:
                kept[purpose].fill(0)
        return kept[purpose][:n_bytes].view(dtype)

    def check_cancelled(self) -> None:
        """Raise if another thread of this computation has failed or was interrupted."""
        if self._failures:
            raise CancelledError

    def map[Task, Result](
        self, function: Callable[[Task], Result], tasks: Iterable[Task], n_threads: int
    ) -> list[Result]:
        """Run tasks on threads. When one fails, the others stop at their next ``check_cancelled``."""

        def guarded(task: Task) -> Result:
            self.check_cancelled()
            try:
                return function(task)
            except BaseException as error:
                self._failures.append(error)
                raise

        try:
            return run_tasks(guarded, tasks, n_threads)
        except CancelledError:
            raise self._failures[0] from None
        except BaseException as error:
            self._failures.append(error)
            raise

    def share_out(self, function: Callable[[int, int], Any], length: int, work: float, multiple: int = 1) -> None:
        """Call ``function(start, stop)`` over ``range(length)``, in as many parts as the ``work`` deserves."""
        n_threads = min(self.n_threads, int(work / _WORTH_A_THREAD) + 1)
        n_parts = n_threads * (int(work / n_threads / _LONGEST_TASK) + 1)
        if n_parts == 1:
            function(0, length)
        else:
            self.map(lambda part: function(*part), split_range(length, n_parts, multiple), n_threads)

    def with_threads(self, n_threads: int) -> Resources:
        """The same resources with fewer threads, for one of several problems that run side by side."""
        return replace(self, n_threads=max(1, n_threads))

    def with_cache(self, cache_bytes: int) -> Resources:
        """The same threads with a share of the cache, and buffers of their own that are freed with them."""
        return replace(self, cache_bytes=cache_bytes, _buffers=local())
