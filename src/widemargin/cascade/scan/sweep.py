"""Scanning bands of pyramid levels, tile by tile. Threads share the bands through an atomic counter."""

from typing import Any, NamedTuple

import numpy as np

from widemargin._runtime.atomics import fetch_add
from widemargin._runtime.jit import compiled, inlined, subroutine
from widemargin._runtime.memory import aligned_empty
from widemargin._runtime.simd import convert, element, lowest_bit, store
from widemargin.cascade.scan.blocks import repack, skipped_windows
from widemargin.cascade.scan.exact import Program, inverse_norms, run_stages
from widemargin.cascade.scan.screen import CONTRAST_UNIT, GROUP, GROUP_LANES, Screen, screen_stages
from widemargin.cascade.scan.tiles import CONTRAST, PAIR_LANES, SHORT_PLANES, SUM_PLANES, Layout, integrate
from widemargin.features.kernels import LANES, rectangle_sum
from widemargin.features.resize import resize_parts

# Columns of the table of bands. A band is some rows of windows, right across one level.
LEVEL, LEVEL_WIDTH, LEVEL_HEIGHT, TOP, ROWS = range(5)
# A call returns after this much, so that Ctrl-C is heard and the hits stay within bounds.
_WINDOWS_PER_CALL = 1 << 21
_HITS_PER_CALL = 1 << 16


class Plan(NamedTuple):
    """What depends on the step between windows. ``inner`` has the corners for their sum and sum of squares."""

    step: int
    offsets: np.ndarray
    inner: np.ndarray
    min_contrast: float


class Workspace(NamedTuple):
    """One thread's tables."""

    pixels: np.ndarray
    sums: np.ndarray
    shorts: np.ndarray
    short_sums: np.ndarray  # ``shorts`` unsigned, or empty where LBP cells don't fit 16 bits
    norms: np.ndarray
    blocks: np.ndarray
    examined: np.ndarray
    scores: np.ndarray
    slots: np.ndarray


