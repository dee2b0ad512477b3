"""A light run's row and curves are those of the whole run with its seed."""

import polars as pl
import pytest
from drawn_scenarios import LEARNERS, Wary, drawn, meddler
from polars.testing import assert_frame_equal

import sim
from learning import BestResponse, Naming, Voter
from sim import Channel, Scenario, Who
from sim.games.log import LogWriter
from sim.runs.light import play_light
from topology import Communities, Full, SmallWorld

NAMING = {"learner": Naming(), "topology": Full(agents=12), "games": 20_000, "test_games": 0}
CASES = {
    "plain": {},
    "test": {"test_games": 30_000},
    "doubtful test": {"test_games": 12_000},
    "uneven test": {"test_games": 30_000, "topology": Full(agents=12, rates={0: 0.01, 1: 0.01})},
    "voter": {"learner": Voter(), "test_games": 200},
    "best response": {"learner": BestResponse(), "test_games": 200},
    "windows half refilled": {"games": 300, "inventory_window": 15},
    "duration": {"games": None, "duration": 40, "inventory_window": 20},
    "lossy": {"channel": Channel(latency=1, loss=0.2)},
    "commit": {"events": [sim.Commit(who=Who(count=2), word="x", at_game=10)]},
    "changed channel": {"events": [sim.ChangeChannel(loss=0.3, at_game=30)]},
    "changed society": {"events": [sim.RemoveAgents(who=Who(count=2), at_time=1)]},
    "new graphs": {"topology": SmallWorld(agents=12), "test_games": 30_000},
    "one graph": {"topology": SmallWorld(agents=30, seed=1)},
    "travel": {"topology": Communities(agents=12, travellers=2), "games": 2000},
    "stop": {"learner": Wary(), "stop": sim.Stop(above=0.7, window=50)},
    "messages": {"engine": "messages"},
}


def assert_same(light, row, whole):
    assert row.pop("error") is None
    assert row.pop("notices") == whole.summary["notices"]
    assert row == whole.table().drop("status", "folder", "error").row(0, named=True)
    curves = light.curves.filter(seed=row["seed"]).drop("seed")
    assert_frame_equal(curves, whole.curves().drop("seed", strict=False), check_exact=True)
    assert curves.select(list(whole.summary["train"])).row(-1, named=True) == whole.summary["train"]


def assert_as_whole(scenario, seeds, play):
    light = play_light(scenario, seeds, curves=True)
    for row in light.rows.iter_rows(named=True):
        assert_same(light, row, play(scenario.changed({"seed": row["seed"]})))


@pytest.mark.parametrize("case", CASES)
def test_rows_and_curves_are_those_of_whole_runs(case, play):
    assert_as_whole(Scenario(**NAMING | CASES[case]), [3, 1, 2], play)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("learner", LEARNERS)
def test_drawn_scenarios_give_the_rows_of_whole_runs(learner, seed, play):
    assert_as_whole(drawn(learner, seed)[0].changed({"inventory_window": 20}), [7, seed], play)


@pytest.mark.parametrize("keep_log", [True, False])
def test_a_long_run_does_not_hold_its_log(keep_log, play, monkeypatch):
    monkeypatch.setattr(LogWriter, "part_games", 2048)
    settings = {"topology": Full(agents=150), "keep_log": keep_log, "inventory_window": 50}
    assert_as_whole(Scenario(**NAMING | settings), [1, 2], play)


@pytest.mark.parametrize("variant", ["short", "long", "no log", "process"])
def test_a_fork_goes_on_from_its_parent(variant, play, tmp_path, monkeypatch):
    settings = {
        "topology": SmallWorld(agents=60),
        "games": 700,
        "window": 100,
        "inventory_window": 20,
    }
    settings |= {"channel": Channel(latency=0.5), "keep_log": variant != "no log"}
    if variant == "long":
        monkeypatch.setattr(LogWriter, "part_games", 4096)
    scenario = Scenario(**NAMING | settings, processes=[meddler] * (variant == "process"))
    parent = play(scenario).folder
    light = play_light(
        scenario.changed({"games": 6000}), [4, 5], parents={4: parent, 5: parent}, curves=True
    )
    changes = {"games": 6000, "seed": 5}
    whole = sim.fork(parent, tmp_path / "fork", changes, scenario=scenario, report=False)
    assert_same(light, light.rows.row(1, named=True), whole)
    assert light.rows["time"][0] != light.rows["time"][1]


def test_a_learner_that_summarises_its_test_is_given_the_games(play):
    class Counting(Naming):
        def summarise_test(self, games):
            return {"spoken": {"most": games["speaker"].value_counts()["count"].max()}}

    assert_as_whole(Scenario(**NAMING | {"learner": Counting(), "test_games": 50}), [1], play)


def fails_with_seed_two(run):
    yield run.env.timeout(1)
    if run.plan.seed == 2:
        raise RuntimeError("not this one")


def test_a_failing_seed_leaves_the_others_as_they_are():
    scenario = Scenario(**NAMING, processes=[fails_with_seed_two])
    rows = play_light(scenario, [1, 2, 3]).rows
    assert "not this one" in rows["error"][1]
    assert rows["games"][1] is None
    assert_frame_equal(rows.filter(pl.col("seed") != 2), play_light(scenario, [1, 3]).rows)


def test_waiting_can_stop_it():
    def stop(phase):
        raise TimeoutError

    with pytest.raises(TimeoutError):
        play_light(Scenario(**NAMING), range(5), tell=stop)


def test_a_learners_own_player_is_made_for_each_seed():
    drawn_numbers = set()

    class Own(Naming):
        def player(self, setup):
            drawn_numbers.add(setup.random.random())
            return super().player(setup)

    rows = play_light(Scenario(**NAMING | {"learner": Own()}), [1, 2, 3]).rows
    assert rows["error"].null_count() == len(drawn_numbers) == 3
