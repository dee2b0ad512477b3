"""A settled run's curves and scores, against worked values and against really playing on."""

from math import inf

import numpy as np
import polars as pl
import pytest
from made_folders import closing_scores, games_of, make_run
from polars.testing import assert_frame_equal

from learning import Naming
from sim import ChangeChannel, Channel, Scenario
from sim.metrics.curves import trace
from sim.metrics.log import LogReader
from sim.metrics.settled import planned_end, speaking_rates
from topology import Blocks, Full


def continued(results, until, window, turns, **options):
    agents = pl.read_parquet(results.folder / "agents.parquet")
    return trace(LogReader(results.folder), agents, window, turns, until=until, **options)


def both(play, **settings):
    settings = {"topology": Full(agents=24), "games": 6000, "test_games": 0} | settings
    settled, whole = (
        play(Scenario(learner=Naming(stop_at_consensus=stop), inventory_window=100, **settings))
        for stop in (True, False)
    )
    assert settled.summary["ended"] == "settled"
    return settled, whole


def test_made_games_go_on_as_worked_out(tmp_path):
    games = games_of(
        speaker=[0, 1] * 5,
        listener=[1, 0] * 5,
        time=np.arange(1, 11) / 2,
        word=[1, 2, 1, 2, 1, 2, 7, 7, 7, 7],
        outcome=["unknown-word"] * 8 + ["success"] * 2,
        coherent=[False] * 8 + [True] * 2,
        total_words=list(range(11, 1, -1)),
    )
    folder = make_run(tmp_path / "r", games, agents=2)
    log, agents = LogReader(folder), pl.read_parquet(folder / "agents.parquet")
    curves = trace(log, agents, 10, 4, every=2, until=20).tail(6)
    assert curves["game"].to_list() == [10, 12, 14, 16, 18, 20]
    assert curves["time"].to_list() == [5, 6, 7, 8, 9, 10]
    assert (
        curves["success"].to_list() == curves["coherence"].to_list() == [0.2, 0.4, 0.6, 0.8, 1, 1]
    )
    assert curves["inventory"].to_list() == [2, 2, 1, 1, 1, 1]
    assert curves["total_words"].to_list() == [2] * 6
    assert [planned_end(log, *limits) for limits in [(50, inf), (inf, 7), (12, 7)]] == [50, 14, 12]
    assert closing_scores(folder, 10, 4, (inf, 7))["success"] == 0.6
    assert closing_scores(folder, 10, 4)["success"] == 0.2


@pytest.mark.parametrize("keep_log", [True, False])
def test_curves_and_scores_are_those_of_playing_on(play, keep_log):
    settled, whole = both(play, keep_log=keep_log)
    assert settled.summary["games"] < 1000
    curves, truth = continued(settled, 6000, 1000, 100), whole.curves()
    chance = ["time", "inventory", "inventory_agents"]
    assert_frame_equal(curves.drop(chance), truth.drop(chance), check_exact=True)
    assert curves["time"][-1] == pytest.approx(truth["time"][-1], rel=0.15)
    assert (curves["inventory"] - truth["inventory"]).abs().mean() < 0.05
    assert abs(curves["inventory"].null_count() - truth["inventory"].null_count()) < 30
    assert settled.summary["train"] == whole.summary["train"]
    assert whole.summary["train"] == {"success": 1, "coherence": 1, "inventory": 1, "lost": 0}


@pytest.mark.parametrize("by", ["agent", "speaker", "listener", "community"])
def test_so_are_those_of_groups_and_other_windows(play, by):
    settled, whole = both(play, topology=Blocks(agents=(8, 16), p_in=1, p_out=0.5))
    curves = continued(settled, 6000, 2000, 50, by=by, every=100)
    truth = whole.curves(2000, by, every=100, inventory_window=50)
    assert_frame_equal(curves.select(by, "game"), truth.select(by, "game"))
    for name in "success", "coherence", "inventory":
        assert (curves[name] - truth[name]).abs().mean() < 0.05
        assert curves.filter(pl.col("game") > 5000)[name].unique().to_list() == [1]


@pytest.mark.parametrize("events", [[], [ChangeChannel(at_game=100, loss=0.0)]])
def test_losses_go_on_as_the_channel_now_is(play, events):
    settled, whole = both(play, channel=Channel(latency=0.2, loss=0.1), events=events)
    closing = settled.summary["train"]
    assert closing["success"] == closing["coherence"] == 1
    assert closing["lost"] == pytest.approx(whole.summary["train"]["lost"], rel=0.25)


def test_speakers_differ_in_rate_only_where_their_turns_do():
    random, games = np.random.default_rng(0), np.full(200, 2000)
    alike = speaking_rates(random.poisson(10, 200), games)
    assert alike == pytest.approx(np.full(200, 1 / 200), rel=0.15)
    rates = np.repeat([0.001, 0.1], 100)
    assert speaking_rates(random.poisson(rates * 200_000), games * 100) == pytest.approx(rates, 0.3)
