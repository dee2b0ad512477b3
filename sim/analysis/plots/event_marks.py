"""Events on a chart of curves: named marks above the axes, and lines or shading within them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation

from sim.analysis.comparing.firings import Origins
from sim.analysis.plots.style import INK, plain, series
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
MAX_MARKS = 8
ROW_POINTS = 15


def condition_of(rows: pl.DataFrame, keys: list[str]) -> Condition:
    """The condition of rows that all have the same."""
    return tuple(rows[key][0] for key in keys)


@dataclass
class Mark:
    """The firings of one event, and the conditions in which it fires so."""

    name: str
    firings: pl.DataFrame
    """Each run's `nth` firing, with its `start` and its `end` if it had one."""
    conditions: list[Condition] = field(default_factory=list)

    def moments(self, blur: float) -> pl.DataFrame:
        """The firings, with only the first of those that would be drawn on top of each other."""
        cells = ((pl.col(name) - pl.min(name).over("nth")) // blur for name in ("start", "end"))
        return self.firings.sort("start").filter(pl.struct("nth", *cells).is_first_distinct())

    def matches(self, other: "Mark", blur: float) -> bool:
        """Whether the two would be drawn alike."""
        own, theirs = (one.moments(blur)["start", "end"].to_numpy() for one in (self, other))
        alike = self.name == other.name and own.shape == theirs.shape
        return alike and np.allclose(own, theirs, rtol=0, atol=blur, equal_nan=True)


def _marks(runs: Selection, x: str, blur: float, aligned: Origins | None) -> list[Mark]:
    """Each event, at its moments in each run."""

    def of_run(run: RunFolder) -> pl.DataFrame:
        events = run.perturbations().with_columns(pl.col(x).cast(pl.Float64))
        if aligned and run not in aligned:
            return events.clear()
        return events.with_columns(pl.col(x) - (getattr(aligned[run], x) if aligned else 0))

    events = runs.gather(of_run)
    if events["name"].n_unique() > MAX_MARKS:
        events = events.with_columns(name="kind")
    firings = (
        events.with_columns(nth=pl.int_range(pl.len()).over(*runs.columns, "name", "phase"))
        .group_by(*runs.columns, "name", "nth", maintain_order=True)
        .agg(pl.col(x).filter(phase=phase).first().alias(phase) for phase in ("start", "end"))
    )
    marks: list[Mark] = []
    for own in firings.partition_by(*runs.keys, "name"):
        new = Mark(own["name"][0], own)
        if (mark := next((mark for mark in marks if mark.matches(new, blur)), new)) is new:
            marks.append(new)
        mark.conditions.append(condition_of(own, runs.keys))
        if len(marks) > MAX_MARKS:
            return [Mark(own["name"][0], own) for own in firings.partition_by("name")]
    return marks


def mark_events(
    panels: list[Axes],
    runs: Selection,
    x: str,
    inks: Mapping[Condition, str],
    aligned: Origins | None = None,
) -> None:
    """Mark each event above the axes, in the colour of its condition if only one has it.

    Only an event that every run has at one moment is shaded across the curves.
    """
    top = panels[0]
    low, high = top.get_xlim()
    to_fraction = top.transData + top.transAxes.inverted()
    rows: list[list[tuple[float, float]]] = []
    conditions = [] if runs.names is None else series(runs.names, runs.keys)
    names = {condition_of(seeds, runs.keys): name for name, seeds in conditions}
    # On a logarithmic axis, even small differences show at its start.
    blur = BLUR * (high - low if top.get_xscale() == "linear" else low)
    for mark in _marks(runs, x, blur, aligned):
        shown = mark.moments(blur).filter(pl.col("start") <= high)
        if aligned:
            shown = shown.filter(pl.coalesce("end", "start") >= low)
        if shown.is_empty():
            continue
        starts, times = shown["start"].to_numpy().clip(low), shown["nth"].n_unique()
        spans = shown["start", "end"].drop_nulls().to_numpy().clip(low, high)
        ends, scattered = spans[:, 1], len(starts) > times
        everywhere = len(mark.conditions) == len(inks) and not scattered
        ink = inks.get(mark.conditions[0], INK) if len(mark.conditions) == 1 else INK
        text = plain(mark.name, 36) + _frequency(mark, times, names, ink)
        if scattered and mark.conditions:
            text += ", a mark for each run"

        first, last = to_fraction.transform([(starts[0], 1), (ends.max(initial=starts[-1]), 1)])[
            :, 0
        ]
        width = 0.0115 * len(text)
        left = max(min(first - 0.004, 1 - width), 0)
        row = _free_row(rows, left, max(left + width, last) + 0.015)
        rise = 4 + ROW_POINTS * row
        offset = ScaledTranslation(0, rise / 72, top.figure.dpi_scale_trans)
        above = top.get_xaxis_transform() + offset
        look: dict[str, Any] = {"color": ink, "clip_on": False, "transform": above}
        ticks = starts[:: len(starts) // 400 + 1]
        top.plot(ticks, np.ones(len(ticks)), "|", ms=5, mew=0.8, scaley=False, **look)
        for span in spans[:: len(spans) // 100 + 1]:
            top.plot(span, (1, 1), lw=3, alpha=0.6, solid_capstyle="butt", scaley=False, **look)
        where: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points"}
        top.annotate(text, (left, 1), (0, rise + 4.5), fontsize=7, color=ink, **where)

        for axes in panels if times <= MAX_MARKED and len(starts) <= MAX_LINES else ():
            for start in starts:
                axes.axvline(start, color=ink, lw=0.4 if scattered else 0.7, ls=(0, (4, 3)))
            for span in spans if everywhere else ():
                axes.axvspan(*span, color=INK, alpha=0.07, linewidth=0)
    top.set_xlim(low, high)
    if isinstance(figure := top.figure, Figure):  # The marks take no room from the curves.
        figure.set_figheight(figure.get_figheight() + ROW_POINTS * len(rows) / 72)


def _frequency(mark: Mark, firings: int, names: dict[Condition, str], ink: str) -> str:
    """How often and in how many conditions an event fires, where its marks do not show that."""
    if not mark.conditions:
        return " (timed by condition)"
    notes = [f"{firings:,} times"] if firings > MAX_MARKED else []
    if ink == INK and len(mark.conditions) < len(names):
        listed = "; ".join(names[condition] for condition in mark.conditions)
        counted = f"in {len(mark.conditions):,} of {len(names):,} conditions"
        notes.append(plain(listed) if len(listed) <= 30 else counted)
    return f" ({', '.join(notes)})" if notes else ""


def _free_row(rows: list[list[tuple[float, float]]], left: float, right: float) -> int:
    """Take this stretch in the lowest row that has room for it."""
    for number, taken in enumerate(rows):
        if all(right <= start or end <= left for start, end in taken):
            taken.append((left, right))
            return number
    rows.append([(left, right)])
    return len(rows) - 1
