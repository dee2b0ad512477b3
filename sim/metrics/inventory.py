"""The words in each agent's last turns to talk, followed exactly through a log of any length.

An agent's turns are its games as speaker and its replies.
"""

import sys
from collections.abc import Callable
from inspect import unwrap
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.core.arrays import Integers
from sim.core.compiling import loop
from sim.errors import InputError
from sim.metrics.log import USES, Columns

SLOTS = 2**15
"""Of the table of open spans, which should stay in the processor's cache."""
FEW_GAMES = 100_000
"""Python gets through this many games in the time that numba takes to start."""
SILENCE = -1
"""Stands for a turn without a word: it counts as a turn and adds nothing to the inventory."""
QUORUM = 90
"""The percentage of speakers whose windows must be full for their mean to speak for all."""


class Spans(NamedTuple):
    """Stretches of one speaker's turns, from a use of a word to a later use, or the same one.

    Within a span the word is never unused for longer than the window. Every use lies in a span,
    and the spans of one speaker and word come in order.
    """

    speaker: NDArray[Any]
    word: NDArray[Any]
    first: Integers
    last: Integers


class Changes(NamedTuple):
    """The turns that changed an inventory whose window is full, or that filled a window."""

    agent: Integers
    turn: Integers
    words: Integers
    """The words gained or lost: all of them in the turn that fills the window."""
    filled: Integers
    """1 for that turn, else 0."""


@loop(strided=True)
def _find_spans(
    speakers: NDArray[np.int32],
    words: NDArray[np.int32],
    window: int,
    turns: Integers,
    table: NDArray[np.int32],
    spans: Integers,
) -> int:
    """Fill `spans` from row 1 on, count the `turns`, and return the first unused row.

    `table` has a few slots for each agent, which point to its latest spans. Two words that share
    a slot only make more and shorter spans. Unsigned indices spare a test for negative ones.
    """
    spans[0, 1], count, mask = -(2**62), 1, table.shape[1] - 1
    for row in range(len(speakers)):
        speaker, word = np.uint32(speakers[row]), words[row]
        turn = turns[speaker] + 1
        turns[speaker] = turn
        slot = np.uint32((np.int64(word) * 0x9E3779B1 >> 19) & mask)
        span = np.uint32(table[speaker, slot])
        if spans[span, 1] == word and turn - spans[span, 3] <= window:
            spans[span, 3] = turn
        else:
            spans[count, 0], spans[count, 1] = speaker, word
            spans[count, 2] = spans[count, 3] = turn
            table[speaker, slot] = count
            count += 1
    return count


@loop(strided=True)
def _counting_sort(speakers: NDArray[np.int32], slots: Integers, order: NDArray[np.int32]) -> None:
    for row in range(len(speakers)):
        speaker = np.uint32(speakers[row])
        order[np.uint64(slots[speaker])] = row
        slots[speaker] += 1


def is_quorum(full: Any, speakers: Any) -> Any:
    """Whether so many full windows speak for so many speakers. Takes arrays too."""
    return (full > 0) & (100 * full >= QUORUM * speakers)


def said_in(games: Columns) -> list[NDArray[Any]]:
    """The speakers and their words, and then any listeners and their replies."""
    names = ("speaker", "word", "listener", "reply") if "reply" in games else ("speaker", "word")
    return [games[name] for name in names]


def turns_in(games: Columns, agents: int) -> Integers:
    """How often each agent spoke or replied in these games."""
    turns = np.bincount(games["speaker"], minlength=agents)
    if "reply" in games:
        turns += np.bincount(games["listener"][games["reply"] >= 0], minlength=agents)
    return turns


