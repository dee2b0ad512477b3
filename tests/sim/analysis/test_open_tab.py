"""One tab that stays open while real commands are stopped, killed, resumed and extended."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from watching_sweeps import until

from learning import Naming
from sim import Results, Scenario, SweepFailed, load_scenario, start, sweep

pytestmark = pytest.mark.slow
KOINESIM = Path(sys.executable).with_name("koinesim")
STUDY = '''
import time
from pathlib import Path

import numpy as np

from learning import UNKNOWN, Learner
from sim import Scenario, run
from topology import Full


def ordered(name):
    return Path(__file__).with_name(name).exists()


class Obedient(Learner):
    """Files beside the script make it slow, stuck or broken."""

    default_world = None

    def start(self, setup):
        return {"word": np.zeros(setup.agents, int)}

    def speak(self, state, turn):
        testing = turn.speaking and not turn.learning
        if turn.game % 100 != 50 and not testing:
            return 0
        if ordered("broken"):
            raise ZeroDivisionError("a slip")
        time.sleep(0.15 * ordered("slow"))
        while ordered("stuck") or (testing and ordered("stuck in the test")):
            Path(__file__).with_name("is stuck").touch()
            time.sleep(0.02)
        return 0

    def interpret(self, state, turn, word):
        return 0 if word == 0 else UNKNOWN

    def align(self, state, turn, word, outcome):
        pass


scenario = Scenario(learner=Obedient(), topology=Full(agents=4), games=15_000, test_games=10)

if __name__ == "__main__":
    run(scenario, "out")
'''


class Desk:
    """A project with a terminal and a tab."""

    def __init__(self, folder, page):
        self.folder, self.page, self.processes = folder, page, []
        folder.mkdir()
        (folder / "study.py").write_text(STUDY)

    def order(self, *names):
        for name in names:
            (self.folder / name).touch()
        for name in {"slow", "stuck", "stuck in the test", "is stuck", "broken"} - set(names):
            (self.folder / name).unlink(missing_ok=True)

    def type(self, *words, cwd=None):
        process = subprocess.Popen(words, cwd=cwd or self.folder, start_new_session=True)
        self.processes.append(process)
        return process

    def paste(self):
        """Run the page's own command, from another folder."""
        return self.type("bash", "-c", self.page.inner_text("#command"), cwd=self.folder.parent)

    def open(self):
        until((self.folder / "out/report.news.js").exists)
        self.page.goto((self.folder / "out/report.html").as_uri())
        self.page.evaluate("window.neverReloaded = true")

    def sees(self, text):
        self.page.get_by_text(text).filter(visible=True).first.wait_for()

    def sees_the_end(self):
        self.page.locator("#news").wait_for(state="hidden")
        assert "games so far" not in self.page.inner_text("body")
        assert self.page.evaluate("window.neverReloaded")


@pytest.fixture
def desk(tmp_path, browser):
    page, troubles = browser.new_page(), []
    page.set_default_timeout(120_000)  # Only guards against a hang.
    page.on("pageerror", lambda error: troubles.append(error))
    yield (desk := Desk(tmp_path / "it's a $tudy", page))
    for process in desk.processes:
        if process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    page.close()
    assert troubles == []


def test_a_tab_follows_a_run_through_stops_a_kill_and_an_extension(desk):
    desk.order("slow")
    process = desk.type(sys.executable, "study.py")
    desk.open()
    desk.sees("Playing. About")
    desk.page.get_by_role("heading", name="Settings").click()
    os.killpg(process.pid, signal.SIGINT)
    desk.sees("Stopped, and saved at game")
    process.wait()

    desk.order("stuck")
    process = desk.paste()
    until((desk.folder / "is stuck").exists)
    desk.page.locator("#command").wait_for(state="hidden")
    os.killpg(process.pid, signal.SIGINT)
    # Two signals that come together count as one, so wait for the next news.
    desk.page.get_by_text(desk.page.inner_text("#heard")).wait_for(state="hidden")
    os.killpg(process.pid, signal.SIGINT)
    desk.sees("Stopped at once. The last save was")
    process.wait()

    desk.order("stuck in the test")
    process = desk.paste()
    desk.sees("Testing.")
    os.killpg(process.pid, signal.SIGKILL)
    desk.sees("No news since")

    desk.order()
    assert desk.paste().wait() == 0
    desk.sees_the_end()
    assert desk.type(KOINESIM, "resume", "out", "study.py", "--games", "15234").wait() == 0
    desk.sees("15,234 games")
    desk.sees_the_end()
    assert desk.page.evaluate("document.activeElement.textContent") == "Settings"
    assert desk.page.evaluate("document.activeElement.parentElement.open")


