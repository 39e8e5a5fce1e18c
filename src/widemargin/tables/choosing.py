"""Choosing a model and its settings by cross-validation on the training rows.

Folds are independent tasks, so they run on a cluster where there is one.
"""

import itertools
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from widemargin._runtime.cluster import Shared, cluster_threads, map_tasks
from widemargin._runtime.progress import progress
from widemargin.tables import splitting
from widemargin.tables.families import FAMILIES, format_settings
from widemargin.tables.predictor import Predictor, Problem
from widemargin.tables.quality import main_score, trivial_prediction

N_FOLDS = 5

_MOST_VALIDATION_ROWS = 4000  # In one fold, so that scoring stays cheap beside fitting on few rows.
_FIRST_STEP_ROWS = 500
_STEP = 4
_COST_EXPONENT = {"svm": 1.8}  # How a fit's time grows with its rows, where that is not linear.


class Candidate(NamedTuple):
    """A family and its settings. The family `baseline` predicts the commonest class or the mean."""

    family: str
    settings: dict[str, Any]

    def __str__(self) -> str:
        return f"{self.family} {format_settings(self.settings)}".strip()


def contenders(task: str) -> list[Candidate]:
    """What `--model auto` compares. AdaBoost.R2 takes a median of its trees, so each must be good by itself."""
    rounds, depth = (200, 4) if task == "classification" else (50, 10)
    return [
        Candidate("svm", {"C": 1.0}),
        Candidate("svm", {"C": 10.0}),
        Candidate("adaboost", {"n_estimators": rounds, "max_depth": depth}),
        Candidate("gbdt", {}),
    ]


class Trial(NamedTuple):
    """The mean and the standard deviation of a candidate's scores, over folds that each trained on `n_rows`."""

    candidate: Candidate
    score: float
    spread: float
    n_rows: int
    seconds: float


class _Validator:
    """Scores candidates on fixed folds, each of which learns its own preprocessing."""

    def __init__(self, problem: Problem) -> None:
        folds = splitting.folds(problem.y, problem.task, N_FOLDS, problem.seed)
        self.n_rows = max(len(training) for training, _ in folds)
        self._shared, self._verbose = Shared((problem._replace(verbose=False), folds)), problem.verbose

    def run(self, candidates: Sequence[Candidate], n_rows: int, n_folds: int = N_FOLDS) -> list[Trial]:
        tasks = list(itertools.product(candidates, range(n_folds), [n_rows]))
        results = np.empty((len(candidates), n_folds, 2))
        subject = candidates[0] if len(candidates) == 1 else f"{len(candidates)} models"
        with progress(f"Trying {subject} on {n_rows:,} rows", len(tasks), self._verbose) as report:
            # Here each fit has all the threads. A cluster takes the folds side by side.
            for at, result in enumerate(map_tasks(_score_fold, self._shared, tasks, n_jobs=1)):
                results[divmod(at, n_folds)] = result
                report(at + 1)
        return [
            Trial(candidate, float(scores.mean()), float(scores.std()), n_rows, float(seconds.sum()))
            for candidate, (scores, seconds) in zip(candidates, results.transpose(0, 2, 1), strict=True)
        ]


def _score_fold(shared: tuple[Problem, Any], task: tuple[Candidate, int, int]) -> tuple[float, float]:
    (problem, folds), ((family, settings), fold, n_rows) = shared, task
    training, validation = problem.take(folds[fold][0][:n_rows]), problem.take(folds[fold][1][:_MOST_VALIDATION_ROWS])
    start = time.perf_counter()
    if family == "baseline":
        predicted = trivial_prediction(training.y, problem.task, len(validation.y))
    else:
        predicted = Predictor.fit(training, family, settings).predict(validation.raw)
    return main_score(validation.y, predicted, problem.task), time.perf_counter() - start


def compare(problem: Problem, settings: Mapping[str, Mapping[str, Any]], budget: float) -> list[Trial]:
    """Trials of the contenders, best first, and then of the baseline. `settings` has the user's, by family.

    A contender trains on a few rows, then on four times as many, and so on. The cheapest next step goes first, and
    none starts that would overrun `budget` seconds. All steps are scored on the same rows, so a contender that is too
    slow for all the data competes with what it could learn in the time.
    """
    if not budget > 0:
        raise ValueError(f"--time-budget takes a positive number of seconds, not {budget:g}.")
    validator = _Validator(problem)
    everyone = (Candidate(family, {**own, **settings[family]}) for family, own in contenders(problem.task))
    candidates = list({str(candidate): candidate for candidate in everyone}.values())
    fewest = max(_FIRST_STEP_ROWS, 10 * len(np.unique(problem.y)) if problem.task == "classification" else 0)
    sizes = [validator.n_rows]
    while sizes[0] // _STEP >= fewest:
        sizes.insert(0, sizes[0] // _STEP)
    if len(sizes) > 1:
        validator.run(candidates, fewest, n_folds=1)  # Compiling is no guide to a contender's speed.

    deadline = time.perf_counter() + budget
    trials = validator.run(candidates, sizes[0])
    at_once = min(N_FOLDS, max(1, cluster_threads()))

    def next_cost(trial: Trial) -> float:
        growth = _STEP ** _COST_EXPONENT.get(trial.candidate.family, 1)
        return np.inf if trial.n_rows == sizes[-1] else trial.seconds * growth / at_once

    while True:
        cost, at = min((next_cost(trial), at) for at, trial in enumerate(trials))
        if cost == np.inf or time.perf_counter() + cost > deadline:
            break
        (trials[at],) = validator.run([candidates[at]], sizes[sizes.index(trials[at].n_rows) + 1])
    return [*_best_first(trials), *validator.run([Candidate("baseline", {})], sizes[-1])]


def search_grid(problem: Problem, family: str, settings: Mapping[str, Any]) -> list[Trial]:
    """Trials of the family's grid, best first. What `settings` fixes is not varied."""
    grid = {name: values for name, values in FAMILIES[family].grid.items() if name not in settings}
    points = (dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values()))
    validator = _Validator(problem)
    return _best_first(validator.run([Candidate(family, {**point, **settings}) for point in points], validator.n_rows))


def search_kernel(problem: Problem, settings: Mapping[str, Any]) -> tuple[Predictor, Any]:
    """The best kernel SVM, fitted, and the `SVCCV` or `SVRCV` that found it.

    Its folds share one preprocessing, of all the training rows, so that they can share their kernel values.
    """
    from widemargin.svm import SVCCV, SVRCV

    family = FAMILIES["svm"]
    fixed = family.build(problem.task, {**problem.settings_for(family), "cache_size": 2000, **settings}).get_params()
    for name in ("C", "gamma"):
        value = fixed.pop(name)
        if name in settings:
            fixed[f"{name}s"] = [value]
    folds = splitting.folds(problem.y, problem.task, N_FOLDS, problem.seed)
    search = (SVCCV if problem.task == "classification" else SVRCV)(cv=folds, **fixed)
    predictor = Predictor.fit_estimator(problem, family, search)
    predictor.estimator = search.best_estimator_
    return predictor, search


def _best_first(trials: list[Trial]) -> list[Trial]:
    return sorted(trials, key=lambda trial: -np.nan_to_num(trial.score, nan=-np.inf))
