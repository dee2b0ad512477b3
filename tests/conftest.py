import itertools
import os
import shutil
import signal
from functools import partial
from pathlib import Path

import pytest

pytest.register_assert_rewrite("small_runs")
# A shell's background jobs ignore Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets."""
    if "KOINESIM_DATA" not in os.environ:
        pytest.skip("KOINESIM_DATA is not set")
    return Path(os.environ["KOINESIM_DATA"])


@pytest.fixture
def play(tmp_path):
    """Run a scenario into a folder of its own, without a report."""
    from sim import run

    numbers = itertools.count()
    return lambda scenario: run(scenario, tmp_path / f"run-{next(numbers)}", report=False)


@pytest.fixture
def interrupt(tmp_path, monkeypatch):
    """Run a scenario, press Ctrl-C just before each of some games, and resume in between."""
    from sim import Interrupted, resume, run
    from sim.engine.encounters import EncounterProcess
    from sim.runs import session

    def interrupted(scenario, at):
        folder, upcoming = tmp_path / "interrupted", EncounterProcess._upcoming
        for game in at:

            def press(progress, game=game):
                if progress.games >= game:
                    signal.raise_signal(signal.SIGINT)

            def cut(self, games, end, game=game):
                return upcoming(self, min(games, game - self._sim.game), end)

            with monkeypatch.context() as patch:
                patch.setattr(session, "PROGRESS_SECONDS", 0)
                patch.setattr(EncounterProcess, "_upcoming", cut)
                carry_on = partial(resume, folder) if folder.exists() else partial(run, out=folder)
                with pytest.raises(Interrupted):
                    carry_on(scenario, progress=press)
        return folder

    return interrupted


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH.")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-gpu"]
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)
