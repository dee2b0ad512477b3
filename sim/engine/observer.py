"""Watching the steps of games without changing them, as a replay does."""

from typing import Any, Literal, Protocol

from learning import Outcome, Turn
from sim.games.steps import Align, Interpret, Speak

Step = Literal["speak", "interpret", "align"]


class StepObserver(Protocol):
    """Is told of each step of each game. While there is one, games are played as messages."""

    def before(self, step: Step, turn: Turn) -> None:
        """An agent is about to take this step."""

    def after(self, step: Step, turn: Turn, answer: int | None) -> None:
        """The step has returned this word or position."""

    def ended(self, game: int, word: int, outcome: Outcome) -> None:
        """A game is over."""


def observed(
    observer: StepObserver, speak: Speak, interpret: Interpret, align: Align
) -> tuple[Speak, Interpret, Align]:
    """Return the same steps, which now tell the observer."""

    def telling(step: Step, function: Any) -> Any:
        def told(state: Any, turn: Turn, *arguments: Any) -> Any:
            observer.before(step, turn)
            answer = function(state, turn, *arguments)
            observer.after(step, turn, answer)
            return answer

        return told

    return telling("speak", speak), telling("interpret", interpret), telling("align", align)
