"""Which seats of a graph can meet. A change costs as much as the rows that it touches."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.core.arrays import Floats, Ids, Integers, Mask, extended
from topology.basics.edges import Edges, Ties, pair_ends, pair_keys, spans
from topology.basics.limits import STRONGEST, WEAKEST
from topology.basics.seats import Seats
from topology.basics.travel import Journeys
from topology.links import adjacency, pairing, rebuilding
from topology.links.pairing import Listeners, Pairing
from topology.links.rebuilding import Affinities
from topology.measures import statistics

FEW_EDGES = 64
"""A change of up to this many edges is made in place. A larger one may rebuild the graph."""


class GraphWiring:
    """The edges between occupied seats, and the tables from which games are drawn along them."""

    def __init__(
        self,
        seats: Seats,
        edges: Edges,
        rule: Pairing,
        journeys: Journeys | None,
        affinities: Affinities,
    ) -> None:
        self._seats, self._rule, self._journeys = seats, rule, journeys
        self.directed = edges.directed
        self._lay_out(edges, affinities)

    def _lay_out(self, edges: Edges, affinities: Affinities) -> None:
        self._edges: Edges | None = edges
        self.adapted = bool(len(affinities.keys))
        """Whether any affinity may differ from 1."""
        self._use(rebuilding.lay_out(self._seats, edges, affinities, self._rule, self._journeys))

    def _use(self, graph: adjacency.Adjacency) -> None:
        self._graph, self._totals = graph, graph.arcs["total"]
        self.read_rate()

    @property
    def arrays(self) -> adjacency.Adjacency:
        """For a loop. If that sets edges, it must end with a call of `set_edges`."""
        return self._graph

    def read_rate(self) -> None:
        """Take up the rate that the graph now has."""
        self.rate: float = self._graph.tree.item(1, adjacency.RATE)
        """The sum of the rates of those who can start a game."""

    # Games

    def can_start(self) -> Mask:
        """Return whether each seat has a partner with whom to start a game."""
        return np.asarray(self._graph.nodes["partners"] > 0)

    def draw(self, draws: Floats, first: Ids, second: Ids) -> None:
        """Fill in the seats that start games, and their partners."""
        pairing.draw_on_graph(self._graph, draws, self._totals, first, second)

    def most_neighbours(self, seats: Ids) -> NDArray[Any]:
        """Return an upper bound on each of these seats' neighbours."""
        counts: NDArray[Any] = self._graph.nodes["count"][seats]
        return counts

    def overhear(self, speakers: Ids, listeners: Ids, draws: Floats, out: Listeners) -> int:
        """Fill in the bystanders of these games, and return how many there are."""
        return int(pairing.overhear_on_graph(self._graph, speakers, listeners, draws, out))

    def everywhere(self) -> "GraphWiring":
        """Return a copy in which each traveller is in all communities at once."""
        edges, affinities = self.edges, self.affinities()
        return GraphWiring(self._seats, edges, self._rule, None, affinities)

    # Questions

    @property
    def stored_edges(self) -> int:
        """The number of edges, with those that a split severs."""
        return int(self._graph.counters[adjacency.EDGES])

    @property
    def live_edges(self) -> int:
        """The number of edges that no split severs."""
        return int(self._graph.tree.item(1, adjacency.LISTED))

    @property
    def playing_pairs(self) -> int:
        """The number of pairs of a speaker and a listener who can meet."""
        return int(self._graph.counters[adjacency.PARTNERS])

    def _rows(self, seats: Ids | None = None) -> tuple[Integers, Ids, Integers]:
        """Return the row of `seats`, the far seat and the index of each arc that leaves them."""
        nodes = self._graph.nodes if seats is None else self._graph.nodes.take(seats)
        rows, arcs = spans(nodes["start"], nodes["count"])
        return rows, self._graph.others[arcs], arcs

    @property
    def edges(self) -> Edges:
        """All edges, with those that a split severs."""
        if self._edges is None:
            (source, target, at), arcs = self._rows(), self._graph.arcs
            keep = (arcs["weight"][at] > 0) & (self.directed | (source < target))
            keys, at = pair_keys(source[keep], target[keep], True), at[keep]
            self._edges = Edges(keys, arcs["weight"][at], arcs["bridge"][at], self.directed)
        return self._edges

    def live_rows(self) -> Mask:
        """Return whether each of `edges` is one that no split severs."""
        edges, part = self.edges, self._seats.part
        return edges.bridge | np.equal(part[edges.source], part[edges.target])

    @property
    def live(self) -> Edges:
        """The edges that no split severs."""
        return self.edges.where(self.live_rows()) if self._seats.splits else self.edges

    def around(self, seats: Ids) -> Ties:
        """Return in order the edges with an end among these seats, with those that are severed."""
        rows, far, _ = self._rows(seats)
        keys = pair_keys(seats[rows], far, self.directed)
        if self.directed:
            keys = np.append(keys, pair_keys(far, seats[rows], True))
        ties, _ = self.read(*pair_ends(np.unique(keys)))
        return ties.at(ties.weight > 0)

    def nth_edges(self, numbers: Integers) -> tuple[Ids, Ids, Floats]:
        """Return the ends and weights of the edges that have these rows in `live`."""
        count = len(numbers)
        found = np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count)
        pairing.nth_edges(self._graph, numbers, *found)
        return found

    def draw_moves(self, count: int, partners: Ids, draws: Floats) -> Ties:
        """Return, by agent, the ties that move up to `count` drawn edges to these seats."""
        (source, target), weight = np.empty((2, 2 * count), np.int32), np.zeros(2 * count)
        ties = Ties(source, target, weight, np.zeros(2 * count, np.bool_))
        occupant = self._seats.occupant
        rows = pairing.draw_moves(self._graph, partners, occupant, draws, ties)
        return ties if rows == 2 * count else ties.at(np.arange(rows))

    def draw_by_degree(self, draws: Floats) -> Ids:
        """Return an occupied seat for each uniform number, in proportion to its degree plus one."""
        seats = np.empty(len(draws), np.int32)
        pairing.draw_by_degree(self._graph, draws, seats)
        return seats

    def read(self, source: Ids, target: Ids) -> tuple[Ties, Mask]:
        """Return what lies between these pairs of seats, and whether it is a live edge."""
        count = len(source)
        weight, bridge, live = np.zeros(count), np.zeros(count, np.bool_), np.zeros(count, np.bool_)
        adjacency.read_edges(self._graph, source, target, weight, bridge, live)
        return Ties(source, target, weight, bridge), live

    def linked(self, source: Ids, target: Ids) -> Mask:
        """Return whether a live edge leads from each source to its target."""
        return self.read(source, target)[1]

    def could_link(self, source: Ids, target: Ids) -> Mask:
        """Return whether each pair is in one part, has no edge, and could play along one."""
        free = np.empty(len(source), np.bool_)
        adjacency.mark_free(self._graph, source, target, free)
        return free

    def degrees(self, seats: Ids) -> Integers:
        """Count the neighbours of these seats, in either direction."""
        return np.asarray(self._graph.nodes["degree"][seats], np.int64)

    def neighbours(self, seats: Ids) -> tuple[Integers, Ids]:
        """Return a row of `seats` and a seat for each live edge that leads away from them."""
        rows, others, at = self._rows(seats)
        live = self._graph.arcs["live"][at]
        return rows[live], others[live]

    def rows(self) -> dict[str, NDArray[Any]]:
        """Return views of each seat's row of arcs, and of what says whether their ends can meet."""
        graph = self._graph
        by_seat = {name: graph.nodes[name] for name in ("start", "count", "travels", "place")}
        return by_seat | {"others": graph.others, "near": graph.arcs["near"]}

    def fragments(self) -> tuple[int, int]:
        """Count the isolates, and the components with the isolates among them."""
        counters = self._graph.counters
        if counters[adjacency.COMPONENTS] == adjacency.UNKNOWN:
            vacant = np.count_nonzero(~self._seats.taken)
            found = statistics.components(self.live, len(self._seats))
            counters[adjacency.COMPONENTS] = found - vacant
        return counters.item(adjacency.ISOLATES), counters.item(adjacency.COMPONENTS)

    def shape(self, random: np.random.Generator) -> statistics.Statistics:
        """Return the clustering, path length and modularity."""
        return statistics.of_graph(self.live, self._seats, random)

    def affinities(self) -> Affinities:
        """Return the affinities that are not 1."""
        if not self.adapted:
            return Affinities()
        source, target, at = self._rows()
        values = self._graph.arcs["affinity"][at]
        keep = (values != 1) & (source < target)
        return Affinities(pair_keys(source[keep], target[keep], True), values[keep])

    # Changes

    def set_edges(self, ties: Ties) -> None:
        """Set these edges between occupied seats. Of a repeated pair, the last holds."""
        if len(ties.source) > FEW_EDGES and self._cheaper_afresh(ties):
            self._lay_out(self.edges.changed(ties), self.affinities())
            return
        self._edges = None
        while (done := adjacency.set_edges(self._graph, *ties)) < len(ties.source):
            self._use(rebuilding.with_room(self._graph))
            ties = Ties._make(column[done:] for column in ties)
        self.read_rate()

    def _cheaper_afresh(self, ties: Ties) -> bool:
        """Whether rebuilding the graph would be quicker than setting these edges in place.

        An edit in place shifts the rest of two rows. Rebuilding an arc costs about 50 such shifts.
        """
        seats, edits = np.unique(np.append(ties.source, ties.target), return_counts=True)
        shifted = (edits * (self.most_neighbours(seats) + edits + 200)).sum()
        return bool(shifted > 50 * (2 * self.stored_edges + len(self._seats)))

    def set_affinities(self, source: Ids, target: Ids, values: NDArray[np.float32]) -> int:
        """Set the affinities of those pairs that have an edge, and count those that changed.

        These are moved to the front of the three arrays.
        """
        changed = int(adjacency.set_affinities(self._graph, source, target, values))
        if changed < 0:
            raise ValueError(f"an affinity must lie from {WEAKEST:.0e} to {STRONGEST:.0e}")
        self.adapted = True
        return changed

    def reset_affinities(self, seats: Ids) -> None:
        """Return all affinities of these seats to 1."""
        if self.adapted:
            rows, others, _ = self._rows(seats)
            self.set_affinities(seats[rows], others, np.ones(len(rows), np.float32))

    def admit(self, first: int) -> None:
        """Take in the seats from `first` on, which have no edges yet."""
        added = rebuilding.nodes_of(self._seats, first)
        nodes = extended(self._graph.nodes, added)
        self._graph = rebuilding.with_nodes(self._graph, nodes)
        adjacency.add_nodes(self._graph, first)

    def remove(self, seats: Ids) -> None:
        """Cut all edges of these seats, which are about to be vacated, and stop counting them."""
        self.reset_affinities(seats)
        ties = self.around(seats)
        self.set_edges(Ties.of(ties.source, ties.target, 0.0))
        adjacency.drop_nodes(self._graph, seats)
