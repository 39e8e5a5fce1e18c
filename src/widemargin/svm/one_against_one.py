"""Kernel classifiers of any number of classes: a binary machine for each pair, and a vote."""

from dataclasses import replace
from itertools import pairwise
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Hidden, StrOptions
from sklearn.utils.metaestimators import available_if

from widemargin.svm.base import KernelMachine, one_or_each
from widemargin.svm.calibration import assign_folds, calibrate
from widemargin.svm.classes import Classes, checked_classes
from widemargin.svm.formulations import NotSeparableError, Solution
from widemargin.svm.pairs import Pairs
from widemargin.svm.probability import N_FOLDS, class_probabilities
from widemargin.svm.products import Array
from widemargin.svm.resources import Resources
from widemargin.svm.scheduling import solve_each, task_for
from widemargin.svm.solutions import Solutions
from widemargin.svm.solver import Task
from widemargin.svm.training_set import TrainingSet, prepare
from widemargin.svm.voting import class_scores, most_voted

_MOST_FOLD_VARIABLES = 1 << 21  # All folds at once take about 100 bytes for each.


def _has_probabilities(estimator: Any) -> bool:
    if not estimator._wants_probabilities:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class KernelClassifier(ClassifierMixin, KernelMachine):
    """Within a pair the first class is positive, as in LIBSVM. With only two, scikit-learn turns the signs round."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KernelMachine._parameter_constraints,
        "probability": ["boolean", Hidden(StrOptions({"deprecated"}))],  # scikit-learn's own default, meaning False
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "break_ties": ["boolean"],
        "random_state": ["random_state"],
    }
    _ROLES = ("outside", "on", "inside", "misclassified")
    _SAVED = (*KernelMachine._SAVED, "classes_", "class_weight_", "probA_", "probB_")

    probability: bool | str
    decision_function_shape: str
    break_ties: bool
    random_state: Any

    def _start(self, pairs: Pairs, smaller: Solutions | None) -> Solutions:
        """Each pair's starting point."""
        raise NotImplementedError

    def _solve_small(self, task: Task, pairs: Pairs, solutions: Solutions) -> Array:
        """Solve what the quick way can, in place. Return the numbers of the other pairs."""
        raise NotImplementedError

    def _solve_pair(self, task: Task, rows: Array, signs: Array, weights: Array, start: Solution | None) -> Solution:
        """Solve one binary problem. Positive rows come first."""
        raise NotImplementedError

    def _check_feasible(self, totals: Array) -> None:
        """Refuse parameters that cannot be met, given each class's total sample weight."""

    @property
    def _has_soft_margin(self) -> bool:
        return bool(getattr(self, "C", 1.0) < np.inf)

    @property
    def _wants_probabilities(self) -> bool:
        return self.probability != "deprecated" and bool(self.probability)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to ``X``, (rows, features) or the kernel matrix. A weight multiplies the row's cost; zero drops it."""
        X, resources = self._begin_fit(X)
        classes = checked_classes(self, X, y, sample_weight)
        weights = classes.row_weight
        if classes.kept is not None:
            weights = np.bincount(classes.kept, weights, X.shape[0])
        self._fit_classes(prepare(self, X, weights, resources), classes, Pairs(classes), resources)
        return self

    def _fit_classes(
        self, data: TrainingSet, classes: Classes, pairs: Pairs, resources: Resources, smaller: Solutions | None = None
    ) -> Solutions:
        """``smaller`` is what this method returned for a smaller C."""
        self.classes_, self.class_weight_ = classes.names, classes.class_weight
        self._check_feasible(np.bincount(classes.labels, classes.row_weight))
        solutions = self._start(pairs, smaller)
        unsolved = np.arange(len(solutions))
        if len(solutions) > 1 and self._has_soft_margin:
            unsolved = self._solve_small(task_for(self, data, resources), pairs, solutions)

        def solve(task: Task, turn: int) -> None:
            number = int(unsolved[turn])
            start, weights = solutions[number], pairs.weights[slice(*pairs.edges[number : number + 2])]
            try:
                solutions[number] = self._solve_pair(task, start.dual.rows, start.linear, weights, start)
            except NotSeparableError:
                first, second = classes.names[pairs.members[number]].tolist()
                raise NotSeparableError(
                    f"Classes {first!r} and {second!r} are not separable with this kernel (or only by a margin too "
                    "thin for float64), so there is no hard margin. Use a finite C."
                ) from None

        if len(unsolved) or self.verbose:
            solve_each(self, solve, pairs.sizes[unsolved].tolist(), data, resources)
        self._keep_status(solutions)
        sigmoids = self._calibrate(data, pairs, solutions, resources) if self._wants_probabilities else []
        self.probA_, self.probB_ = np.reshape(sigmoids, (-1, 2)).T.copy()
        self.intercept_ = -solutions.intercepts if len(solutions) == 1 else solutions.intercepts.copy()
        if not data.is_fold:
            self._keep_pairs(data, pairs, solutions)
        return solutions

    def _seed(self) -> int:
        if self.random_state is None or isinstance(self.random_state, Integral):
            return int(self.random_state or 0)
        return int(check_random_state(self.random_state).randint(2**31))

    def _calibrate(
        self, data: TrainingSet, pairs: Pairs, solutions: Solutions, resources: Resources
    ) -> list[tuple[float, float]]:
        can_fold = pairs.class_sizes.reshape(-1, 2).min(axis=1) > 1
        held_out, fitted = self._held_out_values(data, pairs, can_fold, resources), solutions.values()
        spans = (slice(start, stop) for start, stop in pairwise(pairs.edges.tolist()))
        return [
            calibrate(held_out[at] if can else None, fitted[at], pairs.signs[at], pairs.weights[at])
            for at, can in zip(spans, can_fold, strict=True)
        ]

    def _held_out_values(self, data: TrainingSet, pairs: Pairs, can_fold: Array, resources: Resources) -> Array:
        """Each variable's f, from its pair's machine fitted without its fold."""
        is_held_out = assign_folds(pairs.class_sizes, self._seed()) == np.arange(N_FOLDS)[:, np.newaxis]
        values, n_pairs = np.zeros(len(pairs.signs)), len(pairs.sizes)
        unsolved = np.arange(N_FOLDS * n_pairs)
        if self._has_soft_margin and can_fold.all() and is_held_out.size <= _MOST_FOLD_VARIABLES:
            # A variable without weight cannot move, but its gradient still follows f.
            folds = pairs.without(is_held_out)
            solutions = self._start(folds, None)
            unsolved = self._solve_small(replace(task_for(self, data, resources), verify=False), folds, solutions)
            values = np.where(is_held_out, solutions.values().reshape(is_held_out.shape), 0).sum(axis=0)
        unsolved = unsolved[can_fold[unsolved % n_pairs]]
        rows = pairs.rows[pairs.positions]

        def solve(task: Task, turn: int) -> None:
            fold, pair = divmod(int(unsolved[turn]), n_pairs)
            members = np.arange(*pairs.edges[pair : pair + 2])
            train, test = members[~is_held_out[fold, members]], members[is_held_out[fold, members]]
            machine = self._solve_pair(task, rows[train], pairs.signs[train], pairs.weights[train], None)
            dual, used = machine.dual, machine.dual.beta != 0
            sums = task.gram.weighted_sums(rows[test], dual.rows[used], dual.beta[used], task.resources)
            values[test] = sums + machine.intercept

        if len(unsolved):
            solve_each(self, solve, pairs.sizes[unsolved % n_pairs].tolist(), data, resources, "Calibrating")
        return values

    def _keep_pairs(self, data: TrainingSet, pairs: Pairs, solutions: Solutions) -> None:
        n_classes, n_rows, objectives = pairs.n_classes, data.X.shape[0], solutions.objectives()
        coefficients = np.zeros((n_classes - 1, len(pairs.rows)))
        coefficients[pairs.rivals - (pairs.signs > 0), pairs.positions] = solutions.dual.beta
        used = coefficients.any(axis=0)
        self.n_support_ = np.add.reduceat(used, pairs.starts, dtype=np.int32)
        self.n_iter_ = np.minimum(solutions.n_iter, 2**31 - 1).astype(np.int32)
        with np.errstate(divide="ignore"):
            self.margin_width_ = one_or_each(2 / np.sqrt(np.maximum(objectives.squared_norms, 0)))
        self._excess = np.full((n_rows, n_classes) if n_classes > 2 else n_rows, np.nan)
        self._excess[(solutions.dual.rows, pairs.rivals)[: self._excess.ndim]] = objectives.excess
        coefficients = coefficients.compress(used, axis=1)
        self._keep_model(data, objectives, pairs.rows[used], coefficients if n_classes > 2 else -coefficients)

    def decision_function(self, X: Any) -> Array:
        """With two classes, one value a row, positive for the second class. With more, one for each class ("ovr") or
        for each pair ("ovo"), by ``decision_function_shape``."""
        self._require_fit()
        if len(self.classes_) == 2:
            return self._decide(X)[:, 0]
        if self.decision_function_shape == "ovo":
            return self._decide(X)
        return self._decide(X, lambda values: class_scores(values, len(self.classes_)))

    def predict(self, X: Any) -> Array:
        """The class with most pairwise wins or, with ``probability=True``, the likeliest."""
        self._require_fit()
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        n_classes, by_probability = len(self.classes_), self._wants_probabilities and len(self.probA_) > 0

        def choose(values: Array) -> Array:
            if by_probability:
                return np.asarray(self._couple(values).argmax(axis=1))
            if n_classes == 2:
                return (values[:, 0] >= 0).astype(np.intp)
            return class_scores(values, n_classes).argmax(axis=1) if self.break_ties else most_voted(values, n_classes)

        return self.classes_.take(self._decide(X, choose, signs_only=not (by_probability or self.break_ties)))

    def _couple(self, values: Array) -> Array:
        n_classes = len(self.classes_)
        return class_probabilities(-values if n_classes == 2 else values, self.probA_, self.probB_, n_classes)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """The probability of each class, in the order of ``classes_``. It needs ``probability=True`` before ``fit``."""
        self._require_fit()
        if not len(self.probA_):
            raise NotFittedError("predict_proba is not available when fitted with probability=False")
        return self._decide(X, self._couple)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of ``predict_proba``."""
        return np.log(self.predict_proba(X))

    def _expected_arrays(self) -> dict[str, tuple[tuple[int, ...], str]]:
        n_sigmoids = len(self.intercept_) if len(self.probA_) else 0
        return {
            **super()._expected_arrays(),
            "classes_": ((max(2, len(self.classes_)),), "biufUSOMm"),
            "probA_": ((n_sigmoids,), "f"),
            "probB_": ((n_sigmoids,), "f"),
        }
