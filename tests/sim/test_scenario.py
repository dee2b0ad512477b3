"""Building, changing and refusing scenarios."""

import json

import networkx as nx
import pytest
from small_runs import small, table

from learning import Naming
from sim import InputError, Scenario, SensorFailure, describe, run, stored_scenario
from topology import Ring, SmallWorld


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gmaes": 5}, "'gmaes'. Did you mean 'games'"),
        ({"topology": {"agnets": 5}}, "topology: .*Did you mean 'agents'"),
        ({"topology": {"kind": "smallworld"}}, "Did you mean 'small-world'"),
        ({"topology": {"agents": 1}}, "topology.agents = 1"),
        ({"channel": {"loss": 1.5}}, "channel.loss = 1.5: .*less than or equal to 1"),
        ({"channel": {"latency": float("nan")}}, "channel.latency = nan"),
        ({"sensors": {"noise": float("inf")}}, "sensors.noise = inf"),
        ({"games": -1}, "games = -1: give a whole number"),
        ({"games": float("nan")}, "games = nan"),
        ({"games": "9 per person"}, "per agent"),
        ({"world": {"path": "x.csv"}}, "world: `kind` is missing"),
        ({"events": [{"kind": "sensor-failure"}]}, "events.0: say when"),
        ({"events": [{"kind": "commit", "at_game": 1, "who": {"cuont": 1}}]}, "events.0.who"),
        ({"stop": {"metric": "sucess", "above": 0.9}}, "Did you mean 'success'"),
        ({"stop": {"above": 95}}, "fraction"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        Scenario.of(settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"games": 0}, "games"),
        ({"world": table(rows=20).model_copy(update={"test_share": 0})}, "test"),
        ({"sensors": {"count": 5}}, "sensors.count"),
        ({"test_games": 10**9}, "test_games"),
        ({"community_worlds": {"north": table()}}, "community_worlds"),
    ],
)
def test_a_run_that_cannot_work_leaves_no_folder(settings, message, tmp_path):
    with pytest.raises(InputError, match=message):
        run(small(**settings), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_changes_reach_nested_settings_and_keep_the_rest():
    scenario = Scenario(
        topology=SmallWorld(agents=50, rewiring=0.3), events=[SensorFailure(at_game=5)]
    )
    changed = scenario.changed({"topology.agents": 20, "events.0.who.count": 2, "stop.above": 0.9})
    assert changed.topology == SmallWorld(agents=20, rewiring=0.3)
    assert (changed.events[0].at_game, changed.events[0].who.count) == (5, 2)
    assert changed.stop.above == 0.9
    assert scenario.changed({"topology.kind": "ring"}).topology == Ring(agents=50)


def test_the_default_world_and_length_follow_other_settings():
    assert Scenario().world.kind == "shapes"
    assert Scenario().changed({"learner.kind": "neural"}).world.kind == "classes"
    assert Scenario().changed({"learner": Naming()}).world is None
    assert Scenario().changed({"duration": 5}).games is None


def test_paths_are_relative_to_the_base(tmp_path):
    world = {"kind": "table", "path": "data.csv"}
    switch = {"kind": "switch-world", "at_game": 1, "world": world}
    scenario = Scenario.of({"world": world, "events": [switch]}, base=tmp_path)
    assert scenario.world.path == scenario.events[0].world.path == tmp_path / "data.csv"


def test_a_folder_gives_back_its_scenario_with_frames_and_graphs(play):
    scenario = small(topology=nx.grid_2d_graph(2, 3), events=[SensorFailure(at_game=5)], games=50)
    results = play(scenario)
    assert describe(stored_scenario(results.folder)) == describe(scenario)
    manifest = json.loads((results.folder / "scenario.json").read_text())
    assert manifest["scenario"]["channel"]["loss"] == 0
    assert {"koinesim", "numpy", "simpy"} <= set(manifest["versions"])


def test_a_used_folder_is_never_overwritten(play, tmp_path, monkeypatch):
    first = play(small(games=50))
    with pytest.raises(InputError, match="already holds a run"):
        run(small(), first.folder)
    (tmp_path / "notes.txt").write_text("mine")
    for out in tmp_path, tmp_path / "notes.txt":
        with pytest.raises(InputError, match="other files"):
            run(small(), out)
    assert (tmp_path / "notes.txt").read_text() == "mine"
    monkeypatch.chdir(tmp_path)
    assert len({run(small(games=50), report=False).folder for _ in range(3)}) == 3


def test_short_forms_mean_the_long_ones():
    failure, frame = SensorFailure(at_game=1, sensors=1), table().frame
    assert Scenario(events=failure).events == (failure,)
    assert Scenario(world=frame).world.frame.equals(frame)
    assert Scenario().changed({"topology": "ring", "topology.agents": 5}).topology == Ring(agents=5)
    with pytest.raises(ValueError, match=r"Write Naming\(\)"):
        Scenario(learner=Naming)
