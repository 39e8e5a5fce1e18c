"""From a table as someone saved it to a model that predicts from other such tables."""

from typing import TYPE_CHECKING

from widemargin._runtime.lazy import lazy_exports

if TYPE_CHECKING:
    from widemargin.io.tables import ReadOptions
    from widemargin.tables.model import TableModel
    from widemargin.tables.training import FitResult, fit_table

__all__ = ["FitResult", "ReadOptions", "TableModel", "fit_table"]

__getattr__ = lazy_exports(
    __name__,
    {
        "FitResult": "widemargin.tables.training",
        "ReadOptions": "widemargin.io.tables",
        "TableModel": "widemargin.tables.model",
        "fit_table": "widemargin.tables.training",
    },
)
