"""Two uniform numbers in, a speaker's and a listener's seat out.

Every rule draws one agent and then its partner, so a change to one agent's edges leaves the
other agents' partners as they were.
"""

from typing import Literal

import numpy as np

from topology.edges import Edges, Integers
from topology.seats import Floats, Ids, Seats

Pairing = Literal["speaker-first", "listener-first", "edge-first"]


class WeightedChoice:
    """Draws positions in proportion to positive weights."""

    def __init__(self, weights: Floats) -> None:
        self._count = len(weights)
        self._bounds: Floats | None = None
        if self._count and weights.min() < weights.max():
            self._bounds = np.cumsum(weights)[:-1] / weights.sum()

    def draw(self, uniform: Floats) -> Integers:
        """Return one position for each uniform number."""
        if self._bounds is None:
            return (uniform * self._count).astype(np.intp)
        return self._bounds.searchsorted(uniform, "right")


class GraphPairs:
    """Pairs along arcs that lead from whoever is drawn first to its partners."""

    def __init__(self, arcs: Edges, seats: Seats, pairing: Pairing) -> None:
        degree = np.bincount(arcs.source, minlength=len(seats))
        strength = np.bincount(arcs.source, arcs.weight, len(seats))
        self._first = np.flatnonzero((degree > 0) & (seats.rate > 0)).astype(np.int32)
        self._start = (np.cumsum(degree) - degree)[self._first]
        self._degree = degree[self._first]
        self._partner = arcs.target
        rates = seats.rate[self._first]
        self.rate = float(rates.sum())
        self._choice = WeightedChoice(
            rates * strength[self._first] if pairing == "edge-first" else rates
        )
        self._bounds = None
        if len(arcs) and arcs.weight.min() < arcs.weight.max():
            # Shares, not weights: a heavy agent would round its light successors' arcs away.
            self._bounds = np.append(0.0, np.cumsum(arcs.weight / strength[arcs.source]))

    def draw(self, first: Floats, second: Floats) -> tuple[Ids, Ids]:
        """Return the seats drawn first and their partners, given a uniform number for each."""
        row = self._choice.draw(first)
        start, degree = self._start[row], self._degree[row]
        if self._bounds is None:
            arc = start + (second * degree).astype(np.intp)
        else:
            arc = self._bounds.searchsorted(self._bounds[start] + second, "right") - 1
            np.minimum(arc, start + degree - 1, out=arc)
        return self._first[row], self._partner[arc]


class MixedPairs:
    """Pairs within fully mixed parts, without a graph."""

    def __init__(self, seats: Seats, part: Ids, pairing: Pairing) -> None:
        taken = np.flatnonzero(seats.taken)
        self._members = taken[np.argsort(part[taken], kind="stable")].astype(np.int32)
        parts = part[self._members]
        sizes = np.bincount(parts)
        rates = seats.rate[self._members]
        self._first = np.flatnonzero((sizes[parts] > 1) & (rates > 0))
        self._start = (np.cumsum(sizes) - sizes)[parts[self._first]]
        self._others = sizes[parts[self._first]] - 1
        rates = rates[self._first]
        self.rate = float(rates.sum())
        self._choice = WeightedChoice(rates * self._others if pairing == "edge-first" else rates)
        self._everyone = len(sizes) == 1 and len(self._first) == len(seats)

    def draw(self, first: Floats, second: Floats) -> tuple[Ids, Ids]:
        """Return the seats drawn first and their partners, given a uniform number for each."""
        row = self._choice.draw(first)
        if self._everyone:  # arithmetic alone: look-ups among a million agents miss the cache
            other = (second * (len(self._first) - 1)).astype(np.int32)
            other += other >= row
            return row.astype(np.int32), other
        position = self._first[row]
        partner = self._start[row] + (second * self._others[row]).astype(np.intp)
        partner += partner >= position
        return self._members[position], self._members[partner]
