"""Folders from someone else, which may hold links or have been edited."""

import json
import os
import stat

import numpy as np
import pytest

from learning import Naming
from sim import InputError, Scenario, explain, fork, resume, run, sweep
from sim.folder import inside, replacing
from sim.runs.checkpoints import checkpoints, read_archive, write_archive
from topology import Full

NAMING = Scenario(learner=Naming(), topology=Full(agents=50), games=20, test_games=0)


@pytest.fixture
def outside(tmp_path):
    """A folder of the user's own, which must come to no harm."""
    (folder := tmp_path / "outside").mkdir()
    (folder / "000000999999.parquet").write_text("mine")
    yield folder
    assert {path.name: path.read_text() for path in folder.iterdir()} == {
        "000000999999.parquet": "mine"
    }


@pytest.mark.parametrize("name", ["evaluations", ".lock", ".summary.json.draft", "inputs"])
def test_a_link_in_a_run_is_refused(name, play, outside, tmp_path):
    folder = play(NAMING).folder
    (folder / name).unlink(missing_ok=True)
    (folder / name).symlink_to(next(outside.iterdir()) if "." in name else outside)
    for use in (
        lambda: resume(folder, games=30),
        lambda: fork(folder, tmp_path / "fork"),
        lambda: explain(folder, 1),
    ):
        with pytest.raises(InputError, match="is a link"):
            use()


def test_a_link_in_a_new_folder_or_a_sweep_is_refused(outside, tmp_path):
    (tmp_path / "new").mkdir()
    (tmp_path / "new/.lock").symlink_to(next(outside.iterdir()))
    for start in run, sweep:
        with pytest.raises(InputError, match="is a link"):
            start(NAMING, tmp_path / "new")
    sweep(NAMING, tmp_path / "sweep", seeds=1, jobs=1, report=False)
    (tmp_path / "sweep/runs/other").symlink_to(outside)
    for options in (
        {"out": tmp_path / "sweep"},
        {"out": tmp_path / "s", "start_from": tmp_path / "sweep"},
    ):
        with pytest.raises(InputError, match="is a link"):
            sweep(NAMING, jobs=1, **options)


def test_the_folder_itself_may_be_a_link(play, tmp_path):
    (tmp_path / "latest").symlink_to(play(NAMING).folder)
    assert resume(tmp_path / "latest", games=30, report=False).summary["games"] == 30


@pytest.mark.parametrize("name", ["../a", "/etc/a", "runs/../../a", "C:a", "..\\a", None])
def test_a_stored_name_cannot_lead_outside(name, tmp_path):
    with pytest.raises(InputError, match="outside"):
        inside(tmp_path, name)


@pytest.mark.parametrize("part", ["counters", "society", "stage", "learner", "log", "chronicle"])
@pytest.mark.parametrize("value", [None, {}, {"first": np.zeros(3)}])
def test_an_edited_checkpoint_is_named_and_nothing_is_lost(part, value, play):
    folder = play(NAMING).folder
    (path,) = checkpoints(folder)
    write_archive(path, read_archive(path) | {part: value})
    with pytest.raises(InputError, match=f"{path.name} is truncated, damaged or edited"):
        resume(folder, games=30)
    assert (folder / "summary.json").exists()


def test_arrays_come_back_as_they_were_saved(tmp_path):
    grid = np.arange(12.0).reshape(3, 4)
    arrays = [np.array([True]), grid, grid.T, grid[:, ::2], np.array(7, ">i2"), np.empty((0, 3))]
    arrays += [np.array(["é"]), np.arange(100_000), np.arange(3, dtype=np.uint8), grid + 1j]
    write_archive(tmp_path / "a.npz", {"arrays": arrays})
    for saved, read in zip(arrays, read_archive(tmp_path / "a.npz")["arrays"], strict=True):
        np.testing.assert_array_equal(read, saved, strict=True)
        assert read.flags.writeable
        assert read.flags.aligned
        assert read.flags.fnc == saved.flags.fnc


def test_a_small_state_has_a_small_checkpoint(play):
    (path,) = checkpoints(play(NAMING).folder)
    assert path.stat().st_size < 4000


def test_an_edit_to_any_array_is_noticed(play):
    folder = play(NAMING).folder
    (path,) = checkpoints(folder)
    with np.load(path) as archive:
        arrays = dict(archive)
    for name in (name for name, array in arrays.items() if name != "checksum" and array.size):
        np.savez(path, **arrays | {name: arrays[name].ravel()[1:]})
        with pytest.raises(InputError, match="does not match its checksum"):
            resume(folder, games=30)
    np.savez_compressed(path, **arrays)
    assert resume(folder, games=30, report=False).summary["games"] == 30


@pytest.mark.parametrize("key", ["checksums", "parent", "origin_seed", "played_by", "scenario"])
def test_an_edited_manifest_is_named(key, play):
    path = play(NAMING).folder / "scenario.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {key: ["edited"]}))
    with pytest.raises(InputError, match=r"scenario\.json is damaged"):
        resume(path.parent, games=30)


@pytest.mark.parametrize("content", ["", "{}"])
def test_an_empty_summary_is_named_and_written_again(content, play):
    results = play(NAMING)
    path, summary = results.folder / "summary.json", results.summary
    path.write_text(content)
    with pytest.raises(InputError, match=r"summary\.json is damaged.*Delete it and resume"):
        resume(results.folder, report=False)
    path.unlink()
    assert resume(results.folder, report=False).summary == summary


@pytest.mark.parametrize("copy", ["000000000005.parquet", "000000000000 (copy).parquet"])
def test_a_duplicated_part_of_the_log_is_named(copy, play):
    folder = play(NAMING).folder
    (folder / "games" / copy).write_bytes((folder / "games/000000000000.parquet").read_bytes())
    with pytest.raises(InputError, match=copy[:12]):
        resume(folder, games=30)
    assert (folder / "games" / copy).exists()


def test_too_little_memory_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(Naming, "start", lambda *_: np.empty(2**60, np.uint8))
    with pytest.raises(InputError, match=r"more memory.*1\.00 EiB.*topology\.agents"):
        run(NAMING, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_rename_is_followed_by_a_sync_of_its_folder(monkeypatch, tmp_path):
    synced = []

    def fsync(descriptor):
        synced.append((stat.S_ISDIR(os.fstat(descriptor).st_mode), (tmp_path / "a").exists()))

    monkeypatch.setattr(os, "fsync", fsync)
    with replacing(tmp_path / "a") as draft:
        draft.write_text("a")
    assert synced == [(False, False), (True, True)]


def test_a_checkpoint_that_cannot_be_deleted_yet_ends_no_run(play, monkeypatch):
    """So it is on Windows, while a fork reads the file."""
    folder = play(NAMING).folder
    (first,), unlink = checkpoints(folder), type(folder).unlink

    def refusing(path, **options):
        if path == first:
            raise PermissionError
        unlink(path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(type(folder), "unlink", refusing)
        for games in 30, 40:
            resume(folder, games=games, report=False)
    resume(folder, games=50, report=False)
    assert [int(path.stem) for path in checkpoints(folder)] == [40, 50]
