"""Competition between words, and concept cards."""

from collections.abc import Mapping, Sequence

import polars as pl
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from sim.analysis.plots.chart import Chart
from sim.analysis.plots.event_marks import mark_events
from sim.analysis.plots.main_words import described, favourites, first_agent, require_forms, rivals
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
)
from sim.analysis.reading.run_folder import Absent, RunFolder
from sim.analysis.reading.selection import Selection
from sim.errors import InputError

CARDS, MAX_CARDS, LINES = 6, 60, 5


def competition(
    run: RunFolder, words: Sequence[str] = (), about: Mapping[str, object] | None = None
) -> Chart:
    """Each word's share of what is said."""
    frame = rivals(run, words, about)
    spans = frame.select("game").unique(maintain_order=True)
    chart, (axes,) = new_chart(frame)
    key = {}
    for index, line in enumerate(frame.partition_by("form", maintain_order=True)):
        (key[line["form"][0]],) = axes.plot(
            line["game"],
            line["share"],
            color=colour(index),
            linestyle=dash(index),
            linewidth=1.3,
            marker="o" if spans.height == 1 else "",
        )
    if spans["game"][-1] > 100 * spans["game"][0]:
        axes.set_xscale("log")
    axes.margins(x=0)
    axes.set(xlabel=named("game"), ylabel="share of utterances", ylim=(0, None))
    axes.grid(axis="y", color=FAINT, linewidth=0.5)
    count_axis(axes.xaxis)
    percent_axis(axes.yaxis)
    mark_events([axes], Selection.of(run), "game", {(): INK})
    legend(chart, key.values(), key)
    return chart


def cards(run: RunFolder, forms: Sequence[str] | None, label: object) -> Chart:
    """One agent's concepts, a card for each word, like the paper's Figure 1."""
    agent = first_agent(run) if label is None else run.agent_id(label)
    words, name = favourites(run, agent), run.agents()["label"][agent]
    if words.is_empty():
        raise Absent(f"Agent {name!r} has no concept.")
    if forms:
        require_forms(forms, words["form"], f"Agent {name!r} has no concept for")
        if len(forms) > MAX_CARDS:
            raise InputError(f"A figure holds up to {MAX_CARDS} cards. concepts() has them all.")
        wanted = pl.DataFrame({"form": forms}).unique(maintain_order=True)
        words = wanted.join(words, on="form", maintain_order="left")
    frame = described(run, agent, words if forms else words.head(CARDS))
    parts = frame.partition_by("word", maintain_order=True)
    lines = min(max(part.height for part in parts), LINES + 1)
    columns = min(len(parts), 2 if frame["text"].str.len_chars().gt(34).any() else 3)
    rows, width = -(-len(parts) // columns), 7.2 / max(columns, 2)
    depth = lines + 2.9 + frame["used_for"].is_not_null().any()
    chart, panels = new_chart(frame, rows, columns, (width * columns, 0.2 * depth * rows + 0.3))
    for axes in panels:
        axes.set_axis_off()
    for axes, part in zip(panels, parts, strict=False):
        _card(axes, part, depth, letters=int(width * 14.5))
    chart.supxlabel(plain(f"Concepts of agent {name}. Bars are weights."), fontsize=7, color=INK)
    return chart


def _card(axes: Axes, concept: pl.DataFrame, depth: float, letters: int) -> None:
    axes.set(xlim=(0, 1), ylim=(depth, 0))
    axes.add_patch(Rectangle((0, 0), 1, depth, fill=False, edgecolor=INK, lw=0.6, clip_on=False))
    axes.add_patch(Rectangle((0, 0), 1, 1.7, facecolor="#EAF2F8", linewidth=0, zorder=0))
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
