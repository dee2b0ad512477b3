"""Firing `AdaptTies` and `RewireFailing` inside a block, and noting afterwards what they did.

A block is prepared as if no tie changed. One loop hands the learner's loop the steps up to each
firing, applies the rule, and draws the later pairs again. It calls the learner's loop by address,
so it is compiled once for all learners.
"""

from copy import copy
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from learning.open_games import OPEN, Games
from sim.core.arrays import Floats, Ids, Integers, Mask
from sim.core.compiling import called, compiled, loop
from sim.core.numba_internals import call_at
from sim.engine.timetable import IN_GAMES, ScheduledEvent
from sim.events.adaptive import OutcomeEvent
from sim.games.log import LogBuffer, LogColumns, LogCursor
from sim.games.table import NOT_OVERHEARD, first_open
from sim.games.tie_rules import TIES_PER_GAME, WEIGH, Rule, Work, choose_ties, move_values
from sim.state.event_log import ALWAYS_LISTED
from sim.state.simulation import Simulation
from topology import Ties
from topology.basics.encounters import Encounters, seat_game
from topology.links import adjacency
from topology.links.adjacency import COMPONENTS, ISOLATES, RATE, UNKNOWN, Adjacency
from topology.links.pairing import draw_on_graph
from topology.society.society import AFFINITY, EDGE

DUE, EVERY, UNTIL, ENDED = range(4)
"""A rule's timetable: its next game, its interval, the game before which it ends, and how many
games have ended since it last fired."""
GAME, LOGGED, OLDEST, FIRINGS, CHANGES = range(5)
"""The progress: the next game to pair, the entries in the log, the table's first row that may be
open, and the rows of the two records."""
FIRING = np.dtype(
    [(name, np.int64) for name in ("game", "rule", "count", "changes", "isolates", "components")]
)
CHANGE = np.dtype([("source", np.int32), ("target", np.int32), ("value", np.float64)])


class Block(NamedTuple):
    """A block's games, the rules that fire among them, and the record of what those did."""

    rules: tuple[Rule, Rule]
    timetables: Integers
    ended: Integers
    """For each rule: the log's rows of the games that it is to read at its next firing."""
    unread: Mask
    """For each rule: whether it has yet to read each of the log's rows, from `first_unread` on."""
    first_unread: int
    work: Work
    graph: Adjacency
    links_version: Integers
    """That of the `Links` behind `turn.neighbours`, which keep the rows that they have read."""
    community: Ids
    """By seat, as is `role`. It is empty in a society without communities."""
    role: NDArray[np.int8]
    met: Encounters
    drawn: Encounters
    """Room for one game."""
    first: int
    """The game in the first row of `met`."""
    log: LogColumns
    log_first: int
    alike: bool
    """Whether nothing that was prepared for a game depends on its pair."""
    most_ties: int
    """A firing that sets more ends the block."""
    progress: Integers
    firings: NDArray[np.void]
    changes: NDArray[np.void]


@compiled
def _log_outcome(block: Block, games: Games, row: int) -> None:
    """If a row's game has just ended, put its outcome into the log for the rules to read."""
    at = games.game[row] - block.log_first
    if games.source[row] == NOT_OVERHEARD and games.outcome[row] != OPEN:
        for number in range(2 if at >= block.first_unread else 0):
            if block.unread[number, at - block.first_unread] and block.log.outcome[at] == OPEN:
                block.ended[number, block.timetables[number, ENDED]] = at
                block.timetables[number, ENDED] += 1
        if at >= 0:
            block.log.outcome[at] = games.outcome[row]


@called
def _sort(rows: Integers) -> None:
    """Shell's sort, since numba's own needs to allocate."""
    gap = len(rows)
    while gap > 1:
        gap = gap // 3 + 1
        for last in range(gap, len(rows)):
            row, at = rows[last], last
            while at >= gap and rows[at - gap] > row:
                rows[at], at = rows[at - gap], at - gap
            rows[at] = row


@called
def _set_ties(block: Block, count: int, games: Games, started: int) -> bool:
    """Make a rule's change of edges, and return whether the prepared games can go on after it."""
    graph, seat = block.graph, block.rules[0].seat
    (source, target, weight, bridge), rate = block.work.ties, graph.tree[1, RATE]
    if count > block.most_ties:
        return False
    goes_on = adjacency.set_edges(graph, source[:count], target, weight, bridge) == count
    block.links_version[0] += 1
    block.progress[OLDEST] = first_open(games.outcome, block.progress[OLDEST], started)
    for row in range(block.progress[OLDEST], started):
        if games.outcome[row] == OPEN:
            at = adjacency.find(graph, seat[games.speaker[row]], seat[games.listener[row]])
            goes_on = goes_on and at >= 0 and graph.arcs[at]["live"]
    return bool(goes_on and graph.tree[1, RATE] == rate and graph.counters[COMPONENTS] != UNKNOWN)


