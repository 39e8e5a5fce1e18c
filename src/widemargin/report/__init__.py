"""Self-contained HTML pages about a fit, a detector's training, or its evaluation."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from widemargin._runtime.lazy import lazy_exports

if TYPE_CHECKING:
    from widemargin.report.detectors import write_evaluation_report, write_training_report
    from widemargin.report.tables import write_fit_report

__all__ = ["check_available", "write_evaluation_report", "write_fit_report", "write_training_report"]

__getattr__ = lazy_exports(
    __name__,
    {
        "write_evaluation_report": "widemargin.report.detectors",
        "write_fit_report": "widemargin.report.tables",
        "write_training_report": "widemargin.report.detectors",
    },
)


def check_available() -> None:
    """Fail now, rather than after the work, if a report could not be drawn."""
    if find_spec("matplotlib") is None or find_spec("jinja2") is None:
        raise ModuleNotFoundError("--report needs Matplotlib and Jinja2: install widemargin's 'plot' extra.")
