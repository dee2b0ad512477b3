"""The log of games, on its way to the disk in game order."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from learning import Outcome, Played
from sim.errors import InputError
from sim.games.live_inventory import LiveInventory
from sim.games.log_writer import COLUMNS, Columns, LogWriter, log_frame
from sim.games.sampler import SampledGames

PART = 2**18


class LogBuffer:
    """A buffer of columns. Games may end in any order, but only a run of ended ones is written."""

    def __init__(
        self, gauges: Sequence[str], keep: int = 0, inventory: LiveInventory | None = None
    ) -> None:
        self._gauges = gauges
        self.writer = LogWriter(gauges)
        self.keep = keep
        """How many games stay in the buffer after they are written."""
        self._columns: dict[str, NDArray[Any]] = {
            name: np.empty(0, dtype) for name, dtype in COLUMNS.items()
        } | {"gauges": np.empty((0, len(gauges)), np.int32)}
        self._first = 0
        self.written = 0
        self.inventory = inventory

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
        """Hand the live inventory its games, before they leave the buffer or it is read."""
        if self.inventory and ended > self.inventory.games:
            self.inventory.take(self.frame(self.inventory.games, ended))

    def frame(self, start: int, end: int) -> pl.DataFrame:
        """These games, which must still be in the buffer."""
        return log_frame(start, self._between(start, end), self._gauges)

    def _between(self, start: int, end: int) -> Columns:
        rows = slice(start - self._first, end - self._first)
        return {name: column[rows] for name, column in self._columns.items()}

    def flush(self, ended: int, started: int, at_least: int = 1) -> None:
        """Write the games before `ended` as one part, if there are enough of them."""
        if ended - self.written < at_least:
            return
        self.count_up_to(ended)
        self.writer.write(self.written, self._between(self.written, ended))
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
            **self.writer.save(),
            "tally": self.inventory and self.inventory.save(),
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self._columns, self._first = saved["columns"], saved["first"]
        self.written = saved["written"]
        self.writer.restore(saved)
        if self.inventory:
            if not saved.get("tally"):
                raise InputError(
                    "stop.metric: a fork can watch `inventory` only if its parent did."
                )
            self.inventory.restore(saved["tally"])
