"""Text as arrays of bytes that end where a line does, for compiled scanners to share among threads."""

from collections.abc import Iterator
from typing import IO

import numpy as np

from widemargin._runtime.threads import run_tasks

_NEWLINE = ord("\n")
_PART_BYTES = 1 << 20
_LEAST_PART_BYTES = 1 << 17
_FIRST_BYTES = 1 << 16


def iter_blocks(stream: IO[bytes], block_bytes: int, most_line_bytes: int) -> Iterator[np.ndarray]:
    """The rest of `stream`, about `block_bytes` at a time. Each block ends in a newline.

    A line over `most_line_bytes` may be cut after that many, so the caller must look for those.
    """
    while start := stream.read(min(_FIRST_BYTES, block_bytes)):
        size, rest = len(start), b""
        # NumPy asks for large pages, which fill several times faster than a `bytes` does. Unused ones cost nothing.
        text = np.empty((block_bytes if size == _FIRST_BYTES else size) + _FIRST_BYTES, np.uint8)
        text[:size] = memoryview(start)
        size += stream.readinto(text[size:-_FIRST_BYTES].data)  # type: ignore[attr-defined]
        if text[size - 1] != _NEWLINE:
            rest = stream.readline(most_line_bytes).removesuffix(b"\n") + b"\n"
        if len(rest) > _FIRST_BYTES:
            text = np.append(text[:size], np.empty(len(rest), np.uint8))
        text[size : size + len(rest)] = np.frombuffer(rest, np.uint8)
        yield text[: size + len(rest)]


def split_lines(text: np.ndarray, counted: bytes, n_threads: int) -> tuple[list[int], list[list[int]]]:
    """Cut a block into parts of whole lines: their edges, and for each of `counted`, how many precede each edge."""
    step, edges = max(_LEAST_PART_BYTES, min(_PART_BYTES, len(text) // (2 * n_threads))), [0]
    while edges[-1] < len(text):
        edges.append(_line_end(text, min(edges[-1] + step, len(text) - 1)))

    def count(part: int) -> list[int]:
        return [_count(text[edges[part] : edges[part + 1]], byte) for byte in counted]

    counts = run_tasks(count, range(len(edges) - 1), n_threads if len(text) > 4 * _PART_BYTES else 1)
    return edges, np.cumsum([[0] * len(counted), *counts], axis=0).T.tolist()


def _count(text: np.ndarray, byte: int) -> int:
    return int(np.count_nonzero(text == byte))


def _line_end(text: np.ndarray, at: int) -> int:
    size = 1024
    while (found := text[at : at + size].tobytes().find(b"\n")) < 0:
        at, size = at + size, 2 * size
    return at + found + 1
