"""The loop in which drawing a pair, playing its game and the rules for ties take turns.

A block is prepared as if no tie changed. This loop hands the learner's loop the steps up to each
firing, applies the rule, and draws the later pairs again. It calls the learner's loop by address,
so it is compiled once for all learners.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from learning.open_games import OPEN, Games
from sim.core.arrays import Floats, Ids, Integers
from sim.core.compiling import called, compiled, loop
from sim.core.numba_internals import call_at
from sim.games.columns import NOT_OVERHEARD, LogColumns
from sim.games.tie_rules import WEIGH, Rule, Work, choose_ties, move_values
from topology.links import adjacency
from topology.links.adjacency import COMPONENTS, ISOLATES, RATE, UNKNOWN, Adjacency
from topology.links.pairing import draw_on_graph
from topology.society.encounters import Encounters, fill_agents, fill_places

DUE, EVERY, UNTIL, UNREAD, WAITING = range(5)
"""A rule's timetable: its next game, its interval, the game before which it ends, the first game
that it has not seen, and how many earlier ones were open then."""
GAME, LOGGED, FIRINGS, CHANGES = range(4)
"""The progress: the next game to pair, the entries in the log, and the rows of the two records."""
FIRING = np.dtype(
    [(name, np.int64) for name in ("game", "rule", "count", "changes", "isolates", "components")]
)
CHANGE = np.dtype([("source", np.int32), ("target", np.int32), ("value", np.float64)])


class Block(NamedTuple):
    """A block's games, the rules that fire among them, and the record of what those did."""

    rules: tuple[Rule, Rule]
    timetables: Integers
    waiting: Integers
    """A row for each rule: the rows of the log that were open when it last read."""
    reading: Integers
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
def _read(block: Block, number: int, game: int) -> int:
    """List in `reading` the rows that have ended since a rule last read, and count them."""
    timetable, waiting = block.timetables[number], block.waiting[number]
    older, unread, ended, still_open = timetable[WAITING], timetable[UNREAD], 0, 0
    for place in range(older + game - unread):
        row = waiting[place] if place < older else unread + place - older - block.log_first
        if block.log.outcome[row] == OPEN:
            waiting[still_open], still_open = row, still_open + 1
        else:
            block.reading[ended], ended = row, ended + 1
    timetable[UNREAD], timetable[WAITING] = game, still_open
    return ended


@called
def _set_ties(block: Block, number: int, count: int) -> bool:
    """Make a rule's change of edges, and return whether the prepared games can go on after it."""
    graph, seat, log = block.graph, block.rules[number].seat, block.log
    (source, target, weight, bridge), rate = block.work.ties, graph.tree[1, RATE]
    if count > block.most_ties:
        return False
    goes_on = adjacency.set_edges(graph, source[:count], target, weight, bridge) == count
    block.links_version[0] += 1
    for row in block.waiting[number, : block.timetables[number, WAITING]]:
        at = adjacency.find(graph, seat[log.speaker[row]], seat[log.listener[row]])
        goes_on = goes_on and at >= 0 and graph.arcs[at]["live"]
    return bool(goes_on and graph.tree[1, RATE] == rate and graph.counters[COMPONENTS] != UNKNOWN)


@compiled
def _fire(block: Block, number: int, game: int) -> bool:
    """Apply a rule and record what it did. Return whether the block can go on."""
    rule, graph, work, log = block.rules[number], block.graph, block.work, block.log
    rows, goes_on = block.reading[: _read(block, number, game)], True
    count = move_values(rule, log.speaker, log.listener, log.outcome, rows, work)
    weighs = rule.action == WEIGH
    if weighs:
        changed = adjacency.set_affinities(graph, work.one[:count], work.other, work.affinity)
    else:
        count, changed = choose_ties(rule, graph, game, count, work)
        goes_on = not changed or _set_ties(block, number, changed)
    for row in range(changed):
        change = block.changes[block.progress[CHANGES] + row]
        change["source"] = rule.occupant[work.one[row] if weighs else work.ties.source[row]]
        change["target"] = rule.occupant[work.other[row] if weighs else work.ties.target[row]]
        change["value"] = work.affinity[row] if weighs else work.ties.weight[row]
    firing, timetable = block.firings[block.progress[FIRINGS]], block.timetables[number]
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
    if len(block.community):
        fill_places(drawn, block.community, block.role)
    fill_agents(drawn, block.rules[0].occupant)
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
                if games.source[row] == NOT_OVERHEARD and games.game[row] >= block.log_first:
                    block.log.outcome[games.game[row] - block.log_first] = games.outcome[row]
            progress[LOGGED] = entry
            for number in range(2):
                if game == due[number] and not _fire(block, number, game):
                    return entry
        if progress[CHANGES] and not _pair_again(block, draws, totals, games, rows[entry]):
            end = entry
            break
        progress[GAME] += 1
    steps = settings, state, games, rows[:end], through, groups, work, done, watch, stamp
    return int(call_at(play, np.int64, steps))
