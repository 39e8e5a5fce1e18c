"""A 16-bit upper bound on the scores of Haar stages, which rejects only windows that exact arithmetic would reject.

A feature with integer weights has an integer response v, and a node compares it with threshold x area x sigma.
A response that fits 16 bits is exact in wrapping 16-bit integrals, which halves the bytes loaded and needs no
conversion to floats. Larger features read integrals without their low bits, and allow for what was dropped.
Thresholds are rounded so that a doubtful window may go either way, and takes the better leaf. Leaves are rounded up.
``screen_program`` does the rounding.
"""

from typing import Any, NamedTuple

import numpy as np

from widemargin._runtime.jit import inlined, subroutine
from widemargin._runtime.simd import bits, element, load, maximum, splat, store, where
from widemargin.cascade.scan.tiles import CONTRAST, RUNNING_SCORE
from widemargin.features.intrinsics import load_runs, multiply_high, split_runs
from widemargin.features.kernels import LANES

# Four blocks go through a node together, to share the loads of its offsets and constants.
GROUP = 4
GROUP_LANES = GROUP * LANES
# Between passes, the blocks are repacked and their scores stored, which costs as much as two nodes.
_LEAST_NODES = 8
LOWEST_SCORE = -32768
CONTRAST_UNIT = 256  # The contrast plane holds standard deviations in 256ths.

# A node's row starts with six pairs of offsets, (plus, minus). Two pairs count once, and the rest WEIGHT times.
N_PAIRS, WEIGHT, SLACK, ROLE = range(12, 16)
# Each side, right and then left, has a threshold, the rounded leaf, and the slot of its subtree's value.
THRESHOLD, LEAF, SUBTREE, SIDE_FIELDS = 0, 1, 2, 3
RIGHT, LEFT, SLOT, FIELDS = 16, 19, 22, 24
# A FORK has two leaves, the right one being the better. A JOIN has a subtree. Slot 0 holds zeros.
STUMP, FORK, JOIN, ROOT = range(4)


class Screen(NamedTuple):
    """Rows of nodes with each tree's root last, the first node of each stage, and the least passing scores."""

    nodes: np.ndarray
    stage_starts: np.ndarray
    pass_marks: np.ndarray
    n_slots: int


@inlined
def _difference(shorts: np.ndarray, starts: Any, nodes: np.ndarray, field: int, like: Any) -> Any:
    plus = load_runs(shorts, starts, element(nodes, field), like)
    return plus - load_runs(shorts, starts, element(nodes, field + 1), like)


@inlined
def _response(shorts: np.ndarray, starts: Any, nodes: np.ndarray, row: int, like: Any) -> Any:
    weighted = _difference(shorts, starts, nodes, row + 4, like)
    if element(nodes, row + N_PAIRS) > 3:
        weighted += _difference(shorts, starts, nodes, row + 6, like)
    if element(nodes, row + N_PAIRS) > 4:
        weighted += _difference(shorts, starts, nodes, row + 8, like) + _difference(
            shorts, starts, nodes, row + 10, like
        )
    response = weighted * element(nodes, row + WEIGHT) + _difference(shorts, starts, nodes, row, like)
    return response + _difference(shorts, starts, nodes, row + 2, like)


@inlined
def _side_value(response: Any, contrast: Any, nodes: np.ndarray, side: int, slots: np.ndarray) -> Any:
    value = load(slots, element(nodes, side + SUBTREE) * GROUP_LANES, GROUP_LANES) + element(nodes, side + LEAF)
    return where(response > multiply_high(contrast, element(nodes, side + THRESHOLD)), value, 0)


@inlined
def _add_trees(
    score: Any,
    contrast: Any,
    shorts: np.ndarray,
    starts: Any,
    nodes: np.ndarray,
    first: int,
    end: int,
    slots: np.ndarray,
) -> Any:
    for row in range(first * FIELDS, end * FIELDS, FIELDS):
        response, slack = _response(shorts, starts, nodes, row, score), element(nodes, row + SLACK)
        role = element(nodes, row + ROLE)
        if role <= FORK:
            right = response + slack > multiply_high(contrast, element(nodes, row + RIGHT + THRESHOLD))
            if role == STUMP:
                score = where(right, score + element(nodes, row + RIGHT + LEAF), score)
                continue
            value = where(right, element(nodes, row + RIGHT + LEAF), splat(element(nodes, row + LEFT + LEAF), score))
        else:
            value = maximum(
                _side_value(slack + response, contrast, nodes, row + RIGHT, slots),
                _side_value(slack - response, contrast, nodes, row + LEFT, slots),
            )
        if role == ROOT:
            score += value
        else:
            store(slots, element(nodes, row + SLOT) * GROUP_LANES, value)
    return score


@subroutine
def screen_stages(
    screen: Screen,
    first_stage: int,
    soft: bool,
    shorts: np.ndarray,
    plane: int,
    blocks: np.ndarray,
    count: int,
    slots: np.ndarray,
) -> int:
    """Clear the bits of windows that cannot pass the next stage, or the next few short ones. Returns the stage after.

    ``blocks`` needs room to be padded to a whole group.
    """
    bounds, end_stage = screen.stage_starts, first_stage + 1
    wanted = max(_LEAST_NODES, bounds[first_stage] // 4)
    while soft and end_stage < len(screen.pass_marks) and bounds[end_stage] - bounds[first_stage] < wanted:
        end_stage += 1
    for spare in range(count, count + GROUP - 1):
        blocks[2 * spare], blocks[2 * spare + 1] = blocks[2 * count - 2], 0
    lowest = splat(LOWEST_SCORE, np.int16, GROUP_LANES)
    store(slots, 0, splat(0, lowest))
    for at in range(0, 2 * count, 2 * GROUP):
        starts = element(blocks, at), element(blocks, at + 2), element(blocks, at + 4), element(blocks, at + 6)
        contrast = load_runs(shorts, starts, CONTRAST * plane, lowest)
        score = load_runs(shorts, starts, RUNNING_SCORE * plane, lowest) if soft and first_stage > 0 else lowest
        passing = -1
        for stage in range(first_stage, end_stage):
            first, end = element(bounds, stage), element(bounds, stage + 1)
            score = _add_trees(score, contrast, shorts, starts, screen.nodes, first, end, slots)
            passing &= bits(score >= element(screen.pass_marks, stage))
        parts = split_runs(score, starts)
        for index in range(GROUP):
            blocks[np.uint64(at + 2 * index + 1)] &= passing >> (index * LANES)
            if soft:
                store(shorts, RUNNING_SCORE * plane + starts[index], parts[index])
    return end_stage
