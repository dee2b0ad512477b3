"""Saving an animation as GIF or MP4."""

import math
from pathlib import Path

import polars as pl
from matplotlib.animation import FFMpegWriter, PillowWriter

from sim.analysis.plots.event_marks import mark_events
from sim.analysis.plots.snapshots import Snapshots
from sim.analysis.plots.society import draw_snapshot, society_legend
from sim.analysis.plots.style import (
    FAINT,
    INK,
    count_axis,
    legend,
    named,
    new_chart,
    percent_axis,
    plain,
)
from sim.analysis.reading.run_folder import RunFolder
from sim.analysis.reading.selection import Selection
from sim.errors import InputError

MAX_HELD = 8
"""The outcome stays for a second, and so does each event if there are no more than this."""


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
    writer = _writer(path, fps, dpi)
    end = run.summary()["games"]
    curves = run.curves().filter(pl.col("game") <= end)
    height = max(3.9 * (society.heights[1] - society.heights[0]), 1.5)
    chart, (top, bottom) = new_chart(curves, 2, size=(6, height + 2.1), height_ratios=[height, 1])
    for name, dash in (("success", "-"), ("coherence", ":")):  # Colours are for words.
        bottom.plot(curves["game"], curves[name], dash, color=INK, lw=1.2, label=name)
    bottom.set(xlim=(0, end), ylim=(0, 1.03), xlabel=named("game"))
    bottom.grid(axis="y", color=FAINT, linewidth=0.5)
    count_axis(bottom.xaxis)
    percent_axis(bottom.yaxis)
    mark_events([bottom], Selection.of(run), "game", {(): INK})
    legend(bottom, loc="center left", bbox_to_anchor=(1, 0.5))
    cursor = bottom.axvline(0, color=INK, linewidth=1.2)
    society_legend(top, society, loc="center left", bbox_to_anchor=(1, 0.5))
    chart.supxlabel(plain(f"Colour: {meaning}. {society.note}"), fontsize=7, color=INK, wrap=True)
    events = run.perturbations()["game"].unique()
    held = {society.moments[-1].game, *(events if len(events) <= MAX_HELD else ())}
    try:
        with writer.saving(chart, path, dpi):
            for moment, caption in zip(society.moments, captions, strict=True):
                drawn = draw_snapshot(top, society, moment)
                top.set_title(plain(caption, 70), fontsize=10)
                cursor.set_xdata([moment.game])
                writer.grab_frame()
                chart.set_layout_engine("none")  # Laid out once, so that nothing jumps.
                if moment.game in held:
                    for _ in range(math.ceil(fps)):
                        writer.grab_frame()
                for artist in drawn:
                    artist.remove()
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
        raise InputError(
            "An MP4 needs ffmpeg, which is not on the PATH. Install it, or save a .gif."
        )
    return FFMpegWriter(fps)  # type: ignore[arg-type]
