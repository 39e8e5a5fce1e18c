"""`widemargin fit` as a function: read, hold rows out, choose, train and measure."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from widemargin.io.tables import ReadOptions, Table
from widemargin.io.tables.column import ALL
from widemargin.io.tables.names import list_names
from widemargin.tables import choosing, quality, splitting
from widemargin.tables.choosing import Candidate, Trial
from widemargin.tables.families import FAMILIES, share_settings
from widemargin.tables.inputs import IndexedInputs, Inputs, NamedInputs
from widemargin.tables.model import TableModel
from widemargin.tables.predictor import Predictor, Problem
from widemargin.tables.roles import choose_inputs
from widemargin.tables.sources import Rows, label_table, read_rows
from widemargin.tables.target import Target, default_target

_MANY_ROWS_FOR_A_KERNEL = 100_000

logger = logging.getLogger(__name__)


class HeldOut(NamedTuple):
    """Rows that played no part in training or in any choice. Classes are codes: indices into the model's `classes`."""

    raw: Any
    y: np.ndarray
    predicted: np.ndarray
    probabilities: np.ndarray | None
    quality: dict[str, float]
    baseline: dict[str, float]


@dataclass
class FitResult:
    """The model, and how it came about. `search` is the fitted `SVCCV` or `SVRCV`, where a kernel SVM was tuned."""

    model: TableModel
    source: str
    choice: Candidate
    training: Problem
    held_out: HeldOut | None
    comparison: list[Trial]
    tuning: list[Trial]
    search: Any


