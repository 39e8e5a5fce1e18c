"""Saving and loading models: one versioned, checksummed format that holds data and never code.

A file is a fixed preamble, a JSON description, the raw bytes of the arrays that the description
mentions (in order, each on a 64-byte boundary), and the SHA-256 of everything before it.
`docs/model-file.md` gives the layout in full.

A class can be saved if it is listed in `CLASSES` and has `_to_state()` and `_from_state(state)`.
The checksum catches damage, not malice, so `_from_state` must check whatever compiled code trusts.
"""

import hashlib
import json
import os
import struct
from pathlib import Path
from typing import Any

import numpy as np

from widemargin._runtime.files import atomic_write
from widemargin.io.model_codec import ALIGNMENT, Decoder, Encoder

MAGIC = b"\x89WMARGIN"
FORMAT_VERSION = 1
MAX_FILE_BYTES = 64 << 30
MAX_DESCRIPTION_BYTES = 256 << 20

# Class name -> the module that exports it. A module is imported only when a file names its class.
CLASSES = {
    "SVC": "widemargin.svm",
    "NuSVC": "widemargin.svm",
    "SVR": "widemargin.svm",
    "NuSVR": "widemargin.svm",
    "OneClassSVM": "widemargin.svm",
    "LinearSVC": "widemargin.svm",
    "LinearSVR": "widemargin.svm",
    "SVCCV": "widemargin.svm",
    "SVRCV": "widemargin.svm",
    "NystroemSVC": "widemargin.svm",
    "AdaBoostClassifier": "widemargin.boosting",
    "AdaBoostRegressor": "widemargin.boosting",
    "HistGradientBoostingClassifier": "widemargin.boosting",
    "HistGradientBoostingRegressor": "widemargin.boosting",
    "HaarFeatures": "widemargin.features",
    "LBPFeatures": "widemargin.features",
    "Detector": "widemargin.cascade",
    "TableModel": "widemargin.tables",
}

# Magic, format version, bytes of description, bytes of the whole file.
_PREAMBLE = struct.Struct("<8sIIQ")
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def save(model: object, path: str | os.PathLike[str]) -> None:
    """Write a fitted widemargin model to `path`, atomically. Equal models give equal bytes.

    Raises TypeError for anything that is code or another library's object, such as a callable
    kernel or a scikit-learn pipeline.
    """
    encoder = Encoder(CLASSES)
    description = json.dumps(encoder.encode_model(model), separators=(",", ":")).encode()
    chunks: list[bytes | memoryview] = [description]
    size = _PREAMBLE.size + len(description)
    for block in encoder.blocks:
        padding = -size % ALIGNMENT
        chunks += [bytes(padding), block]
        size += padding + len(block)
    size += _CHECKSUM_BYTES
    _check_sizes(path, len(description), size)

    checksum = hashlib.sha256()
    with atomic_write(path) as file:
        for chunk in [_PREAMBLE.pack(MAGIC, FORMAT_VERSION, len(description), size), *chunks]:
            checksum.update(chunk)
            file.write(chunk)
        file.write(checksum.digest())


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model written by `save`. No code from the file is run.

    Raises ValueError, naming the file and the cause, if it is not a whole, valid model.
    """
    body, description_end = _read_verified(path)
    try:
        description = json.loads(body[_PREAMBLE.size : description_end].tobytes())
        return Decoder(CLASSES, body, description_end).decode_model(description)
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} does not hold a valid model: {cause}") from error


def is_model_file(path: str | os.PathLike[str]) -> bool:
    """Whether the file at `path` starts as ours do, as opposed to, say, OpenCV's XML."""
    with Path(path).open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def _check_sizes(path: str | os.PathLike[str], description_bytes: int, file_bytes: int) -> None:
    if file_bytes > MAX_FILE_BYTES or description_bytes > MAX_DESCRIPTION_BYTES:
        raise ValueError(
            f"{path}: a model file is limited to {MAX_FILE_BYTES >> 30} GiB, of which "
            f"{MAX_DESCRIPTION_BYTES >> 20} MiB may be other than arrays"
        )


def _read_verified(path: str | os.PathLike[str]) -> tuple[np.ndarray, int]:
    """Return the file's bytes up to the checksum, aligned, and where its description ends."""
    with Path(path).open("rb") as file:
        preamble = file.read(_PREAMBLE.size)
        if len(preamble) < _PREAMBLE.size or not preamble.startswith(MAGIC):
            raise ValueError(f"{path} is not a widemargin model file")
        _, version, description_bytes, size = _PREAMBLE.unpack(preamble)
        if version != FORMAT_VERSION:
            raise ValueError(
                f"{path} has format version {version}, and this widemargin reads version "
                f"{FORMAT_VERSION}: upgrade widemargin"
            )
        _check_sizes(path, description_bytes, size)
        actual_size = os.fstat(file.fileno()).st_size
        description_end = _PREAMBLE.size + description_bytes
        if size != actual_size or description_end + _CHECKSUM_BYTES > size:
            raise ValueError(
                f"{path} is cut short or damaged: it has {actual_size:,} bytes, and its header promises {size:,}"
            )
        storage = np.zeros(size + ALIGNMENT, np.uint8)
        content = storage[-storage.ctypes.data % ALIGNMENT :][:size]
        file.seek(0)
        file.readinto(content.data)
    body = content[:-_CHECKSUM_BYTES]
    if hashlib.sha256(body.data).digest() != content[-_CHECKSUM_BYTES:].tobytes():
        raise ValueError(f"{path} is damaged: its checksum does not match")
    return body, description_end
