"""Pages while the work goes on and after, as files and in headless Chromium."""

import time
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from made_folders import (
    EVENTS,
    games_of,
    make_run,
    make_sweep,
    random_games,
    rated_games,
    write_parts,
)
from watching_sweeps import until

from learning import Naming
from sim import Scenario, SweepProgress, Turnover, Who, resume
from sim import run as play
from sim.analysis import Results
from sim.analysis.pages.news import time_left
from sim.analysis.reading.run_folder import RunFolder
from sim.analysis.report import live_page
from sim.analysis.report.live_page import LiveRunReport, LiveSweepReport, StoredRates
from sim.core import code_cache
from sim.metrics.unlogged_curves import SO_FAR
from topology import Full

ODD = "</script><img src=x onerror=alert(1)>'\""
LIVE = "<progress"
NOTE_EACH_TEXT = """node => new MutationObserver(() => node.dataset.shown += node.textContent)
    .observe(node, {childList: true})"""
WIDTHS = [1280, 375]


@pytest.fixture
def eager(monkeypatch):
    """Write at every update."""
    monkeypatch.setattr(live_page, "SECONDS_BETWEEN_WRITES", 0)
    monkeypatch.setattr(live_page, "SHARE_OF_TIME", float("inf"))


def progress(games, *names):
    events = pl.DataFrame(
        [(5, 0.5, n, "shock", "start", [0], None) for n in names], EVENTS, orient="row"
    )
    return SimpleNamespace(
        games=games,
        fraction=games / 400,
        success=games / 500,
        coherence=None,
        notices=(ODD,),
        events=lambda: events,
    )


def odd_run(folder):
    return make_run(
        folder,
        random_games(1, 400).with_columns(topic=pl.lit(None, pl.Int32)),
        labels=[f"{ODD}{i}" for i in range(5)],
        communities=[ODD, ODD, "s", "s", "s"],
        events=[(50, 5.0, ODD), (90, 9.0, ODD, "end")],
    )


def odd_sweep(folder):
    runs = [(ODD, 1, {}, {"games": random_games(1, 90)}), (ODD, 2, {}, f"KeyError: {ODD}")]
    return make_sweep(folder, [*runs, ("later", 1, {}, None)])


def test_a_runs_page_is_there_at_once_and_follows_the_run(tmp_path, eager):
    folder = odd_run(tmp_path / "r")
    page = folder / "report.html"
    with LiveRunReport(folder) as report:
        assert "Starting." in page.read_text()
        report.update(progress(100, "storm"))
        for expected in (LIVE, "100 games so far, which is 25%", "20.0%", "storm", "data-spec="):
            assert expected in page.read_text()
        report.conclude()
        Results(folder).report()
    assert LIVE not in page.read_text()


@pytest.mark.parametrize(
    ("error", "says"), [(KeyboardInterrupt(), "Stopped"), (ValueError("no good"), "no good")]
)
def test_a_page_says_why_the_work_breaks_off(tmp_path, error, says):
    folder = odd_run(tmp_path / "r")
    with pytest.raises(type(error)), LiveRunReport(folder):
        raise error
    text = (folder / "report.html").read_text()
    assert says in text
    assert '"working": false' in (folder / "report.news.js").read_text()


def test_the_news_go_on_while_the_run_compiles(tmp_path, monkeypatch):
    monkeypatch.setattr(live_page, "HEARTBEAT_SECONDS", 0.01)
    news = tmp_path / "r/report.news.js"

    def compile_for_two_beats(_):
        code_cache.announce()
        first = until(lambda: "Compiling" in (text := news.read_text()) and text)
        until(lambda: news.read_text() != first)

    play(Scenario(learner=Naming(), games=10), tmp_path / "r", progress=compile_for_two_beats)
    assert '"text": ""' in news.read_text()


@pytest.mark.parametrize(
    ("seconds", "gained", "done", "says"),
    [(10, 0.1, 0.1, "90 seconds"), (60, 0.01, 0.5, "50 minutes"), (60, 0, 0.5, "not known")],
)
def test_the_time_left_follows_the_pace_since_the_resume(seconds, gained, done, says):
    assert says in time_left(seconds, gained, done)


def test_slow_pages_are_written_rarely(tmp_path, monkeypatch):
    clock, spent = [0.0], []

    def slow_write(*_):
        clock[0] += 0.5
        spent.append(0.5)

    now = SimpleNamespace(monotonic=lambda: clock[0], thread_time=lambda: clock[0], time=time.time)
    monkeypatch.setattr(live_page, "time", now)
    monkeypatch.setattr(live_page, "save_html", slow_write)
    with LiveRunReport(odd_run(tmp_path / "r")) as report:
        state = progress(0)
        for _ in range(3000):
            clock[0] += 0.1
            report.update(state)
    assert 0.01 < sum(spent) / clock[0] < 0.03


def test_stored_rates_show_a_brief_dip_in_a_long_log_as_it_grows(tmp_path):
    rates = np.ones(400_000)
    rates[123_400:123_600] = 0
    games = rated_games(1, rates)
    run = RunFolder(make_run(tmp_path / "r", games.head(123_500), window=100, part=10_000))
    stored = StoredRates(run)
    assert stored.points()[-1][:2] == (123_500, 0)
    write_parts(run.folder, games.slice(123_500), 10_000)
    for points in stored.points(), StoredRates(run).points():
        game, success, _ = np.array(points).T
        assert (game[-1], success.min()) == (400_000, 0)
        assert len(game) < 2000
        assert np.interp([122_000, 125_000], game, success).tolist() == [1, 1]
        assert (success[abs(game - 123_550) > 100] == 1).all()


