"""Atomic file writing: a reader sees the old file or the whole new one, never a part."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path to fill, which replaces ``path`` if the block ends without an error."""
    if os.path.isdir(path):
        raise IsADirectoryError(f"Cannot write {path}: it is a folder.")
    if os.path.exists(path) and not os.path.isfile(path):
        yield Path(path)  # A device or a pipe, such as /dev/stdout, must not be replaced.
        return
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    temporary = target.with_name(f".{os.urandom(6).hex()}.partial{target.suffix}")
    try:
        yield temporary
        with open(temporary, "rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary)):
            error.filename = os.fspath(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def atomic_write(path: str | os.PathLike[str], mode: str = "wb") -> Iterator[IO[Any]]:
    """Open a file for writing, as bytes or (``mode="w"``) as UTF-8 text without newline translation."""
    text: dict[str, Any] = {} if "b" in mode else {"encoding": "utf-8", "newline": ""}
    with atomic_path(path) as temporary, open(temporary, mode, **text) as file:
        yield file
