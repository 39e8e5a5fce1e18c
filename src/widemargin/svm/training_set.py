"""From an estimator's parameters and its training input to a kernel over the training rows."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from widemargin._estimator.tables import require_finite
from widemargin._runtime.threads import split_range
from widemargin.svm.gram import Gram
from widemargin.svm.kernel import KINDS, LINEAR, Kernel
from widemargin.svm.packing import add_both_products
from widemargin.svm.products import Array
from widemargin.svm.resources import Resources
from widemargin.svm.row_gram import make_gram
from widemargin.svm.rows import canonical, measure, to_dense
from widemargin.svm.stored_gram import PrecomputedGram
from widemargin.svm.tiles import KeptTile

_BLOCK_ELEMENTS = 1 << 21  # elements
_LARGEST_KERNEL_VALUE = 1e150  # Its square must be finite.


class TrainingSet(NamedTuple):
    """``X`` is the checked input, or the kernel matrix. ``gamma`` is the number that the parameter stands for.

    A model that ``is_fold`` only has to be scored, so it keeps no support vectors.
    """

    X: Any
    gram: Gram
    gamma: float
    is_fold: bool = False
    kept_tile: KeptTile | None = None


def kernel_matrix(function: Any, X: Any, training_X: Any) -> Array:
    """The checked result of a user's kernel function."""
    matrix = function(X, training_X)
    matrix = matrix.toarray() if sparse.issparse(matrix) else matrix
    matrix = check_array(matrix, dtype=np.float64, input_name="the kernel function's result")
    expected = tuple(rows.shape[0] if hasattr(rows, "shape") else len(rows) for rows in (X, training_X))
    if matrix.shape != expected:
        raise ValueError(f"The kernel function must return a matrix of shape {expected}, not {matrix.shape}.")
    return np.asarray(matrix)


def _symmetric(estimator: Any, matrix: Array, resources: Resources) -> Array:
    if matrix.shape[0] != matrix.shape[1]:
        require_finite(matrix, estimator)
        raise ValueError(
            f"Precomputed matrix must be a square matrix. Input is a {len(matrix)}x{matrix.shape[1]} matrix."
        )
    # Only the symmetric part enters the objective. A product each way tells if there is more, without a transpose.
    probe, parts = np.sin(np.arange(1.0, len(matrix) + 1)), split_range(len(matrix), 1 + matrix.size // _BLOCK_ELEMENTS)

    def products(part: tuple[int, int]) -> Array:
        sums = np.zeros((2, len(matrix)))
        add_both_products(matrix[slice(*part)], part[0], probe, sums)
        return sums

    with np.errstate(all="ignore"):
        left, right = np.sum(resources.map(products, parts, resources.n_threads), axis=0)
    if not np.isfinite(left).all():
        require_finite(matrix, estimator)
    if np.abs(left - right).max() <= np.finfo(matrix.dtype).eps ** 0.5 * np.abs(left).max():
        return matrix
    return to_dense(canonical((matrix + matrix.T) / 2))


def prepare(estimator: Any, X: Any, weights: Array, resources: Resources, balanced: bool = True) -> TrainingSet:
    """``weights`` has one for every row of ``X``. ``balanced`` says that the coefficients will sum to zero.

    A value that is not finite is refused here, where the statistics show it without another pass.
    """
    X = canonical(X)
    if estimator.kernel not in KINDS:
        return TrainingSet(X, PrecomputedGram(_symmetric(estimator, X, resources)), 0.0)
    moments, kind = measure(X, weights, resources), KINDS[estimator.kernel]
    if not np.isfinite(moments.variance):
        require_finite(X, estimator)
    if estimator.gamma == "scale":
        gamma = 1 / (X.shape[1] * moments.variance) if moments.variance else 1.0
    else:
        gamma = 1 / X.shape[1] if estimator.gamma == "auto" else float(estimator.gamma)
    kernel = Kernel(kind, gamma, float(estimator.coef0), int(estimator.degree))
    gram = make_gram(kernel, X, resources, moments, centre=balanced and kind == LINEAR)
    if not (gram.magnitudes.max() < _LARGEST_KERNEL_VALUE**0.5 and np.isfinite(gamma)):
        raise ValueError(
            f"The {estimator.kernel} kernel overflows on this X. Scale the features, as StandardScaler does."
        )
    return TrainingSet(X, gram, gamma)
