"""What the five kernel estimators share: parameters, the steps of a fit, fitted attributes and saving."""

import warnings
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils._sparse import _align_api_if_sparse

from widemargin._estimator.base import Estimator
from widemargin._estimator.tables import require_finite
from widemargin._runtime.threads import thread_count
from widemargin.svm.decision import DecisionFunctions, weights_by_pair
from widemargin.svm.kernel import KINDS, Kernel
from widemargin.svm.linear.scores import linear_scores
from widemargin.svm.products import Array
from widemargin.svm.resources import Resources
from widemargin.svm.row_gram import DenseGram
from widemargin.svm.solutions import Objectives, Solutions
from widemargin.svm.solver import Halt
from widemargin.svm.training_set import TrainingSet, kernel_matrix

C_CONSTRAINT = {"C": [Interval(Real, 0.0, None, closed="right")]}
NU_CONSTRAINT = {"nu": [Interval(Real, 0.0, 1.0, closed="right")]}

_ADVICE = " Scaling the features usually helps."
_WHY_HALTED: dict[Halt | None, str] = {
    Halt.ITERATIONS: "Solver terminated early (max_iter={max_iter}), with an optimality gap of {gap:.3g}." + _ADVICE,
    Halt.ROUNDING: "Rounding error stopped the solver at an optimality gap of {gap:.3g}, above tol={tol}." + _ADVICE,
    Halt.NO_MARGIN: "The classes overlap too much to leave a margin at this nu, so it was raised to {nu:.2g}.",
}


