"""Kernel functions, applied to vectors of dot products.

Rows are centred and scaled beforehand, and each has an offset, so that every kernel is a function of the one number
t = x.z + offset(x) + offset(z): t itself (linear), t**degree (polynomial), 2**t (RBF) or tanh(t) (sigmoid).
"""

from typing import Any, NamedTuple

from numba import types
from numba.extending import intrinsic

from widemargin._runtime import simd
from widemargin._runtime.exponential import LOG2_E, exp2
from widemargin._runtime.jit import inlined

LINEAR, POLYNOMIAL, RBF, SIGMOID = range(4)
KINDS = {"linear": LINEAR, "poly": POLYNOMIAL, "rbf": RBF, "sigmoid": SIGMOID}

# A panel is as many rows as fill four registers (two, where there are only 16). Six running sums of that width
# then take 24 of 32 registers, or 12 of 16.
PANEL_BYTES = max(64, simd.VECTOR_BYTES * simd.VECTOR_REGISTERS // 8)


class Kernel(NamedTuple):
    """A kernel with scikit-learn's parameters. ``kind`` is LINEAR, POLYNOMIAL, RBF or SIGMOID."""

    kind: int
    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 1


@intrinsic
def panel_width(_: Any, array: Any) -> Any:
    """The rows in a panel of this array's element type, as a constant."""
    width = PANEL_BYTES * 8 // array.dtype.bitwidth
    return types.IntegerLiteral(width)(array), lambda context, *_: context.get_constant(types.intp, width)


@inlined
def apply_kernel(kernel: Kernel, values: Any, start: int, stop: int) -> None:
    """Replace each t in ``values[start:stop]``, a whole number of panels, by its kernel value."""
    width = panel_width(values)
    position = start
    if kernel.kind == RBF:
        while position < stop:
            simd.store(values, position, exp2(simd.load(values, position, width)))
            position += width
    elif kernel.kind != LINEAR:
        while position < stop:
            t = simd.load(values, position, width)
            if kernel.kind == SIGMOID:
                decay = exp2(simd.absolute(t) * (-2 * LOG2_E))
                result = simd.where(t < 0, decay - 1, 1 - decay) / (1 + decay)
            else:
                result, remaining = simd.splat(1, t), kernel.degree
                while remaining:
                    if remaining & 1:
                        result = result * t
                    t, remaining = t * t, remaining >> 1
            simd.store(values, position, result)
            position += width
