"""The few machine operations that the tree engine needs beyond `widemargin._runtime.simd`."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from widemargin._runtime.simd import Vector, address_of

# In compiled code, `int` would leave a narrow or unsigned integer as it is.
as_int: Callable[[Any], int] = np.int64  # type: ignore[assignment]


@intrinsic
def put(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write at a flat index, without the test for a negative index that ``array[index] = value`` makes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], address_of(context, builder, array, *values[:2]))
        return context.get_dummy_value()

    return (types.none(array, types.intp, array.dtype), generate) if array.mutable and array.layout != "A" else None


def _picker(picks: list[int], n_vectors: int = 1) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(picks)), picks)
    return lambda context, builder, _, values: builder.shuffle_vector(values[0], values[n_vectors - 1], mask)


def reordering(picks: list[int]) -> Any:
    """An intrinsic that gives ``vector[picks]``."""
    return intrinsic(lambda _, vector: (vector(vector), _picker(picks)))


@intrinsic
def interleave(_: Any, first: Any, second: Any) -> Any:
    """The vector first[0], second[0], first[1], second[1], ..."""
    picks = [lane + half for lane in range(first.lanes) for half in (0, first.lanes)]
    return Vector(first.dtype, len(picks))(first, first), _picker(picks, n_vectors=2)


@intrinsic
def repeat_last_pair(_: Any, vector: Any) -> Any:
    """The last two lanes, in every pair of lanes."""
    return vector(vector), _picker([vector.lanes - 2 + lane % 2 for lane in range(vector.lanes)])


@intrinsic(prefer_literal=True)
def every_fourth(_: Any, words: Any, first: Any) -> Any:
    """``words[first::4]`` of four registers, in the order that needs no move between their 16-byte parts."""
    if not isinstance(first, types.IntegerLiteral):
        return None
    lanes = words.lanes // 4
    picks = [first.literal_value + part + lanes * register for part in range(0, lanes, 4) for register in range(4)]
    return Vector(words.dtype, lanes)(words, first), _picker(picks)


@intrinsic(prefer_literal=True)
def alternate(_: Any, first: Any, second: Any, run: Any) -> Any:
    """Runs of this many lanes from each vector in turn, all in their own places: one blend."""
    if not isinstance(run, types.IntegerLiteral):
        return None
    picks = [lane + first.lanes * (lane // run.literal_value % 2) for lane in range(first.lanes)]
    return first(first, first, run), _picker(picks, n_vectors=2)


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
