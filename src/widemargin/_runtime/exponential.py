"""A vector exponential: ``np.exp`` in compiled code handles one number at a time."""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from widemargin._runtime.simd import Vector, call_llvm

LOG2_E = 1 / math.log(2)

# 2**r on [-0.5, 0.5], constant term first: the Taylor series, shortened by Chebyshev economisation.
_FLOAT32_POLYNOMIAL = (1.0, 0.693147188, 0.240226509, 0.055503571, 0.00961805667, 0.00133908674, 0.000154614475)
_FLOAT64_POLYNOMIAL = (
    1.0,
    0.6931471805599453,
    0.24022650695910097,
    0.055504108664821625,
    0.009618129107606887,
    0.0013333558146406469,
    0.00015403530441738847,
    1.5252733841558449e-05,
    1.3215442586429446e-06,
    1.0178057086967843e-07,
    7.0725862145606216e-09,
    4.4558180309131894e-10,
)

# By width: bits of mantissa, the lowest exponent, and the polynomial.
# The lowest exponent leaves room for later products to stay clear of subnormal numbers, which are slow.
_FORMATS = {
    32: (23, -80.0, _FLOAT32_POLYNOMIAL),
    64: (52, -900.0, _FLOAT64_POLYNOMIAL),
}


@intrinsic
def exp2(_: Any, power: Any) -> Any:
    """``2 ** power`` in each lane, to about one unit in the last place. The result must not overflow.

    Results under 2**-80 (float32) or 2**-900 (float64) are raised to that, as is NaN.
    """
    mantissa_bits, lowest, coefficients = _FORMATS[power.bits]
    integers = Vector(types.int32 if power.bits == 32 else types.int64, power.lanes).llvm

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def constant(value: float) -> Any:
            return ir.Constant(power.llvm, [value] * power.lanes)

        clamped = builder.select(builder.fcmp_ordered(">", values[0], constant(lowest)), values[0], constant(lowest))
        # Adding this rounds to a whole number, and leaves it in the low bits of the mantissa.
        shifter = constant(1.5 * 2.0**mantissa_bits)
        shifted = builder.fadd(clamped, shifter)
        fraction = builder.fsub(clamped, builder.fsub(shifted, shifter))
        result = constant(coefficients[-1])
        for coefficient in coefficients[-2::-1]:
            result = call_llvm(
                builder, f"fmuladd.{power.suffix}", power.llvm, [result, fraction, constant(coefficient)]
            )
        exponent = builder.shl(builder.bitcast(shifted, integers), ir.Constant(integers, [mantissa_bits] * power.lanes))
        return builder.bitcast(builder.add(builder.bitcast(result, integers), exponent), power.llvm)

    return power(power), generate
