"""Figures of words: their competition, their concepts, and their objects in pictures."""

from collections.abc import Mapping
from contextlib import suppress
from io import BytesIO
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from PIL import Image

from sim.analysis.comparing.intervals import Names, listed
from sim.analysis.language.concepts import drift, require_records
from sim.analysis.language.meanings import meanings, spoken_of
from sim.analysis.plots.chart import Chart
from sim.analysis.plots.event_marks import timeline
from sim.analysis.plots.main_words import described, favourites, first_agent, rivals
from sim.analysis.plots.panels import new_chart, new_panels, percent_axis, value_axis, with_legend
from sim.analysis.plots.style import FAINT, INK, colour, look, named, plain, series, wrapped
from sim.analysis.reading.run_folder import Absent, RunFolder, require_known
from sim.errors import InputError

CARDS, LINES, SENSORS = 6, 5, 4
PER_WORD, ROWS, MAX_ROWS = 10, 12, 60
SIDE = 80
"""Of a cut-out, in pixels."""


def plot_competition(
    run: RunFolder, words: Names | None = None, *, about: Mapping[str, object] | None = None
) -> Chart:
    """One run's rival words over time.

    Args:
        words: The forms to follow. By default, the winners and those that rose and fell.
        about: Count only the games whose topic has these labels.

    >>> results.plot_competition(about={"shape": "sphere"})
    """
    frame = rivals(run, listed(words or ()), about)
    games = frame["game"].unique(maintain_order=True)
    chart, (axes,) = new_chart(frame)
    for index, line in enumerate(frame.partition_by("form")):
        own = look(index, marker="o" if len(games) == 1 else "")
        (chart.key[line["form"][0]],) = axes.plot(line["game"], line["share"], **own)
    axes.set(xscale="log" if games[-1] > 100 * games[0] else "linear", xmargin=0)
    value_axis(axes, "share of utterances", is_rate=False)
    percent_axis(axes.yaxis)
    timeline(chart, [axes], run)
    return with_legend(chart)


def _chosen(rows: pl.DataFrame, words: Names | None, first: int, complaint: str) -> pl.DataFrame:
    """The rows of these forms in their order, or else of the `first` so many."""
    known, forms = rows["form"].unique(maintain_order=True), listed(words or ())
    require_known(forms, known, complaint)
    if len(forms) > MAX_ROWS:
        raise InputError(f"A figure holds up to {MAX_ROWS} words.")
    wanted = pl.DataFrame({"form": forms or known.head(first)}).unique(maintain_order=True)
    return wanted.join(rows, on="form", maintain_order="left_right")


