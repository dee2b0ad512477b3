"""The scores in a run's summary: an evaluation's, and those at the end of training."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.core.arrays import Integers
from sim.metrics.curves import inventories_after
from sim.metrics.inventory import InventoryWindows, is_quorum, said_in, turns_in
from sim.metrics.log import Columns, LogReader
from sim.metrics.outcomes import COUNTS, counted, rates
from sim.metrics.settled import Onward, expected_counts, speaking_rates

Scores = dict[str, float | None]
CLOSING = ("success", "coherence", "inventory", "lost")


class Speakers(NamedTuple):
    """By id: who counts for the inventory at the end, and for how many games it was there."""

    counted: NDArray[np.bool_]
    games: Integers

    @classmethod
    def of(cls, agents: pl.DataFrame, played: int, end: int) -> "Speakers":
        """Those in a table like `agents.parquet`, for scores at game `end`."""
        joined = agents["joined_game"].fill_null(0)
        present = (joined < end) & (agents["left_game"].fill_null(end) >= end)
        speaks = agents["role"].ne_missing("listener")
        return cls((present & speaks).to_numpy(), played - joined.to_numpy())


def scores(
    games: Columns, inventory_window: int, speakers: NDArray[np.bool_] | None = None
) -> Scores:
    """Success, coherence, inventory and the chance level of an evaluation's games.

    `speakers` marks, by id, the agents who might have spoken. By default it is those who did.
    """
    shares, inventories = rates(counted(games)), InventoryWindows(inventory_window)
    turns = np.bincount(games["speaker"])
    if "reply" in games or (turns >= inventory_window).any():
        inventories.take(*said_in(games))
    sizes = np.bincount(games["size"][games["world"] >= 0])[1:]
    guessed = (sizes / np.arange(1, len(sizes) + 1)).sum()
    return {
        "success": shares["success"],
        "coherence": shares["coherence"],
        "inventory": inventories.mean(turns > 0 if speakers is None else speakers),
        "chance": float(guessed / sizes.sum()) if sizes.sum() else None,
    }


def closing_scores(
    log: LogReader,
    window: int,
    inventory_window: int,
    speakers: Speakers,
    further: int = 0,
    onward: Onward | None = None,
) -> Scores:
    """Success, coherence, inventory and the lost share at the end of a run: its curves' last point.

    A run that ended as settled has those that it would have had after its `further` games.
    """
    log.require_windows(window, inventory_window)
    if not log.end:
        return dict.fromkeys(CLOSING)
    parts = [[0] * len(COUNTS)]
    if further < window:
        pieces = log.arrays(["outcome", "coherent"], log.end + further - window)
        parts += [counted(games) for _, games in pieces]
    if onward:
        parts.append(expected_counts(onward, min(further, window), onward.judged))
    word = onward.word if onward else None
    inventory = _closing_inventory(log, inventory_window, speakers, further, word)
    found = rates(map(sum, zip(*parts, strict=True))) | {"inventory": inventory}
    return {name: found[name] for name in CLOSING}


def _closing_inventory(
    log: LogReader, window: int, speakers: Speakers, further: int, word: int | None
) -> float | None:
    """From as few of the last games as will do. Any `further` ones have only this `word`."""
    agents, staying = len(speakers.counted), speakers.counted.nonzero()[0]
    turns, since = np.zeros(agents, np.int64), log.end
    for first, games in log.arrays(log.with_replies(["speaker"]), log.start, step=-1):
        if since == log.end or (turns[staying] < window).any():
            since = first
        elif word is None:
            break
        turns += turns_in(games, agents)
    if log.start:
        turns += InventoryWindows(window, agents, log.last_uses()).turns
    turns = turns[staying]
    more = 0 * turns
    if word is not None and len(staying):
        if int(turns.min()) * further > (window + 1) * log.end:
            return 1.0  # Even the quietest fills its window with the word.
        rate = speaking_rates(turns, speakers.games[staying])
        more = (further * rate).clip(0, window).astype(np.int64)
        more += (more + 1) / rate <= further  # These two lines mend rounding.
        more = np.minimum(more - (more / rate > further), window)
    if not is_quorum(np.count_nonzero(turns + more >= window), len(staying)):
        return None
    # Leaving out early games shifts each agent's turns, but only once its window is full.
    inventories = inventories_after(log, window, agents, since)
    if word is not None:
        inventories.repeat(staying[more > 0], word, more[more > 0])
    return inventories.mean(speakers.counted)
