"""Dips, recoveries and equal times, on noisy made logs whose true success is known."""

import json

import numpy as np
import polars as pl
import pytest
from made_folders import games_of, make_sweep, rated_games

from learning import Naming
from sim import ChangeChannel, Scenario, sweep
from sim.analysis import Results
from sim.analysis.comparing.recovery import Gaps, verdict

GAMES, EVENT, WINDOW = 300_000, 100_000, 1000
SINCE = np.arange(WINDOW, GAMES - EVENT + 1, WINDOW)


def verdicts(gap, level=0.9, repeats=200, tolerance=0.01):
    """The verdicts on pairs of runs whose true success differs by `gap` after the event."""
    random, games = np.random.default_rng(1), np.arange(WINDOW, GAMES + 1, WINDOW)
    true_gap = np.concatenate([np.zeros(EVENT // WINDOW), np.broadcast_to(gap, SINCE.shape)])

    def curve(rates):
        success = random.binomial(WINDOW, rates) / WINDOW
        return pl.DataFrame({"game": games, "time": games / 10, "success": success, "lost": 0.0})

    pairs = ((curve(level - true_gap), curve(level + 0 * true_gap)) for _ in range(repeats))
    gaps = (Gaps.between(*pair, "success", EVENT, EVENT / 10, WINDOW) for pair in pairs)
    return pl.DataFrame([verdict(one, tolerance) for one in gaps], infer_schema_length=None)


@pytest.mark.parametrize("level", [0.5, 0.9, 0.99])
def test_a_placebo_has_no_dip(level):
    found = verdicts(0, level)
    assert (found["dip"] == 0).mean() >= 0.99
    assert (found["recovery_games"] == 0).sum() >= 198


@pytest.mark.parametrize("level", [0.9, 0.99])
def test_a_run_that_stays_behind_has_not_recovered(level):
    found = verdicts(0.019, level)
    assert found["recovered"].mean() <= 0.01
    assert found["final_gap"].mean() == pytest.approx(0.019, abs=0.001)
    assert found["dip"].median() == pytest.approx(0.019, abs=0.002)


def test_noise_does_not_deepen_a_flat_dip():
    """The deepest single window would make it about twice as deep."""
    assert verdicts(0.03, repeats=100)["dip"].mean() == pytest.approx(0.03, rel=0.15)


def test_a_true_recovery_is_found_when_it_happens():
    found = verdicts(0.3 * np.exp(-SINCE / 10_000))
    assert found["recovered"].mean() >= 0.98
    assert found["recovery_games"].median() == pytest.approx(10_000 * np.log(30), rel=0.08)
    assert found["dip"].median() == pytest.approx(0.26, abs=0.02)


def test_a_recovery_counts_from_the_last_relapse():
    found = verdicts(0.1 * (SINCE <= 20_000) + 0.06 * (abs(SINCE - 115_500) < 5_000), repeats=50)
    assert found["recovery_games"].median() == 121_000
    late = verdicts(0.1 * (SINCE <= 20_000) + 0.03 * (SINCE > 170_000), repeats=50)
    assert not late["recovered"].any()


def test_a_run_too_short_to_resolve_the_tolerance_is_not_said_to_have_recovered():
    found = verdicts(0.002, tolerance=0.001, repeats=20)
    assert not found["recovered"].cast(pl.Boolean).any()


def short_verdicts(gap, drift=0.0, burst=1, repeats=60):
    """Verdicts on 9 windows after an event, at 10 points a window.

    The runs drift apart by `drift` and back, and each outcome holds for `burst` games.
    """
    random, games = np.random.default_rng(2), np.arange(100, 15_001, 100)
    since = np.arange(15_000) - 6000

    def curve(rates):
        won = np.repeat(random.random(15_000 // burst), burst) < rates
        success = pl.Series(won * 1.0).rolling_mean(WINDOW, min_samples=1)[games - 1]
        return pl.DataFrame({"game": games, "time": games / 10, "success": success, "lost": 0.0})

    lag = np.where(since >= 0, gap(since.clip(0)) + drift * np.sin(since / 550), 0)
    pairs = ((curve(0.8 - lag), curve(0.8 + 0 * lag)) for _ in range(repeats))
    gaps = (Gaps.between(*pair, "success", 6000, 600, WINDOW) for pair in pairs)
    return pl.DataFrame([verdict(one, 0.01) for one in gaps], infer_schema_length=None)


def test_drift_after_a_dip_does_not_hide_it():
    found = short_verdicts(lambda since: 0.2 * (since < 1000), drift=0.1)
    depth = 0.2 + 0.1 * np.sin(np.arange(1000) / 550).mean()
    assert found["dip"].to_numpy() == pytest.approx(depth, abs=0.07)


@pytest.mark.parametrize("tail", [0.0, 0.08, 0.12])
def test_a_long_shallow_tail_does_not_flatten_a_dip(tail):
    found = short_verdicts(lambda since: np.where(since < 1000, 0.22, tail))
    assert found["dip"].median() == pytest.approx(0.22, abs=0.015)
    assert ((found["dip"] - 0.22).abs() < 0.06).mean() >= 0.9


@pytest.mark.parametrize("burst", [1, 5])
def test_a_short_placebo_has_no_dip(burst):
    assert (short_verdicts(np.zeros_like, burst=burst)["dip"] == 0).mean() >= 0.98


def test_a_dip_is_as_deep_late_in_a_run_as_early(tmp_path):
    def run(seed, fired):
        rates = np.full(40_000, 0.95)
        if fired:
            rates[fired : fired + 1000] = 0.55
        events = [(fired, fired / 10, "storm")] if fired else []
        return {"games": rated_games(seed, rates), "window": 1000, "events": events}

    runs = [("control", seed, {}, run(seed, None)) for seed in (0, 1)]
    runs += [("storm", seed, {}, run(seed + 9, game)) for seed, game in enumerate([5000, 30_500])]
    found = Results(make_sweep(tmp_path, runs)).recovery()
    assert found["dip"].to_list() == pytest.approx([0.4, 0.4], abs=0.04)


def test_each_run_is_aligned_on_its_own_firing(tmp_path):
    def run(seed, fired):
        rates = np.full(60_000, 0.97)
        if fired:
            rates[fired : fired + 8000] = 0.6
        events = [(fired, fired / 10, "storm")] if fired else []
        return {"games": rated_games(seed, rates), "window": 1000, "events": events}

    runs = [("control", seed, {}, run(seed, None)) for seed in range(4)]
    fired = [5_000, 21_000, 55_000, None]
    runs += [("storm", seed, {}, run(seed + 9, game)) for seed, game in enumerate(fired)]
    results = Results(make_sweep(tmp_path, runs))
    found = results.recovery()
    assert found["event_game"].to_list() == fired
    assert found["recovered"].to_list() == [True, True, False, None]
    assert found["recovery_games"][:2].to_list() == pytest.approx([9000, 9000], abs=1000)
    row = results.means("recovery_games", frame=found).row(0, named=True)
    assert (row["mean"], row["censored"], row["missing"]) == (None, 1, 1)


def days(pace, better=0.0, **more):
    """Success is 50% until time 400 and 90% after, whatever the run."""
    time = np.arange(3000) * pace
    won = np.arange(3000) % 10 < 10 * (np.where(time < 400, 0.5, 0.9) + better)
    outcome = np.where(won, "success", "no-word").tolist()
    return {"games": games_of(outcome=outcome, time=time), "window": 500, **more}


@pytest.mark.parametrize("better", [0.0, -0.2])
def test_closing_scores_are_compared_over_one_stretch_of_time(tmp_path, better):
    runs = [("control", seed, {}, days(0.1)) for seed in (1, 2)]
    runs += [("split", seed, {}, days(0.2, better)) for seed in (1, 2)]
    results = Results(make_sweep(tmp_path, runs))
    assert results.table()["train.success"].to_list()[1:3] == pytest.approx([0.5, 0.9 + better])
    for frame in (None, results.table().filter(seed=1)):
        gap = results.differences("train.success", frame=frame)["mean"].item()
        assert gap == pytest.approx(better, abs=0.01)
    aligned = results.table(equal_times=True)["train.success"].to_list()
    assert aligned[1:3] == pytest.approx([0.5, 0.5 + better], abs=0.01)
    assert results.plot().axes[-1].get_xlabel() == "time"


def test_runs_of_different_societies_keep_their_own_closing_scores(tmp_path):
    runs = [("control", 1, {}, days(0.1)), ("smaller", 1, {}, days(0.2))]
    results = Results(make_sweep(tmp_path, runs))
    record = results.one(condition="smaller").folder / "scenario.json"
    content = json.loads(record.read_text())
    content["scenario"]["topology"] = {"agents": 5}
    record.write_text(json.dumps(content))
    assert Results(tmp_path).differences("train.success")["mean"].item() == pytest.approx(0.4)


@pytest.mark.parametrize("pause", [10, 300])
def test_events_within_one_window_get_no_diluted_gap_and_no_false_blame(tmp_path, pause):
    events = [
        ChangeChannel(at_game=2000, loss=1, name="cut"),
        ChangeChannel(at_game=2000 + pause, latency=0.0, name="harmless"),
    ]
    scenario = Scenario(learner=Naming(stop_at_consensus=False), games=5000, test_games=0)
    arms = {"control": {}, "cut": {"events": events}}
    results = sweep(scenario, tmp_path, seeds=1, conditions=arms, jobs=1, report=False)
    cut = results.recovery(metric="lost").row(0, named=True)
    assert cut["final_gap"] == (None if pause == 10 else pytest.approx(1))
    assert results.recovery(metric="lost", event="harmless")["dip"].item() is None
    assert results.recovery(metric="lost", window=1000)["dip"].item() is None
