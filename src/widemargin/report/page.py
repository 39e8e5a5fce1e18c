"""A page of tables and figures, written as one HTML file that loads nothing and runs nothing."""

import base64
import io
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

import jinja2
import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from widemargin import __version__
from widemargin._runtime.files import atomic_write
from widemargin.plot.canvas import add_panels

# Text stays text in the SVG, so the browser's fonts draw any script. The salt makes equal figures equal bytes.
_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "widemargin", "text.usetex": False}


class Page:
    def __init__(self, title: str) -> None:
        self._title = title
        self._blocks: list[dict[str, Any]] = []

    def facts(self, title: str, facts: Mapping[str, object]) -> None:
        self._blocks.append({"title": title, "facts": {label: _shown(value) for label, value in facts.items()}})

    def table(self, title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        cells = [[_shown(cell) for cell in row] for row in rows]
        self._blocks.append({"title": title, "header": header, "rows": cells, "wide": len(header) > 4})

    @contextmanager
    def figure(self, title: str, caption: str) -> Iterator[Axes]:
        """Give axes to draw on."""
        with self._drawing(title, caption, wide=False) as figure:
            yield figure.subplots()

    @contextmanager
    def panels(self, title: str, caption: str, count: int, per_row: int) -> Iterator[Any]:
        """Give `count` small axes, across the whole page."""
        with self._drawing(title, caption, wide=True) as figure:
            yield add_panels(figure, count, per_row, 10.8 / per_row)

    def write(self, path: str | os.PathLike[str]) -> None:
        source = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
        template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(source)
        html = template.render(title=self._title, blocks=self._blocks, version=__version__)
        with atomic_write(path) as file:
            file.write(html.encode(errors="replace"))  # A file's name need not be valid Unicode.

    @contextmanager
    def _drawing(self, title: str, caption: str, wide: bool) -> Iterator[Figure]:
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
            figure = Figure(figsize=(5.4, 4.2), layout="constrained")
            yield figure
            svg = io.BytesIO()
            figure.savefig(svg, format="svg", dpi=130, metadata={"Date": None})
        image = base64.b64encode(svg.getvalue()).decode()
        self._blocks.append({"title": title, "caption": caption, "image": image, "wide": wide})


def _shown(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
