"""The common checks pass every built-in learner, and name each fault of a broken one."""

import re

import numpy as np
import pytest

from learning import LEARNERS, Grounded, Learner, Voter
from sim import check_learner


class Sound(Learner):
    default_world = None

    def start(self, setup):
        return {"heard": np.zeros(setup.agents, np.int64)}

    def speak(self, state, turn):
        return state["heard"][turn.agent] % 3

    def interpret(self, state, turn, word):
        return 0

    def align(self, state, turn, word, outcome):
        state["heard"][turn.agent] += word + 1


class Unseeded(Sound):
    def speak(self, state, turn):
        return np.random.default_rng().integers(3)


class AddsBooleans(Sound):
    compiled = True

    def speak(self, state, turn):
        heard = state["heard"][turn.agent]
        return int((heard >= 0) + (heard >= 0))


class Forgetful(Sound):
    def load(self, setup, arrays):
        return self.start(setup)

    def grow(self, state, setup):
        return {"heard": np.pad(state["heard"], (0, setup.agents - len(state["heard"])))}


class LearnsInTests(Sound):
    def interpret(self, state, turn, word):
        state["heard"][turn.agent] += 3  # No word shows it.
        return 0


class StartsAgain(Sound):
    def grow(self, state, setup):
        return self.start(setup)


class HasNoRoom(Sound):
    def grow(self, state, setup):
        return state


@pytest.mark.parametrize(
    ("model", "check"),
    [
        (Unseeded, "runs repeat"),
        pytest.param(AddsBooleans, "both paths agree", marks=pytest.mark.slow),
        (Forgetful, "resume is exact"),
        (LearnsInTests, "a test changes nothing"),
        (StartsAgain, "newcomers work"),
        (HasNoRoom, "newcomers work"),
    ],
)
def test_a_fault_is_named_and_no_other(model, check):
    with pytest.raises(AssertionError, match=model.__name__) as caught:
        check_learner(model())
    assert re.findall(r"^- (.*?):", str(caught.value), re.MULTILINE) == [check]


@pytest.mark.slow
@pytest.mark.parametrize(
    "learner",
    [
        Sound(),
        *(model() for model in LEARNERS if not {"path", "model"} & {*model.model_fields}),
        Grounded(rewarded_channels="best-superset"),
        Voter(preset={"tea": 0.5}),
    ],
    ids=lambda learner: type(learner).__name__,
)
def test_a_sound_learner_passes(learner):
    assert check_learner(learner) is None
