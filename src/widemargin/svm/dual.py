"""The dual problem that every kernel formulation reduces to, and its optimality conditions.

    maximise    p.beta - epsilon * |beta|_1 - beta.K.beta / 2
    subject to  lower <= beta <= upper,  and a fixed sum of beta in each of one or two groups

beta is signed (y * alpha for a classifier), and g = p - K.beta is the gradient of the smooth part. A variable's ``up``
slope is the gain per unit of raising it, and its ``down`` slope the loss per unit of lowering it. At the optimum no up
slope exceeds a down slope of the same group. The largest excess is the *gap*, which ``tol`` bounds as in LIBSVM.
"""

from dataclasses import dataclass
from math import isfinite
from typing import NamedTuple

import numpy as np

from widemargin.svm.products import Array
from widemargin.svm.smo import find_slopes


class Band(NamedTuple):
    """A group of variables, with their highest up slope and their lowest down slope."""

    members: slice
    highest: float
    lowest: float

    @property
    def middle(self) -> float:
        ends = [end for end in (self.highest, self.lowest) if isfinite(end)]
        return sum(ends) / len(ends) if ends else 0.0


class Slopes(NamedTuple):
    up: Array
    down: Array
    bands: list[Band]
    gap: float

    def within(self, reach: float | Array) -> Array:
        """Which variables would be part of a violating pair if their slopes were ``reach`` steeper."""
        up, down = self.up + reach, self.down - reach
        return np.concatenate([(up[group] > low) | (down[group] < high) for group, high, low in self.bands])


@dataclass
class Dual:
    """A feasible point of the problem. Variable i belongs to data row ``rows[i]``; group 1 starts at ``split``."""

    rows: Array
    beta: Array
    gradient: Array
    lower: Array
    upper: Array
    epsilon: float
    split: int

    def __len__(self) -> int:
        return len(self.beta)

    @property
    def groups(self) -> list[slice]:
        return [slice(start, stop) for start, stop in ((0, self.split), (self.split, len(self))) if start < stop]

    def subset(self, members: Array) -> Dual:
        """A copy of the problem over some variables, given in ascending order, with the others held still."""
        arrays = (array[members] for array in (self.rows, self.beta, self.gradient, self.lower, self.upper))
        rows, beta, gradient, lower, upper = arrays
        split = int(members.searchsorted(self.split)) or len(members)
        return Dual(rows, beta, gradient, lower, upper, self.epsilon, split)

    def slopes(self) -> Slopes:
        up, down = np.empty((2, len(self)))
        bands = []
        for at in self.groups:
            arrays = self.beta[at], self.gradient[at], self.lower[at], self.upper[at]
            bands.append(Band(at, *find_slopes(*arrays, self.epsilon, up[at], down[at])))
        return Slopes(up, down, bands, max(band.highest - band.lowest for band in bands))

    def free(self) -> Array:
        """Which variables can move both ways at the same slope."""
        return (self.beta > self.lower) & (self.beta < self.upper) & (self.beta != 0)

    def multipliers(self) -> list[float]:
        """Each group's Lagrange multiplier: the mean slope of its free variables, or else the middle of its band."""
        slopes, free = self.slopes(), self.free()
        found = []
        for band in slopes.bands:
            on_margin = slopes.up[band.members][free[band.members]]
            found.append(float(on_margin.sum()) / len(on_margin) if len(on_margin) else band.middle)
        return found
