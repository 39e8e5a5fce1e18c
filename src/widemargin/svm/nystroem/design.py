"""The kernel values between rows and landmarks, as a design for Newton's method.

With f(x) = sum of w_j K(x, landmark_j) + b, the squared norm of f is w'Rw, where R is the kernel among the landmarks.
The usual route multiplies every row by R^(-1/2) to make that penalty |w|². Newton's method takes the same steps in
any basis, so R stays in the penalty, and that product, which would be most of the work, is never formed.
"""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np

from widemargin._runtime.memory import aligned_empty, read_only
from widemargin.svm.kernel import RBF, Kernel
from widemargin.svm.linear.design import Design, Matrix
from widemargin.svm.linear.rows import Rows
from widemargin.svm.resources import Resources
from widemargin.svm.row_gram import make_gram
from widemargin.svm.rows import canonical

_BLOCK_ROWS = 2048
_BLOCK_ELEMENTS = 1 << 22  # of the input, where that is wide
_MOST_PARTS = 8
_PARTIAL_GRAM_BYTES = 64 << 20
_RIDGE = 1e-6  # on the diagonal of R: it bounds the weights, and with them the effect of float32 rounding
_LARGEST_FLOAT32_ERROR = 100.0  # in units of the last place


def float_rows(X: Any, picked: np.ndarray | slice) -> Any:
    """Some rows of `X` as the kernels take them. A memory-mapped `X` of any type is only ever read this way."""
    rows = X[picked]
    return canonical(rows if rows.dtype in (np.float32, np.float64) else rows.astype(np.float64))


def block_length(X: Any) -> int:
    """How many rows to read at a time."""
    return max(64, min(_BLOCK_ROWS, _BLOCK_ELEMENTS * X.shape[0] // max(X.size, 1)))


class KernelDesign:
    """Computes its rows afresh for each product. A choice of rows that fits in `resources.cache_bytes` is stored."""

    def __init__(self, X: Any, landmarks: Any, kernel: Kernel, resources: Resources) -> None:
        self.X, self.resources, self.alone = X, resources, resources.with_threads(1)
        self.picked, self.n_rows, self.width = np.arange(X.shape[0]), X.shape[0], landmarks.shape[0]
        gram, every = make_gram(kernel, canonical(landmarks), resources), np.arange(self.width)
        targets = gram.targets(every, resources)
        among = np.empty((self.width, targets.length))
        gram.store_block(targets, gram.sources(every), among, every, resources)
        if not np.isfinite(among[:, : self.width].sum()):
            raise ValueError("The kernel overflows on this X. Scale the features, as StandardScaler does.")
        self.penalty: np.ndarray | None = np.zeros((self.width + 1, self.width + 1))
        self.penalty[:-1, :-1] = among[:, : self.width]
        self.penalty[every, every] += _RIDGE * among[every, every] + 1e-30

        is_accurate = gram.allows_float32 and gram.magnitudes.max() ** 2 < _LARGEST_FLOAT32_ERROR
        self.is_single = kernel.kind == RBF and is_accurate
        self.gram = gram.single if self.is_single else gram
        self.targets = self.gram.targets(every, resources)

    def take(self, picked: np.ndarray) -> Design:
        part = copy(self)
        part.picked, part.n_rows = self.picked[picked], len(picked)
        size = part.n_rows * self.targets.length
        if size * self.gram.dtype.itemsize > self.resources.cache_bytes:
            return part
        values = aligned_empty(size, self.gram.dtype).reshape(part.n_rows, -1)
        part._each_block(part.n_rows, lambda span: self._fill(part.picked[span], values[span]))
        return self._matrix(values, self.resources.n_threads)

    def multiply(self, weights: np.ndarray) -> np.ndarray:
        scores = np.empty(self.n_rows)

        def score(span: slice) -> None:
            scores[span] = self._block(self.picked[span]).multiply(weights)

        self._each_block(self.n_rows, score)
        return scores

    def accumulate(self, scales: np.ndarray, out: np.ndarray, gram_scales: np.ndarray, gram: np.ndarray) -> None:
        needed, length = np.flatnonzero((scales != 0) | (gram_scales != 0)), block_length(self.X)
        blocks = [needed[start : start + length] for start in range(0, len(needed), length)]
        n_parts = min(_MOST_PARTS, max(2, _PARTIAL_GRAM_BYTES // gram.nbytes))
        sums = [(out, gram)] + [(np.zeros_like(out), np.zeros_like(gram)) for _ in blocks[1:n_parts]]

        def add(part: int) -> None:  # each part has its own blocks and sums, whatever the threads
            for block in blocks[part::n_parts]:
                self.resources.check_cancelled()
                self._block(self.picked[block]).accumulate(
                    scales[block], sums[part][0], gram_scales[block], sums[part][1]
                )

        self.resources.map(add, range(len(sums)), self.resources.n_threads)
        for partial_out, partial_gram in sums[1:]:
            out += partial_out
            gram += partial_gram

    def _each_block(self, n_rows: int, function: Callable[[slice], None]) -> None:
        length = block_length(self.X)
        spans = [slice(start, start + length) for start in range(0, n_rows, length)]
        self.resources.map(function, spans, self.resources.n_threads)

    def _fill(self, picked: np.ndarray, values: np.ndarray) -> None:
        rows, every = self.gram.over(float_rows(self.X, picked), self.alone), np.arange(len(picked))
        rows = rows.single if self.is_single else rows
        self.gram.store_block(self.targets, rows.sources(every), values, every, self.alone)

    def _block(self, picked: np.ndarray) -> Matrix:
        memory = self.resources.buffer("kernel values", len(picked) * self.targets.length, self.gram.dtype)
        self._fill(picked, memory.reshape(len(picked), -1))
        return self._matrix(memory.reshape(len(picked), -1), 1)

    def _matrix(self, values: np.ndarray, n_threads: int) -> Matrix:
        starts, no_columns = np.arange(len(values)) * values.shape[1], read_only(np.empty(0, np.uint32))
        rows = Rows(read_only(values).reshape(-1), no_columns, starts, starts + self.width, self.width, 1.0)
        return Matrix(rows, self.width, n_threads, self.penalty)
