"""Runs that stop at consensus, against the same runs played on."""

import json

import pytest

from learning import Naming
from sim import Results, Scenario, sweep


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return sweep(
        Scenario(learner=Naming(), games=6000, test_games=0).changed({"topology.agents": 24}),
        tmp_path_factory.mktemp("settled"),
        seeds=3,
        conditions={"stops": {}, "control": {"learner.stop_at_consensus": False}},
        jobs=1,
        report=False,
    )


def test_curves_scores_and_times_are_those_of_playing_on(results):
    assert results.table()["ended"].to_list() == ["settled"] * 3 + ["length"] * 3
    curves = results.mean_curves().filter(metric="success")
    stops, plays = curves.drop("condition").iter_slices(curves.height // 2)
    assert stops.equals(plays)
    assert stops["mean"][-1] == 1
    for options in ({}, {"every": 1, "hold": 2000}):
        games = results.time_to(0.9, **options)["game"].to_list()
        assert None not in games
        assert games[:3] == games[3:]
    assert results.differences("train.success")["mean"].item() == 0


def test_a_plot_of_settled_runs_ends_where_their_curves_are_flat(results):
    stops = results.where(condition="stops")
    drawn = stops.plot(metrics="success").frame
    assert drawn["mean"][-1] == 1
    assert drawn["game"][-1] < 2000


def test_a_stored_score_that_lags_the_consensus_is_put_right(results):
    file = results.one(condition="stops", seed=1).folder / "summary.json"
    summary = json.loads(file.read_text())
    file.write_text(json.dumps(summary | {"train": summary["train"] | {"success": 0.5}}))
    assert Results(results.folder).table()["train.success"][0] == 1
