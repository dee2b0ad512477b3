"""Negotiation, best response and the voter model, against plain games and known results."""

from collections import Counter
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from driving import in_order, make_block, make_games, make_rows, make_setup, make_turn, play_table

from learning import BestResponse, Naming, Outcome, Voter
from learning.open_games import OPEN
from learning.sequence import SPEAK

MODELS = [Naming, BestResponse, Voter]


def crowd(agents, **others):
    return make_setup(agents, largest_scene=1, **others)


def holders(learner, state, agents):
    words = learner.tables(state, np.arange(agents, dtype=np.int32))["lexicons"]["word"]
    return Counter(learner.forms(state, words.to_numpy()))


def agrees(learner, agents, rounds, committed=0):
    """Whether fully mixed agents reach consensus within so many games per agent."""
    setup, random = crowd(agents), np.random.default_rng(0)
    state, player = learner.start(setup), learner.player(setup)
    learner.teach(state, np.arange(committed, dtype=np.int32), "new")
    for first in range(0, rounds * agents, 100 * agents):
        block = make_block(random, setup, make_rows(random, []), 100 * agents, first)
        games = make_games(learner, block, np.arange(agents) >= committed, setup.speaks)
        if player.play(state, games, *in_order(games), 0) < len(games.game):
            return True
    return False


def test_negotiation_needs_beta_above_a_third():
    assert agrees(Naming(beta=0.4), 1000, 1000)
    assert not agrees(Naming(beta=0.28), 1000, 1000)


def test_best_response_tips_between_22_and_28_percent():
    assert agrees(BestResponse(preset="old"), 1000, 1000, committed=280)
    assert not agrees(BestResponse(preset="old"), 1000, 1000, committed=220)


@pytest.mark.parametrize("listener_first", [True, False])
def test_a_voters_word_wins_with_its_share_of_degrees_or_of_their_inverses(listener_first):
    graph, random, runs = nx.lollipop_graph(4, 3), np.random.default_rng(1), 1000
    degrees = np.array([degree for _, degree in graph.degree])
    first, second = np.array(list(graph.to_directed().edges), np.int32).T
    learner, setup = Voter(), crowd(len(graph))
    block = make_block(random, setup, make_rows(random, []), 1000)
    games, player = make_games(learner, block, setup.speaks, setup.speaks), learner.player(setup)
    wins = np.zeros(len(graph))
    for _ in range(runs):
        edges = random.choice(len(first), 1000, p=1 / degrees[first] / len(graph))
        pairs = first[edges], second[edges]
        games.speaker[:], games.listener[:] = pairs[::-1] if listener_first else pairs
        games.step[:], games.outcome[:], state = SPEAK, OPEN, learner.start(setup)
        wins[games.word[player.play(state, games, *in_order(games), 0) - 1]] += 1
    exact = degrees / degrees.sum() if listener_first else 1 / degrees / (1 / degrees).sum()
    assert (np.abs(wins / runs - exact) < 3 * np.sqrt(exact * (1 - exact) / runs)).all()


def test_best_response_plays_the_plain_game():
    learner, setup, random = BestResponse(memory=5), crowd(20), np.random.default_rng(0)
    block = make_block(random, setup, make_rows(random, []), 3000)
    log = play_table(learner, learner.start(setup), block, setup)
    memories, coined = [[] for _ in range(20)], 0

    def commonest(memory):
        return {w for w in memory if memory.count(w) == max(map(memory.count, memory))}

    for speaker, listener, word, outcome, (distinct,) in zip(
        block.speaker, block.listener, log.word, log.outcome, log.gauges, strict=True
    ):
        if not memories[speaker]:
            memories[speaker], coined = [coined], coined + 1
        assert word in commonest(memories[speaker])
        replies = commonest(memories[listener])
        assert word in replies if outcome == Outcome.SUCCESS else replies != {word}
        memories[listener] = [*memories[listener], word][-5:]
        assert distinct == len(set().union(*memories))
    assert distinct == 1


def test_best_response_breaks_ties_evenly():
    learner = BestResponse(memory=7)
    state = learner.start(crowd(4))
    for agent in range(4):
        learner.speak(state, make_turn(agent=agent))
    for word in (1, 2, 3, 1, 3, 2):
        learner.align(state, make_turn(speaking=False), word, Outcome.UNKNOWN_WORD)
    said = [learner.speak(state, make_turn(draw=(n + 0.5) / 60)) for n in range(60)]
    assert Counter(said) == {1: 20, 2: 20, 3: 20}


@pytest.mark.parametrize(
    ("updates", "left"), [("both", [1, 1]), ("speaker", [1, 2]), ("listener", [2, 1])]
)
def test_only_the_side_that_updates_drops_its_other_words(updates, left):
    learner = Naming(updates=updates)
    state = learner.start(crowd(2))
    words = [learner.speak(state, make_turn(agent=agent)) for agent in range(2)]
    for agent in range(2):
        hearing = make_turn(agent=agent, speaking=False)
        learner.align(state, hearing, words[1 - agent], Outcome.UNKNOWN_WORD)
        learner.align(state, make_turn(agent=agent, speaking=agent == 0), 0, Outcome.SUCCESS)
    assert np.bincount(learner.tables(state, np.arange(2))["lexicons"]["agent"]).tolist() == left


def test_one_coin_decides_for_both_players():
    learner, dropped = Naming(beta=0.3), []
    for game in range(300):
        state = learner.start(crowd(2))
        turns = [replace(make_turn(agent=n, speaking=False), game=game) for n in range(2)]
        words = [learner.speak(state, turn) for turn in turns]
        for turn in turns:
            learner.align(state, turn, words[1 - turn.agent], Outcome.UNKNOWN_WORD)
            learner.align(state, turn, 0, Outcome.SUCCESS)
        dropped.append(4 - learner.read_gauges(state)[0])
    assert set(dropped) == {0, 2}
    assert np.mean(dropped) / 2 == pytest.approx(0.3, abs=0.08)


@pytest.mark.parametrize("model", MODELS)
def test_preset_shares_are_exact_and_a_group_may_have_its_own(model):
    learner = model(preset={"tea": 0.7, "chai": 0.3})
    assert holders(learner, learner.start(crowd(10)), 10) == {"tea": 7, "chai": 3}
    group = (np.arange(15) >= 10).astype(np.int32)
    setup = replace(crowd(15), groups=({}, {"preset": "cha"}), group=group)
    assert holders(learner, learner.start(setup), 15) == {"tea": 7, "chai": 3, "cha": 5}
    with pytest.raises(ValueError, match=r"add up to 1\.1"):
        model(preset={"tea": 0.8, "chai": 0.3})


@pytest.mark.parametrize("model", MODELS)
def test_teaching_newcomers_and_departures_make_and_break_consensus(model):
    learner = model(preset="old")
    state = learner.start(crowd(3))
    assert learner.summary(state) == {"consensus_game": 0}
    learner.teach(state, np.array([2], np.int32), "new")
    assert not learner.settled(state)
    state = learner.load(crowd(3), learner.save(state))
    assert holders(learner, state, 3) == {"old": 2, "new": 1}
    learner.forget(state, np.array([2], np.int32))
    assert learner.settled(state)
    state = learner.grow(state, crowd(5))
    assert not learner.settled(state)
    learner.forget(state, np.array([3, 4], np.int32))
    assert learner.settled(state)
