"""Ties that follow the games' outcomes, and the stored history of the graph."""

import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

from learning import Naming
from sim import (
    AdaptTies,
    AddEdges,
    Channel,
    CutEdges,
    Event,
    InputError,
    Newcomers,
    Rejoin,
    RemoveAgents,
    Rewire,
    RewireFailing,
    Scenario,
    Split,
    Turnover,
    Who,
    check,
    fork,
    resume,
    run,
)
from sim.analysis.reading.graph_history import graph as graph_at
from sim.analysis.reading.run_folder import RunFolder
from topology import Blocks, Full, Network, Ring, SmallWorld

SEEN = {}


class Look(Event):
    """Notes the society as it is, to compare the stored history with."""

    def apply(self, sim, firing):
        society = sim.society
        labels, edges = society.agents()["label"].to_list(), society.edges()
        rows = zip(*society.ties()[:3], strict=True) if edges is None else edges.rows()
        graph = SEEN[sim.game] = nx.DiGraph() if society.directed else nx.Graph()
        graph.add_nodes_from(labels[agent] for agent in firing.agents)
        graph.add_weighted_edges_from((labels[row[0]], labels[row[1]], row[2]) for row in rows)


def scenario(topology, events, games=1200, **settings):
    settings = {"learner": Naming(stop_at_consensus=False), "test_games": 0, **settings}
    return Scenario(topology=topology, events=events, games=games, **settings)


def graph(result, game=None):
    return graph_at(RunFolder(result.folder), game)


def assert_same(found, expected):
    assert set(found) == set(expected)
    assert found.is_directed() == expected.is_directed()
    matrices = (nx.to_numpy_array(each, sorted(found)) for each in (found, expected))
    np.testing.assert_allclose(*matrices, rtol=1e-6)


@pytest.mark.parametrize("preference", [-6, 6])
def test_partners_are_drawn_by_the_published_rule(tmp_path, preference):
    event = AdaptTies(every=50, rate=0.2, preference=preference)
    lossy = scenario(Full(agents=20), [event], games=2001, channel=Channel(loss=0.1))
    result = run(lossy, tmp_path / "run", report=False)
    value, quantiles, random = np.full((20, 20), 0.5), [], np.random.default_rng(0)
    log = result.games().select("speaker", "listener", "outcome").collect()
    for game, (speaker, listener, outcome) in enumerate(log.rows()):
        if game % 50 == 0:
            weights = np.exp(preference * (value - 0.5)) * (1 - np.eye(20))
        chances = weights[speaker] / weights[speaker].sum()
        likelier = chances[np.argsort(chances, kind="stable")].cumsum()
        rank = np.argsort(chances, kind="stable").tolist().index(listener)
        quantiles.append(likelier[rank] - random.random() * chances[listener])
        if outcome != "lost":
            value[speaker, listener] += 0.2 * ((outcome == "success") - value[speaker, listener])
            value[listener, speaker] = value[speaker, listener]
    assert stats.kstest(quantiles, "uniform").pvalue > 1e-3
    stored = nx.to_numpy_array(graph(result), [*map(str, range(20))])
    np.testing.assert_allclose(stored, weights, rtol=1e-6)


def test_without_a_preference_nothing_changes(tmp_path):
    plain, adapting = (
        run(scenario(Full(agents=9), events), tmp_path / str(len(events)), report=False).games()
        for events in ([], [AdaptTies(every=30, preference=0)])
    )
    assert_frame_equal(plain.collect(), adapting.collect(), check_exact=True)


@pytest.mark.parametrize("rewire", [True, False])
def test_an_edge_goes_when_its_value_has_fallen(tmp_path, rewire):
    event = RewireFailing(at_game=150, every=10_000, rate=0.5, below=0.2, rewire=rewire)
    result = run(scenario(Ring(agents=40), [event], games=160), tmp_path / "run", report=False)
    value = {}
    for *pair, outcome in (
        result.games().head(150).collect()["speaker", "listener", "outcome"].rows()
    ):
        pair = frozenset(map(str, pair))
        value[pair] = (value.get(pair, 0.5) + (outcome == "success")) / 2
    before, after = (set(map(frozenset, graph(result, game).edges)) for game in (149, 150))
    assert before - after == {pair for pair in value if value[pair] < 0.2} != set()
    assert len(after - before) == len(before - after) * rewire


@pytest.mark.parametrize(
    ("topology", "event", "message"),
    [
        (Full(), RewireFailing(every=10), "no edge can move"),
        (Full(agents=10_000), AdaptTies(every=10), "use fewer agents"),
    ],
)
def test_what_cannot_apply_is_refused_before_the_run(topology, event, message):
    with pytest.raises(InputError, match=message):
        check(scenario(topology, [event]))


