"""Times to a threshold, slopes and recoveries whose true values are known."""

import numpy as np
import polars as pl
import pytest
from made_folders import make_run, make_sweep, rated_games

from learning import Naming
from sim import InputError, LearningOff, Scenario, Turnover, Who, sweep
from sim.analysis import Results
from sim.analysis.comparing.timing import Tally
from sim.metrics.curves import grid
from topology import Full, SmallWorld

QUIET = {"jobs": 1, "report": False}


def rated(folder, rates, seed=1, window=1000):
    return Results(make_run(folder, rated_games(seed, np.asarray(rates)), window=window))


def test_a_tally_undoes_the_window(tmp_path):
    results = rated(tmp_path / "r", np.linspace(0.2, 0.9, 30_000))
    tally = Tally.of(results.curves(), "success", 1000)
    won = (results.games().collect()["outcome"] == "success").cum_sum().to_numpy()
    assert tally.hits[1:] == pytest.approx(won[tally.games[1:].astype(int) - 1])


@pytest.mark.parametrize("window", [1000, 370])
@pytest.mark.parametrize(("game", "level"), [(60, 0.9), (1500, 0.9), (1500, 1), (26_000, 0.9)])
def test_the_time_to_a_step_has_no_lag(tmp_path, game, level, window):
    results = rated(tmp_path / "r", np.where(np.arange(40_000) < game, 0.1, 1), window=window)
    assert results.time_to(level)["game"].item() == pytest.approx(game, rel=0.04)


def test_a_slow_rise_is_timed_where_its_true_rate_crosses(tmp_path):
    rates = np.linspace(0.8, 1, 100_000)
    found = [rated(tmp_path / f"{s}", rates, s).time_to(0.9)["game"].item() for s in range(6)]
    assert np.mean(found) == pytest.approx(50_000, rel=0.05)


@pytest.mark.parametrize(
    ("rate", "below", "reached"),
    [(0.88, False, False), (0.92, False, True), (0.92, True, False), (0.88, True, True)],
)
def test_a_plateau_is_past_a_threshold_only_if_its_true_rate_is(tmp_path, rate, below, reached):
    results = rated(tmp_path / "r", np.full(300_000, rate))
    assert results.time_to(0.9, below=below)["reached"].item() is reached
    assert results.time_to(0.9, below=below, window=1000)["reached"].item()


def test_a_rise_must_hold_for_as_long_as_is_asked(tmp_path):
    results = rated(tmp_path / "r", np.repeat([0, 1, 0.5, 1], [500, 3000, 200, 6300]))
    found = [results.time_to(0.9, hold=hold) for hold in (2000, 4000, 7000)]
    assert [one["game"].item() for one in found] == [500, 3700, None]
    assert found[2]["game_at_least"].item() == 3700


@pytest.mark.parametrize("window", [37, 100, 1000, 3700, 20_000])
def test_no_game_falls_between_default_points(window):
    points = grid(3_000_000, window=window)
    assert np.diff(points).max() <= window
    assert np.isin(grid(3_000_000), points).all()


@pytest.mark.slow
@pytest.mark.parametrize("keep_log", [True, False])
def test_a_brief_dip_late_in_a_long_run_is_in_curves_and_plots(tmp_path, keep_log):
    scenario = Scenario(
        learner=Naming(stop_at_consensus=False),
        topology=Full(agents=100),
        events=[Turnover(at_game=2_101_000, who=Who(fraction=1))],
        games=2_200_000,
        test_games=0,
        keep_log=keep_log,
    )
    results = sweep(scenario, tmp_path, seeds=2, **QUIET)
    assert results.curves().filter(game=2_102_000)["success"].max() < 0.4
    line = results.plot(metrics="success").axes[0].lines[0]
    games, success = line.get_data()
    assert success[games > 100_000].min() < 0.4
    assert np.interp([2_090_000, 2_120_000], games, success).tolist() == [1, 1]


def test_each_other_varied_setting_has_a_slope_of_its_own(tmp_path):
    def run(agents, power):
        return {
            "games": rated_games(1, np.ones(20)),
            "summary": {"agents": agents, "y": agents**power},
        }

    runs = [
        ("a", 1, {"power": power, "topology.agents": agents}, run(agents, power))
        for power in (1, 3)
        for agents in (10, 100)
    ]
    chart = Results(make_sweep(tmp_path, runs)).plot_convergence(y="y")
    texts = [text.get_text() for text in chart.legends[0].get_texts()]
    assert texts == ["power 1, slope 1.00", "power 3, slope 3.00"]


def storms(folder, *spells, control=()):
    """Success is 97% but for spells of (name, first game, games, success)."""

    def run(seed, spells):
        rates = np.full(100_000, 0.97)
        for _, first, games, success in spells:
            rates[first : first + games] = success
        events = [(first, first / 10, name) for name, first, *_ in spells]
        return {"games": rated_games(seed, rates), "window": 1000, "events": events}

    runs = [("control", 1, {}, run(1, control)), ("storms", 1, {}, run(2, spells))]
    return Results(make_sweep(folder, runs))


