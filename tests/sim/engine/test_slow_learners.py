"""A learner whose every game takes half a second, by a clock that only the engine sees."""

import itertools
import os
import signal

import pytest
from small_runs import assert_same_run

from learning import Naming
from sim import Channel, Interrupted, Scenario, resume, run
from sim.engine import agents
from sim.games import step_player
from sim.runs import session
from topology import Full


class Pressing(Naming):
    """Presses Ctrl-C in game 7 of the phase that the environment names, and notes its last game."""

    compiled = False

    def speak(self, state, turn):
        if (pressed := os.environ.get("PRESS")) and turn.learning == (pressed == "training"):
            os.environ["LAST"] = str(turn.game)
            if turn.game == 7:
                signal.raise_signal(signal.SIGINT)
        return super().speak(state, turn)


def scenario(**settings):
    learner = Pressing(stop_at_consensus=False)
    return Scenario(learner=learner, topology=Full(agents=12), games=60, test_games=40, **settings)


@pytest.fixture
def slowly(monkeypatch):
    """Run a scenario slowly until Ctrl-C in this phase, and return the games that it reported."""

    def stopped(whole, out, phase):
        clock, reported = itertools.count(step=0.5), []
        with monkeypatch.context() as patch:
            for module in agents, step_player:
                patch.setattr(module, "monotonic", clock.__next__)
            patch.setattr(session, "PROGRESS_SECONDS", 0)
            patch.setenv("PRESS", phase)
            patch.setenv("LAST", "")
            with pytest.raises(Interrupted):
                run(whole, out, report=False, progress=lambda now: reported.append(now.games))
            assert os.environ["LAST"] == "7"
        return reported

    return stopped


@pytest.mark.parametrize(
    "settings", [{}, {"channel": Channel(latency=0.3, loss=0.1), "bystanders": 2}]
)
def test_each_game_is_reported_and_ctrl_c_waits_for_one(slowly, play, tmp_path, settings):
    whole, out = scenario(**settings), tmp_path / "out"
    assert slowly(whole, out, "training") == list(range(8))
    assert_same_run(resume(out, whole, report=False), play(whole))


def test_ctrl_c_waits_for_one_game_of_the_test(slowly, play, tmp_path):
    whole, out = scenario(), tmp_path / "out"
    slowly(whole, out, "testing")
    assert_same_run(resume(out, whole, report=False), play(whole))


def test_a_slow_machine_gives_the_same_run(monkeypatch, play):
    whole = scenario(channel=Channel(latency=0.3, loss=0.1), bystanders=2)
    usual = play(whole)
    for module in agents, step_player:
        monkeypatch.setattr(module, "monotonic", itertools.count(step=0.1).__next__)
    assert_same_run(play(whole), usual)
