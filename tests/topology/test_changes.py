"""A society that changes in place, against a networkx model of it and against one built afresh."""

import copy
import inspect
from collections import Counter
from types import FunctionType

import networkx as nx
import numpy as np
import pytest
from scipy import stats

from topology import Communities, Full, Network, Ring, ScaleFree, SmallWorld, Travel
from topology.basics.edges import Edges, pair_keys
from topology.basics.labels import Labels
from topology.basics.seats import Seats
from topology.links import adjacency, mixing, pairing, wiring
from topology.society import changes, meetings
from topology.society import society as societies
from topology.society.society import Society
from topology.society.structure import Plan

TOPOLOGIES = {
    "ring": Ring(agents=14, neighbours=2),
    "rates": SmallWorld(agents=20, rate=0.1, rates={3: 0.7, 4: 0}),
    "edge-first": ScaleFree(agents=90, pairing="edge-first"),
    "directed": Network.of(nx.gnp_random_graph(12, 0.2, 1, True), pairing="listener-first"),
    "roles": Communities(speakers=3, listeners=2, travellers=2, travel=Travel()),
    "travel": Communities(agents=12, travellers=3, travel=Travel(), pairing="edge-first"),
    "full": Full(agents=9),
    "full-rates": Full(agents=9, rates={2: 0.3}, pairing="edge-first"),
}
DRAWS = np.random.default_rng(1).random((60, 3))


def build(topology):
    return topology.build(np.random.default_rng(0))


def games(society):
    return [column.tolist() for column in (*society.upcoming(DRAWS), *society.sample(DRAWS))]


def change(society, random, edges):
    """Make one drawn change. Without `edges`, none that spells out full mixing."""
    present = np.flatnonzero(society.present).astype(np.int32)
    some = np.sort(random.permutation(present)[: random.integers(1, 3)])
    local = some[society.role[some] != 3]
    pairs = random.choice(present, (2, random.choice([1, 3, 200])))
    pairs = pairs[:, pairs[0] != pairs[1]]
    match random.integers(9 if edges else 5):
        case 0:
            society.replace(some)
        case 1 if len(present) > 6:
            society.remove(some)
        case 2 if len(local):
            changes.admit_beside(society, local)
        case 3:
            society.split(str(random.integers(2)), random.integers(2, size=society.size))
        case 4:
            society.rejoin()
        case 5:
            society.set_affinities(*pairs, random.choice([1, 0.3, 7], pairs.shape[1]))
        case 6 | 7 | 8:
            society.set_weights(*pairs, random.choice([0] * 6 + [1, 2.5], pairs.shape[1]))
    for _ in range(random.integers(3)):
        if (move := society.first_move())[0] < np.inf:
            society.move(move[1], 0, 0)


@pytest.mark.slow
@pytest.mark.parametrize("name", TOPOLOGIES)
def test_after_any_changes_it_equals_its_restored_copy_and_networkx_agrees(name):
    society, random = build(TOPOLOGIES[name]), np.random.default_rng(2)
    for step in range(120):
        change(society, random, edges=step > 40 or not society.mixed)
        present, ties = np.flatnonzero(society.present).tolist(), society.ties()
        graph = nx.Graph(zip(ties.source.tolist(), ties.target.tolist(), strict=True))
        graph.add_nodes_from(present)
        assert sorted(graph) == present
        fragments = nx.number_of_isolates(graph), nx.number_connected_components(graph)
        assert society.fragments() == fragments
        assert society.degrees()[present].tolist() == [graph.degree[agent] for agent in present]
        assert society.members().ids.tolist() == present
        played = society.upcoming(DRAWS)
        assert society.linked(played.speaker, played.listener).all()
        if step % 4 == 0:
            restored = build(TOPOLOGIES[name])
            restored.restore(copy.deepcopy(society.save()))
            assert games(restored) == games(society)
            assert restored.everyone_meets == society.everyone_meets


@pytest.mark.filterwarnings("ignore:overflow")  # The hash behind a move wraps round.
@pytest.mark.parametrize("name", ["edge-first", "travel", "full-rates"])
def test_compiled_and_plain_loops_give_the_same_bits(name, monkeypatch):
    results = []
    for compiled in True, False:
        if not compiled:
            for module in adjacency, meetings, mixing, pairing, societies, wiring:
                for label, value in vars(module).items():
                    if isinstance(value, FunctionType):
                        monkeypatch.setattr(module, label, inspect.unwrap(value))
        society, random = build(TOPOLOGIES[name]), np.random.default_rng(3)
        for _ in range(12):
            change(society, random, edges=not society.mixed)
        results.append((games(society), society.fragments()))
    assert results[0] == results[1]


