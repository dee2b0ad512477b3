"""The loops that turn uniform numbers into pairs of seats, edges and bystanders.

Every rule draws one agent and then its partner, so a change to one agent's edges leaves the
other agents' partners as they were.
"""

from typing import Literal, NamedTuple

import numpy as np

from sim.core.arrays import Floats, Ids, Integers
from sim.core.compiling import called, loop
from sim.core.trail import Trail, wind
from topology.basics.edges import Ties
from topology.links.adjacency import (
    DEGREE,
    FRESH,
    LISTED,
    START,
    STARTERS,
    Adjacency,
    is_free,
    position,
    refresh,
    together,
)
from topology.links.sum_tree import descend

Pairing = Literal["speaker-first", "listener-first", "edge-first"]
SEATS_PER_DRAW = 32
"""A block lists all who can start a game if it has a game for every 32 seats.

A shorter block finds each in the tree of sums, which takes about as long as listing this many.
"""


class Parts(NamedTuple):
    """Fully mixed parts, as their loops take them."""

    members: Ids
    """The occupied seats, sorted by part and then by seat."""
    part: Ids
    starts: Integers
    """Where each part begins among the members, and where the last one ends."""
    totals: Floats
    """The members' running weights in drawing who starts a game. Empty if they are equal."""


class Listeners(NamedTuple):
    """The bystanders that a loop is to draw, and the arrays that it fills."""

    wanted: int
    """For each game."""
    order: Ids
    """0, 1, 2, ...: shuffled for each game, and put back."""
    rows: Integers
    seats: Ids
    trail: Trail
    first: int
    """The number of the first game."""


@called
def first_above(totals: Floats, start: int, count: int, target: float) -> int:
    """Return the first of `count` running totals from `start` that exceeds the target."""
    at, left = start + 0, count + 0  # `+ 0` makes numba widen them to 64 bits.
    while left > 1:
        half = left // 2
        at += half * int(totals[at + half - 1] <= target)
        left -= half
    return at