@compiled
def _fire(block: Block, number: int, games: Games, next_row: int) -> bool:
    """Apply a rule and record what it did. Return whether the block can go on."""
    rule, graph, work, log = block.rules[number], block.graph, block.work, block.log
    game, timetable, goes_on = games.game[next_row], block.timetables[number], True
    rows, timetable[ENDED] = block.ended[number, : timetable[ENDED]], 0
    _sort(rows)
    for row in rows:
        block.unread[number, row - block.first_unread] = False
    count = move_values(rule, log.speaker, log.listener, log.outcome, rows, work)
    weighs = rule.action == WEIGH
    if weighs:
        changed = adjacency.set_affinities(graph, work.one[:count], work.other, work.affinity)
    else:
        count, changed = choose_ties(rule, graph, game, count, work)
        goes_on = not changed or _set_ties(block, changed, games, next_row)
    for row in range(changed):
        change = block.changes[block.progress[CHANGES] + row]
        change["source"] = rule.occupant[work.one[row] if weighs else work.ties.source[row]]
        change["target"] = rule.occupant[work.other[row] if weighs else work.ties.target[row]]
        change["value"] = work.affinity[row] if weighs else work.ties.weight[row]
    firing = block.firings[block.progress[FIRINGS]]
    firing["game"], firing["rule"] = game, number
    firing["count"], firing["changes"] = count, changed
    firing["isolates"] = graph.counters[ISOLATES] if weighs or changed else -1
    firing["components"] = graph.counters[COMPONENTS] if weighs or changed else -1
    block.progress[FIRINGS] += 1
    block.progress[CHANGES] += changed
    timetable[DUE] = game + timetable[EVERY] if game + timetable[EVERY] < timetable[UNTIL] else -1
    return goes_on


@compiled
def _pair_again(block: Block, draws: Floats, totals: Floats, games: Games, row: int) -> bool:
    """Draw a game's pair on the graph as it now is, and return whether the game can be played."""
    drawn, met, log, game = block.drawn, block.met, block.log, games.game[row]
    swap, index = block.graph.listener_first, game - block.first
    starter, partner = (drawn.listener, drawn.speaker) if swap else (drawn.speaker, drawn.listener)
    draw_on_graph(block.graph, draws[index:], totals, starter, partner)
    seat_game(drawn, 0, block.rules[0].occupant, block.community, block.role)
    if not block.alike:
        same = drawn.speaker[0] == met.speaker[index] and drawn.listener[0] == met.listener[index]
        return bool(same)
    games.speaker[row] = log.speaker[game - block.log_first] = drawn.speaker[0]
    games.listener[row] = log.listener[game - block.log_first] = drawn.listener[0]
    games.place[row] = log.place[game - block.log_first] = drawn.place[0]
    return True


@loop(strided=True)
def play_with_rules(
    block: Block,
    draws: Floats,
    totals: Floats,
    play: int,
    settled: int,
    settings: int,
    state: int,
    games: Games,
    rows: Ids,
    through: NDArray[np.int8],
    groups: Ids,
    work: int,
    done: int,
    watch: int,
    stamp: int,
) -> int:
    """Do what the loop at the address `play` does, and fire the rules before their games.

    It stops early, at the start of a game, wherever that game must be prepared anew.
    """
    progress, due, end = block.progress, block.timetables[:, DUE], len(rows)
    for entry in range(done, len(rows)):
        game = games.game[rows[entry]]
        if game != progress[GAME]:
            continue
        if game == due[0] or game == due[1]:
            steps = settings, state, games, rows[:entry], through, groups, work, done, watch, stamp
            done = call_at(play, np.int64, steps)
            if done < entry:
                return done
            if watch >= 0 and call_at(settled, np.bool_, (settings, state)) != watch:
                return entry
            for row in rows[progress[LOGGED] : entry]:
                _log_outcome(block, games, row)
            progress[LOGGED] = entry
            for number in range(2):
                if game == due[number] and not _fire(block, number, games, rows[entry]):
                    return entry
        if progress[CHANGES] and not _pair_again(block, draws, totals, games, rows[entry]):
            end = entry
            break
        progress[GAME] += 1
    steps = settings, state, games, rows[:end], through, groups, work, done, watch, stamp
    return int(call_at(play, np.int64, steps))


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
        self._sim, self._entries, self._graph = sim, entries, sim.society.wired()
        self.rate = sim.society.rate
        """That of the block's games. A firing that changes it ends the block."""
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
            timetables[number] = entry.due[IN_GAMES], entry.every, until, len(rows)
        self._events = [cast(OutcomeEvent, entry.event) for entry in entries]
        pairs = zip(self._events, entries, strict=True)
        rules = [event.rule(sim, entry.name, entry.memory, room) for event, entry in pairs]
        log.reserve(sim.game, len(met.time))
        sim.society.fragments()  # The loop follows the components only once they are counted.
        self._block = block = Block(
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
            firings=np.empty(2 * len(met.time), FIRING),
            changes=np.empty(2 * TIES_PER_GAME * room, CHANGE),
        )
        draws = sim.streams.uniforms("encounters", sim.game, len(met.time), 3)
        self.driver = partial(play_with_rules, block, draws, block.graph.arcs["total"])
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
        society.count_edits(int(np.count_nonzero(weighs | cuts)), bool(cuts.any()))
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
        columns = {name: changes[name] for name in CHANGE.names or ()}
        columns |= {"game": firings["game"][of], "time": time[of], "change": kinds[of]}
        sim.event_log.note_rows("graph_changes", len(of), **columns)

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
            **{name: firings[name] for name in ("game", "isolates", "components")},
        )
