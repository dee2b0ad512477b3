"""Words as the log shows them: their lives, their rivalry, and whose they were."""

from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl

from sim.analysis.meanings import entity_labels, tally
from sim.analysis.run_folder import Absent, RunFolder
from sim.analysis.selection import matching
from sim.metrics.curves import check_size, grid
from sim.metrics.inventory import Integers, InventoryWindows
from sim.metrics.log import LogReader

FIRST = ["coined_by", "coined_game", "coined_time"]
LAST = ["last_game", "last_time"]


def _whole_log(run: RunFolder, purpose: str) -> LogReader:
    log = LogReader(run.folder)
    log.require_whole(purpose)
    return log


def _spoken(log: LogReader, columns: list[str]) -> Iterable[pl.DataFrame]:
    """The games that had a word. Yields at least one frame, so that results keep their columns."""
    yield pl.DataFrame(schema=log.schema).select(columns)
    for games in log.chunks(columns):
        yield games.drop_nulls("word")


def lives(run: RunFolder) -> pl.DataFrame:
    """One row per word ever spoken, in order of first use."""
    log, agents = _whole_log(run, "words()"), run.agents()
    inventories = InventoryWindows(run.inventory_window, agents.height, log.last_uses())
    for games in log.chunks(["speaker", "word"], inventories):
        inventories.advance(games)
    present = agents.filter(pl.col("left_game").is_null()).select("agent")
    in_use = inventories.last_uses().join(present, left_on="speaker", right_on="agent", how="semi")
    alive = pl.col("word").is_in(in_use["word"].drop_nulls().unique().implode())

    life = _spans(log).join(_spread(log), on="word", how="left")
    if run.has("lexicons"):
        holders = run.table("lexicons").group_by("word").agg(holders=pl.len().cast(pl.Int64))
        life = life.join(holders, on="word", how="left").with_columns(
            pl.col("holders").fill_null(0)
        )
        alive &= pl.col("holders") > 0
    else:
        life = life.with_columns(holders=pl.lit(None, pl.Int64))
    life = life.sort("coined_game").select(
        "word",
        *FIRST,
        *("uses", "successes", "speakers", "reach", "holders", "last_game"),
        died_game=pl.when(~alive).then("last_game"),
        died_time=pl.when(~alive).then("last_time"),
    )
    return run.labelled(run.spelled(life), "coined_by")


def _spans(log: LogReader) -> pl.DataFrame:
    """Each word's first and last use, and how often it was used."""
    spans: list[pl.DataFrame] = []
    for games in _spoken(log, ["game", "time", "speaker", "word", "outcome"]):
        each = games.select(
            "word",
            coined_by="speaker",
            coined_game="game",
            coined_time="time",
            last_game="game",
            last_time="time",
            uses=pl.lit(1, pl.Int64),
            successes=(pl.col("outcome") == "success").cast(pl.Int64),
        )
        merged = pl.concat([*spans, each]).group_by("word")
        spans = [
            merged.agg(pl.col(FIRST).first(), pl.col(LAST).last(), pl.sum("uses", "successes"))
        ]
    return spans[0]


def _spread(log: LogReader) -> pl.DataFrame:
    """How many agents said each word, and how many said or heard it."""

    def sides() -> Iterable[pl.DataFrame]:
        for games in _spoken(log, ["speaker", "listener", "word", "outcome"]):
            yield games.select("word", agent="speaker", spoke=True)
            heard = games.filter(pl.col("outcome") != "lost")
            yield heard.select("word", agent="listener", spoke=False)

    return (
        tally(sides())
        .group_by("word")
        .agg(speakers=pl.sum("spoke").cast(pl.Int64), reach=pl.n_unique("agent").cast(pl.Int64))
    )


def _widening(end: int, window: int) -> Integers:
    """The ends of spans that grow with the run, since most rivalries are settled early."""
    narrowest, ends = min(window, max(end // 50, 20)), [0]
    while ends[-1] < end:
        ends.append(ends[-1] + max(narrowest, ends[-1] // 8))
        if end - ends[-1] < narrowest:
            ends[-1] = end
    return np.array(ends[1:], np.int64)


def _span_of(games: pl.DataFrame, ends: Integers) -> pl.Series:
    return pl.Series("game", ends[np.searchsorted(ends, games["game"].to_numpy(), side="right")])


def _with_share(counts: pl.DataFrame, *within: str) -> pl.DataFrame:
    return counts.with_columns(share=pl.col("uses") / pl.sum("uses").over(within))


def shares(run: RunFolder, about: Mapping[str, object] | None) -> pl.DataFrame:
    """Each word's share of what was said, in spans that end at `game`."""
    log = _whole_log(run, "word_shares()")
    ends = _widening(log.end, run.window)
    chunks = _spoken(log, ["game", "word", "world", "topic"] if about else ["game", "word"])
    if about:
        labels = entity_labels(run)
        topics = labels.filter(matching(labels.drop("#world", "#topic"), about))
        topics = topics.select(world="#world", topic="#topic")
        chunks = (games.join(topics, on=["world", "topic"], how="semi") for games in chunks)
    counts = tally(games.select(_span_of(games, ends), "word") for games in chunks)
    return run.spelled(_with_share(counts, "game").sort("game", "word"))


def origins(run: RunFolder, window: int | str | None, every: int | str | None) -> pl.DataFrame:
    """What each community says, by the community of the agent who first said each word."""
    log, community = _whole_log(run, "word_origins()"), run.agents()["community"]
    if community.null_count() == len(community):
        raise Absent(f"{run.folder} has no communities, so its words have no origins.")
    if every is None:
        since, ends = log.end - run.window_or(window), np.array([log.end])
    else:
        step = run.count(every, "every")
        check_size(log.end // step)
        since, ends = 0, grid(log.end, step)
    coiners = _spans(log).select("word", "coined_by")
    coiners = coiners.select("word", origin=community.gather(coiners["coined_by"]))

    def said() -> Iterable[pl.DataFrame]:
        for chunk in _spoken(log, ["game", "speaker", "word"]):
            games = chunk.filter(pl.col("game") >= since).join(coiners, on="word")
            yield games.select(_span_of(games, ends), community.gather(games["speaker"]), "origin")

    return _with_share(tally(said()), "game", "community").sort("game", "community", "origin")
