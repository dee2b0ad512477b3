"""What one agent does, and that it is separate from the others."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from driving import cut, make_block, make_rows, make_setup, make_turn, play_blocks, snapshot
from pydantic import ValidationError

from learning import GAP, Neural
from learning.neural.inputs import UNIT, Encoder, input_columns

LEARNER = Neural(smallest_batch=4, largest_gradient=0.1)


def trained(learner=LEARNER, channels=6, agents=4, learning=1.0):
    setup = make_setup(agents, [0] * channels, largest_scene=5)
    state, random = learner.start(setup), np.random.default_rng(3)
    rows = make_rows(random, [0] * channels, gaps=0.05)
    play_blocks(learner, state, make_block(random, setup, rows, 200, learning=learning))
    learner.update(state, random)
    return setup, state, make_block(random, setup, rows, 300, first=200, readable=0.9)


def of_agent(state, agent):
    """Its parameters, moments and step counts."""
    arrays = LEARNER.save(state)
    kept = ("parameters", "mean", "square", "steps")
    return {name: held[agent] for name, held in arrays.items() if any(k in name for k in kept)}


def test_nothing_crosses_from_one_agent_to_another():
    """Give agent 0 other parameters and the opposite rewards: no bit changes in the others."""
    ends = []
    for tampered in (False, True):
        _, state, block = trained()
        play_blocks(LEARNER, state, block)
        if tampered:
            for speaking, actor in (True, block.speaker), (False, block.listener):
                side = state.sides[speaking]
                side.learnt.parameters["head"][0] += 3
                side.learnt.steps[0] += 50
                (episodes,) = side.experience.episodes
                reward = np.where(actor == 0, 1 - episodes.reward, episodes.reward)
                side.experience.episodes = [episodes._replace(reward=reward)]
        LEARNER.update(state, None)
        ends.append([of_agent(state, agent) for agent in range(4)])
    np.testing.assert_equal(ends[0][1:], ends[1][1:])
    for side in ("speakers", "listeners"):
        name = f"{side}.parameters.weight"
        assert not np.array_equal(ends[0][0][name], ends[1][0][name])


def test_an_agent_without_experience_does_not_move_whatever_its_momentum():
    _, state, block = trained()
    before = [of_agent(state, agent) for agent in (0, 1)]
    assert before[0]["speakers.mean.weight"].any()
    idle = {"speaker_learns": block.speaker != 0, "listener_learns": block.listener != 0}
    play_blocks(LEARNER, state, block._replace(**idle))
    LEARNER.update(state, None)
    np.testing.assert_equal(of_agent(state, 0), before[0])
    assert of_agent(state, 1)["speakers.steps"] == before[1]["speakers.steps"] + 2


def test_too_little_experience_waits_for_a_later_update():
    learner = Neural(smallest_batch=90)
    _, state, block = trained(learner)
    assert not learner.save(state)["speakers.steps"].any()
    assert len(learner.save(state)["speakers.lesson.game"]) == 200
    play_blocks(learner, state, block)
    learner.update(state, None)
    assert learner.save(state)["speakers.steps"].tolist() == [2] * 4
    assert "speakers.lesson.game" not in learner.save(state)


def test_with_learning_off_nothing_is_recorded():
    setup, state, _ = trained(learning=0.0)
    fresh = LEARNER.start(replace(setup, random=np.random.default_rng(0)))
    np.testing.assert_equal(LEARNER.save(state), LEARNER.save(fresh))


@pytest.mark.parametrize("community", ["heads", "added"])
def test_a_game_has_the_same_bits_in_any_batch(community):
    learner = Neural(community=community, smallest_batch=4)
    _, state, block = trained(learner, channels=512)
    policies = []
    for length in (300, 37, 1):
        parts = []
        for first in range(0, 300, length):
            part = cut(block, first, first + length)
            topics = state.topics(part.speaker_percepts[:, 0], part.speaker_readable, part.place)
            inputs = state.encode(part.listener_percepts, part.listener_readable)
            scenes = topics._replace(inputs=inputs, size=part.size, cue=part.topic)
            both = (
                state.policy(True, part.speaker, topics),
                state.policy(False, part.listener, scenes),
            )
            parts.append(np.hstack(both))
        policies.append(np.vstack(parts))
    np.testing.assert_array_equal(policies[0], policies[1])
    np.testing.assert_array_equal(policies[0], policies[2])
    pointing = policies[0][:, learner.vocabulary :]
    assert ((pointing > 0) == (np.arange(5) < block.size[:, None])).all()


def test_words_are_sampled_from_the_draw_with_the_candidates_probabilities():
    _, state, _ = trained()
    turn = make_turn([[0.1, 0.9, 0.3, 2, -1, 0]])
    candidates = LEARNER.candidates(state, turn)
    assert candidates["probability"].is_sorted(descending=True)
    words = [LEARNER.speak(state, replace(turn, draw=(n + 0.5) / 200)) for n in range(200)]
    assert words == sorted(words)
    assert np.bincount(words) / 200 == pytest.approx(
        candidates.sort("word")["probability"], abs=0.006
    )
    assert LEARNER.speak(state, replace(turn, draw=np.nextafter(1, 0))) == 4


def test_inputs_are_standardised_or_one_hot_and_zero_where_unsensed():
    setup = make_setup(2, [0, 3, 0])
    setup = replace(setup, centre=np.float32([0.5, 1, 0]), spread=np.float32([0.25, 1, 1]))
    encode = Encoder(setup, input_columns(setup))
    percepts = np.float32([[[1, 2, 7], [GAP, GAP, 1], [-90, 0, 1]]])
    found = encode(percepts, np.array([[True, True, False]])) / UNIT
    assert found[0].tolist() == [[2, 0, 0, 1, 0], [0, 0, 0, 0, 0], [-5, 1, 0, 0, 0]]


def test_growing_keeps_what_was_learnt_and_newcomers_reuse_the_room_of_leavers():
    state = LEARNER.start(setup := make_setup(3, [2, 0], largest_scene=3))
    random = np.random.default_rng(0)
    rows = make_rows(random, [2, 0])
    play_blocks(LEARNER, state, make_block(random, setup, rows, 100))
    LEARNER.update(state, random)
    play_blocks(LEARNER, state, make_block(random, setup, rows, 100, first=100))
    before = LEARNER.candidates(state, make_turn([[1, 0.4]]))

    LEARNER.forget(state, np.int32([1]))
    larger = make_setup(4, [3, 0, 0], largest_scene=4)
    state = LEARNER.load(larger, LEARNER.save(LEARNER.grow(state, larger)))
    assert LEARNER.candidates(state, make_turn([[1, 0.4, 0.7]])).equals(before)
    arrays = snapshot(LEARNER, state)
    assert arrays["speakers.steps"].tolist() == [2, 0, 2]
    assert not arrays["speakers.mean.weight"][1].any()
    assert set(arrays["speakers.lesson.agent"]) == {0, 2}
    LEARNER.update(state, random)
    assert LEARNER.save(state)["speakers.steps"].tolist() == [4, 0, 4]


def test_torch_is_left_as_it_was_found():
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        generator = torch.get_rng_state()
        with torch.no_grad():
            _, state, _ = trained()
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(threads)
    assert torch.equal(torch.get_rng_state(), generator)
    np.testing.assert_equal(LEARNER.save(state), LEARNER.save(trained()[1]))


def test_without_torch_the_error_names_the_install_command():
    script = (
        "import sys; sys.modules['torch'] = None\n"
        "from learning import Neural\n"
        "try: Neural().start(None)\n"
        "except ValueError as error: print(error)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install ".[neural]"' in done.stdout


def test_what_cannot_work_is_refused_by_name():
    with pytest.raises(ValueError, match=r"limit is 4 GiB.*learner.hidden"):
        Neural().start(make_setup(100_000, [0] * 512))
    with pytest.raises(ValueError, match=r"learner.device is 'cuda:99'"):
        Neural(device="cuda:99").start(make_setup(2, [0]))
    with pytest.raises(ValidationError, match="raise smallest_batch"):
        Neural(minibatches=100)
    with pytest.raises(ValidationError, match="weight_decay"):
        Neural(weight_decay=50, learning_rate=0.1)