class KernelMachine(Estimator):
    """One or more functions f(x) = sum of coefficient * K(support vector, x) + intercept."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "kernel": [StrOptions({*KINDS, "precomputed"}), callable],
        "degree": [Interval(Integral, 0, 2**31, closed="left")],
        "gamma": [StrOptions({"scale", "auto"}), Interval(Real, 0.0, None, closed="left")],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "tol": [Interval(Real, 0.0, None, closed="neither")],
        "shrinking": ["boolean"],
        "cache_size": [Interval(Real, 0, None, closed="neither")],
        "verbose": ["verbose"],
        "max_iter": [Interval(Integral, -1, None, closed="left")],
        "n_jobs": [None, Integral],
    }
    # Names of the roles of a row that is short of the margin, on it and past it.
    _ROLES: ClassVar[tuple[str, ...]] = ("inside", "on", "outside")
    _SAVED: ClassVar[tuple[str, ...]] = (
        *("support_", "support_vectors_", "dual_coef_", "intercept_", "n_support_", "n_iter_", "fit_status_"),
        *("shape_fit_", "gamma_", "margin_width_", "primal_objective_", "dual_objective_", "_excess", "_coef"),
    )

    kernel: Any
    degree: int
    coef0: float
    tol: float
    shrinking: bool
    cache_size: float
    verbose: bool | int
    max_iter: int
    n_jobs: int | None
    intercept_: Array
    dual_coef_: Any
    n_iter_: Any
    _coef: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    # Fitting

    def _begin_fit(self, X: Any) -> tuple[Any, Resources]:
        """Check the parameters and the form of ``X``. A kernel function, which may take anything, is applied here."""
        self._validate_params()
        if callable(self.kernel):
            self._training_X, X = X, kernel_matrix(self.kernel, X, X)
        else:
            X = self._checked(X, reset=True)
        return X, Resources(thread_count(self.n_jobs), int(self.cache_size * 2**20))

    def _keep_status(self, solutions: Solutions) -> None:
        halted = [number for number, halt in enumerate(solutions.halts) if halt]
        self.fit_status_, self._coef = int(bool(halted)), None
        if halted:
            worst = solutions[max(halted, key=solutions.gaps.__getitem__)]
            nu = np.abs(worst.dual.beta).sum() / (worst.dual.upper - worst.dual.lower).sum()
            reason = _WHY_HALTED[worst.halt].format(gap=worst.gap, tol=self.tol, max_iter=self.max_iter, nu=nu)
            warnings.warn(reason, ConvergenceWarning, stacklevel=4)

    def _keep_model(self, data: TrainingSet, objectives: Objectives, support: Array, coefficients: Array) -> None:
        """Set the attributes that every machine has. ``n_support_`` and ``intercept_`` must be set already."""
        X, is_sparse = data.X, sparse.issparse(data.X)
        self.support_, self.shape_fit_, self.gamma_ = support.astype(np.int32), X.shape, data.gamma
        vectors = X[support].astype(np.float64, copy=False) if self.kernel in KINDS else np.empty((0, 0))
        self.support_vectors_ = _align_api_if_sparse(vectors) if is_sparse else vectors
        self.dual_coef_ = _align_api_if_sparse(sparse.csr_array(coefficients)) if is_sparse else coefficients
        if self.kernel == "linear":
            weights = weights_by_pair(coefficients, self.n_support_).T.reshape(len(self.intercept_), len(support))
            if isinstance(data.gram, DenseGram):  # It was centred: w is more accurate so, and the intercept moves.
                self._coef = weights @ (data.gram.X[support] - data.gram.centre)
                self.intercept_ = self.intercept_ - self._coef @ data.gram.centre
            else:
                self._coef = (sparse.csr_array(weights) if is_sparse else weights) @ vectors
            if is_sparse:
                self._coef = _align_api_if_sparse(sparse.csr_array(self._coef))
        self.primal_objective_, self.dual_objective_ = one_or_each(objectives.primal), one_or_each(objectives.dual)
        self._build_functions()

    def _keep_single(self, data: TrainingSet, solutions: Solutions, level: float = 0.0) -> Objectives:
        """Keep a machine of one function, raised by ``level``. Its support vectors stay in their given order."""
        dual, objectives = solutions.dual, solutions.objectives()
        used = dual.beta != 0
        self.n_support_ = np.array([np.count_nonzero(used)], np.int32)
        self.intercept_, self.n_iter_ = solutions.intercepts + level, int(solutions.n_iter[0])
        self._excess = np.full(data.X.shape[0], np.nan)
        self._excess[dual.rows] = objectives.excess
        self._keep_model(data, objectives, dual.rows[used], dual.beta[np.newaxis, used])
        return objectives

    def _build_functions(self) -> None:
        coefficients = self.dual_coef_.toarray() if sparse.issparse(self.dual_coef_) else self.dual_coef_
        weights = weights_by_pair(coefficients, self.n_support_)
        if self.kernel in KINDS:
            kernel = Kernel(KINDS[self.kernel], float(self.gamma_), float(self.coef0), int(self.degree))
            self._functions = DecisionFunctions(kernel, self.support_vectors_, weights, self.intercept_)
        else:
            self._functions = DecisionFunctions(None, self.support_, weights, self.intercept_)

    # Using

    def _decide(self, X: Any, reduce: Callable[[Array], Array] = np.asarray, signs_only: bool = False) -> Array:
        """``reduce`` of the decision values, which are (rows, functions)."""
        self._require_fit()
        X = self._rows_to_decide(X)
        if self._coef is None:
            return self._functions(X, self.n_jobs, reduce, signs_only)
        return reduce(linear_scores(self, X, self._coef, self.intercept_))

    def _rows_to_decide(self, X: Any) -> Any:
        if callable(self.kernel):
            return kernel_matrix(self.kernel, X, self._training_X)
        X = self._checked(X, reset=False)
        if self._coef is None:
            require_finite(X, self)
        return X

    def _checked(self, X: Any, reset: bool) -> Any:
        if self.kernel == "precomputed" and sparse.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported.")
        return self._check_table(X, reset)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_functions")

    @property
    def coef_(self) -> Any:
        """The weight of each feature in each function. Only a linear kernel has them."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        self._require_fit()
        coef = self._coef.copy()
        (coef.data if sparse.issparse(coef) else coef).flags.writeable = False
        return coef

    @property
    def _gamma(self) -> float:
        """The name under which scikit-learn's users read the value of ``gamma="scale"``."""
        return self.gamma_

    @property
    def slack_(self) -> Array:
        """How far each training row is on the wrong side of its margin, in units of the decision function."""
        self._require_fit()
        return np.maximum(self._excess, 0)

    @property
    def roles_(self) -> Array:
        """Where each training row lies, as a word. "on" means within ``tol``; a row without weight is "ignored"."""
        self._require_fit()
        edges = [-self.tol, self.tol, max(1, self.tol)][: len(self._ROLES) - 1]
        places = np.where(np.isnan(self._excess), len(self._ROLES), np.searchsorted(edges, self._excess))
        return np.array([*self._ROLES, "ignored"])[places]

    @property
    def duality_gap_(self) -> Any:
        """The primal objective less the dual: a bound on how far either is from the optimum."""
        self._require_fit()
        return self.primal_objective_ - self.dual_objective_

    def describe(self) -> dict[str, object]:
        """A few facts about the fitted model."""
        self._require_fit()
        used = {"linear": (), "rbf": ("gamma_",), "sigmoid": ("gamma_", "coef0"), "poly": ("gamma_", "coef0", "degree")}
        names = [*used.get(self.kernel, ()), *(name for name in ("C", "nu", "epsilon_") if hasattr(self, name))]
        return {
            "model": type(self).__name__,
            "kernel": self.kernel if isinstance(self.kernel, str) else "a function",
            **{name.rstrip("_"): f"{getattr(self, name):.6g}" for name in names},
            **({"classes": len(self.classes_)} if hasattr(self, "classes_") else {}),
            "training rows": self.shape_fit_[0],
            "features": self.shape_fit_[1],
            "support vectors": len(self.support_),
            "duality gap": f"{np.max(self.duality_gap_):.3g}",
        }

    # Saving

    def _to_state(self) -> dict[str, Any]:
        parameters = self._saved_parameters()
        if callable(self.kernel):
            raise ValueError('A model with a kernel function cannot be saved without code. Use kernel="precomputed".')
        names = [name for name in (*self._SAVED, "feature_names_in_") if hasattr(self, name)]
        return {"parameters": parameters, **{name.strip("_"): getattr(self, name) for name in names}}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        model = cls._restored(state["parameters"], state["shape_fit"][1], state.get("feature_names_in"))
        for name in cls._SAVED:
            value = state[name.strip("_")]
            setattr(model, name, _align_api_if_sparse(value) if sparse.issparse(value) else value)
        for name, (shape, kinds) in model._expected_arrays().items():
            array = getattr(model, name)
            if getattr(array, "shape", None) != shape or array.dtype.kind not in kinds:
                raise ValueError(f"{name} must be an array of shape {shape}")
            if kinds == "f" and not (array.dtype == np.float64 and np.isfinite(array.sum())):
                raise ValueError(f"{name} must hold finite float64 numbers")
        counts, support = model.n_support_.tolist(), model.support_
        if min(counts) < 0 or sum(counts) != len(support) or ((support < 0) | (support >= model.shape_fit_[0])).any():
            raise ValueError("support_ and n_support_ do not fit the training set")
        if not 0 <= model.gamma_ < np.inf or (model.kernel != "linear" and model._coef is not None):
            raise ValueError("gamma_ or the feature weights do not fit the kernel")
        model._build_functions()
        return model

    def _expected_arrays(self) -> dict[str, tuple[tuple[int, ...], str]]:
        """The shape and the allowed kinds of element of each array that prediction reads."""
        n_classes, n_vectors = len(getattr(self, "classes_", ())), len(self.support_)
        n_functions = max(1, n_classes * (n_classes - 1) // 2)
        return {
            "support_": ((n_vectors,), "iu"),
            "n_support_": ((max(1, n_classes),), "i"),
            "dual_coef_": ((max(1, n_classes - 1), n_vectors), "f"),
            "intercept_": ((n_functions,), "f"),
            "support_vectors_": ((n_vectors, self.n_features_in_) if self.kernel in KINDS else (0, 0), "f"),
            **({"_coef": ((n_functions, self.n_features_in_), "f")} if self.kernel == "linear" else {}),
        }


def one_or_each(values: Array) -> Any:
    """A number for a machine of one function, else an array with one for each pair of classes."""
    return float(values[0]) if len(values) == 1 else values
