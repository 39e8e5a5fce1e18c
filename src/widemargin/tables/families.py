"""The kinds of model that `--model` names, and their settings."""

import ast
import difflib
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any, NamedTuple


class Family(NamedTuple):
    package: str
    classifier: str
    regressor: str
    standardise: bool  # Whether features, and a regression's target, must be on one scale.
    expand: bool  # Whether categories must become indicators.
    grid: Mapping[str, Sequence[Any]]  # What `--tune` tries. Kernel SVMs have a search of their own.
    tree_limits: Sequence[str] = ()  # Parameters of the estimator's own `estimator`, offered as if they were its own.

    def parameters(self, task: str) -> list[str]:
        return [*self.build(task, {}).get_params(deep=False), *self.tree_limits]

    def build(self, task: str, settings: Mapping[str, Any]) -> Any:
        is_classifier = task == "classification"
        own = {name: value for name, value in settings.items() if name not in self.tree_limits}
        if len(own) < len(settings):
            from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

            tree = DecisionTreeClassifier(max_depth=1) if is_classifier else DecisionTreeRegressor(max_depth=3)
            own["estimator"] = tree.set_params(**{name: settings[name] for name in settings.keys() - own.keys()})
        return getattr(import_module(self.package), self.classifier if is_classifier else self.regressor)(**own)


FAMILIES = {
    "svm": Family("widemargin.svm", "SVC", "SVR", standardise=True, expand=True, grid={}),
    "linear": Family(
        "widemargin.svm",
        "LinearSVC",
        "LinearSVR",
        standardise=True,
        expand=True,
        grid={"C": (0.001, 0.01, 0.1, 1.0, 10.0, 100.0)},
    ),
    "adaboost": Family(
        "widemargin.boosting",
        "AdaBoostClassifier",
        "AdaBoostRegressor",
        standardise=False,
        expand=True,
        grid={"n_estimators": (50, 200), "max_depth": (1, 3, 6), "learning_rate": (0.3, 1.0)},
        tree_limits=("max_depth", "min_samples_leaf"),
    ),
    "gbdt": Family(
        "widemargin.boosting",
        "HistGradientBoostingClassifier",
        "HistGradientBoostingRegressor",
        standardise=False,
        expand=False,
        grid={"max_iter": (100, 400), "max_leaf_nodes": (7, 31, 63), "learning_rate": (0.03, 0.1)},
    ),
}

_WORDS = {"true": True, "false": False, "none": None, "inf": float("inf")}


def parse_settings(assignments: Sequence[str]) -> dict[str, Any]:
    """`["C=10", "kernel=poly"]` as parameters. A value is a Python literal if it can be, and text otherwise."""
    settings = {}
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not (name and equals and text):
            raise ValueError(f"--set takes NAME=VALUE, as in --set C=10, not {assignment!r}.")
        try:
            settings[name] = _WORDS[text.lower()] if text.lower() in _WORDS else ast.literal_eval(text)
        except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
            settings[name] = text
    return settings


def share_settings(settings: Mapping[str, Any], families: Sequence[str], task: str) -> dict[str, dict[str, Any]]:
    """Each family's part of `settings`, whose names may be in any case. A name that no family takes is an error."""
    known = {family: FAMILIES[family].parameters(task) for family in families}
    spellings = {name.lower(): name for parameters in known.values() for name in parameters}
    for name in settings:
        if name.lower() not in spellings:
            close = difflib.get_close_matches(name.lower(), spellings, 1)
            advice = f"Did you mean {spellings[close[0]]}?" if close else f"It has {', '.join(spellings.values())}."
            raise ValueError(f"--set: the model has no parameter {name!r}. {advice}")
    given = {spellings[name.lower()]: value for name, value in settings.items()}
    return {family: {name: given[name] for name in given if name in known[family]} for family in families}


def format_settings(settings: Mapping[str, Any]) -> str:
    return " ".join(
        f"{name}={value:.6g}" if isinstance(value, float) else f"{name}={value}" for name, value in settings.items()
    )
