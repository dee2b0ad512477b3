"""Families of graphs. Agents are labelled 0, 1, ..."""

import math
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from sim.core.arrays import Floats
from sim.core.space import Space
from topology.basics.edges import Edges
from topology.basics.labels import Labels
from topology.basics.limits import MAX_EDGES, MAX_GRAPH_AGENTS, refuse_above
from topology.basics.seats import Seats
from topology.kinds import drawing
from topology.kinds.graphs import GraphTopology, Plan
from topology.kinds.network import Network


class Family(GraphTopology):
    """The base of the graphs that are set by their size and their mean number of neighbours."""

    even: ClassVar[bool] = False
    """Whether the construction adds neighbours two at a time."""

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
        if self.even and self.neighbours % 2:
            raise ValueError(f"neighbours must be even here, not {self.neighbours:g}")
        edges = self.agents * self.neighbours / 2
        refuse_above(edges, MAX_EDGES, "edges", "lower agents or neighbours")
        return self

    def _plan(self, ends: drawing.Ends, homes: Floats | None = None) -> Plan:
        edges = Edges.of(*ends, None, directed=False)
        edges.weight[:] = 1.0
        return Plan(Seats(self.agents), Labels(self.agents), edges, homes=homes)


def _seed(random: np.random.Generator) -> int:
    return int(random.integers(2**32))


