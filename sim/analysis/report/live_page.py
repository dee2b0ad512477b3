"""`report.html` while a run or a sweep is still playing.

These pages use no matplotlib and read little, and are written less often if writing them is slow.
"""

import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Self

import polars as pl

from sim.analysis.pages.line_chart import Line, LineChart, Panel
from sim.analysis.pages.page import Section, page_html, save_html
from sim.analysis.plots.style import COLOURS, SHARED, colour, outline, series
from sim.analysis.reading import equal_times
from sim.analysis.reading.light import open_runs
from sim.analysis.reading.run_folder import EVENT_COLUMNS, MEASUREMENTS, RunFolder
from sim.analysis.report.run import event_section, settings_section
from sim.analysis.report.sweep import failure_sections, headline
from sim.errors import InputError
from sim.metrics.curves import grid
from sim.metrics.log import LogReader, read
from sim.metrics.outcomes import WindowCounts
from sim.metrics.unlogged_curves import SO_FAR
from sim.progress import Progress, SweepProgress

SECONDS_BETWEEN_WRITES = 2.0
SHARE_OF_TIME = 0.02
MAX_RUNS = 40
MAX_ROWS = 100_000
"""About how many runs of a light sweep are read while it plays."""
CURVES = ("success", "coherence")
Point = tuple[int, float | None, float | None]
"""Games played, success and coherence."""


class LiveReport(ABC):
    """A context in which a folder's page follows the work. Write the final report inside it.

    If the context ends with an exception, the page says so and stops refreshing.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._due = 0.0

    def __enter__(self) -> Self:
        self._write()
        self._due = time.monotonic() + SECONDS_BETWEEN_WRITES / 2
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, KeyboardInterrupt):
            self._write(Section("Stopped", "Start it again to go on from where it stopped."))
        elif error is not None:
            self._write(Section("Failed", code=f"{type(error).__name__}: {error}"))

    @abstractmethod
    def _page(self) -> tuple[str, float, list[Section]]:
        """The title, the share that is done, and the sections."""

    def _write_if_due(self) -> None:
        if time.monotonic() >= self._due:
            began = time.thread_time(), time.monotonic()
            self._write()
            # Polars works on other threads, and the disk on none, so the clock has a say too.
            cost = max(time.thread_time() - began[0], (time.monotonic() - began[1]) / 2)
            self._due = time.monotonic() + max(SECONDS_BETWEEN_WRITES, cost / SHARE_OF_TIME)

    def _write(self, ending: Section | None = None) -> None:
        # Files come and go while others play, and no trouble with the page may end the work.
        with suppress(InputError):
            title, done, sections = self._page()
            html = (
                page_html(title, [ending, *sections])
                if ending
                else page_html(title, sections, done)
            )
            save_html(self._folder / "report.html", html)


class LiveRunReport(LiveReport):
    """The page of one run: its progress, its curves and its events so far."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._run = RunFolder(folder)
        self._progress: Progress | None = None
        self._stored = StoredRates(self._run)
        self._latest: list[Point] = []
        """What the run has told of the games that its folder does not have yet."""

    def update(self, progress: Progress) -> None:
        """Note how far the run is. This is cheap enough to call many times a second."""
        self._progress = progress
        self._latest.append((progress.games, progress.success, progress.coherence))
        self._write_if_due()

    def _page(self) -> tuple[str, float, list[Section]]:
        run, progress = self._run, self._progress
        if progress is None:
            return (
                run.title,
                0.0,
                [Section("Result", "The run is starting."), settings_section(run)],
            )
        text = (
            f"{progress.games:,} games so far, which is {min(progress.fraction, 1):.0%} of the run."
        )
        if progress.success is not None:
            text += (
                f" Success in the last games, between agents who meet, is {progress.success:.1%}."
            )
        stored = [point for point in self._stored.points() if point[0] < progress.games]
        self._latest = [point for point in self._latest if not stored or point[0] > stored[-1][0]]
        games, *rates = zip(*stored, *self._latest, strict=True)
        lines = [Line(name, colour(i), games, rates[i]) for i, name in enumerate(CURVES)]
        events = progress.events()
        chart = LineChart(
            [Panel(lines)], progress.games, events.filter(~pl.col("kind").is_in(MEASUREMENTS))
        )
        sections = [
            Section("Result", text, notes=progress.notices),
            Section("Dynamics", figures=[chart]),
            *event_section(events),
            settings_section(run),
        ]
        return run.title, progress.fraction, sections


