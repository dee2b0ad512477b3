"""Choosing the few words that a figure or a page shows: rivals, favourites and languages."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import polars as pl

from sim.analysis.language.concepts import concepts_where
from sim.analysis.language.meanings import meanings
from sim.analysis.language.words import said
from sim.analysis.plots.style import COLOURS
from sim.analysis.reading.run_folder import Absent, RunFolder, require_known

MAX_COMMUNITIES, MAX_SPEAKERS, MAX_CLASSES, MAX_WORDS = 6, 5, 15, 12
MAX_RIVALS = 50_000
"""More agents than this coin so many words that following them all would slow a page."""


def _winners_and_losers(shares: pl.DataFrame) -> list[str]:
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


def rivals(
    run: RunFolder, words: Sequence[str] = (), about: Mapping[str, object] | None = None
) -> pl.DataFrame:
    """The share of each of these forms in every span. By default, the winners and the fallen."""
    shares = said(run, about, onward=False) if about else _all_said(run, run.log().end)
    if shares.is_empty():
        raise Absent("No word was spoken, so none compete.")
    require_known(words or (), shares["form"], "Nobody said")
    forms = list(words or _winners_and_losers(shares))
    spans = shares.select("game").unique(maintain_order=True)
    return (
        pl.DataFrame({"form": forms})
        .join(spans, how="cross", maintain_order="left_right")
        .join(shares.drop("word"), on=["form", "game"], how="left", maintain_order="left")
        .fill_null(0)
    )


@lru_cache(maxsize=1)
def _all_said(run: RunFolder, games: int) -> pl.DataFrame:
    """Kept for the next figure of the page, unless the run has played more `games` since."""
    return said(run, None, onward=False)


def word_colours(run: RunFolder) -> dict[str, str]:
    """The colour that each form among the run's `rivals` has in every figure."""
    if run.founders > MAX_RIVALS or (shares := _all_said(run, run.log().end)).is_empty():
        return {}
    return dict(zip(_winners_and_losers(shares), COLOURS, strict=False))


def favourites(run: RunFolder, agent: int) -> pl.DataFrame:
    """An agent's words with a concept: those that it said most in the test, then by score."""
    own = pl.col("agent") == agent
    described = run.table("concepts", "only the grounded learner has concepts").filter(own)
    words = (
        run.table("lexicons", "its learner keeps no lexicon")
        .filter(own)
        .join(described, on="word", how="semi")
    )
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
    agents = run.table("concepts", columns=["agent"])["agent"]
    if agents.is_empty():
        raise Absent(f"No agent in {run.folder} has a concept yet.")
    return int(agents.to_numpy().min())


def described(run: RunFolder, agent: int, words: pl.DataFrame) -> pl.DataFrame:
    """The concepts of these words, in their order, with what the test shows them used for."""
    table = concepts_where(
        run, (pl.col("agent") == agent) & pl.col("word").is_in(words["word"].implode())
    )
    table = words.select("word").join(table, on="word", maintain_order="left_right")
    try:
        used = meanings(run, agent=run.agents()["label"][agent], evaluation="test")
    except Absent:
        return table.with_columns(used_for=pl.lit(None, pl.String))
    # A share near that of all topics would pass for a meaning if it stood alone.
    beside = pl.format("{} ({}% overall)", "text", (100 * pl.col("baseline")).round().cast(int))
    weak = pl.col("share") < 2 * pl.col("baseline")
    used = used.select("word", used_for=pl.when(weak).then(beside).otherwise("text"))
    return table.join(used, on="word", how="left", maintain_order="left")


def main_languages(counts: pl.DataFrame) -> tuple[pl.Series, pl.Series, list[list[pl.DataFrame]]]:
    """The commonest classes and words, and the counts of a few speakers of each community."""
    classes, words = (
        counts.group_by(name).agg(pl.sum("uses")).sort(-pl.col("uses"), name)[name][:most].sort()
        for name, most in (("class", MAX_CLASSES), ("word", MAX_WORDS))
    )
    # Travellers come last, and are what the picture is for.
    communities = counts.partition_by("community")[:MAX_COMMUNITIES]
    return classes, words, [one.partition_by("speaker")[-MAX_SPEAKERS:] for one in communities]
