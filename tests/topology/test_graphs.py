"""Families of graphs, users' graphs, and their statistics."""

import os
import subprocess
import sys
import tracemalloc

import networkx as nx
import numpy as np
import polars as pl
import pytest
from scipy import stats

from topology import (
    Blocks,
    Classic,
    Communities,
    Full,
    GraphFunction,
    Lattice,
    Network,
    Random,
    Ring,
    ScaleFree,
    SmallWorld,
    Spatial,
    measures,
)


def build(topology, seed=0):
    return topology.build(np.random.default_rng(seed))


def as_graph(society):
    labels = society.agents()["label"]
    graph = nx.DiGraph() if society.directed else nx.Graph()
    graph.add_nodes_from(labels)
    for source, target, weight, _ in society.edges().iter_rows():
        graph.add_edge(labels[source], labels[target], weight=weight)
    return graph


def weights(society):
    return nx.get_edge_attributes(as_graph(society), "weight")


@pytest.mark.parametrize(
    ("topology", "agents", "edges"),
    [
        (Ring(agents=32), 32, 32),
        (Ring(agents=9, neighbours=4), 9, 18),
        (Lattice(agents=36), 36, 72),
        (Lattice(agents=12, periodic=False), 12, 17),
        (Lattice(agents=25, neighbours=8), 25, 100),
        (SmallWorld(agents=50, neighbours=6, rewiring=0.3), 50, 150),
        (ScaleFree(agents=50, neighbours=4), 50, 96),
        (Blocks(agents=(3, 4), p_in=1, p_out=0), 7, 9),
        (Blocks(agents=7, communities=3, p_in=0, p_out=1), 7, 16),
        (Classic(), 34, 78),
        (Classic(name="florentine-families"), 15, 20),
        (Classic(name="les-miserables"), 77, 254),
        (Classic(name="davis-southern-women"), 32, 89),
    ],
)
def test_families_have_their_known_sizes(topology, agents, edges):
    society = build(topology)
    assert (society.size, len(society.edges())) == (agents, edges)


@pytest.mark.parametrize("family", [Random, Spatial])
def test_neighbours_is_the_mean_degree(family):
    assert build(family(agents=3000, neighbours=8)).degrees().mean() == pytest.approx(8, rel=0.05)


def test_blocks_join_pairs_with_the_two_chances():
    society = build(Blocks(agents=(200, 100, 100), p_in=0.2, p_out=0.02))
    ties = society.ties()
    inside = int((society.community[ties.source] == society.community[ties.target]).sum())
    assert stats.binomtest(inside, 19_900 + 2 * 4950, 0.2).pvalue > 1e-3
    assert stats.binomtest(len(ties.source) - inside, 50_000, 0.02).pvalue > 1e-3


@pytest.mark.parametrize(
    "make",
    [
        SmallWorld,
        Blocks,
        lambda **pin: GraphFunction(
            function=nx.gnm_random_graph, parameters={"n": 30, "m": 60}, **pin
        ),
    ],
)
def test_each_run_draws_its_graph_unless_the_seed_is_pinned(make):
    assert build(make(), 1).edges().equals(build(make(), 1).edges())
    assert not build(make(), 1).edges().equals(build(make(), 2).edges())
    assert build(make(seed=5), 1).edges().equals(build(make(seed=5), 2).edges())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Full(agents=10**8), "less than or equal to 10000000"),
        (lambda: SmallWorld(agents=10**6, neighbours=100), "lower agents or neighbours"),
        (lambda: Blocks(agents=10**5), "limit of 10,000,000"),
        (lambda: Communities(agents=10**5), "limit of 10,000,000"),
        (lambda: Ring(neighbours=3), r"neighbours\s+Input should be a multiple of 2"),
        (lambda: SmallWorld(agents=5), "fewer than agents"),
        (lambda: Lattice(agents=97), "such as 100"),
        (lambda: Blocks(agents=2, communities=3), "at least one agent"),
        (lambda: build(Network.of(nx.empty_graph(3))), "no edge"),
        (lambda: build(Network.of(nx.Graph())), "no edge"),
        (lambda: build(Full(agents=2, rates={0: 0, 1: 0})), "nobody can start"),
        (lambda: build(Full(rates={"Ada": 2})), "rates: no agent has the label 'Ada'"),
        (lambda: Network.of(nx.karate_club_graph(), community="faction"), "It has 'club'"),
        (lambda: build(Network(edges=pl.DataFrame({"a": [1]}))), "needs a column 'source'"),
        (lambda: build(GraphFunction(function=lambda n: n)), "must accept `seed`"),
        (lambda: build(GraphFunction(function=lambda seed: [])), "not list"),
    ],
)
def test_what_cannot_be_built_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_million_fully_mixed_agents_need_memory_for_no_graph():
    tracemalloc.start()
    society = build(Full(agents=1_000_000))
    society.split("halves", np.arange(1_000_000, dtype=np.int32) % 2)
    assert society.statistics(np.random.default_rng(0))["edges"] == 500_000 * 499_999
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6
    with pytest.raises(ValueError, match="a split works at any size"):
        society.ties()


def test_an_untidy_graph_is_cleaned_and_every_step_is_noticed():
    graph = nx.MultiGraph()
    graph.add_weighted_edges_from(
        [("a", "b", 1), ("b", "a", 2), ("a", "a", 1), ("c", "d", 1), ("d", "e", 0)]
    )
    graph.add_node("f")
    society = build(Network.of(graph))
    assert weights(society) == {("a", "b"): 3, ("c", "d"): 1}
    assert society.fragments() == (2, 4)
    assert society.rate == 4
    notices = " ".join(society.notices)
    for told in "Self-loops", "Parallel edges", "weight 0", "2 ('e', 'f')", "2 separate components":
        assert told in notices


