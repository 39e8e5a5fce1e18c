"""Packs neighbouring sparse columns into one byte a row, so that one histogram update serves them all.

One-hot and other indicator columns occur in few combinations. A `bundle` gives each combination a code, up to 255 of
them, and code 0 to the rows with no entry. Each code extends an earlier one by a bin of one more column. Histograms
tally the codes, and then, from the last to the first, pass each code's sums to its bin and to the code that it extends.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.jit import compiled
from widemargin._runtime.simd import element
from widemargin.trees.intrinsics import as_int, put

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]

N_CODES = 256
_MOST_BINS = 8
# A byte costs every row an update, and spreading costs every node; with fewer entries or rows they are not repaid.
_LEAST_ENTRIES_PER_ROW, _FEWEST_ROWS = 0.5, 4096


class Bundle(NamedTuple):
    """`codes` has one for each row. `origins` has, for codes from 1 on: the code extended, the column and its bin."""

    columns: NDArray[np.intp]
    codes: Bytes
    origins: Integers


def find_bundles(n_rows: int, columns: NDArray[Any], entry_rows: NDArray[np.int32], entry_bins: Bytes) -> list[Bundle]:
    """Bundle the sparse columns of few bins, in their order. Gives up where that has stopped paying."""
    lengths = columns["stop_entry"] - columns["first_entry"]
    waiting = np.flatnonzero((lengths > 0) & (columns["n_bins"] < _MOST_BINS))
    bundles: list[Bundle] = []
    n_left = lengths.sum()
    while len(waiting) and n_rows >= _FEWEST_ROWS:
        codes, origins = np.zeros(n_rows, np.uint8), np.zeros((N_CODES, 3), np.int64)
        successors = np.empty(N_CODES * _MOST_BINS, np.int64)
        n_taken, n_codes = _code_rows(columns, waiting, entry_rows, entry_bins, successors, codes, origins)
        taken, waiting = waiting[:n_taken], waiting[n_taken:]
        n_left -= lengths[taken].sum()
        # Taking the very last entries also saves each row a look at its list.
        if (n_left or not bundles) and lengths[taken].sum() < _LEAST_ENTRIES_PER_ROW * n_rows:
            break
        bundles.append(Bundle(taken, codes, origins[1:n_codes]))
    return bundles


@compiled(_nrt=False)
def _code_rows(
    columns: NDArray[Any],
    waiting: Integers,
    rows: NDArray[np.int32],
    bins: Bytes,
    successors: Integers,
    codes: Bytes,
    origins: Integers,
) -> tuple[int, int]:
    """Add columns while their codes fit, and return the numbers of both."""
    n_codes = 1
    for place in range(len(waiting)):
        column, n_before = columns[waiting[place]], n_codes
        for index in range(n_codes * _MOST_BINS):
            put(successors, index, 0)
        for entry in range(column.first_entry, column.stop_entry):
            code, found = as_int(element(codes, element(rows, entry))), as_int(element(bins, entry))
            if element(successors, code * _MOST_BINS + found) == 0:
                if n_codes == N_CODES:
                    return place, n_before
                put(successors, code * _MOST_BINS + found, n_codes)
                origins[n_codes, 0], origins[n_codes, 1], origins[n_codes, 2] = code, waiting[place], found
                n_codes += 1
        for entry in range(column.first_entry, column.stop_entry):
            code, found = as_int(element(codes, element(rows, entry))), as_int(element(bins, entry))
            put(codes, element(rows, entry), element(successors, code * _MOST_BINS + found))
    return len(waiting), n_codes
