"""Folders of format 1 still open, whole. Never rewrite them: a new format adds its own."""

import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from small_runs import log

from sim import InputError, Results, explain, fork, resume, run, stored_scenario, sweep


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "stored")


@pytest.fixture(params=["grounded", "neural"])
def folder(request, stored):
    if request.param == "neural":
        pytest.importorskip("torch")
    return stored / request.param


def test_a_run_is_read_and_reported(folder):
    results = Results(folder)
    played = log(results).tail(50).filter(pl.col("outcome") != "lost")
    assert results.curves()["success"][-1] == pytest.approx((played["outcome"] == "success").mean())
    tested = results.evaluation_games()["outcome"] == "success"
    assert results.summary["test"]["success"] == pytest.approx(tested.mean())
    assert 'class="vega"' in results.report().read_text("utf-8")
    assert explain(folder, 250).game == 250


def test_its_tables_keep_their_meaning(stored):
    results = Results(stored / "grounded")
    assert results.agents()["label"].to_list()[:4] == ["ash", "elm", "fir", "oak"]
    assert results.events()["game"].to_list() == [100, 200]
    assert set(results.concepts()["sensor"]) == {"length", "mass", "colour"}
    assert results.unsensed()["failed"].to_list() == [True] * 5
    neural = Results(stored / "neural")
    assert neural.languages()["uses"].sum() == 50


def test_it_is_forked_and_extended(folder, tmp_path):
    before = log(Results(folder))
    forked = fork(folder, tmp_path / "fork", {"games": 600}, report=False)
    longer = resume(folder, games=600, report=False)
    assert_frame_equal(log(forked), log(longer))
    # The last games were still open at the checkpoint.
    assert_frame_equal(log(longer).head(290), before.head(290))
    assert log(longer)["game"].to_list() == list(range(600))


def test_a_sweep_goes_on_as_if_it_were_played_today(stored, tmp_path):
    """The naming game's arithmetic is in integers, so this holds on any processor."""
    scenario = stored_scenario(Results(stored / "naming").runs()[0].folder).changed({"games": 600})
    options = {"seeds": 1, "vary": {"keep_log": [True, False]}, "jobs": 1, "report": False}
    with pytest.raises(InputError, match=r"koinesim 0\.1\.0 and"):
        sweep(scenario, stored / "naming", **options)
    grown = sweep(scenario, stored / "naming", mix_versions=True, **options)
    today = run(scenario, tmp_path / "today", report=False)
    assert_frame_equal(log(grown.runs()[0]), log(today))
    for each in grown.runs():
        # Format 1 did not store this count with its curves.
        assert_frame_equal(*(of.curves().drop("inventory_agents") for of in (each, today)))
