"""Sweeps that keep rows, designs, and playing a row again."""

import os
import subprocess
import sys
import threading

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from watching_sweeps import until

from learning import Naming
from sim import Commit, GraphFile, InputError, Scenario, SweepFailed, load_scenario, replay, sweep
from sim.light_folder import append, planned_runs, read_curves, read_rows
from sim.progress import RunNote
from topology import Full

SCENARIO = Scenario(learner=Naming(), topology=Full(agents=8), games=200, test_games=0)
HERE = {"jobs": 1, "report": False}
SCRIPT = """
import os
import subprocess
import sys
from pathlib import Path

import networkx as nx

from learning import Naming
from sim import Scenario
from topology import GraphFunction

def ring(seed):
    size = int(Path({size!r}).read_text())
    if int(os.environ.get("BROKEN", 0)) and seed % 2:
        raise ValueError("an odd seed")
    return nx.cycle_graph(size)

scenario = Scenario(learner=Naming(), topology=GraphFunction(function=ring), games=60, test_games=0)
"""


def assert_same(light, whole):
    columns = whole.table().drop("folder").columns
    assert light.table().select(columns).rows() == whole.table().select(columns).rows()


def progress_of(*arguments, **options):
    states = []
    sweep(*arguments, progress=states.append, **HERE, **options)
    return states[-1]


@pytest.fixture
def script(tmp_path):
    (tmp_path / "size.txt").write_text("6")
    (tmp_path / "own.py").write_text(SCRIPT.format(size=str(tmp_path / "size.txt")))
    return tmp_path / "own.py"


