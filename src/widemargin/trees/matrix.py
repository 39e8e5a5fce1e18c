"""One view of a dense or CSR table for compiled code, so that each kernel is compiled once for every kind of input."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.jit import inlined
from widemargin._runtime.memory import read_only
from widemargin._runtime.simd import element, prefetch


class Matrix(NamedTuple):
    """The values are in `doubles` or in `singles`; the other is empty. Only CSR has `row_starts`."""

    doubles: NDArray[np.float64]
    singles: NDArray[np.float32]
    row_starts: NDArray[np.int64]
    columns: NDArray[np.int32]
    row_step: int
    column_step: int


def _frozen(array: NDArray[Any]) -> NDArray[Any]:
    """A flat read-only view: Numba would compile again for each mix of writable and read-only arrays."""
    return read_only(array.reshape(-1, order="A"))


_NO_DOUBLES, _NO_SINGLES, _NO_STARTS, _NO_COLUMNS = (_frozen(np.empty(0, code)) for code in ("f8", "f4", "i8", "i4"))


def as_matrix(X: Any) -> Matrix:
    """View a float32 or float64 array, or a CSR matrix with sorted, distinct indices."""
    if isinstance(X, np.ndarray):
        values = X if X.flags.forc and X.flags.aligned else np.array(X, order="C")
        starts, columns = _NO_STARTS, _NO_COLUMNS
        steps = (1, X.shape[0]) if values.flags.fnc else (X.shape[1], 1)
    else:
        values = np.ascontiguousarray(X.data)
        starts = _frozen(np.ascontiguousarray(X.indptr, np.int64))
        columns = _frozen(np.ascontiguousarray(X.indices, np.int32))
        steps = (0, 0)
    if values.dtype == np.float32:
        return Matrix(_NO_DOUBLES, _frozen(values), starts, columns, *steps)
    return Matrix(_frozen(values), _NO_SINGLES, starts, columns, *steps)


@inlined
def stored_value(matrix: Matrix, position: int) -> float:
    """The value at a position of the flat storage."""
    if matrix.singles.size:
        return np.float64(element(matrix.singles, position))
    return element(matrix.doubles, position)


@inlined
def prefetch_value(matrix: Matrix, position: int) -> None:
    if matrix.singles.size:
        prefetch(matrix.singles, position)
    else:
        prefetch(matrix.doubles, position)


@inlined
def value_at(matrix: Matrix, row: int, column: int) -> float:
    """``X[row, column]``."""
    position = row * matrix.row_step + column * matrix.column_step
    if matrix.row_starts.size:
        position, stop = element(matrix.row_starts, row), element(matrix.row_starts, row + 1)
        high = stop
        while position < high:
            middle = (position + high) >> 1
            if element(matrix.columns, middle) < column:
                position = middle + 1
            else:
                high = middle
        if position == stop or element(matrix.columns, position) != column:
            return 0.0
    return stored_value(matrix, position)


@inlined
def midpoint(below: float, above: float) -> float:
    """A threshold t with below <= t < above, halfway where rounding and infinities allow."""
    middle = below / 2 + above / 2
    # A value halfway, such as 0.2 between 0.1 and 0.3, must go left in any units, however it was rounded.
    if np.float32(below) != below or np.float32(above) != above:
        nudged = middle + (above / 2 - below / 2) * 1e-9
        middle = nudged if nudged < above else middle
    return middle if below <= middle < above else below
