"""What `fit` found, as small tables of text, for the terminal and for the HTML report."""

from typing import NamedTuple

from widemargin.tables.choosing import N_FOLDS, Trial
from widemargin.tables.quality import MAIN_MEASURE
from widemargin.tables.training import FitResult

_SHOWN_TRIALS = 8


class Summary(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]

    def __str__(self) -> str:
        table = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = (
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)]) for row in table
        )
        return "\n".join([f"{self.title}:", *(f"  {line}" for line in lines)])


def summarise(result: FitResult) -> list[Summary]:
    summaries = []
    measure = MAIN_MEASURE[result.training.task]
    for subject, trials in (("Models", result.comparison), ("Settings", result.tuning[:_SHOWN_TRIALS])):
        if trials:
            title = f"{subject} by {N_FOLDS}-fold cross-validation on the training rows"
            summaries.append(Summary(title, ["model", measure, "spread", "rows"], list(map(_trial_row, trials))))
    if result.held_out:
        found, baseline = result.held_out.quality, result.held_out.baseline
        title = f"Quality of {result.choice} on {len(result.held_out.y):,} held-out rows"
        rows = [[name, _figure(value), _figure(baseline[name])] for name, value in found.items()]
        summaries.append(Summary(title, ["measure", "model", "baseline"], rows))
    return summaries


def _trial_row(trial: Trial) -> list[str]:
    return [str(trial.candidate), f"{trial.score:.4f}", f"{trial.spread:.4f}", f"{trial.n_rows:,}"]


def _figure(value: float) -> str:
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.3g}" if 0 < abs(value) < 0.001 else f"{value:.4f}"
