"""What comes next in a society as it stands: its games, and the travellers' moves between them."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.core.arrays import Floats, Integers
from sim.core.compiling import called, loop
from sim.core.trail import Trail, wind
from topology.basics.encounters import Clock, Encounters, fill_agents, fill_times, next_time, ticked
from topology.basics.seats import NOBODY
from topology.basics.travel import JOURNEY, Roads, due, location, requeue, set_out
from topology.links.adjacency import RATE, Adjacency, relocate
from topology.links.pairing import draw_on_graph
from topology.links.reach import draw_in_reach
from topology.links.wiring import GraphWiring
from topology.society.structure import Structure, Wiring

PATIENCE = 10_000_000
"""Agents who move are taken never to meet after this many tries in vain, and 50 for each seat."""
MOVES_AHEAD = 2**15
"""A block ends after this many moves."""
IDLE_MOVES = 1000
"""It also ends once so many moves in a row have left nobody able to meet."""
NO_TRAIL = Trail()


class Meetings(Structure):
    """A society's third layer, which turns uniform numbers into games and moves."""

    @property
    def rate(self) -> float:
        """Games per unit of time."""
        if self.recording:
            return len(self._contacts) / self.recording.period
        rate = self._wiring.rate
        return self._first_rate[1] if rate == self._first_rate[0] else rate

    @cached_property
    def _contacts(self) -> Integers:
        """The recorded contacts that can take place."""
        assert self.recording
        return self.recording.usable(self._wiring.edges.live(self.seats))

    @property
    def steady(self) -> bool:
        """Whether games come as a Poisson process whose rate only events can change."""
        return not (self.recording or self.moving)

    @property
    def plays_on_graph(self) -> bool:
        """Whether its pairs are drawn along the edges of a graph."""
        return not (self.recording or self.movement or self.mixed)

    @property
    def exhausted(self) -> bool:
        """Whether, as things stand, no game will ever come."""
        if self._deserted or not self.rate:
            return True
        return bool(self.recording and self.recording.has_ended(self._contacts, self._clock.now))

    @property
    def everyone_meets(self) -> bool:
        """Whether each speaker can be paired with each listener."""
        speak, listen = self.speaks[self.present], self.listens[self.present]
        pairs = speak.sum() * listen.sum() - (speak & listen).sum()
        return bool(self._everywhere.playing_pairs == pairs)

    @cached_property
    def speaks_evenly(self) -> bool:
        """Whether all present agents speak and listen, and each speaks as often as any other."""
        if not (self.steady and self._pairing == "speaker-first" and self.rate):
            return False
        seats = self.seat[self.present]
        able = (self.speaks & self.listens)[self.present] & self._wiring.can_start()[seats]
        return bool(able.all() and not np.ptp(self.seats.rate[seats]))

    @cached_property
    def evenly_mixed(self) -> bool:
        """Whether each pair of a speaker and a listener is as likely to play as any other."""
        if not (self.steady and self.everyone_meets):
            return False
        rates = self.seats.rate[self.seat[self.present]]
        both = (self.speaks & self.listens)[self.present]
        weights = () if (edges := self.edges()) is None else edges["weight"].to_numpy()
        return all(len(np.unique(values)) <= 1 for values in (rates, both, weights))

    # Games

    def tick(self, now: float, rate: float | None = None) -> None:
        """Move the clock to `now`. Call it before the rate changes, or give the old one."""
        if now > self._clock.now:
            self._clock = ticked(self._clock, float(now), rate or self.rate)

    def upcoming(
        self, draws: Floats, waits: Floats | None = None, until: float = math.inf
    ) -> Encounters:
        """Return the games that start before `until` if nothing changes, at most one a row.

        A row of `draws` has three uniform numbers, and `waits` is `log(1 - draws[:, 0])`. The
        next call overwrites the result.
        """
        rate, now = self.rate, self._clock.now
        if self._deserted or not rate or not len(draws):
            return self._games.head(0)
        if len(draws) > len(self._games.time):
            self._games = Encounters.blank(len(draws))
        if self.recording:
            time, contacts = self.recording.upcoming(self._contacts, len(draws), now)
            games = self._games.head(count := int(time.searchsorted(until)))
            games.time[:] = time[:count]
            self.recording.fill(games, contacts[:count], draws, self.directed)
            return self._seated(games)
        waits = np.log(1.0 - draws[:, 0]) if waits is None else waits[: len(draws)]
        if self.movement:
            tries = ticked(self._clock, now, rate), float(until), PATIENCE + 50 * len(self.seats)
            count = draw_in_reach(*self._in_motion, *tries, draws, waits, self._sides(self._games))
            self._deserted = count < 0
            return self._seated(self._games.head(max(count, 0)))
        first = next_time(self._clock, waits.item(0), rate)
        count = fill_times(first, waits, rate, float(until), self._games.time)
        return self._drawn(self._games.head(count), self._wiring, draws)

    def advance(self, encounters: Encounters, played: int) -> None:
        """Note that the first `played` games that `upcoming` last returned have started."""
        time = encounters.time.item(played - 1)
        self._clock = Clock(max(time, self._clock.now), time, 0.0, self.rate)
        if self.recording:
            self.recording.advance(played)

    def sample(self, draws: Floats) -> Encounters:
        """Return pairs for an evaluation, at time 0 and with travellers everywhere.

        Agents who move are paired within reach now or, if none is, as they next come to be.
        """
        games, wiring, now = Encounters.blank(len(draws)), self._everywhere, self._clock.now
        if not wiring.rate:
            return games.head(0)
        if self.recording:
            contacts = self._contacts[(draws[:, 1] * len(self._contacts)).astype(np.intp)]
            self.recording.fill(games, contacts, draws, self.directed)
            return self._seated(games)
        if not self.movement:
            return self._drawn(games, wiring, draws)
        arrays = draws, np.log(1.0 - draws[:, 0]), self._sides(games)
        for rate, patience in (math.inf, 0), (wiring.rate, PATIENCE):
            tries = Clock(now, now, 0.0, rate), math.inf, patience + 50 * len(self.seats)
            if (count := draw_in_reach(*self._in_motion, *tries, *arrays)) == len(draws):
                break
        games.time[:] = 0
        return self._seated(games.head(max(count, 0)))

    def _drawn(self, games: Encounters, wiring: Wiring, draws: Floats) -> Encounters:
        sides = self._sides(games)
        wiring.draw(draws, sides.speaker, sides.listener)
        return self._seated(games)

    def _sides(self, games: Encounters) -> Encounters:
        """Return a view of the games in which those who are drawn first are the speakers."""
        swap = self._pairing == "listener-first"
        return games._replace(speaker=games.listener, listener=games.speaker) if swap else games

    def _seated(self, games: Encounters) -> Encounters:
        """Give games between seats their places and their agents."""
        seats, community = self.seats, self.seats.community if self.communities else NOBODY
        # Until a replacement, a seat is its agent's id.
        if self.communities or self.size > len(seats.occupant):
            fill_agents(games, seats.occupant, community, seats.role)
        return games

    # Moves, each of which is reported as its `JOURNEY` was just before it

    @cached_property
    def _roads(self) -> Roads:
        return self.journeys.roads(self.seats.occupant)

    @property
    def _graph(self) -> GraphWiring:
        assert isinstance(self._wiring, GraphWiring)
        return self._wiring

    def first_move(self) -> tuple[float, int]:
        """Return the time of the next move, which may be infinite, and who makes it."""
        if not len(self.journeys.each):
            return math.inf, -1
        journey = self.journeys.each[self._roads.order.item(1)]
        return due(journey), int(journey["agent"])

    def _journey(self, agent: int) -> Any:
        return self.journeys.each[self.journeys.numbers[self.seat.item(agent)]]

    def next_move(self, agent: int) -> float:
        """Return the time of a traveller's next move: infinite if it has left."""
        return float(self._journey(agent)["due"]) if self.present.item(agent) else math.inf

    def moves_made(self, agent: int) -> int:
        """Count a traveller's departures and arrivals so far."""
        return int(self._journey(agent)["moves"])

    def move(self, agent: int, game: int, key: int) -> NDArray[Any]:
        """Make a traveller's next move, before this game. `key` is for `sim.core.draws`."""
        traveller, move = self.journeys.numbers[self.seat.item(agent)], np.empty(1, JOURNEY)
        _move(self._graph.arrays, self._roads, traveller, game, key, move)
        self._moved(NO_TRAIL)
        return move

    def _moved(self, trail: Trail) -> None:
        self._trail = trail
        self._graph.read_rate()
        self._forget("links")

    @cached_property
    def _ahead(self) -> NDArray[Any]:
        """Room for a block's moves. Those of the trail come first."""
        return np.empty(MOVES_AHEAD, JOURNEY)

    def look_ahead(
        self, met: Encounters, first: int, draws: Floats, waits: Floats, until: float, key: int
    ) -> Encounters:
        """Go on past the move that cut `upcoming` short, which gave the games from `first` on.

        Returns those games and the further ones before `until`. The moves between them are made,
        until `keep_moves` says how many of the games were played.
        """
        games, known = self._games.head(len(draws)), len(met.time)
        numbers = known, first, float(until), key, self._first_rate
        arrays = self._graph.arrays, self._roads, games, self._ahead, draws, waits
        count, moves = _play_ahead(*arrays, *numbers)
        self._seated(Encounters._make(column[known:count] for column in games))
        ahead = self._ahead[:moves]
        game, seat, place = (ahead[name].copy() for name in ("game", "seat", "location"))
        self._moved(Trail(game, seat, place, np.array([moves])))
        return games.head(count)

    def keep_moves(self, game: int) -> NDArray[Any]:
        """Return the moves made ahead that came before this game started, and undo the others.

        The next `look_ahead` overwrites the result.
        """
        if not (moves := len(self._trail.mover)):
            return self.journeys.each[:0]
        kept = int(self._trail.next_game.searchsorted(game, "right"))
        _take_back(self._graph.arrays, self._roads, self._trail, self._ahead[kept:moves])
        self._moved(NO_TRAIL)
        return self._ahead[:kept]


