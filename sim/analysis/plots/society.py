"""A society drawn with matplotlib: at a few moments side by side, or as a GIF or MP4."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.animation import FFMpegWriter, PillowWriter
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.patches import Circle

from sim.analysis.language.dialects import Metric, clustered, moments
from sim.analysis.plots.chart import Chart
from sim.analysis.plots.colourings import by_dialect
from sim.analysis.plots.event_marks import timeline
from sim.analysis.plots.frames import nearest
from sim.analysis.plots.layout import spread
from sim.analysis.plots.panels import new_chart, new_panels, value_axis, with_legend
from sim.analysis.plots.snapshots import UNKNOWN, Snapshot, Snapshots, paint
from sim.analysis.plots.style import INK, plain, shortened
from sim.analysis.reading.run_folder import RunFolder
from sim.errors import InputError

SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
CIRCLE, RIM = spread(32, 32), "#00000066"
MAX_HELD = 8
"""In a film, the outcome stays for a second. So does each event, if there are no more than this."""


def _draw(axes: Axes, society: Snapshots, moment: Snapshot, title: str) -> None:
    """Draw one picture of a society, in place of any other."""
    for artist in [*axes.collections, *axes.patches, *axes.texts, *axes.images]:
        artist.remove()
    axes.add_collection(LineCollection(list(society.roads), colors="#E6E6E6", lw=2, zorder=-1))
    for name, centre, radius, (x, y) in society.discs:
        axes.add_patch(Circle(tuple(centre), radius + society.radius, color="#F2F2F2", zorder=0))
        axes.text(x, y, plain(name, 16), ha="center", va="center", fontsize=7, color=INK)
    if not society.dots.all():
        image, extent = paint(society, moment)
        axes.imshow(image, extent=extent, interpolation="nearest", zorder=0.5)
    lines = list(moment.places[moment.edges])
    width = 0.9 if len(lines) <= 200 else 0.4
    axes.add_collection(LineCollection(lines, colors="#999999", alpha=0.6, lw=width, zorder=1))
    rows = society.dotted(moment)
    shapes = [
        moment.places[row] + (half * SQUARE if half else society.radius * CIRCLE)
        for row, half in zip(rows, society.squares[rows], strict=True)
    ]
    inks = np.take(society.palette.colours, society.palette.of(moment.shown[rows]))
    axes.add_collection(PolyCollection(shapes, facecolors=inks, edgecolors=RIM, lw=0.3, zorder=2))
    axes.set(xlim=(-0.05, 1.05), ylim=society.heights, aspect="equal")
    axes.set_title(plain(title, 70), fontsize=9)
    axes.set_axis_off()


def _explain(chart: Chart, society: Snapshots, note: str) -> None:
    """Say what each colour stands for, and what is left out."""
    for name, ink in society.palette.legend.items():
        chart.explain(shortened(name, 20), color=ink, ls="", marker="o", mec=RIM, mew=0.4)
    chart.footnote(note)


def dialect_graph(
    run: RunFolder, games: Sequence[int] | None, metric: Metric, threshold: float | None
) -> Chart:
    """Draw the graph coloured by dialect. `Results.plot_dialects` explains the arguments."""
    measured = clustered(moments(run), metric, threshold)
    evenly = np.unique(np.linspace(0, len(measured) - 1, 4).round().astype(int))
    measured = [measured[index] for index in (nearest(measured, games) if games else evenly)]
    society = by_dialect(run, measured)
    table = pl.concat(
        moment.stamped(society.table(picture).drop("game", "time"))
        for (moment, _), picture in zip(measured, society.moments, strict=True)
    ).select(
        pl.exclude("group", "x", "y"),
        sampled=pl.col("group") != UNKNOWN,
        dialect=pl.when(pl.col("group") >= 0).then("group"),
        x="x",
        y="y",
    )
    side = 4.4 if len(measured) == 1 else 3.3
    bottom, top = society.heights
    chart, panels = new_panels(table, len(measured), (side, side * (top - bottom) / 1.1 + 0.3))
    for axes, picture in zip(panels, society.moments, strict=True):
        _draw(axes, society, picture, f"game {picture.game:,}")
    _explain(chart, society, society.note)
    return with_legend(chart)


def save_film(
    path: Path,
    run: RunFolder,
    society: Snapshots,
    captions: list[str],
    meaning: str,
    fps: float,
    dpi: int,
) -> None:
    """Draw each snapshot above the curves, and write them as one film."""
    writer, end = _writer(path, fps, dpi), run.summary()["games"]
    curves = run.curves().filter(pl.col("game") <= end)
    height = max(3.9 * (society.heights[1] - society.heights[0]), 1.5)
    chart, (top, bottom) = new_chart(curves, 2, size=(6, height + 2.1), height_ratios=[height, 1])
    _explain(chart, society, f"Colour: {meaning}. {society.note}")
    for name, dash in (("success", "-"), ("coherence", ":")):  # Colours are for words.
        (chart.key[name],) = bottom.plot(curves["game"], curves[name], dash, color=INK, lw=1.2)
    bottom.set_xlim(0, end)
    value_axis(bottom, "", is_rate=True)
    timeline(chart, [bottom], run)
    with_legend(chart, loc="outside right center", ncols=1)
    cursor = bottom.axvline(0, color=INK, linewidth=1.2)
    events = run.perturbations()["game"].unique()
    held = {society.moments[-1].game, *(events if len(events) <= MAX_HELD else ())}
    try:
        with writer.saving(chart, path, dpi):
            for moment, caption in zip(society.moments, captions, strict=True):
                _draw(top, society, moment, caption)
                cursor.set_xdata([moment.game])
                for _ in range(1 + math.ceil(fps) * (moment.game in held)):
                    writer.grab_frame()
                    chart.set_layout_engine("none")  # Laid out once, so that nothing jumps.
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def _writer(path: Path, fps: float, dpi: int) -> PillowWriter | FFMpegWriter:
    if not (0 < fps <= 50 and 20 <= dpi <= 400):
        raise InputError("Give fps above 0 and up to 50, and dpi from 20 to 400.")
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise InputError(f"Cannot tell a format from {path.name}: end it in .gif, .mp4 or .html.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    if path.suffix.lower() == ".gif":
        return PillowWriter(fps)  # type: ignore[arg-type]
    if not FFMpegWriter.isAvailable():
        raise InputError("An MP4 needs ffmpeg, which is not on the PATH: install it, or use .gif.")
    return FFMpegWriter(fps)  # type: ignore[arg-type]
