"""What holds for all compiled learners, however their games are cut up or interrupted."""

import io
from dataclasses import replace

import numpy as np
import pytest
from driving import (
    assert_plays_as_its_steps,
    cut,
    make_block,
    make_rows,
    make_setup,
    play_steps,
    play_table,
    snapshot,
)
from numpy.testing import assert_equal
from polars.testing import assert_frame_equal

from learning import BestResponse, Grounded, Naming, Outcome, Voter

MUTE = [False] + [True] * 5


def grouped(setup, *groups):
    group = np.arange(setup.agents, dtype=np.int32) % (1 + len(groups))
    return replace(setup, group=group, groups=({}, *groups))


CASES = {
    "numbers": (Grounded(), make_setup(6, [0] * 11)),
    "mixed": (Grounded(), make_setup(6, [0, 3, 0, 12, 2], largest_scene=19, speaks=MUTE)),
    "many categories": (Grounded(), make_setup(6, [300, 0, 40, 17])),
    "search": (Grounded(rewarded_channels="best-superset"), make_setup(6, [0, 0, 4, 0, 0, 0])),
    "naming": (Naming(), make_setup(6, largest_scene=1, speaks=MUTE)),
    "crowd": (Naming(), make_setup(300, largest_scene=1)),
    "grounded groups": (
        Grounded(),
        grouped(
            make_setup(6, [0, 0, 3]),
            {"adopt": False},
            {"sigmoid_slope": 2, "rewarded_channels": "best-superset"},
        ),
    ),
    "naming groups": (
        Naming(beta=0.5),
        grouped(make_setup(40, largest_scene=1), {"updates": "listener"}, {"beta": 0.1}),
    ),
    "best response": (
        BestResponse(memory=4),
        grouped(make_setup(40, largest_scene=1), {"memory": 7}),
    ),
}


@pytest.fixture(params=CASES)
def case(request):
    learner, setup = CASES[request.param]
    random = np.random.default_rng(1)
    rows = make_rows(random, setup.categories, gaps=0.05)
    return learner, setup, make_block(random, setup, rows, 6000, learning=0.9, readable=0.95)


@pytest.mark.slow
def test_blocks_equal_steps(case):
    learner, setup, block = case
    by_steps, by_blocks = learner.start(setup), learner.start(setup)
    played = play_steps(learner, by_steps, block, setup)
    assert_equal(tuple(play_table(learner, by_blocks, block, setup, 777)), tuple(played))
    assert_equal(learner.save(by_blocks), learner.save(by_steps))
    assert {Outcome.SUCCESS, Outcome.UNKNOWN_WORD} <= set(played.outcome)


@pytest.mark.slow
def test_steps_in_any_order_with_loss_and_bystanders_equal_the_python_steps(case):
    log = assert_plays_as_its_steps(*case[:2], count=600)
    assert {Outcome.SUCCESS, Outcome.UNKNOWN_WORD, Outcome.LOST} <= set(log.outcome)


@pytest.mark.slow
def test_the_voter_plays_as_its_python_steps():
    assert_plays_as_its_steps(Voter(preset={"tea": 0.5}), make_setup(60, largest_scene=1))


def test_saving_and_loading_changes_nothing(case):
    learner, setup, block = case
    unbroken, state = learner.start(setup), learner.start(setup)
    expected = play_table(learner, unbroken, block, setup)
    for start in range(0, 6000, 500):
        file = io.BytesIO()
        np.savez(file, **learner.save(state))
        file.seek(0)
        state = learner.load(setup, dict(np.load(file, allow_pickle=False)))
        played = play_table(learner, state, cut(block, start, start + 500), setup)
        assert_equal(tuple(played), tuple(column[start : start + 500] for column in expected))
    assert_equal(learner.save(state), learner.save(unbroken))


def test_storage_grows_while_a_saved_state_is_still_held(case):
    learner, setup, block = case
    unbroken, state = learner.start(setup), learner.start(setup)
    play_table(learner, unbroken, block, setup)
    play_table(learner, state, cut(block, 0, 20), setup)
    held = learner.save(state)
    words = held.get("words", np.zeros(0)).copy()
    play_table(learner, state, cut(block, 20), setup)
    assert_equal(held.get("words", words), words)
    assert_equal(learner.save(state), learner.save(unbroken))


def test_nothing_changes_with_learning_off(case):
    learner, setup, block = case
    state = learner.start(setup)
    play_table(learner, state, cut(block, 0, 100), setup)
    before, off = snapshot(learner, state), np.zeros(6000, bool)
    frozen = cut(block._replace(speaker_learns=off, listener_learns=off), 100, 1000)
    play_table(learner, state, frozen, setup)
    play_steps(learner, state, frozen, setup)
    assert_equal(learner.save(state), before)


def test_newcomers_play_as_if_they_had_been_waiting_from_the_start(case):
    learner, setup, block = case
    few = replace(setup, agents=3, speaks=setup.speaks[:3], group=setup.group[:3])
    early = cut(block._replace(speaker=block.speaker % 3, listener=(block.speaker + 1) % 3), 0, 99)
    waiting, grown = learner.start(setup), learner.start(few)
    play_table(learner, waiting, early, setup)
    play_table(learner, grown, early, setup)
    grown = learner.grow(grown, setup)
    late = cut(block, 99)
    assert_equal(
        tuple(play_table(learner, grown, late, setup)),
        tuple(play_table(learner, waiting, late, setup)),
    )


def test_those_who_leave_are_forgotten_and_the_others_are_not(case):
    learner, setup, block = case
    kept, state = learner.start(setup), learner.start(setup)
    for population in (kept, state):
        play_table(learner, population, cut(block, 0, 1000), setup)
    gone, staying = np.array([4, 5], np.int32), np.arange(4, dtype=np.int32)
    learner.forget(state, gone)
    state = learner.load(setup, snapshot(learner, state))
    assert learner.tables(state, gone)["lexicons"].is_empty()
    later = cut(block._replace(speaker=block.speaker % 4, listener=(block.speaker + 1) % 4), 1000)
    assert_equal(
        play_table(learner, state, later, setup)[:3], play_table(learner, kept, later, setup)[:3]
    )
    for name, table in learner.tables(kept, staying).items():
        assert_frame_equal(learner.tables(state, staying)[name], table, check_exact=True)
