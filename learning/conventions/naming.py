"""The minimal naming game.

To begin a learner of your own, copy this file, take out `kind`, and import from `learning` itself.
"""

from typing import ClassVar, Literal

from pydantic import Field

from learning.conventions.convention import Convention
from learning.learner import State
from learning.turn import NO_WORD, UNKNOWN, Outcome, Turn


class Naming(Convention):
    """Agents name one object. On success both keep only the word; else the listener adds it.

    This is the minimal naming game of Baronchelli and others (2006). It is played without a world.

        Scenario(learner=Naming(beta=0.5, preset={"tea": 0.7, "chai": 0.3}), games=10_000)
    """

    kind: ClassVar[str] = "naming"
    compiled: ClassVar[bool] = True
    gauges: ClassVar[tuple[str, ...]] = ("total_words", "distinct_words")

    beta: float = Field(default=1.0, ge=0, le=1)
    """The chance that a success makes the players drop their other words. One coin decides."""
    updates: Literal["both", "listener", "speaker"] = "both"
    """Who drops its other words after a success."""

    @property
    def speaker_updates(self) -> bool:
        """Whether a speaker drops its other words after a success."""
        return self.updates != "listener"

    @property
    def listener_updates(self) -> bool:
        """Whether a listener drops its other words after a success."""
        return self.updates != "speaker"

    def speak(self, state: State, turn: Turn) -> int:
        """Say a random word of the inventory, after inventing one if that is empty."""
        vocabulary = state["vocabulary"]
        words = vocabulary.words(turn.agent)
        if len(words) > 0:
            return int(words[int(turn.draw * len(words))])
        if not turn.learning:
            return NO_WORD
        word: int = vocabulary.coin()
        vocabulary.add(turn, word)
        return word

    def interpret(self, state: State, turn: Turn, word: int) -> int:
        """Point to the one object if the word is known."""
        return 0 if state["vocabulary"].holds(turn.agent, word) else UNKNOWN

    def align(self, state: State, turn: Turn, word: int, outcome: Outcome) -> None:
        """After a success, keep only the word. After a failure, the listener adds it."""
        vocabulary = state["vocabulary"]
        vocabulary.note_game(turn)
        if outcome == Outcome.SUCCESS:
            updates = self.speaker_updates if turn.speaking else self.listener_updates
            if updates and (self.beta == 1 or turn.shared_draw < self.beta):
                vocabulary.add(turn, word, keep=1)
        # With latency, an overlapping game may have taught the word in the meantime.
        elif not turn.speaking and not vocabulary.holds(turn.agent, word):
            vocabulary.add(turn, word)

    def read_gauges(self, state: State) -> tuple[int, ...]:
        return state["vocabulary"].total, state["vocabulary"].distinct
