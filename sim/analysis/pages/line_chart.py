"""The curves of one run as a light chart for pages.

The browser draws it, so it is legible on a phone. It takes milliseconds, where matplotlib takes a
second to start: too long for a live page.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from sim.analysis.pages.page import render
from sim.analysis.plots.style import outline, short
from sim.core.arrays import Floats

Ticks = list[tuple[float, str]]
"""Positions from 0 to 1, with their texts."""
MAX_TICKS, MAX_EVENT_ROWS = 200, 6


class Line(NamedTuple):
    """Values against games. Lines with one name share an entry in the legend."""

    name: str
    colour: str
    games: ArrayLike
    values: ArrayLike


class EventRow(NamedTuple):
    """Where an event's firings start and end, from 0 to 1."""

    name: str
    starts: list[float]
    spans: list[tuple[float, float]]


@dataclass(frozen=True)
class Panel:
    """Lines on one scale: `rates` up to 100% unless the scale is `fitted` to them, or counts."""

    lines: Sequence[Line]
    rates: bool = True
    fitted: bool = False

    @property
    def limits(self) -> tuple[float, float]:
        """The values at the bottom and at the top."""
        if self.rates and not self.fitted:
            return 0.0, 1.0
        values = np.concatenate([np.array(line.values, np.float64) for line in self.lines])
        low, high = np.nanmin(values, initial=0), np.nanmax(values, initial=0) or 1
        step = _round_step(high - low)
        return float(np.floor(low / step) * step), float(np.ceil(high / step - 1e-9) * step)

    @property
    def ticks(self) -> Ticks:
        """From the top down."""
        low, high = self.limits
        step = _round_step(high - low)
        return [
            ((high - value) / (high - low), f"{100 * value:g}%" if self.rates else short(value))
            for value in np.round(step * np.arange(np.ceil(low / step), high / step + 1e-9), 12)
        ]

    @property
    def legend(self) -> dict[str, str]:
        """The colour of each name."""
        return {line.name: line.colour for line in self.lines}


@dataclass(frozen=True)
class LineChart:
    """Panels up to game `end`, under a row for each event. `log_from` starts a logarithmic axis."""

    panels: Sequence[Panel]
    end: int
    events: pl.DataFrame
    log_from: int = 0

    def __html__(self) -> str:
        return render("line_chart.html", chart=self)

    def _across(self, games: ArrayLike) -> Floats:
        if not self.log_from:
            return np.asarray(games, np.float64) / max(self.end, 1)
        times = np.maximum(np.asarray(games, np.float64) / self.log_from, 1)
        return np.asarray(np.log(times) / np.log(self.end / self.log_from))

    @property
    def ticks(self) -> Ticks:
        """The round numbers of games."""
        games = np.arange(0, self.end + 0.5, max(_round_step(max(self.end, 1)), 1))
        if self.log_from:
            games = 10 ** np.arange(np.ceil(np.log10(self.log_from)), np.log10(self.end) + 1e-9)
        return list(zip(self._across(games).tolist(), map(short, games), strict=True))

    @property
    def event_rows(self) -> list[EventRow]:
        """A row for each event, or for each kind of event if there are many."""
        events = self.events.filter(pl.col("game") <= self.end)
        if events["name"].n_unique() > MAX_EVENT_ROWS:
            events = events.with_columns(name="kind")
        rows = []
        for firings in events.partition_by("name")[:MAX_EVENT_ROWS]:
            starts, ends = (
                self._across(firings.filter(phase=phase)["game"]).tolist()
                for phase in ("start", "end")
            )
            step = len(starts) // MAX_TICKS + 1
            name = firings["name"][0] + (f" ({len(starts):,} times)" if len(starts) > 1 else "")
            spans = list(zip(starts[::step], ends[::step], strict=False))
            rows.append(EventRow(name, starts[::step], spans))
        return rows

    def points(self, panel: Panel, line: Line) -> Floats:
        """A line's points from the panel's top left corner, from 0 to 1."""
        low, high = panel.limits
        down = (high - np.array(line.values, np.float64)) / (high - low)
        points = np.column_stack([self._across(line.games), down])
        points = points[(points[:, 0] <= 1) & ~np.isnan(down)]
        return points[outline(points[:, 0], points[:, 1:])]


def _round_step(span: float) -> float:
    """1, 2 or 5 times a power of ten, which cuts the span into at most five parts."""
    steps = 10 ** np.floor(np.log10(span / 5)) * np.array([1, 2, 5, 10])
    return float(steps[span / steps <= 5 + 1e-9][0])
