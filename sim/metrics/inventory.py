"""The words in each agent's last turns as speaker, followed exactly through a log of any length."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

Integers = NDArray[np.int64]
SILENCE = -1
"""Stands for a turn without a word: it counts as a turn and adds nothing to the inventory."""


def stable_order(keys: NDArray[Any]) -> Integers:
    """A stable argsort of 32-bit keys. Sorting them packed with their rows is five times faster."""
    packed = (keys.astype(np.int64) << 32) | np.arange(len(keys))
    packed.sort()
    return packed & 0xFFFFFFFF


class Changes(NamedTuple):
    """The games that changed an inventory whose window is full, or that filled a window."""

    row: Integers
    words: Integers
    """The words gained or lost: all of them in the game that fills the window."""
    filled: NDArray[np.bool_]


class InventoryWindows:
    """Remembers only each agent's last use of each word, so memory follows the words in use."""

    def __init__(self, window: int, agents: int, last_uses: pl.DataFrame) -> None:
        self.window = window
        self._speaker = last_uses["speaker"].to_numpy()
        self._word = last_uses["word"].fill_null(SILENCE).to_numpy()
        self._turn = last_uses["turn"].to_numpy()
        self.turns = np.zeros(agents, np.int64)
        np.maximum.at(self.turns, self._speaker, self._turn)
        self.sizes = self._count_words()

    def __len__(self) -> int:
        return len(self._turn)

    def _count_words(self) -> Integers:
        return np.bincount(self._speaker[self._word != SILENCE], minlength=len(self.turns))

    def last_uses(self) -> pl.DataFrame:
        """`speaker`, `word` and `turn` of the last use of each word that is still in a window."""
        uses = pl.DataFrame({"speaker": self._speaker, "word": self._word, "turn": self._turn})
        return uses.with_columns(word=pl.when(pl.col("word") != SILENCE).then("word"))

    def advance(self, games: pl.DataFrame) -> Changes:
        """Take in the next games."""
        speakers = games["speaker"].to_numpy()
        remembered = len(self._speaker)
        spoken = np.bincount(speakers, minlength=len(self.turns))
        first = np.cumsum(spoken) - spoken
        # With the new games sorted by speaker, an agent's turn t is in slot `offset + t`.
        offset = first - self.turns - 1
        self.turns = self.turns + spoken

        speaker = np.concatenate([self._speaker, speakers])
        order = stable_order(speaker)
        new = order >= remembered
        rows = order[new] - remembered
        speaker = speaker[order]
        word = np.concatenate([self._word, games["word"].fill_null(SILENCE).to_numpy()])[order]
        owner = speaker[new]
        new_turn = np.arange(len(rows)) - offset[owner]
        turn = np.empty(len(order), np.int64)
        turn[new], turn[~new] = new_turn, self._turn[order[~new]]

        # A word enters with the first use of a streak, and leaves a window after its last.
        order = stable_order(word)
        speaker, word, turn, new = speaker[order], word[order], turn[order], new[order]
        breaks = np.ones(len(order) + 1, np.bool_)
        breaks[1:-1] = (np.diff(speaker) != 0) | (np.diff(word) != 0)
        breaks[1:-1] |= np.diff(turn) > self.window
        enters = np.flatnonzero(breaks[:-1] & new & (word != SILENCE))
        last = np.flatnonzero(breaks[1:])
        expired = turn[last] + self.window <= self.turns[speaker[last]]
        leaves, stays = last[expired & (word[last] != SILENCE)], last[~expired]
        change = np.zeros(len(rows), np.int64)
        change[offset[speaker[enters]] + turn[enters]] = 1
        change[offset[speaker[leaves]] + turn[leaves] + self.window] -= 1

        filled = new_turn == self.window
        running = np.concatenate([[0], np.cumsum(change)])
        slots = np.flatnonzero(filled)
        agents = owner[slots]
        change[slots] = self.sizes[agents] + running[slots + 1] - running[first[agents]]
        shown = np.flatnonzero(filled | ((new_turn > self.window) & (change != 0)))

        self._speaker, self._word, self._turn = speaker[stays], word[stays], turn[stays]
        self.sizes = self._count_words()
        return Changes(rows[shown], change[shown], filled[shown])
