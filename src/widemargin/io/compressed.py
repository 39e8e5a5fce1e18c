"""Reading files that may be compressed."""

import bz2
import gzip
import lzma
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

OPENERS: dict[str, Callable[..., Any]] = {".bz2": bz2.open, ".gz": gzip.open, ".xz": lzma.open}


@contextmanager
def open_bytes(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Open `path` for reading, decompressing by its suffix. Damage met while reading is reported with the path."""
    with OPENERS.get(Path(path).suffix.lower(), open)(path, "rb") as stream:
        try:
            yield stream
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            raise ValueError(f"{path} cannot be read: {error}") from None