@loop(strided=True)
def draw_on_graph(graph: Adjacency, draws: Floats, totals: Floats, first: Ids, second: Ids) -> None:
    """Fill in who starts each game and its partner. `totals` is that field of the arcs."""
    nodes, tree, starters = graph.nodes, graph.tree, graph.starters
    listed, weight = graph.counters[STARTERS], tree[1, START]
    alike = graph.even and not graph.edge_first
    if alike and not listed and len(first) * SEATS_PER_DRAW >= len(nodes):
        for seat in range(len(nodes)):
            if tree[len(tree) // 2 + seat, START]:
                starters[listed], listed = seat, listed + 1
        graph.counters[STARTERS] = listed
    everyone = alike and weight == len(nodes)
    if listed and not everyone:
        for game in range(len(first)):
            first[game] = starters[int(draws[game, 1] * weight)]
    elif not everyone:
        for game in range(len(first)):
            first[game] = descend(tree, START, draws[game, 1] * weight)[0]
    # Unsigned indices and no call keep this loop, which is most of the work, short.
    uneven = False
    for game in range(len(first)):
        one = np.uint32(int(draws[game, 1] * weight) if everyone else first[game])
        node, first[game] = nodes[one], one
        second[game] = graph.others[np.uint32(node["start"] + int(draws[game, 2] * node["count"]))]
        uneven |= not node["level"]
    for game in range(len(first) if uneven else 0):
        node = nodes[first[game]]
        if node["stale"] != FRESH:
            refresh(graph, first[game])
        if not node["level"]:
            start, count = node["start"], node["count"]
            target = draws[game, 2] * totals[start + count - 1]
            second[game] = graph.others[first_above(totals, start, count, target)]


@loop(strided=True)
def draw_in_parts(parts: Parts, draws: Floats, first: Ids, second: Ids) -> None:
    """Fill in who starts each game and its partner, under full mixing."""
    members, totals = parts.members, parts.totals
    # Arithmetic alone where it will do: look-ups among a million agents miss the cache.
    everyone = len(parts.starts) == 2 and len(members) == len(parts.part)
    for game in range(len(first)):
        if len(totals):
            one = first_above(totals, 0, len(totals), draws[game, 1] * totals[-1])
        else:
            one = int(draws[game, 1] * len(members))
        part = 0 if everyone else parts.part[members[one]]
        start, end = parts.starts[part], parts.starts[part + 1]
        other = start + int(draws[game, 2] * (end - start - 1))
        other += int(other >= one)
        first[game] = one if everyone else members[one]
        second[game] = other if everyone else members[other]


@called
def _nth_edge(graph: Adjacency, number: int) -> tuple[int, int]:
    """Return the seat and the arc of the live edge that has this number in the list of all."""
    seat, left = descend(graph.tree, LISTED, float(number))
    at = graph.nodes[seat]["start"] - 1
    while left >= 0:
        at += 1
        if graph.arcs[at]["live"] and (graph.directed or seat < graph.others[at]):
            left -= 1
    return seat, at


@loop(strided=True)
def nth_edges(
    graph: Adjacency, numbers: Integers, source: Ids, target: Ids, weight: Floats
) -> None:
    """Fill in the live edges that have these numbers in the sorted list of all."""
    for row in range(len(numbers)):
        seat, at = _nth_edge(graph, numbers[row])
        source[row], target[row], weight[row] = seat, graph.others[at], graph.arcs[at]["weight"]


@called
def _is_listed(ties: Ties, rows: int, one: int, other: int, directed: bool) -> bool:
    listed = False
    for row in range(rows):
        listed |= ties.source[row] == one and ties.target[row] == other
        listed |= not directed and ties.source[row] == other and ties.target[row] == one
    return listed


@loop(strided=True)
def draw_moves(graph: Adjacency, partners: Ids, occupant: Ids, draws: Floats, ties: Ties) -> int:
    """Fill in a new edge and a cut for each of a few edges, and return how many rows that took.

    A row of `draws` is one try: it picks an edge, the end that stays, and partners in turn.
    """
    rows = tried = 0
    for row in range(len(draws)):
        seat, at = _nth_edge(graph, int(draws[row, 0] * graph.tree[1, LISTED]))
        kept, left = seat, int(graph.others[at])
        if not graph.directed and draws[row, 1] < 0.5:
            kept, left = left, kept
        if _is_listed(ties, rows, occupant[kept], occupant[left], graph.directed):
            continue
        for column in range(2, draws.shape[1]):
            partner = partners[int(draws[row, column] * len(partners))]
            new = not _is_listed(ties, rows, occupant[kept], occupant[partner], graph.directed)
            if new and is_free(graph, kept, partner):
                ties.source[rows], ties.target[rows] = occupant[kept], occupant[partner]
                ties.source[rows + 1], ties.target[rows + 1] = occupant[kept], occupant[left]
                ties.weight[rows], rows = graph.arcs[at]["weight"], rows + 2
                break
        tried += 1
        if 2 * tried == len(ties.source):
            break
    return rows


@loop(strided=True)
def draw_by_degree(graph: Adjacency, draws: Floats, seats: Ids) -> None:
    """Fill in occupied seats, drawn in proportion to their degree plus one."""
    for row in range(len(seats)):
        seats[row] = descend(graph.tree, DEGREE, draws[row] * graph.tree[1, DEGREE])[0]


@called
def choose_bystanders(
    among: Ids, skip: int, skip_too: int, draws: Floats, game: int, out: Listeners, filled: int
) -> int:
    """Append a game's bystanders: distinct entries of `among`, but for two positions.

    The positions are in order, and `len(among)` stands for none. Returns the new `filled`.
    """
    order = out.order
    size = len(among) - int(skip < len(among)) - int(skip_too < len(among))
    count = min(out.wanted, size)
    shuffled = count if count < size else 0
    for step in range(count):
        if shuffled:  # Fisher and Yates
            swap = step + int(draws[game, step] * (size - step))
            order[step], order[swap] = order[swap], order[step]
        at = order[step] + int(order[step] >= skip)
        out.rows[filled + step], out.seats[filled + step] = game, among[at + int(at >= skip_too)]
    for step in range(shuffled):
        swap = step + int(draws[game, step] * (size - step))
        order[step], order[swap] = step, swap
    return filled + count


@called
def _index(among: Ids, seat: int) -> int:
    at = position(among, 0, len(among), seat)
    return at if at < len(among) and among[at] == seat else len(among)


@loop(strided=True)
def overhear_on_graph(
    graph: Adjacency, speakers: Ids, listeners: Ids, draws: Floats, out: Listeners
) -> int:
    """Fill in the bystanders of these games, and return how many there are."""
    filled = 0
    for game in range(len(speakers)):
        wind(out.trail, graph.nodes["place"], out.first + game)
        node = graph.nodes[speakers[game]]
        among = graph.others[node["start"] : node["start"] + node["count"]]
        # Unless listeners are drawn first, a speaker's partners are those who can hear it.
        if graph.listener_first or len(out.trail.mover) or node["partners"] < node["count"]:
            count = 0
            for at in range(len(among)):
                other = graph.nodes[among[at]]
                live = graph.arcs[node["start"] + at]["live"]
                graph.scratch[count] = among[at]
                count += int(live & other["listens"] & together(node, other))
            among = graph.scratch[:count]
        skip = _index(among, listeners[game])
        filled = choose_bystanders(among, skip, len(among), draws, game, out, filled)
    return filled


@loop(strided=True)
def overhear_in_parts(
    parts: Parts, speakers: Ids, listeners: Ids, draws: Floats, out: Listeners
) -> int:
    """Fill in the bystanders of these games under full mixing, and return how many there are."""
    filled = 0
    for game in range(len(speakers)):
        part = parts.part[speakers[game]]
        among = parts.members[parts.starts[part] : parts.starts[part + 1]]
        one, other = _index(among, speakers[game]), _index(among, listeners[game])
        filled = choose_bystanders(
            among, min(one, other), max(one, other), draws, game, out, filled
        )
    return filled
