"""The log of games: a buffer of the latest ones, and their way to the run folder in game order."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from learning import NO_WORD, Games
from learning.open_games import OPEN
from learning.sequence import SPEAK
from sim.core.arrays import Floats, Ids, Integers, Mask
from sim.core.compiling import loop
from sim.errors import InputError
from sim.folder import log_parts, replacing, write_table
from sim.games.log_part import write_part
from sim.games.table import NOT_OVERHEARD, GameTable
from sim.metrics.inventory import SILENCE, InventoryWindows, said_in
from sim.metrics.log import Columns, LogReader, as_frame
from sim.metrics.outcomes import RATES, counted, rates
from sim.metrics.unlogged_curves import SO_FAR, RunningCurves
from topology import Encounters

SECONDS_BETWEEN_RATES = 2.0


class LogColumns(NamedTuple):
    """The log's buffer, one row per game. An open game has the outcome `OPEN`."""

    gauges: Ids
    """Shape (games, gauges)."""
    time: Floats = np.empty(0)
    duration: Floats = np.empty(0)
    speaker: Ids = np.empty(0, np.int32)
    listener: Ids = np.empty(0, np.int32)
    place: Ids = np.empty(0, np.int32)
    world: NDArray[np.int16] = np.empty(0, np.int16)
    size: NDArray[np.int16] = np.empty(0, np.int16)
    topic: Ids = np.empty(0, np.int32)
    word: Ids = np.empty(0, np.int32)
    reply: Ids = np.empty(0, np.int32)
    outcome: NDArray[np.uint8] = np.empty(0, np.uint8)
    coherent: NDArray[np.int8] = np.empty(0, np.int8)


@loop()
def log_starts(log: LogColumns, row: int, met: Encounters) -> None:
    """Note from this row on when and between whom games start."""
    rows = slice(row, row + len(met.time))
    times, place = log.time[rows], log.place[rows]
    speaker, listener = log.speaker[rows], log.listener[rows]
    for index in range(len(times)):
        times[index], place[index] = met.time[index], met.place[index]
        speaker[index], listener[index] = met.speaker[index], met.listener[index]
    log.duration[rows], log.outcome[rows] = 0.0, OPEN
    log.word[rows], log.reply[rows] = NO_WORD, NO_WORD


@loop()
def log_results(log: LogColumns, first: int, games: Games, arrival: Floats, rows: Ids) -> None:
    """Copy what these rows have come to into the log, whose buffer begins with game `first`."""
    for row in rows:
        index = games.game[row] - first
        if games.source[row] != NOT_OVERHEARD or index < 0 or games.step[row] == SPEAK:
            continue
        log.word[index], log.outcome[index] = games.word[row], games.outcome[row]
        log.reply[index] = games.reply[row]
        if games.outcome[row] != OPEN:
            log.coherent[index] = games.coherent[row]
            log.duration[index] = arrival[row, games.step[row] - 1] - arrival[row, SPEAK]
            for gauge in range(log.gauges.shape[1]):
                log.gauges[index, gauge] = games.gauges[row, gauge]


class EndedGames(NamedTuple):
    """Games that have ended, in game order, as one array for each column."""

    game: Integers
    speaker: Ids
    listener: Ids
    word: Ids
    """-1 where the speaker had none."""
    outcome: NDArray[np.uint8]
    """Compare it with the members of `learning.Outcome`."""
    reply: Ids
    """The listener's word, or -1."""


@dataclass
class LogCursor:
    """How far a reader has got. It sees each game once, when the game has ended."""

    next: int = 0
    open: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    """The games before `next` that were still open when it last read."""

    @property
    def oldest(self) -> int:
        return int(self.open[0]) if len(self.open) else self.next


