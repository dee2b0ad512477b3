"""The population referential game's steps, one turn at a time."""

from typing import ClassVar

import numpy as np
import polars as pl

from learning.learner import Arrays, Learner
from learning.neural.actions import END, GREEDY, to_tokens, to_words
from learning.neural.inputs import Percepts
from learning.neural.player import NeuralPlayer
from learning.neural.population import NeuralPopulation, loaded
from learning.neural.settings import LONG_ROLLOUT, NeuralSettings
from learning.open_games import Player
from learning.turn import Outcome, Setup, Turn
from sim.core.arrays import Floats, Ids, copied

SHORT_ROLLOUT, MANY_AGENTS = 256, 32
SHARED = {
    *("vocabulary", "length", "end_token", "advising", "knows_place", "community"),
    *("hidden", "activation", "speaker", "listener", "device", "rollout"),
}
"""The settings that are the same for all groups of agents."""
BEAM = 100
"""How many messages are followed in the search for the likeliest."""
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
        seed = int(setup.random.integers(2**63))
        return NeuralPopulation(self.variants(setup), setup, seed).admit(setup)

    def speak(self, state: NeuralPopulation, turn: Turn) -> int:
        choice = self._act(state, turn, None)
        # A listener who is asked for its own word still has to learn from its pointing.
        if turn.speaking:
            turn.memory = choice
        return int(choice[0])

    def interpret(self, state: NeuralPopulation, turn: Turn, word: int) -> int:
        turn.memory = self._act(state, turn, word)
        return int(turn.memory[0])

    def align(self, state: NeuralPopulation, turn: Turn, word: int, outcome: Outcome) -> None:
        lesson = _lesson(state, turn, word, outcome == Outcome.SUCCESS)
        topic = 0 if turn.speaking else turn.topic
        state.sides[turn.speaking].experience.add(lesson | {"topic": topic, "own": True})

    def _act(self, state: NeuralPopulation, turn: Turn, word: int | None) -> Floats:
        """Point to what `word` means, or without one, speak. Return that and its probability."""
        draws = np.array([GREEDY if self.greedy and not turn.learning else turn.draw])
        return np.asarray(state.sides[word is None].act(_see(state, turn, word), draws)[0])

    def player(self, setup: Setup) -> Player | None:
        if any(getattr(type(self), step) is not getattr(Neural, step) for step in BATCHED):
            return None
        return NeuralPlayer(self.variants(setup), setup)

    def shared_settings(self) -> set[str]:
        return SHARED

    def fixed_settings(self) -> set[str]:
        return SHARED

    def retune(self, state: NeuralPopulation, setup: Setup) -> None:
        state.variants, state.setup = self.variants(setup), setup

    def save(self, state: NeuralPopulation) -> Arrays:
        return state.save()

    def load(self, setup: Setup, arrays: Arrays) -> NeuralPopulation:
        return loaded(self.variants(setup), setup, arrays)

    def grow(self, state: NeuralPopulation, setup: Setup) -> NeuralPopulation:
        return state.grown(setup)

    def forget(self, state: NeuralPopulation, agents: Ids) -> None:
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
        for side in state.sides.values():
            side.update(state.variants, state.setup)

    @property
    def advises(self) -> bool:
        return self.advising

    def advice(self, state: NeuralPopulation, turn: Turn, word: int) -> Arrays:
        lesson = _lesson(state, turn, word, True)
        inputs = state.sides[turn.speaking].experience.inputs[lesson.pop("at")]
        del lesson["agent"]
        return lesson | {"inputs": inputs, "speaking": np.array([turn.speaking])}

    def hear(self, state: NeuralPopulation, agent: int, advice: Arrays) -> None:
        side = state.sides[bool(advice["speaking"][0])]
        # It may come from a checkpoint, and from before a world brought new sensors.
        side.check_lessons(advice, "", (1,), state.setup)
        at = side.experience.free_rows(1)
        side.experience.inputs[at] = copied(
            advice["inputs"], (1, side.entities, side.inputs), np.int16
        )
        # Advice tells of a success, so a listener's action is the topic.
        topic = 0 if side.speaking else advice["action"]
        side.experience.add(advice | {"agent": [agent], "at": at, "topic": topic, "own": False})

    @property
    def fixed_vocabulary(self) -> int | None:
        return self.vocabulary if self.length == 1 else None

    def tokens(self, words: Ids) -> list[list[int]] | None:
        if self.length == 1 and not self.end_token:
            return None
        messages: list[list[int]] = to_tokens(words, self.vocabulary, self.length).tolist()
        return [[t for t in each if t != END] for each in messages] if self.end_token else messages

    def forms(self, state: NeuralPopulation, words: Ids) -> list[str]:
        if (messages := self.tokens(words)) is None:
            return super().forms(state, words)
        return [" ".join(map(str, tokens)) or "(silence)" for tokens in messages]

    def candidates(self, state: NeuralPopulation, turn: Turn) -> pl.DataFrame | None:
        """Return the speaker's most probable words for the topic, found by beam search."""
        if not state.setup.speaks[turn.agent]:
            return None
        side, situation = state.sides[True], _see(state, turn, None)
        made, chance = np.zeros((1, 0), np.int32), np.ones(1)
        for position in range(self.length):
            batch = side.batch({name: one.repeat(len(made)) for name, one in situation.items()})
            scores = side.scores(batch)(made).T.astype(np.float64)
            odds = np.exp(scores - scores.max(1, keepdims=True))
            if self.end_token and position:
                odds[made[:, -1] == END] = np.arange(self.vocabulary) == END
            joint = (chance[:, None] * odds / odds.sum(1, keepdims=True)).ravel()
            best = np.argsort(-joint, kind="stable")[: max(BEAM, self.vocabulary)]
            best = best[joint[best] > 0]
            earlier, token = np.divmod(best, self.vocabulary)
            made, chance = np.column_stack([made[earlier], token]).astype(np.int32), joint[best]
        return pl.DataFrame({"word": to_words(made, self.vocabulary), "probability": chance})


def _see(state: NeuralPopulation, turn: Turn, word: int | None) -> Arrays:
    """As a batch of one: the scene and the word heard, or without one, the topic and the place."""
    scene = [turn.topic] if word is None else range(len(turn.percepts))
    percepts = Percepts(
        np.ascontiguousarray(turn.percepts, np.float32),
        np.array([scene], np.int32),
        np.array([len(scene)], np.int32),
        np.ascontiguousarray(turn.readable, np.bool_)[None],
        np.array([turn.world], np.int16),
    )
    agent, cue = np.array([[turn.agent], [turn.place + 1 if word is None else word]], np.int32)
    return state.sides[word is None].see(percepts, agent, cue)


def _lesson(state: NeuralPopulation, turn: Turn, word: int, success: bool) -> Arrays:
    """The turn's situation, with what was done and what came of it."""
    if turn.memory is None:
        raise TypeError("A subclass of Neural must call super() in `speak` and `interpret`")
    return _see(state, turn, None if turn.speaking else word) | {
        "game": np.array([turn.game], np.int64),
        "action": turn.memory[:1].astype(np.int32),
        "probability": turn.memory[1:].astype(np.float32),
        "reward": np.array([success], np.float32),
    }
