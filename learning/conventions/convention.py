"""What the games about one object share: presets, committed words and consensus."""

from typing import Any, ClassVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from learning.learner import Arrays, Learner, State
from learning.presets import Preset, preset_words
from learning.turn import Setup
from learning.vocabulary import Vocabulary


class Convention(Learner):
    """The base of learners that name one object, and keep their words in `state["vocabulary"]`.

    A subclass writes `speak`, `interpret` and `align`, as `Naming` does. It then has presets,
    `Commit(word=)`, a stop at consensus, and lexicons in the run folder.

        class Stubborn(Convention):
            def interpret(self, state, turn, word):
                return 0 if state["vocabulary"].holds(turn.agent, word) else UNKNOWN
            ...
    """

    default_world: ClassVar[str | None] = None
    gauges: ClassVar[tuple[str, ...]] = ("distinct_words",)

    preset: Preset = None
    """The starting words: one for all, a list with one per community, or a share for each word."""
    stop_at_consensus: bool = True
    """Whether the run ends once all agents know only one word and no event is to come."""

    def shared_settings(self) -> set[str]:
        return {"stop_at_consensus"}

    def blank(self, setup: Setup) -> State:
        """Return the state before any preset is taught. Add your own arrays here."""
        return {"vocabulary": Vocabulary.of(setup)}

    def start(self, setup: Setup) -> State:
        if setup.channels:
            raise ValueError("this learner has one object and no sensors: leave out `world`")
        state = self.blank(setup)
        for agents, form in preset_words([group.preset for group in self.variants(setup)], setup):
            self.teach(state, agents, form)
        return state

    def load(self, setup: Setup, arrays: Arrays) -> Any:
        state = super().load(setup, arrays)
        if "vocabulary" not in state:
            raise ValueError("the saved state has no vocabulary")
        return state

    def teach(self, state: State, agents: NDArray[np.int32], form: str) -> None:
        state["vocabulary"].teach(agents, form)

    def read_gauges(self, state: State) -> tuple[int, ...]:
        return (state["vocabulary"].distinct,)

    def settled(self, state: State) -> bool:
        return self.stop_at_consensus and state["vocabulary"].agreed

    def summary(self, state: State) -> dict[str, Any]:
        return {"consensus_game": state["vocabulary"].consensus_game}

    def tables(self, state: State, agents: NDArray[np.int32]) -> dict[str, pl.DataFrame]:
        return {"lexicons": state["vocabulary"].lexicons(agents)}
