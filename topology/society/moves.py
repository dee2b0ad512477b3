"""Making travellers' moves: one at a time, or ahead of the clock with the games between them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.core.arrays import Floats
from sim.core.compiling import called, loop
from sim.core.trail import Trail, wind
from topology.basics.travel import JOURNEY, Roads, due, location, requeue, set_out
from topology.links.adjacency import RATE, Adjacency, relocate
from topology.links.pairing import draw_on_graph
from topology.society.encounters import Encounters
from topology.society.meetings import Meetings
from topology.society.schedule import rebased
from topology.society.structure import Structure

MOVES_AHEAD = 2**15
"""A block ends after this many moves."""
IDLE_MOVES = 1000
"""It also ends once so many moves in a row have left nobody able to meet."""
NO_MOVES, NO_TRAIL = np.zeros(0, JOURNEY), Trail()


class Moves:
    """Moves a society's travellers. A move is reported as its `JOURNEY` was just before it."""

    def __init__(self, structure: Structure, meetings: Meetings) -> None:
        self._structure, self._meetings = structure, meetings
        self._room = self._ahead = NO_MOVES

    def _roads(self) -> Roads:
        structure, journeys = self._structure, self._structure.journeys
        assert journeys is not None
        occupant, version = structure.agents.seats.occupant, structure.travellers_version
        return self._meetings.cached("roads", version, lambda: journeys.roads(occupant))

    def next(self) -> tuple[float, int]:
        """Return the time of the next move, which may be infinite, and who makes it."""
        if (journeys := self._structure.journeys) is None or not len(journeys.each):
            return math.inf, -1
        journey = journeys.each[self._roads().order.item(1)]
        return due(journey), int(journey["agent"])

    def make(self, agent: int, game: int, key: int) -> NDArray[Any]:
        """Make a traveller's next move, before this game. `key` is for `sim.core.draws`."""
        structure, move = self._structure, np.empty(1, JOURNEY)
        assert structure.journeys is not None
        traveller = structure.journeys.numbers[structure.agents.seat.item(agent)]
        _move(structure.graph().arrays, self._roads(), traveller, game, key, move)
        self._moved(NO_TRAIL)
        return move

    def _moved(self, trail: Trail) -> None:
        self._structure.graph().read_rate()
        self._meetings.trail = trail
        self._meetings.cache.pop("links", None)

    def look_ahead(
        self, met: Encounters, first: int, draws: Floats, waits: Floats, until: float, key: int
    ) -> Encounters:
        """Go on past the move that cut `upcoming` short, which gave the games from `first` on.

        Returns those games and the further ones before `until`. The moves between them are made,
        until `keep` says how many of the games were played.
        """
        meetings, wiring, known = self._meetings, self._structure.graph(), len(met.time)
        if not len(self._room):
            self._room = np.empty(MOVES_AHEAD, JOURNEY)
        games = meetings.games.head(len(draws))
        numbers = known, first, float(until), key, meetings.first_rate
        count, moves = _play_ahead(
            wiring.arrays, self._roads(), games, self._room, draws, waits, *numbers
        )
        meetings.seated(Encounters._make(column[known:count] for column in games))
        self._ahead = ahead = self._room[:moves]
        game, seat, place = (ahead[name].copy() for name in ("game", "seat", "location"))
        self._moved(Trail(game, seat, place, np.array([moves])))
        return games.head(count)

    def keep(self, game: int) -> NDArray[Any]:
        """Return the moves made ahead that came before this game started, and undo the others.

        The next `look_ahead` overwrites the result.
        """
        ahead, self._ahead = self._ahead, NO_MOVES
        if not len(ahead):
            return ahead
        graph, trail = self._structure.graph().arrays, self._meetings.trail
        kept = int(trail.next_game.searchsorted(game, "right"))
        _take_back(graph, self._roads(), trail, ahead[kept:])
        self._moved(NO_TRAIL)
        return ahead[:kept]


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
    # The four numbers of a `PoissonClock` after a game.
    now = anchor = games.time[count - 1]
    spent = past_rate = 0.0
    one, other = games.speaker, games.listener
    if graph.listener_first:
        one, other = other, one
    made = idle = 0
    while True:
        journey, start, rate = roads.journeys[roads.order[1]], count, graph.tree[1, RATE]
        rate = first_rate[1] if rate == first_rate[0] else rate
        end = min(due(journey), until)
        while rate and count < len(waits):
            since, waited = rebased(now, anchor, spent, past_rate, rate)
            time = max(since + (-waits[count] - waited) / rate, now)
            if time >= end:
                break
            games.time[count] = now = anchor = time
            count, spent, past_rate = count + 1, 0.0, rate
        if count > start:
            rows = slice(start, count)
            draw_on_graph(graph, draws[rows], graph.arcs["total"], one[rows], other[rows])
        idle = 0 if count > start else idle + int(rate == 0)
        if count == len(waits) or end == until or made == len(moves) or idle == IDLE_MOVES:
            return count, made
        if end > now:
            anchor, spent = rebased(now, anchor, spent, past_rate, rate)
            now, past_rate = end, rate
        _move(graph, roads, journey["number"], first + count, key, moves[made:])
        made += 1
