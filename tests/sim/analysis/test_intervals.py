"""Intervals and censored times, on made samples whose truth is known."""

import numpy as np
import polars as pl
import pytest
from made_folders import games_of, make_run, make_sweep
from scipy import stats

from scenarios.commands.closing import show_sweep
from sim.analysis import Results, means


def row_of(metric, **columns):
    return means(pl.DataFrame(columns), metric).row(0, named=True)


@pytest.fixture(scope="module")
def arms(tmp_path_factory):
    """A sweep with a control and a treatment, whose calls take frames of any seeds."""
    runs = [(name, 1, {}, {"games": games_of(3)}) for name in ("control", "treated")]
    return Results(make_sweep(tmp_path_factory.mktemp("arms"), runs))


def trials(control, treated, name="value"):
    """Arrays of trials by seeds, as one frame."""
    count, seeds = np.shape(control)
    return pl.DataFrame(
        {
            "condition": np.repeat(["control", "treated"], count * seeds),
            "trial": np.tile(np.repeat(np.arange(count), seeds), 2),
            "seed": np.tile(np.arange(seeds), 2 * count),
            name: np.concatenate([np.ravel(control), np.ravel(treated)]),
        }
    )


def cut_at(frame, limit):
    value = pl.col("value")
    return frame.with_columns(
        pl.when(value <= limit).then(value), value_at_least=pl.when(value > limit).then(limit)
    )


@pytest.mark.parametrize(("yes", "count"), [(9, 10), (5, 5), (0, 5), (1, 1)])
@pytest.mark.parametrize("kind", [bool, float, int])
def test_a_share_of_runs_gets_the_exact_interval(yes, count, kind):
    row = row_of("won", won=[kind(run < yes) for run in range(count)])
    expected = stats.binomtest(yes, count).proportion_ci()
    assert (row["mean"], row["low"], row["high"]) == pytest.approx((yes / count, *expected))


@pytest.mark.parametrize("seeds", [3, 10, 30])
def test_intervals_of_shares_cover_every_true_share(seeds):
    outcomes = [(yes, run < yes) for yes in range(seeds + 1) for run in range(seeds)]
    found = means(pl.DataFrame(outcomes, ["yes", "reached"], orient="row"), "reached", "yes")
    truth = np.linspace(0.005, 0.995, 199)[:, None]
    covers = (found["low"].to_numpy() <= truth) & (truth <= found["high"].to_numpy())
    assert (covers * stats.binom.pmf(np.arange(seeds + 1), seeds, truth)).sum(1).min() >= 0.95


def test_intervals_stay_in_the_range_of_their_metric_and_still_cover():
    rates = np.random.default_rng(1).beta(18, 2, (4000, 3))
    frame = trials(rates, rates, "test.success").filter(condition="control")
    found = means(frame, "test.success", "trial")
    assert found["low"].min() >= 0
    assert found["high"].max() == 1
    low, high = stats.t.interval(0.95, 2, rates.mean(1), stats.sem(rates, 1))
    covers = (found["low"] <= 0.9) & (found["high"] >= 0.9)
    assert covers.to_list() == ((low <= 0.9) & (high >= 0.9)).tolist()
    normal = np.random.default_rng(1).normal(0.9, 0.02, (4000, 3))
    found = means(trials(normal, normal, "success").filter(condition="control"), "success", "trial")
    assert ((found["low"] <= 0.9) & (found["high"] >= 0.9)).mean() == pytest.approx(0.95, abs=0.01)
    assert row_of("consensus_game", consensus_game=[10, 900])["low"] == 0
    assert row_of("adjusted_rand", adjusted_rand=[-0.2, 0.9])["low"] == -1
    assert row_of("value", value=[1, 2, 3])["low"] == pytest.approx(-0.484, abs=0.001)
    assert row_of("final_gap", final_gap=[0.01, 0.09])["low"] < 0
    assert row_of("success", success=[97.0, 99.9])["high"] > 100  # Percent is not a share.


def test_a_count_that_is_always_one_is_not_taken_for_yes():
    row = row_of("graph.components", **{"graph.components": [1] * 5})
    assert (row["low"], row["high"]) == (1, 1)


@pytest.mark.parametrize(("control", "treated"), [(0.5, 0.5), (0.9, 0.9), (0.2, 0.9)])
def test_differences_of_shares_cover_the_truth(arms, control, treated):
    random = np.random.default_rng(2)
    frame = trials(*(random.random((1000, 8)) < share for share in (control, treated)))
    found = arms.differences("value", frame=frame, by="trial")
    truth = treated - control
    assert ((found["low"] <= truth) & (truth <= found["high"])).mean() >= 0.95
    assert -1 <= found["low"].min() < found["high"].max() <= 1
    alarms = (found["p"] < 0.05).mean()
    assert alarms <= 0.05 if truth == 0 else alarms > 0.3


