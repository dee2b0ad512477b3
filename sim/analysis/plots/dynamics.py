"""Curves against games or time, with events marked and bands across seeds."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm, Normalize, to_hex

from sim.analysis.comparing.curves import Origins, averaged, line_keys, origins, telling
from sim.analysis.comparing.intervals import Names, listed
from sim.analysis.plots.chart import Chart
from sim.analysis.plots.comparison import spaced_by_ratios
from sim.analysis.plots.event_marks import Condition, condition_of, mark_events
from sim.analysis.plots.panels import (
    colour_bar,
    count_axis,
    dressed,
    new_chart,
    value_axis,
    with_legend,
)
from sim.analysis.plots.style import (
    COLOURS,
    DASHES,
    FAINT,
    INK,
    MAX_NAMED,
    SHARED,
    colour,
    look,
    named,
    outline,
    plain,
    series,
)
from sim.analysis.reading.equal_times import paces_differ
from sim.analysis.reading.run_folder import Count, Tracing
from sim.analysis.reading.selection import Selection
from sim.metrics.curves import OBSERVED, RATES, By, main_measures

MAX_DRAWN = 6000
METRIC_DASHES = {"success": "-", "coherence": ":", "lost": "-.", "inventory": "--"}
Lines = list[tuple[str, pl.DataFrame]]
Look = dict[str, Any]


def plot(
    selection: Selection,
    window: Count = None,
    by: By | None = None,
    *,
    metrics: Names | None = None,
    x: str | None = None,
    align: str | bool = False,
    every: Count = None,
    log: bool | None = None,
) -> Chart:
    """The dynamics, with events marked and 95% bands across seeds.

    One condition's curves share a panel, and several conditions get a panel for each metric.

    Args:
        window, by, every: As for `curves`.
        metrics: The columns of `curves()` to draw. By default, those that tell something.
        x: "game" or "time". By default games, unless an event slows some conditions' games.
        align: Count `x` from each run's own firing of this event, as in `mean_curves`.
        log: Whether `x` is logarithmic. By default it is where the runs' lengths differ much.

    >>> results.plot(metrics="success", x="time").savefig("success.pdf")
    """
    runs = selection.usable()
    table, keys = runs.table(), line_keys(runs, by)
    x = x or ("time" if paces_differ(runs) else "game")
    # Where every run settled, the rest is flat.
    played = table["games"].to_numpy()
    last = (played + 1.1 * runs.each(lambda run: run.window_or(window)).to_numpy()).max()
    aligned = origins(runs, align) if align else None
    curves = averaged(runs, Tracing(window, by, every, last_game=last), x, 0.95, aligned)
    highest = dict(curves.group_by("metric", maintain_order=True).agg(pl.max("mean")).iter_rows())
    shown = listed(metrics or telling(highest, main_measures(table)))
    for name in shown if metrics and highest else ():
        runs.runs[0].require_curve(name, list(highest))
    curves = curves.filter(pl.col("metric").is_in(shown))
    lines = series(curves, keys)
    few = len(lines) <= MAX_NAMED
    inks = {condition_of(line, runs.keys): INK for _, line in lines}

    # Each of a learner's measures has a scale of its own.
    if len(lines) == 1 and not any(OBSERVED + name in table for name in shown):
        chart, panels = _together(curves, shown, x)
    else:
        height = 1.3 + 1.75 * len(shown) + 0.05 * min(len(lines), MAX_NAMED)
        chart, panels = new_chart(curves, len(shown), size=(6.4, height), sharex=True)
        looks = _named_looks(chart, lines, keys) if few else _many_looks(chart, lines, runs.keys)
        starts = {}
        if few and not by and len(lines) > 1:
            inks = {condition: own["color"] for condition, own in zip(inks, looks, strict=True)}
            starts = {} if align else _shared_starts(runs, Tracing(window, every=every), x, inks)
        for axes, name in zip(panels, shown, strict=True):
            for (_, line), own in zip(lines, looks, strict=True):
                points = line.filter(metric=name)
                if start := starts.get(condition_of(line, runs.keys)):
                    before = points.filter(pl.col(x) <= start)
                    points = points[max(before.height - 1, 0) :]
                    _draw(axes, before, x, look(0, color=SHARED), shade=0.2 / len(lines))
                    chart.explain("the same in several conditions", color=SHARED)
                _draw(axes, points, x, own, shade=0.2 if few else 0)
            value_axis(axes, named(name), is_rate=name in RATES)
        chart.align_ylabels(panels)

    at, bottom = curves[x].to_numpy(), panels[-1]
    if log is None:
        log = not align and len(lines) > 1 and played.max() > 20 * played.min()
    if (at > 0).any():
        start = at[at > 0].min() if log else at.min(initial=0) - 0.012 * at.max()
        bottom.set(xscale="log" if log else "linear", xlim=(start, at.max()))
    bottom.set_xlabel(_since(x, aligned, len(runs.runs)) if aligned else named(x))
    count_axis(bottom.xaxis)
    if runs.keep == "all":
        mark_events(chart, panels, runs, x, inks, aligned)
    if few and curves["low"].count():
        chart.explain("95% interval across seeds", lw=6, alpha=0.2)
    if few and curves["ended"].sum():
        ended = "some runs have ended" if align else "ended runs held at their last value"
        chart.explain(ended, alpha=0.4)
    return with_legend(chart)


def _since(x: str, aligned: Origins, runs: int) -> str:
    """The label of an axis that counts from an event."""
    names = {origin.name for origin in aligned.values()}
    label = f"{named(x)} since {plain(names.pop(), 36) if len(names) == 1 else 'the event'}"
    if left_out := runs - len(aligned):
        label += f"\n{left_out:,} of {runs:,} runs left out: it never fired in them or their pair"
    return label


def _together(curves: pl.DataFrame, shown: list[str], x: str) -> tuple[Chart, list[Axes]]:
    """One panel, with rates on its left axis and any counts beside them on its right."""
    rates = [name for name in shown if name in RATES]
    counts = [name for name in shown if name not in RATES]
    chart, (left,) = new_chart(curves)
    right = dressed(left.twinx()) if rates and counts else left
    for index, name in enumerate(shown):
        own = look(index, ls=METRIC_DASHES.get(name, ["--", "-."][index % 2]))
        _draw(left if name in RATES else right, curves.filter(metric=name), x, own)
        chart.explain(named(name), **own)
    if rates:
        value_axis(left, named(rates[0]) if len(rates) == 1 else "share of games", is_rate=True)
    if counts:
        right.set_ymargin(0.3 if rates else 0.05)  # Keeps the overshoot clear of the rates.
        value_axis(right, named(counts[0]) if len(counts) == 1 else "count", is_rate=False)
        right.spines["right"].set_visible(bool(rates))
        right.yaxis.grid(not rates)
    return chart, [left]


def _named_looks(chart: Chart, lines: Lines, keys: list[str]) -> list[Look]:
    """A look for each line, or a colour for each varied value and a dash for each condition."""
    settings = [key for key in keys if key != "condition"]
    values = series(chart.frame, settings)
    conditions = dict.fromkeys(line.get_column("condition", default=[""])[0] for _, line in lines)
    if not (1 < len(values) <= len(COLOURS) and 1 < len(conditions) <= len(DASHES)):
        for index, (name, _) in enumerate(lines if len(lines) > 1 else ()):
            chart.explain(name, **look(index))
        return [look(index) for index in range(len(lines))]
    numbers = {condition_of(rows, settings): index for index, (_, rows) in enumerate(values)}
    dashes = dict(zip(sorted(conditions, key=lambda name: name != "control"), DASHES, strict=False))
    for index, (name, _) in enumerate(values):
        chart.explain(name, color=colour(index), lw=6)
    for name, dash in dashes.items():
        chart.explain(f"condition {name}" if name in chart.key else name, ls=dash)
    return [
        look(numbers[condition_of(line, settings)], ls=dashes[line["condition"][0]])
        for _, line in lines
    ]


def _many_looks(chart: Chart, lines: Lines, keys: list[str]) -> list[Look]:
    """Shades by the setting that best orders the lines' heights, or else colours for a few."""
    tall = pl.col("mean").filter(metric=chart.frame["metric"][0]).mean().alias("#height")
    heights = pl.concat(line.select(pl.col(keys).first(), tall) for _, line in lines)
    varied = [key for key in keys if heights[key].drop_nulls().n_unique() > 1]
    numbers = [key for key in varied if heights[key].dtype.is_numeric()]
    unordered = [heights[key].n_unique() for key in keys if key not in numbers]
    if numbers and max(unordered, default=0) <= len(COLOURS):
        ties = heights.select(pl.corr(key, "#height", method="spearman").abs() for key in numbers)
        setting = heights[numbers[np.nan_to_num(ties.to_numpy()).argmax()]]
        values = setting.drop_nulls()
        shades = (LogNorm if spaced_by_ratios(values) else Normalize)(min(values), max(values))
        # Viridis without its yellow, which is too faint as a line.
        scale = ListedColormap(colormaps["viridis"](np.linspace(0, 0.85, 256)))
        colour_bar(chart, ScalarMappable(shades, scale), named(setting.name))
        chart.explain(f"one of {len(lines):,} lines", lw=0.7)
        inks = (SHARED if value is None else to_hex(scale(shades(value))) for value in setting)
        return [{"color": ink, "lw": 0.7, "alpha": 0.6} for ink in inks]
    other: Look = {"color": FAINT, "lw": 0.7, "zorder": 1.9}
    looks, order = [other] * len(lines), np.argsort(-heights["#height"].to_numpy(), kind="stable")
    for index, rank in enumerate(np.linspace(0, len(lines) - 1, len(COLOURS)).round().astype(int)):
        looks[order[rank]] = look(index)
        chart.explain(lines[order[rank]][0], **look(index))
    chart.explain(f"{len(lines) - len(COLOURS):,} others, between these", **other)
    return looks


