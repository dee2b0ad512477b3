"""Moves made inside blocks, against the SimPy processes that make them one at a time."""

import numpy as np
import polars as pl
import pytest

from learning import Learner, Naming, Neural
from sim import Channel, Newcomers, Scenario, Stop, Who, resume, run
from sim.events import AdaptTies, AddTravellers, RemoveAgents, RewireFailing, Split, Turnover
from sim.runs.migrations import upgrade_society
from sim.state.event_log import EventLog
from sim.worlds import Classes
from topology import Communities, Travel

ENDLESS = Naming(stop_at_consensus=False)


def villages(stay=1.0, **settings):
    settings = {"communities": 3, "agents": 12, "travellers": 4} | settings
    return Communities(travel=settings.pop("travel", Travel(stay=stay, speed=3)), **settings)


class Counting(Learner):
    """Says a word that depends on all its neighbours, and points by their number."""

    compiled = True

    def start(self, setup):
        return {}

    def speak(self, state, turn):
        word = 0
        for other in turn.neighbours:
            word += other
        return word

    def interpret(self, state, turn, word):
        return -1 if len(turn.neighbours) % 2 else 0

    def align(self, state, turn, word, outcome):
        pass


def meddling(sim):
    while True:
        yield sim.env.timeout(7)
        sim.society.set_weights(0, 12, 1 + sim.society.rate)


LOOP = Travel(stay=1, stays="fixed", itinerary=(0, 0, 2, 1))
CASES = {
    "plain": {},
    "listener-first": {"topology": villages(pairing="listener-first")},
    "edge-first": {"topology": villages(pairing="edge-first")},
    "moves at one time": {"topology": villages(travel=LOOP)},
    "more moves than games": {"topology": villages(0.01, travellers=30), "games": 300},
    "only travellers speak": {
        "topology": villages(agents=0, speakers=0, listeners=2, travellers=1),
        "games": 500,
    },
    "slow and lossy": {"channel": Channel(latency=0.3, loss=0.1), "bystanders": 2},
    "bystanders": {"bystanders": "all"},
    "duration": {"games": None, "duration": 77.7},
    "consensus": {"learner": Naming(), "games": 50_000},
    "consensus with latency": {
        "learner": Naming(),
        "games": 50_000,
        "channel": Channel(latency=0.2),
    },
    "stopping rule": {"stop": Stop(above=0.8, window=50), "window": 50},
    "events": {
        "topology": villages(travel=LOOP),
        "events": [
            Turnover(every=70, who=Who(count=3)),
            Turnover(at_time=3, who=Who(role="traveller", count=2)),
            RemoveAgents(at_time=40, who=Who(role="traveller", count=1)),
            Split(at_time=50, for_time=9),
            AddTravellers(at_game=900, for_games=500, count=2, travel=Travel(stay=0.3)),
        ],
    },
    "adaptive ties": {"events": [AdaptTies(every=9), RewireFailing(every=50)]},
    "neural, with advice": {
        "topology": villages(agents=0, communities=2, travellers=2),
        "learner": Neural(hidden=4, vocabulary=5, rollout=128, advising=True),
        "channel": Channel(latency=0.2),
        "world": Classes(features=4, examples=10),
        "games": 400,
    },
    "process": {"processes": [meddling]},
    "neighbours": {"learner": Counting(), "bystanders": 1, "channel": Channel(loss=0.1)},
    "neighbours with latency": {"learner": Counting(), "channel": Channel(latency=0.3)},
}


def scenario(name, **changes):
    plain = {"topology": villages(), "learner": ENDLESS, "games": 2000, "test_games": 0}
    return Scenario(**plain | CASES[name] | changes)


def played(result):
    moves = pl.read_parquet(result.folder / "moves.parquet")
    assert moves.height > 10
    return result.games().collect().rows(), moves.rows(), result.summary["ended"]


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_blocks_make_the_moves_of_the_processes(name, tmp_path):
    blocks, messages = (
        run(scenario(name, engine=engine), tmp_path / engine, report=False)
        for engine in ("auto", "messages")
    )
    assert played(blocks) == played(messages)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["slow and lossy", "events", "process"])
def test_an_extended_run_equals_an_unbroken_one(name, tmp_path):
    whole = run(scenario(name), tmp_path / "whole", report=False)
    half = run(scenario(name, games=1111), tmp_path / "half", report=False)
    assert played(resume(half.folder, scenario=scenario(name), report=False)) == played(whole)


def test_stays_are_exponential_and_all_other_places_equally_likely(tmp_path):
    topology = villages(2.0, communities=4, travellers=40)
    result = run(scenario("plain", topology=topology, games=40_000), tmp_path, report=False)
    moves = pl.read_parquet(result.folder / "moves.parquet")
    steps = moves.with_columns(pl.col("time", "place").diff().over("agent")).drop_nulls()
    stays = steps.filter(move="depart")["time"].to_numpy()
    assert [stays.mean(), np.median(stays)] == pytest.approx([2, 2 * np.log(2)], rel=0.04)
    hops = np.bincount(steps.filter(move="arrive")["place"] % 4)
    assert hops / hops.sum() == pytest.approx([0, 1 / 3, 1 / 3, 1 / 3], abs=0.02)


def test_the_moves_in_a_checkpoint_of_format_1_are_kept():
    rows = [
        {"game": 3, "time": 1.5, "agent": 7, "move": "depart", "place": 2},
        {"game": 9, "time": 2.5, "agent": 7, "move": "arrive", "place": 1},
    ]
    upgrade_society(saved := {"society": {"version": 0}, "chronicle": {"moves": rows}})
    (log := EventLog()).restore(saved["chronicle"])
    assert log.table("moves").to_dicts() == rows


@pytest.mark.parametrize("lasting", [{"every": 10}, {"at_game": 10, "for_games": 50}])
def test_no_newcomer_settles_on_a_road_where_only_travellers_pass(lasting, tmp_path):
    topology = Communities(communities=3, agents=24, travellers=9, travel=Travel(stay=0.01))
    event = Newcomers(who=Who(centre=(0, 0), radius=0.5), **lasting)
    learner = Naming(stop_at_consensus=False)
    scenario = Scenario(topology=topology, learner=learner, events=[event], games=100, test_games=0)
    results = run(scenario, tmp_path / "run", report=False)
    assert "only travellers" in results.events()["detail"][0]
    assert results.agents().height == 24 + 9


def test_a_process_can_count_a_travellers_moves(tmp_path):
    counted = {}

    def count(sim):
        yield sim.env.timeout(20)
        counted.update({agent: sim.society.moves_made(agent) for agent in sim.society.travellers})

    result = run(scenario("plain", processes=[count]), tmp_path, report=False)
    moves = pl.read_parquet(result.folder / "moves.parquet").filter(pl.col("time") < 20)
    assert counted == dict(moves.filter(pl.col("time") > 0).group_by("agent").len().rows())
    assert min(counted.values()) > 0
