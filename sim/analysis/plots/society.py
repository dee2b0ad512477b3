"""The graph coloured by dialect, and the matrix of who understands whom."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle

from sim.analysis.language.dialects import (
    Clustered,
    Metric,
    Unit,
    clustered,
    intelligibility,
    moments,
)
from sim.analysis.plots.chart import Chart
from sim.analysis.plots.colourings import by_dialect
from sim.analysis.plots.palette import UNKNOWN
from sim.analysis.plots.pixels import paint
from sim.analysis.plots.positions import spread
from sim.analysis.plots.snapshots import Snapshot, Snapshots
from sim.analysis.plots.style import INK, colour_bar, legend, named, new_chart, percent_axis, plain
from sim.analysis.reading.run_folder import RunFolder

MAX_LABELS = 30
SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
CIRCLE = spread(32, 32)


def _nearest(measured: Clustered, games: Sequence[int]) -> list[int]:
    """The position of the measurement nearest to each of these games."""
    at = np.array([moment.game for moment, _ in measured])
    return list(dict.fromkeys(int(np.abs(at - game).argmin()) for game in games))


def draw_snapshot(axes: Axes, society: Snapshots, moment: Snapshot) -> list[Artist]:
    """Draw one picture of a society, and return what was drawn."""
    roads = LineCollection(list(society.roads), colors="#E6E6E6", linewidths=2, zorder=-1)
    drawn: list[Artist] = [axes.add_collection(roads)]
    for disc in society.discs:
        radius = disc.radius + society.radius
        drawn.append(axes.add_patch(Circle(tuple(disc.centre), radius, color="#F2F2F2", zorder=0)))
        look: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 7, "color": INK}
        drawn.append(axes.text(disc.label[0], disc.label[1], plain(disc.name, 16), **look))
    if not society.dots.all():
        image, extent = paint(society, moment)
        drawn.append(axes.imshow(image, extent=extent, interpolation="nearest", zorder=0.5))
    lines = list(moment.places[moment.edges])
    width = 0.9 if len(lines) <= 200 else 0.4
    edges = LineCollection(lines, colors="#999999", alpha=0.6, linewidths=width, zorder=1)
    drawn.append(axes.add_collection(edges))
    rows = society.dotted(moment)
    outlines = [
        moment.places[row] + (half * SQUARE if half else society.radius * CIRCLE)
        for row, half in zip(rows, society.squares[rows], strict=True)
    ]
    inks = np.take(society.palette.colours, society.palette.of(moment.shown[rows]))
    dots = PolyCollection(outlines, facecolors=inks, edgecolors="#00000066", lw=0.3, zorder=2)
    drawn.append(axes.add_collection(dots))
    axes.set(xlim=(-0.05, 1.05), ylim=society.heights, aspect="equal")
    axes.set_axis_off()
    return drawn


def society_legend(owner: Figure | Axes, society: Snapshots, **options: Any) -> None:
    """Say what each colour stands for."""
    look: dict[str, Any] = {"ls": "", "marker": "o", "mec": "#00000066", "mew": 0.4}
    dots = [Line2D([], [], color=ink, **look) for ink in society.palette.legend.values()]
    legend(
        owner,
        dots,
        [plain(name, 20).replace(r"\$", "$") for name in society.palette.legend],
        **options,
    )


def dialect_graph(
    run: RunFolder, games: Sequence[int] | None, metric: Metric, threshold: float | None
) -> Chart:
    """Draw the graph coloured by dialect. `Results.plot_dialects` explains the arguments."""
    measured = clustered(moments(run), metric, threshold)
    chosen = np.unique(np.linspace(0, len(measured) - 1, 4).round().astype(int)).tolist()
    chosen = _nearest(measured, games) if games else chosen
    measured = [measured[index] for index in chosen]
    society = by_dialect(run, measured)
    table = pl.concat(
        moment.stamped(replace(society, moments=[picture]).frame.drop("game", "time"))
        for (moment, _), picture in zip(measured, society.moments, strict=True)
    ).select(
        pl.exclude("group", "x", "y"),
        sampled=pl.col("group") != UNKNOWN,
        dialect=pl.when(pl.col("group") >= 0).then("group"),
        x="x",
        y="y",
    )
    columns = min(len(chosen), 2 if len(chosen) <= 4 else 3)
    rows, side = -(-len(chosen) // columns), min(7.2 / columns, 4.8)
    height = side * (society.heights[1] - society.heights[0]) / 1.1
    chart, panels = new_chart(table, rows, columns, (side * columns, (height + 0.3) * rows + 0.7))
    for axes in panels:
        axes.set_axis_off()
    for axes, picture in zip(panels, society.moments, strict=False):
        draw_snapshot(axes, society, picture)
        axes.set_title(f"game {picture.game:,}", fontsize=9)
    society_legend(chart, society)
    chart.supxlabel(society.note, fontsize=7, color=INK, wrap=True)
    return chart


def _set_apart(centres: Sequence[float], length: int) -> list[float]:
    """Move labels along an axis just far enough that none overlap."""
    from scipy.optimize import isotonic_regression

    room = np.arange(len(centres)) * length / (MAX_LABELS + 1)
    firsts = isotonic_regression(np.asarray(centres) - room).x
    return list(firsts.clip(-0.5, length - 0.5 - room[-1]) + room)


def matrix(measured: Clustered, by: Unit, game: int | None, metric: Metric) -> Chart:
    """Speakers by listeners, with agents sorted by community and then by dialect."""
    moment, numbers = measured[-1 if game is None else _nearest(measured, [game])[0]]
    frame = moment.stamped(intelligibility(moment, by))
    members = moment.run.agents()[moment.agents].with_columns(
        dialect=pl.Series(numbers, dtype=pl.Int64)
    )
    members = members.sort("community", "dialect", "agent", nulls_last=True)
    names = members.select(
        pl.col("label" if by == "agent" else "community").alias("name"), "community"
    ).unique("name", maintain_order=True)
    speakers, listeners = (
        names.filter(pl.col("name").is_in(frame[side].implode(), nulls_equal=True))
        for side in ("speaker", "listener")
    )
    rows, columns = ({n: i for i, n in enumerate(side["name"])} for side in (speakers, listeners))
    cells = np.full((len(rows), len(columns)), np.nan)
    for speaker, listener, value in frame.select("speaker", "listener", metric).iter_rows():
        cells[rows[speaker], columns[listener]] = np.nan if value is None else value

    chart, (axes,) = new_chart(frame, size=(5.4, 4.6))
    shades = colormaps["viridis"].with_extremes(bad="#EEEEEE")
    image = axes.imshow(cells, shades, vmin=0, vmax=1, interpolation="nearest", aspect="auto")
    axes.spines[:].set_visible(False)
    for axis, side, divide in (
        (axes.xaxis, listeners, axes.axvline),
        (axes.yaxis, speakers, axes.axhline),
    ):
        blocks = side["community"].rle().struct.unnest()
        ends = blocks["len"].cum_sum().to_numpy() - 0.5
        if by == "agent" and blocks.height <= MAX_LABELS:
            for end in ends[:-1]:
                divide(end, color="white", linewidth=1)
        ticks: dict[float, object] = {}
        if side.height <= MAX_LABELS:
            ticks = dict(enumerate(side["name"]))
        elif 1 < blocks.height <= MAX_LABELS:
            ticks = dict(zip(ends - blocks["len"].to_numpy() / 2, blocks["value"], strict=True))
        labels = [plain("no community" if name is None else name, 20) for name in ticks.values()]
        upright = axis is axes.xaxis and len(labels) * max(map(len, labels), default=0) > 36
        places = list(ticks)
        if side.height > MAX_LABELS and ticks:
            # A small community is narrower than its name. Ticks then mark the borders.
            places = _set_apart(places, side.height)
            upright |= axis is axes.xaxis and np.diff(places).min() < side.height / 8
            axis.set_ticks(ends[:-1], minor=True)
            axis.set_tick_params(which="major", length=0, pad=6)
        axis.set_ticks(places, labels, rotation=90 if upright else 0, fontsize=7.5)
    if cells.size <= 100:
        for (row, column), value in np.ndenumerate(cells):
            if not np.isnan(value):
                ink = "white" if value < 0.6 else "black"
                axes.text(column, row, f"{value:.0%}", ha="center", va="center", size=7, c=ink)
    axes.set(xlabel="listener", ylabel="speaker")
    axes.set_title(f"game {moment.game:,}", fontsize=9)
    percent_axis(colour_bar(chart, image, named(metric)))
    return chart
