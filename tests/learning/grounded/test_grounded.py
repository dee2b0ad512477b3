"""The grounded learner's rules, on worked cases."""

from dataclasses import replace

import numpy as np
import pytest
from driving import cut, make_block, make_rows, make_setup, make_turn, play_blocks, snapshot
from lexicons import NEW_WORD, compiled_state, knowing, plain_agent
from numpy.testing import assert_equal
from polars.testing import assert_frame_equal
from pydantic import ValidationError

from learning import GAP, NO_WORD, UNDECIDED, UNKNOWN, Grounded, Outcome

LEARNER = Grounded()
FIRST = np.zeros(1, np.int32)


def at(*mean, sd=0.1, weight=None):
    return {"mean": mean, "sd": [sd] * len(mean), "weight": weight or [0.5] * len(mean)}


@pytest.mark.slow
def test_a_topic_with_a_twin_gets_no_word():
    state = LEARNER.start(make_setup(1, [0, 0]))
    assert LEARNER.speak(state, make_turn([[0.2, 0.4], [0.9, 0.1], [0.2, 0.4]])) == NO_WORD
    assert LEARNER.speak(state, make_turn([[0.2, 0.4], [0.9, 0.1], [0.2, 0.5]])) == 0
    assert LEARNER.tables(state, FIRST)["lexicons"].rows() == [(0, 0, 0.5)]


@pytest.mark.slow
def test_five_failures_make_a_word_dormant_and_a_success_revives_it():
    state, turn = (
        compiled_state(knowing(at(0.5), at(0.3), scores=[0.5, 0.01])),
        make_turn([[0.5], [1]]),
    )
    for _ in range(5):
        assert LEARNER.speak(state, turn) == 0
        LEARNER.align(state, turn, 0, Outcome.MISUNDERSTOOD)
    assert LEARNER.save(state)["scores"][0] == 0
    assert LEARNER.speak(state, turn) == 1
    assert LEARNER.interpret(state, turn, 0) == 0
    only_the_dormant_word_fits = make_turn([[0.5], [0.3]])
    assert LEARNER.speak(state, only_the_dormant_word_fits) == 0
    LEARNER.align(state, only_the_dormant_word_fits, 0, Outcome.SUCCESS)
    assert LEARNER.speak(state, turn) == 0


def test_equal_words_go_to_the_lowest_number():
    agent = knowing(at(0.5), at(0.5), at(0.5))
    agent.word = np.array([7, 3, 5])
    assert LEARNER.speak(compiled_state(agent), make_turn([[0.5], [0.9]])) == 3


@pytest.mark.parametrize("twin", [1, 7, 8, 19])
def test_a_listener_whose_best_entities_tie_is_undecided(twin):
    scene, state = np.linspace(0.5, 1, 20)[:, None], compiled_state(knowing(at(0.5)))
    assert LEARNER.interpret(state, make_turn(np.roll(scene, twin)), 0) == twin
    scene[twin] = 0.5
    assert LEARNER.interpret(state, make_turn(scene), 0) == UNDECIDED


def test_channel_similarity_is_exact_to_single_precision_until_69_sd_and_then_zero():
    state = compiled_state(knowing(at(0.0, sd=1 / 128)))
    for z in np.arange(0, 75, 0.125):
        powers = LEARNER.candidates(state, make_turn([[z / 128], [GAP]]))["power"].to_list()
        expected = [np.exp(-z)] if z < 69.3 else []
        assert powers == pytest.approx(expected, rel=4e-7 + 1e-7 * z, abs=0)


def test_a_word_without_readable_weight_is_unknown_and_restarts():
    state = compiled_state(knowing(at(0.5, 0.5, weight=[1, 0]), scores=0.8, n=50))
    turn = make_turn([[0.5, 0.25], [0.9, 0.75]], speaking=False, readable=[False, True])
    assert LEARNER.candidates(state, turn).is_empty()
    assert LEARNER.interpret(state, turn, 0) == UNKNOWN
    LEARNER.align(state, turn, 0, Outcome.UNKNOWN_WORD)
    tables = LEARNER.tables(state, FIRST)
    assert tables["lexicons"].rows() == [(0, 0, 0.8)]
    assert tables["concepts"].rows() == [(0, 0, 1, 0.5, 1, 0.25, 0.01, None)]


