"""The families of graphs that a size and a density set. Agents are labelled 0, 1, ...

networkx takes half a minute and gigabytes for a million agents. A small world, a random graph and
a scattering use Python's generator as networkx does, so that a seed gives the graph that it gives.
"""

import math
from random import Random as PythonGenerator
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from sim.core.arrays import Floats, Ids, Indices, Integers
from sim.core.compiling import compiled, loop
from sim.core.space import Space
from topology.basics.edges import Edges
from topology.basics.labels import Labels
from topology.basics.limits import MAX_EDGES, MAX_GRAPH_AGENTS, refuse_above
from topology.basics.seats import Seats
from topology.kinds.topology import GraphTopology
from topology.society.structure import Plan

Words = NDArray[np.uint32]


class Family(GraphTopology):
    """The base of the graphs that are set by their size and their mean number of neighbours."""

    agents: int = Field(100, ge=2, le=MAX_GRAPH_AGENTS)
    """The size of the population."""
    neighbours: float = Field(6, gt=0)
    """The mean number of neighbours."""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.neighbours >= self.agents:
            raise ValueError(
                f"neighbours ({self.neighbours:g}) must be fewer than agents ({self.agents}): "
                "lower neighbours, or raise agents"
            )
        edges = self.agents * self.neighbours / 2
        refuse_above(edges, MAX_EDGES, "edges", "lower agents or neighbours")
        return self

    def _plan(self, source: Indices, target: Indices, homes: Floats | None = None) -> Plan:
        """The graph of these pairs, each of which counts once however often it is listed."""
        edges = Edges.of(source, target, None, directed=False)
        edges.weight[:] = 1.0
        return Plan(Seats(self.agents), Labels(self.agents), edges, homes=homes)


