"""What a solver may spend, and what it returns."""

from dataclasses import dataclass, field
from threading import Event
from typing import NamedTuple

import numpy as np

# A relative gap of `tol` itself would leave the weights a percent out, where scikit-learn's default does better.
GAP_PER_TOL = 1e-3
SMALLEST_GAP = 1e-13  # rounding hides anything below
OVERFLOW = "The features, targets or C are so large that their products overflow. Scale them down."


@dataclass
class Budget:
    """When to stop. An iteration is a Newton step, or coordinate steps that add up to one pass over the rows."""

    tol: float
    max_iter: float
    seed: int = 0
    cancelled: Event = field(default_factory=Event)  # lets Ctrl-C stop the solvers on other threads
    spent: float = 0.0

    @property
    def relative_gap(self) -> float:
        return max(self.tol * GAP_PER_TOL, SMALLEST_GAP)

    @property
    def is_spent(self) -> bool:
        return self.spent >= self.max_iter or self.cancelled.is_set()


class Solution(NamedTuple):
    weights: np.ndarray  # the bias is last
    beta: np.ndarray  # signed dual coefficients
    converged: bool
