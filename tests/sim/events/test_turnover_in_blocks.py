"""Turnover that is drawn ahead in a block, against the message path, where Python fires each."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from learning import Competition, Learner, Naming, Voter
from sim import (
    AdaptTies,
    Channel,
    Commit,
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
from sim.state.simulation import Simulation
from sim.worlds import Shapes
from topology import Communities, Full, ScaleFree, SmallWorld


class Born(Learner):
    """Says a word that depends on its neighbours, and on the setup that it was started with."""

    compiled = True

    def start(self, setup):
        drawn = setup.random.integers(1000, size=setup.agents)
        return {"own": drawn + setup.degree.sum() + setup.degree + len(setup.speaks)}

    def speak(self, state, turn):
        word = state["own"][turn.agent]
        for other in turn.neighbours:
            word += state["own"][other]
        return word

    def interpret(self, state, turn, word):
        return -1 if word % 2 else 0

    def align(self, state, turn, word, outcome):
        pass


def storms(sim):
    while True:
        yield sim.env.timeout(sim.random("storms").exponential(3))
        sim.fire(Turnover())


CASES = {
    "plain": {},
    "few of many": {"topology": SmallWorld(agents=600), "events": [Turnover(every=1)]},
    "one seat many times": {
        "topology": Full(agents=4),
        "events": [Turnover(every=2, who=Who(count=3))],
    },
    "two communities": {
        "topology": Communities(communities=3, agents=24, travellers=3),
        "events": [
            Turnover(every=5, who=Who(community="1", count=2)),
            Turnover(every=60, who=Who(role="traveller", count=1)),
        ],
    },
    "other events": {
        "events": [
            Split(at_game=100, until_game=400, parts=2),
            Turnover(every=5),
            Commit(at_game=50, until_game=700, who=Who(count=5)),
            Newcomers(at_time=7.5, count=2),
            RemoveAgents(every=410, who=Who(count=1)),
            RewireFailing(every=90, rate=0.5),
            AdaptTies(at_game=440, every=100),
        ]
    },
    "consensus after the last": {
        "topology": Full(agents=5),
        "learner": Naming(),
        "events": [Turnover(every=40, until_game=600)],
    },
    "consensus before the end": {
        "topology": Full(agents=3),
        "learner": Naming(),
        "events": [Turnover(every=100)],
    },
    "ends in time": {"events": [Turnover(at_game=33, every=4, for_time=11)]},
    "trigger": {"events": [Turnover(every=6, when=When(metric="success", above=0.3, window=50))]},
    "process": {"processes": [storms]},
    "reads neighbours": {"learner": Competition(stop_at_consensus=False)},
    "own learner": {"learner": Born(), "topology": ScaleFree(agents=30), "games": 2400},
    "two kinds": {
        "learner_groups": [
            LearnerGroup(who=Who(fraction=0.3), learner=Voter(stop_at_consensus=False))
        ]
    },
    "grounded": {"world": Shapes(), "learner": None},
    "own sensors": {
        "world": Shapes(),
        "learner": None,
        "sensors": Sensors(count=2, noise=0.1, shift=0.1),
        "events": [Turnover(every=9, who=Who(count=2))],
    },
}


def scenario(**settings):
    usual = {"topology": SmallWorld(agents=30), "learner": Naming(stop_at_consensus=False)}
    settings = usual | {"games": 1200, "test_games": 0, "events": [Turnover(every=7)]} | settings
    return Scenario(**{name: value for name, value in settings.items() if value is not None})


def assert_same_runs(one, other):
    assert_frame_equal(one.games().collect(), other.games().collect(), check_exact=True)
    for name in "graph_changes", "events", "agents":
        tables = (pl.read_parquet(each.folder / f"{name}.parquet") for each in (one, other))
        assert_frame_equal(*tables, check_exact=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_both_engines_and_a_resumed_run_agree(tmp_path, monkeypatch, name):
    whole, inside, hand_over = scenario(**CASES[name]), [], Simulation.hand_over
    monkeypatch.setattr(Simulation, "hand_over", lambda *given: inside.append(hand_over(*given)))
    messages = run(whole.changed({"engine": "messages"}), tmp_path / "messages", report=False)
    assert not inside
    blocks = run(whole, tmp_path / "blocks", report=False)
    assert len(inside) > 5
    assert_same_runs(blocks, messages)
    if blocks.summary["ended"] != "settled":
        run(whole.changed({"games": 451}), tmp_path / "part", report=False)
        assert_same_runs(resume(tmp_path / "part", whole, games=whole.games, report=False), blocks)


@pytest.mark.parametrize(
    "settings",
    [
        {"channel": Channel(latency=0.2, loss=0.1)},
        {"bystanders": 2},
        {"events": [Turnover(every=7, who=Who(count=1, best_connected=True))]},
        {"events": [Turnover(every=7, who=Who(fraction=0.1))]},
    ],
)
def test_both_engines_agree_where_each_firing_ends_a_block(tmp_path, settings):
    runs = [
        run(scenario(engine=engine, **settings), tmp_path / engine, report=False)
        for engine in ("auto", "messages")
    ]
    assert_same_runs(*runs)