@pytest.mark.parametrize("directed", [False, True])
def test_edges_are_what_was_last_set(directed):
    model = nx.cycle_graph(30, nx.DiGraph if directed else nx.Graph)
    nx.set_edge_attributes(model, 1, "weight")
    society, random = build(Network.of(model)), np.random.default_rng(0)
    for size in [1, 5, 2000, 1, 60] * 6:
        source = random.integers(30, size=size)
        target = (source + random.integers(1, 30, size)) % 30
        weights = random.choice([0, 0, 1, 4], size)
        society.set_weights(source, target, weights)
        model.add_weighted_edges_from(zip(source, target, weights, strict=True))
        matrix = nx.to_numpy_array(model, range(30))
        assert (society.weights(*np.indices((30, 30))) == matrix.ravel()).all()
        assert society.neighbours(7).tolist() == np.flatnonzero(matrix[7]).tolist()


def test_one_change_lays_nothing_out_anew(monkeypatch):
    society, random = build(SmallWorld(agents=2000)), np.random.default_rng(0)
    monkeypatch.setattr("topology.links.wiring.GraphWiring._lay_out", None)
    monkeypatch.setattr("topology.measures.components", None)
    monkeypatch.setattr("topology.links.wiring.GraphWiring.edges", None)
    for agent in range(0, 200, 4):
        everyone = society.members().ids
        tie = changes.drawn_ties(society, everyone, False, 1, None, random)
        for ties, weight in zip(
            changes.rewired(society, tie, everyone, random), (0, 1), strict=True
        ):
            society.set_weights(ties.source, ties.target, weight)
        changes.admit_among(society, everyone, 1, 3, True, random)
        changes.admit_beside(society, society.replace([agent]))
        society.remove([agent + 1])
        assert society.fragments() == (0, 1)


def test_changes_are_reported_once_and_only_cuts_raise_the_ties_version():
    society = build(Ring(agents=5))
    society.set_weights(0, 2, 3.0)
    society.admit([1])
    assert society.ties_version == 0
    society.replace([5, 0])
    society.remove([3, 0])
    assert [ids.tolist() for ids in society.take_changes()] == [[5, 6, 7], [0, 3, 5]]
    assert [ids.tolist() for ids in society.take_changes()] == [[], []]
    assert (society.ties_version, society.version) == (2, 4)


def test_attributes_and_edge_values_pass_to_successors_and_guests():
    path = Edges.of(np.array([0, 1]), np.array([1, 2]), None, False)
    given = {"attributes": {"age": np.array([5.0, 6, 7])}}
    latency = {"latency": np.array([0.5, np.nan])}
    society = Society(Plan(Seats(3), Labels(3), path, edge_values=latency, **given))
    changes.admit_beside(society, society.replace([0]))
    assert society.attributes["age"].tolist() == [5, 6, 7, 5, 5]
    speakers, listeners = np.array([[1, 4, 1, 4], [3, 1, 2, 3]], np.int32)
    values = society.edge_values("latency", speakers, listeners)
    np.testing.assert_equal(values, [0.5, 0.5, np.nan, np.nan])
    assert society.edge_values("loss", speakers, listeners) is None


@pytest.mark.parametrize("name", TOPOLOGIES)
def test_bystanders_are_the_speakers_other_neighbours_who_listen(name):
    society, random = build(TOPOLOGIES[name]), np.random.default_rng(4)
    society.replace([1])
    society.split("apart", np.arange(society.size) == 2)
    _, speakers, listeners, places = society.upcoming(DRAWS)
    where = society.community.copy()
    where[society.travellers] = np.arange(len(society.travellers)) % 2
    everyone = society.bystanders(speakers, listeners, None, None)
    two = society.bystanders(speakers, listeners, 2, random.random((len(speakers), 2)))
    for row, (speaker, listener) in enumerate(zip(speakers, listeners, strict=True)):
        near = society.neighbours(speaker)
        near = near[society.listens[near] & (near != listener) & (where[near] == places[row])]
        assert sorted(everyone[1][everyone[0] == row]) == near.tolist()
        drawn = two[1][two[0] == row]
        assert len(drawn) == len(set(drawn) & set(near)) == min(2, len(near))


@pytest.mark.parametrize("topology", [Full(agents=7), Network.of(nx.complete_graph(7))])
def test_each_set_of_bystanders_is_equally_likely(topology):
    speakers, listeners = np.full((2, 20_000), [[4], [1]], np.int32)
    draws = np.random.default_rng(0).random((20_000, 3))
    _, agents = build(topology).bystanders(speakers, listeners, 3, draws)
    seen = Counter(map(frozenset, agents.reshape(-1, 3).tolist()))
    assert len(seen) == 10
    assert stats.chisquare(list(seen.values())).pvalue > 1e-3


