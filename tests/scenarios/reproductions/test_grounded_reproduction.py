"""The grounded reproduction: its rules on made-up results, and the whole of it shrunk."""

from pathlib import Path

import polars as pl
import pytest
from watching_sweeps import log

from scenarios import builtin
from scenarios.reproductions import Options, Reproduction
from scenarios.reproductions.grounded import Evidence, judge, reproduce
from scenarios.reproductions.grounded_runs import experiment
from sim import Results, Sensors, check, run


def verdicts(successes):
    others = {"coherence": 88, "inventory": 52, "chance": 17}
    scores = {row: pl.DataFrame({"success": seeds, **others}) for row, seeds in successes.items()}
    judge(found := Reproduction(Path(), Options()), Evidence(scores))
    return {row["claim"]: row for row in found.claims}


def test_a_difference_is_paired_by_seed_with_students_interval():
    # Differences 1, 2, 3: mean 2, sd 1, and t(2) = 4.303 gives a margin of 2.484.
    found = verdicts({"HET-10": [10, 50, 90], "HOM-10": [11, 52, 93], "HET-19": [15, 56, 97]})
    assert found["HOM-10 ends above HET-10"]["found"] == "+2.00 [-0.48, +4.48]"
    assert found["HOM-10 ends above HET-10"]["verdict"] == "does not hold"
    assert found["HET-19 ends above HET-10"]["verdict"] == "holds"
    assert found["DEF-10 ends above HET-10"]["verdict"] == "undecided"


def test_differences_of_exactly_0_and_1_points_are_not_taken_for_no_and_yes():
    # Differences 0, 1, 1: sd 0.577, and t(2) = 4.303 gives a margin of 1.434.
    found = verdicts({"HET-10": [10, 50, 90], "HOM-10": [10, 51, 91]})
    assert found["HOM-10 ends above HET-10"]["found"] == "+0.67 [-0.77, +2.10]"


@pytest.mark.parametrize(
    ("claim", "successes", "verdict"),
    [
        ("WINE is in the paper's bands", {"WINE": [99.5, 99.7]}, "holds"),
        ("WINE is in the paper's bands", {"WINE": [99.5, 99.6]}, "does not hold"),
        ("CoGenT B is like A", {"CoGenT A": [99.0, 98.0], "CoGenT B": [98.9, 97.9]}, "holds"),
        ("CoGenT B is like A", {"CoGenT A": [99, 98], "CoGenT B": [98, 99]}, "does not hold"),
        ("CoGenT B is like A", {"CoGenT A": [99], "CoGenT B": [99]}, "undecided"),
        ("Success falls to zero at the switch", {"WINE-UNSEEN": [0, 5]}, "does not hold"),
    ],
)
def test_a_verdict_follows_the_data(claim, successes, verdict):
    assert verdicts(successes)[claim]["verdict"] == verdict


@pytest.mark.parametrize(("heavy", "verdict"), [(60, "holds"), (55, "does not hold")])
def test_a_decline_is_graceful_above_the_midpoint_to_chance(heavy, verdict):
    found = verdicts({"CLEVR": [99, 99], "NOISE-0.1": [97, 97], "NOISE-1": [heavy, heavy]})
    assert found["NOISE brings a graceful decline"]["verdict"] == verdict


@pytest.mark.parametrize(
    ("last", "verdict"), [(5, "holds"), (0, "does not hold"), (20, "does not hold")]
)
def test_a_partial_recovery_is_neither_whole_nor_absent(last, verdict):
    successes = {
        "CLEVR": [99, 99, 99],
        "DEF-1 before the defect": [99, 99, 99],
        "DEF-1 after the defect": [80, 79, 78],
        "DEF-1": [100 - last, 99 - last, 98 - last],
    }
    assert verdicts(successes)["DEF-1 dips and partly recovers"]["verdict"] == verdict


def test_the_full_size_has_the_papers_settings():
    defect = experiment("DEF-10 (half)", 1_000_000)
    assert [event.kind for event in defect.events] == ["evaluate", "sensor-failure", "evaluate"]
    assert defect.events[1:2] == builtin.load("def-10-half").events
    assert (defect.games, defect.test_games) == (1_000_000, 100_000)
    assert experiment("NOISE-1", 1000).sensors == Sensors(noise=0.01)
    assert experiment("SHIFT-0.1 (literal)", 1000).sensors == Sensors(shift=0.1)


@pytest.mark.parametrize("name", builtin.scripts())
def test_every_built_in_scenario_is_valid(name, request):
    if name in ("wine", "credit", "continual"):
        request.getfixturevalue("data")
    if name.startswith(("multilingual", "specialisation")):
        pytest.importorskip("torch")
    assert check(builtin.load(name))


def test_a_row_without_its_file_is_skipped_with_where_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setenv("KOINESIM_DATA", str(tmp_path))
    found = reproduce(tmp_path / "out", Options(only=("credit",)))
    assert found.tables["Table 2: three data sets"]["games"].to_list() == ["skipped"] * 3
    assert set(found.tables["Claims"]["verdict"]) == {"undecided"}
    assert "Skipped CREDIT" in (text := (tmp_path / "out/results.md").read_text())
    assert "kaggle.com" in text


def test_a_row_is_the_mean_and_two_sd_beside_the_papers(data, tmp_path):
    found = reproduce(tmp_path, Options(seeds=3, games=2000, only=("wine",), jobs=1))
    tests = Results(tmp_path / "wine").table()["test.success"] * 100
    wine = found.tables["Table 2: three data sets"].filter(row="WINE").row(0, named=True)
    assert wine["success %"] == f"{tests.mean():.2f} ± {2 * tests.std():.2f}"
    assert wine["paper's success %"] == "99.74 ± 0.15"


@pytest.mark.slow
def test_shrunk_it_fills_every_row_and_its_forks_equal_whole_runs(data, tmp_path):
    out = tmp_path / "out"
    found = reproduce(out, Options(seeds=1, games=2000, jobs=1))
    tables = pl.concat(table for title, table in found.tables.items() if "Table" in title)
    assert tables["success %"].cast(pl.Float64).is_between(0, 100).all()
    (shared,) = (table for title, table in found.tables.items() if "Shared" in title)
    assert shared.select("^.* games$").sum().row(0) == (200, 200)
    assert len(list(out.glob("figures/*.png"))) == 8
    text = (out / "results.md").read_text(encoding="utf-8")
    assert "CLEVR: sensors measured on 267 pictures." in text
    assert "CoGenT: sensors simulated on 5,000 generated scenes" in text
    for sweep, condition in (("clevr", "DEF-10 (half)"), ("continual", "CLEVR then WINE")):
        whole = run(experiment(condition, 2000), tmp_path / sweep, report=False)
        forked = Results(out / sweep).one(condition=condition, seed=1)
        assert log(forked.folder).equals(log(whole.folder))
        assert forked.evaluations().equals(whole.evaluations())
