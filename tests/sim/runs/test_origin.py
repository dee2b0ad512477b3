"""A run goes on with the graph, split and scale that its folder stored, and stores no more."""

import itertools
import shutil
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import polars as pl
import pytest
from small_runs import assert_same_run, log, small, stored, table

from sim import (
    Classes,
    InputError,
    Table,
    World,
    describe,
    explain,
    fork,
    resume,
    run,
    stored_scenario,
)
from sim.runs.stored_origin import NEW_SENSORS, NEW_SPLIT
from sim.runs.stored_run import StoredRun
from sim.worlds import scale
from sim.worlds import table as table_module
from topology import Contacts, GraphFunction, Network, SmallWorld

CALLS = itertools.count()


def careless(seed):
    graph = nx.gnm_random_graph(8, 14, seed=next(CALLS))
    nx.set_node_attributes(graph, {node: "ab"[node % 2] for node in graph}, "community")
    nx.set_edge_attributes(graph, {edge: 1 + sum(edge) for edge in graph.edges}, "weight")
    nx.set_edge_attributes(graph, dict.fromkeys(list(graph.edges)[:3], 0.25), "loss")
    nx.set_node_attributes(graph, {node: node / 2 for node in range(5)}, "agent")
    return graph


def test_a_graph_that_ignores_its_seed_stays(play, tmp_path, monkeypatch):
    scenario = small(topology=GraphFunction(function=careless, rates={3: 2.0}), games=600)
    runs = []
    for games in 300, 600:
        monkeypatch.setitem(globals(), "CALLS", itertools.count())
        runs.append(play(scenario.changed({"games": games})))
    short, whole = runs
    graph = (short.folder / "graph.parquet").read_bytes()
    forked = fork(short.folder, tmp_path / "fork", {"games": 600}, scenario=scenario, report=False)
    assert_same_run(whole, forked)
    assert_same_run(whole, resume(short.folder, scenario, report=False))
    assert (short.folder / "graph.parquet").read_bytes() == graph


def test_graph_split_and_scale_outlast_a_change_in_how_they_are_made(play, monkeypatch):
    scenario = small(topology=SmallWorld(agents=12, neighbours=4, rewiring=0.5, detect=True))
    whole, short = (play(scenario.changed({"games": games})) for games in (600, 300))
    plan, hold_out = SmallWorld.plan, table_module.hold_out
    monkeypatch.setattr(SmallWorld, "plan", lambda self, _: plan(self, np.random.default_rng(5)))
    monkeypatch.setattr(table_module, "hold_out", lambda *given: hold_out(*given)[::-1])
    fit = scale.Scale.of
    monkeypatch.setattr(scale.Scale, "of", lambda readings, ranked: fit(2 * readings, ranked))
    assert_same_run(whole, resume(short.folder, games=600, report=False))


class Careless(World):
    def load(self, random):
        return replace(table().load(np.random.default_rng(next(CALLS))), divide=None)


def test_a_world_that_cannot_be_given_its_split_is_refused(play):
    scenario = small(world=Careless(), games=50)
    with pytest.raises(InputError, match="no longer has the entities and the split"):
        resume(play(scenario).folder, scenario, games=60)


def of_format_1(name, tmp_path):
    source = Path(__file__).with_name("format-1") / name
    return source, shutil.copytree(source, tmp_path / "run")


@pytest.mark.parametrize("name", ["grounded", "only", "shapes"])
def test_a_finished_run_of_format_1_keeps_its_split_and_scale(name, tmp_path):
    source, folder = of_format_1(name, tmp_path)
    before = pl.read_parquet(source / "worlds/0.parquet")
    before = before.select("entity", "split") if name == "shapes" else before
    for games in 400, 500:
        results = resume(folder, games=games, report=False)
        assert stored(results, "worlds/0").select(before.columns).equals(before)
        assert stored(results, "sensors").equals(pl.read_parquet(source / "sensors.parquet"))
        assert NEW_SPLIT not in results.summary["notices"]
        assert (NEW_SENSORS in results.summary["notices"]) == (name == "shapes")
    engine = StoredRun.open(folder, stored_scenario(folder)).restore(None).engine
    assert engine.sim.stage.catalogue.sensors_table().equals(stored(results, "sensors"))


def test_it_is_explained_with_them_too(tmp_path):
    assert not explain(of_format_1("grounded", tmp_path)[1], 250).warning


