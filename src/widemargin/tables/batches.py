"""`widemargin predict` as a function: a stream of rows in, a stream of CSV out."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widemargin._runtime.cluster import Shared, cluster_threads, map_tasks
from widemargin.io.tables import Table
from widemargin.io.tables.cells import NEITHER, read_number
from widemargin.tables.model import TableModel
from widemargin.tables.sources import Rows

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')  # Some spreadsheets split at semicolons and tabs too.

logger = logging.getLogger(__name__)


def predictions_as_csv(
    model: TableModel, batches: Iterable[Rows], *, ids: Sequence[str] = (), probabilities: bool = False
) -> Iterator[bytes]:
    """Yield UTF-8 CSV, a batch at a time: the `ids` columns, the prediction and, if asked, each class's probability."""
    labels = model.classes_with_probabilities() if probabilities else []
    header = ",".join(map(as_cell, [*ids, "prediction", *(f"probability_{label}" for label in labels)])) + "\n"
    label_cells = pa.array(map(as_cell, model.classes or ()), pa.string())
    shared = Shared((model.predictor, len(labels)))
    unseen: Counter[str] = Counter()
    parsed = ((_carried(rows, ids), model.read(rows, unseen)) for rows in batches)
    # Only so many batches are in memory: one here, where predicting has all the threads, or two for each in a cluster.
    while wave := list(islice(parsed, 2 * cluster_threads() or 1)):
        results = map_tasks(_predict, shared, [raw for _, raw in wave], n_jobs=1)
        for (carried, _), (predicted, shares) in zip(wave, results, strict=True):
            shown = label_cells.take(predicted) if model.classes else predicted
            yield header.encode() + _lines([*carried, shown, *shares.T])
            header = ""
    for name, count in (+unseen).items():
        logger.info("Column %r: %s of its cells had a value that was rare or absent in training.", name, f"{count:,}")


def as_cell(text: str) -> str:
    """`text` as a cell of CSV. An apostrophe keeps a spreadsheet from running it as a formula."""
    if len(text) > 1 and text.startswith(_FORMULA_STARTS) and read_number(text) == NEITHER:
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _lines(columns: Sequence[Any]) -> bytes:
    """Arrow formats numbers several times faster than the `csv` module, but its own writer quotes all text."""
    cells = [(column if isinstance(column, pa.Array) else pa.array(column)).cast(pa.string()) for column in columns]
    return "\n".join([*pc.binary_join_element_wise(*cells, ",").to_pylist(), ""]).encode()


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
