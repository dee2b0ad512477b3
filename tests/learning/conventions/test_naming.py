"""The naming learner against a game over Python lists, and on worked cases."""

import numpy as np
import pytest
from driving import in_order, make_block, make_games, make_rows, make_setup, make_turn, play_blocks

from learning import Naming, Outcome

LEARNER = Naming()


def population(agents, games, seed=0, **setup):
    setup, random = make_setup(agents, largest_scene=1, **setup), np.random.default_rng(seed)
    return setup, make_block(random, setup, make_rows(random, []), games)


def plain_log(agents, block):
    inventories, words, log = [[] for _ in range(agents)], 0, []
    for speaker, listener, draws in zip(block.speaker, block.listener, block.draws, strict=True):
        if not inventories[speaker]:
            inventories[speaker], words = [words], words + 1
        said, heard = inventories[speaker], inventories[listener]
        word = said[int(draws[0] * len(said))]
        coherent = bool(heard) and heard[int(draws[2] * len(heard))] == word
        if success := word in heard:
            inventories[speaker], inventories[listener] = [word], [word]
        else:
            heard.append(word)
        held = [word for inventory in inventories for word in inventory]
        outcome = Outcome.SUCCESS if success else Outcome.UNKNOWN_WORD
        log.append([word, outcome, coherent, len(held), len(set(held))])
    return log


@pytest.mark.parametrize("seed", range(3))
def test_the_log_and_the_consensus_are_those_of_the_plain_game(seed):
    setup, block = population(80, 5000, seed)
    state, expected = LEARNER.start(setup), plain_log(80, block)
    assert np.column_stack(play_blocks(LEARNER, state, block)).tolist() == expected
    games = [row[3:] for row in expected].index([80, 1]) + 1
    assert LEARNER.summary(state) == {"consensus_game": games}


def test_a_watching_player_stops_after_the_game_that_reaches_consensus():
    setup, block = population(10, 1000)
    state, player = LEARNER.start(setup), LEARNER.player(setup)
    assert LEARNER.summary(state) == {"consensus_game": None}
    table = make_games(LEARNER, block, setup.speaks, setup.speaks)
    rows, through = in_order(table)
    games = player.play(state, table, rows, through, 0)
    assert LEARNER.settled(state)
    assert LEARNER.summary(state) == {"consensus_game": games}
    assert player.play(state, table, rows[games:], through[games:], 0) == 0
    assert player.play(state, table, rows[games:], through[games:], 1) == 1000 - games

    onward = Naming(stop_at_consensus=False)
    state, table = onward.start(setup), make_games(onward, block, setup.speaks, setup.speaks)
    assert onward.player(setup).play(state, table, rows, through, 0) == 1000
    assert not onward.settled(state)
    assert onward.summary(state) == {"consensus_game": games}


def test_presets_are_spelt_as_given():
    learner = Naming(preset=["tea", "chai", "tea"])
    state = learner.start(make_setup(4, community=[0, 1, 2, -1]))
    lexicons = learner.tables(state, np.arange(4, dtype=np.int32))["lexicons"]
    assert lexicons["agent"].to_list() == [0, 1, 2]
    assert learner.forms(state, lexicons["word"].to_numpy()) == ["tea", "chai", "tea"]
    assert learner.read_gauges(state) == (3, 2)
    invented = learner.speak(state, make_turn(agent=3))
    assert learner.forms(state, np.array([invented]))[0] not in {"tea", "chai"}


def test_a_word_heard_in_two_overlapping_games_is_added_once():
    state = LEARNER.start(make_setup(2))
    word = LEARNER.speak(state, make_turn())
    for _ in range(2):
        LEARNER.align(state, make_turn(agent=1, speaking=False), word, Outcome.UNKNOWN_WORD)
    assert LEARNER.read_gauges(state) == (2, 1)


def test_a_word_that_nobody_coined_is_refused():
    with pytest.raises(ValueError, match="invented or taught"):
        LEARNER.align(LEARNER.start(make_setup(2)), make_turn(), 99, Outcome.SUCCESS)


def test_settings_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="preset lists 2 words for 0 communities"):
        Naming(preset=["a", "b"]).start(make_setup(4))
    with pytest.raises(ValueError, match="leave out `world`"):
        LEARNER.start(make_setup(4, [0]))
