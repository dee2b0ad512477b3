"""The naming learner's settings and steps."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field

from learning.forms import pronounce
from learning.game import Block, Outcome, Played, Setup, Turn
from learning.learner import Arrays, Learner

if TYPE_CHECKING:
    from learning.naming.population import NamingPopulation

Form = Annotated[str, Field(min_length=1)]


class Naming(Learner):
    """Agents name one object. On success both keep only the word; else the listener adds it.

    This is the minimal naming game of Baronchelli and others (2006). It is played without a world.

        Scenario(learner=Naming(preset="tea"), games=10_000)
    """

    kind: ClassVar[str] = "naming"
    default_world: ClassVar[str | None] = None
    gauges: ClassVar[tuple[str, ...]] = ("total_words", "distinct_words")

    preset: Form | tuple[Form, ...] | None = None
    """The word that agents start with: one form for all, or a list with one per community."""
    stop_at_consensus: bool = True
    """Whether the run ends once all agents hold the same single word and no event is to come."""

    def start(self, setup: Setup) -> "NamingPopulation":
        # numba is slow to import, so it waits until a population needs it.
        from learning.naming.population import blank

        self._check(setup)
        state = self.load(setup, blank())
        if isinstance(self.preset, str):
            state.teach(np.arange(setup.agents, dtype=np.int32), self.preset)
        elif self.preset is not None:
            for community, form in enumerate(self.preset):
                state.teach(np.flatnonzero(setup.community == community).astype(np.int32), form)
        return state

    def speak(self, state: "NamingPopulation", turn: Turn) -> int:
        return state.speak(state.inventories, turn.agent, turn.draw, turn.learning)

    def interpret(self, state: "NamingPopulation", turn: Turn, word: int) -> int:
        return state.interpret(state.inventories, turn.agent, word)

    def align(self, state: "NamingPopulation", turn: Turn, word: int, outcome: Outcome) -> None:
        agent, success = turn.agent, outcome == Outcome.SUCCESS
        while not state.align(state.inventories, agent, word, success, turn.speaking, turn.game):
            state.make_room(agent, agent)

    def play_block(self, state: "NamingPopulation", block: Block, played: Played) -> int:
        state.make_room(block.speaker[0], block.listener[0])
        return state.play(state.inventories, block, played, self.stop_at_consensus)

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
        _, total, distinct, *_ = state.tally.item(0)
        return total, distinct

    def settled(self, state: "NamingPopulation") -> bool:
        return self.stop_at_consensus and state.consensus is not None

    def forms(self, state: "NamingPopulation", words: NDArray[np.int32]) -> list[str]:
        given = {word: form for form, word in state.given.items()}
        spelt = zip(words.tolist(), pronounce(words), strict=True)
        return [given.get(word, form) for word, form in spelt]

    def summary(self, state: "NamingPopulation") -> dict[str, Any]:
        return {"consensus_game": state.consensus}

    def tables(
        self, state: "NamingPopulation", agents: NDArray[np.int32]
    ) -> dict[str, pl.DataFrame]:
        from learning.jit.lists import contents

        lengths, words = contents(state.inventories.lists, agents)
        owners = np.repeat(agents, lengths).astype(np.int32)
        order = np.lexsort((words, owners))
        return {"lexicons": pl.DataFrame({"agent": owners[order], "word": words[order]})}

    def _check(self, setup: Setup) -> None:
        if setup.channels:
            raise ValueError("the naming learner has one object and no sensors: leave out `world`")
        communities = setup.places if (setup.community >= 0).any() else 0
        if isinstance(self.preset, tuple) and len(self.preset) != communities:
            raise ValueError(
                f"learner.preset lists {len(self.preset)} words for {communities} communities: "
                "give one word per community, or a single word for all"
            )
