"""Self-contained HTML pages made of sections."""

from __future__ import annotations

import logging
import warnings
import zlib
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl
from platformdirs import user_cache_path

from sim.analysis.pages.news import News
from sim.analysis.pages.wording import NEARLY_ONE, cell
from sim.errors import InputError
from sim.folder import replacing

if TYPE_CHECKING:
    from jinja2 import Environment
    from markupsafe import Markup
    from matplotlib.figure import Figure

ROWS_PER_PAGE = 50
PHONE_INCHES = 4.0
"""A figure of this width fills a phone's screen, and its text is legible there."""
NO_LETTERS = (
    "A figure shows boxes for letters that its font lacks. "
    "Name a font that has them as font.family in a matplotlibrc file."
)


class Drawing:
    """A figure that the browser draws, such as an animation."""

    def __html__(self) -> str:
        raise NotImplementedError

    def _repr_html_(self) -> str:
        # In a frame of its own, so that neither it nor the notebook restyles the other.
        return render("frame.html", page=page_html("", [Section("", figures=[self])]))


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
        remarks: Short facts, listed in small print.

    >>> Section("Dip", "Ten sensors fail.", results.recovery(), [results.plot()])
    """

    title: str
    text: str = ""
    table: pl.DataFrame | None = None
    figures: Sequence[Figure | bytes | Drawing | Markup] = ()
    notes: Sequence[str] = ()
    code: str = ""
    folded: bool = False
    definitions: Mapping[str, str] = field(default_factory=dict)
    links: Mapping[str, str] = field(default_factory=dict)
    details: Sequence[str] = ()
    remarks: Sequence[str] = ()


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


def _for_phones(figure: Figure | bytes) -> bytes | None:
    """A figure laid out again at a phone's width, unless it has panels side by side."""
    # A second panel starts in the middle, and a colour bar further right.
    if isinstance(figure, bytes) or any(0.3 < axes.get_position().x0 < 0.7 for axes in figure.axes):
        return None
    size, picture = figure.get_size_inches(), BytesIO()
    figure.set_figwidth(min(size[0], PHONE_INCHES))
    with warnings.catch_warnings(action="ignore"):  # `png` has told of any.
        figure.savefig(picture, format="png", dpi=150, bbox_inches="tight")
    figure.set_size_inches(*size)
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


def _grid(section: Section, table: pl.DataFrame) -> dict[str, Any]:
    """What table.html needs: the first rows as text, and all as data that the browser draws."""
    places = {name: place for place, name in enumerate(table.columns)}
    columns = [
        {
            "name": name,
            "place": places[name],
            "number": kind.is_numeric(),
            "float": kind.is_float(),
            "link": places[section.links[name]] if name in section.links else None,
            "detail": name in section.details,
        }
        for name, kind in table.schema.items()
        if name in section.links or name not in section.links.values()
    ]
    texts = pl.DataFrame({str(place): _texts(one).implode() for place, one in enumerate(table)})
    return {
        "columns": columns,
        "rows": [list(map(cell, row, table.columns)) for row in table.head(ROWS_PER_PAGE).rows()],
        "count": table.height,
        "data": b64encode(zlib.compress(texts.write_json().encode(), 1)).decode(),
    }


def _texts(column: pl.Series) -> pl.Series:
    """A column as text, since the numbers of JSON hold neither infinity nor a long seed."""
    if column.dtype.is_float():
        value = pl.lit(column.cast(pl.Float64))
        large = pl.when(value.abs() >= 1000).then(value.round())
        high = large.when(value.round(9).is_between(NEARLY_ONE, 1, "none")).then(NEARLY_ONE)
        short = high.when(value.is_finite()).then(value.round_sig_figs(4)).otherwise(value)
        column = pl.select(short).to_series()
    if column.dtype == pl.Boolean:
        return column.cast(pl.String).replace({"true": "yes", "false": "no"})
    if column.dtype.is_numeric() or column.dtype in (pl.String, pl.Null):
        return column.cast(pl.String)
    texts = [None if value is None else cell(value, column.name) for value in column.to_list()]
    return pl.Series(texts, dtype=pl.String)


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
    templates.globals.update(grid=_grid, for_phones=_for_phones, chart_library=_chart_library)
    templates.filters["picture"] = lambda figure: b64encode(png(figure)).decode()
    return templates
