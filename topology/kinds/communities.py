"""Populations that are laid out in communities, which edges or travellers connect."""

import math
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
import polars as pl
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from sim.core.arrays import Integers
from topology.basics.edges import Edges
from topology.basics.labels import Labels
from topology.basics.limits import MAX_COMMUNITIES, MAX_EDGES, MAX_GRAPH_AGENTS, refuse_above
from topology.basics.seats import BOTH, LISTENER, ROLES, SPEAKER, TRAVELLER, Seats
from topology.basics.travel import Journeys, Travel
from topology.kinds.topology import GraphTopology, Poisson
from topology.society.society import Society
from topology.society.structure import Plan

if TYPE_CHECKING:
    import networkx as nx

Sizes = NonNegativeInt | tuple[NonNegativeInt, ...]


def _shared_out(agents: int | tuple[int, ...], communities: int) -> list[int]:
    """Return the communities' sizes: as listed, or shares of a total that differ by one at most."""
    if isinstance(agents, tuple):
        return list(agents)
    refuse_above(agents, MAX_GRAPH_AGENTS, "agents", "lower agents")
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

    @model_validator(mode="after")
    def _fits(self) -> Self:
        sizes = _shared_out(self.agents, self.communities or 2)
        refuse_above(total := sum(sizes), MAX_GRAPH_AGENTS, "agents", "lower agents")
        refuse_above(len(sizes), 1000, "communities", "list fewer sizes")
        if self.communities not in (None, len(sizes)) or not sizes or not all(sizes):
            raise ValueError("agents must give every one of the communities at least one agent")
        inside = sum(math.comb(size, 2) for size in sizes)
        edges = inside * self.p_in + (math.comb(total, 2) - inside) * self.p_out
        refuse_above(edges, MAX_EDGES, "edges", "lower agents, p_in or p_out")
        return self

    def plan(self, random: np.random.Generator) -> Plan:
        # networkx's own block model visits every pair within a block, however few are joined.
        sizes = _shared_out(self.agents, self.communities or 2)
        agents, start, pairs = sum(sizes), 0, []
        for size in sizes:
            within = _joined(size, size, self.p_in, random)
            across = _joined(size, agents - start - size, self.p_out, random)
            across[1] += size
            pairs += [start + within[:, within[0] < within[1]], start + across]
            start += size
        source, target = np.hstack(pairs)
        edges = Edges.of(source, target, None, directed=False)
        seats = Seats(agents, np.repeat(np.arange(len(sizes), dtype=np.int32), sizes))
        plan = Plan(seats, Labels(agents), edges, [str(place) for place in range(len(sizes))])
        if self.p_in < 1 and (inside := self.p_in * (min(sizes) - 1)) < 2:
            plan.notices.append(
                f"In the smallest community, an agent has {inside:.2g} neighbours on average. "
                "Raise p_in to hold it together."
            )
        return plan


def _joined(rows: int, columns: int, chance: float, random: np.random.Generator) -> Integers:
    """Pick each cell of a table with this chance, and return the rows and columns picked."""
    cells = rows * columns
    picked = random.choice(cells, random.binomial(cells, chance), replace=False, shuffle=False)
    return np.array(np.divmod(picked, max(columns, 1)))


