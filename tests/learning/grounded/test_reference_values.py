"""Single steps against values from the authors' implementation, in the Babel toolkit."""

import json
from pathlib import Path

import numpy as np
import pytest
from driving import make_setup, make_turn
from lexicons import compiled_state, knowing, plain_agent
from numpy.testing import assert_allclose

from learning import GAP, Grounded, Outcome

BABEL = json.loads(Path(__file__).with_name("babel-steps.json").read_text())


def against_nothing(entity):
    """A scene in which the topic's discriminative power is its similarity."""
    return make_turn([entity, [GAP] * len(entity)])


@pytest.mark.parametrize("case", BABEL["entity_similarity"])
def test_similarity_to_an_entity(case):
    state = compiled_state(knowing(case["concept"]))
    power = Grounded().candidates(state, against_nothing(case["entity"]))["power"].item()
    assert power == pytest.approx(case["similarity"], abs=2e-5)


@pytest.mark.parametrize("case", BABEL["concept_similarity"])
def test_similarity_between_concepts(case):
    learner = Grounded(score_inhibition=-1, update_distributions=False, update_weights=False)
    state = compiled_state(knowing(case["a"], case["b"], learner=learner, scores=1))
    learner.align(state, against_nothing(case["a"]["mean"]), 0, Outcome.SUCCESS)
    assert 1 - learner.save(state)["scores"][1] == pytest.approx(case["similarity"], abs=2e-5)


@pytest.mark.parametrize("case", BABEL["welford"])
def test_welford_updates(case):
    learner = Grounded()
    state = learner.start(make_setup(1, [0]))
    word = learner.speak(state, against_nothing([case["first_observation"]]))
    for observation, after in zip(case["observations"], case["after_each"], strict=True):
        learner.align(state, against_nothing([observation]), word, Outcome.SUCCESS)
        concept = learner.tables(state, np.zeros(1, np.int32))["concepts"]
        row = concept.select("observations", "mean", "sd").row(0)
        assert row == pytest.approx((after["n"], after["mean"], after["sd"]), rel=1e-6)


@pytest.mark.parametrize("case", BABEL["concept_update"])
def test_concept_update(case):
    before, after, learner = case["before"], case["after"], Grounded()
    sd = np.sqrt(np.array(before["m2"]) / before["n"])
    concept = {"mean": before["mean"], "sd": sd, "weight": [0.5] * len(sd)}
    state = compiled_state(knowing(concept, n=before["n"]))
    learner.align(state, make_turn(case["scene"], case["topic"]), 0, Outcome.SUCCESS)
    agent = plain_agent(learner, state)
    assert_allclose(agent.mean[0], after["mean"], rtol=1e-6)
    assert_allclose(agent.m2[0], after["m2"], rtol=1e-5)
    assert (agent.n == after["n"]).all()
    rewarded = case["discriminating_channels"] or range(len(sd))
    assert agent.position[0].tolist() == [1 if c in rewarded else -5 for c in range(len(sd))]
