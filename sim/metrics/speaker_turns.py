"""Who said which word in which turn. An agent's turns are its games as speaker and its replies."""

import sys
from inspect import unwrap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.core.arrays import Integers
from sim.core.compiling import loop
from sim.errors import InputError

SLOTS = 2**15
"""Of the table of open spans, which should stay in the processor's cache."""
FEW_GAMES = 100_000
"""Python gets through this many games in the time that numba takes to start."""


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
