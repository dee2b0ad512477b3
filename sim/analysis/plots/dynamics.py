"""Curves against games or time, with events marked and bands across seeds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm, Normalize, to_hex
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from sim.analysis.comparing.firings import Origins, origins
from sim.analysis.comparing.intervals import Names, listed
from sim.analysis.comparing.mean_curves import averaged, line_keys, telling
from sim.analysis.plots.chart import Chart
from sim.analysis.plots.comparison import spaced_by_ratios
from sim.analysis.plots.event_marks import Condition, condition_of, mark_events
from sim.analysis.plots.style import (
    COLOURS,
    DASHES,
    FAINT,
    INK,
    MAX_NAMED,
    SHARED,
    colour,
    colour_bar,
    count_axis,
    dash,
    dress,
    legend,
    named,
    new_chart,
    outline,
    plain,
    series,
    value_axis,
)
from sim.analysis.reading.equal_times import paces_differ
from sim.analysis.reading.run_folder import Count
from sim.analysis.reading.selection import Selection, Tracing
from sim.metrics.curves import OBSERVED, RATES, By, main_measures

MAX_DRAWN = 6000
GRADED = ListedColormap(colormaps["viridis"](np.linspace(0, 0.85, 256)))
"""Viridis without its yellow, which is too faint as a line."""
SAME = "the same in several conditions"
PAIRED_DASHES: list[Any] = [*DASHES, (0, (8, 2)), (0, (5, 1, 1, 1, 1, 1))]
Key = dict[str, Artist]
Look = tuple[str, Any]
"""A line's colour and style."""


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
    runs, keys = selection.usable(), selection.keys
    x = x or ("time" if paces_differ(runs) else "game")
    # Where every run settled, the rest is flat.
    played = runs.table()["games"].to_numpy()
    last = (played + 1.1 * runs.each(lambda run: run.window_or(window)).to_numpy()).max()
    aligned = origins(runs, align) if align else None
    curves = averaged(runs, Tracing(window, by, every, last_game=last), x, 0.95, aligned)
    shown = _choose(runs, curves, listed(metrics or ()))
    curves = curves.filter(pl.col("metric").is_in(shown))
    lines = series(curves, line_keys(runs, by))
    paired = _paired_looks(curves, lines, line_keys(runs, by))
    looks = paired[0] if paired else [(colour(i), dash(i)) for i in range(len(lines))]
    scale = None
    if len(lines) > MAX_NAMED:
        looks, scale = _graded_looks(curves.filter(metric=shown[0]), lines, keys)
    # Each of a learner's measures has a scale of its own.
    if len(lines) == 1 and not any(OBSERVED + name in runs.table() for name in shown):
        chart, panels, key = _together(curves, shown, x)
    else:
        apart = by or align or len(lines) == 1
        shared = {} if apart else _shared_starts(runs, window, every, x, paired is not None)
        starts = [shared.get(condition_of(line, keys), 0.0) for _, line in lines]
        chart, panels, key = _apart(curves, lines, looks, starts, shown, x)
        if len(lines) == 1:
            key = {}
        if paired:
            key = paired[1] | ({SAME: key[SAME]} if SAME in key else {})
    ends = [float(line[x].to_numpy().max(initial=0)) for _, line in lines]
    if max(ends) > 0:
        start = curves[x].to_numpy().min(initial=0)
        if log or (
            log is None and not align and played.max() > 20 * played.min() and len(lines) > 1
        ):
            panels[-1].set_xscale("log")
            panels[-1].set_xlim(curves.filter(pl.col(x) > 0)[x].to_numpy().min(), max(ends))
        else:
            panels[-1].set_xlim(start - 0.012 * max(ends), max(ends))  # The first rise is steep.
    panels[-1].set_xlabel(_since(x, aligned, len(runs.runs)) if aligned else named(x))
    count_axis(panels[-1].xaxis)
    coloured = not by and 1 < len(lines) <= MAX_NAMED
    inks = {
        condition_of(line, keys): ink if coloured else INK
        for (ink, _), (_, line) in zip(looks, lines, strict=True)
    }
    if runs.keep == "all":
        mark_events(panels, runs, x, inks, aligned)
    if scale:
        count_axis(colour_bar(chart, *scale))
    if len(lines) <= MAX_NAMED and curves["low"].is_not_null().any():
        key["95% interval across seeds"] = Patch(color=INK, alpha=0.2, linewidth=0)
    if len(lines) <= MAX_NAMED and (curves["ended"] > 0).any():
        ended = "some runs have ended" if align else "ended runs held at their last value"
        key[ended] = Line2D([], [], color=INK, alpha=0.4)
    if key:
        legend(chart, key.values(), key)
    return chart


