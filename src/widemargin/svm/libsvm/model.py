"""A model as a LIBSVM model file holds it, which predicts as `svm-predict` does. It needs no scikit-learn."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from widemargin.io.libsvm_data import select_columns, used_columns
from widemargin.svm.decision import DecisionFunctions, weights_by_pair
from widemargin.svm.kernel import KINDS, POLYNOMIAL, Kernel
from widemargin.svm.libsvm.probability import coupled_probabilities, density_probabilities
from widemargin.svm.rows import canonical, to_sparse
from widemargin.svm.voting import most_voted

# Both are in the order of svm-train's -s and -t.
SVM_TYPES = ("c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr")
KERNEL_TYPES = ("linear", "polynomial", "rbf", "sigmoid", "precomputed")

_KINDS = {**KINDS, "polynomial": POLYNOMIAL}
_nothing = partial(np.empty, 0)


def refuse_if_unused(column: int, rows: sparse.csr_array, subject: str) -> None:
    """An empty first column is the sign of rows from `read_libsvm`, which would be read one place off."""
    if not (rows.indices == column).any():
        raise ValueError(
            f"The first column of {subject} is empty. Pass first_index=0 if the rows came from read_libsvm, "
            "or first_index=1 if that column is the feature with the index 1."
        )


@dataclass(frozen=True, eq=False)
class LibsvmModel:
    """The fields have their names in the file. Column `j` of `vectors` is the file's index `j`.

    Column 0 of the `X` given to a method is the file's index `first_index`. A model does not record its number of
    features: those that `X` lacks are 0. With a precomputed kernel, index `j` is the kernel with training row `j`,
    counted from 1.
    """

    svm_type: str
    kernel_type: str
    vectors: sparse.csr_array
    coefficients: np.ndarray  # (classes - 1, vectors)
    rho: np.ndarray  # the negative intercept of each pair of classes
    degree: int = 3
    gamma: float = 0.0
    coef0: float = 0.0
    label: np.ndarray = field(default_factory=_nothing)
    nr_sv: np.ndarray = field(default_factory=_nothing)
    probA: np.ndarray = field(default_factory=_nothing)  # for regression, the scale of the errors' Laplace distribution
    probB: np.ndarray = field(default_factory=_nothing)
    prob_density_marks: np.ndarray = field(default_factory=_nothing)
    first_index: int = 1
    is_first_index_assumed: bool = False

    @property
    def is_classifier(self) -> bool:
        return self.svm_type.endswith("svc")

    @property
    def is_regressor(self) -> bool:
        return self.svm_type.endswith("svr")

    @property
    def has_probabilities(self) -> bool:
        """Whether it was trained with `-b 1`."""
        return bool(len(self.probA) or len(self.prob_density_marks) or len(self.label) == 1)

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the file's order, which is that of the columns of `predict_proba`."""
        return np.array([1.0, -1.0]) if self.svm_type == "one_class" else self.label

    def decision_function(self, X: Any) -> np.ndarray:
        """A column for each pair of `classes_`, positive for the pair's first; or the one function's values."""
        return self._decide(X, np.asarray)

    def predict(self, X: Any) -> np.ndarray:
        """The label with most votes, 1 or -1 for a one-class model, or the value of a regression."""
        if self.is_classifier:
            return self.label[self._decide(X, lambda values: most_voted(values, len(self.label)))]
        values = self.decision_function(X)[:, 0]
        return values if self.is_regressor else np.where(values > 0, 1.0, -1.0)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_`."""
        if self.is_regressor or not self.has_probabilities:
            raise ValueError("The model has no class probabilities: train a classifier with -b 1 or probability=True.")
        if self.is_classifier:
            return self._decide(
                X, lambda values: coupled_probabilities(values, self.probA, self.probB, len(self.label))
            )
        return density_probabilities(self.decision_function(X)[:, 0], self.prob_density_marks)

    @cached_property
    def _functions(self) -> tuple[np.ndarray, DecisionFunctions]:
        """The file's indices that the functions read, and the functions, which take one further column."""
        weights = weights_by_pair(self.coefficients, self.nr_sv)
        if self.kernel_type == "precomputed":
            indices, places = np.unique(self.vectors.data.astype(np.intp), return_inverse=True)
            return indices, DecisionFunctions(None, places, weights, -self.rho)
        indices = used_columns(self.vectors)
        vectors = select_columns(self.vectors, indices)
        vectors.resize(vectors.shape[0], len(indices) + 1)
        kernel = Kernel(_KINDS[self.kernel_type], float(self.gamma), float(self.coef0), int(self.degree))
        return indices, DecisionFunctions(kernel, vectors, weights, -self.rho)

    def _decide(self, X: Any, reduce: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        X = X if sparse.issparse(X) else np.asarray(X, np.float64)
        if X.ndim != 2 or X.shape[0] == 0:
            raise ValueError(f"X must be a matrix with at least one row, but has the shape {X.shape}.")
        X = to_sparse(canonical(X)).astype(np.float64, copy=False)
        if not np.isfinite(X.data).all():
            raise ValueError("X contains NaN or infinity.")
        if len(self.rho) == 0:  # a single class
            return reduce(np.empty((X.shape[0], 0)))
        if self.is_first_index_assumed and X.shape[1] == self.vectors.shape[1] and self.kernel_type != "precomputed":
            refuse_if_unused(0, X, "X, which has one more than the model has features,")
        indices, functions = self._functions
        known = select_columns(X, indices - self.first_index)
        if self.kernel_type == "precomputed":
            if indices.max(initial=0) - self.first_index >= X.shape[1]:
                raise ValueError(f"The model needs the kernel with training row {indices.max()}, which the rows lack.")
            return functions(known.toarray(), reduce=reduce)
        known.resize(X.shape[0], len(indices) + 1)
        if self.kernel_type == "rbf" and known.nnz < X.nnz:
            # Features that no vector has still add to the distance, as their length in the spare column does.
            is_unknown = ~np.isin(X.indices, indices - self.first_index)
            rows = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))[is_unknown]
            lengths = np.sqrt(np.bincount(rows, X.data[is_unknown] ** 2, X.shape[0]))
            known = sparse.hstack([known[:, :-1], sparse.csr_array(lengths[:, None])], format="csr")
        return functions(known, reduce=reduce)
