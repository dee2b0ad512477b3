"""Latency and loss."""

import numpy as np
import polars as pl
import pytest
from small_runs import log, small, stored

from learning import Naming
from sim import Channel
from topology import Full


def test_with_latency_games_overlap_and_time_passes(play):
    games = log(play(small(channel=Channel(latency=0.5))))
    spoken = games.filter(pl.col("word").is_not_null())
    assert np.allclose(spoken["duration"], 1.5)
    ends = games["time"] + games["duration"]
    assert (games["time"].shift(-1) < ends).mean() > 0.95
    assert games["game"].to_list() == list(range(3000))


@pytest.mark.parametrize(
    ("distribution", "sd"),
    [("fixed", 0), ("exponential", 2), ("uniform", 2 / 3**0.5), ("lognormal", 2 * 0.284**0.5)],
)
def test_delays_have_the_given_mean_and_their_distributions_spread(distribution, sd):
    channel = Channel(latency=2, distribution=distribution, sigma=0.5)
    delays = channel.delays(np.random.default_rng(0).random((200_000, 2)))
    assert (delays.mean(), delays.std()) == pytest.approx((2, sd), abs=0.02)


def test_a_game_is_lost_if_any_of_its_three_messages_is(play):
    results = play(small(channel=Channel(loss=0.1), games=20_000, window=20_000))
    games = log(results)
    spoken = games.filter(pl.col("word").is_not_null())
    assert (spoken["outcome"] == "lost").mean() == pytest.approx(1 - 0.9**3, abs=0.012)
    heard = games.filter(pl.col("outcome") != "lost")
    train = results.summary["train"]
    assert train["success"] == pytest.approx((heard["outcome"] == "success").mean())
    assert train["lost"] == pytest.approx(1 - len(heard) / len(games))
    assert games["coherent"].null_count() == len(games) - len(heard)


def test_nobody_learns_from_what_they_did_not_hear(play):
    results = play(small(learner=Naming(), world=None, channel=Channel(loss=1), games=200))
    assert results.summary["train"]["success"] is None
    lexicons = stored(results, "lexicons")
    assert len(lexicons) == lexicons["word"].n_unique() == 6


def test_a_settled_run_with_latency_ends_in_consensus(play):
    for seed in range(5):
        settings = {"topology": Full(agents=20), "channel": Channel(latency=1), "games": 10**6}
        results = play(small(learner=Naming(), world=None, seed=seed, **settings))
        assert results.summary["ended"] == "settled"
        assert stored(results, "lexicons")["word"].n_unique() == 1
