"""Who is told of a successful game (Verma 2020, section 4.2)."""

from collections.abc import Callable

import numpy as np

from sim.core.arrays import Ids, Integers
from topology.basics.edges import Edges, lookup
from topology.basics.seats import TRAVELLER, Seats


class Advisees:
    """Who gets speakers' advice, or listeners'. Make a new one when a seat is added or vacated."""

    def __init__(self, seats: Seats, communities: int, speaking: bool) -> None:
        self._seats = seats
        self._able = seats.taken & (seats.speaks if speaking else seats.listens)
        travels = seats.role == TRAVELLER
        local = np.flatnonzero(self._able & ~travels & (seats.community >= 0))
        travellers, places = np.flatnonzero(self._able & travels), np.arange(communities)
        self._by_place = Edges.of(
            np.append(seats.community[local], np.repeat(places, len(travellers))),
            np.append(local, np.tile(travellers, communities)),
            None,
            directed=True,
        )

    def of(
        self, advisers: Ids, places: Ids, neighbours: Callable[[Ids], tuple[Integers, Ids]]
    ) -> tuple[Integers, Ids]:
        """Return in order the row and the recipient's id for the advice from these seats."""
        rows, seats = lookup(self._by_place.source, self._by_place.target, places)
        if len(outside := np.flatnonzero(places < 0)):
            among, near = neighbours(advisers[outside])
            rows, seats = np.append(rows, outside[among]), np.append(seats, near)
        keep = self._able[seats] & (seats != advisers[rows])
        keys = np.sort(rows[keep] << 32 | self._seats.occupant[seats[keep]], kind="stable")
        return keys >> 32, (keys & 0xFFFFFFFF).astype(np.int32)
