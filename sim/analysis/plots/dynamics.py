"""Curves against games or time, with events marked and bands across seeds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from sim.analysis.intervals import mean_curves
from sim.analysis.plots.chart import Chart
from sim.analysis.plots.style import (
    FAINT,
    INK,
    colour,
    count_axis,
    dash,
    dress,
    legend,
    named,
    new_chart,
    percent_axis,
    plain,
    series,
)
from sim.analysis.run_folder import Count
from sim.analysis.selection import Selection
from sim.analysis.timing import typical_events
from sim.errors import InputError, suggest
from sim.metrics.curves import By

RATES = ("success", "coherence", "lost")
MAX_NAMED = 24
"""More lines than this are drawn thin, in one colour, without a legend."""
MAX_MARKED = 6
"""An event that fires more often than this is a row of ticks, not a line each time."""
Key = dict[str, Artist]


def plot_runs(
    selection: Selection,
    window: Count = None,
    by: By | None = None,
    metrics: Sequence[str] = (),
    x: str = "game",
    every: Count = None,
    log: bool | None = None,
) -> Chart:
    """Draw the mean curves of these runs. `Results.plot` explains the arguments."""
    curves = mean_curves(selection, window, by, x, every, 0.95)
    lines = [*selection.keys, *([by] if by else [])]
    return dynamics(curves, typical_events(selection), lines, metrics, x, log)


def dynamics(
    curves: pl.DataFrame,
    events: pl.DataFrame,
    keys: list[str],
    metrics: Sequence[str] | None,
    x: str,
    log: bool | None,
) -> Chart:
    """Draw mean curves. One condition gets the paper's Figure 2; several get a panel per metric."""
    shown = _choose(curves, metrics)
    curves = curves.filter(pl.col("metric").is_in(shown))
    lines = series(curves, keys)
    if len(lines) == 1:
        chart, panels, key = _together(curves, shown, x)
    else:
        chart, panels, key = _apart(curves, lines, shown, x)
    ends = [float(line[x].to_numpy().max(initial=0)) for _, line in lines]
    if max(ends) > 0:
        if log or (log is None and max(ends) > 20 * min(ends)):
            panels[-1].set_xscale("log")
            panels[-1].set_xlim(curves.filter(pl.col(x) > 0)[x].to_numpy().min(), max(ends))
        else:
            panels[-1].set_xlim(-0.012 * max(ends), max(ends))  # The first rise is steep.
    panels[-1].set_xlabel(named(x))
    count_axis(panels[-1].xaxis)
    key |= mark_events(panels, events, x)
    if len(lines) <= MAX_NAMED and curves["low"].is_not_null().any():
        key["95% interval across seeds"] = Patch(color=INK, alpha=0.2, linewidth=0)
    if len(lines) <= MAX_NAMED and (curves["ended"] > 0).any():
        key["ended runs held at their last value"] = Line2D([], [], color=INK, alpha=0.4)
    if key:
        legend(chart, key.values(), key)
    return chart


def _choose(curves: pl.DataFrame, metrics: Sequence[str] | None) -> list[str]:
    known = curves["metric"].unique(maintain_order=True).to_list()
    for name in metrics or ():
        if known and name not in known:
            raise InputError(f"There is no curve of {name!r}. {suggest(name, known)}")
    telling = curves.drop_nulls("mean").filter((pl.col("metric") != "lost") | (pl.col("mean") > 0))
    found = set(telling["metric"])
    if found - {*RATES, "inventory"}:
        found -= {"inventory"}  # A learner's own gauges count its words better.
    return list(metrics or [name for name in known if name in found] or ["success"])


def _together(curves: pl.DataFrame, shown: list[str], x: str) -> tuple[Chart, list[Axes], Key]:
    rates = [name for name in shown if name in RATES]
    counts = [name for name in shown if name not in RATES]
    chart, (left,) = new_chart(curves)
    right = left
    if rates and counts:
        right = left.twinx()
        dress(right)
        right.spines["right"].set_visible(True)
    key: Key = {}
    styles = {"success": "-", "coherence": ":", "lost": "-.", "inventory": "--"}
    for index, name in enumerate(shown):
        style = styles.get(name, ["--", "-."][index % 2])
        line = curves.filter(pl.col("metric") == name)
        key[named(name)] = _draw(left if name in RATES else right, line, x, colour(index), style)
    if counts:
        right.set_ymargin(0.3 if rates else 0.05)  # Keeps the overshoot clear of the rates.
        _scale(right, named(counts[0]) if len(counts) == 1 else "count", is_rate=False)
    if rates:
        _scale(left, named(rates[0]) if len(rates) == 1 else "share of games", is_rate=True)
    left.grid(axis="y", color=FAINT, linewidth=0.5)
    return chart, [left], key