def test_a_word_heard_in_two_overlapping_games_is_adopted_once():
    state = LEARNER.start(make_setup(1, [0]))
    for reading in (0.25, 0.75):
        LEARNER.align(state, make_turn([[reading], [0]], speaking=False), 4, Outcome.UNKNOWN_WORD)
    tables = LEARNER.tables(state, FIRST)
    assert tables["lexicons"].rows() == [(0, 4, 0.5)]
    assert tables["concepts"].select("observations", "mean").rows() == [(2, 0.5)]


def test_categories_and_gaps():
    state = LEARNER.start(make_setup(1, [3, 0, 0]))
    word = LEARNER.speak(state, make_turn([[2, 0.5, GAP], [0, 0.1, 0.3]]))
    LEARNER.align(state, make_turn([[2, GAP, GAP], [1, 0.5, 0.3]]), word, Outcome.SUCCESS)
    up, down = 1 / (1 + np.exp(-0.5)), 1 / (1 + np.exp(2.5))
    assert LEARNER.tables(state, FIRST)["concepts"].rows() == [
        (0, 0, 0, pytest.approx(up), 2, None, None, [0, 0, 2]),
        (0, 0, 1, pytest.approx(down), 1, 0.5, 0.01, None),
    ]
    power = LEARNER.candidates(state, make_turn([[2, GAP, 0], [1, GAP, 0]]))["power"].item()
    assert power == pytest.approx(up / (up + down) * (3 / 5 - 1 / 5))


def changes(learner):
    """What a success, a failure and an unknown word do to a lexicon of two words."""
    agent = knowing(at(0.5, 0.5), at(0.45, 0.5), learner=learner)
    after = []
    for word, outcome in [
        (0, Outcome.SUCCESS),
        (0, Outcome.MISUNDERSTOOD),
        (9, Outcome.UNKNOWN_WORD),
    ]:
        state = compiled_state(agent)
        learner.align(state, make_turn([[0.55, 0.9], [1, 0.6]], speaking=False), word, outcome)
        after.append(plain_agent(learner, state))
    success, failure, unknown = after
    return {
        "reward": success.score[0] > 0.5,
        "punish": failure.score[0] < 0.5,
        "inhibit": competitor_is_inhibited(learner),
        "adopt": 9 in unknown.word,
        "update_distributions": (success.mean != agent.mean).any(),
        "update_weights": success.position.any(),
    }


def competitor_is_inhibited(learner):
    state = compiled_state(knowing(at(0.5), at(0.45), learner=learner))
    learner.align(state, make_turn([[0.5], [1]]), 0, Outcome.SUCCESS)
    return learner.save(state)["scores"][1] < 0.5


@pytest.mark.parametrize(
    "switch", ["reward", "punish", "inhibit", "adopt", "update_distributions", "update_weights"]
)
def test_each_switch_turns_off_its_rule_and_no_other(switch):
    changed = changes(Grounded(**{switch: False}))
    assert [rule for rule, happened in changed.items() if not happened] == [switch]


@pytest.mark.parametrize("seed", range(40))
def test_the_search_finds_the_superset_that_brute_force_finds(seed):
    random = np.random.default_rng(seed)
    learner = Grounded(rewarded_channels="best-superset", update_distributions=False)
    weight = random.uniform(0.05, 0.95, 10).tolist()
    agent = knowing(at(*random.random(10), sd=0.2, weight=weight), learner=learner)
    scene = random.random((random.integers(3, 11), 10), np.float32)
    state = compiled_state(agent)
    learner.align(state, make_turn(scene), 0, Outcome.SUCCESS)
    best, _ = max(agent.supersets(0, scene, np.ones(10, bool), 0), key=lambda found: found[1])
    assert_equal(plain_agent(learner, state).position[0] > agent.position[0], best)


@pytest.mark.slow
@pytest.mark.parametrize("levels", [2, 1000])
def test_the_search_teaches_a_language_on_28_channels(levels):
    learner, setup = Grounded(rewarded_channels="best-superset"), make_setup(3, [0] * 28)
    random = np.random.default_rng(0)
    rows = random.integers(0, levels, (300, 28)).astype(np.float32) / np.float32(levels)
    played = play_blocks(learner, learner.start(setup), make_block(random, setup, rows, 20_000))
    assert (played.outcome[-2000:] == Outcome.SUCCESS).mean() > 0.8


def test_the_vocabulary_levels_off_on_four_binary_columns():
    setup, random = make_setup(10, [0] * 4), np.random.default_rng(0)
    block = make_block(random, setup, make_rows(random, [2] * 4), 100_000)
    state = LEARNER.start(setup)
    play_blocks(LEARNER, state, cut(block, 0, 30_000))
    early = len(LEARNER.save(state)["words"])
    play_blocks(LEARNER, state, cut(block, 30_000))
    assert len(LEARNER.save(state)["words"]) < min(1.25 * early, 1500)


