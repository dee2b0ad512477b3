"""The rules by which ties follow the outcomes of games, for Python and for a block alike.

They work out a change in seats, and leave it to their caller to make it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from learning import Outcome
from sim.core.arrays import Floats, Ids, Integers, Mask
from sim.core.compiling import called, loop
from sim.core.draws import compiled_uniform
from topology.basics.edges import Ties, pair_keys
from topology.links.adjacency import Adjacency, find, is_free
from topology.society.changes import ATTEMPTS
from topology.society.pair_values import EMPTY, NEUTRAL, PairValues, find_slot, take_slot

SUCCESS, LOST = int(Outcome.SUCCESS), int(Outcome.LOST)
WEIGH, MOVE, CUT = range(3)
"""What a rule does: set the affinities of the pairs that played, or move or cut failing edges."""
TIES_PER_GAME = 4
"""A new edge and a cut, in each direction."""


class Rule(NamedTuple):
    """An event's settings, and what they are applied to."""

    action: int
    rate: float
    strength: float
    """The `preference` of a rule that weighs, and otherwise `below`."""
    key: int
    """For `sim.core.draws`."""
    table: PairValues
    seat: Ids
    present: Mask
    occupant: Ids
    taken: Ids
    """The occupied seats."""


class Work(NamedTuple):
    """What a firing works out: the seats of each game with their value, and then the change."""

    one: Ids
    other: Ids
    value: Floats
    affinity: NDArray[np.float32]
    ties: Ties
    seen: Integers
    """A hash table of the edges that the firing has looked at or chosen."""

    @classmethod
    def for_games(cls, count: int) -> "Work":
        """Return room for a firing that reads this many games."""
        rows = TIES_PER_GAME * count
        ties = Ties.blank(rows)
        one, other = np.empty((2, count), np.int32)
        seen = np.empty(2 * rows, np.int64)
        return cls(one, other, np.empty(count), np.empty(count, np.float32), ties, seen)


@loop(strided=True)
def move_values(
    rule: Rule, speaker: Ids, listener: Ids, outcome: NDArray[np.uint8], rows: Integers, work: Work
) -> int:
    """Move the values of the pairs in these rows in turn, and return how many games counted.

    A lost message says nothing about a pair, and nor does the game of an agent who has left. A
    pair that is repeated is listed as often, each time with its last value.
    """
    values, counted = rule.table.values, 0
    for row in rows:
        one, other = speaker[row], listener[row]
        if outcome[row] != LOST and rule.present[one] and rule.present[other]:
            slot = take_slot(rule.table, pair_keys(one, other, False))
            values[slot] += rule.rate * (int(outcome[row] == SUCCESS) - values[slot])
            work.one[counted], work.other[counted] = rule.seat[one], rule.seat[other]
            work.seen[counted], counted = slot, counted + 1
    for row in range(counted):
        work.value[row] = values[work.seen[row]]
        if rule.action == WEIGH:
            work.affinity[row] = np.exp(rule.strength * (work.value[row] - NEUTRAL))
    return counted


@called
def _is_new(seen: Integers, key: int) -> bool:
    """Note a key, and return whether this is the first time."""
    slot = find_slot(seen, key)
    new, seen[slot] = seen[slot] == EMPTY, key
    return bool(new)


@called
def _new_edge(
    rule: Rule, graph: Adjacency, game: int, source: int, target: int, seen: Integers
) -> tuple[int, int]:
    """Draw the end of an edge that stays, and a free partner for it, or -1."""
    edge = pair_keys(source, target, graph.directed)
    swap = not graph.directed and compiled_uniform(rule.key, game, edge, ATTEMPTS) < 0.5
    kept = target if swap else source
    for attempt in range(ATTEMPTS):
        partner = rule.taken[int(compiled_uniform(rule.key, game, edge, attempt) * len(rule.taken))]
        pair = pair_keys(kept, partner, graph.directed)
        if is_free(graph, kept, partner) and _is_new(seen, pair):
            return kept, int(partner)
    return kept, -1


@called
def _add_tie(ties: Ties, row: int, source: int, target: int, weight: float) -> int:
    ties.source[row], ties.target[row], ties.weight[row] = source, target, weight
    return row + 1


@loop(strided=True)
def choose_ties(
    rule: Rule, graph: Adjacency, game: int, counted: int, work: Work
) -> tuple[int, int]:
    """Fill in the ties that move or cut the failing edges, whose pairs then start afresh.

    Return the number of those edges, and of the ties.
    """
    failing = edges = rows = 0
    for row in range(counted):
        failing += int(work.value[row] < rule.strength)
    seen = work.seen[: 2 * TIES_PER_GAME * failing]
    seen[:] = EMPTY
    for row in range(counted if failing else 0):
        for way in range(1 + int(graph.directed) if work.value[row] < rule.strength else 0):
            source = work.other[row] if way else work.one[row]
            target = work.one[row] if way else work.other[row]
            at = find(graph, source, target)
            live = at >= 0 and graph.arcs[at]["live"]
            if not (live and _is_new(seen, pair_keys(source, target, graph.directed))):
                continue
            if rule.action == MOVE:
                kept, partner = _new_edge(rule, graph, game, source, target, seen)
                if partner < 0:
                    continue
                rows = _add_tie(work.ties, rows, kept, partner, graph.arcs[at]["weight"])
            rows, edges = _add_tie(work.ties, rows, source, target, 0.0), edges + 1
            pair = pair_keys(rule.occupant[source], rule.occupant[target], False)
            rule.table.values[take_slot(rule.table, pair)] = NEUTRAL
    return edges, rows
