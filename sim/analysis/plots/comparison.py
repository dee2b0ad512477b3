"""One number per run, set against one setting, or as a colour over two."""

import math
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.transforms import offset_copy

from sim.analysis.comparing.comparisons import runs_with
from sim.analysis.comparing.intervals import Names, bounds, listed, means
from sim.analysis.comparing.timing import time_to
from sim.analysis.plots.chart import Chart
from sim.analysis.plots.panels import (
    colour_bar,
    count_axis,
    new_panels,
    percent_axis,
    short,
    with_legend,
)
from sim.analysis.plots.style import FAINT, MAX_NAMED, look, named, plain, series, wrapped
from sim.analysis.reading.run_folder import Count
from sim.analysis.reading.selection import AT_LEAST, Selection, require_columns
from sim.core.arrays import Floats
from sim.errors import InputError, listing
from sim.metrics.curves import RATES

CONVERGENCE = "convergence"
ALONE, AMONG_SEVERAL = (5.8, 3.5), (2.9, 2.7)
"""The size of a panel."""
LINE = 80
"""About how many characters fit under the axes."""
MAX_DOTS = 5000
"""More runs than this would hide their means, and are not drawn."""
MAX_PANELS = 12
FEW_VALUES = 8
"""In a phase diagram, up to this many values of a setting get equal room and a label each."""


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
    runs, keys = runs_with(selection, metric, frame), selection.keys
    require_columns(runs, keys)
    settings = [key for key in keys if key != "condition" and runs[key].n_unique() > 1]
    apart = x is None and _too_many_lines(runs, keys, settings)
    across = settings if apart else [x]
    size = ALONE if len(across) == 1 else AMONG_SEVERAL
    chart, panels = new_panels(runs, len(across), size, sharey=True)
    for axes, setting in zip(panels, across, strict=True):
        _panel(chart, axes, keys, setting, metric, ["condition"] if apart else None)
        axes.set_ylabel(named(metric) if axes.yaxis.get_tick_params()["labelleft"] else "")
    return with_legend(chart)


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
    label = "games to consensus" if y == "consensus_game" else y
    if y is None or y == "consensus_game":
        found = runs
        if y is None:
            level = 0.9 if threshold is None else threshold
            found = selection.gather(lambda run: time_to(run, level, metric, window=window))
            y, label = "game", f"games to {100 * level:g}% {metric}"
        # A run that never converged has `reached` false, and its length as a lower bound.
        times = {CONVERGENCE + end: found[y + end] for end in ("", AT_LEAST)}
        runs, y = runs.with_columns(reached=found[y].is_not_null(), **times), CONVERGENCE
    if per_agent:
        runs = runs.with_columns(cs.by_name(y, y + AT_LEAST, require_all=False) / pl.col("agents"))
        label = f"{label}, per agent"
    chart, (axes,) = new_panels(runs, 1, ALONE)
    _panel(chart, axes, selection.keys, x, y, None if by is None else listed(by), powers=True)
    axes.set_ylabel(plain(label))
    return with_legend(chart)


def _panel(
    chart: Chart,
    axes: Axes,
    keys: list[str],
    x: str | None,
    y: str,
    by: list[str] | None,
    powers: bool = False,
) -> None:
    """Draw the chart's runs, with a line for each value of `by`.

    To show `powers`, both axes are logarithmic if their values call for it.
    """
    runs = chart.frame
    require_columns(runs, [y, *([x] if x else []), *(by or [])])
    if not (runs[y].dtype.is_numeric() or runs[y].dtype == pl.Boolean):
        raise InputError(f"{y} is not a number, so it cannot be drawn.")
    if by is None:
        by = [] if x is None else _other_settings(runs, keys, x)
    runs = runs.with_columns(bounds(runs, y))
    runs = runs.with_columns(pl.coalesce(pl.col(y).cast(pl.Float64), "#bound").alias("#y"))
    numeric = x is not None and runs[x].dtype.is_numeric()
    if x is not None and numeric:
        runs = runs.with_columns(runs[x].cast(pl.Float64).alias("#x"))
    else:
        runs = _at_named_places(axes, runs, [x] if x else [key for key in keys if key not in by])
    drawn = runs.drop_nulls(["#x", "#y"])
    if log_x := numeric and (_spans_orders if powers else spaced_by_ratios)(drawn["#x"]):
        axes.set_xscale("log")
    if log_y := powers and _spans_orders(drawn["#y"]):
        axes.set_yscale("log")
    # Runs stand a little beside their mean.
    beside = offset_copy(axes.transData, chart, x=0.06)
    lines = series(drawn, by) if drawn.height else []
    for index, (name, line) in enumerate(lines):
        shift = 0 if numeric else 0.6 * ((index + 0.5) / len(lines) - 0.5)
        line, own = line.with_columns(pl.col("#x") + shift), look(index)
        if drawn.height <= MAX_DOTS and runs[y].dtype != pl.Boolean:
            exact, censored = line.filter(pl.col("#bound").is_null()), line.drop_nulls("#bound")
            dots: dict[str, Any] = {"color": own["color"], "alpha": 0.4, "transform": beside}
            axes.plot(exact["#x"], exact["#y"], "o", markersize=2.5, mew=0, **dots)
            axes.plot(censored["#x"], censored["#y"], "^", markersize=3.5, mfc="none", **dots)
            axes.update_datalim(line["#x", "#y"].to_numpy())
        places = line.group_by(keys or pl.lit(0), maintain_order=True).agg(pl.mean("#x"))
        summary = means(line, y, keys).with_columns(places["#x"]).sort("#x")
        if not numeric or _is_design(summary, keys) or summary["#x"].is_duplicated().any():
            own["ls"] = ""
        _draw_means(axes, summary, own)
        text = ", ".join(filter(None, [name, _slope(summary) if log_x and log_y else ""]))
        if text and len(lines) <= MAX_NAMED:
            chart.explain(text, marker="o", ms=4.5, **own)
        if log_y and (summary["low"] <= 0).any():
            chart.explain("intervals off the axis reach 0", ls="")
    if drawn["#bound"].count():
        chart.explain("never got there: a lower bound", marker="^", mfc="none", ls="")
        chart.explain("Kaplan-Meier median", marker="_", ms=11, ls="")
    if missing := runs.height - drawn.height:
        chart.explain(f"{missing:,} runs have no value", ls="")
    if numeric:
        count_axis(axes.xaxis)
    (percent_axis if _is_rate(runs[y]) else count_axis)(axes.yaxis)
    axes.set_xlabel(named(x) if x else "")
    axes.grid(color=FAINT, linewidth=0.5, axis="both" if numeric else "y")


