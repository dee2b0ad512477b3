"""Which runs a sweep plays, which it skips and which it refuses."""

import json

import numpy as np
import pytest
from watching_sweeps import contents, listed, log

from sim import Busy, InputError, Results, SweepFailed, load_scenario, resume, run, sweep


def serially(scenario, out, **options):
    return sweep(scenario, out, jobs=1, report=False, **options)


def written(out):
    return {path: path.stat().st_mtime_ns for path in (out / "runs").rglob("*.parquet")}


def test_each_run_is_the_single_run_of_its_settings(own, tmp_path):
    conditions = {"short": {"games": 200}, "long": {}}
    serially(own, tmp_path / "s", seeds=2, vary={"channel.loss": [0, 0.2]}, conditions=conditions)
    runs = listed(tmp_path / "s")
    assert [(run["condition"], run["settings"], run["seed"]) for run in runs] == [
        (name, {"channel.loss": loss}, seed)
        for name in conditions
        for loss in (0, 0.2)
        for seed in (1, 2)
    ]
    run(own.changed({"games": 200, "channel.loss": 0.2, "seed": 2}), tmp_path / "one", report=False)
    assert log(tmp_path / "s" / runs[3]["folder"]).equals(log(tmp_path / "one"))


def test_seeds_differ_within_a_condition_and_pair_across_them(own, tmp_path):
    serially(own, tmp_path / "s", seeds=[4, 9], vary={"channel.loss": [0, 0.5]})
    met = [log(tmp_path / "s" / run["folder"])["speaker"] for run in listed(tmp_path / "s")]
    assert met[0].equals(met[2])
    assert met[1].equals(met[3])
    assert not met[0].equals(met[1])


def test_more_seeds_and_values_play_only_what_is_new(own, tmp_path):
    out, seen = tmp_path / "s", []
    serially(own, out, seeds=2, vary={"channel.loss": [0], "window": [50]})
    before = written(out)
    vary = {"window": [50], "channel.loss": np.array([0.1, 0.0])}
    serially(own, out, seeds=3, vary=vary, progress=seen.append)
    assert (seen[0].total, seen[0].skipped, seen[-1].finished) == (6, 2, 6)
    assert before.items() <= written(out).items()


def test_runs_that_are_no_longer_asked_for_are_kept_and_announced(own, tmp_path):
    out, seen = tmp_path / "s", []
    serially(own, out, seeds=3)
    before = written(out)
    results = serially(own, out, seeds=1, progress=seen.append)
    assert results.table()["seed"].to_list() == [1]
    assert any(notice.startswith("2 earlier runs") for notice in seen[0].notices)
    assert written(out) == before


def test_a_longer_sweep_extends_its_runs(own, tmp_path):
    serially(own.changed({"games": 100}), tmp_path / "grown", seeds=2)
    serially(own, tmp_path / "grown", seeds=2)
    serially(own, tmp_path / "whole", seeds=2)
    assert contents(tmp_path / "grown") == contents(tmp_path / "whole")


@pytest.mark.parametrize("lists_lengths", [True, False])
@pytest.mark.parametrize("games", [300, "40 per agent"])
def test_a_run_that_was_extended_by_hand_is_left_out(own, tmp_path, games, lists_lengths):
    out = tmp_path / "s"
    first = serially(own.changed({"games": 100}), out, seeds=3).one(seed=1).folder
    if not lists_lengths:  # As in a folder of format 1 or 2.
        runs = [{k: v for k, v in run.items() if k != "length"} for run in listed(out)]
        (out / "sweep.json").write_text(json.dumps({"format": 2, "runs": runs}))
    longer = resume(first, own, games=games, report=False).summary["games"]
    results = Results(out)
    assert results.table()["status"].to_list() == ["extended", "finished", "finished"]
    assert results.means("games").select("runs", "mean").row(0) == (2, 100)
    assert results.mean_curves()["game"].max() == 100
    assert results.one(seed=1).summary["games"] == longer > 100
    results = serially(own.changed({"games": games}), out, seeds=3)
    assert results.means("games").select("runs", "mean").row(0) == (3, longer)


