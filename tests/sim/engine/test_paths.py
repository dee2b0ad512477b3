"""One set of rules at two speeds, and results that depend on the seed alone."""

import os
import subprocess
import sys

import networkx as nx
import numpy as np
import polars as pl
import pytest
from small_runs import assert_same_run, log, small, table

from learning import NO_WORD, UNKNOWN, Grounded, Learner, Naming
from sim import Results, Scenario, Sensors, Shapes
from sim.games import sampler
from sim.games.log import LogWriter
from sim.randomness import Streams
from topology import Communities, Full

CASES = {
    "table": {},
    "shapes": {"world": Shapes(), "games": 1500},
    "graph": {"topology": nx.karate_club_graph()},
    "sensors": {"sensors": Sensors(noise=0.01, shift=0.1, count=3, shared=False)},
    "in time": {"games": None, "duration": 300},
    "two worlds": {
        "topology": Communities(agents=8),
        "community_worlds": {"1": table("cdef", seed=1)},
    },
    "naming": {"learner": Naming(), "world": None, "topology": Full(agents=30)},
}


@pytest.mark.parametrize("case", CASES)
def test_both_engines_give_the_same_folder(case, play):
    blocks, messages = (play(small(engine=name, **CASES[case])) for name in ("auto", "messages"))
    assert (blocks.summary["engine"], messages.summary["engine"]) == ("blocks", "messages")
    assert_same_run(blocks, messages, but=["engine"])


def test_the_size_of_blocks_changes_nothing(play, monkeypatch):
    scenario = small(sensors=Sensors(noise=0.01))
    usual = play(scenario)
    monkeypatch.setattr(sampler, "MAX_BLOCK_GAMES", 37)
    monkeypatch.setattr(LogWriter, "part_games", 500)
    assert_same_run(usual, play(scenario))


@pytest.mark.slow
def test_the_hash_seed_changes_nothing(tmp_path):
    script = """
import sys, networkx as nx
from sim import *
graph = nx.Graph({name: {"ada", "bo", "cy", "di", "ed"} - {name} for name in ("ada", "bo", "cy")})
events = [SensorFailure(at_game=500, sensors=3, who=Who(labels={"ada", "ed"}))]
scenario = Scenario(topology=graph, events=events, games=2000, test_games=200)
run(scenario, sys.argv[1], report=False)
"""
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed}
        subprocess.run([sys.executable, "-c", script, tmp_path / seed], env=environment, check=True)
    assert_same_run(Results(tmp_path / "1"), Results(tmp_path / "2"))


def test_another_seed_gives_other_games(play):
    one, other = log(play(small(seed=1))), log(play(small(seed=2)))
    assert (one["speaker"] == other["speaker"]).mean() == pytest.approx(1 / 6, abs=0.04)


def test_a_games_draws_do_not_depend_on_how_they_are_asked_for():
    whole = Streams(3).uniforms("scenes", 0, 10_000, 4)
    assert np.array_equal(Streams(3).uniforms("scenes", 4000, 5000, 4), whole[4000:9000])
    assert not np.array_equal(Streams(3).uniforms("topics", 0, 10_000, 4), whole)
    assert len(np.unique(whole)) == whole.size


class Deaf(Grounded):
    def interpret(self, state, turn, word):
        return UNKNOWN if turn.agent == 0 else super().interpret(state, turn, word)


def test_a_subclass_that_overrides_a_step_is_obeyed(play):
    usual, deaf = play(small()), play(small(learner=Deaf()))
    assert deaf.summary["engine"] == "messages"
    heard = pl.col("listener") == 0, pl.col("word").is_not_null()
    assert set(log(deaf).filter(*heard)["outcome"]) == {"unknown-word"}
    assert "success" in set(log(usual).filter(*heard)["outcome"])


class Spy(Learner):
    """Says the topic's position aloud, and notes what each listener was shown."""

    def start(self, setup):
        return {"topics_seen": np.zeros(1, int)}

    def speak(self, state, turn):
        return turn.topic if turn.game % 2 else NO_WORD

    def interpret(self, state, turn, word):
        state["topics_seen"] += turn.topic != -1
        return word

    def align(self, state, turn, word, outcome):
        assert turn.topic == word

    def summary(self, state):
        return {"topics_seen": int(state["topics_seen"][0])}


def test_a_listener_is_not_told_the_topic_and_its_position_is_uniform(play):
    results = play(small(learner=Spy(), games=8000))
    games = log(results)
    assert results.summary["topics_seen"] == 0
    assert games["outcome"].to_list() == ["no-word", "success"] * 4000
    positions = games.select((pl.col("word") + 0.5) / pl.col("size")).to_series()
    assert positions.mean() == pytest.approx(0.5, abs=0.02)
    assert set(games["size"]) == set(range(3, 11))


def test_each_agent_speaks_about_once_in_a_unit_of_time(play):
    scenario = Scenario(
        learner=Naming(stop_at_consensus=False), topology=Full(agents=50), duration=400
    )
    times = log(play(scenario))["time"]
    assert len(times) == pytest.approx(20_000, abs=4 * 20_000**0.5)
    assert times.is_sorted()
    assert 399 < times.max() < 400


def test_the_test_shows_only_entities_that_training_never_did(play):
    results = play(small())
    tested = pl.read_parquet(results.folder / "evaluations" / "test.parquet")
    assert len(set(tested["topic"])) == 30
    assert not set(tested["topic"]) & set(log(results)["topic"])
