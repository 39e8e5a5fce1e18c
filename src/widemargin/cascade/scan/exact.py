"""The cascade on blocks of windows, in OpenCV's arithmetic: float32 features and float64 stage sums."""

from typing import Any, NamedTuple

import numpy as np

from widemargin._runtime.jit import compiled, inlined
from widemargin._runtime.simd import bits, convert, element, load, reinterpret, splat, sqrt, store, where
from widemargin.cascade.model import Cascade
from widemargin.features.haar import HaarPool
from widemargin.features.kernels import HAAR_CORNERS, LANES, LBP_CORNERS, haar_response, lbp_code

# A node's row in `reals`: three rectangle weights, then these.
_THRESHOLD, _LEFT_LEAF, _RIGHT_LEAF, _REALS = range(3, 7)
# A node's row in `integers`: eight words of an LBP subset, then these.
_LEFT_CHILD, _RIGHT_CHILD, _IS_ROOT, _IS_LAST, _INTEGERS = range(8, 13)


class Program(NamedTuple):
    """A cascade's nodes, flattened in order. ``stage_starts`` has each stage's first node, and then their number."""

    reals: np.ndarray
    integers: np.ndarray
    stage_starts: np.ndarray
    pass_marks: np.ndarray
    haar: bool
    soft: bool


def build_program(cascade: Cascade) -> Program:
    """All that ``run_stages`` needs of a cascade, but for the offsets of its corners."""
    n_nodes, bounds = len(cascade.node_features), np.append(0, cascade.tree_ends)
    reals, integers = np.zeros((n_nodes, _REALS), np.float32), np.zeros((n_nodes, _INTEGERS), np.int32)
    integers[:, _LEFT_CHILD:_IS_ROOT], reals[:, _LEFT_LEAF:] = cascade.branches()
    integers[bounds[:-1], _IS_ROOT] = integers[bounds[1:] - 1, _IS_LAST] = 1
    if isinstance(cascade.features, HaarPool):
        reals[:, :_THRESHOLD], reals[:, _THRESHOLD] = cascade.features.weights[cascade.node_features], cascade.splits
    else:
        integers[:, :_LEFT_CHILD] = cascade.splits.view(np.int32)
    starts = bounds[np.append(0, cascade.stage_ends)].astype(np.int64)
    return Program(reals.ravel(), integers.ravel(), starts, cascade.pass_marks, not cascade.is_lbp, cascade.soft)


@inlined
def inverse_norms(total: Any, squares: Any, area: int, min_contrast: float) -> Any:
    """1 / (area x standard deviation) as float32, and the bits of the windows that have more than ``min_contrast``."""
    total = convert(total, np.float64)
    spread = convert(reinterpret(squares, np.uint32), np.float64) * area - total * total
    inverse = convert(1.0 / sqrt(spread), np.float32)
    # Without any spread the inverse is infinite or NaN, and fails this test.
    return inverse, bits(convert(inverse, np.float64) * area < 1 / min_contrast)


@inlined
def _in_subset(code: Any, words: np.ndarray, first: int) -> Any:
    odd, zero = (code & 32) != 0, splat(0, code)
    first_pair = where(odd, zero + element(words, first + 1), element(words, first))
    second_pair = where(odd, zero + element(words, first + 3), element(words, first + 2))
    third_pair = where(odd, zero + element(words, first + 5), element(words, first + 4))
    fourth_pair = where(odd, zero + element(words, first + 7), element(words, first + 6))
    later = (code & 64) != 0
    word = where(code >= 128, where(later, fourth_pair, third_pair), where(later, second_pair, first_pair))
    return ((word >> (code & 31)) & 1) != 0


@compiled(_nrt=False)
def run_stages(
    program: Program,
    offsets: np.ndarray,
    sums: np.ndarray,
    short_sums: np.ndarray,
    norms: np.ndarray,
    blocks: np.ndarray,
    count: int,
    first_stage: int,
    end_stage: int,
    scores: np.ndarray,
) -> None:
    """Clear the bits of the windows that these stages reject.

    ``norms`` has the inverse norm at each position. LBP reads ``short_sums``, the low halves of ``sums``, unless it is
    empty. After the cascade's last stage, ``scores`` has a vector for each block with survivors.
    """
    reals, integers = program.reals, program.integers
    for block in range(count):
        position, alive = element(blocks, 2 * block), element(blocks, 2 * block + 1)
        if alive == 0:
            continue
        norm = load(norms, position, LANES)
        score, leaf, reached = splat(0, np.float64, LANES), splat(0, norm), splat(0, np.int32, LANES)
        for stage in range(first_stage, end_stage):
            if not program.soft:
                score = splat(0, score)
            for node in range(element(program.stage_starts, stage), element(program.stage_starts, stage + 1)):
                real, integer = node * _REALS, node * _INTEGERS
                if program.haar:
                    value = haar_response(sums, position, offsets, node * HAAR_CORNERS, reals, real) * norm
                    left = value < element(reals, real + _THRESHOLD)
                elif len(short_sums):
                    code = lbp_code(short_sums, position, offsets, node * LBP_CORNERS, splat(0, short_sums, LANES))
                    left = _in_subset(convert(code, np.int32), integers, integer)
                else:
                    wide_code = lbp_code(sums, position, offsets, node * LBP_CORNERS, reached)
                    left = _in_subset(wide_code, integers, integer)
                outcome = where(
                    left, element(reals, real + _LEFT_LEAF), splat(element(reals, real + _RIGHT_LEAF), norm)
                )
                is_root, is_last = element(integers, integer + _IS_ROOT), element(integers, integer + _IS_LAST)
                if is_root and is_last:
                    score += convert(outcome, np.float64)
                    continue
                # Every node of a tree is evaluated, parents first, and counts for the windows that reach it.
                right_child = splat(element(integers, integer + _RIGHT_CHILD), reached)
                child = where(left, element(integers, integer + _LEFT_CHILD), right_child)
                if is_root:
                    leaf, reached = outcome, child
                else:
                    leaf, reached = where(reached == node, outcome, leaf), where(reached == node, child, reached)
                if is_last:
                    score += convert(leaf, np.float64)
            alive &= bits(score >= element(program.pass_marks, stage))
            if alive == 0:
                break
        blocks[2 * block + 1] = alive
        if alive != 0 and end_stage == len(program.pass_marks):
            store(scores, block * LANES, score)