def test_any_name_gets_a_folder_of_its_own_inside_the_sweep(own, tmp_path):
    names = ["../up", "a/b", "a b", "A B", "CON", "é", "è", "x" * 400, "$(x) <b>"]
    out = tmp_path / "s"
    serially(own.changed({"games": 5}), out, seeds=1, conditions={name: {} for name in names})
    assert [run["condition"] for run in listed(out)] == names
    folders = {(out / run["folder"]).resolve() for run in listed(out)}
    assert folders == set((out / "runs").iterdir())
    assert len({folder.name.lower() for folder in folders}) == len(names)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vary": {"channel.los": [0.1]}}, "loss"),
        ({"vary": {"channel.loss": [0.1, 7]}}, "channel.loss=7"),
        ({"vary": {"channel.loss": [0, 0.0]}}, "twice"),
        ({"vary": {"channel.loss": []}}, "no values"),
        ({"vary": {"engine": "auto"}}, "list of values"),
        ({"vary": {"seed": [1, 2]}}, "paired"),
        ({"vary": {"games": [9]}, "conditions": {"a": {"games": 8}}}, "varied and set"),
        ({"conditions": {"a": [1]}}, "dotted key"),
        ({"conditions": {"late": {"events": [{"kind": "learning-off", "at_game": 999}]}}}, "late"),
        ({"seeds": 0}, "1 or more"),
        ({"seeds": [3, 3]}, "3 twice"),
        ({"seeds": 10**30}, "limit is 100,000"),
        ({"vary": {"games": range(10**6), "window": range(10**6)}}, "limit is 100,000"),
        ({"jobs": 0}, "jobs must be"),
        ({"jobs": 2, "client": object()}, "one of"),
        ({"start_from": "nowhere"}, "not a sweep"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(own, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        sweep(own, tmp_path / "s", **options)
    assert not (tmp_path / "s").exists()


def test_a_folder_with_other_files_is_refused(own, script):
    before = set(script.parent.iterdir())
    for out in (script.parent, script):
        with pytest.raises(InputError, match="other files"):
            serially(own, out)
    assert set(script.parent.iterdir()) == before


def test_two_sweeps_cannot_write_one_folder(own, tmp_path):
    refused = []

    def intrude(_):
        with pytest.raises(Busy, match="Another sweep") as caught:
            serially(own, tmp_path / "s", seeds=2)
        refused.append(caught)

    serially(own, tmp_path / "s", seeds=1, progress=intrude)
    assert refused
    assert len(contents(tmp_path / "s")) == 1


def test_stale_runs_are_refused_with_the_cause(own, script, tmp_path):
    out = tmp_path / "s"
    serially(own, out, seeds=2)
    before = written(out), listed(out)
    with pytest.raises(InputError, match=r"(?s)2 of the 3 runs.*channel.loss"):
        serially(own.changed({"channel.loss": 0.1}), out, seeds=3)
    script.write_text(script.read_text().replace("== word else", "!= word else"))
    with pytest.raises(InputError, match=r"(?s)2 of the 3 runs.*(own_study.py|Voter)"):
        serially(load_scenario(script), out, seeds=3)
    assert (written(out), listed(out)) == before


def test_a_changed_input_file_makes_runs_stale(own, tmp_path):
    edges = tmp_path / "edges.txt"
    edges.write_text("1 2\n2 3\n")
    scenario = own.changed({"topology": {"kind": "file", "path": str(edges)}})
    serially(scenario, tmp_path / "s", seeds=1)
    edges.write_text("1 2\n1 3\n")
    with pytest.raises(InputError, match=r"edges\.txt"):
        serially(scenario, tmp_path / "s", seeds=1)


def test_a_failed_run_leaves_its_traceback_and_is_tried_again(own, script, tmp_path):
    out, conditions = tmp_path / "s", {"bad": {"learner.mishap": "error"}, "good": {}}
    with pytest.raises(SweepFailed, match="2 of 4 runs failed") as caught:
        serially(own, out, seeds=2, conditions=conditions)
    assert caught.value.results.table().drop_nulls("games")["condition"].to_list() == ["good"] * 2
    records = sorted(out.glob("runs/*.error.txt"))
    assert [record.name.removesuffix(".error.txt") for record in records] == sorted(
        folder.name for folder in caught.value.failures
    )
    assert "in suffer" in records[0].read_text()
    (script.parent / "mended").touch()
    serially(own, out, seeds=2, conditions=conditions)
    assert not list(out.glob("runs/*.error.txt"))
    assert contents(out)["bad", 2][0] == contents(out)["good", 2][0]


def test_dropping_the_log_keeps_the_curves(own, tmp_path):
    kept = serially(own.changed({"window": 50}), tmp_path / "kept", seeds=2)
    dropped = serially(own.changed({"window": 50, "keep_log": False}), tmp_path / "none", seeds=2)
    assert not list((tmp_path / "none").glob("runs/*/games/*.parquet"))
    assert dropped.curves()["success"].equals(kept.curves()["success"])


def test_a_newer_format_is_refused(own, tmp_path):
    (tmp_path / "sweep.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        serially(own, tmp_path)
