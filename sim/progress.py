"""How far a run or a sweep has got, as bars, live pages and users' functions are told."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl


@dataclass(frozen=True)
class Progress:
    """How far a run has got. The `progress` function of `run` is given one ten times a second."""

    folder: Path
    games: int
    fraction: float
    success: float | None
    """Over the last window of games, as is `coherence`."""
    notices: tuple[str, ...]
    """What was understood of the input."""
    time: float = 0.0
    coherence: float | None = None
    events: Callable[[], pl.DataFrame] = field(default=pl.DataFrame, repr=False, compare=False)
    """Returns the events so far."""


@dataclass(frozen=True)
class SweepProgress:
    """How far a sweep is, in runs. `finished` includes those `skipped` as finished before."""

    folder: Path
    total: int
    skipped: int
    finished: int
    failed: int
    notices: tuple[str, ...]


class RunNote:
    """A file by which a run of a sweep tells the sweep's page its phase, from whatever process.

    It also holds the share that is done of the games that the run had left.
    """

    PREFIX = ".running-run-"

    def __init__(self, run: Path) -> None:
        self._path = run.parent.parent / f"{self.PREFIX}{run.name}"
        self._phase, self._due, self._done = "", 0.0, 0.0
        self._first: float | None = None

    def update(self, progress: Progress) -> None:
        """Note how far the run is."""
        if self._first is None:
            self._first = progress.fraction
        self._done = min((progress.fraction - self._first) / max(1 - self._first, 1e-9), 1)
        self.enter("playing")

    def enter(self, phase: str) -> None:
        """Note the run's phase. The file is written if that is new, or a second has passed."""
        if phase != self._phase or time.monotonic() > self._due:
            self._phase, self._due = phase, time.monotonic() + 1
            with suppress(OSError):
                self._path.write_text(f"{phase} {self._done}")

    def remove(self) -> None:
        """Say that the run has ended."""
        self._path.unlink(missing_ok=True)

    @classmethod
    def read_all(cls, sweep: Path) -> list[tuple[str, float]]:
        """The phase and the share of each run under way, but for any that is being written."""
        notes = []
        for path in sweep.glob(f"{cls.PREFIX}*"):
            with suppress(OSError, ValueError):
                phase, done = path.read_text().split()
                notes.append((phase, float(done)))
        return notes
