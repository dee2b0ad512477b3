"""The shape of a graph: exact where that is cheap, sampled where it is not.

Clustering and path length ignore direction and weights. Modularity counts weights.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from sim.core.arrays import Ids, Integers, Mask
from topology.basics.edges import Edges, spans
from topology.basics.seats import Seats
from topology.measures import louvain

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Statistics = dict[str, float | int | None]

EXACT_WEDGES = 500_000
"""A wedge is two neighbours of one agent. With more wedges, clustering comes from a sample."""
SAMPLED_WEDGES = 50_000
PATH_STEPS = 1_000_000
"""Path lengths are measured from as many agents as visiting this many edges allows."""
FEWEST_SOURCES = 8
DETECTED_EDGES = 30_000
"""The largest graph in which communities are detected just to report a modularity."""


def _adjacency(edges: Edges, seats: int) -> "csr_array[Any]":
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(edges)), (edges.source, edges.target)), shape=(seats, seats))


def components(edges: Edges, seats: int) -> int:
    """Count connected components, whatever the direction of the edges."""
    from scipy.sparse.csgraph import connected_components

    return int(connected_components(_adjacency(edges, seats), directed=False)[0])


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
        community = louvain.communities(simple, len(seats), random)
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
    from scipy.sparse.csgraph import dijkstra

    sources = np.flatnonzero(edges.degrees(len(taken)))
    affordable = max(FEWEST_SOURCES, PATH_STEPS // (len(edges) + len(taken)))
    if len(sources) > affordable:
        sources = random.choice(sources, affordable, replace=False)
    lengths = dijkstra(_adjacency(edges.arcs, len(taken)), indices=sources, unweighted=True)
    return float(lengths[np.isfinite(lengths) & (lengths > 0)].mean())


def _modularity(edges: Edges, community: Ids) -> float:
    """Newman's modularity. An agent outside every community counts as one of its own."""
    group = np.where(community < 0, community.max() + 1 + np.arange(len(community)), community)
    share = edges.weight / edges.weight.sum()
    source, target = group[edges.source], group[edges.target]
    ends = np.bincount(np.append(source, target), np.tile(share / 2, 2))
    return float(share[source == target].sum() - (ends**2).sum())