class LiveSweepReport(LiveReport):
    """The page of a sweep: its means, curves and failures so far, all read from its folder."""

    def __init__(self, folder: Path, progress: Callable[[], SweepProgress] | None = None) -> None:
        """`progress` says how far the sweep is, should the page not read all its runs."""
        super().__init__(folder)
        self._runs, self._progress = open_runs(folder, MAX_ROWS), progress
        self._final: dict[RunFolder, tuple[list[Point], pl.DataFrame]] = {}
        self._stored = cache(StoredRates)

    def update(self) -> None:
        """Look at the folder again, if it is time. This is cheap enough to call at any rate."""
        self._write_if_due()

    def _page(self) -> tuple[str, float, list[Section]]:
        whole = self._runs.keep == "all"
        runs = self._runs = self._runs if whole else open_runs(self._folder, MAX_ROWS)
        as_they_are = whole and not equal_times.paces_differ(runs)
        table = runs.table() if as_they_are else equal_times.comparable(runs)
        done = 1 - table.filter(status="unfinished").height / table.height
        sections = [headline(self._runs, table), *failure_sections(self._runs, table)]
        if self._progress and (state := self._progress()).total > table.height:
            ended, total = state.finished + state.failed, state.total
            text = (
                f"{ended:,} of {total:,} runs have ended. Until all have, this page covers the "
                f"first {table['seed'].n_unique():,} of the seeds."
            )
            done, sections = ended / total, [Section("Progress", text), *sections]
        return self._runs.title, done, [*sections, *(self._dynamics(table) if whole else [])]

    def _dynamics(self, table: pl.DataFrame) -> list[Section]:
        conditions = series(table.with_row_index("#run"), self._runs.keys)
        shown = conditions[: len(COLOURS)]
        curves, events = [], [pl.DataFrame(schema=EVENT_COLUMNS)]
        for index, (name, rows) in enumerate(shown):
            for row in rows["#run"].head(MAX_RUNS // len(shown)):
                with suppress(InputError):
                    points, fired = self._so_far(self._runs.runs[row])
                    curves += [(name or "one run", colour(index), points)] if points else []
                    events += [fired] if row == rows["#run"][0] else []
        if not curves:
            return []
        text = "Success in each run, as far as its log has reached the disk."
        if len(conditions) > len(shown):
            text += f" These are the first {len(shown)} of {len(conditions):,} conditions."
        marks = pl.concat(events).unique(["name", "game", "phase"], maintain_order=True)
        end = max(points[-1][0] for *_, points in curves)
        return [Section("Dynamics", text, figures=[LineChart([_panel(curves)], end, marks)])]

    def _so_far(self, run: RunFolder) -> tuple[list[Point], pl.DataFrame]:
        if run in self._final:
            return self._final[run]
        finished = run.finished
        found = self._stored(run).points(), run.perturbations()
        if finished:
            self._final[run] = found
        return found


def _panel(curves: list[tuple[str, str, list[Point]]]) -> Panel:
    """A line for each name, colour and points. What runs share, such as a burn-in, is grey."""
    owners = defaultdict(set)
    for name, _, points in curves:
        for point in points:
            owners[point].add(name)
    own, shared = [], []
    for name, ink, points in curves:
        same = len(list(takewhile(lambda point: len(owners[point]) > 1, points)))
        games, success, _ = zip(*points, strict=True)
        own.append(Line(name, ink, games[max(same - 1, 0) :], success[max(same - 1, 0) :]))
        if same > 1:
            shared.append(Line("the same in several", SHARED, games[:same], success[:same]))
    return Panel(own + shared)


class StoredRates:
    """A run's rates as far as its folder has them. Each game of a log is read once."""

    def __init__(self, run: RunFolder) -> None:
        self._run = run
        self._points = pl.DataFrame(schema={"game": pl.Int64} | dict.fromkeys(CURVES, pl.Float64))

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
