"""Sweeps on the processes of one machine, and what happens when those are stopped."""

import os
import shlex
import signal
import subprocess
import sys
from contextlib import closing

import networkx as nx
import pytest
from watching_sweeps import contents, log, paused, until

from learning import Naming
from sim import Scenario, SweepFailed, check, load_scenario, resume, run, sweep
from sim.sweeps.batches import Batch, Packed, Share
from sim.sweeps.plan import Combination
from sim.sweeps.worker import Worker, WorkerSetup
from topology import GraphFunction

COMMAND = [sys.executable, "-c", "from scenarios.cli import main; main()"]


@pytest.mark.slow
def test_two_processes_agree_with_one_though_one_is_killed(own, script, tmp_path):
    options = {"seeds": 3, "vary": {"channel.latency": [0, 0.5]}, "report": False}
    sweep(own, tmp_path / "one", jobs=1, **options)
    (script.parent / "pause").touch()
    killed = []

    def kill(_):
        if not killed and paused(script):
            killed.append(paused(script)[0])
            os.kill(killed[0], signal.SIGKILL)

    sweep(own, tmp_path / "two", jobs=2, progress=kill, **options)
    assert killed
    assert contents(tmp_path / "two") == contents(tmp_path / "one")


@pytest.mark.slow
def test_a_run_that_always_kills_its_process_fails_alone(own, tmp_path, capfd):
    mishaps = {"learner.mishap": ["crash", "chatter"]}
    with pytest.raises(SweepFailed, match=r"(?s)1 of 2 runs failed.*died 3 times.*-9"):
        sweep(own, tmp_path / "s", seeds=1, vary=mishaps, jobs=2, report=False)
    assert len(list(tmp_path.glob("s/runs/*chatter*/summary.json"))) == 1
    assert "threads 1 1" in capfd.readouterr().err


def test_a_script_that_is_edited_meanwhile_is_not_passed_off_as_the_new_one(own, script, tmp_path):
    def edit(_):
        script.write_text("# Something else")

    with pytest.raises(SweepFailed, match="edited meanwhile"):
        sweep(own, tmp_path / "s", seeds=1, jobs=2, progress=edit)
    assert not list(tmp_path.glob("s/runs/*/scenario.json"))


def test_a_class_without_a_file_reaches_the_workers_as_from_a_notebook(own, tmp_path):
    cell = {"__name__": "__main__", "Voter": type(own.learner), "stubborn": 3, "agent": 0}
    source = (
        "class Stubborn(Voter):\n"
        "    def align(self, state, turn, word, outcome):\n"
        "        if turn.agent != stubborn:\n"
        "            super().align(state, turn, word, outcome)\n"
    )
    exec(compile(source, "<cell 1>", "exec"), cell)
    scenario, seen = own.changed({"learner": cell["Stubborn"]()}), []
    for jobs in (1, 2):
        sweep(scenario, tmp_path / str(jobs), seeds=1, jobs=jobs, report=False)
    assert contents(tmp_path / "2") == contents(tmp_path / "1")
    sweep(scenario, tmp_path / "2", seeds=1, report=False, progress=seen.append)
    assert seen[0].skipped == 1


@pytest.mark.slow
def test_a_script_needs_no_main_guard_and_agrees_with_its_loaded_self(own, script, tmp_path):
    settings = script.read_text().partition("if __name__")[0]
    script.write_text(
        f"{settings}if __name__ != 'koinesim_script':\n    from sim import sweep\n"
        "    print('once')\n    sweep(scenario, 'out', seeds=2, jobs=2, report=False)\n"
    )
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "once\n"), done.stderr
    seen = []
    sweep(load_scenario(script), tmp_path / "out", seeds=2, report=False, progress=seen.append)
    assert seen[0].skipped == 2


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_sweep_saves_its_runs_and_continues_exactly(own, script, tmp_path, stop):
    out = tmp_path / "it's here"
    arguments = ["sweep", str(script), "--out", str(out), "--seeds", "1", "--jobs", "2"]
    arguments += ["--set", "games=100_000_000"]
    (script.parent / "pause").touch()
    (script.parent / "proceed").touch()
    process = subprocess.Popen(COMMAND + arguments, stderr=subprocess.PIPE, text=True)
    try:
        until(lambda: paused(script))
        process.send_signal(stop)
        # The worker holds the pipe too, so this also waits until it has gone.
        said = process.communicate(timeout=120)[1]
    finally:
        process.kill()
    if stop != signal.SIGKILL:
        assert process.returncode == 130
        assert shlex.split(said.partition("Continue with: ")[2]) == ["koinesim", *arguments]
    assert "Traceback" not in said
    saved = max(int(path.stem) for path in out.glob("runs/*/checkpoints/[0-9]*.npz"))
    assert saved > 150
    if stop == signal.SIGINT:
        (folder,) = out.glob("runs/*")
        shorter = resume(folder, own, games=saved + 50, report=False)
        whole = run(own.changed({"games": saved + 50}), tmp_path / "whole", report=False)
        assert log(shorter.folder).equals(log(whole.folder))


@pytest.mark.slow
def test_a_light_run_that_kills_its_process_fails_alone(own, tmp_path):
    mishaps = {"learner.mishap": ["chatter", "crash"]}
    with pytest.raises(SweepFailed, match=r"(?s)1 of 2 runs failed.*died 3 times") as failure:
        sweep(own, tmp_path / "s", seeds=1, vary=mishaps, keep="summary", jobs=2, report=False)
    assert failure.value.results.table()["status"].to_list() == ["finished", "failed"]


@pytest.mark.slow
def test_the_other_seeds_of_a_batch_that_kills_its_process_are_played(tmp_path, monkeypatch):
    def ring(seed):
        if seed == fatal:
            os._exit(7)
        return nx.cycle_graph(5)

    def seed_of_graph(seed):
        noting = GraphFunction(function=lambda seed: given.append(seed) or nx.cycle_graph(5))
        check(scenario.changed({"topology": noting, "seed": seed}))
        return given[-1]

    monkeypatch.setattr("sim.sweeps.worker.ATTEMPTS", 1)
    scenario, given = Scenario(learner=Naming(), games=20, test_games=0), []
    fatal = seed_of_graph(2)
    dying = scenario.changed({"topology": GraphFunction(function=ring)})
    packed = Packed(Combination("base", "base", {}, dying))
    (running := tmp_path / ".running-1").touch()
    with closing(Worker(WorkerSetup(running, tmp_path, ()))) as worker:
        share = Share(0, packed, [1, 2, 3], {}, tmp_path / "runs/a", "summary")
        played = worker.play(Batch([share]))
    errors = {seed: error for one in played for seed, error in one.rows["seed", "error"].rows()}
    assert (errors[1], errors[3]) == (None, None)
    assert "status 7" in errors[2]
