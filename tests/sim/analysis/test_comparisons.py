import json

import numpy as np
import polars as pl
import pytest
from made_folders import games_of, make_run, make_sweep
from scipy import stats

from sim.analysis import Results, means
from sim.errors import InputError

SCORES = {"control": [0.9, 0.8, 0.95, 0.7], "shock": [0.85, 0.6, 0.9, 0.69]}


def tenths(*successes, pace=0.1, **more):
    """A run whose success over each ten games is the given number of tenths."""
    outcomes = [o for n in successes for o in ["success"] * n + ["no-word"] * (10 - n)]
    time = (np.arange(len(outcomes)) + 1) * pace
    return {"games": games_of(outcome=outcomes, time=time), **more}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    runs = [
        (name, seed, {"topology.agents": n}, tenths(5, summary={"test": {"success": score / n}}))
        for n in (1, 2)
        for name, scores in SCORES.items()
        for seed, score in enumerate(scores)
    ]
    runs += [
        ("control", 4, {"topology.agents": 1}, "Traceback\nZeroDivisionError"),
        ("shock", 4, {"topology.agents": 1}, tenths(5)),
        ("shock", 5, {"topology.agents": 1}, None),
    ]
    return make_sweep(tmp_path_factory.mktemp("s"), runs)


def test_the_table_shows_every_run_and_the_frames_only_finished_ones(sweep, caplog):
    results = Results(sweep)
    table = results.table()
    assert table.columns[:4] == ["condition", "topology.agents", "seed", "status"]
    assert table["status"].to_list()[-3:] == ["failed", "finished", "unfinished"]
    assert table["error"][-3].endswith("ZeroDivisionError")
    assert table.row(0, named=True)["graph.clustering"] == table["train.success"][0] == 0.5
    assert results.curves().height == 17
    assert "2 of 19 runs" in caplog.text
    logged = results.games().group_by("condition").len().sort("condition").collect()
    assert logged.rows() == [("control", 80), ("shock", 90)]


def test_narrowing(sweep):
    results = Results(sweep)
    assert results.where({"topology.agents": 2}, seed=[0, 1]).table().height == 4
    assert results.where(pl.col("test.success") > 0.89).table()["seed"].to_list() == [0, 2, 2]
    one = results.one({"topology.agents": 1}, condition="shock", seed=1)
    assert one.summary["test"]["success"] == 0.6
    assert "seed" not in one.curves().columns
    with pytest.raises(InputError, match="here are 4"):
        results.one(seed=1)
    with pytest.raises(InputError, match="Did you mean 'shock'"):
        results.where(condition="shok")
    with pytest.raises(InputError, match=r"Did you mean 'topology\.agents'"):
        results.where({"topology.agent": 1})
    with pytest.raises(InputError, match="None of these runs"):
        results.where(status="failed").curves()


@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_a_number_is_found_in_spite_of_rounding(tmp_path, kind):
    values = np.linspace(-0.3, 0.6, 10).astype(kind)
    runs = [(None, 1, {"dose": float(dose)}, tenths(n)) for n, dose in enumerate(values)]
    results = Results(make_sweep(tmp_path, runs))
    for wanted, success in (0.1, [0.4]), (0, [0.3]), (values[:2], [0, 0.1]), ([0.2], [0.5]):
        assert results.where(dose=wanted).table()["train.success"].to_list() == success
    assert results.differences("train.success", {"dose": 0.1})["mean"][0] == pytest.approx(-0.4)
    with pytest.raises(InputError, match="Nothing has dose"):
        results.where(dose=0.1001)


def test_settings_of_any_kind_become_columns(tmp_path):
    settings = [
        {"games": 10, "events": [], "mixed": 1, "rate": 0},
        {"games": 20, "events": [{"kind": "x"}], "mixed": "5 per agent", "rate": 0.5},
    ]
    results = Results(make_sweep(tmp_path, [(None, 1, each, tenths(1)) for each in settings]))
    assert results.table().select(results.keys).rows(named=True)[1] == {
        "condition": None,
        "scenario.games": 20,
        "events": '[{"kind": "x"}]',
        "mixed": "5 per agent",
        "rate": 0.5,
    }
    assert results.where(events=[{"kind": "x"}]).table()["rate"].to_list() == [0.5]
    assert results.where(mixed=1).table()["rate"].to_list() == [0]


def test_means_and_intervals_are_scipys(sweep):
    row = Results(sweep).means("test.success", confidence=0.9).row(1, named=True)
    values = SCORES["shock"]
    assert (row["condition"], row["runs"], row["missing"]) == ("shock", 4, 1)
    assert (row["mean"], row["sd"]) == pytest.approx((np.mean(values), np.std(values, ddof=1)))
    interval = stats.t.interval(0.9, 3, np.mean(values), stats.sem(values))
    assert (row["low"], row["high"]) == pytest.approx(interval)
    assert means(pl.DataFrame({"a": [3]}), "a").row(0) == ("a", 1, 0, 3.0, None, None, None)


def test_rows_of_one_run_do_not_pass_for_replicates(sweep):
    results = Results(sweep)
    twice = pl.concat(results.curves().with_columns(name=pl.lit(name)) for name in "ab")
    with pytest.raises(InputError, match="several rows for one run"):
        results.means("success", frame=twice)
    assert results.means("success", frame=twice, by="name")["runs"].max() == 5


