"""The families of graphs, against networkx's."""

import math

import networkx as nx
import numpy as np
import pytest

from topology import Lattice, Random, Ring, ScaleFree, SmallWorld, Spatial


def drawn(topology, seed=0):
    """The topology's edges, and the seed that it drew them from."""
    edges = topology.plan(np.random.default_rng(seed)).edges
    assert (edges.weight == 1).all()
    pairs = set(zip(edges.source.tolist(), edges.target.tolist(), strict=True))
    return pairs, int(np.random.default_rng(seed).integers(2**32))


def pairs_of(graph):
    return {(min(edge), max(edge)) for edge in graph.edges}


@pytest.mark.parametrize("rewiring", [0, 0.1, 1])
@pytest.mark.parametrize(("agents", "neighbours"), [(3, 2), (6, 4), (8, 6), (32, 28), (257, 6)])
def test_a_small_world_is_networkx_s(agents, neighbours, rewiring):
    for seed in range(10):
        ours, own = drawn(SmallWorld(agents=agents, neighbours=neighbours, rewiring=rewiring), seed)
        assert ours == pairs_of(nx.watts_strogatz_graph(agents, neighbours, rewiring, own))


@pytest.mark.parametrize(
    ("agents", "neighbours"), [(2, 1), (9, 8.5), (20, 18.9), (500, 0.1), (900, 6)]
)
def test_random_and_spatial_graphs_are_networkx_s(agents, neighbours):
    ours, seed = drawn(Random(agents=agents, neighbours=neighbours))
    assert ours == pairs_of(nx.fast_gnp_random_graph(agents, neighbours / (agents - 1), seed))
    ours, seed = drawn(spatial := Spatial(agents=agents, neighbours=neighbours))
    radius = math.sqrt(neighbours / (math.pi * (agents - 1)))
    graph = nx.random_geometric_graph(agents, radius, seed=seed)
    assert ours == pairs_of(graph)
    assert spatial.plan(np.random.default_rng(0)).homes.tolist() == [
        at for _, at in graph.nodes("pos")
    ]


@pytest.mark.parametrize("periodic", [True, False])
@pytest.mark.parametrize(("agents", "neighbours"), [(6, 4), (10, 8), (9, 8), (35, 4), (35, 8)])
def test_a_lattice_is_a_product_of_two_lines(agents, neighbours, periodic):
    lattice = Lattice(agents=agents, neighbours=neighbours, periodic=periodic)
    line, (rows, columns) = nx.cycle_graph if periodic else nx.path_graph, lattice.shape
    product = nx.cartesian_product if neighbours == 4 else nx.strong_product
    grid = nx.relabel_nodes(product(line(rows), line(columns)), lambda at: at[0] * columns + at[1])
    assert drawn(lattice)[0] == pairs_of(grid)


def test_a_ring_is_a_circulant_graph():
    assert drawn(Ring(agents=7, neighbours=6))[0] == pairs_of(nx.circulant_graph(7, [1, 2, 3]))


def test_a_scale_free_graph_has_the_degrees_of_the_theory():
    graph = nx.Graph(drawn(ScaleFree(agents=30_000, neighbours=6))[0])
    assert graph.size() == 3 * (30_000 - 3)
    assert nx.is_connected(graph)
    shares = np.array(nx.degree_histogram(graph)) / 30_000
    for degree in range(3, 12):
        assert shares[degree] == pytest.approx(
            24 / (degree * (degree + 1) * (degree + 2)), rel=0.12
        )


@pytest.mark.parametrize(("agents", "neighbours"), [(3, 2), (5, 4), (101, 100)])
def test_each_arrival_joins_different_older_agents(agents, neighbours):
    pairs, half = drawn(ScaleFree(agents=agents, neighbours=neighbours))[0], neighbours // 2
    joined = np.bincount([newer for _, newer in pairs])
    assert joined.tolist() == [0] + [1] * half + [half] * (agents - half - 1)
