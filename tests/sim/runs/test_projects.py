"""A user's project: edits to its code are noticed, and moving it does no harm."""

import functools
import json
import shutil
import sys
from pathlib import Path
from typing import Any

import pytest
from small_runs import assert_same_run, small, table

from learning import Naming
from sim import (
    Event,
    InputError,
    Results,
    Scenario,
    SwitchWorld,
    Table,
    explain,
    fork,
    load_scenario,
    resume,
    run,
    stored_scenario,
    sweep,
)
from sim.runs import manifest
from topology import GraphFunction

STUDY = """
from pathlib import Path
import networkx as nx
import rules
from learning import Naming
from sim import Event, Scenario
from topology import GraphFunction

NOTES = str(Path(__file__).parent / "notes.txt")

class Note(Event):
    def apply(self, sim, firing):
        import late.helper
        return f"{rules.rate()} {late.helper.WORD} {Path(NOTES).name}"

graph = GraphFunction(function=lambda seed: nx.cycle_graph(6))
scenario = Scenario(
    learner=Naming(), topology=graph, events=[Note(at_game=1)], games=20, test_games=0
)
"""
MODULES = {
    "study.py": STUDY,
    "rules.py": "from deeper import RATE\n\ndef rate():\n    return RATE\n",
    "deeper.py": "RATE = 1\n",
    "late/__init__.py": "",
    "late/helper.py": "from .words import WORD\n",
    "late/words.py": "WORD = 'a'\n",
    "plots.py": "",
}


def forget_modules():
    for name in "rules", "deeper", "late", "late.helper", "late.words":
        sys.modules.pop(name, None)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    folder = tmp_path / "project"
    (folder / "late").mkdir(parents=True)
    for name, text in MODULES.items():
        (folder / name).write_text(text)
    yield folder
    forget_modules()


def swept(scenario, out, seeds=1, **options):
    """Sweep, and return how many runs were finished already."""
    seen = []
    sweep(scenario, out, seeds=seeds, report=False, progress=seen.append, **{"jobs": 1} | options)
    return seen[0].skipped


@pytest.mark.parametrize("module", ["rules", "deeper", "late.words"])
def test_an_edit_to_an_imported_module_is_noticed(module, project):
    swept(load_scenario(project / "study.py"), project / "out")
    (project / "plots.py").write_text("# Nothing imports this.")
    assert swept(load_scenario(project / "study.py"), project / "out") == 1
    with (project / f"{module.replace('.', '/')}.py").open("a") as file:
        file.write("RATE = 2\n")
    forget_modules()
    with pytest.raises(InputError, match=f"your module {module} has changed"):
        swept(load_scenario(project / "study.py"), project / "out", seeds=2)


def test_a_run_records_the_code_that_it_played_and_not_a_later_edit(project, caplog):
    scenario = load_scenario(project / "study.py")
    swept(scenario, project / "first")
    (project / "deeper.py").write_text("RATE = 22")
    swept(scenario, project / "second")
    assert "imported deeper before your last edit" in caplog.text
    with pytest.raises(InputError, match="your module deeper has changed"):
        swept(scenario, project / "second", seeds=2)


class Layer:
    size = 3

    def forward(self):
        return self.size


class Layered(Naming):
    layer: Any


@pytest.mark.parametrize("layer", [Layer, functools.partial(Layer)])
def test_a_setting_may_hold_a_plain_class(layer, play, monkeypatch):
    scenario = NAMING.changed({"learner": Layered(layer=layer)})
    folder = play(scenario).folder
    assert stored_scenario(folder, code_from=scenario).learner.layer is layer
    monkeypatch.setattr(Layer, "size", 4)
    with pytest.raises(InputError, match="size in Layer has changed"):
        resume(folder, scenario, games=30)


def notebook(source, **variables):
    cell = {"__name__": "__main__", "Event": Event, **variables}
    exec(compile(source, "<cell 1>", "exec"), cell)
    events = [cell["Note"](at_game=1)]
    return Scenario(learner=Naming(), events=events, games=20, test_games=0)


