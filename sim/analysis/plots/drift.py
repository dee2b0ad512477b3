"""How one word's concept moves in each community."""

from collections.abc import Sequence
from typing import Any

import polars as pl
from matplotlib.axes import Axes

from sim.analysis.language.concepts import drift, require_records
from sim.analysis.plots.chart import Chart
from sim.analysis.plots.event_marks import mark_events
from sim.analysis.plots.main_words import require_forms
from sim.analysis.plots.style import (
    INK,
    colour,
    count_axis,
    dash,
    legend,
    new_chart,
    series,
    wrapped,
)
from sim.analysis.reading.run_folder import RunFolder
from sim.analysis.reading.selection import Selection

SENSORS = 4


def plot_drift(run: RunFolder, word: str | int, sensors: Sequence[str] = ()) -> Chart:
    """Who knows the word, and a row for each sensor: its value and its weight in the concept."""
    require_records(run)
    forms = run.forms()
    names = forms["form"] if isinstance(word, str) else forms["word"].cast(pl.String)
    require_forms([str(word)], names, "There is no word")
    number, form = forms.filter(names == str(word)).row(0)
    frame = drift(run, number)
    weighed = (
        frame.drop_nulls("sensor")
        .group_by("sensor")
        .agg(importance=(pl.col("weight") * pl.col("holders")).sum().round(6))
    )
    ranked = weighed.sort(-pl.col("importance"), "sensor")["sensor"]
    require_forms(sensors, ranked, f"No concept of {form!r} has the sensor")
    shown = list(sensors or ranked.head(SENSORS))
    size = (7.2, 2.4 + 1.3 * len(shown))
    chart, panels = new_chart(frame, 1 + len(shown), 1 + bool(shown), size, sharex=True)
    if shown:
        panels.pop(1).remove()
        panels[0].set_subplotspec(panels[0].get_gridspec()[0, :])  # type: ignore[index]
    key = {}
    for index, (name, rows) in enumerate(series(frame, ["community"])):
        look: dict[str, Any] = {"color": colour(index), "ls": dash(index), "marker": ".", "ms": 3}
        known = rows.unique("game", maintain_order=True)
        (key[name],) = panels[0].plot(
            known["game"], known["holders"], clip_on=False, zorder=3, **look
        )
        for sensor, value, weight in zip(shown, panels[1::2], panels[2::2], strict=True):
            line = rows.filter(sensor=sensor)
            _values(value, line, frame.filter(sensor=sensor)["category"], look)
            weight.plot(line["game"], line["weight"], **look)
            value.set_ylabel(wrapped(sensor, 18))
            weight.set(ylabel="its weight", ylim=(-0.05, 1.05))
    panels[0].set(ylabel=wrapped(f"agents who know “{form}”", 18), ylim=(0, None))
    panels[0].yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    for axes in panels[-2:]:
        axes.set_xlabel("games played")
        count_axis(axes.xaxis)
    panels[0].tick_params(labelbottom=True)
    mark_events(panels, Selection.of(run), "game", {(): INK})
    if len(key) > 1:
        legend(chart, key.values(), key)
    return chart


def _values(axes: Axes, line: pl.DataFrame, categories: pl.Series, look: dict[str, Any]) -> None:
    """A numeric sensor's mean and spread, or else the commonest category."""
    if names := categories.drop_nulls().unique().sort().to_list():
        heights = line["category"].replace_strict(names, range(len(names)), return_dtype=pl.Int64)
        axes.plot(line["game"], heights, drawstyle="steps-post", **look)
        axes.set_yticks(range(len(names)), [wrapped(name, 14) for name in names])
    else:
        mean, sd = line["mean"], line["sd"]
        axes.plot(line["game"], mean, **look)
        axes.fill_between(line["game"], mean - sd, mean + sd, color=look["color"], alpha=0.12, lw=0)