@loop()
def _move(
    graph: Adjacency, roads: Roads, traveller: int, game: int, key: int, report: NDArray[Any]
) -> None:
    journey = roads.journeys[traveller]
    journey["game"], journey["location"] = game, location(journey)
    report[0] = journey
    set_out(roads, journey, key)
    _follow(graph, roads, journey)


@called
def _follow(graph: Adjacency, roads: Roads, journey: Any) -> None:
    relocate(graph, journey["seat"], location(journey))
    requeue(roads, journey["number"], journey["number"])


@loop()
def _take_back(graph: Adjacency, roads: Roads, trail: Trail, moves: NDArray[Any]) -> None:
    """Undo the last moves of a trail, which its readers may have wound back."""
    wind(trail, graph.nodes["place"], trail.next_game[-1])
    for row in range(len(moves) - 1, -1, -1):
        roads.journeys[moves[row]["number"]] = moves[row]
        _follow(graph, roads, moves[row])


@loop(strided=True)
def _play_ahead(
    graph: Adjacency,
    roads: Roads,
    games: Encounters,
    moves: NDArray[Any],
    draws: Floats,
    waits: Floats,
    count: int,
    first: int,
    until: float,
    key: int,
    first_rate: tuple[float, float],
) -> tuple[int, int]:
    """Fill in the games from row `count` on, between seats, and the moves. Count them both."""
    clock = Clock(games.time[count - 1], games.time[count - 1], 0.0, 0.0)
    one, other = games.speaker, games.listener
    if graph.listener_first:
        one, other = other, one
    made = idle = 0
    while True:
        journey, start, rate = roads.journeys[roads.order[1]], count, graph.tree[1, RATE]
        rate = first_rate[1] if rate == first_rate[0] else rate
        end = min(due(journey), until)
        while rate and count < len(waits):
            time = next_time(clock, waits[count], rate)
            if time >= end:
                break
            games.time[count], clock, count = time, Clock(time, time, 0.0, rate), count + 1
        if count > start:
            rows = slice(start, count)
            draw_on_graph(graph, draws[rows], graph.arcs["total"], one[rows], other[rows])
        idle = 0 if count > start else idle + int(rate == 0)
        if count == len(waits) or end == until or made == len(moves) or idle == IDLE_MOVES:
            return count, made
        if end > clock.now:
            clock = ticked(clock, end, rate)
        _move(graph, roads, journey["number"], first + count, key, moves[made:])
        made += 1
