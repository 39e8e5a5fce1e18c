"""Vector operations that only image code needs."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from widemargin._runtime.simd import CPU_FEATURES, Vector, address_of, as_vector, call_llvm

_I32 = ir.IntType(32)

# How many uint16 a single shuffle can pick from, where there is such an instruction.
SHUFFLE_REACH = 64 if "+avx512bw" in CPU_FEATURES else 0


def _picks(indices: Any) -> Any:
    return ir.Constant(ir.VectorType(_I32, len(indices)), list(indices))


@intrinsic
def running_sum(_: Any, vector: Any) -> Any:
    """Each integer lane plus all the lanes before it."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total, distance, lanes = values[0], 1, vector.lanes
        while distance < lanes:
            moved = builder.shuffle_vector(
                vector.llvm(None), total, _picks(range(lanes - distance, 2 * lanes - distance))
            )
            total, distance = builder.add(total, moved), 2 * distance
        return total

    return vector(vector), generate


@intrinsic
def multiply_high(_: Any, vector: Any, factor: Any) -> Any:
    """``(vector * factor) >> 16`` for int16 lanes, without overflow."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = ir.VectorType(_I32, vector.lanes)
        factors = as_vector(context, builder, values[1], factor, vector)
        product = builder.mul(builder.sext(values[0], wide), builder.sext(factors, wide))
        return builder.trunc(builder.ashr(product, wide([16] * vector.lanes)), vector.llvm)

    return vector(vector, factor), generate


@intrinsic
def gather_pairs(_: Any, array: Any, start: Any, offsets: Any) -> Any:
    """For each lane's ``i = start + offset``, the int32 whose halves are the uint16 ``array[i]`` and ``array[i + 1]``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = ir.Constant(offsets.llvm, ir.Undefined)
        for lane in range(offsets.lanes):
            offset = builder.zext(builder.extract_element(values[2], _I32(lane)), values[1].type)
            address = address_of(context, builder, array, values[0], builder.add(values[1], offset), 2)
            pair = builder.load(builder.bitcast(address, _I32.as_pointer()), align=1, typ=_I32)
            pairs = builder.insert_element(pairs, pair, _I32(lane))
        return pairs

    return offsets(array, types.intp, offsets), generate


@intrinsic
def shuffle_pairs(_: Any, array: Any, start: Any, offsets: Any) -> Any:
    """``gather_pairs`` for offsets under ``SHUFFLE_REACH - 1``. It reads that many elements, whichever it picks."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if not SHUFFLE_REACH:
            return values[2]
        words = Vector(types.uint16, SHUFFLE_REACH // 2).llvm
        address = builder.bitcast(address_of(context, builder, array, *values[:2], SHUFFLE_REACH), words.as_pointer())
        low, high = (builder.load(builder.gep(address, [_I32(half)]), align=1, typ=words) for half in (0, 1))
        twice = builder.or_(values[2], builder.shl(values[2], offsets.llvm([16] * offsets.lanes)))
        indices = builder.bitcast(builder.add(twice, offsets.llvm([1 << 16] * offsets.lanes)), words)
        picked = call_llvm(builder, "x86.avx512.vpermi2var.hi.512", words, [low, indices, high])
        return builder.bitcast(picked, offsets.llvm)

    return offsets(array, types.intp, offsets), generate
