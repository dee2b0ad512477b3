"""Best response to the words last heard."""

from typing import ClassVar

from pydantic import Field

from learning.conventions.convention import Convention, State
from learning.turn import NO_WORD, UNKNOWN, Outcome, Turn


class BestResponse(Convention):
    """An agent says the commonest of the last words that it heard. Only listeners remember.

    This is the model of Centola, Becker, Brackbill and Baronchelli (2018). A game succeeds if the
    listener would have said the same. Ties are broken at random, and a preset word fills an agent's
    whole memory. The game is played without a world.

        Scenario(learner=BestResponse(memory=12, preset="tea"), games=100_000)
    """

    kind: ClassVar[str] = "best-response"

    memory: int = Field(default=12, ge=1, le=1000)
    """How many words an agent remembers."""

    @property
    def span(self) -> int:
        return self.memory

    def speak(self, state: State, turn: Turn) -> int:
        if state["heard"][turn.agent, 0] == NO_WORD and turn.learning:
            self.invent(state, turn)
        return self.commonest(state, turn)

    def interpret(self, state: State, turn: Turn, word: int) -> int:
        return 0 if self.commonest(state, turn) == word else UNKNOWN

    def align(self, state: State, turn: Turn, word: int, outcome: Outcome) -> None:
        if not turn.speaking:
            self.note(state, turn, word)

    def commonest(self, state: State, turn: Turn) -> int:
        """Return the agent's best response, or `NO_WORD` if it has heard nothing."""
        heard = state["heard"][turn.agent]
        best, most, ties, draw = NO_WORD, 0, 0, turn.draw
        for place in range(self.memory):
            if heard[place] == NO_WORD or self.memory - place < most:
                break
            # Only a word's first place gets its full count, so only that can lead or tie.
            count = 0
            for later in range(place, self.memory):
                count += int(heard[later] == heard[place])
            if count > most:
                best, most, ties = int(heard[place]), count, 1
            elif count == most:
                # Each of the tied words wins equally often. What is left of the draw is uniform.
                ties += 1
                draw *= ties
                best = int(heard[place]) if draw < 1 else best
                draw -= int(draw)
        return best
