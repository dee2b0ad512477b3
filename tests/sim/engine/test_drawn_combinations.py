"""Both engines, and resumed runs, give one log under drawn combinations of everything."""

import pytest
from drawn_scenarios import LEARNERS, drawn
from small_runs import assert_same_run, log, small

import sim
from learning import Naming
from sim import Channel, resume


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("learner", LEARNERS)
def test_both_engines_and_a_resumed_run_give_one_folder(learner, seed, play, interrupt):
    scenario, stops = drawn(learner, seed)
    blocks, messages = play(scenario), play(scenario.changed({"engine": "messages"}))
    assert (blocks.summary["engine"], messages.summary["engine"]) == ("blocks", "messages")
    assert_same_run(blocks, messages, but=["engine"])
    stops = sorted({int(stop) for stop in stops if stop < len(log(blocks))})
    if stops:
        stopped = scenario.changed({"engine": ["auto", "messages"][seed % 3 == 0]})
        resumed = resume(interrupt(stopped, at=stops), stopped, report=False)
        assert_same_run(blocks, resumed, but=["engine"])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("bystanders", [0, 3])
def test_both_engines_stop_at_the_same_consensus(seed, bystanders, play):
    channel = Channel(latency=[0, 1, 3, 10][seed % 4], distribution="lognormal", loss=0.05)
    scenario = small(
        learner=Naming(), world=None, seed=seed, channel=channel, bystanders=bystanders
    )
    blocks = play(scenario.changed({"games": 100_000}))
    assert blocks.summary["ended"] == "settled"
    messages = play(scenario.changed({"games": 100_000, "engine": "messages"}))
    assert_same_run(blocks, messages, but=["engine"])


@pytest.mark.parametrize("engines", [("auto", "messages"), ("messages", "auto")])
def test_a_fork_changes_engine_with_games_in_flight(engines, play, tmp_path):
    scenario = small(channel=Channel(latency=2), bystanders=2, engine=engines[0])
    parent = play(scenario.changed({"games": 1000})).folder
    forked = sim.fork(
        parent, tmp_path / "fork", {"games": 3000, "engine": engines[1]}, report=False
    )
    assert_same_run(play(scenario), forked, but=["engine"])
