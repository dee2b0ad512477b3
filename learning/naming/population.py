"""The state of the naming learner: it owns the arrays, grows them and saves them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from learning.jit.pinned import Pinned
from learning.learner import Arrays
from learning.lists import MIN_ROOM, AgentLists
from learning.naming import steps
from learning.naming.steps import NEVER, TALLY, Inventories
from learning.turn import NO_WORD, Setup
from sim.core.compiling import entry, given
from sim.core.stored import stored

INT, BOOL = types.int64, types.boolean
NEXT_WORD, TOTAL, DISTINCT, PRESENT, GAMES, CONSENSUS = range(6)


def blank() -> Arrays:
    """Return the saved form of a population without agents."""
    return {
        "tally": np.array([(0, 0, 0, 0, 0, NEVER)], TALLY),
        "lengths": np.zeros(0, np.int32),
        "words": np.zeros(0, np.int32),
        "given_forms": np.zeros(0, np.str_),
        "given_words": np.zeros(0, np.int32),
    }


class NamingPopulation:
    """Built from saved arrays, which may have fewer agents than now."""

    FULL = steps.FULL

    def __init__(self, setup: Setup, saved: Arrays) -> None:
        self._tally = np.array(saved["tally"])
        if self._tally.dtype != TALLY or self._tally.shape != (1,):
            raise ValueError("'tally' in the learner's saved state has the wrong type or shape")
        self.tally = self._tally.view(np.int64).data
        """The numbers of `TALLY`, as Python reads them fastest."""
        forms, last = saved["given_forms"].tolist(), self.tally[NEXT_WORD] - 1
        numbers = stored(saved, "given_words", "i", (len(forms),), 0, last)
        self.given: dict[str, int] = dict(zip(forms, numbers.tolist(), strict=True))
        """The words whose forms the user chose."""
        words = stored(saved, "words", "i", (None,), 0, last).astype(np.int32)
        self.lists = AgentLists.of(stored(saved, "lengths", "i", (None,)), words)
        # An agent invents at most once, which bounds the words.
        if not (-1 <= last < setup.agents + len(forms) and len(self.lists) <= setup.agents):
            raise ValueError("the learner's saved state has more words or agents than the run")
        self._holders = np.bincount(words, minlength=last + 1).astype(np.int32)
        if self.tally[TOTAL : DISTINCT + 1].tolist() != [len(words), (self._holders > 0).sum()]:
            raise ValueError("'tally' in the learner's saved state does not count its words")
        self._held = Inventories(self._tally, self.lists.arrays, self._holders)
        self.pinned = Pinned(self._held)
        self.address = self.pinned.address
        self.admit(setup)
        self._hold()

    def save(self) -> Arrays:
        lengths, words = self.lists.contents()
        return {
            "tally": self._tally,
            "lengths": lengths,
            "words": words,
            "given_forms": np.array(list(self.given), np.str_),
            "given_words": np.array(list(self.given.values()), np.int32),
        }

    @property
    def gauges(self) -> tuple[int, int]:
        """The number of words held, and of different ones among them."""
        return self.tally[TOTAL], self.tally[DISTINCT]

    @property
    def consensus(self) -> int | None:
        """The number of games after which all present agents have held the same single word."""
        since = self.tally[CONSENSUS]
        return None if since == NEVER else since

    def check_open(self, words: NDArray[np.int32], memories: list[NDArray[Any]]) -> None:
        """Raise `ValueError` unless restored games have words of this population."""
        stored({"open games": words}, "open games", "i", (None,), 0, self.tally[NEXT_WORD] - 1)

    def admit(self, setup: Setup) -> None:
        """Take in the newcomers of a setup, with empty inventories."""
        if newcomers := setup.agents - len(self.lists):
            self.lists.grow(setup.agents)
            self.tally[PRESENT] += newcomers
            self.tally[CONSENSUS] = NEVER
            self._hold()

    def forget(self, agents: NDArray[np.int32]) -> None:
        self._replace(self.address, np.asarray(agents, np.int32), NO_WORD)

    def teach(self, agents: NDArray[np.int32], form: str) -> None:
        if form not in self.given:
            self.given[form] = self.tally[NEXT_WORD]
            self.tally[NEXT_WORD] += 1
        self.lists.reserve(MIN_ROOM * len(agents))
        self._hold()
        if self._holders[self.given[form]] == 0 and len(agents):
            # Teaching everybody a new word ends one consensus and starts another.
            self.tally[CONSENSUS] = NEVER
        self._replace(self.address, np.asarray(agents, np.int32), self.given[form])

    def make_room(self, one: int, other: int) -> None:
        """Grow the lists until each of two agents can learn a word."""
        self.lists.make_room(one, other)
        self._hold()

    def _hold(self) -> None:
        """Show compiled code the present arrays, with a count for every word that may come."""
        if (words := len(self.lists) + len(self.given)) > len(self._holders):
            self._holders = np.pad(self._holders, (0, words))
        if self._held.lists is not self.lists.arrays or self._held.holders is not self._holders:
            self._held = Inventories(self._tally, self.lists.arrays, self._holders)
            self.pinned.hold(self._held)

    # Each entry is compiled, or read from the cache, when it is first used.

    @cached_property
    def speak(self) -> Callable[..., int]:
        return entry(steps.speak_step, self.pinned.kind, INT, types.float64, BOOL)

    @cached_property
    def knows(self) -> Callable[..., bool]:
        return entry(steps.knows_step, self.pinned.kind, INT, INT)

    @cached_property
    def align(self) -> Callable[..., int]:
        return entry(steps.align_step, self.pinned.kind, INT, INT, BOOL, BOOL, INT)

    @cached_property
    def _replace(self) -> Callable[..., None]:
        return entry(steps.replace, self.pinned.kind, given(types.int32), INT)
