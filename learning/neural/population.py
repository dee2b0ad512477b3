"""The state of a neural population: how it acts, and what it keeps to train on."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from learning.learner import Arrays
from learning.neural.batch import Networks
from learning.neural.checks import check_columns, check_side
from learning.neural.experience import LESSON
from learning.neural.inputs import Encoder, Percepts, input_columns
from learning.neural.networks import BuiltIn
from learning.neural.settings import LONG_ROLLOUT, NeuralSettings
from learning.neural.side import Side
from learning.turn import Setup

MAX_POPULATION_BYTES = 4 * 2**30
SIDES = {"speakers": True, "listeners": False}


class Situations(NamedTuple):
    """What one side acts on in some games, a row each. `experience.LESSON` explains the fields."""

    at: NDArray[np.int64]
    size: NDArray[np.int32]
    cue: NDArray[np.int32]


class Episodes(NamedTuple):
    """The same, with what was done and what came of it."""

    at: NDArray[np.int64]
    size: NDArray[np.int32]
    cue: NDArray[np.int32]
    game: NDArray[np.int64]
    action: NDArray[np.int32]
    topic: NDArray[np.int32]
    probability: NDArray[np.float32]
    reward: NDArray[np.float32]


class NeuralPopulation:
    """Speakers and listeners. An agent that does both has two unconnected networks."""

    def __init__(
        self, variants: Sequence[NeuralSettings], setup: Setup, saved: Arrays | None = None
    ) -> None:
        """`variants` are the settings of each of the setup's groups."""
        self.settings, self.variants = variants[0], variants
        self.sides = {speaking: Side(self.settings, speaking) for speaking in SIDES.values()}
        self._cues = 1
        if saved is None:
            self.seed = int(setup.random.integers(2**63))
            self._fit(setup, None, self._knows_place(setup, 0))
            self._take_in(setup)
            return
        self.seed, knows_place = int(saved["seed"][0]), self._knows_place(setup, 0)
        self._fit(setup, check_columns(saved["columns"], setup), knows_place)
        for title, speaking in SIDES.items():
            side, prefix = self.sides[speaking], f"{title}."
            arrays = {k.removeprefix(prefix): v for k, v in saved.items() if k.startswith(prefix)}
            check_side(title, arrays, side, setup)
            side.restore(arrays, knows_place)

    def save(self) -> Arrays:
        arrays: Arrays = {"seed": np.array([self.seed]), "columns": self.encode.columns}
        for title, speaking in SIDES.items():
            arrays |= {
                f"{title}.{name}": held for name, held in self.sides[speaking].save().items()
            }
        return arrays

    # Playing

    def see(self, speaking: bool, percepts: Percepts) -> NDArray[np.int64]:
        """Encode percepts into free rows of a side's inputs, and return those rows.

        They are the caller's, until it makes lessons of them or releases them.
        """
        experience = self.sides[speaking].experience
        at = experience.reserve(len(percepts.size))
        self.encode.write(percepts, experience.inputs, at)
        return at

    def act(
        self,
        speaking: bool,
        agents: NDArray[np.int32],
        situations: Situations,
        draws: NDArray[np.float64],
    ) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """Return a word or a pointing for each row, and its probability."""
        side, order = self.sides[speaking], agents.argsort(kind="stable")
        at, size, cue = situations
        batch = side.batch(agents[order], at[order], size[order], cue[order])
        action, probability = np.empty(len(order), np.int32), np.empty(len(order), np.float32)
        action[order], probability[order] = side.act(batch, draws[order])
        # A draw of exactly 0 may pick an action so unlikely that float32 would round it to 0.
        return action, np.maximum(probability, np.float32(1e-20))

    def release(self, speaking: bool, at: NDArray[np.int64]) -> None:
        """Give back rows from `see` that nobody is to learn from."""
        self.sides[speaking].experience.release(at)

    def remember(
        self, speaking: bool, agents: NDArray[np.int32], episodes: Episodes, own: bool
    ) -> None:
        """Keep episode i for `agents[i]` to train on. It is advice unless it is its `own`."""
        self.sides[speaking].experience.add(**episodes._asdict(), agent=agents, own=own)

    def update(self) -> None:
        for side in self.sides.values():
            side.update(self.variants, self.setup.group if len(self.variants) > 1 else None)

    # Growing

    def grow(self, setup: Setup) -> None:
        """Take in new agents and sensors."""
        knows_place = self._knows_place(setup, self.sides[True].agents)
        if _world_of(setup) != self._world or self._cues_for(setup, knows_place) != self._cues:
            self._fit(setup, self.encode.columns, knows_place)
        self._take_in(setup)

    def _knows_place(self, setup: Setup, first: int) -> NDArray[np.bool_]:
        """For each agent from `first` on."""
        everyone = self.settings.knows_place == "everyone"
        if everyone or setup.travels is None:
            return np.full(setup.agents - first, everyone)
        return setup.travels[first:] & setup.speaks[first:]

    def _cues_for(self, setup: Setup, knows_place: NDArray[np.bool_]) -> int:
        """One for no place, and once some speaker knows the place, one for each."""
        return setup.places + 1 if self._cues > 1 or knows_place.any() else 1

    def _fit(
        self, setup: Setup, known: NDArray[np.int32] | None, knows_place: NDArray[np.bool_]
    ) -> None:
        """Shape the networks for the setup's sensors and places."""
        self.setup, self._world = setup, _world_of(setup)
        self._cues = self._cues_for(setup, knows_place)
        self.encode = Encoder(setup, input_columns(setup, known))
        networks = {speaking: self._networks(speaking) for speaking in self.sides}
        self._check_memory(networks)
        for speaking, side in self.sides.items():
            side.reshape(networks[speaking])
            side.experience.widen(1 if speaking else setup.largest_scene, len(self.encode.columns))

    def _take_in(self, setup: Setup) -> None:
        self.setup, first = setup, self.sides[True].agents
        self._check_memory({speaking: side.networks for speaking, side in self.sides.items()})
        for speaking, side in self.sides.items():
            side.grow(self._plays(speaking)[first:], self._knows_place(setup, first), self.seed)

    def _plays(self, speaking: bool) -> NDArray[np.bool_]:
        return self.setup.speaks if speaking else self.setup.listens

    def _networks(self, speaking: bool) -> Networks:
        settings, inputs = self.settings, len(self.encode.columns)
        own = settings.module(speaking)
        if own is None and settings.device == "cpu":
            return BuiltIn(settings, speaking, inputs, len(self.setup.categories), self._cues)
        try:
            from learning.neural import modules
        except ModuleNotFoundError as error:
            if error.name != "torch":
                raise
            raise ValueError(
                'Your own networks need torch. In a clone of koinesim: pip install ".[neural]"'
            ) from error
        modules.check_device(settings.device)
        if own is None:
            return BuiltIn(settings, speaking, inputs, len(self.setup.categories), self._cues)
        return modules.OwnModule(settings, own, speaking, inputs, self._cues)

    def _check_memory(self, networks: dict[bool, Networks]) -> None:
        settings, inputs, total = self.settings, len(self.encode.columns), 0
        rollout = settings.rollout or LONG_ROLLOUT
        batch = max(variant.smallest_batch for variant in self.variants)
        for speaking, side in self.sides.items():
            count = side.needed(int(self._plays(speaking)[side.agents :].sum()))
            entities = 1 if speaking else self.setup.largest_scene
            episodes = (1 + settings.advising) * rollout + count * (batch - 1)
            lessons = episodes + settings.advising * rollout * count
            # Adam has two moments, and a torch optimiser also its own copy of the parameters.
            copies = 3 if settings.module(speaking) is None else 4
            total += (
                4 * copies * count * sum(map(prod, networks[speaking].shapes.values()))
                + 3 * episodes * entities * inputs  # two bytes each, and spare room
                + 2 * LESSON.itemsize * lessons
                + 4 * (rollout + batch) * entities * networks[speaking].row_size
            )
        if total > MAX_POPULATION_BYTES:
            raise ValueError(
                f"{self.setup.agents:,} neural agents with {inputs:,} inputs could need "
                f"{total / 2**30:,.1f} GiB, and the limit is {MAX_POPULATION_BYTES >> 30} GiB. "
                "Use fewer agents or sensors, or lower learner.hidden, learner.rollout, "
                "learner.smallest_batch or learner.vocabulary."
            )


def _world_of(setup: Setup) -> tuple[object, ...]:
    """What changes when a world is added."""
    worlds = 0 if setup.world_moments is None else len(setup.world_moments)
    return worlds, setup.largest_scene, setup.categories.tobytes()
