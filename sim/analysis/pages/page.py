"""Self-contained HTML pages made of sections."""

from __future__ import annotations

import logging
import time
import warnings
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import polars as pl

from sim.folder import replacing

if TYPE_CHECKING:
    from jinja2 import Environment
    from matplotlib.figure import Figure

MAX_ROWS = 500

NO_LETTERS = (
    "A figure shows boxes for letters that its font lacks. "
    "Name a font that has them as font.family in a matplotlibrc file."
)


class Drawing(Protocol):
    """A figure that the browser draws, such as an animation."""

    def __html__(self) -> str: ...


@dataclass(frozen=True)
class Section:
    """One part of a page. All text is shown as it is, never as markup.

    Args:
        title: The heading.
        text: Paragraphs, set apart by blank lines.
        table: A frame, of which the first 500 rows are shown.
        figures: Matplotlib figures, PNG images or animations.
        notes: Short warnings, listed so that they stand out.
        code: Text to show in a fixed font, such as a traceback.
        folded: Whether the section stays closed until it is clicked.

    >>> Section("Dip", "Ten sensors fail.", results.recovery(), [results.plot()])
    """

    title: str
    text: str = ""
    table: pl.DataFrame | None = None
    figures: Sequence[Figure | bytes | Drawing] = ()
    notes: Sequence[str] = ()
    code: str = ""
    folded: bool = False


def png(figure: Figure | bytes) -> bytes:
    """A figure as a PNG image."""
    if isinstance(figure, bytes):
        return figure
    picture = BytesIO()
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph")
        figure.savefig(picture, format="png", dpi=150)
    # matplotlib warns of each missing letter by itself.
    texts = (str(warning.message) for warning in caught)
    for text in dict.fromkeys(NO_LETTERS if text.startswith("Glyph") else text for text in texts):
        logging.getLogger("koinesim").warning("%s", text)
    return picture.getvalue()


def cell(value: object, column: str) -> str:
    """A value as a table shows it."""
    if value is None:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    if isinstance(value, list):
        return ", ".join(cell(one, column) for one in value)
    return f"{value:,}" if isinstance(value, int) and column != "seed" else str(value)


def _grid(table: pl.DataFrame) -> dict[str, Any]:
    return {
        "columns": [(name, kind.is_numeric()) for name, kind in table.schema.items()],
        "rows": [map(cell, row, table.columns) for row in table.head(MAX_ROWS).rows()],
        "more": max(table.height - MAX_ROWS, 0),
    }


def write_page(path: str | Path, title: str, sections: Sequence[Section]) -> Path:
    """Write one HTML file that needs no other file and no network. Returns its path.

    Args:
        path: The file to write.
        title: The page's heading.
        sections: Its parts, from top to bottom.

    >>> write_page("study.html", "Sensor failure", [Section("Dip", figures=[results.plot()])])
    """
    return save_html(Path(path), page_html(title, sections))


def page_html(title: str, sections: Sequence[Section], progress: float | None = None) -> str:
    """A whole page. With a `progress` from 0 to 1 it shows a bar, and keeps reloading itself."""
    return render("page.html", title=title, sections=sections, progress=progress, now=time.time())


def save_html(path: Path, html: str) -> Path:
    """Replace a page in one step, so that a browser never reads half of it."""
    with replacing(path) as draft:
        draft.write_text(html, encoding="utf-8", errors="backslashreplace")
    return path


def render(template: str, **values: object) -> str:
    """Fill a template. Every value is escaped, unless it draws itself through `__html__`."""
    return _templates().get_template(template).render(values)


@cache
def _templates() -> Environment:
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    templates = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["grid"] = _grid
    templates.filters["picture"] = lambda figure: b64encode(png(figure)).decode()
    return templates
