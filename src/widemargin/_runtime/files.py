"""Atomic file writing: a reader sees the old file or the whole new one, never a part."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

_OPEN_FILES = "/proc/self/fd"


@contextmanager
def atomic_write(path: str | os.PathLike[str], mode: str = "wb") -> Iterator[IO[Any]]:
    """Open a file for writing, as bytes or (``mode="w"``) as UTF-8 text without newline translation.

    It replaces ``path`` if the block ends without an error.
    """
    text: dict[str, Any] = {} if "b" in mode else {"encoding": "utf-8", "newline": ""}
    if os.path.isdir(path):
        raise IsADirectoryError(f"Cannot write {path}: it is a folder.")
    if os.path.exists(path) and not os.path.isfile(path):
        with _errors_naming(path), open(path, mode, **text) as file:  # A device or a pipe must not be replaced.
            yield file
        return
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    temporary = target.with_name(f".{os.urandom(6).hex()}.partial")
    try:
        with _errors_naming(path, temporary):
            unnamed = _open_unnamed(target.parent)
            with open(temporary if unnamed is None else unnamed, mode, **text) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
                if unnamed is not None:  # Only with a folder's descriptor does Python follow the link.
                    os.link(f"{_OPEN_FILES}/{unnamed}", temporary, src_dir_fd=unnamed)
            if target.exists():
                shutil.copymode(target, temporary)
            os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def _open_unnamed(folder: Path) -> int | None:
    """A file that leaves nothing behind if the process is killed. Linux has them, on most file systems."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir(_OPEN_FILES):
        with suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666)
    return None


@contextmanager
def _errors_naming(path: str | os.PathLike[str], temporary: Path | None = None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno and (error.filename is None or str(temporary) in (error.filename, error.filename2)):
            error.filename = os.fspath(path)
            del error.filename2
        raise