@pytest.mark.parametrize("name", ["grounded", "only"])
def test_an_unfinished_one_takes_todays_and_says_so(name, tmp_path):
    _, folder = of_format_1(name, tmp_path)
    shutil.rmtree(folder / "worlds")
    for file in "summary.json", "sensors.parquet", "agents.parquet":
        (folder / file).unlink()
    today = run(stored_scenario(folder), tmp_path / "today", report=False)
    for games in 400, 500:
        results = resume(folder, games=games, report=False)
        for table_name in "worlds/0", "sensors":
            assert stored(results, table_name).equals(stored(today, table_name))
        assert NEW_SPLIT in results.summary["notices"]
        assert results.summary["tested_on_seen_rows"] == (name == "only")


def test_simulated_sensors_of_format_1_give_todays_readings(tmp_path):
    source, folder = of_format_1("shapes", tmp_path)
    today = run(stored_scenario(folder), tmp_path / "today", report=False)
    assert NEW_SENSORS not in today.summary["notices"]
    told = []
    forked = fork(folder, tmp_path / "fork", {"games": 600}, report=False)
    longer = resume(folder, games=600, report=False, progress=told.append)
    assert NEW_SENSORS in told[0].notices
    assert NEW_SENSORS in forked.summary["notices"]
    assert log(forked).equals(log(longer))
    before = pl.read_parquet(source / "games/000000000000.parquet", columns=["speaker", "word"])
    assert stored(longer, "games/000000000000").select(before.columns).head(300).equals(before)
    readings = stored(longer, "worlds/0").drop("split")
    assert readings.equals(stored(today, "worlds/0").drop("split"))


def private(**columns):
    return table().frame.with_columns(
        patient=pl.format("Jane Doe {}", pl.int_range(pl.len())),
        record=pl.int_range(pl.len()) * 7 + 123_456,
        label=pl.int_range(pl.len()) % 4,
        **columns,
    )


@pytest.mark.parametrize(
    "world",
    [
        Table(frame=private(), drop=["patient", "record"]),
        Table(frame=private(), columns=["a", "b"], labels=["label"]),
        Table(frame=private(), drop=["record"]),  # Names are left out without being asked.
        Classes(frame=private(), drop=["patient", "record"], only=[0, 1, 3]),
    ],
)
def test_a_folder_has_only_what_its_run_uses(world, play, tmp_path):
    whole, short = (play(small(world=world, games=games)) for games in (200, 100))
    (kept,) = map(pl.read_parquet, short.folder.glob("inputs/*"))
    assert not {"patient", "record"} & set(kept.columns)
    if isinstance(world, Classes):
        assert kept.filter(label=2)["a"].is_null().all()
    assert describe(stored_scenario(short.folder)) == describe(small(world=world, games=100))
    assert_same_run(whole, resume(short.folder, games=200, report=False))
    assert log(play(stored_scenario(whole.folder))).equals(log(whole))


@pytest.mark.parametrize(("kind", "pairs"), [(Network, "edges"), (Contacts, "contacts")])
def test_nor_has_it_the_unused_columns_of_a_network(kind, pairs, play):
    met = pl.DataFrame({"time": [1, 2], "source": [*"ab"], "target": [*"bc"], "ward": [*"xy"]})
    nodes = pl.DataFrame({"label": [*"abc"], "patient": [*"pqr"], "age": [30, 40, 50]})
    scenario = small(topology=kind(**{pairs: met}, nodes=nodes), games=100)
    short = play(scenario.changed({"games": 50}))
    kept = {name for path in short.folder.glob("inputs/*") for name in pl.read_parquet_schema(path)}
    assert kept & {"ward", "patient", "age"} == {"age"}
    assert_same_run(play(scenario), resume(short.folder, games=100, report=False))


def test_a_frame_that_a_function_holds_is_not_stored(play):
    people = private()
    topology = GraphFunction(function=lambda seed: nx.path_graph(len(people) // 50))
    folder = play(small(topology=topology, games=50)).folder
    assert [pl.read_parquet(path).columns for path in folder.glob("inputs/*")] == [[*"abcd"]]


def test_a_fork_of_format_1_leaves_dropped_columns_behind(tmp_path):
    parent = Path(__file__).with_name("format-1") / "only"
    assert "patient" in pl.read_parquet(next(parent.glob("inputs/*"))).columns
    folder = fork(parent, tmp_path / "fork", {"games": 400}, report=False).folder
    assert not any("patient" in pl.read_parquet(path) for path in folder.glob("inputs/*"))
    assert resume(folder, games=500, report=False).summary["games"] == 500
