"""One number per run, set against a setting or a statistic of the graph."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from sim.analysis import timing
from sim.analysis.intervals import means
from sim.analysis.plots.chart import Chart
from sim.analysis.plots.style import (
    FAINT,
    INK,
    colour,
    count_axis,
    dash,
    legend,
    named,
    new_chart,
    percent_axis,
    plain,
    series,
)
from sim.analysis.run_folder import Count
from sim.analysis.selection import Selection, require_columns
from sim.errors import InputError

MAX_NAMED = 24


def plot_means(
    selection: Selection, metric: str, x: str | None = None, frame: pl.DataFrame | None = None
) -> Chart:
    """Draw one number of each run. `Results.plot_means` explains the arguments."""
    return against(
        selection.usable().table() if frame is None else frame, selection.keys, x, metric
    )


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

    For `convergence`, `y` may be logarithmic, and is only a lower bound where `reached` is false.
    """
    require_columns(frame, [y, *([x] if x else []), *(by or [])])
    if not (frame[y].dtype.is_numeric() or frame[y].dtype == pl.Boolean):
        raise InputError(f"{y} is not a number, so it cannot be drawn.")
    numeric = x is not None and frame[x].dtype.is_numeric()
    if by is None:
        # A statistic such as `agents` follows the numeric settings, so a line runs through them.
        follows = [key for key in keys if x not in keys and frame[key].dtype.is_numeric()]
        by = [key for key in keys if x is not None and key != x and key not in follows]
    work = frame.with_columns(
        pl.col(y).cast(pl.Float64).alias("#y"),
        (~pl.col("reached") if convergence and "reached" in frame.columns else pl.lit(False)).alias(
            "#bound"
        ),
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
        handle, slope = _line(axes, line.with_columns(pl.col("#x") + shift), keys, index, numeric)
        text = ", ".join(filter(None, [name, slope if log_x and log_y else ""]))
        if text and len(lines) <= MAX_NAMED:
            key[text] = handle
    if drawn["#bound"].any():
        key["never got there: a lower bound"] = Line2D(
            [], [], color=INK, marker="^", mfc="none", ls=""
        )
    if missing := work.height - drawn.height:
        key[f"{missing:,} runs have no value"] = Line2D([], [], linestyle="")
    if numeric:
        count_axis(axes.xaxis)
    else:
        tilted = sum(map(len, names)) > 60
        step = len(names) // MAX_NAMED + 1
        labels = [plain(name, 40) for name in names[::step]]
        axes.set_xticks(
            range(0, len(names), step),
            labels,
            rotation=30 * tilted,
            ha="right" if tilted else "center",
        )
        axes.set_xlim(-0.5, len(names) - 0.5)
    is_rate = y.rpartition(".")[2] in ("success", "coherence", "lost")
    (percent_axis if is_rate else count_axis)(axes.yaxis)
    if is_rate and not log_y and drawn["#y"].is_between(0, 1).all():
        low, high = axes.get_ylim()  # An interval over few seeds may reach past any share.
        axes.set_ylim(max(low, -0.02), min(high, 1.02))
    axes.set(xlabel=named(x) if x else "", ylabel=plain(label) if label else named(y))
    axes.grid(color=FAINT, linewidth=0.5, axis="both" if numeric else "y")
    if key:
        legend(chart, key.values(), key)
    return chart


def _spans_orders(values: pl.Series) -> bool:
    numbers = values.to_numpy()
    return bool(len(numbers) and numbers.min() > 0 and numbers.max() >= 8 * numbers.min())


def _line(
    axes: Axes, runs: pl.DataFrame, keys: list[str], index: int, joined: bool
) -> tuple[Line2D, str]:
    """Draw one series. Returns its handle, and its slope on logarithmic axes as text."""
    ink = colour(index)
    exact, bounds = runs.filter(~pl.col("#bound")), runs.filter("#bound")
    beside = axes.transData + ScaledTranslation(0.06, 0, axes.figure.dpi_scale_trans)
    dots: dict[str, Any] = {
        "color": ink,
        "alpha": 0.4,
        "markersize": 2.5,
        "mew": 0,
        "transform": beside,
    }
    axes.plot(exact["#x"], exact["#y"], "o", **dots)
    axes.update_datalim(exact["#x", "#y"].to_numpy())
    axes.plot(bounds["#x"], bounds["#y"], "^", color=ink, alpha=0.5, markersize=4, mfc="none")
    summary = means(runs, ["#x", "#y", "#bound"], keys)
    xs, ys, bound = (summary.filter(pl.col("metric") == name) for name in ("#x", "#y", "#bound"))
    order = xs["mean"].arg_sort()
    at, mean, whole = (
        column.gather(order).to_numpy() for column in (xs["mean"], ys["mean"], bound["mean"] == 0)
    )
    low, high = (ys[name].gather(order).to_numpy() for name in ("low", "high"))
    style = dash(index) if joined else ""
    (handle,) = axes.plot(
        at, mean, color=ink, ls=style, lw=1.2, marker="o", ms=4.5, markevery=list(whole)
    )
    axes.plot(at[~whole], mean[~whole], "^", color=ink, markersize=7, mfc="white")
    if axes.get_yscale() == "log":
        low = np.maximum(low, runs["#y"].to_numpy().min() / 2)  # An interval may reach below 0.
    axes.vlines(at[whole], low[whole], high[whole], color=ink, linewidth=1.2)
    fitted = whole & (at > 0) & (mean > 0)
    if len(np.unique(at[fitted])) < 2:
        return handle, ""
    return handle, f"slope {np.polyfit(np.log(at[fitted]), np.log(mean[fitted]), 1)[0]:.2f}"
