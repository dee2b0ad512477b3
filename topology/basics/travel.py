"""Travellers who stay in one community, depart, and arrive in the next."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from sim.core.arrays import Floats, Ids, checked
from sim.core.compiling import called, loop
from sim.core.draws import compiled_uniform
from sim.core.settings import FrozenSettings
from topology.basics.labels import some

JOURNEY = np.dtype(
    [
        ("moves", np.int64),  # departures and arrivals so far: odd on the road
        ("due", np.float64),  # the time of the next
        ("departed", np.float64),  # the time of the last departure
        ("origin", np.int32),  # and its place
        ("place", np.int32),  # where it is or is heading
        ("number", np.int32),
        ("seat", np.int32),
        ("agent", np.int32),  # or -1 once it has left
        ("party", np.int32),  # its row of `Roads.sites`
        ("route", np.int32),  # where its itinerary starts in `Roads.stops`
        ("stops", np.int32),
        ("stay", np.float64),
        ("speed", np.float64),
        ("game", np.int64),  # in a report of a move: the next game to start
        ("location", np.int32),  # and what `location` gave
        ("fixed", np.bool_),
    ],
    align=True,
)
STATE = "place", "moves", "due", "origin", "departed"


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

    def sites(self, communities: int) -> Floats:
        """Return each community's x and y."""
        radius = 0.5 / math.sin(math.pi / communities)
        angles = (2 * math.pi * place / communities for place in range(communities))
        circle = [(radius * math.cos(angle), radius * math.sin(angle)) for angle in angles]
        return np.array(self.positions or circle, float)


class Roads(NamedTuple):
    """The journeys as their loops take them."""

    journeys: NDArray[Any]
    stops: Ids
    sites: Floats
    """By party: each community's x and y."""
    order: Ids
    """A tree laid out as in `sum_tree`. A row has the traveller below it who moves first."""


class Journeys:
    """Where each traveller is and when it moves next. Travellers are numbered from 0."""

    def __init__(self, communities: list[str], travel: Travel | None = None) -> None:
        """`travel` is the topology's. There is no traveller, and it is false, before `add`."""
        self._communities, self.travel = communities, travel
        self._parties: list[tuple[Travel, Ids]] = []
        self._stops: list[int] = []
        self.sites: list[Floats] = []
        """By party, of which the topology's comes first: each community's x and y."""
        self.each = np.zeros(0, JOURNEY)
        self.seats: Ids = self.each["seat"]
        self.starts: list[int] = []
        """The community in which each began."""
        self.numbers: dict[int, int] = {}
        """The traveller in each of their seats."""

    def __bool__(self) -> bool:
        return bool(self._parties)

    def add(self, travel: Travel, seats: Ids, random: np.random.Generator, now: float = 0) -> None:
        """Let a party in these seats begin their first stay, spread over the communities."""
        new, numbers = np.zeros(len(seats), JOURNEY), len(self.each) + np.arange(len(seats))
        new["number"], new["seat"], new["party"] = numbers, seats, len(self._parties)
        new["stay"], new["fixed"] = travel.stay, travel.stays == "fixed"
        new["speed"], new["place"] = travel.speed, numbers % len(self._communities)
        for row, route in enumerate(travel.routes(self._communities, len(seats))):
            new[["place", "route", "stops"]][row] = route[0], len(self._stops), len(route)
            self._stops += route
        stays = travel.stay if travel.stays == "fixed" else random.exponential(new["stay"])
        new["due"], new["origin"] = now + stays, new["place"]
        self._parties.append((travel, seats))
        self.sites.append(travel.sites(len(self._communities)))
        self.starts += new["place"].tolist()
        self.numbers |= zip(seats.tolist(), numbers.tolist(), strict=True)
        self.each = np.concatenate([self.each, new], dtype=JOURNEY)
        self.seats = self.each["seat"]

    def roads(self, occupant: Ids) -> Roads:
        """Return the arrays for making moves, which hold while the same agents travel."""
        self.each["agent"], count = occupant[self.seats], len(self.each)
        order = np.tile(np.arange(count, dtype=np.int32), 2)
        roads = Roads(self.each, np.array(self._stops, np.int32), np.array(self.sites), order)
        requeue(roads, 0, count - 1)
        return roads

    def positions(self, time: float) -> Floats:
        """Return each traveller's x and y at a time before its next move. Roads are straight."""
        place, moves, due, origin, departed = (self.each[name] for name in STATE)
        there, ahead = self.sites[0][place], np.zeros(len(place))
        np.divide(due - time, due - departed, out=ahead, where=(moves % 2 == 1) & (due > time))
        return np.asarray(there + ahead[:, None] * (self.sites[0][origin] - there))

    def save(self) -> dict[str, Any]:
        """Return the travellers' places and schedules, for a checkpoint."""
        added = [
            {"travel": travel.model_dump(mode="json"), "seats": seats}
            for travel, seats in self._parties[bool(self.travel) :]
        ]
        return {name: self.each[name].copy() for name in STATE} | {"added": added}

    def restore(self, saved: dict[str, Any], seats: int) -> None:
        """Take up what `save` returned, in a society that has this many seats."""
        for party in saved.get("added", ()):
            own = checked(party["seats"], "travellers' seats", np.int32, (None,), 0, seats - 1)
            self.add(Travel(**party["travel"]), own, np.random.default_rng(0))
        saved = {"origin": saved["place"], "departed": self.each["departed"]} | saved
        for name in STATE:
            highest = len(self._communities) - 1 if name in ("place", "origin") else math.inf
            title = f"{name!r} of the travellers"
            self.each[name] = checked(
                saved[name], title, JOURNEY[name], self.each.shape, 0, highest
            )


@called
def location(journey: Any) -> int:
    """Return a traveller's place or, on the road, a negative number that nobody shares."""
    return int(-2 - journey["number"] if journey["moves"] % 2 else journey["place"])


@called
def due(journey: Any) -> float:
    """Return the time of a traveller's next move: infinite if it has left."""
    return float(journey["due"]) if journey["agent"] >= 0 else math.inf


@called
def set_out(roads: Roads, journey: Any, key: int) -> None:
    """Make the move that is due and plan the next."""
    here, moves, sites = journey["place"], journey["moves"], roads.sites[journey["party"]]
    draw = compiled_uniform(key, moves, journey["agent"], 0)
    journey["moves"] = moves + 1
    if moves % 2:
        journey["due"] += journey["stay"] * (1.0 if journey["fixed"] else -math.log(1.0 - draw))
        return
    if journey["stops"]:
        there = roads.stops[journey["route"] + (moves // 2 + 1) % journey["stops"]]
    else:
        there = (here + 1 + int(draw * (len(sites) - 1))) % len(sites)
    journey["place"], journey["origin"], journey["departed"] = there, here, journey["due"]
    distance = math.hypot(sites[there, 0] - sites[here, 0], sites[there, 1] - sites[here, 1])
    journey["due"] += distance / journey["speed"]


@loop()
def requeue(roads: Roads, first: int, last: int) -> None:
    """Put these travellers' next moves in the order. At one time, the lower id moves first."""
    journeys, order = roads.journeys, roads.order
    for leaf in range(len(journeys) + first, len(journeys) + last + 1):
        row = leaf // 2
        while row:
            one, other = journeys[order[2 * row]], journeys[order[2 * row + 1]]
            sooner = (due(one), one["agent"]) < (due(other), other["agent"])
            order[row], row = one["number"] if sooner else other["number"], row // 2
