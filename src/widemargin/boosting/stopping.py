"""Early stopping for gradient boosting: holding rows out, and judging when the score has stopped rising."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.boosting.losses import Floats

Rows = NDArray[np.int32]


class Sample(NamedTuple):
    """Rows that are scored after every round. `given` is X as the user passed it, and `table` is X in numbers."""

    given: Any
    table: Any
    y: Floats
    weights: Floats | None


def hold_out(rows: Rows, labels: NDArray[Any] | None, size: float, seed: int) -> tuple[Rows, Rows]:
    """Split rows into those for training and those for validation, by class if there are `labels`.

    A class of one row stays in training.
    """
    from sklearn.model_selection import train_test_split  # Slow to import, and small tables need none.

    alone = np.zeros(len(rows), bool)
    if labels is not None:
        classes = labels.astype(np.intp)
        counts = np.bincount(classes)
        alone = counts[classes] == 1
        n_shared = len(rows) - alone.sum()
        n_held = np.ceil(size * n_shared) if size < 1 else size
        labels = classes[~alone] if min(n_held, n_shared - n_held) >= (counts > 1).sum() else None
    kept, held = train_test_split(rows[~alone], test_size=size, stratify=labels, random_state=seed)
    return np.sort(np.concatenate([kept, rows[alone]])), np.sort(held)


def has_stalled(scores: list[float], patience: int, tolerance: float) -> bool:
    """Whether none of the last `patience` scores beats the one before them by more than `tolerance`."""
    return len(scores) > patience and not any(score > scores[-patience - 1] + tolerance for score in scores[-patience:])
