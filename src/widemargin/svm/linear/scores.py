"""Linear functions of new rows."""

from typing import Any

import numpy as np
from scipy import sparse

from widemargin._estimator.tables import require_finite


def linear_scores(estimator: Any, X: Any, coef: Any, intercept: np.ndarray) -> np.ndarray:
    """``X @ coef.T + intercept`` for a numeric table, which must be finite."""
    with np.errstate(all="ignore"):
        scores = X @ coef.T
        scores = scores.toarray() if sparse.issparse(scores) else scores
        # Reading X again to check it would double the time. A bad value shows in the scores, unless its weight is 0.
        is_all_seen = not sparse.issparse(coef) and (sparse.issparse(X) or np.count_nonzero(coef) == coef.size)
        if not (is_all_seen and np.isfinite(scores.sum())):
            require_finite(X, estimator)
    scores += intercept
    return np.asarray(scores)
