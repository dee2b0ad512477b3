"""Where a run's society and worlds come from."""

import numpy as np

from sim.errors import InputError
from sim.randomness import Streams
from sim.worlds import Entities, World
from sim.worlds.world import following
from topology import Society, Topology


class Origin:
    """Draws a new run's graph and splits from a seed.

    A resumed or forked run gets a subclass, which supplies those that its folder stored.
    """

    changed_rules: tuple[str, ...] = ()
    """Notices of the rules that have changed since the run began."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.streams = Streams(seed)
        self._earlier: list[Entities] = []

    def society(self, topology: Topology) -> Society:
        """The society at the start of the run."""
        return self._build(topology, self.streams.generator("graph"))

    def _build(self, topology: Topology, random: np.random.Generator) -> Society:
        try:
            return topology.build(random)
        except ValueError as error:
            raise InputError(f"topology: {error}") from error

    def entities(self, world: World) -> Entities:
        """A world's entities, divided into training and test in line with earlier worlds."""
        entities = following(world.load(self.streams.generator("split")), self._earlier)
        self._earlier.append(entities)
        return entities
