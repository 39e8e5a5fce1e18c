"""The few machine operations that the tree engine needs beyond `widemargin._runtime.simd`."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from widemargin._runtime.simd import CPU_FEATURES, Vector, address_of, call_llvm

# Without its own instruction, `compress` is correct but slower than a scalar loop.
HAS_COMPRESS = "+avx512f" in CPU_FEATURES
# In compiled code, `int` would leave a narrow or unsigned integer as it is.
as_int: Callable[[Any], int] = np.int64  # type: ignore[assignment]


@intrinsic
def put(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write at a flat index, without the test for a negative index that ``array[index] = value`` makes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], address_of(context, builder, array, *values[:2]))
        return context.get_dummy_value()

    return (types.none(array, types.intp, array.dtype), generate) if array.mutable and array.layout != "A" else None


def _picker(picks: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(picks)), picks)
    return lambda context, builder, _, values: builder.shuffle_vector(values[0], values[-1], mask)


@intrinsic
def interleave(_: Any, first: Any, second: Any) -> Any:
    """The vector first[0], second[0], first[1], second[1], ..."""
    picks = [lane + half for lane in range(first.lanes) for half in (0, first.lanes)]
    return Vector(first.dtype, len(picks))(first, first), _picker(picks)


@intrinsic
def repeat_last_pair(_: Any, vector: Any) -> Any:
    """The last two lanes, in every pair of lanes."""
    return vector(vector), _picker([vector.lanes - 2 + lane % 2 for lane in range(vector.lanes)])


@intrinsic
def compress(_: Any, vector: Any, mask: Any) -> Any:
    """The lanes where `mask` holds, moved to the front in order, and then zeros."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name = f"experimental.vector.compress.{vector.suffix}"
        return call_llvm(builder, name, vector.llvm, [*values, vector.llvm(None)])

    return vector(vector, mask), generate


@intrinsic
def float_bits(_: Any, value: Any) -> Any:
    """The bits of a float64, as an int64."""
    return types.int64(types.float64), lambda context, builder, _, values: builder.bitcast(values[0], ir.IntType(64))


@intrinsic
def float_from_bits(_: Any, value: Any) -> Any:
    """The inverse of `float_bits`."""
    return types.float64(types.int64), lambda context, builder, _, values: builder.bitcast(values[0], ir.DoubleType())


@intrinsic
def yield_core(_: Any) -> Any:
    """Let another thread run on this core."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name = "SwitchToThread" if os.name == "nt" else "sched_yield"
        builder.call(cgutils.get_or_insert_function(builder.module, ir.FunctionType(ir.IntType(32), []), name), [])
        return context.get_dummy_value()

    return types.none(), generate
