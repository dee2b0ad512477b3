"""The shape of a graph: exact where that is cheap, sampled where it is not.

The searches are compiled here, since a call of SciPy's or networkx's costs more than a whole short
run. Clustering and path length ignore direction and weights. Modularity counts weights.
"""

import numpy as np
from numpy.typing import NDArray

from sim.core.arrays import Floats, Ids, Integers, Mask
from sim.core.compiling import loop
from topology.basics.edges import Edges, spans
from topology.basics.seats import Seats

Statistics = dict[str, float | int | None]

EXACT_WEDGES = 500_000
"""A wedge is two neighbours of one agent. With more wedges, clustering comes from a sample."""
SAMPLED_WEDGES = 50_000
PATH_STEPS = 1_000_000
"""Path lengths are measured from as many agents as visiting this many edges allows."""
FEWEST_SOURCES = 8
BITS = np.array([byte.bit_count() for byte in range(256)])
"""How many bits are set in each byte."""
DETECTED_EDGES = 30_000
"""The largest graph in which communities are detected just to report a modularity."""
LEAST_GAIN = 1e-12
"""A move must raise the modularity by this much, so that rounding cannot keep nodes moving."""


def components(edges: Edges, seats: int) -> int:
    """Count connected components, whatever the direction of the edges."""
    return seats - _join(edges.source, edges.target, np.arange(seats))


@loop(strided=True)
def _join(source: Ids, target: Ids, parent: Integers) -> int:
    """Put the ends of each edge into one tree, and return how often that joined two."""
    joined = 0
    for edge in range(len(source)):
        one, other = np.int64(source[edge]), np.int64(target[edge])
        while parent[one] != parent[other]:  # Rem's algorithm
            if parent[one] < parent[other]:
                one, other = other, one
            joined += parent[one] == one
            above, parent[one] = parent[one], parent[other]
            one = above
    return joined


def of_cliques(sizes: Integers) -> Statistics:
    """Describe fully mixed parts of these sizes."""
    edges = sizes * (sizes - 1) / 2
    if not edges.any():
        return dict.fromkeys(("clustering", "path_length", "modularity"))
    return {
        "clustering": float(sizes[sizes > 2].sum() / sizes.sum()),
        "path_length": 1.0,
        "modularity": float(1 - ((edges / edges.sum()) ** 2).sum()),
    }


def of_graph(edges: Edges, seats: Seats, random: np.random.Generator) -> Statistics:
    """Describe the graph between the occupied seats."""
    if not len(edges):
        return dict.fromkeys(("clustering", "path_length", "modularity"))
    simple = edges.undirected
    community = seats.community if seats.community.max() >= 0 else None
    if community is None and len(simple) <= DETECTED_EDGES:
        community = _louvain(simple, len(seats), random)
    return {
        "clustering": _clustering(simple, seats.taken, random),
        "path_length": _path_length(simple, seats.taken, random),
        "modularity": None if community is None else _modularity(simple, community),
    }


def _clustering(edges: Edges, taken: Mask, random: np.random.Generator) -> float:
    """Average over agents the share of their pairs of neighbours that are linked."""
    arcs, degree = edges.arcs, edges.degrees(len(taken))
    start = np.cumsum(degree) - degree
    wedges = degree * (degree - 1) // 2
    if wedges.sum() <= EXACT_WEDGES:
        after = np.arange(1, len(arcs) + 1)
        one, other = spans(after, (start + degree)[arcs.source] - after)
        closed = edges.locate(arcs.target[one], arcs.target[other])[1]
        return float((closed / wedges[arcs.source[one]]).sum() / taken.sum())
    centre = random.choice(np.flatnonzero(wedges), SAMPLED_WEDGES)
    one = random.integers(degree[centre])
    other = (one + random.integers(1, degree[centre])) % degree[centre]
    closed = edges.locate(arcs.target[start[centre] + one], arcs.target[start[centre] + other])[1]
    return float(closed.mean() * np.count_nonzero(wedges) / taken.sum())