MILD, SEVERE = ("mild", 20_000, 3000, 0.87), ("severe", 60_000, 3000, 0.17)


@pytest.mark.parametrize("second", ["severe", "mild"])
def test_a_dip_is_not_that_of_a_later_firing(tmp_path, second):
    results = storms(tmp_path, MILD, (second, *SEVERE[1:]))
    row = results.recovery().row(0, named=True)
    assert row["dip"] == pytest.approx(0.1, abs=0.02)
    assert (row["recovered"], row["until_game"]) == (True, 60_000)
    assert results.recovery(until=100_000)["dip"].item() == pytest.approx(0.8, abs=0.03)
    with pytest.raises(InputError, match="fired at game 20,000"):
        results.recovery(until=5000)


def test_only_an_event_that_both_runs_have_is_compared_through(tmp_path):
    assert (
        storms(tmp_path / "a", MILD, SEVERE, control=[SEVERE]).recovery()["until_game"][0] > 99_000
    )
    assert storms(tmp_path / "b", MILD, control=[SEVERE]).recovery()["until_game"][0] == 60_000


def test_an_event_is_not_blamed_for_the_lasting_harm_of_an_earlier_one(tmp_path):
    over = storms(tmp_path / "a", MILD, SEVERE).recovery(event="severe")
    assert over["dip"].item() == pytest.approx(0.8, abs=0.03)
    lasting = storms(tmp_path / "b", ("mild", 20_000, 80_000, 0.6), ("later", 60_000, 0, 0))
    assert lasting.recovery(event="later").select("dip", "recovered").row(0) == (None, None)


def test_firings_closer_than_a_window_are_one_disturbance(tmp_path):
    found = storms(tmp_path, *[("churn", game, 500, 0.7) for game in range(20_000, 30_000, 500)])
    assert found.recovery()["recovery_games"].item() == pytest.approx(11_000, abs=500)


@pytest.mark.parametrize("metric", ["lost", "total_words"])
def test_harm_that_raises_a_metric_is_a_dip(tmp_path, metric):
    def run(harmed):
        games = rated_games(1, np.ones(40_000))
        hit = (pl.col("game") >= 10_000) & (pl.col("game") % 2 == 0) & harmed
        outcome = (
            pl.when(hit).then(pl.lit("lost")).otherwise("outcome").cast(games["outcome"].dtype)
        )
        words = (5 + 3 * ((pl.col("game") >= 10_000) & harmed)).cast(pl.Int32)
        games = games.with_columns(outcome=outcome, total_words=words)
        return {"games": games, "window": 1000, "events": [(10_000, 1000.0, "harm")] * harmed}

    runs = [("control", 1, {}, run(False)), ("harm", 1, {}, run(True))]
    row = Results(make_sweep(tmp_path, runs)).recovery(metric=metric).row(0, named=True)
    assert (row["direction"], row["recovered"]) == ("rise", False)
    truth = {"lost": (0.5, 0.5), "total_words": (3, 8)}[metric]
    assert (row["dip"], row["highest"]) == pytest.approx(truth, rel=0.02)


@pytest.mark.slow
def test_histories_that_part_by_chance_have_no_dip(tmp_path):
    scenario = Scenario(
        learner=Naming(stop_at_consensus=False),
        topology=SmallWorld(agents=200, neighbours=4, rewiring=0.1),
        games=60_000,
        test_games=0,
    )
    conditions = {
        "control": {},
        "pause": {"events": [LearningOff(at_game=2000, for_games=10)]},
        "harm": {"events": [Turnover(at_game=30_000, who=Who(fraction=0.5))]},
    }
    results = sweep(scenario, tmp_path, seeds=6, conditions=conditions, **QUIET)
    for metric in ("success", "distinct_words"):
        found = results.recovery(metric=metric)
        assert not (found.filter(condition="pause")["dip"] > 0).any()
        assert False not in found.filter(condition="pause")["recovered"].to_list()
        assert (found.filter(condition="harm")["dip"] > 0.1).sum() == 6


def test_a_small_society_is_not_blurred_by_the_window(tmp_path):
    scenario = Scenario(learner=Naming(), topology=Full(agents=10), games=10_000, test_games=0)
    anew = {"events": [Turnover(at_game=3000, who=Who(fraction=1))]}
    results = sweep(scenario, tmp_path, seeds=4, conditions={"control": {}, "anew": anew}, **QUIET)
    controls = results.where(condition="control")
    times = controls.time_to(0.9)["game"] / controls.table()["consensus_game"]
    assert times.is_between(0.3, 1.1).all()
    found = results.recovery()
    assert (found["dip"] > 0.25).all()
    assert found["recovery_games"].is_between(50, 300).all()


def test_a_dip_that_is_over_is_no_failure_to_recover_in_a_short_run(tmp_path):
    results = storms(tmp_path, ("storm", 20_000, 3000, 0.5))
    row = results.recovery(until=28_000).row(0, named=True)
    assert row["recovered"] is None
    assert row["final_gap"] == pytest.approx(0, abs=0.015)
    assert results.recovery(until=23_000)["recovered"].item() is False
