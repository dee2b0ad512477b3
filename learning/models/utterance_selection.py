"""The utterance selection model of language change."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from learning.learner import Learner, State
from learning.turn import UNKNOWN, Outcome, Setup, Turn

NEGLIGIBLE = 1e-100
"""A share below this is 0. Left to shrink, it would reach floats that processors are slow at."""


class UtteranceSelection(Learner):
    """Each agent uses the first of two variants with a chance x, which follows what is uttered.

    This is the model of Baxter, Blythe, Croft and McKane (2006). Both players utter some tokens. A
    word is the number of those that are the first variant, and a game succeeds if the two agree.

        Scenario(learner=UtteranceSelection(share=0.3), events=[Record(every=1000)])
    """

    kind: ClassVar[str] = "utterance-selection"
    compiled: ClassVar[bool] = True
    default_world: ClassVar[str | None] = None
    main_measures: ClassVar[tuple[str, ...]] = ("x", "variation")

    share: float = Field(default=0.5, ge=0, le=1)
    """The x with which an agent starts."""
    length: int = Field(default=10, ge=1, le=10_000)
    """T: how many tokens each player utters in a game."""
    rate: float = Field(default=0.1, ge=0, allow_inf_nan=False)
    """λ: the weight of a player's own tokens, where its x so far has 1."""
    influence: float = Field(default=1.0, ge=0, allow_inf_nan=False)
    """H: the weight of the partner's tokens, where the player's own have 1."""

    def start(self, setup: Setup) -> State:
        if setup.channels:
            raise ValueError("this learner has one object and no sensors: leave out `world`")
        return {"x": np.array([group.share for group in self.variants(setup)])[setup.group]}

    def shared_settings(self) -> set[str]:
        return {"length"}

    def speak(self, state: State, turn: Turn) -> int:
        x, first = state["x"][turn.agent], 0
        for _ in range(self.length):
            first += int(turn.random() < x)
        return first

    def reply(self, state: State, turn: Turn, word: int) -> int:
        return self.speak(state, turn)

    def interpret(self, state: State, turn: Turn, word: int) -> int:
        return 0 if turn.reply == word else UNKNOWN

    def align(self, state: State, turn: Turn, word: int, outcome: Outcome) -> None:
        own, other = (word, turn.reply) if turn.speaking else (turn.reply, word)
        uttered = own / self.length + self.influence * (other / self.length)
        x = (state["x"][turn.agent] + self.rate * uttered) / (1 + self.rate * (1 + self.influence))
        state["x"][turn.agent] = x if x > NEGLIGIBLE else 0.0

    def observe(self, state: State) -> dict[str, Any]:
        """Each agent's `x`, and its `variation`, x(1 - x), which is 0 once a variant has won."""
        return {"x": state["x"], "variation": state["x"] * (1 - state["x"])}

    @property
    def fixed_vocabulary(self) -> int:
        return self.length + 1

    def forms(self, state: State, words: NDArray[np.int32]) -> list[str]:
        return [f"{word} of {self.length}" for word in words]
