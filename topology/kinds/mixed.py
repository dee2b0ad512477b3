"""Populations without a graph, in which anyone meets anyone, or anyone who is near.

Agents who move follow Baronchelli and Díaz-Guilera (2012).
"""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from sim.core.space import PLANE, Space
from topology.basics.labels import Labels
from topology.basics.limits import MAX_MIXED_AGENTS
from topology.basics.seats import Seats
from topology.kinds.topology import Poisson
from topology.links.reach import Movement
from topology.society.society import Society
from topology.society.structure import Plan


class Full(Poisson):
    """Full mixing: anyone meets anyone. No graph is built.

    Example::

        Full(agents=1000, rates={0: 5.0})
    """

    kind: ClassVar[str] = "full"

    agents: int = Field(10, ge=2, le=MAX_MIXED_AGENTS)
    """The size of the population."""

    def build(self, random: np.random.Generator) -> Society:
        return self._society(Plan(Seats(self.agents), Labels(self.agents)))


class Mobile(Poisson):
    """Agents move over a square of side 1, and talk to someone within reach. No graph is built.

    Each starts at a random point, and keeps a random heading. About `agents * pi * reach**2` others
    are within its reach. While there is none, it starts no game.

    Example::

        Mobile(agents=10_000, reach=0.018, speed=0.001)
    """

    kind: ClassVar[str] = "mobile"

    agents: int = Field(100, ge=2, le=MAX_MIXED_AGENTS)
    """The size of the population."""
    reach: float = Field(0.1, gt=0, le=1e6)
    """The greatest distance at which two agents talk. On the torus, 0.71 reaches everyone."""
    speed: float = Field(0.01, ge=0, le=1e6)
    """The distance that each agent covers per unit of time."""
    periodic: bool = True
    """Whether the square wraps round into a torus. Otherwise agents bounce off its walls."""
    pairing: Literal["speaker-first", "listener-first"] = "speaker-first"
    """Who is drawn first, by its rate: the speaker or the listener."""

    def build(self, random: np.random.Generator) -> Society:
        homes, key = random.random((self.agents, 2)), int(random.integers(2**63))
        movement = Movement(homes, key, self.reach, self.periodic, self.speed, self.rate)
        space = Space("torus", (1.0, 1.0)) if self.periodic else PLANE
        plan = Plan(Seats(self.agents), Labels(self.agents), space=space, movement=movement)
        society = self._society(plan)
        if not len(society.sample(random.random((1, 3))).time):
            raise ValueError("no two agents come within reach: raise reach, agents or speed")
        return society
