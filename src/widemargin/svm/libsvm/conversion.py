"""From a fitted kernel estimator, ours or scikit-learn's, to LIBSVM's form of it."""

from typing import Any

import numpy as np
from scipy import sparse

from widemargin.svm.libsvm.model import SVM_TYPES, LibsvmModel
from widemargin.svm.rows import canonical, to_sparse

ESTIMATOR_NAMES = ("SVC", "NuSVC", "OneClassSVM", "SVR", "NuSVR")  # in the order of SVM_TYPES


def to_libsvm_model(estimator: Any, first_index: int = 1) -> LibsvmModel:
    """The model in which the estimator's first feature has the index `first_index`."""
    names = [kind.__name__ for kind in type(estimator).__mro__ if kind.__name__ in ESTIMATOR_NAMES]
    if not names:
        raise TypeError(f"LIBSVM's format holds {', '.join(ESTIMATOR_NAMES)}, but not {type(estimator).__name__}.")
    if not hasattr(estimator, "support_"):
        raise ValueError(f"This {names[0]} is not fitted yet.")
    if callable(estimator.kernel):
        raise ValueError('LIBSVM\'s format cannot hold a kernel function. Use kernel="precomputed".')

    if estimator.kernel == "precomputed":
        vectors, first_index = sparse.csr_array(estimator.support_[:, None] + 1.0), 1
    else:
        own = to_sparse(canonical(estimator.support_vectors_))
        shape = own.shape[0], own.shape[1] + first_index
        vectors = sparse.csr_array((own.data, own.indices + first_index, own.indptr), shape=shape)
    coefficients = estimator.dual_coef_.toarray() if sparse.issparse(estimator.dual_coef_) else estimator.dual_coef_
    classes, sign = {}, 1
    if hasattr(estimator, "classes_"):
        if estimator.classes_.dtype.kind not in "biuf":
            raise ValueError("LIBSVM's format holds numeric class labels only. Fit on numbers, or use widemargin.save.")
        classes = {"label": estimator.classes_.astype(np.float64), "nr_sv": estimator.n_support_}
        if estimator.probability != "deprecated" and estimator.probability:
            classes |= {"probA": estimator.probA_, "probB": estimator.probB_}
        sign = -1 if len(estimator.classes_) == 2 else 1  # the estimators turn a single pair round
    return LibsvmModel(
        svm_type=SVM_TYPES[ESTIMATOR_NAMES.index(names[0])],
        kernel_type="polynomial" if estimator.kernel == "poly" else estimator.kernel,
        vectors=vectors,
        coefficients=sign * coefficients,
        rho=-sign * estimator.intercept_,
        degree=int(estimator.degree),
        gamma=float(estimator._gamma),
        coef0=float(estimator.coef0),
        first_index=first_index,
        **classes,
    )