def test_new_channels_and_categories_leave_old_concepts_alone():
    setup, random = make_setup(2, [2, 0, 3]), np.random.default_rng(0)
    state, both = LEARNER.start(setup), np.arange(2, dtype=np.int32)
    play_blocks(LEARNER, state, make_block(random, setup, make_rows(random, [2, 0, 3]), 500))
    before = LEARNER.tables(state, both)["concepts"]
    wider = make_setup(2, [4, 0, 3, 0, 0], largest_scene=30)
    state = LEARNER.grow(state, wider)
    block = make_block(random, wider, make_rows(random, wider.categories), 500)
    block.speaker_readable[:, :3] = block.listener_readable[:, :3] = False
    played = play_blocks(LEARNER, state, block)
    assert played.word[played.word != NO_WORD].min() > before["word"].max()
    after = LEARNER.tables(state, both)["concepts"].filter(channel=0)
    assert after["counts"].to_list() == [[*c, 0, 0] for c in before.filter(channel=0)["counts"]]
    after = LEARNER.tables(state, both)["concepts"]
    for channel in (1, 2):
        assert_frame_equal(after.filter(channel=channel), before.filter(channel=channel))


def test_the_slots_of_a_forgotten_agent_are_used_again():
    state = LEARNER.grow(compiled_state(knowing(at(0.1), at(0.2))), make_setup(2, [0]))
    LEARNER.forget(state, FIRST)
    assert LEARNER.speak(state, make_turn([[0.5], [1]], agent=1)) == NEW_WORD
    assert len(LEARNER.save(state)["words"]) == 2


@pytest.mark.parametrize(
    "turn",
    [
        make_turn([[0.1, 0.2], [0.3, 0.4]]),
        make_turn([[0.1]] * 40),
        make_turn([[0.1], [0.2]], agent=1),
        make_turn([[0.1], [0.2]], topic=1, agent=-1),
        make_turn([[0.1], [0.2]], topic=2),
        replace(make_turn([[0.1], [0.2]]), percepts=np.zeros((2, 1))),
    ],
)
def test_a_turn_that_does_not_fit_the_setup_is_refused(turn):
    state = compiled_state(knowing(at(0.5)))
    before = snapshot(LEARNER, state)
    with pytest.raises((ValueError, TypeError)):
        LEARNER.speak(state, turn)
    assert_equal(LEARNER.save(state), before)


def test_a_memory_that_is_not_the_learners_own_is_refused():
    turn = replace(make_turn([[0.5], [1]]), memory=np.array([5], np.int32))
    with pytest.raises(ValueError, match=r"turn\.memory"):
        LEARNER.align(compiled_state(knowing(at(0.5))), turn, 0, Outcome.SUCCESS)


def test_limits_name_the_setting():
    with pytest.raises(ValueError, match=r"rewarded_channels.*at most 32 sensors"):
        Grounded(rewarded_channels="best-superset").start(make_setup(2, [0] * 33))
    with pytest.raises(ValueError, match="needs a world"):
        LEARNER.start(make_setup(2))
    for setting in ({"initial_sd": 0}, {"score_punishment": 0.1}, {"sigmoid_slope": np.nan}):
        with pytest.raises(ValidationError, match=next(iter(setting))):
            Grounded(**setting)


def test_a_concept_without_any_weight_is_like_no_other():
    learner = Grounded(score_inhibition=-0.3)
    state = compiled_state(knowing(at(0.2, 0.2), at(0.2, 0.2, weight=[0, 0]), learner=learner))
    turn = make_turn([[0.2, 0.2], [0.9, 0.9]])
    turn.memory = np.arange(2, dtype=np.int32)
    learner.align(state, turn, 0, Outcome.SUCCESS)
    assert learner.tables(state, FIRST)["lexicons"]["score"].to_list() == [0.6, 0.5]


def test_many_categories_take_room_only_where_they_were_seen():
    setup = make_setup(1, [50_000, 3])
    state = LEARNER.start(setup)
    for code in range(200):
        assert LEARNER.speak(state, make_turn([[7 * code, 1], [49_999, 1]])) == code
    assert state.lexicons.pool["counted"] < 3 * 50_000
    concepts = LEARNER.tables(state, FIRST)["concepts"].filter(word=9)
    assert concepts.select("counts", "categories").rows() == [([1], [63]), ([0, 1, 0], None)]
