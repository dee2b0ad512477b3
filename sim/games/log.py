"""The log of games, on its way to the disk in game order."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from learning import Outcome, Played
from sim.errors import InputError
from sim.folder import OUTCOMES, write_table
from sim.games.live_inventory import LiveInventory
from sim.games.sampler import SampledGames

PART = 2**18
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
NULL_IF_NEGATIVE = ("place", "world", "topic", "word", "coherent")


def distinct(*words: pl.Series | NDArray[Any]) -> NDArray[np.int32]:
    """The words in any of these, in order. NumPy's `unique` is far slower on many words."""
    pieces = [pl.Series("word", piece).cast(pl.Int32) for piece in words]
    return pl.concat(pieces).drop_nulls().unique().sort().to_numpy()


class LogBuffer:
    """A buffer of columns. Games may end in any order, but only a run of ended ones is written."""

    def __init__(self, gauges: Sequence[str], keep: int = 0) -> None:
        self._gauges = gauges
        self.folder: Path | None = None
        """Without one, written games are discarded."""
        self.keep = keep
        """How many games stay in the buffer after they are written."""
        self._columns: dict[str, NDArray[Any]] = {
            name: np.empty(0, dtype) for name, dtype in COLUMNS.items()
        } | {"gauges": np.empty((0, len(gauges)), np.int32)}
        self._first = 0
        self.written = 0
        self.words = np.empty(0, np.int32)
        """Every word that has been written."""
        self.inventory: LiveInventory | None = None

    def enter(self, sampled: SampledGames, times: NDArray[np.float64]) -> Played:
        """Note what is known of games before they start, and return the cells for the rest."""
        block, columns = sampled.block, self._columns
        rows = slice(block.first - self._first, block.first - self._first + len(times))
        if rows.stop > len(columns["time"]):
            for name, old in columns.items():
                columns[name] = np.empty((2 * rows.stop, *old.shape[1:]), old.dtype)
                columns[name][: rows.start] = old[: rows.start]
        columns["time"][rows] = times
        columns["duration"][rows] = 0
        columns["speaker"][rows] = block.speaker
        columns["listener"][rows] = block.listener
        columns["place"][rows] = block.place
        columns["world"][rows] = sampled.world
        columns["size"][rows] = block.size
        columns["topic"][rows] = sampled.topic
        return Played(*(columns[name][rows] for name in Played._fields))

    def close(
        self,
        game: int,
        word: int,
        outcome: int,
        coherent: int,
        duration: float,
        gauges: tuple[int, ...],
    ) -> None:
        """Note how one game ended."""
        row, columns = game - self._first, self._columns
        columns["word"][row] = word
        # NumPy stores a plain int several times faster than a member of an enum.
        columns["outcome"][row] = +outcome
        columns["coherent"][row] = coherent
        if duration:
            columns["duration"][row] = duration
        if gauges:
            columns["gauges"][row] = gauges

    def recent(self, metric: str, ended: int, games: int) -> float | None:
        """A metric over the last games before `ended`, for the progress bar and for stopping."""
        rows = slice(max(ended - games - self._first, 0), ended - self._first)
        outcome, coherent = self._columns["outcome"][rows], self._columns["coherent"][rows]
        if metric == "success":
            values = outcome[outcome != Outcome.LOST] == Outcome.SUCCESS
        elif metric == "coherence":
            values = coherent[coherent >= 0]
        elif metric == "lost":
            values = outcome == Outcome.LOST
        else:
            values = self._columns["gauges"][rows, self._gauges.index(metric)]
        return float(values.mean()) if len(values) else None

    def count_up_to(self, ended: int) -> None:
        """Hand the tally its games, before they leave the buffer or it is read."""
        if self.inventory and ended > self.inventory.games:
            self.inventory.take(self.frame(self.inventory.games, ended))

    def frame(self, start: int, end: int) -> pl.DataFrame:
        rows = slice(start - self._first, end - self._first)
        table = {"game": pl.int_range(start, end, eager=True)}
        for name in COLUMNS:
            values = self._columns[name][rows]
            column = pl.Series(values)
            if name in NULL_IF_NEGATIVE and values.max(initial=-1) < 0:
                column = column.clear(len(column))
            elif name in NULL_IF_NEGATIVE and values.min() < 0:
                column = column.clone().scatter(np.flatnonzero(values < 0), None)
            table[name] = column
        table["outcome"] = pl.Series(OUTCOMES.categories, dtype=OUTCOMES).gather(table["outcome"])
        table["coherent"] = table["coherent"].cast(pl.Boolean)
        for index, name in enumerate(self._gauges):
            table[name] = pl.Series(self._columns["gauges"][rows, index])
        return pl.DataFrame(table)

    def flush(self, ended: int, started: int, at_least: int = 1) -> None:
        """Write the games before `ended` as one part, if there are enough of them."""
        if ended - self.written < at_least:
            return
        self.count_up_to(ended)
        if self.folder:
            part = self.frame(self.written, ended)
            write_table(self.folder / "games" / f"{self.written:012d}.parquet", part)
            self.words = distinct(self.words, part["word"].unique())
        first = max(ended - self.keep, self._first)
        for name, column in self._columns.items():
            self._columns[name] = np.empty_like(column)
            self._columns[name][: started - first] = column[
                first - self._first : started - self._first
            ]
        self._first, self.written = first, ended

    def save(self, started: int) -> dict[str, Any]:
        columns = {name: column[: started - self._first] for name, column in self._columns.items()}
        return {
            "columns": columns,
            "first": self._first,
            "written": self.written,
            "words": self.words,
            "tally": self.inventory and self.inventory.save(),
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self._columns, self._first = saved["columns"], saved["first"]
        self.written, self.words = saved["written"], saved["words"]
        if self.inventory:
            if not saved.get("tally"):
                raise InputError(
                    "stop.metric: a fork can watch `inventory` only if its parent did."
                )
            self.inventory.restore(saved["tally"])
