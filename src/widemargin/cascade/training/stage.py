"""Boosting one stage: add trees until it keeps enough positives and few enough negatives.

In a classical cascade (Viola and Jones, 2001) a stage starts from a score of 0 and ends in one
threshold. In a soft cascade (Bourdev and Brandt, 2005) it starts from the score so far, and gets a
threshold after every few trees, each as high as the positives that pass the whole stage allow
(Zhang and Viola, "Multiple-instance pruning", 2007).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.boosting.rules import RULES, Rule
from widemargin.cascade.model import Stage, Tree
from widemargin.cascade.training.options import TrainingOptions
from widemargin.cascade.training.search import Search
from widemargin.cascade.training.weak import grow_tree

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

# The scan gains nothing from more frequent thresholds.
TREES_PER_THRESHOLD = 4


class Samples(NamedTuple):
    """Windows that pass the cascade so far, and their scores."""

    patches: NDArray[np.uint8]
    scores: Floats

    def take(self, which: NDArray[np.intp] | Mask | slice) -> Samples:
        return Samples(self.patches[which], self.scores[which])

    @staticmethod
    def join(parts: list[Samples]) -> Samples:
        patches, scores = zip(*parts, strict=True)
        return Samples(np.concatenate(patches), np.concatenate(scores))


class BoostedStage(NamedTuple):
    #: One for a classical cascade, several for a soft one.
    parts: list[Stage]
    hit_rate: float
    false_alarm_rate: float
    held_out_hit_rate: float | None


def _floor_at_rate(scores: Floats, groups: list[Mask], miss_rate: float) -> float:
    """The highest score that at most `miss_rate` of each group falls below."""
    ranked = ((scores[group], int(miss_rate * group.sum() + 1e-6)) for group in groups if group.any())
    return min(float(np.partition(values, rank)[rank]) for values, rank in ranked)


def _threshold(floor: float, rejected: Floats) -> float:
    """A float32 halfway from `floor` to the next of the scores to be `rejected`."""
    below = rejected[rejected < floor]
    middle = (floor + below.max()) / 2 if len(below) else floor
    return float(np.nextafter(np.float32(middle), np.float32(-np.inf)))


def _passes(scores: Floats, threshold: float) -> Mask:
    return np.asarray(scores >= np.float32(threshold) - np.float32(1e-5))


def _starting_rule(options: TrainingOptions, positive: Mask, negative: Mask, scores: Floats) -> Rule:
    """Each class starts with half the weight; held-out positives get none."""
    rule = RULES[options.boosting](~negative, positive / positive.sum() + negative / negative.sum())
    if options.soft:
        # Mining changes the odds of the classes, so centre the score where they balance again.
        margins = scores * (rule.log_odds_per_score / 2)
        losses = [np.logaddexp.reduce(part) - np.log(len(part)) for part in (margins[negative], -margins[positive])]
        rule.update(scores - (losses[0] - losses[1]) / rule.log_odds_per_score)
    return rule


def boost_stage(
    search: Search,
    positives: Samples,
    held_out: Samples,
    negatives: Samples,
    options: TrainingOptions,
    rng: np.random.Generator,
    on_tree: Callable[[int, float], None],
) -> BoostedStage | None:
    """Train a stage, or return None if no feature splits the samples.

    `on_tree` is told the number of trees and the false-alarm rate after each tree.
    """
    samples = Samples.join([positives, held_out, negatives])
    kind = np.repeat([0, 1, 2], [len(part.scores) for part in (positives, held_out, negatives)])
    positive, held, negative = kind == 0, kind == 1, kind == 2
    scores = samples.scores if options.soft else np.zeros(len(kind))
    search.load(samples.patches)
    rule = _starting_rule(options, positive, negative, scores)
    active = ~held
    miss_rate = 1 - options.hit_rate
    trees: list[Tree] = []
    checkpoints: dict[int, Floats] = {}
    best: tuple[int, float, Mask] | None = None
    while len(trees) < options.max_trees:
        grown = grow_tree(search, rule, active, options, rng)
        if grown is None and active.sum() < (~held).sum():  # trimming can leave a single class
            grown = grow_tree(search, rule, ~held, options, rng)
        if grown is None:
            break
        trees.append(grown[0])
        scores = scores + grown[1]
        rule.update(grown[1])
        active = rule.heaviest(options.weight_trim) & ~held
        floor = _floor_at_rate(scores, [positive, held], miss_rate)
        threshold = _threshold(floor, scores[negative])
        passed = _passes(scores, threshold)
        on_tree(len(trees), float(passed[negative].mean()))
        if options.soft and len(trees) % TREES_PER_THRESHOLD:
            continue
        if passed[negative].mean() <= options.false_alarm_rate:
            # Any threshold down to where the false-alarm rate is exceeded would do. The middle has the most margin.
            ranked = np.sort(scores[negative])[::-1]
            threshold = _threshold(floor, ranked[int(options.false_alarm_rate * len(ranked)) :])
            passed = _passes(scores, threshold)
            break
        if options.soft:
            checkpoints[len(trees)] = scores
        if best is None or passed[negative].mean() < best[2][negative].mean():
            best = len(trees), threshold, passed
    if not trees:
        return None
    # A stage that misses its goal may have been nearer to it earlier, before it overfitted.
    if best and best[2][negative].mean() <= passed[negative].mean():
        trees, threshold, passed = trees[: best[0]], best[1], best[2]
    checkpoints = {stop: partial for stop, partial in checkpoints.items() if stop < len(trees)}
    parts, start = [], 0
    for stop, partial in checkpoints.items():
        early = _threshold(float(partial[passed & ~negative].min()), partial[negative])
        passed &= _passes(partial, early)
        parts.append(Stage(trees[start:stop], early))
        start = stop
    parts.append(Stage(trees[start:], threshold))
    held_rate = float(passed[held].mean()) if held.any() else None
    return BoostedStage(parts, float(passed[positive].mean()), float(passed[negative].mean()), held_rate)
