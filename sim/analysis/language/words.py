"""Words as the log shows them: their lives, their rivalry, and who made them up."""

from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl

from sim.analysis.language.counting import ONE, folded, share, tally, with_word_numbers, with_zeros
from sim.analysis.language.meanings import topics_about
from sim.analysis.reading.run_folder import Absent, Count, RunFolder, Tracing
from sim.analysis.reading.selection import Selection
from sim.core.arrays import Integers
from sim.metrics.curves import check_size, grid, inventories_after
from sim.metrics.log import LogReader, utterances

NARROWEST = 20


def _spoken(log: LogReader, columns: list[str]) -> Iterable[pl.DataFrame]:
    """Each word that was said, by a speaker or in reply."""
    return (utterances(games).drop_nulls("word") for games in log.chunks(log.with_replies(columns)))


def words(run: RunFolder) -> pl.DataFrame:
    """Each word's life: who coined it and when, how far it spread, and when it died.

    A word that was given, or that several agents came up with, has no coiner.

    >>> results.words().sort("uses").tail()
    """
    log, agents = run.log("words()"), run.agents()
    present = agents.filter(pl.col("left_game").is_null())["agent"].implode()
    last_uses = inventories_after(log, run.inventory_window, agents.height).last_uses()
    in_use = last_uses.filter(pl.col("speaker").is_in(present))["word"].drop_nulls()
    holders = pl.lit(None, pl.Int64)
    if run.has("lexicons"):
        held = run.table("lexicons")["word"].value_counts()
        holders = pl.col("word").replace_strict(*held, default=0, return_dtype=pl.Int64)
    dead = ~pl.col("word").is_in(in_use.implode()) | holders.eq_missing(0)

    contacts = _contacts(log, bool(run.record.get("imported")))
    spread = contacts.group_by("word").agg(speakers=pl.count("said"), reach=pl.len())
    life = _spans(log).join(spread, on="word").join(coiners(run, contacts), on="word")
    life = life.sort("coined_game", "word").select(
        "word",
        "coined_by",
        pl.when(pl.col("coined_by").is_not_null()).then(pl.col("coined_game", "coined_time")),
        pl.col("uses", "successes", "speakers", "reach").cast(pl.Int64),
        holders=holders,
        last_game="game",
        died_game=pl.when(dead).then("game"),
        died_time=pl.when(dead).then("time"),
    )
    return run.labelled(run.spelled(life), "coined_by")


def _spans(log: LogReader) -> pl.DataFrame:
    """Each word's first use, the `game` and `time` of its last, and how often it was used."""
    won = (pl.col("outcome") == "success").cast(pl.Int64)
    each = (
        games.with_columns(coined_game="game", coined_time="time", uses=ONE, successes=won)
        for games in _spoken(log, ["game", "time", "word", "outcome"])
    )
    successes = pl.when(pl.count("successes") > 0).then(pl.sum("successes"))
    merged = pl.first("coined_game", "coined_time"), pl.last("game", "time"), pl.sum("uses")
    return folded(each, lambda spans: spans.group_by("word").agg(*merged, successes))


def _contacts(log: LogReader, imported: bool = False) -> pl.DataFrame:
    """Who said or heard each word: the first game in which each `said` it, and `heard` it.

    `led` is the first in which it said it as the speaker.
    The word of a lost game may have arrived, so that game counts as `heard`, but not as a contact.
    In an `imported` log it did arrive: what is lost there is the other answer, or the outcome.
    """
    never, lost = pl.lit(None, pl.Int64), (pl.col("outcome") == "lost") & (not imported)
    heard = pl.col("game") + pl.col("replied")  # A reply arrives after the speaker has spoken.
    led = pl.when(~pl.col("replied")).then("game")
    sides = (
        games.select("word", agent="speaker", said="game", led=led, heard=never, lost=False).vstack(
            games.select("word", agent="listener", said=never, led=never, heard=heard, lost=lost)
        )
        for games in _spoken(log, ["game", "speaker", "listener", "word", "outcome"])
    )
    return folded(sides, lambda both: both.group_by("word", "agent").min()).filter(~pl.col("lost"))