def test_negative_weights_need_a_decision():
    graph = nx.Graph([(0, 1, {"weight": 2}), (1, 2, {"weight": -3})])
    with pytest.raises(ValueError, match=r"1 of 2 are negative.*weights = \"positive\""):
        build(Network.of(graph))
    kept = {
        rule: list(weights(build(Network.of(graph, weights=rule))).values())
        for rule in ("positive", "absolute", "ignore")
    }
    assert kept == {"positive": [2], "absolute": [2, 3], "ignore": [1, 1]}


@pytest.mark.parametrize("weight", [float("nan"), float("inf"), "strong", 1e200])
def test_a_weight_that_is_no_rate_is_refused_unless_ignored(weight):
    graph = nx.Graph([(0, 1, {"weight": 2}), (1, 2, {"weight": weight})])
    with pytest.raises(ValueError, match="from '1' to '2'"):
        build(Network.of(graph))
    assert len(build(Network.of(graph, weights="ignore")).edges()) == 2


def test_any_hashable_is_a_label_and_those_that_read_alike_stay_apart():
    nodes = [1, "1", (0, "a"), "(0, 'a')", frozenset("xy"), 2.5, "Zoë", "newcomer-9", "1 (int) "]
    society = build(Network.of(nx.path_graph(nodes)))
    ids = society.find(nodes)
    assert len(set(ids)) == len(nodes)
    assert society.linked(ids[:-1], ids[1:]).all()
    society.admit(ids[:1])
    labels = society.agents()["label"]
    assert {"1 (int)", "1 (str)", "{'x', 'y'}"} < set(labels)
    assert society.find(labels.to_list()).tolist() == list(range(len(nodes) + 1))


@pytest.mark.slow
def test_neither_insertion_order_nor_the_hash_seed_changes_a_network():
    script = (
        "import networkx as nx, numpy as np; from topology import Network\n"
        "edges = {(frozenset(f'{a}xy'), f'n{b}') for a, b in nx.karate_club_graph().edges}\n"
        "network = Network.of(nx.Graph(list(edges)), detect=True)\n"
        "society = network.build(np.random.default_rng(0))\n"
        "print(network.edges.rows(), network.nodes.rows(), society.agents().rows())"
    )
    printed = {
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(printed) == 1


def test_detection_finds_planted_communities():
    settings = {"agents": (30, 20, 10), "p_in": 0.9, "p_out": 0.01}
    found = build(Blocks(**settings, detect=True))
    assert found.community.tolist() == [0] * 30 + [1] * 20 + [2] * 10


def test_detected_communities_are_numbered_by_size_and_leave_out_isolates():
    graph = nx.disjoint_union_all(map(nx.complete_graph, (3, 1, 5, 3)))
    for given in graph, graph.to_directed():
        found = build(Network.of(given, detect=True))
        assert found.community.tolist() == [1] * 3 + [-1] + [0] * 5 + [2] * 3


@pytest.mark.parametrize(
    "topology", [Classic(weights="rates"), Blocks(agents=60, p_in=0.1, p_out=0), Communities()]
)
def test_statistics_equal_those_of_networkx(topology):
    society = build(topology)
    graph = as_graph(society)
    lengths = [n for _, row in nx.shortest_path_length(graph) for n in row.values() if n]
    agents = society.agents().with_columns(pl.coalesce("community", "label"))
    groups = agents.group_by("community").agg("label")["label"].to_list()
    assert society.statistics(np.random.default_rng(0)) == pytest.approx(
        {
            "agents": len(graph),
            "edges": graph.number_of_edges(),
            "degree": 2 * graph.number_of_edges() / len(graph),
            "max_degree": max(degree for _, degree in graph.degree),
            "clustering": nx.average_clustering(graph),
            "path_length": np.mean(lengths),
            "modularity": nx.community.modularity(graph, map(set, groups)),
            "components": nx.number_connected_components(graph),
            "isolates": nx.number_of_isolates(graph),
        }
    )


def test_sampled_statistics_are_near_the_exact_ones(monkeypatch):
    society = build(Spatial(agents=400))
    exact = society.statistics(np.random.default_rng(0))
    monkeypatch.setattr(measures, "EXACT_WEDGES", 0)
    monkeypatch.setattr(measures, "PATH_STEPS", 100_000)
    sampled = society.statistics(np.random.default_rng(0))
    assert sampled != exact
    assert sampled == pytest.approx(exact, rel=0.05)


def test_split_full_mixing_has_the_statistics_of_its_graph():
    parts = np.array([0, 0, 1, 1, 1, 2, 3, 3, 3, 3], np.int32)
    mixed, spelt = build(Full()), build(Network.of(nx.complete_graph(10)))
    described = []
    for society in mixed, spelt:
        society.split("apart", parts)
        society.remove(np.array([9], np.int32))
        described.append(society.statistics(np.random.default_rng(0)))
    assert described[0] == pytest.approx(described[1])


@pytest.mark.parametrize(("p_in", "advised"), [(0.5, True), (1, False)])
def test_thin_blocks_are_told_to_raise_p_in_only_where_it_can_rise(p_in, advised):
    society = Blocks(agents=4, p_in=p_in, p_out=1).build(np.random.default_rng(0))
    assert any("Raise p_in" in notice for notice in society.notices) == advised
