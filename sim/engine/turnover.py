"""Firing `Turnover` inside a block. Who is replaced does not depend on what agents say."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from sim.core.arrays import Ids
from sim.engine.timetable import ScheduledEvent
from sim.events.members import Turnover
from sim.state.event_log import ALWAYS_LISTED
from sim.state.simulation import Simulation
from topology import Encounters
from topology.society.change_log import REPLACE

MOST_FIRINGS = 512
"""A learner may be slow to grow, and a run can pause only between blocks."""


def turnover_ahead(sim: Simulation, entry: ScheduledEvent) -> float:
    """The game before which this event's firings can be drawn ahead, or 0 if none can."""
    who, society, due = entry.event.who, sim.society, entry.next[False][0]
    if sim.plan.bystanders or not society.steady or society.structure.adapted or who.labels:
        return 0
    if who.best_connected or who.has_region or not who.count:
        return 0
    if who.count > min(len(who.members(society)), ALWAYS_LISTED):
        return 0
    # The last firing of all begins a block, since consensus may end the run from then on.
    until = sim.plan.games if entry.until.timed else min(entry.until.value, sim.plan.games)
    return due + min(until - 1 - due, MOST_FIRINGS * entry.every) // entry.every * entry.every


def replace_ahead(
    sim: Simulation, entry: ScheduledEvent, met: Encounters
) -> Iterator[tuple[int, int]]:
    """Draw and record the firings among these games, and put the newcomers into their games.

    Return where each stretch between firings starts and ends. Taking the next one fires the event.
    """
    society, who, first = sim.society, entry.event.who, sim.game
    places = np.arange(int(entry.next[False][0]) - first, len(met.time), int(entry.every))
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

    def fire() -> Iterator[tuple[int, int]]:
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
    log.note_rows("joined", agent=new, **each)
    log.note_rows("left", agent=old, **each)
    kinds, values = np.full(len(old), REPLACE), np.full(len(old), np.nan)
    log.note_rows("graph_changes", change=kinds, source=old, target=new, value=values, **each)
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
