"""Boiling games down to who said which word in which of their turns as speaker."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.core.arrays import Integers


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

    spans: Spans
    spoken: Integers
    """How many of these games each agent spoke in."""

    def __init__(self, speakers: NDArray[Any], words: NDArray[Any], before: Integers) -> None:
        self._before = before
        self.spoken = np.bincount(speakers, minlength=len(before))
        self._order = stable_order(speakers)
        words = words[self._order]
        breaks = np.ones(len(words) + 1, np.bool_)
        breaks[1:-1] = words[1:] != words[:-1]
        breaks[np.cumsum(self.spoken)] = True
        edges = np.flatnonzero(breaks)
        starts, ends = edges[:-1], edges[1:] - 1
        speaker = speakers[self._order[starts]]
        offset = self._offsets()[speaker]
        self.spans = Spans(speaker, words[starts], starts - offset, ends - offset)

    def _offsets(self) -> Integers:
        """With the games sorted by speaker, an agent's turn t is in slot `offset + t`."""
        return np.cumsum(self.spoken) - self.spoken - self._before - 1

    def _by_speaker(self) -> NDArray[Any]:
        return self._order

    def rows(self, agents: Integers, turns: Integers) -> Integers:
        """Which of the games were these turns of these agents."""
        if not len(agents):
            return agents
        return np.asarray(self._by_speaker()[self._offsets()[agents] + turns], np.int64)
