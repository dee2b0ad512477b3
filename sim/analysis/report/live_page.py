"""`report.html` while a run or a sweep is still playing.

These pages use no matplotlib and read little, and are written less often if writing them is slow.
"""

import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from math import inf
from pathlib import Path
from typing import Self

import polars as pl

from sim.analysis.pages.charts import Lines
from sim.analysis.pages.news import News, sweeping_again, time_left
from sim.analysis.pages.page import Section, page_html, save_html
from sim.analysis.pages.wording import percent
from sim.analysis.plots.style import COLOURS, outline
from sim.analysis.reading import equal_times
from sim.analysis.reading.light import open_runs
from sim.analysis.reading.run_folder import MEASUREMENTS, RunFolder
from sim.analysis.report.conditions import NAME, ROW, Conditions, colours
from sim.analysis.report.played import with_notices
from sim.analysis.report.run import event_section, settings_section
from sim.analysis.report.sweep import failure_sections, headline
from sim.analysis.report.sweep_charts import COINCIDE, first_firings
from sim.errors import InputError, counted
from sim.metrics.curves import grid
from sim.metrics.log import LogReader, read
from sim.metrics.outcomes import WindowCounts
from sim.metrics.unlogged_curves import SO_FAR
from sim.progress import Progress, RunNote, SweepProgress

SECONDS_BETWEEN_WRITES = 2.0
SHARE_OF_TIME = 0.02
HEARTBEAT_SECONDS = 1.0
PHASES = {
    "starting": "Starting.",
    "compiling": "Compiling the learner, which takes under a minute. Later runs skip this.",
    "testing": "Testing.",
    "waiting": "Waiting for your next step.",
    "reporting": "The games are over. Writing the report.",
}
MAX_RUNS = 40
MAX_ROWS = 100_000
"""About how many runs of a light sweep are read while it plays."""
CURVES = ("success", "coherence")
POINTS = pl.Schema({"game": pl.Int64} | dict.fromkeys(CURVES, pl.Float64))
Point = tuple[int, float | None, float | None]
"""Games played, success and coherence."""


class LiveReport(ABC):
    """A context in which a folder's page follows the work. `conclude` and report inside it.

    A thread writes the news every second, whatever the work is doing, so that a tab can tell a long
    step from a kill. `advice` is the sentence and the command with which to go on after a stop.
    """

    def __init__(self, folder: Path, advice: tuple[str, str]) -> None:
        self._folder, self._advice = folder, advice
        self._phase, self._due, self._written = "starting", inf, 0.0
        self._outdated = False
        """Whether the work has moved on since the page was written."""
        self._writing, self._over = threading.Lock(), threading.Event()
        self._heart = threading.Thread(
            target=_beat, args=(weakref.ref(self), self._over), name="koinesim news", daemon=True
        )

    def __enter__(self) -> Self:
        self._write()
        self._news().write(self._folder)
        self._due = time.monotonic() + SECONDS_BETWEEN_WRITES / 2
        self._heart.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._over.set()
        self._heart.join()
        if error is None and self._phase == "reporting":
            replace(self._last_word(), page=self._concluded).write(self._folder)
            return
        text, advice = "Stopped.", self._advice
        if isinstance(error, KeyboardInterrupt):
            text = str(error) or text
        elif isinstance(error, Exception):
            text = f"Failed with {type(error).__name__}: {error}"
            # Anything else would fail again at the same game.
            advice = advice if isinstance(error, InputError | OSError) else ("", "")
        ending = News(text, self._standing()[1], False, *advice)
        try:
            self._write(ending)
        finally:
            replace(ending, page=self._written).write(self._folder)

    def enter(self, phase: str) -> None:
        """Note what the work is doing: "playing", or one of `PHASES`."""
        self._phase = phase

    def conclude(self) -> None:
        """Leave the page to the final report."""
        with self._writing:
            self._phase, self._concluded = "reporting", time.time()

    def beat(self) -> None:
        """Write the news, and any page that the work is too busy or too idle to write."""
        if self._outdated and self._phase in ("testing", "waiting"):
            self._write_if_due()
        self._news().write(self._folder)

    @abstractmethod
    def _standing(self) -> tuple[str, float]:
        """What the work is doing and how long it will take, and the share that is done."""

    @abstractmethod
    def _page(self) -> tuple[str, list[Section]]:
        """The title and the sections."""

    def _last_word(self) -> News:
        """What the top of the final page says."""
        return News()

    def _news(self) -> News:
        return News(*self._standing(), True, *self._advice, self._written)

    def _write_if_due(self) -> None:
        with self._writing:
            if time.monotonic() < self._due or self._phase == "reporting":
                return
            began = time.thread_time(), time.monotonic()
            self._write()
            # Polars works on other threads, and the disk on none, so the clock has a say too.
            cost = max(time.thread_time() - began[0], (time.monotonic() - began[1]) / 2)
            self._due = time.monotonic() + max(SECONDS_BETWEEN_WRITES, cost / SHARE_OF_TIME)

    def _write(self, ending: News | None = None) -> None:
        self._outdated = False
        # Files come and go while others play, and no trouble with the page may end the work.
        with suppress(InputError):
            news = replace(ending or self._news(), page=time.time())
            save_html(self._folder / "report.html", page_html(*self._page(), news))
            self._written = news.page


