"""The population referential game's steps, one turn at a time."""

from typing import ClassVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from learning.learner import Arrays, Learner
from learning.neural import single_turn
from learning.neural.messages import END, to_tokens
from learning.neural.player import NeuralPlayer
from learning.neural.population import NeuralPopulation
from learning.neural.settings import (
    LONG_ROLLOUT,
    MANY_AGENTS,
    SHARED,
    SHORT_ROLLOUT,
    NeuralSettings,
)
from learning.open_games import Player
from learning.turn import Outcome, Setup, Turn

BATCHED = "speak", "interpret", "align", "advice", "hear", "read_gauges", "settled"
"""The methods that the block path plays in batches, unless a subclass overrides one."""


class Neural(NeuralSettings, Learner):
    """Speakers and listeners with a small network each, trained on their own games.

    The speaker sees the topic and says one token, or several. The listener sees the scene and the
    message, and points. No parameter or gradient passes between agents. For example:

        Scenario(world=Attributes(), learner=Neural(length=4, vocabulary=10))
    """

    kind: ClassVar[str] = "neural"
    reports_divergence: ClassVar[bool] = True
    default_world: ClassVar[str | None] = "classes"

    def start(self, setup: Setup) -> NeuralPopulation:
        return NeuralPopulation(self.variants(setup), setup, None)

    def speak(self, state: NeuralPopulation, turn: Turn) -> int:
        choice = single_turn.act(state, turn, None, self.greedy)
        # A listener who is asked for its own word still has to learn from its pointing.
        if turn.speaking:
            turn.memory = choice
        return int(choice[0])

    def interpret(self, state: NeuralPopulation, turn: Turn, word: int) -> int:
        turn.memory = single_turn.act(state, turn, word, self.greedy)
        return int(turn.memory[0])

    def align(self, state: NeuralPopulation, turn: Turn, word: int, outcome: Outcome) -> None:
        single_turn.learn(state, turn, word, outcome == Outcome.SUCCESS)

    def player(self, setup: Setup) -> Player | None:
        if any(getattr(type(self), step) is not getattr(Neural, step) for step in BATCHED):
            return None
        return NeuralPlayer(self.variants(setup), setup)

    def shared_settings(self) -> set[str]:
        return SHARED

    def fixed_settings(self) -> set[str]:
        return SHARED

    def retune(self, state: NeuralPopulation, setup: Setup) -> None:
        state.settings, state.variants, state.setup = self, self.variants(setup), setup

    def save(self, state: NeuralPopulation) -> Arrays:
        return state.save()

    def load(self, setup: Setup, arrays: Arrays) -> NeuralPopulation:
        return NeuralPopulation(self.variants(setup), setup, arrays)

    def grow(self, state: NeuralPopulation, setup: Setup) -> NeuralPopulation:
        state.grow(setup)
        return state

    def forget(self, state: NeuralPopulation, agents: NDArray[np.int32]) -> None:
        for side in state.sides.values():
            side.forget(agents)

    @property
    def update_every(self) -> int:
        return self.rollout or SHORT_ROLLOUT

    def update_interval(self, founders: int) -> int:
        # Each of many agents waits longer than that for a batch, and fewer updates take less time.
        longer = not self.rollout and self.update_every == SHORT_ROLLOUT and founders >= MANY_AGENTS
        return LONG_ROLLOUT if longer else self.update_every

    def update(self, state: NeuralPopulation, random: np.random.Generator) -> None:
        state.update()

    @property
    def advises(self) -> bool:
        return self.advising

    def advice(self, state: NeuralPopulation, turn: Turn, word: int) -> Arrays:
        return single_turn.advice(state, turn, word)

    def hear(self, state: NeuralPopulation, agent: int, advice: Arrays) -> None:
        single_turn.hear(state, agent, advice)

    @property
    def fixed_vocabulary(self) -> int | None:
        return self.vocabulary if self.length == 1 else None

    def tokens(self, words: NDArray[np.int32]) -> list[list[int]] | None:
        if self.length == 1 and not self.end_token:
            return None
        messages: list[list[int]] = to_tokens(words, self.vocabulary, self.length).tolist()
        return [[t for t in each if t != END] for each in messages] if self.end_token else messages

    def forms(self, state: NeuralPopulation, words: NDArray[np.int32]) -> list[str]:
        if (messages := self.tokens(words)) is None:
            return super().forms(state, words)
        return [" ".join(map(str, tokens)) or "(silence)" for tokens in messages]

    def candidates(self, state: NeuralPopulation, turn: Turn) -> pl.DataFrame | None:
        if not state.setup.speaks[turn.agent]:
            return None
        words, probability = single_turn.likeliest(state, turn)
        return pl.DataFrame({"word": words, "probability": probability})
