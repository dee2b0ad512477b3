"""The log of games, on its way to the disk in game order."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from learning import NO_WORD
from learning.open_games import OPEN
from sim.core.arrays import Integers
from sim.errors import InputError
from sim.games.filling import LogColumns
from sim.games.log_writer import COLUMNS, LogWriter
from sim.metrics.inventory import SILENCE, InventoryWindows, said_in
from sim.metrics.log import Columns, as_frame
from sim.metrics.outcomes import RATES, counted, rates

NO_GAMES = LogColumns._make(np.empty(0, COLUMNS.get(name, np.int32)) for name in LogColumns._fields)


class EndedGames(NamedTuple):
    """Games that have ended, in game order, as one array for each column."""

    game: Integers
    speaker: NDArray[np.int32]
    listener: NDArray[np.int32]
    word: NDArray[np.int32]
    """-1 where the speaker had none."""
    outcome: NDArray[np.uint8]
    """Compare it with the members of `learning.Outcome`."""
    reply: NDArray[np.int32]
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

    def __init__(
        self,
        gauges: Sequence[str],
        writer: LogWriter | None = None,
        keep: int = 0,
        replies: bool = False,
    ):
        self._gauges, self.writer = gauges, writer
        self._names = [name for name in LogColumns._fields if replies or name != "reply"]
        """The columns that this learner's log has."""
        self.keep = keep
        """How many games stay in the buffer after they are written."""
        self.columns = NO_GAMES._replace(gauges=np.empty((0, len(gauges)), np.int32))
        self.first = 0
        """The game in the buffer's first row."""
        self.written = 0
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

    def read(self, cursor: LogCursor, started: int) -> NDArray[np.int64]:
        """Return the rows of the games that have ended since this cursor last read, and move it."""
        rows = np.arange(cursor.next - self.first, started - self.first)
        if len(cursor.open):
            rows = np.concatenate([cursor.open - self.first, rows])
        is_open = self.columns.outcome[rows] == OPEN
        cursor.next, cursor.open = started, rows[is_open] + self.first
        return rows[~is_open] if len(cursor.open) else rows

    def ended_games(self, rows: NDArray[np.int64]) -> EndedGames:
        """The games in these rows."""
        columns = (getattr(self.columns, name)[rows] for name in EndedGames._fields[1:])
        return EndedGames(rows + self.first, *columns)

    def latest(self, started: int, count: int) -> NDArray[np.int64]:
        """The rows of those of the last `count` games that have ended."""
        start = max(started - count, self.first)
        return self.read(LogCursor(start), started)

    def mean(self, metric: str, rows: NDArray[np.int64]) -> float | None:
        """Success, coherence, the lost share or a gauge, over the ended games in these rows."""
        if metric in RATES:
            games = {"outcome": self.columns.outcome[rows], "coherent": self.columns.coherent[rows]}
            return rates(counted(games))[metric]
        part, whole = self.columns.gauges[rows, self._gauges.index(metric)].sum(), len(rows)
        return float(part / whole) if whole else None

    def follow_inventory(self, window: int, started: int) -> None:
        """Count the agents' words from now on, as the analysis does, unless that is being done."""
        if self._inventory is None:
            self._inventory, self._counted = InventoryWindows(window), started

    def mean_inventory(self, started: int, speakers: NDArray[np.bool_]) -> float | None:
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

    def frame(self, rows: NDArray[np.int64]) -> pl.DataFrame:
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
        stored = {"reply": np.full(started - self.first, NO_WORD)} | saved["columns"]
        columns = [
            np.ascontiguousarray(stored[name], like.dtype).reshape(
                started - self.first, *like.shape[1:]
            )
            for name, like in self.columns._asdict().items()
        ]
        self.columns = LogColumns(*columns)
        if self._inventory is not None:
            if not saved.get("tally"):
                raise InputError("A fork can watch `inventory` only if its parent did.")
            self._counted, uses = saved["tally"]["games"], pl.DataFrame(saved["tally"]["uses"])
            self._inventory = InventoryWindows(self._inventory.window, 0, uses)
