"""LIBSVM (SVMlight) data files: one row a line, `label index:value index:value ...`.

Rows are kept sparse, and nothing here allocates by the size of an index.
"""

from __future__ import annotations

import bz2
import codecs
import gzip
import lzma
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from scipy import sparse

from widemargin.io import libsvm_scanner as scanner

CHUNK_BYTES = 8 << 20
MAX_LINE_BYTES = 256 << 20
_QUOTED_BYTES = 40
_OPENERS: dict[str, Callable[..., Any]] = {".bz2": bz2.open, ".gz": gzip.open, ".xz": lzma.open}
_OUT_OF_RANGE = -1
_COMPLAINTS = {
    scanner.BAD_LABEL: "expected a finite number as the label, found {}",
    scanner.BAD_PAIR: "expected index:value, found {}",
    scanner.BAD_VALUE: "the value in {} is not a finite number",
    scanner.LARGE_INDEX: f"the index in {{}} is above the limit of {scanner.MAX_INDEX}",
    scanner.UNORDERED_INDEX: "indices must ascend, but {} follows an equal or larger one",
    _OUT_OF_RANGE: "the number in {} is too large for double precision",
}


class LibsvmData(NamedTuple):
    """Rows and their labels. Column `j` of `X` holds the feature whose index in the file is `j`."""

    X: sparse.csr_array
    y: np.ndarray


def read_libsvm(path: str | os.PathLike[str]) -> LibsvmData:
    """Read a whole file, which may be compressed (`.gz`, `.bz2`, `.xz`).

    Column `j` is index `j`, so column 0 is empty where the file counts from 1, and training and test files agree
    without a guess. `used_columns` and `select_columns` drop the empty columns.
    """
    return concatenate(list(iter_libsvm(path)))


def iter_libsvm(path: str | os.PathLike[str], chunk_bytes: int = CHUNK_BYTES) -> Iterator[LibsvmData]:
    """Yield the rows of about `chunk_bytes` of text at a time. Each chunk is as wide as its own largest index needs."""
    is_empty = True
    with open_bytes(path) as stream:
        for X, labels in iter_rows(stream, str(path), chunk_bytes=chunk_bytes):
            is_empty = False
            yield LibsvmData(X, labels[:, 0])
    if is_empty:
        raise ValueError(f"{path} has no rows")


def concatenate(chunks: list[LibsvmData]) -> LibsvmData:
    """Stack chunks, widening each to the widest."""
    if len(chunks) == 1:
        return chunks[0]
    width = max(chunk.X.shape[1] for chunk in chunks)
    for chunk in chunks:
        chunk.X.resize(chunk.X.shape[0], width)
    return LibsvmData(sparse.vstack([X for X, _ in chunks], format="csr"), np.concatenate([y for _, y in chunks]))


def used_columns(X: sparse.csr_array) -> np.ndarray:
    """Return the columns in which `X` stores a value, ascending."""
    if X.shape[1] <= X.nnz:
        return np.flatnonzero(np.bincount(X.indices))
    return np.unique(X.indices).astype(np.intp)


def select_columns(X: sparse.csr_array, columns: np.ndarray) -> sparse.csr_array:
    """Return `X[:, columns]` for ascending `columns`. One past the width of `X` comes out empty."""
    if X.shape[1] <= X.nnz:
        inside = columns[columns < X.shape[1]]
        place_of = np.full(X.shape[1], -1, X.indices.dtype)
        place_of[inside] = np.arange(len(inside))
        places = place_of[X.indices]
    else:
        places = np.searchsorted(columns, X.indices).astype(X.indices.dtype)
        places[np.append(columns, -1)[places] != X.indices] = -1
    shape, kept = (X.shape[0], len(columns)), places >= 0
    if kept.all():
        return sparse.csr_array((X.data, places, X.indptr), shape=shape)
    row_ends = np.concatenate([[0], np.cumsum(kept)])[X.indptr].astype(X.indptr.dtype)
    return sparse.csr_array((X.data[kept], places[kept], row_ends), shape=shape)


@contextmanager
def open_bytes(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Open `path` for reading, decompressing by its suffix. Damage met while reading is reported with the path."""
    with _OPENERS.get(Path(path).suffix.lower(), open)(path, "rb") as stream:
        try:
            yield stream
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            raise ValueError(f"{path} cannot be read: {error}") from None


def iter_rows(
    stream: IO[bytes], name: str, *, n_labels: int = 1, first_line: int = 1, chunk_bytes: int = CHUNK_BYTES
) -> Iterator[tuple[sparse.csr_array, np.ndarray]]:
    """Yield the rest of `stream` as rows and their `(n_rows, n_labels)` leading numbers."""
    for text in _whole_lines(stream, chunk_bytes):
        if len(text) - text.rfind(b"\n", 0, -1) > MAX_LINE_BYTES:
            line = first_line + text.count(b"\n", 0, -1)
            raise ValueError(f"{name}, line {line}: the line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
        if first_line == 1:
            text = text.removeprefix(codecs.BOM_UTF8)
        X, labels, n_lines = _parse(text, n_labels, name, first_line)
        first_line += n_lines
        if len(labels):
            yield X, labels


def _whole_lines(stream: IO[bytes], chunk_bytes: int) -> Iterable[bytes]:
    while text := stream.read(chunk_bytes):
        text += stream.readline(MAX_LINE_BYTES)
        yield text if text.endswith(b"\n") else text + b"\n"


def _parse(text: bytes, n_labels: int, name: str, first_line: int) -> tuple[sparse.csr_array, np.ndarray, int]:
    def complaint(status: int, at: int) -> ValueError:
        words = text[at : at + _QUOTED_BYTES].partition(b"\n")[0].split()
        found = repr(words[0].decode(errors="replace")) if words else "the end of the line"
        line = first_line + text.count(b"\n", 0, at)
        return ValueError(f"{name}, line {line}: {_COMPLAINTS[status].format(found)}")

    codes = np.frombuffer(text, np.uint8)
    n_lines, most_values = (int(np.count_nonzero(codes == byte)) for byte in b"\n:")
    most_numbers = most_values + min(n_lines * n_labels, len(text) // 2)
    out = scanner.ScanBuffers(
        numbers=np.empty(most_numbers),
        columns=np.empty(most_values, np.int32),
        row_ends=np.zeros(n_lines + 1, np.int32),
        deferred=np.empty((most_numbers, 2), np.int32),
        deferred_text=np.empty(len(text), np.uint8),
    )
    status, at, n_rows, n_deferred, n_deferred_bytes = scanner.scan(codes, n_labels, most_values, out)
    if status != scanner.FINE:
        raise complaint(status, at)
    if n_deferred:
        converted = np.fromstring(out.deferred_text[:n_deferred_bytes].tobytes(), sep=" ")
        if np.isinf(converted).any():
            raise complaint(_OUT_OF_RANGE, out.deferred[np.isinf(converted).argmax(), 1])
        out.numbers[out.deferred[:n_deferred, 0]] = converted
    n_values = out.row_ends[n_rows]
    columns = out.columns[:n_values]
    X = sparse.csr_array(
        (out.numbers[:n_values], columns, out.row_ends[: n_rows + 1]), shape=(n_rows, int(columns.max(initial=0)) + 1)
    )
    return X, out.numbers[most_values : most_values + n_rows * n_labels].reshape(n_rows, n_labels).copy(), n_lines