class LogBuffer:
    """The latest games. They may end in any order, but only a run of ended ones is written."""

    def __init__(self, gauges: Sequence[str], replies: bool, keep: int = 0) -> None:
        self._gauges = gauges
        self._names = [name for name in LogColumns._fields if replies or name != "reply"]
        """The columns that this learner's log has."""
        self.keep = keep
        """How many games stay in the buffer after they are written."""
        self.columns = LogColumns(np.empty((0, len(gauges)), np.int32))
        self.first = self.written = 0
        """The game in the buffer's first row, and the first one that is not written."""
        self.writer: LogWriter | None = None
        self._inventory: InventoryWindows | None = None
        self._counted = 0
        """The next game whose word the inventory is to take in."""

    def reserve(self, game: int, count: int) -> int:
        """Make room for `count` games from this one, and return its row."""
        row = game - self.first
        old: Any = self.columns
        if row + count > len(old.time):
            rows = 2 * (row + count)
            self.columns = LogColumns._make(np.zeros((rows, *c.shape[1:]), c.dtype) for c in old)
            # As they stay in a run without a world.
            self.columns.world[:], self.columns.size[:], self.columns.topic[:] = -1, 1, -1
            for column, values in zip(self.columns._asdict().values(), old, strict=True):
                column[:row] = values[:row]
        return row

    def note_results(self, table: GameTable, rows: Ids) -> None:
        """Copy what these rows of the table have come to."""
        log_results(self.columns, self.first, table.games, table.arrival, rows)

    def note_instant_results(self, game: int, games: Games, count: int) -> None:
        """Copy the results of a table's first rows: the games from this one, which took no time."""
        rows = slice(game - self.first, game - self.first + count)
        for name in "word", "reply", "outcome", "coherent", "gauges":
            getattr(self.columns, name)[rows] = getattr(games, name)[:count]

    def read(self, cursor: LogCursor, started: int) -> Integers:
        """Return the rows of the games that have ended since this cursor last read, and move it."""
        rows = np.arange(cursor.next - self.first, started - self.first)
        if len(cursor.open):
            rows = np.concatenate([cursor.open - self.first, rows])
        is_open = self.columns.outcome[rows] == OPEN
        cursor.next, cursor.open = started, rows[is_open] + self.first
        return rows[~is_open] if len(cursor.open) else rows

    def ended_games(self, rows: Integers) -> EndedGames:
        """The games in these rows."""
        columns = (getattr(self.columns, name)[rows] for name in EndedGames._fields[1:])
        return EndedGames(rows + self.first, *columns)

    def latest(self, started: int, count: int) -> Integers:
        """The rows of those of the last `count` games that have ended."""
        start = max(started - count, self.first)
        return self.read(LogCursor(start), started)

    def mean(self, metric: str, rows: Integers) -> float | None:
        """Success, coherence, the lost share or a gauge, over the ended games in these rows."""
        if metric in RATES:
            games = {"outcome": self.columns.outcome[rows], "coherent": self.columns.coherent[rows]}
            return rates(counted(games))[metric]
        readings = self.columns.gauges[rows, self._gauges.index(metric)]
        return float(readings.mean()) if len(rows) else None

    def follow_inventory(self, window: int, started: int) -> None:
        """Count the agents' words from now on, as the analysis does, unless that is being done."""
        if self._inventory is None:
            self._inventory, self._counted = InventoryWindows(window), started

    def mean_inventory(self, started: int, speakers: Mask) -> float | None:
        """The inventory of the population, whose present speakers are marked."""
        assert self._inventory is not None
        self._count_words(started)
        return self._inventory.mean(speakers)

    def _count_words(self, started: int) -> None:
        """Hand the inventory its games, before they leave the buffer or it is read."""
        if self._inventory is not None and started > self._counted:
            if "reply" in self._names:  # An open game's may be still to come.
                self.read(cursor := LogCursor(self._counted), started)
                started = cursor.oldest
            games, self._counted = self.between(self._counted, started), started
            self._inventory.take(*said_in(games))

    def frame(self, rows: Integers) -> pl.DataFrame:
        """The ended games in these rows, with the columns of the stored log."""
        columns = {name: getattr(self.columns, name)[rows] for name in self._names}
        return as_frame(0, columns, self._gauges).with_columns(game=rows + self.first)

    def between(self, start: int, end: int) -> Columns:
        """Views of these games, which must still be in the buffer."""
        rows = slice(start - self.first, end - self.first)
        return {name: getattr(self.columns, name)[rows] for name in self._names}

    def flush(self, ended: int, started: int, needed: int) -> None:
        """Write the games before `ended`, and drop those before the `needed` one too."""
        if ended <= self.written:
            return
        self._count_words(started)
        if self.writer:
            self.writer.write(self.written, self.between(self.written, ended))
        first = max(min(ended - self.keep, needed), self.first)
        for column in self.columns:
            column[: started - first] = column[first - self.first : started - self.first]
        self.first, self.written = first, ended

    def save(self, started: int) -> dict[str, Any]:
        tally = None
        if self._inventory is not None:
            uses = {c.name: c.fill_null(SILENCE).to_numpy() for c in self._inventory.last_uses()}
            tally = {"games": self._counted, "uses": uses}
        return {
            "columns": self.between(self.first, started),
            "first": self.first,
            "written": self.written,
            "tally": tally,
            **(self.writer.save() if self.writer else {}),
        }

    def restore(self, saved: dict[str, Any], started: int) -> None:
        self.first, self.written = saved["first"], saved["written"]
        stored = {"reply": NO_WORD} | saved["columns"]
        self.reserve(self.first, count := started - self.first)
        for name, column in self.columns._asdict().items():
            column[:count] = stored[name]
        if self._inventory is not None:
            if not saved.get("tally"):
                raise InputError("A fork can watch `inventory` only if its parent did.")
            self._counted, uses = saved["tally"]["games"], pl.DataFrame(saved["tally"]["uses"])
            self._inventory = InventoryWindows(self._inventory.window, 0, uses)