def new_workspace(layout: Layout, n_slots: int) -> Workspace:
    """Tables that start on cache lines. A plane's last rows are spare, for vectors that run past a row's end."""
    n_blocks = layout.down * (layout.across // LANES + 2) + 2 * GROUP
    shapes = [
        (layout.plane + 4 * PAIR_LANES, np.uint8),
        (SUM_PLANES * layout.plane, np.int32),
        (SHORT_PLANES * layout.plane, np.int16),
        (layout.plane, np.float32),
        (2 * n_blocks, np.int64),
        (n_blocks, np.int64),
        (n_blocks * LANES, np.float64),
        (n_slots * GROUP_LANES, np.int16),
    ]
    pixels, sums, shorts, *others = (aligned_empty(length, dtype) for length, dtype in shapes)
    return Workspace(pixels, sums, shorts, shorts.view(np.uint16)[: layout.plane * layout.has_shorts], *others)


@subroutine
def _list_windows(layout: Layout, plan: Plan, work: Workspace, columns: int, rows: int) -> int:
    """Make blocks of a tile's windows, row by row, without those of low contrast. Records the contrast."""
    area, count = (layout.width - 2) * (layout.height - 2), 0
    for row in range(rows):
        for column in range(0, columns, LANES):
            position = row * plan.step * layout.pitch + column
            mask = (1 << min(columns - column, LANES)) - 1
            if layout.haar:
                total = rectangle_sum(work.sums, position, plan.inner, 0)
                squares = rectangle_sum(work.sums, position, plan.inner, 4)
                inverse, contrasty = inverse_norms(total, squares, area, plan.min_contrast)
                mask &= contrasty
                store(work.norms, position, inverse)
                contrast = convert(CONTRAST_UNIT / (inverse * area) + 0.5, np.int32)
                store(work.shorts, CONTRAST * layout.plane + position, convert(contrast, np.int16))
            work.blocks[2 * count], work.blocks[2 * count + 1], work.examined[count] = position, mask, mask
            count += 1
    return count


@inlined
def _skip_like_opencv(blocks: np.ndarray, examined: np.ndarray, count: int, rows: int, carries: np.ndarray) -> None:
    """After the first stage, drop the windows that OpenCV steps over. ``carries`` links a row's tiles."""
    per_row = count // rows
    for row in range(rows):
        carry = carries[row]
        for block in range(row * per_row, (row + 1) * per_row):
            passed = element(blocks, 2 * block + 1)
            skipped = skipped_windows(element(examined, block) & ~passed, carry)
            blocks[2 * block + 1], carry = passed & ~skipped, skipped >> LANES
        carries[row] = carry


@subroutine
def _grown(hits: np.ndarray, used: int, needed: int) -> np.ndarray:
    larger = np.empty(2 * needed, np.float64)
    for index in range(used):
        larger[index] = hits[index]
    return larger


@compiled
def sweep(
    grey: np.ndarray,
    bands: np.ndarray,
    next_band: np.ndarray,
    layout: Layout,
    plan: Plan,
    program: Program,
    screen: Screen,
    skipping: bool,
    work: Workspace,
) -> np.ndarray:
    """Claim and scan bands until none is left, or for a while. Returns level, x, y and score of each hit in turn."""
    step, blocks, n_stages = plan.step, work.blocks, len(program.pass_marks)
    tables = program, plan.offsets, work.sums, work.short_sums, work.norms
    hits, used, n_windows = np.empty(1024, np.float64), np.int64(0), 0
    part, carries = np.empty((1, 4), np.int64), np.empty(layout.down, np.int64)
    pair_lanes, first_stage = np.int64(PAIR_LANES), np.int64(skipping)
    while n_windows < _WINDOWS_PER_CALL and used < 4 * _HITS_PER_CALL:
        band = fetch_add(next_band, 0, 1)
        if band >= len(bands):
            break
        width, top, rows = bands[band, LEVEL_WIDTH], bands[band, TOP], bands[band, ROWS]
        for row in range(rows):
            carries[row] = 0
        for left in range(0, width - layout.width + 1, layout.across):
            columns = (min(width - layout.width + 1 - left, layout.across) + step - 1) // step
            n_windows += columns * rows
            tile_width, tile_height = (columns - 1) * step + layout.width, (rows - 1) * step + layout.height
            part[0, 0], part[0, 1], part[0, 2], part[0, 3] = left, top, width, bands[band, LEVEL_HEIGHT]
            resize_parts(grey, part, tile_width, tile_height, work.pixels, pair_lanes)
            integrate(work.pixels, tile_width, tile_height, step, layout, work.sums, work.shorts)
            count = _list_windows(layout, plan, work, columns, rows)
            if skipping:  # Which windows are skipped depends on the exact verdicts of the first stage.
                run_stages(*tables, blocks, count, first_stage - 1, first_stage, work.scores)
                _skip_like_opencv(blocks, work.examined, count, rows, carries)

            stage = first_stage
            while stage < len(screen.pass_marks):
                count = repack(blocks, count)
                if count == 0:
                    break
                stage = screen_stages(screen, stage, program.soft, work.shorts, layout.plane, blocks, count, work.slots)
            # A running score stays in registers through all stages. Otherwise, repacking after each one pays.
            begin: Any = first_stage * (n_stages > 1)  # The last stage must run, to give the score.
            while count > 0:
                count = repack(blocks, count)
                end = n_stages if program.soft else min(begin + 1, n_stages)
                run_stages(*tables, blocks, count, begin, end, work.scores)
                begin = end
                if end == n_stages:
                    break

            if used + 4 * LANES * count > len(hits):
                hits = _grown(hits, used, used + 4 * LANES * count)
            for block in range(count):
                mask = blocks[2 * block + 1]
                while mask:
                    index = lowest_bit(mask)
                    y, column = divmod(blocks[2 * block] + index, layout.pitch)
                    hits[used], hits[used + 1], hits[used + 2] = bands[band, LEVEL], left + column * step, top + y
                    hits[used + 3] = work.scores[block * LANES + index]
                    used, mask = used + 4, mask & (mask - 1)
    return hits[:used]
