"""Choosing the variables to solve for next."""

import numpy as np

from widemargin.svm.dual import Dual, Slopes
from widemargin.svm.products import Array

SIZE = 1024  # Its tile, at 4 MB, is read from the processor's caches.
_PER_FREE_VARIABLE = 4  # Free variables change in every round, so a round must bring enough else to be worth it.
_MOST_KEPT_STORED = 2048
_WIDEST_POOL = 32
_REDUCTION = 0.3
_STORED_REDUCTION = 0.15


def _evenly(items: Array, count: int) -> Array:
    return items[np.arange(count) * len(items) // count] if len(items) > count else items


def _mark_steep(chosen: Array, slopes: Array, floor: float, count: int, pool: float) -> None:
    """Mark the steepest slope, and ``count`` of the ``pool * count`` steepest, of those above ``floor``."""
    candidates = np.flatnonzero(slopes > floor)
    if len(candidates) > count:
        values = slopes[candidates]
        chosen[candidates[values.argmax()]] = True
        n_pool = min(len(values), int(count * pool))
        candidates = _evenly(candidates[values >= np.partition(values, -n_pool)[-n_pool]], count - 1)
    chosen[candidates] = True


def choose_working_set(dual: Dual, slopes: Slopes, previous: Array, rows_are_stored: bool) -> tuple[Array, float]:
    """The free variables, and violators each way in each group, in ascending order. It spoils ``slopes``.

    Also the share of the present gap to which they are worth solving, before the other variables have their say.
    """
    is_free = dual.free()
    kept = np.flatnonzero(is_free)
    size = max(SIZE, _PER_FREE_VARIABLE * len(kept))
    # Few free variables mean a smooth function, whose worst violators crowd together and are all cured by a few of
    # their number. Drawing on a wider pool then cuts the rounds (by 60% on the adult data).
    pool = min(max(1, SIZE / (1 + len(kept))), _WIDEST_POOL) if not rows_are_stored else 1
    if len(kept) > _MOST_KEPT_STORED if rows_are_stored else size > max(SIZE, len(dual) // 2):
        # There are too many to keep, but dropping them all would make the solver zigzag.
        kept, size = _evenly(previous[is_free[previous]], SIZE // 2), SIZE
        n_new = size - len(kept)
    elif rows_are_stored:  # A newcomer costs a whole row, used or not, so they are let in slowly.
        n_new = min(max(64, len(kept) // 3), SIZE // 2)
    else:
        n_new = size - len(kept)
    up, down = slopes.up, -slopes.down
    up[kept] = down[kept] = -np.inf
    chosen = np.zeros(len(dual), bool)
    chosen[kept] = True
    for group, highest, lowest in slopes.bands:
        if highest > lowest:
            reach = highest - lowest  # Those just short of violating often come into play during the solve.
            for side, floor in ((up, lowest - reach), (down, -highest - reach)):
                _mark_steep(chosen[group], side[group], floor, n_new // (2 * len(slopes.bands)), pool)
    return np.flatnonzero(chosen), _STORED_REDUCTION if rows_are_stored else _REDUCTION / pool