def _since(x: str, aligned: Origins, runs: int) -> str:
    """The label of an axis that counts from an event."""
    names = {origin.name for origin in aligned.values()}
    label = f"{named(x)} since {plain(names.pop(), 36) if len(names) == 1 else 'the event'}"
    if left_out := runs - len(aligned):
        label += f"\n{left_out:,} of {runs:,} runs left out: it never fired in them or their pair"
    return label


def _graded_looks(
    curves: pl.DataFrame, lines: list[tuple[str, pl.DataFrame]], keys: list[str]
) -> tuple[list[Look], tuple[ScalarMappable, str] | None]:
    """Colours for many lines, by the number that best orders their heights, with its scale."""
    numbers = [
        key
        for key in keys
        if curves[key].dtype.is_numeric() and curves[key].drop_nulls().n_unique() > 1
    ]
    if not numbers:
        return [(colour(0), "-")] * len(lines), None
    heights = curves.group_by(keys, maintain_order=True).agg(pl.mean("mean"))
    ties = heights.select(pl.corr(key, "mean", method="spearman").abs() for key in numbers)
    setting = numbers[int(np.nan_to_num(ties.to_numpy()).argmax())]
    values = heights[setting].drop_nulls()
    shades = (LogNorm if spaced_by_ratios(values) else Normalize)(min(values), max(values))
    scale = ScalarMappable(shades, GRADED)
    own = [line[setting][0] for _, line in lines]
    looks = [(SHARED if one is None else to_hex(scale.cmap(shades(one))), "-") for one in own]
    return looks, (scale, named(setting))


def _paired_looks(
    curves: pl.DataFrame, lines: list[tuple[str, pl.DataFrame]], keys: list[str]
) -> tuple[list[Look], Key] | None:
    """A colour for each varied value and a style for each condition, with their legend.

    None unless there are several of both, and enough colours and styles.
    """
    settings = [key for key in keys if key != "condition"]
    if not settings or "condition" not in keys or len(lines) > MAX_NAMED:
        return None
    values = series(curves, settings)
    conditions = curves["condition"].unique(maintain_order=True).to_list()
    conditions.sort(key=lambda name: name != "control")
    if not (1 < len(values) <= len(COLOURS) and 1 < len(conditions) <= len(PAIRED_DASHES)):
        return None
    inks = {condition_of(rows, settings): colour(i) for i, (_, rows) in enumerate(values)}
    styles = dict(zip(conditions, PAIRED_DASHES, strict=False))
    key: Key = {name: Patch(color=colour(i), linewidth=0) for i, (name, _) in enumerate(values)}
    for name, style in styles.items():
        label = f"condition {name}" if name in key else name
        key[label] = Line2D([], [], color=INK, linestyle=style, linewidth=1.2)
    looks = [
        (inks[condition_of(line, settings)], styles[line["condition"][0]]) for _, line in lines
    ]
    return looks, key


def _shared_starts(
    runs: Selection, window: Count, every: Count, x: str, paired: bool
) -> dict[Condition, float]:
    """How far each condition's runs are the very same as those of another colour, as in a burn-in.

    If `paired`, the conditions of one varied value have one colour.
    """
    curves = runs.curves(Tracing(window, every=every))
    same = curves.drop(runs.keys).is_duplicated()
    if paired:
        value = pl.struct(key for key in runs.keys if key != "condition")
        same = curves.select(value.n_unique().over(curves.drop(runs.keys).columns) > 1).to_series()
    ends = (
        curves.with_columns(same.alias("#same"))
        .group_by(*runs.keys, "seed")
        .agg((pl.col(x) * pl.col("#same").cum_min()).max(), pl.max(x).alias("#end"))
        .group_by(runs.keys)
        .agg(pl.min(x, "#end"))
        .filter(pl.col(x) > 0.02 * pl.col("#end"))
    )
    return {row[:-2]: row[-2] for row in ends.iter_rows()}


