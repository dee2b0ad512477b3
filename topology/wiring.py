"""What follows from the seats and edges as they stand, worked out when first needed."""

from functools import cached_property

import numpy as np

from topology import statistics
from topology.edges import Edges, Keys, spans
from topology.limits import MAX_EDGES, refuse_above
from topology.pairing import GraphPairs, MixedPairs, Pairing
from topology.schedule import Recording
from topology.seats import TRAVELLER, Ids, Mask, Seats
from topology.travel import Journeys


class Wiring:
    """Which seats can meet. It holds until a seat, an edge or a split comes or goes."""

    def __init__(
        self, seats: Seats, edges: Edges | None, pairing: Pairing, recording: Recording | None
    ) -> None:
        self._seats, self._edges, self._pairing = seats, edges, pairing
        self._recording = recording

    @cached_property
    def part(self) -> Ids:
        return self._seats.parts()

    @cached_property
    def _part_sizes(self) -> Keys:
        return np.bincount(self.part[self._seats.taken], minlength=int(self.part.max()) + 1)

    @cached_property
    def live(self) -> Edges:
        """The edges between occupied seats that no split severs."""
        edges = complete(self._seats) if self._edges is None else self._edges
        taken = self._seats.taken
        joined = edges.bridge | (self.part[edges.source] == self.part[edges.target])
        return edges.where(taken[edges.source] & taken[edges.target] & joined)

    @cached_property
    def arcs(self) -> Edges:
        """From whoever is drawn first to the partners that their roles allow."""
        speaks, listens = self._seats.speaks, self._seats.listens
        if self._pairing == "listener-first":
            arcs = self.live.reverse
            return arcs.where(listens[arcs.source] & speaks[arcs.target])
        arcs = self.live.arcs
        return arcs.where(speaks[arcs.source] & listens[arcs.target])

    @cached_property
    def pairs(self) -> GraphPairs | MixedPairs:
        """The pairing rule, with travellers everywhere at once."""
        if self._edges is None:
            return MixedPairs(self._seats, self.part, self._pairing)
        return GraphPairs(self.arcs, self._seats, self._pairing)

    def pairs_during(self, journeys: Journeys) -> GraphPairs:
        """Return the pairing rule with each traveller only where it now is."""
        arcs, seats = self.arcs, self._seats
        place = seats.community.copy()
        place[journeys.seats] = np.where(journeys.on_the_road, -2 - journeys.seats, journeys.place)
        local = seats.role != TRAVELLER
        together = place[arcs.source] == place[arcs.target]
        usable = together | (local[arcs.source] & local[arcs.target])
        return GraphPairs(arcs.where(usable), seats, self._pairing)

    @cached_property
    def contacts(self) -> Keys:
        """The recorded contacts that can take place."""
        assert self._recording is not None
        return self._recording.usable(self.live)

    def linked(self, source: Ids, target: Ids) -> Mask:
        """Whether each pair of different, occupied seats has an edge."""
        if self._edges is None:
            return np.equal(self.part[source], self.part[target])
        return self.live.locate(source, target)[1]

    @cached_property
    def degrees(self) -> Keys:
        if self._edges is None:
            return np.where(self._seats.taken, self._part_sizes[self.part] - 1, 0)
        return self.live.degrees(len(self._seats))

    @cached_property
    def fragments(self) -> tuple[int, int]:
        """Isolates, and components with the isolates among them."""
        taken = self._seats.taken
        isolates = int((taken & (self.degrees == 0)).sum())
        if self._edges is None:
            return isolates, int(np.count_nonzero(self._part_sizes))
        return isolates, statistics.components(self.live, len(taken)) - int((~taken).sum())

    def neighbours(self, seats: Ids) -> tuple[Keys, Ids]:
        """Return a row of `seats` and a seat for each edge that leads away from them."""
        if self._edges is not None:
            return lookup(self.live.arcs.source, self.live.arcs.target, seats)
        rows, others = lookup(*self._members, self.part[seats])
        return rows[others != seats[rows]], others[others != seats[rows]]

    @cached_property
    def _members(self) -> tuple[Ids, Ids]:
        taken = np.flatnonzero(self._seats.taken).astype(np.int32)
        members = taken[np.argsort(self.part[taken], kind="stable")]
        return self.part[members], members

    def statistics(self, random: np.random.Generator) -> statistics.Statistics:
        isolates, components = self.fragments
        taken = self._seats.taken
        degrees = self.degrees[taken]
        if self._edges is None:
            count, shape = int(degrees.sum()) // 2, statistics.of_cliques(self._part_sizes)
        else:
            count, shape = len(self.live), statistics.of_graph(self.live, self._seats, random)
        return {
            "agents": len(degrees),
            "edges": count,
            "degree": float(degrees.mean()) if len(degrees) else None,
            "max_degree": int(degrees.max(initial=0)),
            **shape,
            "components": components,
            "isolates": isolates,
        }


def lookup(sorted_keys: Ids, values: Ids, wanted: Ids) -> tuple[Keys, Ids]:
    """Return a row of `wanted` and a value for every entry under each wanted key."""
    starts = sorted_keys.searchsorted(wanted)
    rows, entries = spans(starts, sorted_keys.searchsorted(wanted, "right") - starts)
    return rows, values[entries]


def check_complete(agents: int) -> None:
    """Refuse to spell out full mixing where it would take too many edges."""
    refuse_above(
        agents * (agents - 1) // 2,
        MAX_EDGES,
        f"edges between {agents:,} fully mixed agents",
        "to change single edges, use fewer agents or a sparser topology; a split works at any size",
    )


def complete(seats: Seats) -> Edges:
    """Spell out full mixing as a graph."""
    taken = np.flatnonzero(seats.taken)
    check_complete(len(taken))
    source, target = np.triu_indices(len(taken), 1)
    return Edges.of(taken[source], taken[target], None, directed=False)
