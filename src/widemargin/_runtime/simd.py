"""Explicit vectors for compiled code. LLVM lowers them to AVX-512, AVX2, SSE or NEON.

A vector has any element type and any constant number of lanes; ``VECTOR_BYTES`` is what one register holds.
Arithmetic, bitwise and comparison operators work lane by lane. A scalar operand is converted to the element type,
so ``floats * 0.5`` stays float32. Integers wrap. Only ``fma`` fuses operations, so the rest is bit-exact everywhere.

Memory operations index a contiguous array by flat position and check no bounds unless ``NUMBA_BOUNDSCHECK=1``.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

CPU_FEATURES = frozenset((get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(","))
VECTOR_BYTES = 64 if "+avx512f" in CPU_FEATURES else 32 if "+avx2" in CPU_FEATURES else 16
VECTOR_REGISTERS = 32 if CPU_FEATURES & {"+avx512f", "+neon"} else 16

_I1, _I32, _I64 = ir.IntType(1), ir.IntType(32), ir.IntType(64)
_primitive = intrinsic(prefer_literal=True)


class Vector(types.Type):
    """The Numba type of a vector. Comparisons give masks, whose element type is boolean."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(name=f"Vector({dtype}, {lanes})")

    @property
    def is_float(self) -> bool:
        return isinstance(self.dtype, types.Float)

    @property
    def is_signed(self) -> bool:
        return bool(getattr(self.dtype, "signed", False))

    @property
    def bits(self) -> int:
        return int(getattr(self.dtype, "bitwidth", 1))

    @property
    def llvm(self) -> Any:
        floats = {32: ir.FloatType(), 64: ir.DoubleType()}
        return ir.VectorType(floats[self.bits] if self.is_float else ir.IntType(self.bits), self.lanes)

    @property
    def suffix(self) -> str:
        """How LLVM spells the type in the name of an intrinsic."""
        return f"v{self.lanes}{'f' if self.is_float else 'i'}{self.bits}"


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def call_llvm(builder: Any, name: str, result: Any, arguments: list[Any], **options: Any) -> Any:
    """Emit a call of the intrinsic ``llvm.<name>``."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), arguments, **options)


def _shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    picks = list(picks)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_I32, len(picks)), picks))


def as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    """Emit ``value``, of Numba type ``kind``, as a ``vector``: a scalar fills every lane."""
    if isinstance(kind, Vector):
        return value
    element = context.cast(builder, value, kind, vector.dtype)
    first = builder.insert_element(ir.Constant(vector.llvm, ir.Undefined), element, _I32(0))
    return _shuffle(builder, first, first, [0] * vector.lanes)


def _common(*kinds: Any) -> Vector | None:
    """The one vector type among operands that are otherwise scalars."""
    vectors = {kind for kind in kinds if not isinstance(kind, types.Number | types.Boolean)}
    vector = vectors.pop() if len(vectors) == 1 else None
    return vector if isinstance(vector, Vector) else None


def _lanewise(emit: Callable[..., Any], *kinds: Any, gives_mask: bool = False) -> Any:
    """Signature and generator of an operation ``emit(builder, vector, *operands)``."""
    vector = _common(*kinds)
    if vector is None:
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [as_vector(context, builder, *pair, vector) for pair in zip(values, signature.args, strict=True)]
        return emit(builder, vector, *operands)

    return (Vector(types.boolean, vector.lanes) if gives_mask else vector)(*map(types.unliteral, kinds)), generate


def _define_operator(functions: list[Any], emit: Callable[..., Any], arity: int = 2, gives_mask: bool = False) -> None:
    class Typing(AbstractTemplate):
        def generic(self, kinds: Any, keywords: Any) -> Any:
            found = _lanewise(emit, *kinds, gives_mask=gives_mask)
            return found and found[0]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _lanewise(emit, *signature.args)[1](context, builder, signature, values)

    patterns = [(Vector,)] if arity == 1 else [(Vector, Vector), (Vector, types.Number), (types.Number, Vector)]
    for function in functions:
        infer_global(function)(type("VectorOperator", (Typing,), {"key": function}))
        for pattern in patterns:
            lower_builtin(function, *pattern)(generate)


def _instruction(on_floats: str, on_signed: str, on_unsigned: str = "") -> Callable[..., Any]:
    def emit(builder: Any, vector: Vector, *operands: Any) -> Any:
        name = on_floats if vector.is_float else on_signed if vector.is_signed else on_unsigned or on_signed
        return getattr(builder, name)(*operands)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    emit = _instruction("fcmp_unordered" if symbol == "!=" else "fcmp_ordered", "icmp_signed", "icmp_unsigned")
    return lambda builder, vector, x, y: emit(builder, vector, symbol, x, y)


for _name, _instructions in {
    "add": ("fadd", "add"),
    "sub": ("fsub", "sub"),
    "mul": ("fmul", "mul"),
    "truediv": ("fdiv", ""),
    "and": ("", "and_"),
    "or": ("", "or_"),
    "xor": ("", "xor"),
    "lshift": ("", "shl"),
    "rshift": ("", "ashr", "lshr"),
}.items():
    _define_operator([getattr(operator, f"__{form}{_name}__") for form in ("", "i")], _instruction(*_instructions))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define_operator([getattr(operator, _name)], _comparison(_symbol), gives_mask=True)
_define_operator([operator.neg], _instruction("fneg", "neg"), arity=1)
_define_operator([operator.invert], _instruction("", "not_"), arity=1)


def _check_position(context: Any, builder: Any, position: Any, size: Any) -> None:
    if config.BOUNDSCHECK:
        with builder.if_then(builder.icmp_unsigned(">=", position, size), likely=False):
            context.call_conv.return_user_exc(builder, IndexError, ("vector access is out of bounds",))


def address_of(context: Any, builder: Any, kind: Any, array: Any, index: Any, count: int = 1) -> Any:
    """Emit the address of ``count`` elements at a flat ``index`` (intp) of an array of Numba type ``kind``."""
    fields = context.make_array(kind)(context, builder, array)
    _check_position(context, builder, index, fields.nitems)
    _check_position(context, builder, builder.add(index, index.type(count - 1)), fields.nitems)
    return builder.gep(fields.data, [index], inbounds=True)


def _vector_of(source: Any, lanes: Any = None) -> Vector | None:
    """The vector type with the elements of an array, vector or NumPy type; by default one register's worth."""
    if isinstance(source, types.Array) and source.layout == "A":
        return None
    if lanes is None or isinstance(lanes, types.NoneType | types.Omitted):
        return source if isinstance(source, Vector) else Vector(source.dtype, VECTOR_BYTES * 8 // source.dtype.bitwidth)
    return Vector(source.dtype, lanes.literal_value) if isinstance(lanes, types.IntegerLiteral) else None


@_primitive
def lanes_of(_: Any, like: Any) -> Any:
    """The lanes of a vector, or how many of an array's elements fill a register. LLVM sees a constant."""
    vector: Any = _vector_of(like)
    return types.intp(like), lambda context, builder, signature, values: _I64(vector.lanes)


@_primitive
def load(_: Any, array: Any, index: Any, lanes: Any = None) -> Any:
    """``array[index : index + lanes]``; by default one register's worth."""
    vector = _vector_of(array, lanes)
    if vector is None:
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = address_of(context, builder, array, values[0], values[1], vector.lanes)
        return builder.load(builder.bitcast(address, vector.llvm.as_pointer()), align=1, typ=vector.llvm)

    return vector(array, types.intp, lanes or types.none), generate


@_primitive
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """``array[index : index + lanes] = vector``."""
    if _vector_of(array) is None or array.dtype != vector.dtype or not array.mutable:
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = address_of(context, builder, array, values[0], values[1], vector.lanes)
        builder.store(values[2], builder.bitcast(address, vector.llvm.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.none(array, types.intp, vector), generate


@_primitive
def element(_: Any, array: Any, index: Any) -> Any:
    """The scalar at a flat index, without the test for a negative index that ``array[index]`` makes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.unpack_value(builder, array.dtype, address_of(context, builder, array, *values))

    return (array.dtype(array, types.intp), generate) if array.layout != "A" else None


@_primitive
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring ``array[index]`` into the cache. Any index is harmless."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
        pointer = builder.bitcast(address, cgutils.voidptr_t)
        call_llvm(builder, "prefetch.p0", ir.VoidType(), [pointer, _I32(0), _I32(3), _I32(1)])
        return context.get_dummy_value()

    return types.none(array, types.intp), generate


@_primitive
def splat(_: Any, value: Any, like: Any, lanes: Any = None) -> Any:
    """``value`` in every lane. ``like`` is a vector, an array or a type such as ``np.float32``."""
    vector = _vector_of(like, lanes)
    if vector is None:
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return as_vector(context, builder, values[0], signature.args[0], vector)

    return vector(types.unliteral(value), like, lanes or types.none), generate


@_primitive
def lane_numbers(_: Any, like: Any, lanes: Any = None) -> Any:
    """The vector 0, 1, 2, ..."""
    vector = _vector_of(like, lanes)
    return vector and (vector(like, lanes or types.none), lambda *_: vector.llvm(list(range(vector.lanes))))


@_primitive
def lane(_: Any, vector: Any, index: Any) -> Any:
    """One lane of a vector."""
    return vector.dtype(vector, types.intp), lambda context, builder, _, values: builder.extract_element(*values)


@_primitive
def shuffle(_: Any, first: Any, second: Any, start: Any, step: Any, lanes: Any) -> Any:
    """``concatenate([first, second])[start::step][:lanes]``, for constant ``start``, ``step`` and ``lanes``."""
    if first != second or not all(isinstance(number, types.IntegerLiteral) for number in (start, step, lanes)):
        return None
    picks = [start.literal_value + step.literal_value * index for index in range(lanes.literal_value)]
    signature = Vector(first.dtype, len(picks))(first, second, start, step, lanes)
    return signature, lambda context, builder, _, values: _shuffle(builder, values[0], values[1], picks)


@_primitive
def convert(_: Any, vector: Any, like: Any) -> Any:
    """The same values in the element type of ``like``, as C would cast them. A true mask lane becomes 1."""
    target = Vector(like.dtype, vector.lanes)
    if vector.is_float != target.is_float:
        signed = vector.is_signed or target.is_signed
        name = ("fptosi" if signed else "fptoui") if vector.is_float else ("sitofp" if signed else "uitofp")
    elif target.bits > vector.bits:
        name = "fpext" if vector.is_float else "sext" if vector.is_signed else "zext"
    else:
        name = "bitcast" if target.bits == vector.bits else "fptrunc" if vector.is_float else "trunc"
    return target(vector, like), lambda context, builder, _, values: getattr(builder, name)(values[0], target.llvm)


@_primitive
def reinterpret(_: Any, vector: Any, like: Any) -> Any:
    """The same bits, read in the element type of ``like``."""
    target = Vector(like.dtype, vector.lanes * vector.bits // like.dtype.bitwidth)
    return target(vector, like), lambda context, builder, _, values: builder.bitcast(values[0], target.llvm)


@_primitive
def where(_: Any, mask: Any, x: Any, y: Any) -> Any:
    """``x`` in the lanes where ``mask`` holds and ``y`` elsewhere. One of the two may be a scalar."""
    found = _lanewise(lambda builder, vector, *operands: operands, x, y)
    if found is None:
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(values[0], *found[1](context, builder, found[0], values[1:]))

    return found[0].return_type(mask, *found[0].args), generate


def _chooser(symbol: str) -> Callable[..., Any]:
    return lambda builder, vector, x, y: builder.select(_comparison(symbol)(builder, vector, x, y), x, y)


def _float_intrinsic(name: str) -> Callable[..., Any]:
    return lambda builder, vector, *operands: call_llvm(builder, f"{name}.{vector.suffix}", vector.llvm, [*operands])


@_primitive
def minimum(_: Any, x: Any, y: Any) -> Any:
    """The smaller in each lane; ``y`` where either is NaN."""
    return _lanewise(_chooser("<"), x, y)


@_primitive
def maximum(_: Any, x: Any, y: Any) -> Any:
    """The larger in each lane; ``y`` where either is NaN."""
    return _lanewise(_chooser(">"), x, y)


@_primitive
def fma(_: Any, x: Any, y: Any, z: Any) -> Any:
    """``x * y + z`` on floats, fused where the processor can."""
    return _lanewise(_float_intrinsic("fmuladd"), x, y, z)


@_primitive
def sqrt(_: Any, x: Any) -> Any:
    """The correctly rounded square root of each float."""
    return _lanewise(_float_intrinsic("sqrt"), x)


@_primitive
def absolute(_: Any, x: Any) -> Any:
    """The absolute value of each float."""
    return _lanewise(_float_intrinsic("fabs"), x)


def _reduction(vector: Vector, emit: Callable[..., Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value, lanes = values[0], vector.lanes
        while lanes > 1:
            lanes //= 2
            halves = (_shuffle(builder, value, value, range(start, start + lanes)) for start in (0, lanes))
            value = emit(builder, vector, *halves)
        return builder.extract_element(value, _I32(0))

    return vector.dtype(vector), generate


@_primitive
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, in the element type."""
    return _reduction(vector, _instruction("fadd", "add"))


@_primitive
def largest(_: Any, vector: Any) -> Any:
    """The largest lane."""
    return _reduction(vector, _chooser(">"))


@_primitive
def smallest(_: Any, vector: Any) -> Any:
    """The smallest lane."""
    return _reduction(vector, _chooser("<"))


@_primitive
def bits(_: Any, mask: Any) -> Any:
    """A mask as an int64, lane 0 in the lowest bit."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.lanes)), _I64)

    return types.int64(mask), generate


@_primitive
def mask_from_bits(_: Any, value: Any, lanes: Any) -> Any:
    """The inverse of ``bits``."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    mask = Vector(types.boolean, lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(builder.trunc(values[0], ir.IntType(mask.lanes)), mask.llvm)

    return mask(types.int64, lanes), generate


@_primitive
def lowest_bit(_: Any, value: Any) -> Any:
    """The position of the lowest set bit of an int64; 64 for zero."""
    return types.int64(types.int64), lambda context, builder, _, values: builder.cttz(values[0], _I1(0))


@_primitive
def count_bits(_: Any, value: Any) -> Any:
    """The number of set bits of an int64."""
    return types.int64(types.int64), lambda context, builder, _, values: builder.ctpop(values[0])