READING = "class Note(Event):\n    def apply(self, sim, firing):\n        return str({})\n"


@pytest.mark.parametrize(
    ("setup", "expression"),
    [
        ("RATES = [0.1, {}]", "RATES[1]"),
        ("RATES = dict(a=dict(b={}))", "RATES['a']"),
        ("import numpy\nRATES = numpy.full(3, {})", "RATES[0]"),
        ("import argparse\nRATES = argparse.Namespace(a={})", "RATES.a"),
        ("class RATES:\n    a = {}", "RATES.a"),
        ("RATES = [lambda: {}]", "RATES[0]()"),
        ("import functools\nR = [{}]\nRATES = functools.cache(lambda: R[0])", "RATES()"),
    ],
)
def test_a_change_of_a_value_that_the_code_reads_is_noticed(setup, expression, tmp_path):
    first, same, other = (
        notebook(f"{setup.format(rate)}\n{READING.format(expression)}") for rate in (1, 1, 2)
    )
    swept(first, tmp_path / "out")
    assert swept(same, tmp_path / "out") == 1
    with pytest.raises(InputError, match=r"the value of \w+ in .* has changed"):
        swept(other, tmp_path / "out", seeds=2)


@pytest.mark.parametrize("jobs", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_what_the_code_itself_changes_is_no_edit(jobs, tmp_path):
    source, seen = READING.format("SEEN.append(sim.game)"), []
    scenario = notebook(source, SEEN=seen)
    swept(scenario, tmp_path / "out", seeds=2)
    assert len(seen) == 2
    assert swept(scenario, tmp_path / "out", seeds=3, jobs=jobs) == 2
    assert swept(notebook(source, SEEN=[]), tmp_path / "out", seeds=3) == 3
    seen.append("by hand")
    with pytest.raises(InputError, match="SEEN"):
        swept(scenario, tmp_path / "out", seeds=3)


@pytest.mark.slow
def test_modules_with_our_names_may_lie_beside_the_script(project):
    for name in "sim", "topology", "learning", "scenarios":
        (project / f"{name}.py").write_text("raise RuntimeError('not this one')")
    swept(load_scenario(project / "study.py"), project / "out", jobs=2)
    assert Results(project / "out").events()["detail"].to_list() == ["1 a notes.txt"]


def test_a_script_survives_a_move(project, tmp_path):
    swept(load_scenario(project / "study.py"), project / "out")
    forget_modules()
    moved = project.rename(tmp_path / "moved")
    assert swept(load_scenario(moved / "study.py"), moved / "out", seeds=2) == 1


def with_files(project, **settings):
    later = SwitchWorld(at_game=50, until_game=150, world=Table(path=project / "data/later.csv"))
    world = Table(path=project / "data/rows.csv")
    return small(world=world, events=[later], games=100, test_games=50).changed(settings)


@pytest.fixture
def files(project):
    (project / "data").mkdir()
    for seed, name in enumerate(["rows", "later", "other"]):
        table(seed=seed).frame.write_csv(project / f"data/{name}.csv")
    return project


@pytest.mark.parametrize("passing_the_script", [False, True])
def test_runs_and_forks_survive_being_moved_twice(passing_the_script, files, play, tmp_path):
    whole = play(with_files(files, games=300))
    run(with_files(files), files / "runs/first", report=False)
    fork(files / "runs/first", files / "runs/fork", {"games": 120}, report=False)
    for games in 200, 300:
        (tmp_path / str(games)).mkdir()
        files = files.rename(tmp_path / str(games) / "renamed")
        scenario = with_files(files) if passing_the_script else None
        assert explain(files / "runs/fork", 110, scenario).game == 110
        results = resume(files / "runs/fork", scenario, games=games, report=False)
    assert_same_run(whole, results)
    assert explain(files / "runs/fork", 10).game == 10
    table(seed=9).frame.write_csv(files / "data/rows.csv")
    with pytest.raises(InputError, match=r"rows\.csv has changed"):
        resume(files / "runs/fork", games=400)


def test_a_fork_without_states_finds_its_moved_parent(files, play, tmp_path):
    whole = play(with_files(files, games=200))
    run(with_files(files), files / "first", report=False)
    fork(files / "first", files / "fork", {"games": 120}, report=False)
    shutil.rmtree(files / "fork/checkpoints")
    assert_same_run(whole, resume(files.rename(tmp_path / "new") / "fork", games=200, report=False))


def test_a_copied_sweep_over_paths_and_its_forks_go_on(files, tmp_path):
    def both(project, seeds):
        vary = {"world.path": [project / "data/rows.csv", project / "data/other.csv"]}
        first = swept(with_files(project), project / "first", seeds, vary=vary)
        longer = with_files(project, games=200)
        forks = swept(longer, project / "forks", seeds, vary=vary, start_from=project / "first")
        return first, forks

    both(files, 1)
    copy = shutil.copytree(files, tmp_path / "copy")
    assert both(copy, 2) == (2, 2)
    assert both(copy, 2) == (4, 4)
    assert len(list(copy.glob("*/runs/*"))) == 8


def test_a_data_set_is_found_in_another_machines_data_folder(play, tmp_path, monkeypatch):
    (tmp_path / "here/wine").mkdir(parents=True)
    table().frame.write_csv(path := tmp_path / "here/wine/rows.csv")
    folder = play(small(world=Table(path=path), games=50)).folder
    monkeypatch.setenv("KOINESIM_DATA", str((tmp_path / "here").rename(tmp_path / "there")))
    assert resume(folder, games=60, report=False).summary["games"] == 60


NAMING = Scenario(learner=Naming(), topology={"agents": 50}, games=20, test_games=0)


@pytest.fixture
def install(monkeypatch):
    """Pretend that these versions are installed."""
    return lambda **own: monkeypatch.setattr(manifest, "_version", lambda name: own.get(name, "1"))


def test_every_version_that_played_a_run_is_kept(install, play, caplog):
    install(numpy="2")
    folder = play(NAMING).folder
    for games in 30, 40:
        install(numpy="3")
        resume(folder, games=games, report=False)
    record = json.loads((folder / "scenario.json").read_text())
    assert [(each["from_game"], each["numpy"]) for each in record["played_by"]] == [
        (0, "2"),
        (20, "3"),
    ]
    assert caplog.text.count("numpy 2 and 3") == 1


def test_versions_of_koinesim_are_pooled_only_when_asked(install, tmp_path):
    install(koinesim="7")
    swept(NAMING, tmp_path / "out")
    install(koinesim="8")
    assert swept(NAMING, tmp_path / "out") == 1
    with pytest.raises(InputError, match=r"koinesim 7 and 8.*mix_versions"):
        swept(NAMING, tmp_path / "out", seeds=2)
    assert swept(NAMING, tmp_path / "out", seeds=2, mix_versions=True) == 1
    assert swept(NAMING, tmp_path / "out", seeds=3) == 2
    install(koinesim="9")
    with pytest.raises(InputError, match="7 and 8 and 9"):
        swept(NAMING, tmp_path / "out", seeds=4)


def test_a_script_of_format_1_is_recognised(tmp_path):
    stored = shutil.copytree(Path(__file__).with_name("format-1") / "script", tmp_path / "project")
    script = (stored / "study.txt").rename(stored / "study.py")
    if sys.version_info[:2] != (3, 11):
        pytest.skip("Format 1 knew a lambda by its bytecode.")
    for games in 40, 50:
        results = resume(stored / "run", load_scenario(script), games=games, report=False)
    assert results.summary["games"] == 50


def test_networkx_may_be_upgraded(play, monkeypatch):
    import networkx as nx

    graph = GraphFunction(function=nx.random_regular_graph, parameters={"d": 3, "n": 20})
    scenario = NAMING.changed({"topology": graph})
    folder = play(scenario).folder
    monkeypatch.setattr(nx, "__version__", "99")
    assert resume(folder, scenario, games=30, report=False).summary["games"] == 30