@pytest.mark.parametrize("keep_log", [True, False])
def test_the_chart_after_a_resume_has_the_dip_from_before(tmp_path, eager, monkeypatch, keep_log):
    charts = []
    monkeypatch.setattr(live_page, "Lines", lambda frame, **_: charts.append(frame))
    monkeypatch.setattr(live_page, "page_html", lambda *_: "")
    scenario = Scenario(
        learner=Naming(stop_at_consensus=False),
        topology=Full(agents=50),
        events=[Turnover(at_game=30_000, who=Who(fraction=0.9))],
        games=60_000,
        test_games=0,
        keep_log=keep_log,
    )
    play(scenario, out=tmp_path / "r", report=False)
    curves = resume(tmp_path / "r", games=120_000).curves().filter(pl.col("game") > 20_000)
    for chart in charts[0], charts[-1]:
        games, success = chart.filter(name="success")["x", "y"].to_numpy().T
        assert success[games > 20_000].min() == curves["success"].min() < 0.8
        assert (success[games > 40_000] == 1).all()
    assert not (tmp_path / "r" / SO_FAR).exists()


def test_a_sweeps_page_shows_failures_and_curves_so_far(tmp_path, eager):
    folder = odd_sweep(tmp_path)
    with LiveSweepReport(folder, lambda: SweepProgress(folder, 3, 0, 1, 1, ())) as report:
        text = (folder / "report.html").read_text()
        assert "1 finished, 1 failed, 1 unfinished" in text
        assert (LIVE in text, "KeyError" in text, text.count('"lone":')) == (True, True, 1)
        make_run(folder / "runs" / "n=[2]", games_of(50))
        report.update()
        text = (folder / "report.html").read_text()
        assert ("2 finished" in text, text.count('"lone":')) == (True, 2)


@pytest.fixture
def opened(browser):
    """Open a folder's page. The test fails on any error, dialog or request for another file."""
    context, troubles = browser.new_context(), []

    def open_page(folder, width):
        page, address = context.new_page(), (folder / "report.html").as_uri()
        own = address.removesuffix("html")  # The page and its news.
        page.set_viewport_size({"width": width, "height": 500})
        page.on("console", lambda message: troubles.append(message.text))
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("dialog", lambda dialog: troubles.append(dialog))
        page.on("request", lambda asked: asked.url.startswith(own) or troubles.append(asked.url))
        page.goto(address)
        return page

    yield open_page
    context.close()
    assert troubles == []


def fits_and_shows_text_as_text(page):
    fits = page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    return fits and ODD in page.text_content("body") and not page.locator("img[src=x]").count()


@pytest.mark.slow
@pytest.mark.parametrize("width", WIDTHS)
def test_an_open_page_follows_a_run_keeps_the_place_and_stops(tmp_path, eager, opened, width):
    folder = odd_run(tmp_path / "r")
    settings, heading = "details:has(h2:text('Settings'))", "h2:text('Dynamics')"
    with LiveRunReport(folder) as report:
        report.update(progress(100, ODD))
        page = opened(folder, width)
        assert fits_and_shows_text_as_text(page)
        page.locator(f"{settings} summary").click()
        page.locator(heading).evaluate("h => scrollBy(0, h.getBoundingClientRect().top + 30)")
        place = page.locator(heading).bounding_box()["y"]
        report.update(progress(200, ODD))
        page.get_by_text("200 games so far").wait_for()
        page.wait_for_load_state()
        assert page.locator(heading).bounding_box()["y"] == pytest.approx(place, abs=2)
        report.conclude()
        Results(folder).report()
    page.get_by_text("played 400 games").wait_for()
    page.wait_for_load_state()
    assert page.locator(heading).bounding_box()["y"] == pytest.approx(place, abs=2)
    assert page.locator(settings).evaluate("section => section.open")
    assert fits_and_shows_text_as_text(page)


@pytest.mark.slow
@pytest.mark.parametrize("width", WIDTHS)
def test_an_open_page_follows_a_sweep(tmp_path, opened, width):
    folder = odd_sweep(tmp_path)
    with LiveSweepReport(folder, lambda: SweepProgress(folder, 3, 0, 1, 1, ())) as report:
        page = opened(folder, width)
        assert fits_and_shows_text_as_text(page)
        report.conclude()
        Results(folder).report()
    page.get_by_text("Every run").wait_for()
    assert fits_and_shows_text_as_text(page)


@pytest.mark.slow
def test_the_animation_plays_in_the_report_and_in_a_notebooks_frame(tmp_path, opened):
    results = Results(odd_run(tmp_path / "r"))
    results.report()
    (tmp_path / "report.html").write_text(results.animate()._repr_html_(), encoding="utf-8")
    for page in (opened(results.folder, 1280), opened(tmp_path, 1280).frames[1]):
        assert page.text_content("figcaption").startswith("Game 400")
        page.get_by_label("Moment").fill("0")
        assert page.text_content("figcaption") == "Game 0"
        fill = "agent => getComputedStyle(agent).fill"
        assert page.locator(".agents circle").first.evaluate(fill) == "rgb(255, 255, 255)"
        # An event is named in one picture only, which polling could miss.
        page.locator("figcaption").evaluate(NOTE_EACH_TEXT)
        page.get_by_role("button", name="Play").click()
        page.locator("figcaption[data-shown*=onerror]").wait_for()
        assert page.locator(".agents circle").first.evaluate(fill) != "rgb(255, 255, 255)"