def _beat(reference: "weakref.ref[LiveReport]", over: threading.Event) -> None:
    """Beat until the work is over, or its owner has dropped it, as may happen to a stepped run."""
    while not over.wait(HEARTBEAT_SECONDS) and (report := reference()):
        report.beat()
        del report


class LiveRunReport(LiveReport):
    """The page of one run: its progress, its curves and its events so far."""

    def __init__(self, folder: Path, advice: tuple[str, str] = ("", "")) -> None:
        super().__init__(folder, advice)
        self._run = RunFolder(folder)
        self._progress: Progress | None = None
        self._stored = StoredRates(self._run)
        self._latest: list[Point] = []
        """What the run has told of the games that its folder does not have yet."""
        self._told, self._seconds, self._gained = 0.0, 0.0, 0.0
        """When the last progress came, and how much playing has gained what share of the run."""

    def update(self, progress: Progress) -> None:
        """Note how far the run is. This is cheap enough to call many times a second."""
        now, before = time.monotonic(), self._progress
        with self._writing:
            if before and self._phase == "playing":
                self._seconds += now - self._told
                self._gained += progress.fraction - before.fraction
            self._progress, self._told, self._outdated = progress, now, True
            self._latest.append((progress.games, progress.success, progress.coherence))
            self.enter("playing")
        self._write_if_due()

    def _standing(self) -> tuple[str, float]:
        done = min(self._progress.fraction, 1) if self._progress else 0
        left = time_left(self._seconds, self._gained, done)
        return PHASES.get(self._phase, f"Playing. {left}"), done

    def _page(self) -> tuple[str, list[Section]]:
        run, progress = self._run, self._progress
        if progress is None:
            return run.title, [settings_section(run)]
        text = (
            f"{progress.games:,} games so far, which is {percent(self._standing()[1])} of the run."
        )
        if progress.success is not None:
            success = percent(progress.success, 1)
            text += f" Success in the last games, between agents who meet, is {success}."
        stored = [point for point in self._stored.points() if point[0] < progress.games]
        self._latest = [point for point in self._latest if not stored or point[0] > stored[-1][0]]
        points = pl.DataFrame([*stored, *self._latest], POINTS, orient="row").rename({"game": "x"})
        lines = points.unpivot(index="x", variable_name="name", value_name="y")
        events = progress.events()
        chart = Lines(lines, events=events.filter(~pl.col("kind").is_in(MEASUREMENTS)))
        result = with_notices(Section("Result", text), progress.notices)
        dynamics = Section("Dynamics", figures=[chart])
        return run.title, [result, dynamics, *event_section(events), settings_section(run)]