def fit_table(
    data: Any,
    *,
    target: str | None = None,
    task: str | None = None,
    model: str = "svm",
    settings: Mapping[str, Any] | None = None,
    tune: bool = False,
    holdout: float = 0.2,
    test: Any = None,
    time_budget: float = 60.0,
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
    categorical: Sequence[str] = (),
    options: ReadOptions | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> FitResult:
    """Fit a model to `data`: a path, `sample:NAME` or a data frame. The arguments are `widemargin fit`'s options."""
    if model != "auto" and model not in FAMILIES:
        raise ValueError(f"--model takes {', '.join(FAMILIES)} or auto, not {model!r}.")
    rows = read_rows(data, options, n_jobs)
    goal = _find_target(rows, target, task)
    families = [family for family, _ in choosing.contenders(goal.task)] if model == "auto" else [model]
    by_family = share_settings(_with_class_codes(settings or {}, goal), families, goal.task)

    rows, y = _labelled(rows, goal)
    training_at, held_at = splitting.hold_out(y, goal.task, holdout if test is None else 0, seed)
    inputs: Inputs
    if isinstance(rows, Table):
        inputs = choose_inputs(
            rows, training_at, goal.name, ignore=ignore, keep=keep, categorical=categorical, n_jobs=n_jobs
        )
    elif ignore or keep or categorical:
        raise ValueError(f"{rows.source} is a LIBSVM file: it has no columns for --ignore, --keep or --categorical.")
    else:
        inputs = IndexedInputs.learn(rows.take(training_at))
    if test is None:
        held_rows, held_y = rows, y[held_at]
    else:
        held_rows, held_y = _labelled(read_rows(test, options, n_jobs), goal)
    n_categories = np.array([len(feature.categories or ()) for feature in inputs.features])
    problem = Problem(inputs.read(rows, at=training_at), y[training_at], n_categories, goal.task, seed, n_jobs, verbose)
    held_raw = inputs.read(held_rows, at=held_at if test is None else ALL) if len(held_y) else None
    logger.info("Training on %s rows with %s.", f"{len(problem.y):,}", _count_inputs(inputs))
    del rows, held_rows  # The fit can use their memory.

    comparison = choosing.compare(problem, by_family, time_budget) if model == "auto" else []
    choice = comparison[0].candidate if comparison else Candidate(model, by_family[model])
    if choice.family == "svm" and len(problem.y) > _MANY_ROWS_FOR_A_KERNEL:
        logger.info("A kernel SVM can take long on this many rows. --model gbdt is far quicker.")
    tuning, search, given = [], None, by_family[choice.family]
    extras = {"probability": True} if (choice.family, goal.task) == ("svm", "classification") else {}
    if tune and choice.family == "svm":
        predictor, search = choosing.search_kernel(problem, {**extras, **given})
        choice = Candidate("svm", {**search.best_params_, **given})
    else:
        if tune:
            tuning = choosing.search_grid(problem, choice.family, given)
            choice = tuning[0].candidate
        predictor = Predictor.fit(problem, choice.family, {**extras, **choice.settings})
    fitted = TableModel(inputs, goal, predictor)
    held_out = None if held_raw is None else _assess(fitted, problem, held_raw, held_y)
    fitted.estimator.set_params(verbose=False, n_jobs=None)  # These belong to this run, not to the saved model.
    fitted.quality = held_out.quality if held_out else {}
    source = str(data) if isinstance(data, str) or hasattr(data, "__fspath__") else "a table"
    return FitResult(fitted, source, choice, problem, held_out, comparison, tuning, search)


def _find_target(rows: Rows, name: str | None, task: str | None) -> Target:
    table = label_table(rows)
    if name is not None and table is not rows:
        raise ValueError(f"{rows.source} is a LIBSVM file: its target is each line's label, so leave out --target.")
    target = Target.learn(table, default_target(table) if name is None else table.require(name, "--target"), task)
    classes = (
        f" into {len(target.labels.values)} classes ({list_names(target.labels.values, 6)})" if target.labels else ""
    )
    guessed = ["--target"] * (name is None and table is rows) + ["--task"] * (task is None)
    advice = f" To change that, use {' or '.join(guessed)}." if guessed else ""
    logger.info("%s of %r%s.%s", target.task.capitalize(), target.name, classes, advice)
    return target


def _labelled(rows: Rows, target: Target) -> tuple[Any, np.ndarray]:
    """The rows that have a target, and its values."""
    y = target.read(label_table(rows))
    known = np.flatnonzero(~np.isnan(y))
    if not len(known):
        raise ValueError(f"{rows.source}: the target {target.name!r} has no values.")
    if len(known) < len(y):
        logger.info("%s: left out %s of %s rows, which have no target.", rows.source, len(y) - len(known), len(y))
        rows, y = rows.take(known), y[known]
    return rows, y.astype(np.int64) if target.labels else y


def _with_class_codes(settings: Mapping[str, Any], target: Target) -> dict[str, Any]:
    """Users weight labels, and estimators see codes."""
    translated = dict(settings)
    for name, weights in settings.items():
        if name.lower() == "class_weight" and isinstance(weights, dict) and target.labels:
            codes = target.labels.codes([str(label) for label in weights])
            if np.isnan(codes).any():
                raise ValueError(f"class_weight names a label other than {list_names(target.labels.values)}.")
            translated[name] = dict(zip(codes.astype(int).tolist(), weights.values(), strict=True))
    return translated


def _count_inputs(inputs: Inputs) -> str:
    if not isinstance(inputs, NamedInputs):
        return f"{len(inputs.indices):,} features"
    kinds = Counter(column.kind for column in inputs.columns)
    return ", ".join(f"{count:,} {kind} column{'s' * (count > 1)}" for kind, count in sorted(kinds.items()))


def _assess(model: TableModel, training: Problem, raw: Any, y: np.ndarray) -> HeldOut:
    probabilities = shares = None
    if model.classes and model.predictor.has_probabilities:
        probabilities = model.predictor.predict_proba(raw, len(model.classes))
        shares = np.broadcast_to(np.bincount(training.y) / len(training.y), probabilities.shape)
    predicted = model.predictor.predict(raw) if probabilities is None else probabilities.argmax(axis=1)
    trivial = quality.trivial_prediction(training.y, training.task, len(y))
    measures = quality.measure(y, predicted, probabilities, training.task)
    return HeldOut(raw, y, predicted, probabilities, measures, quality.measure(y, trivial, shares, training.task))
