"""A run goes on only with the history that it had."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from small_runs import assert_same_run, small

from learning import Naming
from sim import (
    ChangeChannel,
    Evaluate,
    InputError,
    LearningOff,
    Scenario,
    Stop,
    When,
    check,
    fork,
    resume,
    stored_scenario,
)
from sim.runs.checkpoints import checkpoints
from topology import SmallWorld

NAMING = Scenario(
    learner=Naming(stop_at_consensus=False),
    topology=SmallWorld(agents=20, neighbours=4, rewiring=0.3),
    games=6000,
    window=100,
    test_games=0,
)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def luck(monkeypatch, value):
    """Stand in for chance that does not come from `sim.random`."""
    monkeypatch.setenv("LUCK", str(value))


def drawn():
    import os

    return int(os.environ["LUCK"])


def early_outage(sim):
    yield sim.env.timeout(100 + drawn())
    sim.fire(ChangeChannel(loss=1, for_time=5))
    yield sim.env.timeout(1e6)


def late_alarm(sim):
    yield sim.env.timeout(1e6 + drawn())


def silent_pause(sim):
    yield sim.env.timeout(250)
    sim.paused.set([drawn()], True)
    yield sim.env.timeout(1e6)


@pytest.mark.parametrize(
    ("process", "what"),
    [(early_outage, "events"), (late_alarm, "wait for"), (silent_pause, "who learn")],
)
def test_a_process_that_leaves_the_last_games_alone_must_repeat_too(
    process, what, play, tmp_path, monkeypatch
):
    luck(monkeypatch, 1)
    scenario = NAMING.changed({"processes": [process]})
    folder = play(scenario).folder
    before = contents(folder)
    luck(monkeypatch, 2)
    with pytest.raises(InputError, match=f"{what} differ: a process does not repeat"):
        resume(folder, scenario, games=7000)
    with pytest.raises(InputError, match="does not repeat"):
        fork(folder, tmp_path / "fork", {"games": 7000}, scenario=scenario)
    assert contents(folder) == before
    luck(monkeypatch, 1)
    longer = resume(folder, scenario, games=7000, report=False)
    assert_same_run(longer, play(scenario.changed({"games": 7000})))


def require_refusal(folder, tmp_path, match):
    before = contents(folder)
    with pytest.raises(InputError, match=match):
        resume(folder, games=7000)
    with pytest.raises(InputError, match=match):
        fork(folder, tmp_path / "fork", {"games": 7000})
    assert contents(folder) == before


@pytest.mark.parametrize(
    "edit",
    [
        lambda record: record["scenario"].update(seed=2),
        lambda record: record["scenario"]["channel"].update(loss=0.5),
        lambda record: record["scenario"]["learner"].update(stop_at_consensus=True),
        lambda record: record.update(origin_seed=2),
    ],
)
def test_an_edited_record_is_refused(edit, play, tmp_path):
    path = play(NAMING).folder / "scenario.json"
    record = json.loads(path.read_text())
    path.write_text(json.dumps(record, sort_keys=True))  # Its layout means nothing.
    assert stored_scenario(path.parent).seed == 1
    edit(record)
    path.write_text(json.dumps(record))
    require_refusal(path.parent, tmp_path, r"scenario\.json has been edited")


def test_so_is_one_from_before_records_had_a_checksum(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("format-2") / "naming", tmp_path / "old")
    record = json.loads((folder / "scenario.json").read_text())
    record["scenario"]["seed"] += 1
    (folder / "scenario.json").write_text(json.dumps(record))
    require_refusal(folder, tmp_path, r"scenario\.json has been edited")


@pytest.mark.parametrize(
    ("pattern", "column", "edit"),
    [
        ("graph.parquet", "weight", pl.col("weight") * 2),
        ("founders.parquet", "label", pl.col("label").reverse()),
        ("games/*", "speaker", pl.col("listener")),
        ("evaluations/0*", "speaker", pl.col("listener")),
        ("inputs/*", "a", pl.col("b")),
    ],
)
def test_an_edited_table_is_named(pattern, column, edit, play, tmp_path):
    scenario = small(topology=NAMING.topology, games=300, events=[Evaluate(at_game=9, games=50)])
    folder = play(scenario).folder
    path = min(folder.glob(pattern))
    original = path.read_bytes()
    pl.read_parquet(original).with_columns(edit.alias(column)).write_parquet(path)
    require_refusal(folder, tmp_path, f"{path.name}.*edited")
    path.write_bytes(original)
    assert resume(folder, games=400, report=False).summary["games"] == 400


def test_a_graph_that_is_gone_is_not_drawn_again(play, tmp_path):
    folder = play(NAMING).folder
    for name in "graph", "founders":
        (folder / f"{name}.parquet").unlink()
    require_refusal(folder, tmp_path, r"graph\.parquet is missing")


@pytest.mark.parametrize("name", ["scenario.json", "origin.npz", "checkpoint"])
def test_a_file_of_another_run_is_refused(name, play, tmp_path):
    scenario = NAMING.changed({"keep_log": False, "topology.kind": "full"})
    own, other = (play(scenario.changed({"seed": seed})).folder for seed in (1, 2))
    name = checkpoints(own)[-1].relative_to(own) if name == "checkpoint" else name
    shutil.copyfile(other / name, own / name)
    require_refusal(own, tmp_path, "of different runs")


@pytest.mark.parametrize(
    "changes",
    [
        {"events": [LearningOff(at_game="fork")]},
        {"events": [LearningOff(when=When(above=0.1, window=50))]},
        {"seed": 2},
        {"channel.loss": 0.2},
        {"stop": Stop(above=0.2, window=50)},
    ],
)
def test_settings_that_began_at_a_fork_are_not_played_from_the_start(changes, play, tmp_path):
    parent = play(NAMING.changed({"games": 500})).folder
    child = fork(parent, tmp_path / "child", changes | {"games": 900}, report=False)
    grandchild = fork(child.folder, tmp_path / "grandchild", {"games": 1000}, report=False)
    for folder in child.folder, grandchild.folder:
        for use in play, check:
            with pytest.raises(InputError, match="another history"):
                use(stored_scenario(folder).changed({"test_games": 0}))
    scenario = stored_scenario(child.folder)
    assert_same_run(child, fork(parent, tmp_path / "again", scenario=scenario, report=False))
    assert_same_run(grandchild, resume(child.folder, scenario, games=1000, report=False))
    assert check(Scenario(**dict(scenario))) == check(NAMING)


def test_a_fork_that_only_adds_to_the_future_is_played_from_the_start(play, tmp_path):
    parent = play(NAMING.changed({"games": 500})).folder
    changes = {"games": 900, "events": [LearningOff(at_game=500, for_games=100)]}
    child = fork(parent, tmp_path / "child", changes, report=False)
    assert_same_run(child, play(stored_scenario(child.folder)))