@pytest.fixture(params=["two workers", "dask"])
def place(request, tmp_path):
    if request.param == "two workers":
        yield ["--jobs", "2"]
        return
    with pytest.importorskip("distributed").LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        local_directory=tmp_path,
    ) as cluster:
        yield ["--scheduler", cluster.scheduler_address]


def test_a_tab_follows_a_sweep_that_is_retried_extended_stopped_and_killed(desk, place):
    command = [KOINESIM, "sweep", "study.py", "--out", "out", "--seeds", "3", *place]
    desk.order("broken")
    assert desk.type(*command).wait() == 1
    desk.open()
    desk.sees("3 of its 3 runs failed")

    desk.order("slow")
    process = desk.paste()
    desk.sees("Playing 2 runs. 0 of 3 runs are finished. About")
    desk.page.get_by_text("a slip").first.wait_for(state="detached")
    assert set(Results(desk.folder / "out").table()["status"]) == {"unfinished"}
    Results(desk.folder / "out").report()
    desk.order()
    assert process.wait() == 0
    desk.sees_the_end()

    desk.order("slow")
    process = desk.type(*command, "--set", "games=30000")
    desk.sees("Playing 2 runs. 0 of 3 runs are finished.")
    assert desk.page.locator("progress").evaluate("bar => bar.value") < 0.5
    os.killpg(process.pid, signal.SIGINT)
    desk.sees("Stopped. Each run goes on")
    process.wait()
    # The third run still has the summary of its 15,000 games.
    assert list(desk.folder.glob("out/runs/*/summary.json"))
    assert set(Results(desk.folder / "out").table()["status"]) == {"unfinished"}

    process = desk.paste()
    desk.sees("0 of 3 runs are finished.")
    os.killpg(process.pid, signal.SIGKILL)
    desk.sees("No news since")
    desk.order()
    assert desk.paste().wait() == 0
    desk.sees_the_end()
    assert Results(desk.folder / "out").table()["games"].to_list() == [30_000] * 3


def test_a_stepped_runs_tab_holds_back_selected_text_and_its_final_page_works_alone(desk):
    scenario = Scenario(learner=Naming(stop_at_consensus=False), games=900, test_games=0)
    with start(scenario, desk.folder / "out") as live:
        live.run(100)
        desk.open()
        desk.sees("Waiting for your next step")
        desk.sees("What follows is as of")
        line = desk.page.get_by_text("100 games so far")
        line.select_text()
        live.run(200)
        desk.sees("The part with your selected text is out of date")
        assert desk.page.evaluate("String(getSelection())").startswith("100 games so far")
        desk.page.evaluate("getSelection().removeAllRanges()")
        desk.sees("200 games so far")
    desk.sees("Stopped.")
    assert desk.paste().wait() == 0
    desk.sees_the_end()

    alone, messages = shutil.copy(desk.folder / "out/report.html", desk.folder), []
    desk.page.on("console", lambda message: messages.append(message.text))
    desk.page.goto(Path(alone).as_uri())
    desk.page.locator("object").wait_for(state="detached")
    desk.sees("900 games")
    assert messages == []


def test_the_failed_runs_of_a_light_sweep_are_unfinished_while_they_are_retried(tmp_path):
    (tmp_path / "study.py").write_text(STUDY)
    (tmp_path / "broken").touch()
    scenario, out, seen = load_scenario(tmp_path / "study.py"), tmp_path / "out", []
    with pytest.raises(SweepFailed):
        sweep(scenario, out, seeds=2, keep="summary", jobs=1)
    (tmp_path / "broken").unlink()

    def look(_):
        news = (out / "report.news.js").read_text().removeprefix("koinesimNews(")
        seen.append((json.loads(news[:-3])["text"], set(Results(out).table()["status"])))

    sweep(scenario, out, seeds=2, keep="summary", jobs=1, progress=look)
    assert "0 of 2 runs are finished. " in seen[0][0]
    assert seen[0][1] == {"unfinished"}
