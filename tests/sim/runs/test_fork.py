"""Burn in once, and compare many futures."""

import shutil

import pytest
from polars.testing import assert_frame_equal
from small_runs import assert_same_run, log, small, stored, table

from sim import (
    Channel,
    Evaluate,
    InputError,
    LearningOff,
    SensorFailure,
    Sensors,
    SwitchWorld,
    complete,
    fork,
    resume,
    status,
)
from sim.runs.checkpoints import checkpoints, fork_point
from topology import SmallWorld


@pytest.fixture
def branch(tmp_path):
    return lambda parent, **changes: fork(
        parent.folder, tmp_path / "fork", {"games": 3000} | changes, report=False
    )


@pytest.mark.parametrize("channel", [Channel(), Channel(latency=0.5, loss=0.1)])
def test_a_fork_that_changes_nothing_equals_the_unbroken_run(channel, play, branch):
    scenario = small(channel=channel, window=100, events=[Evaluate(every=700, games=50)])
    parent = play(scenario.changed({"games": 1500}))
    child, whole = branch(parent), play(scenario)
    shutil.rmtree(parent.folder)
    assert_same_run(whole, child)
    assert_frame_equal(whole.curves(), child.curves())


@pytest.mark.parametrize(
    "event", [SensorFailure(at_game=1500), SwitchWorld(at_game=1500, world=table("axy", seed=1))]
)
def test_a_fork_with_an_event_equals_a_run_that_always_had_it(event, play, branch):
    assert_same_run(play(small(events=[event])), branch(play(small(games=1500)), events=[event]))


def test_a_fork_takes_another_channel(play, branch):
    lost = log(branch(play(small(games=1500)), channel=Channel(loss=0.5)))["outcome"] == "lost"
    assert lost[:1500].sum() == 0
    assert lost[1500:].mean() == pytest.approx(1 - 0.5**3, abs=0.05)


def test_a_new_seed_changes_only_future_draws(play, branch):
    scenario = small(topology=SmallWorld(agents=12, rewiring=0.5), sensors=Sensors(count=2))
    whole, child = play(scenario), branch(play(scenario.changed({"games": 1500})), seed=7)
    assert_frame_equal(log(whole)[:1500], log(child)[:1500])
    assert (log(whole)["speaker"] == log(child)["speaker"])[1500:].mean() < 0.2
    assert log(child)["time"].is_sorted()
    for name in "graph", "worlds/0":
        assert_frame_equal(stored(whole, name), stored(child, name))
    assert set(stored(whole, "concepts")["channel"]) == set(stored(child, "concepts")["channel"])
    assert not set(stored(child, "evaluations/test")["topic"]) & set(log(child)["topic"])


def test_a_past_switch_of_world_outlives_its_event(play, branch):
    switch = SwitchWorld(at_game=500, world=table("xyz", seed=1))
    child = branch(play(small(games=1500, events=[switch])), events=[])
    assert_frame_equal(log(play(small(events=[switch]))), log(child))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"topology.agents": 9}, "A fork can change only"),
        ({"games": 1000}, "already played 1,500"),
        ({"events": []}, "still in force"),
        ({"events.0.who.count": 2}, "already fired"),
        ({"events.0.until_game": 1200}, "before the saved state"),
        ({"events.1.at_game": 1400}, "can never fire"),
    ],
)
def test_a_fork_cannot_rewrite_the_past(changes, message, play, branch, tmp_path):
    events = [LearningOff(at_game=1000, until_game=2000), SensorFailure(at_game=10)]
    with pytest.raises(InputError, match=message):
        branch(play(small(games=1500, events=events)), **changes)
    assert not (tmp_path / "fork").exists()


def test_a_fork_killed_while_copying_is_completed(play, branch):
    child = branch(play(small(games=1500)))
    for path in [
        *checkpoints(child.folder),
        fork_point(child.folder),
        *child.folder.glob("games/*"),
    ]:
        path.unlink()
    (child.folder / "summary.json").unlink()
    assert_same_run(play(small()), resume(child.folder, report=False))


def test_a_fork_is_stale_once_its_parent_has_moved_on(play, tmp_path):
    parent, folder = play(small(games=1500)).folder, tmp_path / "fork"
    complete(small(), folder, parent=parent)
    assert status(small(), folder, parent=parent) == "finished"
    resume(parent, games=1600, report=False)
    with pytest.raises(InputError, match="another saved state"):
        status(small(), folder, parent=parent)
