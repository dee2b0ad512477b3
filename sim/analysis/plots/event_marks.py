"""Events on a chart of curves: named marks above the axes, and lines or shading within them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.transforms import offset_copy

from sim.analysis.comparing.curves import Origins
from sim.analysis.plots.chart import Chart
from sim.analysis.plots.panels import count_axis
from sim.analysis.plots.style import INK, named, plain, series
from sim.analysis.reading.run_folder import RunFolder
from sim.analysis.reading.selection import Selection

Condition = tuple[object, ...]
"""The values of a sweep's keys. A single run's is empty."""
MAX_MARKED = 6
"""An event that fires more often than this is a row of ticks, not a line each time."""
MAX_LINES = 24
"""The most lines for an event whose moments differ from run to run."""
BLUR = 0.005
"""Firings within this share of the axis of each other are drawn as one."""
MAX_MARKS, ROW_POINTS = 8, 15


class Mark(NamedTuple):
    """An event's `nth` firings with their `start` and `end`, and the conditions that have them."""

    name: str
    firings: pl.DataFrame
    conditions: list[Condition]


def condition_of(rows: pl.DataFrame, keys: list[str]) -> Condition:
    """The condition of rows that all have the same."""
    return tuple(rows[key][0] for key in keys)


def timeline(chart: Chart, panels: list[Axes], run: RunFolder) -> None:
    """Make these panels' shared axis one run's games, with its events marked."""
    panels[-1].set_xlabel(named("game"))
    count_axis(panels[-1].xaxis)
    mark_events(chart, panels, Selection.of(run), "game", {(): INK}, None)


def mark_events(
    chart: Chart,
    panels: list[Axes],
    runs: Selection,
    x: str,
    inks: Mapping[Condition, str],
    aligned: Origins | None,
) -> None:
    """Mark each event above the axes, in the colour of its condition if only one has it.

    Only an event that every run has at one moment is shaded across the curves.
    """
    top, taken = panels[0], list[float]()
    low, high = top.get_xlim()
    to_fraction = top.transData + top.transAxes.inverted()
    # On a logarithmic axis, even small differences show at its start.
    blur = BLUR * (high - low if top.get_xscale() == "linear" else low)
    for name, firings, conditions in _marks(runs, x, blur, aligned):
        lasts = pl.coalesce("end", "start") >= low if aligned else True
        if (shown := firings.filter(pl.col("start") <= high, lasts)).is_empty():
            continue
        starts, times = shown["start"].to_numpy().clip(low), shown["nth"].n_unique()
        spans = shown["start", "end"].drop_nulls().to_numpy().clip(low, high)
        scattered = len(starts) > times
        ink = inks.get(conditions[0], INK) if len(conditions) == 1 else INK
        text = plain(name, 36) + _frequency(runs, conditions, times, ink)
        text += ", a mark for each run" if scattered and conditions else ""

        reach = [(starts[0], 1), (spans.max(initial=starts[-1]), 1)]
        first, last = to_fraction.transform(reach)[:, 0]
        width = 0.0115 * len(text)
        left = max(min(first - 0.004, 1 - width), 0)
        # It goes into the lowest row that is `taken` only to its left.
        row = next(row for row, end in enumerate([*taken, 0]) if end <= left)
        taken[row : row + 1] = [max(left + width, last) + 0.015]
        rise = 4 + ROW_POINTS * row
        above = offset_copy(top.get_xaxis_transform(), chart, y=rise, units="points")
        look: dict[str, Any] = {"color": ink, "clip_on": False, "transform": above, "scaley": False}
        ticks = starts[:: len(starts) // 400 + 1]
        top.plot(ticks, np.ones(len(ticks)), "|", ms=5, mew=0.8, **look)
        for span in spans[:: len(spans) // 100 + 1]:
            top.plot(span, (1, 1), lw=3, alpha=0.6, solid_capstyle="butt", **look)
        label = offset_copy(top.transAxes, chart, y=rise + 4.5, units="points")
        top.text(left, 1, text, fontsize=7, color=ink, transform=label)

        for axes in panels if times <= MAX_MARKED and len(starts) <= MAX_LINES else ():
            for start in starts:
                axes.axvline(start, color=ink, lw=0.4 if scattered else 0.7, ls=(0, (4, 3)))
            for span in spans if len(conditions) == len(inks) and not scattered else ():
                axes.axvspan(*span, color=INK, alpha=0.07, linewidth=0)
    top.set_xlim(low, high)
    # The marks take no room from the curves.
    chart.set_figheight(chart.get_figheight() + ROW_POINTS * len(taken) / 72)


def _marks(runs: Selection, x: str, blur: float, aligned: Origins | None) -> list[Mark]:
    """Each event, once for each way in which conditions time it, unless those are too many."""

    def of_run(run: RunFolder) -> pl.DataFrame:
        events = run.perturbations().with_columns(pl.col(x).cast(pl.Float64))
        if aligned and run not in aligned:
            return events.clear()
        return events.with_columns(pl.col(x) - (getattr(aligned[run], x) if aligned else 0))

    def distinct(own: pl.DataFrame) -> pl.DataFrame:
        cells = ((pl.col(end) - pl.min(end).over("nth")) // blur for end in ("start", "end"))
        return own.filter(pl.struct("nth", *cells).is_first_distinct())["nth", "start", "end"]

    def alike(one: pl.DataFrame, other: pl.DataFrame) -> bool:
        own, theirs = one.drop("nth"), other.drop("nth")
        return len(own) == len(theirs) and np.allclose(own, theirs, 0, atol=blur, equal_nan=True)

    if (events := runs.gather(of_run)).is_empty():
        return []
    if events["name"].n_unique() > MAX_MARKS:
        events = events.with_columns(name="kind")
    firings = (
        events.with_columns(nth=pl.int_range(pl.len()).over(*runs.columns, "name", "phase"))
        .group_by(*runs.columns, "name", "nth", maintain_order=True)
        .agg(pl.col(x).filter(phase=phase).first().alias(phase) for phase in ("start", "end"))
        .sort("start", maintain_order=True)
    )
    marks: list[Mark] = []
    for own in firings.partition_by(*runs.keys, "name"):
        name, moments = own["name"][0], distinct(own)
        mark = next((m for m in marks if m.name == name and alike(m.firings, moments)), None)
        if mark is None:
            marks.append(mark := Mark(name, moments, []))
        mark.conditions.append(condition_of(own, runs.keys))
        if len(marks) > MAX_MARKS:
            return [Mark(own["name"][0], distinct(own), []) for own in firings.partition_by("name")]
    return marks


def _frequency(runs: Selection, conditions: list[Condition], firings: int, ink: str) -> str:
    """How often and in which conditions an event fires, where its marks do not show that."""
    if not conditions:
        return " (timed by condition)"
    notes = [f"{firings:,} times"] if firings > MAX_MARKED else []
    every = [] if runs.names is None else series(runs.names, runs.keys)
    names = {condition_of(rows, runs.keys): name for name, rows in every}
    if ink == INK and len(conditions) < len(names):
        listed = "; ".join(names[condition] for condition in conditions)
        counted = f"in {len(conditions):,} of {len(names):,} conditions"
        notes.append(plain(listed) if len(listed) <= 30 else counted)
    return f" ({', '.join(notes)})" if notes else ""
