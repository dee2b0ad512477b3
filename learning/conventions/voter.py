"""The voter model."""

from typing import ClassVar

import numpy as np

from learning.conventions.convention import NEVER, Convention, State
from learning.turn import NO_WORD, UNKNOWN, Outcome, Setup, Turn


class Voter(Convention):
    """Each agent holds one word, and a listener takes the speaker's.

    An agent that `preset` leaves out starts with a word of its own. A newcomer has none, until it
    hears one or has to speak. The game is played without a world.

        Scenario(learner=Voter(preset={"tea": 0.7, "chai": 0.3}), games=100_000)
    """

    kind: ClassVar[str] = "voter"

    def start(self, setup: Setup) -> State:
        state = super().start(setup)
        undecided = np.flatnonzero(state["heard"][:, 0] == NO_WORD)
        state["heard"][undecided, 0] = state["next_word"] + np.arange(len(undecided))
        state["next_word"] += len(undecided)
        state["silent"], state["consensus"] = 0, NEVER
        return self.load(setup, state)

    def speak(self, state: State, turn: Turn) -> int:
        if state["heard"][turn.agent, 0] == NO_WORD and turn.learning:
            self.invent(state, turn)
        return int(state["heard"][turn.agent, 0])

    def interpret(self, state: State, turn: Turn, word: int) -> int:
        return 0 if state["heard"][turn.agent, 0] == word else UNKNOWN

    def align(self, state: State, turn: Turn, word: int, outcome: Outcome) -> None:
        if not turn.speaking:
            self.note(state, turn, word)
