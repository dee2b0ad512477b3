"""The name game of the experiments with people, in which both players name at once."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field, field_validator

from learning.conventions.best_response import BestResponse
from learning.learner import State
from learning.turn import NO_WORD, UNKNOWN, Outcome, Setup, Turn

NEVER = 2**31
"""More copies than any memory holds."""


class NameGame(BestResponse):
    """Both players name one object at once, and succeed if they agree.

    Each remembers the names of its last partners, and takes its own from those. This is the game
    of Centola and Baronchelli (2015). A preset word fills an agent's whole memory.

        Scenario(learner=NameGame(memory=12, choice="commonest", names=["ada", "bea"]))
    """

    kind: ClassVar[str] = "name-game"

    choice: Literal["sample", "commonest", "threshold"] = "commonest"
    """A random name in memory, the commonest, or that only once it has enough copies."""
    names: list[str] = Field(default=[])
    """What an agent with an empty memory chooses from. Without any, it invents a name."""

    @field_validator("names")
    @classmethod
    def _differ(cls, names: list[str]) -> list[str]:
        if "" in names or len(set(names)) < len(names):
            raise ValueError("each name must be given once, and none can be empty")
        return names

    @property
    def enough(self) -> int:
        """The copies that the commonest name needs to be chosen, in place of a random one."""
        if self.choice == "threshold" and self.memory > 1:
            return max(math.ceil(self.memory - self.memory / math.log(self.memory)), 1)
        return NEVER if self.choice == "sample" else 1

    def blank(self, setup: Setup) -> State:
        state = super().blank(setup)
        words = [state["vocabulary"].word(name) for name in self.names]
        return state | {"names": np.array(words, np.int32)}

    def shared_settings(self) -> set[str]:
        return super().shared_settings() | {"names"}

    def speak(self, state: State, turn: Turn) -> int:
        heard, names = state["vocabulary"].words(turn.agent), state["names"]
        if len(heard) == 0 and len(names) > 0:
            return int(names[int(turn.draw * len(names))])
        if len(heard) == 0:
            return int(state["vocabulary"].coin()) if turn.learning else NO_WORD
        most, ties, place = 0, 0, 0
        while len(heard) - place >= max(most, self.enough):
            copies = self.copies(heard, place)
            if 2 * copies > len(heard) and copies >= self.enough:
                return int(heard[place])
            if copies > most:
                most, ties = copies, 0
            ties, place = ties + int(copies == most), place + 1
        if most < self.enough:
            return int(heard[int(turn.draw * len(heard))])
        skipped, place = int(turn.draw * ties), -1
        while skipped >= 0:
            place += 1
            skipped -= int(self.copies(heard, place) == most)
        return int(heard[place])

    def copies(self, heard: Sequence[int], place: int) -> int:
        """Count the name at a place from there on. Only its first place gets its full count."""
        name, copies = heard[place], 0
        for later, other in enumerate(heard):
            copies += int(other == name) & int(later >= place)
        return copies

    def reply(self, state: State, turn: Turn, word: int) -> int:
        return self.speak(state, turn)

    def interpret(self, state: State, turn: Turn, word: int) -> int:
        return 0 if turn.reply == word else UNKNOWN

    def align(self, state: State, turn: Turn, word: int, outcome: Outcome) -> None:
        heard = turn.reply if turn.speaking else word
        if heard != NO_WORD:
            state["vocabulary"].add(turn, heard, keep=self.memory)

    def observe(self, state: State) -> dict[str, Any]:
        """`leading_share` is the commonest name's share of all that the agents remember."""
        counts = state["vocabulary"].counts()
        return {"leading_share": counts.max() / counts.sum() if counts.any() else np.nan}
