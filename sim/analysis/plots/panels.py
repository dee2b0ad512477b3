"""Figures, axes and legends in one look, set on each so that matplotlib's settings stay the user's.

Importing this module does not import matplotlib.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import polars as pl

from sim.analysis.plots.style import COLOURS, FAINT, INK, wrapped

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.cm import ScalarMappable
    from matplotlib.figure import Figure
    from matplotlib.legend import Legend

    from sim.analysis.plots.chart import Chart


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
    chart.frame, chart.key = frame, {}
    return chart, [*map(dressed, chart.subplots(rows, columns, squeeze=False, **subplots).flat)]


def new_panels(
    frame: pl.DataFrame, count: int, size: tuple[float, float], across: int = 3, **subplots: Any
) -> tuple[Chart, list[Axes]]:
    """A chart of `count` panels that each have this size, in rows of up to `across`."""
    columns = min(count, 2 if count == 4 else across)
    rows = -(-count // columns)
    size = 0.6 + columns * size[0], 0.6 + rows * size[1]
    chart, panels = new_chart(frame, rows, columns, size, **subplots)
    for axes in panels[count:]:
        axes.remove()
    return chart, panels[:count]


def dressed(axes: Axes) -> Axes:
    """Give axes the look that all figures share."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_color(INK)
    axes.tick_params(which="both", labelsize=8, color=INK)
    axes.set_prop_cycle(color=COLOURS)
    axes.set_axisbelow(True)
    for text in (axes.xaxis.label, axes.yaxis.label):
        text.set_fontsize(9)
    return axes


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
        defaults.update(loc="outside upper center", ncols=int(owner.get_figwidth() / widest) or 1)
    return owner.legend(shown, texts, **defaults | options)


def with_legend(chart: Chart, **options: Any) -> Chart:
    """The chart with a legend of its `key`, if that has entries."""
    if chart.key:
        legend(chart, chart.key.values(), chart.key, **options)
    return chart


def colour_bar(chart: Chart, image: ScalarMappable, label: str, *, is_rate: bool = False) -> None:
    """Put a heat map's scale beside the chart's panels."""
    bar = chart.colorbar(image, ax=chart.axes, shrink=0.8, label=label)
    (percent_axis if is_rate else count_axis)(dressed(bar.ax).yaxis)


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
    """Name and rule the upright axis, and let it show all of a rate, or a count from 0."""
    lowest = 0 if is_rate or not axes.dataLim.y0 < 0 else None
    axes.set(ylabel=label, ylim=(lowest, 1.02 if is_rate else None))
    axes.grid(axis="y", color=FAINT, linewidth=0.5)
    (percent_axis if is_rate else count_axis)(axes.yaxis)
