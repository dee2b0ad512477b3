"""Each compiled step against the plain NumPy game, from states that hypothesis makes."""

import numpy as np
import pytest
from driving import make_turn
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from lexicons import NEW_WORD, compiled_state, plain_agent
from numpy.testing import assert_allclose, assert_equal
from plain_game import SUCCESS, UNKNOWN, UNKNOWN_WORD, Agent, power

from learning import Grounded, Outcome

examples = settings(
    max_examples=300, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
mostly = st.sampled_from([True, True, True, False])
learners = st.just(Grounded()) | st.builds(
    Grounded,
    initial_score=st.floats(0.1, 1),
    score_reward=st.floats(0, 0.5),
    score_punishment=st.floats(-0.5, 0),
    score_inhibition=st.sampled_from([-0.02, -0.3]),
    initial_sd=st.floats(0.01, 0.3),
    initial_weight=st.floats(0.1, 0.9),
    sigmoid_slope=st.sampled_from([0.25, 0.5, 1.0]),
    weight_reward=st.sampled_from([0.5, 1.0, 2.0]),
    weight_punishment=st.sampled_from([-1.0, -5.0]),
    rewarded_channels=st.sampled_from(["discriminating", "best-superset"]),
    **dict.fromkeys(
        ["reward", "punish", "inhibit", "adopt", "update_distributions", "update_weights"], mostly
    ),
)


@st.composite
def situations(draw):
    """An agent, and a scene with its readable channels and topic."""
    kinds = st.sampled_from(draw(st.sampled_from([[0], [0, 0, 2, 5], [0, 20, 90]])))
    categories = np.array(draw(st.lists(kinds, min_size=1, max_size=10)))
    words, entities = draw(st.integers(0, 12)), draw(st.integers(2, 18))
    gaps, unread, unseen, dormant, twins = (draw(st.sampled_from([0, 0.3])) for _ in range(5))
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    agent, shape = Agent(draw(learners), categories), (words, len(categories))
    agent.word = random.permutation(20)[:words]
    agent.score = random.choice([0.001, 0.1, 0.5, 0.95, 1], words) * (
        random.random(words) > dormant
    )
    agent.n = random.integers(1, 40, shape) * (random.random(shape) > unseen) * 1.0
    agent.mean = random.random(shape) * (agent.n > 0) * (categories == 0)
    agent.m2 = random.uniform(0.02, 0.3, shape) ** 2 * agent.n
    agent.position = random.choice([-90, -36, -35, -31, -9, -4, 0, 3, 35, 90.0], shape)
    agent.position *= agent.n > 0
    agent.counts = np.zeros((*shape, categories.max()))
    scene = random.random((entities, len(categories)), np.float32).astype(float)
    for channel in np.flatnonzero(categories):
        size = categories[channel]
        seen = agent.n[:, channel].astype(int)
        agent.counts[:, channel, :size] = random.multinomial(seen, random.dirichlet([1] * size))
        scene[:, channel] = random.integers(0, size, entities)
    scene[random.random(scene.shape) < gaps] = np.inf
    scene[random.random(entities) < twins] = scene[0]
    readable = random.random(len(categories)) > unread
    return agent, scene, readable, draw(st.integers(0, entities - 1))


def assume_no_close_call(agent, scene, readable, topic=None):
    """Single and double precision may order two entities differently, unless they are alike."""
    rows = np.arange(len(agent.word))
    parts = agent.channel_similarities(rows, scene) * agent.weights(rows, readable)[:, :, None]
    for part, sums in zip(parts, agent.similarities(rows, scene, readable), strict=True):
        one = np.argmax(sums) if topic is None else topic
        close = np.isclose(sums, sums[one], rtol=1e-4, atol=1e-25)
        assume(sums.max() > sums[one] * 1.001 + 1e-25 or (part[:, one] == part[:, close].T).all())


def assert_same_lexicon(state, agent):
    compiled = plain_agent(agent.rules, state)
    for name in ("word", "n", "counts"):
        assert_equal(getattr(compiled, name), getattr(agent, name))
    assert_equal(compiled.score > 0, agent.score > 0)
    assert_allclose(compiled.score, agent.score, atol=1e-5)
    assert_allclose(compiled.position, agent.position, atol=1e-5)
    assert_allclose(compiled.mean, agent.mean, rtol=1e-12)
    numeric = agent.categories == 0
    assert_allclose(compiled.m2[:, numeric], agent.m2[:, numeric], rtol=1e-12)


@examples
@given(situations(), st.booleans())
def test_speaking_and_inventing(situation, learning):
    agent, scene, readable, topic = situation
    assume_no_close_call(*situation)
    rows, merit = agent.candidates(scene, readable, topic)
    assume(np.isclose(merit, merit.max(initial=0), rtol=1e-3, atol=0).sum() < 2)
    state, turn = compiled_state(agent), make_turn(scene, topic, 0, True, learning, readable)
    table = agent.rules.candidates(state, turn)
    rows = rows[np.argsort(agent.word[rows])]
    assert table["word"].sort().to_list() == agent.word[rows].tolist()
    expected = power(agent.similarities(rows, scene, readable), topic)
    assert_allclose(table.sort("word")["power"], expected, atol=2e-6)

    word, _ = agent.speak(scene, readable, topic, NEW_WORD if learning else None)
    assert agent.rules.speak(state, turn) == word
    assert table.is_empty() or table["word"][0] == word
    assert_same_lexicon(state, agent)


@pytest.mark.slow
@examples
@given(situations())
def test_interpreting(situation):
    agent, scene, readable, _ = situation
    assume_no_close_call(agent, scene, readable)
    state, turn = compiled_state(agent), make_turn(scene, -1, 0, False, False, readable)
    for word in range(20):
        assert agent.rules.interpret(state, turn, word) == agent.interpret(scene, readable, word)


@pytest.mark.slow
@settings(examples, max_examples=800)
@given(situations(), st.booleans(), st.booleans(), st.integers(0, 13), st.booleans())
def test_aligning(situation, speaking, failed, row, remembers):
    agent, scene, readable, topic = situation
    assume_no_close_call(*situation)
    word = agent.word[row % len(agent.word)] if row < 12 and len(agent.word) else 99
    outcome = int(failed)
    if agent.interpret(scene, readable, word) == UNKNOWN:
        speaking, outcome = False, UNKNOWN_WORD
    elif speaking and outcome != SUCCESS and row % 2:
        outcome = UNKNOWN_WORD
    state, turn = compiled_state(agent), make_turn(scene, topic, 0, speaking, False, readable)
    if remembers:
        agent.rules.speak(state, turn)
    agent.rules.align(state, turn, word, Outcome(outcome))

    candidates, _ = agent.candidates(scene, readable, topic)
    agent.align(scene, readable, topic, word, outcome, speaking, candidates)
    assert_same_lexicon(state, agent)
