"""Vector operations that only image code needs."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from widemargin._runtime.simd import CPU_FEATURES, Vector, address_of, as_vector, call_llvm

_I32 = ir.IntType(32)

# How many uint16 a single shuffle can pick from, where there is such an instruction.
SHUFFLE_REACH = 64 if "+avx512bw" in CPU_FEATURES else 0
_MULTIPLY_HIGH = (
    ("x86.avx512.pmulh.w.512", 32) if SHUFFLE_REACH else ("x86.avx2.pmulh.w", 16) if "+avx2" in CPU_FEATURES else None
)


def _picks(indices: Any) -> Any:
    return ir.Constant(ir.VectorType(_I32, len(indices)), list(indices))


def _split(builder: Any, value: Any, lanes: int) -> list[Any]:
    spans = [range(start, start + lanes) for start in range(0, value.type.count, lanes)]
    return [builder.shuffle_vector(value, value, _picks(span)) for span in spans]


def _join(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        both = _picks(range(2 * parts[0].type.count))
        parts = [builder.shuffle_vector(*parts[index : index + 2], both) for index in range(0, len(parts), 2)]
    return parts[0]


@intrinsic
def running_sum(_: Any, vector: Any) -> Any:
    """Each lane plus all the lanes before it."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total, distance, lanes = values[0], 1, vector.lanes
        # For plain zeros LLVM picks an expanding move, which on AMD waits for the last sum (five times slower).
        nothing = vector.llvm([-0.0 if vector.is_float else 0] * lanes)
        while distance < lanes:
            moved = builder.shuffle_vector(nothing, total, _picks(range(lanes - distance, 2 * lanes - distance)))
            total, distance = (builder.fadd if vector.is_float else builder.add)(total, moved), 2 * distance
        return total

    return vector(vector), generate


@intrinsic
def multiply_high(_: Any, vector: Any, factor: Any) -> Any:
    """``(vector * factor) >> 16`` for int16 lanes, without overflow."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if not _MULTIPLY_HIGH:
            wide = ir.VectorType(_I32, vector.lanes)
            factors = as_vector(context, builder, values[1], factor, vector)
            product = builder.mul(builder.sext(values[0], wide), builder.sext(factors, wide))
            return builder.trunc(builder.ashr(product, wide([16] * vector.lanes)), vector.llvm)
        # LLVM finds the instruction in the above too, but in a loop it first widens the vector and then narrows it.
        name, lanes = _MULTIPLY_HIGH
        factors = as_vector(context, builder, values[1], factor, Vector(vector.dtype, lanes))
        parts = _split(builder, values[0], lanes)
        return _join(builder, [call_llvm(builder, name, factors.type, [part, factors]) for part in parts])

    return vector(vector, factor), generate


@intrinsic
def gather_pairs(_: Any, array: Any, start: Any, offsets: Any) -> Any:
    """For each lane, the uint16 ``array[start + offset]`` and the next, as the halves of an int32."""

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
        address = builder.bitcast(
            address_of(context, builder, array, values[0], values[1], SHUFFLE_REACH), words.as_pointer()
        )
        low, high = (builder.load(builder.gep(address, [_I32(half)]), align=1, typ=words) for half in (0, 1))
        twice = builder.or_(values[2], builder.shl(values[2], offsets.llvm([16] * offsets.lanes)))
        indices = builder.bitcast(builder.add(twice, offsets.llvm([1 << 16] * offsets.lanes)), words)
        picked = call_llvm(builder, "x86.avx512.vpermi2var.hi.512", words, [low, indices, high])
        return builder.bitcast(picked, offsets.llvm)

    return offsets(array, types.intp, offsets), generate


@intrinsic
def interleave(_: Any, even: Any, odd: Any) -> Any:
    """The two halves of ``even[0], odd[0], even[1], odd[1], ...``."""
    result = types.UniTuple(even, 2)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        order = [index // 2 + index % 2 * even.lanes for index in range(2 * even.lanes)]
        halves = [builder.shuffle_vector(*values, _picks(part)) for part in (order[: even.lanes], order[even.lanes :])]
        return context.make_tuple(builder, result, halves)

    return result(even, odd), generate


@intrinsic
def load_runs(_: Any, array: Any, starts: Any, offset: Any, like: Any) -> Any:
    """A vector like ``like``, made of equal runs of ``array``: one at each of ``starts``, plus ``offset``."""
    run = Vector(like.dtype, like.lanes // len(starts))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = []
        for index in range(len(starts)):
            start = builder.extract_value(values[1], index)
            address_of(context, builder, array, values[0], builder.add(start, values[2]), run.lanes)  # Bounds check.
            # In two steps, so that the first leaves the caller's loop and the second becomes an addressing mode.
            base = builder.gep(context.make_array(array)(context, builder, values[0]).data, [start])
            address = builder.bitcast(builder.gep(base, [values[2]]), run.llvm.as_pointer())
            parts.append(builder.load(address, align=1, typ=run.llvm))
        return _join(builder, parts)

    return like(array, starts, types.intp, like), generate


@intrinsic
def split_runs(_: Any, vector: Any, starts: Any) -> Any:
    """The runs that ``load_runs`` joined, as a tuple."""
    result = types.UniTuple(Vector(vector.dtype, vector.lanes // len(starts)), len(starts))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_tuple(builder, result, _split(builder, values[0], result.dtype.lanes))

    return result(vector, starts), generate
