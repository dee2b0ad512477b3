"""Users' classes with `compiled = True`, against the same classes in Python."""

import pickle
from collections import namedtuple
from dataclasses import replace
from typing import Literal

import cloudpickle
import numpy as np
import pytest
from driving import (
    assert_plays_as_its_steps,
    in_order,
    make_block,
    make_games,
    make_rows,
    make_setup,
    play_steps,
    play_table,
)
from numba.core import event

from learning import NO_WORD, UNKNOWN, AgentLists, Learner, Naming, Outcome, StepError, Voter

CROWD = make_setup(30, largest_scene=1)
BONUS = 1
Gauges = namedtuple("Gauges", "one half")


def bonus(score, extra=0):
    return score + BONUS + extra


class Talker(Learner):
    """Uses all that a compiled step has."""

    default_world = None
    gauges = ("coined", "mood")

    patience: int | None = None
    style: Literal["first", "last"] = "last"
    odds: tuple[float, ...] = (0.2, 0.9)
    rate: float = 1

    @property
    def stubborn(self):
        return self.rate < 0.5

    def start(self, setup):
        return {
            "words": AgentLists(setup.agents),
            "outcomes": np.zeros((setup.agents, len(Outcome))),
            "coined": 0,
            "mood": 0.0,
            "cheerful": False,
            "title": "not for the steps",
        }

    @staticmethod
    def pick(words, draw):
        return words[int(draw * len(words))]

    def favourite(self, words, turn, fair=False):
        if fair:
            return self.pick(words, turn.random())
        return words[0] if self.style == "first" else words[-1]

    def speak(self, state, turn):
        words = state["words"][turn.agent]
        if not words:
            if not turn.learning:
                return NO_WORD
            words.append(state["coined"])
            state["coined"] += 1
        if turn.draw < 0.8:
            turn.memory = np.array([[len(words), turn.partner], [max(words), words.count(0)]])
        return self.favourite(words, turn, fair=turn.random() < self.odds[0])

    def interpret(self, state, turn, word):
        return 0 if word in state["words"][turn.agent] and turn.topic == -1 else UNKNOWN

    def align(self, state, turn, word, outcome):
        words = state["words"][turn.agent]
        state["outcomes"][turn.agent, outcome] += bonus(turn.draw, extra=turn.place) * self.rate
        if turn.memory is not None:
            state["mood"] += np.sum(turn.memory) + turn.memory[1, 0]
        if outcome is Outcome.SUCCESS and turn.shared_draw < self.odds[1]:
            state["cheerful"] = not state["cheerful"]
            if word in words:
                words.remove(word)
            words.append(word)
        elif word not in words and not self.stubborn:
            words.append(word)
        if self.patience is not None and len(words) > self.patience:
            words[1] = words.pop(0)
        if turn.game % 200 == 7 and state["cheerful"]:
            words.clear()

    def read_gauges(self, state):
        return state["coined"], int(state["mood"]) % 100


class FastTalker(Talker):
    compiled = True


class Copier(Learner):
    compiled = True
    default_world = None

    def start(self, setup):
        return {"word": np.arange(setup.agents), "games": 0}

    def speak(self, state, turn):
        return state["word"][turn.agent]

    def interpret(self, state, turn, word):
        return 0 if state["word"][turn.agent] == word else UNKNOWN

    def align(self, state, turn, word, outcome):
        state["word"][turn.agent] = word


def play(learner, setup=CROWD, how=play_table):
    random = np.random.default_rng(0)
    block = make_block(random, setup, make_rows(random, setup.categories), 50)
    return how(learner, learner.start(setup), block, setup)


@pytest.mark.slow
def test_a_class_plays_alike_compiled_and_in_python_and_compiles_once():
    groups = ({}, {"patience": 3, "style": "first"}, {"rate": 0.25, "odds": (0.5, 0.5, 0.1)})
    setup = replace(CROWD, groups=groups, group=np.arange(30, dtype=np.int32) % 3)
    log = assert_plays_as_its_steps(FastTalker(), setup, reference=Talker())
    assert {Outcome.SUCCESS, Outcome.UNKNOWN_WORD} <= set(log.outcome)
    assert_plays_as_its_steps(FastTalker(), setup, count=300)

    with event.install_recorder("numba:compile") as compilations:
        assert_plays_as_its_steps(
            FastTalker(rate=0.7, patience=5), CROWD, 300, Talker(rate=0.7, patience=5)
        )
    assert not compilations.buffer


@pytest.mark.slow
def test_percepts_and_numpy_calls():
    class Nearest(Learner):
        def start(self, setup):
            return {"centre": setup.random.random((setup.agents, 5, len(setup.channels)))}

        def seen(self, turn, entity):
            reading = turn.percepts[entity]
            return np.where(turn.readable & np.isfinite(reading), reading, 0.0)

        def speak(self, state, turn):
            gaps = np.abs(state["centre"][turn.agent] - self.seen(turn, turn.topic))
            return gaps[:, 0].argmin()

        def interpret(self, state, turn, word):
            centre = state["centre"][turn.agent, word, 0]
            return np.argmin(np.abs(turn.percepts[:, 0].astype(np.float64) - centre))

        def align(self, state, turn, word, outcome):
            state["centre"][turn.agent, word] += self.seen(turn, turn.topic)
            state["centre"] *= 0.5

    class Fast(Nearest):
        compiled = True

    assert_plays_as_its_steps(Fast(), make_setup(5, [0, 0, 0]), 300, Nearest())


