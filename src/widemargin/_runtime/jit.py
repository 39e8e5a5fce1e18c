"""How the package compiles: lazily, without the GIL, with NumPy's rules for division by zero, and cached on disk."""

from collections.abc import Callable
from typing import Any, overload

import numba

from widemargin._runtime.cache import DiskCache

Function = Callable[..., Any]


@overload
def compiled(function: Function, /) -> Function: ...
@overload
def compiled(**options: Any) -> Callable[[Function], Function]: ...
def compiled(function: Function | None = None, /, **options: Any) -> Any:
    """Decorate a function that Python calls. ``options`` go to ``numba.njit``."""

    def decorate(function: Function) -> Function:
        dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
        dispatcher._cache = DiskCache(function)
        return dispatcher

    return decorate if function is None else decorate(function)


def _internal(function: Function, **options: Any) -> Function:
    # Leaving out the wrapper for Python callers saves about half of a small function's compile time.
    return numba.extending.register_jitable(error_model="numpy", no_cfunc_wrapper=True, **options)(function)


def inlined(function: Function) -> Function:
    """Decorate a helper of compiled code that may take and return vectors. It cannot allocate or return arrays.

    LLVM inlines it, which compiles several times faster than Numba's own inlining. It counts no references to
    its arrays, which would be atomic operations in the caller's inner loop.
    """
    return _internal(function, forceinline=True, _nrt=False)


def subroutine(function: Function) -> Function:
    """Decorate a larger helper of compiled code, which may allocate, and which LLVM need not inline."""
    return _internal(function)
