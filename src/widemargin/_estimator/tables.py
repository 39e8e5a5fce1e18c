"""From what a user passes as ``X`` to a float array or a tidy CSR matrix.

scikit-learn's checks cost more than a whole small fit, so input that is plainly in order skips them. Anything else
goes through them, for their conversions and their messages.
"""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array

from widemargin._runtime.csr import tidy_csr

_FLOATS = [np.dtype(np.float64), np.dtype(np.float32)]


def plain_frame_names(X: Any) -> list[str] | None:
    """The column names of a pandas frame of NumPy numbers under distinct string names; None for anything else."""
    if "pandas" not in sys.modules or type(X) is not sys.modules["pandas"].DataFrame or X.empty:
        return None
    names = X.columns.tolist()
    are_numbers = all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in set(X.dtypes.tolist()))
    return names if are_numbers and set(map(type, names)) == {str} and X.columns.is_unique else None


def numeric_table(X: Any, estimator: Any = None) -> Any:
    """A float array, or a CSR matrix whose indices are sorted, distinct and in range. It may hold NaN and infinity."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "iuf":
        return X if X.dtype in _FLOATS else X.astype(np.float64)
    if sparse.issparse(X):
        X = tidy_csr(X)
        if X.ndim == 2 and min(X.shape) and X.dtype in _FLOATS:
            return X
    X = check_array(X, "csr", dtype=_FLOATS, ensure_all_finite=False, estimator=estimator, input_name="X")
    return tidy_csr(X) if sparse.issparse(X) else X


def require_finite(X: Any, estimator: Any = None) -> None:
    """Refuse a numeric table that holds NaN or infinity."""
    values: NDArray[Any] = X.data if sparse.issparse(X) else X
    with np.errstate(all="ignore"):
        if not np.isfinite(values.sum()):
            check_array(X, "csr", estimator=estimator, input_name="X")
