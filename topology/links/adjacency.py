"""A graph that changes in place: each seat's neighbours as a sorted row, and loops that edit it.

Two seats with an edge in either direction each have an arc to the other. Rows lie anywhere in one
pool, with room to grow. No result depends on where, so a restored run may lay them out anew.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.core.arrays import Floats, Ids, Integers, Mask
from sim.core.compiling import called, compiled, loop
from topology.basics.limits import STRONGEST, WEAKEST
from topology.links.sum_tree import set_leaf

NODE = np.dtype(
    [
        ("start", np.int32),  # of its row in the pool
        ("count", np.int32),  # arcs in the row
        ("room", np.int32),
        ("stale", np.int32),  # from which of its arcs `total` and `level` are out of date
        ("partners", np.int32),  # arcs with a chance above 0
        ("degree", np.int32),  # arcs that are `near`
        ("listed", np.int32),  # live edges that a list of all edges gives under this seat
        ("part", np.int32),
        ("place", np.int32),
        ("level", np.bool_),  # whether all its arcs are known to have one chance above 0
        ("taken", np.bool_),
        ("speaks", np.bool_),
        ("listens", np.bool_),
        ("travels", np.bool_),  # whether it meets only those at its `place`
        ("rate", np.float64),
        ("mark", np.int64),  # the last search that reached it
    ],
    align=True,
)
ARC = np.dtype(
    [
        ("weight", np.float64),  # of the edge that leads this way, or 0
        ("chance", np.float64),  # the weight with which the row's seat draws this partner
        ("total", np.float64),  # of the row's chances up to here
        ("affinity", np.float32),  # a factor on the chance, which outlasts a cut
        ("bridge", np.bool_),
        ("live", np.bool_),  # whether an edge leads this way that no split severs
        ("near", np.bool_),  # whether a live edge leads either way
        ("level", np.bool_),  # whether the row's chances up to here are equal and above 0
    ],
    align=True,
)
FRESH = 2**31 - 1
"""In `stale`: no arc is out of date."""
UNKNOWN = -1

RATE, START, LISTED, DEGREE = range(4)
"""The tree's columns: a seat's rate if it can start a game, its weight in drawing who does, its
`listed` edges, and one more than its degree."""
END, EDGES, PARTNERS, ISOLATES, COMPONENTS, STARTERS, SEARCHES, EFFORT = range(8)
"""The counters: the used length of the pool, edges with a weight, arcs with a chance, isolates,
components, the valid length of `starters`, searches so far, and the steps that they have left."""


class Adjacency(NamedTuple):
    """The arrays of a graph, as its loops take them."""

    nodes: NDArray[Any]
    others: Ids
    """The seat to which each arc leads."""
    arcs: NDArray[Any]
    counters: Integers
    tree: Floats
    starters: Ids
    """The seats that can start a game, in order."""
    scratch: Ids
    directed: bool
    listener_first: bool
    edge_first: bool
    even: bool
    """Whether all who can start a game are equally likely to."""


@compiled
def derive(own: Any, other: Any, arc: Any, back: Any, listener_first: bool) -> tuple[Any, Any, Any]:
    """Return an arc's `live`, `near` and `chance`, given its two nodes and the arc back."""
    same_part = own["part"] == other["part"]
    outward = (arc["weight"] > 0) & (arc["bridge"] | same_part)
    inward = (back["weight"] > 0) & (back["bridge"] | same_part)
    if listener_first:
        weight = back["weight"] * (inward & own["listens"] & other["speaks"])
    else:
        weight = arc["weight"] * (outward & own["speaks"] & other["listens"])
    return outward, outward | inward, weight * arc["affinity"] * together(own, other)


@called
def together(own: Any, other: Any) -> Any:
    """Whether no journey keeps two nodes apart."""
    return np.logical_not(own["travels"] | other["travels"]) | (own["place"] == other["place"])


