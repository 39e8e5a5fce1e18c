"""LIBSVM model files: lines of `keyword values`, the line `SV`, then a support vector a line after its coefficients."""

import codecs
import os
import warnings
from typing import IO, Any

import numpy as np
from scipy import sparse

from widemargin._runtime.files import atomic_write
from widemargin.io.compressed import open_bytes
from widemargin.io.libsvm_data import MAX_LINE_BYTES, LibsvmData, concatenate, iter_rows
from widemargin.io.libsvm_scanner import MAX_INDEX
from widemargin.io.libsvm_writer import ALL_DIGITS, format_rows
from widemargin.svm.libsvm.conversion import to_libsvm_model
from widemargin.svm.libsvm.model import KERNEL_TYPES, SVM_TYPES, LibsvmModel, refuse_if_unused
from widemargin.svm.libsvm.probability import N_DENSITY_MARKS

MAX_HEADER_LINES = 1000
_BLOCK_VALUES = 1 << 18
_KERNEL_PARAMETERS = {"polynomial": ("degree", "gamma", "coef0"), "rbf": ("gamma",), "sigmoid": ("gamma", "coef0")}
_LISTS = ("rho", "label", "probA", "probB", "prob_density_marks", "nr_sv")
_KEYWORDS = {"svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", *_LISTS}
_LARGEST_INT = 2**31 - 1


def write_libsvm_model(model: Any, path: str | os.PathLike[str], first_index: int | None = None) -> None:
    """Write a `LibsvmModel`, or a fitted `SVC`, `NuSVC`, `SVR`, `NuSVR` or `OneClassSVM`, atomically.

    An estimator's first feature gets the index `first_index`, by default 1. Numbers keep every digit.
    """
    if not isinstance(model, LibsvmModel):
        estimator, model = model, to_libsvm_model(model, _checked_first_index(first_index))
        if first_index is None and sparse.issparse(estimator.support_vectors_) and model.vectors.nnz:
            refuse_if_unused(1, model.vectors, "the support vectors")
    if ((model.label % 1 != 0) | (np.abs(model.label) > _LARGEST_INT)).any():
        warnings.warn(f"LIBSVM itself cannot read {path}: it allows only 32-bit whole numbers as labels.", stacklevel=2)
    header = {name: [getattr(model, name)] for name in _KERNEL_PARAMETERS.get(model.kernel_type, ())}
    header |= {"nr_class": [len(model.coefficients) + 1], "total_sv": [model.vectors.shape[0]]}
    header |= {name: values for name in _LISTS if len(values := getattr(model, name)) or name == "rho"}

    lines = [f"svm_type {model.svm_type}", f"kernel_type {model.kernel_type}"]
    lines += [" ".join([name, *(f"{number:.17g}" for number in numbers)]) for name, numbers in header.items()]
    n_vectors = model.vectors.shape[0]
    step = 1 + _BLOCK_VALUES * n_vectors // (1 + model.vectors.nnz + model.coefficients.size)
    with atomic_write(path) as file:
        file.write("\n".join([*lines, "SV\n"]).encode())
        for start in range(0, n_vectors, step):
            vectors = model.vectors[start : start + step].astype(np.float64)
            vectors.eliminate_zeros()
            file.write(format_rows(vectors, model.coefficients.T[start : start + step], ALL_DIGITS))


def read_libsvm_model(path: str | os.PathLike[str], first_index: int | None = None) -> LibsvmModel:
    """Read a model, whose methods will take column 0 of their input as the feature with the index `first_index`.

    That is 1, the default, for most files read into an array, and 0 for the rows that `read_libsvm` returns.
    """
    with open_bytes(path) as stream:
        header = _Header(stream, str(path))
        fields = header.fields()
        n_classes, n_vectors = header.whole("nr_class"), header.whole("total_sv")
        chunks = iter_rows(stream, str(path), n_labels=max(n_classes - 1, 1), first_line=header.n_lines + 1)
        empty = LibsvmData(sparse.csr_array((0, 1)), np.empty((0, n_classes - 1)))
        vectors, coefficients = concatenate([LibsvmData(*chunk) for chunk in chunks] or [empty])
    if vectors.shape[0] != n_vectors:
        raise header.error("total_sv", f"is {n_vectors}, but the file holds {vectors.shape[0]} support vectors")
    if fields["kernel_type"] == "precomputed":
        serials = vectors.data
        is_serial = (serials >= 1) & (serials <= MAX_INDEX) & (serials % 1 == 0)
        if vectors.shape[1] > 1 or vectors.nnz != n_vectors or not is_serial.all():
            raise ValueError(f"{path}: with a precomputed kernel each support vector must be 0:SERIAL, counted from 1")
    elif _checked_first_index(first_index) and (vectors.indices == 0).any():
        raise ValueError(f"{path} counts its features from 0: pass first_index=0")
    fields |= {"first_index": _checked_first_index(first_index), "is_first_index_assumed": first_index is None}
    return LibsvmModel(vectors=vectors, coefficients=coefficients.T, **fields)


