"""Boiling games down to who said which word in which of their turns as speaker."""

import sys
from collections.abc import Callable
from inspect import unwrap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.core.arrays import Integers
from sim.core.compiling import loop

SLOTS = 2**15
"""Of the table of open spans, which should stay in the processor's cache."""
FEW_GAMES = 5000
"""Python goes through this many games in far less time than numba takes to start."""


class Spans(NamedTuple):
    """Stretches of one speaker's turns, from a use of a word to a later use, or the same one.

    Within a span the word is never unused for longer than the window. Every use lies in a span,
    and the spans of one speaker and word come in order.
    """

    speaker: NDArray[Any]
    word: NDArray[Any]
    first: Integers
    last: Integers


def stable_order(keys: NDArray[Any]) -> Integers:
    """A stable argsort of 32-bit keys. Sorting them packed with their rows is five times faster."""
    packed = keys.astype(np.int64)
    packed <<= 32
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= 0xFFFFFFFF
    return packed


class Turns:
    """Some games, seen as turns. `before` counts the turns that each agent has already had."""

    def __init__(
        self, speakers: NDArray[Any], words: NDArray[Any], before: Integers, window: int
    ) -> None:
        self._before, self._speakers = before, np.asarray(speakers, np.int32)
        slots = 1 << max(SLOTS // len(before), 4).bit_length() - 1
        table = np.zeros((len(before), slots), np.int32)
        turns, spans = before.copy(), np.empty((len(words) + 1, 4), np.int64)
        count = self._run(_find_spans, np.asarray(words, np.int32), window, turns, table, spans)
        speaker, word, first, last = spans[1:count].T
        self.spans = Spans(speaker.astype(np.int32), word.astype(np.int32), first, last)
        self.spoken = turns - before
        """How many of these games each agent spoke in."""

    def rows(self, agents: Integers, turns: Integers) -> Integers:
        """Which of the games were these turns of these agents."""
        if not len(agents):
            return agents
        starts = np.cumsum(self.spoken) - self.spoken
        by_speaker = np.empty(len(self._speakers), np.int32)
        self._run(_counting_sort, starts.copy(), by_speaker)
        return np.asarray(by_speaker[starts[agents] + turns - self._before[agents] - 1], np.int64)

    def _run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Run a loop over the speakers. Reading a short log does not start numba for it."""
        if len(self._speakers) <= FEW_GAMES and "numba" not in sys.modules:
            function = unwrap(function)
        return function(self._speakers, *arguments)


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
        speaker, word = np.uint32(speakers[row]), np.int64(words[row])
        turn = turns[speaker] + 1
        turns[speaker] = turn
        slot = np.uint32((word * 0x9E3779B1 >> 19) & mask)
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