@called
def position(row: Ids, start: int, count: int, wanted: int) -> int:
    """Return where a seat is or belongs among `count` sorted ones that begin at `start`."""
    # This is quicker than numba's `searchsorted`.
    low, high = start + 0, start + count
    while low < high:
        middle = (low + high) // 2
        if row[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return low


@called
def find(graph: Adjacency, seat: int, other: int) -> int:
    """Return the arc from one seat to another, or -1."""
    node = graph.nodes[seat]
    at = position(graph.others, node["start"], node["count"], other)
    return at if at < node["start"] + node["count"] and graph.others[at] == other else -1


@called
def refresh(graph: Adjacency, seat: int) -> None:
    """Bring a row's running totals up to date."""
    node, arcs = graph.nodes[seat], graph.arcs
    start, total, level = node["start"], 0.0, True
    if node["stale"]:
        last = arcs[start + node["stale"] - 1]
        total, level = last["total"], last["level"]
    for at in range(start + node["stale"], start + node["count"]):
        arc = arcs[at]
        total += arc["chance"]
        level = level & (arc["chance"] > 0) & (arc["chance"] == arcs[start]["chance"])
        arc["total"], arc["level"] = total, level
    node["stale"], node["level"] = FRESH, level


@called
def _outdate(node: Any, at: int) -> None:
    node["stale"], node["level"] = min(node["stale"], at - node["start"]), False


@compiled
def update_arc(graph: Adjacency, seat: int, at: int, back: int) -> None:
    """Derive an arc anew, and keep its seat's counts in step."""
    node, arc, other = graph.nodes[seat], graph.arcs[at], graph.others[at]
    live, near, chance = derive(
        node, graph.nodes[other], arc, graph.arcs[back], graph.listener_first
    )
    partners = int(chance > 0) - int(arc["chance"] > 0)
    node["partners"] += partners
    graph.counters[PARTNERS] += partners
    if graph.directed or seat < other:
        node["listed"] += int(live) - int(arc["live"])
    was_alone = node["degree"] == 0
    node["degree"] += int(near) - int(arc["near"])
    graph.counters[ISOLATES] += int(node["degree"] == 0) - int(was_alone)
    if chance != arc["chance"]:
        _outdate(node, at)
    arc["live"], arc["near"], arc["chance"] = live, near, chance


@called
def _update_tree(graph: Adjacency, seat: int) -> None:
    node = graph.nodes[seat]
    rate = node["rate"] if node["partners"] else 0.0
    weight = 1.0 if graph.even and rate > 0 else rate
    if graph.edge_first and rate:
        if node["stale"] != FRESH:
            refresh(graph, seat)
        weight *= graph.arcs[node["start"] + node["count"] - 1]["total"]
    set_leaf(graph.tree, RATE, seat, rate)
    set_leaf(graph.tree, LISTED, seat, float(node["listed"]))
    set_leaf(graph.tree, DEGREE, seat, (node["degree"] + 1.0) * node["taken"])
    if set_leaf(graph.tree, START, seat, weight):
        graph.counters[STARTERS] = 0


@called
def _copy_arcs(graph: Adjacency, source: int, target: int, count: int) -> None:
    for step in range(count):
        offset = count - 1 - step if target > source else step
        graph.others[target + offset] = graph.others[source + offset]
        graph.arcs[target + offset] = graph.arcs[source + offset]


@called
def _room_needed(node: Any) -> int:
    return 2 * int(node["count"]) + 2 if node["count"] == node["room"] else 0


@called
def _insert(graph: Adjacency, seat: int, other: int) -> int:
    """Add an arc without an edge, and return it. A full row first moves to the end of the pool."""
    node = graph.nodes[seat]
    room = _room_needed(node)
    if room:
        _copy_arcs(graph, node["start"], graph.counters[END], node["count"])
        node["start"], node["room"] = graph.counters[END], room
        graph.counters[END] += room
    at = position(graph.others, node["start"], node["count"], other)
    _copy_arcs(graph, at, at + 1, node["start"] + node["count"] - at)
    node["count"] += 1
    _outdate(node, at)
    graph.others[at], arc = other, graph.arcs[at]
    arc["weight"], arc["chance"], arc["affinity"] = 0.0, 0.0, 1.0
    arc["bridge"], arc["live"], arc["near"] = False, False, False
    return at


@called
def _delete(graph: Adjacency, seat: int, at: int) -> None:
    node = graph.nodes[seat]
    node["count"] -= 1
    _copy_arcs(graph, at + 1, at, node["start"] + node["count"] - at)
    _outdate(node, at)


@called
def _update_pair(graph: Adjacency, seat: int, at: int, other: int, back: int) -> None:
    update_arc(graph, seat, at, back)
    update_arc(graph, other, back, at)
    _update_tree(graph, seat)
    _update_tree(graph, other)
    arc = graph.arcs[at]
    if arc["weight"] == 0 and graph.arcs[back]["weight"] == 0 and arc["affinity"] == 1:
        _delete(graph, seat, at)
        _delete(graph, other, back)


@called
def _joined_otherwise(graph: Adjacency, one: int, other: int) -> bool:
    """Whether a path leads between two seats besides their own edge.

    It is sought from both ends, each with about half the steps, so it costs little if the path is
    short or if either side is small. The two queues fill `scratch` from its two ends.
    """
    nodes, queue, counters = graph.nodes, graph.scratch, graph.counters
    counters[SEARCHES] += 2
    mark, last = counters[SEARCHES], len(queue) - 1
    queue[0], queue[last] = one, other
    nodes[one]["mark"], nodes[other]["mark"] = mark, mark + 1
    front, front_end, rear, rear_end, lead = 0, 1, last, last - 1, 0
    while front < front_end and rear > rear_end:
        from_front = lead + nodes[queue[front]]["count"] <= nodes[queue[rear]]["count"]
        seat, own = (queue[front], mark) if from_front else (queue[rear], mark + 1)
        node = nodes[seat]
        counters[EFFORT] -= node["count"]
        if from_front:
            front, lead = front + 1, lead + node["count"]
        else:
            rear, lead = rear - 1, lead - node["count"]
        for at in range(node["start"], node["start"] + node["count"]):
            reached = graph.others[at]
            if not graph.arcs[at]["near"] or nodes[reached]["mark"] == own:
                continue
            if nodes[reached]["mark"] >= mark:
                if (seat != one or reached != other) and (seat != other or reached != one):
                    return True
                continue
            nodes[reached]["mark"] = own
            if from_front:
                queue[front_end], front_end = reached, front_end + 1
            else:
                queue[rear_end], rear_end = reached, rear_end - 1
    return False


@loop(strided=True)
def set_edges(graph: Adjacency, source: Ids, target: Ids, weight: Floats, bridge: Mask) -> int:
    """Set these edges in order, and return how many were set before the pool ran out of room."""
    counters = graph.counters
    # Past this, counting the components afresh is cheaper than following them.
    counters[EFFORT] = 4 * counters[END]
    for row in range(len(source)):
        seat, other = source[row], target[row]
        at, back = find(graph, seat, other), find(graph, other, seat)
        if at < 0:
            if weight[row] == 0:
                continue
            needed = _room_needed(graph.nodes[seat]) + _room_needed(graph.nodes[other])
            if counters[END] + needed > len(graph.arcs):
                return row
            at, back = _insert(graph, seat, other), _insert(graph, other, seat)
        arc, was_near = graph.arcs[at], graph.arcs[at]["near"]
        counters[EDGES] += int(weight[row] > 0) - int(arc["weight"] > 0)
        arc["weight"], arc["bridge"] = weight[row], bridge[row] & (weight[row] > 0)
        if not graph.directed:
            graph.arcs[back]["weight"], graph.arcs[back]["bridge"] = arc["weight"], arc["bridge"]
        near = derive(graph.nodes[seat], graph.nodes[other], arc, graph.arcs[back], False)[1]
        _update_pair(graph, seat, at, other, back)
        stays_whole = near and counters[COMPONENTS] == 1
        if near != was_near and counters[COMPONENTS] != UNKNOWN and not stays_whole:
            if counters[EFFORT] < 0:
                counters[COMPONENTS] = UNKNOWN
            elif not _joined_otherwise(graph, seat, other):
                counters[COMPONENTS] += -1 if near else 1
    return len(source)


@loop(strided=True)
def read_arcs(graph: Adjacency, source: Ids, target: Ids, found: NDArray[Any]) -> None:
    """Fill in the arc between each pair of seats that has one."""
    for row in range(len(source)):
        at = find(graph, source[row], target[row])
        if at >= 0:
            found[row] = graph.arcs[at]


@called
def is_free(graph: Adjacency, seat: int, partner: int) -> bool:
    """Whether a pair is in one part, has no edge, and could play along one."""
    own, other = graph.nodes[seat], graph.nodes[partner]
    plays = own["speaks"] and other["listens"]
    plays = plays or (not graph.directed and other["speaks"] and own["listens"])
    at = find(graph, seat, partner)
    taken = seat == partner or (at >= 0 and graph.arcs[at]["live"])
    return bool(plays and own["part"] == other["part"] and not taken)


@loop(strided=True)
def set_affinities(
    graph: Adjacency, source: Ids, target: Ids, affinity: NDArray[np.float32]
) -> int:
    """Set the affinity of those pairs that have arcs. Return -1, and set none, if one is unfit.

    The rows that changed something are moved to the front of the arrays, and counted.
    """
    for row in range(len(source)):
        if not WEAKEST <= affinity[row] <= STRONGEST:
            return -1
    changed = 0
    for row in range(len(source)):
        seat, other = source[row], target[row]
        at = find(graph, seat, other)
        if at >= 0 and graph.arcs[at]["affinity"] != affinity[row]:
            back = find(graph, other, seat)
            graph.arcs[at]["affinity"] = graph.arcs[back]["affinity"] = affinity[row]
            _update_pair(graph, seat, at, other, back)
            source[changed], target[changed], affinity[changed] = seat, other, affinity[row]
            changed += 1
    return changed


@called
def relocate(graph: Adjacency, seat: int, place: int) -> None:
    """Put a traveller in another place."""
    node = graph.nodes[seat]
    before, node["place"], from_end = node["place"], place, 1
    for at in range(node["start"], node["start"] + node["count"]):
        other = graph.others[at]
        host = graph.nodes[other]
        if host["place"] == before or host["place"] == place:
            # Travellers have the last seats, so one is mostly as far from the end of every row.
            end = host["start"] + host["count"]
            if from_end > host["count"] or graph.others[end - from_end] != seat:
                from_end = end - find(graph, other, seat)
            update_arc(graph, seat, at, end - from_end)
            update_arc(graph, other, end - from_end, at)
            if graph.edge_first or host["partners"] <= 1:
                _update_tree(graph, other)
    _update_tree(graph, seat)


@loop(strided=True)
def count_seats(graph: Adjacency, seats: Ids, occupant: Ids) -> None:
    """Enter these seats in the tree. One that was just taken or vacated counts as an isolate."""
    for row in range(len(seats)):
        node = graph.nodes[seats[row]]
        change = int(occupant[seats[row]] >= 0) - int(node["taken"])
        node["taken"] = occupant[seats[row]] >= 0
        graph.counters[ISOLATES] += change
        if graph.counters[COMPONENTS] != UNKNOWN:
            graph.counters[COMPONENTS] += change
        _update_tree(graph, seats[row])
