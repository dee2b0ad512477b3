"""Folders of format 2 open and go on. `make_stored_folders.py` wrote them."""

import shutil
from pathlib import Path

import pytest
from polars.testing import assert_frame_equal
from small_runs import log

from sim import Results, explain, fork, resume, stored_scenario


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format-2"), tmp_path / "stored")


@pytest.mark.parametrize("name", ["grounded", "neural"])
def test_a_run_is_read_forked_and_extended(name, stored, tmp_path):
    if name == "neural":
        pytest.importorskip("torch")
    results = Results(stored / name)
    tested = results.evaluation_games()["outcome"] == "success"
    assert results.summary["test"]["success"] == pytest.approx(tested.mean())
    assert explain(stored / name, 250).game == 250
    before = log(results)
    forked = fork(stored / name, tmp_path / "fork", {"games": 600}, report=False)
    longer = resume(stored / name, games=600, report=False)
    assert_frame_equal(log(forked), log(longer))
    # The last games were still open at the checkpoint.
    assert_frame_equal(log(longer).head(290), before.head(290))
    assert log(longer)["game"].to_list() == list(range(600))


def test_a_naming_run_goes_on_as_if_it_were_played_today(stored, play):
    today = play(stored_scenario(stored / "naming").changed({"games": 600}))
    assert_frame_equal(resume(stored / "naming", games=600, report=False).curves(), today.curves())


def test_events_and_rules_that_have_since_gained_settings_go_on(stored, play):
    """Its `Intelligibility` and its trigger have fired, and it has a stopping rule and a group."""
    today = play(stored_scenario(stored / "events").changed({"games": 600}))
    longer = resume(stored / "events", games=600, report=False)
    assert_frame_equal(log(longer), log(today))
    assert_frame_equal(longer.events(), today.events())
    assert_frame_equal(longer.intelligibility(), today.intelligibility())


def test_a_run_whose_draws_have_changed_goes_on_and_says_so(stored, tmp_path, play):
    """It has `Travel` and `RewireFailing`."""
    before = log(Results(stored / "travel"))
    forked = fork(stored / "travel", tmp_path / "fork", {"games": 500}, report=False)
    longer = resume(stored / "travel", games=500, report=False)
    assert_frame_equal(log(longer).head(300), before)
    assert_frame_equal(log(forked), log(longer))
    for results in forked, longer, resume(stored / "travel", games=600, report=False):
        travel, rewiring = (line for line in results.summary["notices"] if "earlier" in line)
        assert "travellers" in travel
        assert "RewireFailing" in rewiring
    today = play(stored_scenario(stored / "travel"))
    for results in today, resume(stored / "naming", games=400, report=False):
        assert not any("earlier" in line for line in results.summary["notices"])
