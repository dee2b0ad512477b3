"""Which seats of a graph can meet. A change costs as much as the rows that it touches."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.core.arrays import Floats, Ids, Integers, Mask, extended
from sim.core.compiling import loop
from topology import measures
from topology.basics.edges import Edges, Ties, pair_ends, pair_keys, spans
from topology.basics.limits import STRONGEST, WEAKEST
from topology.basics.seats import Seats
from topology.basics.travel import Journeys, location
from topology.links import adjacency, pairing
from topology.links.adjacency import ARC, COMPONENTS, EDGES, END, NODE, UNKNOWN, Adjacency
from topology.links.pairing import Audience, Pairing

FEW_EDGES = 64
"""A change of up to this many edges is made in place. A larger one may rebuild the graph."""


class Affinities(NamedTuple):
    """The pairs of seats whose affinity is not 1, as sorted keys without direction."""

    keys: Integers = np.empty(0, np.int64)
    values: NDArray[np.float32] = np.empty(0, np.float32)


class GraphWiring:
    """The edges between occupied seats, and the tables from which games are drawn along them."""

    def __init__(
        self, seats: Seats, edges: Edges, rule: Pairing, journeys: Journeys, affinities: Affinities
    ) -> None:
        self._seats, self._rule, self._journeys = seats, rule, journeys
        self.directed = edges.directed
        self._lay_out(edges, affinities)

    # Laying it out

    def _lay_out(self, edges: Edges, affinities: Affinities) -> None:
        """Build the whole adjacency. Its rows have no room to grow until `_make_room`."""
        self._edges: Edges | None = edges
        self.adapted = bool(len(affinities.keys))
        """Whether any affinity may differ from 1, so that a replacement changes who meets whom."""
        pairs = edges.undirected.keys
        if self.adapted:
            pairs = np.union1d(pairs, affinities.keys)
        # For each pair, the edge from its lower seat and the one from its higher.
        weight, bridge = np.zeros((2, len(pairs))), np.zeros((2, len(pairs)), np.bool_)
        at: Any = slice(None)
        if pairs is not edges.keys:
            way = (edges.source > edges.target).astype(np.intp) if edges.directed else at
            at = way, pairs.searchsorted(pair_keys(edges.source, edges.target, False))
        weight[at], bridge[at] = edges.weight, edges.bridge
        affinity = np.ones(len(pairs), np.float32)
        affinity[pairs.searchsorted(affinities.keys)] = affinities.values

        nodes, (low, high) = self._nodes(slice(None)), pair_ends(pairs)
        nodes["travels"][self._journeys.seats] = True
        nodes["place"][self._journeys.seats] = [*map(location, self._journeys.each)]
        nodes["room"] = room = sum(np.bincount(ends, minlength=len(nodes)) for ends in (low, high))
        nodes["start"] = np.cumsum(room) - room
        others, arcs = np.empty(2 * len(pairs), np.int32), np.zeros(2 * len(pairs), ARC)
        counters = np.zeros(adjacency.EFFORT + 1, np.int64)
        counters[[END, EDGES, COMPONENTS]] = len(arcs), len(edges), UNKNOWN
        even = len(np.unique(self._seats.rate[self._seats.rate > 0])) <= 1
        rules = self.directed, self._rule == "listener-first", self._rule == "edge-first", even
        self.arrays = Adjacency(nodes, others, arcs, counters, *_tables(len(nodes)), *rules)
        """For a loop. If that sets edges, it must end with a call of `set_edges`."""
        _fill_rows(self.arrays, low, high, weight, bridge, affinity)
        counters[adjacency.PARTNERS] = nodes["partners"].sum()
        counters[adjacency.ISOLATES] -= np.count_nonzero(nodes["degree"])
        self._count(np.arange(len(nodes), dtype=np.int32))

    def _nodes(self, rows: Ids | slice) -> NDArray[Any]:
        """Return the records of these seats, without arcs."""
        seats, role = self._seats, self._seats.role[rows]
        nodes = np.zeros(len(role), NODE)
        nodes["part"], nodes["place"] = seats.part[rows], seats.community[rows]
        nodes["speaks"], nodes["listens"] = seats.role_speaks[role], seats.role_listens[role]
        nodes["rate"] = seats.rate[rows]
        return nodes

    def _count(self, seats: Ids) -> None:
        adjacency.count_seats(self.arrays, seats, self._seats.occupant)
        self.read_rate()

    def _make_room(self) -> None:
        """Move to a new pool, where every row and the pool's end have room to spare."""
        graph, (rows, far, old) = self.arrays, self._rows()
        room = graph.nodes["count"] + graph.nodes["count"] // 8 + 1
        start, end = np.cumsum(room) - room, int(room.sum())
        new = old + (start - graph.nodes["start"])[rows]
        others, arcs = np.zeros(end + end // 2, np.int32), np.zeros(end + end // 2, ARC)
        others[new], arcs[new] = far, graph.arcs.take(old)
        graph.nodes["start"], graph.nodes["room"], graph.counters[END] = start, room, end
        self.arrays = graph._replace(others=others, arcs=arcs)

    # Games

    def read_rate(self) -> None:
        """Take up the rate that the graph now has. Until then, a loop's changes alter no time."""
        self.rate: float = self.arrays.tree.item(1, adjacency.RATE)
        """The sum of the rates of those who can start a game."""

    def can_start(self) -> Mask:
        """Return whether each seat has a partner with whom to start a game."""
        return np.asarray(self.arrays.nodes["partners"] > 0)

    def draw(self, draws: Floats, first: Ids, second: Ids) -> None:
        """Fill in the seats that start games, and their partners."""
        pairing.draw_on_graph(self.arrays, draws, self.arrays.arcs["total"], first, second)

    def overhear(self, out: Audience) -> None:
        """Fill in the bystanders of these games."""
        pairing.overhear_on_graph(self.arrays, out)

    # Questions

    @property
    def stored_edges(self) -> int:
        """The number of edges, with those that a split severs."""
        return self.arrays.counters.item(EDGES)

    @property
    def live_edges(self) -> int:
        """The number of edges that no split severs."""
        return int(self.arrays.tree.item(1, adjacency.LISTED))

    @property
    def playing_pairs(self) -> int:
        """The number of pairs of a speaker and a listener who can meet."""
        return self.arrays.counters.item(adjacency.PARTNERS)

    def _rows(self, seats: Ids | None = None) -> tuple[Integers, Ids, Integers]:
        """Return the row of `seats`, the far seat and the index of each arc that leaves them."""
        nodes = self.arrays.nodes if seats is None else self.arrays.nodes.take(seats)
        rows, arcs = spans(nodes["start"], nodes["count"])
        return rows, self.arrays.others[arcs], arcs

    @property
    def edges(self) -> Edges:
        """All edges, with those that a split severs."""
        if self._edges is None:
            (source, target, at), arcs = self._rows(), self.arrays.arcs
            keep = (arcs["weight"][at] > 0) & (self.directed | (source < target))
            keys, at = pair_keys(source[keep], target[keep], True), at[keep]
            self._edges = Edges(keys, arcs["weight"][at], arcs["bridge"][at], self.directed)
        return self._edges

    def around(self, seats: Ids) -> Ties:
        """Return in order the edges with an end among these seats, with those that are severed."""
        rows, far, _ = self._rows(seats)
        keys = pair_keys(seats[rows], far, self.directed)
        if self.directed:
            keys = np.append(keys, pair_keys(far, seats[rows], True))
        arcs = self.read(*(ends := pair_ends(np.unique(keys))))
        return Ties(*ends, arcs["weight"], arcs["bridge"]).at(arcs["weight"] > 0)

    def read(self, source: Ids, target: Ids) -> NDArray[Any]:
        """Return the `ARC` between each pair of seats, or zeros if there is none."""
        found = np.zeros(len(source), ARC)
        adjacency.read_arcs(self.arrays, source, target, found)
        return found

    def linked(self, source: Ids, target: Ids) -> Mask:
        """Return whether a live edge leads from each source to its target."""
        return self.read(source, target)["live"]

    def degrees(self, seats: Ids) -> Integers:
        """Count the neighbours of these seats, in either direction."""
        return np.asarray(self.arrays.nodes["degree"][seats], np.int64)

    def neighbours(self, seats: Ids) -> tuple[Integers, Ids]:
        """Return a row of `seats` and a seat for each live edge that leads away from them."""
        rows, others, at = self._rows(seats)
        live = self.arrays.arcs["live"][at]
        return rows[live], others[live]

    def rows(self) -> dict[str, NDArray[Any]]:
        """Return views of each seat's row of arcs, and of what says whether their ends can meet."""
        graph = self.arrays
        by_seat = {name: graph.nodes[name] for name in ("start", "count", "travels", "place")}
        return by_seat | {"others": graph.others, "near": graph.arcs["near"]}

    def fragments(self) -> tuple[int, int]:
        """Count the isolates, and the components with the isolates among them."""
        counters, seats = self.arrays.counters, self._seats
        if counters[COMPONENTS] == UNKNOWN:
            found = measures.components(self.edges.live(seats), len(seats))
            counters[COMPONENTS] = found - np.count_nonzero(~seats.taken)
        return counters.item(adjacency.ISOLATES), counters.item(COMPONENTS)

    def affinities(self) -> Affinities:
        """Return the affinities that are not 1."""
        if not self.adapted:
            return Affinities()
        source, target, at = self._rows()
        values = self.arrays.arcs["affinity"][at]
        keep = (values != 1) & (source < target)
        return Affinities(pair_keys(source[keep], target[keep], True), values[keep])

    # Changes

    def set_edges(self, ties: Ties) -> None:
        """Set these edges between occupied seats. Of a repeated pair, the last holds."""
        if len(ties.source) > FEW_EDGES and self._cheaper_afresh(ties):
            self._lay_out(self.edges.changed(ties), self.affinities())
            return
        self._edges = None
        while (done := adjacency.set_edges(self.arrays, *ties)) < len(ties.source):
            self._make_room()
            ties = Ties._make(column[done:] for column in ties)
        self.read_rate()

    def _cheaper_afresh(self, ties: Ties) -> bool:
        """Whether rebuilding the graph would be quicker than setting these edges in place.

        An edit in place shifts the rest of two rows. Rebuilding an arc costs about 50 such shifts.
        """
        seats, edits = np.unique(np.append(ties.source, ties.target), return_counts=True)
        shifted = (edits * (self.arrays.nodes["count"][seats] + edits + 200)).sum()
        return bool(shifted > 50 * (2 * self.stored_edges + len(self._seats)))

    def set_affinities(self, source: Ids, target: Ids, values: NDArray[np.float32]) -> int:
        """Set the affinities of those pairs that have an edge, and count those that changed.

        These are moved to the front of the three arrays.
        """
        changed = int(adjacency.set_affinities(self.arrays, source, target, values))
        if changed < 0:
            raise ValueError(f"an affinity must lie from {WEAKEST:.0e} to {STRONGEST:.0e}")
        self.adapted = True
        return changed

    def reset_affinities(self, seats: Ids) -> None:
        """Return all affinities of these seats to 1."""
        if self.adapted:
            rows, others, _ = self._rows(seats)
            self.set_affinities(seats[rows], others, np.ones(len(rows), np.float32))

    def admit(self, seats: Ids) -> None:
        """Take in these new seats, which have no edges yet."""
        nodes = extended(self.arrays.nodes, self._nodes(seats))
        self.arrays = self.arrays._replace(nodes=nodes)
        if len(nodes) > len(self.arrays.scratch):
            tree, starters, scratch = _tables(len(nodes))
            self.arrays = self.arrays._replace(tree=tree, starters=starters, scratch=scratch)
            seats = np.arange(len(nodes), dtype=np.int32)
        self._count(seats)

    def remove(self, seats: Ids) -> None:
        """Cut all edges of these seats, which have been vacated, and stop counting them."""
        self.reset_affinities(seats)
        ties = self.around(seats)
        self.set_edges(Ties.of(ties.source, ties.target, 0.0))
        self._count(seats)


def _tables(seats: int) -> tuple[Floats, Ids, Ids]:
    """Return an empty `tree`, `starters` and `scratch`, with room for more than this many seats."""
    leaves = 1 << seats.bit_length()
    return np.zeros((2 * leaves, 4)), np.zeros(leaves, np.int32), np.zeros(leaves, np.int32)


@loop()
def _fill_rows(
    graph: Adjacency, low: Ids, high: Ids, weight: Floats, bridge: Mask, affinity: NDArray[Any]
) -> None:
    """Append each pair's two arcs to their rows. Sorted pairs give sorted rows."""
    listener_first = graph.listener_first
    for pair in range(len(low)):
        seats = low[pair], high[pair]
        ends = graph.nodes[seats[0]], graph.nodes[seats[1]]
        places = ends[0]["start"] + ends[0]["count"], ends[1]["start"] + ends[1]["count"]
        for way in range(2):
            arc, graph.others[places[way]] = graph.arcs[places[way]], seats[1 - way]
            arc["weight"], arc["bridge"] = weight[way, pair], bridge[way, pair]
            arc["affinity"] = affinity[pair]
            ends[way]["count"] += 1
        # `update_arc` does the same with branches, which stall on memory in a large graph.
        for way in range(2):
            own, arc, back = ends[way], graph.arcs[places[way]], graph.arcs[places[1 - way]]
            live, near, chance = adjacency.derive(own, ends[1 - way], arc, back, listener_first)
            arc["live"], arc["near"], arc["chance"] = live, near, chance
            own["partners"] += chance > 0
            own["degree"] += near
            own["listed"] += live and (graph.directed or way == 0)
