"""The search for C and gamma by cross-validation, which ends by fitting all the rows with the best pair."""

from itertools import product
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils._param_validation import Interval

from widemargin._estimator.base import Estimator
from widemargin._estimator.targets import checked_numbers, checked_weights
from widemargin._runtime.cluster import cluster_threads, map_tasks
from widemargin._runtime.progress import progress
from widemargin.svm.kernel import KINDS
from widemargin.svm.paths import Search
from widemargin.svm.products import Array
from widemargin.svm.resources import Resources
from widemargin.svm.rows import canonical
from widemargin.svm.training_set import prepare

_SEARCH_PARAMETERS = ("Cs", "gammas", "cv", "scoring")
_GRID = [Interval(Integral, 1, 30, closed="both"), "array-like"]
_WORTH_THREADS = 3e7  # Smaller searches spend most of their time in the interpreter.
_STEP = 4.0  # between neighbours of a default grid


class KernelSearch(Estimator):
    """A grid search with ``GridSearchCV``'s results, and the methods of ``best_estimator_``."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "Cs": _GRID,
        "gammas": _GRID,
        "cv": ["cv_object"],
        "scoring": [str, callable, None],
    }
    _machine: ClassVar[type[Any]]
    _SAVED = ("Cs_", "gammas_", "cv_results_", "best_index_", "n_splits_", "best_estimator_")

    Cs: Any
    gammas: Any
    cv: Any
    scoring: Any
    kernel: Any
    verbose: bool | int

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = self._machine(kernel=self.kernel).__sklearn_tags__().input_tags
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "best_estimator_")

    def _estimator(self, **chosen: Any) -> Any:
        fixed = {name: value for name, value in self.get_params(deep=False).items() if name not in _SEARCH_PARAMETERS}
        return self._machine(**fixed, **chosen)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Score every pair of C and gamma on every fold. ``groups`` goes to the splitter."""
        self._validate_params()
        template = self._estimator()
        rows, resources = template._begin_fit(X)
        rows = canonical(rows)
        targets, weights = self._checked_targets(template, rows, y, sample_weight)
        self._choose_grid(template, rows, targets, weights, resources)
        if self.scoring is None and is_classifier(self):
            template.probability = False  # It would take five times as long, and hardly change the accuracy.
        splits = list(check_cv(self.cv, targets, classifier=is_classifier(self)).split(rows, targets, groups))
        if not splits:
            raise ValueError("cv gave no splits. A generator of splits can be used only once.")
        every_row = np.arange(len(targets))
        paths = [(gamma, every_row[train], every_row[test]) for gamma in self.gammas_ for train, test in splits]
        given_X = X if callable(self.scoring) else None
        search = Search(
            template, given_X, rows, targets, None if sample_weight is None else weights, self.Cs_, self.scoring
        )
        scores = np.array(self._score_paths(search, paths[::-1], resources)[::-1])  # Large gammas take longest.
        self._keep_results(
            scores.reshape(len(self.gammas_), len(splits), -1).transpose(2, 0, 1).reshape(-1, len(splits))
        )
        self.best_estimator_ = self._estimator(**self.best_params_).fit(X, targets, sample_weight)
        return self

    def _checked_targets(self, template: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Array, Array]:
        return checked_numbers(self, y, X.shape[0]), checked_weights(sample_weight, X)

    def _usual_cost(self, y: Array, weights: Array) -> float:
        """The size of C that suits a kernel whose values are about 1."""
        return 1.0

    def _choose_grid(self, template: Any, X: Any, y: Array, weights: Array, resources: Resources) -> None:
        data = prepare(template, X, weights, resources)
        if self.kernel not in KINDS or self.kernel == "linear":
            self.gammas_ = np.array(["scale"], object)
        elif isinstance(self.gammas, Integral):
            self.gammas_ = data.gamma * _STEP ** (np.arange(int(self.gammas)) - (int(self.gammas) - 1) / 2)
        else:
            self.gammas_ = np.array(self.gammas, object if any(isinstance(g, str) for g in self.gammas) else float)
        if isinstance(self.Cs, Integral):
            size = 1.0 if self.kernel == "sigmoid" else np.average(np.abs(data.gram.diagonal), weights=weights) or 1.0
            self.Cs_ = (
                self._usual_cost(y, weights) / size * _STEP ** (np.arange(int(self.Cs)) - (int(self.Cs) - 1) // 3)
            )
        else:
            self.Cs_ = np.array(self.Cs, float)
        if self.Cs_.ndim != 1 or self.gammas_.ndim != 1 or not (self.Cs_.size and self.gammas_.size):
            raise ValueError("Cs and gammas must each be a count, or a flat list of at least one value.")
        for name, values in (("C", self.Cs_), ("gamma", self.gammas_)):
            for value in values.tolist():
                self._machine(**{name: value})._validate_params()

    def _score_paths(self, search: Search, paths: list[Any], resources: Resources) -> list[Array]:
        finished: list[Array] = []
        with progress(f"Tuning {self._machine.__name__}", len(paths), bool(self.verbose)) as report:

            def count(scores: Array) -> Array:
                finished.append(scores)
                report(len(finished))
                return scores

            if cluster_threads():
                return [count(scores) for scores in map_tasks(Search.score_path, search, paths)]
            search.shared_products(resources)
            own = resources.with_threads(resources.n_threads // len(paths))
            n_rows, n_columns = search.X.shape
            n_threads = resources.n_threads if n_rows**2 * (n_columns + 200) > _WORTH_THREADS else 1
            return resources.map(lambda path: count(search.score_path(path, own)), paths, n_threads)

    def _keep_results(self, scores: Array) -> None:
        """``scores`` is (candidates, splits), with gamma changing fastest as in ``ParameterGrid``."""
        means = scores.mean(axis=1)
        if np.isnan(means).all():
            raise ValueError("Every candidate has a score that is not a number. The folds may be too small.")
        losses = -np.nan_to_num(means, nan=-np.inf)
        ranks = 1 + np.sort(losses).searchsorted(losses).astype(np.int32)
        self.cv_results_ = {
            "param_C": np.repeat(self.Cs_, len(self.gammas_)),
            "param_gamma": np.tile(self.gammas_, len(self.Cs_)),
            "params": [{"C": C, "gamma": gamma} for C, gamma in product(self.Cs_.tolist(), self.gammas_.tolist())],
            **{f"split{number}_test_score": column.copy() for number, column in enumerate(scores.T)},
            "mean_test_score": means,
            "std_test_score": scores.std(axis=1),
            "rank_test_score": ranks,
        }
        self.best_index_, self.n_splits_ = int(ranks.argmin()), scores.shape[1]

    @property
    def best_params_(self) -> dict[str, Any]:
        """The winning ``C`` and ``gamma``. Among equals, the first in the grid wins."""
        return dict(self.cv_results_["params"][self.best_index_])

    @property
    def best_score_(self) -> float:
        """The winner's mean held-out score. Being the best of many, it flatters."""
        return float(self.cv_results_["mean_test_score"][self.best_index_])

    @property
    def _best(self) -> Any:
        self._require_fit()
        return self.best_estimator_

    @property
    def n_features_in_(self) -> int:  # type: ignore[override]
        return int(self._best.n_features_in_)

    @property
    def feature_names_in_(self) -> Array:  # type: ignore[override]
        return np.asarray(self._best.feature_names_in_)

    @property
    def n_iter_(self) -> Any:
        return self._best.n_iter_

    def predict(self, X: Any) -> Array:
        """The predictions of ``best_estimator_``."""
        return np.asarray(self._best.predict(X))

    def describe(self) -> dict[str, object]:
        """A few facts about the search and its winner."""
        return {
            **self._best.describe(),
            "model": type(self).__name__,
            "search": f"{len(self.Cs_)} x {len(self.gammas_)} grid, {self.n_splits_} folds",
            "cross-validated score": f"{self.best_score_:.4f}",
        }

    def _to_state(self) -> dict[str, Any]:
        # A splitter would need code to load, and listed splits are of no use without the rows.
        parameters = self._saved_parameters(omitted=() if isinstance(self.cv, Integral) else ("cv",))
        return {"parameters": parameters, **{name.rstrip("_"): getattr(self, name) for name in self._SAVED}}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        search = cls(**state["parameters"])
        search._validate_params()
        for name in cls._SAVED:
            setattr(search, name, state[name.rstrip("_")])
        if type(search.best_estimator_) is not cls._machine:
            raise ValueError(f"best_estimator_ must be an {cls._machine.__name__}")
        search.describe()  # It reads each part, so a damaged one is found now.
        return search
