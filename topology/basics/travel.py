"""Travellers who stay in one community, depart, and arrive in the next."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from pydantic import Field

from sim.core.arrays import Ids
from sim.core.settings import FrozenSettings
from sim.core.stored import checked
from topology.basics.labels import some

Move = Literal["depart", "arrive"]
Randomness = Callable[[], np.random.Generator]
"""Returns a generator. It is called only for a move that draws, since making one takes time."""


class Travel(FrozenSettings, coerce_numbers_to_str=True):
    """Journeys between communities. A traveller plays only where it is, and not on the road.

    Example::

        Communities(communities=3, travel=Travel(stay=5, itinerary=["0", "1", "2"]))
    """

    positions: tuple[tuple[float, float], ...] | None = None
    """Each community's x and y. By default they lie on a circle, 1 apart."""
    stay: float = Field(10.0, ge=1e-3, le=1e12)
    """The mean time spent in a community."""
    stays: Literal["exponential", "fixed"] = "exponential"
    """Whether the length of a stay is drawn or always the same."""
    speed: float = Field(1.0, ge=1e-12)
    """Distance covered per unit of time."""
    itinerary: tuple[str, ...] | tuple[tuple[str, ...], ...] = ()
    """Communities to visit in a loop, or one such list per traveller. Empty: at random."""

    def routes(self, communities: list[str], travellers: int) -> list[list[int]]:
        """Return each traveller's stops. Those who share an itinerary start a stop apart."""
        shared = [stop for stop in self.itinerary if isinstance(stop, str)]
        routes = [list(route) for route in self.itinerary if not isinstance(route, str)]
        if shared:
            starts = (traveller % len(shared) for traveller in range(travellers))
            routes = [shared[start:] + shared[:start] for start in starts]
        if routes and (len(routes) != travellers or not all(routes)):
            raise ValueError(
                f"travel.itinerary needs one list of stops, or one for each of the {travellers} "
                "travellers"
            )
        if unknown := sorted({stop for route in routes for stop in route} - set(communities)):
            raise ValueError(
                f"travel.itinerary names {some(unknown)}, but the communities are "
                f"{some(communities, 10)}"
            )
        return [[communities.index(stop) for stop in route] for route in routes]


class Journeys:
    """Where each traveller is and when it moves next. Travellers are numbered from 0."""

    def __init__(
        self, travel: Travel, seats: Ids, communities: list[str], random: np.random.Generator
    ) -> None:
        self.seats = seats
        self.numbers = {seat: number for number, seat in enumerate(seats.tolist())}
        """The traveller in each of their seats."""
        self._travel = travel
        self._routes = travel.routes(communities, len(seats))
        self._positions = travel.positions or _circle(len(communities))
        starts = [route[0] for route in self._routes] or np.arange(len(seats)) % len(communities)
        self.place = np.array(starts, np.int32)
        """Where each is, or is heading."""
        self.moves = np.zeros(len(seats), np.int64)
        """Departures and arrivals so far: odd on the road."""
        self.due = np.array([self._stay(lambda: random) for _ in seats])

    def location(self, traveller: int) -> int:
        """Return the traveller's place or, on the road, a negative number that nobody shares."""
        return -2 - traveller if self.moves.item(traveller) % 2 else int(self.place[traveller])

    def _stay(self, random: Randomness) -> float:
        stay = self._travel.stay
        return stay if self._travel.stays == "fixed" else float(random().exponential(stay))

    def move(self, traveller: int, random: Randomness) -> tuple[Move, int]:
        """Make the move that is due and plan the next."""
        here, moves = self.place.item(traveller), self.moves.item(traveller)
        self.moves[traveller] = moves + 1
        if moves % 2:
            self.due[traveller] += self._stay(random)
            return "arrive", here
        if self._routes:
            route = self._routes[traveller]
            there = route[(moves // 2 + 1) % len(route)]
        else:
            places = len(self._positions)
            there = (here + int(random().integers(1, places))) % places
        distance = math.dist(self._positions[here], self._positions[there])
        self.place[traveller] = there
        self.due[traveller] += distance / self._travel.speed
        return "depart", here

    def save(self) -> dict[str, Any]:
        """Return the travellers' places and schedules, for a checkpoint."""
        return {"place": self.place.copy(), "moves": self.moves.copy(), "due": self.due.copy()}

    def restore(self, saved: dict[str, Any]) -> None:
        """Take up what `save` returned."""
        shape, places = self.seats.shape, len(self._positions)
        self.place = checked(saved["place"], "travellers' places", np.int32, shape, 0, places - 1)
        self.moves = checked(saved["moves"], "travellers' moves", np.int64, shape, 0)
        self.due = checked(saved["due"], "times of the next moves", np.float64, shape, 0)


def _circle(places: int) -> tuple[tuple[float, float], ...]:
    radius = 0.5 / math.sin(math.pi / places)
    angles = (2 * math.pi * place / places for place in range(places))
    return tuple((radius * math.cos(angle), radius * math.sin(angle)) for angle in angles)
