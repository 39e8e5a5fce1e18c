"""LIBSVM (SVMlight) data files: one row a line, `label index:value index:value ...`.

Rows are kept sparse, and nothing here allocates by the size of an index.
"""

import codecs
import os
import re
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np
from scipy import sparse

from widemargin._runtime.threads import run_tasks, thread_count
from widemargin.io import libsvm_scanner as scanner
from widemargin.io.compressed import open_bytes
from widemargin.io.lines import iter_blocks, split_lines

CHUNK_BYTES = 8 << 20
MAX_LINE_BYTES = 256 << 20
_BYTES_FOR_THREADS = 1 << 18
_NEWLINE = ord("\n")
_QUOTED_BYTES = 40
_SNIFFED_BYTES = 1 << 16
_NUMBER = re.compile(rb"(\d+:)?([^\s#]+)")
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


def read_libsvm(path: str | os.PathLike[str], n_jobs: int | None = None) -> LibsvmData:
    """Read a whole file, which may be compressed (`.gz`, `.bz2`, `.xz`).

    Column `j` is index `j`, so column 0 is empty where the file counts from 1, and training and test files agree
    without a guess. `used_columns` and `select_columns` drop the empty columns.
    """
    return concatenate(list(iter_libsvm(path, n_jobs=n_jobs)))


def iter_libsvm(
    path: str | os.PathLike[str], chunk_bytes: int = CHUNK_BYTES, n_jobs: int | None = None
) -> Iterator[LibsvmData]:
    """Yield the rows of about `chunk_bytes` of text at a time. Each chunk is as wide as its own largest index needs."""
    is_empty = True
    with open_bytes(path) as stream:
        for X, labels in iter_rows(stream, str(path), chunk_bytes=chunk_bytes, n_jobs=n_jobs):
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


def iter_rows(
    stream: IO[bytes],
    name: str,
    *,
    n_labels: int = 1,
    first_line: int = 1,
    chunk_bytes: int = CHUNK_BYTES,
    n_jobs: int | None = None,
) -> Iterator[tuple[sparse.csr_array, np.ndarray]]:
    """Yield the rest of `stream` as rows and their `(n_rows, n_labels)` leading numbers."""
    for text in iter_blocks(stream, chunk_bytes, MAX_LINE_BYTES):
        start = text[:-2][:_SNIFFED_BYTES].tobytes()
        if b"\n" not in start and b"\r" in start.rstrip():  # Lines end in a carriage return alone.
            text[text == ord("\r")] = _NEWLINE
        if len(text) > MAX_LINE_BYTES and not (text[-1 - MAX_LINE_BYTES : -1] == _NEWLINE).any():
            line = first_line + np.count_nonzero(text[:-1] == _NEWLINE)
            raise ValueError(f"{name}, line {line}: the line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
        if first_line == 1 and text[:3].tobytes() == codecs.BOM_UTF8:
            text = text[3:]
        try:
            X, labels, n_lines = _parse(text, n_labels, n_jobs)
        except _Fault as fault:
            status, at = fault.args
            words = text[at : at + _QUOTED_BYTES].tobytes().partition(b"\n")[0].split()
            found = repr(words[0].decode(errors="replace")) if words else "the end of the line"
            line = first_line + np.count_nonzero(text[:at] == _NEWLINE)
            raise ValueError(f"{name}, line {line}: {_COMPLAINTS[status].format(found)}") from None
        first_line += n_lines
        if len(labels):
            yield X, labels


class _Fault(Exception):
    """Its arguments are a key of `_COMPLAINTS` and the place of the word at fault."""


def _parse(text: np.ndarray, n_labels: int, n_jobs: int | None) -> tuple[sparse.csr_array, np.ndarray, int]:
    """A block's rows, their labels, and its number of lines. Each colon has a place for a value, as most are one."""
    n_threads = thread_count(n_jobs) if len(text) > _BYTES_FOR_THREADS else 1
    edges, (lines, colons) = split_lines(text, b"\n:", n_threads)
    values, columns = np.empty(colons[-1]), np.empty(colons[-1], np.int32)

    def scan_part(part: int) -> scanner.ScanBuffers | _Fault:
        n_lines, own = lines[part + 1] - lines[part], slice(colons[part], colons[part + 1])
        most_labels = min(n_lines * n_labels, (edges[part + 1] - edges[part]) // 2)
        places = np.empty(n_lines, np.int32), np.empty(most_labels + own.stop - own.start, np.int32)
        out = scanner.ScanBuffers(np.empty(most_labels), values[own], columns[own], *places)
        status, at, n_rows, n_deferred = scanner.scan(text, edges[part], edges[part + 1], n_labels, out)
        if status != scanner.FINE:
            return _Fault(status, at)
        n_values = out.row_ends[n_rows - 1] if n_rows else 0
        sizes = n_rows * n_labels, n_values, n_values, n_rows, n_deferred
        return scanner.ScanBuffers(*(array[:size] for array, size in zip(out, sizes, strict=True)))

    parts = []
    for part in run_tasks(scan_part, range(len(edges) - 1), n_threads):
        if isinstance(part, _Fault):
            raise part
        if len(part.deferred):
            _convert_deferred(text, part)
        parts.append(part)
    starts = np.cumsum([0, *(len(part.values) for part in parts)], dtype=np.int32)
    if starts[-1] < len(values):
        values, columns = (np.concatenate([part[field] for part in parts]) for field in (1, 2))
    row_edges = np.concatenate([starts[:1], *(part.row_ends + at for part, at in zip(parts, starts[:-1], strict=True))])
    X = sparse.csr_array((values, columns, row_edges), shape=(len(row_edges) - 1, int(columns.max(initial=0)) + 1))
    return X, np.concatenate([part.labels for part in parts]).reshape(-1, n_labels), lines[-1]


def _convert_deferred(text: np.ndarray, part: scanner.ScanBuffers) -> None:
    words = [_NUMBER.match(text.data, at) for at in part.deferred.tolist()]
    numbers = np.array([float(word[2]) for word in words if word])
    if np.isinf(numbers).any():
        raise _Fault(_OUT_OF_RANGE, part.deferred[np.isinf(numbers).argmax()])
    is_value = np.array([bool(word and word[1]) for word in words])
    part.values[np.isinf(part.values)] = numbers[is_value]
    part.labels[np.isinf(part.labels)] = numbers[~is_value]
