"""The look of every figure, set on each so that matplotlib's settings stay the user's."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.analysis.reading.run_folder import TRAVELLERS
from sim.core.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.cm import ScalarMappable
    from matplotlib.figure import Figure
    from matplotlib.legend import Legend

    from sim.analysis.plots.chart import Chart

COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C8C8C"]
"""Okabe and Ito's palette, with grey for its yellow, which is too faint as a line."""
INK, FAINT = "#444444", "#D9D9D9"
SHARED = "#777777"
"""For a stretch of curve that is the same in several conditions."""
MAX_NAMED = 24
"""The most lines that get a name in a legend."""
DASHES = ["-", "--", ":", "-."]
NAMES = {
    "game": "games played",
    "success": "communicative success",
    "coherence": "linguistic coherence",
    "inventory": "inventory size",
    "lost": "lost games",
    "consensus": "runs that reached consensus",
    "consensus_game": "games to consensus",
}


def colour(index: int) -> str:
    """The colour of the line with this index, from 0.

    >>> axes.plot(x, y, color=colour(1))
    """
    return COLOURS[index % len(COLOURS)]


def dash(index: int) -> str:
    """Tells apart the lines whose colours have come round again."""
    return DASHES[index // len(COLOURS) % len(DASHES)]


def look(index: int) -> dict[str, Any]:
    """The colour and the dash of the line with this index, as arguments of `plot`."""
    return {"color": colour(index), "linestyle": dash(index)}


def plain(text: object, longest: int = 200) -> str:
    """Make text that matplotlib shows as it is, not as mathematics.

    Args:
        text: Any value.
        longest: Longer text loses its middle.

    >>> axes.set_title(plain("price in $"))
    """
    shown = str(text)
    if len(shown) > longest:
        # Paths and lists of settings mostly differ at their ends.
        tail = longest // 2
        head, end = shown[: longest - tail - 1], shown[len(shown) - tail :]
        # Part of a number would read as another number.
        head, end = re.sub(r"(?<=[^\d.])[\d.]+$", "", head), re.sub(r"^[\d.]+(?=[^\d.])", "", end)
        shown = f"{head}…{end}"
    return shown.replace("$", r"\$")


def wrapped(text: object, width: int) -> str:
    """Like `plain`, on lines of about `width` characters."""
    lines = [""]
    for piece in re.split(r"(?<=[ (/])", plain(text)):
        if lines[-1] and len(lines[-1] + piece.rstrip()) > width:
            lines.append("")
        lines[-1] += piece
    # Only a word far longer than a line is broken.
    return "\n".join(textwrap.fill(line, max(width, 40)) for line in lines)


def named(column: str) -> str:
    """The axis label of a column. A key into a list makes no phrase, so it stays as typed."""
    if any(part.isdigit() for part in column.split(".")):
        return plain(column)
    return plain(NAMES.get(column, column.replace("_", " ").replace(".", " ")))


def caption(values: Mapping[str, object]) -> str:
    """Name a line by the values that set it apart. A drawn number is cut to six digits."""
    values = {k: ("hit" if v else "not hit") if k == "hit" else v for k, v in values.items()}
    values = {k: float(f"{v:.6g}") if isinstance(v, float) else v for k, v in values.items()}
    return ", ".join(
        str(value)
        if (
            isinstance(value, str)
            and key not in ("agent", "speaker", "listener", "community", "role", "group")
        )
        or (key, value) == ("community", TRAVELLERS)
        else f"{key.rpartition('.')[2]} {'none' if value is None else value}"
        for key, value in values.items()
    )


def series(frame: pl.DataFrame, keys: Sequence[str]) -> list[tuple[str, pl.DataFrame]]:
    """Split a frame into captioned parts, by those keys that vary in it."""
    varied = [key for key in keys if frame[key].n_unique() > 1]
    parts = frame.partition_by(varied, maintain_order=True) if varied else [frame]
    return [(caption({key: part[key][0] for key in varied}), part) for part in parts]


def new_chart(
    frame: pl.DataFrame,
    rows: int = 1,
    columns: int = 1,
    size: tuple[float, float] = (6.4, 3.8),
    **subplots: Any,
) -> tuple[Chart, list[Axes]]:
    """Make a figure in the style of the others, and return it with its axes as a flat list.

    Args:
        frame: The data that it draws, kept as `chart.frame`.
        rows, columns: The grid of axes.
        size: Width and height in inches.
        subplots: Passed to matplotlib's `subplots`, such as `sharex=True`.

    >>> chart, (left, right) = new_chart(results.table(), columns=2)
    """
    from sim.analysis.plots.chart import Chart

    chart = Chart(figsize=size, dpi=150, layout="constrained", facecolor="white")
    chart.frame = frame
    panels = list(chart.subplots(rows, columns, squeeze=False, **subplots).flat)
    for axes in panels:
        dress(axes)
    return chart, panels


def dress(axes: Axes) -> None:
    """Give axes the look that all figures share."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_color(INK)
    axes.tick_params(which="both", labelsize=8, color=INK)
    axes.set_prop_cycle(color=COLOURS)
    axes.set_axisbelow(True)
    for text in (axes.xaxis.label, axes.yaxis.label):
        text.set_fontsize(9)


def legend(
    owner: Figure | Axes,
    handles: Iterable[Artist] | None = None,
    labels: Iterable[object] | None = None,
    **options: Any,
) -> Legend:
    """Add a legend whose labels are shown as they are.

    Args:
        owner: Axes, or a figure, whose legend goes above its axes.
        handles, labels: The entries. By default, all that was drawn with a `label`.
        options: Passed to matplotlib's `legend`.

    >>> legend(chart, title="loss")
    """
    from matplotlib.figure import Figure

    if handles is None:
        panels = owner.axes if isinstance(owner, Figure) else [owner]
        found = [h for axes in panels for h in axes.get_legend_handles_labels()[0]]
        handles = {handle.get_label(): handle for handle in found}.values()
    shown = list(handles)
    texts = [wrapped(text, 80) for text in labels or [handle.get_label() for handle in shown]]
    defaults: dict[str, Any] = {"frameon": False, "fontsize": 8}
    if isinstance(owner, Figure):
        widest = 0.7 + 0.062 * max(map(len, "\n".join(texts).split("\n")))
        fitting = max(int(owner.get_figwidth() / widest), 1)
        defaults |= {"loc": "outside upper center", "ncols": max(min(fitting, len(texts)), 1)}
    # Some versions of matplotlib drop a label that starts with an underscore.
    box = owner.legend(shown, ["-"] * len(shown), **defaults | options)
    for label, text in zip(box.get_texts(), texts, strict=True):
        label.set_text(text)
    return box


def colour_bar(chart: Chart, image: ScalarMappable, label: str) -> Axis:
    """Put a heat map's scale beside the chart's panels, and return the scale's axis."""
    bar = chart.colorbar(image, ax=chart.axes, shrink=0.8)
    bar.set_label(label, fontsize=9)
    bar.ax.tick_params(labelsize=8)
    return bar.ax.yaxis


def short(number: float) -> str:
    """Write 250,000 as 250k."""
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(number) >= size:
            return f"{number / size:g}{suffix}"
    return f"{number:g}"


def count_axis(axis: Axis) -> None:
    """Write 250k and 1M on this axis. Call it after choosing the axis's scale.

    >>> count_axis(axes.xaxis)
    """
    from matplotlib.ticker import LogLocator, NullFormatter

    low, high = axis.get_view_interval()
    if axis.get_scale() == "log" and 0 < high < 300 * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(lambda number, _: short(number))
    axis.set_minor_formatter(NullFormatter())


def percent_axis(axis: Axis) -> None:
    """Write the shares on this axis as percentages.

    >>> percent_axis(axes.yaxis)
    """
    axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")


def value_axis(axes: Axes, label: str, *, is_rate: bool) -> None:
    """Name the upright axis, and let it show all of a rate, or a count from 0."""
    axes.set_ylabel(label)
    if is_rate:
        axes.set_ylim(0, 1.02)
        percent_axis(axes.yaxis)
    else:
        axes.set_ylim(bottom=None if axes.dataLim.y0 < 0 else 0)
        count_axis(axes.yaxis)


def outline(across: Floats, values: Floats, most: int = 1500) -> NDArray[np.int64]:
    """The rows that keep every dip: each line's extremes in each narrow strip, and the ends.

    `across` runs from 0 to 1, and `values` has a column for each line.
    """
    if len(across) <= most:
        return np.arange(len(across))
    columns, row = pl.DataFrame(values, nan_to_null=True, orient="row"), pl.col("index")
    extremes = [
        row.get(pick(pl.col(name))).alias(name + pick.__name__)
        for name in columns.columns
        for pick in (pl.Expr.arg_min, pl.Expr.arg_max)
    ]
    strips = columns.with_row_index().with_columns(strip=(across * most / 3).astype(int))
    kept = strips.group_by("strip").agg(extremes).drop("strip").fill_null(0)
    return np.union1d(kept.to_numpy(), [0, len(across) - 1]).astype(np.int64)
