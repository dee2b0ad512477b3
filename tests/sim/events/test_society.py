"""Events on the society, seen from the log."""

import traceback
from pathlib import Path

import networkx as nx
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from learning import Naming, Neural
from sim import (
    AddEdges,
    Channel,
    Commit,
    ContactFile,
    CutEdges,
    InputError,
    Newcomers,
    Rejoin,
    RemoveAgents,
    Rewire,
    Scenario,
    Split,
    Turnover,
    Who,
    check,
    resume,
    run,
)
from topology import Blocks, Communities, Full, Network, Ring, Travel
from topology.society import changes

NAMING = Naming(stop_at_consensus=False)
BLOCKS = Blocks(agents=12, p_in=0.7, p_out=0.2, seed=1)


def scenario(topology, events, games=3000, **settings):
    settings = {"learner": NAMING, "test_games": 0, **settings}
    return Scenario(topology=topology, events=events, games=games, **settings)


def table(result, name):
    return pl.read_parquet(result.folder / f"{name}.parquet")


def pairs(*edges):
    return {frozenset(edge) for edge in edges}


def met(tmp_path, topology, events):
    """Return the pairs that play in each thousand games, and the run."""
    result = run(scenario(topology, events), tmp_path / "run", report=False)
    log = result.games().select("speaker", "listener").collect()
    return [pairs(*part.rows()) for part in log.iter_slices(1000)], result


def test_listed_edges_are_cut_added_and_put_back(tmp_path):
    events = [
        CutEdges(at_game=1000, until_game=2000, edges=[(0, 1), (2, 1)]),
        AddEdges(at_game=1000, until_game=2000, edges=[(0, 3)]),
    ]
    (before, during, after), result = met(tmp_path, Ring(agents=6), events)
    assert before == after == pairs(*nx.cycle_graph(6).edges)
    assert during == before - pairs((0, 1), (1, 2)) | pairs((0, 3))
    assert table(result, "events").select("isolates", "components").rows() == [
        *[(1, 2), (1, 2)],
        *[(0, 1), (0, 1)],
    ]


@pytest.mark.parametrize(
    ("event", "settings", "lost", "gained"),
    [
        (CutEdges, {"count": 4}, 4, 0),
        (CutEdges, {"fraction": 0.25}, 3, 0),
        (CutEdges, {"who": Who(labels=[3])}, 2, 0),
        (AddEdges, {"count": 54}, 0, 54),
        (Rewire, {"count": 5}, 5, 5),
        (Split, {"parts": 3}, 3, 0),
        (Split, {"who": Who(labels=[0, 1, 5])}, 4, 0),
        (Newcomers, {"count": 2, "neighbours": 3, "preferential": True}, 0, 6),
    ],
)
def test_drawn_changes_have_their_size_and_end(tmp_path, event, settings, lost, gained):
    events = [event(at_game=1000, until_game=2000, **settings)]
    (before, during, after), _ = met(tmp_path, Ring(agents=12), events)
    assert (len(before - during), len(during - before)) == (lost, gained)
    assert before == after


def test_a_split_holds_but_for_new_bridges_until_the_rejoining(tmp_path):
    events = [Split(at_game=0), AddEdges(at_game=1000, count=2, across=True), Rejoin(at_game=2000)]
    phases, result = met(tmp_path, BLOCKS, events)
    apart, bridged, joined = (
        {pair for pair in met if min(pair) < 6 <= max(pair)} for met in phases
    )
    assert (len(apart), len(bridged)) == (0, 2)
    assert phases[2] == pairs(*table(result, "graph").select("source", "target").rows()) | bridged
    assert joined > bridged
    assert table(result, "events")["components"].to_list() == [2, 1, 1]


def test_overlapping_splits_end_one_by_one(tmp_path):
    events = [
        Split(at_game=0, parts=2, name="halves"),
        Split(at_game=0, until_game=2000, who=Who(labels=[0, 2, 4])),
        Rejoin(at_game=1000, split="halves"),
    ]
    (both, one, none), _ = met(tmp_path, Full(agents=6), events)
    assert both == pairs((0, 2), (3, 5))
    assert one == pairs((0, 2), (0, 4), (2, 4), (1, 3), (1, 5), (3, 5))
    assert len(none) == 15


def test_removing_the_hub_leaves_isolates_in_the_log_of_events(tmp_path):
    graph = nx.star_graph(5)
    graph.add_edge(1, 2)
    events = [RemoveAgents(at_game=1000, who=Who(count=1, best_connected=True))]
    (_, after, _), result = met(tmp_path, graph, events)
    assert after == pairs((1, 2))
    assert table(result, "events").select("agents", "isolates", "components").rows() == [
        ([0], 3, 4)
    ]


