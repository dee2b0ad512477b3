"""Firing `AdaptTies` and `RewireFailing` inside a block, and noting afterwards what they did."""

from copy import copy
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from sim.core.arrays import Floats, Integers, Mask
from sim.engine import tie_loop
from sim.engine.tie_loop import CHANGES, ENDED, FIRINGS
from sim.engine.timetable import ScheduledEvent
from sim.events.adaptive import OutcomeEvent
from sim.games.log import LogBuffer, LogCursor
from sim.games.tie_rules import TIES_PER_GAME, WEIGH, Work
from sim.state.event_log import ALWAYS_LISTED
from sim.state.simulation import Simulation
from topology import Encounters, Ties
from topology.society.change_log import AFFINITY, EDGE


def _pairs_are_alike(sim: Simulation) -> bool:
    """Whether a game's delays, scene and percepts are the same whoever plays it."""
    senses = sim.senses
    if sim.plan.bystanders or not sim.channels.uniform:
        return False
    flawed = senses.noise.any or senses.shift.any or senses.broken.any
    return not sim.stage.catalogue.worlds or (
        sim.stage.only_world is not None and not flawed and bool(senses.owned.values.all())
    )


class TieBlock:
    """The firings of one or two events among the games of one block."""

    def __init__(
        self, sim: Simulation, log: LogBuffer, entries: list[ScheduledEvent], met: Encounters
    ) -> None:
        self._sim, self._entries, self._graph = sim, entries, sim.society.structure.graph()
        end, seats = sim.game + len(met.time), sim.society.seats
        cursors = [entry.cursor or LogCursor() for entry in entries]
        oldest = min(cursor.oldest for cursor in cursors)
        room = max(end - cursor.next + len(cursor.open) for cursor in cursors)
        timetables, ended = np.full((2, ENDED + 1), -1), np.empty((2, room), np.int64)
        unread = np.zeros((2, end - oldest), np.bool_)
        for number, (entry, cursor) in enumerate(zip(entries, cursors, strict=True)):
            unread[number, cursor.next - oldest :] = unread[number, cursor.open - oldest] = True
            rows = log.read(copy(cursor), sim.game)
            ended[number, : len(rows)] = rows
            until = end if entry.until.timed else min(entry.until.value, end)
            timetables[number] = entry.next[False][0], entry.every, until, len(rows)
        self._events = [cast(OutcomeEvent, entry.event) for entry in entries]
        pairs = zip(self._events, entries, strict=True)
        rules = [event.rule(sim, entry.name, entry.memory, room) for event, entry in pairs]
        log.reserve(sim.game, len(met.time))
        sim.society.fragments()  # The loop follows the components only once they are counted.
        self._block = block = tie_loop.Block(
            rules=(rules[0], rules[-1]),
            timetables=timetables,
            ended=ended,
            unread=unread,
            first_unread=oldest - log.first,
            work=Work.for_games(room),
            graph=self._graph.arrays,
            links_version=sim.neighbourhoods.links().version,
            community=seats.community if sim.society.communities else seats.community[:0],
            role=seats.role,
            met=met,
            drawn=Encounters.blank(1),
            first=sim.game,
            log=log.columns,
            log_first=log.first,
            alike=_pairs_are_alike(sim),
            # New edges give other bystanders, and the event log shortens long lists of agents.
            most_ties=0 if sim.plan.bystanders else ALWAYS_LISTED // 2,
            progress=np.array([sim.game, 0, 0, 0, 0]),
            firings=np.empty(2 * len(met.time), tie_loop.FIRING),
            changes=np.empty(2 * TIES_PER_GAME * room, tie_loop.CHANGE),
        )
        draws = sim.streams.uniforms("encounters", sim.game, len(met.time), 3)
        self.driver = partial(tie_loop.play_with_rules, block, draws, block.graph.arcs["total"])
        """For `CompiledPlayer.play`."""

    @property
    def games(self) -> Integers:
        """The game of each firing so far."""
        return self._block.firings["game"][: self._block.progress[FIRINGS]]

    def finish(self) -> None:
        """Bring the society, the events and the event log in line with the firings."""
        block, society = self._block, self._sim.society
        firings = block.firings[: block.progress[FIRINGS]]
        changes = block.changes[: block.progress[CHANGES]]
        weighs = np.array([rule.action == WEIGH for rule in block.rules])[firings["rule"]]
        cuts = ~weighs & (firings["changes"] > 0)
        if cuts.any():
            # The loop may have stopped before it had set all the ties of its last firing.
            last = slice(firings["changes"][-1] * cuts[-1])
            self._graph.set_edges(Ties._make(column[last] for column in block.work.ties))
            if cuts[-1]:
                firings["isolates"][-1], firings["components"][-1] = society.fragments()
        self._graph.adapted |= bool(weighs.any())
        society.structure.count_edits(int(np.count_nonzero(weighs | cuts)), bool(cuts.any()))
        for number, entry in enumerate(self._entries):
            if len(games := firings["game"][firings["rule"] == number]):
                oldest, last = block.first_unread + block.log_first, games.item(-1)
                unread = np.flatnonzero(block.unread[number, : last - oldest]) + oldest
                entry.cursor, entry.fired = LogCursor(last, unread), entry.fired + len(games)
        self._record(firings, changes, weighs)

    def _record(self, firings: NDArray[Any], changes: NDArray[Any], weighs: Mask) -> None:
        sim, block = self._sim, self._block
        time: Floats = block.met.time[firings["game"] - block.first]
        of = np.repeat(np.arange(len(firings)), firings["changes"])
        kinds = np.where(weighs, AFFINITY, EDGE)
        columns = {name: changes[name].copy() for name in tie_loop.CHANGE.names or ()}
        sim.event_log.note_rows(
            "graph_changes", game=firings["game"][of], time=time[of], change=kinds[of], **columns
        )

        rewired = ~weighs[of]
        hits = np.unique(
            [of[rewired] << 32 | changes[end][rewired] for end in ("source", "target")]
        )
        codes, text = np.unique(2 * firings["count"] + firings["rule"], return_inverse=True)
        texts = [
            (self._entries[rule].label, self._events[rule].kind, self._events[rule].detail(count))
            for count, rule in zip((codes // 2).tolist(), (codes % 2).tolist(), strict=True)
        ]
        sim.event_log.note_firings(
            texts,
            hits.astype(np.int32),
            text=text,
            hits=np.bincount(hits >> 32, minlength=len(firings)),
            time=time,
            **{name: firings[name].copy() for name in ("game", "isolates", "components")},
        )
