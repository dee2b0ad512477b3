"""Who meets whom, and when, against probabilities worked out from the rules."""

from collections import Counter

import networkx as nx
import numpy as np
import pytest
from scipy import stats

from learning import Naming
from sim import Scenario, run
from topology import Communities, Full, Network, SmallWorld

PAIRINGS = ["speaker-first", "listener-first", "edge-first"]
EDGES = [("a", "b", 1), ("a", "c", 4), ("c", "b", 0.5), ("c", "d", 2), ("d", "a", 3), ("e", "a", 1)]
RATES = {"a": 3.0, "d": 0.25}


def build(topology):
    return topology.build(np.random.default_rng(0))


def draws(count, seed=1):
    return np.random.default_rng(seed).random((count, 3))


def chances(arcs, pairing, rates):
    """The chance of each (speaker, listener), written out from the definitions."""
    first = 1 if pairing == "listener-first" else 0
    share = {}
    for arc, weight in arcs.items():
        own = sum(other for pair, other in arcs.items() if pair[first] == arc[first])
        share[arc] = rates.get(arc[first], 1) * weight / (1 if pairing == "edge-first" else own)
    return {arc: value / sum(share.values()) for arc, value in share.items()}


def assert_follows(labels, speakers, listeners, expected):
    seen = Counter(zip(labels.gather(speakers), labels.gather(listeners), strict=True))
    assert set(seen) == set(expected)
    counts = [seen[pair] for pair in expected]
    assert stats.chisquare(counts, np.array(list(expected.values())) * sum(counts)).pvalue > 1e-3


@pytest.mark.parametrize("pairing", PAIRINGS)
@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize(("weighted", "rates"), [(False, {}), (True, {}), (True, RATES)])
def test_the_log_follows_the_rule_the_weights_and_the_rates(
    tmp_path, pairing, directed, weighted, rates
):
    graph = nx.DiGraph() if directed else nx.Graph()
    graph.add_weighted_edges_from((a, b, weight if weighted else 1) for a, b, weight in EDGES)
    scenario = Scenario(
        topology=Network.of(graph, pairing=pairing, rates=rates),
        learner=Naming(stop_at_consensus=False),
        games=30_000,
        test_games=0,
    )
    result = run(scenario, tmp_path / "run", report=False)
    log = result.games().collect()
    arcs = nx.get_edge_attributes(graph.to_directed(), "weight")
    expected = chances(arcs, pairing, rates)
    assert_follows(result.agents()["label"], log["speaker"], log["listener"], expected)
    starters = {arc[pairing == "listener-first"] for arc in arcs}
    rate = sum(rates.get(agent, 1) for agent in starters)
    assert stats.kstest(np.diff(log["time"]) * rate, "expon").pvalue > 1e-3


@pytest.mark.parametrize("pairing", PAIRINGS)
@pytest.mark.parametrize("parts", [[0] * 7, [0, 1, 0, 1, 1, 2, 1]])
@pytest.mark.parametrize("gone", [[], [4]])
def test_full_mixing_is_the_complete_graph_of_each_part(pairing, parts, gone):
    rates = {"1": 2.0} if gone else {}
    society = build(Full(agents=7, pairing=pairing, rates=rates))
    society.split("apart", np.array(parts, np.int32))
    society.remove(np.array(gone, np.int32))
    here = [agent for agent in range(7) if agent not in gone]
    arcs = {(str(a), str(b)): 1 for a in here for b in here if a != b and parts[a] == parts[b]}
    games = society.upcoming(draws(50_000))
    expected = chances(arcs, pairing, rates)
    assert_follows(society.agents()["label"], games.speaker, games.listener, expected)
    assert society.edges() is None


def test_the_papers_pairing():
    """A speaker at random; a local meets its own listeners, a traveller any listener."""
    society = build(Communities(speakers=(1, 2), listeners=(3, 1), travellers=1))
    expected = {("speaker-0-0", f"listener-0-{n}"): 1 / 12 for n in range(3)}
    expected |= {(f"speaker-1-{n}", "listener-1-0"): 1 / 4 for n in range(2)}
    expected |= {("traveller-0", f"listener-{n}"): 1 / 16 for n in ("0-0", "0-1", "0-2", "1-0")}
    games = society.upcoming(draws(50_000))
    assert_follows(society.agents()["label"], games.speaker, games.listener, expected)
    assert (games.place == society.community[games.listener]).all()
    assert society.rate == 4


@pytest.mark.parametrize("extreme", [0.0, 1 - 2**-53])
@pytest.mark.parametrize("pairing", PAIRINGS)
def test_extreme_draws_and_weights_stay_on_the_edges(extreme, pairing):
    graph = nx.Graph([(0, 1, {"weight": 1e90}), (1, 2, {"weight": 1e-90}), (3, 4, {"weight": 0.1})])
    for topology in Network.of(graph, pairing=pairing), Full(agents=7, pairing=pairing):
        society = build(topology)
        rows = draws(300)
        rows[:100, 1:], rows[100:200, 2], rows[0] = extreme, extreme, extreme
        games = society.upcoming(rows)
        assert society.linked(games.speaker, games.listener).all()
        assert np.isfinite(games.time).all()


def test_times_do_not_depend_on_blocks_ticks_or_changes_that_keep_the_rate():
    rows = draws(3000)
    whole = build(SmallWorld()).upcoming(rows).time
    society, times, random = build(SmallWorld()), [], np.random.default_rng(2)
    while len(times) < len(rows):
        games = society.upcoming(rows[len(times) :][: random.integers(1, 40)])
        played = random.integers(1, len(games.time) + 1)
        society.advance(games, played)
        times += games.time[:played].tolist()
        if played < len(games.time):
            society.tick(games.time[played - 1 : played + 1].mean())
            society.replace(np.flatnonzero(society.present)[:1])
            society.split("for no time", np.arange(society.size, dtype=np.int32))
            society.rejoin()
    assert times == whole.tolist()


def test_a_change_of_rate_rescales_only_the_wait_that_is_left():
    row = np.array([[1 - np.exp(-2.0), 0.5, 0.5]])
    society = build(Full(agents=10))
    assert society.upcoming(row).time == pytest.approx([0.2])
    society.tick(0.05)  # 0.5 of the 2 is spent
    society.split("everyone alone", np.arange(10, dtype=np.int32))
    assert len(society.upcoming(row).time) == 0
    society.tick(7.0)
    society.rejoin()
    society.remove(np.arange(5, dtype=np.int32))
    assert society.upcoming(row).time == pytest.approx([7.0 + 1.5 / 5])
