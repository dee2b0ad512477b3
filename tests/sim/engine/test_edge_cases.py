"""Moments, rules and settings at their edges."""

import polars as pl
import pytest
from small_runs import assert_same_run, log, small, stored, table

from learning import Learner
from sim import (
    Evaluate,
    InputError,
    Intelligibility,
    LearningOff,
    RemoveAgents,
    Scenario,
    SensorFailure,
    Stop,
    SwitchWorld,
    Table,
    Who,
    check,
    explain,
    fork,
    resume,
)
from sim.folder import log_parts


def test_rounding_neither_adds_a_repeat_nor_loses_the_last(play):
    events = [
        LearningOff(name="off", at_time=0, every=0.7, until_time=2.1),  # 3 * 0.7 < 2.1
        Evaluate(name="look", at_time=0, every=1.1, games=10),  # 3 * 1.1 > 3.3
    ]
    names = stored(play(small(games=None, duration=3.3, events=events)), "events")["name"].to_list()
    assert (names.count("off"), names.count("look")) == (3, 4)


def test_a_run_that_ends_by_its_games_has_not_reached_its_duration(play):
    events = [LearningOff(at_game=5), Evaluate(name="late", at_time=900, games=10)]
    results = play(small(games=50, duration=900, events=events))
    assert "late" not in stored(results, "evaluations")["name"]
    assert "before the event late" in results.summary["notices"][-1]


def test_endless_repeats_are_refused_among_other_events():
    events = [RemoveAgents(at_game=5, who=Who(count=1)), LearningOff(at_time=1, every=1e-300)]
    with pytest.raises(InputError, match="Lengthen `every`"):
        check(small(events=events))


def test_named_sensors_are_checked_by_moment_and_not_by_place_in_the_list():
    switch = SwitchWorld(at_game=500, world=table("xyz"))
    check(small(events=[SensorFailure(at_game=600, sensors=["x"]), switch]))
    with pytest.raises(InputError, match="after the switch"):
        check(small(events=[switch, SensorFailure(at_game=400, sensors=["x"])]))


def test_an_event_that_passed_its_check_does_not_block_a_resume(play, interrupt):
    scenario = small(events=[SensorFailure(at_time=560)])  # 3,000 games end near time 500.
    assert_same_run(play(scenario), resume(interrupt(scenario, at=[2990]), report=False))


def test_an_evaluation_of_nobody_is_null(play):
    events = [Intelligibility(who=Who(count=1))]
    row = stored(play(small(games=50, events=events)), "evaluations").row(0, named=True)
    assert (row["games"], row["success"]) == (0, None)


class Echo(Learner):
    """Has a `play_block`, as learners of version 0.2 could."""

    default_world = None

    def start(self, setup):
        return {}

    def speak(self, state, turn):
        return turn.agent

    def interpret(self, state, turn, word):
        return 0

    def align(self, state, turn, word, outcome):
        pass

    def play_block(self, state, block, played):
        raise AssertionError("only the steps are called")


def test_a_learner_with_a_play_block_plays_by_its_steps(play):
    results = play(small(learner=Echo(), world=None, games=700))
    assert results.summary["engine"] == "messages"
    assert log(results)["word"].to_list() == log(results)["speaker"].to_list()


def test_a_run_stops_when_the_inventory_has_held(play):
    rule = Stop(metric="inventory", above=9, window=300)
    results = play(small(stop=rule, window=100))
    games = log(play(small()))

    def inventory(end):
        turns = games[:end].group_by("speaker").agg(pl.col("word").tail(50))["word"].to_list()
        sizes = [len(set(words) - {None}) for words in turns if len(words) == 50]
        return sum(sizes) / len(sizes) if len(sizes) == 6 else 0

    held = (n for n in range(300, 3000, 100) if all(inventory(n - k) >= 9 for k in (0, 100, 200)))
    assert (results.summary["ended"], results.summary["games"]) == ("stop", next(held))


def test_a_fork_cannot_watch_inventories_that_were_not_counted(play, tmp_path):
    rule = Stop(metric="inventory", below=5)
    with pytest.raises(InputError, match="only if its parent did"):
        fork(play(small(games=50)).folder, tmp_path / "fork", {"games": 99, "stop": rule})


def test_an_evaluation_in_a_fork_does_not_delay_the_stop(play, tmp_path):
    scenario = small(stop=Stop(above=0, window=1000), window=100)
    changes = {"games": 3000, "events": [Evaluate(games=10)]}
    parent = play(scenario.changed({"games": 500})).folder
    assert fork(parent, tmp_path / "fork", changes, report=False).summary["games"] == 1000


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"seed": True}, "`seed` takes a number"),
        ({"channel": {"loss": True}}, "`loss` takes a number"),
        ({"learner": {"initial_score": True}}, "`initial_score` takes a number"),
        ({"events": [{"kind": "sensor-failure", "every": True}]}, "`every` takes a number"),
        ({"games": "9" * 400 + " per agent"}, "whole number of games"),
        ({"games": "1__0 per agent"}, "whole number of games"),
        ({"stop": {"above": 0.9, "below": 0.1}}, "can never hold"),
    ],
)
def test_a_setting_is_not_bent_into_a_number(settings, message):
    with pytest.raises(InputError, match=message):
        Scenario.of(settings)


def test_a_single_label_may_be_any_number():
    assert Who(labels=2.5).labels == ("2.5",)


def test_a_concept_is_explained_in_the_datas_own_units(play):
    frame = table().frame.with_columns(pl.col("a") * 500 + 100, e=(pl.col("b") > 0.5).cast(str))
    frame = frame.with_columns(pl.col("e").replace({"true": "high", "false": "low"}))
    story = explain(play(small(world=Table(frame=frame), games=50)).folder, 0)
    topic, text = story.scene.row(story.topic, named=True), "\n".join(story.listener.changes)
    assert f"mean {topic['a']:.4g}" in text
    assert f"({topic['e']} 1)" in text


def test_a_replay_that_differs_from_the_log_says_so(play):
    results = play(small(games=50))
    assert "Warning" not in str(explain(results.folder, 9))
    log(results).with_columns(pl.col("word") + 1).write_parquet(log_parts(results.folder)[0])
    assert "differs from the log" in str(explain(results.folder, 9))