class InventoryWindows:
    """Remembers only each agent's last use of each word, so memory follows the words in use.

    It goes on from `last_uses`, as that method returned them, and makes room for more `agents`
    as they speak. `on_words` is told of the words that it takes in, with most repetitions left out.
    """

    def __init__(
        self,
        window: int,
        agents: int = 0,
        last_uses: pl.DataFrame | None = None,
        *,
        on_words: Callable[[Integers], None] | None = None,
    ) -> None:
        self.window, self._on_words = window, on_words
        self._speaker, self._word = np.empty((2, 0), np.int32)
        self._turn = np.empty(0, np.int64)
        if last_uses is not None:
            uses = last_uses.select(USES.names()).cast(USES).fill_null(SILENCE)
            self._speaker, self._word, self._turn = (column.to_numpy() for column in uses)
        self.turns = np.zeros(max(agents, int(self._speaker.max(initial=-1)) + 1), np.int64)
        """How often each agent has spoken."""
        np.maximum.at(self.turns, self._speaker, self._turn)

    def __len__(self) -> int:
        return len(self._turn)

    def sizes(self) -> Integers:
        """The distinct words in each agent's window, full or not."""
        return np.bincount(self._speaker[self._word != SILENCE], minlength=len(self.turns))

    def make_room(self, agents: int) -> None:
        """Cover at least this many agents."""
        if agents > len(self.turns):
            self.turns = np.pad(self.turns, (0, agents - len(self.turns)))

    def last_uses(self) -> pl.DataFrame:
        """`speaker`, `word` and `turn` of the last use of each word that is still in a window."""
        uses = pl.DataFrame([self._speaker, self._word, self._turn], USES, orient="col")
        return uses.with_columns(word=pl.when(pl.col("word") != SILENCE).then("word"))

    def mean(self, speakers: NDArray[np.bool_]) -> float | None:
        """The population's inventory. `speakers` marks the present agents who may speak."""
        self.make_room(len(speakers))
        counted = np.flatnonzero(speakers)
        full = counted[self.turns[counted] >= self.window]
        return float(self.sizes()[full].mean()) if is_quorum(len(full), len(counted)) else None

    def take(
        self, speakers: NDArray[Any], words: NDArray[Any], *replied: NDArray[Any]
    ) -> tuple[Changes, Integers]:
        """Take in what was `said_in` the next games. Also returns the row of each change."""
        if replied:
            said = np.flatnonzero(np.column_stack([np.ones(len(words), bool), replied[1] >= 0]))
            speakers = np.column_stack([speakers, replied[0]]).ravel()[said]
            changes, rows = self.take(speakers, np.column_stack([words, replied[1]]).ravel()[said])
            return changes, said[rows] // 2
        if speakers.min(initial=0) < 0:
            raise InputError("The log is damaged: a game has no speaker.")
        self.make_room(int(speakers.max(initial=0)) + 1)
        speakers, words = np.asarray(speakers, np.int32), np.asarray(words, np.int32)
        before, find_spans, sort = self.turns, _find_spans, _counting_sort
        if "numba" not in sys.modules and before.sum() + len(words) < FEW_GAMES:
            find_spans, sort = unwrap(find_spans), unwrap(sort)

        slots = 1 << max(SLOTS // len(before), 4).bit_length() - 1
        table = np.zeros((len(before), slots), np.int32)
        turns, spans = before.copy(), np.empty((len(words) + 1, 4), np.int64)
        count = find_spans(speakers, words, self.window, turns, table, spans)
        speaker, word, first, last = spans[1:count].T
        found = Spans(speaker.astype(np.int32), word.astype(np.int32), first, last)
        if self._on_words:
            self._on_words(found.word)
        changes = self._add(found, turns)

        spoken, by_speaker = turns - before, np.empty_like(speakers)
        starts = spoken.cumsum() - spoken
        if len(changes.agent):
            sort(speakers, starts.copy(), by_speaker)
        rows = by_speaker[(starts - before - 1)[changes.agent] + changes.turn]
        return changes, rows.astype(np.int64)

    def repeat(self, agents: Integers, word: int, times: Integers | None = None) -> Changes:
        """Have these agents say nothing but one word, so many `times` or for a whole window."""
        turns = self.turns.copy()
        turns[agents] += self.window if times is None else times
        words = np.full(len(agents), word)
        return self._add(Spans(agents, words, self.turns[agents] + 1, turns[agents]), turns)

    def _add(self, spans: Spans, turns: Integers) -> Changes:
        """Take in the spans that bring each agent up to these turns."""
        window, remembered = self.window, Spans(self._speaker, self._word, self._turn, self._turn)
        columns = [np.concatenate(pair) for pair in zip(remembered, spans, strict=True)]
        order = _stable_order(columns[0])
        order = order[_stable_order(columns[1][order])]
        speaker, word, first, last = (column[order] for column in columns)

        # A word enters with the first use of a streak, and leaves a window after its last.
        breaks = np.ones(len(order) + 1, np.bool_)
        breaks[1:-1] = (speaker[1:] != speaker[:-1]) | (word[1:] != word[:-1])
        breaks[1:-1] |= first[1:] - last[:-1] > window
        enters = np.flatnonzero(breaks[:-1] & (order >= len(self)) & (word != SILENCE))
        ends = np.flatnonzero(breaks[1:])
        expired = last[ends] + window <= turns[speaker[ends]]
        leaves, stays = ends[expired & (word[ends] != SILENCE)], ends[~expired]

        # What enters before a window is full shows only when it fills.
        early, enters = enters[first[enters] <= window], enters[first[enters] > window]
        fill = np.flatnonzero((self.turns < window) & (turns >= window))
        gathered = self.sizes() + np.bincount(speaker[early], minlength=len(turns))
        counts = [len(enters), len(leaves), len(fill)]
        changes = Changes(
            np.concatenate([speaker[enters], speaker[leaves], fill]),
            np.concatenate([first[enters], last[leaves] + window, np.full(len(fill), window)]),
            np.concatenate([np.repeat([1, -1], counts[:2]), gathered[fill]]),
            np.repeat([0, 0, 1], counts),
        )
        self._speaker, self._word, self._turn = speaker[stays], word[stays], last[stays]
        self.turns = turns
        return changes


def _stable_order(keys: NDArray[Any]) -> Integers:
    """A stable argsort of 32-bit keys. Sorting them packed with their rows is five times faster."""
    packed = keys.astype(np.int64)
    packed <<= 32
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= 0xFFFFFFFF
    return packed
