"""Full mixing, in which all seats of one part can meet and no graph is built."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.core.arrays import Floats, Ids, Integers, Mask, extended
from topology.basics.edges import Edges, spans
from topology.basics.limits import MAX_EDGES, refuse_above
from topology.basics.seats import Seats
from topology.links import pairing
from topology.links.pairing import Listeners, Pairing, Parts
from topology.measures import statistics


class MixedWiring:
    """The members of each part. It answers the same questions as a graph's wiring."""

    directed = False

    def __init__(self, seats: Seats, rule: Pairing) -> None:
        self._seats, self._rule = seats, rule
        self._even = bool(seats.rate.min() == seats.rate.max())
        taken = np.flatnonzero(seats.taken).astype(np.int32)
        self._sizes = np.bincount(seats.part[taken], minlength=int(seats.part.max()) + 1)
        self._seat(taken[np.argsort(seats.part[taken], kind="stable")])

    def _seat(self, members: Ids) -> None:
        sizes, seats = self._sizes, self._seats
        by_size = self._rule == "edge-first" and len(sizes) > 1
        totals = np.empty(0)
        if self._even and not by_size and not (sizes == 1).any():
            self.rate = float(seats.rate[0] * len(members))
        else:
            others = np.repeat(sizes - 1, sizes)
            rates = seats.rate[members] * (others > 0)
            self.rate = float(rates.sum())
            totals = np.cumsum((rates > 0 if self._even else rates) * (others if by_size else 1.0))
        starts = np.zeros(len(sizes) + 1, np.int64)
        sizes.cumsum(out=starts[1:])
        self._parts = Parts(members, seats.part, starts, totals.astype(np.float64, copy=False))

    def can_start(self) -> Mask:
        """Return whether each seat has a partner with whom to start a game."""
        return self._seats.taken & (self._sizes[self._seats.part] > 1)

    def draw(self, draws: Floats, first: Ids, second: Ids) -> None:
        """Fill in the seats that start games, and their partners."""
        pairing.draw_in_parts(self._parts, draws, first, second)

    def most_neighbours(self, seats: Ids) -> NDArray[Any]:
        """Return an upper bound on each of these seats' neighbours."""
        return self._sizes[self._seats.part[seats]]

    def overhear(self, speakers: Ids, listeners: Ids, draws: Floats, out: Listeners) -> int:
        """Fill in the bystanders of these games, and return how many there are."""
        return int(pairing.overhear_in_parts(self._parts, speakers, listeners, draws, out))

    @property
    def playing_pairs(self) -> int:
        """The number of pairs of a speaker and a listener who can meet."""
        return int((self._sizes * (self._sizes - 1)).sum())

    @property
    def live_edges(self) -> int:
        """The number of pairs who can meet."""
        return self.playing_pairs // 2

    @property
    def edges(self) -> Edges:
        """Full mixing spelt out as a graph, with the edges that a split severs."""
        taken = np.flatnonzero(self._seats.taken)
        check_complete(len(taken))
        source, target = np.triu_indices(len(taken), 1)
        return Edges.of(taken[source], taken[target], None, directed=False)

    @property
    def live(self) -> Edges:
        """The edges that no split severs."""
        edges = self.edges
        return edges.where(self.linked(edges.source, edges.target))

    def linked(self, source: Ids, target: Ids) -> Mask:
        """Return whether each pair of different, occupied seats can meet."""
        return np.equal(self._seats.part[source], self._seats.part[target])

    def degrees(self, seats: Ids) -> Integers:
        """Count the neighbours of these occupied seats."""
        return np.asarray(self.most_neighbours(seats) - 1)

    def neighbours(self, seats: Ids) -> tuple[Integers, Ids]:
        """Return a row of `seats` and a seat for each of their neighbours."""
        part = self._seats.part[seats]
        rows, at = spans(self._parts.starts[part], self._sizes[part])
        others = self._parts.members[at]
        keep = others != seats[rows]
        return rows[keep], others[keep]

    def rows(self) -> dict[str, NDArray[Any]]:
        """Return the members of all parts in a row, each seat's part, and the parts' bounds."""
        return {
            "others": self._parts.members,
            "part": self._seats.part,
            "bounds": self._parts.starts,
        }

    def fragments(self) -> tuple[int, int]:
        """Count the isolates, and the components with the isolates among them."""
        return int(np.count_nonzero(self._sizes == 1)), int(np.count_nonzero(self._sizes))

    def shape(self, random: np.random.Generator) -> statistics.Statistics:
        """Return the clustering, path length and modularity."""
        return statistics.of_cliques(self._sizes)

    def admit(self, first: int) -> None:
        """Take in the seats from `first` on."""
        part, members = self._seats.part[first:], self._parts.members
        order = np.argsort(part, kind="stable")
        added = (first + order).astype(np.int32)
        if len(self._sizes) == 1:
            members = extended(members, added)
        else:
            members = np.insert(members, self._parts.starts[part[order] + 1], added)
        self._sizes += np.bincount(part, minlength=len(self._sizes))
        self._seat(members)

    def remove(self, seats: Ids) -> None:
        """Stop counting these seats, which are about to be vacated."""
        members = self._parts.members
        self._sizes -= np.bincount(self._seats.part[seats], minlength=len(self._sizes))
        if len(self._sizes) == 1:
            self._seat(np.delete(members, members.searchsorted(seats)))
        else:
            self._seat(members[~np.isin(members, seats)])


def check_complete(agents: int) -> None:
    """Refuse to spell out full mixing where it would take too many edges."""
    refuse_above(
        agents * (agents - 1) // 2,
        MAX_EDGES,
        f"edges between {agents:,} fully mixed agents",
        "to change single edges, use fewer agents or a sparser topology; a split works at any size",
    )
