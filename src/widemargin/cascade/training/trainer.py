"""The loop over stages: draw positives, mine negatives, boost, until there is a reason to stop."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from widemargin._runtime.threads import thread_count
from widemargin.cascade.model import Cascade
from widemargin.cascade.scan import Scanner
from widemargin.cascade.training.checkpoint import Finished
from widemargin.cascade.training.haar_search import HaarSearch
from widemargin.cascade.training.history import StageReport
from widemargin.cascade.training.inputs import TrainingData
from widemargin.cascade.training.lbp_search import LBPSearch
from widemargin.cascade.training.mining import Miner
from widemargin.cascade.training.options import TrainingOptions
from widemargin.cascade.training.positives import Positives
from widemargin.cascade.training.search import Search
from widemargin.cascade.training.stage import boost_stage
from widemargin.features.haar import HaarPool
from widemargin.features.lbp import LBPPool

#: A stage is not worth training on less than this share of the negatives asked for.
MIN_NEGATIVE_SHARE = 0.05
#: A stage that lets this share of its own negatives through is of no use.
USELESS_FALSE_ALARM_RATE = 0.99


class Stop(NamedTuple):
    reason: str
    message: str
    #: The share of background windows that pass the cascade, if it was measured.
    acceptance: float | None = None


class _OutOfTime(Exception):
    pass


class Trainer:
    """`finished` grows by one stage with each call of `add_stage`."""

    def __init__(self, data: TrainingData, pool: HaarPool | LBPPool, options: TrainingOptions) -> None:
        self.options, self.pool = options, pool
        self.finished: list[Finished] = []
        held = _held_out(data, options)
        self.positives = Positives(data.examples[~held], data.window, options)
        self.held_out = Positives(data.examples[held], data.window, options)
        self.miner = Miner(data.pictures, data.window, options)
        n_threads = thread_count(options.n_jobs)
        self._search: Search = (
            LBPSearch(pool, n_threads)
            if isinstance(pool, LBPPool)
            else HaarSearch(pool, n_threads, options.search == "exhaustive")
        )

    def cascade(self, n_stages: int | None = None) -> Cascade:
        parts = [part for stage in self.finished[:n_stages] for part in stage.parts]
        return Cascade.from_stages(self.pool, parts, soft=self.options.soft, min_contrast=self.options.min_contrast)

    @property
    def density(self) -> float:
        return self.finished[-1].density if self.finished else 0.5

    def add_stage(self, deadline: float, show: Callable[[str], None]) -> Stop | None:
        """Train the next stage, or say why not.

        A stage that the `deadline` (of `time.monotonic`) interrupts is dropped, so that the run can
        resume exactly. The first is always finished.
        """
        if len(self.finished) >= self.options.n_stages:
            return Stop("stages", f"all {self.options.n_stages} stages are trained.")

        def tell(remark: str) -> None:
            if self.finished and time.monotonic() > deadline:
                raise _OutOfTime
            show(remark)

        try:
            return self._train_stage(tell)
        except _OutOfTime:
            return Stop("time", "the time budget is used up. Run it again with the same output to go on.")

    def _train_stage(self, tell: Callable[[str], None]) -> Stop | None:
        options, start = self.options, time.monotonic()
        rng = np.random.default_rng([options.seed, len(self.finished)])
        tell("drawing positives")
        scanner = Scanner(self.cascade())
        positives, reaching = self.positives.draw(scanner, options.n_positives, rng)
        if not len(positives.scores):
            cause = (
                "passes the stages so far" if self.finished else f"varies by over {options.min_contrast:g} grey levels"
            )
            return Stop("positives", f"no positive {cause}. Check that the examples show the object.")
        n_held = round(options.n_positives * len(self.held_out) / len(self.positives))
        held_out, _ = self.held_out.draw(scanner, max(n_held, 1), rng)
        mined = self.miner.mine(
            scanner,
            options.n_negatives,
            self.density,
            rng,
            lambda count: tell(f"mined {count} negatives"),
            options.target if self.finished else 0,
        )
        n_negatives = len(mined.samples.scores)
        if mined.on_target:
            message = f"the false-alarm target is met: {mined.acceptance:.2g} of background windows pass."
            return Stop("target", message, mined.acceptance)
        if n_negatives < (MIN_NEGATIVE_SHARE * options.n_negatives if self.finished else 1):
            message = (
                f"the backgrounds are spent: {n_negatives} false alarms in {mined.n_windows:,} windows. "
                "To reject more, add pictures of the places where the detector will work, without the object."
            )
            return Stop("backgrounds", message, mined.acceptance)
        stage = boost_stage(
            self._search,
            positives,
            held_out,
            mined.samples,
            options,
            rng,
            lambda n_trees, rate: tell(f"{n_trees} trees, false alarms {rate:.3f}"),
        )
        if stage is None or stage.false_alarm_rate > max(USELESS_FALSE_ALARM_RATE, options.false_alarm_rate):
            message = (
                "no stage tells the positives from the false alarms. "
                "Check that the backgrounds don't show the object, or allow more trees, a lower hit rate or no holdout."
            )
            return Stop("inseparable", message, mined.acceptance)
        n_trees = sum(len(part.trees) for part in stage.parts)
        report = StageReport(
            n_trees,
            len(positives.scores),
            n_negatives,
            *stage[1:],
            reaching,
            mined.acceptance,
            time.monotonic() - start,
        )
        self.finished.append(Finished(stage.parts, report, mined.density * max(stage.false_alarm_rate, 0.05)))
        return None


def _held_out(data: TrainingData, options: TrainingOptions) -> np.ndarray:
    if not options.holdout:
        return np.zeros(len(data.examples), bool)
    groups = np.random.default_rng(options.seed).permutation(np.unique(data.groups))
    if len(groups) < 2:
        raise ValueError("holdout needs positives from at least two pictures")
    return np.isin(data.groups, groups[: max(1, int(options.holdout * len(groups)))])
