"""The levels around an event, on made games whose true rates are known."""

import numpy as np
import polars as pl
import pytest

from sim.analysis.comparing.episodes import Episode, Levels, _edges, levels

EVENT, END, WINDOW = 10_000, 20_000, 1000
GAMES = np.arange(END)


def measured(chances, seed, share=1.0):
    """Draw games at these chances, of which a group plays this share."""
    random = np.random.default_rng(seed)
    counted = random.random(END) < share
    good = counted & (random.random(END) < chances)
    edges = _edges(Episode(pl.DataFrame(), 0, EVENT, END), WINDOW)
    good, counted = (np.diff(np.append(0, flags.cumsum())[edges]) for flags in (good, counted))
    blocks = pl.DataFrame(
        {"first": edges[:-1], "stop": edges[1:], "good": good, "counted": counted}
    )
    earlier = pl.col("stop") <= EVENT
    return levels(blocks.filter(earlier), blocks.filter(~earlier), WINDOW)


@pytest.mark.parametrize("share", [1, 0.05])
@pytest.mark.parametrize("chances", [0.02, 0.5, 0.9, 0.995, 1.0, 1 - np.exp(-GAMES / 5000)])
def test_an_event_without_effect_has_no_dip(chances, share):
    assert [measured(chances, seed, share).lowest for seed in range(20)] == [None] * 20


def test_a_rate_that_wanders_by_itself_seldom_shows_a_dip():
    walks = np.random.default_rng(0).normal(0, 0.001, (60, END)).cumsum(axis=1)
    dips = [measured(0.5 + walk, seed).lowest is not None for seed, walk in enumerate(walks)]
    assert sum(dips) <= 3


@pytest.mark.parametrize("seed", range(5))
def test_a_dip_shorter_than_the_window_has_its_true_depth(seed):
    found = measured(np.where((GAMES >= EVENT) & (GAMES < EVENT + 400), 0.4, 0.9), seed)
    assert (found.before, found.after) == pytest.approx((0.9, 0.9), abs=0.035)
    assert found.lowest == pytest.approx(0.4, abs=0.1)
    assert EVENT <= found.lowest_games[0] < found.lowest_games[1] <= EVENT + 500
    assert not found.still_lower


@pytest.mark.parametrize("seed", range(5))
def test_a_fall_that_lasts_is_still_there_at_the_end(seed):
    found = measured(np.where(GAMES >= EVENT, 0.75, 0.9), seed)
    assert found[:3] == pytest.approx((0.9, 0.75, 0.75), abs=0.04)
    assert found.lowest <= found.after
    assert found.still_lower


def test_the_level_before_does_not_lag_a_steep_rise():
    found = measured(np.where(GAMES < EVENT - 500, 0.2, 0.8), 0)
    assert found.before == pytest.approx(0.8, abs=0.06)
    assert found.lowest is None


def test_a_handful_of_games_gives_no_level():
    assert measured(0.5, 0, share=0.0005) == Levels()
