"""One number per run, set against a setting or a statistic of the graph."""

import math
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from sim.analysis.comparing import timing
from sim.analysis.comparing.intervals import Names, listed, means
from sim.analysis.plots.chart import Chart
from sim.analysis.plots.style import (
    FAINT,
    INK,
    MAX_NAMED,
    colour,
    count_axis,
    dash,
    legend,
    named,
    new_chart,
    percent_axis,
    plain,
    series,
    wrapped,
)
from sim.analysis.reading.censoring import AT_LEAST, bounds
from sim.analysis.reading.run_folder import Count
from sim.analysis.reading.selection import Selection, require_columns
from sim.errors import InputError
from sim.metrics.curves import RATES

CONVERGENCE = "convergence"
LINE = 80
"""About how many characters fit under the axes."""
MAX_DOTS = 5000
"""More runs than this would hide their means, and are not drawn."""


def plot_means(
    selection: Selection, metric: str, x: str | None = None, *, frame: pl.DataFrame | None = None
) -> Chart:
    """One number of each run as a dot, with each condition's mean and its 95% interval.

    Args:
        metric: The column to draw, or "consensus" for the share of runs that reached it.
        x: The column to draw it against. By default the conditions, or for a design each
            setting in a panel of its own.
        frame: A frame with a row per run, in place of `table()`.

    >>> results.plot_means("test.success", x="channel.loss")
    """
    runs, keys = timing.runs_with(selection, metric, frame), selection.keys
    require_columns(runs, keys)
    settings = [key for key in keys if key != "condition" and runs[key].n_unique() > 1]
    many = bool(settings) and runs.select(settings).n_unique() > MAX_NAMED
    if x is not None or not (many or is_design(runs, keys)):
        return against(runs, keys, x, metric)
    columns = min(len(settings), 2 if len(settings) == 4 else 3)
    rows = -(-len(settings) // columns)
    size = (max(6.4, 3 * columns), 0.6 + 2.8 * rows)
    chart, panels = new_chart(runs, rows, columns, size, sharey=True)
    for axes, setting in zip(panels, settings, strict=False):
        key = _panel(axes, runs, keys, setting, metric, ["condition"])
        axes.set_ylabel(named(metric) if axes in panels[::columns] else "")
    for axes in panels[len(settings) :]:
        axes.remove()
    if key:
        legend(chart, key.values(), key)
    return chart


def is_design(runs: pl.DataFrame, keys: list[str]) -> bool:
    """Whether the conditions are scattered points, which no lines or cells could join."""
    settings = [key for key in keys if key != "condition"]
    if not settings:
        return False
    points = runs.select(settings).unique()
    levels = [setting.n_unique() for setting in points]
    return (
        max(levels) >= 8
        and math.prod(levels) >= 2 * points.height
        and not any(points.null_count().row(0))
    )


def is_rate(values: pl.Series) -> bool:
    """Whether a column's means are shares, to be written as percentages."""
    return values.name.rpartition(".")[2] in RATES or values.dtype == pl.Boolean


def plot_convergence(
    selection: Selection,
    x: str = "agents",
    y: str | None = None,
    *,
    threshold: float | None = None,
    metric: str = "success",
    window: Count = None,
    by: Names | None = None,
    per_agent: bool = False,
) -> Chart:
    """Games to converge: to consensus if the learner has one, and else to 90% success.

    Args:
        x: The column of `table()` to draw against.
        y: Another column of `table()` to draw.
        threshold, metric, window: Draw the games to this threshold, as `time_to` finds them.
        by: The columns that get a line each. By default, the other varied settings.
        per_agent: Divide by the number of agents.

    >>> results.plot_convergence(x="agents", by="topology")
    """
    runs = selection.usable().table()
    if y is None and threshold is None and "consensus_game" in runs.columns:
        y = "consensus_game"
    require_columns(runs, [y] if y else [])
    if y is None:
        level = 0.9 if threshold is None else threshold
        found = selection.gather(lambda run: timing.time_to(run, level, metric, window=window))
        runs, y = _with_times(runs, found, "game"), CONVERGENCE
        label = f"games to {100 * level:g}% {metric}"
    elif y == "consensus_game":
        runs, y, label = _with_times(runs, runs, y), CONVERGENCE, "games to consensus"
    else:
        label = y
    if per_agent:
        runs = runs.with_columns(cs.by_name(y, y + AT_LEAST, require_all=False) / pl.col("agents"))
        label += ", per agent"
    lines = None if by is None else listed(by)
    return against(runs, selection.keys, x, y, lines, label, convergence=True)


def _with_times(runs: pl.DataFrame, found: pl.DataFrame, name: str) -> pl.DataFrame:
    """A run that never converged has `reached` false, and its length as a lower bound."""
    times = {CONVERGENCE + end: found[name + end] for end in ("", AT_LEAST)}
    return runs.with_columns(reached=found[name].is_not_null(), **times)


def against(
    frame: pl.DataFrame,
    keys: list[str],
    x: str | None,
    y: str,
    by: list[str] | None = None,
    label: str | None = None,
    *,
    convergence: bool = False,
) -> Chart:
    """Draw each run as a dot, and each condition's mean with its 95% interval.

    For `convergence`, `y` may be logarithmic. A condition with censored times has no mean, and is
    drawn as a lower bound and a median.
    """
    chart, (axes,) = new_chart(frame, size=(6.4, 4.0))
    if key := _panel(axes, frame, keys, x, y, by, convergence):
        legend(chart, key.values(), key)
    axes.set_ylabel(plain(label) if label else named(y))
    return chart


def _panel(
    axes: Axes,
    frame: pl.DataFrame,
    keys: list[str],
    x: str | None,
    y: str,
    by: list[str] | None = None,
    convergence: bool = False,
) -> dict[str, Artist]:
    """Draw `y` against `x` on these axes, and return the entries of the legend."""
    require_columns(frame, [y, *([x] if x else []), *(by or [])])
    if not (frame[y].dtype.is_numeric() or frame[y].dtype == pl.Boolean):
        raise InputError(f"{y} is not a number, so it cannot be drawn.")
    numeric = x is not None and frame[x].dtype.is_numeric()
    if by is None:
        by = [] if x is None else _other_settings(frame, keys, x)
        if by and (is_design(frame, keys) or frame.select(by).n_unique() > MAX_NAMED):
            by = [key for key in by if key == "condition"]
    work = frame.with_columns(bounds(frame, y)).with_columns(
        pl.coalesce(pl.col(y).cast(pl.Float64), "#bound").alias("#y")
    )
    names: list[str] = []
    if numeric and x is not None:
        work = work.with_columns(pl.col(x).cast(pl.Float64).alias("#x"))
    else:
        places = series(work, [x] if x else [key for key in keys if key not in by])
        names = [name for name, _ in places]
        work = pl.concat(
            p.with_columns(pl.lit(1.0 * i).alias("#x")) for i, (_, p) in enumerate(places)
        )
    drawn = work.drop_nulls(["#x", "#y"])
    log_x = numeric and (spans_orders if convergence else spaced_by_ratios)(drawn["#x"])
    log_y = convergence and spans_orders(drawn["#y"])
    axes.set(xscale="log" if log_x else "linear", yscale="log" if log_y else "linear")
    lines = series(drawn, by) if drawn.height else []
    key: dict[str, Artist] = {}
    for index, (name, line) in enumerate(lines):
        shift = 0 if numeric else 0.6 * ((index + 0.5) / len(lines) - 0.5)
        runs = line.with_columns(pl.col("#x") + shift)
        if drawn.height <= MAX_DOTS and frame[y].dtype != pl.Boolean:
            _dots(axes, runs, colour(index))
        summary = _summary(runs, y, keys)
        joined = numeric and not is_design(summary, keys) and summary["#x"].is_unique().all()
        handle, slope = _line(axes, summary, index, joined)
        text = ", ".join(filter(None, [name, slope if log_x and log_y else ""]))
        if text and len(lines) <= MAX_NAMED:
            key[text] = handle
        if log_y and (summary["low"] <= 0).any():
            key["an interval that leaves the axis reaches 0"] = Line2D([], [], linestyle="")
    if drawn["#bound"].count():
        key["never got there: a lower bound"] = Line2D(
            [], [], color=INK, marker="^", mfc="none", ls=""
        )
        key["Kaplan-Meier median"] = Line2D([], [], color=INK, marker="_", ms=11, ls="")
    if missing := work.height - drawn.height:
        key[f"{missing:,} runs have no value"] = Line2D([], [], linestyle="")
    if numeric:
        count_axis(axes.xaxis)
    else:
        _name_places(axes, names)
        axes.set_xlim(-0.5, len(names) - 0.5)
    (percent_axis if is_rate(frame[y]) else count_axis)(axes.yaxis)
    axes.set_xlabel(named(x) if x else "")
    axes.grid(color=FAINT, linewidth=0.5, axis="both" if numeric else "y")
    return key


def _other_settings(frame: pl.DataFrame, keys: list[str], x: str) -> list[str]:
    """The varied settings that get a line each: all but the one that `x` follows most closely."""
    numeric = [key for key in keys if frame[key].dtype.is_numeric()]
    if x not in keys and numeric and frame[x].dtype.is_numeric() and frame[x].n_unique() > 1:
        scatter = {key: ((pl.col(x) - pl.col(x).mean().over(key)) ** 2).sum() for key in numeric}
        x = numeric[int(np.argmin(frame.select(**scatter).row(0)))]
    return [key for key in keys if key != x]


def _name_places(axes: Axes, names: list[str]) -> None:
    """Write names whole: level and wrapped where each has room, and else tilted."""
    step = len(names) // MAX_NAMED + 1
    shown = names[::step]
    room = LINE // len(shown)
    labels = [wrapped(name, room) for name in shown]
    tilted = max(map(len, "\n".join(labels).split("\n"))) > room
    if tilted:
        labels = [wrapped(name, 40 if len(shown) <= 8 else 80) for name in shown]
    axes.set_xticks(
        range(0, len(names), step), labels, rotation=30 * tilted, ha="right" if tilted else "center"
    )


def spans_orders(values: pl.Series) -> bool:
    """Whether values call for a logarithmic axis."""
    numbers = values.to_numpy()
    return bool(len(numbers) and numbers.min() > 0 and numbers.max() >= 8 * numbers.min())


def spaced_by_ratios(setting: pl.Series) -> bool:
    """Whether a setting's values lie more evenly on a logarithmic axis than on a linear one."""
    if not spans_orders(setting):
        return False
    values = setting.unique().to_numpy()
    low, high = float(values.min()), float(values.max())
    return len(values) < 3 or np.median(values) < (math.sqrt(low * high) + (low + high) / 2) / 2


def _dots(axes: Axes, runs: pl.DataFrame, ink: str) -> None:
    """Draw each run, a little beside its mean."""
    exact, censored = runs.filter(pl.col("#bound").is_null()), runs.drop_nulls("#bound")
    beside = axes.transData + ScaledTranslation(0.06, 0, axes.figure.dpi_scale_trans)
    dots: dict[str, Any] = {"color": ink, "alpha": 0.4, "transform": beside}
    axes.plot(exact["#x"], exact["#y"], "o", markersize=2.5, mew=0, **dots)
    axes.plot(censored["#x"], censored["#y"], "^", markersize=3.5, mfc="none", **dots)
    axes.update_datalim(runs["#x", "#y"].to_numpy())


def _line(axes: Axes, summary: pl.DataFrame, index: int, joined: bool) -> tuple[Line2D, str]:
    """Draw one series. Returns its handle, and its slope on logarithmic axes as text."""
    ink = colour(index)
    at, mean, low, high = (summary[name].to_numpy() for name in ("#x", "mean", "low", "high"))
    whole = ~np.isnan(mean)
    style = dash(index) if joined else ""
    (handle,) = axes.plot(at, mean, color=ink, ls=style, lw=1.2, marker="o", ms=4.5)
    if not whole.all():
        least, median = (summary[name].to_numpy() for name in ("at_least", "median"))
        axes.plot(at, least, color=ink, ls=":" if joined else "", lw=0.8)
        axes.plot(at[~whole], least[~whole], "^", color=ink, markersize=7, mfc="white")
        axes.plot(at[~whole], median[~whole], "_", color=ink, markersize=11, mew=1.5)
    # On a logarithmic axis, an interval that reaches 0 runs off the lower edge.
    axes.vlines(at, low, high, color=ink, linewidth=1.2)
    fitted = whole & (at > 0) & (mean > 0)
    if len(np.unique(at[fitted])) < 2:
        return handle, ""
    return handle, f"slope {np.polyfit(np.log(at[fitted]), np.log(mean[fitted]), 1)[0]:.2f}"


def _summary(runs: pl.DataFrame, y: str, keys: list[str]) -> pl.DataFrame:
    """Each condition's mean of `y`, at its mean `#x`."""
    places = runs.group_by(keys or pl.lit(0), maintain_order=True).agg(pl.mean("#x"))
    return means(runs, y, keys).with_columns(places["#x"]).sort("#x")
