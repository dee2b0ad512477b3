"""Best response to the words last heard."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from learning.conventions.convention import Convention
from learning.learner import Arrays, State
from learning.turn import NO_WORD, UNKNOWN, Outcome, Setup, Turn


class BestResponse(Convention):
    """An agent says the commonest of the last words that it heard. Only listeners remember.

    This is the model of Centola, Becker, Brackbill and Baronchelli (2018). A game succeeds if the
    listener would have said the same. Ties are broken at random, and a preset word fills an agent's
    whole memory. The game is played without a world.

        Scenario(learner=BestResponse(memory=12, preset="tea"), games=100_000)
    """

    kind: ClassVar[str] = "best-response"
    compiled: ClassVar[bool] = True

    memory: int = Field(default=12, ge=1, le=1000)
    """How many words an agent remembers."""

    def speak(self, state: State, turn: Turn) -> int:
        vocabulary = state["vocabulary"]
        if len(vocabulary.words(turn.agent)) == 0 and turn.learning:
            vocabulary.add(turn, vocabulary.coin())
        return self.commonest(state, turn)

    def interpret(self, state: State, turn: Turn, word: int) -> int:
        return 0 if self.commonest(state, turn) == word else UNKNOWN

    def align(self, state: State, turn: Turn, word: int, outcome: Outcome) -> None:
        if not turn.speaking:
            state["vocabulary"].add(turn, word, keep=self.memory)

    def commonest(self, state: State, turn: Turn) -> int:
        """Return the agent's best response, or `NO_WORD` if it has heard nothing."""
        heard = state["vocabulary"].words(turn.agent)
        best, most, ties, draw = NO_WORD, 0, 0, turn.draw
        for place in range(len(heard) - 1, -1, -1):
            if place + 1 < most:
                break
            # Only a word's latest place gets its full count, so only that can lead or tie.
            count = 0
            for earlier in range(place + 1):
                count += int(heard[earlier] == heard[place])
            if count > most:
                best, most, ties = int(heard[place]), count, 1
            elif count == most:
                # Each of the tied words wins equally often. What is left of the draw is uniform.
                ties += 1
                draw *= ties
                best = int(heard[place]) if draw < 1 else best
                draw -= int(draw)
        return best

    # A taught word fills the memory, whose length can differ between groups.

    def teach(self, state: State, agents: NDArray[np.int32], form: str) -> None:
        state["vocabulary"].teach(agents, form, times=state["memory"][agents])

    def _by_group(self, setup: Setup) -> Arrays:
        return {"memory": np.array([group.memory for group in self.variants(setup)], np.int32)}

    def load(self, setup: Setup, arrays: Arrays) -> Any:
        self.retune(state := super().load(setup, arrays), setup)
        return state

    def fixed_settings(self) -> set[str]:
        return super().fixed_settings() - {"memory"}

    def retune(self, state: State, setup: Setup) -> None:
        state["memory"] = self._by_group(setup)["memory"][setup.group]
