"""What a signal saves, and what the user is told of it."""

import signal
import subprocess
import sys
import time

import pytest
from small_runs import assert_same_run, small

from sim import Event, InputError, Interrupted, resume, run, start
from sim.runs.checkpoints import checkpoints


class Signals(Event):
    """Sends these signals to its own process, if the test has armed it."""

    numbers: tuple[int, ...]

    def apply(self, sim, firing):
        import os

        for number in self.numbers if os.environ.pop("ARMED", None) else ():
            signal.raise_signal(number)


@pytest.fixture
def armed(monkeypatch):
    monkeypatch.setenv("ARMED", "yes")
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGHUP, before)


@pytest.mark.parametrize(
    "numbers", [[signal.SIGINT], [signal.SIGTERM], [signal.SIGHUP], [signal.SIGHUP] * 2]
)
def test_a_signal_saves_and_names_the_game(numbers, armed, play, tmp_path):
    scenario, out = small(events=[Signals(at_game=1200, numbers=numbers)]), tmp_path / "out"
    with pytest.raises(Interrupted, match="Stopped, and saved at game 1,200"):
        run(scenario, out, report=False)
    assert [int(path.stem) for path in checkpoints(out)] == [1200]
    assert_same_run(play(scenario), resume(out, scenario, report=False))


def test_under_nohup_a_run_goes_on(armed, play):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    results = play(small(events=[Signals(at_game=1200, numbers=[signal.SIGHUP])]))
    assert results.summary["games"] == 3000


@pytest.mark.parametrize(("saved", "says"), [(0, "No game was saved"), (500, "was at game 500")])
def test_a_second_signal_names_the_last_save(saved, says, armed, play, tmp_path):
    scenario = small(events=[Signals(at_game=1200, numbers=[signal.SIGINT] * 2)])
    live = start(scenario, tmp_path / "out").run(saved)
    if saved:
        live._session.save()
    with pytest.raises(Interrupted, match=f"Stopped at once.*{says}") as stop:
        live.run(2000)
    assert stop.value.game == saved
    with pytest.raises(InputError, match="stopped halfway"):
        live.finish()
    assert_same_run(play(scenario), resume(live.folder, scenario, report=False))


def test_a_stepped_run_goes_on_after_one_signal(armed, play, tmp_path):
    scenario = small(events=[Signals(at_game=1200, numbers=[signal.SIGINT])])
    live = start(scenario, tmp_path / "out")
    with pytest.raises(Interrupted):
        live.run(2000)
    assert_same_run(live.finish(report=False), play(scenario))


ENDLESS = """
from learning import Naming
from sim import Event, Scenario, run
from sim.runs import signals


class Endless(Naming):
    compiled = True

    def speak(self, state, turn):
        word = super().speak(state, turn)
        while turn.game == 20_000 and word != 2**30:
            word = super().speak(state, turn)
        return word


class Announce(Event):
    def apply(self, sim, firing):
        print("nearly there", flush=True)


signals.STUCK_SECONDS = 0.2
learner, events = Endless(stop_at_consensus=False), [Announce(at_game=19_999)]
run(Scenario(learner=learner, events=events, games=30_000), "out", report=False)
"""


@pytest.mark.slow
def test_a_second_signal_ends_a_compiled_step_that_never_returns(tmp_path):
    (tmp_path / "endless.py").write_text(ENDLESS)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "endless.py"], cwd=tmp_path, **pipes) as process:
        try:
            assert process.stdout.readline() == "nearly there\n"
            for _ in range(2):
                time.sleep(1)
                assert process.poll() is None
                process.terminate()
            assert process.wait(30) == 130
        finally:
            process.kill()
        assert "A compiled step does not end. Stopped at once." in process.stderr.read()
