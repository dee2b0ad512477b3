"""Travellers who stay in one community, depart, and arrive in the next."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, Literal

import numpy as np
from pydantic import Field

from sim.core.arrays import Floats, Ids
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
        if len(communities) < 2:
            raise ValueError("travel needs at least 2 communities")
        if self.positions and len(self.positions) != len(communities):
            raise ValueError(f"travel.positions needs {len(communities)}, one for each community")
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
        if unknown := sorted(set(shared).union(*routes) - set(communities)):
            raise ValueError(
                f"travel.itinerary names {some(unknown)}, but the communities are "
                f"{some(communities, 10)}"
            )
        return [[communities.index(stop) for stop in route] for route in routes]


class Journeys:
    """Where each traveller is and when it moves next. Travellers are numbered from 0."""

    def __init__(self, communities: list[str], travel: Travel | None = None) -> None:
        """There is no traveller before `add`. `travel` is the topology's."""
        self._communities, self.travel = communities, travel
        self._parties: list[dict[str, Any]] = []
        """What each call of `add` was given."""
        self._ways: list[tuple[Travel, list[int]]] = []
        """Each traveller's settings, and its stops if it has an itinerary."""
        self.seats = self.place = np.zeros(0, np.int32)
        """Each one's seat, and where it is or is heading."""
        self.numbers: dict[int, int] = {}
        """The traveller in each of their seats."""
        self.moves = np.zeros(0, np.int64)
        """Departures and arrivals so far: odd on the road."""
        self.due = np.zeros(0)
        self.origin, self.departed = np.zeros(0, np.int32), np.zeros(0)
        """The place and the time of each one's last departure."""

    def add(self, travel: Travel, seats: Ids, random: np.random.Generator, now: float = 0) -> None:
        """Let the travellers in these seats begin their first stay, spread over the communities."""
        numbers = range(len(self.seats), len(self.seats) + len(seats))
        routes = travel.routes(self._communities, len(seats))
        starts = [route[0] for route in routes] or [n % len(self._communities) for n in numbers]
        self._parties.append({"travel": travel.model_dump(mode="json"), "seats": seats})
        self._ways += [(travel, route) for route in routes or [[] for _ in numbers]]
        self.numbers |= zip(seats.tolist(), numbers, strict=True)
        self.seats = np.append(self.seats, seats)
        self.place = np.append(self.place, np.array(starts, np.int32))
        self.moves = np.pad(self.moves, (0, len(seats)))
        self.due = np.append(self.due, [now + _stay(travel, lambda: random) for _ in numbers])
        self.origin = np.append(self.origin, np.array(starts, np.int32))
        self.departed = np.pad(self.departed, (0, len(seats)))

    @property
    def sites(self) -> Floats:
        """Each community's x and y, as the topology has them."""
        return np.array((self.travel and self.travel.positions) or _circle(len(self._communities)))

    def positions(self, time: float) -> Floats:
        """Return each traveller's x and y at a time before its next move. Roads are straight."""
        there, on_road = self.sites[self.place], (self.moves % 2 == 1) & (self.due > time)
        ahead = np.zeros(len(there))
        np.divide(self.due - time, self.due - self.departed, out=ahead, where=on_road)
        return np.asarray(there + ahead[:, None] * (self.sites[self.origin] - there))

    def location(self, traveller: int) -> int:
        """Return the traveller's place or, on the road, a negative number that nobody shares."""
        return -2 - traveller if self.moves.item(traveller) % 2 else int(self.place[traveller])

    def move(self, traveller: int, random: Randomness) -> tuple[Move, int]:
        """Make the move that is due and plan the next."""
        here, moves = self.place.item(traveller), self.moves.item(traveller)
        self.moves[traveller] = moves + 1
        (travel, route), places = self._ways[traveller], len(self._communities)
        if moves % 2:
            self.due[traveller] += _stay(travel, random)
            return "arrive", here
        if route:
            there = route[(moves // 2 + 1) % len(route)]
        else:
            there = (here + int(random().integers(1, places))) % places
        positions = travel.positions or _circle(places)
        self.place[traveller] = there
        self.origin[traveller], self.departed[traveller] = here, self.due[traveller]
        self.due[traveller] += math.dist(positions[here], positions[there]) / travel.speed
        return "depart", here

    def save(self) -> dict[str, Any]:
        """Return the travellers' places and schedules, for a checkpoint."""
        names = "place", "moves", "due", "origin", "departed"
        arrays = {name: getattr(self, name).copy() for name in names}
        return arrays | {"added": self._parties[bool(self.travel) :]}

    def restore(self, saved: dict[str, Any], seats: int) -> None:
        """Take up what `save` returned, in a society that has this many seats."""
        for party in saved.get("added", ()):
            own = checked(party["seats"], "travellers' seats", np.int32, (None,), 0, seats - 1)
            self.add(Travel(**party["travel"]), own, np.random.default_rng(0))
        shape, places = self.seats.shape, len(self._communities)
        self.place = checked(saved["place"], "travellers' places", np.int32, shape, 0, places - 1)
        self.moves = checked(saved["moves"], "travellers' moves", np.int64, shape, 0)
        self.due = checked(saved["due"], "times of the next moves", np.float64, shape, 0)
        origin = saved.get("origin", self.place.copy())
        self.origin = checked(origin, "travellers' origins", np.int32, shape, 0, places - 1)
        departed = saved.get("departed", np.zeros(shape))
        self.departed = checked(departed, "times of departure", np.float64, shape, 0)


def _stay(travel: Travel, random: Randomness) -> float:
    return travel.stay if travel.stays == "fixed" else float(random().exponential(travel.stay))


@cache
def _circle(places: int) -> tuple[tuple[float, float], ...]:
    radius = 0.5 / math.sin(math.pi / places)
    angles = (2 * math.pi * place / places for place in range(places))
    return tuple((radius * math.cos(angle), radius * math.sin(angle)) for angle in angles)