def plot_concepts(run: RunFolder, words: Names | None = None, *, agent: object = None) -> Chart:
    """One agent's concepts, as a card for each word.

    Args:
        words: The forms to show. By default, the six that the agent says most.
        agent: The agent's label. By default, the first who has a concept.

    >>> results.plot_concepts(agent="3").savefig("concepts.png")
    """
    number = first_agent(run) if agent is None else run.agent_id(agent)
    known, name = favourites(run, number), run.agents()["label"][number]
    if known.is_empty():
        raise Absent(f"Agent {name!r} has no concept.")
    shown = _chosen(known, words, CARDS, f"Agent {name!r} has no concept for")
    frame = described(run, number, shown)
    parts = frame.partition_by("word")
    depth = min(max(map(len, parts)), LINES + 1) + 2.9 + frame["used_for"].is_not_null().any()
    across = 2 if len(parts) in (1, 2, 4) or frame["text"].str.len_chars().gt(34).any() else 3
    chart, panels = new_panels(frame, len(parts), (6.6 / across, 0.2 * depth), across)
    for axes, part in zip(panels, parts, strict=True):
        _card(axes, part, depth, letters=104 // across)
    chart.footnote(f"Concepts of agent {name}. Bars are weights.")
    return chart


def _card(axes: Axes, concept: pl.DataFrame, depth: float, letters: int) -> None:
    axes.set(xlim=(0, 1), ylim=(depth, 0), xticks=[], yticks=[])
    axes.spines[:].set(visible=True, linewidth=0.6)
    axes.axhspan(0, 1.7, facecolor="#EAF2F8")
    first = concept.row(0, named=True)
    axes.text(0.04, 0.9, plain(first["form"], 16), va="center", fontsize=10, fontweight="bold")
    axes.text(0.96, 0.9, f"score {first['score']:.2f}", va="center", ha="right", fontsize=7.5)
    shown = concept if concept.height <= LINES + 1 else concept.head(LINES)
    for row, (weight, text) in enumerate(shown.select("weight", "text").rows()):
        axes.barh(2.7 + row, [0.08, 0.08 * weight], 0.45, 0.04, color=[FAINT, colour(0)])
        axes.text(0.15, 2.7 + row, plain(text, letters), va="center", fontsize=7.5)
    if more := concept.height - shown.height:
        axes.text(0.15, 2.7 + LINES, f"and {more} more", va="center", fontsize=7.5, color=INK)
    if first["used_for"]:
        text = plain(first["used_for"], letters + 4)
        axes.text(0.04, depth - 0.7, text, va="center", fontsize=7.5, style="italic", color=INK)


def plot_drift(run: RunFolder, word: str | int, *, sensors: Names | None = None) -> Chart:
    """How a word's concept moves in each community, over each `Record(knowledge=True)`.

    The top panel counts who knows the word. Each sensor has a row, for its value and its weight.

    Args:
        word: The word's form, or its number.
        sensors: The sensors to show. By default, the four that weigh most.

    >>> results.plot_drift(results.words().sort("uses")["form"][-1])
    """
    require_records(run)
    forms = run.forms()
    names = forms["form"] if isinstance(word, str) else forms["word"].cast(pl.String)
    require_known([str(word)], names, "There is no word")
    number, form = forms.filter(names == str(word)).row(0)
    frame = drift(run, number)
    importance = (pl.col("weight") * pl.col("holders")).sum().round(6)
    weighed = frame.drop_nulls("sensor").group_by("sensor").agg(importance)
    ranked = weighed.sort(-pl.col("weight"), "sensor")["sensor"]
    shown = listed(sensors or ranked.head(SENSORS).to_list())
    require_known(shown, ranked, f"No concept of {form!r} has the sensor")
    size = (7.2, 2.4 + 1.3 * len(shown))
    chart, panels = new_chart(frame, 1 + len(shown), 1 + bool(shown), size, sharex=True)
    if shown:
        panels.pop(1).remove()
        panels[0].set_subplotspec(panels[0].get_gridspec()[0, :])  # type: ignore[index]
    top, communities = panels[0], series(frame, ["community"])
    for index, (name, rows) in enumerate(communities):
        own = look(index, marker=".", ms=3)
        known = rows.unique("game", maintain_order=True)
        (chart.key[name],) = top.plot(*known["game", "holders"], clip_on=False, zorder=3, **own)
        for sensor, value, weight in zip(shown, panels[1::2], panels[2::2], strict=True):
            line = rows.filter(sensor=sensor)
            _values(value, line, frame.filter(sensor=sensor)["category"], own)
            weight.plot(line["game"], line["weight"], **own)
            value.set_ylabel(wrapped(sensor, 18))
            weight.set(ylabel="its weight", ylim=(-0.05, 1.05))
    value_axis(top, wrapped(f"agents who know “{form}”", 18), is_rate=False)
    top.locator_params("y", integer=True)
    top.tick_params(labelbottom=True)
    timeline(chart, panels, run)
    for axes in panels[-2:]:
        axes.set_xlabel(named("game"))
    return with_legend(chart) if len(communities) > 1 else chart


def _values(axes: Axes, line: pl.DataFrame, categories: pl.Series, own: dict[str, Any]) -> None:
    """A numeric sensor's mean and spread, or else the commonest category."""
    if names := categories.drop_nulls().unique().sort().to_list():
        heights = line["category"].replace_strict(names, range(len(names)), return_dtype=pl.Int64)
        axes.plot(line["game"], heights, drawstyle="steps-post", **own)
        axes.set_yticks(range(len(names)), [wrapped(name, 14) for name in names])
    else:
        mean, sd = line["mean"], line["sd"]
        axes.plot(line["game"], mean, **own)
        axes.fill_between(line["game"], mean - sd, mean + sd, color=own["color"], alpha=0.12, lw=0)


def objects_named(run: RunFolder, agent: object, evaluation: str | None) -> pl.DataFrame:
    """For each word, the commonest first, the stored cut-outs that it was said of most often."""
    if not run.worlds("cutouts-"):
        raise Absent(f"{run.folder} has no cut-outs: only a Clevr world with `images` has them.")
    counts = spoken_of(run, agent, evaluation).with_columns(total=pl.sum("uses").over("word"))
    shown = (
        counts.join(run.entities(prefix="cutouts-"), on=["world", "topic"])
        .sort(-pl.col("total"), "word", -pl.col("uses"), "world", "topic")
        .filter(pl.int_range(pl.len()).over("word") < PER_WORD)
    )
    if shown.is_empty():
        raise Absent(f"No word in {run.folder} was said of an object that has a cut-out.")
    texts = pl.DataFrame(schema={"word": shown["word"].dtype, "text": pl.String})
    with suppress(Absent):
        texts = meanings(run, agent=agent, evaluation=evaluation).select("word", "text")
    return run.spelled(shown.join(texts, on="word", how="left", maintain_order="left"))


def plot_cutouts(
    run: RunFolder,
    words: Names | None = None,
    *,
    agent: object = None,
    evaluation: str | None = None,
) -> Chart:
    """The objects that words were used for, cut out of the pictures of a `Clevr` world.

    Args:
        words: The forms to show. By default, the twelve that were said most.
        agent: Count only what the agent with this label said.
        evaluation: Count the games of this evaluation, such as "test", and not of training.

    >>> results.plot_cutouts(evaluation="test").savefig("objects.png")
    """
    objects = objects_named(run, agent, evaluation)
    objects = _chosen(objects, words, ROWS, "No cut-out object was called")
    rows = objects.partition_by("word")
    mosaic = np.full((SIDE * len(rows), SIDE * PER_WORD, 3), 255, np.uint8)
    frame = objects.select("word", "form", "world", "topic", "uses")
    chart, (axes,) = new_chart(frame, size=(7.2, 0.54 * len(rows) + 0.2))
    for row, word in enumerate(rows):
        for column, jpeg in enumerate(word["jpeg"]):
            mosaic[SIDE * row :, SIDE * column :][:SIDE, :SIDE] = np.asarray(_decoded(jpeg))
        first = word.row(0, named=True)
        about = "\n".join(filter(None, [first["text"], f"said {first['total']:,} times"]))
        axes.text(-3.2, row + 0.32, plain(first["form"], 20), fontsize=8.5, fontweight="bold")
        axes.text(-3.2, row + 0.42, plain(about, 80), va="top", fontsize=7, color=INK)
        axes.axhline(row, color=FAINT, linewidth=0.5)
    axes.imshow(mosaic, extent=(0, PER_WORD, len(rows), 0))
    axes.set_xlim(-3.2, PER_WORD)
    axes.set_axis_off()
    return chart


def _decoded(jpeg: bytes | None) -> Image.Image:
    with suppress(OSError, Image.DecompressionBombError):
        image = Image.open(BytesIO(jpeg or b""), formats=["JPEG"])
        if image.size == (SIDE, SIDE):
            return image.convert("RGB")
    raise InputError("A cut-out in this run's worlds/cutouts-*.parquet is damaged.")