def test_a_successor_takes_the_edges_and_knows_no_word(tmp_path):
    events = [
        CutEdges(at_game=500, until_game=2000, edges=[(0, 1)]),
        Turnover(at_game=1000, who=Who(labels=[0])),
    ]
    (_, during, after), result = met(tmp_path, Ring(agents=4), events)
    assert during == pairs((1, 2), (2, 3), (3, 4))
    assert after == during | pairs((4, 1))
    first = result.games().filter((pl.col("speaker") == 4) | (pl.col("listener") == 4)).collect()
    assert first["outcome"][0] == "unknown-word"
    assert table(result, "agents")["left_game"].to_list() == [1000, None, None, None, None]


@pytest.mark.parametrize("topology", [Full(agents=4), Communities(agents=(4, 2), travellers=0)])
def test_newcomers_mix_fully_where_their_hosts_do(tmp_path, topology):
    who = Who(community="0") if isinstance(topology, Communities) else Who()
    (before, after, _), _ = met(tmp_path, topology, [Newcomers(at_game=1000, count=3, who=who)])
    first = max(map(max, before)) + 1
    assert after == before | pairs(*nx.complete_graph([*range(4), *range(first, first + 3)]).edges)


def test_a_newcomer_has_its_hosts_role_and_direction():
    society = Communities().build(np.random.default_rng(0))
    (newcomer,) = changes.admit_beside(society, society.find(["listener-1-0"]))
    assert society.agents().row(newcomer)[2:] == ("1", "listener")
    fellows = society.find(["speaker-1-0", "speaker-1-1", "traveller-0"])
    assert society.edges().filter(target=newcomer)["source"].to_list() == fellows.tolist()

    society = Network.of(nx.path_graph(3, nx.DiGraph)).build(np.random.default_rng(0))
    changes.admit_beside(society, society.find([1]))
    edges = set(society.edges().select("source", "target").rows())
    assert edges == {(0, 1), (1, 2), (0, 3), (3, 2), (1, 3), (3, 1)}


def test_an_open_game_is_lost_with_its_edge(tmp_path):
    events = [CutEdges(at_time=5, edges=[(0, 1)])]
    slow = scenario(nx.path_graph(3), events, games=60, channel=Channel(latency=1))
    log = run(slow, tmp_path / "run", report=False).games().collect()
    cut = (pl.col("speaker") + pl.col("listener") == 1) & pl.col("time").is_between(2, 5)
    assert log.select(((pl.col("outcome") == "lost") == cut).all()).item()
    assert len(log.filter(cut))


@pytest.mark.parametrize(
    ("topology", "event", "message"),
    [
        (Full(), AddEdges(at_game=1, count=1), "already meet"),
        (Full(), Rewire(at_game=1), "pairs without one"),
        (Full(), Split(at_game=1), "no communities to split"),
        (Full(), Split(at_game=1, parts=11), "only 10 agents"),
        (Full(), Rejoin(at_game=1), "no split to end"),
        (Full(agents=10_000), CutEdges(at_game=1, count=1), "a split works at any size"),
        (Ring(), CutEdges(at_game=1, edges=[(0, 5)]), "no more such edges"),
        (Ring(), CutEdges(at_game=1, edges=[(0, 500)]), "no agent has the label '500'"),
        (Ring(), CutEdges(at_game=1, count=101), "100 of 101 asked for"),
        (Ring(), AddEdges(at_game=1, count=1, across=True), "needs communities"),
        (Communities(), Newcomers(at_game=1, neighbours=2), "both speak and listen"),
        (Communities(), Newcomers(at_game=1, who=Who(role="traveller")), "only travellers"),
    ],
)
def test_an_event_that_cannot_apply_is_refused_before_the_run(topology, event, message):
    with pytest.raises(InputError, match=message):
        check(scenario(topology, [event]))


def assert_exact(tmp_path, whole, stop):
    """Both engines, and a run that is extended, give the same tables."""
    runs = [
        run(whole, tmp_path / "auto", report=False),
        run(whole.changed({"engine": "messages"}), tmp_path / "messages", report=False),
    ]
    run(whole.changed({"games": stop}), tmp_path / "resumed", report=False)
    runs.append(resume(tmp_path / "resumed", games=whole.games, report=False))
    assert runs[0].summary["games"] == whole.games
    for other in runs[1:]:
        assert_frame_equal(other.games().collect(), runs[0].games().collect(), check_exact=True)
        for name in "events", "agents", "lexicons", "moves":
            if (runs[0].folder / f"{name}.parquet").exists():
                assert_frame_equal(table(other, name), table(runs[0], name), check_exact=True)


UPHEAVAL = [
    Split(at_game=100, until_game=800, who=Who(fraction=0.5)),
    CutEdges(at_time=12, until_time=90, fraction=0.3),
    AddEdges(at_game=200, until_game=700, count=3, weight=4),
    Rewire(at_game=250, until_game=900, count=2),
    Newcomers(at_game=300, until_game=1000, count=2),
    Newcomers(at_time=20, every=40, neighbours=2),
    RemoveAgents(at_game=400, every=500, who=Who(count=1, best_connected=True, role="both")),
    Turnover(at_time=1, every=3.5),
    Split(at_game=450, every=400, parts=2),
    Rejoin(at_game=500, every=600),
    Commit(at_game=50, who=Who(count=1)),
]
TRAVEL = Communities(agents=12, travellers=2, travel=Travel(stay=2))
SLOW = Channel(latency=0.3, loss=0.05, distribution="exponential")