def _other_settings(runs: pl.DataFrame, keys: list[str], x: str) -> list[str]:
    """The varied settings that get a line each: all but the one that `x` follows most closely."""
    numeric = [key for key in keys if runs[key].dtype.is_numeric()]
    if x not in keys and numeric and runs[x].dtype.is_numeric() and runs[x].n_unique() > 1:
        scatter = {key: ((pl.col(x) - pl.col(x).mean().over(key)) ** 2).sum() for key in numeric}
        x = numeric[np.argmin(runs.select(**scatter).row(0))]
    others = [key for key in keys if key != x]
    crowded = _too_many_lines(runs, keys, others)
    return [key for key in others if key == "condition" or not crowded]


def _at_named_places(axes: Axes, runs: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Give each condition a place `#x`, and its whole name: level if it has room, else tilted."""
    parts = series(runs, keys)
    ticks = range(0, len(parts), len(parts) // MAX_NAMED + 1)
    room = LINE // len(ticks)
    labels = [wrapped(parts[tick][0], room) for tick in ticks]
    if tilted := max(map(len, "\n".join(labels).split("\n"))) > room:
        labels = [wrapped(parts[tick][0], 40 if len(ticks) <= 8 else 80) for tick in ticks]
    axes.set_xticks(ticks, labels, rotation=30 * tilted, ha="right" if tilted else "center")
    axes.set_xlim(-0.5, len(parts) - 0.5)
    return pl.concat(p.with_columns(pl.lit(1.0 * i).alias("#x")) for i, (_, p) in enumerate(parts))


def _draw_means(axes: Axes, summary: pl.DataFrame, own: dict[str, Any]) -> None:
    """A condition with censored times has no mean, and is drawn as a lower bound and a median."""
    at, ink = summary["#x"], own["color"]
    axes.plot(at, summary["mean"], marker="o", ms=4.5, **own)
    if (censored := summary.filter(pl.col("mean").is_null())).height:
        axes.plot(at, summary["at_least"], color=ink, ls=own["ls"] and ":", lw=0.8)
        axes.plot(censored["#x"], censored["at_least"], "^", color=ink, markersize=7, mfc="white")
        axes.plot(censored["#x"], censored["median"], "_", color=ink, markersize=11, mew=1.5)
    # On a logarithmic axis, an interval that reaches 0 runs off the lower edge.
    axes.vlines(*summary["#x", "low", "high"].cast(pl.Float64).to_numpy().T, color=ink, lw=1.2)


def _slope(summary: pl.DataFrame) -> str:
    """The slope of the means on logarithmic axes, as text."""
    x, y = np.log(summary["#x", "mean"].drop_nulls().to_numpy()).T
    return f"slope {np.polyfit(x, y, 1)[0]:.2f}" if len(set(x)) > 1 else ""


def plot_phases(
    selection: Selection,
    metric: str,
    x: str | None = None,
    y: str | None = None,
    *,
    frame: pl.DataFrame | None = None,
) -> Chart:
    """A phase diagram: each condition's mean as a colour, over two settings.

    A grid is drawn as cells, and a design as dots.

    Args:
        metric, frame: As for `plot_means`.
        x, y: The settings along the axes. By default, the first two that are numbers. Other
            settings of a grid get a panel for each value.

    >>> results.plot_phases("consensus", x="learner.beta", y="topology.agents")
    """
    runs, keys = runs_with(selection, metric, frame), selection.keys
    require_columns(runs, [name for name in (x, y) if name])
    varied = [key for key in keys if runs[key].n_unique() > 1]
    free = [key for key in varied if key not in (x, y)]
    free.sort(key=lambda key: not runs[key].dtype.is_numeric())
    x, y = (name or (free.pop(0) if free else None) for name in (x, y))
    if x is None or y is None or x == y or not {x, y} <= set(keys):
        raise InputError(f"A phase diagram needs two of the varied settings: {listing(varied)}.")
    cells = means(runs, metric, keys).drop_nulls([x, y])
    scattered = _is_design(cells, keys)
    parts = series(cells, [key for key in free if key == "condition" or not scattered])
    if len(parts) > MAX_PANELS:
        raise InputError(f"That takes {len(parts):,} panels. Choose {listing(free)} with where().")
    chart, panels = new_panels(cells, len(parts), ALONE if len(parts) == 1 else AMONG_SEVERAL)
    shades = Normalize(0, 1) if runs[metric].dtype == pl.Boolean else Normalize()
    shades.autoscale_None(cells["mean"].drop_nulls().to_numpy())
    scale: dict[str, Any] = {"cmap": colormaps["viridis"].with_extremes(bad=FAINT), "norm": shades}
    for axes, (title, part) in zip(panels, parts, strict=True):
        (across, columns), (up, rows) = _along(axes, "x", part[x]), _along(axes, "y", part[y])
        mean = part["mean"].to_numpy()
        if scattered:
            axes.scatter(across, up, 45, mean, plotnonfinite=True, **scale)
        else:
            grid = np.full((len(rows) - 1, len(columns) - 1), np.nan)
            grid[rows.searchsorted(up) - 1, columns.searchsorted(across) - 1] = mean
            axes.pcolormesh(columns, rows, grid, rasterized=True, **scale)
        axes.set_title(plain(title, 50), fontsize=9)
    colour_bar(chart, panels[0].collections[0], named(metric), is_rate=_is_rate(runs[metric]))
    if cells["mean"].has_nulls():
        chart.explain("no mean: undefined, or some runs never got there", color=FAINT, lw=6)
    return with_legend(chart)


def _along(axes: Axes, name: str, setting: pl.Series) -> tuple[Floats, Floats]:
    """Give the "x" or "y" axis to a setting. Returns its values' places, and borders of cells."""
    axis, numeric = getattr(axes, f"{name}axis"), setting.dtype.is_numeric()
    axis.set_label_text(named(setting.name))
    if not numeric or setting.n_unique() <= FEW_VALUES:
        labels = [wrapped(short(one) if numeric else one, 16) for one in setting.unique().sort()]
        axis.set_ticks(range(len(labels)), labels)
        return setting.rank("dense").to_numpy() - 1.0, np.arange(-0.5, len(labels), dtype=float)
    log, places = spaced_by_ratios(setting), setting.cast(pl.Float64).to_numpy()
    axes.set(**{f"{name}scale": "log" if log else "linear"})
    count_axis(axis)
    centres = np.pad(np.unique(np.log(places) if log else places), 1, "reflect", reflect_type="odd")
    halfway = (centres[:-1] + centres[1:]) / 2
    return places, np.exp(halfway) if log else halfway


def _is_design(runs: pl.DataFrame, keys: list[str]) -> bool:
    """Whether the conditions are scattered points, which no lines or cells could join."""
    points = runs.select(key for key in keys if key != "condition").unique()
    levels = [setting.n_unique() for setting in points]
    sparse = max(levels, default=0) >= 8 and math.prod(levels) >= 2 * points.height
    return sparse and not any(setting.has_nulls() for setting in points)


def _too_many_lines(runs: pl.DataFrame, keys: list[str], by: list[str]) -> bool:
    return bool(by) and (runs.n_unique(by) > MAX_NAMED or _is_design(runs, keys))


def _is_rate(values: pl.Series) -> bool:
    """Whether a column's means are shares, to be written as percentages."""
    return values.name.rpartition(".")[2] in RATES or values.dtype == pl.Boolean


def _spans_orders(values: pl.Series) -> bool:
    numbers = values.to_numpy()
    return bool(len(numbers) and numbers.min() > 0 and numbers.max() >= 8 * numbers.min())


def spaced_by_ratios(setting: pl.Series) -> bool:
    """Whether a setting's values lie more evenly on a logarithmic axis than on a linear one."""
    if not _spans_orders(setting):
        return False
    values = setting.unique().to_numpy()
    low, high = float(values.min()), float(values.max())
    return len(values) < 3 or np.median(values) < (math.sqrt(low * high) + (low + high) / 2) / 2
