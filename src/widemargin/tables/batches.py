"""`widemargin predict` as a function: a stream of rows in, a stream of CSV out."""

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
from widemargin.io.tables.column import as_lines
from widemargin.tables.model import TableModel
from widemargin.tables.sources import Rows

_FORMULA_START = re.compile(r"^[-=+@\t\r]")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')  # Some spreadsheets split at semicolons and tabs too.

logger = logging.getLogger(__name__)


def predictions_as_csv(
    model: TableModel, batches: Iterable[Rows], *, ids: Sequence[str] = (), probabilities: bool = False
) -> Iterator[bytes]:
    """Yield UTF-8 CSV, a batch at a time: the `ids` columns, the prediction and, if asked, each class's probability."""
    labels = model.classes_with_probabilities() if probabilities else []
    header = ",".join(map(as_cell, [*ids, "prediction", *(f"probability_{label}" for label in labels)])) + "\n"
    label_cells = pa.array(map(as_cell, model.classes or ()), pa.large_string())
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
    if len(text) > 1 and _FORMULA_START.match(text) and read_number(text) == NEITHER:
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _lines(columns: Sequence[Any]) -> bytes:
    """Arrow formats numbers several times faster than the `csv` module, but its own writer quotes all text."""
    arrays = (column if isinstance(column, pa.Array) else pa.array(column) for column in columns)
    return as_lines([array.cast(pa.large_string()) for array in arrays], ",")[1].tobytes()


def _carried(rows: Rows, ids: Sequence[str]) -> list[pa.Array]:
    if not ids:
        return []
    if not isinstance(rows, Table):
        raise ValueError(f"{rows.source} is a LIBSVM file: it has no columns for --id.")
    return [_as_cells(pc.utf8_trim_whitespace(rows.column(rows.require(name, "--id")).texts())) for name in ids]


def _as_cells(texts: pa.Array) -> pa.Array:
    """`as_cell` of each text. Most need no change."""
    is_special = pc.match_substring_regex(texts, f"{_FORMULA_START.pattern}|{_NEEDS_QUOTES.pattern}")
    changed = pa.array(map(as_cell, texts.filter(is_special).to_pylist()), texts.type)
    return pc.replace_with_mask(texts, is_special, changed)


def _predict(shared: tuple[Any, int], raw: Any) -> tuple[np.ndarray, np.ndarray]:
    predictor, n_classes = shared
    if not n_classes:
        return predictor.predict(raw), np.empty((raw.shape[0], 0))
    shares = predictor.predict_proba(raw, n_classes)
    return shares.argmax(axis=1), shares.round(6)