def distinct(*words: pl.Series | NDArray[Any]) -> Ids:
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
        keep_log: bool,
        window: int,
        inventory_window: int,
        agents: Callable[[], pl.DataFrame],
    ) -> None:
        self._gauges, self._curves = gauges, None
        if not keep_log:
            self._curves = RunningCurves(gauges, window, inventory_window, agents, self._note_words)
        self.folder: Path | None = None
        """Until it is set, games are discarded."""
        self._words = [np.empty(0, np.int32)]
        self._rates_due = time.monotonic() + SECONDS_BETWEEN_RATES
        self._behind = False
        """Whether the curves have yet to catch up with the games that the folder holds."""

    @property
    def words(self) -> Ids:
        """Every word that was said, in order, as of the last `save` or `finish`."""
        if len(self._words) > 1:
            words = distinct(*self._words)
            self._words = [words[words >= 0]]
        return self._words[0]

    def write(self, first: int, columns: Columns) -> None:
        """Store the games numbered from `first`. The arrays may be reused after the call."""
        if not self.folder:
            return
        if curves := self._running():
            curves.add(first, columns)
            if time.monotonic() >= self._rates_due:
                self._show_rates(self.folder, curves)
        else:
            self._write_part(self.folder, first, columns)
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
        if self._curves and self.folder and self._behind:
            self._curves.take_over(LogReader(self.folder))
            self._behind = False
        return self._curves

    def finish(self, no_games: Columns) -> None:
        """Write the curves of a run that keeps no log. A run without games gets an empty log."""
        if not self.folder:
            return
        curves = self._running()
        (self.folder / SO_FAR).unlink(missing_ok=True)
        if curves and curves.end:
            curves.write(self.folder)
            for part in log_parts(self.folder):  # A parent's, which the curves now cover.
                part.unlink()
        elif not log_parts(self.folder):
            self._write_part(self.folder, 0, no_games)

    def save(self) -> dict[str, Any]:
        """What a checkpoint keeps. One that has `curves` needs no log to be continued."""
        saved = {}
        if curves := self._running():
            saved["curves"] = curves.save() if curves.end else {}
            if self.folder and (self.folder / SO_FAR).exists():
                self._show_rates(self.folder, curves)  # A resume then draws on from its end.
        return saved | {"words": self.words}

    def restore(self, saved: dict[str, Any]) -> None:
        """Go on from what `save` returned, with the agents as they were then."""
        self._words, self._behind = [saved["words"]], "curves" not in saved
        self._rates_due = 0.0
        if self._curves and saved.get("curves"):
            self._curves.restore(saved["curves"])