class Communities(Poisson):
    """Fully mixed communities that only travellers connect.

    By default there are two, of two speakers and two listeners each, and one traveller. Given
    `agents`, everyone both speaks and listens, travellers too.

    Example::

        Communities(communities=5, agents=50, travellers=10, travel=Travel(stay=2))
    """

    kind: ClassVar[str] = "communities"

    communities: int | None = Field(None, ge=1, le=MAX_COMMUNITIES)
    """The number of communities: by default 2, or as many as the lists have entries."""
    speakers: Sizes | None = None
    """Agents who only speak, in each community, or a list. Default: 2, or 0 given `agents`."""
    listeners: Sizes | None = None
    """Agents who only listen, in each community, or a list. Default: 2, or 0 given `agents`."""
    agents: Sizes = 0
    """Agents who speak and listen: a total that is shared equally, or a list by community."""
    travellers: int = Field(1, ge=0, le=MAX_GRAPH_AGENTS)
    """Speakers who belong to no community and meet the listeners of all."""
    names: tuple[str, ...] | None = None
    """The communities' names: by default 0, 1, ..."""
    travel: Travel | None = None
    """Journeys that keep a traveller in one place at a time. Without, it is everywhere."""

    def _names(self) -> list[str]:
        lists = {
            "names": self.names,
            "speakers": self.speakers,
            "listeners": self.listeners,
            "agents": self.agents,
            "travel.positions": self.travel.positions if self.travel else None,
        }
        counts = {name: len(value) for name, value in lists.items() if isinstance(value, tuple)}
        if self.communities is not None:
            counts["communities"] = self.communities
        if len(set(counts.values())) > 1 or 0 in counts.values():
            told = ", ".join(f"{name} gives {count}" for name, count in counts.items())
            raise ValueError(f"give one number of communities, at least 1: {told}")
        count = next(iter(counts.values()), 2)
        refuse_above(count, MAX_COMMUNITIES, "communities", "list fewer")
        return list(self.names or map(str, range(count)))

    def _sizes(self, count: int) -> list[tuple[int, int, int]]:
        """Return each community's agents of the roles both, speaker and listener."""
        both = _shared_out(self.agents, count)

        def each(sizes: int | tuple[int, ...] | None) -> tuple[int, ...]:
            sizes = (0 if any(both) else 2) if sizes is None else sizes
            return (sizes,) * count if isinstance(sizes, int) else sizes

        return list(zip(both, each(self.speakers), each(self.listeners), strict=True))

    @model_validator(mode="after")
    def _fits(self) -> Self:
        names = self._names()
        sizes = self._sizes(len(names))
        if len(set(names)) < len(names):
            raise ValueError("names must differ from each other")
        for name, (both, _, listeners) in zip(names, sizes, strict=True):
            if not both + listeners:
                raise ValueError(f"nobody listens in community {name!r}: raise listeners or agents")
        locals_ = sum(map(sum, sizes))
        refuse_above(locals_ + self.travellers, MAX_GRAPH_AGENTS, "agents", "use smaller sizes")
        inside = sum(math.comb(sum(size), 2) for size in sizes)
        refuse_above(inside + locals_ * self.travellers, MAX_EDGES, "pairs", "use smaller sizes")
        if self.travel is not None:
            self.travel.routes(names, self.travellers)
        return self

    def build(self, random: np.random.Generator) -> Society:
        # The layout is that of Verma (2020, section 3.2).
        names = self._names()
        sizes = self._sizes(len(names))
        rows = [
            (f"{'agent' if role == BOTH else ROLES[role]}-{name}-{number}", place, role)
            for place, name in enumerate(names)
            for role in (BOTH, SPEAKER, LISTENER)
            for number in range(sizes[place][role])
        ]
        rows += [(f"traveller-{number}", -1, TRAVELLER) for number in range(self.travellers)]
        texts, places, roles = zip(*rows, strict=True)
        seats = Seats(len(rows), np.array(places, np.int32), np.array(roles, np.int8))
        edges = _playing_pairs(seats, [sum(size) for size in sizes])
        plan = Plan(seats, Labels(len(rows), pl.Series(texts)), edges, names)
        if self.travel:
            travellers = np.flatnonzero(seats.role == TRAVELLER).astype(np.int32)
            plan.journeys = Journeys(names, self.travel)
            plan.journeys.add(self.travel, travellers, random)
            plan.homes = plan.journeys.sites[0][seats.community]
        return self._society(plan)

    def graph(self) -> "nx.Graph[str]":
        """Return the graph, with each node's `role` and, but for travellers, `community`."""
        import networkx as nx

        society = self.build(np.random.default_rng(0))
        graph: nx.Graph[str] = nx.Graph()
        for _, label, community, role in society.agents().iter_rows():
            graph.add_node(label, role=role)
            if community is not None:
                graph.nodes[label]["community"] = community
        labels, (source, target, *_) = np.array(graph, object), society.ties()
        graph.add_edges_from(zip(labels[source], labels[target], strict=True))
        return graph


def _playing_pairs(seats: Seats, sizes: list[int]) -> Edges:
    """Join the pairs that can play, within communities and between travellers and locals."""
    starts = np.cumsum([0, *sizes])
    pairs = [
        start + np.array(np.triu_indices(n, 1)) for start, n in zip(starts, sizes, strict=False)
    ]
    visits = np.meshgrid(np.arange(starts[-1]), np.arange(starts[-1], len(seats)))
    source, target = np.concatenate([*pairs, np.reshape(visits, (2, -1))], axis=1)
    speaks, listens = seats.role_speaks[seats.role], seats.role_listens[seats.role]
    play = (speaks[source] & listens[target]) | (speaks[target] & listens[source])
    return Edges.of(source[play], target[play], None, directed=False)