def _apart(
    curves: pl.DataFrame, lines: list[tuple[str, pl.DataFrame]], shown: list[str], x: str
) -> tuple[Chart, list[Axes], Key]:
    height = 1.3 + 1.75 * len(shown) + 0.05 * min(len(lines), MAX_NAMED)
    chart, panels = new_chart(curves, len(shown), size=(6.4, height), sharex=True)
    key: Key = {}
    for axes, name in zip(panels, shown, strict=True):
        for index, (label, line) in enumerate(lines):
            points = line.filter(pl.col("metric") == name)
            if len(lines) <= MAX_NAMED:
                key[label] = _draw(axes, points, x, colour(index), dash(index))
            else:
                style: dict[str, Any] = {"color": colour(0), "linewidth": 0.5, "alpha": 0.4}
                (key[f"one of {len(lines):,} lines"],) = axes.plot(
                    points[x], points["mean"], **style
                )
        _scale(axes, named(name), is_rate=name in RATES)
        axes.grid(axis="y", color=FAINT, linewidth=0.5)
    chart.align_ylabels()
    return chart, panels, key


def _draw(axes: Axes, line: pl.DataFrame, x: str, ink: str, style: str) -> Line2D:
    at, mean, low, high = (line[name].to_numpy() for name in (x, "mean", "low", "high"))
    if not np.isnan(low).all():
        axes.fill_between(at, low, high, color=ink, alpha=0.2, linewidth=0)
    whole = int((line["ended"] == 0).sum())
    look: dict[str, Any] = {"color": ink, "linestyle": style, "linewidth": 1.2}
    if whole < len(at):
        axes.plot(at[max(whole - 1, 0) :], mean[max(whole - 1, 0) :], alpha=0.45, **look)
    dot = "o" if np.isfinite(mean).sum() == 1 else ""
    return axes.plot(at[:whole], mean[:whole], marker=dot, clip_on=not dot, **look)[0]


def _scale(axes: Axes, label: str, *, is_rate: bool) -> None:
    axes.set_ylabel(label)
    if is_rate:
        axes.set_ylim(0, 1.02)
        percent_axis(axes.yaxis)
    else:
        axes.set_ylim(bottom=0)
        count_axis(axes.yaxis)


def mark_events(panels: list[Axes], events: pl.DataFrame, x: str) -> Key:
    """Draw a named line at each event, and shade it while it lasts. Returns legend entries."""
    low, high = panels[0].get_xlim()
    if events["name"].n_unique() > MAX_MARKED:
        events = events.with_columns(name="kind")
    key: Key = {}
    notes: list[tuple[float, str]] = []
    for (name,), firings in events.partition_by("name", as_dict=True).items():
        starts, ends = (
            np.unique(firings.filter(pl.col("phase") == phase)[x]) for phase in ("start", "end")
        )
        if len(starts) > MAX_MARKED:
            ticks = starts[:: len(starts) // 400 + 1]
            (key[f"{name} ({len(starts):,} times)"],) = panels[0].plot(
                ticks,
                np.full(len(ticks), 1.015 + 0.025 * len(key)),
                "|",
                color=[INK, colour(3), colour(4)][len(key) % 3],
                markersize=4,
                markeredgewidth=0.6,
                clip_on=False,
                scalex=False,
                scaley=False,
                transform=panels[0].get_xaxis_transform(),
            )
            continue
        notes += [(max(start, low), name) for start in starts[starts <= high][:1]]
        for axes in panels:
            for start in starts:
                axes.axvline(start, color=INK, linewidth=0.7, linestyle=(0, (4, 3)))
            for start, end in zip(starts, ends, strict=False):
                axes.axvspan(start, end, color=INK, alpha=0.07, linewidth=0)
    panels[0].set_xlim(low, high)
    _name_events(panels[0], notes)
    return key


def _name_events(axes: Axes, notes: list[tuple[float, str]]) -> None:
    """Write names above the axes, going up a line wherever one would run into another."""
    to_fraction = axes.transData + axes.transAxes.inverted()
    taken: list[float] = []
    for at, name in sorted(notes):
        text = plain(name, 36)
        width = 0.0105 * len(text)
        left = min(max(to_fraction.transform((at, 1))[0] - width / 2, 0), 1 - width)
        row = next((row for row, end in enumerate(taken) if end < left), len(taken))
        taken[row : row + 1] = [left + width]
        axes.annotate(
            text,
            (left + width / 2, 1),
            (0, 7 + 9 * row),
            xycoords="axes fraction",
            textcoords="offset points",
            ha="center",
            fontsize=7,
            color=INK,
        )