def test_paired_differences_are_scipys(sweep):
    rows = Results(sweep).differences("test.success").rows(named=True)
    for row, size in zip(rows, (1, 2), strict=True):
        test = stats.ttest_rel(*(np.array(SCORES[name]) / size for name in ("shock", "control")))
        assert (row["topology.agents"], row["pairs"], row["unpaired"]) == (size, 4, 2 - size)
        assert (row["low"], row["high"]) == pytest.approx(tuple(test.confidence_interval()))
        assert row["p"] == pytest.approx(test.pvalue)
    by_size = Results(sweep).differences("test.success", {"topology.agents": 1})
    assert by_size["mean"].to_list() == pytest.approx([-np.mean(s) / 2 for s in SCORES.values()])


def test_a_run_that_ended_early_is_held_and_counted(tmp_path):
    runs = [("a", 1, {}, tenths(2, 10)), ("a", 2, {}, tenths(0, 2, 4, 6))]
    curves = Results(make_sweep(tmp_path, runs)).mean_curves().filter(metric="success")
    assert curves["mean"].to_list() == pytest.approx([0.1, 0.6, 0.7, 0.8])
    assert curves.select("runs", "ended").rows() == [(2, 0), (2, 0), (2, 1), (2, 1)]


def test_time_to_a_threshold_marks_those_that_never_got_there(tmp_path):
    runs = [("a", 1, {}, tenths(1, 8, 3, 9, 9, 8)), ("a", 2, {}, tenths(1, 2, 7))]
    results = Results(make_sweep(tmp_path, runs))
    found = results.time_to(0.8, window=10).drop("condition", "seed", "^.*_at_least$")
    assert found.rows() == [(True, 20, 2.0, 4.0, 60), (False, None, None, None, 30)]
    assert results.time_to(0.8, window=10, hold=20)["game"].to_list() == [40, None]
    assert results.time_to(0.8, window=10, every=1)["game"][0] == 18  # Not the lucky game 1.
    assert results.time_to(0.1, window=10, below=True)["game"].to_list() == [10, 10]
    summary = results.means(["game", "time"], frame=results.time_to(0.8, window=10))
    assert summary.select("mean", "censored", "at_least").rows() == [(None, 1, 25), (None, 1, 2.5)]
    with pytest.raises(InputError, match="fraction"):
        results.time_to(80)


def test_dip_and_recovery(tmp_path):
    shock = {"events": [(0, 0.0, "burn-in"), (20, 2.0, "failure")]}
    control = tenths(*[9] * 7, events=[(0, 0.0, "burn-in")])
    runs = [("control", seed, {}, control) for seed in (1, 2, 3)]
    runs += [
        ("shock", 1, {}, tenths(9, 9, 5, 2, 6, 8, 9, **shock)),
        ("shock", 2, {}, tenths(9, 9, 1, 4, 5, 6, 7, **shock)),
        ("shock", 3, {}, tenths(9, 9, 8, 9, 9, 9, 9, **shock)),
        ("shock", 4, {}, tenths(9, 9, 0, 0, 0, 0, 0, **shock)),
    ]
    results = Results(make_sweep(tmp_path, runs))
    found = results.recovery(tolerance=0.1)
    assert found["event"].to_list()[:3] == ["failure"] * 3
    assert found["paired"].to_list() == [True, True, True, False]
    assert found["dip"].to_list() == pytest.approx([0.7, 0.8, 0.1, None])
    assert found["recovered"].to_list() == [True, False, True, None]
    assert found["recovery_games"].to_list() == [40, None, 0, None]
    assert found["recovery_time"].to_list() == pytest.approx([4.0, None, 0, None])
    assert found["final_gap"].to_list() == pytest.approx([0, 0.2, 0, None])
    with pytest.raises(InputError, match="Did you mean 'failure'"):
        results.recovery(event="falure")


def test_recovery_compares_at_equal_times_not_equal_games(tmp_path):
    # At half the pace, the same success per game is behind the control's at each time.
    slowed = tenths(1, 2, 3, 4, 5, 6, pace=0.2, events=[(0, 0.0, "halve")])
    runs = [("control", 1, {}, tenths(1, 2, 3, 4, 5, 6)), ("slow", 1, {}, slowed)]
    row = Results(make_sweep(tmp_path, runs)).recovery().row(0, named=True)
    assert (row["dip"], row["dip_time"], row["recovered"]) == (pytest.approx(0.3), 6.0, False)


def test_an_unfinished_run_says_how_to_finish_it(tmp_path):
    folder = make_run(tmp_path / "r", games_of(5))
    (folder / "summary.json").unlink()
    assert Results(folder).table()["status"].to_list() == ["unfinished"]
    assert Results(folder).games().collect().height == 5
    with pytest.raises(InputError, match=r"`sim\.resume`"):
        Results(folder).curves()


def test_runs_of_different_versions_are_pooled_only_if_the_sweep_allowed_it(tmp_path):
    folder = make_sweep(tmp_path, [("a", seed, {}, tenths(5)) for seed in (1, 2)])

    def add(file, **content):
        file.write_text(json.dumps(json.loads(file.read_text()) | content))

    for number in (0, 1):
        add(folder / f"runs/n=[{number}]/scenario.json", played_by=[{"koinesim": f"0.{number}"}])
    for call in (Results.means, Results.report):
        with pytest.raises(InputError, match=r"koinesim 0\.0 and 0\.1"):
            call(Results(folder))
    add(folder / "sweep.json", versions=["0.0", "0.1"])
    assert Results(folder).means("games")["runs"].item() == 2