class Ring(Family):
    """Agents on a circle, each joined to the nearest on both sides.

    Example::

        Ring(agents=50, neighbours=4)
    """

    kind: ClassVar[str] = "ring"

    neighbours: int = Field(2, ge=2, multiple_of=2)
    """The number of neighbours, half on each side."""

    def plan(self, random: np.random.Generator) -> Plan:
        return self._plan(*_ring(self.agents, self.neighbours // 2))


def _ring(agents: int, reach: int) -> tuple[Ids, Ids]:
    """Join each agent to the next on a circle, then each to the one after that, and so on."""
    ids = np.arange(agents, dtype=np.int32)
    return np.tile(ids, reach), np.concatenate([np.roll(ids, -step - 1) for step in range(reach)])


class Lattice(Family):
    """Agents on a grid that is as near to a square as their number allows, numbered row by row.

    Example::

        Lattice(agents=100, neighbours=8, periodic=False)
    """

    kind: ClassVar[str] = "lattice"

    neighbours: Literal[4, 8] = 4
    """4 for the sides, 8 for the corners too."""
    periodic: bool = True
    """Whether the grid wraps round into a torus."""

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns of the grid."""
        rows = max(n for n in range(1, math.isqrt(self.agents) + 1) if self.agents % n == 0)
        return rows, self.agents // rows

    @model_validator(mode="after")
    def _has_rows(self) -> Self:
        if self.shape[0] == 1:
            raise ValueError(
                f"{self.agents} agents fill no grid of several rows: set agents to a product "
                f"such as {max(3, round(math.sqrt(self.agents))) ** 2}"
            )
        return self

    def plan(self, random: np.random.Generator) -> Plan:
        rows, columns = self.shape
        row, column = np.divmod(np.arange(self.agents), columns)
        steps = np.array([(0, 1), (1, 0), (1, 1), (1, -1)][: self.neighbours // 2])
        y, x = row + steps[:, :1], column + steps[:, 1:]
        step, source = np.nonzero(self.periodic | ((y < rows) & (x >= 0) & (x < columns)))
        target = y[step, source] % rows * columns + x[step, source] % columns
        plan = self._plan(source, target, np.stack([column, row], axis=1, dtype=np.float64))
        if self.periodic:
            plan.space = Space("torus", (columns, rows))
        if rows != columns:
            plan.notices.append(f"The lattice has {rows} rows of {columns} agents.")
        return plan


class SmallWorld(Family):
    """Watts and Strogatz's ring with some edges moved at random.

    Example::

        SmallWorld(agents=50, neighbours=6, rewiring=0.1)
    """

    kind: ClassVar[str] = "small-world"

    neighbours: int = Field(6, ge=2, multiple_of=2)
    """The number of neighbours before rewiring, half on each side."""
    rewiring: float = Field(0.1, ge=0, le=1)
    """The chance that an edge is moved."""

    def plan(self, random: np.random.Generator) -> Plan:
        agents, reach, seed = self.agents, self.neighbours // 2, _seed(random)
        count = int(agents * reach * (2 + 2.5 * self.rewiring)) + 64
        while True:
            source, target = _ring(agents, reach)
            far = target.reshape(reach, agents).T.astype(np.int32, order="C")
            degree, shift = np.full(agents, 2 * reach), 32 - agents.bit_length()
            if _rewire(far, degree, float(self.rewiring), shift, _words(seed, count)):
                return self._plan(source, far.T.ravel())
            count *= 2


@loop()
def _rewire(far: Ids, degree: Integers, chance: float, shift: int, words: Words) -> bool:
    """Move edges, of which `far` has each agent's own. Return whether the `words` sufficed."""
    agents, used = len(far), 0
    for step in range(far.shape[1]):
        for agent in range(agents):
            used += 2
            if used > len(words):
                return False
            if _uniform(words[used - 2], words[used - 1]) >= chance:
                continue
            refused = 0
            while refused < 2 or degree[agent] < agents - 1:  # or nobody is left to join
                used += 1
                if used > len(words):
                    return False
                other = words[used - 1] >> shift
                if other >= agents:
                    continue
                taken = other == agent
                for own in range(far.shape[1]):
                    taken |= (far[agent, own] == other) | (far[other, own] == agent)
                if not taken:
                    degree[far[agent, step]] -= 1
                    degree[other] += 1
                    far[agent, step] = other
                    break
                refused += 1
    return True


class ScaleFree(Family):
    """Barabási and Albert's preferential attachment, which grows hubs.

    Example::

        ScaleFree(agents=1000, neighbours=4)
    """

    kind: ClassVar[str] = "scale-free"

    neighbours: int = Field(6, ge=2, multiple_of=2)
    """The mean number of neighbours: each agent arrives with half as many edges."""

    def plan(self, random: np.random.Generator) -> Plan:
        agents, arriving, seed = self.agents, self.neighbours // 2, _seed(random)
        ends = np.zeros(2 * arriving * (agents - arriving), np.int32)
        ends[1 : 2 * arriving : 2] = np.arange(1, arriving + 1)  # The graph starts as a star.
        count = len(ends) * 3 // 5 + 256
        while not _attach(ends, arriving, np.zeros(agents, np.int32), _words(seed, 2 * count)):
            count *= 2
        return self._plan(ends[::2], ends[1::2])


@loop()
def _attach(ends: Ids, arriving: int, last_joined: Ids, words: Words) -> bool:
    """Fill in the `ends` of all edges after the star's. Return whether the `words` sufficed."""
    agent, filled = arriving + 1, 2 * arriving
    for used in range(0, len(words), 2):
        if filled == len(ends):
            return True
        older = 2 * arriving * (agent - arriving)
        other = ends[int(_uniform(words[used], words[used + 1]) * older)]
        if last_joined[other] != agent:
            last_joined[other] = ends[filled] = agent
            ends[filled + 1] = other
            filled += 2
            agent += filled == older + 2 * arriving
    return False


class Random(Family):
    """Erdős and Rényi's graph: every pair is joined with the same chance.

    Example::

        Random(agents=200, neighbours=5)
    """

    kind: ClassVar[str] = "random"

    def plan(self, random: np.random.Generator) -> Plan:
        pairs, seed = math.comb(self.agents, 2), _seed(random)
        if (chance := self.neighbours / (self.agents - 1)) < 1:
            # Draw the gaps between the pairs that are joined.
            count = int(pairs * chance + 10 * math.sqrt(pairs * chance)) + 50
            gaps = np.log(1 - _uniforms(seed, count)) / math.log1p(-chance)
            picked = np.cumsum(np.floor(gaps) + 1) - 1
            picked = picked[picked < pairs].astype(np.int64)
        else:
            picked = np.arange(pairs)
        source = ((1 + np.sqrt(1 + 8 * picked)) / 2).astype(np.int64)
        return self._plan(source, picked - source * (source - 1) // 2)


class Spatial(Family):
    """Agents scattered over a square, joined when they are near. The rim has fewer neighbours.

    Example::

        Spatial(agents=200, neighbours=10)
    """

    kind: ClassVar[str] = "spatial"

    neighbours: float = Field(8, gt=0)
    """The mean number of neighbours away from the rim, which sets the radius."""

    def plan(self, random: np.random.Generator) -> Plan:
        from scipy.spatial import KDTree

        radius = math.sqrt(self.neighbours / (math.pi * (self.agents - 1)))
        points = _uniforms(_seed(random), 2 * self.agents).reshape(self.agents, 2)
        # Points that are near in the square are then near in memory, which halves the search.
        order = np.argsort((points[:, 0] * 256).astype(np.uint8), kind="stable")
        tree = KDTree(points[order], balanced_tree=False, compact_nodes=False)
        source, target = order[tree.query_pairs(radius, output_type="ndarray").T]
        return self._plan(source, target, points)


def _seed(random: np.random.Generator) -> int:
    return int(random.integers(2**32))


def _words(seed: int, count: int) -> Words:
    """The first 32-bit numbers of Python's generator."""
    source, most = PythonGenerator(seed), 2**20
    parts = (source.randbytes(4 * min(most, count - start)) for start in range(0, count, most))
    return np.frombuffer(b"".join(parts), "<u4")


@compiled
def _uniform(high: Any, low: Any) -> Any:
    """The number from 0 to 1 that Python's generator makes of two words."""
    return ((high >> 5) * 2.0**26 + (low >> 6)) / 2.0**53


def _uniforms(seed: int, count: int) -> Floats:
    return np.asarray(_uniform(*_words(seed, 2 * count).reshape(count, 2).T))
