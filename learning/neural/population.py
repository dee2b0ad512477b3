"""The state of a neural population, and its games in batches."""

from math import prod

import numpy as np
import torch
from numpy.typing import NDArray

from learning.game import Block, Outcome, Played, Setup
from learning.learner import Arrays
from learning.neural.experience import Episodes, Lessons, Situations
from learning.neural.inputs import Encoder, input_columns
from learning.neural.networks import Shapes, one_thread, shapes
from learning.neural.settings import NeuralSettings
from learning.neural.side import Side

MAX_POPULATION_BYTES = 4 * 2**30
SIDES = {"speakers": True, "listeners": False}


class NeuralPopulation:
    """Speakers and listeners. An agent that does both has two unconnected networks."""

    def __init__(self, settings: NeuralSettings, setup: Setup, saved: Arrays | None = None) -> None:
        _check_device(settings.device)
        self.settings, self.setup = settings, setup
        self.sides = {speaking: Side(settings, speaking) for speaking in SIDES.values()}
        self.latest: dict[bool, Episodes] = {}
        """Both sides of the last block, until its advice has been heard."""
        self.seed = int(setup.random.integers(2**63) if saved is None else saved["seed"][0])
        self.encode = Encoder(setup, input_columns(setup, saved["columns"] if saved else None))
        if saved is None:
            self.grow(setup)
            return
        for title, speaking in SIDES.items():
            arrays = {
                name.removeprefix(f"{title}."): array
                for name, array in saved.items()
                if name.startswith(title)
            }
            self.sides[speaking].restore(arrays, self._shapes(speaking))

    def save(self) -> Arrays:
        arrays: Arrays = {"seed": np.array([self.seed]), "columns": self.encode.columns}
        for title, speaking in SIDES.items():
            arrays |= {
                f"{title}.{name}": held for name, held in self.sides[speaking].save().items()
            }
        return arrays

    def grow(self, setup: Setup) -> None:
        self.setup = setup
        self.encode = Encoder(setup, input_columns(setup, self.encode.columns))
        self._check_memory()
        for speaking, side in self.sides.items():
            side.grow(self._plays(speaking), self._shapes(speaking), self.seed)

    def policy(
        self, speaking: bool, agents: NDArray[np.int32], situations: Situations
    ) -> NDArray[np.float64]:
        with one_thread():
            return self.sides[speaking].policy(agents, situations)

    def act(
        self,
        speaking: bool,
        agents: NDArray[np.int32],
        situations: Situations,
        draws: NDArray[np.float64],
    ) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """Sample an action for each situation by inverse CDF, and return its probability too."""
        policy = self.policy(speaking, agents, situations)
        below = policy.cumsum(1)
        action = (below <= draws[:, None] * below[:, -1:]).sum(1, dtype=np.int32)
        # A draw of exactly 0 may pick an action so unlikely that float32 would round it to 0.
        return action, policy[np.arange(len(action)), action].clip(1e-12).astype(np.float32)

    def topics(
        self, percepts: NDArray[np.float32], readable: NDArray[np.bool_], place: NDArray[np.int32]
    ) -> Situations:
        """What speakers see: one entity each, and the place."""
        inputs = self.encode(percepts[:, None], readable)
        return Situations(inputs, np.ones(len(place), np.int32), place + 1)

    def play(self, block: Block, played: Played) -> None:
        rows = np.arange(len(block.speaker))
        topics = self.topics(
            block.speaker_percepts[rows, block.topic], block.speaker_readable, block.place
        )
        word, word_probability = self.act(True, block.speaker, topics, block.draws[:, 0])
        inputs = self.encode(block.listener_percepts, block.listener_readable)
        scenes = Situations(inputs, block.size.copy(), word)
        pointing, probability = self.act(False, block.listener, scenes, block.draws[:, 1])
        success = pointing == block.topic

        played.word[rows] = word
        played.outcome[rows] = np.where(success, Outcome.SUCCESS, Outcome.MISUNDERSTOOD)
        played.coherent[rows] = -1
        if (asked := np.flatnonzero(self.setup.speaks[block.listener])).size:
            heard = inputs[asked, block.topic[asked], None]
            own_topics = Situations(heard, topics.size[asked], topics.cue[asked])
            own_word, _ = self.act(True, block.listener[asked], own_topics, block.draws[asked, 2])
            played.coherent[asked] = own_word == word[asked]

        game, reward = block.first + rows, success.astype(np.float32)
        self.latest = {
            True: Episodes(game, *topics, word, word_probability, reward),
            False: Episodes(game, *scenes, pointing, probability, reward),
        }
        for speaking, agents, learns in (
            (True, block.speaker, block.speaker_learns),
            (False, block.listener, block.listener_learns),
        ):
            self.remember(speaking, self.latest[speaking], rows[learns], agents[learns], own=True)

    def remember(
        self,
        speaking: bool,
        episodes: Episodes,
        rows: NDArray[np.int64],
        agents: NDArray[np.int32],
        own: bool,
    ) -> None:
        """Keep episode `rows[i]` for `agents[i]`, if that agent plays this side at all."""
        side = self.sides[speaking]
        lessons = Lessons(agents, episodes.game[rows], np.full(len(rows), own))
        side.experience.add(episodes, lessons.take(side.slot[agents] >= 0))

    def update(self) -> None:
        with one_thread():
            for side in self.sides.values():
                side.update()

    def _plays(self, speaking: bool) -> NDArray[np.bool_]:
        return self.setup.speaks if speaking else self.setup.listens

    def _shapes(self, speaking: bool) -> Shapes:
        return shapes(self.settings, speaking, len(self.encode.columns), self.setup.places)

    def _check_memory(self) -> None:
        settings, inputs, total = self.settings, len(self.encode.columns), 0
        for speaking, side in self.sides.items():
            networks, layers = side.needed(self._plays(speaking)), self._shapes(speaking)
            entities = 1 if speaking else self.setup.largest_scene
            episodes = settings.rollout + networks * (settings.smallest_batch - 1)
            lessons = episodes + settings.advising * settings.rollout * networks
            units = inputs + 3 * (settings.hidden + prod(layers["head_bias"]))
            total += (
                12 * networks * sum(map(prod, layers.values()))  # with Adam's two moments
                + 4 * episodes * entities * inputs  # held twice while they are sorted
                + 40 * lessons
                + 8 * (settings.rollout + settings.smallest_batch) * entities * units  # one batch
            )
        if total > MAX_POPULATION_BYTES:
            raise ValueError(
                f"{self.setup.agents:,} neural agents with {inputs:,} inputs could need "
                f"{total / 2**30:,.1f} GiB, and the limit is {MAX_POPULATION_BYTES >> 30} GiB. "
                "Use fewer agents or sensors, or lower learner.hidden, learner.rollout, "
                "learner.smallest_batch or learner.vocabulary."
            )


def _check_device(device: str) -> None:
    if device != "cpu" and int(device.partition(":")[2] or 0) >= torch.cuda.device_count():
        raise ValueError(
            f"learner.device is {device!r}, but torch sees {torch.cuda.device_count()} GPUs. "
            "Set it to 'cpu', or install a build of torch for your GPU."
        )