def test_five_wins_in_five_pairs_is_no_certainty(arms):
    row = arms.differences("value", frame=trials([[False] * 5], [[True] * 5])).row(0, named=True)
    assert (row["mean"], row["p"]) == pytest.approx((1, 2 / 2**5))
    assert row["low"] < 0


def test_the_kaplan_meier_median_of_a_published_sample():
    # Remissions under 6-MP, in weeks (Freireich et al. 1963). The median is 23.
    relapsed = [6, 6, 6, 7, 10, 13, 16, 22, 23]
    watched = [6, 9, 10, 11, 17, 19, 20, 25, 32, 32, 34, 35]
    row = row_of("t", t=relapsed + [None] * 12, t_at_least=[None] * 9 + watched)
    assert (row["runs"], row["censored"], row["missing"], row["median"]) == (21, 12, 0, 23)
    assert row["at_least"] == pytest.approx(359 / 21)
    assert [row[name] for name in ("mean", "sd", "low", "high")] == [None] * 4


def test_censoring_leaves_the_median_and_bounds_the_mean():
    times = np.random.default_rng(3).exponential(100, (1, 2001))
    frame = trials(times, times).filter(condition="control")
    whole, cut, early = (
        means(cut_at(frame, limit), "value").row(0, named=True) for limit in (1e9, 90, 30)
    )
    assert whole["at_least"] == pytest.approx(whole["mean"])
    assert whole["median"] == cut["median"] == pytest.approx(100 * np.log(2), rel=0.1)
    assert cut["at_least"] == pytest.approx(100 * (1 - np.exp(-0.9)), rel=0.05)
    assert early["median"] is None


def test_a_frame_that_lost_its_bounds_still_gives_no_mean():
    row = row_of("consensus_game", consensus_game=[10, 20, None])
    assert (row["mean"], row["median"], row["at_least"], row["censored"]) == (None, None, 10, 1)


@pytest.mark.parametrize("slower", [1, 4])
def test_differences_of_censored_times(arms, slower):
    random = np.random.default_rng(4)
    times = random.exponential(100, (2, 150, 15)) * np.array([1, slower])[:, None, None]
    found = arms.differences("value", frame=cut_at(trials(*times), 150), by="trial")
    assert found.filter(pl.col("censored") > 0)["mean"].count() == 0
    assert (found["pairs"] == 15).all()
    alarms = (found["p"] < 0.05).mean()
    assert alarms < 0.1 if slower == 1 else alarms > 0.6


def test_a_censored_arm_bounds_the_difference_from_one_side(arms):
    frame = cut_at(trials([[10.0, 20, 30]], [[40.0, 70, 500]]), 100)
    row = arms.differences("value", frame=frame).row(0, named=True)
    assert (row["at_least"], row["at_most"], row["median"], row["censored"]) == (50, None, 50, 1)
    row = arms.differences("value", "treated", frame=frame).row(0, named=True)
    assert (row["at_least"], row["at_most"], row["median"]) == (None, -50, -50)


def test_runs_without_consensus_are_censored_wherever_they_are_shown(tmp_path, capsys):
    def run(consensus):
        return {"games": games_of(consensus or 50), "summary": {"consensus_game": consensus}}

    runs = [("ring", seed, {}, run(game)) for seed, game in enumerate([10, 30, None])]
    runs += [("never", seed, {}, run(None)) for seed in range(2)]
    runs += [("other learner", 0, {}, {"games": games_of(50)})]
    results = Results(make_sweep(tmp_path, runs))
    found = results.means().filter(metric="consensus_game")
    assert found.select("mean", "censored", "missing", "at_least", "median").rows() == [
        (None, 1, 0, 30, 30),
        (None, 2, 0, 50, None),
        (None, 0, 1, None, None),
    ]
    assert "at least 30 (1 of 3 never got there; median 30)" in results.report().read_text()
    show_sweep(results)
    assert "> 30 (1 never got there, median 30)" in capsys.readouterr().out
    (axes,) = results.plot_means("consensus_game").axes
    drawn = {line.get_marker(): list(line.get_ydata()) for line in axes.lines}
    assert drawn["^"] == [30, 50]
    assert np.isnan(drawn["o"]).all()


def test_a_streak_that_may_yet_last_bounds_the_time_from_its_start(tmp_path):
    games = games_of(outcome=["no-word"] * 30 + ["success"] * 20)
    found = Results(make_run(tmp_path / "r", games)).time_to(1, hold=100)
    assert found.select("reached", "game", "game_at_least").row(0) == (False, None, 40)
