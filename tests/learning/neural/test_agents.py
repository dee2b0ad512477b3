"""What one agent does, and that it is separate from the others."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from driving import make_setup, make_turn
from neural_games import make_table, play
from pydantic import ValidationError

from learning import GAP, Neural
from learning.neural.inputs import UNIT, Percepts, encode, input_code, input_columns, scales

LEARNER = Neural(smallest_batch=4, largest_gradient=0.1)
SEQUENCES = {"length": 3, "vocabulary": 4, "end_token": True}


def trained(learner=LEARNER, sensors=6, learns=True):
    """A population after one update, and its next games."""
    setup = make_setup(4, [0] * sensors, largest_scene=5)
    state, random = learner.start(setup), np.random.default_rng(3)
    play(learner, state, make_table(random, setup, 200, learns=learns))
    learner.update(state, random)
    return state, make_table(random, setup, 300, first=200, readable=0.9)


def of_agent(state, agent):
    """Its parameters, moments and step counts."""
    kept = ("parameters", "mean", "square", "steps")
    arrays = state.save()
    return {name: held[agent] for name, held in arrays.items() if any(k in name for k in kept)}


@pytest.mark.parametrize("options", [{}, SEQUENCES])
def test_nothing_crosses_from_one_agent_to_another(options):
    """Give agent 0 other parameters and the opposite rewards: no bit changes in the others."""
    learner, ends = Neural(smallest_batch=4, largest_gradient=0.1, **options), []
    for tampered in (False, True):
        state, games = trained(learner)
        play(learner, state, games)
        for side in state.sides.values() if tampered else ():
            side.stacks["parameters.head"][0] += 3
            side.stacks["steps"][0] += 50
            lessons = side.experience.lessons
            lessons["reward"] = abs((lessons["agent"] == 0) - lessons["reward"])
        learner.update(state, None)
        ends.append([of_agent(state, agent) for agent in range(4)])
    np.testing.assert_equal(ends[0][1:], ends[1][1:])
    for side in ("speakers", "listeners"):
        name = f"{side}.parameters.weight"
        assert not np.array_equal(ends[0][0][name], ends[1][0][name])


def test_an_agent_without_experience_does_not_move_whatever_its_momentum():
    state, games = trained()
    before = [of_agent(state, agent) for agent in (0, 1)]
    assert before[0]["speakers.mean.weight"].any()
    games.learns[0] = False
    play(LEARNER, state, games)
    LEARNER.update(state, None)
    np.testing.assert_equal(of_agent(state, 0), before[0])
    assert of_agent(state, 1)["speakers.steps"] == before[1]["speakers.steps"] + 1


def test_too_little_experience_waits_for_a_later_update():
    learner = Neural(smallest_batch=90)
    state, games = trained(learner)
    assert not state.save()["speakers.steps"].any()
    assert len(state.save()["speakers.lesson.game"]) == 200
    play(learner, state, games)
    learner.update(state, None)
    assert state.save()["speakers.steps"].tolist() == [1] * 4
    assert not len(state.save()["speakers.lesson.game"])


def test_with_learning_off_nothing_is_recorded():
    state, _ = trained(learns=False)
    fresh = LEARNER.start(replace(state.setup, random=np.random.default_rng(0)))
    np.testing.assert_equal(state.save(), fresh.save())
    for _ in range(5):
        play(LEARNER, state, make_table(np.random.default_rng(0), state.setup, 200, learns=False))
    assert all(len(side.experience.inputs) <= 400 for side in state.sides.values())


@pytest.mark.parametrize("options", [{}, {"community": "added", "hidden": 19}, SEQUENCES])
def test_a_game_has_the_same_bits_in_any_batch(options):
    learner, ends = Neural(smallest_batch=4, **options), []
    for length in (300, 37, 1):
        state, games = trained(learner, sensors=131)
        play(learner, state, games, length)
        ends.append((games.notes, games.coherent, state.save()))
    np.testing.assert_equal(ends[0], ends[1])
    np.testing.assert_equal(ends[0], ends[2])
    assert (games.pointing < games.size).all()


@pytest.mark.parametrize("options", [{}, SEQUENCES, {"length": 2}])
def test_words_are_sampled_from_the_draw_with_the_candidates_probabilities(options):
    learner = Neural(smallest_batch=4, **options)
    state, _ = trained(learner)
    turn = make_turn([[0.1, 0.9, 0.3, 2, -1, 0]])
    candidates = learner.candidates(state, turn)
    assert candidates["probability"].is_sorted(descending=True)
    assert candidates["probability"].sum() == pytest.approx(1)
    words = np.array([learner.speak(state, replace(turn, draw=n / 200)) for n in range(200)])
    assert (np.diff(words) >= 0).all()
    for word, probability in candidates.iter_rows():
        assert (words == word).mean() == pytest.approx(probability, abs=0.006)
    assert learner.speak(state, replace(turn, draw=np.nextafter(1, 0))) == candidates["word"].max()


def test_a_greedy_agent_takes_its_likeliest_action_only_while_it_is_not_learning():
    learner = Neural(greedy=True, smallest_batch=4)
    state, _ = trained(learner)
    turn = make_turn([[0.1, 0.9, 0.3, 2, -1, 0]])

    def said(learning):
        turns = (replace(turn, draw=n / 50, learning=learning) for n in range(50))
        return {learner.speak(state, each) for each in turns}

    assert said(False) == {learner.candidates(state, turn)["word"][0]}
    assert len(said(True)) > 1


def test_a_message_is_spelt_by_its_tokens():
    words = np.int32([3140, 0, 3000])
    assert Neural(length=4, vocabulary=10).forms(None, words)[:2] == ["3 1 4 0", "0 0 0 0"]
    assert Neural(length=4, vocabulary=10, end_token=True).tokens(words) == [[3, 1, 4], [], [3]]
    assert Neural(length=31, vocabulary=2).tokens(np.int32([2**31 - 1])) == [[1] * 31]
    assert Neural().tokens(words) is None


def test_inputs_are_standardised_or_one_hot_and_zero_where_unsensed():
    def encoded(categories):
        setup = make_setup(2, categories)
        setup = replace(setup, centre=np.float32([0.5, 1, 0]), spread=np.float32([0.25, 1, 1]))
        readings = np.float32([[1, 2, 7], [GAP, GAP, 1], [-90, 0, 1]])
        scene, readable = np.int32([[0, 1, 2]]), np.array([[True, True, False]])
        percepts = Percepts(readings, scene, np.int32([3]), readable, np.int16([0]))
        columns = input_columns(setup)
        inputs = np.ones((1, 3, len(columns)), np.int16)
        encode(input_code(setup, columns), percepts, inputs, np.zeros(1, np.int64))
        return (inputs[0] / UNIT).tolist()

    assert encoded([0, 3, 0]) == [[2, 0, 0, 1, 0], [0, 0, 0, 0, 0], [-5, 1, 0, 0, 0]]
    assert encoded([0, 0, 0]) == [[2, 1, 0], [0, 0, 0], [-5, -1, 0]]


def test_only_a_world_on_another_scale_is_standardised_by_itself():
    first, alike = [[0, 0, 0], [2, 2, 2]], [[1, -2, 0], [3, 0.6, 2]]
    shifted, one_sensor = [[20, 20, 1], [2, 2, 2]], [[0, 1, 0], [0.01, 2, 2]]
    moments = np.float32([first, alike, shifted, one_sensor])
    setup = replace(make_setup(2, [0] * 3), spread=moments[0, 1], world_moments=moments)
    expected = np.float32([first, first, shifted, [[0, 0, 0], [0.01, 2, 2]]])
    np.testing.assert_equal(np.stack(scales(setup), 1), expected)


def test_growing_keeps_what_was_learnt_and_newcomers_reuse_the_room_of_leavers():
    state = LEARNER.start(setup := make_setup(3, [2, 0], largest_scene=3))
    random = np.random.default_rng(0)
    play(LEARNER, state, make_table(random, setup, 100))
    LEARNER.update(state, random)
    play(LEARNER, state, make_table(random, setup, 100, first=100))
    before = LEARNER.candidates(state, make_turn([[1, 0.4]]))

    LEARNER.forget(state, np.int32([1]))
    larger = make_setup(4, [3, 0, 0], largest_scene=4)
    state = LEARNER.load(larger, LEARNER.save(LEARNER.grow(state, larger)))
    after = LEARNER.candidates(state, make_turn([[1, 0.4, 0.7]]))
    np.testing.assert_allclose(after.to_numpy(), before.to_numpy(), rtol=1e-5)
    arrays = state.save()
    assert arrays["speakers.steps"].tolist() == [1, 0, 1]
    assert not arrays["speakers.mean.weight"][1].any()
    assert set(arrays["speakers.lesson.agent"]) == {0, 2}
    LEARNER.update(state, random)
    assert state.save()["speakers.steps"].tolist() == [2, 0, 2]


@pytest.mark.parametrize(
    "name",
    [
        *("columns", "speakers.slot", "speakers.lesson.cue", "speakers.lesson.action"),
        *(f"listeners.lesson.{name}" for name in ("at", "agent", "size", "cue", "action")),
        *("listeners.inputs", "listeners.parameters.head", "speakers.square.weight"),
    ],
)
def test_a_damaged_state_is_refused(name):
    state, games = trained()
    play(LEARNER, state, games)
    arrays = state.save()
    indices = arrays[name].dtype.itemsize > 2 and arrays[name].dtype.kind == "i"
    damaged = [arrays[name] + 1000, arrays[name] - 1000] if indices else []
    for array in [*damaged, arrays[name][1:], arrays[name][..., None]]:
        with pytest.raises(ValueError, match=r"stored .* of the learner"):
            LEARNER.load(state.setup, arrays | {name: array})


def test_only_users_own_networks_need_torch():
    script = (
        "import sys; sys.modules['torch'] = None\n"
        f"sys.path += {sys.path!r}\n"
        "from driving import make_setup\n"
        "from learning import Neural\n"
        "Neural().start(make_setup(2, [0]))\n"
        "try: Neural(speaker=print).start(make_setup(2, [0]))\n"
        "except ValueError as error: print(error)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install ".[neural]"' in done.stdout


def test_what_cannot_work_is_refused_by_name():
    with pytest.raises(ValueError, match=r"limit is 4 GiB.*learner.hidden"):
        Neural().start(make_setup(100_000, [0] * 512))
    with pytest.raises(ValueError, match="vocabulary cannot differ between groups"):
        Neural().variant({"vocabulary": 6})
    for settings, advice in [
        ({"minibatches": 100}, "raise smallest_batch"),
        ({"weight_decay": 50, "learning_rate": 0.1}, "weight_decay"),
        ({"length": 10, "vocabulary": 10}, "keep length to 9"),
        ({"token_cost": 0.1}, "set end_token"),
    ]:
        with pytest.raises(ValidationError, match=advice):
            Neural(**settings)
