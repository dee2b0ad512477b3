"""One number per run, set against a setting or a statistic of the graph."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from sim.analysis.comparing import timing
from sim.analysis.comparing.intervals import means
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
from sim.analysis.reading import equal_times
from sim.analysis.reading.censoring import bounds
from sim.analysis.reading.run_folder import Count
from sim.analysis.reading.selection import Selection, require_columns
from sim.errors import InputError
from sim.metrics.curves import RATES

LINE = 80
"""About how many characters fit under the axes."""


def plot_means(
    selection: Selection, metric: str, x: str | None = None, frame: pl.DataFrame | None = None
) -> Chart:
    """Draw one number of each run. `Results.plot_means` explains the arguments."""
    if frame is None:
        usable = selection.usable()
        frame = equal_times.table(usable) if metric.startswith("train.") else usable.table()
    return against(frame, selection.keys, x, metric)


def plot_convergence(
    selection: Selection,
    x: str,
    y: str | None = None,
    threshold: float | None = None,
    metric: str = "success",
    window: Count = None,
    by: list[str] | None = None,
    per_agent: bool = False,
) -> Chart:
    """Draw games to converge. `Results.plot_convergence` explains the arguments."""
    runs, y, label = timing.convergence(selection, y, threshold, metric, window, per_agent)
    return against(runs, selection.keys, x, y, by, label, convergence=True)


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
    require_columns(frame, [y, *([x] if x else []), *(by or [])])
    if not (frame[y].dtype.is_numeric() or frame[y].dtype == pl.Boolean):
        raise InputError(f"{y} is not a number, so it cannot be drawn.")
    numeric = x is not None and frame[x].dtype.is_numeric()
    if by is None:
        by = [] if x is None else _other_settings(frame, keys, x)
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
    chart, (axes,) = new_chart(frame, size=(6.4, 4.0))
    drawn = work.drop_nulls(["#x", "#y"])
    log_x = numeric and _spans_orders(drawn["#x"])
    log_y = convergence and _spans_orders(drawn["#y"])
    axes.set(xscale="log" if log_x else "linear", yscale="log" if log_y else "linear")
    lines = series(drawn, by) if drawn.height else []
    key: dict[str, Artist] = {}
    for index, (name, line) in enumerate(lines):
        shift = 0 if numeric else 0.6 * ((index + 0.5) / len(lines) - 0.5)
        runs = line.with_columns(pl.col("#x") + shift)
        handle, slope = _line(axes, runs, _summary(runs, y, keys), index, numeric)
        text = ", ".join(filter(None, [name, slope if log_x and log_y else ""]))
        if text and len(lines) <= MAX_NAMED:
            key[text] = handle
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
    is_rate = y.rpartition(".")[2] in RATES or frame[y].dtype == pl.Boolean
    (percent_axis if is_rate else count_axis)(axes.yaxis)
    axes.set(xlabel=named(x) if x else "", ylabel=plain(label) if label else named(y))
    axes.grid(color=FAINT, linewidth=0.5, axis="both" if numeric else "y")
    if key:
        legend(chart, key.values(), key)
    return chart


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


def _spans_orders(values: pl.Series) -> bool:
    numbers = values.to_numpy()
    return bool(len(numbers) and numbers.min() > 0 and numbers.max() >= 8 * numbers.min())


def _line(
    axes: Axes, runs: pl.DataFrame, summary: pl.DataFrame, index: int, joined: bool
) -> tuple[Line2D, str]:
    """Draw one series. Returns its handle, and its slope on logarithmic axes as text."""
    ink = colour(index)
    exact, censored = runs.filter(pl.col("#bound").is_null()), runs.drop_nulls("#bound")
    beside = axes.transData + ScaledTranslation(0.06, 0, axes.figure.dpi_scale_trans)
    dots: dict[str, Any] = {"color": ink, "alpha": 0.4, "transform": beside}
    axes.plot(exact["#x"], exact["#y"], "o", markersize=2.5, mew=0, **dots)
    axes.plot(censored["#x"], censored["#y"], "^", markersize=3.5, mfc="none", **dots)
    axes.update_datalim(runs["#x", "#y"].to_numpy())
    at, mean, low, high = (summary[name].to_numpy() for name in ("#x", "mean", "low", "high"))
    whole = ~np.isnan(mean)
    style = dash(index) if joined else ""
    (handle,) = axes.plot(at, mean, color=ink, ls=style, lw=1.2, marker="o", ms=4.5)
    if not whole.all():
        least, median = (summary[name].to_numpy() for name in ("at_least", "median"))
        axes.plot(at, least, color=ink, ls=":" if joined else "", lw=0.8)
        axes.plot(at[~whole], least[~whole], "^", color=ink, markersize=7, mfc="white")
        axes.plot(at[~whole], median[~whole], "_", color=ink, markersize=11, mew=1.5)
    if axes.get_yscale() == "log":
        low = np.maximum(low, runs["#y"].to_numpy().min() / 2)  # An interval may reach 0.
    axes.vlines(at, low, high, color=ink, linewidth=1.2)
    fitted = whole & (at > 0) & (mean > 0)
    if len(np.unique(at[fitted])) < 2:
        return handle, ""
    return handle, f"slope {np.polyfit(np.log(at[fitted]), np.log(mean[fitted]), 1)[0]:.2f}"


def _summary(runs: pl.DataFrame, y: str, keys: list[str]) -> pl.DataFrame:
    """Each condition's mean of `y`, at its mean `#x`."""
    places = runs.group_by(keys or pl.lit(0), maintain_order=True).agg(pl.mean("#x"))
    return means(runs, y, keys).with_columns(places["#x"]).sort("#x")
