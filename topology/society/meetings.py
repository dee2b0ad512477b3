"""Drawing a society's games as it stands: their times, their players, and who else hears."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from sim.core.arrays import Floats, Ids, Integers
from sim.core.trail import Trail
from topology.basics.seats import NOBODY
from topology.links.pairing import Listeners
from topology.links.reach import Tries
from topology.society.advice import Advisees
from topology.society.encounters import Encounters, fill_agents, fill_places
from topology.society.movement import PATIENCE, Movement
from topology.society.schedule import PoissonClock, Recording, fill_times
from topology.society.structure import Structure, Wiring

Value = TypeVar("Value")


class Meetings:
    """Turns uniform numbers into games. It keeps the clock, and changes nothing else."""

    def __init__(
        self,
        structure: Structure,
        communities: int,
        recording: Recording | None,
        movement: Movement | None,
    ) -> None:
        self._movement = movement
        self._structure, self._communities, self._recording = structure, communities, recording
        self.clock = PoissonClock()
        self.games, self._order = Encounters.blank(0), NOBODY
        self.trail = Trail()
        """The travellers' moves among the games in hand."""
        self.cache: dict[str, tuple[int, Any]] = {}
        # Until the total rate changes, use NumPy's sum for it, on which a seed's times depend.
        # The wiring adds the rates in another order, so its sum can differ in the last bit.
        wiring, rates = structure.wiring, structure.agents.seats.rate
        self.first_rate = wiring.rate, float(rates[wiring.can_start() & (rates > 0)].sum())

    def cached(self, name: str, version: int, make: Callable[[], Value]) -> Value:
        """Return what `make` gives, which is asked again only for another version."""
        if self.cache.get(name, (-1,))[0] != version:
            self.cache[name] = version, make()
        value: Value = self.cache[name][1]
        return value

    def _contacts(self, recording: Recording) -> Integers:
        """Return the recorded contacts that can take place."""
        structure = self._structure
        return self.cached(
            "contacts", structure.wiring_version, lambda: recording.usable(structure.wiring.live)
        )

    def everywhere(self) -> Wiring:
        """Return the wiring with each traveller in all communities at once."""
        if self._structure.journeys is None:
            return self._structure.wiring
        graph = self._structure.graph()
        return self.cached("everywhere", self._structure.wiring_version, graph.everywhere)

    @property
    def rate(self) -> float:
        """Games per unit of time."""
        if self._recording is not None:
            return len(self._contacts(self._recording)) / self._recording.period
        rate = self._structure.wiring.rate
        return self.first_rate[1] if rate == self.first_rate[0] else rate

    @property
    def exhausted(self) -> bool:
        """Whether, as things stand, no game will ever come."""
        if self._movement and self._movement.deserted == self._structure.wiring_version:
            return True
        if not self.rate or (recording := self._recording) is None:
            return not self.rate
        return recording.has_ended(self._contacts(recording), self.clock.now)

    def tick(self, now: float) -> None:
        """Move the clock to `now`. Call it before anything changes the rate."""
        if now > self.clock.now:
            self.clock.tick(now, self.rate)

    def upcoming(
        self, draws: Floats, waits: Floats | None = None, until: float = math.inf
    ) -> Encounters:
        """Return the games that start before `until` if nothing changes, at most one a row.

        A row of `draws` has three uniform numbers, and `waits` is `log(1 - draws[:, 0])`. The
        next call overwrites the result.
        """
        rate = self.rate
        if not rate or not len(draws):
            return self.games.head(0)
        if len(draws) > len(self.games.time):
            self.games = Encounters.blank(len(draws))
        if (recording := self._recording) is not None:
            usable = self._contacts(recording)
            time, contacts = recording.upcoming(usable, len(draws), self.clock.now)
            games = self.games.head(count := int(time.searchsorted(until)))
            games.time[:] = time[:count]
            return self._recorded(games, recording, contacts[:count], draws)
        waits = np.log(1.0 - draws[:, 0]) if waits is None else waits[: len(draws)]
        if self._movement:
            return self._in_reach(self._movement, draws, waits, float(until))
        first = self.clock.next_time(waits.item(0), rate)
        count = fill_times(float(first), waits, rate, float(until), self.games.time)
        return self._drawn(self.games.head(count), self._structure.wiring, draws)

    def _in_reach(
        self, movement: Movement, draws: Floats, waits: Floats, until: float
    ) -> Encounters:
        structure, clock, rate = self._structure, self.clock, self.rate
        patience = PATIENCE + 50.0 * len(movement.courses)
        tries = Tries._make(map(float, (clock.now, *clock.rebased(rate), rate, until, patience)))
        count = -1 if self.exhausted else movement.draw(structure, tries, draws, waits, self.games)
        if count < 0:
            movement.deserted = structure.wiring_version
        return self.seated(self.games.head(max(count, 0)))

    def advance(self, encounters: Encounters, played: int) -> None:
        """Note that the first `played` games that `upcoming` last returned have started."""
        self.clock.played(encounters.time.item(played - 1), self.rate)
        if self._recording is not None:
            self._recording.advance(played)

    def sample(self, draws: Floats) -> Encounters:
        """Return pairs for an evaluation, at time 0 and with travellers everywhere."""
        games, wiring = Encounters.blank(len(draws)), self.everywhere()
        if not wiring.rate:
            return games.head(0)
        if self._movement:
            count = self._movement.sample(self._structure, float(self.clock.now), draws, games)
            return self.seated(games.head(count))
        if (recording := self._recording) is None:
            return self._drawn(games, wiring, draws)
        usable = self._contacts(recording)
        contacts = usable[(draws[:, 1] * len(usable)).astype(np.intp)]
        return self._recorded(games, recording, contacts, draws)

    def _recorded(
        self, games: Encounters, recording: Recording, contacts: Integers, draws: Floats
    ) -> Encounters:
        coins, directed = draws[: len(contacts), 2], self._structure.wiring.directed
        games.speaker[:], games.listener[:] = recording.pairs(contacts, coins, directed)
        return self.seated(games)

    def _drawn(self, games: Encounters, wiring: Wiring, draws: Floats) -> Encounters:
        if self._structure.pairing == "listener-first":
            wiring.draw(draws, games.listener, games.speaker)
        else:
            wiring.draw(draws, games.speaker, games.listener)
        return self.seated(games)

    def seated(self, games: Encounters) -> Encounters:
        """Give games between seats their places and their agents."""
        agents = self._structure.agents
        seats = agents.seats
        if self._communities:
            fill_places(games, seats.community, seats.role)
        if agents.size > len(seats.occupant):  # until a replacement, a seat is its agent's id
            fill_agents(games, seats.occupant)
        return games

    def bystanders(
        self,
        speakers: Ids,
        listeners: Ids,
        count: int | None,
        draws: Floats | None,
        first: int = 0,
        times: Floats | None = None,
    ) -> tuple[Integers, Ids]:
        """Return the row and the id of each other neighbour of a speaker who overhears its game.

        They are `count` for each game, drawn with a row of that many uniform numbers, or all.
        `first` is the number of the first game. Agents who move need the games' `times`.
        """
        wiring, seats = self._structure.wiring, self._structure.agents.seats
        speakers, listeners = self._structure.agents.seats_of(speakers, listeners)
        wanted = len(seats) if count is None else int(count)
        most = np.minimum(wiring.most_neighbours(speakers), wanted)
        if count is None or draws is None:
            draws = np.empty((len(speakers), 0))
        if count is not None and draws.shape != (len(speakers), count):
            raise ValueError("bystanders need a row of `count` uniform numbers for each game")
        if self._movement and times is not None:
            chosen = None if count is None else draws
            rows, near = self._movement.near(self._structure, speakers, times, listeners, chosen)
            return rows, seats.occupant.take(near)
        if len(self._order) < len(seats):
            self._order = np.arange(2 * len(seats), dtype=np.int32)
        room = int(most.sum())
        found = np.empty(room, np.int64), np.empty(room, np.int32)
        out = Listeners(wanted, self._order, *found, self.trail, first)
        filled = wiring.overhear(speakers, listeners, draws, out)
        return out.rows[:filled], seats.occupant.take(out.seats[:filled])

    def neighbours(self, seats: Ids, times: Floats | None = None) -> tuple[Integers, Ids]:
        """Return a row of `seats` and a seat for each of their neighbours, now or at `times`."""
        if self._movement is None:
            return self._structure.wiring.neighbours(seats)
        times = np.full(len(seats), float(self.clock.now)) if times is None else times
        return self._movement.near(self._structure, seats, times)

    def advisees(
        self, agents: Ids, places: Ids, speaking: bool, times: Floats | None = None
    ) -> tuple[Integers, Ids]:
        """Return the row and the recipient of each piece of advice after these successes.

        Advice goes to the agents of that place who can take the same side, and to travellers who
        can (Verma 2020, section 4.2). Outside any community it goes to such neighbours.
        """
        advisees = self.cached(
            "speakers" if speaking else "listeners",
            self._structure.seats_version,
            lambda: Advisees(self._structure.agents.seats, self._communities, speaking),
        )
        return advisees.of(
            self._structure.agents.seat[agents], places, partial(self.neighbours, times=times)
        )
