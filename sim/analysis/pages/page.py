"""Self-contained HTML pages made of sections."""

from __future__ import annotations

import logging
import warnings
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import polars as pl
from platformdirs import user_cache_path

from sim.analysis.pages.news import News
from sim.analysis.pages.tables import cell as cell
from sim.analysis.pages.tables import grid
from sim.errors import InputError
from sim.folder import replacing

if TYPE_CHECKING:
    from jinja2 import Environment
    from matplotlib.figure import Figure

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
        table: A frame, which the reader can sort and filter.
        figures: Matplotlib figures, PNG images or animations.
        notes: Short warnings, listed so that they stand out.
        code: Text to show in a fixed font, such as a traceback.
        folded: Whether the section stays closed until it is clicked.
        definitions: What columns of the table mean, by their names.
        links: For a column of the table, the column with the paths that its cells lead to,
            relative to the page.
        details: Columns of the table that show only when the reader opens a row.

    >>> Section("Dip", "Ten sensors fail.", results.recovery(), [results.plot()])
    """

    title: str
    text: str = ""
    table: pl.DataFrame | None = None
    figures: Sequence[Figure | bytes | Drawing] = ()
    notes: Sequence[str] = ()
    code: str = ""
    folded: bool = False
    definitions: Mapping[str, str] = field(default_factory=dict)
    links: Mapping[str, str] = field(default_factory=dict)
    details: Sequence[str] = ()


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


def write_page(path: str | Path, title: str, sections: Sequence[Section]) -> Path:
    """Write one HTML file that needs no other file and no network. Returns its path.

    Args:
        path: The file to write.
        title: The page's heading.
        sections: Its parts, from top to bottom.

    >>> write_page("study.html", "Sensor failure", [Section("Dip", figures=[results.plot()])])
    """
    return save_html(Path(path), page_html(title, sections))


def page_html(title: str, sections: Sequence[Section], news: News | None = None) -> str:
    """A whole page. With `news` it shows them, and listens for more."""
    return render("page.html", title=title, sections=sections, news=news)


def save_html(path: Path, html: str) -> Path:
    """Replace a page in one step, so that a browser never reads half of it."""
    with replacing(path, shared=True) as draft:
        draft.write_text(html, encoding="utf-8", errors="backslashreplace")
    return path


def render(template: str, **values: object) -> str:
    """Fill a template. Every value is escaped, unless it draws itself through `__html__`."""
    return _templates().get_template(template).render(values)


@cache
def _chart_library() -> str:
    """Vega and Vega-Lite as one script. Bundling them takes a second, so the script is kept."""
    kept = user_cache_path("koinesim") / f"vega-{version('vl-convert-python')}.js"
    with suppress(OSError):
        return kept.read_text("utf-8")
    import vl_convert
    from filelock import FileLock

    script = vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;")
    with suppress(OSError, InputError), FileLock(kept.with_suffix(".lock")):
        save_html(kept, script)
    return script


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
    templates.globals.update(grid=grid, chart_library=_chart_library)
    templates.filters["picture"] = lambda figure: b64encode(png(figure)).decode()
    return templates
