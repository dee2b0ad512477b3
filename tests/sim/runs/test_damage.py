"""Folders that are partly deleted or still being written, and code that only looks the same."""

import shutil

import networkx as nx
import pytest
from polars.testing import assert_frame_equal
from small_runs import assert_same_run, small

from sim import Evaluate, Event, InputError, describe, fork, resume, stored_scenario
from sim.runs import starting
from sim.runs.checkpoints import checkpoints, fork_point

RATE = 0.1


@pytest.mark.parametrize("pattern", ["games/*", "evaluations/0*"])
@pytest.mark.parametrize("harm", ["resume", "fork"])
def test_a_missing_past_is_named_and_can_be_played_again(pattern, harm, play, tmp_path):
    scenario = small(events=[Evaluate(at_game=100, games=10)])
    folder = play(scenario.changed({"games": 1000})).folder
    min(folder.glob(pattern)).unlink()
    with pytest.raises(InputError, match=r"missing or damaged.*delete"):
        resume(folder, games=3000) if harm == "resume" else fork(folder, tmp_path / "fork")
    shutil.rmtree(folder / "checkpoints")
    assert_same_run(play(scenario), resume(folder, games=3000, report=False))


def test_a_fork_without_a_log_can_go_back_to_any_state(play, tmp_path):
    scenario, folder = small(keep_log=False, window=100), tmp_path / "fork"
    fork(play(scenario.changed({"games": 1000})).folder, folder, {"games": 2000}, report=False)
    checkpoints(folder)[-1].unlink()
    assert_frame_equal(resume(folder, games=3000, report=False).curves(), play(scenario).curves())
    shutil.rmtree(folder / "checkpoints")
    assert_frame_equal(resume(folder, games=3000, report=False).curves(), play(scenario).curves())


def test_a_fork_with_checkpoints_of_its_own_needs_neither_parent_nor_first_state(play, tmp_path):
    parent, folder = play(small(games=1000)).folder, tmp_path / "fork"
    fork(parent, folder, {"games": 2000}, report=False)
    shutil.rmtree(parent)
    fork_point(folder).unlink()
    assert_same_run(play(small()), resume(folder, games=3000, report=False))


def test_a_parent_may_play_on_while_it_is_forked(play, tmp_path, monkeypatch):
    parent, refuse_used = play(small(games=1000)).folder, starting.refuse_used

    def meanwhile(folder):
        if folder.exists():  # The fork has been prepared, and nothing is copied yet.
            for games in 1500, 2000:
                resume(parent, games=games, report=False)
        refuse_used(folder)

    with monkeypatch.context() as patch:
        patch.setattr(starting, "refuse_used", meanwhile)
        child = fork(parent, tmp_path / "fork", {"games": 3000}, report=False)
    assert_same_run(play(small()), child)


def test_a_forks_length_replaces_the_parents(play, tmp_path):
    parent = play(small(games=None, duration=50)).folder
    assert_same_run(play(small()), fork(parent, tmp_path / "fork", {"games": 3000}, report=False))


def test_a_longer_script_extends_a_length_per_agent(play):
    folder = play(small(games="10 per agent")).folder
    assert resume(folder, small(games="20 per agent"), report=False).summary["games"] == 120


@pytest.mark.parametrize("content", ["[]", "{}", '{"format": "one"}'])
def test_a_foreign_manifest_is_named(content, tmp_path):
    (tmp_path / "scenario.json").write_text(content)
    with pytest.raises(InputError, match="not written by koinesim"):
        resume(tmp_path)


def test_the_script_stands_in_for_a_damaged_frame(play):
    folder = play(small(games=50)).folder
    next(folder.glob("inputs/*")).write_bytes(b"PAR1 and no more of it")
    with pytest.raises(InputError, match="is damaged"):
        stored_scenario(folder)
    assert describe(stored_scenario(folder, code_from=small())) == describe(small(games=50))


def made_with(rate):
    class Made(Event):
        def apply(self, sim, firing):
            return str(rate)

    return Made(at_game=1)


def helper():
    return RATE


class Reading(Event):
    def apply(self, sim, firing):
        return str(helper())


def test_classes_from_one_file_differ_by_the_values_that_they_read(monkeypatch):
    assert describe(made_with(1)) == describe(made_with(1)) != describe(made_with(2))
    before = describe(Reading(at_game=1))
    monkeypatch.setitem(globals(), "RATE", 0.2)
    assert describe(Reading(at_game=1)) != before


def test_lambdas_from_one_file_differ():
    ring, star = lambda seed: nx.cycle_graph(5), lambda seed: nx.star_graph(5)
    assert describe(ring) != describe(star)


def test_two_classes_of_one_name_are_told_apart_on_resume(play):
    scenario = small(games=50, events=[made_with(1), made_with(2)])
    assert describe(stored_scenario(play(scenario).folder, scenario)) == describe(scenario)
