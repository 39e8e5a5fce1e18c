"""A model's state as a JSON tree plus blocks of raw bytes, and back.

Null, booleans, finite numbers, strings and lists stand for themselves. Anything else is a JSON
object with a single key that says what it is, such as `{"tuple": [1, 2]}`.
"""

import importlib
import math
import re
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

ALIGNMENT = 64
MAX_DEPTH = 32
MAX_AXIS_LENGTH = 1 << 36

# Little-endian booleans, numbers, text and dates: nothing that holds a pointer.
_PLAIN_DTYPE = re.compile(r"\|[biu]1|<[iuf][248]|<U[1-9]\d{0,5}|\|S[1-9]\d{0,5}|<[Mm]8\[[a-zA-Z]{1,2}\]")


class Encoder:
    """Turns a model into a JSON tree, and gathers its arrays' bytes in `blocks`."""

    def __init__(self, classes: Mapping[str, str]) -> None:
        self._classes = classes
        self.blocks: list[memoryview] = []

    def encode_model(self, model: Any, depth: int = 0, where: str = "the model") -> Any:
        kind = type(model)
        name = kind.__name__
        is_ours = kind.__module__.startswith("widemargin.") and name in self._classes
        if not is_ours:
            raise TypeError(
                f"cannot save {where}, a {kind.__module__}.{kind.__qualname__}: a model file "
                "holds only widemargin's own models and plain data"
            )
        return {"model": [name, self._encode(model._to_state(), depth + 1, name)]}

    def _encode(self, value: Any, depth: int, where: str) -> Any:
        _check_depth(depth)
        if isinstance(value, np.generic) and not isinstance(value, str | bytes):
            return {"scalar": self._encode_array(np.asarray(value), where)}
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list | tuple):
            items = [self._encode(item, depth + 1, where) for item in value]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, dict):
            pairs = [
                [self._encode(part, depth + 1, f"{where}.{key}") for part in (key, item)] for key, item in value.items()
            ]
            return {"dict": pairs}
        if isinstance(value, np.ndarray):
            if value.dtype == object:
                items = self._encode(value.ravel().tolist(), depth, where)
                return {"objects": [list(value.shape), items]}
            return {"array": self._encode_array(value, where)}
        sparse = sys.modules.get("scipy.sparse")
        if sparse is not None and sparse.issparse(value) and value.ndim == 2:
            rows = value.tocsr()
            parts = [self._encode_array(a, where) for a in (rows.data, rows.indices, rows.indptr)]
            tag = "csr_array" if isinstance(value, sparse.sparray) else "csr_matrix"
            return {tag: [[int(length) for length in rows.shape], *parts]}
        return self.encode_model(value, depth, where)

    def _encode_array(self, array: np.ndarray, where: str) -> list[Any]:
        dtype = array.dtype.newbyteorder("<")
        if not _PLAIN_DTYPE.fullmatch(dtype.str):
            raise TypeError(f"cannot save {where}, an array of {array.dtype}")
        flat = np.ascontiguousarray(array, dtype).reshape(-1)
        self.blocks.append(flat.view(np.uint8).data)
        return [dtype.str, list(array.shape)]


class Decoder:
    """Rebuilds a model from a JSON tree. Arrays are writable views of `content`, read in order."""

    def __init__(self, classes: Mapping[str, str], content: np.ndarray, position: int) -> None:
        self._classes = classes
        self._content = content
        self._position = position

    def decode_model(self, node: Any) -> Any:
        if not isinstance(node, dict) or list(node) != ["model"]:
            raise ValueError("its description does not start with a model")
        model = self._decode(node, 0)
        if self._position != len(self._content):
            raise ValueError("it has bytes that belong to no array")
        return model

    def _decode(self, node: Any, depth: int) -> Any:
        _check_depth(depth)
        depth += 1
        match node:
            case list():
                return [self._decode(item, depth) for item in node]
            case None | bool() | int() | float() | str():
                return node
            case {"float": "inf" | "-inf" | "nan" as spelling}:
                return float(spelling)
            case {"tuple": list(items)}:
                return tuple(self._decode(item, depth) for item in items)
            case {"dict": list(pairs)}:
                return {self._decode(key, depth): self._decode(item, depth) for key, item in pairs}
            case {"scalar": [dtype, []]}:
                return self._next_array(dtype, [])[()]
            case {"array": [dtype, shape]}:
                return self._next_array(dtype, shape)
            case {"objects": [shape, list(items)]}:
                decoded = (self._decode(item, depth) for item in items)
                return np.fromiter(decoded, object, len(items)).reshape(_checked_shape(shape))
            case {"csr_array": [shape, *parts]} | {"csr_matrix": [shape, *parts]}:
                return self._next_sparse("csr_array" in node, shape, parts)
            case {"model": [str(name), state]}:
                return self._build(name, self._decode(state, depth))
        raise ValueError(f"its description has an unknown entry, {str(node)[:60]}")

    def _build(self, name: str, state: Any) -> Any:
        if name not in self._classes:
            raise ValueError(f"this widemargin has no model called {name[:60]!r}")
        if not isinstance(state, dict):
            raise ValueError(f"the state of {name} is not a mapping")
        return getattr(importlib.import_module(self._classes[name]), name)._from_state(state)

    def _next_array(self, dtype_name: Any, shape: Any) -> np.ndarray:
        if not isinstance(dtype_name, str) or not _PLAIN_DTYPE.fullmatch(dtype_name):
            raise ValueError(f"an array has the unsupported type {str(dtype_name)[:60]!r}")
        dtype = np.dtype(dtype_name)
        start = self._position + -self._position % ALIGNMENT
        self._position = start + math.prod(_checked_shape(shape)) * dtype.itemsize
        if self._position > len(self._content):
            raise ValueError("an array runs past the end of the file")
        raw = self._content[start : self._position]
        if dtype.kind == "b" and raw.max(initial=0) > 1:
            raise ValueError("a boolean array holds a value other than 0 and 1")
        if dtype.kind == "U" and raw.view("<u4").max(initial=0) > sys.maxunicode:
            raise ValueError("a text array holds a value that is no character")
        return raw.view(dtype).reshape(shape)

    def _next_sparse(self, is_array: bool, shape: Any, parts: list[Any]) -> Any:
        from scipy import sparse

        n_rows, n_columns = _checked_shape(shape)
        values, columns, starts = (self._next_array(*part) for part in parts)
        is_valid = (
            values.dtype.kind in "biuf"
            and columns.dtype.kind == starts.dtype.kind == "i"
            and starts.shape == (n_rows + 1,)
            and starts[0] == 0
            and (starts[:-1] <= starts[1:]).all()
            and values.shape == columns.shape == (starts[-1],)
            and ((columns >= 0) & (columns < n_columns)).all()
        )
        if not is_valid:
            raise ValueError("a sparse matrix has indices that do not fit its shape")
        kind = sparse.csr_array if is_array else sparse.csr_matrix
        return kind((values, columns, starts), shape=(n_rows, n_columns))


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(f"a model's state may be nested at most {MAX_DEPTH} deep")


def _checked_shape(shape: Any) -> list[int]:
    if not (
        isinstance(shape, list)
        and len(shape) <= MAX_DEPTH
        and all(type(length) is int and 0 <= length <= MAX_AXIS_LENGTH for length in shape)
    ):
        raise ValueError(f"an array has the impossible shape {str(shape)[:60]}")
    return shape
