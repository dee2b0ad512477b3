"""Families of graphs, drawn by networkx. Agents are labelled 0, 1, ..."""

import math
from abc import abstractmethod
from itertools import chain
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from sim.core.space import Space
from topology.basics.edges import Edges
from topology.basics.labels import Labels
from topology.basics.limits import MAX_EDGES, MAX_GRAPH_AGENTS, refuse_above
from topology.basics.seats import Seats
from topology.kinds.graphs import GraphTopology, Plan
from topology.kinds.network import Network

if TYPE_CHECKING:
    import networkx as nx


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

    @abstractmethod
    def graph(self, seed: int) -> "nx.Graph[Any]":
        """Draw a simple graph on the nodes 0, 1, ..."""

    def plan(self, random: np.random.Generator) -> Plan:
        graph = self.graph(int(random.integers(2**32)))
        ends = np.fromiter(chain.from_iterable(graph.edges), np.int32)
        edges = Edges.of(ends[::2], ends[1::2], None, directed=False)
        homes = np.array([at for _, at in graph.nodes("pos")]) if "pos" in graph.nodes[0] else None
        return Plan(Seats.of(self.agents), Labels(self.agents), edges, homes=homes)


class Ring(Family):
    """Agents on a circle, each joined to the nearest on both sides.

    Example::

        Ring(agents=50, neighbours=4)
    """

    kind: ClassVar[str] = "ring"
    even: ClassVar[bool] = True

    neighbours: int = Field(2, ge=2)
    """The number of neighbours, half on each side."""

    def graph(self, seed: int) -> "nx.Graph[Any]":
        import networkx as nx

        return nx.circulant_graph(self.agents, list(range(1, self.neighbours // 2 + 1)))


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

    def graph(self, seed: int) -> "nx.Graph[Any]":
        import networkx as nx

        line = nx.cycle_graph if self.periodic else nx.path_graph
        product = nx.cartesian_product if self.neighbours == 4 else nx.strong_product
        rows, columns = self.shape
        grid = product(line(rows), line(columns))
        return nx.relabel_nodes(grid, {cell: cell[0] * columns + cell[1] for cell in grid})

    def plan(self, random: np.random.Generator) -> Plan:
        plan = super().plan(random)
        rows, columns = self.shape
        row, column = np.divmod(np.arange(self.agents, dtype=np.float64), columns)
        plan.homes = np.column_stack([column, row])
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

    def graph(self, seed: int) -> "nx.Graph[Any]":
        import networkx as nx

        graph: nx.Graph[int] = nx.watts_strogatz_graph(
            self.agents, self.neighbours, self.rewiring, seed=seed
        )
        return graph


class ScaleFree(Family):
    """Barabási and Albert's preferential attachment, which grows hubs.

    Example::

        ScaleFree(agents=1000, neighbours=4)
    """

    kind: ClassVar[str] = "scale-free"
    even: ClassVar[bool] = True

    neighbours: int = Field(6, ge=2)
    """The mean number of neighbours: each agent arrives with half as many edges."""

    def graph(self, seed: int) -> "nx.Graph[Any]":
        import networkx as nx

        return nx.barabasi_albert_graph(self.agents, self.neighbours // 2, seed=seed)


class Random(Family):
    """Erdős and Rényi's graph: every pair is joined with the same chance.

    Example::

        Random(agents=200, neighbours=5)
    """

    kind: ClassVar[str] = "random"

    def graph(self, seed: int) -> "nx.Graph[Any]":
        import networkx as nx

        chance = self.neighbours / (self.agents - 1)
        graph: nx.Graph[int] = nx.fast_gnp_random_graph(self.agents, chance, seed=seed)
        return graph


class Spatial(Family):
    """Agents scattered over a square, joined when they are near. The rim has fewer neighbours.

    Example::

        Spatial(agents=200, neighbours=10)
    """

    kind: ClassVar[str] = "spatial"

    neighbours: float = Field(8, gt=0)
    """The mean number of neighbours away from the rim, which sets the radius."""

    def graph(self, seed: int) -> "nx.Graph[Any]":
        import networkx as nx

        radius = math.sqrt(self.neighbours / (math.pi * (self.agents - 1)))
        return nx.random_geometric_graph(self.agents, radius, seed=seed)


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
        seats = Seats.of(agents, np.repeat(np.arange(len(sizes), dtype=np.int32), sizes))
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
