"""Travellers' moves and `Turnover`, which do not depend on what agents say and are drawn ahead."""

from collections.abc import Iterator
from itertools import pairwise
from math import inf

import numpy as np

from sim.core.arrays import Ids
from sim.engine.blocks import Stretches
from sim.engine.environment import MOVES, Process
from sim.engine.playing import GamePlay
from sim.engine.timetable import IN_GAMES, ScheduledEvent
from sim.events.members import Turnover
from sim.state.event_log import ALWAYS_LISTED
from sim.state.simulation import Simulation
from topology import Encounters
from topology.society.society import REPLACE

MOST_FIRINGS = 512
"""A learner may be slow to grow, and a run can pause only between blocks."""


class Travellers:
    """On the message path each traveller is a SimPy process. Blocks make the same moves."""

    def __init__(self, games: GamePlay) -> None:
        self._sim, self._games = games.sim, games
        self._travelling: set[int] = set()
        self._version = -1

    def next_move(self) -> float:
        """When a traveller next moves. Those who need a process get one here."""
        society = self._sim.society
        if not self._games.blocks and self._version != society.travellers_version:
            self._version = society.travellers_version
            for agent in set(society.travellers.tolist()) - self._travelling:
                self._travelling.add(agent)
                self._games.env.spawn(self._traveller(agent))
        return society.first_move()[0]

    def _traveller(self, agent: int) -> Process:
        society = self._sim.society
        while (time := society.next_move(agent)) < inf:
            yield self._games.env.at(time, MOVES + agent)
            if society.next_move(agent) == time:
                self._move(agent, time)

    def _move(self, agent: int, time: float) -> None:
        sim = self._sim
        sim.society.tick(time)
        sim.event_log.note_moves(sim.society.move(agent, sim.game, sim.streams.key("travel")))

    def move_between_blocks(self, now: float) -> None:
        """Make the moves that are due, where no process does."""
        while self._games.blocks and (move := self._sim.society.first_move())[0] <= now:
            self._move(move[1], move[0])

    def look_ahead(self, met: Encounters, asked: int, until: float) -> Encounters:
        """Lengthen a block that a move has cut short, if it can be. `keep` must follow."""
        sim, blocks = self._sim, self._games.blocks
        if not blocks or len(met.time) >= asked:
            return met
        # A step finds its neighbours by its game's number, which tells no later moment.
        at_once = sim.channels.instant and self._games.table.empty
        if not at_once and getattr(blocks.player, "reads_neighbours", False):
            return met
        draws, key = sim.streams.encounters(sim.game, asked), sim.streams.key("travel")
        return sim.society.look_ahead(met, sim.game, *draws, until, key)

    def keep(self, game: int) -> int:
        """Log the moves ahead that came before this game, undo the rest, and count their times."""
        if not len(moves := self._sim.society.keep_moves(game)):
            return 0
        self._sim.event_log.note_moves(moves)
        return 1 + int(np.count_nonzero(np.diff(moves["due"])))


def turnover_ahead(sim: Simulation, entry: ScheduledEvent) -> float:
    """The game before which this event's firings can be drawn ahead, or 0 if none can."""
    who, society, due = entry.event.who, sim.society, entry.due[IN_GAMES]
    if sim.plan.bystanders or not society.steady or society.adapted or who.labels:
        return 0
    if who.best_connected or who.has_region or not who.count:
        return 0
    if who.count > min(len(who.members(society)), ALWAYS_LISTED):
        return 0
    # The last firing of all begins a block, since consensus may end the run from then on.
    until = sim.plan.games if entry.until.timed else min(entry.until.value, sim.plan.games)
    return due + min(until - 1 - due, MOST_FIRINGS * entry.every) // entry.every * entry.every


def replace_ahead(sim: Simulation, entry: ScheduledEvent, met: Encounters) -> Stretches:
    """Draw and record the firings among these games, and put the newcomers into their games.

    Return where each stretch between firings starts and ends. Taking the next one fires the event.
    """
    society, who, first = sim.society, entry.event.who, sim.game
    places = np.arange(int(entry.due[IN_GAMES]) - first, len(met.time), int(entry.every))
    stretches = list(pairwise([0, *places.tolist(), len(met.time)]))
    pairs = np.column_stack([met.speaker, met.listener])
    seats, occupant = society.seat[pairs], society.seats.occupant

    def choices() -> Iterator[Ids]:
        for start, end in stretches[1:]:
            yield who.select(society, sim.streams.generator(entry.stream, entry.fired))
            entry.fired += 1
            pairs[start:end] = occupant.take(seats[start:end])

    left, joined = society.expect(choices())
    met.speaker[:], met.listener[:] = pairs.T
    sim.make_room(society.take_changes()[0], left.shape[1])
    _record(sim, entry, left, joined, game=first + places, time=met.time[places])

    def fire() -> Stretches:
        yield stretches[0]
        for old, new, stretch in zip(left, joined, stretches[1:], strict=True):
            sim.hand_over(old, new)
            yield stretch

    return fire()


def _record(
    sim: Simulation, entry: ScheduledEvent, left: Ids, joined: Ids, **moments: np.ndarray
) -> None:
    """Note the firings in the event log. `left` and `joined` have a row for each."""
    log, (firings, count) = sim.event_log, left.shape
    each = {name: values.repeat(count) for name, values in moments.items()}
    old, new = left.ravel(), joined.ravel()
    log.note_each("joined", new, **each)
    log.note_each("left", old, **each)
    log.note_rows("graph_changes", len(old), change=REPLACE, source=old, target=new, **each)
    isolates, components = sim.society.fragments()
    log.note_firings(
        [(entry.label, Turnover.kind, Turnover.detail(agent)) for agent in joined[:, 0].tolist()],
        old,
        text=np.arange(firings),
        hits=np.full(firings, count),
        isolates=np.full(firings, isolates),
        components=np.full(firings, components),
        **moments,
    )
