"""The population referential game's steps. torch is imported only when a population starts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from learning.divergence import paper_divergences, utterances
from learning.game import Block, Outcome, Played, Setup, Turn
from learning.learner import Arrays, Learner
from learning.neural.experience import Episodes, Situations
from learning.neural.settings import NeuralSettings

if TYPE_CHECKING:
    from learning.neural.population import NeuralPopulation

FIRST_ROW = np.zeros(1, np.int64)


class Neural(NeuralSettings, Learner):
    """Speakers and listeners with a small network each, trained by PPO on success alone.

    The speaker sees the topic and says a token. The listener sees the scene and the token, and
    points. No parameter or gradient passes between agents. It needs torch. For example:

        Scenario(world=Classes(), learner=Neural(vocabulary=10, advising=True))
    """

    kind: ClassVar[str] = "neural"
    default_world: ClassVar[str | None] = "classes"

    def start(self, setup: Setup) -> NeuralPopulation:
        return self._population(setup, None)

    def speak(self, state: NeuralPopulation, turn: Turn) -> int:
        choice = _choose(state, turn, True, _topic(state, turn))
        # A listener who is asked for its own word still has to learn from its pointing.
        if turn.speaking:
            turn.memory = choice
        return int(choice[0])

    def interpret(self, state: NeuralPopulation, turn: Turn, word: int) -> int:
        turn.memory = _choose(state, turn, False, _scene(state, turn, word))
        return int(turn.memory[0])

    def align(self, state: NeuralPopulation, turn: Turn, word: int, outcome: Outcome) -> None:
        episode = _episode(state, turn, word, outcome == Outcome.SUCCESS)
        state.remember(turn.speaking, episode, FIRST_ROW, _one(turn.agent), own=True)

    def save(self, state: NeuralPopulation) -> Arrays:
        return state.save()

    def load(self, setup: Setup, arrays: Arrays) -> NeuralPopulation:
        return self._population(setup, arrays)

    def grow(self, state: NeuralPopulation, setup: Setup) -> NeuralPopulation:
        state.grow(setup)
        return state

    def forget(self, state: NeuralPopulation, agents: NDArray[np.int32]) -> None:
        for side in state.sides.values():
            side.forget(agents)

    def play_block(self, state: NeuralPopulation, block: Block, played: Played) -> int:
        state.play(block, played)
        return len(block.speaker)

    @property
    def update_every(self) -> int:
        return self.rollout

    def update(self, state: NeuralPopulation, random: np.random.Generator) -> None:
        state.update()

    @property
    def advises(self) -> bool:
        return self.advising

    def advice(self, state: NeuralPopulation, turn: Turn, word: int) -> Arrays:
        return _episode(state, turn, word, True)._asdict() | {"speaking": np.array([turn.speaking])}

    def hear(self, state: NeuralPopulation, agent: int, advice: Arrays) -> None:
        episode = Episodes(*(advice[name] for name in Episodes._fields))
        state.remember(bool(advice["speaking"][0]), episode, FIRST_ROW, _one(agent), own=False)

    def hear_block(
        self,
        state: NeuralPopulation,
        speaking: bool,
        games: NDArray[np.int64],
        agents: NDArray[np.int32],
    ) -> None:
        state.remember(speaking, state.latest[speaking], games, agents, own=False)

    @property
    def fixed_vocabulary(self) -> int:
        return self.vocabulary

    def summarise_test(self, games: pl.DataFrame | None) -> dict[str, Any]:
        if games is None or (speech := utterances(games)).is_empty():
            return {"divergence": None}
        return {"divergence": paper_divergences(speech, self.vocabulary).row(0, named=True)}

    def candidates(self, state: NeuralPopulation, turn: Turn) -> pl.DataFrame | None:
        if not state.setup.speaks[turn.agent]:
            return None
        policy = state.policy(True, _one(turn.agent), _topic(state, turn))[0]
        tokens = pl.DataFrame(
            {"word": np.arange(len(policy), dtype=np.int32), "probability": policy}
        )
        return tokens.sort("probability", descending=True, maintain_order=True)

    def _population(self, setup: Setup, saved: Arrays | None) -> NeuralPopulation:
        try:
            from learning.neural.population import NeuralPopulation
        except ModuleNotFoundError as error:
            if error.name != "torch":
                raise
            raise ValueError(
                'The neural learner needs torch. In a clone of koinesim: pip install ".[neural]"'
            ) from error
        return NeuralPopulation(self, setup, saved)


def _one(value: int) -> NDArray[np.int32]:
    return np.array([value], np.int32)


def _topic(state: NeuralPopulation, turn: Turn) -> Situations:
    return state.topics(turn.percepts[None, turn.topic], turn.readable[None], _one(turn.place))


def _scene(state: NeuralPopulation, turn: Turn, word: int) -> Situations:
    inputs = state.encode(turn.percepts[None], turn.readable[None])
    return Situations(inputs, _one(len(turn.percepts)), _one(word))


def _choose(
    state: NeuralPopulation, turn: Turn, speaking: bool, situation: Situations
) -> NDArray[np.float64]:
    """The action taken, and its probability: the policy may have changed by the game's end."""
    action, probability = state.act(speaking, _one(turn.agent), situation, np.array([turn.draw]))
    return np.array([action[0], probability[0]], np.float64)


def _episode(state: NeuralPopulation, turn: Turn, word: int, success: bool) -> Episodes:
    if turn.memory is None:
        raise TypeError("A subclass of Neural must call super() in `speak` and `interpret`")
    return Episodes(
        np.array([turn.game], np.int64),
        *(_topic(state, turn) if turn.speaking else _scene(state, turn, word)),
        action=turn.memory[:1].astype(np.int32),
        probability=turn.memory[1:].astype(np.float32),
        reward=np.array([success], np.float32),
    )