def test_few_edges_and_hosts_among_many_agents_are_drawn_fairly():
    graph = nx.cycle_graph(600)
    graph.add_edges_from((0, other) for other in range(2, 599))
    society, random = build(Network.of(graph)), np.random.default_rng(0)
    agents = np.arange(300, dtype=np.int32)
    ties = [changes.drawn_ties(society, agents, False, 1, None, random) for _ in range(1500)]
    assert all(tie.source[0] < 300 for tie in ties)
    share = graph.degree[0] / len(graph.edges(range(300)))
    assert stats.binomtest(sum(tie.source[0] == 0 for tie in ties), 1500, share).pvalue > 1e-3
    hosts = [changes.draw_hosts(society, agents, 1, True, True, random)[0] for _ in range(1500)]
    share = 600 / sum(degree + 1 for _, degree in graph.degree(range(300)))
    assert max(hosts) < 300
    assert stats.binomtest(hosts.count(0), 1500, share).pvalue > 1e-3


@pytest.mark.parametrize("directed", [False, True])
def test_a_few_moves_take_edges_ends_and_partners_alike(directed):
    ring = nx.cycle_graph(800, nx.DiGraph if directed else nx.Graph)
    nx.set_edge_attributes(ring, 2.5, "weight")
    society, random = build(Network.of(ring)), np.random.default_rng(0)
    everyone = society.members().ids
    moves = [changes.drawn_moves(society, everyone, 3, None, random) for _ in range(1500)]
    kept, ends, weights, _ = map(np.array, zip(*moves, strict=True))
    assert (weights == [2.5, 0] * 3).all()
    assert (kept[:, ::2] == kept[:, 1::2]).all()
    assert (society.weights(kept, ends).reshape(-1, 2) == [0, 2.5]).all()
    assert all(len(set(pair_keys(*move[:2], directed))) == 6 for move in moves)
    for agents in kept[:, ::2], ends[:, ::2]:
        assert stats.chisquare(np.bincount(agents.ravel() // 40)).pvalue > 1e-3
    forward = (ends - kept)[:, 1::2] % 800 == 1
    assert forward.mean() == pytest.approx(1 if directed else 0.5, abs=0.03)


@pytest.mark.parametrize(
    "graph",
    [
        nx.karate_club_graph(),
        nx.les_miserables_graph(),
        nx.watts_strogatz_graph(400, 6, 0.1, seed=1),
        nx.disjoint_union(nx.ring_of_cliques(8, 5), nx.empty_graph(3)),
        nx.complete_graph(6),
    ],
)
def test_the_summarys_modularity_is_that_of_networkxs_louvain(graph):
    society, seeds = build(Network.of(graph)), range(12)
    found = [society.statistics(np.random.default_rng(seed))["modularity"] for seed in seeds]
    partitions = (nx.community.louvain_communities(graph, seed=seed) for seed in seeds)
    expected = [nx.community.modularity(graph, parts) for parts in partitions]
    assert np.mean(found) == pytest.approx(np.mean(expected), abs=0.01)


def test_who_meets_everyone():
    assert build(Full()).everyone_meets
    assert build(Communities(communities=1)).everyone_meets
    assert build(Network.of(nx.complete_graph(4))).everyone_meets
    assert not build(Communities()).everyone_meets
    assert not build(Network.of(nx.path_graph(2, nx.DiGraph))).everyone_meets


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda society: society.set_weights(0, 0, 1), "two different agents"),
        (lambda society: society.set_weights(0, 1, -1), "a weight must be"),
        (lambda society: society.set_weights(0, 1, np.nan), "a weight must be"),
        (lambda society: society.set_weights(0, 5, 1), "ids from 0 to 4"),
        (lambda society: society.weights("Ann", 1), "`find` gives"),
        (lambda society: society.neighbours(-1), "ids from 0 to 4"),
        (lambda society: society.replace([1, 1]), "each only once"),
        (lambda society: society.set_affinities([0], [1], [0]), "an affinity must"),
    ],
)
def test_a_bad_call_is_refused_and_changes_nothing(call, message):
    society = build(Ring(agents=5))
    with pytest.raises(ValueError, match=message):
        call(society)
    assert society.version == 0


def arrays(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        if isinstance(value, np.ndarray):
            yield tree, key
        elif isinstance(value, dict | list):
            yield from arrays(value)


def test_a_checkpoint_with_any_array_cut_short_or_out_of_range_is_refused():
    society = build(TOPOLOGIES["travel"])
    society.replace([0])
    society.split("apart", society.community)
    society.set_weights(1, 9, 2.0)
    society.set_affinities([1, 2], [2, 3], [2.0, 3.0])
    saved = society.save()
    assert len(list(arrays(saved))) == 17
    for holder, key in arrays(saved):
        array = holder[key]
        edits = [array[:-1], array.astype(np.complex64)]
        if key not in ("bridge", 1):  # any side of a split will do
            edits.append(np.append(array[:-1], -7).astype(array.dtype))
        if key in ("seat", "occupant", "community", "role", "home", "keys", "place"):
            edits.append(np.append(array[:-1], array[-1] + 99).astype(array.dtype))
        for holder[key] in edits:
            with pytest.raises(ValueError, match="stored"):
                build(TOPOLOGIES["travel"]).restore(saved)
        holder[key] = array