def _checked_first_index(first_index: int | None) -> int:
    if first_index not in (None, 0, 1):
        raise ValueError(f"first_index must be 0 or 1, not {first_index!r}")
    return 1 if first_index is None else first_index


class _Header:
    """The lines before `SV`, each with its number."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self.name = name
        self.lines: dict[str, tuple[int, list[bytes]]] = {}
        for self.n_lines in range(1, MAX_HEADER_LINES):
            line = stream.readline(MAX_LINE_BYTES).removeprefix(codecs.BOM_UTF8)
            first, *rest = line.partition(b"#")[0].split() or [b""]
            keyword = first[:40].decode(errors="replace")
            if keyword == "SV" and not rest:
                return
            if not line:
                break
            if keyword in self.lines or (keyword and keyword not in _KEYWORDS):
                problem = "is repeated" if keyword in self.lines else "is not a keyword of a LIBSVM model file"
                raise ValueError(f"{name}, line {self.n_lines}: {keyword!r} {problem}")
            if keyword:
                self.lines[keyword] = self.n_lines, rest
        raise ValueError(f"{name} is not a whole LIBSVM model file: the line 'SV' is missing")

    def error(self, keyword: str, problem: str) -> ValueError:
        return ValueError(f"{self.name}, line {self.lines[keyword][0]}: {keyword} {problem}")

    def words(self, keyword: str, count: int) -> list[bytes]:
        if keyword not in self.lines:
            raise ValueError(f"{self.name}: the line {keyword!r} is missing")
        words = self.lines[keyword][1]
        if len(words) != count:
            raise self.error(keyword, f"has {len(words)} values instead of {count}")
        return words

    def choice(self, keyword: str, choices: tuple[str, ...]) -> str:
        word = self.words(keyword, 1)[0].decode(errors="replace")
        if word not in choices:
            raise self.error(keyword, f"must be one of {', '.join(choices)}")
        return word

    def numbers(self, keyword: str, count: int) -> np.ndarray:
        words = self.words(keyword, count)
        try:
            numbers = np.array([float(word) for word in words])
        except ValueError:
            numbers = np.array([np.nan])
        if not np.isfinite(numbers).all():
            raise self.error(keyword, "must hold finite numbers")
        return numbers

    def counts(self, keyword: str, count: int) -> np.ndarray:
        numbers = self.numbers(keyword, count)
        if ((numbers < 0) | (numbers > _LARGEST_INT) | (numbers % 1 != 0)).any():
            raise self.error(keyword, f"must hold whole numbers from 0 to {_LARGEST_INT}")
        return numbers.astype(np.int64)

    def whole(self, keyword: str) -> int:
        return int(self.counts(keyword, 1)[0])

    def fields(self) -> dict[str, Any]:
        """The checked fields of a `LibsvmModel`. Every count is matched by as many values, so none sizes an array."""
        svm_type, kernel_type = self.choice("svm_type", SVM_TYPES), self.choice("kernel_type", KERNEL_TYPES)
        n_classes, is_classifier = self.whole("nr_class"), svm_type.endswith("svc")
        if n_classes < 1 or (n_classes != 2 and not is_classifier):
            raise self.error("nr_class", f"cannot be {n_classes} in a {svm_type} model")
        if n_classes == 1 and self.whole("total_sv"):
            raise self.error("total_sv", "must be 0 with a single class")
        n_pairs = n_classes * (n_classes - 1) // 2
        fields: dict[str, Any] = {"svm_type": svm_type, "kernel_type": kernel_type, "rho": self.numbers("rho", n_pairs)}
        for name in _KERNEL_PARAMETERS.get(kernel_type, ()):
            fields[name] = self.whole(name) if name == "degree" else float(self.numbers(name, 1)[0])
        if fields.get("gamma", 0) < 0:
            raise self.error("gamma", "cannot be negative")
        if is_classifier:
            fields |= {"label": self.numbers("label", n_classes), "nr_sv": self.counts("nr_sv", n_classes)}
            if fields["nr_sv"].sum() != self.whole("total_sv"):
                raise self.error("nr_sv", "must add up to total_sv")
            if "probA" in self.lines or "probB" in self.lines:
                fields |= {name: self.numbers(name, n_pairs) for name in ("probA", "probB")}
        else:
            name, count = ("prob_density_marks", N_DENSITY_MARKS) if svm_type == "one_class" else ("probA", 1)
            if name in self.lines:
                fields[name] = self.numbers(name, count)
        return fields
