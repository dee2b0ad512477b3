"""Laying a whole graph out in rows, at the start of a run and after a change to much of it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.core.arrays import Floats, Ids, Integers
from sim.core.compiling import loop
from topology.basics.edges import Edges, pair_ends, pair_keys, spans
from topology.basics.seats import Seats
from topology.basics.travel import Journeys, location
from topology.links import adjacency, sum_tree
from topology.links.adjacency import ARC, NODE, Adjacency
from topology.links.pairing import Pairing


class Affinities(NamedTuple):
    """The pairs of seats whose affinity is not 1, as sorted keys without direction."""

    keys: Integers = np.empty(0, np.int64)
    values: NDArray[np.float32] = np.empty(0, np.float32)


def nodes_of(seats: Seats, first: int) -> NDArray[Any]:
    """Return the records of the seats from `first` on, without arcs."""
    nodes, role = np.zeros(len(seats) - first, NODE), seats.role[first:]
    nodes["part"], nodes["place"] = seats.part[first:], seats.community[first:]
    nodes["speaks"], nodes["listens"] = seats.role_speaks[role], seats.role_listens[role]
    nodes["rate"] = seats.rate[first:]
    return nodes


def lay_out(
    seats: Seats, edges: Edges, affinities: Affinities, pairing: Pairing, journeys: Journeys | None
) -> Adjacency:
    """Build the adjacency of these edges. Its rows have no room to grow until `with_room`."""
    nodes = nodes_of(seats, 0)
    if journeys is not None:
        nodes["travels"][journeys.seats] = True
        nodes["place"][journeys.seats] = [*map(location, journeys.each)]
    pairs = edges.undirected.keys
    if len(affinities.keys):
        pairs = np.union1d(pairs, affinities.keys)
    low, high = pair_ends(pairs)
    # For each pair, the edge from its lower seat and the one from its higher.
    weight, bridge = np.zeros((2, len(pairs))), np.zeros((2, len(pairs)), np.bool_)
    at: Any = slice(None)
    if pairs is not edges.keys:
        way = (edges.source > edges.target).astype(np.intp) if edges.directed else at
        at = way, pairs.searchsorted(pair_keys(edges.source, edges.target, False))
    weight[at], bridge[at] = edges.weight, edges.bridge
    affinity = np.ones(len(pairs), np.float32)
    affinity[pairs.searchsorted(affinities.keys)] = affinities.values

    nodes["room"] = room = sum(np.bincount(ends, minlength=len(nodes)) for ends in (low, high))
    nodes["start"] = np.cumsum(room) - room
    others, arcs = np.empty(2 * len(pairs), np.int32), np.zeros(2 * len(pairs), ARC)
    chances, listener_first = np.zeros(len(nodes)), pairing == "listener-first"
    ties = low, high, weight, bridge, affinity
    _fill_rows(nodes, others, arcs, chances, ties, edges.directed, listener_first)
    return _counted(seats, nodes, others, arcs, chances, edges, pairing)


@loop()
def _fill_rows(
    nodes: NDArray[Any],
    others: Ids,
    arcs: NDArray[Any],
    chances: Floats,
    ties: tuple[NDArray[Any], ...],
    directed: bool,
    listener_first: bool,
) -> None:
    """Append each pair's two arcs to their rows, and count them. Sorted pairs give sorted rows."""
    low, high, weight, bridge, affinity = ties
    for pair in range(len(low)):
        seats = low[pair], high[pair]
        ends = nodes[seats[0]], nodes[seats[1]]
        places = ends[0]["start"] + ends[0]["count"], ends[1]["start"] + ends[1]["count"]
        for way in range(2):
            arc, others[places[way]] = arcs[places[way]], seats[1 - way]
            arc["weight"], arc["bridge"] = weight[way, pair], bridge[way, pair]
            arc["affinity"] = affinity[pair]
        for way in range(2):
            own, arc, back = ends[way], arcs[places[way]], arcs[places[1 - way]]
            live, near, chance = adjacency.derive(own, ends[1 - way], arc, back, listener_first)
            arc["live"], arc["near"], arc["chance"] = live, near, chance
            own["count"] += 1
            own["partners"] += chance > 0
            own["degree"] += near
            own["listed"] += live and (directed or way == 0)
            chances[seats[way]] += chance


def _counted(
    seats: Seats,
    nodes: NDArray[Any],
    others: Ids,
    arcs: NDArray[Any],
    chances: Floats,
    edges: Edges,
    pairing: Pairing,
) -> Adjacency:
    rates = seats.rate[seats.rate > 0]
    even, edge_first = bool((rates == rates[:1]).all()), pairing == "edge-first"
    rate = np.where(nodes["partners"], seats.rate, 0.0)
    weight = (rate > 0 if even else rate) * (chances if edge_first else 1.0)
    tree = sum_tree.build(
        np.column_stack([rate, weight, nodes["listed"], (nodes["degree"] + 1) * seats.taken])
    )
    counters = np.zeros(adjacency.EFFORT + 1, np.int64)
    counters[adjacency.END], counters[adjacency.EDGES] = len(arcs), len(edges)
    counters[adjacency.PARTNERS] = nodes["partners"].sum()
    counters[adjacency.ISOLATES] = np.count_nonzero(seats.taken & (nodes["degree"] == 0))
    counters[adjacency.COMPONENTS] = adjacency.UNKNOWN
    starters, scratch = np.zeros((2, len(tree) // 2), np.int32)
    rules = edges.directed, pairing == "listener-first", edge_first, even
    return Adjacency(nodes, others, arcs, tree, counters, starters, scratch, *rules)


def with_nodes(graph: Adjacency, nodes: NDArray[Any]) -> Adjacency:
    """Return the graph with this longer array of nodes, and a tree that has leaves for them."""
    leaves = len(graph.tree) // 2
    if len(nodes) <= leaves:
        return graph._replace(nodes=nodes)
    tree = sum_tree.build(np.pad(graph.tree[leaves:], ((0, len(nodes) - leaves), (0, 0))))
    starters, scratch = np.zeros((2, len(tree) // 2), np.int32)
    graph.counters[adjacency.STARTERS] = 0
    return graph._replace(nodes=nodes, tree=tree, starters=starters, scratch=scratch)


def with_room(graph: Adjacency) -> Adjacency:
    """Return the graph in a new pool, where every row and the pool's end have room to spare."""
    nodes, count = graph.nodes, graph.nodes["count"]
    room = count + count // 8 + 1
    start, end = np.cumsum(room) - room, int(room.sum())
    rows, old = spans(nodes["start"], count)
    new = old + (start - nodes["start"])[rows]
    others, arcs = np.zeros(end + end // 2, np.int32), np.zeros(end + end // 2, ARC)
    others[new], arcs[new] = graph.others[old], graph.arcs.take(old)
    nodes["start"], nodes["room"], graph.counters[adjacency.END] = start, room, end
    return graph._replace(others=others, arcs=arcs)
