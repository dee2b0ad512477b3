"""A user's learner: its slips are named, and its state comes back as it was."""

import numpy as np
import pytest
from small_runs import assert_same_run, log, small, table

from learning import UNKNOWN, AgentLists, Learner, StepError
from sim import (
    Channel,
    InputError,
    Newcomers,
    RemoveAgents,
    SwitchWorld,
    Who,
    check,
    explain,
    resume,
)


class Plain(Learner):
    """Its state is what a first attempt would hold: numbers as keys, tuples and NumPy scalars."""

    def start(self, setup):
        return {"heard": {}, "weight": np.float32(0.1), "met": []}

    def speak(self, state, turn):
        return state["heard"].get(turn.agent, int(turn.draw * 50))

    def interpret(self, state, turn, word):
        return 0 if (turn.agent, word) in state["met"] else UNKNOWN

    def align(self, state, turn, word, outcome):
        state["heard"][turn.agent] = word
        state["met"].append((turn.agent, word))
        state["weight"] *= 1.001

    def summary(self, state):
        return {"weight": float(state["weight"])}


def test_a_state_of_plain_python_values_resumes_exactly(play):
    scenario = small(learner=Plain(), games=400, test_games=50, channel=Channel(latency=0.2))
    folder = play(scenario.changed({"games": 200})).folder
    assert_same_run(play(scenario), resume(folder, scenario, report=False))
    assert "no `tables` method" in str(explain(folder, 3, scenario))


def test_such_a_state_needs_its_own_grow_for_newcomers(play):
    with pytest.raises(InputError, match=r"Plain needs a `grow` method.*'heard'"):
        play(small(learner=Plain(), events=[Newcomers(at_game=5)]))


def test_a_state_that_cannot_be_saved_is_refused_before_the_run():
    class Listed(Plain):
        def start(self, setup):
            return [set() for _ in range(setup.agents)]

    with pytest.raises(InputError, match=r"Listed\.start returned a list"):
        check(small(learner=Listed()))


@pytest.mark.parametrize("word", [None, 1.5, "ba", -5, 2**40])
def test_a_bad_word_is_named(word, play):
    class Slip(Plain):
        def speak(self, state, turn):
            return word

    with pytest.raises(InputError, match=r"Slip\.speak returned .* in game 0"):
        play(small(learner=Slip()))


@pytest.mark.parametrize("position", [None, 99, 0.5])
def test_a_bad_pointing_is_not_a_misunderstanding(position, play):
    class Slip(Plain):
        def interpret(self, state, turn, word):
            return position

    with pytest.raises(InputError, match=r"Slip\.interpret returned"):
        play(small(learner=Slip()))


def test_a_speaker_cannot_change_what_the_listener_sees(play):
    class Careless(Plain):
        def speak(self, state, turn):
            turn.percepts -= turn.percepts[turn.topic]
            return 0

    with pytest.raises(ValueError, match="read-only"):
        play(small(learner=Careless()))


def test_an_exception_in_a_step_arrives_as_it_was_raised(play):
    class Trouble(Exception):
        def __init__(self, *, agent):
            super().__init__("trouble")
            self.agent = agent

    class Broken(Plain):
        def interpret(self, state, turn, word):
            raise Trouble(agent=turn.agent)

    with pytest.raises(Trouble) as caught:
        play(small(learner=Broken()))
    assert caught.value.agent in range(6)
    assert caught.traceback[-1].name == "interpret"


def test_a_turn_names_its_partner_and_world_and_each_step_has_its_own_draw(play):
    class Noting(Plain):
        def start(self, setup):
            return {"draws": []}

        def speak(self, state, turn):
            state["draws"] += [turn.draw, turn.random(), turn.random()]
            return 10 * turn.partner + turn.world

        def interpret(self, state, turn, word):
            state["draws"].append(turn.draw)
            return 0

        def align(self, state, turn, word, outcome):
            state["draws"] += [turn.draw, turn.random()]

        def summary(self, state):
            return {"draws": len(set(state["draws"]))}

        def grow(self, state, setup):
            return state

    switch = SwitchWorld(at_game=100, world=table(seed=1))
    results = play(small(learner=Noting(), games=200, test_games=0, events=[switch]))
    games = log(results)
    assert (games["word"] == 10 * games["listener"] + games["world"]).all()
    assert results.summary["draws"] == 200 * 11


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize(
    ("names", "reading", "message"),
    [
        (("share",), (0.75,), "whole numbers"),
        (("share",), 1, "Return a tuple"),
        (("one", "two"), (1,), "Return a tuple"),
        ("share", (1,), "tuple of names"),
    ],
)
def test_a_gauge_that_the_log_cannot_hold_is_refused(names, reading, message, is_compiled, play):
    class Gauged(Plain):
        gauges, compiled = names, is_compiled

        def read_gauges(self, state):
            return reading

    with pytest.raises(InputError, match=message):
        play(small(learner=Gauged(), games=20))


class Counter(Learner):
    """Its gauge passes 32 bits in the tenth game."""

    default_world, gauges = None, ("count",)
    step: int = 1

    def start(self, setup):
        return {"count": self.step * (2**31 - 10) - (self.step < 0)}

    def speak(self, state, turn):
        return 0

    def interpret(self, state, turn, word):
        return 0

    def align(self, state, turn, word, outcome):
        if turn.speaking and turn.learning:
            state["count"] += self.step

    def read_gauges(self, state):
        return (state["count"],)


class CompiledCounter(Counter):
    compiled = True


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("engine", ["auto", "messages"])
@pytest.mark.parametrize("kind", [Counter, pytest.param(CompiledCounter, marks=pytest.mark.slow)])
def test_a_gauge_over_32_bits_is_refused(kind, engine, step, play):
    scenario = small(learner=kind(step=step), world=None, engine=engine, games=9, test_games=0)
    assert log(play(scenario))["count"][-1] == (2**31 - 1 if step > 0 else -(2**31))
    with pytest.raises((InputError, StepError), match=r"read_gauges returned -?2,147,.*32 bits"):
        play(scenario.changed({"games": 10}))


class Hoarder(Learner):
    default_world = None

    def start(self, setup):
        return {"heard": AgentLists(setup.agents)}

    def speak(self, state, turn):
        return turn.agent

    def interpret(self, state, turn, word):
        return 0

    def align(self, state, turn, word, outcome):
        state["heard"][turn.agent].append(word)

    def summary(self, state):
        return {"first": len(state["heard"][0]), "second": len(state["heard"][1])}


def test_the_lists_of_an_agent_who_leaves_are_emptied(play):
    events = [RemoveAgents(at_game=100, who=Who(labels=["0"]))]
    summary = play(small(learner=Hoarder(), world=None, games=200, events=events)).summary
    assert summary["first"] == 0 < summary["second"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Field name")
def test_compiled_may_be_written_with_a_type(play):
    class Typed(Hoarder):
        compiled: bool = True

    assert play(small(learner=Typed(), world=None, games=50)).summary["engine"] == "blocks"
