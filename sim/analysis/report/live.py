"""`report.html` while a run or a sweep is still playing.

These pages use no matplotlib and read little, and are written less often if writing them is slow.
"""

import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Protocol, Self

import numpy as np
import polars as pl

from sim.analysis import equal_times
from sim.analysis.line_chart import Line, LineChart, Panel
from sim.analysis.page import Section, page_html, save_html
from sim.analysis.palette import SHARED
from sim.analysis.plots.style import COLOURS, colour, series
from sim.analysis.report.run import event_section, settings_section
from sim.analysis.report.sweep import failure_sections, headline
from sim.analysis.run_folder import EVENT_COLUMNS, MEASUREMENTS, RunFolder
from sim.analysis.selection import Selection
from sim.errors import InputError
from sim.folder import log_parts
from sim.metrics.curves import COUNTS, RATES
from sim.metrics.log import read

SECONDS_BETWEEN_WRITES = 2.0
SHARE_OF_TIME = 0.02
MAX_POINTS, MAX_PARTS, MAX_RUNS = 2000, 8, 40
CURVES = ("success", "coherence")
Point = tuple[int, float | None, float | None]
"""Games played, success and coherence."""


class RunProgress(Protocol):
    """What the page needs to know of a run that is playing."""

    @property
    def games(self) -> int: ...
    @property
    def fraction(self) -> float: ...
    @property
    def success(self) -> float | None: ...
    @property
    def coherence(self) -> float | None: ...
    @property
    def notices(self) -> tuple[str, ...]: ...
    @property
    def events(self) -> Callable[[], pl.DataFrame]: ...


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
        self._progress: RunProgress | None = None
        self._points: list[Point] = []

    def update(self, progress: RunProgress) -> None:
        """Note how far the run is. This is cheap enough to call many times a second."""
        if self._progress is None and progress.games:
            with suppress(InputError):
                self._points = [p for p in rough_curves(self._run) if p[0] < progress.games]
        self._progress = progress
        self._points.append((progress.games, progress.success, progress.coherence))
        if len(self._points) > MAX_POINTS:
            games = [point[0] for point in self._points]
            kept = np.searchsorted(games, np.linspace(0, games[-1], MAX_POINTS // 2))
            self._points = [self._points[index] for index in np.unique(kept)]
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
        games, *rates = zip(*self._points, strict=True)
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

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._runs = Selection.open(folder)
        self._final: dict[RunFolder, tuple[list[Point], pl.DataFrame]] = {}

    def update(self) -> None:
        """Look at the folder again, if it is time. This is cheap enough to call at any rate."""
        self._write_if_due()

    def _page(self) -> tuple[str, float, list[Section]]:
        runs = self._runs
        table = equal_times.table(runs) if equal_times.paces_differ(runs) else runs.table()
        done = 1 - table.filter(status="unfinished").height / table.height
        sections = [headline(self._runs, table), *failure_sections(self._runs, table)]
        return self._runs.title, done, [*sections, *self._dynamics(table)]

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
        found = rough_curves(run), run.perturbations()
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


def rough_curves(run: RunFolder) -> list[Point]:
    """Points of a run's curves from a few parts of its log, however long that is."""
    points: list[Point] = []
    if run.has("curves"):
        points = run.table("curves").select("game", *CURVES).rows()
    known = points[-1][0] if points else 0
    parts = [part for part in log_parts(run.folder) if int(part.stem) >= known]
    chosen = np.unique(np.linspace(0, len(parts) - 1, min(len(parts), MAX_PARTS)).astype(int))
    width = 20
    for index in chosen:
        games = read(parts[index], ["outcome", "coherent"])
        width = max(width, games.height * len(chosen) // 60)
        span = pl.int_range(pl.len()) * max(games.height // width, 1) // pl.len()
        spans = games.group_by(span, maintain_order=True).agg(**COUNTS)
        played = int(parts[index].stem) + pl.col("played").cast(pl.Int64).cum_sum()
        points += spans.select(played, **{name: RATES[name] for name in CURVES}).rows()
    return points