@pytest.mark.slow
def test_a_subclass_of_a_built_in_learner_is_compiled_only_if_it_says_so():
    class Deaf(Naming):
        def align(self, state, turn, word, outcome):
            if turn.agent % 3:
                Naming.align(self, state, turn, word, outcome)

    class FastDeaf(Deaf):
        compiled = True

    class Counted(Voter):
        def summary(self, state):
            return {}

    assert Deaf().player(CROWD) is None
    assert Counted().player(CROWD) is not None
    assert_plays_as_its_steps(FastDeaf(beta=0.7), CROWD, 500, Deaf(beta=0.7))


@pytest.mark.slow
def test_a_changed_global_compiles_again_and_a_pickled_class_does_not():
    from learning.jit.program import program_of

    space = {"__name__": "__main__", "Copier": Copier, "OFFSET": 100}
    exec("class Offset(Copier):\n def speak(self, state, turn):\n  return OFFSET", space)
    model = space["Offset"]
    assert set(play(model()).word) == {100}
    program = program_of(model)
    space["OFFSET"] = 200
    assert set(play(model()).word) == {200}
    space["OFFSET"] = 100
    assert program_of(type(pickle.loads(cloudpickle.dumps(model())))) is program


class Opens(Copier):
    def helper(self, word):
        return len(open(word))  # noqa: PTH123

    def interpret(self, state, turn, word):
        return self.helper(word)


class Misspelt(Copier):
    def speak(self, state, turn):
        return state["wrod"][turn.agent]


class Halves(Copier):
    def speak(self, state, turn):
        state["games"] += 0.5
        return 0


class Unseeded(Copier):
    def speak(self, state, turn):
        return np.random.randint(3)  # noqa: NPY002


class Forgetful(Copier):
    def speak(self, state, turn):
        if turn.learning:
            return 1


class Slices(Copier):
    def speak(self, state, turn):
        return np.unwrap(state["word"], 1, 2, 3, 4, 5)[0]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Opens, r"Opens.interpret cannot be compiled, at line \d+ .*\n.*len\(open.*\n.*'open'"),
        (Misspelt, r"Misspelt.speak .*\n.*wrod.*\nthe state has no .* It has: games, word"),
        (Halves, r"\+= 0.5\nstate\['games'\] started as int64, and cannot become float64"),
        (Unseeded, r"randint.*\nchance must come from turn.draw"),
        (Forgetful, r"every path must return a whole number"),
        (Slices, r"Slices.speak .*\n.*np.unwrap"),
    ],
)
def test_what_cannot_be_compiled_is_named_with_its_line(model, message):
    for how in (play_table, play_steps):
        with pytest.raises(StepError, match=message):
            play(model(), how=how)


class Faulty(Copier):
    fault: int = 0

    def start(self, setup):
        return super().start(setup) | {"lists": AgentLists(setup.agents)}

    def look(self, words, place):
        return words[place]

    def speak(self, state, turn):
        return -5 if self.fault == 1 else turn.agent // self.fault

    def interpret(self, state, turn, word):
        return 1 if self.fault == 2 else 0

    def align(self, state, turn, word, outcome):
        if self.fault == 3:
            self.look(state["word"], 10**9)
        if self.fault == 4:
            state["word"][self.look(state["word"], 0) - 10**9] = 1
        if self.fault == 5:
            state["lists"][turn.agent][0] = 1
        state["word"][state["word"] + 10**9] = 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (0, r"Faulty.speak failed in game 0, at line \d+ .*\n.*// self.fault\nZeroDivision"),
        (1, r"Faulty.speak returned -5 in game 0"),
        (2, r"Faulty.interpret returned 1 in game 0. Return a position in the scene, from 0 to 0"),
        (3, r"Faulty.align failed .*\n +return words\[place\]\nIndexError"),
        (4, r"Faulty.align failed .*\n.* - 10\*\*9\] = 1\nIndexError"),
        (5, r"Faulty.align failed .*\n.*lists.*\nIndexError"),
        (6, r"Faulty.align failed .*\n.* \+ 10\*\*9\] = 1\nIndexError"),
    ],
)
def test_a_failure_names_its_step_and_line(fault, message):
    for how in (play_table, play_steps):
        with pytest.raises(StepError, match=message):
            play(Faulty(fault=fault), how=how)


def test_arrays_of_the_wrong_type_never_reach_compiled_code():
    learner, random = Naming(), np.random.default_rng(0)
    block = make_block(random, CROWD, make_rows(random, []), 5)
    games = make_games(learner, block, CROWD.speaks, CROWD.speaks)
    games = games._replace(speaker=games.speaker.astype(np.float32))
    with pytest.raises(TypeError, match="speaker is array"):
        learner.player(CROWD).play(learner.start(CROWD), games, *in_order(games))


@pytest.mark.slow
def test_the_type_of_the_memory_may_follow_a_setting():
    class Keeper(Learner):
        compiled = True
        dtype: str = "f8"

        def start(self, setup):
            return {"kept": np.full(1, 3, self.dtype)}

        def speak(self, state, turn):
            turn.memory = state["kept"]
            return int(turn.memory[0])

        def interpret(self, state, turn, word):
            return 0

        def align(self, state, turn, word, outcome):
            pass

    for dtype in "f8", "i4", "f8":
        assert set(play(Keeper(dtype=dtype)).word) == {3}


@pytest.mark.slow
def test_super_beside_an_inner_function_and_gauges_in_a_named_tuple():
    class Twice(Copier):
        gauges = ("one", "half")

        def speak(self, state, turn):
            def doubled(word):
                return 2 * word

            return doubled(super().speak(state, turn)) % 1000

        def read_gauges(self, state):
            return Gauges(1, 3.5)

    class Slow(Twice):
        compiled = False

        def read_gauges(self, state):
            return 1, 3

    assert_plays_as_its_steps(Twice(), CROWD, 100, Slow())
