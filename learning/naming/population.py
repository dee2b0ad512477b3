"""The state of the naming learner: it owns the arrays, grows them and saves them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numba import typeof, types
from numpy.typing import NDArray

from learning.game import NO_WORD, Setup
from learning.jit.compilation import BLOCK, PLAYED, entry, given
from learning.jit.lists import contents, pack_lists, repacked, widened
from learning.learner import Arrays
from learning.naming import steps
from learning.naming.steps import NEVER, TALLY, Inventories

INT, BOOL = types.int64, types.boolean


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

    def __init__(self, setup: Setup, saved: Arrays) -> None:
        pairs = zip(saved["given_forms"].tolist(), saved["given_words"].tolist(), strict=True)
        self.given: dict[str, int] = dict(pairs)
        """The words whose forms the user chose."""
        self.tally = saved["tally"].copy()
        lists = pack_lists(saved["lengths"], saved["words"])
        holders = np.bincount(saved["words"]).astype(np.int32)
        self.inventories = Inventories(self.tally, lists, holders, setup.speaks)
        self.admit(setup)

    def save(self) -> Arrays:
        lengths, words = contents(self.inventories.lists)
        return {
            "tally": self.tally,
            "lengths": lengths,
            "words": words,
            "given_forms": np.array(list(self.given), np.str_),
            "given_words": np.array(list(self.given.values()), np.int32),
        }

    @property
    def consensus(self) -> int | None:
        """The number of games after which all present agents have held the same single word."""
        since = int(self.tally["consensus"][0])
        return None if since == NEVER else since

    def admit(self, setup: Setup) -> None:
        """Take in the newcomers of a setup, with empty inventories."""
        lists = self.inventories.lists
        if newcomers := setup.agents - len(lists.heads):
            lists = widened(lists, newcomers)
            self.tally["present"] += newcomers
            self.tally["consensus"] = NEVER
        self.inventories = self.inventories._replace(lists=lists, speaks=setup.speaks.copy())
        self._widen_holders()

    def forget(self, agents: NDArray[np.int32]) -> None:
        self.tally["present"] -= len(agents)
        self._replace(self.inventories, np.asarray(agents, np.int32), NO_WORD)

    def teach(self, agents: NDArray[np.int32], form: str) -> None:
        if form not in self.given:
            self.given[form] = int(self.tally["next_word"][0])
            self.tally["next_word"] += 1
            self._widen_holders()
        if self.inventories.holders[self.given[form]] == 0 and len(agents):
            # Teaching everybody a new word ends one consensus and starts another.
            self.tally["consensus"] = NEVER
        self._replace(self.inventories, np.asarray(agents, np.int32), self.given[form])

    def make_room(self, one: int, other: int) -> None:
        """Grow the lists until each of two agents can learn a word."""
        lists = repacked(self.inventories.lists, one, other)
        self.inventories = self.inventories._replace(lists=lists)

    def _widen_holders(self) -> None:
        holders = self.inventories.holders
        if missing := len(self.inventories.speaks) + len(self.given) - len(holders):
            self.inventories = self.inventories._replace(holders=np.pad(holders, (0, missing)))

    # Each entry is compiled, or read from the cache, when it is first used.

    def _entry(self, function: Callable[..., Any], *arguments: Any) -> Callable[..., Any]:
        return entry(function, typeof(self.inventories), *arguments)

    @cached_property
    def speak(self) -> Callable[..., int]:
        return self._entry(steps.speak_step, INT, types.float64, BOOL)

    @cached_property
    def interpret(self) -> Callable[..., int]:
        return self._entry(steps.interpret_step, INT, INT)

    @cached_property
    def align(self) -> Callable[..., bool]:
        return self._entry(steps.align_step, INT, INT, BOOL, BOOL, INT)

    @cached_property
    def play(self) -> Callable[..., int]:
        return self._entry(steps.play, BLOCK, PLAYED, BOOL)

    @cached_property
    def _replace(self) -> Any:
        return self._entry(steps.replace, given(types.int32), INT)
