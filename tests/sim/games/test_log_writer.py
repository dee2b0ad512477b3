"""Curves that are built as games arrive equal those that are computed from a log."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from made_folders import closing_scores, make_run, random_games, write_agents
from polars.testing import assert_frame_equal

from learning import Naming
from sim import Channel, InputError, Results, Scenario, Turnover, fork, resume
from sim.games.log import LogBuffer, LogWriter
from sim.metrics import unlogged_curves
from sim.metrics.log import as_arrays
from sim.runs.checkpoints import checkpoints, read_checkpoint, write_checkpoint

NO_GAMES = LogBuffer(["total_words"], replies=False).between(0, 0)
LEFT = {1: 40, 3: 160}
GAMES = random_games(2, 333, left=LEFT)
FORMAT_1 = Path(__file__).parents[1] / "runs" / "format-1" / "naming" / "runs"


@pytest.fixture
def whole(tmp_path):
    return Results(make_run(tmp_path / "whole", GAMES, left=LEFT, window=30, turns=9, part=25))


@pytest.fixture
def folder(whole, tmp_path, monkeypatch):
    """The folder of that run before its first game."""
    monkeypatch.setattr(unlogged_curves, "PACE_GAMES", 1)
    ignore = shutil.ignore_patterns("games", "summary.json")
    return shutil.copytree(whole.folder, tmp_path / "folder", ignore=ignore)


def writer_in(folder, keep_log=False, saved=None):
    def agents():
        return pl.read_parquet(folder / "agents.parquet")

    writer = LogWriter(["total_words"], keep_log, 30, 9, agents)
    if saved:
        write_checkpoint(folder, 0, saved)
        writer.restore(read_checkpoint(checkpoints(folder)[0]))
    writer.folder = folder
    return writer


def write(writer, start, end, part=25):
    for first in range(start, end, part):
        games = GAMES[first : min(first + part, end)]
        arrays = as_arrays(games, [*NO_GAMES], ["total_words"])
        columns = {name: np.array(array, NO_GAMES[name].dtype) for name, array in arrays.items()}
        writer.write(first, columns)
        for column in columns.values():
            column[:] = 0  # The engine uses its arrays again.


def assert_same(folder, whole):
    assert not list(folder.glob("games/*"))
    shutil.copy(whole.folder / "summary.json", folder)
    assert_frame_equal(Results(folder).curves(), whole.curves(), check_exact=True)
    assert_frame_equal(pl.read_parquet(folder / "curves.parquet"), whole.curves(), check_exact=True)
    assert closing_scores(folder, 30, 9) == whole.summary["train"]


def test_the_log_holds_the_games_as_they_were_given(folder):
    write(writer := writer_in(folder, keep_log=True), 0, 333)
    writer.finish(NO_GAMES)
    assert_frame_equal(pl.read_parquet(folder / "games"), GAMES)
    assert writer.words.tolist() == sorted(set(GAMES["word"]) - {None})


@pytest.mark.parametrize("part", [1, 7, 333])
def test_no_game_is_written_and_the_curves_are_the_logs(folder, whole, part):
    write(writer := writer_in(folder), 0, 333, part)
    assert not (folder / "games").exists()
    writer.finish(NO_GAMES)
    assert_same(folder, whole)
    assert writer.words.tolist() == sorted(set(GAMES["word"]) - {None})


@pytest.mark.parametrize("stops", [(0, 3), (40, 41), (100, 160), (155, 333)])
@pytest.mark.parametrize("finished", [False, True])
def test_a_resumed_or_extended_run_equals_the_unbroken_one(folder, whole, stops, finished):
    saved, start = None, 0
    for stop in stops:
        write_agents(folder, 5, left={agent: game for agent, game in LEFT.items() if game < stop})
        write(writer := writer_in(folder, saved=saved), start, stop)
        saved, start = writer.save(), stop
        write(writer, stop, min(stop + 4, 333))  # These are played again.
        if finished:
            writer.finish(NO_GAMES)
    write_agents(folder, 5, left=LEFT)
    write(writer := writer_in(folder, saved=saved), start, 333)
    writer.finish(NO_GAMES)
    assert_same(folder, whole)


def test_a_fork_can_drop_its_parents_log(folder, whole):
    write(parent := writer_in(folder, keep_log=True), 0, 120)
    write(fork := writer_in(folder, saved=parent.save()), 120, 333)
    fork.finish(NO_GAMES)
    assert_same(folder, whole)


def test_a_real_run_without_its_log_survives_stops_and_forks(play, interrupt, tmp_path):
    logged = Scenario(
        learner=Naming(),
        channel=Channel(latency=0.5, distribution="exponential", loss=0.05),
        events=[Turnover(every=500)],
        games=4000,
        test_games=0,
        inventory_window=20,
    )
    stopped = interrupt(logged.changed({"keep_log": False}), at=[700, 2100])
    assert not (stopped / "games").exists()
    parent, whole = play(logged.changed({"games": 1500})).folder, play(logged)
    for results in (
        fork(stopped, tmp_path / "of-stopped", report=False),
        resume(stopped, report=False),
        fork(parent, tmp_path / "of-logged", {"games": 4000, "keep_log": False}, report=False),
    ):
        assert not list(results.folder.glob("games/*"))
        assert_frame_equal(results.curves(), whole.curves(), check_exact=True)
        assert results.summary["train"] == whole.summary["train"]
    assert whole.curves()["inventory"].count() > 100


def test_games_that_do_not_join_on_are_refused(folder):
    with pytest.raises(InputError, match="damaged"):
        write(writer_in(folder), 25, 50)


def test_a_condensed_folder_of_format_1_has_the_curves_of_its_log():
    condensed, logged = sorted(FORMAT_1.iterdir())
    curves, truth = Results(condensed).curves(), Results(logged).curves()
    assert_frame_equal(curves.drop("inventory_agents"), truth.drop("inventory_agents"))
