"""Atomic operations on an element of an integer array, for threads that share work inside compiled code.

Threads that coordinate this way should claim work, not be assigned it: a helper may start late or never.
"""

import platform
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from widemargin._runtime.simd import address_of, call_llvm


@intrinsic
def fetch_add(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Add ``value`` to ``array[index]`` and return what it held before."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.atomic_rmw("add", address_of(context, builder, array, *values[:2]), values[2], "seq_cst")

    return array.dtype(array, types.intp, array.dtype), generate


@intrinsic
def compare_and_swap(_: Any, array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Set ``array[index]`` to ``value`` if it holds ``expected``, and say whether it did."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = address_of(context, builder, array, *values[:2])
        return builder.extract_value(builder.cmpxchg(address, values[2], values[3], "seq_cst"), 1)

    return types.boolean(array, types.intp, array.dtype, array.dtype), generate


@intrinsic
def atomic_load(_: Any, array: Any, index: Any) -> Any:
    """Read ``array[index]``, and see all that its writer wrote before."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = address_of(context, builder, array, *values)
        return builder.load_atomic(
            address, "acquire", array.dtype.bitwidth // 8, typ=context.get_value_type(array.dtype)
        )

    return array.dtype(array, types.intp), generate


@intrinsic
def atomic_store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write ``array[index]``, and publish all that this thread wrote before."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.atomic_rmw("xchg", address_of(context, builder, array, *values[:2]), values[2], "seq_cst")
        return context.get_dummy_value()

    return types.none(array, types.intp, array.dtype), generate


@intrinsic
def pause(_: Any) -> Any:
    """Tell the processor that this thread is waiting in a loop."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if platform.machine() in ("x86_64", "AMD64"):
            call_llvm(builder, "x86.sse2.pause", ir.VoidType(), [])
        return context.get_dummy_value()

    return types.none(), generate
