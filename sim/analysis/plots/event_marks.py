"""Events on a chart of curves: named marks above the axes, and lines or shading within them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation

from sim.analysis.plots.style import INK, plain, series
from sim.analysis.reading.selection import Selection

Condition = tuple[object, ...]
"""The values of a sweep's keys. A single run's is empty."""
MAX_MARKED = 6
"""An event that fires more often than this is a row of ticks, not a line each time."""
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
    conditions: list[Condition] = field(default_factory=list)

    def matches(self, name: str, firings: pl.DataFrame) -> bool:
        """Whether these firings come at the same games, or at the same times."""
        if name != self.name or firings.height != self.firings.height:
            return False
        return any(np.allclose(firings[x], self.firings[x]) for x in ("game", "time"))


def _marks(runs: Selection) -> list[Mark]:
    """Each event, at its mean game and time over a condition's seeds."""
    events = runs.gather(lambda run: run.perturbations())
    if events["name"].n_unique() > MAX_MARKS:
        events = events.with_columns(name="kind")
    typical = (
        events.with_columns(nth=pl.int_range(pl.len()).over(*runs.columns, "name", "phase"))
        .group_by(*runs.keys, "name", "phase", "nth", maintain_order=True)
        .agg(pl.mean("game", "time"), pl.col("game", "time").std().name.suffix("_sd"))
    )
    marks: list[Mark] = []
    for firings in typical.partition_by(*runs.keys, "name"):
        name = firings["name"][0]
        mark = next((mark for mark in marks if mark.matches(name, firings)), None)
        if mark is None:
            marks.append(mark := Mark(name, firings))
        mark.conditions.append(condition_of(firings, runs.keys))
    if len(marks) <= MAX_MARKS:
        return marks
    return [Mark(firings["name"][0], firings) for firings in typical.partition_by("name")]


def mark_events(panels: list[Axes], runs: Selection, x: str, inks: Mapping[Condition, str]) -> None:
    """Mark each event above the axes, in the colour of its condition if only one has it.

    Only an event that every condition has is shaded across the curves.
    """
    top = panels[0]
    low, high = top.get_xlim()
    to_fraction = top.transData + top.transAxes.inverted()
    rows: list[list[tuple[float, float]]] = []
    conditions = [] if runs.names is None else series(runs.names, runs.keys)
    names = {condition_of(seeds, runs.keys): name for name, seeds in conditions}
    for mark in _marks(runs):
        starts, ends = (
            np.sort(mark.firings.filter(phase=phase)[x].to_numpy()).clip(low)
            for phase in ("start", "end")
        )
        if not len(starts := starts[starts <= high]):
            continue
        spans = list(zip(starts, ends.clip(max=high), strict=False))
        everywhere = len(mark.conditions) == len(inks)
        ink = inks.get(mark.conditions[0], INK) if len(mark.conditions) == 1 else INK
        text = plain(mark.name, 36) + _frequency(mark, len(starts), names, ink)
        if (mark.firings[f"{x}_sd"] > 0.01 * high).any():
            text += ", on average"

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

        for axes in panels if len(starts) <= MAX_MARKED else ():
            for start in starts:
                axes.axvline(start, color=ink, linewidth=0.7, linestyle=(0, (4, 3)))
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
