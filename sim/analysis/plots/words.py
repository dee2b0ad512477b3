"""Competition between words, and concept cards."""

from collections.abc import Mapping, Sequence

import polars as pl
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from sim.analysis.concepts import concepts
from sim.analysis.meanings import meanings
from sim.analysis.plots.chart import Chart
from sim.analysis.plots.dynamics import mark_events
from sim.analysis.plots.style import (
    COLOURS,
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
from sim.analysis.run_folder import Absent, RunFolder
from sim.analysis.words import shares as word_shares
from sim.errors import InputError, suggest
from sim.metrics.log import read

CARDS, MAX_CARDS, LINES = 6, 60, 5


def _require_forms(forms: Sequence[str], known: pl.Series, complaint: str) -> None:
    for form in forms:
        if form not in known:
            some = known.unique(maintain_order=True).head(5000)
            raise InputError(f"{complaint} {form!r}. {suggest(str(form), some)}")


def _rivals(shares: pl.DataFrame) -> list[str]:
    """The words that end on top, and those that once rose highest and then fell."""
    words = shares.group_by("form", maintain_order=True).agg(
        peak=pl.col("share").filter(pl.col("uses") >= 3).max().fill_null(0),
        final=pl.col("share").filter(pl.col("game") == shares["game"].max()).sum(),
    )
    by_final = words.filter(pl.col("final") > 0).sort("final", descending=True, maintain_order=True)
    winners = by_final["form"].head(len(COLOURS) // 2).to_list()
    by_fall = words.sort(pl.col("final") - pl.col("peak"), maintain_order=True)
    losers = by_fall.filter(~pl.col("form").is_in(winners))["form"]
    return [*winners, *losers.head(len(COLOURS) - len(winners))]


def competition(
    run: RunFolder, words: Sequence[str] = (), about: Mapping[str, object] | None = None
) -> Chart:
    """Each word's share of what is said."""
    shares, events = word_shares(run, about), run.perturbations()
    if shares.is_empty():
        raise Absent("No word was spoken, so none compete.")
    _require_forms(words or (), shares["form"], "Nobody said")
    forms = list(words or _rivals(shares))
    spans = shares.select("game").unique(maintain_order=True)
    frame = (
        pl.DataFrame({"form": forms})
        .join(spans, how="cross", maintain_order="left_right")
        .join(shares.drop("word"), on=["form", "game"], how="left", maintain_order="left")
        .fill_null(0)
    )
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
    entries = key | mark_events([axes], events, "game")
    legend(chart, entries.values(), entries)
    return chart


def favourites(run: RunFolder, agent: int) -> pl.DataFrame:
    """An agent's words with a concept: those that it said most in the test, then by score."""
    own = pl.col("agent") == agent
    described = run.table("concepts", "only the grounded learner has concepts").filter(own)
    words = run.table("lexicons").filter(own).join(described, on="word", how="semi")
    try:
        said = run.evaluation_games("test").filter(pl.col("speaker") == agent)
        words = words.join(said.group_by("word").agg(uses=pl.len()), on="word", how="left")
    except Absent:
        words = words.with_columns(uses=0)
    ranks = [pl.col("uses").fill_null(0), "score", "word"]
    return run.spelled(words.sort(ranks, descending=[True, True, False]).select("word", "score"))


def first_agent(run: RunFolder) -> int:
    """The first agent who has a concept."""
    if not run.has_columns("concepts", "agent", "word", "channel", "weight", "observations"):
        raise Absent(f"{run.folder} has no concepts: only the grounded learner has them.")
    agents = read(run.folder / "concepts.parquet", ["agent"])["agent"]
    if agents.is_empty():
        raise Absent(f"No agent in {run.folder} has a concept yet.")
    return int(agents.to_numpy().min())


def described(run: RunFolder, agent: int, words: pl.DataFrame) -> pl.DataFrame:
    """The concepts of these words, in their order, with what the test shows them used for."""
    table = concepts(
        run, (pl.col("agent") == agent) & pl.col("word").is_in(words["word"].implode())
    )
    table = words.select("word").join(table, on="word", maintain_order="left_right")
    try:
        used = meanings(run, run.agents()["label"][agent], "test")
    except Absent:
        return table.with_columns(used_for=pl.lit(None, pl.String))
    # A share near that of all topics would pass for a meaning if it stood alone.
    beside = pl.format("{} ({}% overall)", "text", (100 * pl.col("baseline")).round().cast(int))
    weak = pl.col("share") < 2 * pl.col("baseline")
    used = used.select("word", used_for=pl.when(weak).then(beside).otherwise("text"))
    return table.join(used, on="word", how="left", maintain_order="left")


def cards(run: RunFolder, forms: Sequence[str] | None, label: object) -> Chart:
    """One agent's concepts, a card for each word, like the paper's Figure 1."""
    agent = first_agent(run) if label is None else run.agent_id(label)
    words, name = favourites(run, agent), run.agents()["label"][agent]
    if words.is_empty():
        raise Absent(f"Agent {name!r} has no concept.")
    if forms:
        _require_forms(forms, words["form"], f"Agent {name!r} has no concept for")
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
