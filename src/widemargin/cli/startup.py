"""Starting sooner, in a process that runs one command and ends. A program that imports the package gets none of this.

Most of a short run goes to importing modules that it never uses: scikit-learn imports half of SciPy, and both it and
Arrow import pandas if that is installed.
"""

import atexit
import builtins
import gc
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from importlib import import_module
from typing import Any

# Modules that scikit-learn imports at once, and the functions and modules that it takes from them. It only calls these
# or reads their attributes, so a stand-in will do. An import of any other name goes ahead as usual.
_POSTPONED = {
    "scipy": {"stats"},
    "scipy.integrate": {"trapezoid"},
    "scipy.interpolate": {"BSpline"},
    "scipy.io": {"loadmat"},
    "scipy.optimize": {"linear_sum_assignment"},
    "scipy.sparse.csgraph": {"laplacian"},
    "scipy.spatial": {"distance"},
    "scipy.special": {"boxcox", "comb", "inv_boxcox"},
    "scipy.stats": {"rankdata"},
}

_import_now = builtins.__import__


def prepare_process(arguments: Sequence[str]) -> None:
    # The collector would rescan Numba's and scikit-learn's modules as they load and at exit: 30% of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # The package holds BLAS to one thread anyway, and the others would spin for a while as it loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Dask compares this process's packages with its workers'.
    if not any(argument.startswith("--scheduler") for argument in arguments):
        sys.meta_path.insert(0, _WithoutPandas())
    builtins.__import__ = _import


class _WithoutPandas:
    """It is optional to scikit-learn and Arrow, and no command meets a data frame."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("The command line does without pandas.", name=name)


class _StandIn:
    """Finds the real object when it is first called. A name in ``later`` gives another stand-in, and others find it."""

    def __init__(self, find: Callable[[], Any], later: Iterable[str] = ()) -> None:
        self._find = find
        for name in later:
            setattr(self, name, _StandIn(partial(self.__getattr__, name)))

    @cached_property
    def _found(self) -> Any:
        return self._find()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._found, name)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._found(*arguments, **keywords)


def _import(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
    later = _POSTPONED.get(name)
    if later is None or not (globals or {}).get("__name__", "").startswith("sklearn."):
        return _import_now(name, globals, locals, fromlist, level)
    if not fromlist:  # `import scipy.stats` gives `scipy`, which itself imports a subpackage when that is asked for.
        return _StandIn(partial(import_module, "scipy"), name.split(".")[1:2])
    if later.isdisjoint(fromlist):
        return _import_now(name, globals, locals, fromlist, level)
    return _StandIn(partial(import_module, name), later)
