"""Intervals and censored times, on made samples whose truth is known."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
from made_folders import games_of, make_run, make_sweep
from scipy import stats

from scenarios.commands.closing import show_sweep
from sim import InputError
from sim.analysis import Results, means
from sim.analysis.comparing.comparisons import holm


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
    assert (row["mean"], row["low"], row["high"]) == (1, None, None)


@pytest.mark.parametrize("seeds", [3, 5, 10, 30])
@pytest.mark.parametrize(("stuck", "usual"), [(0.05, 1), (0.2, 1), (0.35, 1), (0.2, 0), (0.2, 0.8)])
def test_intervals_cover_outcomes_with_two_humps(arms, seeds, stuck, usual):
    random = np.random.default_rng(5)

    def rates(share):
        shape = (1000, seeds)
        return np.where(random.random(shape) < share, random.normal(0.5, 0.02, shape), usual)

    def coverage(found, truth):
        return ((found["low"] <= truth) & (truth <= found["high"])).sum() / found.height

    frame = trials(rates(stuck), rates(0), "any_two.success")
    found = means(frame.filter(condition="control"), "any_two.success", "trial")
    assert coverage(found, usual + stuck * (0.5 - usual)) >= 0.9
    found = arms.differences("any_two.success", frame=frame, by="trial")
    assert coverage(found, stuck * (usual - 0.5)) >= 0.9
    frame = trials(rates(stuck), rates(stuck), "any_two.success")
    assert (arms.differences("any_two.success", frame=frame, by="trial")["p"] < 0.05).mean() < 0.06


def test_equal_rates_leave_the_room_of_the_exact_interval():
    row = row_of("success", success=[1.0] * 5)
    assert (row["low"], row["high"]) == pytest.approx(tuple(stats.binomtest(5, 5).proportion_ci()))


@pytest.mark.parametrize(
    ("control", "treated", "p"),
    [([1, 1], [2, 2], 0.5), ([1] * 8, [3] * 8, 2 / 2**8), ([4, 5, 6], [4, 5, 6], 1)],
)
def test_equal_gaps_prove_no_more_than_their_signs(arms, control, treated, p):
    row = arms.differences("value", frame=trials([control], [treated])).row(0, named=True)
    assert (row["p"], row["low"], row["high"]) == (p, None, None)


def test_gaps_that_differ_by_rounding_are_equal(arms):
    frame = trials([[0.1, 0.2, 0.7]], [[0.2, 0.3, 0.8]])
    assert arms.differences("value", frame=frame).select("p", "low").row(0) == (0.25, None)


def test_an_infinite_value_is_refused(arms):
    with pytest.raises(InputError, match="infinite"):
        arms.differences("value", frame=trials([[1.0, 2]], [[3.0, np.inf]]))


def test_holms_adjustment_of_a_worked_example():
    adjusted = holm(pl.Series([0.01, None, 0.04, 0.03, 0.005, 0.9]))
    assert adjusted.to_list() == pytest.approx([0.04, None, 0.09, 0.09, 0.025, 0.9])


def test_p_is_adjusted_for_the_whole_table(arms):
    values = np.random.default_rng(6).normal(size=(2, 200, 6))
    values[1, 0] += 50
    found = arms.differences("value", frame=trials(*values), by="trial")
    assert (found["p"] < 0.05).sum() > 5
    assert found.filter(pl.col("p_adjusted") < 0.05)["trial"].to_list() == [0]


def test_the_log_rank_test_counts_the_deals_of_few_runs(arms):
    # No other of the 20 ways to deal six runs puts the three fastest together.
    frame = cut_at(trials([[1.0, 2, 3]], [[50.0, 200, 300]]), 100)
    assert arms.differences("value", frame=frame)["p"].item() == pytest.approx(2 / 20)


@pytest.mark.parametrize("seeds", [3, 5])
def test_the_log_rank_test_keeps_its_level_with_few_seeds(arms, seeds):
    # Without an effect, each deal of the same runs to the two arms is as likely as any other.
    times = np.random.default_rng(7).lognormal(8, 0.6, 2 * seeds)
    deals = [list(deal) for deal in combinations(range(2 * seeds), seeds)]
    frame = trials([times[deal] for deal in deals], [np.delete(times, deal) for deal in deals])
    found = arms.differences("value", frame=cut_at(frame, np.quantile(times, 0.7)), by="trial")
    for level in 0.01, 0.05, 0.11:
        assert (found["p"] < level).mean() <= level
    assert found["p"].min() < 0.11


def test_a_run_without_a_row_for_a_group_is_missing_there(arms):
    frame = trials([[0.2, 0.4, 0.9]] * 2, [[0.2, 0.4, 0.9]] * 2).filter(condition="control")
    found = arms.means("value", frame=frame.head(5), by="trial")
    assert found.select("runs", "missing").rows() == [(3, 0), (2, 1)]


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
    found = Results(make_run(tmp_path / "r", games)).time_to(1, window=10, hold=100)
    assert found.select("reached", "game", "game_at_least").row(0) == (False, None, 40)


def test_the_median_of_censored_times_is_scipys():
    from scipy.stats import CensoredData, ecdf

    from sim.analysis.comparing.intervals import Times

    generator = np.random.default_rng(0)
    for _ in range(100):
        reached, unreached = (generator.integers(1, 12, size).astype(float) for size in (9, 5))
        survival = ecdf(CensoredData(uncensored=reached, right=unreached)).sf
        if not np.isclose(survival.probabilities, 0.5).any():
            first = next(iter(survival.quantiles[survival.probabilities < 0.5]), np.nan)
            assert Times(reached, unreached).median() == pytest.approx(first, nan_ok=True)


def test_the_interval_of_a_number_of_dialects_stops_at_one_unless_a_run_had_none():
    frame = pl.DataFrame({"group": list("aaabbbcc"), "dialects": [1, 1, 3, 0, 1, 3, 2, 2]})
    found = means(frame, "dialects", by="group")
    assert found["low"].to_list() == [1, 0, None]
    assert found["high"][0] == pytest.approx(5 / 3 + 4.302653 * 2 / 3)
