"""Preprocessing and an estimator, fitted together: from raw features to class codes or quantities."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from widemargin.tables.families import FAMILIES, Family
from widemargin.tables.preprocessing import Preprocessor


class Problem(NamedTuple):
    """Training rows as raw features, and their class codes or quantities."""

    raw: Any
    y: np.ndarray
    n_categories: np.ndarray
    task: str
    seed: int
    n_jobs: int | None
    verbose: bool

    def take(self, rows: np.ndarray) -> Problem:
        return self._replace(raw=self.raw[rows], y=self.y[rows])

    def settings_for(self, family: Family) -> dict[str, Any]:
        """The parameters of the family's estimator that follow from the problem."""
        is_category = self.n_categories > 0
        offered = {
            "random_state": self.seed,
            "n_jobs": self.n_jobs,
            "verbose": self.verbose,
            "categorical_features": is_category.tolist() if is_category.any() else None,
        }
        return {name: offered[name] for name in family.parameters(self.task) if name in offered}


@dataclass
class Predictor:
    """The estimator of a regression predicts `(y - target_shift) / target_scale`."""

    preprocessor: Preprocessor
    estimator: Any
    target_shift: float = 0.0
    target_scale: float = 1.0

    @classmethod
    def fit(cls, problem: Problem, family_name: str, settings: Mapping[str, Any]) -> Predictor:
        family = FAMILIES[family_name]
        estimator = family.build(problem.task, {**problem.settings_for(family), **settings})
        return cls.fit_estimator(problem, family, estimator)

    @classmethod
    def fit_estimator(cls, problem: Problem, family: Family, estimator: Any) -> Predictor:
        """Fit `estimator` on the rows, prepared as `family` needs them."""
        preprocessor = Preprocessor.learn(
            problem.raw, problem.n_categories, standardise=family.standardise, expand=family.expand
        )
        predictor, y = cls(preprocessor, estimator), problem.y
        if problem.task == "regression" and family.standardise:
            predictor.target_shift, predictor.target_scale = float(y.mean()), float(y.std()) or 1.0
            y = (y - predictor.target_shift) / predictor.target_scale
        estimator.fit(preprocessor.transform(problem.raw), y)
        return predictor

    @property
    def has_probabilities(self) -> bool:
        return hasattr(self.estimator, "predict_proba")

    def predict(self, raw: Any) -> np.ndarray:
        predicted = self.estimator.predict(self.preprocessor.transform(raw))
        return predicted if hasattr(self.estimator, "classes_") else predicted * self.target_scale + self.target_shift

    def predict_proba(self, raw: Any, n_classes: int) -> np.ndarray:
        """One column for each class code. A class that the estimator did not learn has probability 0."""
        probabilities = np.zeros((raw.shape[0], n_classes))
        probabilities[:, self.estimator.classes_] = self.estimator.predict_proba(self.preprocessor.transform(raw))
        return probabilities
