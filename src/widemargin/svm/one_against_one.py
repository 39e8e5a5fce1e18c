"""Kernel classifiers of any number of classes: a binary machine for each pair, and a vote."""

from itertools import combinations
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Hidden, StrOptions
from sklearn.utils.metaestimators import available_if

from widemargin.svm.base import KernelMachine, one_or_each
from widemargin.svm.formulations import NotSeparableError, Solution, Task
from widemargin.svm.inputs import Classes, checked_classes
from widemargin.svm.outcome import Outcome, summarise
from widemargin.svm.probability import calibrate, class_probabilities
from widemargin.svm.products import Array
from widemargin.svm.resources import Resources
from widemargin.svm.training_set import TrainingSet, prepare
from widemargin.svm.voting import class_scores, most_voted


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

    def _solve_pair(self, task: Task, rows: Array, signs: Array, weights: Array, start: Solution | None) -> Solution:
        """Solve one binary problem. Positive rows come first."""
        raise NotImplementedError

    def _check_feasible(self, totals: Array) -> None:
        """Refuse parameters that cannot be met, given each class's total sample weight."""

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
        self._fit_classes(prepare(self, X, weights, resources), classes, resources)
        return self

    def _fit_classes(
        self, data: TrainingSet, classes: Classes, resources: Resources, starts: dict[int, Solution] | None = None
    ) -> None:
        """``starts`` gives each pair's solution for a smaller C, if there is one, and receives the new ones."""
        self.classes_, self.class_weight_ = classes.names, classes.class_weight
        order = np.argsort(classes.labels.astype(np.min_scalar_type(len(classes.names))), kind="stable")
        edges = np.bincount(classes.labels).cumsum().tolist()
        spans = [slice(start, stop) for start, stop in zip([0, *edges], edges, strict=False)]
        rows = order if classes.kept is None else classes.kept[order]
        weights = (classes.row_weight * classes.class_weight[classes.labels])[order]
        self._check_feasible(np.bincount(classes.labels, classes.row_weight))
        pairs = list(combinations(spans, 2))
        seed = self._seed()

        def solve(task: Task, number: int) -> tuple[Outcome, tuple[float, float] | None]:
            first, second = pairs[number]
            pair_rows, pair_weights = (np.concatenate([array[first], array[second]]) for array in (rows, weights))
            signs = np.ones(len(pair_rows))
            signs[first.stop - first.start :] = -1
            try:
                solution = self._solve_pair(task, pair_rows, signs, pair_weights, (starts or {}).get(number))
            except NotSeparableError:
                names = list(combinations(classes.names.tolist(), 2))[number]
                raise NotSeparableError(
                    f"Classes {names[0]!r} and {names[1]!r} are not separable with this kernel (or only by a margin too "
                    "thin for float64), so there is no hard margin. Use a finite C."
                ) from None
            if starts is not None:
                starts[number] = solution
            sigmoid = self._calibrate(task, solution, pair_weights, seed) if self._wants_probabilities else None
            return summarise(solution), sigmoid

        sizes = [first.stop - first.start + second.stop - second.start for first, second in pairs]
        outcomes, sigmoids = zip(*self._solve_each(solve, sizes, data, resources), strict=True)
        self.probA_, self.probB_ = np.array(sigmoids).T.copy() if self._wants_probabilities else np.empty((2, 0))
        self._keep_pairs(data, list(outcomes), rows, spans)

    def _seed(self) -> int:
        if self.random_state is None or isinstance(self.random_state, Integral):
            return int(self.random_state or 0)
        return int(check_random_state(self.random_state).randint(2**31))

    def _calibrate(self, task: Task, solution: Solution, weights: Array, seed: int) -> tuple[float, float]:
        rows, signs = solution.dual.rows, solution.linear

        def held_out_values(train: Array, test: Array) -> Array:
            fold = self._solve_pair(task, rows[train], signs[train], weights[train], None)
            used = fold.dual.beta != 0
            sums = task.gram.weighted_sums(rows[test], fold.dual.rows[used], fold.dual.beta[used], task.resources)
            return sums + fold.intercept

        return calibrate(held_out_values, signs - solution.dual.gradient + solution.intercept, signs, weights, seed)

    def _keep_pairs(self, data: TrainingSet, outcomes: list[Outcome], rows: Array, spans: list[slice]) -> None:
        n_classes = len(spans)
        coefficients, excess = np.zeros((n_classes - 1, len(rows))), np.full((n_classes, len(rows)), np.nan)
        for (first, second), outcome in zip(combinations(range(n_classes), 2), outcomes, strict=True):
            split = spans[first].stop - spans[first].start
            coefficients[second - 1, spans[first]], coefficients[first, spans[second]] = (
                outcome.beta[:split],
                outcome.beta[split:],
            )
            excess[second, spans[first]], excess[first, spans[second]] = outcome.excess[:split], outcome.excess[split:]
        used = coefficients.any(axis=0)
        sign = -1 if n_classes == 2 else 1
        self.n_support_ = np.add.reduceat(used, [span.start for span in spans], dtype=np.int32)
        self.intercept_ = sign * np.array([outcome.intercept for outcome in outcomes])
        self.n_iter_ = np.array([min(outcome.n_iter, 2**31 - 1) for outcome in outcomes], np.int32)
        self.margin_width_ = one_or_each(
            [2 / outcome.squared_norm**0.5 if outcome.squared_norm > 0 else np.inf for outcome in outcomes]
        )
        self._excess = np.full((data.X.shape[0], n_classes) if n_classes > 2 else data.X.shape[0], np.nan)
        self._excess[rows] = excess.T if n_classes > 2 else outcomes[0].excess
        self._keep_model(data, outcomes, rows[used], sign * coefficients.compress(used, axis=1))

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
