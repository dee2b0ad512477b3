"""A saved state that was edited is refused before compiled code can follow its indices."""

import numpy as np
import pytest
from driving import (
    in_order,
    make_block,
    make_games,
    make_rows,
    make_setup,
    make_turn,
    play_table,
    snapshot,
)

from learning import BestResponse, Grounded, Naming, Outcome, StepError
from learning.sequence import INTERPRET

CROWD = make_setup(8, largest_scene=1)
CASES = {
    "grounded": (Grounded(), make_setup(4, [0, 3, 40])),
    "naming": (Naming(preset={"tea": 0.3}), CROWD),
    "best response": (BestResponse(preset={"tea": 0.3}), CROWD),
}


def trained(name):
    (learner, setup), random = CASES[name], np.random.default_rng(0)
    state = learner.start(setup)
    block = make_block(random, setup, make_rows(random, setup.categories), 30)
    play_table(learner, state, block, setup)
    return learner, setup, state, block


@pytest.mark.parametrize("name", CASES)
def test_every_wrong_shape_and_every_index_out_of_range_is_refused(name):
    learner, setup, state, _ = trained(name)
    saved = snapshot(learner, state)
    learner.load(setup, saved)
    saved.pop("memory", None)  # It is worked out anew from the settings.
    for key, value in saved.items():
        array, part = np.asarray(value), key.split()[-1]
        edits = [array[1:], array[None]] if array.ndim else [array[None]]
        if array.dtype.kind == "i":
            # A grounded word's number and a count of games index nothing.
            wrong = [-5] if part == "games" or key == "words" else [-5, 2**40]
            edits += [np.full(array.shape, number) for number in wrong]
        if array.dtype.kind == "f":
            edits.append(np.full(array.shape, np.nan))
        for edit in edits[:1] if part.startswith("given") else edits:
            with pytest.raises(ValueError, match=r"saved state|the stored|agents' lists"):
                learner.load(setup, saved | {key: edit})


def test_a_slot_cannot_be_held_twice_or_be_both_held_and_free():
    learner, setup, state, _ = trained("grounded")
    saved = snapshot(learner, state)
    for edit in ({"slots": saved["slots"] // 2}, {"free": np.array(0)}):
        with pytest.raises(ValueError, match="each used once"):
            learner.load(setup, saved | edit)


@pytest.mark.parametrize(
    ("name", "word", "memory"),
    [("grounded", 2**30, None), ("naming", -(2**30), None), ("grounded", 0, np.int32([2**30]))],
)
def test_an_open_game_with_an_unknown_word_or_slot_is_refused(name, word, memory):
    learner, setup, state, block = trained(name)
    games, player = make_games(learner, block, setup.speaks, setup.speaks), learner.player(setup)
    games.step[0], games.word[0] = INTERPRET, word
    player.remember(games, 0, 0, memory)
    player.remember(games, 0, 1, None)
    with pytest.raises(StepError, match=r"The checkpoint is damaged|only learn a word that was"):
        player.play(state, games, *in_order(games))


def test_a_memory_that_no_step_left_is_refused():
    learner, setup, state, block = trained("grounded")
    games = make_games(learner, block, setup.speaks, setup.speaks)
    with pytest.raises(ValueError, match=r"turn\.memory"):
        learner.player(setup).remember(games, 0, 0, np.zeros((2, 2)))
    with pytest.raises(ValueError, match=r"turn\.memory"):
        Naming().player(CROWD).remember(games, 0, 0, np.zeros(2, np.int32))
    word = learner.tables(state, np.zeros(1, np.int32))["lexicons"]["word"][0]
    for slot in (10**6, -1, learner.save(state)["slots"][-1]):
        turn = make_turn([[0, 0, 0], [1, 1, 1]])
        turn.memory = np.array([slot], np.int32)
        with pytest.raises(ValueError, match=r"turn\.memory"):
            learner.align(state, turn, word, Outcome.SUCCESS)
