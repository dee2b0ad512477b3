"""The rules for ties inside a block, against the message path, where Python fires each."""

import networkx as nx
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from learning import Competition, Naming, Voter
from sim import (
    AdaptTies,
    Channel,
    LearnerGroup,
    Newcomers,
    RemoveAgents,
    RewireFailing,
    Scenario,
    Sensors,
    Split,
    Turnover,
    When,
    Who,
    resume,
    run,
)
from sim.engine.events import EventSchedule
from sim.state.event_log import EventLog
from sim.worlds import Shapes
from topology import Communities, Full, Network, Ring, SmallWorld, Travel

ADAPT, REWIRE = AdaptTies(every=1, rate=0.3), RewireFailing(every=1, rate=0.4)
BOTH = [RewireFailing(every=3, rate=0.4), AdaptTies(every=2, rate=0.3, preference=-4)]
SLOW = Channel(latency=0.2, loss=0.05, distribution="exponential")
DIRECTED = nx.gnp_random_graph(20, 0.2, 1, directed=True)


def storms(sim):
    while True:
        yield sim.env.timeout(sim.random("storms").exponential(3))
        sim.fire(Turnover())


CASES = {
    "adapt": {"events": [ADAPT]},
    "rewire": {"events": [REWIRE]},
    "both": {"events": BOTH},
    "three": {"events": [*BOTH, AdaptTies(every=7, name="third")]},
    "slow": {"events": BOTH, "channel": SLOW},
    "late start": {
        "events": [RewireFailing(at_game=200, every=1, rate=0.9), AdaptTies(every=40)],
        "channel": Channel(latency=1, distribution="exponential"),
    },
    "lossy": {"events": BOTH, "channel": Channel(loss=0.2)},
    "bystanders": {"events": BOTH, "bystanders": 2},
    "slow bystanders": {"events": BOTH, "bystanders": 2, "channel": SLOW},
    "mixed": {"events": [ADAPT], "topology": Full(agents=12)},
    "cut until nobody meets": {
        "events": [RewireFailing(every=1, rate=0.6, rewire=False)],
        "topology": Full(agents=12),
    },
    "edge first": {"events": BOTH, "topology": SmallWorld(agents=30, pairing="edge-first")},
    "directed": {"events": BOTH, "topology": Network.of(DIRECTED, pairing="listener-first")},
    "sparse": {"events": [REWIRE, ADAPT], "topology": Ring(agents=60, neighbours=2)},
    "large firings": {
        "events": [RewireFailing(every=300, rate=0.9), ADAPT],
        "topology": SmallWorld(agents=150),
    },
    "communities": {
        "events": BOTH,
        "topology": Communities(communities=3, agents=24, travellers=3),
        "channel": Channel(latency_across=0.3),
    },
    "travel": {
        "events": BOTH,
        "topology": Communities(communities=3, agents=24, travellers=3, travel=Travel(stay=2)),
    },
    "rare moves": {
        "events": BOTH,
        "topology": Communities(communities=3, agents=24, travellers=2, travel=Travel(stay=9)),
    },
    "other events": {
        "events": [
            BOTH[0],
            Turnover(every=35),
            BOTH[1],
            Split(at_game=100, until_game=400, parts=2),
            Newcomers(at_time=7.5, count=2),
            RemoveAgents(every=410, who=Who(count=1)),
        ],
        "channel": SLOW,
    },
    "ends": {
        "events": [
            AdaptTies(at_game=50, every=3, until_game=500),
            RewireFailing(every=1, rate=0.4, for_time=11),
        ]
    },
    "process": {"events": BOTH, "processes": [storms]},
    "trigger": {"events": [ADAPT, Turnover(when=When(metric="success", above=0.3, window=50))]},
    "reads neighbours": {"events": BOTH, "learner": Competition(stop_at_consensus=False)},
    "two kinds": {
        "events": BOTH,
        "learner_groups": [
            LearnerGroup(who=Who(fraction=0.3), learner=Voter(stop_at_consensus=False))
        ],
    },
    "grounded": {"events": BOTH, "world": Shapes(), "learner": None},
    "noisy": {"events": BOTH, "world": Shapes(), "learner": None, "sensors": Sensors(noise=0.1)},
}


def scenario(**settings):
    usual = {"topology": SmallWorld(agents=30), "learner": Naming(stop_at_consensus=False)}
    settings = usual | {"games": 1200, "test_games": 0} | settings
    return Scenario(**{name: value for name, value in settings.items() if value is not None})


def assert_same_runs(one, other):
    assert_frame_equal(one.games().collect(), other.games().collect(), check_exact=True)
    for name in "graph_changes.parquet", "events.parquet":
        tables = (pl.read_parquet(each.folder / name) for each in (one, other))
        assert_frame_equal(*tables, check_exact=True)


def both_engines(whole, folder):
    return [
        run(whole.changed({"engine": engine}), folder / engine, report=False)
        for engine in ("auto", "messages")
    ]


@pytest.mark.parametrize("name", CASES)
def test_both_engines_and_a_resumed_run_agree(tmp_path, name):
    whole = scenario(**CASES[name])
    blocks, messages = both_engines(whole, tmp_path)
    assert pl.read_parquet(blocks.folder / "graph_changes.parquet").height > 20
    assert_same_runs(blocks, messages)
    run(whole.changed({"games": 451}), tmp_path / "part", report=False)
    assert_same_runs(resume(tmp_path / "part", whole, games=1200, report=False), blocks)


@pytest.mark.parametrize("channel", [Channel(), Channel(loss=0.2), Channel(latency=0.01), SLOW])
@pytest.mark.parametrize("seed", range(3))
def test_both_engines_end_at_the_same_consensus(tmp_path, channel, seed):
    whole = scenario(
        topology=Full(agents=8),
        learner=Naming(),
        events=[AdaptTies(every=1, preference=1)],
        channel=channel,
        seed=seed,
    )
    blocks, messages = both_engines(whole, tmp_path)
    assert blocks.summary["games"] < 1200
    assert_same_runs(blocks, messages)


@pytest.mark.parametrize("event", [ADAPT, REWIRE])
def test_python_fires_few_of_the_firings(tmp_path, monkeypatch, event):
    fired, change = [], EventSchedule._change
    monkeypatch.setattr(EventSchedule, "_change", lambda *all: fired.append(change(*all)))
    result = run(scenario(events=[event], games=5000), tmp_path / "run", report=False)
    assert pl.read_parquet(result.folder / "events.parquet").height == 4999
    assert len(fired) < 100


def test_a_long_list_of_agents_is_not_repeated_by_either_way_of_logging():
    agents, one_by_one, at_once = np.arange(150, dtype=np.int32), EventLog(), EventLog()
    for game in 1, 2:
        moment = {"game": game, "time": 0.5, "isolates": 0, "components": 1}
        one_by_one.note("events", name="n", kind="k", phase="start", agents=agents, **moment)
        columns = {name: np.array([value]) for name, value in moment.items()}
        at_once.note_firings(
            [("n", "k", "d")], agents, text=np.array([0]), hits=np.array([150]), **columns
        )
    assert at_once.table("events")["agents"].list.len().to_list() == [150, None]
    assert_frame_equal(*(log.table("events").drop("detail") for log in (one_by_one, at_once)))
