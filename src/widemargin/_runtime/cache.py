"""The disk cache of compiled functions.

Numba's own cache misses an edit to a callee in another file, raises at import where no folder is writable, and
numbers its files through an index that concurrent first runs can scramble. Here a file's name is a digest of
everything that its code depends on, and the file is written atomically.
"""

import hashlib
import logging
import os
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import compiler, serialize
from numba.core.caching import NullCache
from numba.core.runtime import rtsys
from numba.misc.appdirs import AppDirs

from widemargin._runtime.files import atomic_write

_PACKAGE = Path(__file__).parent.parent
_IMPORT = re.compile(rb"^from (widemargin[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@cache
def _read_module(path: Path) -> tuple[str, list[Path]]:
    """The digest of a source file, and the package's files that it imports at its top level."""
    source = path.read_bytes()
    imported = []
    for module, names in _IMPORT.findall(source):
        location = _PACKAGE.joinpath(*module.decode().split(".")[1:])
        if location.is_dir():
            imported += [location / f"{name.decode()}.py" for name in [b"__init__", *re.findall(rb"\w+", names)]]
        else:
            imported.append(location.with_suffix(".py"))
    return hashlib.sha256(source).hexdigest(), [file for file in imported if file.is_file()]


@cache
def source_digest(path: Path) -> str:
    """A digest of a source file and of all that it imports from the package, directly or not."""
    reached = [path]
    for file in reached:
        reached += [imported for imported in _read_module(file)[1] if imported not in reached]
    return _digest(sorted(_read_module(file)[0] for file in set(reached)))


@cache
def _announce_compilation() -> None:
    logging.getLogger("widemargin").info("Compiling for this processor. Later runs start at once.")


class DiskCache(NullCache):
    """Keeps one function's machine code, with a file for each signature and processor."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__name__}"
        self._source = Path(function.__code__.co_filename)
        # Read now: the file on disk may be replaced while this process runs.
        self._version = source_digest(self._source)
        self._closure = [cell.cell_contents for cell in function.__closure__ or ()]

    def _folders(self) -> list[Path]:
        """Where to look, in order. A read-only installation may still hold code from ``widemargin warm-up``."""
        if numba.config.CACHE_DIR:
            return [Path(numba.config.CACHE_DIR, "widemargin")]
        return [self._source.parent / "__pycache__", Path(AppDirs("widemargin", False).user_cache_dir)]

    def _file_name(self, signature: Any, codegen: Any) -> str:
        toolchain = (sys.version, numba.__version__, np.__version__, numba.config.BOUNDSCHECK, codegen.magic_tuple())
        return f"{self._name}-{self._version}-{_digest(str(signature), self._closure, toolchain)}.code"

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        name = self._file_name(signature, target_context.codegen())
        for folder in self._folders():
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                payload = pickle.loads((folder / name).read_bytes())
                # Numba would refresh its whole context here, which imports most of itself and SciPy's BLAS.
                rtsys.initialize(target_context)
                return compiler.CompileResult._rebuild(target_context, *payload)
        _announce_compilation()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:
            return
        for folder in self._folders():
            with suppress(OSError):
                os.makedirs(folder, exist_ok=True)
                with atomic_write(folder / self._file_name(signature, result.codegen)) as file:
                    file.write(serialize.dumps(result._reduce()))
                for other in folder.glob(f"{self._name}-*.code"):
                    if self._version not in other.name:
                        other.unlink(missing_ok=True)
                return