def _widening(end: int, narrowest: int) -> Integers:
    """The ends of spans that grow with the run, since most rivalries are settled early."""
    ends = [0]
    while ends[-1] < end:
        ends.append(ends[-1] + max(narrowest, ends[-1] // 8))
        if end - ends[-1] < max(narrowest, ends[-1] // 16):
            ends[-1] = end
    return np.array(ends[1:], np.int64)


def _span_of(games: pl.DataFrame, ends: Integers) -> pl.Series:
    return pl.Series("game", ends[np.searchsorted(ends, games["game"].to_numpy(), side="right")])


def agreed_word(run: RunFolder) -> int | None:
    """The one word that is left, if the run stopped at consensus."""
    if not (run.settled and run.has("lexicons")):
        return None
    held = run.table("lexicons")["word"].unique()
    return int(held[0]) if len(held) == 1 else None


def _end(run: RunFolder, log: LogReader, every: int | None = None) -> int:
    """How far the run went, or after consensus, how far its curves go on."""
    if agreed_word(run) is None:
        return log.end
    return int(run.curves(Tracing(every=every))["game"][-1])


def _onward(run: RunFolder, ends: Integers, played: int, since: int = 0) -> pl.DataFrame:
    """How often the agreed word would have been said in each span, had the run gone on."""
    uses = np.diff(np.append(since, ends).clip(played)) * (1 + run.log().replies)
    counts = pl.DataFrame({"game": ends, "uses": uses}).filter(pl.col("uses") > 0)
    return counts.select("game", pl.lit(agreed_word(run), pl.Int32).alias("word"), "uses")


def word_shares(runs: Selection, about: Mapping[str, object] | None = None) -> pl.DataFrame:
    """Each word's share of speech, in spans that end at `game`, with 0 where it was not said.

    Args:
        about: Count only the games whose topic has these labels.

    >>> results.word_shares(about={"shape": "sphere"})
    """
    counts, name = runs.gather(lambda run: said(run, about)), runs.columns
    shares = with_word_numbers(with_zeros(counts, [*name, "game"], ["form"]), name)
    return shares.sort(pl.struct(*name, "game").rle_id(), "word", maintain_order=True)


def said(run: RunFolder, about: Mapping[str, object] | None, onward: bool = True) -> pl.DataFrame:
    """The `uses` and `share` of each word that was said, in spans that end at `game`.

    The spans depend on no run's length, so that runs can be compared. With `onward`, they go on
    after a consensus that stopped the run.
    """
    log = run.log("word_shares()")
    # With a world, many words share the games, and each needs more of them to be counted.
    narrowest = min(run.window, max(run.founders, NARROWEST) * (10 if run.has("sensors") else 1))
    ends = _widening(_end(run, log) if onward else log.end, narrowest)
    chunks = _spoken(log, ["game", "word", "world", "topic"] if about else ["game", "word"])
    if about:
        topics = topics_about(run, about)
        chunks = (games.join(topics, on=["world", "topic"], how="semi") for games in chunks)
    counts = tally(games.select(_span_of(games, ends), "word") for games in chunks)
    counts = pl.concat([counts, _onward(run, ends, log.end)]).group_by("game", "word").sum()
    return run.spelled(counts.with_columns(share=share("game")).sort("game", "word"))


def word_origins(runs: Selection, window: Count = None, *, every: Count = None) -> pl.DataFrame:
    """The share of each community's speech that was coined in each `origin` community.

    `origin` is null for words that came from no one community, as a preset for all does.

    Args:
        window: How many of the last games to count. By default the scenario's `window`.
        every: Count the whole run instead, in spans of this many games.

    >>> results.word_origins(every=10_000)
    """
    origins = runs.gather(lambda run: _origins(run, window, every))
    return with_zeros(origins, [*runs.columns, "game", "community"], ["origin"])


def _origins(run: RunFolder, window: Count, every: Count) -> pl.DataFrame:
    """What each community says, by the community that each word came from."""
    log, agents = run.log("word_origins()"), run.agents()
    community = agents["community"]
    if community.null_count() == len(community):
        raise Absent(f"{run.folder} has no communities, so its words have no origins.")
    if has_fixed_vocabulary(run):
        raise Absent(
            f"The agents of {run.folder} all have the same fixed vocabulary, so its words have no "
            "origins. divergence_matrix() shows whose language is near to whose."
        )
    if every is None:
        ends = np.array([_end(run, log)])
        since = max(ends.item() - run.window_or(window), 0)
    else:
        step = run.count(every, "every")
        check_size(log.end // step)
        since, ends = 0, grid(_end(run, log, step), step)
    sources = coiners(run, _contacts(log)).select("word", "origin")
    recent = (
        games.filter(pl.col("game") >= since).join(sources, on="word")
        for games in _spoken(log, ["game", "speaker", "word"])
    )
    counts = tally(
        games.select(_span_of(games, ends), community.gather(games["speaker"]), "origin")
        for games in recent
    )
    # After consensus, each community would have had its members' part of the games.
    present = agents.filter(pl.col("left_game").is_null())["community"]
    onward = _onward(run, ends, log.end, since).join(sources, on="word")
    onward = onward.join(present.value_counts(normalize=True, name="part"), how="cross")
    keys = ["game", "community", "origin"]
    onward = onward.select(*keys, (pl.col("uses") * pl.col("part")).ceil().cast(int))
    counts = pl.concat([counts, onward]).group_by(keys).sum().with_columns(share=share(*keys[:2]))
    named = community.drop_nulls().unique().to_frame("origin")
    return with_zeros(counts.sort(keys), keys[:2], ["origin"], also=named)


def has_fixed_vocabulary(run: RunFolder) -> bool:
    """Whether the agents choose among given words or tokens, and invent none."""
    return run.has_columns("words", "fixed") and run.table("words")["fixed"].any()


def _given(run: RunFolder) -> pl.DataFrame:
    """The `word`s that settings and commitments handed out, with each `community` that got one.

    That is null for a preset that was handed out regardless of communities. `since` is the game
    at which anyone was first given the word.
    """
    settings, community = run.record["scenario"], run.agents()["community"]
    learners = [g.get("learner", {}) | g["settings"] for g in settings.get("learner_groups", ())]
    rows: list[tuple[str, str | None]] = []
    for learner in (settings.get("learner", {}), *learners):
        preset = learner.get("preset")
        if isinstance(names := learner.get("names"), list):
            rows += [(form, None) for form in names if isinstance(form, str)]
        if isinstance(preset, list):
            rows += zip(preset, (name for _, name in sorted(run.places().items())), strict=False)
        elif isinstance(preset, str | dict):
            rows += [(form, None) for form in ([preset] if isinstance(preset, str) else preset)]
    since = {form: 0 for form, _ in rows}
    commitments = run.table("events").filter(kind="commit", phase="start")
    for form, agents, game in commitments.select("detail", "agents", "game").drop_nulls().rows():
        rows += [(form, name) for name in community.gather(agents).unique()]
        since.setdefault(form, game)
    given = pl.DataFrame(rows, {"form": pl.String, "community": pl.String}, orient="row")
    given = given.with_columns(since=pl.Series([since[form] for form, _ in rows], dtype=pl.Int64))
    return given.join(run.forms(), on="form").drop("form")


def coiners(run: RunFolder, contacts: pl.DataFrame) -> pl.DataFrame:
    """Each spoken word's `coined_by` and `origin`, from when each agent first said and heard it.

    A word's sources are those who were given it, or else who said it before they had heard it.
    Only a word with one source, who was not given it, has a coiner. It has an origin if all of
    its sources are in one community.
    """
    said = pl.col("said")
    unheard = said < pl.col("heard").fill_null(said + 1)
    if run.record["scenario"].get("bystanders"):
        # The log does not say who overheard what.
        unheard = said == said.min().over("word")
    sources = contacts.filter(unheard).select("word", "agent")
    sources = sources.with_columns(run.agents()["community"].gather(sources["agent"]))
    # A word that was said before it was given is an invented one with the same spelling.
    # Replies do not show that, since they may come long after their game began.
    given = _given(run).join(contacts.group_by("word").agg(pl.min("led")), on="word")
    given = given.filter(pl.coalesce("led", "since") >= pl.col("since")).select("word", "community")
    sources = pl.concat([sources.join(given, on="word", how="anti"), given], how="diagonal")

    def only(name: str) -> pl.Expr:
        alone = (pl.col(name).n_unique() == 1) & (not has_fixed_vocabulary(run))
        return pl.when(alone).then(pl.first(name))

    return sources.group_by("word").agg(coined_by=only("agent"), origin=only("community"))
