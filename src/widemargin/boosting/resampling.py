"""Draws rows by weight, with replacement, for AdaBoost.R2."""

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.jit import compiled
from widemargin._runtime.simd import bits, count_bits, element, load
from widemargin.trees.intrinsics import as_int, put

Floats = NDArray[np.float64]

DRAW_LANES = 8


@compiled(_nrt=False)
def count_draws(
    weights: Floats, uniforms: Floats, cumulative: Floats, guide: NDArray[np.int32], counts: Floats
) -> None:
    """Count how often each row is drawn, as ``RandomState.choice`` draws from these uniform numbers.

    `guide` (Chen and Asau, 1974) takes a number to within a few steps of its row. Its length is two more than a
    power of two, and that of `cumulative` is DRAW_LANES more than the number of rows.
    """
    n_rows, running = len(weights), 0.0
    for row in range(n_rows):
        running += element(weights, row)
        put(cumulative, row, running)
    for row in range(n_rows):
        put(cumulative, row, element(cumulative, row) * (1 / running))
        put(counts, row, 0.0)
    for row in range(n_rows - 1, len(cumulative)):
        put(cumulative, row, 1.0)
    n_places = len(guide) - 2
    for place in range(len(guide)):
        put(guide, place, 0)
    for row in range(n_rows):
        place = as_int(element(cumulative, row) * n_places) + 1
        put(guide, place, element(guide, place) + 1)
    first = 0
    for place in range(n_places):
        first += element(guide, place)
        put(guide, place, first)
    for draw in range(len(uniforms)):
        uniform = element(uniforms, draw)
        row = as_int(element(guide, as_int(uniform * n_places)))
        steps = DRAW_LANES
        while steps == DRAW_LANES:  # Nearly always once, so the branch is predicted.
            steps = count_bits(bits(load(cumulative, row, DRAW_LANES) <= uniform))
            row += steps
        put(counts, row, element(counts, row) + 1)
