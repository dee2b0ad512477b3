"""Laying a whole graph out in rows, at the start of a run and after a change to much of it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.core.arrays import Ids, Integers
from topology.basics.edges import Edges, pair_ends, pair_keys, spans
from topology.basics.seats import Seats
from topology.basics.travel import Journeys
from topology.links import adjacency, sum_tree
from topology.links.adjacency import ARC, NODE, Adjacency
from topology.links.pairing import Pairing

PAIRS_AT_ONCE = 2**18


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
        nodes["place"][journeys.seats] = [*map(journeys.location, range(len(journeys.seats)))]
    pairs = edges.undirected.keys
    if len(affinities.keys):
        pairs = np.union1d(pairs, affinities.keys)
    low, high = pair_ends(pairs)
    # The pairs are sorted, so a stable sort puts each row's lower, then higher seats in order.
    owners = np.append(high, low)
    order = np.argsort(owners, kind="stable")
    owners, others = owners[order], np.append(low, high)[order]
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order))
    down, up = places[: len(pairs)], places[len(pairs) :]

    arcs = np.zeros(len(others), ARC)
    arcs["affinity"] = 1
    for side in up, down:
        arcs["affinity"][side[pairs.searchsorted(affinities.keys)]] = affinities.values
    pair = pairs.searchsorted(pair_keys(edges.source, edges.target, False))
    along = np.where(edges.source < edges.target, up[pair], down[pair])
    for side in (along,) if edges.directed else (along, down[pair]):
        arcs["weight"][side], arcs["bridge"][side] = edges.weight, edges.bridge
    for first in range(0, len(pairs), PAIRS_AT_ONCE):
        some = slice(first, first + PAIRS_AT_ONCE)
        for at, back in (up[some], down[some]), (down[some], up[some]):
            ends = nodes.take(owners[at]), nodes.take(others[at])
            arcs["live"][at], arcs["near"][at], arcs["chance"][at] = adjacency.derive(
                *ends, arcs.take(at), arcs.take(back), pairing == "listener-first"
            )
    return _counted(seats, nodes, owners, others, arcs, edges, pairing)


def _counted(
    seats: Seats,
    nodes: NDArray[Any],
    owners: Ids,
    others: Ids,
    arcs: NDArray[Any],
    edges: Edges,
    pairing: Pairing,
) -> Adjacency:
    def by_seat(values: NDArray[Any] | None) -> NDArray[Any]:
        return np.bincount(owners, values, len(nodes))

    nodes["count"] = nodes["room"] = count = by_seat(None)
    nodes["start"] = np.cumsum(count) - count
    nodes["partners"], nodes["degree"] = by_seat(arcs["chance"] > 0), by_seat(arcs["near"])
    nodes["listed"] = by_seat(arcs["live"] & (edges.directed | (owners < others)))
    rates = seats.rate[seats.rate > 0]
    even, edge_first = bool((rates == rates[:1]).all()), pairing == "edge-first"
    rate = np.where(nodes["partners"], seats.rate, 0.0)
    weight = (rate > 0 if even else rate) * (by_seat(arcs["chance"]) if edge_first else 1.0)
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