@pytest.mark.parametrize("channel", [Channel(), SLOW], ids=["perfect", "slow"])
@pytest.mark.parametrize("topology", [Full(agents=12), BLOCKS, TRAVEL], ids=lambda t: t.kind)
def test_engines_agree_and_resume_is_exact_under_every_event(tmp_path, topology, channel):
    assert_exact(tmp_path, scenario(topology, UPHEAVAL, games=1500, channel=channel), stop=601)


def test_and_with_the_grounded_learner(tmp_path):
    whole = Scenario(topology=TRAVEL, events=UPHEAVAL, games=1500, test_games=0)
    assert_exact(tmp_path, whole, stop=601)


def test_neural_agents_resume_exactly_too(tmp_path):
    pytest.importorskip("torch")
    whole = scenario(TRAVEL, UPHEAVAL, games=1500, learner=Neural(advising=True))
    run(whole.changed({"games": 601}), tmp_path / "resumed", report=False)
    resumed = resume(tmp_path / "resumed", games=1500, report=False)
    unbroken = run(whole, tmp_path / "whole", report=False)
    assert_frame_equal(resumed.games().collect(), unbroken.games().collect(), check_exact=True)


def test_and_on_full_mixing_that_never_becomes_a_graph(tmp_path):
    events = [UPHEAVAL[index] for index in (0, 4, 6, 7, 8, 9)]
    assert_exact(tmp_path, scenario(Full(agents=12), events, games=1500), stop=601)


@pytest.mark.slow
@pytest.mark.parametrize("latency", [0, 15])
def test_and_on_the_workplace_contacts(tmp_path, data, latency):
    topology = ContactFile(
        path=data / "networks/workplace_InVS15_tij.dat.gz",
        labels=data / "networks/workplace_InVS15_metadata.txt",
    )
    events = [
        Split(at_game=500, until_game=3000),
        CutEdges(at_time=30_000, until_time=50_000, fraction=0.3),
        RemoveAgents(at_game=900, who=Who(count=5, best_connected=True)),
        Turnover(every=333),
    ]
    whole = scenario(topology, events, games=5000, channel=Channel(latency=latency))
    assert_exact(tmp_path, whole, stop=2001)


def run_or_refusal(whole, folder):
    try:
        return run(whole, folder, report=False)
    except InputError as error:
        cause = error
    while cause.__cause__:
        cause = cause.__cause__
    return cause


NODES = st.sampled_from([0, 1, 2, "0", "é", (1, 2), 1.5, "newcomer-7"])
WEIGHTS = st.sampled_from([1, 2.5, 0, 1e-60, 1e60] * 5 + [-1, np.nan, np.inf, 5e-324])
EVENTS = st.sampled_from([event for event in UPHEAVAL if event.every is None] + UPHEAVAL[7:9])


@pytest.mark.slow
@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(
    kind=st.sampled_from([nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph]),
    edges=st.lists(st.tuples(NODES, NODES, WEIGHTS), min_size=1, max_size=12),
    alone=st.lists(NODES, max_size=2),
    weights=st.sampled_from(["rates", "positive", "absolute", "ignore"]),
    pairing=st.sampled_from(["speaker-first", "listener-first", "edge-first"]),
    detect=st.booleans(),
    events=st.lists(EVENTS, max_size=3, unique_by=id),
)
def test_any_graph_runs_on_its_edges_or_is_refused(
    tmp_path_factory, kind, edges, alone, weights, pairing, detect, events
):
    graph = kind()
    graph.add_weighted_edges_from(edges)
    graph.add_nodes_from(alone)
    topology = Network.of(graph, weights=weights, pairing=pairing, detect=detect)
    limited = scenario(topology, events, games=1100, duration=400)
    result = run_or_refusal(limited, tmp_path_factory.mktemp("run"))
    if isinstance(result, Exception):
        # A library's ValueError also becomes an InputError, so see that the words are ours.
        origin = traceback.extract_tb(result.__traceback__)[-1]
        assert origin.line.startswith("raise ")
        assert {"sim", "topology"} & set(Path(origin.filename).parts[-3:])
        return
    log = result.games().collect()
    assert log["time"].is_sorted()
    assert log["time"].is_finite().all()
    assert all(np.isfinite(value or 0) for value in result.summary["graph"].values())
    society = topology.build(np.random.default_rng(0))
    node = dict(zip(society.find(list(graph)).tolist(), graph, strict=True))
    calm = log.head(min(table(result, "events")["game"], default=len(log)))
    for speaker, listener in calm.select("speaker", "listener").unique().rows():
        assert speaker != listener
        assert graph.has_edge(node[speaker], node[listener])
