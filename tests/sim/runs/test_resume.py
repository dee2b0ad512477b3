"""A run that is stopped in any way continues as if it had not been."""

import json
import multiprocessing
import os
import random
import resource
import signal
import time
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from polars.testing import assert_frame_equal
from small_runs import assert_same_run, log, small, table

from learning import UNKNOWN, Learner
from sim import (
    Busy,
    Channel,
    Evaluate,
    InputError,
    Interrupted,
    Results,
    SensorFailure,
    Table,
    load_scenario,
    resume,
    run,
)
from sim.runs.checkpoints import checkpoints
from sim.runs.folders import locked

SLOW = Channel(latency=0.5, loss=0.05, distribution="exponential")


@pytest.mark.slow
@pytest.mark.parametrize("channel", [Channel(), SLOW], ids=["blocks", "in flight"])
def test_a_run_killed_twenty_times_equals_an_unbroken_one(channel, play, tmp_path, monkeypatch):
    scenario = small(
        channel=channel,
        games=420_000 if channel.perfect else 42_000,
        checkpoint_seconds=0,
        events=[SensorFailure(at_game=9000, until_game=30_000), Evaluate(every=20_000, games=99)],
    )
    unbroken, folder = play(scenario), tmp_path / "killed"
    # The server has imported everything and used no polars, so its children start at once.
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
    monkeypatch.syspath_prepend(Path(__file__).parent)
    from warm_start import play_until_killed

    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pytest", "warm_start"])
    chance = random.Random(0)
    for kill in range(1, 21):
        before, most_games = checkpoints(folder)[-1:], scenario.games * kill // 21
        process = context.Process(target=play_until_killed, args=(scenario, folder, most_games))
        process.start()
        while process.is_alive() and checkpoints(folder)[-1:] == before:
            time.sleep(0.001)
        time.sleep(chance.uniform(0, 0.015))
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
    assert_same_run(unbroken, resume(folder, report=False))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_a_checkpoint(number, play, tmp_path):
    before = signal.getsignal(number)
    with pytest.raises(Interrupted):
        run(small(), tmp_path / "out", progress=lambda _: os.kill(os.getpid(), number))
    assert signal.getsignal(number) == before
    assert checkpoints(tmp_path / "out")
    assert not (tmp_path / "out" / "summary.json").exists()
    assert_same_run(play(small()), resume(tmp_path / "out", report=False))


@pytest.mark.slow
@pytest.mark.parametrize("channel", [Channel(), SLOW])
@pytest.mark.parametrize("length", ["games", "duration"])
def test_an_extended_run_equals_one_longer_run(channel, length, play):
    events = [Evaluate(every=500, games=50), Evaluate(games=50, name="at the end")]
    short, long = {"games": (1000, 2500), "duration": (150, 400)}[length]
    scenario = small(channel=channel, events=events, games=None, duration=None)
    extended = resume(play(scenario.changed({length: short})).folder, **{length: long})
    assert_same_run(play(scenario.changed({length: long})), extended)


def test_a_run_without_its_log_extends_to_the_same_curves(play):
    scenario = small(channel=SLOW, window=100, keep_log=False)
    extended = resume(play(scenario).folder, games=6000, report=False)
    whole = play(scenario.changed({"games": 6000, "keep_log": True}))
    assert not list(extended.folder.glob("games/*.parquet"))
    assert extended.summary == whole.summary
    assert_frame_equal(extended.curves(), whole.curves())


def test_checkpoints_change_no_result(play):
    assert_same_run(play(small(channel=SLOW)), play(small(channel=SLOW, checkpoint_seconds=0)))


def test_a_run_cannot_be_shortened(play):
    results = play(small())
    with pytest.raises(InputError, match="already played 3,000"):
        resume(results.folder, games=2000)
    assert len(log(results)) == Results(results.folder).summary["games"] == 3000


def test_a_truncated_checkpoint_is_named_and_the_one_before_serves(play, interrupt):
    folder = interrupt(small(channel=SLOW), at=[1000, 2000])
    last = checkpoints(folder)[-1]
    last.write_bytes(last.read_bytes()[:5000])
    with pytest.raises(InputError, match=f"{last.name} is truncated.*game 1,000"):
        resume(folder)
    last.unlink()
    assert_same_run(play(small(channel=SLOW)), resume(folder, report=False))


@pytest.mark.parametrize("room", [8_000, 40_000])
def test_a_full_disk_is_named_and_loses_nothing(room, play, interrupt):
    folder = interrupt(small(), at=[1000])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(InputError, match=r"Cannot write.*free some space"):
            resume(folder)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_same_run(play(small()), resume(folder, report=False))


def test_two_writers_cannot_share_a_folder(tmp_path):
    refusals = []

    def intrude(progress):
        with pytest.raises(Busy) as refusal:
            resume(progress.folder)
        refusals.append(refusal)

    run(small(), tmp_path / "out", report=False, progress=intrude)
    assert refusals


def test_a_finished_run_gets_no_report_while_another_process_opens_it(play):
    folder = play(small()).folder
    with locked(folder), pytest.raises(Busy):
        resume(folder)
    assert not (folder / "report.html").exists()


def test_a_newer_format_is_refused(play):
    folder = play(small(games=50)).folder
    manifest = json.loads((folder / "scenario.json").read_text())
    (folder / "scenario.json").write_text(json.dumps(manifest | {"format": 99}))
    for opening in resume, Results:
        with pytest.raises(InputError, match="format 99"):
            opening(folder)


def test_a_checkpoint_with_a_pickle_is_not_loaded(play):
    folder = play(small(games=50)).folder
    np.savez(checkpoints(folder)[-1], tree=np.array([{}], dtype=object))
    with pytest.raises(InputError, match="damaged"):
        resume(folder, games=60)


def test_a_changed_input_file_is_noticed(play, tmp_path):
    path = tmp_path / "rows.csv"
    table().frame.write_csv(path)
    folder = play(small(world=Table(path=path), games=50)).folder
    table(seed=1).frame.write_csv(path)
    with pytest.raises(InputError, match=r"rows\.csv has changed"):
        resume(folder)


def test_a_changed_script_is_noticed(play, tmp_path):
    script = tmp_path / "mine.py"
    script.write_text("from small_runs import small\nscenario = small(games=50)\n")
    folder = play(load_scenario(script)).folder
    script.write_text(script.read_text() + "# second thoughts\n")
    with pytest.raises(InputError, match=r"mine\.py has changed"):
        resume(folder, games=60)


class Echo(Learner):
    """Each agent repeats the last word that it heard."""

    default_world = None

    def start(self, setup):
        return {"word": np.arange(setup.agents)}

    def speak(self, state, turn):
        return int(state["word"][turn.agent])

    def interpret(self, state, turn, word):
        return 0 if state["word"][turn.agent] == word else UNKNOWN

    def align(self, state, turn, word, outcome):
        state["word"][turn.agent] = word


def test_a_users_learner_and_graph_resume_when_the_script_is_passed_again(play, interrupt):
    scenario = small(learner=Echo(), world=None, topology=nx.karate_club_graph(), channel=SLOW)
    folder = interrupt(scenario, at=[300])
    with pytest.raises(InputError, match="your own Echo"):
        resume(folder)
    with pytest.raises(InputError, match=r"channel\.loss was 0.05"):
        resume(folder, scenario.changed({"channel.loss": 0.5}))
    assert_same_run(play(scenario), resume(folder, scenario, report=False))
