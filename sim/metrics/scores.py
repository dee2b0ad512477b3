"""What the engine asks of the log: an evaluation's scores, the closing scores, and condensing."""

from pathlib import Path

import numpy as np
import polars as pl

from sim.folder import log_parts, replacing, write_table
from sim.metrics.curves import COUNTS, RATES, CurveBuilder
from sim.metrics.inventory import SILENCE, Integers, stable_order
from sim.metrics.log import LogReader, read

Scores = dict[str, float | None]


def _rates(games: pl.DataFrame) -> Scores:
    return (
        games.lazy().select(**COUNTS).select(**RATES).collect(engine="in-memory").row(0, named=True)
    )


def scores(games: pl.DataFrame, inventory_window: int) -> Scores:
    """Success, coherence, inventory and the chance level of an evaluation's games."""
    rates = _rates(games)
    turns = np.bincount(games["speaker"].to_numpy())
    wanted = np.where(turns >= inventory_window, inventory_window, 0)
    full = np.count_nonzero(wanted)
    # Summed by size of scene, so that the result does not depend on how polars splits the rows.
    sizes = np.bincount(games["size"].filter(games["topic"].is_not_null()).to_numpy())[1:]
    guessed = (sizes / np.arange(1, len(sizes) + 1)).sum()
    return {
        "success": rates["success"],
        "coherence": rates["coherence"],
        "inventory": float(len(_last_words(games, wanted)) / full) if full else None,
        "chance": float(guessed / sizes.sum()) if sizes.sum() else None,
    }


def closing_scores(folder: Path, window: int, inventory_window: int) -> Scores:
    """Success, coherence, inventory and the lost share at the end of a run."""
    log = LogReader(folder)
    log.require_windows(window, inventory_window)
    totals, wanted = [], window
    for games in log.pieces(["outcome", "coherent"], backwards=True):
        totals.append(games.tail(wanted).select(**COUNTS))
        if (wanted := wanted - min(wanted, games.height)) == 0:
            break
    if wanted:
        totals.append(log.kept().filter(pl.col("game") < log.start).tail(wanted).select(**COUNTS))
    rates = pl.concat(totals).cast(pl.Int64).sum().select(**RATES).row(0, named=True)
    return {
        "success": rates["success"],
        "coherence": rates["coherence"],
        "inventory": _closing_inventory(log, inventory_window),
        "lost": rates["lost"],
    }


def _closing_inventory(log: LogReader, window: int) -> float | None:
    if log.end < window:
        return None
    agents = read(log.folder / "agents.parquet", ["agent", "role", "left_game"])
    present = agents.filter(pl.col("left_game").is_null(), pl.col("role").ne_missing("listener"))
    speakers = present["agent"].to_numpy()

    # Count turns first: in a large population most windows never fill, and their words can be
    # passed over rather than held.
    uses = log.last_uses()
    speaker, turn = uses["speaker"].to_numpy(), uses["turn"].to_numpy()
    condensed = np.zeros(agents.height, np.int64)
    np.maximum.at(condensed, speaker, turn)
    turns = condensed.copy()
    for games in log.pieces(["speaker"], backwards=True):
        turns += np.bincount(games["speaker"].to_numpy(), minlength=len(turns))
        if (turns[speakers] >= window).all():
            break
    full = speakers[turns[speakers] >= window]
    if not len(full):
        return None

    wanted = np.zeros(agents.height, np.int64)
    wanted[full] = window
    held = np.empty(0, np.int64)
    for games in log.pieces(["speaker", "word"], backwards=True):
        held = _distinct(np.concatenate([held, _last_words(games, wanted)]))
        if not wanted.any():
            break
    reached = uses.filter(turn > (condensed - wanted)[speaker]).drop_nulls("word")
    older = _pairs(reached["speaker"].to_numpy(), reached["word"].to_numpy())
    return len(_distinct(np.concatenate([held, older]))) / len(full)


def _pairs(speakers: Integers, words: Integers) -> Integers:
    return (speakers.astype(np.int64) << 32) | words


def _distinct(values: Integers) -> Integers:
    return pl.Series(values).unique().to_numpy()


def _last_words(games: pl.DataFrame, wanted: Integers) -> Integers:
    """The distinct (speaker, word) pairs in each speaker's last `wanted` turns among these games.

    Lowers `wanted` by the turns that were found.
    """
    speaker = games["speaker"].to_numpy()
    rows = np.flatnonzero(wanted[speaker] > 0)
    speaker, word = speaker[rows], games["word"].fill_null(SILENCE).to_numpy()[rows]
    found = np.bincount(speaker, minlength=len(wanted))
    if (found > wanted).any():
        order = stable_order(speaker)
        speaker, word = speaker[order], word[order]
        recent = np.arange(len(order)) >= (np.cumsum(found) - wanted)[speaker]
        speaker, word = speaker[recent], word[recent]
    wanted -= np.minimum(found, wanted)
    return _distinct(_pairs(speaker, word)[word != SILENCE])


def condense(folder: Path, before_game: int, window: int, inventory_window: int) -> None:
    """Replace the log by its curves, and by what is needed to continue them from `before_game`.

    The log stays the authority until `recent.parquet` is in place, so this can be killed at any
    moment and called again.
    """
    log = LogReader(folder)
    if log.parts or log.recent is None:
        builder = CurveBuilder(log, read(folder / "agents.parquet"), window, inventory_window)
        before = max(before_game, log.start)
        early = pl.col("game") < before
        kept = [log.kept().filter(pl.col("game").is_between(before - window, log.start - 1))]
        for games in log.chunks(log.schema.names(), builder.inventories):
            builder.feed(games.filter(early))
            kept.append(games.filter(pl.col("game") >= before - window))
        last_games = pl.concat(kept)
        recent = pl.concat([last_games, builder.inventories.last_uses()], how="diagonal")
        builder.feed(last_games.filter(~early))
        write_table(folder / "curves.parquet", builder.finish())
        metadata = {
            "before_game": str(before),
            "window": str(window),
            "inventory_window": str(inventory_window),
        }
        with replacing(folder / "recent.parquet") as draft, draft.open("wb") as file:
            recent.write_parquet(file, metadata=metadata)
    for part in log_parts(folder):
        part.unlink()
