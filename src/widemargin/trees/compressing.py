"""Storing the chosen lanes of a vector side by side, which partitions rows without a branch."""

from typing import Any

import numpy as np
from numba.extending import intrinsic

from widemargin._runtime.jit import inlined
from widemargin._runtime.simd import VECTOR_BYTES, call_llvm, convert, count_bits, load, mask_from_bits, shuffle, store

# With narrower registers, a scalar loop is quicker.
HAS_COMPRESS = VECTOR_BYTES >= 32
_KEPT_FIRST = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, kind="stable").astype(np.uint8).ravel()


@intrinsic
def _compress(_: Any, vector: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name = f"experimental.vector.compress.{vector.suffix}"
        return call_llvm(builder, name, vector.llvm, [*values, vector.llvm(None)])

    return vector(vector, mask), generate


@intrinsic
def _permute(_: Any, vector: Any, picks: Any) -> Any:
    """``vector[picks]``, in a form that LLVM turns into one instruction."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = values[0]
        for lane in map(picks.llvm.element, range(vector.lanes)):
            picked = builder.extract_element(values[0], builder.extract_element(values[1], lane))
            result = builder.insert_element(result, picked, lane)
        return result

    return vector(vector, picks), generate


@inlined
def store_kept(out: Any, at: int, block: Any, kept: int) -> int:
    """Store those of 16 32-bit lanes whose bit is set in `kept`, and return their end. It spoils up to ``at + 16``."""
    if VECTOR_BYTES == 64:
        store(out, at, _compress(block, mask_from_bits(kept, 16)))
    else:
        low, high = kept & 255, kept >> 8
        store(out, at, _permute(shuffle(block, block, 0, 1, 8), convert(load(_KEPT_FIRST, 8 * low, 8), np.int32)))
        second = _permute(shuffle(block, block, 8, 1, 8), convert(load(_KEPT_FIRST, 8 * high, 8), np.int32))
        store(out, at + count_bits(low), second)
    return at + count_bits(kept)