def _choose(runs: Selection, curves: pl.DataFrame, metrics: Sequence[str]) -> list[str]:
    known = curves["metric"].unique(maintain_order=True).to_list()
    for name in metrics if known else ():
        runs.runs[0].require_curve(name, known)
    return list(metrics) or telling(
        dict(curves.group_by("metric", maintain_order=True).agg(pl.max("mean")).iter_rows()),
        main_measures(runs.table()),
    )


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
        value_axis(right, named(counts[0]) if len(counts) == 1 else "count", is_rate=False)
    if rates:
        value_axis(left, named(rates[0]) if len(rates) == 1 else "share of games", is_rate=True)
    left.grid(axis="y", color=FAINT, linewidth=0.5)
    return chart, [left], key


def _apart(
    curves: pl.DataFrame,
    lines: list[tuple[str, pl.DataFrame]],
    looks: list[Look],
    starts: list[float],
    shown: list[str],
    x: str,
) -> tuple[Chart, list[Axes], Key]:
    """A panel for each metric. A line is grey until its start, where it leaves the others."""
    height = 1.3 + 1.75 * len(shown) + 0.05 * min(len(lines), MAX_NAMED)
    chart, panels = new_chart(curves, len(shown), size=(6.4, height), sharex=True)
    key: Key = {}
    shared = None
    for axes, name in zip(panels, shown, strict=True):
        for index, (label, line) in enumerate(lines):
            points = line.filter(pl.col("metric") == name)
            if len(lines) <= MAX_NAMED:
                before = points.filter(pl.col(x) <= starts[index], starts[index] > 0)
                key[label] = _draw(axes, points[max(before.height - 1, 0) :], x, *looks[index])
                if starts[index]:
                    shared = _draw(axes, before, x, SHARED, "-", shade=0.2 / len(lines))
            else:
                style: dict[str, Any] = {"color": looks[index][0], "linewidth": 0.7, "alpha": 0.6}
                (handle,) = axes.plot(points[x], points["mean"], **style)
                key[f"one of {len(lines):,} lines"] = handle
        value_axis(axes, named(name), is_rate=name in RATES)
        axes.grid(axis="y", color=FAINT, linewidth=0.5)
    if shared:
        key[SAME] = shared
    chart.align_ylabels()
    return chart, panels, key


def _thinned(line: pl.DataFrame, x: str) -> pl.DataFrame:
    """A long line's extremes, close enough together for a linear axis and a logarithmic one."""
    at, values = line[x].to_numpy(), line["mean", "low", "high"].cast(pl.Float64).to_numpy()
    if len(at) <= MAX_DRAWN:
        return line
    at = at - at.min(initial=0)
    across = (at / at[-1] + np.log1p(at) / np.log1p(at[-1])) / 2
    return line[outline(across, values, MAX_DRAWN)]


def _draw(
    axes: Axes, line: pl.DataFrame, x: str, ink: str, style: Any, shade: float = 0.2
) -> Line2D:
    line = _thinned(line, x)
    at, mean, low, high = (line[name].to_numpy() for name in (x, "mean", "low", "high"))
    if not np.isnan(low).all():
        axes.fill_between(at, low, high, color=ink, alpha=shade, linewidth=0)
    whole = int((line["ended"] == 0).sum())
    look: dict[str, Any] = {"color": ink, "linestyle": style, "linewidth": 1.2}
    if whole < len(at):
        axes.plot(at[max(whole - 1, 0) :], mean[max(whole - 1, 0) :], alpha=0.45, **look)
    dot = "o" if np.isfinite(mean).sum() == 1 else ""
    return axes.plot(at[:whole], mean[:whole], marker=dot, clip_on=not dot, **look)[0]
