"""`widemargin predict` as a function: a stream of rows in, a stream of CSV out."""

from __future__ import annotations

import csv
import io
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from widemargin._runtime.cluster import Shared, cluster_threads, map_tasks
from widemargin.io.tables import Table
from widemargin.io.tables.cells import NEITHER, read_number
from widemargin.tables.model import TableModel
from widemargin.tables.sources import Rows

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

logger = logging.getLogger(__name__)


def predictions_as_csv(
    model: TableModel, batches: Iterable[Rows], *, ids: Sequence[str] = (), probabilities: bool = False
) -> Iterator[bytes]:
    """Yield UTF-8 CSV, a batch at a time: the `ids` columns, the prediction and, if asked, each class's probability."""
    labels = model.classes_with_probabilities() if probabilities else []
    header = [*map(as_cell, ids), "prediction", *(f"probability_{label}" for label in labels)]
    cells = np.array([as_cell(label) for label in model.classes], object) if model.classes else None
    shared = Shared((model.predictor, len(labels)))
    unseen: Counter[str] = Counter()
    parsed = ((_carried(rows, ids), model.inputs.read(rows, unseen)) for rows in batches)
    # Only so many batches are in memory: one here, where predicting has all the threads, or two for each in a cluster.
    while wave := list(islice(parsed, 2 * cluster_threads() or 1)):
        results = map_tasks(_predict, shared, [raw for _, raw in wave], n_jobs=1)
        for (carried, _), (predicted, shares) in zip(wave, results, strict=True):
            text = io.StringIO()
            writer = csv.writer(text, lineterminator="\n")
            writer.writerows([header] if header else [])
            shown = predicted if cells is None else cells[predicted]
            writer.writerows(zip(*carried, shown.tolist(), *shares.T.tolist(), strict=True))
            header = []
            yield text.getvalue().encode()
    for name, count in (+unseen).items():
        logger.info("Column %r: %s of its cells had a value that was rare or absent in training.", name, f"{count:,}")


def as_cell(text: str) -> str:
    """`text` as a spreadsheet will show it: an apostrophe keeps it from being run as a formula."""
    is_formula = len(text) > 1 and text.startswith(_FORMULA_STARTS) and read_number(text) == NEITHER
    return f"'{text}" if is_formula else text


def _carried(rows: Rows, ids: Sequence[str]) -> list[list[str]]:
    if not ids:
        return []
    if not isinstance(rows, Table):
        raise ValueError(f"{rows.source} is a LIBSVM file: it has no columns for --id.")
    return [list(map(as_cell, rows.texts(rows.require(name, "--id")))) for name in ids]


def _predict(shared: tuple[Any, int], raw: Any) -> tuple[np.ndarray, np.ndarray]:
    predictor, n_classes = shared
    if not n_classes:
        return predictor.predict(raw), np.empty((raw.shape[0], 0))
    shares = predictor.predict_proba(raw, n_classes)
    return shares.argmax(axis=1), shares.round(6)
