"""The words in each agent's last turns to talk, followed exactly through a log of any length.

An agent's turns are its games as speaker and its replies.
"""

import sys
from collections.abc import Callable, Mapping
from inspect import unwrap
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.core.arrays import Integers
from sim.core.compiling import loop
from sim.errors import InputError

SLOTS = 2**15
"""Of the table of open spans, which should stay in the processor's cache."""
FEW_GAMES = 100_000
"""Python gets through this many games in the time that numba takes to start."""
SILENCE = -1
"""Stands for a turn without a word: it counts as a turn and adds nothing to the inventory."""
QUORUM = 90
"""The percentage of speakers whose windows must be full for their mean to speak for all."""
USES = pl.Schema({"speaker": pl.Int32(), "word": pl.Int32(), "turn": pl.Int64()})


class Spans(NamedTuple):
    """Stretches of one speaker's turns, from a use of a word to a later use, or the same one.

    Within a span the word is never unused for longer than the window. Every use lies in a span,
    and the spans of one speaker and word come in order.
    """

    speaker: NDArray[Any]
    word: NDArray[Any]
    first: Integers
    last: Integers


class Turns:
    """The `spans` in the next turns. `before` counts those that each agent has already had.

    `games` has the game of each turn, unless there is one turn to a game.
    """

    def __init__(
        self,
        speakers: NDArray[Any],
        words: NDArray[Any],
        before: Integers,
        window: int,
        games: Integers | None = None,
    ) -> None:
        self._games = games
        if speakers.min(initial=0) < 0:
            raise InputError("The log is damaged: a game has no speaker.")
        self._before, self._speakers = before, np.asarray(speakers, np.int32)
        self._in_python = "numba" not in sys.modules and before.sum() + len(words) < FEW_GAMES
        slots = 1 << max(SLOTS // len(before), 4).bit_length() - 1
        table = np.zeros((len(before), slots), np.int32)
        turns, spans = before.copy(), np.empty((len(words) + 1, 4), np.int64)
        find = unwrap(_find_spans) if self._in_python else _find_spans
        count = find(self._speakers, np.asarray(words, np.int32), window, turns, table, spans)
        speaker, word, first, last = spans[1:count].T
        self.spans = Spans(speaker.astype(np.int32), word.astype(np.int32), first, last)
        self.spoken = turns - before
        """How many of these games each agent spoke in."""

    def rows(self, agents: Integers, turns: Integers) -> Integers:
        """Which of the games were these turns of these agents."""
        if not len(agents):
            return agents
        starts, by_speaker = np.cumsum(self.spoken) - self.spoken, np.empty_like(self._speakers)
        sort = unwrap(_counting_sort) if self._in_python else _counting_sort
        sort(self._speakers, starts.copy(), by_speaker)
        rows = np.asarray(by_speaker[starts[agents] + turns - self._before[agents] - 1], np.int64)
        return rows if self._games is None else self._games[rows]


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


def mean_inventory(words: Any, full: Any, speakers: Any) -> NDArray[np.float64]:
    """The mean inventory of the `full` agents, who have `words` between them. Takes arrays too.

    It is NaN unless they are a quorum of the `speakers`: the present agents who may speak.
    """
    return np.where(is_quorum(full, speakers), words / np.maximum(full, 1), np.nan)


def said_in(games: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
    """The speakers and their words, and then any listeners and their replies."""
    names = ("speaker", "word", "listener", "reply") if "reply" in games else ("speaker", "word")
    return [games[name] for name in names]


class Changes(NamedTuple):
    """The turns that changed an inventory whose window is full, or that filled a window."""

    agent: Integers
    turn: Integers
    words: Integers
    """The words gained or lost: all of them in the turn that fills the window."""
    filled: Integers
    """1 for that turn, else 0."""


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
        if last_uses is not None and last_uses.height:
            uses = last_uses.select(USES.names()).cast(USES).fill_null(SILENCE)
            self._speaker, self._word, self._turn = (column.to_numpy() for column in uses)
        self.turns = np.zeros(max(agents, int(self._speaker.max(initial=-1)) + 1), np.int64)
        """How often each agent has spoken."""
        np.maximum.at(self.turns, self._speaker, self._turn)
        self.sizes = self._count_words()
        """The distinct words in each agent's window, full or not."""

    def __len__(self) -> int:
        return len(self._turn)

    def _count_words(self) -> Integers:
        return np.bincount(self._speaker[self._word != SILENCE], minlength=len(self.turns))

    def make_room(self, agents: int) -> None:
        """Have `turns` and `sizes` cover at least this many agents."""
        if (more := agents - len(self.turns)) > 0:
            self.turns, self.sizes = np.pad(self.turns, (0, more)), np.pad(self.sizes, (0, more))

    def last_uses(self) -> pl.DataFrame:
        """`speaker`, `word` and `turn` of the last use of each word that is still in a window."""
        uses = pl.DataFrame([self._speaker, self._word, self._turn], USES, orient="col")
        return uses.with_columns(word=pl.when(pl.col("word") != SILENCE).then("word"))

    def mean(self, speakers: NDArray[np.bool_]) -> float | None:
        """The population's inventory. `speakers` marks the present agents who may speak."""
        self.make_room(len(speakers))
        counted = np.flatnonzero(speakers)
        sizes = self.sizes[counted[self.turns[counted] >= self.window]]
        mean = float(mean_inventory(sizes.sum(), len(sizes), len(counted)))
        return None if np.isnan(mean) else mean

    def advance(self, games: pl.DataFrame) -> None:
        """Take in the next games, from a frame with `speaker` and `word`."""
        self.take(games["speaker"].to_numpy(), games["word"].fill_null(SILENCE).to_numpy())

    def take(
        self, speakers: NDArray[Any], words: NDArray[Any], *replied: NDArray[Any]
    ) -> tuple[Changes, Turns]:
        """Take in what was `said_in` the next games. The `Turns` tell when each change came."""
        games = None
        if replied:
            said = np.flatnonzero(np.column_stack([np.ones(len(words), bool), replied[1] >= 0]))
            speakers = np.column_stack([speakers, replied[0]]).ravel()[said]
            words, games = np.column_stack([words, replied[1]]).ravel()[said], said // 2
        self.make_room(int(speakers.max(initial=0)) + 1)
        turns = Turns(speakers, words, self.turns, self.window, games)
        if self._on_words:
            self._on_words(turns.spans.word)
        return self._add(turns.spans, self.turns + turns.spoken), turns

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
        gathered = self.sizes + np.bincount(speaker[early], minlength=len(turns))
        counts = [len(enters), len(leaves), len(fill)]
        changes = Changes(
            np.concatenate([speaker[enters], speaker[leaves], fill]),
            np.concatenate([first[enters], last[leaves] + window, np.full(len(fill), window)]),
            np.concatenate([np.repeat([1, -1], counts[:2]), gathered[fill]]),
            np.repeat([0, 0, 1], counts),
        )
        self._speaker, self._word, self._turn = speaker[stays], word[stays], last[stays]
        self.turns = turns
        self.sizes = self._count_words()
        return changes


def _stable_order(keys: NDArray[Any]) -> Integers:
    """A stable argsort of 32-bit keys. Sorting them packed with their rows is five times faster."""
    packed = keys.astype(np.int64)
    packed <<= 32
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= 0xFFFFFFFF
    return packed
