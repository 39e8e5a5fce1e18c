"""Compiled loops that measure a matrix and lay its rows out for the kernel pass."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from widemargin._runtime import simd
from widemargin._runtime.jit import compiled
from widemargin.svm.kernel import panel_width

# Rows are padded to a multiple of this many columns, and transposed in squares of this side.
SQUARE = 8


@compiled
def add_moments(X: NDArray[Any], weights: NDArray[Any], origin: NDArray[Any], moments: NDArray[Any]) -> int:
    """Add each column's weighted sum and sum of squares about ``origin`` to ``moments`` (2, d). Count non-zeros."""
    n_nonzero = 0
    for row in range(X.shape[0]):
        weight = weights[row]
        for column in range(X.shape[1]):
            difference = X[row, column] - origin[column]
            moments[0, column] += weight * difference
            moments[1, column] += weight * difference * difference
            n_nonzero += X[row, column] != 0
    return n_nonzero


@compiled(fastmath={"reassoc", "contract"})
def squared_norms(X: NDArray[Any], centre: NDArray[Any], norms: NDArray[Any]) -> None:
    """The squared distance of each row from ``centre``."""
    for row in range(X.shape[0]):
        norm = 0.0
        for column in range(X.shape[1]):
            difference = X[row, column] - centre[column]
            norm += difference * difference
        norms[row] = norm


@compiled(fastmath={"reassoc", "contract"})
def add_both_products(rows: NDArray[Any], first: int, probe: NDArray[Any], sums: NDArray[Any]) -> None:
    """Add the part that ``rows`` of a square M, from row ``first`` on, have in M' probe and M probe, to ``sums``."""
    for row in range(len(rows)):
        weight, product = probe[first + row], 0.0
        for column in range(rows.shape[1]):
            sums[0, column] += weight * rows[row, column]
            product += probe[column] * rows[row, column]
        sums[1, first + row] = product


@compiled
def gather_rows(X: NDArray[Any], picks: NDArray[Any], centre: NDArray[Any], scale: float, rows: NDArray[Any]) -> None:
    """``rows[i] = (X[picks[i]] - centre) * scale``. The padding columns are left alone."""
    for row in range(len(picks)):
        source = picks[row]
        for column in range(X.shape[1]):
            rows[row, column] = (X[source, column] - centre[column]) * scale


@intrinsic
def _transpose_square(_: Any, source: Any, start: Any, stride: Any, target: Any, to: Any, to_stride: Any) -> Any:
    line = simd.Vector(source.dtype, SQUARE).llvm

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def addresses(kind: Any, array: Any, first: Any, step: Any) -> list[Any]:
            positions = [builder.add(first, builder.mul(step, step.type(index))) for index in range(SQUARE)]
            pointers = [simd.address_of(context, builder, kind, array, position, SQUARE) for position in positions]
            return [builder.bitcast(pointer, line.as_pointer()) for pointer in pointers]

        lines = [builder.load(address, align=1, typ=line) for address in addresses(source, *values[:3])]
        masks = [ir.Constant(ir.VectorType(ir.IntType(32), SQUARE), [*range(odd, 2 * SQUARE, 2)]) for odd in (0, 1)]
        for _ in range(3):  # Three rounds of parting even elements from odd ones transpose 8 x 8.
            lines = [builder.shuffle_vector(*lines[at : at + 2], mask) for mask in masks for at in range(0, SQUARE, 2)]
        for value, address in zip(lines, addresses(target, *values[3:]), strict=True):
            builder.store(value, address, align=1)
        return context.get_dummy_value()

    return types.none(source, types.intp, types.intp, target, types.intp, types.intp), generate


@compiled
def pack_panels(rows: NDArray[Any], panels: NDArray[Any]) -> None:
    """Transpose each panel of ``rows``, which is padded to whole panels and squares, to column-major order."""
    width, depth = panel_width(rows), rows.shape[1]
    for row in range(0, rows.shape[0], SQUARE):
        corner = (row - row % width) * depth + row % width
        for column in range(0, depth, SQUARE):
            _transpose_square(rows, row * depth + column, depth, panels, corner + column * width, width)