def _path_length(edges: Edges, taken: Mask, random: np.random.Generator) -> float:
    """Average the shortest path over the pairs that have one."""
    sources = np.flatnonzero(degree := edges.degrees(len(taken)))
    affordable = max(FEWEST_SOURCES, PATH_STEPS // (len(edges) + len(taken)))
    if len(sources) > affordable:
        sources = random.choice(sources, affordable, replace=False)
    starts = np.append(0, degree.cumsum()).astype(np.int32)
    searched, queues = np.empty((len(taken), 3), np.uint8), np.empty((2, len(taken)), np.int32)
    steps, pairs = _search(starts, edges.arcs.target, sources, searched, queues)
    return steps / pairs


@loop()
def _search(
    starts: Ids, others: Ids, sources: Integers, searched: NDArray[np.uint8], queues: Ids
) -> tuple[int, int]:
    """Search breadth first from each source. Return the sum of the distances, and their number.

    Eight searches go together, each as one bit of a seat's row in `searched`. Its columns have
    those that reached the seat at this even distance, at this odd one, and at any so far.
    """
    steps = pairs = 0
    for first in range(0, len(sources), 8):
        for seat in range(len(searched)):
            searched[seat, 0] = searched[seat, 1] = searched[seat, 2] = 0
        found, distance = min(8, len(sources) - first), 0
        for bit in range(found):
            seat = queues[0, bit] = sources[first + bit]
            searched[seat, 0] = searched[seat, 2] = 1 << bit
        while found:
            distance += 1
            now, then, waiting, found = 1 - distance % 2, distance % 2, found, 0
            for entry in range(waiting):
                here = queues[now, entry]
                bits, searched[here, now] = searched[here, now], 0
                for arc in range(starts[here], starts[here + 1]):
                    other = others[arc]
                    new = bits & ~searched[other, 2]
                    if new:
                        if not searched[other, then]:
                            queues[then, found] = other
                            found += 1
                        searched[other, then] |= new
                        searched[other, 2] |= new
                        steps, pairs = steps + distance * BITS[new], pairs + BITS[new]
    return steps, pairs


def _modularity(edges: Edges, community: Ids) -> float:
    """Newman's modularity. An agent outside every community counts as one of its own."""
    group = np.where(community < 0, community.max() + 1 + np.arange(len(community)), community)
    share = edges.weight / edges.weight.sum()
    source, target = group[edges.source], group[edges.target]
    ends = np.bincount(np.concatenate([source, target]), np.concatenate([share, share]) / 2)
    return float(share[source == target].sum() - (ends**2).sum())


def _louvain(edges: Edges, seats: int, random: np.random.Generator) -> Ids:
    """Return a community for each seat (Blondel et al. 2008), whatever the edges' direction."""
    random = np.random.default_rng(random.integers(2**32))
    arcs, member = edges.undirected.arcs, np.arange(seats)
    share = arcs.weight / arcs.weight.sum()
    source, target, nodes = arcs.source, arcs.target, seats
    while True:
        rows = source.searchsorted(np.arange(nodes + 1)), target, share
        community, strength = np.arange(nodes), np.bincount(source, share, nodes).astype(float)
        scratch = strength.copy(), np.zeros(nodes)
        _move_nodes(rows, strength, random.permutation(nodes), community, scratch)
        numbers = (np.bincount(community) > 0).cumsum()
        community, left = numbers[community] - 1, numbers.item(-1)
        if left == nodes:
            return member.astype(np.int32)
        merged = Edges.of(community[source], community[target], share, directed=True)
        source, target, share = merged.source, merged.target, merged.weight
        member, nodes = community[member], left


def ranked_communities(edges: Edges, seats: int, random: np.random.Generator) -> Ids:
    """Number the Louvain method's communities from the largest down. An isolate gets -1."""
    linked = edges.degrees(seats) > 0
    found = _louvain(edges, seats, random)[linked]
    _, first, index, size = np.unique_all(found)
    ranked = np.full(seats, -1, np.int32)
    ranked[linked] = np.lexsort((first, -size)).argsort()[index]
    return ranked


@loop(strided=True)
def _move_nodes(
    rows: tuple[Integers, Ids, Floats],
    strength: Floats,
    order: Integers,
    community: Integers,
    scratch: tuple[Floats, Floats],
) -> None:
    """Move each node in turn to the neighbouring community that gains most, until none does."""
    (starts, others, share), (total, shared), moved = rows, scratch, True
    while moved:
        moved = False
        for step in range(len(order)):
            node = order[step]
            own = best = community[node]
            total[own] -= strength[node]
            for at in range(starts[node], starts[node + 1]):
                if others[at] != node:
                    shared[community[others[at]]] += share[at]
            most = shared[own] - strength[node] * total[own] + LEAST_GAIN
            for at in range(starts[node], starts[node + 1]):
                near = community[others[at]]
                gain = shared[near] - strength[node] * total[near]
                if gain > most:
                    best, most = near, gain
            for at in range(starts[node], starts[node + 1]):
                shared[community[others[at]]] = 0.0
            total[best] += strength[node]
            community[node], moved = best, moved or best != own
