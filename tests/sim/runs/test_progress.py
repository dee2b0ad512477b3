"""What shows while a run or a sweep plays: a bar in a terminal or notebook, and a live page."""

import io
import sys
import types

import pytest

from learning import Naming
from sim import Scenario, fork, progress, resume, run, sweep
from sim.core.compiling import kept

NAMING = Scenario(learner=Naming(), topology={"agents": 50}, games=20, test_games=0)


class Terminal(io.StringIO):
    def isatty(self):
        return True


def every_call(folder, **options):
    options["report"] = False
    yield run(NAMING, folder / "run", **options), "20 games"
    yield resume(folder / "run", games=30, **options), "30 games"
    yield fork(folder / "run", folder / "fork", {"games": 40}, **options), "40 games"
    yield sweep(NAMING, folder / "sweep", seeds=2, jobs=1, **options), "2 of 2 runs"


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setattr(progress, "REDRAW_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    return Terminal()


def test_a_terminal_shows_a_bar(terminal, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal)
    for _, text in every_call(tmp_path):
        assert text in terminal.getvalue()
    assert sys.stderr is terminal


def test_the_bar_says_when_code_is_being_compiled(terminal, monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal)
    bar = progress.ProgressBar()
    bar.show(0, "0 games")
    kept(lambda: 1, (), version=None)
    last = terminal.getvalue().rpartition("\r")[2]
    assert "compiling" in last
    assert "%" not in last
    bar.show(0.5, "10 games")
    assert "50%" in terminal.getvalue()
    bar.hide()
    shown = terminal.getvalue()
    kept(lambda: 2, (), version=None)
    assert terminal.getvalue() == shown


def test_a_function_of_your_own_replaces_it(terminal, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal)
    assert len(list(every_call(tmp_path, progress=lambda _: None))) == 4
    assert "━" not in terminal.getvalue()


def test_nothing_is_printed_elsewhere(tmp_path, capfd):
    list(every_call(tmp_path))
    assert capfd.readouterr() == ("", "")


def test_a_notebook_shows_one_bar_and_clears_it(terminal, tmp_path, monkeypatch):
    shown = []

    def display(content, raw, display_id):
        shown.append(updates := [content])
        return types.SimpleNamespace(update=lambda content, raw: updates.append(content))

    monkeypatch.setitem(sys.modules, "ipykernel", types.ModuleType("ipykernel"))
    monkeypatch.setitem(sys.modules, "IPython.display", types.SimpleNamespace(display=display))
    monkeypatch.setattr(progress, "_in_notebook", lambda: True)
    run(NAMING, tmp_path / "run", report=False)
    ((*_, last, cleared),) = shown
    assert "20 games" in last._repr_mimebundle_([], [])["text/html"]
    assert cleared == {"text/plain": ""}


@pytest.mark.slow
@pytest.mark.parametrize(
    "start", [run, lambda *given, **more: sweep(*given, jobs=1, seeds=1, **more)]
)
def test_the_page_is_there_while_it_plays(start, tmp_path):
    page, seen = tmp_path / "out/report.html", []
    start(NAMING, tmp_path / "out", progress=lambda _: seen.append(page.read_text("utf-8")))
    assert "<progress" in seen[0]
    assert "<progress" not in page.read_text("utf-8")