def _shared_starts(
    runs: Selection, tracing: Tracing, x: str, inks: dict[Condition, str]
) -> dict[Condition, float]:
    """How far each condition's runs are the very same as those of another colour: a burn-in."""
    curves = runs.curves(tracing)
    colours = curves[runs.keys].unique()
    colours = colours.with_columns(pl.Series("#ink", map(inks.get, colours.iter_rows())))
    same = pl.col("#ink").n_unique().over(curves.drop(runs.keys).columns) > 1
    ends = (
        curves.join(colours, runs.keys, nulls_equal=True, maintain_order="left")
        .with_columns(same.alias("#same"))
        .group_by(*runs.keys, "seed")
        .agg((pl.col(x) * pl.col("#same").cum_min()).max(), pl.max(x).alias("#end"))
        .group_by(runs.keys)
        .agg(pl.min(x, "#end"))
        .filter(pl.col(x) > 0.02 * pl.col("#end"))
    )
    return {row[:-2]: row[-2] for row in ends.iter_rows()}


def _draw(axes: Axes, line: pl.DataFrame, x: str, own: Look, shade: float = 0.2) -> None:
    """Draw a mean curve, paler where runs have ended, within a band of this opacity."""
    at, values = line[x].to_numpy(), line["mean", "low", "high"].cast(pl.Float64).to_numpy()
    if len(at) > MAX_DRAWN:
        # Its extremes, close enough together for a linear axis and a logarithmic one.
        since = at - at.min(initial=0)
        across = (since / since[-1] + np.log1p(since) / np.log1p(since[-1])) / 2
        kept = outline(across, values, MAX_DRAWN)
        line, at, values = line[kept], at[kept], values[kept]
    mean, low, high = values.T
    if shade and not np.isnan(low).all():
        axes.fill_between(at, low, high, color=own["color"], alpha=shade, linewidth=0)
    whole = int((line["ended"] == 0).sum())
    if whole < len(at):
        axes.plot(at[max(whole - 1, 0) :], mean[max(whole - 1, 0) :], **{**own, "alpha": 0.45})
    dot = "o" if np.isfinite(mean).sum() == 1 else ""
    axes.plot(at[:whole], mean[:whole], marker=dot, clip_on=not dot, **own)
