"""Full mixing, in which all seats of one part can meet and no graph is built."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.core.arrays import Floats, Ids, Integers, Mask, extended
from sim.core.compiling import loop
from topology.basics.edges import Edges, spans
from topology.basics.limits import MAX_EDGES, refuse_above
from topology.basics.seats import Seats
from topology.links.pairing import Audience, Pairing, choose_bystanders, first_above, index_of


class Parts(NamedTuple):
    """Fully mixed parts, as their loops take them."""

    members: Ids
    """The occupied seats, sorted by part and then by seat."""
    part: Ids
    starts: Integers
    """Where each part begins among the members, and where the last one ends."""
    totals: Floats
    """The members' running weights in drawing who starts a game. Empty if they are equal."""


class MixedWiring:
    """The members of each part. It answers the same questions as a graph's wiring."""

    directed = adapted = False

    def __init__(self, seats: Seats, rule: Pairing) -> None:
        self._seats, self._rule = seats, rule
        self._even = bool(seats.rate.min() == seats.rate.max())
        taken = np.flatnonzero(seats.taken).astype(np.int32)
        self.sizes = np.bincount(seats.part[taken], minlength=int(seats.part.max()) + 1)
        self._seat(taken[np.argsort(seats.part[taken], kind="stable")])

    def _seat(self, members: Ids) -> None:
        sizes, seats = self.sizes, self._seats
        by_size = self._rule == "edge-first" and len(sizes) > 1
        totals = np.empty(0)
        if self._even and not by_size and not (sizes == 1).any():
            self.rate = float(seats.rate[0] * len(members))
        else:
            others = np.repeat(sizes - 1, sizes)
            rates = seats.rate[members] * (others > 0)
            self.rate = float(rates.sum())
            totals = np.cumsum((rates > 0 if self._even else rates) * (others if by_size else 1.0))
        starts = np.concatenate(([0], sizes.cumsum()))
        self._parts = Parts(members, seats.part, starts, totals.astype(np.float64, copy=False))

    def can_start(self) -> Mask:
        """Return whether each seat has a partner with whom to start a game."""
        return self._seats.taken & (self.sizes[self._seats.part] > 1)

    def draw(self, draws: Floats, first: Ids, second: Ids) -> None:
        """Fill in the seats that start games, and their partners."""
        draw_in_parts(self._parts, draws, first, second)

    def overhear(self, out: Audience) -> None:
        """Fill in the bystanders of these games."""
        overhear_in_parts(self._parts, out)

    @property
    def playing_pairs(self) -> int:
        """The number of pairs of a speaker and a listener who can meet."""
        return int((self.sizes * (self.sizes - 1)).sum())

    @property
    def edges(self) -> Edges:
        """Full mixing spelt out as a graph, with the edges that a split severs."""
        taken = np.flatnonzero(self._seats.taken)
        check_complete(len(taken))
        source, target = np.triu_indices(len(taken), 1)
        return Edges.of(taken[source], taken[target], None, directed=False)

    def linked(self, source: Ids, target: Ids) -> Mask:
        """Return whether each pair of different, occupied seats can meet."""
        return ~self._seats.apart(source, target)

    def degrees(self, seats: Ids) -> Integers:
        """Count the neighbours of these occupied seats."""
        return np.asarray(self.sizes[self._seats.part[seats]] - 1)

    def neighbours(self, seats: Ids) -> tuple[Integers, Ids]:
        """Return a row of `seats` and a seat for each of their neighbours."""
        part = self._seats.part[seats]
        rows, at = spans(self._parts.starts[part], self.sizes[part])
        others = self._parts.members[at]
        keep = others != seats[rows]
        return rows[keep], others[keep]

    def rows(self) -> dict[str, NDArray[Any]]:
        """Return the members of all parts in a row, each seat's part, and the parts' bounds."""
        members, part, starts, _ = self._parts
        return {"others": members, "part": part, "bounds": starts}

    def fragments(self) -> tuple[int, int]:
        """Count the isolates, and the components with the isolates among them."""
        return int(np.count_nonzero(self.sizes == 1)), int(np.count_nonzero(self.sizes))

    def admit(self, seats: Ids) -> None:
        """Take in these new seats."""
        part, members = self._seats.part[seats], self._parts.members
        self.sizes += np.bincount(part, minlength=len(self.sizes))
        if len(self.sizes) == 1:
            self._seat(extended(members, seats))
        else:
            order = np.argsort(part, kind="stable")
            self._seat(np.insert(members, self._parts.starts[part[order] + 1], seats[order]))

    def remove(self, seats: Ids) -> None:
        """Stop counting these seats, which have been vacated."""
        members = self._parts.members
        self.sizes -= np.bincount(self._seats.part[seats], minlength=len(self.sizes))
        if len(self.sizes) == 1:
            self._seat(np.delete(members, members.searchsorted(seats)))
        else:
            self._seat(members[self._seats.taken[members]])


def check_complete(agents: int) -> None:
    """Refuse to spell out full mixing where it would take too many edges."""
    refuse_above(
        agents * (agents - 1) // 2,
        MAX_EDGES,
        f"edges between {agents:,} fully mixed agents",
        "to change single edges, use fewer agents or a sparser topology; a split works at any size",
    )


@loop(strided=True)
def draw_in_parts(parts: Parts, draws: Floats, first: Ids, second: Ids) -> None:
    """Fill in who starts each game and its partner, under full mixing."""
    members, totals = parts.members, parts.totals
    # Arithmetic alone where it will do: look-ups among a million agents miss the cache.
    everyone = len(parts.starts) == 2 and len(members) == len(parts.part)
    for game in range(len(first)):
        if len(totals):
            one = first_above(totals, 0, len(totals), draws[game, 1] * totals[-1])
        else:
            one = int(draws[game, 1] * len(members))
        part = 0 if everyone else parts.part[members[one]]
        start, end = parts.starts[part], parts.starts[part + 1]
        other = start + int(draws[game, 2] * (end - start - 1))
        other += int(other >= one)
        first[game] = one if everyone else members[one]
        second[game] = other if everyone else members[other]


@loop()
def overhear_in_parts(parts: Parts, out: Audience) -> None:
    """Fill in the bystanders of these games."""
    filled = 0
    for game, speaker in enumerate(out.speakers):
        part = parts.part[speaker]
        among = parts.members[parts.starts[part] : parts.starts[part + 1]]
        one, other = index_of(among, speaker), index_of(among, out.listeners[game])
        filled = choose_bystanders(among, min(one, other), max(one, other), game, out, filled)
