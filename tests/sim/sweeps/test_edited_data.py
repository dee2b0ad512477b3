"""A sweep never pools runs from before and after an edit to data that the user's code reads."""

import time
from pathlib import Path

import networkx as nx
import numpy as np
import polars as pl
import pytest

from learning import Naming
from sim import InputError, LearningOff, Scenario, resume, run, start, sweep
from topology import GraphFunction

RING, STAR = "0,1\n1,2\n2,3\n3,0\n", "0,1\n0,2\n0,3\n"


def through_networkx(seed):
    return nx.read_edgelist("data.csv", delimiter=",")


def through_polars(seed):
    return nx.Graph(pl.read_csv("data.csv", has_header=False).rows())


def keeping_count(seed):
    count = Path("count.txt")
    count.write_text(count.read_text() + "." if count.exists() else ".")
    return nx.cycle_graph(4)


def through_scratch_file(seed):
    time.sleep(0.03)  # A file's times are coarse.
    pl.DataFrame({"a": [seed] * 3, "b": ["x", "y", "z"]}).write_csv("g.csv", include_header=False)
    return nx.read_edgelist("g.csv", delimiter=",")


def through_another_spelling(seed):
    nx.write_edgelist(nx.star_graph([seed, "x", "y", "z"]), "g.txt")
    return nx.read_edgelist(Path("g.txt").resolve())


def replacing_a_cache(seed):
    cache = Path("cache.txt")
    Path("draft.txt").write_text(cache.read_text() + "." if cache.exists() else ".")
    Path("draft.txt").replace(cache)
    return nx.star_graph(3)


def timetabled(sim):
    yield sim.env.timeout(0.1)
    sim.fire(LearningOff(for_games=len(Path("data.csv").read_text())))


class Primed(Naming):
    def start(self, setup):
        np.loadtxt("data.csv", delimiter=",")
        return super().start(setup)


def swept(seeds, **settings):
    scenario = Scenario(**{"learner": Naming(), "games": 20, "test_games": 0} | settings)
    return sweep(scenario, "out", seeds=seeds, jobs=1, report=False).table()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"topology": GraphFunction(function=through_networkx)}, "file data.csv, which your code"),
        ({"topology": GraphFunction(function=through_polars)}, "another graph for seed 1"),
        ({"processes": [timetabled]}, "file data.csv, which your code"),
        ({"learner": Primed()}, "file data.csv, which your code"),
    ],
)
def test_an_edit_is_refused_until_it_is_undone(settings, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data.csv").write_text(RING)
    swept(1, **settings)
    Path("data.csv").write_text(STAR)
    for seeds in 1, 2:
        with pytest.raises(InputError, match=message):
            swept(seeds, **settings)
    Path("data.csv").write_text(RING)
    assert swept(2, **settings)["seed"].to_list() == [1, 2]


def test_a_file_that_the_code_writes_is_no_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    topology = GraphFunction(function=keeping_count)
    swept(1, topology=topology)
    assert swept(2, topology=topology)["graph.edges"].to_list() == [4, 4]


def test_an_edit_during_a_sweep_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data.csv").write_text(RING)
    topology = GraphFunction(function=through_networkx)
    scenario = Scenario(learner=Naming(), topology=topology, games=20, test_games=0)

    def edit(progress):
        Path("data.csv").write_text(STAR if progress.finished else RING)

    with pytest.raises(InputError, match="changed while the sweep played"):
        sweep(scenario, "out", seeds=2, jobs=1, report=False, progress=edit)


@pytest.mark.parametrize(
    "function", [through_scratch_file, through_another_spelling, replacing_a_cache]
)
def test_a_scratch_file_is_no_input_however_it_is_written(function, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    swept(3, topology=GraphFunction(function=function))
    assert swept(4, topology=GraphFunction(function=function))["graph.edges"].to_list() == [3] * 4


def test_what_is_read_while_watching_a_run_is_no_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    notes, data = Path("notes.txt"), Path("data.csv")
    notes.write_text("before")
    data.write_text(RING)
    scenario = Scenario(learner=Naming(), processes=[timetabled], games=40, test_games=0)
    run(scenario, "watched", report=False, progress=lambda _: notes.read_text())
    live = start(scenario, "stepped").run(30)
    notes.read_text()
    live.finish(report=False)
    notes.write_text("after")
    for folder in "watched", "stepped":
        data.write_text(STAR)
        with pytest.raises(InputError, match=r"file data\.csv, which your code"):
            resume(folder, scenario, games=50, report=False)
        data.write_text(RING)
        assert resume(folder, scenario, games=50, report=False).summary["games"] == 50


@pytest.mark.parametrize("function", [through_networkx, through_polars])
def test_from_another_folder_a_relative_path_is_named(function, tmp_path, monkeypatch):
    scenario = Scenario(learner=Naming(), topology=GraphFunction(function=function), games=20)
    options = {"out": tmp_path / "out", "jobs": 1, "report": False}
    monkeypatch.chdir(tmp_path)
    Path("data.csv").write_text(RING)
    sweep(scenario, seeds=1, **options)
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    with pytest.raises(InputError, match=r"(?s)data\.csv.*current folder, .*elsewhere"):
        sweep(scenario, seeds=2, **options)
    monkeypatch.chdir(tmp_path)
    assert sweep(scenario, seeds=2, **options).table()["seed"].to_list() == [1, 2]


def with_attributes(seed):
    graph = nx.gnm_random_graph(8, 20, seed=seed, directed=True)
    nx.set_node_attributes(graph, {node: "ab"[node % 2] for node in graph}, "community")
    nx.set_node_attributes(graph, {node: node / 3 for node in range(5)}, "age")
    nx.set_edge_attributes(graph, dict.fromkeys(list(graph.edges)[:3], 0.1), "loss")
    return graph


def test_a_stored_graph_with_gaps_in_its_attributes_is_recognised(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    topology = GraphFunction(function=with_attributes)
    swept(1, topology=topology)
    assert swept(2, topology=topology)["graph.edges"].to_list() == [20, 20]