MIXING = [
    Split(at_game=100, until_game=800, who=Who(fraction=0.5)),
    Newcomers(at_game=130, until_game=1000, count=2),
    RemoveAgents(every=410, who=Who(count=1)),
    Turnover(every=70),
    Split(at_game=450, every=400, parts=2),
    Rejoin(at_game=500, every=600),
]
WIRING = [
    AdaptTies(at_game=300, every=45),
    CutEdges(at_game=310, until_game=900, fraction=0.3),
    AddEdges(at_game=330, until_game=700, count=3, weight=4),
    Rewire(at_game=350, every=110, count=2),
    RewireFailing(at_game=370, every=90, rate=0.3),
    Newcomers(at_game=300, every=400, neighbours=2),
]
DIRECTED = Network.of(nx.gnp_random_graph(14, 0.3, 1, directed=True), pairing="listener-first")


@pytest.mark.parametrize(
    ("topology", "events"),
    [(Full(agents=12), MIXING), (Full(agents=12), MIXING + WIRING), (DIRECTED, MIXING + WIRING)],
    ids=["mixed", "mixed-at-first", "directed"],
)
def test_the_stored_graph_is_the_one_that_was_played_on_across_resume_and_fork(
    tmp_path, topology, events
):
    SEEN.clear()
    whole = scenario(topology, [*events, Look(at_game=0, every=100)])
    unbroken = run(whole, tmp_path / "whole", report=False)
    assert len(SEEN) == 12
    for game, expected in SEEN.items():
        assert_same(graph(unbroken, game), expected)
    run(whole.changed({"games": 601}), tmp_path / "part", report=False)
    forked = fork(tmp_path / "part", tmp_path / "fork", scenario=whole, report=False)
    for other in forked, resume(tmp_path / "part", whole, games=1200, report=False):
        assert_frame_equal(other.games().collect(), unbroken.games().collect(), check_exact=True)
        for name in "graph_changes.parquet", "events.parquet":
            tables = (pl.read_parquet(each.folder / name) for each in (other, unbroken))
            assert_frame_equal(*tables, check_exact=True)


def test_both_engines_adapt_alike_with_messages_in_flight(tmp_path):
    channel = Channel(latency=0.3, loss=0.05, distribution="exponential")
    whole = scenario(SmallWorld(agents=20), [MIXING[3], WIRING[0], WIRING[4]], channel=channel)
    blocks, messages = (
        run(whole.changed({"engine": engine}), tmp_path / engine, report=False).games().collect()
        for engine in ("auto", "messages")
    )
    assert_frame_equal(blocks, messages, check_exact=True)


def test_a_still_graph_has_its_labels_and_communities_and_no_later_game(tmp_path):
    club = nx.karate_club_graph()
    whole = scenario(Network.of(club, community="club"), [], games=10)
    result = run(whole, tmp_path / "run", report=False)
    assert_same(graph(result), nx.relabel_nodes(club, str))
    assert graph(result, 0).nodes["33"] == {"agent": 33, "role": "both", "community": "Officer"}
    with pytest.raises(InputError, match="ended after 10 games"):
        graph(result, 11)


def test_without_stored_changes_turnover_and_departures_come_from_the_events(tmp_path):
    events = [Turnover(every=70, who=Who(count=2)), MIXING[2], Rewire(at_game=1000, count=1)]
    result = run(scenario(Blocks(agents=12, p_in=0.7), events), tmp_path / "run", report=False)
    expected = graph(result, 999)
    (result.folder / "graph_changes.parquet").unlink()
    assert_same(graph(result, 999), expected)
    with pytest.raises(InputError, match="did not store what the event rewire@1000 did"):
        graph(result)


def test_a_format_1_run_has_a_history_from_where_it_was_resumed(tmp_path):
    stored = Path(__file__).parents[1] / "runs" / "format-1" / "grounded"
    first = graph_at(RunFolder(stored), 0)
    result = resume(shutil.copytree(stored, tmp_path / "run"), games=320, report=False)
    assert_same(graph(result, 0), first)
    last = graph(result)
    assert set(last) == set(result.agents().filter(pl.col("left_game").is_null())["label"])
    assert_same(last.subgraph(first), first)
    played = result.games(labels=True).tail(20).collect()["speaker", "listener"].rows()
    assert all(last.has_edge(*pair) for pair in played)
    assert min(degree for _, degree in last.degree) > 0