class Ring(Family):
    """Agents on a circle, each joined to the nearest on both sides.

    Example::

        Ring(agents=50, neighbours=4)
    """

    kind: ClassVar[str] = "ring"
    even: ClassVar[bool] = True

    neighbours: int = Field(2, ge=2)
    """The number of neighbours, half on each side."""

    def plan(self, random: np.random.Generator) -> Plan:
        return self._plan(drawing.ring(self.agents, self.neighbours // 2))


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
        row, column = np.divmod(np.arange(self.agents, dtype=np.float64), columns)
        ends = drawing.grid(rows, columns, self.neighbours == 8, self.periodic)
        plan = self._plan(ends, np.column_stack([column, row]))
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
    even: ClassVar[bool] = True

    neighbours: int = Field(6, ge=2)
    """The number of neighbours before rewiring, half on each side."""
    rewiring: float = Field(0.1, ge=0, le=1)
    """The chance that an edge is moved."""

    def plan(self, random: np.random.Generator) -> Plan:
        reach = self.neighbours // 2
        return self._plan(drawing.small_world(self.agents, reach, self.rewiring, _seed(random)))


class ScaleFree(Family):
    """Barabási and Albert's preferential attachment, which grows hubs.

    Example::

        ScaleFree(agents=1000, neighbours=4)
    """

    kind: ClassVar[str] = "scale-free"
    even: ClassVar[bool] = True

    neighbours: int = Field(6, ge=2)
    """The mean number of neighbours: each agent arrives with half as many edges."""

    def plan(self, random: np.random.Generator) -> Plan:
        return self._plan(drawing.scale_free(self.agents, self.neighbours // 2, _seed(random)))


class Random(Family):
    """Erdős and Rényi's graph: every pair is joined with the same chance.

    Example::

        Random(agents=200, neighbours=5)
    """

    kind: ClassVar[str] = "random"

    def plan(self, random: np.random.Generator) -> Plan:
        chance = self.neighbours / (self.agents - 1)
        return self._plan(drawing.random_pairs(self.agents, chance, _seed(random)))


class Spatial(Family):
    """Agents scattered over a square, joined when they are near. The rim has fewer neighbours.

    Example::

        Spatial(agents=200, neighbours=10)
    """

    kind: ClassVar[str] = "spatial"

    neighbours: float = Field(8, gt=0)
    """The mean number of neighbours away from the rim, which sets the radius."""

    def plan(self, random: np.random.Generator) -> Plan:
        radius = math.sqrt(self.neighbours / (math.pi * (self.agents - 1)))
        points, ends = drawing.scattered(self.agents, radius, _seed(random))
        return self._plan(ends, points)


def shared_out(agents: int, communities: int) -> list[int]:
    """Divide agents into communities whose sizes differ by one at most."""
    return [len(range(place, agents, communities)) for place in range(communities)]


class Blocks(GraphTopology):
    """A stochastic block model: communities named 0, 1, ..., dense inside and sparse between.

    Example::

        Blocks(agents=[30, 20], p_in=0.4, p_out=0.02)
    """

    kind: ClassVar[str] = "blocks"

    agents: PositiveInt | tuple[PositiveInt, ...] = 100
    """The size of the population, shared equally, or a list of the communities' sizes."""
    communities: int | None = Field(None, ge=1, le=1000)
    """The number of communities: by default 2, or as many as there are sizes."""
    p_in: float = Field(0.3, ge=0, le=1)
    """The chance that two agents of one community are joined."""
    p_out: float = Field(0.01, ge=0, le=1)
    """The chance that two agents of different communities are joined."""

    @property
    def sizes(self) -> list[int]:
        """The number of agents in each community."""
        if isinstance(self.agents, int):
            return shared_out(self.agents, self.communities or 2)
        return list(self.agents)

    @model_validator(mode="after")
    def _fits(self) -> Self:
        total = self.agents if isinstance(self.agents, int) else sum(self.agents)
        refuse_above(total, MAX_GRAPH_AGENTS, "agents", "lower agents")
        sizes = self.sizes
        refuse_above(len(sizes), 1000, "communities", "list fewer sizes")
        if self.communities not in (None, len(sizes)) or not sizes or not all(sizes):
            raise ValueError("agents must give every one of the communities at least one agent")
        inside = sum(math.comb(size, 2) for size in sizes)
        edges = inside * self.p_in + (math.comb(total, 2) - inside) * self.p_out
        refuse_above(edges, MAX_EDGES, "edges", "lower agents, p_in or p_out")
        return self

    def plan(self, random: np.random.Generator) -> Plan:
        # networkx's own block model visits every pair within a block, however few are joined.
        sizes = self.sizes
        starts = np.cumsum([0, *sizes])
        agents = int(starts[-1])
        sources, targets = [], []
        for start, size in zip(starts.tolist(), sizes, strict=False):
            source, target = _joined(size, size, self.p_in, random)
            sources.append(start + source[source < target])
            targets.append(start + target[source < target])
            source, target = _joined(size, agents - start - size, self.p_out, random)
            sources.append(start + source)
            targets.append(start + size + target)
        edges = Edges.of(np.concatenate(sources), np.concatenate(targets), None, directed=False)
        seats = Seats(agents, np.repeat(np.arange(len(sizes), dtype=np.int32), sizes))
        plan = Plan(seats, Labels(agents), edges, [str(place) for place in range(len(sizes))])
        if self.p_in < 1 and (inside := self.p_in * (min(sizes) - 1)) < 2:
            plan.notices.append(
                f"In the smallest community, an agent has {inside:.2g} neighbours on average. "
                "Raise p_in to hold it together."
            )
        return plan


def _joined(rows: int, columns: int, chance: float, random: np.random.Generator) -> tuple[Any, Any]:
    """Pick each cell of a table with this chance, and return the rows and columns picked."""
    cells = rows * columns
    picked = random.choice(cells, random.binomial(cells, chance), replace=False, shuffle=False)
    return np.divmod(picked, max(columns, 1))


class Classic(GraphTopology):
    """One of the social networks that networkx ships.

    Example::

        Classic(name="les-miserables", weights="rates")
    """

    kind: ClassVar[str] = "classic"

    name: Literal[
        "karate-club", "florentine-families", "les-miserables", "davis-southern-women"
    ] = "karate-club"
    """Which network. The karate club's two factions are its communities."""
    weights: Literal["rates", "ignore"] = "ignore"
    """Whether the karate club's and the novel's counts of meetings are meeting rates."""

    def plan(self, random: np.random.Generator) -> Plan:
        import networkx as nx

        graph = getattr(nx, self.name.replace("-", "_") + "_graph")()
        community = "club" if self.name == "karate-club" else None
        return Network.of(graph, community=community, weights=self.weights).plan(random)
