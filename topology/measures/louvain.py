"""The Louvain method (Blondel et al. 2008), for `detect` and for the summary's modularity.

networkx takes about two seconds for 30,000 edges, which is longer than many runs on such a graph.
"""

import numpy as np

from sim.core.arrays import Floats, Ids, Integers
from sim.core.compiling import loop
from topology.basics.edges import Edges

LEAST_GAIN = 1e-12
"""A move must raise the modularity by this much, so that rounding cannot keep nodes moving."""


def communities(edges: Edges, seats: int, random: np.random.Generator) -> Ids:
    """Return a community for each seat, whatever the direction of the edges."""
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
    """Like `communities`, but numbered from the largest down. A seat without an edge gets -1."""
    linked = edges.degrees(seats) > 0
    found = communities(edges, seats, random)[linked]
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
