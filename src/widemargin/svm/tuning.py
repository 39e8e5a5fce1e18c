"""`SVCCV` and `SVRCV`: kernel machines that choose their own C and gamma."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from widemargin._estimator.targets import checked_weights
from widemargin.svm.classes import checked_classes
from widemargin.svm.classifiers import SVC
from widemargin.svm.products import Array
from widemargin.svm.regressors import SVR
from widemargin.svm.search import KernelSearch


def _has_probabilities(search: Any) -> bool:
    return hasattr(search._estimator(), "predict_proba")


class SVCCV(ClassifierMixin, KernelSearch):
    """``SVC`` with C and gamma chosen by cross-validation, far sooner than by ``GridSearchCV``.

    ``Cs`` and ``gammas`` are lists of values, or how many to take from a grid that suits the data. ``cv`` and
    ``scoring`` are as in ``GridSearchCV``, as are ``best_params_``, ``best_score_``, ``best_estimator_`` and
    ``cv_results_``. The other parameters go to ``SVC``.
    """

    _machine = SVC

    def __init__(
        self,
        *,
        Cs: Any = 7,
        gammas: Any = 5,
        cv: Any = None,
        scoring: Any = None,
        kernel: Any = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        probability: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 2000,
        verbose: bool | int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        self.Cs = Cs
        self.gammas = gammas
        self.cv = cv
        self.scoring = scoring
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.probability = probability
        self.class_weight = class_weight
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def _checked_targets(self, template: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Array, Array]:
        checked_classes(template, X, y, sample_weight)
        return np.asarray(y).ravel(), checked_weights(sample_weight, X)

    @property
    def classes_(self) -> Array:
        return np.asarray(self._best.classes_)

    def decision_function(self, X: Any) -> Array:
        """The decision values of ``best_estimator_``."""
        return np.asarray(self._best.decision_function(X))

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """The probabilities of ``best_estimator_``."""
        return np.asarray(self._best.predict_proba(X))

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of ``predict_proba``."""
        return np.log(self.predict_proba(X))


class SVRCV(RegressorMixin, KernelSearch):
    """``SVR`` with C and gamma chosen by cross-validation. See ``SVCCV``. Its default ``Cs`` follow the spread of y."""

    _machine = SVR

    def __init__(
        self,
        *,
        Cs: Any = 7,
        gammas: Any = 5,
        cv: Any = None,
        scoring: Any = None,
        kernel: Any = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 2000,
        verbose: bool | int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        self.Cs = Cs
        self.gammas = gammas
        self.cv = cv
        self.scoring = scoring
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def _usual_cost(self, y: Array, weights: Array) -> float:
        return float(np.average((y - np.average(y, weights=weights)) ** 2, weights=weights) ** 0.5) or 1.0
