"""Storing ended games in a run folder: as parts of the log, or only as their curves."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.folder import log_parts, replacing, write_table
from sim.games.log_part import write_part
from sim.metrics.inventory import said_in
from sim.metrics.log import Columns, LogReader
from sim.metrics.unlogged_curves import SO_FAR, RunningCurves

COLUMNS = {
    "time": np.float64,
    "duration": np.float64,
    "speaker": np.int32,
    "listener": np.int32,
    "place": np.int32,
    "world": np.int16,
    "size": np.int16,
    "topic": np.int32,
    "word": np.int32,
    "outcome": np.uint8,
    "coherent": np.int8,
}
"""The arrays that the engine fills, beside `reply`, and `gauges` of shape (games, gauges)."""
SECONDS_BETWEEN_RATES = 2.0


def distinct(*words: pl.Series | NDArray[Any]) -> NDArray[np.int32]:
    """The words in any of these, in order. NumPy's `unique` is far slower on many words."""
    pieces = [pl.Series("word", piece).cast(pl.Int32) for piece in words]
    return pl.concat(pieces).drop_nulls().unique().sort().to_numpy()


class LogWriter:
    """Takes ended games in order, and stores them in a run folder.

    Without `keep_log` it writes no game. It builds the curves over `window` and
    `inventory_window` as games arrive, checkpoints hold them, and `finish` writes them.
    `agents` returns the table of `agents.parquet` as it stands.
    """

    part_games = 2**18
    """How many games `write` would like at a time."""

    def __init__(
        self,
        gauges: Sequence[str],
        keep_log: bool = True,
        window: int = 1,
        inventory_window: int = 1,
        agents: Callable[[], pl.DataFrame] = pl.DataFrame,
        replies: bool = False,
    ) -> None:
        self._gauges, self._replies = gauges, replies
        self._curves = (
            None
            if keep_log
            else RunningCurves(gauges, window, inventory_window, agents, self._note_words)
        )
        self._folder: Path | None = None
        self._words = [np.empty(0, np.int32)]
        self._rates_due = time.monotonic() + SECONDS_BETWEEN_RATES
        self._behind = False
        """Whether the curves have yet to catch up with the games that the folder holds."""

    @property
    def words(self) -> NDArray[np.int32]:
        """Every word that was said, in order, as of the last `save` or `finish`."""
        if len(self._words) > 1:
            words = distinct(*self._words)
            self._words = [words[words >= 0]]
        return self._words[0]

    def store_in(self, folder: Path) -> None:
        """Write to this folder from now on. Until then, games are discarded."""
        self._folder = folder

    def write(self, first: int, columns: Columns) -> None:
        """Store the games numbered from `first`. The arrays may be reused after the call."""
        if not self._folder:
            return
        if curves := self._running():
            curves.add(first, columns)
            if time.monotonic() >= self._rates_due:
                self._show_rates(self._folder, curves)
        else:
            self._write_part(self._folder, first, columns)
            for words in said_in(columns)[1::2]:
                self._note_words(words)

    def _show_rates(self, folder: Path, curves: RunningCurves) -> None:
        """Write the rates for live pages, in at most a hundredth of the time."""
        began = time.monotonic()
        write_table(folder / SO_FAR, curves.rates())
        self._rates_due = began + max(SECONDS_BETWEEN_RATES, 100 * (time.monotonic() - began))

    def _note_words(self, words: NDArray[Any]) -> None:
        self._words.append(pl.Series(words).unique().to_numpy().copy())
        if sum(map(len, self._words[1:])) > len(self._words[0]) + self.part_games:
            self._words = [self.words]

    def _write_part(self, folder: Path, first: int, columns: Columns) -> None:
        path = folder / "games" / f"{first:012d}.parquet"
        with replacing(path) as draft, draft.open("wb") as file:
            write_part(file, first, columns, self._gauges)

    def _running(self) -> RunningCurves | None:
        if self._curves and self._folder and self._behind:
            self._curves.take_over(LogReader(self._folder))
            self._behind = False
        return self._curves

    def finish(self) -> None:
        """Write the curves of a run that keeps no log. A run without games gets an empty log."""
        if not self._folder:
            return
        curves = self._running()
        (self._folder / SO_FAR).unlink(missing_ok=True)
        if curves and curves.end:
            curves.write(self._folder)
            for part in log_parts(self._folder):  # A parent's, which the curves now cover.
                part.unlink()
        elif not log_parts(self._folder):
            columns = {name: np.empty(0, dtype) for name, dtype in COLUMNS.items()}
            columns |= {"reply": columns["word"]} if self._replies else {}
            gauges = np.empty((0, len(self._gauges)), np.int32)
            self._write_part(self._folder, 0, columns | {"gauges": gauges})

    def save(self) -> dict[str, Any]:
        """What a checkpoint keeps. One that has `curves` needs no log to be continued."""
        saved = {}
        if curves := self._running():
            saved["curves"] = curves.save() if curves.end else {}
            if self._folder and (self._folder / SO_FAR).exists():
                self._show_rates(self._folder, curves)  # A resume then draws on from its end.
        return saved | {"words": self.words}

    def restore(self, saved: dict[str, Any]) -> None:
        """Go on from what `save` returned, with the agents as they were then."""
        self._words, self._behind = [saved["words"]], "curves" not in saved
        self._rates_due = 0.0
        if self._curves and saved.get("curves"):
            self._curves.restore(saved["curves"])
