"""Separate communities and the travellers between them (Verma 2020, section 3.2)."""

import math
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
import polars as pl
from pydantic import Field, NonNegativeInt, model_validator

from topology.basics.edges import Edges
from topology.basics.labels import Labels
from topology.basics.limits import MAX_COMMUNITIES, MAX_EDGES, MAX_GRAPH_AGENTS, refuse_above
from topology.basics.seats import BOTH, LISTENER, ROLES, SPEAKER, TRAVELLER, Seats
from topology.basics.travel import Journeys, Travel
from topology.kinds.families import shared_out
from topology.kinds.graphs import Plan
from topology.kinds.topology import Poisson
from topology.society.society import Society

if TYPE_CHECKING:
    import networkx as nx

Sizes = NonNegativeInt | tuple[NonNegativeInt, ...]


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

    def _sizes(self) -> list[tuple[int, int, int]]:
        """Return each community's agents of the roles both, speaker and listener."""
        count = len(self._names())
        both = shared_out(self.agents, count) if isinstance(self.agents, int) else self.agents

        def each(sizes: int | tuple[int, ...] | None) -> tuple[int, ...]:
            sizes = (0 if any(both) else 2) if sizes is None else sizes
            return (sizes,) * count if isinstance(sizes, int) else sizes

        return list(zip(both, each(self.speakers), each(self.listeners), strict=True))

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if isinstance(self.agents, int):
            refuse_above(self.agents, MAX_GRAPH_AGENTS, "agents", "lower agents")
        names, sizes = self._names(), self._sizes()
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
        names, sizes = self._names(), self._sizes()
        rows = [
            (f"{'agent' if role == BOTH else ROLES[role]}-{name}-{number}", place, role)
            for place, name in enumerate(names)
            for role in (BOTH, SPEAKER, LISTENER)
            for number in range(sizes[place][role])
        ]
        rows += [(f"traveller-{number}", -1, TRAVELLER) for number in range(self.travellers)]
        texts, places, roles = zip(*rows, strict=True)
        seats = Seats(len(rows), np.array(places, np.int32), np.array(roles, np.int8))
        labels = Labels(len(rows), pl.Series(texts))
        self._set_rates(seats, labels)
        travellers = np.flatnonzero(seats.role == TRAVELLER).astype(np.int32)
        plan = Plan(seats, labels, _edges(seats, [sum(size) for size in sizes]), names)
        journeys = None
        if self.travel:
            journeys = Journeys(names, self.travel)
            journeys.add(self.travel, travellers, random)
            plan.homes = journeys.sites[0][seats.community]
        return plan.society(pairing=self.pairing, journeys=journeys)

    def graph(self) -> "nx.Graph[str]":
        """Return the graph, with each node's `role` and, but for travellers, `community`."""
        import networkx as nx

        society = self.build(np.random.default_rng(0))
        graph: nx.Graph[str] = nx.Graph()
        for _, label, community, role in society.agents().iter_rows():
            graph.add_node(label, role=role)
            if community is not None:
                graph.nodes[label]["community"] = community
        labels, ties = list(graph), society.ties()
        pairs = zip(ties.source, ties.target, strict=True)
        graph.add_edges_from((labels[source], labels[target]) for source, target in pairs)
        return graph


def _edges(seats: Seats, sizes: list[int]) -> Edges:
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