@pytest.mark.parametrize("jobs", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_rows_and_curves_equal_those_of_whole_runs(tmp_path, jobs):
    design = pl.DataFrame({"topology.agents": [6, 9, 6], "learner.beta": [0.5, 1, 0.5]})
    plan = {"seeds": [4, 2], "design": design, "conditions": {"a": {}, "b": {"channel.loss": 0.2}}}
    whole = sweep(SCENARIO, tmp_path / "whole", **plan, **HERE)
    light = sweep(SCENARIO, tmp_path / "light", keep="curves", jobs=jobs, report=False, **plan)
    assert light.table().height == 8
    assert_same(light, whole)
    curves = planned_runs(light.folder).join(read_curves(light.folder), ["point", "seed"])
    expected = whole.curves()
    assert_frame_equal(curves.select(expected.columns), expected, check_row_order=False)


def test_it_grows_by_seeds_and_values_and_keeps_what_is_not_asked_for(tmp_path):
    def skipped(seeds, agents, scenario=SCENARIO):
        vary = {"topology.agents": agents}
        return progress_of(scenario, tmp_path, keep="summary", seeds=seeds, vary=vary).skipped

    assert skipped(2, [6]) == 0
    assert skipped(3, [9, 6]) == 2
    assert skipped(3, [9], SCENARIO.changed({"games": 50})) == 0
    assert skipped([3, 1], [6, 9]) == 4
    assert read_rows(tmp_path).height == 9
    assert len(list((tmp_path / "rows").iterdir())) == 1


def test_a_stopped_sweep_keeps_its_rows_and_goes_on(tmp_path):
    def stop(state):
        if state.finished:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sweep(SCENARIO, tmp_path / "light", keep="summary", seeds=4, progress=stop, **HERE)
    assert progress_of(SCENARIO, tmp_path / "light", keep="summary", seeds=4).skipped == 1
    light = sweep(SCENARIO, tmp_path / "light", keep="summary", seeds=4, **HERE)
    assert_same(light, sweep(SCENARIO, tmp_path / "whole", seeds=4, **HERE))


@pytest.mark.slow
def test_a_killed_sweep_ends_with_the_rows_of_an_unbroken_one(tmp_path, script):
    out = tmp_path / "killed"
    call = "sweep(load_scenario(sys.argv[1]), sys.argv[2], seeds=10**7, keep='summary', **{})"
    code = f"import sys; from sim import load_scenario, sweep; {call.format(HERE)}"
    with subprocess.Popen([sys.executable, "-c", code, script, out]) as process:
        try:
            until(lambda: list(out.glob("rows/0*.parquet")))
        finally:
            process.kill()
    saved, scenario = read_rows(out).height, load_scenario(script)
    assert progress_of(scenario, out, keep="summary", seeds=saved + 2).skipped == saved
    seeds = [1, saved, saved + 2]
    light = sweep(scenario, out, keep="summary", seeds=seeds, **HERE)
    assert_same(light, sweep(scenario, tmp_path / "whole", seeds=seeds, **HERE))


def test_no_row_is_kept_of_an_input_file_that_was_edited_meanwhile(tmp_path):
    (edges := tmp_path / "edges.csv").write_text("source,target\na,b\nb,c\n")
    scenario = SCENARIO.changed({"topology": GraphFile(path=edges)})

    def edit(_):
        edges.write_text("source,target\na,b\nb,c\nc,d\n")

    with pytest.raises(InputError, match="changed while the sweep played"):
        sweep(scenario, tmp_path / "out", keep="summary", seeds=2, progress=edit, **HERE)
    assert read_rows(tmp_path / "out").is_empty()


@pytest.mark.parametrize("jobs", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_light_run_tells_the_page_that_it_is_testing(tmp_path, jobs):
    scenario, seen = SCENARIO.changed({"games": 5, "test_games": 10_000_000}), set()

    def watch():
        while not over.wait(0.005):
            seen.update(phase for phase, _ in RunNote.read_all(tmp_path))

    over, watcher = threading.Event(), threading.Thread(target=watch)
    watcher.start()
    try:
        sweep(scenario, tmp_path, keep="summary", seeds=1, jobs=jobs, report=False)
    finally:
        over.set()
        watcher.join()
    assert "testing" in seen
    assert not RunNote.read_all(tmp_path)


def test_a_kill_during_a_merge_doubles_no_row(tmp_path):
    rows = pl.DataFrame({"point": pl.Series([0, 0], dtype=pl.UInt32), "seed": [1, 2]})
    append(tmp_path / "rows", rows.with_columns(error=pl.lit("failed")), most_small=9)
    append(tmp_path / "rows", rows.tail(1).with_columns(games=5), most_small=9)
    assert read_rows(tmp_path, ["error", "games"]).rows() == [
        (0, 1, "failed", None),
        (0, 2, None, 5),
    ]


def test_forks_equal_whole_forks_and_replay(tmp_path):
    burn_in = sweep(SCENARIO.changed({"games": 50}), tmp_path / "burn-in", seeds=2, **HERE)
    arms = {"control": {}, "zealots": {"events": [Commit(at_game="fork", who={"count": 2})]}}
    plan = {"conditions": arms, "start_from": burn_in, **HERE}
    whole = sweep(SCENARIO, tmp_path / "whole", **plan)
    light = sweep(SCENARIO, tmp_path / "light", keep="summary", **plan)
    assert_same(light, whole)
    played = whole.one(condition="zealots", seed=2)
    for name, row in {"a": light.one(condition="zealots", seed=2), "b": played}.items():
        again = replay(row, tmp_path / name, report=False).games().collect()
        assert_frame_equal(again, played.games().collect().select(again.columns))
    with pytest.raises(InputError, match="no saved states"):
        sweep(SCENARIO, tmp_path / "later", start_from=light)
    sweep(SCENARIO.changed({"games": 70}), tmp_path / "burn-in", seeds=2, **HERE)
    with pytest.raises(InputError, match="another saved state"):
        sweep(SCENARIO, tmp_path / "light", keep="summary", **plan)


def test_failed_runs_are_tried_again(tmp_path, script, monkeypatch):
    scenario, out = load_scenario(script), tmp_path / "out"
    sweep(scenario, out, keep="summary", seeds=1, **HERE)
    monkeypatch.setattr("sim.sweeps.running.check", lambda *_, **__: ())
    monkeypatch.setattr("sim.sweeps.light.refuse_another_graph", lambda *_: None)
    monkeypatch.setitem(os.environ, "BROKEN", "1")
    with pytest.raises(SweepFailed, match="an odd seed") as failure:
        sweep(scenario, out, keep="summary", seeds=12, **HERE)
    assert 0 < failure.value.failed < 11
    monkeypatch.setitem(os.environ, "BROKEN", "0")
    state = progress_of(scenario, out, keep="summary", seeds=12)
    assert (state.skipped, state.finished) == (12 - failure.value.failed, 12)


def breaking(sim):
    yield sim.env.timeout(0.1)
    raise ValueError("broken")


def test_a_retry_keeps_the_failures_that_it_does_not_ask_for(tmp_path):
    def failed(seeds, *names):
        arms = {name: {"processes": [breaking]} for name in names}
        with pytest.raises(SweepFailed):
            sweep(SCENARIO, tmp_path / "s", keep="summary", seeds=seeds, conditions=arms, **HERE)
        return sorted(read_rows(tmp_path / "s").drop_nulls("error").select("point", "seed").rows())

    assert failed(2, "a", "b") == failed(1, "a") == [(0, 1), (0, 2), (1, 1), (1, 2)]


def test_edits_are_noticed_by_sweep_and_replay(tmp_path, script):
    def again():
        return sweep(load_scenario(script), tmp_path / "out", keep="summary", seeds=2, **HERE)

    row = again().one(seed=2)
    with pytest.raises(InputError, match="your own ring"):
        replay(row, tmp_path / "run")
    assert replay(row, tmp_path / "run", scenario=load_scenario(script), report=False).summary
    (tmp_path / "size.txt").write_text("7")
    with pytest.raises(InputError, match=r"size\.txt, which your code reads, has changed"):
        again()
    (tmp_path / "size.txt").write_text("6")
    script.write_text(script.read_text().replace("cycle_graph", "path_graph"))
    with pytest.raises(InputError, match="has changed"):
        again()


def test_replay_refuses_a_run_that_differs_from_its_row(tmp_path):
    sweep(SCENARIO, tmp_path / "out", keep="summary", seeds=1, **HERE)
    append(tmp_path / "out" / "rows", read_rows(tmp_path / "out").with_columns(games=7), 9)
    row = sweep(SCENARIO, tmp_path / "out", keep="summary", seeds=1, **HERE)
    with pytest.raises(InputError, match=r"games is [0-9]+, and was 7"):
        replay(row, tmp_path / "run", report=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": "all"}, 'was played with keep="summary"'),
        ({"keep": "rows"}, "keep must be"),
        ({"seeds": 10**7, "vary": {"games": [1, 2]}}, "limit is 10,000,000"),
        ({"seeds": range(10**30)}, "limit is 10,000,000"),
        ({"design": pl.DataFrame()}, "design must be"),
        ({"design": pl.DataFrame({"games": [5]}), "vary": {"games": [6]}}, "both varied"),
        ({"conditions": {"base": {"channel.loss": 0.5}}}, r"channel\.loss was 0"),
    ],
)
def test_refusals(tmp_path, options, message):
    sweep(SCENARIO, tmp_path, keep="summary", seeds=1, **HERE)
    with pytest.raises(InputError, match=message):
        sweep(SCENARIO, tmp_path, **{"keep": "summary", **HERE, **options})
    assert read_rows(tmp_path).height == 1


def test_a_design_is_read_as_other_tables_are(tmp_path):
    path = tmp_path / "design.csv"
    path.write_text("topology.kind;topology.agents;learner.beta\nring;6;0,5\nfull;8;1\n")
    results = sweep(SCENARIO, tmp_path / "out", design=path, keep="summary", seeds=1, **HERE)
    assert results.table().select(results.keys).rows() == [
        ("base", "ring", 6, 0.5),
        ("base", "full", 8, 1.0),
    ]


def test_consensus_is_the_share_of_runs_that_reached_it(tmp_path):
    vary = {"topology.agents": [4, 18]}
    study = sweep(SCENARIO, tmp_path / "s", seeds=12, vary=vary, keep="summary", **HERE)
    reached = study.table()["consensus_game"].is_not_null().to_numpy().reshape(2, 12).mean(axis=1)
    assert 0 < reached[1] < reached[0]
    assert study.means("consensus")["mean"].to_list() == pytest.approx(reached)
    gap = study.differences("consensus", {"topology.agents": 4})
    assert gap["mean"].item() == pytest.approx(reached[1] - reached[0])


def test_the_live_page_of_a_large_sweep_reads_the_first_seeds(tmp_path, monkeypatch):
    monkeypatch.setattr("sim.analysis.report.live_page.MAX_ROWS", 7)

    def stop(state):
        if state.finished == 10:
            raise KeyboardInterrupt

    vary = {"topology.agents": [4, 6]}
    with pytest.raises(KeyboardInterrupt):
        sweep(SCENARIO, tmp_path / "s", seeds=5, vary=vary, keep="summary", jobs=1, progress=stop)
    page = (tmp_path / "s" / "report.html").read_text()
    assert "10 of 10 runs have ended" in page
    assert "first 3 of the seeds" in page
    assert "6 runs: 6 finished" in page
