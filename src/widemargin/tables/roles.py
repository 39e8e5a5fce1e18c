"""Deciding what each column of a table is to a model: a number, a date, a category, or something to leave out."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from widemargin.io.tables import Table
from widemargin.io.tables.cells import name_key
from widemargin.io.tables.names import list_names
from widemargin.tables.categories import Categories
from widemargin.tables.inputs import Column, NamedInputs

MAX_CATEGORIES = 255

_IDENTIFIER_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid|key)|id[\W_].*|index|idx|row|row.?(no|num|number)|n[or]\.?|#|unnamed: 0)"
    r"|(?i:__index_level_\d+__)|.*[a-z]I[Dd]"
)
_WORD = re.compile(r"[A-Z]?[^\W_A-Z]+|[A-Z]+(?![a-z])")
_DATE_NAME = re.compile(
    r"(.* )?(?<!to )(date|datetime|timestamp|\w*datum|fecha|dob|birthdate|birthday)( .*)?|day|when|.*ed (at|on)"
)
_MANY_TEXTS = 10_000
_IDENTIFIERS = "identifiers or free text (--keep brings one back)"
_CONSTANT = "the same in every row"

logger = logging.getLogger(__name__)


def choose_inputs(
    table: Table,
    training_rows: np.ndarray,
    target: str,
    *,
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
    categorical: Sequence[str] = (),
    n_jobs: int | None = None,
) -> NamedInputs:
    """How a column is written is read off the whole table. Its categories come from the training rows alone."""
    ignored = {target, *(table.require(name, "--ignore") for name in ignore)}
    as_text = {table.require(name, "--categorical") for name in categorical}
    kept = as_text | {table.require(name, "--keep") for name in keep}
    # In order of name, so that the model does not depend on the order of the file's columns.
    names = sorted((name for name in table.names if name not in ignored), key=_natural_order)
    table.parse_ahead(names, n_jobs)
    columns, left_out = [], defaultdict(list)
    for name in names:
        if name in kept:
            kind = "text" if name in as_text else _kind(table, name)
        else:
            kind = _role(table, name, is_alone=len(names) == 1)
        column, reason = _learn(table, name, kind, training_rows)
        if reason == _CONSTANT or (reason and name not in kept):
            left_out[reason].append(name)
        else:
            columns.append(column)
    for reason, dropped in left_out.items():
        logger.info("Left out as %s: %s.", reason, list_names(dropped))
    if not columns:
        raise ValueError(f"{table.source} has no column to learn from, beside the target {target!r}.")
    return NamedInputs(columns)


def _role(table: Table, name: str, is_alone: bool) -> str:
    """The kind of a column of which the user has said nothing, or 'identifier'."""
    kind = _kind(table, name)
    if kind == "number" and _holds_dates(table, name):
        logger.info("Column %r is read as dates. To take its numbers as they are, use --keep.", name)
        return "date"
    if kind == "number" and not is_alone:
        kind = _role_of_numbers(table, name, _explained(table, name, kind))
    return "identifier" if kind == "text" and _is_plainly_unique(table, name) else kind


def _learn(table: Table, name: str, kind: str, rows: np.ndarray) -> tuple[Column, str | None]:
    """The column, and the reason to leave it out, if there is one."""
    if kind == "text":
        return _learn_categories(table, name, rows)
    return Column(name, kind), _IDENTIFIERS if kind == "identifier" else _constancy(_explained(table, name, kind)[rows])


def _natural_order(name: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name_key(name))]


def _kind(table: Table, name: str) -> str:
    """Among keys, the odd C1234 is no slip."""
    kind = table.kind(name)
    if kind == "number" and _IDENTIFIER_NAME.fullmatch(name):
        try:
            table.numbers(name)
        except ValueError:
            return "text"
    return kind


def _holds_dates(table: Table, name: str) -> bool:
    """Whether a column of numbers is named as dates are, and each is a spreadsheet's serial number or like 20240131."""
    if not _DATE_NAME.fullmatch(" ".join(_WORD.findall(name)).lower()):
        return False
    try:
        return not np.isnan(table.dates(name)).all()
    except ValueError:
        return False


def _is_plainly_unique(table: Table, name: str) -> bool:
    """Spares a long column of keys or free text from having each cell's spelling tidied."""
    return len(table.column(name).encoded.dictionary) > max(_MANY_TEXTS, 0.9 * len(table))


def _role_of_numbers(table: Table, name: str, values: np.ndarray) -> str:
    """'identifier' for row numbers and keys, 'text' for keys that recur (a shop's id), and otherwise 'number'."""
    is_named_so = _IDENTIFIER_NAME.fullmatch(name) or (name == "column 1" and table.names[1] != "column 2")
    if is_named_so and not (values % 1 > 0).any():
        return "identifier" if 2 * len(np.unique(values)) > len(values) else "text"
    is_row_number = name == table.names[0] and len(values) > 10 and values[0] in (0, 1) and (np.diff(values) == 1).all()
    return "identifier" if is_row_number else "number"


def _constancy(values: np.ndarray) -> str | None:
    is_constant = np.isnan(values).all() if np.isnan(values[0]) else (values == values[0]).all()
    return _CONSTANT if is_constant else None


def _learn_categories(table: Table, name: str, rows: np.ndarray) -> tuple[Column, str | None]:
    texts, indices = table.distinct(name)
    found, counts = Categories.learn(texts, indices[rows])
    column = Column(name, "text", Categories(found.values[:MAX_CATEGORIES]))
    if len(counts) == 1:
        return column, _CONSTANT
    filled = [count for value, count in zip(found.values, counts, strict=True) if value]
    is_identifier = len(filled) > 3 and 2 * filled.count(1) > sum(filled)
    return column, _IDENTIFIERS if is_identifier else None


def _explained(table: Table, name: str, kind: str) -> np.ndarray:
    try:
        return table.dates(name) if kind == "date" else table.numbers(name)
    except ValueError as error:
        raise ValueError(
            f"{error} To do without the column, use --ignore; to take it as text, --categorical."
        ) from None
