"""The naming learner's settings and steps."""

from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field

from learning.learner import Arrays, Learner
from learning.presets import Preset, lexicons, preset_words, spell
from learning.turn import UNKNOWN, Outcome, Setup, Turn

if TYPE_CHECKING:
    from learning.naming.population import NamingPopulation


class Naming(Learner):
    """Agents name one object. On success both keep only the word; else the listener adds it.

    This is the minimal naming game of Baronchelli and others (2006). It is played without a world.

        Scenario(learner=Naming(beta=0.5, preset={"tea": 0.7, "chai": 0.3}), games=10_000)
    """

    kind: ClassVar[str] = "naming"
    compiled: ClassVar[bool] = True
    _compiled_in: ClassVar[str] = "learning.naming.steps"
    default_world: ClassVar[str | None] = None
    gauges: ClassVar[tuple[str, ...]] = ("total_words", "distinct_words")

    beta: float = Field(default=1.0, ge=0, le=1)
    """The chance that a success makes the players drop their other words. One coin decides."""
    updates: Literal["both", "listener", "speaker"] = "both"
    """Who drops its other words after a success."""
    preset: Preset = None
    """The starting words: one for all, a list with one per community, or a share for each word."""
    stop_at_consensus: bool = True
    """Whether the run ends once all agents hold the same single word and no event is to come."""

    @property
    def speaker_updates(self) -> bool:
        """Whether a speaker drops its other words after a success."""
        return self.updates != "listener"

    @property
    def listener_updates(self) -> bool:
        """Whether a listener drops its other words after a success."""
        return self.updates != "speaker"

    def shared_settings(self) -> set[str]:
        return {"stop_at_consensus"}

    def start(self, setup: Setup) -> "NamingPopulation":
        presets = list(preset_words([group.preset for group in self.variants(setup)], setup))
        # numba is slow to import, so it waits until a population needs it.
        from learning.naming.population import blank

        state = self.load(setup, blank())
        for agents, form in presets:
            state.teach(agents, form)
        return state

    def speak(self, state: "NamingPopulation", turn: Turn) -> int:
        agent = turn.agent
        while (word := state.speak(state.address, agent, turn.draw, turn.learning)) == state.FULL:
            state.make_room(agent, agent)
        return word

    def interpret(self, state: "NamingPopulation", turn: Turn, word: int) -> int:
        return 0 if state.knows(state.address, turn.agent, word) else UNKNOWN

    def align(self, state: "NamingPopulation", turn: Turn, word: int, outcome: Outcome) -> None:
        agent, success = turn.agent, outcome == Outcome.SUCCESS
        drops = success and (self.speaker_updates if turn.speaking else self.listener_updates)
        drops = drops and (self.beta == 1 or turn.shared_draw < self.beta)
        adopts = not (success or turn.speaking)
        while state.align(state.address, agent, word, drops, adopts, turn.game) == state.FULL:
            state.make_room(agent, agent)

    def save(self, state: "NamingPopulation") -> Arrays:
        return state.save()

    def load(self, setup: Setup, arrays: Arrays) -> "NamingPopulation":
        from learning.naming.population import NamingPopulation

        return NamingPopulation(setup, arrays)

    def grow(self, state: "NamingPopulation", setup: Setup) -> "NamingPopulation":
        state.admit(setup)
        return state

    def forget(self, state: "NamingPopulation", agents: NDArray[np.int32]) -> None:
        state.forget(agents)

    def teach(self, state: "NamingPopulation", agents: NDArray[np.int32], form: str) -> None:
        state.teach(agents, form)

    def read_gauges(self, state: "NamingPopulation") -> tuple[int, ...]:
        return state.gauges

    def settled(self, state: "NamingPopulation") -> bool:
        return self.stop_at_consensus and state.consensus is not None

    def forms(self, state: "NamingPopulation", words: NDArray[np.int32]) -> list[str]:
        return spell(state.given, words)

    def summary(self, state: "NamingPopulation") -> dict[str, Any]:
        return {"consensus_game": state.consensus}

    def tables(
        self, state: "NamingPopulation", agents: NDArray[np.int32]
    ) -> dict[str, pl.DataFrame]:
        lengths, words = state.lists.contents(agents)
        return lexicons(np.repeat(agents, lengths), words)