class LiveSweepReport(LiveReport):
    """The page of a sweep: its means, curves and failures so far, all read from its folder."""

    def __init__(self, folder: Path, progress: Callable[[], SweepProgress]) -> None:
        """`progress` says how far the sweep is."""
        super().__init__(folder, sweeping_again())
        self._first: tuple[float, float] | None = None
        """When a run was first seen to play, and the share of the sweep that was done then."""
        self._runs, self._progress = open_runs(folder, MAX_ROWS), progress
        self._stored = cache(StoredRates)

    def update(self) -> None:
        """Look at the folder again, if it is time. This is cheap enough to call at any rate."""
        self.enter("playing")
        self._write_if_due()

    def _last_word(self) -> News:
        if not (state := self._progress()).failed:
            return News()
        text = f"The sweep has ended, and {state.failed:,} of its {state.total:,} runs failed."
        advice, command = self._advice
        return News(text, None, False, advice.replace("go on", "retry them"), command)

    def _standing(self) -> tuple[str, float]:
        state, notes = self._progress(), RunNote.read_all(self._folder)
        ended = state.finished + state.failed
        done = min((ended + sum(share for _, share in notes)) / state.total, 1)
        counts = f"{state.finished:,} of {state.total:,} runs are finished"
        counts += f", and {state.failed:,} failed." if state.failed else "."
        if self._phase == "reporting":
            return f"{PHASES[self._phase]} {counts}", done
        if self._first is None and done > state.skipped / state.total:
            self._first = time.monotonic(), done
        since, before = self._first or (0, done)
        phases = Counter(phase for phase, _ in notes)
        doing = ", ".join(f"{phase} {counted(n, 'run')}" for phase, n in sorted(phases.items()))
        doing = doing or ("playing" if self._first else "starting")
        left = time_left(time.monotonic() - since, done - before, done)
        return f"{doing.capitalize()}. {counts} {left}", done

    def _page(self) -> tuple[str, list[Section]]:
        whole = self._runs.keep == "all"
        runs = self._runs = self._runs if whole else open_runs(self._folder, MAX_ROWS)
        as_they_are = whole and not equal_times.paces_differ(runs)
        table = runs.table() if as_they_are else equal_times.comparable(runs)
        sweep, state = Conditions(runs, table), self._progress()
        sections = [headline(sweep), *failure_sections(sweep)]
        if state.total > table.height:
            text = (
                f"{state.finished + state.failed:,} of {state.total:,} runs have ended. Until all "
                f"have, this page covers the first {table['seed'].n_unique():,} of the seeds."
            )
            sections.insert(0, Section("Progress", text))
        return runs.title, [*sections, *(self._dynamics(sweep) if whole else [])]

    def _dynamics(self, sweep: Conditions) -> list[Section]:
        conditions = sweep.table.partition_by(NAME)
        firsts = conditions[: len(COLOURS)]
        shown, points = pl.concat(rows.head(MAX_RUNS // len(firsts)) for rows in firsts), []
        for row, name in shown[ROW, NAME].iter_rows():
            with suppress(InputError):  # The run has not begun.
                stored = self._stored(self._runs.runs[row]).points()
                points += [(name, row, game, success) for game, success, _ in stored]
        if not points:
            return []
        text = f"Success in each run, as far as its log has reached the disk. {COINCIDE}"
        if len(conditions) > len(firsts):
            text += f" These are the first {len(firsts)} of {len(conditions):,} conditions."
        schema = {"name": pl.String, "line": pl.Int64, "x": pl.Int64, "y": pl.Float64}
        lines = pl.DataFrame(points, schema, orient="row")
        chart = Lines(lines, colours=colours(shown), events=first_firings(sweep, shown, "game"))
        return [Section("Dynamics", text, figures=[chart])]


class StoredRates:
    """A run's rates as far as its folder has them. Each game of a log is read once."""

    def __init__(self, run: RunFolder) -> None:
        self._run = run
        self._points = pl.DataFrame(schema=POINTS)

    def points(self) -> list[Point]:
        """Enough points to draw every dip."""
        for path in (self._run.folder / name for name in (SO_FAR, "curves.parquet")):
            if path.exists():
                return _thinned(read(path, self._points.columns)).rows()
        log, window = LogReader(self._run.folder, trusted=True), self._run.window
        known = self._points["game"][-1] if self._points.height else 0
        if log.parts and log.end > known:
            points = grid(log.end, window=window)
            counts = WindowCounts(points := points[points > known], window, 1)
            for first, games in log.arrays(["outcome", "coherent"], known - window):
                counts.add(first, games)
            self._points = _thinned(self._points.vstack(counts.rates(points).drop("lost")))
        return self._points.rows()


def _thinned(points: pl.DataFrame) -> pl.DataFrame:
    games = points["game"].to_numpy()
    return points[outline(games / games.max(initial=1), points.select(CURVES).to_numpy())]
