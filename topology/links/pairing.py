"""The loops that turn uniform numbers into pairs of seats on a graph, and into bystanders.

Every rule draws one agent and then its partner, so a change to one agent's edges leaves the
other agents' partners as they were.
"""

from typing import Literal, NamedTuple

import numpy as np

from sim.core.arrays import Floats, Ids, Integers
from sim.core.compiling import called, loop
from sim.core.trail import Trail, wind
from topology.links.adjacency import FRESH, START, STARTERS, Adjacency, position, refresh, together
from topology.links.sum_tree import descend

Pairing = Literal["speaker-first", "listener-first", "edge-first"]
SEATS_PER_DRAW = 32
"""A block lists all who can start a game if it has a game for every 32 seats.

A shorter block finds each in the tree of sums, which takes about as long as listing this many.
"""


class Audience(NamedTuple):
    """Games between seats whose bystanders a loop is to draw, and the arrays that it fills."""

    speakers: Ids
    listeners: Ids
    times: Floats
    draws: Floats
    """For each game, a uniform number for each bystander. Without any, all neighbours overhear."""
    first: int
    """The number of the first game."""
    trail: Trail
    order: Ids
    """0, 1, 2, ...: shuffled for each game, and put back."""
    counts: Ids
    rows: Integers
    """With `seats`: each bystander's game and seat, for as long as there is room."""
    seats: Ids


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


@called
def choose_bystanders(
    among: Ids, skip: int, skip_too: int, game: int, out: Audience, filled: int
) -> int:
    """Append a game's bystanders: distinct entries of `among`, but for two positions.

    The positions are in order, and `len(among)` stands for none. Returns the new `filled`.
    """
    order, draws = out.order, out.draws
    size = len(among) - int(skip < len(among)) - int(skip_too < len(among))
    out.counts[game] = count = min(draws.shape[1] or size, size)
    if filled + count > len(out.seats):
        return filled + count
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
def index_of(among: Ids, seat: int) -> int:
    """Return the position of a seat among sorted ones, or else their number."""
    at = position(among, 0, len(among), seat)
    return at if at < len(among) and among[at] == seat else len(among)


@loop()
def overhear_on_graph(graph: Adjacency, out: Audience) -> None:
    """Fill in the bystanders of these games."""
    filled = 0
    for game in range(len(out.speakers)):
        wind(out.trail, graph.nodes["place"], out.first + game)
        node = graph.nodes[out.speakers[game]]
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
        skip = index_of(among, out.listeners[game])
        filled = choose_bystanders(among, skip, len(among), game, out, filled)
