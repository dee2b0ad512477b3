"""The state of a neural population: both sides, fitted to the sensors and the places."""

from collections.abc import Sequence
from importlib.util import find_spec

import numpy as np

from learning.learner import Arrays
from learning.neural.inputs import Code, input_code, input_columns
from learning.neural.networks import BuiltIn
from learning.neural.settings import LONG_ROLLOUT, NeuralSettings
from learning.neural.side import LESSON, Side
from learning.turn import Setup
from sim.core.arrays import Ids, stored

MAX_POPULATION_BYTES = 4 * 2**30
PREFIXES = {True: "speakers.", False: "listeners."}


class NeuralPopulation:
    """Speakers and listeners. An agent that does both has two unconnected networks.

    It has no agents until `admit` or `restore`. `variants` are the settings of each group.
    """

    def __init__(
        self, variants: Sequence[NeuralSettings], setup: Setup, seed: int, known: Ids | None = None
    ) -> None:
        self.variants, self.setup, self.seed = variants, setup, seed
        self.columns, self._design = input_columns(setup, known), self._design_for(setup)
        code = input_code(setup, self.columns)
        self.sides = {speaking: _side(variants[0], speaking, setup, code) for speaking in PREFIXES}
        """By whether they speak."""

    def _design_for(self, setup: Setup) -> tuple[object, ...]:
        """What the networks and their inputs depend on."""
        worlds = 0 if setup.world_moments is None else len(setup.world_moments)
        places = self.variants[0].places(setup)
        return worlds, places, setup.largest_scene, setup.categories.tobytes()

    def grown(self, setup: Setup) -> "NeuralPopulation":
        """Return the population with the setup's newcomers, sensors and places."""
        if self._design_for(setup) == self._design:
            return self.admit(setup)
        return NeuralPopulation(self.variants, setup, self.seed, self.columns).restore(self.save())

    def admit(self, setup: Setup) -> "NeuralPopulation":
        """Give the newcomers their networks."""
        self.setup, first = setup, len(self.sides[True].slot)
        plays = {True: setup.speaks[first:], False: setup.listens[first:]}
        self._check_memory([side.needed(plays[key]) for key, side in self.sides.items()])
        for speaking, side in self.sides.items():
            side.knows_place = self.variants[0].place_knowers(setup)
            side.admit(plays[speaking], self.seed)
        return self

    def save(self) -> Arrays:
        arrays: Arrays = {"seed": np.array([self.seed]), "columns": self.columns}
        for speaking, side in self.sides.items():
            arrays |= {PREFIXES[speaking] + name: held for name, held in side.save().items()}
        return arrays

    def restore(self, saved: Arrays) -> "NeuralPopulation":
        """Take up what `save` returned, perhaps for fewer agents, sensors and places."""
        self._check_memory([len(saved[f"{prefix}steps"]) for prefix in PREFIXES.values()])
        for speaking, prefix in PREFIXES.items():
            own = {k.removeprefix(prefix): v for k, v in saved.items() if k.startswith(prefix)}
            self.sides[speaking].restore(own)
        return self.admit(self.setup)

    def _check_memory(self, networks: list[int]) -> None:
        """Raise `ValueError` if so many networks on each side could need too much."""
        settings, inputs, total = self.variants[0], len(self.columns), 0
        rollout = settings.rollout or LONG_ROLLOUT
        batch = max(variant.smallest_batch for variant in self.variants)
        for side, count in zip(self.sides.values(), networks, strict=True):
            episodes = (1 + settings.advising) * rollout + count * (batch - 1)
            lessons = episodes + settings.advising * rollout * count
            # Adam has two moments, and a torch optimiser also its own copy of the parameters.
            copies = 3 if isinstance(side, BuiltIn) else 4
            total += (
                4 * copies * count * side.size
                + 3 * episodes * side.entities * inputs  # two bytes each, and spare room
                + 2 * LESSON.itemsize * lessons
                + 4 * (rollout + batch) * side.entities * side.row_size
            )
        if total > MAX_POPULATION_BYTES:
            raise ValueError(
                f"{self.setup.agents:,} neural agents with {inputs:,} inputs could need "
                f"{total / 2**30:,.1f} GiB, and the limit is {MAX_POPULATION_BYTES >> 30} GiB. "
                "Use fewer agents or sensors, or lower learner.hidden, learner.rollout, "
                "learner.smallest_batch or learner.vocabulary."
            )


def loaded(variants: Sequence[NeuralSettings], setup: Setup, saved: Arrays) -> NeuralPopulation:
    """Return the population of a checkpoint, or raise `ValueError` if no run could have left it."""
    expected = input_columns(setup)
    columns = stored(saved, "columns", "i", expected.shape)
    if sorted(columns.tolist()) != expected.tolist():
        raise ValueError("the stored 'columns' of the learner are not those of the run's sensors")
    population = NeuralPopulation(variants, setup, int(saved["seed"][0]), columns)
    for speaking, side in population.sides.items():
        side.check(saved, PREFIXES[speaking], setup)
    return population.restore(saved)


def _side(settings: NeuralSettings, speaking: bool, setup: Setup, code: Code) -> Side:
    own = settings.module(speaking) is not None
    if own or settings.device != "cpu":
        if not find_spec("torch"):
            raise ValueError(
                'Your own networks need torch. In a clone of koinesim: pip install ".[neural]"'
            )
        from learning.neural.modules import OwnModule, check_device

        check_device(settings.device)
        if own:
            OwnModule(settings, speaking, setup, code).try_out()
            return OwnModule(settings, speaking, setup, code)
    return BuiltIn(settings, speaking, setup, code)
