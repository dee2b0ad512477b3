"""The voter model."""

from typing import ClassVar

from learning.conventions.convention import Convention
from learning.learner import State
from learning.turn import NO_WORD, UNKNOWN, Outcome, Setup, Turn


class Voter(Convention):
    """Each agent holds one word, and a listener takes the speaker's.

    An agent that `preset` leaves out starts with a word of its own. A newcomer has none, until it
    hears one or has to speak. The game is played without a world.

        Scenario(learner=Voter(preset={"tea": 0.7, "chai": 0.3}), games=100_000)
    """

    kind: ClassVar[str] = "voter"
    compiled: ClassVar[bool] = True

    def start(self, setup: Setup) -> State:
        state = super().start(setup)
        state["vocabulary"].coin_for_silent()
        return state

    def speak(self, state: State, turn: Turn) -> int:
        vocabulary = state["vocabulary"]
        if len(vocabulary.words(turn.agent)) == 0 and turn.learning:
            vocabulary.add(turn, vocabulary.coin())
        words = vocabulary.words(turn.agent)
        return int(words[0]) if len(words) > 0 else NO_WORD

    def interpret(self, state: State, turn: Turn, word: int) -> int:
        return 0 if state["vocabulary"].holds(turn.agent, word) else UNKNOWN

    def align(self, state: State, turn: Turn, word: int, outcome: Outcome) -> None:
        if not turn.speaking:
            state["vocabulary"].add(turn, word, keep=1)
